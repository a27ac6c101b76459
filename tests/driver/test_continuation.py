"""Continued fits of simulated data, checked by sampling and differences far outside it."""

import pickle
import warnings

import numpy as np
import pytest
from scipy import integrate, special

import shapedsl
from shapedsl.cli import main
from tests.harness import GAUSSIAN, codes, noisy, solve

FAR = np.concatenate([-np.logspace(4, -3, 80), np.linspace(0, 1, 101), 1 + np.logspace(-3, 4, 80)])
RISING = noisy(lambda x: x + x**2, rows=40, noise=0.03)
STEP = noisy(lambda x: special.expit(8 * x - 4), rows=40, noise=0.03)


@pytest.fixture(scope="module")
def linear():
    return solve(GAUSSIAN + "f increasing\nf convex\nextrapolate linear", RISING)


@pytest.fixture(scope="module")
def constant():
    return solve(GAUSSIAN + "f increasing\nf convex on K\nextrapolate constant", RISING)


def verdict(fit, text, **options):
    return fit.verify(text, **options).checks[0].verdict


def quietly(fit, data):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return fit.predict(data)


def test_a_constant_continuation_keeps_the_end_values(constant):
    f = constant["f"]
    assert f([-1e9, -0.1, 1.1, 1e9]) == pytest.approx(f([0, 0, 1, 1]), rel=1e-12)
    assert not f.diff()([-5, 5]).any()
    assert f.diff()(1.0) > 1


def test_a_linear_continuation_follows_the_tangents(linear):
    f, h = linear["f"], 1e-6
    left, right = (f(h) - f(0)) / h, (f(1) - f(1 - h)) / h
    expected = [f(0) - 50 * left, f(1) + 49 * right]
    assert quietly(linear, {"x": [-50, 50]}) == pytest.approx(expected, rel=1e-4)
    assert f.diff()([-50, 50]) == pytest.approx([left, right], rel=1e-4)
    assert not f.diff().diff()([-50, 50]).any()
    slopes = np.diff(f(FAR)) / np.diff(FAR)
    assert slopes.min() >= 0
    assert np.diff(slopes).min() >= -1e-7


def test_answers_use_the_continued_function(linear, constant):
    for f in (linear["f"], constant["f"]):
        area = integrate.quad(f, -30, 20, points=[0, 1], epsabs=1e-10)[0]
        assert f.integral(-30, 20) == pytest.approx(area, rel=1e-9)
    f = linear["f"]
    assert f.inverse(f([-700, 0.5, 4000])) == pytest.approx([-700, 0.5, 4000])
    assert (f.argmax(), f.argmax((-9, 9))) == (1, 9)
    with pytest.raises(shapedsl.DataError, match="continuation is flat"):
        constant["f"].inverse(3)


def test_the_summary_tells_how_far_each_shape_holds(constant):
    assert [check.whole_line for check in constant.certificate.checks] == [True, False]
    assert constant.certificate.checks[0].margin == 0  # The slope beyond the joints.
    for words in ("f is constant outside [0, 1]", "on the whole line", "on its region only"):
        assert words in constant.summary()
    with pytest.warns(shapedsl.ShapeWarning, match="region of `c2` .first"):
        constant.predict({"x": [5]})


@pytest.mark.parametrize(
    ("text", "if_constant", "if_linear"),
    [
        ("f increasing on [-100, 100]", "proved", "proved"),
        ("f convex on [-100, 0.9]", "proved", "proved"),
        ("f convex on [0.9, 1.1]", "violated", "proved"),
        ("f convex on [0, 1] | [1, 2]", "violated", "proved"),
        ("f convex on [1, 2]", "proved", "proved"),
        ("f convex", "violated", "proved"),
        ("f <= 3", "proved", "violated"),
        ("f <= 3 on [-1e9, 1e9]", "proved", "violated"),
        ("f <= 1.5 on [1e9, 2e9]", "violated", "violated"),
        ("df >= 0.01 on [2, 3]", "violated", "proved"),
        ("f(50) >= 100", "violated", "proved"),
        ("f(2 * x - 7) <= 3 on [0, 9]", "proved", "violated"),
        ("f(x + 1) - f(x) >= 0.01 on [-5, 5]", "violated", "proved"),
        ("integral(f, [0, 11]) <= 30", "proved", "violated"),
        ("d3f >= -1e9 on [0.5, 2]", "unknown", "violated"),
    ],
)
def test_verify_judges_the_continued_function(constant, linear, text, if_constant, if_linear):
    # The truth is x + x², which reaches 2 with slope 3.
    assert (verdict(constant, text), verdict(linear, text)) == (if_constant, if_linear)


def test_a_witness_far_out_is_one_for_predict(linear):
    (check,) = linear.verify("f <= 3 on [-100, 100]").checks
    assert linear["f"](check.witness["x"]) - 3 == pytest.approx(check.amount, rel=1e-6)


def test_new_rows_are_judged_against_the_fits_own_joints(constant, linear):
    rows = {"x": [-40, 0.5, 60], "y": [0, 0, 0]}
    assert verdict(constant, "df(x) >= 0 on rows", data=rows) == "proved"
    assert verdict(constant, "df(x) <= 0.1 on rows", data=rows) == "violated"
    assert verdict(constant, "f(x) <= 3 on rows", data=rows) == "proved"
    assert linear.verify("f(x) <= 3 on rows", data=rows).checks[0].witness == {"row": 3}
    assert verdict(linear, "f <= 3", data={"x": [0.1, 0.2], "y": [0, 0]}) == "violated"
    assert linear.verify(data=rows).proved


def test_a_saved_fit_is_continued(linear, tmp_path, capsys):
    path = str(tmp_path / "rising.fit")
    linear.save(path)
    for copy in (shapedsl.load_fit(path), pickle.loads(pickle.dumps(linear))):
        assert copy["f"](FAR) == pytest.approx(linear["f"](FAR), rel=1e-12)
    assert main(["verify", path]) == 0
    assert "holds on the whole line" in capsys.readouterr().out


def test_bounds_flatten_the_ends_of_an_increasing_function():
    fit = solve(GAUSSIAN + "f increasing\n0 <= f <= 1\nextrapolate linear", STEP)
    values = quietly(fit, {"x": FAR})
    assert fit.certificate.proved
    assert -1e-7 <= values[0] < 0.1
    assert 0.9 < values[-1] <= 1 + 1e-7
    assert np.diff(values).min() >= -1e-7


@pytest.mark.parametrize(
    ("options", "holds"),
    [
        ({}, True),
        ({"method": "unconstrained"}, False),
        ({"method": "penalty", "multipliers": 1e-9}, False),
    ],
)
def test_end_conditions_belong_to_their_constraint(options, holds):
    data = noisy(lambda x: 2 - x, rows=30, noise=0.01)
    fit = solve(GAUSSIAN + "f nonnegative\nextrapolate linear", data, **options)
    assert verdict(fit, "f nonnegative on K") == "proved"
    assert fit.certificate.proved == holds == (fit["f"](FAR).min() >= 0)


def test_quantiles_never_cross():
    rng = np.random.default_rng(1)
    x = np.linspace(0, 1, 60)
    model = """
        function q[tau in {0.2, 0.8}](x) kernel gaussian(0.7)
        fit y ~ q[tau](x) loss pinball(tau) ridge 1e-4
        q noncrossing
        extrapolate linear
    """
    fit = solve(model, {"x": x, "y": x + (1.1 - x) * rng.standard_normal(60)})
    assert fit.certificate.proved
    assert np.diff(quietly(fit, {"x": FAR})).min() >= -1e-6


def test_named_places_move_the_joints_of_functions_that_are_compared():
    model = """
        function f(x) kernel gaussian(1); function g(x) kernel gaussian(1)
        fit y ~ f(x) ridge 1e-4; fit -y ~ g(x) ridge 1e-4
        f >= g; f(3) == 1; g <= 5 on [-2, 0]
        extrapolate constant
    """
    fit = solve(model, RISING)
    assert "g is constant outside [-2, 3]" in fit.summary()
    assert fit["f"](99) == pytest.approx(1)
    assert (fit["f"](FAR) - fit["g"](FAR)).min() >= -1e-8


def test_a_logit_is_continued_before_its_link_and_inverted_through_it():
    x = np.tile(np.linspace(0, 1, 8), 2)
    kind = np.repeat([1, 2], 8)
    model = """
        function g[k in kind](x) kernel gaussian(1) trend linear
        fit p ~ g[kind](x) loss logistic ridge 1e-3
        g increasing
        extrapolate linear
    """
    fit = solve(model, {"x": x, "kind": kind, "p": special.expit(2 * x - 1.5 * kind)})
    found = quietly(fit, {"x": [-3, 4], "kind": [1, 2]})
    assert found == pytest.approx(special.expit([-7.5, 5]), rel=1e-3)
    assert fit["g"].inverse(response=0.5) == pytest.approx([0.75, 1.5], rel=1e-3)
    with pytest.raises(shapedsl.DataError, match="write 50% as"):
        fit["g"].inverse(response=50)
    with pytest.raises(shapedsl.ModelError, match="either a value or"):
        fit["g"].inverse(0, response=0.5)


def test_each_additive_term_is_continued():
    rng = np.random.default_rng(2)
    x, z = rng.uniform(size=(2, 40))
    model = """
        function f(x) kernel gaussian(1); function g(z) kernel gaussian(1)
        fit y ~ f(x) + g(z) ridge 1e-4
        f increasing; g decreasing; f + g <= 9
        extrapolate constant
    """
    fit = solve(model, {"x": x, "z": z, "y": x - z})
    assert "W206" in codes(fit)
    assert [check.whole_line for check in fit.certificate.checks] == [True, True, False]
    with pytest.warns(shapedsl.ShapeWarning, match="region of `c3` .first"):
        far, corner = fit.predict({"x": [99, x.max()], "z": [-99, z.min()]})
    assert far == pytest.approx(corner)
    assert verdict(fit, "f + g <= 1.1 on [-9, 9] * [-9, 9]") == "proved"
    assert verdict(fit, "f + g <= 0.5 on [2, 9] * [-9, 9]") == "violated"
    with pytest.raises(shapedsl.ModelError, match="alone does not give the response"):
        fit["f"].inverse(response=0.5)


def test_a_kinked_kernel_has_no_tangent():
    model = "kernel k(a, b) = exp(-abs(a - b))\nfunction f(x) kernel k\nfit y ~ f(x) ridge 0.01\n"
    with pytest.raises(shapedsl.ModelError, match=r"kink|derivative"):
        solve(model + "extrapolate linear", RISING)["f"](5)
