"""The inverse of a monotone function, at levels on its own scale or at mean responses."""

import numpy as np

from shapedsl.diagnostics import DataError, Diagnostic, ModelError
from shapedsl.diagnostics.layout import figure
from shapedsl.fits.answers.curves import Curve
from shapedsl.fits.answers.questions import On, Quantity, boxes_of
from shapedsl.model import tails
from shapedsl.model.forms import Form, Member
from shapedsl.model.formulas import ONE, ZERO, Array
from shapedsl.model.levels import indicated
from shapedsl.records import codes
from shapedsl.records.values import evaluations

# A dip of this share of the rise is none, even where no proof says so.
_DIP = 1e-8
_BRACKETS = 1024
_OVERSHOOT = 1.01
# A tail that gains less of the rise over the interval's width has only a safety margin for a slope.
_FLAT = 1e-5


def inverse(quantity: Quantity, levels: Array, on: On) -> Array:
    box, *others = boxes_of(quantity, on)
    if others or box.cuts or len(box.free_axes) != 1:
        message = f"the inverse of {quantity.label} needs one interval of one argument"
        count = len(quantity.arguments) - 1
        held = ", (2, 2)" * min(count, 3) + ", …" * (count > 3)
        advice = f"hold the others, as in `on=[(0, 1){held}]`" if held else "give `on=(a, b)`"
        raise ModelError(Diagnostic(codes.BAD_CALL, message, suggestion=advice))
    (axis,) = box.free_axes
    ends = np.array([box.lower[axis], box.upper[axis]])
    if on is None:
        ends = reaching(quantity, ends, levels[np.isfinite(levels)])
    curve = Curve(quantity, box.lower, axis, ends)
    even = np.linspace(ends[0], ends[1], _BRACKETS)
    x = np.unique(np.concatenate([curve.edges, curve.beside_edges(), curve.turning_points(), even]))
    values = curve.values(x)
    where = f"for {quantity.interval(axis, ends)}"
    sign = _direction(quantity, curve, x, values, where)
    reached, known = np.maximum.accumulate(sign * values), ~np.isnan(levels)
    wanted = sign * levels[known]
    nearest = np.clip(wanted, reached[0], reached[-1])
    slack = curve.noise + _DIP / 10 * (reached[-1] - reached[0])
    if (beyond := np.abs(wanted - nearest) > slack).any():
        level, first, last = (figure(v, 10) for v in (sign * wanted[beyond][0], *values[[0, -1]]))
        message = f"{quantity.label} never reaches {level} {where}: it goes from {first} to {last}"
        advice = "to search a wider interval, where the shape may not be promised, give `on=(a, b)`"
        if on is None and _joints(quantity):
            advice = "beyond that interval, its continuation is flat or leads away from that value"
        raise DataError(Diagnostic(codes.OUT_OF_REACH, message, suggestion=advice))
    # On a plateau, the first point that is within rounding of the level is the answer.
    after = np.maximum(np.searchsorted(reached, nearest - curve.noise), 1)
    result = np.full(levels.shape, np.nan)
    result[known] = _solve(curve, sign * nearest, x[after - 1], x[after])
    return result


def _joints(quantity: Quantity) -> list[float]:
    """The joints and stops of its functions, if each is continued along its one argument."""
    joints = []
    for atom in tails.moving([quantity.form]):
        beyond = quantity.record.continuation(atom.member)
        if beyond is None or atom.point != quantity.axes or len(atom.point) > 1:
            return []
        joints += beyond.kinks()
    return joints


def reaching(quantity: Quantity, ends: Array, levels: Array) -> Array:
    """`K`, widened along a continued function as far as the levels ask."""
    joints = _joints(quantity)
    if not joints or not levels.size:
        return ends
    values = quantity.finite_values(ends[:, None])
    slack = _DIP / 10 * np.ptp(values)
    if values.min() - slack <= levels.min() and levels.max() <= values.max() + slack:
        return ends
    ends = np.array([min(ends[0], *joints), max(ends[1], *joints)])
    values, steps = quantity.finite_values(ends[:, None]), np.ptp(ends) * np.array([-1.0, 1.0])
    rates = quantity.finite_values((ends + steps)[:, None]) - values
    rates[np.abs(rates) <= _FLAT * np.ptp(values)] = np.inf
    outside = levels[(levels < values.min()) | (levels > values.max())]
    counts = ((outside[:, None] - values) / rates).max(axis=0, initial=0.0)
    return np.asarray(ends + _OVERSHOOT * counts * steps)


def _direction(quantity: Quantity, curve: Curve, x: Array, values: Array, where: str) -> float:
    sign, rise = (1.0 if values[-1] >= values[0] else -1.0), float(np.ptp(values))
    dips = np.maximum.accumulate(sign * values) - sign * values
    if rise <= 4 * curve.noise:
        raise ModelError(Diagnostic(codes.NOT_MONOTONE, f"{quantity.label} is constant {where}"))
    if dips.max() <= 4 * curve.noise + _DIP * rise or curve.is_proved_monotone(sign):
        return sign
    bottom = int(dips.argmax())
    top = int(np.argmax(sign * values[:bottom]))
    # A fall from the very start turns at its bottom. Rounding may put the top beside the start.
    has_risen = sign * (values[top] - values[0]) > 4 * curve.noise
    turn = quantity.place(curve.points(x[[top if has_risen else bottom]])[0])
    message = f"{quantity.label} has no inverse {where}: it is not monotone, and turns at {turn}"
    advice = "give an interval on one side of that with `on=(a, b)`, or impose a monotone shape"
    raise ModelError(Diagnostic(codes.NOT_MONOTONE, message, suggestion=advice))


def _solve(curve: Curve, levels: Array, lower: Array, upper: Array) -> Array:
    """Where the curve takes each level, within its bracket."""
    from scipy.optimize.elementwise import find_root  # Slow to import, and seldom needed.

    # A miss well within the curve's rounding cannot be improved on.
    tolerances = {"fatol": curve.noise / 16}
    found = find_root(
        lambda x, y: curve.values(x) - y, (lower, upper), args=(levels,), tolerances=tolerances
    )
    # Rounding may put a level just outside its bracket. The nearer end is then the answer.
    nearer = np.where(np.less_equal(*np.abs(found.f_bracket)), *found.bracket)
    return np.asarray(np.where(found.success, found.x, nearer))


def levels_of(quantity: Quantity, responses: Array) -> Array:
    """Mean responses as levels, through the link of the fit that predicts the quantity alone."""
    own, outputs = _curves(quantity.form), quantity.record.outputs
    links = {o.loss.link for o in outputs if len(own) == 1 and own <= _curves(o.prediction)}
    if len(links) != 1:
        message = f"{quantity.label} alone does not give the response of a fit"
        advice = (
            "give the level on the scale of the terms, as `inverse(y)`: under a link, the logit "
            "or the log of the response, less the other terms"
        )
        raise ModelError(Diagnostic(codes.BAD_CALL, message, suggestion=advice))
    if (link := links.pop()) is None:
        return responses
    if (bad := (responses <= 0) | (responses >= (1 if link == "logit" else np.inf))).any():
        wanted = "strictly between 0 and 1" if link == "logit" else "positive and finite"
        given = figure(responses[bad][0])
        message = f"under a {link} link a response is {wanted}, so it is never {given}"
        hint = "write 50% as 0.5" if link == "logit" else None
        raise DataError(Diagnostic(codes.OUT_OF_REACH, message, suggestion=hint))
    return np.asarray(np.log(responses) - (np.log1p(-responses) if link == "logit" else 0.0))


def _curves(form: Form) -> set[Member]:
    """The members, if in each row the form is just one of them; otherwise none."""
    groups = [indicated(factor) for _, factor in form.terms]
    is_grouped = len({group and group[0] for group in groups}) == 1 and None not in groups
    is_alone = [factor for _, factor in form.terms] == [ONE] or (
        is_grouped and len(set(groups)) == len(groups)
    )
    atoms = [atom for atom in evaluations(form) if not any(atom.order)]
    is_plain = is_alone and form.constant == ZERO and len(atoms) == len(form.terms)
    return {atom.member for atom in atoms} if is_plain else set()
