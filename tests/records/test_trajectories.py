"""The path is the section at (3, x) of x″ = u − 2 on [1, 3], plus the drift's own at time 1.

With s = t − 1 that is u = 2 − s, v = 2 − s²/2 and x = 1 + 2s − s³/6, once the drift is held at 1.
"""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from shapedsl import DataError, ModelError, ShapeWarning, load_fit
from shapedsl.fits import Fit
from shapedsl.model.certificate import Certificate
from shapedsl.model.fitted import Estimate
from shapedsl.storage.checksums import checksum
from tests.fits.handmade import handmade

MODEL = """
trajectory x(t), v(t) on [1, 3] control u(t)
dynamics x' == v, v' == u - 2
minimize integral(u^2, [1, 3])
let lead = x + 2 * v
let power(t) = t * u(t)
x <= 9
"""
T = np.linspace(1, 3, 21)
S = T - 1
X, V, U = 1 + 2 * S - S**3 / 6, 2 - S**2 / 2, 2 - S


@pytest.fixture(scope="module")
def fit():
    record = handmade(MODEL, {})._record
    ((member, old),) = record.estimate.functions.items()
    # The first section starts the drift at −4, and the second raises it to 1.
    path = replace(
        old,
        centres=np.array([[3.0, 0], [1, 2]]),
        orders=np.zeros((2, 2), np.int64),
        coefficients=np.array([1.0, 5]),
    )
    return Fit(replace(record, estimate=Estimate({member: path}, {})), Certificate(()))


def test_states_controls_and_lets_go_by_their_names(fit):
    found = [fit["x"](T), fit["v"](t=T), fit["u"](T), fit["lead"](T), fit["power"](T)]
    assert_allclose(found, [X, V, U, X + 2 * V, T * U], atol=1e-13)
    slopes = [fit["x"].diff()(T), fit["x"].diff("t", "t")(T), fit["u"].diff()(T)]
    assert_allclose(slopes, [V, U - 2, -np.ones(21)], atol=1e-13)
    assert "u" in fit
    assert "1" not in fit
    with pytest.raises(ModelError, match="it has `x`, `v`, `u`, `lead`, `power`"):
        fit[fit._record.model.functions[0].name]


def test_answers(fit):
    assert fit["u"].integral(1, 3) == pytest.approx(2, abs=1e-12)
    assert fit["v"].inverse(1.5) == pytest.approx(2, abs=1e-12)
    assert fit["lead"].argmax() == pytest.approx(1 + 8**0.5 - 2, abs=1e-12)
    assert fit["power"].argmax() == pytest.approx(1.5, abs=1e-12)
    assert (fit["u"].argmax(), fit["u"].argmin("[1, 2]")) == (1, 2)


def test_times_outside_the_interval(fit):
    assert fit["x"](3 + 1e-15) == fit["x"](3)
    assert np.isnan(fit["x"](np.nan))
    for ask in (lambda: fit["u"]([2, 3.5]), lambda: fit["lead"].integral(2, 3.5)):
        with pytest.raises(DataError, match=r"no value at 3.5: its trajectory is on \[1, 3\]"):
            ask()
    with pytest.warns(ShapeWarning, match=r"2 of 3 rows .* interval \[1, 3\] \(first: row 1\)"):
        assert np.isnan(fit.predict({"t": [0, 2, 4]})).sum(axis=1).tolist() == [3, 0, 3]


def test_prediction_and_summary(fit):
    assert fit.outputs == ("x", "v", "u")
    assert_allclose(fit.predict({"t": T}).T, [X, V, U], atol=1e-13)
    lines = "trajectory  x(t), v(t) on [1, 3] control u(t)\ndynamics    x' == v, v' == -2 + u"
    assert lines in str(fit)
    assert "function" not in str(fit)


def test_a_round_trip(fit):
    assert_array_equal(pickle.loads(pickle.dumps(fit)).predict({"t": T}), fit.predict({"t": T}))


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("centres", [[3, 3], [1, 2]], "a time of the trajectory, and a state"),
        ("centres", [[3, 0], [0.5, 2]], "a time of the trajectory, and a state"),
        ("orders", [[1, 0], [0, 0]], "too rough"),
        ("kernel", {"gains": [[0], [2], [0]]}, "not the kernel that the model gives"),
    ],
)
def test_a_saved_path_must_be_one_of_the_system(fit, tmp_path, key, value, cause):
    fit.save(path := tmp_path / "a.fit")
    document = json.loads(path.read_text())
    basis = document["bases"][0]
    basis[key] = basis[key] | value if key == "kernel" else value
    path.write_text(json.dumps(document | {"checksum": checksum(document)}))
    with pytest.raises(DataError, match=cause):
        load_fit(path)
