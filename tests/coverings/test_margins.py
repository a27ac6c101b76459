"""Each η is an upper bound, is not much more than that, and shrinks at its stated rate."""

from math import factorial

import numpy as np
import pytest

from shapedsl.coverings.schemes import Ball, Hermite, Lobatto, choose_scheme
from shapedsl.coverings.tightening import tighten
from shapedsl.functionals.cells import Cells, lattice
from shapedsl.functionals.matrices import SCALAR
from shapedsl.functionals.rows import NormOf
from tests.coverings.attack import Inequality, Tightened

CAUCHY = "kernel cauchy(a, b, s) = 1 / (1 + dist(a, b)^2 / s^2)\n"
ARGUMENTS = ("x", "z", "v")
SMOOTH = [
    "gaussian({w})",
    "cauchy(s = 2 * {w})",
    "periodic(2.3, 4 * {w})",
    "polynomial(6)",
    "2 * gaussian({w}) + linear",
    "gaussian({w}) * polynomial(2)",
]
# With the highest order of derivative that each allows.
ROUGH = [("laplace({w})", 0), ("matern(1.5, {w})", 1), ("matern(2.5, {w}) + gaussian(0.5)", 2)]
COEFFICIENTS = ["1", "-1", "2.5", "{u}", "sin(5 * {u})", "exp(-{u})", "abs({u} - 0.5)", "{u}^3"]
BOUNDS = ["0", "0.3", "cos(7 * {u})", "sqrt({u})", "-sqrt({u})", "abs({u} - 0.4)", "1 / (1 + {u})"]
MOVES = ["{u}", "{u}", "1 - {u}", "2 * {u} - 0.3", "0.5 * {u}"]


def random_inequality(rng, kernel, axes, top_order):
    def pick(choices, name=None):
        return choices[rng.integers(len(choices))].format(u=name or rng.choice(names))

    names = ARGUMENTS[:axes]
    listed, terms = ", ".join(names), []
    for i in range(rng.integers(1, 4)):
        point = ", ".join(pick(MOVES, name) for name in names)
        term = f"{pick(['f', 'g']) if i else 'f'}({point})"
        along = rng.choice(names, rng.integers(top_order + 1))
        terms.append(f"diff({term}, {', '.join(along)})" if len(along) else term)
    left = " + ".join(f"({pick(COEFFICIENTS)}) * {term}" for term in terms)
    kernel, trends = (
        kernel.format(w=round(rng.uniform(0.25, 0.6), 2)),
        ["none", "constant", "linear"],
    )
    lines = [f"function f({listed}) kernel {kernel} trend {pick(trends)}"]
    if "g(" in left:
        lines.append(f"function g({listed}) kernel {kernel} trend {pick(trends)}")
    if rng.random() < 0.4:
        lines.append("variable b")
        left += f" + ({pick(COEFFICIENTS)}) * b"
    lines.append(f"{left} >= {pick(BOUNDS)} on [0, 1]^{axes}")
    return CAUCHY * ("cauchy" in kernel) + "\n".join(lines)


def assert_rows_lie_below_g(rng, text, scheme):
    inequality = Inequality(text)
    axes = len(inequality.piece.axes)
    fractions = lattice({1: 17, 2: 7, 3: 4}[axes], axes)
    for from_edge in (True, False):
        point = rng.uniform(0, 1e-3 if from_edge else 1, axes)
        low, high = inequality.smooth_stretch(point)
        if isinstance(scheme, Ball):
            low, high = inequality.piece.lower, inequality.piece.upper
        reach = rng.uniform(0.03, 0.3, axes)
        lower, upper = np.maximum(point - reach, low), np.minimum(point + reach, high)
        # Derivatives from the wrong side of a kink are no concern of this cell's.
        cell = Tightened(inequality, scheme, lower, upper, np.clip(fractions, 1e-6, 1 - 1e-6))
        worst = np.linalg.norm(cell.errors, axis=1).argmax()
        function, trend = cell.worst_function(worst), cell.worst_trend(worst)
        attacks = [0 * trend, 1e3 * function, 1e3 * trend, function + trend]
        for vector in (*attacks, rng.normal(size=len(trend))):
            blended, least, size = cell.room(vector)
            rounding = 1e-10 * (size + np.linalg.norm(vector))
            assert blended.min() >= -rounding, text
            assert least.min() >= -rounding, text


ONE_AXIS = [Ball(), Hermite(1), Hermite(2), Hermite(3), Hermite(4)]
SEVERAL_AXES = [Ball(), Lobatto(1), Lobatto(2), Lobatto(3)]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("scheme", ONE_AXIS, ids=repr)
def test_rows_lie_below_g_for_smooth_kernels_in_one_axis(scheme, seed):
    rng = np.random.default_rng([seed, ONE_AXIS.index(scheme)])
    assert_rows_lie_below_g(rng, random_inequality(rng, SMOOTH[seed], 1, 2), scheme)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("scheme", ONE_AXIS, ids=repr)
def test_rows_lie_below_g_for_rough_kernels_in_one_axis(scheme, seed):
    rng = np.random.default_rng([seed, ONE_AXIS.index(scheme), 1])
    kernel, top_order = ROUGH[seed % 3]
    assert_rows_lie_below_g(rng, random_inequality(rng, kernel, 1, top_order), scheme)


@pytest.mark.parametrize(
    ("axes", "kernel"),
    [(2, SMOOTH[0]), (2, SMOOTH[3]), (2, "gaussian((0.4, 0.9))"), (3, "gaussian(4 * {w})")],
)
@pytest.mark.parametrize("scheme", SEVERAL_AXES, ids=repr)
def test_rows_lie_below_g_in_several_axes(scheme, axes, kernel):
    rng = np.random.default_rng([axes, len(kernel), SEVERAL_AXES.index(scheme)])
    assert_rows_lie_below_g(rng, random_inequality(rng, kernel, axes, 1), scheme)


@pytest.mark.parametrize(
    ("nu", "scheme"), [(0.5, Ball()), (1.5, Ball()), (2.5, Lobatto(1)), (3.5, Lobatto(2))]
)
def test_rough_kernels_in_two_axes_get_the_order_that_they_allow(nu, scheme):
    rng = np.random.default_rng(int(nu))
    text = random_inequality(rng, f"matern({nu}, {{w}})", 2, 0)
    inequality = Inequality(text)
    assert choose_scheme(inequality.piece, inequality.spaces, {}) == scheme
    assert_rows_lie_below_g(rng, text, scheme)


def plain(kernel, left, axes=1):
    listed = ", ".join(ARGUMENTS[:axes])
    return Inequality(
        f"function f({listed}) kernel {kernel} trend none\n{left} >= 0 on [0, 1]^{axes}"
    )


def eta(inequality, scheme, width):
    axes = len(inequality.piece.axes)
    cell = Cells(np.full((1, axes), 0.41), np.full((1, axes), 0.41 + width))
    margins = tighten(inequality.piece, SCALAR, scheme, cell, inequality.spaces, {}).margins
    (found,) = (value for key, value in margins.items() if isinstance(key, NormOf))
    return float(found[0])


@pytest.mark.parametrize(
    ("scheme", "kernel", "left", "axes", "share"),
    [
        (Ball(), "gaussian(0.3)", "d2f - 3 * f", 1, 0.95),
        (Ball(), "gaussian(0.5)", "diff(f, x)", 2, 0.9),
        (Hermite(1), "gaussian(0.3)", "df", 1, 0.9),
        (Hermite(2), "gaussian(0.3)", "d2f", 1, 0.9),
        (Hermite(3), "gaussian(0.3)", "f", 1, 0.9),
        (Hermite(2), "gaussian(0.3)", "(1 + x) * df - f", 1, 0.5),
        (Hermite(2), "matern(2.5, 0.3)", "d2f", 1, 0.5),
        (Lobatto(1), "gaussian(0.5)", "f", 2, 0.5),
        (Lobatto(2), "gaussian(0.5)", "diff(f, z)", 2, 0.1),
        (Lobatto(3), "gaussian(0.5)", "f", 2, 0.1),
    ],
    ids=str,
)
def test_some_function_uses_up_much_of_the_margin(scheme, kernel, left, axes, share):
    inequality = plain(kernel, left, axes)
    low, high = inequality.smooth_stretch(np.full(axes, 0.41))
    lower = np.maximum(low, 0.38)
    cell = Tightened(inequality, scheme, lower, np.minimum(high, lower + 0.1), lattice(9, axes))
    errors = np.linalg.norm(cell.errors, axis=1)
    worst = errors.argmax()
    left_over = cell.room(cell.worst_function(worst))[0][worst]
    assert share <= errors[worst] / (errors[worst] + left_over) <= 1


@pytest.mark.parametrize(
    ("scheme", "kernel", "left", "axes", "rate"),
    [
        (Ball(), "gaussian(0.3)", "df", 1, 1),
        (Ball(), "gaussian(0.3)", "sin(3 * x) * df + f", 1, 1),
        (Ball(), "polynomial(3)", "df", 1, 1),
        (Ball(), "gaussian(0.5)", "f", 2, 1),
        (Ball(), "matern(2.5, 0.3)", "df", 1, 1),
        (Ball(), "matern(2.5, 0.3)", "d2f", 1, 0.5),
        (Ball(), "laplace(0.3)", "f", 1, 0.5),
        (Ball(), "laplace(0.3)", "f", 2, 0.5),
        (Hermite(1), "gaussian(0.3)", "d2f", 1, 2),
        (Hermite(2), "periodic(1, 1)", "exp(x) * df", 1, 4),
        (Hermite(2), "laplace(0.3)", "f", 1, 4),
        (Hermite(2), "matern(2.5, 0.3)", "d2f", 1, 4),
        (Hermite(3), "gaussian(0.3)", "df - x * f", 1, 6),
        (Hermite(4), "matern(3.5, 0.3)", "d2f", 1, 8),
        (Lobatto(1), "matern(2.5, 0.5)", "f", 2, 2),
        (Lobatto(2), "gaussian(0.5)", "x * diff(f, z)", 2, 3),
        (Lobatto(3), "gaussian(1)", "diff(f, x)", 3, 4),
    ],
    ids=str,
)
def test_eta_shrinks_at_its_stated_rate(scheme, kernel, left, axes, rate):
    inequality = plain(kernel, left, axes)
    wide, narrow = (eta(inequality, scheme, width) for width in (4e-3, 1e-3))
    assert np.log(wide / narrow) / np.log(4) == pytest.approx(rate, abs=0.05)


@pytest.mark.parametrize("radius", [1e-3, 0.02, 0.15])
@pytest.mark.parametrize(
    ("kernel", "left", "axes", "covariance"),
    [
        ("gaussian(0.3)", "f", 1, lambda d: np.exp(-(d**2) / 0.18)),
        ("gaussian(0.3)", "df", 1, lambda d: (1 - d**2 / 0.09) * np.exp(-(d**2) / 0.18) / 0.09),
        ("laplace(0.2)", "f", 1, lambda d: np.exp(-d / 0.2)),
        ("matern(1.5, sqrt(3))", "df", 1, lambda d: (1 - d) * np.exp(-d)),
        ("gaussian(0.5)", "f", 2, lambda d: np.exp(-2 * d**2 / 0.5)),
    ],
)
def test_ball_eta_is_the_closed_form(kernel, left, axes, covariance, radius):
    """η² = 2(c(0) − c(δ)), where c is the covariance of Df and falls as far as the corner."""
    exact = np.sqrt(2 * (covariance(0) - covariance(radius)))
    found = eta(plain(kernel, left, axes), Ball(), 2 * radius)
    assert exact <= found <= exact * (1 + (1e-5 if axes == 1 else 2e-3))


def test_ball_eta_finds_a_maximum_inside_the_ball():
    """The slope's covariance is least at √3 bandwidths, well short of this radius."""
    exact = np.sqrt(2 * (1 + 2 * np.exp(-1.5))) / 0.05
    assert exact <= eta(plain("gaussian(0.05)", "df"), Ball(), 0.5) <= exact * 1.001


@pytest.mark.parametrize(("contact", "moment"), [(1, 3), (2, 105), (3, 10395)])
def test_hermite_eta_is_the_closed_form(contact, moment):
    """For a Gaussian, ‖∂ⁿk(x, ·)‖² is the normal's 2n-th moment over the bandwidth to the 2n."""
    constant = (factorial(contact) / factorial(2 * contact)) ** 2
    exact = constant * (0.1 / 0.3) ** (2 * contact) * np.sqrt(moment)
    assert exact <= eta(plain("gaussian(0.3)", "f"), Hermite(contact), 0.1) <= exact * (1 + 1e-6)


def test_a_difference_of_members_pays_for_the_norm_of_the_difference():
    inequality = Inequality(
        "function f[i in 1..2](x) kernel gaussian(0.3) trend none\nf[2] >= f[1] on [0, 1]"
    )
    half = np.random.default_rng(0).normal(size=inequality.spaces["f"].size)
    for scheme in (Ball(), Hermite(2)):
        cell = Tightened(inequality, scheme, [0.2], [0.6], lattice(3, 1))
        rows = inequality.iterate(np.concatenate([half, half])).values(cell.rows)
        assert rows == pytest.approx(0, abs=1e-9)
