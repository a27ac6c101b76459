"""Where a constraint binds and what it costs, against the objective's own response."""

import numpy as np
import pytest

from tests.harness import GAUSSIAN, noisy, solve

WAVY = noisy(lambda x: x + 0.3 * np.sin(9 * x), rows=40)
QUANTILE = "function f(x) kernel gaussian(0.3)\nfit y ~ f(x) loss pinball(0.7) ridge 1e-3\n"
PEAK = "function f(x) kernel gaussian(0.3) trend none\nmaximize f(0.5); norm(f) <= 2\n"


def report(fit, name="rule"):
    return next(entry for entry in fit.to_dict()["constraints"] if entry["name"] == name)


def stretches(fit):
    return [contact["where"]["x"] for contact in report(fit)["binds"]]


@pytest.mark.parametrize(
    ("head", "rule", "step"),
    [
        (GAUSSIAN, "f <= 0.6 + ease", 0.005),
        (GAUSSIAN, "1000 * f <= 600 + ease", 5),
        (GAUSSIAN, "df >= -ease", 0.01),
        (GAUSSIAN, "d2f <= 2 + ease", 0.1),
        (GAUSSIAN, "0.3 - ease <= f <= 0.7 + ease", 0.005),
        (GAUSSIAN, "f(0.9) <= 0.6 + ease", 0.005),
        (GAUSSIAN, "f(0.9) == 0.6 + ease", 0.005),
        (GAUSSIAN, "f(x) >= 0.4 - ease on rows", 0.005),
        (GAUSSIAN, "integral(f, [0, 1]) <= 0.4 + ease", 0.005),
        (QUANTILE, "df >= 0.5 - ease", 0.005),
        (PEAK, "f <= 0.5 + ease on [0, 0.3]", 0.005),
    ],
    ids=lambda value: str(value)[-36:],
)
def test_the_price_is_the_objectives_slope(head, rule, step):
    text, data = f"param ease = 0\n{head}rule: {rule}", None if head is PEAK else WAVY
    harder, fit, easier = (
        solve(text, data, params={"ease": ease}, gap=1e-5) for ease in (-step, 0, step)
    )
    gain = (easier.objective - harder.objective) * (1 if head is PEAK else -1)
    assert report(fit)["price"] == pytest.approx(gain / (2 * step), rel=0.02)


def test_a_short_floor_binds_at_its_ends():
    """The optimum is quadratic in the floor's height, so its slope at 1 is twice itself."""
    fit = solve(
        "function f(x) kernel gaussian(0.2) trend none\n"
        "minimize norm(f)^2; rule: f >= 1 on [0, 0.3]"
    )
    assert stretches(fit) == [[0, 0], [0.3, 0.3]]
    assert report(fit)["price"] == pytest.approx(4 / (1 + np.exp(-0.09 / 0.08)), rel=1e-3)
    assert "binds at x = 0; x = 0.3" in fit.summary()


def test_a_constraint_matters_only_where_it_binds():
    fit = solve(GAUSSIAN + "rule: f increasing", WAVY, gap=1e-5)
    ends = np.array(stretches(fit))
    slopes = fit["f"].diff("x")
    assert abs(slopes(ends)).max() < 0.01 * slopes(np.linspace(0, 1, 101)).max()
    assert np.diff(ends).sum() < 0.5

    def objective_on(intervals):
        region = " | ".join(f"[{low}, {high}]" for low, high in intervals)
        return solve(f"{GAUSSIAN}f increasing on {region}", WAVY, gap=1e-5).objective

    widened = np.clip(ends + np.array([-0.02, 0.02]), 0, 1)
    assert objective_on(widened) == pytest.approx(fit.objective, rel=1e-4)
    assert len(widened) > 1
    for dropped in range(len(widened)):
        assert objective_on(np.delete(widened, dropped, axis=0)) < fit.objective * (1 - 1e-4)


def test_a_slack_constraint_is_free_and_binds_nowhere():
    fit = solve(GAUSSIAN + "rising: f increasing; rule: f <= 5", WAVY)
    assert (report(fit)["price"], report(fit)["binds"]) == (0, [])
    assert report(fit, "rising")["price"] > 0


def test_finite_conditions_bind_at_their_point_or_row():
    assert stretches(solve(GAUSSIAN + "rule: f <= 0.6 on {0.1, 0.9}", WAVY)) == [[0.9, 0.9]]
    fit = solve(GAUSSIAN + "rule: f(x) >= 0.4 on rows", WAVY)
    rows = [contact["where"]["row"][0] for contact in report(fit)["binds"]]
    assert rows == [1 + row for row in np.flatnonzero(fit.predict(WAVY) < 0.4 + 1e-6)] != []
