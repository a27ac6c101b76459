"""The verdict on a change of shape at a place that the fit does not give: whether any will do.

If the first shape fails before some point and the second fails after it, no place suits both. If
only one fails, its witness says on which side of that point a place would have to be.
"""

from collections.abc import Callable
from dataclasses import replace

from shapedsl.model.certificate import Check
from shapedsl.model.checked import Constraint, Part
from shapedsl.model.forms import Variable
from shapedsl.model.turns import Places, open_parts, placed, range_of

# Enough to come down to neighbouring doubles, except very near to zero.
_MOST_HALVINGS = 80


def at_some_places(
    constraint: Constraint, judge: Callable[[Constraint], Check], known: Places
) -> Check:
    """`judge` decides a constraint that has no open parts. The fit has `known` places."""
    places, undecided = {}, []
    for place, parts in open_parts([constraint]).items():
        places[place], is_decided = _searched(constraint, place, parts, judge, known)
        undecided += [place] * (not is_decided)
    check = judge(placed(constraint, places))
    if check.verdict != "violated" or not undecided:
        return check
    # What fails at a place that was only a guess might hold at another.
    rest = (p for p in constraint.parts if not (p.side and p.side.place in undecided))
    others = judge(placed(replace(constraint, parts=tuple(rest)), places))
    if others.verdict == "violated":
        return others
    reason = f"no place for `{undecided[0]}` was proved, and not every one was ruled out"
    return replace(check, verdict="unknown", witness=None, amount=None, reason=reason)


def _searched(
    constraint: Constraint,
    place: Variable,
    parts: list[Part],
    judge: Callable[[Constraint], Check],
    known: Places,
) -> tuple[float, bool]:
    """A place, and whether the verdict there is the verdict for all."""

    def side(at: float, is_after: bool) -> Check:
        own = tuple(part for part in parts if part.side and part.side.is_after == is_after)
        return judge(placed(replace(constraint, parts=own, may_extend=False), {place: at}))

    low, high = range_of(parts)
    for end, is_after in ((high, False), (low, True)):
        if side(end, is_after).verdict == "proved":
            return end, True
    # Halving never lands on a corner, where the only place may be.
    for at in (
        own for name, own in known.items() if name.index == place.index and low < own < high
    ):
        if side(at, False).verdict == side(at, True).verdict == "proved":
            return at, True
    for _ in range(_MOST_HALVINGS):
        if not low < (middle := low / 2 + high / 2) < high:
            break
        before, after = (side(middle, is_after).verdict for is_after in (False, True))
        if before == after:
            return middle, before != "unknown"
        if "violated" not in (before, after):
            break
        low, high = (low, middle) if before == "violated" else (middle, high)
    return low, False
