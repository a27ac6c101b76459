"""Past a limit the answer is a refusal. benchmarks/limits.py measures how soon it comes."""

import pytest

import shapedsl
from tests.api.robustness.oversized import CASES, TABLE
from tests.harness import solve


@pytest.mark.parametrize(("text", "code", "options"), CASES.values(), ids=CASES)
def test_an_oversized_model_is_refused(text, code, options):
    with pytest.raises(shapedsl.ModelError) as caught:
        solve(text, TABLE, **options)
    assert caught.value.diagnostics[0].code == code
    assert len(str(caught.value)) < 2000


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("f(1e300) == 0", "an argument is 1e.300, .* at most 1e.35"),
        ("f >= 0 on [0, 1e-300]", "length is 1e-300, .* at least 1e-30"),
        ("1e-300 * f >= 1", "a coefficient"),
        ("f >= 0 penalty 1e300", "the penalty"),
        ("variable b in [0, 1e100]; f <= b", "an end of the range"),
    ],
)
def test_a_number_whose_square_may_overflow_is_refused(line, cause):
    with pytest.raises(shapedsl.ModelError, match=cause):
        solve(f"fit y ~ f(x)\n{line}", TABLE)


def test_extreme_numbers_may_rescale_a_column_or_stand_for_zero():
    model = "function f(x) kernel gaussian(1)\nfit {} ~ f(x) ridge 0.01\nf >= {}"
    plain = solve(model.format("y", 0), TABLE)
    scaled = solve(model.format("y / 1e200", 1e-300), TABLE | {"y": 1e200 * TABLE["y"]})
    assert scaled.objective == pytest.approx(plain.objective, rel=2e-3)
