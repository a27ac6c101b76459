"""Printing a fit for a target, and checking the result against `predict`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TypeAlias

import numpy as np

from shapedsl.diagnostics import Diagnostic, ModelError, SolveError
from shapedsl.export import codes, running
from shapedsl.export.evaluator import Evaluator, evaluator_of
from shapedsl.export.preface import preface
from shapedsl.export.probes import probe_rows, spreads
from shapedsl.export.to_c import c_file
from shapedsl.export.to_python import python_file
from shapedsl.model.formulas import Array
from shapedsl.records import Record, predict

_Runner: TypeAlias = Callable[[bytes, Evaluator, Array], Array]

# As shares of the response's spread: the aim, and the most that is passed with a warning.
_TOLERANCE = 1e-9
_WORST = 1e-4


@dataclass(frozen=True)
class Exported:
    """`difference` is the largest from `predict` on `probes` rows, as a share of the spread.

    It is None where the file could not be run.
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
    printer, runner = _TARGETS[target]
    evaluator = evaluator_of(record)
    content = printer(evaluator, preface(record, evaluator))
    rows, warnings, difference = probe_rows(record, evaluator), [], None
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
    expected = predict(record, running.labelled(evaluator, rows)).values
    found = runner(content, evaluator, rows).reshape(expected.shape)
    with np.errstate(all="ignore"):
        apart = np.nan_to_num(np.abs(found - expected), nan=np.inf, posinf=np.inf)
        apart[(found == expected) | (np.isnan(found) & np.isnan(expected))] = 0
        return np.asarray(apart.max(axis=0) / spreads(record, expected))


def _miss(record: Record, label: str, difference: float) -> Diagnostic:
    message = f"the exported `{label}` differs from `predict` by {difference:.1e} of its spread"
    expansions = record.estimate.functions.values()
    largest = max(
        (np.abs(e.coefficients).max(initial=abs(e.constant)) for e in expansions), default=0
    )
    advice = (
        f"doubles keep 16 digits of each term, in `predict` too, and coefficients reach "
        f"{largest:.1e}; a larger ridge, a narrower bandwidth or a centred response shrinks them"
    )
    if difference > _WORST:
        raise SolveError(
            Diagnostic(codes.DISAGREES, f"{message}; nothing is written", None, advice)
        )
    return Diagnostic(codes.INEXACT, f"{message}, more than 1e-9", None, advice)


def _onnx_file(evaluator: Evaluator, lines: Sequence[str]) -> bytes:
    if find_spec("onnx") is None:
        message = "exporting to ONNX needs onnx: pip install '.[onnx]', in a clone"
        raise ModelError(Diagnostic(codes.CANNOT_EXPORT, message))
    from shapedsl.export.to_onnx import onnx_file

    return onnx_file(evaluator, lines)


_TARGETS: dict[str, tuple[Callable[[Evaluator, Sequence[str]], bytes], _Runner]] = {
    "python": (python_file, running.run_python),
    "c": (c_file, running.run_c),
    "onnx": (_onnx_file, running.run_onnx),
}
