"""The verifier's own decomposition of a sum, on tables and on fits that are made by hand."""

from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest

from shapedsl.additive.elimination import Forest
from shapedsl.model.kernels import Effect
from shapedsl.verify import certify
from shapedsl.verify.sums.least import least
from tests.additive.tables import table
from tests.harness import estimate_of, expansion_of, solve


@pytest.mark.parametrize("seed", range(30))
def test_the_least_is_exact_on_a_tree_and_never_too_high_on_cycles(seed):
    rng, names = np.random.default_rng(seed), "pqrst"
    pairs = [(names[rng.integers(j)], names[j]) for j in range(1, 5)]
    extra = [own for own in combinations(names, 2) if seed % 2 and rng.uniform() < 0.4]
    scopes = [*zip(names), *pairs, *extra]
    tables = [rng.standard_normal([3] * len(scope)) for scope in scopes]
    true = min(
        sum(
            t[tuple(states[names.index(n)] for n in s)] for s, t in zip(scopes, tables, strict=True)
        )
        for states in product(range(3), repeat=5)
    )
    bound, forest = (
        least([*zip(scopes, tables, strict=True)])[0],
        Forest(scopes, dict.fromkeys(names, 3), None),
    )
    assert bound <= true + 1e-12 and forest.below(tables, true + 1e-9, 1) is not None
    if not extra:
        assert bound == pytest.approx(true) and forest.below(tables, true - 1e-9, 1) is None


def checked(constraint, pair, other=1):
    """The check on f = a + a pair of a and another argument, with one quadratic piece each way.

    Its slots are three Bernstein coefficients and a gap; or four levels, a gap and the unseen.
    """
    fit = solve(f"fit y ~ f(a, b, c, kind); {constraint}", table(100))
    old, unit = expansion_of(fit), (0.0, 1.0)
    effects = Effect((0,), (unit,)), Effect((0, other), (unit, unit if other == 1 else ()))
    new = replace(
        old,
        kernel=replace(old.kernel, degree=2, effects=effects),
        coefficients=np.append([0, 0.5, 1, 0], pair),
        constant=0.0,
    )
    estimate = estimate_of(fit)
    estimate = replace(estimate, functions=dict.fromkeys(estimate.functions, new))
    return certify(fit._record.problem, estimate).checks[0]


def pair_with(place, value, slots=4):
    pair = np.zeros((4, slots))
    pair[place] = value
    return pair


def test_a_pair_that_undoes_a_main_effect_in_one_corner_is_rejected():
    """The slope of a − k·a²b² is 1 − 2k·ab², whose least is 1 − 2k."""
    assert checked("f increasing in a", pair_with((2, 2), -0.499)).verdict == "proved"
    check = checked("f increasing in a", pair_with((2, 2), -0.501))
    assert (check.verdict, check.witness["a"], check.witness["b"]) == ("violated", 1, 1)
    assert check.amount == pytest.approx(0.002)


@pytest.mark.parametrize(
    ("other", "slot", "said"),
    [(1, 3, "b missing"), (3, 2, 'kind = "w"'), (3, 4, "kind missing"), (3, 5, "kind unseen")],
)
def test_a_shape_that_fails_at_one_gap_or_level_is_rejected(other, slot, said):
    check = checked("f increasing in a", pair_with((2, slot), -0.6, 3 + other), other)
    assert check.verdict == "violated" and said in check.part


def test_a_gap_belongs_only_to_a_region_that_spans_its_input():
    pair = pair_with((2, 3), -0.6)
    narrow = 'f(a, b, 0.5, "u") >= 0.5 on [0.9, 1] * [0, {}]'
    assert checked(narrow.format(0.9), pair).verdict == "proved"
    assert checked(narrow.format(1), pair).verdict == "violated"


def test_a_dip_between_the_knots_is_found_and_a_near_miss_is_not():
    """With a = 0, the pair is 1 − 2k·b(1 − b) less its ends' weight, whose least is (1 − k)/2."""
    for depth, verdict in ((0.98, "proved"), (1.02, "violated")):
        assert checked("f >= 0", np.tile([1, -depth, 1, 1], (4, 1))).verdict == verdict


def test_joint_convexity_is_refuted_by_a_saddle():
    """This is a + ab, which is convex in each argument alone."""
    saddle = np.outer([0, 0.5, 1, 0], [0, 0.5, 1, 0])
    assert checked("f convex in a; f convex in b", saddle).verdict == "proved"
    assert checked("f convex", saddle).verdict == "violated"


def test_wide_quantiles_that_cross_at_one_level_are_rejected():
    rows = table(400).assign(y=lambda own: own["y"] * (own["kind"] != "u"))
    text = "function q[t in {0.2, 0.8}](*); fit y ~ q[t](*) loss pinball(t); q noncrossing"
    fit = solve(text, rows[["a", "kind", "y"]])
    estimate = estimate_of(fit)
    (low, lower), (high, _) = estimate.functions.items()
    # The upper one is the lower one plus 1, less 1.5 at the level "w".
    kernel = replace(lower.kernel, effects=(Effect((1,), ((),)),))
    flat = replace(lower, kernel=kernel, coefficients=np.zeros(6), constant=0.0)
    dipped = replace(flat, coefficients=-1.5 * np.eye(6)[2], constant=1.0)
    altered = replace(estimate, functions={low: flat, high: dipped})
    (check,) = certify(fit._record.problem, altered).checks
    assert check.verdict == "violated" and 'kind = "w"' in check.part
    assert check.amount == pytest.approx(0.5)


def test_a_random_slope_that_undoes_a_main_effect_is_rejected():
    rows = table(800).assign(y=lambda own: own["a"] * np.where(own["kind"] == "v", -1, 2))
    fit = solve("fit y ~ f(a) + random(kind) * a", rows)
    (check,) = fit.verify("predicted increasing in a").checks
    assert check.verdict == "violated" and 'kind = "v"' in check.part
    assert check.amount == pytest.approx(1, abs=0.01)


def test_a_written_pair_that_undoes_another_is_rejected():
    """The slope of a + ab − 3ac along a is least, −2, at b = 0 and c = 1."""
    rows = table(800).assign(y=lambda own: own["a"] * (1 + own["b"] - 3 * own["c"]))
    text = """function f(a, b); function g(a, c); let t(a, b, c) = f(a, b) + g(a, c)
    fit y ~ t(a, b, c); t >= -10"""
    (check,) = solve(text, rows).verify("t increasing in a").checks
    assert check.verdict == "violated" and check.witness["b"] < 0.1 < 0.9 < check.witness["c"]
    assert check.amount == pytest.approx(2, rel=0.1)
