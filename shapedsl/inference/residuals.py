"""Stretches of rows whose residuals lean one way, further than their noise explains."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

from shapedsl.diagnostics.layout import figure
from shapedsl.inference.conditions import reads_response
from shapedsl.inference.rows import Observed
from shapedsl.model.dates import range_text
from shapedsl.model.formulas import Array, Column
from shapedsl.model.levels import labelled_columns
from shapedsl.model.losses import Kinked
from shapedsl.model.printing import name_text, value_text
from shapedsl.program.cone_program import Indices
from shapedsl.records.prediction import Target
from shapedsl.records.record import Record

# With more inputs, no stretch of one is tried within part of another. A number is cut in thirds.
_MOST_CROSSED, _MOST_LEVELS, _PARTS = 6, 12, 3
# Plain structure is so many standard errors out, and is these shares of the noise in one row and of
# the response's spread.
_PLAIN, _OF_NOISE, _OF_SPREAD = 5.0, 0.3, 0.02
_MOST_SHOWN = 3


class Stretch(NamedTuple):
    """Some `rows` that are together along a column, perhaps `within` part of another.

    `score` is their total residual in standard errors, and `size` their mean in those of one row.
    """

    score: float
    size: float
    along: Column
    within: Column | None
    rows: Indices


def stretches(rows: Observed, columns: Collection[Column]) -> Iterator[Stretch]:
    """The one that leans furthest along each of these inputs, alone and within each other one."""
    scores = -rows.slopes * rows.written
    factors = (c for _, factor in rows.output.prediction.terms for c in labelled_columns(factor))
    others = rows.inputs if len(rows.inputs) <= _MOST_CROSSED else dict.fromkeys(factors)
    groups = {own: _parts(rows.points.evaluate(own), own) for own in others}
    for along in (own for own in rows.inputs if own in columns and len(scores) > 2):
        x = np.nan_to_num(rows.points.evaluate(along), nan=np.inf)
        # Tables are often sorted by the response among equal inputs.
        shuffled = np.random.default_rng(0).permutation(len(x))
        order = shuffled[np.argsort(x[shuffled], kind="stable")]
        yield _furthest(scores, x, np.zeros(len(x)), order, along, None)
        for within, parts in groups.items():
            if within != along:
                nested = order[np.argsort(parts[order], kind="stable")]
                yield _furthest(scores, x, parts, nested, along, within)


def misfits(record: Record, observed: list[Observed]) -> tuple[str, ...]:
    """In words, the plainest few. No two are about mostly the same rows."""
    if any(reads_response(record, part) for part in record.model.parts):
        return ()  # A frontier is meant to miss.
    found: list[tuple[float, str]] = []
    for rows in (
        own
        for own in observed
        if own.output.loss.name != "density" and not own.loss.is_never_overdispersed
    ):
        least = -stdtrit(2 * len(rows.values) / 3, ndtr(-_PLAIN))
        is_told = np.zeros(len(rows.values), bool)
        # A stretch of one input is the simpler account, so one of two must do clearly better.
        ranked = sorted(
            stretches(rows, rows.inputs), key=lambda s: -abs(s.score) / (1.3 if s.within else 1)
        )
        for own in (s for s in ranked if abs(s.score) > least and abs(s.size) > _OF_NOISE):
            if is_told[own.rows].mean() < 0.25 and (text := _described(record, rows, own)):
                found.append((abs(own.score), text))
                is_told[own.rows] = True
    return tuple(text for _, text in sorted(found, reverse=True)[:_MOST_SHOWN])


def _parts(values: Array, column: Column) -> Array:
    if not column.levels and not np.isnan(values).all():
        cuts = np.nanquantile(values, np.arange(1, _PARTS) / _PARTS, method="lower")
        values = np.where(np.isnan(values), np.nan, cuts.searchsorted(values))
    return np.nan_to_num(values, nan=-1)


def _furthest(
    scores: Array, x: Array, parts: Array, order: Indices, along: Column, within: Column | None
) -> Stretch:
    """The noise is measured by differences between neighbours, which structure hardly affects."""
    scores, x, parts = scores[order], x[order], parts[order]
    is_new_part = np.diff(parts) != 0
    steps = np.where(is_new_part, np.nan, np.diff(scores) ** 2 / 2)
    usual = float(np.nanmean(steps)) if not is_new_part.all() else np.inf
    usual = max(usual, 1e-12 * float(np.mean(scores**2)), 1e-300)
    steps = np.nan_to_num(steps, nan=usual)
    variances = (np.append(steps[:1], steps) + np.append(steps, steps[-1:])) / 2
    edges = np.flatnonzero(np.concatenate([[True], is_new_part | (x[1:] != x[:-1]), [True]]))
    sums, spreads = (np.append(0, np.cumsum(own))[edges] for own in (scores, variances))
    widths = np.unique(np.round(2 ** np.arange(0, np.log2(len(edges)), 0.5)).astype(int))
    starts = [np.arange(0, len(edges) - own, 1 + own // 8) for own in widths]
    starts = starts[:1] if along.levels else starts
    first = np.concatenate(starts)
    last = first + widths[: len(starts)].repeat([*map(len, starts)])
    counts = edges[last] - edges[first]
    found = (sums[last] - sums[first]) / np.sqrt(
        np.maximum(spreads[last] - spreads[first], counts * usual)
    )
    found[parts[edges[first]] != parts[edges[last] - 1]] = 0
    best = int(np.abs(found).argmax())
    score, rows = float(found[best]), order[edges[first[best]] : edges[last[best]]]
    return Stretch(score, score / np.sqrt(len(rows)), along, within, rows)


def _described(record: Record, rows: Observed, stretch: Stretch) -> str | None:
    """None for a miss that is tiny beside the response."""
    output, at = rows.output, stretch.rows
    fitted = Target(output.label, rows.table, output.prediction, output.loss).responses(rows.values)
    misses = (rows.targets - fitted)[at]
    if isinstance(loss := rows.loss, Kinked):
        miss = float(np.quantile(misses, 0.5 if loss.softness else loss.limits[1]))
    else:
        miss = float(np.average(misses, weights=rows.weights[at]))
    if miss * stretch.score <= 0 or abs(miss) < _OF_SPREAD * (
        np.std(rows.targets) or abs(fitted[0])
    ):
        return None
    columns = filter(None, (stretch.along, stretch.within))
    where = " and ".join(_place(record, own, rows.points.evaluate(own)[at]) for own in columns)
    return (
        f"the fit of {output.label} is too {'low' if miss > 0 else 'high'} by about "
        f"{figure(abs(miss), 2)} where {where} ({rows.copies[at].sum():,.0f} rows)"
    )


def _place(record: Record, column: Column, values: Array) -> str:
    name, known = name_text(column.name), values[~np.isnan(values)]
    if not len(known):
        return f"{name} is missing"
    if column.levels:
        return f"{name} = {value_text(column.levels[int(known[0])])}"
    return range_text(name, known.min(), known.max(), record.calendars.of(column))
