"""How much each term varies over the fitted rows. It is worked out when first asked for."""

import contextlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from shapedsl.binding import columns_in
from shapedsl.diagnostics import DataError, ShapeError
from shapedsl.model.forms import Form
from shapedsl.model.formulas import Values
from shapedsl.records.record import Record
from shapedsl.records.terms import terms_of
from shapedsl.records.training import with_training
from shapedsl.records.values import form_values

_CHUNK_ROWS = 1 << 16
_MEASURED: WeakKeyDictionary[Record, dict[str, float]] = WeakKeyDictionary()


def importance(record: Record) -> Mapping[str, float]:
    """Each term's standard deviation, largest first. Several outputs pool their variances."""
    if record.importance is not None:
        return record.importance
    if record not in _MEASURED:
        _MEASURED[record] = _measured(record if record.has_training else _trained(record))
    return _MEASURED[record]


def importance_if_known(record: Record) -> Mapping[str, float] | None:
    with contextlib.suppress(ShapeError):
        return importance(record)
    return None


def _trained(record: Record) -> Record:
    record.require_unaltered()
    try:
        return with_training(record) if record.model.all_fits else record
    except DataError as error:
        advice = (
            "this fit was saved without its importance: solve it again, or take the standard "
            "deviation of each entry of `fit.explain(rows)`"
        )
        raise DataError(replace(error.diagnostics[0], suggestion=advice)) from None


@np.errstate(all="ignore")
def _measured(record: Record) -> dict[str, float]:
    spreads: dict[str, list[float]] = defaultdict(list)
    for fit in record.model.all_fits:
        count = len(record.facts.row_numbers[fit.table])
        for output in fit.outputs:
            for name, term in terms_of(record, output.prediction).items():
                spreads[name].append(_spread(record, term, count))
    pooled = {name: float(np.hypot.reduce(own)) / len(own) ** 0.5 for name, own in spreads.items()}
    return dict(sorted(pooled.items(), key=lambda pair: -pair[1]))


def _spread(record: Record, term: Form, count: int) -> float:
    values, columns = np.empty(count), columns_in(term)
    for start in range(0, count, _CHUNK_ROWS):
        rows = slice(start, start + _CHUNK_ROWS)
        chunk: Values = {column: record.facts.columns[column][rows] for column in columns}
        values[rows] = form_values(term, record, chunk, len(values[rows]))
    # So a constant has exactly 0, and huge values do not overflow when squared.
    values -= values[0]
    size = float(np.abs(values).max())
    return size and size * float(np.std(values / size))
