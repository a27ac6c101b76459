"""Rows on which to compare an exported file with `predict`, and the scale of each output."""

from collections.abc import Iterator, Sequence

import numpy as np

from shapedsl.binding import columns_in, formulas_of
from shapedsl.export.evaluator import Evaluator, columns_of
from shapedsl.export.inputs import Input, seen_levels
from shapedsl.model.fitted import continuation_of
from shapedsl.model.forms import Evaluation
from shapedsl.model.formulas import ONE, Array, Column, Reduction, Values, evaluate, number
from shapedsl.model.kernels import LinearSystem
from shapedsl.records import Record
from shapedsl.records.coverage import Mask
from shapedsl.records.prediction import Target, targets_of

_ROWS = 1000
_ROWS_BEYOND = 50


def probe_rows(record: Record, evaluator: Evaluator) -> Array:
    """Rows that `predict` accepts, as (rows, inputs): across the data, at centres, past joints."""
    targets, random = targets_of(record.model), np.random.default_rng(0)
    columns = [*dict.fromkeys(column for target in targets for column in columns_of(target))]
    rows = np.empty((_ROWS, len(evaluator.inputs)))
    values: dict[Column, Array] = {}
    # One draw for all inputs, so that a row can lie on a centre in every coordinate.
    turns = random.integers(1 << 30, size=_ROWS // 4)
    for given, drawn in zip(evaluator.inputs, rows.T, strict=True):
        own = [column for column in columns if column.name == given.name]
        if given.levels:
            drawn[:] = random.permutation(np.resize([*map(given.code, given.levels)], _ROWS))
        else:
            centres = [*_centres(record, targets, own[0])]
            low, high = _range(record, own[0], centres)
            drawn[:] = [*random.uniform(low, high, _ROWS - 2), low, high]
            if centres:
                drawn[: len(turns)] = centres[0][turns % len(centres[0])]
            if joints := [*_joints(record, targets, own[0], (low, high))]:
                past = np.ptp(joints) * random.uniform(0, 0.1, _ROWS_BEYOND)
                sides = np.r_[min(joints) - past, max(joints) + past]
                drawn[len(turns) : len(turns) + len(sides)] = random.permutation(sides)
        values |= {column: _as_read(record, column, given, drawn) for column in own}
    return rows[_defined(targets, dict(values.items()))]


def spreads(record: Record, predicted: Array) -> Array:
    """For each output, the response's standard deviation if the fit holds it, else its own."""
    outputs = zip(targets_of(record.model), predicted.T, strict=True)
    return np.array([_spread(record, target, values) for target, values in outputs])


def _spread(record: Record, target: Target, predicted: Array) -> float:
    if target.loss and not target.loss.link and target.support is None:
        known = [
            record.problem.spreads[atom.member.function]
            for atom, coefficient in target.form.terms
            if isinstance(atom, Evaluation) and coefficient == ONE and not any(atom.order)
        ]
        # A function that several responses read has the widest of their spreads.
        if known and len(record.model.fits) == 1:
            return min(known)
    finite = predicted[np.isfinite(predicted)]
    if not (size := float(np.abs(finite).max(initial=0))):
        return 1.0
    deviation = float(np.std(finite / size))
    return size * (deviation if deviation > 1e-14 else 1.0)


def _defined(targets: Sequence[Target], values: Values) -> Mask:
    defined = np.ones(_ROWS, bool)
    for target in targets:
        for _, formula in formulas_of(target.form):
            defined &= np.isfinite(evaluate(formula, values))
    return defined


def _as_read(record: Record, column: Column, given: Input, drawn: Array) -> Array:
    if not column.levels:
        return drawn
    places = {given.code(level): place for level, place in seen_levels(record, column).items()}
    return np.array([places.get(code, np.nan) for code in drawn.tolist()], float)


def _centres(record: Record, targets: Sequence[Target], column: Column) -> Iterator[Array]:
    """Along each argument that is this very column."""
    for atom, _ in (term for target in targets for term in target.form.terms):
        if isinstance(atom, Evaluation) and column in atom.point:
            expansion = record.estimate.functions[atom.member]
            centres = expansion.centres[:, atom.point.index(column)]
            if isinstance(system := expansion.kernel, LinearSystem):
                centres = np.append(centres, [number(system.start), number(system.end)])
            if len(centres):
                yield centres


def _joints(
    record: Record, targets: Sequence[Target], column: Column, ends: tuple[float, float]
) -> Iterator[float]:
    """Where continuations start along the column. Under a transform, its `ends` stand in."""
    for atom, _ in (term for target in targets for term in target.form.terms):
        if not isinstance(atom, Evaluation) or column not in columns_in(atom.point):
            continue
        if beyond := continuation_of(record.model, atom.member):
            yield from (beyond.lower, beyond.upper) if atom.point == (column,) else ends


def _range(record: Record, column: Column, centres: Sequence[Array]) -> tuple[float, float]:
    facts = record.facts.values
    least, most = Reduction("min", column.table, column), Reduction("max", column.table, column)
    if least in facts and most in facts:
        return facts[least], facts[most]
    known = np.concatenate([*centres] or [np.zeros(1)])
    margin = float(known.min() == known.max())
    return known.min() - margin, known.max() + margin
