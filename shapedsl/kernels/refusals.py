"""The refusal of a user's kernel whose margins cannot be bounded."""

from shapedsl.diagnostics import Diagnostic
from shapedsl.kernels.codes import UNBOUNDED_MARGINS
from shapedsl.model.kernels import UserKernel


class UnboundableError(Exception):
    """The reason for a refusal, from code that does not know whose kernel it is working on."""


def unbounded_margins(kernel: UserKernel, reason: str) -> Diagnostic:
    return Diagnostic(
        UNBOUNDED_MARGINS,
        f"margins cannot be bounded for kernel `{kernel.name}`: {reason}",
        kernel.span,
        "write it as sums and products of smooth formulas and of smooth functions of `dist(a, b)`",
    )
