import pickle

import numpy as np
import pytest
from scipy.optimize import isotonic_regression

import shapedsl
from shapedsl.embedding import factor, linear, tweedie
from tests.driver.simulated import CURVE, SECOND, codes, table
from tests.harness import SHARED, solve

DATA = table()
GRID = np.linspace(0.05, 0.95, 50)
GROUPS = "function h[k in kind](x) kernel gaussian(0.5)\n"


@pytest.mark.parametrize("order", ["increasing", "decreasing"])
def test_an_ordered_factor_pools_adjacent_violators(order):
    rng = np.random.default_rng(2)
    level = rng.integers(0, 8, 120)
    y = np.sin(level) + rng.standard_normal(120)
    counts = np.bincount(level)
    pooled = isotonic_regression(
        np.bincount(level, y) / counts, weights=counts, increasing=order == "increasing"
    )
    names = np.array([*"hgfedcba"])
    listed = ", ".join(f'"{name}"' for name in names)
    for clause, labels in (("", np.arange(8)), (f", levels = [{listed}]", names)):
        fit = solve(f"fit y ~ factor(level, {order}{clause})", {"level": labels[level], "y": y})
        assert fit.predict({"level": labels}) == pytest.approx(pooled.x, abs=1e-5)
        assert [(c.name, c.verdict) for c in fit.certificate.checks] == [
            (f"level_{order}", "proved")
        ]


def test_centring_follows_the_convention_and_keeps_the_optimum():
    fit = solve(f"{CURVE}{SECOND}fit y ~ f(x) + g(z) + factor(kind) ridge 1e-3", DATA)
    assert fit["g"](DATA["z"]).mean() == pytest.approx(0, abs=1e-8)
    assert fit["factor(kind)"]["a"] == pytest.approx(0, abs=1e-8)
    # Kernel ridge regression, with one free constant for each level.
    rows = len(DATA["y"])
    gram = sum(np.exp(-2 * np.subtract.outer(DATA[c], DATA[c]) ** 2) for c in "xz")
    free = DATA["kind"][:, None] == np.array([*"abc"])
    system = np.block([[gram + 1e-3 * rows * np.eye(rows), free], [free.T, np.zeros((3, 3))]])
    weights = np.linalg.solve(system, np.append(DATA["y"], np.zeros(3)))
    assert fit.predict(DATA) == pytest.approx(np.hstack([gram, free]) @ weights, abs=1e-5)


def test_a_linear_term_carries_the_slope_that_it_shares_with_a_trend():
    curve = "function f(x) kernel gaussian(0.3) trend linear\n"
    fit = solve(f"{curve}fit y ~ f(x) + linear(x) ridge 1e-3", DATA)
    alone = solve(f"{curve}fit y ~ f(x) ridge 1e-3", DATA)
    assert fit.predict(DATA) == pytest.approx(alone.predict(DATA), abs=1e-6)
    assert fit["linear(x)"] == pytest.approx(np.polyfit(DATA["x"], DATA["y"], 1)[0], abs=1e-6)


def test_collinear_terms_warn_but_merely_similar_ones_are_fitted():
    fit = solve("fit y ~ linear(x) + linear(twice)", DATA | {"twice": 2 * DATA["x"] + 1})
    slope = np.polyfit(DATA["x"], DATA["y"], 1)[0]
    assert codes(fit.warnings) == ["W304"]
    assert (fit["linear(x)"], fit["linear(twice)"]) == pytest.approx((slope, 0), abs=1e-6)
    late = solve("fit y ~ linear(time)", DATA | {"time": 1.7e9 + 1000 * DATA["x"]})
    assert "W304" not in codes(late.warnings)
    assert late["linear(time)"] == pytest.approx(slope / 1000, rel=1e-4)


def test_terms_that_differ_in_one_row_of_a_stream_are_not_collinear(tmp_path, monkeypatch):
    parquet = pytest.importorskip("pyarrow.parquet")
    monkeypatch.setattr("shapedsl.binding.streams.SAMPLED_ROWS", 20)
    x = np.linspace(0, 1, 2000)
    z = np.where(np.arange(2000) == 777, 0.9, x)
    arrow = pytest.importorskip("pyarrow")
    parquet.write_table(arrow.table({"x": x, "z": z, "y": x + 2 * z}), tmp_path / "part.parquet")
    fit = solve("fit y ~ linear(x) + linear(z)", tmp_path)
    assert not fit.warnings
    assert (fit["linear(x)"], fit["linear(z)"]) == pytest.approx((1, 2), abs=1e-4)


def test_a_curve_for_each_group_is_that_group_s_own_fit():
    fit = solve(f"{GROUPS}fit y ~ h[kind](x) ridge 1e-3", DATA)
    for level in "abc":
        own = DATA["kind"] == level
        rows = {name: DATA[name][own] for name in "xy"}
        alone = solve(f"{CURVE}fit y ~ f(x) ridge {1e-3 / own.mean()}", rows)
        assert fit["h"][level](GRID) == pytest.approx(alone["f"](GRID), abs=1e-5)
        assert fit.predict(DATA)[own] == pytest.approx(alone.predict(rows), abs=1e-5)


@pytest.mark.parametrize("domain", ["", " on rows"])
def test_a_constraint_on_a_total_holds_at_every_level_and_is_saved(domain):
    text = (
        f"{CURVE}let total(x, z, kind) = f(x) + linear(z) + factor(kind)\n"
        f"fit y ~ total(x, z, kind) ridge 1e-3\ntotal <= 0.8{domain}"
    )
    fit = pickle.loads(pickle.dumps(solve(text, DATA)))
    assert fit.certificate.proved
    x = np.repeat(np.linspace(DATA["x"].min(), DATA["x"].max(), 200), 3)
    edge = {"x": x, "z": np.full(600, DATA["z"].max()), "kind": [*"abc"] * 200}
    assert fit.predict(DATA if domain else edge).max() == pytest.approx(0.8, abs=2e-3)
    assert fit.predict(DATA).max() <= 0.8 + 1e-8
    with pytest.raises(shapedsl.ModelError, match="each level"):
        fit["total"]
    assert fit.verify('factor(kind)["b"] >= 0').proved
    assert not fit.verify("linear(z) decreasing").proved


def test_an_unseen_level_is_an_error_and_a_missing_one_gives_nan():
    data = {"kind": ["a", "b", "a", "b", "c"], "y": [1, 2, 3, 6, np.nan]}
    fit = pickle.loads(pickle.dumps(solve("fit y ~ factor(kind)", data)))
    assert fit.predict({"kind": ["b", None, "a"]}) == pytest.approx([4, np.nan, 2], nan_ok=True)
    for level in "cd":
        with pytest.raises(shapedsl.DataError, match=f'E330.*row 2.*"{level}"'):
            fit.predict({"kind": ["a", level]})


def test_each_fit_has_its_own_coefficients():
    fit = solve("fit y ~ linear(x)\nfit z ~ linear(x)", DATA)
    slopes = [np.polyfit(DATA["x"], DATA[name], 1)[0] for name in "yz"]
    assert [fit["linear(x)"], fit["linear(x) 2"]] == pytest.approx(slopes, abs=1e-7)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("fit y ~ factor(kind, increasing)", "E231"),
        ('fit y ~ factor(kind, increasing, levels = ["a", "b"])', "E231"),
        ('fit y ~ factor(kind, levels = ["a", "b", "c", "a"])', "E231"),
        ("fit y ~ factor(kind, convex)", "E208"),
        ("fit y ~ factor(2 * x)", "E208"),
        ("fit y ~ linear(3)", "E208"),
        ("fit y ~ linear(x)\nlinear(z) increasing", "E201"),
        ('fit y ~ factor(kind)\nfactor(kind)["d"] >= 0', "E209"),
        ("fit y ~ factor(kind)\nminimize factor(kind)", "E209"),
        ('function h[k in {"a", "b"}](x)\nfit y ~ h[kind](x)', "E231"),
        ("function h[kind in kind](x)\nfit y ~ h[kind](x)", "E209"),
        ("fit kind ~ linear(x) loss logistic", "E231"),
        ("fit y ~ linear(x) loss tweedie(3)", "E212"),
        ("fit density p(x) + q(x) on [0, 1]", "E207"),
        ("fit density p(x) on [0, 1] loss poisson", "E207"),
    ],
)
def test_mistakes_are_coded(text, code):
    with pytest.raises(shapedsl.ModelError) as caught:
        shapedsl.Model(text).check(DATA)
    assert codes(caught.value.diagnostics) == [code]


def test_levels_need_no_data_to_be_checked():
    text = f"{GROUPS}fit y ~ h[kind](x) + factor(site, increasing)\n"
    text += 'h["a"] <= h["b"]\nfactor(site)["u"] >= 0'
    assert "checked without data" in str(shapedsl.parse(text).check())


def test_the_builder_writes_terms():
    model = shapedsl.Model()
    h = model.function("h", "x", index={"k": model.column("kind")})
    ordered = factor("size", "increasing", levels=["s", "l"])
    model.fit("y", h[model.column("kind")]("x") + linear("z") + ordered, loss=tweedie(1.5))
    model.fit_density(model.function("p", "t")("w"), on=(0, 1), ridge=0.1)
    assert str(model).replace("`", "").splitlines() == [
        "function h[k in kind](x)",
        "fit y ~ h[kind](x) + linear(z) "
        '+ factor(size, increasing, levels = ["s", "l"]) loss tweedie(1.5)',
        "function p(t)",
        "fit density p(w) on [0, 1] ridge 0.1",
    ]


@pytest.mark.parametrize("name", ["houses", "insurance", "selenium", "eruptions"])
def test_the_examples_are_proved(name):
    path = SHARED / "examples" / f"{name}.shape"
    if not path.exists():
        pytest.skip("the shared examples are not here")
    fit = solve(shapedsl.load(path))
    assert fit.status == "optimal"
    assert fit.certificate.checks
    assert all(check.verdict == "proved" for check in fit.certificate.checks)


@pytest.mark.parametrize("in_fit", [True, False])
def test_a_total_may_be_monotone_in_one_of_its_arguments(in_fit):
    terms = "total(x, z)" if in_fit else "f(x) + g(z)"
    text = f"{CURVE}{SECOND}let total(x, z) = f(x) + g(z); fit y ~ {terms} ridge 0.01; "
    fit, same = solve(text + "total decreasing in z", DATA), solve(text + "g decreasing", DATA)
    assert fit.predict(DATA) == pytest.approx(same.predict(DATA), abs=1e-3)


def test_a_varying_coefficient_is_constrained_over_the_range_of_its_column():
    text = f"{CURVE}let total(x, z) = z * f(x); fit y ~ total(x, z - 0.5) ridge 1; "
    (part,) = shapedsl.parse(text + "total <= 9").solve(DATA)._record.model.constraints[0].parts
    lower, upper = part.domain.boxes[0].corners()
    assert [lower[1], upper[1]] == [DATA["z"].min() - 0.5, DATA["z"].max() - 0.5]


@pytest.mark.parametrize("terms", ["factor(kind)", "h[kind](x)"])
def test_a_level_without_weight_is_not_predicted(terms):
    text = f"{GROUPS * ('h[' in terms)}fit y ~ {terms} weight w ridge 0.1"
    fit = solve(text, DATA | {"w": DATA["kind"] != "a"})
    assert np.isfinite(fit.predict({"x": [0.5], "kind": ["b"]})).all()
    with pytest.raises(shapedsl.DataError, match=r'E330.*"a"'):
        fit.predict({"x": [0.5], "kind": ["a"]})


def test_the_summary_names_offsets_and_transformed_arguments():
    text = solve(f"{CURVE}fit y ~ f(log(x)) + z ridge 0.1", DATA).summary()
    assert "z is added with no coefficient" in text and "x stands for log(x)" in text


def test_an_offset_written_as_in_r_warns():
    with pytest.warns(shapedsl.ShapeWarning, match="(?s)W205.*an offset is written bare"):
        shapedsl.parse("fit y ~ linear(x) + offset(log(exposure))").solve(DATA)
