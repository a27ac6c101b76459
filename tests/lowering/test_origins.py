"""A linear term in a column that is far from zero, as times in seconds are."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.harness import noisy, solve


@pytest.mark.parametrize(
    "text",
    [
        "fit y ~ linear(t)",
        "fit y ~ f(x) + linear(t); f increasing",
        "fit y ~ f(x) + linear(t) loss absolute; predicted <= 9",
        "fit exp(y) ~ f(x) + linear(t) loss gamma",
    ],
)
def test_the_fit_does_not_depend_on_the_columns_origin(text):
    data = noisy(np.sqrt) | {"t": np.random.default_rng(1).permutation(60)}
    data["y"] += data["t"] / 60
    far = data | {"t": data["t"] + 1.7e9}
    assert_allclose(solve(text, far).predict(far), solve(text, data).predict(data), atol=5e-3)
