"""A fit that obeys its model, but may not be what was hoped for, says so."""

import numpy as np
import pytest

import shapedsl
from tests.harness import GAUSSIAN, codes, noisy, solve

RISING = GAUSSIAN + "rising: f increasing\nidle: f <= 5"
STEP = noisy(lambda x: 1 / (1 + np.exp(-20 * (x - 0.5))))


def warned(code, data, **options):
    with pytest.warns(shapedsl.ShapeWarning, match=code):
        fit = shapedsl.parse(RISING).solve(data, **options)
    assert fit.certificate.proved
    assert codes(fit) == [code]
    return fit, fit.warnings[0]


def test_a_fit_that_the_margins_flattened_says_so():
    fit, warning = warned("W502", STEP, tightening="ball", cells=5)
    assert fit.status == "flattened"
    assert fit.predict(STEP) == pytest.approx(STEP["y"].mean(), abs=1e-3)
    assert "`f`" in warning.message
    assert "`tightening`" in warning.suggestion
    assert "flattened" in fit.summary()


@pytest.mark.parametrize(
    ("options", "advice"),
    [({"cells": 6}, "`cells`"), ({"tightening": "ball", "cells": 200}, "`tightening`")],
)
def test_a_missed_gap_says_so_and_its_advice_works(options, advice):
    fit, warning = warned("W501", STEP, **options)
    assert fit.status == "gap_missed"
    assert f"{fit.gap:.2g}" in warning.message
    assert advice in warning.suggestion
    assert "missed" in fit.summary()

    better = solve(RISING, STEP)
    assert (better.status, codes(better)) == ("optimal", [])
    assert fit.lower_bound <= better.objective < fit.objective * (1 - 1e-3)


def test_falling_data_contradict_increasing():
    data = noisy(lambda x: -x)
    fit, warning = warned("W503", data)
    assert fit.predict(data) == pytest.approx(data["y"].mean(), abs=0.02)
    assert fit.status == "optimal"
    assert "`rising`" in warning.message
    assert warning.span.line == 3


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("truth", [np.zeros_like, np.sqrt])
def test_noise_alone_contradicts_nothing(truth, seed):
    assert codes(solve(RISING, noisy(truth, noise=0.3, seed=seed))) == []
