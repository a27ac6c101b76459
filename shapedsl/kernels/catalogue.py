"""The tree of leaves for each kernel of the language. Settings never enter a derivation."""

import math

from shapedsl.kernels.families import GAUSSIAN_REACH, MATERN_REACH, GaussianFamily, MaternFamily
from shapedsl.kernels.nodes import Constant, Node, Product, RadialLeaf, SmoothLeaf, Sum, product
from shapedsl.kernels.polynomials import SHARPNESS
from shapedsl.model.formulas import number
from shapedsl.model.kernels import (
    Gaussian,
    Kernel,
    KernelProduct,
    KernelSum,
    Linear,
    Matern,
    Periodic,
    Polynomial,
    ScaledKernel,
    UserKernel,
)


def build(kernel: Kernel) -> Node:
    """SymPy is imported only for the leaves that need it."""
    match kernel:
        case KernelSum(parts):
            return Sum(tuple(map(build, parts)))
        case KernelProduct(parts):
            return product(map(build, parts))
        case ScaledKernel(factor, inner):
            return Product(Constant(number(factor)), build(inner))
        case UserKernel():
            from shapedsl.kernels.splitting import split

            return split(kernel)
        case Linear(axes) | Polynomial(axes):
            from shapedsl.kernels.derivation import dot_product

            degree = kernel.degree if isinstance(kernel, Polynomial) else None
            count = len(axes)
            return SmoothLeaf(dot_product(count, degree), axes, (1.0,) * count, (math.inf,) * count)
        case Gaussian(axes, tuple(bandwidth)):
            return product(
                SmoothLeaf(GaussianFamily(), (axis,), (width,), (width,), reach=GAUSSIAN_REACH)
                for axis, width in zip(axes, map(number, bandwidth), strict=True)
            )
        case Periodic(axes, tuple(bandwidth), period):
            settings = zip(axes, map(number, bandwidth), map(number, period), strict=True)
            return product(_periodic_leaf(*setting) for setting in settings)
        case Matern(axes, tuple(bandwidth), nu) if nu is not None:
            widths = tuple(map(number, bandwidth))
            scales = tuple(width / math.sqrt(2 * nu) for width in widths)
            return RadialLeaf(MaternFamily(int(nu)), axes, scales, widths, MATERN_REACH)
    raise TypeError(f"not a complete kernel: {kernel}")


def _periodic_leaf(axis: int, width: float, period: float) -> SmoothLeaf:
    from shapedsl.kernels.derivation import periodic

    length = period * min(width, 1.0) / math.tau
    settings = ((SHARPNESS, 2 / width / width),)
    return SmoothLeaf(periodic(), (axis,), (period / math.pi,), (length,), settings)
