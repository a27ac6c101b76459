"""Fitted splines as SciPy's objects."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shapedsl.diagnostics import Diagnostic, ModelError
from shapedsl.fits.answers import Quantity
from shapedsl.functionals.cells import tensor
from shapedsl.model.fitted import Expansion
from shapedsl.model.forms import Evaluation
from shapedsl.model.formulas import ONE, ZERO
from shapedsl.model.kernels import MOST_SPLINE_ARGUMENTS, Spline, Wide
from shapedsl.records import codes
from shapedsl.spaces.spline.basis import Basis


def to_scipy(quantities: Sequence[Quantity], is_family: bool) -> Any:
    """A family's members share their knots, and have a last axis among the coefficients."""
    from scipy.interpolate import BSpline, NdBSpline  # Slow to import, and seldom needed.

    fitted, orders = zip(*map(_spline, quantities), strict=True)
    basis, order = Basis.of(fitted[0].kernel), orders[0]
    sites = tensor([axis.sites for axis in basis.axes])
    sums = [f.coefficients + (f.constant + (sites - f.origin) @ f.slopes) for f in fitted]
    net = basis.differentiated(np.column_stack(sums) if is_family else sums[0], order)
    pairs = [*zip(basis.axes, order, strict=True)]
    knots = tuple(axis.padded[k : len(axis.padded) - k].copy() for axis, k in pairs)
    degrees = tuple(axis.degree - k for axis, k in pairs)
    # SciPy would go on with the end polynomials, where a continued fit does something else.
    is_bare = all(own.continuation is None for own in fitted)
    if len(knots) == 1:
        return BSpline(knots[0], net, degrees[0], extrapolate=is_bare)
    return NdBSpline(knots, np.ascontiguousarray(net), degrees, extrapolate=is_bare)


def _spline(quantity: Quantity) -> tuple[Expansion, tuple[int, ...]]:
    """The function, and the order of its derivative."""
    form = quantity.form
    if not quantity.is_formula:
        message = f"{quantity.label} is the exponential of a spline, and not a spline"
        advice = f'call `to_scipy` on fit["{form.members()[0].function}"]'
        raise ModelError(Diagnostic(codes.BAD_CALL, message, suggestion=advice))
    match form.terms:
        case ((Evaluation(member, order, point), factor),) if (
            factor == ONE and form.constant == ZERO and point == quantity.axes
        ):
            if isinstance((fitted := quantity.record.estimate.functions[member]).kernel, Spline):
                return fitted, order
            message = f"{quantity.label} is not a spline, so SciPy has no object for it"
            advice = (
                f"a function of up to {MOST_SPLINE_ARGUMENTS} arguments with no `kernel` is one; "
                "`shapedsl export` writes any fit as Python, C or ONNX"
            )
            if isinstance(fitted.kernel, Wide):
                message = f"{quantity.label} is a sum of effects, so SciPy has no object for it"
                advice = "`fit.explain` gives their values, and `shapedsl export` their code"
        case _:
            message = f"{quantity.label} is a formula in the fitted functions, and not one spline"
            advice = "call `to_scipy` on each function in it"
    raise ModelError(Diagnostic(codes.BAD_CALL, message, suggestion=advice))
