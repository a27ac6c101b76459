"""Signals too weak for a sample to show, which the choice finds because it reads every row.

An error is a share of the signal's size, so a fit that misses the signal has an error of 1.
"""

import numpy as np
import pytest
from scipy import special

from shapedsl.binding import streams
from shapedsl.selection.binning import Splits
from tests.harness import solve

ONE = "function f(x) kernel gaussian\nfit y ~ f(x)"
SUM = "".join(f"function {f} kernel gaussian\n" for f in ("f(x)", "g(z)", "h(u)"))
SUM += "fit y ~ f(x) + g(z) + h(u)"
JOINT = "function f(x, z, u) kernel gaussian\nfit y ~ f(x, z, u)"


def inputs(rows):
    rng = np.random.default_rng(1)
    return rng, {name: rng.random(rows) for name in "xzu"}


def wave(data):
    return np.sin(4 * np.pi * data["x"])


def waves(data):
    return wave(data) + np.cos(3 * np.pi * data["z"]) + data["u"] ** 2


def surface(data):
    return np.sin(2 * np.pi * data["x"]) * data["z"] + data["u"] ** 2


def error(fit, data, truth, link=lambda values: values):
    found = link(fit.predict({name: values[:3000] for name, values in data.items()}))
    assert fit.status == "optimal"
    return np.sqrt(np.mean((found - truth[:3000]) ** 2)) / truth.std()


@pytest.fixture
def streamed(tmp_path, monkeypatch):
    pandas = pytest.importorskip("pandas")
    pytest.importorskip("pyarrow")
    monkeypatch.setattr(streams, "SAMPLED_ROWS", 6000)

    def fit(model, data):
        pandas.DataFrame(data).to_parquet(tmp_path / "rows.parquet")
        found = solve(model, tmp_path / "rows.parquet")
        assert found._record.is_streamed
        return found

    return fit


@pytest.mark.parametrize(
    ("kernel", "others"),
    [("spline", ""), ("gaussian", ""), ("matern", " + factor(k) + linear(x) + linear(z)")],
)
def test_the_young_age_peak_of_a_book_of_policies(kernel, others):
    rng, data = inputs(rows := 300_000)
    data |= {"age": 18 + 67 * data["u"], "exposure": rng.uniform(0.02, 1, rows)}
    rates = 0.05 * (1 + 1.6 * np.exp((18 - data["age"]) / 4))
    data |= {"k": rng.integers(5, size=rows), "y": rng.poisson(rates * data["exposure"])}
    fit = f"fit y ~ a(age) + log(exposure){others} loss poisson"
    curve = solve(f"function a(age) kernel {kernel}\n{fit}", data)["a"]
    assert np.exp(curve(18.01) - curve(60)) == pytest.approx(2.6, rel=0.15)
    assert np.exp(curve(35) - curve(60)) == pytest.approx(1.02, rel=0.1)


@pytest.mark.parametrize(("model", "shape"), [(SUM, waves), (JOINT, surface)])
def test_a_weak_signal_in_several_inputs(model, shape):
    rng, data = inputs(rows := 100_000)
    truth = 0.025 * shape(data) / shape(data).std()
    assert error(solve(model, data | {"y": truth + rng.normal(size=rows)}), data, truth) < 0.55


def test_one_event_in_a_hundred():
    rng, data = inputs(rows := 100_000)
    truth = -4.7 + 0.25 * waves(data)
    fit = solve(f"{SUM} loss logistic", data | {"y": rng.random(rows) < special.expit(truth)})
    assert error(fit, data, truth, special.logit) < 0.55


@pytest.mark.parametrize("loss", ["absolute", "huber(1)"])
def test_a_weak_signal_among_wild_responses(loss):
    rng, data = inputs(rows := 100_000)
    truth = 0.06 * wave(data)
    fit = solve(f"{ONE} loss {loss}", data | {"y": truth + rng.standard_t(2, rows)})
    # Eight unknowns, each with a deviation of 1.4 / √rows, leave an error of about 0.3.
    assert error(fit, data, truth) < 0.5


def test_a_nearly_even_density():
    rng, data = inputs(rows := 100_000)
    truth = 1 + 0.06 * wave(data)
    drawn = {"x": data["x"][1.06 * rng.random(rows) < truth]}
    fit = solve("function f(x) kernel gaussian\nfit density f(x) on [0, 1]", drawn)
    assert error(fit, data, truth) < 0.35


def test_variation_within_cells_is_not_taken_for_noise():
    rng, data = inputs(rows := 20_000)
    truth = surface(data)
    fit = solve(JOINT, data | {"y": truth + 1e-3 * rng.normal(size=rows)})
    assert error(fit, data, truth) * truth.std() < 1.5e-4


@pytest.mark.parametrize(
    ("model", "shape"), [("fit y ~ f(x)", wave), (f"{ONE} weight z", wave), (SUM, waves)]
)
def test_a_weak_signal_in_a_stream(model, shape, streamed):
    rng, data = inputs(rows := 1_000_000)
    truth = 0.012 * shape(data) / shape(data).std()
    assert error(streamed(model, data | {"y": truth + rng.normal(size=rows)}), data, truth) < 0.55


def test_a_param_is_tuned_on_all_of_a_stream(streamed):
    rng, data = inputs(rows := 1_000_000)
    truth = 0.011 * wave(data)
    model = "param l in {100, 0.02}\nfunction f(x) kernel gaussian(0.1)\nfit y ~ f(x) ridge l"
    assert streamed(model, data | {"y": truth + rng.normal(size=rows)}).hyperparameters["l"] == 0.02


def test_cells_keep_few_values_exactly_and_a_far_one_apart():
    rng = np.random.default_rng(0)
    few = rng.integers(7, size=(5000, 2)) / 10
    assert np.array_equal((splits := Splits(few, 256)).centres[splits.cells(few)], few)
    line = np.append(rng.random(5000), 99999)[:, None]
    splits = Splits(line, 256)
    assert splits.count <= 256 and np.abs(splits.centres[splits.cells(line)] - line).max() < 0.01
