"""What else must be proved for a part that holds on its region to hold however far from it."""

import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from flint import arb

from shapedsl.model import tails
from shapedsl.model.checked import Part
from shapedsl.model.fitted import Continuation
from shapedsl.model.forms import Evaluation, Form, Variable
from shapedsl.model.formulas import (
    ONE,
    ZERO,
    Argument,
    Formula,
    Number,
    Operation,
    evaluate,
    number,
    varies,
)
from shapedsl.model.regions import Box, Region
from shapedsl.model.turns import box_of
from shapedsl.verify.arithmetic import Balls
from shapedsl.verify.arithmetic.formulas import formula_values
from shapedsl.verify.continued import Continued, Portion, negated, on_piece
from shapedsl.verify.forms.encloser import Encloser
from shapedsl.verify.forms.fit import EnclosedFit
from shapedsl.verify.limits import FINE_LEVEL, Budget, UndecidedError

# Slopes are doubles, so several can balance only to this share of their sizes.
_SLOPE_ROUNDING = 2.0**-48
_CANNOT = "it cannot be extended over the whole line"
_ARITHMETIC: Mapping[str, Callable[..., arb]] = {
    "neg": operator.neg,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
}

_Running = Mapping[Evaluation, Continuation]


def portions_beyond(part: Part, continued: Continued) -> Iterator[Portion]:
    """Those outside the box between the joints, and then that box, unless the region covers it."""
    assert isinstance(part.domain, Region)
    atoms, region = tails.moving(part.forms), part.domain
    running = {atom: beyond for atom in atoms if (beyond := continued.beyond(atom))}
    if not atoms or any(atom not in running for atom in atoms):
        raise UndecidedError(_CANNOT)
    lower, upper = zip(*(_joints(axis, running) for axis in region.axes), strict=True)
    is_sloped = any(beyond.kind != "constant" for beyond in running.values())
    if tails.obstacle(part, "linear" if is_sloped else "constant"):
        yield from _term_by_term(part, running, continued)
    else:
        yield from _along_the_line(part, running, continued, lower[0], upper[0])
    lower, upper = _own_side(part, lower, upper)
    corners = (box.corners() for box in region.boxes if not box.cuts)
    if not any((start <= lower).all() and (end >= upper).all() for start, end in corners):
        yield from continued.portions(replace(part, domain=_box(region, lower, upper)))


def _own_side(
    part: Part, lower: Sequence[float], upper: Sequence[float]
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The corners of a box, cut off at the place where a part gives way to another shape."""
    low, high = [*lower], [*upper]
    if part.side:
        box, j = box_of(part)
        if part.side.is_after:
            low[j] = number(box.lower[j])
        else:
            high[j] = number(box.upper[j])
    return tuple(low), tuple(high)


def is_plainly_met(portion: Portion, fit: EnclosedFit) -> bool:
    """Whether one enclosure shows it, without the cost of finding its tolerance."""
    part, allowed = portion.part, portion.gauge if isinstance(portion.gauge, float) else 0.0
    terms, known = part.form.terms, fit.known
    if not part.is_finite or part.entries or tails.moving([part.form]):
        return False
    if any(map(varies, (part.form.constant, *(factor for _, factor in terms)))):
        return False
    total = _ball(part.form.constant)
    for atom, factor in terms:
        if not isinstance(atom, Evaluation | Variable):
            return False
        if atom not in known:
            value = Encloser(fit, Budget(0)).values(Form(((atom, ONE),)), {}, 1, FINE_LEVEL, Balls)
            known[atom] = value.entries.item()
        total += _ball(factor) * known[atom]
    return bool(total >= -allowed and (part.relation == ">=" or total <= allowed))


def _ball(formula: Formula) -> arb:
    """A constant's enclosure. Arrays would take ten times as long over a tail's arithmetic."""
    if isinstance(formula, Operation) and formula.name in _ARITHMETIC:
        return _ARITHMETIC[formula.name](*map(_ball, formula.operands))
    if isinstance(formula, Number):
        return arb(formula.value)
    return formula_values(formula, {}, Balls).entries.item()


def _joints(axis: Argument, running: _Running) -> tuple[float, float]:
    """The outermost along an axis."""
    ends = [
        (beyond.lower[place], beyond.upper[place])
        for atom, beyond in running.items()
        for place, coordinate in enumerate(atom.point)
        if coordinate == axis
    ]
    if not ends or not all(math.isfinite(high - low) for low, high in ends):
        raise UndecidedError(_CANNOT)
    return min(low for low, _ in ends), max(high for _, high in ends)


def _along_the_line(
    part: Part, running: _Running, continued: Continued, lower: float, upper: float
) -> Iterator[Portion]:
    """Between kinks the form is affine, so its values there and its last slope decide."""
    assert isinstance(part.domain, Region)
    (axis,), degree = part.domain.axes, int(any(c.kind != "constant" for c in running.values()))
    value, rate, _ = tails.at_joint(part.form, axis, degree)
    rate = Form(tuple(term for term in rate.terms if term[1] != ZERO), rate.constant)
    kinks = sorted({kink for beyond in running.values() for kink in beyond.kinks()})
    orders = {atom.order[0] for atom in tails.moving([value])}
    is_continuous = not any(atom.order[0] for atom in running)

    def placed(form: Form, at: float, read: float, side: str, on: Continued = continued) -> Part:
        reads = dict.fromkeys(tails.moving([form]), np.array([[read]]))
        form, label = _put(on.form(form, None, reads), axis, at), f"{part.label} {side}"
        return Part(form, part.relation, None, label)

    def strictly(form: Form, at: float, far: float, side: str) -> Portion:
        """An error in a last slope adds up with distance, so it can have no tolerance."""
        size = 0.0
        for atom, factor in form.terms:
            beyond = isinstance(atom, Evaluation) and atom.order == (1,) and continued.beyond(atom)
            if beyond:
                size += abs(float(evaluate(factor, {axis: at})) * beyond.tails[far > at].slope)
        return Portion(placed(form, at, far, f"far to the {side}"), _SLOPE_ROUNDING * size)

    for outwards, joint, side in ((-1, lower, "left"), (1, upper, "right")):
        if not part.goes_on(outwards):
            continue
        places = [kink for kink in kinks[::outwards] if outwards * kink >= outwards * joint]
        last, far = places[-1], math.nextafter(places[-1], outwards * math.inf)
        # A kink belongs to the piece on its inner side, so each piece is read at its outer end.
        outer = [*zip(places, [*places[1:], far], strict=True)]
        ends = outer[1:] if is_continuous else [*outer, *((x, x) for x in places[1:])]
        if orders == {1}:
            yield strictly(value, last, far, side)
            ends.remove((last, far))
        if ends:
            gauge = placed(value, joint, joint, side, replace(continued, grows=False))
            found = (placed(value, at, read, f"beyond the {side} joint") for at, read in ends)
            yield from (Portion(own, gauge) for own in dict.fromkeys(found))
        if rate != Form():
            outward = strictly(rate if outwards > 0 else negated(rate), last, far, side)
            # The solver meets the end conditions on other unknowns only to its tolerance.
            is_solved = part.reach == "line" and not (degree and tails.moving([rate]))
            yield Portion(outward.part) if is_solved else outward
    if any(atom.order[0] > 1 for atom in running):
        left, right = math.nextafter(kinks[0], -math.inf), math.nextafter(kinks[-1], math.inf)
        whole = _box(part.domain, *_own_side(part, [left], [right]))
        yield from map(Portion, continued.spikes(part, whole))


def _term_by_term(part: Part, running: _Running, continued: Continued) -> Iterator[Portion]:
    """Outside the box, values are those at its nearest point, or on the safe side of them.

    Slopes across a face of it are zero, so there only the other terms are left.
    """
    formulas = (x for form in part.forms for x in (form.constant, *(c for _, c in form.terms)))
    points = (x for atom in running for x in atom.point if not isinstance(x, Argument))
    derived = {
        frozenset((x, n) for x, n in zip(atom.point, atom.order, strict=True) if n and varies(x))
        for atom in running
    }
    orders = [n for own in derived for _, n in own]
    if any(map(varies, (*formulas, *points))) or len(derived) > 1 or max(orders, default=0) > 1:
        raise UndecidedError(_CANNOT)
    if orders:
        if part.entries or any(beyond.kind != "constant" for beyond in running.values()):
            raise UndecidedError(_CANNOT)
        rest = Form(
            tuple(own for own in part.form.terms if own[0] not in running), part.form.constant
        )
        yield Portion(Part(continued.form(rest, None), part.relation, None, part.label))
    for atom, factor in (term for form in part.forms for term in form.terms):
        if isinstance(atom, Evaluation) and atom in running and running[atom].kind != "constant":
            for outwards, joint, tail in running[atom].sides():
                for piece in range(len(tail.stops) + 1):
                    slope = on_piece(replace(atom, order=(1,)), joint, tail, piece)
                    form = slope if outwards * number(factor) > 0 else negated(slope)
                    yield Portion(Part(form, ">=" if part.relation == ">=" else "==", None), 0.0)


def _box(region: Region, lower: Sequence[float], upper: Sequence[float]) -> Region:
    return replace(region, boxes=(Box(tuple(map(Number, lower)), tuple(map(Number, upper))),))


def _put(form: Form, axis: Argument, value: float) -> Form:
    """The form at one point. Nothing is folded, so it is exact."""

    def at(formula: Formula) -> Formula:
        if isinstance(formula, Operation):
            return Operation(formula.name, tuple(map(at, formula.operands)))
        return Number(value) if formula == axis else formula

    terms = (
        (
            replace(atom, point=tuple(map(at, atom.point)))
            if isinstance(atom, Evaluation)
            else atom,
            at(c),
        )
        for atom, c in form.terms
    )
    return Form(tuple(terms), at(form.constant))
