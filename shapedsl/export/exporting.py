"""Printing a fit for a target, and checking the result against `predict` on probe rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import TypeAlias

import numpy as np

from shapedsl.binding import columns_in
from shapedsl.diagnostics import Diagnostic, ModelError, SolveError
from shapedsl.export import codes, running
from shapedsl.export.evaluator import Evaluator, Input, evaluator_of, row_by_row
from shapedsl.export.to_c import c_file
from shapedsl.export.to_python import python_file
from shapedsl.model.calendars import Calendars
from shapedsl.model.forms import Evaluation
from shapedsl.model.formulas import ONE, Argument, Array, Column, evaluate
from shapedsl.model.levels import gated, rows_with
from shapedsl.records import Record, predict
from shapedsl.records.prediction import Target, targets_of
from shapedsl.records.trajectories import horizon_of
from shapedsl.records.values import evaluations

_Runner: TypeAlias = Callable[[bytes, Evaluator, Array], Array]

# As shares of the response's spread: the aim, and the most that is passed with a warning.
_TOLERANCE = 1e-9
_WORST = 1e-4
_ROWS = 1000
_ROWS_BEYOND = 50
_ROWS_WITH_GAPS, _GAP_SHARE = 200, 0.3


@dataclass(frozen=True)
class Exported:
    """An exported file, and the result of its check.

    `difference` is the largest from `predict` on `probes` rows, as a share of the spread. It is
    None where the file could not be run.
    """

    content: bytes
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    probes: int
    difference: float | None
    warnings: tuple[Diagnostic, ...]


def export(record: Record, target: str) -> Exported:
    """`target` is "python", "c" or "onnx"."""
    record.require_unaltered()
    printer, runner = {
        "python": (python_file, running.run_python),
        "c": (c_file, running.run_c),
        "onnx": (_onnx_file, running.run_onnx),
    }[target]
    evaluator = evaluator_of(record := row_by_row(record))
    content = printer(evaluator)
    rows, warnings, difference = _probe_rows(record, evaluator), [], None
    if record.outcome.status == "unproved":
        message = "the fit's shapes were not proved, so the exported function may break them"
        warnings.append(Diagnostic(codes.UNPROVED, message))
    try:
        differences = _differences(record, evaluator, rows, runner, content)
    except running.CannotRunError as reason:
        message = f"the file was not checked against `predict`: {reason}"
        warnings.append(Diagnostic(codes.UNCHECKED, message))
    else:
        difference = float(differences.max())
        if difference > _TOLERANCE:
            warnings.append(_miss(record, evaluator.outputs[differences.argmax()], difference))
    names = tuple(given.name for given in evaluator.inputs)
    return Exported(content, names, evaluator.outputs, len(rows), difference, tuple(warnings))


def _differences(
    record: Record, evaluator: Evaluator, rows: Array, runner: _Runner, content: bytes
) -> Array:
    """For each output; infinite where only one of the two has a value."""
    if not len(rows):
        raise running.CannotRunError("no probe row was found at which the model is defined")
    # The probes count days, as an exported file does.
    undated = replace(record.problem, model=replace(record.model, calendars=Calendars()))
    expected = predict(replace(record, problem=undated), running.labelled(evaluator, rows)).values
    found = runner(content, evaluator, rows).reshape(expected.shape)
    with np.errstate(all="ignore"):
        apart = np.nan_to_num(np.abs(found - expected), nan=np.inf, posinf=np.inf)
        apart[(found == expected) | (np.isnan(found) & np.isnan(expected))] = 0
        outputs = zip(targets_of(record.model), expected.T, strict=True)
        return np.asarray(apart.max(axis=0) / [_spread(record, *output) for output in outputs])


def _miss(record: Record, label: str, difference: float) -> Diagnostic:
    message = f"the exported `{label}` differs from `predict` by {difference:.1e} of its spread"
    fitted = record.estimate.functions.values()
    largest = max((np.abs(f.coefficients).max(initial=abs(f.constant)) for f in fitted), default=0)
    has_kernel = not all(own.is_spline or own.is_wide for own in record.model.functions)
    coarser = "a narrower bandwidth" if has_kernel else "fewer knots"
    advice = (
        f"doubles keep 16 digits of each term, in `predict` too, and coefficients reach "
        f"{largest:.1e}; a larger ridge, {coarser} or a centred response shrinks them"
    )
    if difference > _WORST:
        message += "; nothing is written"
        raise SolveError(Diagnostic(codes.DISAGREES, message, None, advice))
    return Diagnostic(codes.INEXACT, f"{message}, more than 1e-9", None, advice)


def _onnx_file(evaluator: Evaluator) -> bytes:
    if find_spec("onnx") is None:
        message = "exporting to ONNX needs onnx: pip install '.[onnx]', in a clone"
        raise ModelError(Diagnostic(codes.CANNOT_EXPORT, message))
    from shapedsl.export.to_onnx import onnx_file

    return onnx_file(evaluator)


def _probe_rows(record: Record, evaluator: Evaluator) -> Array:
    """Rows that `predict` accepts, as (rows, inputs): across the data, at kinks, past joints.

    The last of them have gaps and unseen levels, where the model takes those.
    """
    targets, random = targets_of(record.model), np.random.default_rng(0)
    columns = [*dict.fromkeys(column for target in targets for column in target.columns)]
    atoms = [atom for target in targets for atom in evaluations(target.form)]
    rows = np.empty((_ROWS, len(evaluator.inputs)))
    values: dict[Argument | Column, Array] = {}
    # One draw for all inputs, so that a row can lie on a breakpoint in every coordinate.
    turns = random.integers(1 << 30, size=_ROWS // 4)
    for given, drawn in zip(evaluator.inputs, rows.T, strict=True):
        own = [column for column in columns if column.name == given.name]
        if given.levels:
            drawn[:] = random.permutation(
                np.resize(random.permutation([*given.codes.values()]), _ROWS)
            )
        else:
            breaks = [*_breakpoints(record, atoms, own[0])]
            low, high = record.ranges.get(own[0]) or _range(breaks)
            drawn[:] = [*random.uniform(low, high, _ROWS - 2), low, high]
            if breaks:
                drawn[: len(turns)] = breaks[0][turns % len(breaks[0])]
            if joints := [*filter(np.isfinite, _joints(record, atoms, own[0], (low, high)))]:
                past = np.ptp(joints) * random.uniform(0, 0.1, _ROWS_BEYOND)
                sides = np.r_[min(joints) - past, max(joints) + past]
                drawn[len(turns) : len(turns) + len(sides)] = random.permutation(sides)
        values |= {column: _as_read(record, column, given, drawn) for column in own}
    defined = np.ones(_ROWS, bool)
    for formula in {*columns, *(gated(own)[1] for target in targets for own in target.formulas)}:
        defined &= np.isfinite(evaluate(formula, values))
    for levels in (own for target in targets for own in record.unseen_combinations(target.form)):
        defined &= ~rows_with(levels, values)
    gapped = {column.name for target in targets for column in target.gapped}
    for given, drawn in zip(evaluator.inputs, rows[-_ROWS_WITH_GAPS:].T, strict=True):
        if given.takes_unseen:
            drawn[random.random(len(drawn)) < _GAP_SHARE] = min(given.codes.values()) - 1
        if given.name in gapped:
            drawn[random.random(len(drawn)) < _GAP_SHARE] = np.nan
    return rows[defined]


def _spread(record: Record, target: Target, predicted: Array) -> float:
    """The response's standard deviation if the fit holds it, else that of the predictions."""
    if target.loss and not target.loss.link and target.support is None:
        known = [
            record.problem.spreads[atom.member.function]
            for atom, coefficient in target.form.terms
            if isinstance(atom, Evaluation) and coefficient == ONE and not any(atom.order)
        ]
        # A function that several responses read has the widest of their spreads.
        if known and len(record.model.all_fits) == 1:
            return min(known)
    finite = predicted[np.isfinite(predicted)]
    if not (size := float(np.abs(finite).max(initial=0))):
        return 1.0
    deviation = float(np.std(finite / size))
    return size * (deviation if deviation > 1e-14 else 1.0)


def _as_read(record: Record, column: Column, given: Input, drawn: Array) -> Array:
    if not column.levels:
        return drawn
    seen = {*column.levels} if given.takes_unseen else record.seen_levels(column)
    places = {given.codes[x]: place for place, x in enumerate(column.levels) if x in seen}
    return np.array([places.get(code, np.nan) for code in drawn.tolist()], float)


def _breakpoints(record: Record, atoms: Sequence[Evaluation], column: Column) -> Iterator[Array]:
    """Along each argument that is this very column."""
    for atom in (atom for atom in atoms if column in atom.point):
        breaks = record.space(atom.member).breakpoints[:, atom.point.index(column)]
        if horizon := horizon_of(record.estimate.functions[atom.member].kernel):
            breaks = np.append(breaks, [horizon.start, horizon.end])
        if len(breaks):
            yield breaks


def _joints(
    record: Record, atoms: Sequence[Evaluation], column: Column, ends: tuple[float, float]
) -> Iterator[float]:
    """Where continuations start along the column. Under a transform, its `ends` stand in."""
    for atom in (atom for atom in atoms if column in columns_in(atom.point)):
        if beyond := record.continuation(atom.member):
            axis = atom.point.index(column) if column in atom.point else None
            yield from ends if axis is None else (beyond.lower[axis], beyond.upper[axis])
        elif record.model.function(atom.member.function).is_wide:
            yield from ends


def _range(breaks: Sequence[Array]) -> tuple[float, float]:
    known = np.concatenate([*breaks] or [np.zeros(1)])
    margin = float(known.min() == known.max())
    return known.min() - margin, known.max() + margin
