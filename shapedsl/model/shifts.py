"""The unknowns that no norm holds down, and how a model's forms move with them.

These are the trends' constants and slopes, and the variables that have no bound.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from shapedsl.model.checked import FitStatement, Output
from shapedsl.model.forms import Aggregate, Evaluation, Form, Member, Nonlinear, Variable
from shapedsl.model.formulas import ONE, Array, Formula, Values, evaluate, varies
from shapedsl.model.levels import ByLevel
from shapedsl.model.pooling import pool_of
from shapedsl.model.problem import Problem
from shapedsl.model.regions import Domain, Region, Rows

# A variable; or a member's constant (0) or its slope in an argument (1, 2, …).
Shift: TypeAlias = Variable | tuple[Member, int]
# A SciPy matrix with a column for each shift.
Moves: TypeAlias = Any

_MOST_CORNER_AXES = 8


@dataclass(frozen=True)
class Response:
    """How a form's values move with each shift, which is all that happens while `held` is zero."""

    moves: Moves
    held: tuple[Moves, ...]


class Shifts:
    """A trend that is still to be chosen counts as a constant."""

    def __init__(self, problem: Problem) -> None:
        self.problem, model = problem, problem.model
        read = {
            atom for fit in model.all_fits for out in fit.outputs for atom in out.prediction.atoms()
        }
        fitted = {atom.member for atom in read if isinstance(atom, Evaluation)}
        found: list[Shift] = [
            v.variable
            for v in model.variables
            if v.variable in read and v.lower is None and v.upper is None and not v.integer
        ]
        self.origins: dict[str, Array] = {}
        for function in model.functions:
            arity = len(function.arguments)
            count = {"none": 0, "linear": 1 + arity}.get(function.trend or "", 1)
            found += [(m, j) for m in function.members if m in fitted for j in range(count)]
            corners = function.extent.corners() if function.extent else np.zeros((2, arity))
            self.origins[function.name] = np.mean(corners, axis=0)
        self.places = {shift: place for place, shift in enumerate(found)}

    def rows_of(self, table: str) -> tuple[Values, int]:
        columns: Values = {c: v for c, v in self.problem.columns.items() if c.table == table}
        return columns, len(self.problem.row_numbers[table])

    def on_rows(self, formula: Formula, table: str) -> Array:
        values, count = self.rows_of(table)
        return np.broadcast_to(evaluate(formula, values), count)

    def of_output(self, fit: FitStatement, output: Output) -> tuple[Response, NDArray[np.intp]]:
        """The response in the rows that have some weight, and those rows' places."""
        found = self.of(output.prediction, Rows(fit.table))
        rows = np.flatnonzero(self.on_rows(output.weight, fit.table))
        return Response(found.moves[rows], found.held), rows

    def of(self, form: Form, domain: Domain | None) -> Response:
        return self._at(form, domain, *self._points(domain))

    def _at(self, form: Form, domain: Domain | None, values: Values, count: int) -> Response:
        is_sampled = isinstance(domain, Region) and not domain.is_finite
        entries: list[tuple[Array, NDArray[np.intp], NDArray[np.intp]]] = []
        held: list[Moves] = []
        by_level = ByLevel(values, count)
        for atom, coefficient in form.terms:
            if isinstance(atom, Nonlinear):
                for found in (self._at(own, domain, values, count) for own in atom.operands):
                    held += [found.moves, *found.held]
            elif isinstance(atom, Aggregate) and isinstance(domain, Rows) and atom.is_per_row:
                pool = pool_of(atom, values, count, self.rows_of(domain.table)[0])
                found = self._at(atom.body, domain, pool.values, pool.count)
                pooled, factors = pool.of(found.moves).tocoo(), evaluate(coefficient, values)
                moves = pooled.data * np.broadcast_to(factors, count)[pooled.row]
                entries.append((moves, pooled.row, pooled.col))
                held += found.held
            elif isinstance(atom, Aggregate):
                held += self._all_rows([atom.body], atom.domain)
            elif is_sampled and varies(coefficient):
                # A few points cannot tell what a varying coefficient does between them.
                held += self._all_rows([Form(((atom, ONE),))], domain)
            elif isinstance(atom, Variable | Evaluation):
                within, own = by_level.within(coefficient)
                factors = np.broadcast_to(evaluate(coefficient, own), len(within))
                rows = np.flatnonzero(factors)
                for place, rate in self._rates(atom, own):
                    moves = factors[rows] * np.broadcast_to(rate, len(within))[rows]
                    entries.append((moves, within[rows], np.full(len(rows), place)))
        nothing = np.zeros(0), np.zeros(0, int), np.zeros(0, int)
        data, row, column = map(np.concatenate, zip(nothing, *entries, strict=True))
        matrix = sparse.csr_array((data, (row, column)), shape=(count, len(self.places)))
        return Response(matrix, tuple(held))

    def of_readings(self, member: Member, points: Array, weights: Array) -> Array:
        """How Σ weights · member(points) moves."""
        rates = [weights.sum(), *(weights @ (points - self.origins[member.function]))]
        row = np.zeros(len(self.places))
        for j, rate in enumerate(rates):
            if (member, j) in self.places:
                row[self.places[member, j]] = rate
        return row

    def stacked(self, parts: Sequence[Moves]) -> Moves:
        return sparse.vstack([sparse.csr_array((0, len(self.places))), *parts], format="csr")

    def all_rows(self, forms: Sequence[Form], domain: Domain | None) -> Moves:
        """Shifts that leave these rows at zero leave the forms as they are."""
        return self.stacked(self._all_rows(forms, domain))

    def _all_rows(self, forms: Sequence[Form], domain: Domain | None) -> list[Moves]:
        responses = (self.of(form, domain) for form in forms)
        return [rows for found in responses for rows in (found.moves, *found.held)]

    def _rates(
        self, atom: Variable | Evaluation, values: Values
    ) -> Iterator[tuple[int, Array | float]]:
        if isinstance(atom, Variable):
            if atom in self.places:
                yield self.places[atom], 1.0
            return
        if not any(atom.order) and (atom.member, 0) in self.places:
            yield self.places[atom.member, 0], 1.0
        for j, coordinate in enumerate(atom.point):
            if (place := self.places.get((atom.member, j + 1))) is None:
                return
            if not any(atom.order):
                yield place, evaluate(coordinate, values) - self.origins[atom.member.function][j]
            elif atom.order[j] == sum(atom.order) == 1:
                yield place, 1.0

    def _points(self, domain: Domain | None) -> tuple[Values, int]:
        """Of a region, the corners of its boxes, where anything affine is least and greatest."""
        if domain is None:
            return {}, 1
        if isinstance(domain, Rows):
            values, rows = domain.points(*self.rows_of(domain.table))
            return values, len(rows)
        points = np.vstack([_corners(*box.corners()) for box in domain.boxes])
        return dict(zip(domain.axes, points.T, strict=True)), len(points)


def _corners(lower: Array, upper: Array) -> Array:
    """In many axes, enough of them to span the box."""
    if len(lower) > _MOST_CORNER_AXES:
        picks = np.vstack([np.zeros(len(lower)), np.eye(len(lower)), np.ones(len(lower))])
    else:
        picks = np.array([*product((0, 1), repeat=len(lower))])
    return np.unique(np.where(picks, upper, lower), axis=0)


def units_of(moves: Moves) -> Array:
    """A size for each shift, at which it moves no row by more than 1."""
    largest = (
        abs(moves).max(axis=0).toarray().ravel() if moves.shape[0] else np.zeros(moves.shape[1])
    )
    return np.asarray(1 / np.where(largest > 0, largest, 1))


def levelled(moves: Moves, units: Array) -> Moves:
    """In these units, with each row's entries adding up to 1 in size."""
    moves = moves @ sparse.diags_array(units)
    sizes = abs(moves).sum(axis=1)
    return sparse.csr_array(sparse.diags_array(1 / np.where(sizes > 0, sizes, 1)) @ moves)


def unmoved(rows: Moves, among: Array | None = None) -> Array:
    """An orthonormal basis of the directions, `among` some, that move none of the levelled rows."""
    if among is None:
        # The Gram matrix is cheap, but too blunt to have the last word.
        values, vectors = np.linalg.eigh((rows.T @ rows).toarray())
        among = vectors[:, values <= 1e-9 * values.max(initial=0)]
    if not among.size or not rows.nnz:
        return among
    _, sizes, turns = np.linalg.svd(np.linalg.qr(rows @ among, mode="r"))
    return np.asarray(among @ turns[int((sizes > 1e-10 * np.sqrt(rows.shape[0])).sum()) :].T)
