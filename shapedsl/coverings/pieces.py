"""A piece: one affine inequality g ≥ 0 on one tile, sorted into what each margin needs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import TypeAlias

import numpy as np

from shapedsl.coverings.cuts import Cuts, tiles
from shapedsl.enclosures import Interval
from shapedsl.functionals.rows import Combination
from shapedsl.model.checked import Constraint, Part
from shapedsl.model.forms import Aggregate, Evaluation, Form, Member, Variable
from shapedsl.model.formula_calculus import affine_in_one_argument, degree_in
from shapedsl.model.formulas import (
    ONE,
    Argument,
    Array,
    Formula,
    Number,
    Operation,
    apply,
    evaluate_to,
    leaves,
    number,
    substitute,
)
from shapedsl.model.regions import Region
from shapedsl.program.cone_program import triangle
from shapedsl.spaces.interface import Spaces

Operator: TypeAlias = tuple[tuple[Formula, tuple[int, ...]], ...]


@dataclass(frozen=True)
class Operand:
    """An operator, Σ coefficient · ∂^order, at `point` on a combination of members of one space."""

    combination: Combination
    operator: Operator
    point: tuple[Formula, ...]

    @property
    def function(self) -> str:
        return self.combination[0][0].function

    def fed_by(self, axis: Argument) -> tuple[int, float, float] | None:
        """(position, slope, shift) of the function's argument that moves with an axis."""
        for position, coordinate in enumerate(self.point):
            line = affine_in_one_argument(coordinate)
            if line and line[0] == axis:
                return position, number(line[1]), number(line[2])
        return None

    def raised(self, order: tuple[int, ...], axis: Argument, times: int) -> tuple[int, ...]:
        """An order, after differentiating along an axis that feeds this operand."""
        feed = self.fed_by(axis)
        return tuple(n + times * bool(feed and feed[0] == j) for j, n in enumerate(order))


@dataclass(frozen=True, eq=False)
class Piece:
    """One affine inequality on a box with width along every axis. `held` has the other axes.

    `forms` has g, or the entries of a matrix g as in `Part`. `leaders` maps each function to the
    first of those that share its space. If `is_sided`, a derivative may jump at a knot, so points
    read it from the side of the box's middle.
    """

    constraint: Constraint
    part: Part
    forms: tuple[Form, ...]
    axes: tuple[Argument, ...]
    lower: Array
    upper: Array
    held: Mapping[Argument, float]
    leaders: Mapping[str, str]
    # The box's measure along the axes that g does not vary on.
    depth: float = 1.0
    cut_formulas: tuple[Formula, ...] = ()
    is_sided: bool = False

    @property
    def form(self) -> Form:
        (scalar,) = self.forms
        return scalar

    @cached_property
    def entries(self) -> tuple[Piece, ...]:
        """A scalar piece for each form."""
        if len(self.forms) == 1:
            return (self,)
        return tuple(replace(self, forms=(form,)) for form in self.forms)

    @property
    def diagonal(self) -> list[Piece]:
        """The entries that the piece requires to be nonnegative."""
        rows, columns, _ = triangle(len(self.forms))
        return [self.entries[e] for e in np.flatnonzero(rows == columns)]

    @cached_property
    def cuts(self) -> Cuts:
        return Cuts.of(self.cut_formulas, self.axes, (self.lower + self.upper) / 2)

    @property
    def members(self) -> list[Member]:
        return list(dict.fromkeys(member for form in self.forms for member in form.members()))

    @cached_property
    def operands(self) -> tuple[Operand, ...]:
        return tuple(op for form in self.forms for op in _operands(form, self.leaders))

    @property
    def scalars(self) -> list[tuple[Variable | Aggregate, Formula]]:
        terms = (term for form in self.forms for term in form.terms)
        return [(a, c) for a, c in terms if isinstance(a, Variable | Aggregate)]

    def bindings(self, points: Array) -> dict[Argument, Array]:
        return {axis: points[..., j] for j, axis in enumerate(self.axes)}

    def evaluate(self, formula: Formula, points: Array) -> Array:
        return evaluate_to(points.shape[:-1], formula, dict(self.bindings(points).items()))

    def place(self, operand: Operand, points: Array) -> Array:
        """Points of the box, as points of the operand's function."""
        if operand.point == self.axes:
            return points
        return np.stack([self.evaluate(coordinate, points) for coordinate in operand.point], -1)

    def place_boxes(self, operand: Operand, lower: Array, upper: Array) -> Interval:
        ends = self.place(operand, lower), self.place(operand, upper)
        return Interval(np.minimum(*ends), np.maximum(*ends))

    def locate(self, axis: int, functions: Mapping[str, Array]) -> Array:
        """The coordinates along an axis at which the piece reads given points of its functions."""
        found = [np.zeros(0)]
        for operand in self.operands:
            feed = operand.fed_by(self.axes[axis])
            for name in {member.function for member, _ in operand.combination} & functions.keys():
                if feed:
                    found.append((functions[name][:, feed[0]] - feed[2]) / feed[1])
        places = np.unique(np.concatenate(found))
        return np.asarray(places[(self.lower[axis] <= places) & (places <= self.upper[axis])])

    def length_scales(self, spaces: Spaces) -> Array:
        """Along each axis, the shortest length over which the piece's functions vary."""
        lengths = np.full(len(self.axes), np.inf)
        for operand in self.operands:
            own = spaces[operand.function].length_scales
            for j, axis in enumerate(self.axes):
                if feed := operand.fed_by(axis):
                    lengths[j] = min(lengths[j], own[feed[0]] / abs(feed[1]))
        return lengths

    def jumps(self, spaces: Spaces) -> bool:
        """Whether g may jump at a breakpoint, where it takes its value from the right."""
        return any(spaces[operand.function].jumps(operand.point) for operand in self.operands)

    def degrees(self, spaces: Spaces) -> tuple[int, ...] | None:
        """Those of g and the cuts along each axis, if between breakpoints they are polynomials."""
        own = tuple(spaces[operand.function].degree for operand in self.operands)
        if own not in self._known_degrees:
            self._known_degrees[own] = self._degrees(spaces)
        return self._known_degrees[own]

    @cached_property
    def _known_degrees(self) -> dict[tuple[int | None, ...], tuple[int, ...] | None]:
        return {}

    def _degrees(self, spaces: Spaces) -> tuple[int, ...] | None:
        found = []
        for axis in self.axes:
            known = [*(f.constant for f in self.forms), *(c for _, c in self.scalars)]
            degrees = [degree_in(formula, axis) for formula in (*known, *self.cut_formulas)]
            for operand in self.operands:
                feed, own = operand.fed_by(axis), spaces[operand.function].degree
                for coefficient, order in operand.operator:
                    if own is None or (factor := degree_in(coefficient, axis)) is None:
                        return None
                    degrees.append(factor + (max(own - order[feed[0]], 0) if feed else 0))
            if None in degrees or not self.operands:
                return None
            found.append(max(filter(None, degrees), default=0))
        return tuple(found)

    def edges(self, points: Mapping[str, Array]) -> list[Array]:
        """Along each axis, its ends and where it reads given points of its functions."""
        ends = enumerate(zip(self.lower, self.upper, strict=True))
        return [np.union1d(own, self.locate(axis, points)) for axis, own in ends]

    def restricted(self, held: Mapping[Argument, float]) -> Piece:
        """The piece on a face, or on a slice, of its box."""
        kept = [j for j, axis in enumerate(self.axes) if axis not in held]
        return replace(
            self,
            forms=tuple(_hold(form, held) for form in self.forms),
            cut_formulas=tuple(_fix(cut, held) for cut in self.cut_formulas),
            axes=tuple(self.axes[j] for j in kept),
            lower=self.lower[kept],
            upper=self.upper[kept],
            held={**self.held, **held},
        )


def pieces_of(constraint: Constraint, part: Part, leaders: Mapping[str, str]) -> list[Piece]:
    """Pieces that tile a part's region. That of a lone point has no axes.

    An equality is two inequalities.
    """
    region = part.domain
    assert isinstance(region, Region)
    sides = [part.forms, (negated(part.form),)] if part.relation == "==" else [part.forms]
    formulas = [formula for form in part.forms for formula in _formulas(form)]
    pieces = []
    for tile, forms in product(tiles(region), sides):
        lower, upper, axes = tile.lower, tile.upper, region.axes
        read = {leaf for formula in (*formulas, *tile.formulas) for leaf in leaves(formula)}
        still = [j for j, axis in enumerate(axes) if lower[j] == upper[j] or axis not in read]
        depth = float(np.prod([upper[j] - lower[j] or 1.0 for j in still]))
        box = Piece(constraint, part, forms, axes, lower, upper, {}, leaders, depth, tile.formulas)
        pieces.append(box.restricted({axes[j]: float(lower[j]) for j in still}))
    return pieces


def negated(form: Form) -> Form:
    terms = tuple((atom, apply("neg", coefficient)) for atom, coefficient in form.terms)
    return Form(terms, apply("neg", form.constant))


def _formulas(form: Form) -> list[Formula]:
    points = [c for atom, _ in form.terms if isinstance(atom, Evaluation) for c in atom.point]
    return [form.constant, *points, *(coefficient for _, coefficient in form.terms)]


def _fix(formula: Formula, held: Mapping[Argument, float]) -> Formula:
    return substitute(
        formula, lambda x: Number(held[x]) if isinstance(x, Argument) and x in held else x
    )


def _hold(form: Form, held: Mapping[Argument, float]) -> Form:
    fix = partial(_fix, held=held)
    terms = tuple(
        (replace(a, point=tuple(map(fix, a.point))) if isinstance(a, Evaluation) else a, fix(c))
        for a, c in form.terms
    )
    return Form(terms, fix(form.constant))


def _operands(form: Form, leaders: Mapping[str, str]) -> tuple[Operand, ...]:
    """Members under proportional operators merge, so that q₂ − q₁ pays for ‖q₂ − q₁‖ alone."""
    operators: dict[tuple[Member, tuple[Formula, ...]], list[tuple[Formula, tuple[int, ...]]]] = {}
    for atom, coefficient in form.terms:
        if isinstance(atom, Evaluation) and _split_factor(coefficient)[0] != 0:
            operators.setdefault((atom.member, atom.point), []).append((coefficient, atom.order))
    merged: dict[object, Operand] = {}
    for (member, point), operator in operators.items():
        operator.sort(key=lambda term: term[1])
        factors = [_split_factor(coefficient) for coefficient, _ in operator]
        lead = factors[0][0]
        shape = tuple((f / lead, s, o) for (f, s), (_, o) in zip(factors, operator, strict=True))
        key = leaders[member.function], point, shape
        first = merged.setdefault(key, Operand((), tuple(operator), point))
        weight = lead / _split_factor(first.operator[0][0])[0]
        merged[key] = replace(first, combination=(*first.combination, (member, weight)))
    return tuple(merged.values())


def _split_factor(formula: Formula) -> tuple[float, Formula]:
    """(c, rest) with formula = c · rest."""
    if isinstance(formula, Number):
        return formula.value, ONE
    if isinstance(formula, Operation) and formula.name == "neg":
        factor, rest = _split_factor(formula.operands[0])
        return -factor, rest
    if isinstance(formula, Operation) and formula.name == "mul":
        (a, left), (b, right) = map(_split_factor, formula.operands)
        return a * b, apply("mul", left, right)
    return 1.0, formula
