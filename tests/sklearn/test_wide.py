"""The estimators on tables with many columns, labels and gaps."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

pytest.importorskip("sklearn", reason="scikit-learn is not installed")

from shapedsl.sklearn import ShapeClassifier, ShapeQuantileRegressor, ShapeRegressor

pytestmark = pytest.mark.filterwarnings("ignore:.*(W601|contradict)")

SIGNS = {"a": 1, "in (b)": -1}


def drawn(count, seed, *, is_wild=False):
    """A table, and a truth that breaks `SIGNS` a little."""
    random = np.random.default_rng(seed)
    a, b, c = random.uniform(-is_wild, 1 + is_wild, (3, count))
    kind = random.choice(["u", "v", "w", None, *["new"] * is_wild], count)
    grade = random.integers(0, 3 + is_wild, count)
    b[random.random(count) < 0.2] = np.nan
    table = pd.DataFrame(
        {"a": a, "in (b)": b, "c": c, "kind": kind, "grade": pd.Categorical(grade)}
    )
    truth = 2 * a + 0.3 * np.sin(9 * a) - np.nan_to_num(b, nan=2) + (kind == "u") + (grade == 1)
    return table, truth


TABLE, TRUTH = drawn(300, 0)
Y = TRUTH + np.random.default_rng(1).normal(0, 0.2, 300)
NUMBERS = TABLE[["a", "in (b)", "c"]]


@pytest.mark.parametrize(
    "estimator",
    [
        ShapeRegressor(monotonic_cst=SIGNS),
        ShapeRegressor("function f(*) interactions 0", monotonic_cst={0: 1, 1: -1}),
        ShapeRegressor("fit y ~ f(*)", monotonic_cst=np.array([1, -1, 0, 0, 0])),
        ShapeRegressor(
            "fit y ~ f(a, kind) + linear(`in (b)`) + random(grade)", monotonic_cst=SIGNS
        ),
        ShapeQuantileRegressor(quantiles=[0.2, 0.5, 0.8], monotonic_cst=SIGNS),
        ShapeQuantileRegressor("f increasing in a; f decreasing in `in (b)`", quantiles=[0.4, 0.5]),
        ShapeClassifier(monotonic_cst=SIGNS),
    ],
    ids=range(7),
)
def test_shapes_hold_whatever_the_other_features_are(estimator):
    is_classifier = isinstance(estimator, ShapeClassifier)
    estimator.fit(TABLE, Y > 0.8 if is_classifier else Y)
    estimator = pickle.loads(pickle.dumps(estimator))
    assert estimator.certificate_.proved
    assert "sample_weight" not in str(estimator.fit_)
    fresh, truth = drawn(300, 2)
    assert estimator.score(fresh, truth > 0.8 if is_classifier else truth) > 0.7
    predict = estimator.decision_function if is_classifier else estimator.predict
    rows, _ = drawn(2000, 3, is_wild=True)
    values = predict(rows)
    for name, sign in SIGNS.items():
        moved = rows.assign(**{name: rows[name] + np.random.default_rng(4).exponential(0.1, 2000)})
        assert (sign * (predict(moved) - values)).min() >= -1e-9
    assert values.ndim == 1 or np.diff(values).min() >= -1e-12


def test_each_kind_of_table_gives_one_fit():
    table = TABLE.drop(columns="grade")
    estimator = ShapeRegressor(monotonic_cst=[1, -1, 0, 0])
    expected = estimator.fit(table, Y).predict(table)
    for X in (pl.from_pandas(table), table.convert_dtypes(), table.to_numpy().tolist()):
        assert estimator.fit(X, Y).predict(X) == pytest.approx(expected)


def test_weights_act_like_repeated_rows_that_have_gaps():
    counts, X = np.arange(300) % 3, NUMBERS.to_numpy()
    weighted = ShapeRegressor().fit(X, Y, counts)
    repeated = ShapeRegressor().fit(X.repeat(counts, 0), Y.repeat(counts))
    assert np.array_equal(weighted.predict(X), repeated.predict(X))


def test_a_gap_that_a_spline_never_saw_stands_at_the_median():
    X = TABLE[["a", "c"]].to_numpy()
    estimator = ShapeRegressor(monotonic_cst=[1, 0]).fit(X, Y)
    with_gap, at_median = estimator.predict([[np.nan, 0.5], [np.median(X[:, 0]), 0.5]])
    assert with_gap == pytest.approx(at_median)


def test_a_declared_function_has_its_signs_by_place():
    X = TABLE[["c", "a"]]
    estimator = ShapeRegressor("function g(s, t)", monotonic_cst={"a": -1}).fit(X, Y)
    assert (estimator.predict(X.assign(a=1.0)) - estimator.predict(X.assign(a=0.0))).max() < 1e-9


def test_signs_reach_features_beyond_those_of_one_function(monkeypatch):
    monkeypatch.setattr("shapedsl.sklearn.drafts.MAX_ARGUMENTS", 8)
    X, noise = np.random.default_rng(5).random((100, 9)), (Y - TRUTH)[:100]
    estimator = ShapeRegressor(monotonic_cst={0: 1, 8: 1}).fit(X, X[:, 0] - X[:, 8] + noise)
    assert estimator.certificate_.proved and "f2" in str(estimator.model_)
    rises = estimator.predict(np.eye(9)[[0, 8]]) - estimator.predict(0 * X[:1])
    assert rises[0] > 0.5 and rises[1] >= -1e-12
    with pytest.raises(ValueError, match="9 features"):
        ShapeRegressor("f increasing").fit(X, X[:, 0])


@pytest.mark.filterwarnings("error")
def test_a_ridge_asks_for_a_gaussian_kernel():
    X = np.random.default_rng(6).random((30, 4))
    plain, gaussian = (
        ShapeRegressor(kernel=k, ridge=1e-3).fit(X, Y[:30]) for k in (None, "gaussian")
    )
    assert plain.predict(X) == pytest.approx(gaussian.predict(X))


@pytest.mark.parametrize(
    ("settings", "X", "said"),
    [
        ({"monotonic_cst": [1, 0]}, TABLE, "E680.*length 2, and X has 5 features"),
        ({"monotonic_cst": {"A": 1}}, TABLE, "did you mean `a`"),
        ({"monotonic_cst": {5: 1}}, TABLE, "index from 0 to 4"),
        ({"monotonic_cst": {"a": 2}}, TABLE, "must be -1, 0 or 1, not 2"),
        ({"monotonic_cst": {"a": 1, 0: -1}}, TABLE, "two values"),
        ({"monotonic_cst": "a"}, TABLE, "must be a dict"),
        ({"monotonic_cst": {"kind": 1}}, TABLE, "`kind`, whose labels have no order"),
        ({"kernel": "gaussian"}, NUMBERS, r"E682.*`in \(b\)` has a missing value"),
        ({"ridge": 1.0}, TABLE[["a", "kind"]].fillna("z"), "E682.*`kind` holds labels"),
    ],
)
def test_a_refusal_names_its_cause(settings, X, said):
    with pytest.raises(ValueError, match=said):
        ShapeRegressor(**settings).fit(X, Y)
