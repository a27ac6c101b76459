import mpmath as mp
import numpy as np
import pytest
from scipy.integrate import solve_ivp

from shapedsl.enclosures import Interval
from shapedsl.model.fitted import Expansion
from shapedsl.model.formulas import Number
from shapedsl.model.kernels import LinearSystem
from shapedsl.spaces import evaluate_expansion
from shapedsl.spaces.control.kernel import trajectory_kernel

VALUE = (0, 0)
SYSTEMS = {
    "integrators": ([[0, 1], [0, 0]], [[0], [1]]),
    "oscillator": ([[0, 1], [-30, -0.5]], [[0], [2]]),
    "stiff": ([[-1e6, 1e6], [1, -2]], [[3], [1]]),
    "drift": ([[0.7, 1, 0], [0, -1, -9.8], [0, 0, 0]], [[1, 0], [0.5, 1], [0, 0]]),
}


def system(name, start=0.0, end=2.0):
    a, b = (tuple(tuple(Number(float(v)) for v in row) for row in m) for m in SYSTEMS[name])
    states, controls = tuple("xv1"[: len(a)]), tuple("uw"[: len(b[0])])
    return LinearSystem(states, controls, a, b, Number(start), Number(end), len(a) == 3)


def points(rng, count, outputs):
    """Times on a coarse grid, so that many coincide, and at the ends too."""
    return np.column_stack([rng.integers(0, 21, count) / 10, rng.integers(0, outputs, count)])


@pytest.mark.parametrize("name", ["oscillator", "stiff", "drift"])
def test_values_against_quadrature(name):
    function, (s, t) = trajectory_kernel(system(name)), (0.7, 1.9)
    with mp.workdps(25):
        a, b = map(mp.matrix, SYSTEMS[name])
        rates, vectors = mp.eig(a)
        inverse = vectors**-1

        def reach(time, state, inputs):
            """One row of exp(time·A)·inputs, as a function of the time."""
            modes = inverse * inputs
            return [
                sum(vectors[state, k] * mp.exp(time * r) * modes[k, c] for k, r in enumerate(rates))
                for c in range(inputs.cols)
            ]

        free = mp.fdot(reach(s, 0, mp.eye(a.rows)), reach(t, 1, mp.eye(a.rows)))
        breaks = [0, *([1e-5, 1e-4] if name == "stiff" else []), s]
        driven = mp.quad(
            lambda lag: mp.fdot(reach(lag, 0, b), reach(lag + (mp.mpf(t) - s), 1, b)),
            breaks,
            method="gauss-legendre",
            maxdegree=4,
        )
        expected = float(mp.re(free + driven))
    # Without extended precision, doubling leaves an error of |A|·t roundings.
    tolerance = max(1e-12, 1e7 * float(np.finfo(np.longdouble).eps))
    assert function.evaluate(VALUE, [s, 0], VALUE, [t, 1]) == pytest.approx(expected, rel=tolerance)
    assert function.evaluate(VALUE, [t, 1], VALUE, [s, 0]) == pytest.approx(expected, rel=tolerance)


def test_double_integrator_in_closed_form_far_from_zero():
    function, s, t = trajectory_kernel(system("integrators", 1e9, 1e9 + 2)), 0.5, 1.25

    def at(order, time, output=0, side=None):
        near = None if side is None else [1e9 + side, 0]
        return function.evaluate((order, 0), [1e9 + time, output], VALUE, [1e9 + t, 0], near)

    assert at(0, s) == pytest.approx(1 + s * t + s * s * t / 2 - s**3 / 6, rel=1e-15)
    assert [at(2, s), at(0, s, 2), at(3, s), at(4, s)] == [t - s, t - s, -1, 0]
    assert [at(3, t), at(3, t, side=0), at(3, t, side=2), at(2, 1.5, side=0)] == [0, -1, 0, -0.25]
    assert function.evaluate(VALUE, [1e9 + 2, 2], VALUE, [1e9 + 2, 1]) == 1
    assert function.length_scales.tolist() == [np.inf, np.inf]
    assert function.is_rough
    assert function.admits(VALUE)
    assert not function.admits((1, 0))


@pytest.mark.parametrize("name", ["oscillator", "drift"])
def test_simulating_the_control_gives_the_states_and_the_norm(name):
    a, b = map(np.array, SYSTEMS[name])
    centres, weights = np.array([[0, 1], [0.8, 0], [2, 1], [2, 0.0]]), np.array([1, -2, 0.5, 3])
    zeros = np.zeros(2)
    path = Expansion(system(name), centres, 0 * centres.astype(int), weights, 0.0, zeros, zeros)

    def outputs(time):
        return evaluate_expansion(path, [[time, i] for i in range(sum(b.shape))])

    def rates(time, state, last):
        control = outputs(min(time, last))[len(a) :]
        return [*(a @ state[:-1] + b @ control), control @ control]

    first = outputs(0.0)[: len(a)]
    state = [*first, first @ first]
    for span in ((0, 0.8), (0.8, 2)):
        last = (span[1] - 1e-14,)
        state = solve_ivp(rates, span, state, "DOP853", args=last, rtol=1e-8, atol=1e-9).y[:, -1]
        assert state[:-1] == pytest.approx(outputs(span[1])[: len(a)], rel=1e-6)
    assert state[-1] == pytest.approx(weights @ evaluate_expansion(path, centres), rel=1e-6)


@pytest.mark.parametrize("name", SYSTEMS)
def test_matrices_agree_with_pairs(name):
    rng, function = np.random.default_rng(0), trajectory_kernel(system(name))
    size, controls = np.shape(SYSTEMS[name][1])
    x, y = points(rng, 60, size + controls), points(rng, 14, size)
    orders, weights = [VALUE, (1, 0)], rng.normal(size=(14, 2))
    for side in (None, x + rng.choice([-0.01, 0, 0.01], x.shape)):
        near = None if side is None else side[:, None]
        expected = np.array([function.evaluate(o, x[:, None], VALUE, y, near) for o in orders])
        slack = 1e-13 * np.abs(SYSTEMS[name][0]).max() * np.abs(expected[0]).max()
        assert function.matrices(orders, x, VALUE, y, side) == pytest.approx(expected, abs=slack)
        combined = function.matrices(orders, x, VALUE, y, side, weights)
        assert combined == pytest.approx(expected @ weights, abs=10 * slack)


@pytest.mark.parametrize("name", SYSTEMS)
@pytest.mark.parametrize("order", [0, 1, 5])
def test_bounds_hold_and_tighten(name, order):
    rng, function = np.random.default_rng(1), trajectory_kernel(system(name))
    size, controls = np.shape(SYSTEMS[name][1])
    low, y = points(rng, 30, size + controls)[:, None] * [0.5, 1], points(rng, 6, size)
    for width in (0.95, 0.05, 1e-4):
        high = low + np.array([width, 0])
        bounds = function.enclose((order, 0), Interval(low, high), VALUE, Interval.point(y))
        inside = np.linspace(low, high, 21)[1:-1]
        values = function.evaluate((order, 0), inside, VALUE, y)
        assert ((bounds.lower <= values) & (values <= bounds.upper)).all()
    if name != "stiff":
        assert bounds.magnitude.max() <= 1.01 * np.abs(values).max()


@pytest.mark.parametrize("name", SYSTEMS)
def test_diagonal_bounds(name):
    function = trajectory_kernel(system(name))
    low = points(np.random.default_rng(2), 20, 2) * [0.5, 1]
    for width in (1.0, 1e-9):
        high = low + np.array([width, 0])
        bounds = function.enclose_diagonal(VALUE, VALUE, Interval(low, high))
        inside = np.linspace(low, high, 20)
        values = function.evaluate(VALUE, inside, VALUE, inside)
        assert ((bounds.lower <= values) & (values <= bounds.upper)).all()
    assert bounds.upper == pytest.approx(values[0], rel=0.01)
    assert np.isinf(function.enclose_diagonal((1, 0), (1, 0), Interval(low, high)).upper).all()


def test_what_has_no_meaning_is_refused():
    function = trajectory_kernel(system("integrators"))
    with pytest.raises(ValueError, match="two controls"):
        function.evaluate(VALUE, [0.5, 2], VALUE, [1, 2])
    with pytest.raises(ValueError, match="whole number below 3"):
        function.evaluate(VALUE, [0.5, 3], VALUE, [1, 0])
    with pytest.raises(ValueError, match="number of its output"):
        function.evaluate((0, 1), [0.5, 0], VALUE, [1, 0])
