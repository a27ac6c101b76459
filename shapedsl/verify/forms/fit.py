"""The fit under examination, with what the proofs of its constraints can share."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from flint import arb_mat

from shapedsl.model.checked import Function
from shapedsl.model.fitted import Estimate, Expansion
from shapedsl.model.forms import Evaluation, Form, Member, Nonlinear, Norm, Variable
from shapedsl.model.formula_calculus import affine_in_one_argument
from shapedsl.model.formulas import (
    ONE,
    ZERO,
    Argument,
    Array,
    Column,
    Formula,
    Number,
    Operation,
    Values,
    leaves,
    number,
    varies,
)
from shapedsl.model.problem import Problem
from shapedsl.model.regions import Rows
from shapedsl.verify.arithmetic import Balls, Patches, Spans
from shapedsl.verify.arithmetic.formulas import formula_values, require_values
from shapedsl.verify.limits import UndecidedError
from shapedsl.verify.regions.cells import Tiling, coordinates
from shapedsl.verify.spaces.catalogue import space_of
from shapedsl.verify.spaces.interface import EnclosedFunction

_PATCHES_KEPT = 6


class EnclosedFit:
    """A problem and an estimate, whose functions and norms are enclosed when first asked for."""

    def __init__(self, problem: Problem, estimate: Estimate) -> None:
        self.problem, self.estimate = problem, estimate
        self.surveys: dict[Hashable, tuple[float, float]] = {}
        self.blurs: dict[Hashable, Any] = {}
        self.known: dict[Hashable, Any] = {}
        self.pinches: dict[Hashable, bool] = {}
        self._functions: dict[Member, EnclosedFunction] = {}
        self._products: dict[frozenset[Member], Balls] = {}
        self._norms: dict[Norm, Balls] = {}
        self._patches: dict[Hashable, Patches] = {}

    def function(self, member: Member) -> EnclosedFunction:
        if member not in self._functions:
            if member not in self.estimate.functions:
                raise UndecidedError(f"the fit has no function {member}")
            expansion = self.estimate.functions[member]
            self._functions[member] = space_of(expansion)(member, expansion)
        return self._functions[member]

    def variable(self, variable: Variable) -> float:
        value = float(self.estimate.variables.get(variable, np.nan))
        if not np.isfinite(value):
            raise UndecidedError(f"the fit has no finite value for {variable}")
        return value

    def adopt(self, name: str, expansion: Expansion) -> Member:
        """Add a function that the proof has derived from the fit's own."""
        member = Member(f"the sum of {name}")
        while member in self._functions or member in self.estimate.functions:
            member = Member(member.function + "'")
        self._functions[member] = space_of(expansion)(member, expansion)
        return member

    def norm(self, norm: Norm) -> Balls:
        if norm not in self._norms:
            self._norms[norm] = self._norm(norm)
        return self._norms[norm]

    def _norm(self, norm: Norm) -> Balls:
        total, plain = Balls.of(0.0), list(norm.members)
        for function in self.problem.model.functions:
            members = [member for member in function.members if member in plain]
            if function.coupling and members:
                weights = _inverse_coupling(function, members)
                products = [[self._product(a, b).entries.item() for a in members] for b in members]
                total = total + _square((weights * Balls(products)).sum().sum(), function.name)
                plain = [member for member in plain if member not in members]
        for member in plain:
            total = total + _square(self._product(member, member), str(member))
        return total.nonnegative().sqrt()

    def _product(self, first: Member, second: Member) -> Balls:
        key = frozenset((first, second))
        if key not in self._products:
            declared = (f.trend for f in self.problem.model.functions if first in f.members)
            one, other, trend = self.function(first), self.function(second), next(declared, None)
            self._products[key] = one.inner_product(other, trend, self.at)
        return self._products[key]

    def at(self, points: Array) -> Patches:
        """Points by row, with the tables that other functions have left on them."""
        axes = tuple(Argument(str(axis)) for axis in range(points.shape[1]))
        place = coordinates(points, axes)
        return self.patches(axes, place, place, len(points))

    def rows(self, rows: Rows) -> tuple[dict[Argument | Column, Array], int]:
        """The columns of a table, and the number of its rows."""
        columns = self.problem.columns.items()
        found: dict[Argument | Column, Array] = {c: v for c, v in columns if c.table == rows.table}
        if rows.table not in self.problem.row_numbers:
            raise UndecidedError(f"the fit does not hold the rows of {rows.table}")
        return found, len(self.problem.row_numbers[rows.table])

    def known_part(self, form: Form) -> Formula:
        """The constant plus every trend, as one formula, so that large offsets cancel exactly."""
        total = form.constant
        for atom, coefficient in form.terms:
            if isinstance(atom, Evaluation):
                trend = self.function(atom.member).trend(atom.order, atom.point)
                # A varying coefficient stays in even beside a zero, since it may be undefined.
                if trend != ZERO or varies(coefficient):
                    term = trend if coefficient == ONE else Operation("mul", (coefficient, trend))
                    total = term if total == ZERO else Operation("add", (total, term))
        return total

    def level(self, form: Form) -> float:
        """About the constant in a form's known part."""
        total = form.constant.value if isinstance(form.constant, Number) else 0.0
        for atom, factor in form.terms:
            if isinstance(atom, Evaluation) and not any(atom.order) and isinstance(factor, Number):
                total += factor.value * float(self.function(atom.member).expansion.constant)
        return total if np.isfinite(total) else 0.0

    def patches(self, point: Sequence[Formula], start: Values, end: Values, count: int) -> Patches:
        """The images of cells under an evaluation's point. For points, `end` is `start`."""
        read = [leaf for c in point for leaf in leaves(c) if isinstance(leaf, Argument | Column)]
        require_values(read, start)
        key = tuple(point), count, *(ends[leaf].tobytes() for leaf in read for ends in (start, end))
        patches = self._patches.pop(key, None)
        if patches is None:
            patches = _patches_of(point, start, end, count)
        self._patches[key] = patches
        if len(self._patches) > _PATCHES_KEPT:
            del self._patches[next(iter(self._patches))]
        return patches

    def jumps(self, forms: Sequence[Form], axes: Sequence[Argument]) -> bool:
        """Whether the forms are continuous only from the right."""
        found = [self.function(atom.member).jumps(atom, axes) for atom in _running_parts(forms)[1]]
        return any(found)

    def is_sided(self, forms: Sequence[Form]) -> bool:
        """Whether the forms read a derivative that may jump at a breakpoint."""
        return any(self.function(a.member).is_sided(a.order) for a in _running_parts(forms)[1])

    def tiling(self, forms: Sequence[Form], axes: Sequence[Argument]) -> Tiling:
        lengths = np.zeros(len(axes))
        knots: list[list[Array]] = [[np.empty(0)] for _ in axes]
        formulas, evaluations = _running_parts(forms)
        for formula in (*formulas, *(c for atom in evaluations for c in atom.point)):
            lengths[[axes.index(x) for x in leaves(formula) if isinstance(x, Argument)]] = np.inf
        for atom in evaluations:
            function = self.function(atom.member)
            for place, axis in feeding_axes(atom, axes).items():
                coordinate = atom.point[place]
                length, found = function.length(place), function.breakpoints(place)
                if coordinate != axes[axis]:
                    ends = formula_values(coordinate, {axes[axis]: np.array([0.0, 1.0])}, Balls)
                    slope = ends[1] - ends[0]
                    length = float(length / slope.intervals().magnitude())
                    # A knot that falls between two doubles gets a sliver of a cell to itself.
                    around = ((Balls.of(found) - ends[0]) / slope).nearest_intervals()
                    found = np.concatenate([around.lo, around.hi])
                lengths[axis] = np.fmin(lengths[axis], length)
                knots[axis].append(found[np.isfinite(found)])
        return Tiling(lengths, [np.unique(np.concatenate(found)) for found in knots])


def feeding_axes(atom: Evaluation, axes: Sequence[Argument]) -> dict[int, int]:
    """For each coordinate of an evaluation that varies, the axis of the region that it follows."""
    found: dict[int, int] = {}
    for place, coordinate in enumerate(atom.point):
        if varies(coordinate):
            affine = affine_in_one_argument(coordinate)
            if affine is None or affine[0] not in axes or axes.index(affine[0]) in found.values():
                raise UndecidedError(
                    f"each argument of {atom.member} must be constant or affine in its own axis"
                )
            found[place] = axes.index(affine[0])
    return found


def _running_parts(forms: Sequence[Form]) -> tuple[list[Formula], list[Evaluation]]:
    """The formulas and evaluations that follow the running point, so none inside an aggregate."""
    formulas, evaluations = [form.constant for form in forms], []
    for atom, coefficient in (term for form in forms for term in form.terms):
        formulas.append(coefficient)
        if isinstance(atom, Evaluation):
            evaluations.append(atom)
        elif isinstance(atom, Nonlinear):
            inner_formulas, inner_evaluations = _running_parts(atom.operands)
            formulas += inner_formulas
            evaluations += inner_evaluations
    return formulas, evaluations


def _square(value: Balls, owner: str) -> Balls:
    if value.intervals().hi < 0:
        raise UndecidedError(f"{owner} has no norm: its kernel is not positive definite")
    return value.nonnegative()


def _inverse_coupling(function: Function, members: Sequence[Member]) -> Balls:
    chosen, coupling = [*map(function.members.index, members)], function.coupling or ()
    block = [[number(coupling[i][j]) for j in chosen] for i in chosen]
    minors = [arb_mat([row[:n] for row in block[:n]]).det() for n in range(1, len(block) + 1)]
    if not np.array_equal(block, np.transpose(block)) or not all(minor > 0 for minor in minors):
        raise UndecidedError(f"the coupling of {function.name} is not positive definite")
    return Balls(arb_mat(block).inv(nonstop=True).tolist())


def _patches_of(point: Sequence[Formula], start: Values, end: Values, count: int) -> Patches:
    patches = Patches(tuple(_spans(coordinate, start, end, count) for coordinate in point))
    if not all(spans.cover.is_finite().all() for spans in patches.spans):
        raise UndecidedError("a function is applied at a point that is undefined")
    return patches


def _spans(coordinate: Formula, start: Values, end: Values, count: int) -> Spans:
    if isinstance(coordinate, Argument | Column):
        return Spans.between(start[coordinate], end[coordinate])
    if isinstance(coordinate, Number):
        return Spans.between(*np.full((2, count), coordinate.value))

    def image(points: Values) -> Balls:
        found = formula_values(coordinate, points, Balls)
        return found.rearranged(lambda entries: np.broadcast_to(entries, (count,)))

    read = [leaf for leaf in leaves(coordinate) if isinstance(leaf, Argument | Column)]
    first = image(start)
    flat = all(np.array_equal(start[leaf], end[leaf]) for leaf in read)
    return Spans(first, first if flat else image(end))
