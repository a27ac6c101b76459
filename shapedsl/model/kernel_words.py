"""The kernels that a model can name without declaring them."""

from collections.abc import Callable
from dataclasses import dataclass

from shapedsl.model.kernels import Gaussian, Kernel, Linear, Matern, Periodic, Polynomial, Spline


@dataclass(frozen=True)
class KernelEntry:
    """A built-in kernel.

    `about` is what an editor shows. `make` takes the axes, and the settings by name.
    A setting that is not `required` is None where the model leaves it to be chosen. Except for
    `nu` and `degree`, a setting has a positive formula for each axis.
    """

    about: str
    make: Callable[..., Kernel]
    settings: tuple[str, ...] = ()
    required: tuple[str, ...] = ()


KERNEL_WORDS = {
    "spline": KernelEntry(
        "Piecewise polynomials, with what is left out chosen from the data. The default.",
        Spline,
        ("degree", "knots", "prior"),
    ),
    "gaussian": KernelEntry(
        "exp(−r²/2), with r the distance in bandwidths.", Gaussian, ("bandwidth",)
    ),
    "laplace": KernelEntry(
        "exp(−r), with r the distance in bandwidths. Not differentiable.",
        lambda axes, bandwidth: Matern(axes, bandwidth, 0.5),
        ("bandwidth",),
    ),
    "matern": KernelEntry(
        "The Matérn kernel, for half-integer nu, with nu − ½ derivatives.",
        Matern,
        ("nu", "bandwidth"),
    ),
    "periodic": KernelEntry(
        "exp(−2 Σ sin²(π(aⱼ − bⱼ)/period)/bandwidth²).",
        Periodic,
        ("period", "bandwidth"),
        required=("period",),
    ),
    "linear": KernelEntry("a·b.", Linear),
    "polynomial": KernelEntry("(1 + a·b)^degree.", Polynomial, ("degree",), required=("degree",)),
}
