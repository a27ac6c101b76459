"""Degenerate problems get the right answer or a clear refusal."""

import numpy as np
import pytest

import shapedsl
from tests.harness import noisy, solve

ROWS = noisy(lambda x: x**2, rows=20, noise=0.05)
X, Y = ROWS["x"], ROWS["y"]
WRITTEN = "function f(x) kernel gaussian(0.3)\nfit y ~ f(x) ridge 1e-4"
AUTOMATIC = "fit y ~ f(x)"
either_smoothness = pytest.mark.parametrize("model", [WRITTEN, AUTOMATIC], ids=["written", "auto"])


def refusal(text, rows):
    with pytest.raises(shapedsl.ShapeError) as caught:
        solve(text, rows)
    return caught.value.diagnostics[0].code


@either_smoothness
@pytest.mark.parametrize(("x", "y"), [([], []), (X, Y * np.nan)], ids=["empty", "all missing"])
def test_no_rows_are_refused(model, x, y):
    assert refusal(f"{model}\nf increasing", {"x": x, "y": y}) == "E320"


@either_smoothness
@pytest.mark.parametrize("region", ["K", "[0, 4]"])
@pytest.mark.parametrize(
    ("x", "y"),
    [([0.5], [2.0]), (0 * X + 3, Y), (X, 0 * Y + 7), (X, 0 * Y), (0 * X + 3, 0 * Y + 7)],
    ids=["one row", "constant input", "constant response", "zero response", "one row repeated"],
)
def test_with_nothing_to_explain_the_fit_is_the_mean(model, region, x, y):
    fit = solve(f"{model}\nf increasing and convex on {region}", {"x": x, "y": y})
    assert fit.certificate.proved
    assert fit.predict({"x": x}) == pytest.approx(np.mean(y), abs=1e-6)


@either_smoothness
@pytest.mark.parametrize("x", [X, np.round(X * 4) / 4], ids=["distinct", "five doses"])
def test_repeating_every_row_changes_nothing(model, x):
    once = solve(f"{model}\nf increasing", {"x": x, "y": Y})
    often = solve(f"{model}\nf increasing", {"x": np.tile(x, 50), "y": np.tile(Y, 50)})
    assert often.objective == pytest.approx(once.objective, rel=2e-3)


def test_copies_of_some_rows_are_not_taken_for_a_lack_of_noise():
    drawn = np.random.default_rng(0).integers(len(X), size=200)
    fit = solve(AUTOMATIC, {"x": X[drawn], "y": Y[drawn]})
    assert fit.predict({"x": np.linspace(X.min(), X.max())}) == pytest.approx(
        np.linspace(X.min(), X.max()) ** 2, abs=0.1
    )


def test_rows_that_are_equal_by_chance_all_count():
    rng = np.random.default_rng(0)
    x = rng.integers(7, size=3000)
    y = np.round(np.sin(x) + rng.normal(size=3000))
    fit = solve(AUTOMATIC, {"x": x, "y": y})
    assert fit["f"](np.arange(7)) == pytest.approx(np.sin(np.arange(7)), abs=0.15)


@either_smoothness
@pytest.mark.filterwarnings("ignore:.*W601")
def test_a_region_far_from_the_data_leaves_the_fit_near_them(model):
    fit = solve(f"{model}\nf >= 2 on [1000, 1001]", ROWS)
    assert fit.certificate.proved and fit["f"](np.linspace(1000, 1001, 999)).min() >= 2 - 1e-8
    assert fit.predict(ROWS) == pytest.approx(X**2, abs=0.1)


@pytest.mark.parametrize("ridge", ["ridge 1e-4", ""])
def test_a_bandwidth_far_too_large_gives_the_mean(ridge):
    fit = solve(f"function f(x) kernel gaussian(1e12)\n{AUTOMATIC} {ridge}\nf increasing", ROWS)
    assert fit.predict(ROWS) == pytest.approx(Y.mean(), abs=1e-6)


def test_a_bandwidth_far_too_small_shrinks_each_row_on_its_own():
    fit = solve(WRITTEN.replace("0.3", "1e-9"), ROWS)
    # The kernel matrix is the identity, so each deviation is divided by 1 + rows * ridge.
    assert fit.predict(ROWS) == pytest.approx(Y.mean() + (Y - Y.mean()) / 1.002, abs=1e-6)


@either_smoothness
def test_a_ridge_keeps_separable_classes_finite(model):
    x = np.linspace(0, 1, 20)
    fit = solve(f"{model} loss logistic\nf increasing", {"x": x, "y": x > 0.5})
    chances = fit.predict({"x": x})
    assert fit.certificate.proved and fit.objective > 0
    assert ((chances > 0.5) == (x > 0.5)).all()


@either_smoothness
@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_a_response_that_is_always_zero_has_no_finite_fit(model, loss):
    assert refusal(f"{model} loss {loss}\nf increasing", {"x": X, "y": 0 * Y}) == "E331"


def test_classes_that_a_free_slope_separates_are_refused():
    assert refusal("fit y ~ linear(x) loss logistic", {"x": X, "y": X > 0.5}) == "E331"
