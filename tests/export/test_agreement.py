"""Every target gives what `predict` gives. All data are simulated."""

from dataclasses import replace

import numpy as np
import pytest

import shapedsl
from shapedsl.export import evaluator, export
from shapedsl.fits import Fit
from tests.export.targets import DATA, TARGETS, assert_same, run, scattered
from tests.fits.handmade import handmade

pytestmark = pytest.mark.filterwarnings("ignore::shapedsl.ShapeWarning")

# The centres themselves, points close to them, points beyond the data, and missing cells.
NEW = {
    "x": np.r_[DATA["x"][:6], DATA["x"][:2] + 1e-7, 0.01, 5.0, 1.1, np.nan, 1.0, 2.0, 2.0],
    "z": np.r_[DATA["z"][:6], DATA["z"][:2], 3.0, 0.01, 1.3, 1.0, np.nan, 1.0, 1.0],
    "kind": ["a", "b", "c"] * 4 + ["a", "", "c"],
    "size": [2.5, 10.0] * 7 + [np.nan],
}
BOTH = "fit y ~ f(x, z)"
SLOPES = [(1, 0), (0, 1)]
MODELS = {
    "gaussian": (f"function f(x, z) kernel gaussian((1, 0.5))\n{BOTH}", [*SLOPES, (2, 1)]),
    "matern in a plane": (
        "function f(x, z) kernel matern(2.5, (1, 2))\n"
        "fit y ~ f(x, z) + diff(f, x, z)(x, z) + z * diff(f, x, x)(x, z)",
        [*SLOPES, (2, 0), (1, 1)],
    ),
    "matern on a line": (
        "function f(x) kernel matern(1.5, 1)\nfit y ~ f(x) + df(x) - 2 * f(1) + mean(f(z))",
        [(1,)],
    ),
    "sums and products": (
        "function f(x, z) kernel 2 * periodic(1.5, 1, of = x) * laplace(1, of = z)"
        f" + polynomial(3) * gaussian(2, of = x) + linear(of = z)\n{BOTH}",
        [(1, 0)],
    ),
    "a user's profile": (
        "kernel k(a, b) = (1 + dist(a, b)) * exp(-dist(a, b)) + 1 / (1 + dist(a, b)^2)^1.5\n"
        "function f(x, z) kernel k\nfit y ~ diff(f, x)(x, z)",
        SLOPES,
    ),
    "a profile whose quotient cancels": (
        "kernel k(a, b) = 2 * exp(-dist(a, b)) - exp(-2 * dist(a, b))\n"
        "function f(x, z) kernel k\nfit y ~ diff(f, z)(x, z)",
        SLOPES,
    ),
    "a user's spline": (
        "kernel k(a, b) = min(a, b)^2 * (3 * max(a, b) - min(a, b)) / 6\n"
        "function f(x) kernel k\nfit y ~ f(x) + df(z)",
        [(1,)],
    ),
    "families and several fits": (
        "function q[tau in {0.1, 0.9}](x)\nvariable b\n"
        "fit y ~ q[tau](x) loss pinball(tau)\nfit x ~ b * tanh(z) + cos(z)^3 + min(sqrt(z), 1)",
        [(2,)],
    ),
    "terms and a log link": (
        "fit y ~ f(log(x)) + linear(z) + factor(kind) + factor(size) + log(z) loss poisson",
        [],
    ),
    "groups and a logit": (
        "function g[k in kind](x)\nvariable b[s in size]\n"
        "fit y ~ g[kind](x) + b[size] * z loss logistic",
        [(1,)],
    ),
    "density": ("fit density p(x, z) on [0, 3] * [0, 2] where x + z <= 4.99", []),
    "no fit": ("function f(x) kernel gaussian(1)\nfunction g(z) kernel laplace(2)", []),
    "factors near one": ("fit y ~ 1.00000001 * f(x) + 1e-60 * exp(40 * z)", []),
    "linear continuation": ("fit y ~ f(x) + df(x) + d2f(x)\nextrapolate linear", [(1,)]),
    "constant continuation": ("fit y ~ f(x) + df(x)\nextrapolate constant", []),
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", MODELS)
def test_a_model_agrees(name, target, tmp_path):
    text, orders = MODELS[name]
    fit = scattered(text, DATA, orders)
    assert_same(run(target, fit, NEW, tmp_path), fit.predict(NEW), 1e-12)


@pytest.mark.parametrize("target", TARGETS)
def test_a_closed_form(target, tmp_path):
    fit = handmade("variable b\nfit y ~ f(x) + b * z")
    x, z = np.array([0.0, 1.5, 1e300]), np.array([1.0, -2.0, 0.5])
    found = run(target, fit, {"x": x, "z": z}, tmp_path)
    assert_same(found, np.array([1, np.exp(-1.125), 0]) + 10 * z, 1e-15)


@pytest.mark.parametrize("target", TARGETS)
def test_shifted_inputs_lose_nothing(target, tmp_path):
    data, new = ({**d, "x": d["x"] + 1e9, "z": d["z"] + 1e9} for d in (DATA, NEW))
    text = f"function f(x, z) kernel gaussian(0.7) + matern(1.5, 0.3) * periodic(1.1, 1)\n{BOTH}"
    fit = scattered(text, data, SLOPES, shift=1e9)
    assert_same(run(target, fit, new, tmp_path), fit.predict(new), 1e-12)


@pytest.fixture(scope="module")
def oscillator():
    return shapedsl.parse(
        "trajectory x(t), v(t) on [1, 4] control u(t)\ndynamics x' == v, v' == -9 * x - v + u + 1\n"
        "minimize integral(u^2, [1, 4])\nx(1) == 0; v(1) == 1; x(2) == 1; x(4) == 0"
    ).solve()


@pytest.mark.parametrize("target", TARGETS)
def test_a_trajectory_agrees(oscillator, target, tmp_path):
    times = {"t": np.r_[np.linspace(1, 4, 31), 4 + 1e-12, 0.5, 4.1, np.nan]}
    assert_same(run(target, oscillator, times, tmp_path), oscillator.predict(times), 1e-11)


def test_a_bounded_control_agrees(tmp_path):
    fit = shapedsl.parse(
        "trajectory x(t), v(t) on [0, 4] control u(t)\ndynamics x' == v, v' == u - x\n"
        "maximize x(4)\nx(0) == 0; v(0) == 0; -1 <= u <= 1"
    ).solve()
    times = {"t": np.linspace(0, 4, 257)}
    assert_same(run("python", fit, times, tmp_path), fit.predict(times), 1e-11)


def test_a_trajectory_too_stiff_for_pieces_is_refused_by_name():
    text = "trajectory x(t) on [0, 1] control u(t)\ndynamics x' == -1e5 * x + u"
    with pytest.raises(shapedsl.ModelError, match=r"E690.*`x`.*20,000"):
        export(handmade(text, {})._record, "python")


def cancelling(size):
    """A second difference of bumps, which is of order one whatever the coefficients' size."""
    record = handmade("fit y ~ f(x)")._record
    ((member, plain),) = record.estimate.functions.items()
    expansion = replace(
        plain,
        centres=1.5 + np.array([[-1.0], [0.0], [1.0]]) / np.sqrt(size),
        orders=np.zeros((3, 1), np.int64),
        coefficients=size * np.array([1.0, -2.0, 1.0]),
    )
    return Fit(replace(record, estimate=replace(record.estimate, functions={member: expansion})))


def test_the_check_reports_what_cancellation_costs(tmp_path):
    run("c", cancelling(1e3), NEW, tmp_path)
    mild, severe = (export(cancelling(size)._record, "c") for size in (1e3, 1e9))
    assert mild.difference < 1e-9 < severe.difference < 1e-5
    assert not mild.warnings
    assert [warning.code for warning in severe.warnings] == ["W690"]
    with pytest.raises(shapedsl.SolveError, match="E691"):
        export(cancelling(1e15)._record, "c")


@pytest.fixture(scope="module")
def chosen(tmp_path_factory):
    """Solved with nothing tuned by hand, saved and loaded."""
    rng = np.random.default_rng(0)
    x, z, kind = *rng.uniform(0.2, 3, (2, 150)), np.resize(["a", "b", "c"], 150)
    y = rng.poisson(np.exp(1 + np.tanh(3 * x - 4) + np.sqrt(z) + (kind == "b")))
    text = "fit y ~ f(x) + g(log(z)) + factor(kind) loss poisson; f increasing; extrapolate linear"
    path = tmp_path_factory.mktemp("chosen") / "counts.fit"
    shapedsl.parse(text).solve({"x": x, "z": z, "kind": kind, "y": y}).save(path)
    return shapedsl.load_fit(path)


@pytest.mark.parametrize("target", TARGETS)
def test_an_automatic_additive_fit_agrees(chosen, target, tmp_path):
    assert_same(run(target, chosen, NEW, tmp_path), chosen.predict(NEW), 1e-9)


@pytest.mark.parametrize("term", ["f(x); f(7) <= 9", "f(log(x))"])
def test_the_check_looks_past_the_joints(term, monkeypatch):
    record = scattered(f"fit y ~ {term}; extrapolate linear", DATA)._record
    assert export(record, "python").difference < 1e-12
    whole = evaluator.function_value
    monkeypatch.setattr(
        evaluator,
        "function_value",
        lambda own, *rest: whole(replace(own, continuation=None), *rest),
    )
    with pytest.raises(shapedsl.SolveError, match="E691"):
        export(record, "python")
