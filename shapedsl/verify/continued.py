"""A part about continued functions, as parts about their expansions alone.

Regions are cut at the joints, and beyond one a function is replaced by its tail. The end
conditions that a model carries are for the solver: those proved here come from the fit's joints.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shapedsl.model import tails
from shapedsl.model.checked import Part
from shapedsl.model.fitted import Continuation, Estimate, continuation_of
from shapedsl.model.forms import Aggregate, Atom, Evaluation, Form, Member, Nonlinear
from shapedsl.model.formula_calculus import affine_in_one_argument
from shapedsl.model.formulas import (
    ONE,
    ZERO,
    Array,
    Formula,
    Number,
    Operation,
    Values,
    apply,
    evaluate,
    number,
)
from shapedsl.model.problem import Problem
from shapedsl.model.regions import Box, Domain, Region, Rows
from shapedsl.verify.limits import UndecidedError

# End slopes are doubles, so several can balance only to this share of their sizes.
_SLOPE_ROUNDING = 2.0**-48

_Term = tuple[Atom, Formula]
# Where each evaluation is read on one slab of a region: at least one point, all on one side.
_Reads = Mapping[Evaluation, Array]


@dataclass(frozen=True)
class Portion:
    """A part about expansions alone.

    `gauge` gives its tolerance, which distance must not widen: a number, or the part without its
    tails' slopes.
    """

    part: Part
    gauge: Part | float | None = None


@dataclass(frozen=True)
class Continued:
    """A fit whose functions go on beyond their joints; without `grows`, at their values there."""

    problem: Problem
    estimate: Estimate
    grows: bool = True

    def is_read_by(self, part: Part) -> bool:
        atoms = (atom for form in part.forms for atom in form.atoms())
        return any(isinstance(atom, Evaluation) and self._beyond(atom) for atom in atoms)

    def portions(self, part: Part) -> list[Portion]:
        if not self.is_read_by(part):
            return [] if part.reach == "end" else [Portion(part)]
        if part.reach != "line":
            return self._on_region(part) if part.reach == "region" else []
        model = self.problem.model
        rule, *others = {
            model.function(atom.member.function).extrapolation for atom in tails.moving(part.forms)
        }
        if rule is None or others or tails.obstacle(part, rule.kind):
            raise UndecidedError("it cannot be extended over the whole line")
        found = self._on_region(tails.between_joints(part, rule))
        for condition in tails.end_conditions(part, rule):
            found.append(Portion(self._on_tail(condition)[0], condition))
        for condition in tails.slope_conditions(part, rule):
            on_tail, size = self._on_tail(condition)
            found.append(Portion(on_tail, _SLOPE_ROUNDING * size))
        return found

    def _beyond(self, atom: Evaluation) -> Continuation | None:
        return continuation_of(self.problem.model, atom.member)

    def _slopes(self, member: Member) -> tuple[Number, Number]:
        expansion = self.estimate.functions.get(member)
        if expansion is None or expansion.end_slopes is None:
            raise UndecidedError(f"the fit has no end slopes for {member}")
        return Number(expansion.end_slopes[0]), Number(expansion.end_slopes[1])

    def _on_region(self, part: Part) -> list[Portion]:
        pairs = zip(self._parts(part), replace(self, grows=False)._parts(part), strict=True)
        return [Portion(portion, None if gauge == portion else gauge) for portion, gauge in pairs]

    def _on_tail(self, condition: Part) -> tuple[Part, float]:
        """An end condition in the fit's end slopes, and the sum of those terms' sizes."""
        terms, constant, size = [], condition.form.constant, 0.0
        for atom, factor in condition.form.terms:
            if found := tails.end_slope(atom, self.problem.model):
                slope = self._slopes(found[0])[found[1]]
                constant = _plus(constant, factor, slope)
                size += abs(number(factor) * slope.value)
            else:
                terms.append((atom, factor))
        return replace(condition, form=Form(tuple(terms), constant)), size

    def _parts(self, part: Part) -> Iterator[Part]:
        if not isinstance(part.domain, Region) or part.is_finite:
            yield _with_forms(part, [self._form(form, part.domain) for form in part.forms])
            return
        for region, reads in self._slabs(part.forms, part.domain):
            forms = [self._form(form, None, reads) for form in part.forms]
            yield from _sides(_with_forms(replace(part, domain=region), forms), part)
        for joint in self._joints(part, part.domain):
            yield from _sides(joint, part)

    def _form(self, form: Form, domain: Domain | None, reads: _Reads | None = None) -> Form:
        """`domain` is finite. `reads` stands in for it on a slab."""
        terms, constant = list[_Term](), form.constant
        for atom, factor in form.terms:
            own = self._continued(atom, domain, reads or {})
            terms += [(new, apply("mul", factor, weight)) for new, weight in own.terms]
            constant = _plus(constant, factor, own.constant)
        return Form(tuple(terms), constant)

    def _continued(self, atom: Atom, domain: Domain | None, reads: _Reads) -> Form:
        match atom:
            case Evaluation() if beyond := self._beyond(atom):
                at = reads[atom] if atom in reads else evaluate(atom.point[0], self._points(domain))
                return self._tail(atom, beyond, at)
            case Nonlinear():
                operands = tuple(self._form(form, domain, reads) for form in atom.operands)
                atom = replace(atom, operands=operands)
            case Aggregate("integral", Region() as whole, body):
                slabs = self._slabs([body], whole)
                parts = (Aggregate("integral", r, self._form(body, None, at)) for r, at in slabs)
                return Form(tuple((part, ONE) for part in parts))
            case Aggregate():
                atom = replace(atom, body=self._form(atom.body, atom.domain))
        return Form(((atom, ONE),))

    def _points(self, domain: Domain | None) -> Values:
        if isinstance(domain, Region):
            points = np.array([box.corners()[0] for box in domain.boxes])
            return dict(zip(domain.axes, points.T, strict=True))
        return dict(self.problem.columns.items()) if isinstance(domain, Rows) else {}

    def _tail(self, atom: Evaluation, beyond: Continuation, at: Array) -> Form:
        """The evaluation in terms of the expansion and the end slopes, at points like these."""
        distances = np.abs(at - np.clip(at, beyond.lower, beyond.upper))
        if not distances.any():
            return Form(((atom, ONE),))
        (point,), (order,), degree = atom.point, atom.order, tails.DEGREES[beyond.kind]
        lower, upper = Number(beyond.lower), Number(beyond.upper)
        nearest: Formula = Operation("min", (Operation("max", (point, lower)), upper))
        offset = Operation("sub", (point, nearest))
        # How far a point lies beyond each joint, and whether it does, as 1 or 0.
        runs: list[Formula] = [Operation("min", (offset, ZERO)), Operation("max", (offset, ZERO))]
        step = Number(float(distances[distances > 0].min()) / 2)
        sides = [apply("min", ONE, apply("div", apply("abs", run), step)) for run in runs]
        if (at < beyond.lower).all():
            nearest, runs, sides = lower, [Operation("sub", (point, lower)), ZERO], [ONE, ZERO]
        elif (at > beyond.upper).all():
            nearest, runs, sides = upper, [ZERO, Operation("sub", (point, upper))], [ZERO, ONE]
        held = replace(atom, point=(nearest,))
        if order <= degree and not (degree and self.grows):
            return Form(((held, ONE),))
        rise: Formula = ZERO
        if order <= degree:
            for slope, share in zip(
                self._slopes(atom.member), sides if order else runs, strict=True
            ):
                rise = _plus(rise, slope, share)
        inside = apply("sub", ONE, apply("add", *sides)) if order else ONE
        return Form(((held, inside),) if inside != ZERO else (), rise)

    def _slabs(self, forms: Sequence[Form], region: Region) -> Iterator[tuple[Region, _Reads]]:
        """The region, cut so that on each slab no evaluation passes a joint."""
        atoms = self._running(forms)
        boxes: dict[tuple[int, ...], list[Box]] = defaultdict(list)
        reads: dict[tuple[int, ...], _Reads] = {}
        for box in region.boxes:
            edges = [{number(a), number(b)} for a, b in zip(box.lower, box.upper, strict=True)]
            for atom, beyond in atoms.items():
                image = _image(atom, region, box)
                for joint in (beyond.lower, beyond.upper):
                    if image.min() < joint < image.max():
                        axis, place = _crossing(atom, region, joint)
                        edges[axis].add(float(np.clip(place, min(edges[axis]), max(edges[axis]))))
            spans = ([*itertools.pairwise(sorted(own))] or [(min(own), max(own))] for own in edges)
            for ends in itertools.product(*spans):
                lower, upper = (tuple(map(Number, corner)) for corner in zip(*ends, strict=True))
                slab = Box(lower, upper, box.cuts)
                at = {atom: _image(atom, region, slab).mean(keepdims=True) for atom in atoms}
                key = tuple(_side(float(at[atom][0]), beyond) for atom, beyond in atoms.items())
                boxes[key].append(slab)
                reads[key] = at
        return ((replace(region, boxes=tuple(boxes[key])), reads[key]) for key in boxes)

    def _running(self, forms: Sequence[Form]) -> dict[Evaluation, Continuation]:
        found = {a: beyond for a in tails.moving(forms) if (beyond := self._beyond(a))}
        for atom in (atom for form in forms for atom, _ in form.terms):
            if isinstance(atom, Nonlinear):
                found |= self._running(atom.operands)
        return found

    def _joints(self, part: Part, region: Region) -> Iterator[Part]:
        """Where the region passes a joint, the jump in a derivative is a spike in the next."""
        spikes: dict[tuple[int, float], dict[Evaluation, _Term]] = defaultdict(dict)
        for atom, beyond in self._running(part.forms).items():
            excess = atom.order[0] - tails.DEGREES[beyond.kind]
            images = [_image(atom, region, box) for box in region.boxes] if excess > 1 else []
            for joint, sign in ((beyond.lower, 1.0), (beyond.upper, -1.0)):
                met = [image for image in images if image.min() <= joint <= image.max()]
                if met and np.min(met) < joint < np.max(met):
                    if excess > 2:
                        raise UndecidedError(
                            f"the continued `{atom.member}` has no derivative of order "
                            f"{atom.order[0]} across its joint at {joint:.7g}"
                        )
                    jump = Evaluation(atom.member, (atom.order[0] - 1,), (Number(joint),))
                    weight = Number(sign / abs(_line(atom, region)[1]))
                    spikes[_crossing(atom, region, joint)][atom] = jump, weight
        for (axis, place), jumps in spikes.items():
            forms = [_jumps_in(form, jumps) for form in part.forms]
            label = f"{part.label} across the joint"
            wall = replace(part, domain=_section(region, axis, place), label=label)
            yield _with_forms(wall, forms)


def _plus(total: Formula, factor: Formula, amount: Formula) -> Formula:
    """total + factor · amount. Nothing is folded, so it is exact."""
    if ZERO in (factor, amount):
        return total
    return Operation("add", (total, Operation("mul", (factor, amount))))


def _with_forms(part: Part, forms: Sequence[Form]) -> Part:
    """A matrix's `form`, its trace, plays no part in a proof."""
    return replace(part, form=forms[0], entries=tuple(forms) if part.entries else ())


def _sides(portion: Part, whole: Part) -> Iterator[Part]:
    """An identity between tails is no longer one between expansions: it is two inequalities."""
    if portion.relation != "==" or portion.form == whole.form:
        yield portion
        return
    for form in (portion.form, negated(portion.form)):
        yield replace(portion, form=form, relation=">=")


def negated(form: Form) -> Form:
    terms = tuple((atom, apply("neg", coefficient)) for atom, coefficient in form.terms)
    return Form(terms, apply("neg", form.constant))


def _jumps_in(form: Form, jumps: Mapping[Evaluation, _Term]) -> Form:
    met = ((jumps[a], c) for a, c in form.terms if isinstance(a, Evaluation) and a in jumps)
    return Form(tuple((jump, apply("mul", factor, weight)) for (jump, weight), factor in met))


def _section(region: Region, axis: int, place: float) -> Region:
    def moved(corner: tuple[Formula, ...]) -> tuple[Formula, ...]:
        return (*corner[:axis], Number(place), *corner[axis + 1 :])

    boxes = (
        Box(moved(box.lower), moved(box.upper), box.cuts)
        for box in region.boxes
        if number(box.lower[axis]) <= place <= number(box.upper[axis])
    )
    return replace(region, boxes=tuple(boxes))


def _side(value: float, beyond: Continuation) -> int:
    return (value > beyond.upper) - (value < beyond.lower)


def _image(atom: Evaluation, region: Region, box: Box) -> Array:
    """The evaluation's point at the box's two corners."""
    _line(atom, region)
    return evaluate(atom.point[0], dict(zip(region.axes, np.transpose(box.corners()), strict=True)))


def _crossing(atom: Evaluation, region: Region, joint: float) -> tuple[int, float]:
    axis, slope, shift = _line(atom, region)
    return axis, (joint - shift) / slope


def _line(atom: Evaluation, region: Region) -> tuple[int, float, float]:
    if not (line := affine_in_one_argument(atom.point[0])):
        raise UndecidedError("a continued function must be read at a point affine in one axis")
    return region.axes.index(line[0]), number(line[1]), number(line[2])
