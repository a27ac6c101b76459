"""Linear-quadratic control against closed forms, Riccati's equation and simulation."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import solve_continuous_are
from scipy.signal import lsim

import shapedsl
from tests.harness import outcome_of, solve

CART = "trajectory x(t), v(t) on [0, 1] control u(t)\ndynamics x' == v, v' == u\n"
REVERSAL = (
    f"param wall = 1\n{CART}minimize 0.5 * integral(u^2, [0, 1])\n"
    "x(0) == 0; v(0) == 1; x(1) == 0; v(1) == -1; x <= wall"
)
TIMES = np.linspace(0, 1, 201)


def simulated(rates, start):
    options = {"rtol": 1e-9, "atol": 1e-11, "max_step": 0.01, "t_eval": TIMES}
    return solve_ivp(rates, (0, 1), start, **options).y


@pytest.mark.parametrize(
    ("wall", "best"), [(1 / 9, 4), (0.03, 4 / 0.27), (0.2, 2 + 6 * 0.2**2), (0.3, 2)]
)
def test_bryson_and_denhams_problem_in_each_regime(wall, best):
    fit = solve(REVERSAL, params={"wall": wall})
    assert (fit.status, fit.certificate.proved) == ("optimal", True)
    assert (
        fit.lower_bound <= best * (1 + 1e-9) and best * (1 - 1e-9) <= fit.objective <= best * 1.001
    )
    assert fit["x"](np.linspace(0, 1, 100_001)).max() <= wall + 1e-10


def test_the_control_reproduces_the_states():
    fit = solve(REVERSAL, params={"wall": 1 / 9})
    x, v = simulated(lambda t, state: [state[1], float(fit["u"](t))], [0, 1])
    assert x == pytest.approx(fit["x"](TIMES), abs=1e-6)
    assert v == pytest.approx(fit["v"](TIMES), abs=1e-6)


@pytest.mark.parametrize("second_cost", [1, 5])
def test_running_and_terminal_costs_give_riccatis_value(second_cost):
    fit = solve(
        "trajectory x(t), v(t) on [0, 1] control u(t), w(t); dynamics x' == v + w, v' == u - x\n"
        f"minimize integral(3 * x^2 + u^2 + {second_cost} * w^2, [0, 1]) + 2 * v(1)^2\n"
        "x(0) == 1; v(0) == 0"
    )
    rates, steering = np.array([[0, 1], [-1, 0]]), np.diag([1 / second_cost, 1])

    def riccati(_, flat):
        value = flat.reshape(2, 2)
        return (
            rates.T @ value + value @ rates - value @ steering @ value + np.diag([3, 0])
        ).ravel()

    best = simulated(riccati, [0, 0, 0, 2])[0, -1]
    assert best * (1 - 1e-7) <= fit.objective <= best * 1.002


def test_a_landing_under_gravity_touches_the_ground_only_at_its_end():
    fit = solve(
        CART.replace("== u", "== u - 10") + "minimize integral(u^2, [0, 1])\n"
        "x(0) == 1; v(0) == -2; x(1) == 0; v(1) == 0; x >= 0"
    )
    # The least effort is on the cubic through the ends, here (1 − t)², so u = 2 + 10.
    assert fit.certificate.proved
    assert fit.objective == pytest.approx(12**2, rel=1e-6)


def test_a_wall_behind_the_start_is_a_contradiction():
    with pytest.raises(shapedsl.InfeasibleError) as caught:
        solve(REVERSAL, params={"wall": -0.1})
    assert caught.value.cause == "contradiction" and len(caught.value.conflict) == 2


def test_balls_are_refused():
    with pytest.raises(shapedsl.ModelError, match="balls cannot tighten a trajectory"):
        solve(REVERSAL, tightening="ball")


def scalar(end, rate):
    return f"trajectory x(t) on [0, {end}] control u(t); dynamics x' == {rate}\n"


def cart(end, rate):
    return f"trajectory x(t), v(t) on [0, {end}] control u(t); dynamics x' == v, v' == {rate}\n"


def pendulum_value():
    """Ten seconds are long enough for the algebraic equation to hold to rounding."""
    value = solve_continuous_are(np.array([[0, 1], [20, 0]]), [[0], [1]], np.eye(2), 1)
    return 0.1**2 * value[0, 0]


PENDULUM = cart(10, "20 * x + u") + "minimize integral(x^2 + v^2 + u^2); x(0) == 0.1; v(0) == 0"
KNOWN_OPTIMA = {
    # exp(−t/2)·x decays at the rate 1/2, and p² + p = 1 is its algebraic Riccati equation.
    "discounted": (
        scalar(40, "u") + "minimize integral(exp(-t) * (x^2 + u^2)); x(0) == 1",
        (np.sqrt(5) - 1) / 2,
    ),
    # The best u is the target plus a constant.
    "shifted": (
        scalar(1, "u") + "minimize integral((u - sin(4 * t))^2); x(0) == 0; x(1) == 1",
        (1 - (1 - np.cos(4)) / 4) ** 2,
    ),
    # With u = a + exp(t)·c, the cost is (1 − a)²/∫exp(t) + a².
    "shifted by a variable": (
        scalar(1, "u") + "variable a; minimize integral(exp(-t) * (u - a)^2) + a^2\n"
        "x(0) == 0; x(1) == 1",
        1 / np.e,
    ),
    # By Cauchy and Schwarz, (∫u)² ≤ ∫exp(t)u² · ∫exp(−t).
    "budgeted": (
        scalar(1, "u") + "minimize -x(1); x(0) == 0; integral(exp(t) * u^2) <= 1",
        -np.sqrt(1 - 1 / np.e),
    ),
    # The best u is the target, shrunk onto the ball.
    "of bounded norm": (
        scalar(1, "u") + "minimize integral((u - t)^2); x(0) == 0; norm(x) <= 0.3",
        (np.sqrt(1 / 3) - 0.3) ** 2,
    ),
    "cheap": (scalar(1, "u") + "minimize integral(x^2 + 1e-8 * u^2); x(0) == 1", 1e-4),
    "unstable": (scalar(60, "x + u") + "minimize integral(x^2 + u^2); x(0) == 1", 1 + np.sqrt(2)),
    "pendulum": (PENDULUM, pendulum_value()),
    # The Gramian gives 1/(1 − 2/k), up to terms in exp(−k).
    "stiff": (
        cart(1, "-500 * v + 500 * u") + "minimize integral(u^2)\n"
        "x(0) == 0; v(0) == 0; x(1) == 1; v(1) == 0",
        1 / (1 - 2 / 500),
    ),
    # Bryson and Denham's problem, with time in millionths and the control in thousands.
    "tiny": (
        cart(1e-6, "1e-3 * u") + "minimize 0.5 * integral(u^2)\n"
        "x(0) == 0; v(0) == 1; x(1e-6) == 0; v(1e-6) == -1; x <= 1e-6 / 9",
        4e12,
    ),
    "without a control": (
        "trajectory x(t) on [0, 1]; dynamics x' == -x; minimize -x(1); x(0) <= 1",
        -1 / np.e,
    ),
}


@pytest.mark.parametrize("name", KNOWN_OPTIMA)
def test_the_optimum_lies_between_the_bound_and_the_objective(name):
    text, best = KNOWN_OPTIMA[name]
    fit, rounding = solve(text), 1e-7 * abs(best)
    assert (fit.status, fit.certificate.proved, list(fit.warnings)) == ("optimal", True, [])
    assert outcome_of(fit).bound_scope == "rkhs"
    assert fit.lower_bound - rounding <= best <= fit.objective + rounding
    assert fit.objective - fit.lower_bound <= 1.001e-3 * abs(best)


def test_a_fed_back_solution_obeys_its_dynamics_after_saving(tmp_path):
    solve(PENDULUM).save(tmp_path / "pendulum.fit")
    fit = shapedsl.load_fit(tmp_path / "pendulum.fit")
    assert fit.verify().proved
    # The control is held at its middle value on each of 4,096 steps.
    times = np.linspace(0, 1.25, 4097)
    pendulum = [[0.0, 1], [20, 0]], [[0], [1]], [[1, 0]], [[0]]
    _, x, _ = lsim(pendulum, fit["u"](times + times[1] / 2), times, [0.1, 0], interp=False)
    assert x == pytest.approx(fit["x"](times), abs=1e-5)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (scalar(30, "x + u") + "minimize norm(x); x(0) == 1", "reads the trajectory's norm"),
        ("trajectory x(t) on [0, 200]; dynamics x' == x; minimize x(1)^2", "no control can hold"),
        (scalar(1, "-1e6 * x + u") + "minimize integral(u^2); x(0) == 1", "fastest time constant"),
    ],
)
def test_dynamics_beyond_reach_are_refused_with_their_cause(text, cause):
    with pytest.raises(shapedsl.ModelError, match=rf"E512.*{cause}"):
        solve(text)


@pytest.mark.parametrize(
    ("text", "best", "bound", "advice"),
    [
        # The best v is 1 throughout, which only ever faster controls approach.
        (CART + "minimize integral(v^2); x(0) == 0; v(0) == 0; x(1) == 1", 1, 0, "`u` has no"),
        (
            scalar(2, "u") + "minimize integral(u^2, [0, 1]) + integral(x^2) - 1; x(0) == 1",
            np.tanh(1) - 1,
            None,
            "at every time",
        ),
    ],
)
def test_a_free_control_leaves_no_bound_above_the_optimum(text, best, bound, advice):
    fit = solve(text)
    assert (fit.status, fit.lower_bound, fit.certificate.proved) == ("gap_missed", bound, True)
    assert fit.objective == pytest.approx(best, abs=0.01)
    (warning,) = fit.warnings
    assert advice in warning.suggestion


def test_an_unreachable_state_is_not_blamed_on_a_kernel():
    with pytest.raises(shapedsl.InfeasibleError, match="controls can do this") as caught:
        solve(
            "trajectory x(t), y(t) on [0, 1] control u(t); dynamics x' == u - x, y' == u - y\n"
            "minimize integral(u^2); x(0) == 0; y(0) == 0; x(1) == 1; y(1) == 2"
        )
    assert len(caught.value.conflict) == 4 and "bandwidth" not in str(caught.value)


MOVE = CART + "minimize integral(u^2); x(0) == {0}; v(0) == 0; x(1) == {0} + 1; v(1) == 0\n"
JERK = (
    "trajectory x(t), v(t), a(t) on [0, 1] control j(t); dynamics x' == v, v' == a, a' == j\n"
    "minimize integral(a^2 + 1e-6 * j^2); x(0) == 0; v(0) == 0; x(1) == 1; v(1) == 0\n"
)


@pytest.mark.parametrize(("start", "limit"), [(0, 1.1), (6.4e6, 1.2)])
def test_a_speed_limit_costs_its_closed_form(start, limit):
    """The speed is a parabola that reaches the limit at `rise`, and a mirror image to stop."""
    fit, rise = solve(MOVE.format(start) + f"v <= {limit}"), 1.5 * (limit - 1) / limit
    best = 8 * limit**2 / (3 * rise)
    assert fit.status == "optimal" and fit.lower_bound <= best <= fit.objective + 1e-7
    assert fit.objective <= 1.001 * best


def test_a_far_set_point_does_not_make_the_cost_count_as_zero():
    fit = solve(scalar(5, "u") + "minimize integral((x - 1e6)^2 + u^2); x(0) == 1e6 + 1")
    assert fit.lower_bound <= np.tanh(5) <= fit.objective <= 1.001 * np.tanh(5)


def test_a_saturated_acceleration_meets_the_gap():
    """With free jerk, a is ±A and then linear over a width w, where A(1/4 − w²/12) = 1."""
    fit, width = solve(JERK + "-4.5 <= a <= 4.5"), np.sqrt(3 - 12 / 4.5)
    assert fit.status == "optimal"
    assert fit.objective == pytest.approx(4.5**2 * (1 - 2 * width / 3), rel=1e-3)


@pytest.mark.parametrize(
    ("text", "count"), [(MOVE.format(0) + "v <= 0.9", 3), (JERK + "-3.9 <= a <= 3.9", 5)]
)
def test_limits_that_the_dynamics_cannot_meet_are_a_contradiction(text, count):
    """The mean speed is 1, and full thrust then full braking needs an acceleration of 4."""
    with pytest.raises(shapedsl.InfeasibleError, match="E520") as caught:
        solve(text)
    assert len(caught.value.conflict) == count
