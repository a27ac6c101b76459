"""A fit's smoothness: what was chosen, and which derivatives that leaves its functions."""

from collections.abc import Mapping

from shapedsl.binding import walk
from shapedsl.diagnostics import Diagnostic, ModelError
from shapedsl.kernels import kernel_function
from shapedsl.model.fitted import Estimate
from shapedsl.model.forms import Evaluation
from shapedsl.model.kernels import Kernel, LinearSystem
from shapedsl.model.printing import number_text
from shapedsl.records import codes
from shapedsl.records.record import Record


def choice_lines(record: Record) -> list[str]:
    """Statements that give the same fit with nothing left to choose."""
    lines = []
    for name, entry in record.outcome.hyperparameters.items():
        if isinstance(entry, Mapping):
            lines += str(entry.get("text", "")).splitlines()
        elif isinstance(entry, int | float):
            lines.append(f"param {name} = {number_text(entry)}")
    if not lines:
        return []
    # A model that declares a function is no longer given a fit statement.
    lines += [record.model.implied_fit] if record.model.implied_fit else []
    heading = "Chosen from the data. To keep it, paste this in place of any declaration it repeats:"
    return [heading, *(f"    {line}" for line in lines)]


def has_derivative(kernel: Kernel, order: tuple[int, ...]) -> bool:
    return not any(order) or kernel_function(kernel, len(order)).admits(order)


def require_derivatives(node: object, estimate: Estimate) -> None:
    """Require every derivative that this part of a model reads."""
    for atom, span in walk(node):
        if not isinstance(atom, Evaluation):
            continue
        kernel = estimate.functions[atom.member].kernel
        # A fitted trajectory is analytic between its centres, and has one-sided limits at them.
        if not isinstance(kernel, LinearSystem) and not has_derivative(kernel, atom.order):
            order = sum(atom.order)
            message = (
                f"the fitted `{atom.member.function}` has no derivative of order {order}: "
                "its kernel is too rough"
            )
            advice = f"solve again with `kernel gaussian` or `kernel matern(nu = {order}.5)`"
            raise ModelError(Diagnostic(codes.TOO_ROUGH, message, span, advice))
