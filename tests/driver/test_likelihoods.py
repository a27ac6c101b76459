import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import simpson

import shapedsl
from tests.driver.simulated import CURVE, codes, design, table
from tests.harness import certify, estimate_of, problem_of, solve

DATA = table()
GRID = np.linspace(0, 1, 401)


@pytest.mark.parametrize(
    ("response", "rest", "family", "settings"),
    [
        ("y", "", "Gaussian", {}),
        ("y", "weight exposure", "Gaussian", {"var_weights": DATA["exposure"]}),
        ("event", "loss logistic", "Binomial", {}),
        (
            "hits / trials",
            "loss logistic weight trials",
            "Binomial",
            {"var_weights": DATA["trials"]},
        ),
        ("count", "+ log(exposure) loss poisson", "Poisson", {"exposure": DATA["exposure"]}),
        ("size", "loss gamma", "Gamma", {}),
        ("claim", "loss tweedie(1.5)", "Tweedie", {}),
    ],
)
def test_parametric_fits_agree_with_statsmodels(response, rest, family, settings):
    sm = pytest.importorskip("statsmodels.api")
    log = {"link": sm.families.links.Log()}
    options = {"Gamma": log, "Tweedie": log | {"var_power": 1.5}}.get(family, {})
    y = DATA[response] * 1.0 if response in DATA else DATA["hits"] / DATA["trials"]
    peer = sm.GLM(y, design(DATA), getattr(sm.families, family)(**options), **settings).fit(
        tol=1e-12
    )

    fit = solve(f"fit {response} ~ linear(x) + factor(kind) {rest}", DATA)

    effects = fit["factor(kind)"]
    found = [fit["intercept"], fit["linear(x)"], effects["b"], effects["c"]]
    # An objective that is right to 1e-9 places its minimizer to about the root of that.
    assert found == pytest.approx(peer.params, abs=1e-4)
    assert effects["a"] == pytest.approx(0, abs=1e-9)
    assert fit.predict(DATA) == pytest.approx(peer.fittedvalues, rel=1e-4, abs=1e-5)
    total = np.sum(settings.get("var_weights", np.ones(len(y))))
    halves = 1 if family == "Gaussian" else 2
    assert fit.objective == pytest.approx(peer.deviance / halves / total, rel=1e-6)


@pytest.mark.parametrize(
    "fit_text",
    [
        "event ~ f(x) loss logistic",
        "count ~ f(x) + log(exposure) loss poisson",
        "size ~ f(x) loss gamma",
        "claim ~ f(x) loss tweedie(1.3)",
        "density f(x) on [0, 1]",
    ],
)
def test_both_back_ends_find_one_constrained_optimum(fit_text):
    text, data = f"{CURVE}fit {fit_text} ridge 1e-3\ndf <= -0.2 on [0, 1]", table(40)
    dense, conic = (solve(text, data, solver=name) for name in ("dense", "clarabel"))
    assert dense.objective == pytest.approx(conic.objective, rel=2e-3, abs=1e-5)
    for fit in (dense, conic):
        assert fit.certificate.proved
        assert -0.21 < fit["f"].diff()(GRID).max() <= -0.2 + 1e-8


@pytest.mark.parametrize("labels", [("healthy", "sick"), (-1, 1), (1, 2)])
def test_the_second_of_two_labels_is_the_event(labels):
    text = "fit event ~ linear(x) loss logistic"
    fit = solve(text, DATA | {"event": np.where(DATA["event"], labels[1], labels[0])})
    loaded = pickle.loads(pickle.dumps(fit))
    assert loaded.predict({"x": GRID}) == pytest.approx(solve(text, DATA).predict({"x": GRID}))
    assert str(labels[1]) in next(line for line in str(loaded).splitlines() if "chance" in line)


@pytest.mark.parametrize(
    ("loss", "bad"), [("logistic", 1.5), ("poisson", -1), ("gamma", 0), ("tweedie(2)", 0)]
)
def test_a_response_out_of_range_is_named_by_row(loss, bad):
    with pytest.raises(shapedsl.DataError, match=r"E329.*row 3"):
        solve(f"fit y ~ linear(x) loss {loss}", {"x": [1, 2, 3, 4], "y": [0.5, 1, bad, 0.2]})


def test_a_likelihood_with_no_finite_optimum_is_refused():
    with pytest.raises(shapedsl.DataError, match=r"E331.*separable"):
        solve("fit event ~ linear(x) loss logistic", DATA | {"event": DATA["x"] > 0.5})
    counts = np.where(DATA["kind"] == "c", 0, DATA["count"])
    with pytest.raises(shapedsl.DataError, match=r'E331.*factor\(kind\)\["c"\]'):
        solve("fit count ~ factor(kind) loss poisson", DATA | {"count": counts})


def test_a_constraint_that_stops_the_runaway_is_respected():
    text = "fit event ~ linear(x) loss logistic\nlinear(x) lipschitz(10)"
    assert solve(text, DATA | {"event": DATA["x"] > 0.5})["linear(x)"] == pytest.approx(10)


def test_an_order_pools_a_level_of_zeros_with_its_neighbour():
    data = {"dose": [1, 1, 2, 2, 3, 3], "count": [3, 5, 0, 0, 6, 8]}
    fit = solve("fit count ~ factor(dose, increasing) loss poisson", data)
    assert fit.predict({"dose": [1, 2, 3]}) == pytest.approx([2, 2, 7], rel=1e-5)


def test_separation_with_no_ridge_warns():
    data = table(40)
    fit = solve(f"{CURVE}fit event ~ f(x) loss logistic ridge 0", data | {"event": data["x"] > 0.5})
    assert "W305" in codes(fit.warnings)


def test_a_density_has_unit_mass_in_any_units_and_is_zero_outside():
    x = np.random.default_rng(1).beta(2, 5, 200)
    fits = [
        solve(
            f"function p(x) kernel gaussian({0.2 * unit})\n"
            f"fit density p(x) on [0, {unit}] ridge {1e-2 * unit**2}",
            {"x": x * unit},
        )
        for unit in (1, 1000)
    ]
    values = fits[0].predict({"x": GRID})
    assert [(c.name, c.verdict) for c in fits[0].certificate.checks] == [
        ("p_nonnegative", "proved"),
        ("p_integral", "proved"),
    ]
    assert simpson(values, x=GRID) == pytest.approx(1, abs=1e-6)
    assert 1000 * fits[1].predict({"x": 1000 * GRID}) == pytest.approx(values, abs=0.05)
    assert list(fits[0].predict({"x": [-0.1, 1.1]})) == [0, 0]


@pytest.mark.parametrize(
    ("shift", "verdicts"), [(1e-4, ["proved", "violated"]), (-2, ["violated", "violated"])]
)
def test_a_shifted_density_is_not_proved(shift, verdicts):
    text = "function p(x) kernel gaussian(0.5)\nfit density p(x) on [0, 1] ridge 0.01"
    estimate = estimate_of(solve(text, DATA))
    ((member, density),) = estimate.functions.items()
    shifted = {member: replace(density, constant=density.constant + shift)}
    checks = certify(problem_of(text, DATA), replace(estimate, functions=shifted)).checks
    assert [check.verdict for check in checks] == verdicts
    # The region has length 1, so the mass moves by the shift.
    assert checks[1].amount == pytest.approx(abs(shift), rel=1e-2)


def test_a_density_in_two_arguments_and_one_for_each_group():
    plane = solve(
        "function p(x, z) kernel gaussian(0.7)\nfit density p(x, z) on [0, 1]^2 ridge 0.1", DATA
    )
    values = plane["p"](GRID[::10, None], GRID[::10])
    assert simpson(simpson(values, dx=0.025), dx=0.025) == pytest.approx(1, abs=1e-6)
    text = (
        "function p[k in kind](x) kernel gaussian(0.5)\nfit density p[kind](x) on [0, 1] ridge 0.01"
    )
    assert simpson(solve(text, DATA)["p"](GRID), x=GRID, axis=0) == pytest.approx([1, 1, 1])


def test_a_row_outside_a_density_s_region_is_an_error():
    with pytest.raises(shapedsl.DataError, match=r"E329.*row 2"):
        solve("fit density p(x) on [0, 1] | [2, 3]", {"x": [0.5, 1.5, 2.5]})
