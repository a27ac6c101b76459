"""Enclosures of forms, at points and on cells.

A `level` is the accuracy wished for, as a share of each atom's unit. It never affects soundness.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from shapedsl.model.forms import Aggregate, Atom, Evaluation, Form, Nonlinear, Norm, Variable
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
    evaluate,
    leaves,
    number,
    varies,
)
from shapedsl.model.regions import Box, Domain, Groups, Region, Rows, Windows
from shapedsl.verify.arithmetic import Balls, Interval, N, Polynomials, Spans
from shapedsl.verify.arithmetic.balls import convert
from shapedsl.verify.arithmetic.formulas import formula_models, formula_values
from shapedsl.verify.forms.fit import EnclosedFit, feeding_axes
from shapedsl.verify.forms.nonlinear import nonlinear_models, nonlinear_values
from shapedsl.verify.limits import Budget, UndecidedError
from shapedsl.verify.regions.cells import Cells, boxes_of, coordinates, disjoint_boxes, is_cut
from shapedsl.verify.regions.integrals import integrate

_VOLUME_LEVEL = 1e-3


class Encloser:
    """The enclosures for one part of a constraint.

    `units` holds the typical size of each of its atoms, and `own_scale` that of its pin or bound.
    """

    def __init__(self, fit: EnclosedFit, budget: Budget) -> None:
        self.fit, self.budget = fit, budget
        self.units: dict[Atom, float] = {}
        self.own_scale = 0.0
        self._aggregates: dict[Aggregate, tuple[float, Balls]] = {}
        self._volumes: dict[Region, Balls] = {}

    def points_of(self, domain: Domain | None) -> tuple[Values, int]:
        """The points of a finite domain, and their number."""
        if isinstance(domain, Rows):
            chosen, rows = domain.points(*self.fit.rows(domain))
            return chosen, len(rows)
        if domain is None:
            return {}, 1
        if not domain.is_finite:
            raise UndecidedError("only an integral can run over a region that is not finite")
        if is_cut(domain):
            raise UndecidedError("a single point cannot have cuts")
        points = boxes_of(domain).lower
        return coordinates(points, domain.axes), len(points)

    def values(self, form: Form, points: Values, count: int, level: float, kind: type[N]) -> N:
        total = formula_values(self.fit.known_part(form), points, kind)
        for atom, coefficient in form.terms:
            value = self._atom_values(atom, points, count, level, kind)
            total = total + value * formula_values(coefficient, points, kind)
        return total.rearranged(lambda entries: np.broadcast_to(entries, (count,)))

    def _atom_values(
        self, atom: Atom, points: Values, count: int, level: float, kind: type[N]
    ) -> N:
        """For an evaluation, the function without its trend."""
        match atom:
            case Evaluation():
                count = count if any(map(varies, atom.point)) else 1
                patches = self.fit.patches(atom.point, points, points, count)
                accuracy = level * self.units.get(atom, 0.0)
                return self.fit.function(atom.member).values(patches, atom.order, kind, accuracy)
            case Variable():
                return kind.of(self.fit.variable(atom))
            case Norm():
                return convert(self.fit.norm(atom), kind)
            case Nonlinear():
                operands = [self.values(form, points, count, level, kind) for form in atom.operands]
                return nonlinear_values(atom, operands)
            case Aggregate(_, Groups() as groups):
                return self._of_groups(atom, groups, points[groups.key], level, kind)
            case Aggregate(_, Windows() as windows):
                rows = ({leaf: float(own[j]) for leaf, own in points.items()} for j in range(count))
                found = [self._of_window(atom, windows, row, level) for row in rows]
                return convert(Balls.stack(found), kind)
            case Aggregate():
                if atom not in self._aggregates or self._aggregates[atom][0] > level:
                    self._aggregates[atom] = level, self._aggregate(atom, level)
                return convert(self._aggregates[atom][1], kind)

    def _of_groups(
        self, atom: Aggregate, groups: Groups, keys: Array, level: float, kind: type[N]
    ) -> N:
        (wanted, same), (points, _) = np.unique(keys, return_inverse=True), self.points_of(groups)
        read = np.flatnonzero(np.isin(points[groups.key], wanted))
        read = read[np.argsort(points[groups.key][read], kind="stable")]
        points = {leaf: own[read] for leaf, own in points.items()}
        body, owners = self.values(atom.body, points, len(read), level, kind), points[groups.key]
        runs = map(slice, owners.searchsorted(wanted), owners.searchsorted(wanted, "right"))
        sums = [
            _reduce(atom.kind, body[run]) if run.stop > run.start else kind.of(0.0) for run in runs
        ]
        return kind.stack(sums)[same]

    def _of_window(self, atom: Aggregate, windows: Windows, row: Values, level: float) -> Balls:
        """The integral in one row, whose limits are as doubles give them."""
        corners = (
            [float(evaluate(end, row)) for end in own]
            for own in (windows.box.lower, windows.box.upper)
        )
        box = Box(*(tuple(map(Number, corner)) for corner in corners))
        if not np.less(*box.corners()).all():
            return Balls.of(0.0)
        own = Aggregate("integral", Region(windows.axes, (box,)), _in_row(atom.body, row))
        for inner, written in zip(
            Form(((own, ONE),)).atoms(), Form(((atom, ONE),)).atoms(), strict=True
        ):
            self.units[inner] = self.units.get(written, 0.0)
        return self._atom_values(own, {}, 1, level, Balls)

    def _aggregate(self, atom: Aggregate, level: float) -> Balls:
        accuracy = level * self.units.get(atom, 0.0)
        if atom.kind == "integral" and isinstance(atom.domain, Region):
            if atom in self._aggregates and 2 * _radius(self._aggregates[atom][1]) <= accuracy:
                return self._aggregates[atom][1]
            found = self._integral(atom.body, atom.domain, level, accuracy)
            if atom not in self._aggregates:
                return found
            return min(found, self._aggregates[atom][1], key=_radius)
        points, count = self.points_of(atom.domain)
        if not count or atom.kind == "integral":
            raise UndecidedError(f"the {atom.kind} has nothing to run over")
        rough = _reduce(atom.kind, self.values(atom.body, points, count, level, Interval))
        if rough.hi - rough.lo <= accuracy:
            return Balls.of(rough)
        return _reduce(atom.kind, self.values(atom.body, points, count, level, Balls))

    def _integral(self, body: Form, region: Region, level: float, accuracy: float) -> Balls:
        """Over boxes the level is integrated apart, since doubles would blur the rest beside it."""
        height = 0.0 if is_cut(region) else self.fit.level(body)
        rest = Form(body.terms, Operation("sub", (body.constant, Number(height))))
        found = self._integrate(rest if height else body, region, level / 16, accuracy)
        return found + (self.volume(region) * height if height else 0.0)

    def _integrate(self, body: Form, region: Region, level: float, accuracy: float) -> Balls:
        models = partial(self.models, body, region.axes, level=level)
        tiling = self.fit.tiling([body], region.axes)
        return Balls.of(integrate(models, region, tiling, accuracy, self.budget))

    def volume(self, region: Region) -> Balls:
        if region not in self._volumes:
            boxes = disjoint_boxes(region)
            sides = (Balls.of(upper) - lower for lower, upper in boxes)
            volume = sum((Balls(side.entries.prod()) for side in sides), Balls.of(0.0))
            if is_cut(region):
                accuracy = _VOLUME_LEVEL * float(volume.intervals().hi)
                volume = self._integrate(Form((), ONE), region, _VOLUME_LEVEL, accuracy)
            self._volumes[region] = volume
        return self._volumes[region]

    def models(
        self, form: Form, axes: Sequence[Argument], cells: Cells, level: float
    ) -> Polynomials:
        spans, known = cells.spans(), self.fit.known_part(form)
        parts = [] if known == ZERO else [formula_models(known, axes, spans)]
        for atom, coefficient in form.terms:
            part = self._atom_models(atom, axes, cells, level)
            if coefficient == Number(-1.0):
                part = -part
            elif coefficient != ONE:
                part = part * formula_models(coefficient, axes, spans)
            parts.append(part)
        return sum(parts[1:], parts[0]) if parts else formula_models(ZERO, axes, spans)

    def merged(self, form: Form) -> Form:
        """The same form with its evaluations as one, where they can cancel term by term."""
        terms = [(atom, c) for atom, c in form.terms if isinstance(atom, Evaluation)]
        weights = [c.value for _, c in terms if isinstance(c, Number) and math.isfinite(c.value)]
        if not 1 < len(weights) == len(terms) or len({(a.order, a.point) for a, _ in terms}) > 1:
            return form
        atoms = [atom for atom, _ in terms]
        functions = [self.fit.function(atom.member) for atom in atoms]
        if (total := functions[0].combination([f.expansion for f in functions], weights)) is None:
            return form
        member = self.fit.adopt(", ".join(str(atom.member) for atom in atoms), total)
        whole = replace(atoms[0], member=member)
        self.units[whole] = sum(abs(number(c)) * self.units[atom] for atom, c in terms)
        others = (term for term in form.terms if not isinstance(term[0], Evaluation))
        return Form(((whole, ONE), *others), self.fit.known_part(form))

    def formula_errors(self, form: Form, axes: Sequence[Argument], cells: Cells) -> Array:
        """By cell and axis, about how much the form's formulas err when only that axis moves."""
        weighted = [(form.constant, 1.0), *((c, self.units.get(a, 0.0)) for a, c in form.terms)]
        middle, errors = cells.lower / 2 + cells.upper / 2, np.zeros(cells.lower.shape)
        for j, axis in enumerate(axes):
            spans = [Spans.between(column, column) for column in middle.T]
            spans[j] = Spans.between(cells.lower[:, j], cells.upper[:, j])
            for formula, weight in weighted:
                if axis in leaves(formula):
                    errors[:, j] += weight * formula_models(formula, axes, spans).error
        return errors

    def _atom_models(
        self, atom: Atom, axes: Sequence[Argument], cells: Cells, level: float
    ) -> Polynomials:
        if isinstance(atom, Nonlinear):
            operands = [self.models(form, axes, cells, level) for form in atom.operands]
            return nonlinear_models(atom, operands)
        if not isinstance(atom, Evaluation) or not (feeding := feeding_axes(atom, axes)):
            value = self._atom_values(atom, {}, 1, level, Balls).nearest_intervals()
            return Polynomials.constant(value, len(cells), len(axes))
        function = self.fit.function(atom.member)
        if function.vanishes(atom.order):
            return Polynomials.constant(Interval.of(0.0), len(cells), len(axes))
        patches = self.fit.patches(atom.point, *cells.corners(axes), len(cells))
        models = function.models(patches, atom.order, level * self.units.get(atom, 0.0))
        # Move each argument's powers to the axis that feeds it; the other arguments are constant.
        moved = sorted(feeding, key=feeding.__getitem__)
        fixed = [place for place in range(function.arity) if place not in feeding]
        sizes = [1] * len(axes)
        for place, axis in feeding.items():
            sizes[axis] = models.sizes[place]
        coefficients = models.coefficients.transpose(0, *(place + 1 for place in moved + fixed))
        return Polynomials(coefficients.reshape(len(cells), *sizes), models.error)


def _in_row(form: Form, row: Values) -> Form:
    """With numbers for its columns. Nothing is folded, as that would round."""

    def fixed(formula: Formula) -> Formula:
        if isinstance(formula, Operation):
            return Operation(formula.name, tuple(map(fixed, formula.operands)))
        return Number(row[formula]) if isinstance(formula, Column) else formula

    def within(atom: Atom) -> Atom:
        if isinstance(atom, Nonlinear):
            return replace(atom, operands=tuple(_in_row(own, row) for own in atom.operands))
        return (
            replace(atom, point=tuple(map(fixed, atom.point)))
            if isinstance(atom, Evaluation)
            else atom
        )

    return Form(tuple((within(atom), fixed(c)) for atom, c in form.terms), fixed(form.constant))


def _radius(ball: Balls) -> float:
    return float(np.nan_to_num(float(ball.entries.item().rad()), nan=np.inf))


def _reduce(kind: str, values: N) -> N:
    count = values.shape[0]
    if kind in ("sum", "mean"):
        return values.sum() / (count if kind == "mean" else 1)
    ends = (values if kind == "min" else -values).intervals()
    least = type(values).of(Interval(ends.lo.min(), ends.hi.min()))
    return least if kind == "min" else -least
