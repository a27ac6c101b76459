"""What `*`, labels, `random` and `missing` mean, and what is refused with them."""

import numpy as np
import pandas as pd
import pytest

import shapedsl
from tests.additive.tables import table
from tests.harness import codes, solve

ROWS = table(200, gaps=0.1).assign(code=pd.Categorical(np.arange(200) % 3))
KEPT = "missing keep; predicted increasing in a"


def test_a_star_is_every_column_that_the_fit_does_not_use():
    fit = solve("function f(*) interactions 0; fit y ~ f(*) + linear(d) weight e", ROWS)
    assert {*fit.importance} - {"intercept"} == {
        "f(a)",
        "f(b)",
        "f(c)",
        "f(kind)",
        "f(code)",
        "linear(d)",
    }


@pytest.mark.parametrize(
    ("text", "code", "said"),
    [
        ("fit y ~ f(*) + g(*)", "E237", "one `*`"),
        ("fit y ~ f(*) ridge 0.1", "E237", "a written `ridge`"),
        ("fit y ~ f(*); f >= 0 on rows", "E237", "`on rows`"),
        ("fit y ~ f(*) weight e; f increasing in e", "E201", "`e` is not an argument"),
        ("fit y ~ f(c) + random(d)", "E231", "measured numbers"),
        ("fit y ~ f(a, kind); kind * f(a, kind) >= 0", "E231", "is no number"),
        ("fit y ~ f(a, kind); let t(a, p, q) = f(a, p) - f(a, q); t >= 0", "E231", "both run"),
        (f"fit y ~ f(a) + factor(kind) * a {KEPT}", "E237", "lack `a` or `kind`"),
        (f"fit y ~ f(a) + linear(a * b) {KEPT}", "E237", "lack `a` or `b`"),
        (f"fit y ~ linear(a) + factor(kind) * a {KEPT}", "E237", "lack `a` or `kind`"),
        (f"fit y ~ f(a, kind) + factor(kind) {KEPT}", "E237", "lack `kind`"),
        (f"fit y ~ f(a) + random(kind) * a + factor(kind) {KEPT}", "E237", "lack `kind`"),
        (
            "fit y ~ f(a) + factor(kind) * a missing keep; f(a) + factor(kind) * a increasing",
            "E237",
            "lack `a` or `kind`",
        ),
        ("fit y ~ f(a) + linear(b) missing keep; predicted >= 0", "E237", "lack `b`"),
        (
            "function f(a); let t(a, kind) = f(a) + factor(kind)\n"
            "fit y ~ t(a, kind) missing keep; t >= 0",
            "E237",
            "lack `kind`",
        ),
    ],
)
def test_a_refusal_names_its_cause(text, code, said):
    with pytest.raises(shapedsl.ModelError) as caught:
        solve(text, ROWS)
    assert code in str(caught.value) and said in str(caught.value)


def test_a_slope_is_kept_beside_terms_that_may_be_missing():
    assert solve(f"fit y ~ f(a) + linear(a) + factor(kind) {KEPT}", ROWS).certificate.proved


def test_a_shape_may_spell_a_starred_column_in_another_case(tmp_path):
    rows = ROWS.rename(columns={"a": "Annual Income"})
    solve("fit y ~ f(*); f increasing in annual_income", rows).save(tmp_path / "own.fit")
    expected = solve("fit y ~ f(*); f increasing in a", ROWS).predict(ROWS)
    with pytest.warns(shapedsl.ShapeWarning, match="W312"):
        assert shapedsl.load_fit(tmp_path / "own.fit").predict(rows) == pytest.approx(expected)


def test_a_label_takes_no_interval():
    fit = solve("fit y ~ f(kind, a); f >= 3 on [0.8, 1]", ROWS)
    assert fit.predict({"kind": [*"uvwx", "new", None], "a": [0.8] * 6}).min() >= 3
    with pytest.raises(shapedsl.ModelError, match="E217"):
        solve("fit y ~ f(c, a); f >= 3 on [0.8, 1]", ROWS)


def test_many_numbers_with_a_ridge_get_a_kernel():
    fit = solve("fit y ~ f(a, b, c, d) ridge 0.01", ROWS)
    assert "W207" in codes(fit) and fit.hyperparameters["f"]["kernel"].startswith("gaussian")


@pytest.mark.parametrize(
    "text",
    [
        "f(code); f increasing",
        "f(c, code) ridge 0.01",
        "f(a, b, c, code); f increasing in code",
        "f(a, b, c, code); predicted increasing",
        "f(a, b, c, code); diff(f, code) >= 0",
    ],
)
def test_categories_that_are_numbers_stay_numbers_where_the_model_needs_that(text, tmp_path):
    fit, plain = (solve(f"fit y ~ {text}", own) for own in (ROWS, ROWS.astype({"code": float})))
    fit.save(tmp_path / "own.fit")
    loaded = shapedsl.load_fit(tmp_path / "own.fit")
    assert loaded.predict(ROWS) == pytest.approx(plain.predict(ROWS))


def test_categories_that_are_numbers_are_labels_of_a_wide_function():
    rows = ROWS.assign(y=5.0 * (ROWS["code"] == 2))
    fit = solve("fit y ~ f(*)", rows)
    assert fit.predict(rows[:1].assign(code=9)) == pytest.approx(rows["y"].mean(), abs=0.01)
