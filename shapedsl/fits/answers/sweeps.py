"""An inverse, an extremum or an integral, for a fit and for each of its draws.

Values are laid out as in `asked`: a row for each point, and a column for the fit and each draw.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeAlias

import numpy as np

from shapedsl.diagnostics import ShapeError
from shapedsl.fits.answers.curves import Curve
from shapedsl.fits.answers.extrema import argmax
from shapedsl.fits.answers.integrals import integral
from shapedsl.fits.answers.inverses import inverse, reaching
from shapedsl.fits.answers.promised import Promised
from shapedsl.fits.answers.questions import Quantity
from shapedsl.functionals.cells import tensor
from shapedsl.inference.design import gauss_nodes
from shapedsl.model.formulas import Array
from shapedsl.model.questions import Sweep

# The body's values, given a place along each axis.
Read: TypeAlias = Callable[[list[Array]], Array]

# By the number of axes: the steps of the grid along each. Ends that differ by draw need fewer.
_STEPS, _MOVING_STEPS = (300, 30, 12), 24
# Further places on each side of the fit's own, as shares of the range, for data with little noise.
_CLOSE = 0.03 * 0.7 ** np.arange(24)
# As a share of the usual spread of the draws. A place where they all agree must not drown the rest.
_LEAST_SPREAD = 1e-3
# An end is loose where the draws spread so many times as far as usual, and as at the peak.
_LOOSE = 2.0


def sweep(
    step: Sweep,
    quantity: Quantity,
    read: Read,
    lower: list[Array],
    upper: list[Array],
    level: Array,
    promised: Promised,
) -> tuple[Array, list[str]]:
    """With any notes on the fit's own answer."""
    ends = np.array([[low[0, 0], high[0, 0]] for low, high in zip(lower, upper, strict=True)])
    if step.kind == "integral":
        return _integrals(quantity, read, lower, upper, ends)
    if not (ends[:, 0] < ends[:, 1]).all():
        raise quantity.no_answer("is asked about an interval whose ends are out of order")
    directions = promised.directions(step, ends)
    if step.kind == "inverse":
        return _inverses(step, quantity, read, ends[0], level, directions[0])
    sign = 1.0 if step.kind.endswith("max") else -1.0
    best = np.atleast_1d(argmax(quantity, sign, ends))
    lines = [_line(quantity, ends, axis, place) for axis, place in enumerate(best)]
    if step.kind in ("max", "min"):
        for axis in np.flatnonzero(directions):
            best[axis] = ends[axis, int(sign * directions[axis] > 0)]
            lines[axis] = best[[axis]]
        values = sign * read([*np.vstack([best, tensor(lines)]).T[..., None]])
        # Noise lifts a draw's greatest value, so the low side is read at the fit's own place.
        return sign * np.where(values[:1] <= values[0, 0], values[:1], values.max(axis=0)), []
    values = sign * read([*tensor(lines).T[..., None]])
    if len(lines) == 1 and values.shape[1] > 1 and not step.is_placed:
        kept = _without_loose_ends(values)
        lines, values = [lines[0][kept]], values[kept]
    (low, high), place = lines[step.axis][[0, -1]], best[step.axis]
    found = np.append(place, _peaks(lines, values[:, 1:], step.axis))
    if step.is_placed or len(found) == 1:
        return found[None], []
    # A draw that is greatest at an end of the data may be greater still beyond it.
    found[1:] = np.select([found[1:] <= low, found[1:] >= high], [-np.inf, np.inf], found[1:])
    if low < place < high:
        return found[None], []
    found[1::2] = np.inf if place >= high else -np.inf
    return found[None], ["it lies at an end of the data"]


def _without_loose_ends(values: Array) -> slice:
    """At the very ends the data hardly bound a slope, and any draw might be greatest there."""
    spreads, peak = np.std(values[:, 1:], axis=1), int(values[:, 0].argmax())
    firm = np.flatnonzero(~(spreads > _LOOSE * max(np.median(spreads), spreads[peak])))
    return slice(max(firm[0] - 1, 0), firm[-1] + 2)


def _peaks(lines: list[Array], values: Array, axis: int) -> Array:
    """Where each column is greatest along an axis, by a parabola through the grid's best point."""
    shape, x, columns = [*map(len, lines)], lines[axis], np.arange(values.shape[1])
    best, stride = values.argmax(axis=0), int(np.prod(shape[axis + 1 :]))
    at = best // stride % len(x)
    middle = np.clip(at, 1, len(x) - 2)
    left, here, right = (values[best + (middle - at + k) * stride, columns] for k in (-1, 0, 1))
    rise, fall = (here - left) / np.diff(x)[middle - 1], (here - right) / np.diff(x)[middle]
    tops = (x[middle - 1] + x[middle] + (x[middle + 1] - x[middle - 1]) * rise / (rise + fall)) / 2
    return np.asarray(np.where((at == middle) & (rise + fall > 0), tops, x[at]))


def _line(
    quantity: Quantity, ends: Array, axis: int, near: float = np.nan, steps: int = 0
) -> Array:
    """Places along an axis that follow the quantity's detail."""
    steps, (low, high) = steps or _STEPS[len(ends) - 1], ends[axis]
    edges = Curve(quantity, ends.mean(axis=1), axis, ends[axis]).edges
    places = np.interp(np.linspace(0, 1, steps + 1), np.linspace(0, 1, len(edges)), edges)
    if np.isnan(near):
        return places
    close = np.outer([-1, 1], _CLOSE[:: (1, 3, 8)[len(ends) - 1]]).ravel() * (high - low)
    return np.unique(np.clip([*places, near, *(near + close)], low, high))


def _integrals(
    quantity: Quantity, read: Read, lower: list[Array], upper: list[Array], ends: Array
) -> tuple[Array, list[str]]:
    exact, caution = integral(quantity, *(ends.T if len(ends) > 1 else ends[0, :, None]))
    notes, is_moving = (
        [caution.message] if caution else [],
        max(x.size for x in (*lower, *upper)) > 1,
    )
    if (ends[:, 0] == ends[:, 1]).any():
        return np.zeros((1, 1)), notes
    rules, ordered = [], np.sort(ends)
    for axis, (low, high) in enumerate(ends):
        steps = _MOVING_STEPS if is_moving else _STEPS[len(ends) - 1] // 2
        rules.append(
            gauss_nodes((_line(quantity, ordered, axis, steps=steps) - low) / (high - low))
        )
    shares, weights = tensor([own for own, _ in rules]), tensor([own for _, own in rules])
    places = [a + own[:, None] * (b - a) for own, a, b in zip(shares.T, lower, upper, strict=True)]
    parts = np.abs(weights.prod(axis=1))[:, None] * read(places)
    for low, high in zip(lower, upper, strict=True):
        parts = parts * (high - low)
    return _sums(parts, np.asarray(exact).item())[None], notes


def _sums(parts: Array, exact: float) -> Array:
    """The sums of the columns, of which the first is `exact`. Half are moved to allow for a bias.

    Noise adds to the integral of a square: once to the fit's, and once more to a draw's.
    """
    sums = parts.sum(axis=0) - parts[:, 0].sum() + exact
    if not (is_known := np.isfinite(sums))[0]:
        return np.asarray(sums)
    bias, known = np.median(sums[is_known]) - exact, parts[:, is_known]
    moved = np.clip(sums - 2 * bias, known.min(axis=1).sum(), known.max(axis=1).sum())
    is_moved = is_known & ((sums - exact - bias) * bias < 0)
    return np.append(exact, np.where(is_moved, moved, sums)[1:])


def _inverses(
    step: Sweep, quantity: Quantity, read: Read, ends: Array, level: Array, direction: float
) -> tuple[Array, list[str]]:
    """A draw need not be monotone. Its place is as far from the start as it is below the level."""
    place, notes = np.nan, []
    try:
        place = _crossing(quantity, ends, level[0, 0], step.is_placed)
    except ShapeError as error:
        notes.append(error.diagnostics[0].message)
    x = _line(quantity, ends[None], 0, place)
    heights = read([x[:, None]]) - level
    sign, is_crossed = np.sign(heights[-1, 0] - heights[0, 0]), np.ptp(np.sign(heights[:, 0])) > 0
    if heights.shape[1] == 1 or (notes and is_crossed):
        return np.full((1, 1), place), notes
    if not step.is_placed and (place < ends[0] or place > ends[1]):
        notes.append("it lies beyond the data")
    if direction:
        even = _line(quantity, ends[None], 0)
        widths = np.gradient(np.interp(x, even, np.arange(len(even))))
        return np.append(place, _rising_crossings(x, widths, direction * heights)[1:])[None], notes
    heights = sign * heights
    low, high = np.minimum(heights[:-1], heights[1:]), np.maximum(heights[:-1], heights[1:])
    found = x[0] + np.diff(x) @ np.where(high > low, np.clip(-low / (high - low), 0, 1), low < 0)
    is_rising, is_short, is_past = heights[-1] > heights[0], high.max(0) < 0, low.min(0) > 0
    # One that goes the other way may cross anywhere, and a level that is past its end may be too.
    found = np.select([~is_rising, is_short, is_past], [np.nan, np.inf, -np.inf], found)
    found[0] = place
    return found[None], notes


def _rising_crossings(x: Array, widths: Array, heights: Array) -> Array:
    """Where the rising curve that is nearest to each column passes zero.

    That is where the running sum is least. A place counts for less the more the draws differ there.
    """
    spreads = np.median(np.nan_to_num(np.abs(heights - heights[:, :1])), axis=1)
    weights = widths / np.fmax(spreads / np.median(spreads), _LEAST_SPREAD) ** 2
    sums = np.cumsum(weights[:, None] * heights, axis=0)
    count, columns = np.pad(sums, ((1, 0), (0, 0))).argmin(axis=0), np.arange(heights.shape[1])
    after = np.clip(count, 1, len(x) - 1)
    low, high = heights[after - 1, columns], heights[after, columns]
    found = x[after - 1] + np.diff(x)[after - 1] * low / (low - high)
    cases = [~np.isfinite(sums[-1]), count == 0, count == len(x)]
    return np.select(cases, [np.nan, -np.inf, np.inf], found)


def _crossing(quantity: Quantity, ends: Array, level: float, is_placed: bool) -> float:
    """A curve that crosses the level once has an answer, however it turns elsewhere."""
    curve, levels = Curve(quantity, ends[:1], 0, ends), np.array([level])
    x = np.union1d(curve.edges, curve.turning_points())
    heights = curve.values(x) - level
    crossed = np.flatnonzero(np.diff(np.sign(heights)))
    if len(crossed) == 1 and np.abs(heights[crossed[0] + np.arange(2)]).min() > 4 * curve.noise:
        ends = x[crossed[0] + np.arange(2)]
    elif not is_placed:
        # A tangent is followed for as far again as the data reach.
        far = np.clip(reaching(quantity, ends, levels), *(ends + np.ptp(ends) * np.array([-1, 1])))
        with suppress(ShapeError):  # A refusal is to speak of the data's own range.
            return float(inverse(quantity, levels, far)[0])
    return float(inverse(quantity, levels, ends)[0])
