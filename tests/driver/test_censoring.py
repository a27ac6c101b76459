"""Responses that are intervals, against likelihoods that SciPy maximizes."""

import numpy as np
import pytest
from scipy import optimize, stats

import shapedsl
from shapedsl import embedding
from tests.harness import CHECKOUT, solve

RANDOM = np.random.default_rng(0)
X, Z, NOISE = RANDOM.random(150), RANDOM.normal(size=150), RANDOM.normal(size=150)
Y = 1 + 2 * X - 0.5 * Z + 0.8 * NOISE
LINE = "variable a; variable b; variable c; fit [lo, hi] ~ a + b * x + c * z"
ENDS = {
    "below": (np.where(Y < 2, -np.inf, Y), np.maximum(Y, 2)),
    "both": (np.where(Y < 1, -np.inf, Y.clip(1, 3)), np.where(Y > 3, np.inf, Y.clip(1, 3))),
    "rounded": (np.floor(Y), np.floor(Y) + 1),
}


def rows_of(lo, hi):
    lo, hi = (np.where(np.isinf(end), np.nan, end) for end in (lo, hi))
    return {"x": X, "z": Z, "lo": lo, "hi": hi}


def tobit(lo, hi, bounds=None):
    def cost(p):
        normal = stats.norm(p[0] + p[1] * X + p[2] * Z, np.exp(p[3]))
        chances = np.where(lo == hi, normal.pdf(lo), normal.cdf(hi) - normal.cdf(lo))
        return -np.log(chances.clip(1e-300)).sum()

    tight = {"ftol": 1e-15, "gtol": 1e-8}
    return optimize.minimize(
        cost, [1, 1, 0, 0], jac="3-point", bounds=bounds, options=tight, method="L-BFGS-B"
    )


@pytest.mark.parametrize("kind", ENDS)
def test_linear_terms_match_a_tobit_likelihood(kind):
    exact, fit = tobit(*ENDS[kind]), solve(LINE, rows_of(*ENDS[kind]))
    assert [fit[name] for name in "abc"] == pytest.approx(exact.x[:3], abs=1e-4)
    assert fit.hyperparameters["sigma"] == pytest.approx(np.exp(exact.x[3]), rel=1e-4)
    assert fit.statistics["log_likelihood"] == pytest.approx(-exact.fun, abs=1e-5)


def test_a_bounded_slope_matches_the_bounded_likelihood():
    exact = tobit(*ENDS["below"], [(None, None), (None, 1), (None, None), (None, None)])
    fit = solve(LINE + "; b <= 1", rows_of(*ENDS["below"]))
    assert [fit[name] for name in "abc"] == pytest.approx(exact.x[:3], abs=1e-4)


def test_an_open_end_may_be_empty_infinite_or_a_far_sentinel():
    lo, hi = ENDS["both"]
    slopes = [
        solve(LINE, rows_of(lo, hi) | ends)["b"]
        for ends in ({}, {"lo": lo, "hi": hi}, {"lo": lo.clip(-1e9), "hi": hi.clip(max=1e9)})
    ]
    assert slopes == pytest.approx([slopes[0]] * 3, rel=1e-6)


def test_a_file_may_spell_an_open_end_as_infinity(tmp_path):
    lo, hi = ENDS["both"]
    np.savetxt(
        path := tmp_path / "t.csv",
        np.c_[X, Z, lo, hi],
        "%.17g",
        ",",
        header="x,z,lo,hi",
        comments="",
    )
    assert solve(LINE, path)["b"] == pytest.approx(tobit(lo, hi).x[1], abs=1e-4)


def test_counts_of_brackets_are_as_good_as_their_rows():
    lows, counts = np.unique(np.floor(Y), return_counts=True)
    text = "variable a; fit [lo, lo + 1] ~ a"
    rows, table = (
        solve(text, {"lo": np.floor(Y)}),
        solve(text + " weight n", {"lo": lows, "n": counts}),
    )
    assert table.standard_errors["a"] == pytest.approx(rows.standard_errors["a"], rel=1e-3)
    assert table.standard_errors["a"] == pytest.approx(np.floor(Y).std() / 150**0.5, rel=0.02)


def test_a_curve_goes_on_past_the_limits_of_detection(tmp_path):
    fit = solve(shapedsl.load(CHECKOUT / "models" / "assay.shape"))
    dose = np.linspace(0.1, 9.9, 99)
    truth = 8 / (1 + np.exp(6 - dose))
    assert np.sqrt(np.mean((fit["f"](dose) - truth) ** 2)) < 0.2
    assert fit["f"](0.1) < 0.5 < 7 < fit["f"](9.9)
    fit.save(tmp_path / "a.fit")
    assert shapedsl.load_fit(tmp_path / "a.fit").hyperparameters == fit.hyperparameters


def test_a_written_sigma_is_kept():
    """One threshold for all is a probit model, whose scale only `sigma` can set."""
    m, above = shapedsl.Model(), Y > 2
    m.fit(("lo", "hi"), m.variable("a"), loss=embedding.censored(3))
    fit = solve(m, {"lo": np.where(above, 2, np.nan), "hi": np.where(above, np.nan, 2)})
    assert fit["a"] == pytest.approx(2 + 3 * stats.norm.ppf(above.mean()), abs=1e-5)


def test_ends_in_the_wrong_order_are_refused():
    with pytest.raises(shapedsl.DataError, match="row 1"):
        solve(LINE, rows_of(Y + 1, Y))


@pytest.mark.parametrize("cell", ["<0.05", ">100", "< 0,05", "≤1"])
def test_a_censored_cell_leads_to_intervals(cell):
    with pytest.raises(shapedsl.DataError, match=r"(?s)row 2.*fit \["):
        solve("fit y ~ f(x)", {"x": [1, 2, 3, 4], "y": ["1", cell, "2", "3"]})


def test_what_needs_a_conic_form_is_refused(tmp_path):
    model, rows = shapedsl.parse(LINE), rows_of(*ENDS["below"])
    with pytest.raises(shapedsl.ModelError, match="E509"):
        model.solve(rows, solver="clarabel")
    program = model.compile(rows)
    assert program.to_dict()["totals"]["exported_rows"] is None
    with pytest.raises(shapedsl.ModelError, match="E509"):
        program.write_cbf(tmp_path / "p.cbf")
    assert not [*tmp_path.iterdir()]
