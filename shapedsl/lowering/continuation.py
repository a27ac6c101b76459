"""The continuation of each fitted function: its joints, and tails that keep the hard constraints.

Nothing here changes the fit between the joints, and nothing here is trusted by the verifier.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TypeVar

import numpy as np

from shapedsl.lowering.bends import Limit, bends
from shapedsl.lowering.treatment import Plan
from shapedsl.model import tails
from shapedsl.model.checked import FitStatement, Part
from shapedsl.model.fitted import Estimate, Expansion, Tail
from shapedsl.model.forms import Atom, Evaluation, Form, Member, Variable
from shapedsl.model.formulas import ZERO, Array, Formula, Number, Values, evaluate, number, varies
from shapedsl.model.problem import Problem
from shapedsl.model.regions import Region, Rows
from shapedsl.spaces import evaluate_expansion, with_tangents
from shapedsl.spaces.fitted import set_out

_Key = TypeVar("_Key", bound=Hashable)

# Doubles lose less than this share of the sizes of an expansion's terms.
_ROUNDING = 2.0**-50


def continued(estimate: Estimate, problem: Problem, plan: Plan) -> Estimate:
    """With a continuation for each function that has one."""
    everywhere, placed = list[Part](), list[Part]()
    for constraint in problem.model.constraints:
        for part in constraint.parts:
            if not part.is_finite and plan.treatment(constraint, part) == "hard":
                is_free = constraint.may_extend or part.reach == "line"
                (everywhere if is_free else placed).append(tails.without_scale(part))
    functions, heights = dict(with_tangents(estimate, problem.model).functions), {}
    for member, own in functions.items():
        if not problem.model.function(member.function).is_spline:
            functions[member] = _without_rounded_slopes(own)
    for name, joints in _joints(problem, everywhere).items():
        for member in problem.model.function(name).members:
            functions[member], heights[member] = set_out(functions[member], joints)
    estimate = replace(estimate, functions=functions)
    # A bound with an `on` cuts a tangent off too, unless that could cost a shape that has none.
    delicate = {member for p in everywhere if _needs_slope(p) for member in p.form.members()}
    placed = [p for p in placed if heights and delicate.isdisjoint(p.form.members())]
    sides = [_Side(estimate, heights, side).tails(everywhere, placed) for side in (0, 1)]
    for member in sides[0]:
        beyond, both = functions[member].continuation, (sides[0][member], sides[1][member])
        assert beyond is not None
        functions[member] = replace(functions[member], continuation=replace(beyond, tails=both))
    return estimate


def _without_rounded_slopes(own: Expansion) -> Expansion:
    """A kernel's end slope that a condition holds at zero comes out with either sign."""
    if (beyond := own.continuation) is None or beyond.kind != "linear":
        return own
    least, width = _ROUNDING * np.abs(own.coefficients).sum(), beyond.upper[0] - beyond.lower[0]
    left, right = (Tail(0.0) if abs(t.slope) * width < least else t for t in beyond.tails)
    return replace(own, continuation=replace(beyond, tails=(left, right)))


def _joints(problem: Problem, everywhere: Sequence[Part]) -> dict[str, Array]:
    """Two corners around all that the model reads. Functions that are compared share them."""
    model = problem.model
    columns: Values = dict(problem.columns.items())
    read: dict[str, list[Array]] = {
        f.name: [*f.extent.corners()] if f.extent else [] for f in model.functions if f.is_continued
    }
    for atom, domain, statement in model.evaluations() if read else ():
        is_extent = isinstance(statement, FitStatement) and atom in _fitted(statement, domain)
        if atom.member.function in read and not is_extent:
            points = tails.points_read(atom, domain, columns)
            read[atom.member.function] += [points.min(axis=0), points.max(axis=0)]
    compared = (
        [a.member.function for a in tails.moving(part.forms) if a.member.function in read]
        for part in everywhere
        if len(read) > 1 and not tails.obstacle(part, "constant")
    )
    groups = _groups([*([name] for name in read if read[name]), *compared])
    corners = {name: [x for other in group for x in read[other]] for name, group in groups.items()}
    return {name: np.array([np.min(own, 0), np.max(own, 0)]) for name, own in corners.items()}


def _fitted(fit: FitStatement, domain: object) -> Iterator[Atom]:
    outputs = fit.outputs if isinstance(domain, Rows) else ()
    return (atom for output in outputs for atom, _ in output.prediction.terms)


def _groups(links: Iterable[Iterable[_Key]]) -> dict[_Key, frozenset[_Key]]:
    """For each thing in a link, all that a chain of links joins it to."""
    groups: dict[_Key, frozenset[_Key]] = {}
    for link in links:
        joined = frozenset(other for own in link for other in groups.get(own, (own,)))
        groups |= dict.fromkeys(joined, joined)
    return groups


def _needs_slope(part: Part) -> bool:
    """Whether a tail that turns level may break it."""
    order = max((sum(atom.order) for atom in tails.moving(part.forms)), default=0)
    constant = part.form.constant
    return order > 1 or varies(constant) or (order == 1 and number(constant) < 0)


@dataclass(frozen=True)
class _Side:
    """The tails to the left, 0, or to the right, 1. Slopes are measured outwards."""

    estimate: Estimate
    heights: Mapping[Member, Array]
    side: int

    @property
    def _outwards(self) -> int:
        return 2 * self.side - 1

    def tails(self, everywhere: Sequence[Part], placed: Sequence[Part]) -> dict[Member, Tail]:
        """Those of the members that have slopes."""
        found = {m: own[1] for m in self.estimate.functions if (own := self._start(m))}
        parts = [*everywhere, *filter(self._is_bound_at_joint, placed)] if found else []
        parts = [part for part in parts if part.goes_on(self._outwards)]
        limits = [limit for part in parts for limit in self._limits(part) if limit.factors]
        groups, by_group = _groups(limit.factors for limit in limits), defaultdict(list)
        for limit in limits:
            by_group[groups[next(iter(limit.factors))]].append(limit)
        for group, own_limits in by_group.items():
            slopes = {
                member: self._outwards * _exact(Number(found[member].slope), {}) for member in group
            }
            for bend in bends(slopes, own_limits):
                for member, slope in bend.slopes.items():
                    stops = found[member].stops
                    if bend.distance:
                        stop = self._stop(member, bend.distance, bend.rises[member])
                        stops = (*(own for own in stops if own[0] != stop[0]), stop)
                    found[member] = Tail(float(self._outwards * slope), stops)
        return found

    def _start(self, member: Member) -> tuple[float, Tail] | None:
        """The joint and the tangent, where the member has one."""
        beyond = self.estimate.functions[member].continuation
        return beyond.sides()[self.side][1:] if beyond and beyond.kind != "constant" else None

    def _stop(self, member: Member, distance: Fraction, rise: Fraction) -> tuple[float, float]:
        start = self._start(member)
        assert start is not None
        place = float(Fraction(start[0]) + self._outwards * distance)
        height = float(Fraction(self.heights[member][self.side]) + rise)
        return math.nextafter(place, self._outwards * math.inf), height

    def _is_bound_at_joint(self, part: Part) -> bool:
        assert isinstance(part.domain, Region)
        atoms, boxes = tails.moving(part.forms), part.domain.boxes
        if tails.obstacle(part, "linear") or any(any(atom.order) for atom in atoms):
            return False
        ends = {number((box.lower, box.upper)[self.side][0]) for box in boxes if not box.cuts}
        return all((own := self._start(atom.member)) and own[0] in ends for atom in atoms)

    def _limits(self, part: Part) -> Iterator[Limit]:
        assert isinstance(part.domain, Region)
        atoms, signs = tails.moving(part.forms), (1,) if part.relation == ">=" else (1, -1)
        starts = [own for atom in atoms if (own := self._start(atom.member))]
        if starts and not tails.obstacle(part, "linear"):
            (axis,) = part.domain.axes
            at: Values = {axis: starts[0][0]}
            value, rate, _ = tails.at_joint(part.form, axis, 1)
            orders = {atom.order[0] for atom in tails.moving([value])}
            is_cut = orders == {0} and part.relation == ">=" and part.reach != "line"
            room = self._room(value, at) if is_cut else (Fraction(0), Fraction(0))
            conditions = [(rate, self._outwards), *[(value, 1)] * (orders == {1})]
            for form, scale in conditions:
                for sign in signs:
                    yield from self._on_slopes(form, at, sign * scale, room)
        elif len(part.domain.axes) > 1 or part.entries or any(a.point[1:] for a in atoms):
            # Each term moves out on its own, so none may use up room that the others need.
            for atom, factor in (term for form in part.forms for term in form.terms):
                is_value = isinstance(atom, Evaluation) and atom in atoms and not any(atom.order)
                if is_value and isinstance(factor, Number):
                    assert isinstance(atom, Evaluation)
                    for sign in signs if self._start(atom.member) else ():
                        yield Limit({atom.member: sign * Fraction(factor.value)})

    def _on_slopes(
        self, form: Form, at: Values, sign: int, room: tuple[Fraction, Fraction]
    ) -> Iterator[Limit]:
        """sign · form ≥ 0, for a form in slopes. Nothing, if it reads more than variables too."""
        factors: dict[Member, Fraction] = defaultdict(Fraction)
        drift = sign * _exact(form.constant, at)
        for atom, factor in (term for term in form.terms if term[1] != ZERO):
            weight = sign * _exact(factor, at)
            if isinstance(atom, Variable):
                drift += weight * _exact(Number(self.estimate.variables[atom]), at)
            elif not isinstance(atom, Evaluation) or atom.order != (1,) or not varies(*atom.point):
                return
            elif self._start(atom.member):
                factors[atom.member] += self._outwards * weight
        yield Limit({member: x for member, x in factors.items() if x}, drift, *room)

    def _room(self, form: Form, at: Values) -> tuple[Fraction, Fraction]:
        """A form's value at the joint, and its rounding. Zero if it has a sum or an integral."""
        room, size = _exact(form.constant, at), 0.0
        for atom, factor in form.terms:
            weight = _exact(factor, at)
            if isinstance(atom, Variable):
                value = self.estimate.variables[atom]
            elif isinstance(atom, Evaluation):
                own = self.estimate.functions[atom.member]
                if self._start(atom.member) and varies(*atom.point):
                    value = self.heights[atom.member][self.side]
                else:
                    value = evaluate_expansion(own, tails.points_read(atom, None, at), atom.order)[
                        0
                    ]
                size += abs(weight) * (abs(value) + np.abs(own.coefficients).sum())
            else:
                return Fraction(0), Fraction(0)
            room += weight * _exact(Number(value), at)
        return room, _exact(Number(_ROUNDING * size), at)


def _exact(formula: Formula, at: Values) -> Fraction:
    """A number that is not finite counts as zero here. It is for the verifier to refuse."""
    value = formula.value if isinstance(formula, Number) else float(evaluate(formula, at))
    return Fraction(value if math.isfinite(value) else 0)
