"""A part about continued functions, as parts about their expansions alone.

Regions are cut at the joints and the stops, and beyond a joint a function is replaced by its tail.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shapedsl.model import tails
from shapedsl.model.checked import Part, evaluations_in
from shapedsl.model.dates import coordinate_text
from shapedsl.model.fitted import Continuation, Tail
from shapedsl.model.forms import Aggregate, Atom, Evaluation, Form, Member, Nonlinear
from shapedsl.model.formula_calculus import affine_in_one_argument
from shapedsl.model.formulas import (
    ONE,
    ZERO,
    Array,
    Column,
    Formula,
    Number,
    Operation,
    apply,
    leaves,
    number,
    varies,
)
from shapedsl.model.regions import Box, Domain, Region, Rows, Windows
from shapedsl.verify.arithmetic import Balls
from shapedsl.verify.arithmetic.formulas import require_values
from shapedsl.verify.forms.fit import EnclosedFit
from shapedsl.verify.limits import RELATIVE_TOLERANCE, UndecidedError

# Where each evaluation is read on one slab of a region: one point, by row, that stands for all.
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

    fit: EnclosedFit
    grows: bool = True

    def beyond(self, atom: Evaluation) -> Continuation | None:
        expansion = self.fit.estimate.functions.get(atom.member)
        return expansion.continuation if expansion else None

    def is_read_by(self, part: Part) -> bool:
        atoms = (atom for form in part.forms for atom in form.atoms())
        return any(isinstance(atom, Evaluation) and self.beyond(atom) for atom in atoms)

    def portions(self, part: Part) -> list[Portion]:
        """Those that make up the part on its own domain."""
        read = (own for form in part.forms for own in evaluations_in(form, part.domain))
        if all(itertools.starmap(self._is_inside, read)):
            return [Portion(part)]
        pairs = zip(self._parts(part), replace(self, grows=False)._parts(part), strict=True)
        return [Portion(portion, None if gauge == portion else gauge) for portion, gauge in pairs]

    def form(self, form: Form, domain: Domain | None, reads: _Reads | None = None) -> Form:
        """In terms of the expansions. `domain` is finite. `reads` stands in for it on a slab."""
        terms = ((c, self._continued(atom, domain, reads or {})) for atom, c in form.terms)
        return _combined(terms, form.constant)

    def spikes(self, part: Part, region: Region) -> Iterator[Part]:
        """Where the region passes a kink, the jump in a derivative is a spike in the next."""
        spikes: dict[tuple[int, float], dict[Atom, Form]] = defaultdict(dict)
        for atom, place, beyond in self._running(part.forms):
            if (order := atom.order[place]) < 2:
                continue
            images = [_image(atom, region, box)[:, place] for box in region.boxes]
            for outwards, joint, tail in beyond.sides(place):
                for piece, kink in enumerate([joint, *(stop for stop, _ in tail.stops)]):
                    met = [image for image in images if image.min() <= kink <= image.max()]
                    if not met or not np.min(met) < kink < np.max(met):
                        continue
                    excess = order - (not piece and self._is_smooth(atom.member, beyond, outwards))
                    if excess > 2:
                        calendars = self.fit.problem.model.calendars
                        calendar = calendars.of_argument(atom.member.function, place)
                        raise UndecidedError(
                            f"the continued `{atom.member}` has no derivative of order "
                            f"{order} across its joint at {coordinate_text(kink, calendar, 7)}"
                        )
                    if excess == 2:
                        axis, slope, shift = _line(atom.point[place], region)
                        jump = _jump(atom, place, joint, tail, piece)
                        wall = spikes[axis, (kink - shift) / slope]
                        weight = Number(outwards / abs(slope))
                        wall[atom] = _combined([(ONE, wall.get(atom, Form())), (weight, jump)])
        for (axis, crossing), jumps in spikes.items():
            forms = [_combined((c, jumps[a]) for a, c in f.terms if a in jumps) for f in part.forms]
            label = f"{part.label} across the joint"
            section = replace(part, domain=_section(region, axis, crossing), label=label)
            yield from self._parts(_with_forms(section, forms))

    def _is_smooth(self, member: Member, beyond: Continuation, outwards: int) -> bool:
        """A slope is a double, so a tangent has a kink of its rounding.

        That of a linear continuation counts towards the rounding of predictions instead.
        """
        if beyond.kind != "tangent":
            return beyond.kind == "linear"
        slopes, kinks = slopes_at_joints(member, self.fit)
        return bool(kinks[int(outwards > 0)] <= RELATIVE_TOLERANCE * slopes.max())

    def _is_inside(self, atom: Evaluation, domain: Domain | None) -> bool:
        if (beyond := self.beyond(atom)) is None:
            return True
        if isinstance(domain, Region) and not domain.is_finite:
            for coordinate in (x for x in atom.point if isinstance(x, Operation) and varies(x)):
                _line(coordinate, domain)
        at = self._points(atom, domain)
        return not ((at < beyond.lower) | (at > beyond.upper)).any()

    def _points(self, atom: Evaluation, domain: Domain | None) -> Array:
        columns = self.fit.rows(domain)[0] if isinstance(domain, Rows) else {}
        require_values((c for x in atom.point for c in leaves(x) if isinstance(c, Column)), columns)
        return tails.points_read(atom, domain, columns)

    def _parts(self, part: Part) -> Iterator[Part]:
        if not isinstance(part.domain, Region) or part.is_finite:
            yield _with_forms(part, [self.form(form, part.domain) for form in part.forms])
            return
        for region, reads in self._slabs(part.forms, part.domain):
            forms = [self.form(form, None, reads) for form in part.forms]
            yield from _sides(_with_forms(replace(part, domain=region), forms), part)
        for spike in self.spikes(part, part.domain):
            yield from _sides(spike, part)

    def _continued(self, atom: Atom, domain: Domain | None, reads: _Reads) -> Form:
        match atom:
            case Evaluation() if beyond := self.beyond(atom):
                at = reads[atom] if atom in reads else self._points(atom, domain)
                return self._at(atom, beyond, at)
            case Nonlinear():
                operands = tuple(self.form(form, domain, reads) for form in atom.operands)
                atom = replace(atom, operands=operands)
            case Aggregate("integral", Region() as whole, body):
                slabs = self._slabs([body], whole)
                parts = (Aggregate("integral", r, self.form(body, None, at)) for r, at in slabs)
                return Form(tuple((part, ONE) for part in parts))
            case Aggregate(_, Windows() as windows, body):
                if not all(itertools.starmap(self._is_inside, evaluations_in(body, windows))):
                    raise UndecidedError("a row's integral reaches beyond the fitted range")
            case Aggregate():
                atom = replace(atom, body=self.form(atom.body, atom.domain))
        return Form(((atom, ONE),))

    def _at(self, atom: Evaluation, beyond: Continuation, at: Array) -> Form:
        """The evaluation in terms of the expansion and the tails, at points like these."""
        is_sloped, nearest = beyond.kind != "constant", []
        if (
            is_sloped
            and len(at) == 1
            and (zone := _zone(float(at[0, 0]), beyond, 0))
            and self.grows
        ):
            return on_piece(atom, *beyond.sides()[zone > 0][1:], abs(zone) - 1)
        within: Formula = ONE
        for place, (x, column) in enumerate(zip(atom.point, at.T, strict=True)):
            lower, upper = Number(beyond.lower[place]), Number(beyond.upper[place])
            below, above = _past(x, column, lower.value, -1), _past(x, column, upper.value, 1)
            if ONE in (below, above):
                x = lower if below == ONE else upper
            elif (below, above) != (ZERO, ZERO):
                x = Operation("min", (Operation("max", (x, lower)), upper))
            nearest.append(x)
            if is_sloped or atom.order[place]:
                within = apply("mul", within, apply("sub", ONE, apply("add", below, above)))
        held = Form(((replace(atom, point=tuple(nearest)), ONE),))
        if is_sloped and not self.grows and atom.order[0] < 2:
            return held
        terms, x = [(within, held)], atom.point[0]
        for outwards, joint, tail in beyond.sides() if is_sloped else ():
            starts = [joint, *(stop for stop, _ in tail.stops)]
            passed = [*(_past(x, at[:, 0], start, outwards) for start in starts), ZERO]
            for piece, pair in enumerate(itertools.pairwise(passed)):
                if (share := apply("sub", *pair)) != ZERO:
                    terms.append((share, on_piece(atom, joint, tail, piece)))
        return _combined(terms)

    def _slabs(self, forms: Sequence[Form], region: Region) -> Iterator[tuple[Region, _Reads]]:
        """The region, cut so that on each slab no evaluation passes a kink."""
        running = self._running(forms)
        boxes: dict[tuple[int, ...], list[Box]] = defaultdict(list)
        reads: dict[tuple[int, ...], _Reads] = {}
        for box in region.boxes:
            edges = [{number(a), number(b)} for a, b in zip(box.lower, box.upper, strict=True)]
            for atom, place, beyond in running:
                axis, slope, shift = _line(atom.point[place], region)
                image, ends = _image(atom, region, box)[:, place], sorted(edges[axis])
                for kink in (own for own in beyond.kinks(place) if image.min() < own < image.max()):
                    edges[axis].add(float(np.clip((kink - shift) / slope, ends[0], ends[-1])))
            spans = ([*itertools.pairwise(sorted(own))] or [(min(own), max(own))] for own in edges)
            for sides in itertools.product(*spans):
                lower, upper = (tuple(map(Number, corner)) for corner in zip(*sides, strict=True))
                slab = Box(lower, upper, box.cuts)
                at = {a: _middle(_image(a, region, slab), beyond) for a, _, beyond in running}
                key = tuple(_zone(at[atom][0, j], beyond, j) for atom, j, beyond in running)
                boxes[key].append(slab)
                reads[key] = at
        return ((replace(region, boxes=tuple(boxes[key])), reads[key]) for key in boxes)

    def _running(self, forms: Sequence[Form]) -> list[tuple[Evaluation, int, Continuation]]:
        """Each continued evaluation, with the place of each of its coordinates that runs."""
        found = [
            (atom, place, beyond)
            for atom in tails.moving(forms)
            if (beyond := self.beyond(atom))
            for place, coordinate in enumerate(atom.point)
            if varies(coordinate)
        ]
        for outer in (atom for form in forms for atom, _ in form.terms):
            if isinstance(outer, Nonlinear):
                found += self._running(outer.operands)
        return [*dict.fromkeys(found)]


def on_piece(atom: Evaluation, joint: float, tail: Tail, piece: int) -> Form:
    """An evaluation on one straight piece of a tail, counted from the joint."""
    if (order := sum(atom.order)) > 1:
        return Form()
    start, height = joint, Form(((Evaluation(atom.member, (0,), (Number(joint),)), ONE),))
    if piece:
        start, height = tail.stops[piece - 1][0], Form((), Number(tail.stops[piece - 1][1]))
    run, slope = Operation("sub", (atom.point[0], Number(start))), Number(tail.slope)
    if piece == len(tail.stops):
        return Form((), slope) if order else Form(height.terms, _plus(height.constant, slope, run))
    end, level = map(Number, tail.stops[piece])
    share = Operation("div", (ONE if order else run, Operation("sub", (end, Number(start)))))
    kept = Operation("sub", (ZERO if order else ONE, share))
    rise = Operation("sub", (level, height.constant))
    constant = _plus(ZERO if order else height.constant, rise, share)
    return Form(tuple((own, kept) for own, _ in height.terms), constant)


def slopes_at_joints(member: Member, fit: EnclosedFit) -> tuple[Array, Array]:
    """The sizes of the slopes at the two joints, and of the kinks there."""
    if (key := ("joints", member)) not in fit.known:
        function = fit.function(member)
        beyond = function.expansion.continuation
        assert beyond is not None
        joints = np.array([beyond.lower, beyond.upper])
        at, slopes = fit.at(joints), []
        tangents = function.values(at, (1,), Balls) + float(function.expansion.slopes[0])
        if any(tail.stops for tail in beyond.tails):
            values = function.values(at, (0,), Balls) + function.trend_at(joints, Balls)
        for side, (_, joint, tail) in enumerate(beyond.sides()):
            if tail.stops:
                place, height = map(Balls.of, tail.stops[0])
                slopes.append((height - values[side]) / (place - joint))
            else:
                slopes.append(Balls.of(tail.slope))
        kinks = (tangents - Balls.stack(slopes)).intervals().magnitude()
        fit.known[key] = tangents.intervals().least_magnitude(), kinks
    found: tuple[Array, Array] = fit.known[key]
    return found


def _jump(atom: Evaluation, place: int, joint: float, tail: Tail, piece: int) -> Form:
    """What the derivative below an evaluation's gains, going outwards into this piece."""
    order = tuple(n - (j == place) for j, n in enumerate(atom.order))
    point = tuple(Number(joint) if j == place else x for j, x in enumerate(atom.point))
    lower = Evaluation(atom.member, order, point)
    inner = on_piece(lower, joint, tail, piece - 1) if piece else Form(((lower, ONE),))
    return _combined([(ONE, on_piece(lower, joint, tail, piece)), (Number(-1.0), inner)])


def _past(coordinate: Formula, values: Array, edge: float, outwards: int) -> Formula:
    """1 where the coordinate is beyond the edge and 0 elsewhere, at values like these."""
    distances = outwards * (values - edge)
    if (is_past := distances > 0).all() or not is_past.any():
        return ONE if is_past.any() else ZERO
    run = Operation("sub", (coordinate, Number(edge))[::outwards])
    steps = Operation("div", (Operation("max", (run, ZERO)), Number(distances[is_past].min() / 2)))
    return Operation("min", (ONE, steps))


def _combined(forms: Iterable[tuple[Formula, Form]], constant: Formula = ZERO) -> Form:
    """constant + Σ factor · form."""
    terms: list[tuple[Atom, Formula]] = []
    for factor, form in (own for own in forms if own[0] != ZERO):
        terms += [(atom, _plus(ZERO, factor, weight)) for atom, weight in form.terms]
        constant = _plus(constant, factor, form.constant)
    return Form(tuple(terms), constant)


def _plus(total: Formula, factor: Formula, amount: Formula) -> Formula:
    """total + factor · amount. Only zeros and ones are folded, so it is exact."""
    if ZERO in (factor, amount):
        return total
    term = (
        amount if factor == ONE else factor if amount == ONE else Operation("mul", (factor, amount))
    )
    return term if total == ZERO else Operation("add", (total, term))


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


def _section(region: Region, axis: int, place: float) -> Region:
    def moved(corner: tuple[Formula, ...]) -> tuple[Formula, ...]:
        return (*corner[:axis], Number(place), *corner[axis + 1 :])

    boxes = (
        Box(moved(box.lower), moved(box.upper), box.cuts)
        for box in region.boxes
        if number(box.lower[axis]) <= place <= number(box.upper[axis])
    )
    return replace(region, boxes=tuple(boxes))


def _zone(value: float, beyond: Continuation, place: int) -> int:
    """How many kinks lie between a value and the inside, with the sign of its side."""
    for outwards, joint, tail in beyond.sides(place):
        if outwards * value > outwards * joint:
            return outwards * (
                1 + sum(bool(outwards * value > outwards * x) for x, _ in tail.stops)
            )
    return 0


def _middle(ends: Array, beyond: Continuation) -> Array:
    """Between two neighbouring doubles it is the outer one, since a kink belongs to the inside."""
    middle, (lower, upper) = ends.mean(axis=0), np.sort(ends, axis=0)
    outer = np.where(lower >= beyond.upper, upper, np.where(upper <= beyond.lower, lower, middle))
    return np.array([np.where((lower < middle) & (middle < upper), middle, outer)])


def _image(atom: Evaluation, region: Region, box: Box) -> Array:
    """The evaluation's point at the box's two corners, by row."""
    return tails.points_read(atom, replace(region, boxes=(box,)), {})


def _line(coordinate: Formula, region: Region) -> tuple[int, float, float]:
    """The axis that a coordinate follows, with its slope and its shift."""
    if not (line := affine_in_one_argument(coordinate)):
        raise UndecidedError("a continued function must be read at a point affine in one axis")
    return region.axes.index(line[0]), number(line[1]), number(line[2])
