import subprocess
import sys

import numpy as np
import pytest

from shapedsl.enclosures import Interval
from shapedsl.kernels import kernel_function
from shapedsl.model import kernels as k
from shapedsl.model.formulas import Number
from shapedsl.spaces.kernel.representers import Representers

WIDTHS = (Number(0.7), Number(1.3))
BELL, LINE = k.Gaussian((0, 1), WIDTHS), k.Matern((1,), WIDTHS[:1], 2.5)
KERNELS = {
    "gaussian": BELL,
    "one axis": LINE,
    "laplace": k.Matern((0,), WIDTHS[:1], 0.5),
    "radial": k.Matern((0, 1), WIDTHS, 2.5),
    "sum": k.KernelSum((BELL, k.ScaledKernel(Number(3.0), LINE))),
    "product": k.KernelProduct((BELL, LINE)),
}
ORDERS = [(0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 3)]


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("shift", [0, 1e9])
def test_matrices_lie_in_the_interval_bounds(name, shift):
    rng, function = np.random.default_rng(0), kernel_function(KERNELS[name], 2)
    y = shift + rng.random((7, 2))
    x = np.vstack([shift + 3 * rng.random((20, 2)), y + 1e-6, [[1e200, -1e200]]])
    found = function.matrices(ORDERS, x, (0, 1), y)
    assert not found[:, -1].any()
    for order, matrix in zip(ORDERS, found[:, :-1], strict=True):
        bounds = function.enclose(order, Interval.point(x[:-1, None]), (0, 1), Interval.point(y))
        assert ((bounds.lower <= matrix) & (matrix <= bounds.upper)).all()
        assert (bounds.upper - bounds.lower).max() <= 1e-11 * np.abs(matrix).max()


@pytest.mark.parametrize("name", ["one axis", "sum", "product"])
def test_sides_blocks_and_mixed_sections_agree_with_pairs(name):
    rng, function = np.random.default_rng(1), kernel_function(KERNELS[name], 2)
    x, y = rng.integers(0, 9, (700, 2)) / 8, rng.integers(0, 9, (40, 2)) / 8
    sections = Representers(y, np.array([[0, 0], [0, 1]] * 20))
    side, weights = x + rng.choice([-0.2, 0, 0.01], x.shape), rng.normal(size=40)
    orders = [(0, 5), (0, 6)]
    expected = np.empty((2, 700, 40))
    for i, j in np.ndindex(2, 2):
        expected[i, :, j::2] = function.evaluate(
            orders[i], x[:, None], (0, j), y[j::2], side[:, None]
        )
    slack = 1e-13 * np.abs(expected).max()
    assert np.abs(sections.derivatives(function, orders, x, side) - expected).max() < slack
    combined = sections.derivatives(function, orders, x, side, weights)
    assert np.abs(combined - expected @ weights).max() < 10 * slack


def test_gaussian_and_matern_kernels_load_no_sympy():
    script = (
        "import sys; from shapedsl.kernels import kernel_function;"
        "from shapedsl.model.kernels import *; from shapedsl.model.formulas import ONE;"
        "both = KernelProduct((Gaussian((0,), (ONE,)), Matern((0,), (ONE,), 2.5)));"
        "kernel_function(both, 1).evaluate([2], [0.0], [1], [1.0]); print('sympy' in sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stdout.strip() == "False"
