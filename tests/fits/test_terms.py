"""A fit's terms, their importance, and wide functions as objects to call."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import shapedsl
from shapedsl.storage.checksums import checksum

WIDE = """
fit y ~ f(a, b, c, kind) + random(school)
f increasing in a
let along(u) = f(u, 0.5, 0.5, "v")
let gain(level, u) = f(u, 0.5, 0.5, level) - f(u, 0.5, 0.5, "u")
let twice = 2 * f
"""


@pytest.fixture(scope="module")
def rows():
    rng, count = np.random.default_rng(0), 900
    table = pd.DataFrame({name: rng.random(count) for name in "abce"})
    table["kind"], table["school"] = rng.choice([*"uvw"], count), rng.integers(0, 40, count)
    table["size"] = rng.choice(["s", "l"], count)
    table["shift"] = rng.normal(0, 0.5, 40)[table.school]
    pair = 4 * (table.a - 0.5) * (table.b - 0.5)
    table["y"] = 4 * table.a + table.b + pair + (table.kind == "u") + table["shift"]
    table["y"] += rng.normal(0, 0.05, count)
    table["z"] = 1 * (rng.random(count) < table.a)
    table["n"] = rng.poisson(np.exp(table.a) * (1 + table.e))
    return table


@pytest.fixture(scope="module")
def wide(rows):
    return shapedsl.parse(WIDE).solve(rows)


def test_the_terms_of_a_wide_fit_are_those_of_the_truth(wide, rows):
    terms = wide.explain(rows)
    truth = {
        "f(a)": 4 * (rows.a - 0.5),
        "f(b)": rows.b - 0.5,
        "f(c)": 0 * rows.c,
        "f(kind)": (rows.kind == "u") - 1 / 3,
        "f(a, b)": 4 * (rows.a - 0.5) * (rows.b - 0.5),
        "random(school)": rows["shift"],
    }
    for name, values in truth.items():
        assert np.std(terms[name] - values) < 0.04, name
        assert wide.importance[name] == pytest.approx(np.std(values), abs=0.04)
    assert np.ptp(terms["intercept"]) == 0


def test_terms_add_up_for_missing_unseen_and_far_inputs(wide):
    new = {"a": [None, 9, 0.2], "b": [0.5, None, -4], "c": [0.5] * 3}
    new |= {"kind": ["u", "new", None], "school": [3, 77, None]}
    terms = wide.explain(new)
    assert sum(terms.values()) == pytest.approx(wide.predict(new), abs=1e-12)
    assert terms["random(school)"].tolist() == [wide["random(school)"][3], 0, 0]


def test_written_terms_are_their_coefficients_times_their_columns(rows):
    text = "fit n ~ linear(a) + factor(kind) * factor(size) + log(1 + e) loss poisson"
    fit = shapedsl.parse(text).solve(rows)
    terms, crossed = fit.explain(rows), "factor(kind) * factor(size)"
    assert [*terms] == ["intercept", "linear(a)", crossed, "offset"]
    assert terms["linear(a)"] == pytest.approx(fit["linear(a)"] * rows.a)
    assert terms[crossed] == pytest.approx(
        [fit[crossed][a, b] for a, b in rows[["kind", "size"]].values]
    )
    assert terms["offset"] == pytest.approx(np.log1p(rows.e))
    assert sum(terms.values()) == pytest.approx(np.log(fit.predict(rows)))
    gap = fit.explain(rows[:2].assign(a=[None, 0.5]))
    assert all(np.isnan(own).tolist() == [True, False] for own in gap.values())


@pytest.mark.parametrize(
    ("text", "names", "link"),
    [
        ("function g[k in kind](a); fit z ~ g[kind](a) loss logistic", ["g(a)"], logit),
        ("variable s; fit y ~ g(a) * (1 + b) + s * c^2", ["g(a) * (1 + b)", "s * c^2"], None),
        ("fit y ~ random(kind) * a", ["intercept", "random(kind) * a"], None),
        ("fit y ~ g(a) - mean(g(a)) + 2 ridge 1e-3", ["g(a)", "mean(g(a))", "offset"], None),
        ("function q[t in {0.2, 0.8}](a); fit y ~ q[t](a) loss pinball(t)", ["q(a)"], None),
        ("fit y ~ g(log(a)); fit n ~ h(b)", ["g(log(a))", "h(b)"], None),
    ],
)
def test_terms_add_up_in_every_kind_of_fit(text, names, link, rows):
    fit = shapedsl.parse(text).solve(few := rows[:120])
    terms, predicted = fit.explain(few), fit.predict(few)
    assert [*terms] == names and fit.importance.keys() == terms.keys()
    assert all(own.shape == predicted.shape for own in terms.values())
    assert sum(terms.values()) == pytest.approx(link(predicted) if link else predicted)


def test_importance_is_each_terms_spread_and_outlives_the_rows(wide, rows, tmp_path):
    spreads = {name: np.std(own) for name, own in wide.explain(rows).items()}
    assert wide.importance == pytest.approx(spreads)
    assert [*wide.importance.values()] == sorted(wide.importance.values(), reverse=True)
    wide.save(tmp_path / "a.fit")
    for again in shapedsl.load_fit(tmp_path / "a.fit"), pickle.loads(pickle.dumps(wide)):
        assert [*again.importance.items()] == [*wide.importance.items()]
        assert again.to_dict()["importance"] == wide.importance


def test_a_fit_saved_without_importance_looks_for_its_rows(rows, tmp_path):
    rows.to_csv(table := tmp_path / "rows.csv", index=False)
    (fit := shapedsl.parse("fit y ~ linear(a)").solve(table)).save(path := tmp_path / "a.fit")
    document = json.loads(path.read_text())
    del document["importance"]
    path.write_text(json.dumps(document | {"checksum": checksum(document)}))
    expected = fit["linear(a)"] * np.std(rows.a)
    assert shapedsl.load_fit(path).importance["linear(a)"] == pytest.approx(expected)
    table.unlink()
    with pytest.raises(shapedsl.DataError, match=r"(?s)E630.*saved without its importance"):
        _ = shapedsl.load_fit(path).importance
    assert pickle.loads(pickle.dumps(shapedsl.load_fit(path))).to_dict()["importance"] is None


def test_a_wide_function_takes_labels_as_a_table_holds_them(wide):
    f, kinds = wide["f"], ["u", "w", "new", None]
    new = {"a": [0.3] * 4, "b": [np.nan] * 4, "c": [0.5] * 4, "kind": kinds, "school": [99] * 4}
    assert f(0.3, np.nan, kind=kinds, c=0.5) == pytest.approx(wide.predict(new))
    assert f.diff("a")(0.5, 0.75, 0.5, "u") == pytest.approx(5, abs=0.2)
    assert wide["gain"]("v", 0.5) == pytest.approx(-1, abs=0.05)
    assert wide["twice"](0.1, 0.2, 0.3, "w") == pytest.approx(2 * f(0.1, 0.2, 0.3, "w"))
    assert wide["along"].inverse(f(0.4, 0.5, 0.5, "v")) == pytest.approx(0.4)


def test_random_effects_are_a_mapping(wide, rows):
    effects, truth = wide["random(school)"], rows.groupby("school")["shift"].first()
    assert [*effects] == [*range(40)] and 77 not in effects and [] not in effects
    assert np.std([effects[school] for school in truth.index] - truth) < 0.03


def test_what_a_wide_function_cannot_answer_is_refused(wide):
    f = wide["f"]
    for question in f.argmax, lambda: f.diff("kind"), lambda: f.integral([0] * 4, [1] * 4):
        with pytest.raises(shapedsl.ModelError, match=r"E607.*`kind`.* holds labels"):
            question()
    with pytest.raises(shapedsl.ModelError, match="sum of effects"):
        f.to_scipy()
    with pytest.raises(shapedsl.DataError, match="must be a label"):
        f(0, 0, 0, [["u"], ["u", "v"]])


def test_a_let_may_not_read_one_parameter_as_a_label_and_a_number(rows):
    text = "fit y ~ g(school) + random(school); let both(school) = g(school) + random(school)"
    with pytest.raises(shapedsl.ModelError, match="as a label and as something else"):
        shapedsl.parse(text).solve(rows)["both"]


def test_a_wide_integral_is_taken_effect_by_effect():
    x = np.random.default_rng(1).random((600, 8))
    table = {f"x{j}": own for j, own in enumerate(x.T)} | {"y": x.sum(axis=1) + x[:, 0] * x[:, 1]}
    f = shapedsl.parse("fit y ~ f(*)").solve(table)["f"]
    assert f.integral([0] * 8, [1] * 8) == pytest.approx(4.25, abs=0.01)
    with pytest.raises(shapedsl.DataError, match="too many peaks"):
        f.argmax()
    assert f.argmax([(0, 0.9)] + [(0.5, 0.5)] * 7) == pytest.approx((0.9, *[0.5] * 7))


def test_new_rows_with_unseen_levels_give_a_region_to_verify(wide, rows):
    assert wide.verify(data=rows[:50].assign(kind="new", school=99)).proved
