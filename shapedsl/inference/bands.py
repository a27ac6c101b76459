"""Pointwise bounds from the draws of a fit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from shapedsl.binding import columns_in, formulas_of, read_columns
from shapedsl.diagnostics import Diagnostic, ModelError, SolveError
from shapedsl.inference.drawing import Draws, draw
from shapedsl.inference.levels import USUAL_DRAWS, fewest_draws, require_whole
from shapedsl.model.formulas import Array, Values
from shapedsl.model.options import Options
from shapedsl.model.wide import shrunk_columns
from shapedsl.parallel import progress
from shapedsl.records import codes
from shapedsl.records.prediction import Prediction, Target, predict, targets_of
from shapedsl.records.record import Record
from shapedsl.records.training import with_training
from shapedsl.records.values import form_values
from shapedsl.tables import Table, given_tables, is_by_table

_MOST_VALUES_HELD = 4_000_000
# Beyond this share of failures, the draws that are left are no fair sample.
_MOST_FAILED = 0.5

_DRAWN: WeakKeyDictionary[Record, dict[tuple[int, int], Draws]] = WeakKeyDictionary()


class Intervals(NamedTuple):
    """Pointwise bounds, which unpack as `lower, upper`."""

    lower: Array
    upper: Array


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """A fit with its draws."""

    record: Record
    draws: Draws

    @cached_property
    def records(self) -> tuple[Record, ...]:
        return tuple(replace(self.record, estimate=own) for own in self.draws.estimates)

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        draws, found = self.draws, []
        if draws.failed:
            message = (
                f"{draws.failed} draw{'s' * (draws.failed > 1)} could not be solved and proved; "
                f"of the {len(draws.estimates)} used, {draws.repaired} needed repair"
            )
            found.append(Diagnostic(codes.DRAWS_LOST, message))
        if draws.cut_short:
            message = f"the time limit passed after {len(draws.estimates)} draws, which were used"
            found.append(Diagnostic(codes.DRAWS_CUT_SHORT, message))
        if draws.kept_ridges:
            message = (
                "the draws keep the fit's own ridge, because with a weaker one they could not be "
                "proved; the intervals may be too narrow where the fit bends sharply"
            )
            advice = "a narrow band in place of an equality often helps"
            found.append(Diagnostic(codes.RIDGES_KEPT, message, suggestion=advice))
        return tuple(found)

    def band(self, read: Callable[[Record], Array], level: float = 0.95) -> Intervals:
        """Bounds on whatever `read` gives for a fit, widened if need be to hold the fit's own."""
        if (count := len(self.records)) < (least := fewest_draws(level)):
            message = f"a level of {level} needs at least {least} draws, and {count} were made"
            advice = "raise the time limit" if self.draws.cut_short else "ask for more draws"
            raise SolveError(Diagnostic(codes.TOO_FEW_DRAWS, message, suggestion=advice))
        fitted, values = read(self.record), np.array([*map(read, self.records)])
        # With these positions, one more draw would fall within the bounds as often as `level`.
        lower, upper = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], 0, method="weibull")
        return Intervals(np.minimum(lower, fitted), np.maximum(upper, fitted))

    def predictions(self, data: object, level: float = 0.95) -> Intervals:
        """Bounds of shape (rows, outputs)."""
        return self.around(predict(self.record, data), data, level)

    def around(self, prediction: Prediction, data: object, level: float) -> Intervals:
        """Bounds on the fit's `prediction` for `data`, which is not read again."""
        lower, upper = np.full((2, *prediction.values.shape), np.nan)
        step = max(1, _MOST_VALUES_HELD // max(len(self.records), 1))
        with progress("intervals", lower.size) as stage:
            for place, (target, table) in enumerate(self._targets(prediction, data)):
                inputs = columns_in(tuple(formula for _, formula in formulas_of(target.form)))
                columns = read_columns(table, inputs, shrunk=shrunk_columns(self.record.model))
                known = np.flatnonzero(~np.isnan(prediction.values[:, place]))
                for rows in (known[start : start + step] for start in range(0, len(known), step)):
                    own: Values = {column: values[rows] for column, values in columns.items()}
                    read = partial(_before_link, target, own, len(rows))
                    held = target.holds(own, len(rows))
                    for bounds, found in zip((lower, upper), self.band(read, level), strict=True):
                        bounds[rows, place] = np.where(held, target.responses(found), 0.0)
                    stage.advance(len(rows))
        # Rounding may differ between evaluations of the same function.
        return Intervals(np.minimum(lower, prediction.values), np.maximum(upper, prediction.values))

    def _targets(self, prediction: Prediction, data: object) -> Iterator[tuple[Target, Table]]:
        targets = targets_of(self.record.model)
        names = [*dict.fromkeys(target.table for target in targets)]
        names = [*given_tables(names, data)] if is_by_table(data) else names
        tables = prediction.tables * (len(names) if len(prediction.tables) == 1 else 1)
        by_name = dict(zip(names, tables, strict=True))
        return ((target, by_name[target.table]) for target in targets if target.table in by_name)


def bootstrap(
    record: Record,
    training: object = None,
    draws: int = USUAL_DRAWS,
    seed: int = 0,
    options: Options | None = None,
) -> Bootstrap:
    """Draws are kept for as long as the record is, unless the time limit cut them short."""
    require_whole("draws", draws, 1)
    require_whole("seed", seed, 0)
    record.require_unaltered()
    if not record.model.fits:
        message = "the model has no `fit` statement, so it has no noise to make intervals from"
        raise ModelError(Diagnostic(codes.NO_INTERVALS, message))
    known, key = _DRAWN.setdefault(record, {}), (int(draws), int(seed))
    if key in known:
        if training is not None:
            with_training(record, training)
        return Bootstrap(record, known[key])
    found = draw(with_training(record, training), *key, options or Options())
    if found.failed > _MOST_FAILED * (tried := found.failed + len(found.estimates)):
        message = f"{found.failed} of {tried} draws were not solved and proved"
        advice = "a larger ridge, or a band in place of constraints that leave no room, often helps"
        raise SolveError(Diagnostic(codes.TOO_FEW_DRAWS, message, suggestion=advice))
    if not found.cut_short:
        known[key] = found
    return Bootstrap(record, found)


def _before_link(target: Target, columns: Values, count: int, record: Record) -> Array:
    return form_values(target.form, record, columns, count)
