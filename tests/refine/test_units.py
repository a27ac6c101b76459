"""A change of units, or of the inputs' origin, gives the same fit."""

import functools

import numpy as np
import pytest

from tests.harness import GAUSSIAN, noisy, solve

# An input is origin + a·x, and an output c·y.
UNITS = [(1e6, 1e-6, 0), (1e-6, 1e6, 0), (1e6, 1e6, 0), (1e-6, 1e-6, 0), (1, 1, 1e9)]
# Each with the power of c in its objective.
MODELS = {
    "written": (
        "function f(x) kernel gaussian(0.2 * a); fit y ~ f(x) ridge 1e-5\n"
        "f increasing; d2f <= 6 * c / a^2; f <= 0.9 * c",
        2,
    ),
    "rough and pinned": (
        "function f(x) kernel matern(1.5, 0.3 * a) trend linear; fit y ~ f(x) ridge 1e-4\n"
        "f(origin) == 0; 0 <= f <= 0.9 * c",
        2,
    ),
    "quantiles": (
        "function f[tau in {0.25, 0.75}](x) kernel gaussian(0.3 * a)\n"
        "fit y ~ f[tau](x) loss pinball(tau) ridge 1e-3 / c; f noncrossing; f increasing",
        1,
    ),
    "chosen": ("fit y ~ f(x); f increasing", 2),
    "chosen for a quantile": ("fit y ~ f(x) loss pinball(0.7); f increasing", 1),
}
# Multiples of 2⁻²⁰ stay exact when shifted by 1e9.
DATA = noisy(lambda x: x + 0.25 * np.sin(9 * x), rows=41)
DATA["x"] = np.round(DATA["x"] * 2**20) / 2**20


@functools.cache
def fitted(name, a=1, c=1, origin=0):
    """The objective and the predictions, in the original units."""
    text, power = MODELS[name]
    data = {"x": origin + a * DATA["x"], "y": c * DATA["y"]}
    fit = solve(f"param a = {a}; param c = {c}; param origin = {origin}\n{text}", data)
    assert (fit.status, fit.certificate.proved) == ("optimal", True)
    return fit.objective / c**power, fit.predict(data) / c


@pytest.mark.parametrize("units", UNITS, ids=str)
@pytest.mark.parametrize("name", MODELS)
def test_other_units_give_the_same_fit(name, units):
    (objective, values), (expected_objective, expected) = fitted(name, *units), fitted(name)
    # A tenth of the gap, and a hundredth of the noise.
    assert objective == pytest.approx(expected_objective, rel=1e-4)
    assert values == pytest.approx(expected, abs=1e-3)


def test_a_variable_follows_the_response_to_a_far_level():
    text, data = GAUSSIAN + "variable top; f <= top; f >= top - 0.25", noisy(np.sqrt)
    near, far = solve(text, data), solve(text, {**data, "y": data["y"] + 1e6})
    assert far.objective == pytest.approx(near.objective, rel=1e-3)
