"""The estimators as scikit-learn's users meet them."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import special

import shapedsl

pytest.importorskip("sklearn", reason="scikit-learn is not installed")

from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from shapedsl.sklearn import ShapeClassifier, ShapeQuantileRegressor, ShapeRegressor

pytestmark = pytest.mark.filterwarnings("ignore:.*W601")

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(size=(60, 2))
X1 = X[:, :1]
NOISE = RANDOM.normal(0, 0.1, 60)
Y = X[:, 0] ** 2 + NOISE
COUNTS = RANDOM.integers(0, 4, 60)
GRID = np.linspace(X1.min(), X1.max(), 500)[:, None]
FIXED = {"bandwidth": 0.5, "ridge": 1e-3}


def kernel_ridge(weights, bandwidth, ridge):
    """The closed form of Gaussian kernel ridge regression with a free constant, on the grid."""
    gram = np.exp(-((X1 - X1.T) ** 2) / (2 * bandwidth**2))
    shares = weights / weights.sum()
    top = np.column_stack([shares[:, None] * gram + ridge * np.eye(60), shares])
    solution = np.linalg.solve(np.vstack([top, [*np.ones(60), 0]]), [*(shares * Y), 0])
    return np.exp(-((GRID - X1.T) ** 2) / (2 * bandwidth**2)) @ solution[:-1] + solution[-1]


def test_a_constraint_alone_gives_a_proved_fit():
    estimator = ShapeRegressor("f increasing").fit(X1, Y)
    assert isinstance(estimator.fit_, shapedsl.Fit)
    assert estimator.certificate_.proved
    assert np.diff(estimator.predict(GRID)).min() >= -1e-12
    assert np.abs(estimator.predict(GRID) - GRID[:, 0] ** 2).mean() < 0.04


@pytest.mark.parametrize("weights", [np.ones(60), COUNTS, X[:, 1]])
def test_the_parameters_and_weights_give_kernel_ridge_regression(weights):
    estimator = ShapeRegressor(**FIXED).fit(X1, Y, sample_weight=weights)
    assert estimator.predict(GRID) == pytest.approx(kernel_ridge(weights, **FIXED), abs=1e-3)


@pytest.mark.parametrize("inputs", [X1, X1.round(1)], ids=["copies", "replicates"])
def test_weights_act_like_repeated_rows_in_any_order(inputs):
    weighted = ShapeRegressor("f increasing").fit(inputs[::-1], Y[::-1], COUNTS[::-1])
    repeated = ShapeRegressor("f increasing").fit(inputs.repeat(COUNTS, 0), Y.repeat(COUNTS))
    assert np.array_equal(weighted.predict(GRID), repeated.predict(GRID))
    assert np.abs(weighted.predict(GRID) - GRID[:, 0] ** 2).mean() < 0.04


def test_a_model_that_counts_rows_sees_them_as_given():
    inputs, targets = X1.repeat(COUNTS, 0), Y.repeat(COUNTS)
    text = "mean(f(x0)) == 2; f(x0[1]) == 3"
    values = ShapeRegressor(text, **FIXED).fit(inputs, targets).predict(inputs)
    assert (values.mean(), values[0]) == pytest.approx((2, 3), abs=1e-5)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_written_fit_reads_labels_and_multiplies_its_weight(frame):
    is_b = X[:, 1] > 0.5
    table = frame({"size (m)": X[:, 0], "kind": np.where(is_b, "b", "a"), "w": 1 + X[:, 1]})
    text = "fit y ~ linear(`size (m)`) + factor(kind) weight w + 1  # a comment"
    estimator = ShapeRegressor(text).fit(table, Y, sample_weight=COUNTS)
    design = np.column_stack([X[:, 0], is_b])
    expected = LinearRegression().fit(design, Y, COUNTS * (2 + X[:, 1])).predict(design)
    assert estimator.predict(table) == pytest.approx(expected, abs=1e-5)


def test_a_missing_label_needs_an_effect_of_its_own():
    table = pd.DataFrame({"kind": ["a", "b"] * 30})
    estimator = ShapeRegressor("fit y ~ factor(kind)").fit(table, Y)
    table.iloc[:5, 0] = None
    with pytest.raises(ValueError, match=r"missing value.* 5 of its rows"):
        estimator.predict(table)
    assert estimator.fit(table, Y).predict(table)[0] == pytest.approx(Y[:5].mean(), abs=1e-4)
    with pytest.raises(ValueError, match="would drop"), warnings.catch_warnings(action="ignore"):
        estimator.set_params(model="fit y ~ factor(kind) missing drop").fit(table, Y)
    with pytest.raises(NotFittedError):
        estimator.predict(table)


def test_a_declared_function_takes_the_features_in_order_or_by_name():
    expected = kernel_ridge(np.ones(60), **FIXED)
    in_order = ShapeRegressor("function g(t) kernel gaussian(0.5)", ridge=1e-3).fit(X1, Y)
    by_name = ShapeRegressor("function g(x1)", **FIXED).fit(X[:, ::-1], Y)
    assert in_order.predict(GRID) == pytest.approx(expected, abs=1e-3)
    assert by_name.predict(np.hstack([0 * GRID, GRID])) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    "name", ["y", "f", "tau", "fit", "sample_weight", " a ", "a`)\nf decreasing #", "x); f <= 0"]
)
def test_an_odd_name_stays_a_name(frame, name):
    estimator = ShapeQuantileRegressor("f >= 0.2", quantiles=[0.3, 0.7], **FIXED)
    plain = clone(estimator).fit(X1, Y, COUNTS).predict(X1)
    table = frame({name: X[:, 0]})
    assert estimator.fit(table, Y, COUNTS).predict(table) == pytest.approx(plain)
    assert len(estimator.certificate_.checks) == 2


def test_names_that_clash_once_cleaned_stay_distinct():
    table = pd.DataFrame(np.hstack([X, X**2]), columns=["a ", "a", "a`", "a_"])
    assert ShapeRegressor(**FIXED).fit(table, Y).arguments_ == ("a__", "a", "a___", "a_")


@pytest.mark.parametrize(
    ("name", "text"),
    [("y", "f increasing in y"), ("y", "fit y ~ f(y_); f increasing"), ("f", "f increasing in f")],
)
def test_a_feature_may_share_its_name_with_the_response_or_the_function(name, text):
    table = pd.DataFrame({name: X[:, 0]})
    estimator = ShapeRegressor(text).fit(table, 5 + Y)
    assert np.abs(estimator.predict(table) - 5 - X[:, 0] ** 2).mean() < 0.04


def test_more_features_than_a_function_takes_are_all_used(monkeypatch):
    monkeypatch.setattr("shapedsl.sklearn.drafts.MAX_ARGUMENTS", 20)
    wide = np.random.default_rng(1).normal(size=(12, 21))
    estimator = ShapeRegressor(kernel="linear", ridge=1.0).fit(wide, wide[:, 20])
    centred = wide - wide.mean(axis=0)
    gram = centred @ centred.T
    expected = gram @ np.linalg.solve(gram + 12 * np.eye(12), centred[:, 20]) + wide[:, 20].mean()
    assert estimator.predict(wide) == pytest.approx(expected, abs=1e-4)


def test_quantile_curves_keep_their_order_and_their_levels():
    levels = [0.8, 0.2, 0.5]
    estimator = ShapeQuantileRegressor("f increasing", quantiles=levels).fit(X1, Y)
    assert estimator.certificate_.proved
    assert estimator.quantiles_.tolist() == levels
    assert np.diff(estimator.predict(GRID)[:, [1, 2, 0]]).min() >= 0
    fitted = estimator.predict(X1)
    assert (Y[:, None] <= fitted).mean(axis=0) == pytest.approx(levels, abs=0.06)
    explained = [
        1
        - mean_pinball_loss(Y, column, alpha=level)
        / mean_pinball_loss(Y, np.full(60, np.quantile(Y, level)), alpha=level)
        for level, column in zip(levels, fitted.T, strict=True)
    ]
    assert estimator.score(X1, Y) == pytest.approx(np.mean(explained), abs=1e-3)


def test_quantiles_of_many_features_cross_nowhere():
    wide = np.random.default_rng(2).normal(size=(560, 10))
    estimator = ShapeQuantileRegressor(quantiles=[0.55, 0.45, 0.5], kernel="linear", ridge=1e-3)
    estimator.fit(wide[:60], Y)
    assert estimator.predict(wide[:60]) == pytest.approx(
        estimator.fit_["f"](*wide[:60].T), abs=1e-6
    )
    assert np.diff(estimator.fit_["f"](*wide.T)[:, [1, 2, 0]]).min() < -1e-3
    assert np.diff(estimator.predict(wide)[:, [1, 2, 0]]).min() >= 0


def test_a_written_family_gives_the_levels():
    text = "function q[p in {0.25, 0.75}](x)"
    written = ShapeQuantileRegressor(text, **FIXED).fit(X1, Y)
    supplied = ShapeQuantileRegressor(quantiles=[0.25, 0.75], **FIXED).fit(X1, Y)
    assert written.quantiles_.tolist() == [0.25, 0.75]
    assert written.predict(GRID) == pytest.approx(supplied.predict(GRID))
    assert ShapeQuantileRegressor(quantiles=[0.25], **FIXED).fit(X1, Y).predict(X1).shape == (60,)


def test_a_linear_classifier_is_logistic_regression():
    labels = np.where(Y > 0.3, "high", "low")
    estimator = ShapeClassifier("fit y ~ linear(x0) + linear(x1)").fit(X, labels)
    peer = LogisticRegression(C=1e12, tol=1e-10).fit(X, labels)
    assert estimator.decision_function(X) == pytest.approx(peer.decision_function(X), abs=1e-2)
    assert estimator.predict_proba(X) == pytest.approx(peer.predict_proba(X), abs=1e-3)
    assert estimator.predict(X).tolist() == peer.predict(X).tolist()


def test_a_classifiers_constraint_binds_the_log_odds_of_the_second_class():
    estimator = ShapeClassifier("f increasing; -9 <= f <= 1").fit(X1, np.where(Y > 0.3, 7, -1))
    chances = estimator.predict_proba(GRID)[:, 1]
    assert np.diff(chances).min() >= -1e-12
    assert chances[0] < 0.2 and 0.65 < chances[-1] <= special.expit(1)


def test_three_classes_go_through_one_against_the_rest():
    labels = np.digitize(X[:, 0], [1 / 3, 2 / 3])
    with pytest.raises(ValueError, match="OneVsRestClassifier"):
        ShapeClassifier().fit(X1, labels)
    wrapped = OneVsRestClassifier(ShapeClassifier(bandwidth=0.2, ridge=1e-4)).fit(X1, labels)
    assert wrapped.score(X1, labels) > 0.9


def test_a_grid_search_over_a_pipeline_finds_the_true_shape_and_pickles():
    table = pd.DataFrame({"dose": X[:, 0]})
    steps = make_pipeline(
        StandardScaler().set_output(transform="pandas"), ShapeRegressor(ridge=1e-3)
    )
    grid = {
        "shaperegressor__model": ["f concave in dose", "f convex in dose"],
        "shaperegressor__bandwidth": np.array([1, 3]),
    }
    with warnings.catch_warnings(action="ignore"):
        search = GridSearchCV(steps, grid, cv=3, error_score="raise").fit(table, Y)
    assert search.best_params_["shaperegressor__model"] == "f convex in dose"
    restored = pickle.loads(pickle.dumps(search.best_estimator_))
    assert np.array_equal(restored.predict(table), search.predict(table))
    assert restored[-1].certificate_.proved


def test_params_reach_the_model():
    estimator = ShapeRegressor("param top = 1; f <= top", params={"top": 0.5}, **FIXED)
    assert 0.49 < estimator.fit(X1, Y).predict(GRID).max() <= 0.5


def test_rows_outside_the_region_warn_once_in_a_cross_validation():
    estimator = ShapeRegressor("only_here: f increasing on K", **FIXED)
    order = np.argsort(X[:, 0])
    with warnings.catch_warnings(record=True, action="always") as caught:
        cross_val_score(estimator, X1[order], Y[order], cv=KFold(3), error_score="raise")
    assert ["W601" in str(warning.message) for warning in caught] == [True]


def test_a_bad_row_keeps_the_callers_number():
    targets = np.where(np.arange(60) == 4, -1, COUNTS)
    with pytest.raises(shapedsl.DataError, match="row 5"):
        ShapeRegressor(loss="poisson").fit(X1, targets)


@pytest.mark.parametrize(
    ("estimator", "code"),
    [
        (ShapeRegressor(3), "E680"),
        (ShapeRegressor(kernel="gaussian; f <= 0"), "E680"),
        (ShapeRegressor(kernel="gaussian + linear", bandwidth=1), "E680"),
        (ShapeRegressor(bandwidth=[1, -1]), "E680"),
        (ShapeRegressor(ridge="1"), "E680"),
        (ShapeRegressor("fit y ~ f(x0) ridge 1", ridge=2), "E680"),
        (ShapeRegressor("fit y ~ f(x0)", bandwidth=2), "E680"),
        (ShapeRegressor("function f(x) kernel linear", kernel="gaussian"), "E680"),
        (ShapeClassifier("fit y ~ f(x0) loss squared"), "E680"),
        (ShapeQuantileRegressor(quantiles=[0.5, 1]), "E680"),
        (ShapeQuantileRegressor("function f[p in {0.1, 0.9}](x)", quantiles=0.2), "E680"),
        (ShapeQuantileRegressor("fit y ~ f(x0)", quantiles=[0.1, 0.9]), "E681"),
        (ShapeQuantileRegressor("fit y ~ f(x0) loss squared"), "E681"),
        (ShapeRegressor("fit log(y) ~ f(x0)"), "E681"),
        (ShapeRegressor("fit y ~ f(y)"), "E681"),
        (ShapeRegressor("fit y ~ f(x0); fit y ~ g(x0)"), "E681"),
        (ShapeRegressor("function f(x); function g(x)"), "E681"),
        (ShapeRegressor("function f[i in 1..2](x)"), "E681"),
        (ShapeRegressor("fit density p(x0) on [0, 1]"), "E681"),
    ],
    ids=str,
)
def test_a_wrong_estimator_is_a_coded_value_error(estimator, code):
    with pytest.raises(ValueError, match=code) as caught:
        estimator.fit(X1, Y > 0.3)
    assert isinstance(caught.value, shapedsl.ModelError)


@pytest.mark.filterwarnings("ignore:.*W311")
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, lambda data: data["x0"][:, None]])
def test_dates_count_days_whatever_their_unit(frame):
    days = np.arange(20)
    dates = np.datetime64("2020-01-01") + days
    estimator = ShapeRegressor(kernel="linear", ridge=1e-6)
    estimator.fit(frame({"x0": dates.astype("M8[ns]")}), days)
    assert estimator.predict(frame({"x0": dates.astype("M8[ms]")})) == pytest.approx(days, abs=1e-2)
