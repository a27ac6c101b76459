"""The function is exp(−x²/2): falling for x > 0, concave up to 1 and convex from there."""

import pickle

import numpy as np
import pytest

import shapedsl
from shapedsl import DataError, ModelError, ShapeWarning
from tests.fits.handmade import DATA, handmade

MODEL = "fit y ~ f(x); f decreasing"


def reloaded(fit):
    return pickle.loads(pickle.dumps(fit))


@pytest.mark.parametrize("keep", [lambda fit: fit, reloaded])
@pytest.mark.parametrize(
    ("text", "holds"),
    [
        (None, True),
        ("f convex on [1.1, max(x)]", True),
        ("f convex", False),
        ("f concave on [min(x), 0.9]", True),
        ("f <= max(y)", True),
        ("f >= min(y)", False),
        ("f nonnegative; f increasing", False),
    ],
)
def test_shapes_never_imposed(keep, text, holds):
    assert keep(handmade(MODEL)).verify(text).proved is holds


def test_a_witness_lies_where_the_shape_fails():
    (check,) = handmade(MODEL).verify("f convex").checks
    assert check.verdict == "violated"
    assert 0.5 <= check.witness["x"] < 1


@pytest.mark.parametrize(
    "text", ["f(x) <= y on rows", "f <= mean(y)", "f(x[2]) <= 1", "f <= max(z)"]
)
def test_facts_that_were_not_saved_are_asked_for(text):
    fit = reloaded(handmade(MODEL))
    with pytest.raises(DataError, match="--data"):
        fit.verify(text)
    assert fit.verify(text, data=DATA).proved


def test_a_constraint_on_rows_is_proved_without_the_data():
    assert reloaded(handmade(MODEL + "; f(x) <= y on rows")).certificate.proved
    assert not reloaded(handmade(MODEL + "; f(x) >= y on rows")).certificate.proved


def test_data_replace_the_training_region():
    fit = handmade(MODEL)
    assert fit.verify(data={"x": [1, 5]}).proved
    assert not fit.verify(data={"x": [-1, 5]}).proved
    with pytest.warns(ShapeWarning, match="dropped 1"):
        assert fit.verify(data={"x": [-1, 1, 5], "y": [None, 0, 0]}).proved


def test_an_implied_fit_keeps_its_columns():
    fit = reloaded(handmade("f decreasing", {"data": {"x": DATA["x"], "y": DATA["y"]}}))
    assert fit.verify("f convex", data={"x": [2, 3], "y": [0, 0], "w": [0, 0]}).proved


@pytest.mark.parametrize("text", ["", "# nothing", "g increasing", "fit y ~ f(x)", 3])
def test_text_that_is_no_constraint_is_never_proved(text):
    with pytest.raises(ModelError):
        handmade(MODEL).verify(text)


def test_a_variable_s_range_counts_for_the_model_but_not_for_new_text():
    fit = handmade("variable b in [0, 1]; fit y ~ f(x) + b * z")
    assert [check.verdict for check in fit.certificate.checks] == ["violated"]
    assert fit.verify("f decreasing").proved


def test_a_misread_bound_is_refused_each_time_that_it_is_put():
    x = np.linspace(0, 1, 20)
    text = "function f(x) kernel gaussian(1); fit y ~ f(x) loss logistic ridge 1e-2"
    fit = shapedsl.parse(text).solve({"x": x, "y": x})
    for _ in range(2):
        with pytest.raises(shapedsl.ModelError, match="E234"):
            fit.verify("0 <= f <= 1")
