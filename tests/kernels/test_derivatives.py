import math

import mpmath
import numpy as np
import pytest

from shapedsl.kernels import kernel_function
from shapedsl.kernels.derivation import _DifferentialRing
from shapedsl.model import kernels as k
from shapedsl.model.fitted import Expansion
from shapedsl.model.formulas import ONE, Argument, Number
from shapedsl.spaces import evaluate_expansion
from tests.enclosures.notation import exp, least
from tests.kernels.cases import (
    CASES,
    a,
    b,
    dist,
    gaussian,
    matern,
    numbers,
    random_orders,
    true_derivative,
    user,
)


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_high_precision_on_and_near_the_diagonal(name):
    case, random = CASES[name], np.random.default_rng(4)
    function = kernel_function(case.kernel, case.arity)
    for total in range(min(case.continuous + 1, 6) + 1):
        alpha, beta = random_orders(random, case.arity, total)
        x, direction = random.uniform(0.2, 1, (2, case.arity))
        distances = [0, 1e-12, 1e-9, 1e-3, -0.2, 1][total > case.continuous :]
        others = x + np.outer(distances, direction)
        expected = [true_derivative(case, alpha, x, beta, y) for y in others]
        tolerance = 1e-12 * max(1.0, *np.abs(expected))
        assert function.evaluate(alpha, x, beta, others) == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("name", ["gaussian-1", "periodic-1", "cauchy-1", "matern-2.5-1"])
def test_high_orders_in_one_axis(name):
    case, others = CASES[name], [[0.31], [1.0], [-2.5]]
    expected = [true_derivative(case, (24,), [0.3], (0,), y) for y in others]
    found = kernel_function(case.kernel, 1).evaluate((12,), [0.3], (12,), others)
    assert found == pytest.approx(expected, abs=1e-10 * np.abs(expected).max())


def test_branches_past_the_smoothness():
    laplace = kernel_function(k.Matern((0,), numbers(1), 0.5), 1)
    assert laplace.evaluate((1,), [0.0], (0,), [0.0]) == 0
    assert laplace.evaluate((3,), [0.0], (0,), [0.0], side=[[1.0], [-1.0]]).tolist() == [-1, 1]
    assert laplace.evaluate((1,), [-1.0], (0,), [0.0], side=[1.0]) == pytest.approx(-math.e)
    assert laplace.evaluate((0,), [-1.0], (0,), [0.0], side=[1.0]) == pytest.approx(1 / math.e)


def test_a_product_takes_the_mean_of_whole_branches():
    squared = kernel_function(k.KernelProduct((k.Matern((0,), numbers(1), 0.5),) * 2), 1)
    assert squared.evaluate((2,), [0.0], (0,), [0.0]) == pytest.approx(4)


@pytest.mark.parametrize(
    "kernel",
    [
        gaussian(1),
        matern(2.5, 1),
        CASES["periodic-1"].kernel,
        user(exp(-((a / 0.3 - b / 0.3) ** 2))),
        user(exp(-(a**2 - 2 * a * b + b**2))),
    ],
)
def test_a_large_shift_changes_nothing(kernel):
    function, x = kernel_function(kernel, 1), np.arange(8.0)[:, None] / 8
    assert function.is_stationary
    shifted = function.evaluate((2,), x + 1e9, (1,), [1e9])
    assert np.array_equal(shifted, function.evaluate((2,), x, (1,), [0.0]))


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_a_users_kernel_in_extreme_units(scale):
    function = kernel_function(user(1 / (1 + dist**2 / scale**2)), 1)
    found = function.evaluate((10,), [0.0], (10,), [0.0])
    assert found * scale**20 == pytest.approx(math.factorial(20), rel=1e-12)
    assert 0.3 < function.length_scales[0] / scale < 1.5


def test_far_points_give_zero():
    for kernel in (gaussian(1), matern(3.5, 1)):
        assert kernel_function(kernel, 1).evaluate((12,), [1e200], (12,), [0.0]) == 0


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name].continuous < 9])
def test_admits_half_the_continuous_orders(name):
    case = CASES[name]
    function, others = kernel_function(case.kernel, case.arity), (0,) * (case.arity - 1)
    assert function.is_rough
    assert function.admits((case.continuous // 2, *others))
    assert not function.admits((case.continuous // 2 + 1, *others))


def test_smoothness_is_shared_by_a_radial_kernels_axes_only():
    assert not kernel_function(matern(1.5, 2), 2).admits((1, 1))
    tensor = k.KernelProduct((matern(1.5, 1), k.Matern((1,), numbers(1), 1.5)))
    assert kernel_function(tensor, 3).admits((1, 1, 9))


def test_a_slow_rough_part_is_not_hidden_by_a_fast_smooth_one():
    fast = dist / 1e-7
    body = (1 + fast + fast**2 / 3) * exp(-fast) + (1 + dist) * exp(-dist)
    function = kernel_function(user(body), 1)
    assert function.admits((1,))
    assert not function.admits((2,))


def test_length_scales():
    kernel = k.KernelSum((gaussian(2), k.Matern((1,), numbers(0.1), 1.5), k.Linear((2,))))
    assert kernel_function(kernel, 4).length_scales.tolist() == [0.7, 0.1, np.inf, np.inf]
    assert kernel_function(user(least(a, b)), 1).length_scales.tolist() == [np.inf]


def test_a_new_bandwidth_needs_no_new_derivation(monkeypatch):
    def use(width):
        widths = numbers(width)
        parts = (k.Gaussian((0,), widths), k.Matern((0,), widths, 2.5))
        kernel = k.KernelSum((*parts, k.Periodic((0,), widths, widths)))
        return kernel_function(kernel, 1).evaluate((2,), [0.0], (2,), [0.1])

    before = use(1.0)
    monkeypatch.delattr(_DifferentialRing, "differentiate")
    assert use(1.234) != before


def test_an_expansion_with_its_trend_across_several_blocks():
    case, random = CASES["gaussian-2"], np.random.default_rng(5)
    centres, orders = random.random((4, 2)), np.array([[0, 0], [1, 0], [0, 0], [0, 2]])
    weights, slopes, origin = random.normal(size=4), np.array([2.0, -3.0]), np.array([0.5, 0.25])
    expansion = Expansion(case.kernel, centres, orders, weights, 7.0, slopes, origin)
    points = random.random((40_000, 2))
    for row in (0, -1):
        x = points[row]
        for order, trend in {(0, 0): 7 + (x - origin) @ slopes, (0, 1): -3, (1, 1): 0}.items():
            terms = zip(orders.tolist(), centres, strict=True)
            expected = weights @ [true_derivative(case, order, x, beta, y) for beta, y in terms]
            found = evaluate_expansion(expansion, points, order)[row]
            assert found == pytest.approx(expected + trend, abs=1e-12)


def test_an_expansion_with_no_terms_is_its_trend():
    none = np.empty((0, 1))
    line = Expansion(gaussian(1), none, none.astype(int), none[:, 0], 1.0, np.ones(1), np.zeros(1))
    assert evaluate_expansion(line, [[2.0]]).tolist() == [3]
    assert evaluate_expansion(line, none).shape == (0,)


def test_the_symbolic_form_of_an_operator_kernel():
    operator = [(Argument("x"), (1,)), (Number(-1.0), (0,))]
    text, _ = kernel_function(k.Polynomial((0,), 1), 1).symbolic(operator, operator, ["x"])
    assert text == "1"
    standard = kernel_function(k.Gaussian((0,), numbers(1)), 1)
    text, latex = standard.symbolic([(ONE, (0,))], [(ONE, (1,))], ["a_b%"])
    assert text == "(a_b% - a_b%')*exp(-(a_b% - a_b%')^2/2)"
    assert r"\mathit{a\_b\%}" in latex


@pytest.mark.parametrize("name", CASES)
def test_every_kernel_can_be_shown(name):
    case = CASES[name]
    slope = [(ONE, (1,) + (0,) * (case.arity - 1))]
    text, latex = kernel_function(case.kernel, case.arity).symbolic(
        slope, slope, "xzw"[: case.arity]
    )
    assert 0 < len(text) < 1500
    assert latex.count("{") == latex.count("}")


def test_matern_matches_its_bessel_form():
    nu, s = 6.5, math.sqrt(13) * 0.4 / 0.7
    expected = float(2 ** (1 - nu) / mpmath.gamma(nu) * s**nu * mpmath.besselk(nu, s))
    found = kernel_function(matern(nu, 1), 1).evaluate((0,), [0.4], (0,), [0.0])
    assert found == pytest.approx(expected, rel=1e-13)
