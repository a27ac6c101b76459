"""Hazards under right censoring, against closed forms and exact likelihoods."""

import numpy as np
import pytest
from scipy import integrate, optimize

import shapedsl
from shapedsl import embedding
from tests.harness import CHECKOUT, solve

RANDOM = np.random.default_rng(0)
ARM, LIVES, ENDS = RANDOM.integers(0, 2, 300), RANDOM.weibull(1.5, 300), RANDOM.uniform(0, 3, 300)
TIME, STATUS = np.minimum(LIVES / (1 + ARM), ENDS), 1 * (LIVES / (1 + ARM) <= ENDS)
ROWS = {"time": TIME, "status": STATUS, "arm": ARM}


def test_a_constant_hazard_is_events_over_exposure():
    fit = solve("variable b; fit hazard(time, status) ~ b", ROWS)
    events = STATUS.sum()
    rate = events / TIME.sum()
    assert np.exp(fit["b"]) == pytest.approx(rate, rel=1e-4)
    assert fit.standard_errors["b"] == pytest.approx(events**-0.5, rel=1e-3)
    assert fit.statistics["log_likelihood"] == pytest.approx(events * (np.log(rate) - 1), abs=1e-4)
    assert fit.survival({"time": [0, 2]}) == pytest.approx([1, np.exp(-2 * rate)], rel=2e-4)


def test_late_entry_and_a_named_event_give_each_arm_its_own_rate():
    m = shapedsl.Model()
    m.fit(embedding.hazard("time", "fate", event="dead", start="entry"), embedding.factor("arm"))
    fit = solve(m, ROWS | {"entry": TIME / 3, "fate": np.where(STATUS, "dead", "alive")})
    rates = np.bincount(ARM, STATUS) / np.bincount(ARM, TIME * 2 / 3)
    assert fit.predict({"arm": [0, 1]}) == pytest.approx(rates, rel=1e-4)


def test_a_gompertz_hazard_is_near_its_exact_likelihood():
    def cost(p):
        level = p[0] + p[2] * ARM
        return np.exp(level) @ np.expm1(p[1] * TIME) / p[1] - STATUS @ (level + p[1] * TIME)

    exact = optimize.minimize(cost, [0, 0.5, 0]).x
    fit = solve("fit hazard(time, status) ~ linear(time) + linear(arm)", ROWS)
    for name, value in zip(("linear(time)", "linear(arm)"), exact[1:], strict=True):
        assert abs(fit[name] - value) < 0.15 * fit.standard_errors[name]


def test_survival_integrates_the_hazard_and_is_near_the_truth(tmp_path):
    solve(shapedsl.load(CHECKOUT / "models" / "failures.shape")).save(tmp_path / "h.fit")
    fit, years = shapedsl.load_fit(tmp_path / "h.fit"), np.linspace(0, 10, 401)
    rows = {"years": years, "load": np.ones(401)}
    totals = integrate.cumulative_simpson(fit.predict(rows), x=years, initial=0)
    assert fit.survival(rows) == pytest.approx(np.exp(-totals), abs=1e-4)
    truth = np.exp(-(years**2) / 100 * np.exp(0.5))
    assert fit.survival(rows) == pytest.approx(truth, abs=0.06)
    lower, upper = fit.intervals(rows, kind="survival")
    assert np.all((lower <= fit.survival(rows)) & (fit.survival(rows) <= upper))


def test_a_hazard_that_is_steep_in_log_time_has_a_survival():
    text = "fit hazard(time, status) ~ h(log(time)); dh <= -1.2"
    survival = solve(text, ROWS).survival({"time": [0, 0.5, 1]})
    assert survival[0] == 1 > survival[1] > survival[2] > 0


def test_a_shape_that_binds_leaves_a_constant_hazard():
    """The true hazard rises, so the best one that never does is level."""
    rows = {"time": np.minimum(LIVES, ENDS), "status": LIVES <= ENDS}
    fit = solve("fit hazard(time, status) ~ h(time); h decreasing", rows)
    rate = rows["status"].sum() / rows["time"].sum()
    assert fit.certificate.proved
    assert fit.predict({"time": [0.1, 1, 2]}) == pytest.approx([rate] * 3, rel=1e-3)


@pytest.mark.parametrize("early", [1e-9, 0.01, None])
def test_very_early_events_leave_the_survival_near_the_share_that_survive(early):
    lives = 1000 * np.random.default_rng(0).weibull(1 if early else 0.3, 100)
    lives[:5] = early or lives[:5]
    fit = solve("fit hazard(time, status) ~ h(time)", {"time": lives, "status": lives > 0})
    times = np.quantile(lives, [0.1, 0.3, 0.6, 0.9])
    assert fit.survival({"time": times}) == pytest.approx([0.9, 0.7, 0.4, 0.1], abs=0.06)


def test_whole_weights_count_rows():
    text, counts = "variable b; fit hazard(time, status) ~ b weight n", 1 + 9 * ARM
    fit = solve(text, ROWS | {"n": counts})
    assert fit.standard_errors["b"] == pytest.approx((counts @ STATUS) ** -0.5, rel=1e-3)


def test_a_table_of_counts_is_tested_as_its_rows_are():
    """With so few times, each ends a period in both."""
    months = np.ceil(10 * np.random.default_rng(0).weibull(1.5, 3000))
    rows = np.column_stack([months.clip(max=6), months <= 6])
    kinds, counts = np.unique(rows, axis=0, return_counts=True)
    ratios = []
    for table, weights in (rows, np.ones(3000)), (kinds, counts):
        model = shapedsl.parse("fit hazard(t, s) ~ h(t) weight n; h decreasing")
        data = {"t": table[:, 0], "s": table[:, 1], "n": weights}
        assert [own.code for own in solve(model, data).warnings] == ["W503"]
        ratios.append(model.test(data, draws=39).hypotheses[0].ratio)
    assert ratios[1] == pytest.approx(ratios[0], rel=0.01)


def test_a_bathtub_hazard_turns_near_its_least_point():
    """The sum of two Weibull hazards, 0.091 / √t + 5e-5 t⁴, is least at 3.34."""
    rng = np.random.default_rng(0)
    lives = np.minimum(30 * rng.weibull(0.5, 1500), 10 * rng.weibull(5, 1500))
    text = "fit hazard(time, status) ~ h(log(time)); h decreasing then increasing at best"
    fit = solve(text, {"time": lives.clip(max=11), "status": lives < 11})
    assert fit.certificate.proved
    assert 1 < fit.answers["best"].lower < 3.34 < fit.answers["best"].upper < 5


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"status": STATUS + 1}, "status == 2"),
        ({"status": np.where(STATUS, "dead", "alive")}, "status == "),
        ({"time": TIME - 0.1}, "row"),
        ({"status": 0 * STATUS}, "event"),
        ({"time": np.datetime64("2020-01-01") + np.arange(300)}, "from 1970"),
    ],
)
def test_a_follow_up_that_could_be_misread_is_refused(change, words):
    with pytest.raises(shapedsl.ShapeError, match=words):
        solve("fit hazard(time, status) ~ h(time)", ROWS | change)
