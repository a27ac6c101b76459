"""A fit's rows, read once and kept as bins, here or on a cluster."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from shapedsl.additive.products import Chunk
from shapedsl.additive.terms import Sum
from shapedsl.model.formulas import Array, Formula, Values, evaluate_to
from shapedsl.model.problem import Problem

# Histograms of so many rows cost more than what is done with them afterwards.
_CHUNK_ROWS = 1 << 18


def chunks_of(
    problem: Problem, total: Sum, multipliers: Sequence[tuple[Formula, float]], base: float
) -> Iterator[Chunk]:
    """Of about equal length, however the table is stored. `base` is taken from the responses."""
    output, count = total.output, problem.row_count(total.fit.table)
    stream, size = problem.stream(total.fit.table), -(-count // -(-count // _CHUNK_ROWS))
    runs: Iterable[Any] = (run.columns for run in stream.runs) if stream else [total.rows]
    for rows, length in _regrouped(runs, size):

        def read(formula: Formula, rows: Values = rows, length: int = length) -> Array:
            values = evaluate_to((length,), formula, rows)
            return values.copy() if values.strides[0] else values

        targets, offsets = read(output.response), read(output.prediction.constant)
        if output.loss.kind.of_residual:
            targets, offsets = targets - base - offsets, np.broadcast_to(0.0, length)
        codes = (own.codes(rows).astype(np.min_scalar_type(own.count - 1)) for own in total.inputs)
        factors = tuple(read(formula) - shift for formula, shift in multipliers)
        yield Chunk(tuple(codes), factors, targets, offsets, read(output.weight))


def _regrouped(runs: Iterable[Values], size: int) -> Iterator[tuple[Values, int]]:
    held: list[Values] = []
    count = 0
    for run in runs:
        start, length = 0, len(next(iter(run.values())))
        while start < length:
            stop = min(length, start + size - count)
            held.append({column: values[start:stop] for column, values in run.items()})
            count, start = count + stop - start, stop
            if count == size:
                yield _joined(held), count
                held, count = [], 0
    if held:
        yield _joined(held), count


def _joined(runs: Sequence[Values]) -> Values:
    return {c: np.concatenate([run[c] for run in runs]) for c in runs[0]} if runs[1:] else runs[0]
