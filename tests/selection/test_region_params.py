"""`param m = auto` in a region."""

import numpy as np
import pytest

import shapedsl
from tests.harness import solve

HEAD = "param m = auto; function f(x) kernel spline(knots = 12); fit y ~ f(x) ridge 1e-7\n"


@pytest.mark.parametrize(
    ("start", "regions"),
    [
        (2000, ("[2000, m]", "[m, max(x)]")),
        (-20, ("K where x <= m", "K where x >= m")),
    ],
)
def test_it_is_sought_among_the_data(start, regions):
    x = np.linspace(0, 10, 60)
    y = -np.abs(x - 3.3) + np.random.default_rng(0).normal(0, 0.02, 60)
    text = HEAD + "f increasing on {}; f decreasing on {}".format(*regions)
    fit = solve(text, {"x": start + x, "y": y})
    assert fit.hyperparameters["m"] == pytest.approx(start + 3.3, abs=0.2)
    assert fit.certificate.proved


def test_a_given_value_is_held_to_the_region_as_written():
    data = {"x": np.arange(10.0), "y": np.arange(10.0)}
    with pytest.raises(shapedsl.ModelError, match="is empty"):
        solve(HEAD + "f increasing on [5, m]", data, params={"m": 2})
    with pytest.raises(shapedsl.ModelError, match="tries places among the data"):
        solve(HEAD + "f increasing on [50, m]", data)


def test_a_param_within_a_formula_is_not_sought_in_the_units_of_the_axis():
    x = np.linspace(0, 1000, 40)
    text = (
        "param m = auto; fit y ~ f(x); f increasing on [0, 60 * m]; f decreasing on [60 * m, 1000]"
    )
    fit = solve(text, {"x": x, "y": np.exp(-(((x - 400) / 200) ** 2)) + np.sin(7 * x) / 20})
    assert 60 * fit.hyperparameters["m"] == pytest.approx(400, rel=0.2)
