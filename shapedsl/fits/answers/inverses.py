"""The inverse of a monotone function. Levels are on the function's own scale."""

import numpy as np

from shapedsl.diagnostics import DataError, Diagnostic, ModelError
from shapedsl.diagnostics.layout import figure
from shapedsl.fits.answers.curves import Curve
from shapedsl.fits.answers.places import On, pieces_of
from shapedsl.fits.answers.subject import Subject, coordinate_text
from shapedsl.model import tails
from shapedsl.model.fitted import continuation_of
from shapedsl.model.formulas import Argument, Array
from shapedsl.records import codes

# A dip of this share of the rise is none, even where no proof says so.
_DIP = 1e-8
_BRACKETS = 1024
_OVERSHOOT = 1.01
# A tail that gains less of the rise over the interval's width has only a safety margin for a slope.
_FLAT = 1e-5
# After the usual steps, a miss within the curve's rounding is accepted.
_USUAL_STEPS, _MOST_STEPS = 7, 200


def inverse(subject: Subject, levels: Array, on: On) -> Array:
    piece, *others = pieces_of(subject, on)
    if others or piece.cuts or len(piece.free_axes) != 1:
        message = f"the inverse of {subject.label} needs one interval of one argument"
        held = ", (2, 2)" * (len(subject.arguments) - 1)
        advice = f"hold the others, as in `on=[(0, 1){held}]`" if held else "give `on=(a, b)`"
        raise ModelError(Diagnostic(codes.BAD_CALL, message, suggestion=advice))
    (axis,) = piece.free_axes
    ends = np.array([piece.lower[axis], piece.upper[axis]])
    if on is None:
        ends = _reaching(subject, ends, levels[np.isfinite(levels)])
    curve = Curve(subject, piece.lower, axis, ends)
    even = np.linspace(ends[0], ends[1], _BRACKETS)
    x = np.unique(np.concatenate([curve.edges, curve.beside_edges(), curve.turning_points(), even]))
    values = curve.values(x)
    where = f"for {subject.arguments[axis]} in [{', '.join(map(coordinate_text, ends))}]"
    sign = _direction(subject, curve, x, values, where)
    reached, known = np.maximum.accumulate(sign * values), ~np.isnan(levels)
    wanted = sign * levels[known]
    nearest = np.clip(wanted, reached[0], reached[-1])
    slack = curve.noise + _DIP / 10 * (reached[-1] - reached[0])
    if (beyond := np.abs(wanted - nearest) > slack).any():
        level, first, last = (figure(v, 10) for v in (sign * wanted[beyond][0], *values[[0, -1]]))
        message = f"{subject.label} never reaches {level} {where}: it goes from {first} to {last}"
        advice = "to search a wider interval, where the shape may not be promised, give `on=(a, b)`"
        if on is None and _joints(subject):
            advice = "beyond that interval, its continuation is flat or leads away from that value"
        raise DataError(Diagnostic(codes.OUT_OF_REACH, message, suggestion=advice))
    after = np.maximum(np.searchsorted(reached, nearest), 1)
    brackets = np.array([after - 1, after])
    result = np.full(levels.shape, np.nan)
    misses = sign * values[brackets] - nearest
    result[known] = _solve(curve, sign, nearest, x[brackets], misses)
    return result


def _joints(subject: Subject) -> list[float]:
    """Those of the functions in the subject, if each is continued along its one argument."""
    own, joints = tuple(map(Argument, subject.arguments)), []
    for atom in tails.moving([subject.form]):
        beyond = continuation_of(subject.record.model, atom.member)
        if beyond is None or atom.point != own:
            return []
        joints += [beyond.lower, beyond.upper]
    return joints


def _reaching(subject: Subject, ends: Array, levels: Array) -> Array:
    """`K`, widened along a continued function as far as the levels ask."""
    joints = _joints(subject)
    if not joints or not levels.size:
        return ends
    values = subject.finite_values(ends[:, None])
    slack = _DIP / 10 * np.ptp(values)
    if values.min() - slack <= levels.min() and levels.max() <= values.max() + slack:
        return ends
    ends = np.array([min(ends[0], *joints), max(ends[1], *joints)])
    values, steps = subject.finite_values(ends[:, None]), np.ptp(ends) * np.array([-1.0, 1.0])
    rates = subject.finite_values((ends + steps)[:, None]) - values
    rates[np.abs(rates) <= _FLAT * np.ptp(values)] = np.inf
    outside = levels[(levels < values.min()) | (levels > values.max())]
    counts = ((outside[:, None] - values) / rates).max(axis=0, initial=0.0)
    return np.asarray(ends + _OVERSHOOT * counts * steps)


def _direction(subject: Subject, curve: Curve, x: Array, values: Array, where: str) -> float:
    sign, rise = (1.0 if values[-1] >= values[0] else -1.0), float(np.ptp(values))
    dips = np.maximum.accumulate(sign * values) - sign * values
    if rise <= 4 * curve.noise:
        raise ModelError(Diagnostic(codes.NOT_MONOTONE, f"{subject.label} is constant {where}"))
    if dips.max() <= 4 * curve.noise + _DIP * rise or curve.is_proved_monotone(sign):
        return sign
    bottom = int(dips.argmax())
    top = int(np.argmax(sign * values[:bottom]))
    # A fall from the very start turns at its bottom. Rounding may put the top beside the start.
    has_risen = sign * (values[top] - values[0]) > 4 * curve.noise
    turn = subject.place(curve.points(x[[top if has_risen else bottom]])[0])
    message = f"{subject.label} has no inverse {where}: it is not monotone, and turns at {turn}"
    advice = "give an interval on one side of that with `on=(a, b)`, or impose a monotone shape"
    raise ModelError(Diagnostic(codes.NOT_MONOTONE, message, suggestion=advice))


def _solve(curve: Curve, sign: float, levels: Array, ends: Array, misses: Array) -> Array:
    """The Illinois method in every bracket at once, with a bisection now and then for safety."""
    result: Array = np.where(misses[0] >= 0, ends[0], ends[1])
    rows = np.flatnonzero((misses[0] < 0) & (misses[1] > 0))
    (old, new), (old_miss, new_miss) = ends[:, rows], misses[:, rows]
    resolution = 2 * np.spacing(np.maximum(np.abs(old), np.abs(new)))
    for step in range(1, _MOST_STEPS):
        if not rows.size:
            break
        share = new_miss / (new_miss - old_miss) if step % 4 else 0.5
        result[rows] = trial = new + share * (old - new)
        miss = sign * curve.values(trial) - levels[rows]
        crossed = (miss < 0) != (new_miss < 0)
        old, old_miss = np.where(crossed, new, old), np.where(crossed, new_miss, old_miss / 2)
        enough = curve.noise if step >= _USUAL_STEPS else np.spacing(np.abs(levels[rows]))
        going = (np.abs(miss) > enough) & (np.abs(trial - old) > resolution)
        state = (rows, old, old_miss, trial, miss, resolution)
        rows, old, old_miss, new, new_miss, resolution = (array[going] for array in state)
    return result
