"""Kernels in a saved fit: a tree of objects, each with a "type"."""

import math
from collections.abc import Sequence

from shapedsl.model.formulas import Formula, Number, number
from shapedsl.model.kernels import (
    Gaussian,
    Kernel,
    KernelProduct,
    KernelSum,
    Linear,
    LinearSystem,
    Matern,
    Periodic,
    Polynomial,
    ScaledKernel,
    UserKernel,
    WorkingNorm,
    base_kernels,
)
from shapedsl.storage.fields import Field
from shapedsl.storage.formula_codec import read_formula, write_formula

_TYPES = {
    Gaussian: "gaussian",
    Matern: "matern",
    Periodic: "periodic",
    Linear: "linear",
    Polynomial: "polynomial",
    UserKernel: "user",
    LinearSystem: "system",
    KernelSum: "sum",
    KernelProduct: "product",
    ScaledKernel: "scaled",
}
_MAX_DEGREE = 100
_MOST_CHOSEN_PARTS = 16
# A setting such as exp(0.3) may round differently on the machine that loads the fit.
_SAME_SETTING = 1e-12


def write_kernel(kernel: Kernel) -> dict[str, object]:
    """A setting that is still to be chosen is None."""
    tree: dict[str, object] = {"type": _TYPES[type(kernel)]}
    if isinstance(kernel, KernelSum | KernelProduct):
        return tree | {"parts": [write_kernel(part) for part in kernel.parts]}
    if isinstance(kernel, ScaledKernel):
        return tree | {"factor": number(kernel.factor), "kernel": write_kernel(kernel.kernel)}
    tree["axes"] = list(kernel.axes)
    if isinstance(kernel, Gaussian | Matern | Periodic):
        tree["bandwidth"] = kernel.bandwidth and _write_settings(kernel.bandwidth)
    match kernel:
        case Matern():
            tree["nu"] = kernel.nu
        case Periodic():
            tree["period"] = _write_settings(kernel.period)
        case Polynomial():
            tree["degree"] = kernel.degree
        case LinearSystem():
            tree["states"], tree["controls"] = list(kernel.states), list(kernel.controls)
            tree["rates"] = [*map(_write_settings, kernel.rates)]
            tree["gains"] = [*map(_write_settings, kernel.gains)]
            tree["interval"] = _write_settings((kernel.start, kernel.end))
            tree["drift"] = kernel.drift
            norm = kernel.working_norm
            tree["working_norm"] = norm and {
                "feedback": [*map(list, norm.feedback)],
                "start_spreads": list(norm.start_spreads),
                "control_spreads": list(norm.control_spreads),
            }
        case UserKernel():
            tree["name"] = kernel.name
            tree["body"] = write_formula(kernel.body)
            tree["settings"] = {name: number(value) for name, value in kernel.settings}
    return tree


def read_kernel(field: Field, arity: int, most_parts: int) -> Kernel:
    kind = field["type"].choice(_TYPES.values())
    if kind in ("sum", "product"):
        parts = tuple(
            read_kernel(part, arity, most_parts)
            for part in field["parts"].at_most(most_parts).items()
        )
        if not parts:
            raise field["parts"].fault("is empty")
        return KernelSum(parts) if kind == "sum" else KernelProduct(parts)
    if kind == "scaled":
        factor = Number(field["factor"].positive())
        return ScaledKernel(factor, read_kernel(field["kernel"], arity, most_parts))
    axes = tuple(axis.whole(0, arity - 1) for axis in field["axes"].items())
    if not axes or len(set(axes)) < len(axes):
        raise field["axes"].fault("must name one or more arguments, each once")
    match kind:
        case "linear":
            return Linear(axes)
        case "polynomial":
            return Polynomial(axes, field["degree"].whole(0, _MAX_DEGREE))
        case "system":
            return _read_system(field, axes)
        case "user":
            settings = field["settings"].entries()
            values = tuple((name, Number(value.number())) for name, value in settings.items())
            return UserKernel(axes, field["name"].text(), read_formula(field["body"]), values)
    bandwidth = _read_settings(field["bandwidth"], len(axes))
    if kind == "gaussian":
        return Gaussian(axes, bandwidth)
    if kind == "periodic":
        return Periodic(axes, bandwidth, _read_settings(field["period"], len(axes)))
    nu = field["nu"].positive()
    if nu % 1 != 0.5 or nu > _MAX_DEGREE:
        raise field["nu"].fault(f"must be a half-integer below {_MAX_DEGREE}")
    return Matern(axes, bandwidth, nu)


def _read_system(field: Field, axes: tuple[int, ...]) -> LinearSystem:
    states, controls = (
        tuple(name.text() for name in field[key].items()) for key in ("states", "controls")
    )
    rates, gains = (
        tuple(tuple(map(Number, row)) for row in field[key].matrix(len(states), count).tolist())
        for key, count in (("rates", len(states)), ("gains", len(controls)))
    )
    start, end = map(Number, field["interval"].vector(2).tolist())
    drift = field["drift"].choice((False, True))
    norm = field["working_norm"].optional(lambda own: _read_norm(own, len(states), len(controls)))
    return LinearSystem(states, controls, rates, gains, start, end, drift, axes, norm)


def _read_norm(field: Field, states: int, controls: int) -> WorkingNorm:
    feedback = (tuple(row.vector(states).tolist()) for row in field["feedback"].items(controls))
    start_spreads, control_spreads = (
        tuple(item.positive() for item in field[key].items(count))
        for key, count in (("start_spreads", states), ("control_spreads", controls))
    )
    return WorkingNorm(tuple(feedback), start_spreads, control_spreads)


def completes(fitted: Kernel, written: Kernel | None) -> bool:
    """Whether `fitted` is the kernel that the model wrote, with only its blanks filled in."""
    if written is None:
        bases = list(base_kernels(fitted))
        is_built_in = not any(isinstance(base, UserKernel | LinearSystem) for base in bases)
        return is_built_in and len(bases) <= _MOST_CHOSEN_PARTS
    return _agrees(write_kernel(fitted), write_kernel(written))


def _agrees(fitted: object, written: object) -> bool:
    if isinstance(fitted, dict) and isinstance(written, dict):
        return fitted.keys() == written.keys() and all(
            _agrees(fitted[key], written[key]) for key in written
        )
    if isinstance(fitted, list) and isinstance(written, list):
        return len(fitted) == len(written) and all(map(_agrees, fitted, written))
    if isinstance(fitted, float) and isinstance(written, float):
        return math.isclose(fitted, written, rel_tol=_SAME_SETTING)
    return written is None or fitted == written


def _write_settings(settings: Sequence[Formula]) -> list[float]:
    return [float(number(setting)) for setting in settings]


def _read_settings(field: Field, count: int) -> tuple[Formula, ...]:
    return tuple(Number(item.positive()) for item in field.items(count))
