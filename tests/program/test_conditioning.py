from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from shapedsl.program.conditioning import condition
from shapedsl.program.matrix import Matrix, Panel
from tests.solvers.programs import (
    LIKELIHOODS,
    RESIDUAL_LOSSES,
    block,
    loss,
    program,
    random_program,
)


@pytest.mark.parametrize("seed", range(12))
def test_the_change_is_exact(seed):
    posed = random_program(seed, (*RESIDUAL_LOSSES, *LIKELIHOODS))
    conditioned = condition(posed, 0.0, None)
    y = np.random.default_rng(seed).normal(size=conditioned.program.size)
    x = conditioned.centre + conditioned.transform @ y
    found = conditioned.program.objective(y) * conditioned.objective_scale
    assert found == pytest.approx(posed.objective(x), rel=1e-10)
    for old, new, scales in zip(
        posed.blocks,
        conditioned.program.blocks,
        (r.scales for r in conditioned.rewrites),
        strict=True,
    ):
        expected = 0 if old.cone == "zero" else new.values(y) * scales
        assert_allclose(old.values(x), expected, atol=1e-12)


@pytest.mark.parametrize("name", RESIDUAL_LOSSES)
def test_the_solver_sees_the_same_numbers_in_any_unit(name):
    rng = np.random.default_rng(0)
    design, targets, rows = rng.normal(size=(30, 3)), rng.normal(size=30), rng.normal(size=(5, 3))

    def numbers(unit):
        fitted = loss(name, design, unit * targets, 0.4 * (unit if name == "huber" else 1))
        limits = block("nonneg", rows, np.full(5, unit))
        posed = program(
            [0] * 3, limits, losses=[fitted], scales=np.full(3, unit), groups=(range(3),)
        )
        seen = condition(posed, 0.0, None).program
        (own,), (limits,) = seen.losses, seen.blocks
        arrays = own.design.dense(), own.targets, own.weights, limits.matrix.dense(), limits.offset
        return np.concatenate([array.ravel() for array in arrays])

    assert_allclose(numbers(1e-7), numbers(1e9), rtol=1e-7)


def test_rows_that_the_equalities_decide():
    pin = block("zero", [[1, 0]], [-1])
    met = condition(program([0, 1], pin, block("nonneg", [[1, 0], [0, 1]], [-1, 0])), 1e-8, None)
    assert met.rewrites[1].kept.tolist() == [1]
    assert condition(program([0, 1], pin, block("nonneg", [[1, 0]], [-2])), 0.0, None) is None


def test_tall_features_are_not_copied():
    features = np.random.default_rng(0).normal(size=(30_000, 20))
    first = loss("pinball", features, features[:, 0] ** 2, 0.5)
    losses = [replace(first, design=Matrix((30_000, 40), (Panel(s, features),))) for s in (0, 20)]
    posed = program([0] * 40, losses=losses, groups=(range(20), range(20, 40)))
    for own in condition(posed, 0.0, None).program.losses:
        assert own.design.panels[0].features is features
