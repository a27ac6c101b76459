"""Models of kernel expansions and formulas, against high-precision values."""

import math

import mpmath as mp
import numpy as np
import pytest

from shapedsl.verify.arithmetic import Patches, Spans
from shapedsl.verify.arithmetic.formulas import formula_models
from shapedsl.verify.regions.cells import Cells
from shapedsl.verify.spaces.kernel.expansion import EnclosedExpansion
from tests import oracle
from tests.verify.cases import AXES, F, expansion, form, gaussian, matern
from tests.verify.random_cases import KERNELS, PLANAR_KERNELS

pytestmark = pytest.mark.usefixtures("arithmetic")


def value_at(models, cell, t):
    return sum(
        mp.mpf(c) * math.prod(mp.mpf(x) ** n for x, n in zip(t, index, strict=True))
        for index, c in np.ndenumerate(models.coefficients[cell])
    )


def assert_models_hold(models, cells, truth, random, unit=1.0):
    for cell in np.flatnonzero(np.isfinite(models.error)):
        lower, upper = cells.lower[cell], cells.upper[cell]
        for t in (random.choice([-1.0, 1.0], len(lower)), random.uniform(-1, 1, len(lower))):
            point = [
                a + (mp.mpf(b) - a) * (mp.mpf(s) + 1) / 2
                for a, b, s in zip(lower, upper, t, strict=True)
            ]
            assert (
                abs(value_at(models, cell, t) - truth(point)) <= models.error[cell] + 1e-25 * unit
            )


@pytest.mark.parametrize("name", KERNELS | PLANAR_KERNELS)
def test_models_of_expansions_hold_on_cells_of_any_size_and_place(name):
    """The cells are wide or narrow, and lie across, beside or away from the centres."""
    (kernel, smoothness), arity = (KERNELS | PLANAR_KERNELS)[name], 1 + (name in PLANAR_KERNELS)
    random = np.random.default_rng(5)
    centres, orders = random.random((3, arity)), np.zeros((3, arity))
    orders[0, -1] = smoothness // 2
    fitted = expansion(kernel, centres, [1, -2, 0.5], orders)
    widths = np.array([2, 0.3, 0.02, 1e-5, 0.1, 1e-3, 0.05])[:, None] * random.uniform(
        0.5, 1, arity
    )
    shares = np.array([0.1, 0.3, 0.8, 0.4, 0, -3, -4])[:, None]
    lower = centres[[0, 1, 0, 0, 2, 1, 2]] - shares * widths
    cells = Cells(lower, lower + widths)
    for count in {0, smoothness - smoothness // 2}:
        order = (count, 0)[:arity]
        patches = Patches(tuple(map(Spans.between, cells.lower.T, cells.upper.T)))
        models = EnclosedExpansion(F, fitted).models(patches, order, 1e-13)
        assert np.isfinite(models.error[2:]).all()
        # Even close beside a centre, a model must be far better than a range.
        assert models.error[5] < widths[5].max() / 100
        assert_models_hold(
            models, cells, lambda x, n=order: oracle.derivative(fitted, x, n), random
        )


@pytest.mark.parametrize(
    "text",
    [
        "exp(-x) * sin(5 * x) - cos(x * x)",
        "tanh(3 * x - 1) / (1 + x**2)",
        "log(x + 0.1) + sqrt(x) + x**2.5 + (x + 1)**-3",
        "(x + 1)**x + 2**x + x**100",
        "abs(x - 0.31) + min(x, 0.5) * max(x * x, 0.2)",
        "abs(-(x - 0.25)**2) + sqrt(1 - x**2) + sqrt(x - x**3 / 2)",
    ],
)
def test_models_of_formulas_hold(text):
    edges = np.array([0, 1e-9, 0.125, 0.375, 0.38, 0.6, 0.99, 1])[:, None]
    cells, left = Cells(edges[:-1], edges[1:]), form(constant=text)
    models = formula_models(left.constant, AXES[:1], [Spans.between(edges[:-1, 0], edges[1:, 0])])
    assert np.isfinite(models.error).all()
    assert models.error[3] < 1e-13

    def truth(point):
        return oracle.form_value(left, None, None, {AXES[0]: point[0]})

    assert_models_hold(models, cells, truth, np.random.default_rng(6))


def cancelling(kernel, arity, random):
    """Pairs of close centres with opposite weights, 10⁷ times the size of their sum."""
    centres = random.random((3, arity))
    orders = np.zeros((7, arity))
    orders[-1, 0] = 1
    centres = np.concatenate([centres, centres + 1e-7 * random.random((3, arity)), centres[:1] / 2])
    return expansion(kernel, centres, [1e7, -2e7, 3e7, -1e7, 2e7, -3e7, 0.3], orders)


@pytest.mark.parametrize("order", [(0, 0), (1, 1), (0, 2, 0)])
def test_gaussian_models_stay_sharp_under_cancellation(order):
    random, arity = np.random.default_rng(7), len(order)
    fitted = cancelling(gaussian(np.linspace(0.5, 0.8, arity)), arity, random)
    lower = random.random((2, arity))
    cells = Cells(lower, lower + np.array([[0.25], [1e-3]]))
    patches = Patches(tuple(map(Spans.between, cells.lower.T, cells.upper.T)))
    models = EnclosedExpansion(F, fitted).models(patches, order, 1e-12)
    assert (models.error < 1e-11).all()
    assert_models_hold(models, cells, lambda x: oracle.derivative(fitted, x, order), random)


@pytest.mark.parametrize(
    ("nu", "order", "highest"),
    [(0.5, (0, 0), 0), (1.5, (1, 0), 1), (2.5, (1, 1), 2), (3.5, (0, 2), 1), (2.5, (0, 1, 0), 1)],
)
@pytest.mark.parametrize("unit", [1.0, 1e-250])
def test_matern_models_hold_at_and_around_centres(nu, order, highest, unit):
    random, arity = np.random.default_rng(8), len(order)
    kernel = matern(nu, np.linspace(0.5, 0.8, arity), tuple(range(arity))[::-1])
    orders = np.zeros((2, arity))
    orders[1, 0] = highest
    fitted = expansion(kernel, [[0.5] * arity, [0.25] * arity], [unit, -unit], orders)
    middles = np.array([0.5, 0.25, 0.26, 0.6, 0.9, 400])[:, None] * np.ones(arity)
    radii = np.array([2**-4, 2**-12, 0.02, 0.04, 0.1, 1])[:, None]
    cells = Cells(middles - radii, middles + radii)
    patches = Patches(tuple(map(Spans.between, cells.lower.T, cells.upper.T)))
    models = EnclosedExpansion(F, fitted).models(patches, order, 1e-13 * unit)
    assert models.error[4] < 1e-4 * unit
    assert_models_hold(models, cells, lambda x: oracle.derivative(fitted, x, order), random, unit)
