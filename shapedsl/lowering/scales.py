"""The natural size of each unknown, so that nothing downstream depends on the data's units."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import isqrt
from statistics import median_low
from typing import TypeAlias

import numpy as np

from shapedsl.functionals.matrices import MatrixCone
from shapedsl.functionals.rows import (
    Auxiliary,
    Functionals,
    NormOf,
    SizeOf,
    Slot,
    TrendSize,
    row_sizes,
)
from shapedsl.functionals.sites import Points
from shapedsl.model.checked import FitStatement, Output
from shapedsl.model.forms import Aggregate, Evaluation, Form, Nonlinear, Norm, Variable
from shapedsl.model.formulas import ONE, ZERO, Array, Number, apply, number
from shapedsl.model.levels import labelled_columns
from shapedsl.model.problem import Problem
from shapedsl.model.regions import Domain, Region, Rows
from shapedsl.spaces.interface import Space, Spaces

_Unknown: TypeAlias = str | Variable
# What each unknown is multiplied by in one expression; under None, the size of its known part.
_Balance: TypeAlias = dict[_Unknown | None, float]

# A solver can follow a condition that forces a function a million spreads from its data.
_LEAST_OF_DEMAND = 1e-6


@dataclass(frozen=True, eq=False)
class Scales:
    """The natural sizes of the unknowns. `values` has that of each function and variable.

    `levels` has the constant that a function stays near, where that is far beyond its size.
    """

    problem: Problem
    values: Mapping[_Unknown, float]
    widths: Mapping[str, Array]
    amplitudes: Mapping[str, float]
    # For a function with several outputs, the size of each as a multiple of its `values`.
    outputs: Mapping[str, Array]
    levels: dict[str, float] = field(default_factory=dict)

    def of_norm(self, function: str) -> float:
        return self.values[function] / self.amplitudes[function]

    def of_derivative(self, function: str, order: tuple[int, ...]) -> float:
        return self.values[function] / float((self.widths[function] ** order).prod())

    def of_slot(self, slot: Slot) -> Array:
        if isinstance(slot, Auxiliary):
            return slot.scales
        if isinstance(slot, SizeOf):
            return self.of_slot(slot.scalar)
        if isinstance(slot, NormOf):
            return np.array([sum(abs(c) * self.of_norm(m.function) for m, c in slot.combination)])
        if isinstance(slot, TrendSize):
            return np.array([sum(abs(c) * self.values[m.function] for m, c in slot.combination)])
        if isinstance(slot, Variable):
            return np.array([self.values[slot]])
        balance = _balances(self, Form(((slot, ONE),)), None)[0]
        return np.array([_known_size(balance, self.values) or 1.0])

    def of_rows(self, rows: Functionals) -> Array:
        """The size of each row's unknown part."""
        sizes = np.zeros(len(rows))
        for term in rows.terms:
            unit = self.of_derivative(term.member.function, term.order)
            if (shares := self.outputs.get(term.member.function)) is None:
                sizes += unit * row_sizes(term.weights)
            else:
                sizes += unit * (abs(term.weights) @ shares[term.points[:, 1].astype(int)])
        for slot, weights in rows.slots.items():
            sizes += abs(weights) @ self.of_slot(slot)
        return sizes

    def of_whole_rows(self, rows: Functionals) -> Array:
        """A positive size for each row, its offset included."""
        sizes = np.maximum(self.of_rows(rows), np.abs(rows.offset))
        return np.where(sizes > 0, sizes, sizes.max(initial=0) or 1.0)

    def of_cones(self, rows: Functionals, cone: MatrixCone) -> Array:
        """A positive size for each cone of packed rows: the mean of its diagonal's."""
        sizes = self.of_whole_rows(rows).reshape(-1, cone.width)
        return np.asarray(sizes @ cone.identity / cone.identity.sum())

    def cone_of(self, entries: Sequence[Functionals], balanced: bool) -> MatrixCone:
        """The cone for a matrix with these entries. C needs eigenvalues that are not `balanced`."""
        plain = MatrixCone(np.ones(isqrt(2 * len(entries))))
        if plain.size == 1 or not balanced:
            return plain
        diagonal = (entry for entry, on in zip(entries, plain.on_diagonal, strict=True) if on)
        return MatrixCone.evening(np.array([np.median(self.of_whole_rows(e)) for e in diagonal]))


def natural_scales(problem: Problem, spaces: Spaces) -> Scales:
    """A fitted function takes its response's spread; the rest, the size that balances them."""
    values: dict[_Unknown, float] = dict(problem.spreads.items())
    scales = Scales(
        problem,
        values,
        {name: _lengths(space, name in values) for name, space in spaces.items()},
        {name: space.amplitude for name, space in spaces.items()},
        {name: own for name, space in spaces.items() if (own := space.output_sizes) is not None},
    )
    for name, demand in _demands(scales):
        values[name] = max(values[name], _LEAST_OF_DEMAND * demand)
    variables = problem.model.variables
    missing: list[_Unknown] = [*spaces, *(bounded.variable for bounded in variables)]
    balances = list(_all_balances(scales)) if set(missing) - set(values) else []
    values.update({v.variable: 1.0 for v in variables if v.integer})
    for name, space in spaces.items():
        if name not in values and space.trend_size and (found := _far_level(problem, name)):
            scales.levels[name], values[name] = found
        elif name in scales.outputs and (size := _travel(scales, name)):
            values[name] = size
    while missing := [unknown for unknown in missing if unknown not in values]:
        guesses = defaultdict(list)
        for balance in balances:
            known = _known_size(balance, values)
            for unknown, factor in balance.items():
                if unknown is not None and unknown not in values and known * factor > 0:
                    guesses[unknown].append(known / factor)
        values.update({unknown: median_low(sizes) for unknown, sizes in guesses.items()})
        if not guesses:
            values[missing[0]] = 1.0
    return scales


def _demands(scales: Scales) -> Iterator[tuple[str, float]]:
    """How far from zero each condition on one fitted function alone forces that function."""
    problem = scales.problem
    for part in problem.model.parts:
        if part.form.constant == ZERO or not part.form.is_affine:
            continue
        balance = _balances(scales, Form(part.form.terms), part.domain)[0]
        factors = [(unknown, factor) for unknown, factor in balance.items() if factor]
        if len(factors) == 1 and (name := factors[0][0]) in problem.spreads:
            slacks = Points.of(problem, part.domain).evaluate(part.form.constant)
            lacks = np.abs(slacks) if part.relation == "==" else -slacks
            yield str(name), float(lacks[np.isfinite(lacks)].max(initial=0)) / factors[0][1]


def _lengths(space: Space, is_fitted: bool) -> Array:
    """How far a function goes to change by its size. Only data can make that a narrow range."""
    own = space.length_scales
    return space.widths if is_fitted else np.maximum(space.widths, np.nan_to_num(own, posinf=0))


def _far_level(problem: Problem, function: str) -> tuple[float, float] | None:
    """The level and the range of the values that conditions name, where the level dwarfs that.

    The trend takes up that level for nothing, so it says nothing of the function's size.
    """
    levels = [level for _, named in _named_levels(problem, function) for level in named]
    return (levels[0], float(np.ptp(levels))) if _is_far(levels) and np.ptp(levels) else None


def _travel(scales: Scales, function: str) -> float:
    """The size of a function with several outputs, where one stays near a far level; else zero."""
    named: dict[int, list[float]] = defaultdict(list)
    for atom, levels in _named_levels(scales.problem, function):
        named[int(number(atom.point[1]))] += levels
    far = [output for output, levels in named.items() if _is_far(levels)]
    sizes = (
        (np.ptp(levels) if output in far else np.abs(levels).max()) / share
        for output, levels in named.items()
        if levels and (share := scales.outputs[function][output])
    )
    return float(max(sizes, default=0)) if far else 0.0


def _is_far(levels: list[float]) -> bool:
    return len(levels) > 1 and np.ptp(levels) < 1e-2 * min(map(abs, levels))


def _named_levels(problem: Problem, function: str) -> Iterator[tuple[Evaluation, list[float]]]:
    """The numbers to which conditions compare the function's values."""
    for part in problem.model.parts:
        atom, coefficient = part.form.terms[0] if len(part.form.terms) == 1 else (None, ONE)
        if (
            isinstance(atom, Evaluation)
            and atom.member.function == function
            and not any(atom.order)
        ):
            points = Points.of(problem, part.domain)
            level = -points.evaluate(apply("div", part.form.constant, coefficient))
            yield atom, level[np.isfinite(level)].tolist()


def _known_size(balance: _Balance, values: Mapping[_Unknown, float]) -> float:
    return sum(f * (1 if key is None else values.get(key, 0)) for key, f in balance.items())


def _all_balances(scales: Scales) -> Iterator[_Balance]:
    model = scales.problem.model
    for fit in model.fits:
        for output in fit.outputs:
            known = ONE if output.loss.link else Number(_response_size(scales.problem, fit, output))
            yield from _balances(scales, Form(output.prediction.terms, known), Rows(fit.table))
    for part in model.parts:
        for form in part.forms:
            yield from _balances(scales, form, part.domain)
    for objective in model.objectives:
        yield from _balances(scales, Form(objective.form.terms), None)[1:]
    for bounded in model.variables:
        for bound in (bounded.lower, bounded.upper):
            if bound is not None:
                yield {bounded.variable: 1.0, None: abs(number(bound))}


def _response_size(problem: Problem, fit: FitStatement, output: Output) -> float:
    """The mean size of what the terms must add up to, where each row counts by its say."""
    targets, shares = Points.of(problem, Rows(fit.table)).targets(output)
    return float(shares @ np.abs(targets))


def _balances(scales: Scales, form: Form, domain: Domain | None) -> list[_Balance]:
    """The form's own balance, then those of the forms nested in it."""
    points = Points.of(scales.problem, domain)
    own: _Balance = defaultdict(float, {None: _typical(points.evaluate(form.constant))})
    nested = []
    for atom, coefficient in form.terms:
        inner: list[_Balance] = []
        factors = points.within(coefficient)[1].evaluate(coefficient)
        factor = _typical(factors[factors != 0] if labelled_columns(coefficient) else factors)
        if isinstance(atom, Evaluation):
            widths = scales.widths[atom.member.function]
            if (shares := scales.outputs.get(atom.member.function)) is not None:
                factor *= shares[int(number(atom.point[1]))]
            own[atom.member.function] += factor / float(np.prod(widths**atom.order))
        elif isinstance(atom, Variable):
            own[atom] += factor
        elif isinstance(atom, Norm):
            own[atom.members[0].function] += factor / scales.amplitudes[atom.members[0].function]
        elif isinstance(atom, Aggregate):
            inner = _balances(scales, atom.body, atom.domain)
            _absorb(own, inner[0], factor * _measure(scales.problem, atom))
        else:
            inner = _nonlinear_balances(scales, atom, domain, own, factor)
        nested += inner
    return [own, *nested]


def _nonlinear_balances(
    scales: Scales, atom: Nonlinear, domain: Domain | None, outer: _Balance, factor: float
) -> list[_Balance]:
    nested = []
    for operand in atom.operands:
        inner = _balances(scales, operand, domain)
        if atom.name in ("abs", "max", "min"):
            _absorb(outer, inner[0], factor)
        elif atom.exponent and factor and outer[None] and not inner[0][None]:
            inner[0][None] = (outer[None] / factor) ** (1 / atom.exponent)
        nested += inner
    return nested


def _absorb(outer: _Balance, inner: _Balance, factor: float) -> None:
    for unknown, size in inner.items():
        outer[unknown] += factor * size


def _measure(problem: Problem, aggregate: Aggregate) -> float:
    if isinstance(aggregate.domain, Region) and aggregate.kind == "integral":
        return aggregate.domain.box_volume
    if isinstance(aggregate.domain, Rows) and aggregate.is_per_row:
        rows = Points.of(problem, Rows(aggregate.domain.table))
        return _typical(rows.pool(replace(aggregate, body=Form()))[1].of_known(ONE))
    return Points.of(problem, aggregate.domain).count if aggregate.kind == "sum" else 1.0


def _typical(values: Array) -> float:
    finite = np.abs(values[np.isfinite(values)])
    return float(finite.mean()) if len(finite) else 0.0
