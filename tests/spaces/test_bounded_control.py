"""Bounds on controls, against closed forms from Pontryagin's principle."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import shapedsl
from shapedsl.model.options import Options
from shapedsl.refine.loop import refine
from shapedsl.refine.search import Search
from shapedsl.refine.workspace import Workspace
from shapedsl.solvers import Solver
from tests.harness import CHECKOUT, codes, problem_of, solve
from tests.spaces.test_control import cart, scalar

REST = "x(0) == 0; v(0) == 0\n"
MOVE = cart(1, "u") + REST + "x(1) == 1; v(1) == 0\n"
UNIT = "\n-1 <= u <= 1"
TWO = "trajectory x(t), y(t) on [0, 1] control a(t), b(t); x(0) == 0; y(0) == 0\n"


def ramp_width(limit):
    """u is ±limit and straight between, over a width w. The cart moves by limit·(1/4 − w²/12)."""
    return np.sqrt(3 - 12 / limit)


def least_effort(limit):
    return limit**2 * (1 - 2 * ramp_width(limit) / 3)


@pytest.fixture(scope="module")
def saturated():
    return shapedsl.load(CHECKOUT / "models" / "bounded_control.shape").solve()


def test_a_saturated_cart_reaches_its_closed_form(saturated):
    fit, best, width = saturated, least_effort(4.5), ramp_width(4.5)
    assert (fit.status, fit.certificate.proved, codes(fit)) == ("optimal", True, [])
    assert fit.lower_bound <= best <= fit.objective <= 1.001 * best

    t = np.linspace(0, 1, 10_001)
    # Full thrust, less a ramp from where it eases, plus one from where braking is full.
    eased, full = (np.maximum(t - (1 + side * width) / 2, 0) for side in (-1, 1))
    u = 4.5 - 9 / width * (eased - full)
    v = 4.5 * t - 9 / width * (eased**2 - full**2) / 2
    x = 4.5 * t**2 / 2 - 9 / width * (eased**3 - full**3) / 6
    assert fit["x"](t) == pytest.approx(x, abs=1e-3 * x.max())
    assert fit["v"](t) == pytest.approx(v, abs=1e-3 * v.max())
    assert np.linalg.norm(fit["u"](t) - u) <= 1e-3 * np.linalg.norm(u)
    assert np.abs(fit["u"](t)).max() <= 4.5


def test_a_saved_bounded_control_is_proved_again_and_predicts_the_same(saturated, tmp_path):
    saturated.save(tmp_path / "cart.fit")
    loaded, t = shapedsl.load_fit(tmp_path / "cart.fit"), np.linspace(0, 1, 33)
    assert loaded.verify().proved
    assert np.array_equal(loaded["u"](t), saturated["u"](t))
    assert "u <= limit binds at t = 0 to 0.1" in loaded.summary()


# Full thrust up to 0.55 and then full braking ends at a speed of 0.1.
BANG, FARTHEST = (
    cart(1, "u") + REST + "v(1) == 0.1; maximize x(1)",
    0.55**2 / 2 + 0.55 * 0.45 - 0.45**2 / 2,
)
# Thrust for a time s at each end moves the cart by 5s(1 − s).
FUEL = 5 * (1 - np.sqrt(0.2))
KNOWN_OPTIMA = {
    "bang-bang": (BANG + UNIT, FARTHEST),
    # u is the sign of sin(10 − t), and x(10) the integral of its size.
    "resonant": (cart(10, "u - x") + REST + "maximize x(10)" + UNIT, 7 - np.cos(10 - 3 * np.pi)),
    "of least peak": (MOVE + "variable peak; minimize peak; -peak <= u <= peak", 4),
    "of least fuel": (MOVE + "minimize integral(abs(u)); -5 <= u <= 5", FUEL),
    # x falls at full speed and then stays at zero.
    "singular": (scalar(2, "u") + "minimize integral(x^2); x(0) == 0.7" + UNIT, 0.7**3 / 3),
    # Speed up for 0.3, cruise, and brake for 0.3.
    "with a speed limit": (cart(1, "u") + REST + "v(1) == 0; maximize x(1); v <= 0.3" + UNIT, 0.21),
    # u = −1 until x = 1, which costs 26/3 + 2, and then u = −x, which costs 1.
    "long": (scalar(1000, "u") + "minimize integral(x^2 + u^2); x(0) == 3" + UNIT, 35 / 3),
    # x = 1 − exp(t)/2 until it is zero.
    "unstable": (
        scalar(30, "x + u") + "minimize integral(x^2); x(0) == 0.5" + UNIT,
        np.log(2) - 5 / 8,
    ),
    "running away": (scalar(16, "x + u") + "maximize x(16); x(0) == 0" + UNIT, np.expm1(16)),
    "with a drift": (
        MOVE.replace("== u", "== u - 10") + "minimize integral(u^2); 5.5 <= u <= 14.5",
        100 + least_effort(4.5),
    ),
    "tiny": (
        cart(1e-6, "1e-3 * u") + REST + "v(1e-6) == 0; maximize x(1e-6); -1e-5 <= u <= 1e-5",
        1e-8 * 1e-12 / 4,
    ),
    # b is worth 2·exp(t − 1), so it takes over from a for the last log 2.
    "shared by two": (
        TWO + "dynamics x' == a, y' == b - y; maximize x(1) + 2 * y(1)\n"
        "a nonnegative; b nonnegative; a + b <= 1",
        2 - np.log(2),
    ),
    # a rests on its bound, and b = 1/2 has none.
    "beside a charged one": (
        TWO + "dynamics x' == a, y' == b; minimize integral(b^2) - x(1) - y(1); -1 <= a <= 1",
        -1.25,
    ),
    "pinched at both ends": (
        scalar(1, "u") + "maximize x(1); x(0) == 0; 0 <= u <= sin(pi * t)",
        2 / np.pi,
    ),
    "by the state": (scalar(1, "u") + "maximize x(1); x(0) == 1; 0 <= u <= x", np.e),
    # Each stretch has a constant u.
    "for a while": (
        scalar(1, "u") + "minimize integral(u^2); x(0) == 0; x(1) == 1; u <= 0.5 on [0, 0.3]",
        0.3 * 0.5**2 + 0.85**2 / 0.7,
    ),
    "in turn": (
        scalar(1, "u") + "maximize x(1); x(0) == 0; u <= 0 on [0, 0.3]; u >= 0 on [0.3, 1]" + UNIT,
        0.7,
    ),
    # u is zero, and then rises straight for the last 0.6.
    "by a shape word": (
        cart(1, "u") + REST + "x(1) == 1; v(1) == 5; minimize integral(u^2); x convex",
        4 * 5**2 / (3 * 0.6),
    ),
    # u = 3t up to 1, then 1, then 3t − 1/2.
    "softened": (
        scalar(1, "u") + "minimize integral((u - 3 * t)^2); x(0) == 0; u <= 1 penalty 1",
        37 / 72,
    ),
    # Half of t, cut off at 1/4.
    "with a norm": (
        scalar(1, "u") + "minimize integral((u - t)^2) + norm(x)^2; x(0) == 0; u <= 0.25",
        3 / 16,
    ),
}


@pytest.mark.parametrize("name", KNOWN_OPTIMA)
def test_the_optimum_lies_between_the_bound_and_the_objective(name):
    text, best = KNOWN_OPTIMA[name]
    fit, rounding = solve(text), 1e-7 * abs(best)
    assert (fit.status, codes(fit)) == ("optimal", [])
    assert fit.certificate.proved or name == "softened"
    low, high = sorted([fit.lower_bound, fit.objective])
    assert low - rounding <= best <= high + rounding
    assert high - low <= 1.001e-3 * abs(best)


def test_a_cart_that_can_coast_needs_no_fuel():
    fit = solve(
        cart(1, "u") + "minimize integral(abs(u)); x(0) == 0; v(0) == 1; x(1) >= 0.5" + UNIT
    )
    assert fit.status == "optimal" and fit.objective == pytest.approx(0, abs=1e-7)
    assert [*fit.violations] == [check.name for check in fit.certificate.checks]


def test_a_high_price_gives_the_bounded_control():
    fit = solve(BANG + UNIT, method="penalty", multipliers=5)
    assert fit.status == "optimal" and fit.certificate.proved
    assert 0.999 * FARTHEST <= fit.objective <= FARTHEST <= fit.lower_bound


def test_the_control_of_an_unstable_system_reproduces_its_states():
    fit = solve(
        cart(10, "20 * x + u")
        + "minimize integral(x^2 + v^2 + u^2); x(0) == 0.1; v(0) == 0\n-2.5 <= u <= 2.5"
    )
    t, u = np.linspace(0, 1, 11), fit["u"]
    found = solve_ivp(
        lambda t, z: [z[1], 20 * z[0] + float(u(t))],
        (0, 1),
        [0.1, 0],
        t_eval=t,
        rtol=1e-7,
        atol=1e-9,
    )
    assert fit.status == "optimal" and u(0.05) == pytest.approx(-2.5)
    assert found.y[0] == pytest.approx(fit["x"](t), abs=1e-4)


def test_answers_read_a_bounded_control():
    fit = solve(BANG + UNIT + "\nask turn = argmax(v); ask least = min(u); ask net = integral(u)")
    found = [fit.answers[name].value for name in ("turn", "least", "net")]
    assert found == pytest.approx([0.55, -1, 0.1], abs=5e-3)


def test_a_fit_to_data_keeps_its_acceleration_within_bounds():
    """The data turn at once, and the fit may not."""
    time = np.linspace(0, 4, 41)
    fit = solve(cart(4, "u") + "fit y ~ x(time)" + UNIT, {"time": time, "y": np.abs(time - 2)})
    assert (fit.status, fit.certificate.proved) == ("optimal", True)
    assert np.diff(fit["x"](time), 2).max() / 0.1**2 == pytest.approx(1, abs=1e-5)


def test_a_short_turn_in_a_long_interval_does_not_count_as_zero():
    """The turn is over long before 30, so the interval's length changes nothing."""
    text = "minimize integral(x^2 + u^2); x(0) == 1; v(0) == 0; -0.3 <= u <= 0.3"
    short, long = (solve(cart(end, "u") + text) for end in (30, 1000))
    assert long.status == "optimal" and long.objective == pytest.approx(short.objective, rel=1e-3)


def test_a_peak_that_only_fast_switches_repay_is_not_taken_for_the_best():
    """A unit of peak gains the mean of |sin|, which is 2/π, but far less on the first mesh."""
    text = cart(1, "400 * u - 160000 * x") + REST + "variable peak in [0, 1]; -peak <= u <= peak\n"
    problem = problem_of(text + "minimize 0.5 * peak - x(1)")
    search = Search(Workspace(problem, Options(basis="representer")), Solver())  # It cannot grow.
    refine(search, "feasible")
    assert search.bounds.rkhs <= 0.5 - 2 / np.pi < search.bounds.basis


def test_a_control_that_is_free_on_one_side_has_no_bound_above_the_optimum():
    """The cart speeds up at 5 to the speed s of s − s²/10 = 1, and stops at once at the end."""
    fit, speed = solve(MOVE + "minimize integral(v^2); u <= 5", gap=0.03), 5 - np.sqrt(15)
    best = speed**2 * (1 - 2 * speed / 15)
    assert fit.status == "gap_missed" and fit.lower_bound <= best <= fit.objective
    assert "bound it on both sides" in fit.warnings[0].suggestion


@pytest.mark.parametrize(
    ("text", "code"),
    [
        # Full thrust and then full braking needs 4.
        (MOVE + "-3.9 <= u <= 3.9", "E520"),
        (MOVE.replace("== u", "== u - 10") + "0 <= u <= 9", "E520"),
        # The resonant optimum above is under 6.2.
        (cart(10, "u - x") + REST + "x(10) == 6.3" + UNIT, "E521"),
    ],
)
def test_a_bound_that_cannot_be_met_is_named(text, code):
    with pytest.raises(shapedsl.InfeasibleError, match=rf"(?s){code}.*<= u <="):
        solve(text + "\nminimize integral(u^2)")


def test_an_optimum_beyond_reach_is_not_called_unbounded():
    with pytest.raises(shapedsl.SolveError, match="or its optimum lies too far out"):
        solve(scalar(20, "x + u") + "maximize x(20); x(0) == 0; x(1) >= 0" + UNIT)
