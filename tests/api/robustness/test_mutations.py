"""A few seeds of `make fuzz`: damage ends in a result or in a ShapeError."""

from collections import Counter

import pytest

from tests.api.robustness import damaged_fits, damaged_models


@pytest.mark.parametrize("text", damaged_models.MODELS, ids=range(len(damaged_models.MODELS)))
def test_the_undamaged_models_solve(text):
    assert '"shapedsl-fit"' in damaged_fits.saved(text)


def test_a_damaged_model_is_solved_or_refused(tmp_path):
    path = tmp_path / "a.fit"
    outcomes = Counter(damaged_models.outcome(seed, path, 120) for seed in range(103, 125))
    assert outcomes["solved"] > 2 and len(outcomes) > 2, outcomes


def test_a_damaged_fit_is_used_or_refused(tmp_path):
    outcomes = Counter(damaged_fits.outcome(seed, tmp_path / "a.fit") for seed in range(80))
    assert outcomes["used"] > 2 and outcomes["E603"] > 20, outcomes
