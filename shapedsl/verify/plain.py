"""Plain parts, which are held to no tolerance, and the models that leave them no room for that.

A part is plain if it compares constant multiples of one derivative of piecewise polynomials with a
constant, on a region.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from shapedsl.model.checked import Part
from shapedsl.model.forms import Evaluation, Form, Member, Variable
from shapedsl.model.formulas import Argument, Formula, Number, number
from shapedsl.model.regions import Region
from shapedsl.verify.forms.fit import EnclosedFit
from shapedsl.verify.limits import Budget
from shapedsl.verify.regions.cells import boxes_of, is_cut
from shapedsl.verify.regions.cuts import Cuts
from shapedsl.verify.search.eased import Eased
from shapedsl.verify.search.goals import Finding
from shapedsl.verify.search.minors import minors_of
from shapedsl.verify.search.signs import Sum, sign_on
from shapedsl.verify.spaces.interface import PiecewisePolynomial

_MOST_ROWS = 2000
# Each further row of a matrix makes a cell of its minors about so many times as costly.
_RATIONAL_SHARE = 25

# The factor of each derivative of each member, and under None the constant.
_Row = dict[tuple[Member, tuple[int, ...]] | None, Fraction]


def is_plain(part: Part, fit: EnclosedFit) -> bool:
    """For a matrix, whether each entry is."""
    if part.is_finite or not isinstance(part.domain, Region):
        return False
    axes = part.domain.axes
    found = [_sum_of(form, axes, fit) for form in part.forms]
    return None not in found and any(form.terms for form in part.forms)


def plain_sum(part: Part, fit: EnclosedFit) -> Sum | None:
    """The form of a plain part whose sign can be decided: a scalar one, on whole boxes."""
    if part.is_finite or not isinstance(part.domain, Region) or part.entries:
        return None
    if is_cut(part.domain) or not part.form.terms:
        return None
    return _sum_of(part.form, part.domain.axes, fit)


def decided(part: Part, total: Sum, budget: Budget, tolerance: float | None = None) -> Finding:
    """With a `tolerance`, the finding is about the form with that added, piece by piece."""
    assert isinstance(part.domain, Region)
    boxes = boxes_of(part.domain)
    for side in (total, total.negated()) if part.relation == "==" else (total,):
        finding = sign_on(side if tolerance is None else Eased(side, tolerance), boxes, budget)
        if finding.lower < 0:
            break
    return finding


def decided_after_all(part: Part, fit: EnclosedFit, budget: int) -> Finding | None:
    """For a plain matrix, or on a cut region, where a search has left the sign in doubt.

    The boxes are taken whole. None if that shows neither a proof nor a failure within the cuts.
    """
    region = part.domain
    if not (isinstance(region, Region) and is_plain(part, fit) and part.relation != "=="):
        return None
    triangle = [total for form in part.forms if (total := _sum_of(form, region.axes, fit))]
    boxes, share = boxes_of(region), Budget(budget // _RATIONAL_SHARE ** (part.size - 1))
    for minor in minors_of(triangle):
        first = minor.entries[minor.rows[0], minor.rows[0]]
        found = sign_on(minor if minor.rows[1:] else first, boxes, share, polish=0)
        if found.witness and found.amount is not None:
            point = np.array([[*found.witness.values()]])
            within = ((boxes.lower <= point) & (point <= boxes.upper)).all(axis=1)
            held = (Cuts(box.cuts, region.axes).hold(point)[0] for box in region.boxes)
            if np.logical_and(within, [*held]).any():
                return replace(found, amount=minor.eigenvalue_size(found.amount, boxes))
        if found.lower < 0:
            return None
    return Finding(0.0)


def _sum_of(form: Form, axes: tuple[Argument, ...], fit: EnclosedFit) -> Sum | None:
    terms = []
    for atom, factor in form.terms:
        if not isinstance(atom, Evaluation) or not _is_number(factor):
            return None
        function, running = fit.function(atom.member), [x for x in atom.point if not _is_number(x)]
        if not isinstance(function, PiecewisePolynomial) or function.expansion.slopes.any():
            return None
        if len(running) != len({*running} & {*axes}):
            return None
        terms.append((function, atom, number(factor)))
    if len({atom.order for _, atom, _ in terms}) > 1 or not _is_number(form.constant):
        return None
    return Sum(terms, number(form.constant), axes)


def _is_number(formula: object) -> bool:
    return isinstance(formula, Number) and math.isfinite(formula.value)


def may_lack_room(
    part: Part, others: Sequence[Part], fit: EnclosedFit, is_tight: Callable[[Part], bool]
) -> bool:
    """Whether the other parts can pinch this one's functions so that no doubles meet it exactly.

    It takes an equality, a part that is not plain and `is_tight`, or plain parts that are opposed.
    """
    linked = _linked(part, others)
    if any(own.relation == "==" for own in linked):
        return True
    if (key := frozenset(linked)) not in fit.pinches:
        plain = [own for own in linked if is_plain(own, fit)]
        fit.pinches[key] = _are_opposed(plain) or any(map(is_tight, key.difference(plain)))
    return fit.pinches[key]


def _linked(part: Part, others: Sequence[Part]) -> list[Part]:
    """The part, and those that share an unknown with it, directly or through others."""

    def unknowns(own: Part) -> set[Member | Variable]:
        atoms = (atom for form in own.forms for atom in form.atoms())
        members = (member for form in own.forms for member in form.members())
        return {*members, *(atom for atom in atoms if isinstance(atom, Variable))}

    found, reached, rest = [part], unknowns(part), {own: unknowns(own) for own in others}
    while new := [own for own, read in rest.items() if read & reached]:
        reached = reached.union(*map(rest.pop, new))
        found += new
    return found


def _are_opposed(parts: Sequence[Part]) -> bool:
    """Whether some that bear on one place cannot all hold strictly."""
    rows = [(part, row) for part in parts for row in _rows(part)]
    highest = max((_order(row) for _, row in rows), default=0)
    # The members of a family repeat one case.
    cases = {(p.domain, _points(p), _order(row), row[None] < 0): p for p, row in rows}
    for (*_, order, is_away), part in cases.items():
        # A condition on a higher derivative carries a bound from one region to another.
        near = [r for own, r in rows if highest > order or _touch(own, part)]
        if not _has_room([r for r in near if _order(r) == order]):
            return True
        # A slope that is kept away from zero may need all the room between two bounds.
        lower = (c > 0 for _, r in rows for key, c in r.items() if key and sum(key[1]) < order)
        if is_away and len(set(lower)) == 2:
            return True
    return False


def _rows(part: Part) -> list[_Row]:
    """A matrix's diagonal cannot be negative."""
    pairs = itertools.combinations_with_replacement(range(part.size), 2)
    rows = []
    for form in (form for form, (i, j) in zip(part.forms, pairs, strict=True) if i == j):
        row: _Row = {None: Fraction(number(form.constant))}
        for atom, factor in form.terms:
            assert isinstance(atom, Evaluation)
            key = atom.member, atom.order
            row[key] = row.get(key, Fraction(0)) + Fraction(number(factor))
        rows += [row] * bool(form.terms)
    return rows


def _order(row: _Row) -> int:
    return max(sum(key[1]) for key in row if key)


def _points(part: Part) -> frozenset[tuple[Formula, ...]]:
    return frozenset(atom.point for atom in part.form.atoms() if isinstance(atom, Evaluation))


def _touch(first: Part, second: Part) -> bool:
    assert isinstance(first.domain, Region) and isinstance(second.domain, Region)
    if first.domain.axes != second.domain.axes or len(_points(first) | _points(second)) > 1:
        return True
    a, b = boxes_of(first.domain), boxes_of(second.domain)
    meet = np.maximum(a.lower[:, None], b.lower) <= np.minimum(a.upper[:, None], b.upper)
    return bool(meet.all(axis=2).any())


def _has_room(rows: list[_Row]) -> bool:
    """Whether some numbers make every row positive, by Fourier and Motzkin's elimination."""
    for key in dict.fromkeys(key for row in rows for key in row if key):
        rising, falling = ([r for r in rows if sign * r.get(key, 0) > 0] for sign in (1, -1))
        if len(rising) * len(falling) > _MOST_ROWS:
            return False
        rows = [row for row in rows if not row.get(key)]
        for a, b in itertools.product(rising, falling):
            rows.append({k: a.get(k, 0) / a[key] - b.get(k, 0) / b[key] for k in a.keys() | b})
    return all(row[None] > 0 for row in rows)
