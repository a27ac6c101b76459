"""Products of factors: an effect for each combination of levels, or a slope for each level."""

import json

import numpy as np
import pytest

import shapedsl
from shapedsl.storage.checksums import checksum
from tests.export.targets import TARGETS, python_module, run
from tests.harness import codes, solve

AB, MAINS = "factor(a) * factor(b)", "factor(a) + factor(b)"
MEANS = np.array([[1.0, 2.0], [4.0, 3.0], [0.0, 7.0]])


def table(rows=240):
    rng = np.random.default_rng(0)
    a, b, c = (rng.integers(count, size=rows) for count in (3, 2, 2))
    x = rng.random(rows)
    return {
        **{"a": np.array([*"uvw"])[a], "b": np.array([*"pq"])[b], "c": 10.0 * c, "x": x},
        **{"y": MEANS[a, b], "triple": MEANS[a, b] * (1 + c), "lines": a + (a - 1) ** 2 * x + x},
        "noisy": MEANS[a, b] + x**2 + 0.1 * rng.normal(size=rows),
    }


def without(a, b):
    kept = (DATA["a"] != a) | (DATA["b"] != b)
    return {name: values[kept] for name, values in DATA.items()}


def effects(fit, name=AB):
    return np.array([[fit[name][a, b] for b in "pq"] for a in "uvw"])


DATA = table()


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        (AB, MEANS - 1),
        (f"factor(a) + {AB}", MEANS - MEANS[:, :1]),
        (f"{MAINS} + {AB}", [[0, 0], [0, -2], [0, 6]]),
        (f"{AB} + {MAINS}", [[0, 0], [0, -2], [0, 6]]),
    ],
)
def test_pairs_give_way_to_plainer_terms(right, expected):
    fit = solve(f"fit y ~ {right}", DATA)
    assert not fit.warnings and fit["intercept"] == pytest.approx(1)
    assert effects(fit) == pytest.approx(np.array(expected), abs=1e-6)
    assert fit.predict(DATA) == pytest.approx(DATA["y"], abs=1e-6)


def test_three_factors():
    fit = solve(f"fit triple ~ {MAINS} + factor(c) + {AB} + ({AB}) * factor(c)", DATA)
    assert not fit.warnings and fit.predict(DATA) == pytest.approx(DATA["triple"], abs=1e-6)
    assert effects(fit) == pytest.approx(np.array([[0, 0], [0, -2], [0, 6]]), abs=1e-6)
    assert fit[f"{AB} * factor(c)"]["w", "q", 10] == pytest.approx(6)


def test_a_column_that_the_pairs_span_is_still_collinear():
    assert codes(solve(f"fit noisy ~ linear(y) + {AB}", DATA)) == ["W304"]


@pytest.mark.parametrize(
    ("right", "name", "slopes"),
    [
        ("factor(a) * x", "factor(a) * x", [2, 1, 2]),
        ("x * factor(a)", "factor(a) * x", [2, 1, 2]),
        ("factor(a) * linear(x)", "factor(a) * linear(x)", [2, 1, 2]),
        ("linear(x) + factor(a) * linear(x)", "factor(a) * linear(x)", [0, -1, 0]),
    ],
)
def test_a_slope_for_each_level(right, name, slopes):
    fit = solve(f"fit lines ~ factor(a) + {right}", DATA)
    assert not fit.warnings and [*fit[name].values()] == pytest.approx(slopes, abs=1e-6)
    assert [*fit["factor(a)"].values()] == pytest.approx([0, 1, 2], abs=1e-6)


@pytest.mark.parametrize(
    "bound",
    [
        "factor(a) * linear(x) lipschitz(1.5)",
        '(factor(a) * linear(x))["u"] <= 1.5; (factor(a) * linear(x))["w"] <= 1.5',
    ],
)
def test_slopes_can_be_bounded(bound):
    fit = solve(f"fit lines ~ factor(a) + factor(a) * linear(x)\n{bound}", DATA)
    assert [*fit["factor(a) * linear(x)"].values()] == pytest.approx([1.5, 1, 1.5], abs=1e-3)


def test_slopes_that_were_saved_under_the_factors_name_load(tmp_path):
    (fit := solve("fit lines ~ factor(a) * x", DATA)).save(path := tmp_path / "a.fit")
    document = json.loads(path.read_text().replace('"factor(a) * x"', '"factor(a)"'))
    path.write_text(json.dumps(document | {"checksum": checksum(document)}))
    assert shapedsl.load_fit(path).predict(DATA) == pytest.approx(fit.predict(DATA))


@pytest.mark.parametrize("data", [DATA, without("v", "p")])
@pytest.mark.parametrize(
    "model",
    [
        f"fit noisy ~ f(x) + {MAINS} + {AB}\npredicted <= 5",
        f"function f(x)\nlet t(x, a, b) = f(x) + {AB}\nfit noisy ~ t(x, a, b)\nt <= 5",
    ],
)
def test_a_bound_holds_for_every_pair(model, data):
    shapedsl.parse(model).check()
    fit = solve(model, data)
    assert fit.status == "optimal" and [own.code for own in fit.warnings] == ["W503"]
    assert 4.99 < fit.predict(data).max() <= 5 + 1e-7


def test_constraints_on_the_effects():
    fit = solve(f'fit y ~ {AB}\n({AB})["w", "q"] <= ({AB})["w", "p"]', DATA)
    assert fit[AB]["w", "q"] == pytest.approx(fit[AB]["w", "p"], abs=1e-5)
    fit = solve('fit y ~ factor(a) * factor(b, increasing, levels = ["p", "q"])', DATA)
    assert np.diff(effects(fit)).ravel() == pytest.approx([1, 0, 7], abs=1e-5)


@pytest.mark.parametrize("pair", ["up", "vp", "wq"])
@pytest.mark.parametrize("right", [AB, f"{MAINS} + {AB}", f"{AB} + {AB} * x"])
def test_an_unseen_pair_is_refused(pair, right, tmp_path):
    data = without(*pair)
    solve(f"fit y ~ {right}", data).save(tmp_path / "a.fit")
    fit = shapedsl.load_fit(tmp_path / "a.fit")
    assert not fit.warnings and fit.predict(data) == pytest.approx(data["y"], abs=1e-6)
    new = {"a": ["u", None, pair[0]], "b": ["q", "q", pair[1]], "x": [0.5] * 3}
    said = f'E330.*row 3.*`a` is "{pair[0]}" and `b` is "{pair[1]}"'
    with pytest.raises(shapedsl.DataError, match=said):
        fit.predict(new)
    with pytest.raises(ValueError, match=r"row 3.*together"):
        python_module(fit)["predict"](**new)


@pytest.mark.parametrize("target", TARGETS)
def test_exports(target, tmp_path):
    data = without("v", "p")
    fit = solve(f"fit exp(noisy) ~ f(x) + {AB} - factor(c) * x loss negbin", data)
    assert run(target, fit, data, tmp_path) == pytest.approx(fit.predict(data), rel=1e-9)


@pytest.mark.parametrize(
    ("model", "said"),
    [
        ("fit y ~ factor(a) * factor(a)", "with itself"),
        ("fit y ~ factor(a) * f(x)", r"g\[kind\]\(x\)"),
        ("fit y ~ factor(x) * factor(a) * factor(b)", r"(?s)1,440 combinations.*random\(column\)"),
        (f'fit y ~ {AB}\n({AB})["u"] >= 0', "2 indices"),
        (f'fit y ~ {AB}\n({AB})["u", "z"] >= 0', 'no level "z"'),
        (f"fit y ~ {MAINS}\n{AB} >= 0", "no fit has the term"),
        (f"fit y ~ {AB} loss poisson", r"(?s)E331.*random\(column\)"),
    ],
)
def test_mistakes(model, said):
    with pytest.raises(shapedsl.ShapeError, match=said):
        solve(model, DATA)


def test_a_factors_errors_point_to_random_effects():
    with pytest.raises(shapedsl.ShapeError, match=r"(?s)1,200 levels.*random\(x\)"):
        solve("fit y ~ factor(x)", table(1200))
    with pytest.raises(shapedsl.ShapeError, match=r"(?s)E331.*random\(a\)"):
        solve("fit y ~ factor(a) loss poisson", without("w", "q"))
    with pytest.raises(shapedsl.ShapeError, match=r"(?s)E330.*random\(a\)"):
        solve("fit y ~ factor(a)", DATA).predict({"a": ["new"]})
