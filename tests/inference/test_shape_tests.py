"""`test`, the warning W503, and what the summary says of the fit and its residuals."""

import json
import re

import numpy as np
import pytest
from scipy import stats

import shapedsl
from shapedsl import ModelError
from shapedsl.cli import main
from tests.harness import codes, noisy, solve

RISING = "fit y ~ f(x); rising: f increasing"


def dip(x):
    return x - 0.5 * (np.abs(x - 0.5) < 0.05)


def numbers(text):
    return [*map(float, re.search(r"\[(\S+), (\S+)\]", text).groups())]


def test_a_dip_is_found_and_placed_and_no_other_constraint_is_blamed():
    tests = shapedsl.parse(f"{RISING}; f <= 2").test(noisy(dip, 200))
    assert tests.p_values == {"rising": pytest.approx(0.001), "c1": 1}
    low, high = numbers(tests.where["rising"])
    assert 0.35 < low < 0.45 < high < 0.55 and [*tests.where] == ["rising"]


@pytest.mark.parametrize(("constraint", "sides"), [("b <= 0", 1), ("b == 0", 2)])
def test_a_coefficient_gets_the_p_value_of_students_test(constraint, sides):
    data = noisy(lambda x: 0.02 * x, 30)
    expected = stats.linregress(data["x"], data["y"], "greater").pvalue * sides
    model = shapedsl.parse(f"variable a; variable b; fit y ~ a + b * x; {constraint}")
    assert 0.005 < expected < 0.2
    assert model.test(data, draws=9999).p_values["c1"] == pytest.approx(expected, rel=0.3)


def test_a_flat_truth_is_seldom_rejected():
    model = shapedsl.parse(RISING)
    found = [model.test(noisy(np.zeros_like, seed=seed), draws=199) for seed in range(30)]
    # At a rate of 5%, five or more of 30 has a chance of 1.6%.
    assert sum(own.p_values["rising"] <= 0.05 for own in found) < 5


def test_the_seed_decides_the_p_value():
    model, data = shapedsl.parse(RISING), noisy(lambda x: -0.08 * x)
    first, again, other = (model.test(data, seed=seed).p_values["rising"] for seed in (1, 1, 2))
    assert first == again != other


def test_clusters_keep_subjects_from_passing_for_a_shape():
    rng, child = np.random.default_rng(0), np.arange(400) // 20
    data = {
        "x": child / 20,
        "child": child,
        "y": rng.normal(size=20)[child] + rng.normal(size=400) / 5,
    }
    model = shapedsl.parse(RISING)
    assert (
        model.test(data).p_values["rising"]
        < 0.01
        < model.test(data, cluster="child").p_values["rising"]
    )


def test_a_soft_constraint_is_tested_as_a_hard_one():
    data = noisy(dip, 200)
    soft, hard = (shapedsl.parse(RISING + end).test(data) for end in (" penalty 1e-6", ""))
    assert soft.hypotheses[0].ratio == pytest.approx(hard.hypotheses[0].ratio)


def test_a_bound_on_a_size_is_tested_by_cases():
    model = shapedsl.parse("fit y ~ f(x); abs(f(0.5)) <= 0.1")
    assert model.test(noisy(np.sqrt)).p_values["c1"] < 0.01


def test_a_false_constraint_does_not_bring_down_a_true_one():
    for seed in range(3):
        tests = shapedsl.parse(f"{RISING}; f concave").test(
            noisy(lambda x: 2 * x**3, 200, seed=seed)
        )
        assert tests.p_values["c1"] < 0.01 and tests.p_values["rising"] > 0.05
    model = shapedsl.parse("fit y ~ f(x); f concave; f increasing")
    data = noisy(lambda x: np.tanh(10 * x - 5), 200, 0.05)
    assert [*model.test(data).where] == ["c1"] and codes(solve(model, data)).count("W503") == 1
    data = noisy(lambda x: -2 * x, 200)
    data["z"] = data["x"] + np.random.default_rng(1).normal(0, 0.05, 200)
    data["y"] += 0.3 * data["z"]
    model = shapedsl.parse("fit y ~ f(x) + g(z); a: f increasing; b: g increasing")
    assert [*model.test(data).where] == ["a"] and codes(solve(model, data)).count("W503") == 1


@pytest.mark.parametrize("kernel", ["gaussian(0.3)", "spline(knots = 6)"])
def test_a_true_shape_is_not_blamed_for_a_stiff_space(kernel):
    model = shapedsl.parse(f"function f(x) kernel {kernel}; fit y ~ f(x) ridge 1e-9; f increasing")
    data = noisy(lambda x: np.tanh(30 * (x - 0.5)), 200)
    assert model.test(data).p_values["c1"] > 0.05 > model.test(noisy(dip, 200)).p_values["c1"]
    said = [own.message for own in solve(model, data).warnings if own.code == "W503"]
    assert said and all(own.startswith("within the kernel of `f`") for own in said)


def test_a_constant_response_shows_no_structure():
    data = noisy(lambda x: 1 + 0 * x, noise=0)
    assert "too " not in str(solve(RISING, data))


def test_what_cannot_be_tested_says_why():
    model = shapedsl.parse("fit y ~ f(x); f(x) >= y on rows; norm(f) <= 100")
    tests = model.test(noisy(np.sqrt))
    assert np.isnan([*tests.p_values.values()]).all()
    assert "about the responses" in str(tests) and "not linear" in str(tests)
    with pytest.raises(ModelError, match="E632"):
        shapedsl.parse("interpolate y ~ f(x)").test(noisy(np.sqrt, 5))
    with pytest.raises(ModelError, match="`draws` must be a whole number from 39"):
        model.test(draws=5)


def test_the_command_prints_a_table_or_json(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data = noisy(dip, 200)
    np.savetxt("d.csv", np.column_stack([*data.values()]), delimiter=",", header="x,y", comments="")
    (tmp_path / "m.shape").write_text(f'data "d.csv"; {RISING}')
    assert main(["test", "m.shape"]) == 0 and "disagree with `rising`" in capsys.readouterr().out
    assert main(["test", "m.shape", "--json", "--draws", "99"]) == 0
    assert json.loads(capsys.readouterr().out)["p_values"] == {"rising": 0.02}


RNG = np.random.default_rng(0)
OTHERS = {"z": RNG.uniform(size=200), "kind": np.resize([*"ab"], 200)}


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        (RISING, dip),
        ("fit y ~ f(1 / (x + 0.1)); f increasing", np.sqrt),
        ("fit y ~ f(x) loss absolute; f decreasing", np.sqrt),
        ("fit y ~ f(x, z, kind); f increasing in x", dip),
        ("fit y ~ f(x, z); f convex", np.sqrt),
        ("function f[k in kind](x); fit y ~ f[kind](x); f convex", lambda x: np.sin(3 * x)),
    ],
)
def test_a_plain_contradiction_is_warned_of(text, truth):
    assert "W503" in codes(solve(text, noisy(truth, 200) | OTHERS))


@pytest.mark.parametrize(
    ("text", "truth", "noise"),
    [
        ("fit y ~ f(x); f increasing and concave; f(x) >= y on rows", np.sqrt, 0.1),
        ("fit y ~ f(x) ridge 1; f increasing", np.sqrt, 0.01),
        (RISING, lambda x: 1.0 * (x > 0.5), 0),
        ("fit y ~ f(x); f convex", lambda x: np.abs(x - 0.3), 0),
    ],
)
def test_a_sound_model_is_not(text, truth, noise):
    assert "W503" not in codes(solve(text, noisy(truth, 200, noise)))


def test_a_flattened_fit_does_not_look_like_success():
    fit = solve("fit y ~ f(x) ridge 1e-6; f decreasing", noisy(np.sqrt, 200))
    assert fit.statistics["edf"] == pytest.approx(1, abs=0.05)
    assert abs(fit.statistics["deviance_explained"]) < 1e-3
    assert "no better than a constant" in str(fit).splitlines()[2]


def test_the_deviance_of_counts_is_against_a_constant_rate():
    data = noisy(np.zeros_like) | {"e": np.linspace(1, 9, 60)}
    y = data["y"] = np.random.default_rng(0).poisson(data["e"] * np.exp(data["x"]))
    fit = solve("fit y ~ linear(x) + log(e) loss poisson", data)
    whole, fitted, flat = (
        stats.poisson.logpmf(y, mean).sum()
        for mean in (y, fit.predict(data), data["e"] * y.sum() / 300)
    )
    expected = {"edf": 2, "deviance_explained": (fitted - flat) / (whole - flat)}
    assert fit.statistics == pytest.approx(expected, 1e-5)


def test_the_summary_says_where_the_residuals_show_structure():
    (line,) = solve("fit y ~ linear(x)", noisy(dip, 400)).to_dict()["misfits"][:1]
    assert "too high" in line and numbers(line) == pytest.approx([0.45, 0.55], abs=0.02)
    data = noisy(np.sqrt, 200) | OTHERS
    assert "residuals" not in str(solve("fit y ~ f(x) + factor(kind)", data))
    data["y"] = data["y"] + 2 * data["x"] * (data["kind"] == "b")
    assert re.search(
        r"residuals .* x in .* and kind = ", str(solve("fit y ~ f(x) + factor(kind)", data))
    )
