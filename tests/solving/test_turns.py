"""The search over places, against exhaustive search and closed forms."""

import itertools

import numpy as np
import pytest
from scipy.interpolate import BSpline
from scipy.optimize import isotonic_regression, nnls

import shapedsl
from shapedsl.lowering.assembly import Assembler
from shapedsl.solving.turns import branching
from tests.harness import GAUSSIAN, codes, noisy, outcome_of, solve

GRID = np.linspace(0, 1, 20_001)
SPLINE = "function f(x) kernel spline(knots = 14)\nfit y ~ f(x) ridge 1e-6\n"


def bump(x, at=0.4, width=0.12):
    return np.exp(-(((x - at) / width) ** 2))


def wavy(seed):
    """Three bumps of like heights, so that several places are each the best near to them."""
    rng = np.random.default_rng(seed)
    places, heights = rng.uniform(size=3), rng.uniform(0.7, 1, 3)
    return noisy(lambda x: heights @ bump(x, places[:, None], 0.08), rows=80, seed=seed)


def at_place(place, before, after, subject="f"):
    sides = [f"{subject} {before} on [0, {place}]"] * (place > 0)
    return "\n".join([*sides, *[f"{subject} {after} on [{place}, 1]"] * (place < 1)]) + "\n"


def as_chosen(fit, loss):
    """The model with its knots, prior and ridge written out, so that no place can move them."""
    return f"{fit.hyperparameters['f']['text']}\nfit y ~ f(x) loss {loss} ridge 0\n"


def assert_is_least(fit, objectives):
    assert fit.status == "optimal" and fit.certificate.proved
    assert fit.lower_bound <= min(objectives) * (1 + 1e-9)
    assert fit.objective <= min(objectives) / (1 - 1e-3)


def changes_once(values, tolerance=1e-9):
    top = values.argmax()
    steps = np.diff(values)
    return steps[:top].min(initial=0) >= -tolerance and steps[top:].max(initial=0) <= tolerance


def least_squares_within(design, y, rows):
    """The least mean square with rows · c ≥ 0, as a projection on the polar cone."""
    q, r = np.linalg.qr(design)
    edges = np.linalg.solve(r.T, rows.T)
    _, length = nnls(edges / np.linalg.norm(edges, axis=0), -q.T @ y, maxiter=50_000)
    return (y @ y - length**2) / len(y)


@pytest.mark.parametrize("seed", range(12))
def test_a_unimodal_fit_matches_exhaustive_search(seed):
    """The slope of a quadratic spline is a broken line, so its knots and the place decide."""
    data, knots, places = wavy(seed), np.linspace(0, 1, 11), np.linspace(0, 1, 1001)
    basis = BSpline(np.pad(knots, 2, "edge"), np.eye(12), 2)
    design, found = basis(data["x"]), []
    for m in places:
        sides = [(1, [*knots[knots < m], m])] * int(m > 0) + [(-1, [m, *knots[knots > m]])] * int(
            m < 1
        )
        rows = np.vstack([sign * basis(x, 1) for sign, x in sides])
        found.append(least_squares_within(design, data["y"], rows))
    kernel = f"function f(x) kernel spline(degree = 2, knots = {knots.tolist()})"
    fit = solve(f"{kernel}; fit y ~ f(x) ridge 0; f unimodal at peak", data)
    assert_is_least(fit, found)
    assert fit.objective == pytest.approx(min(found), rel=1e-3)
    assert changes_once(fit["f"](GRID))


@pytest.mark.parametrize(
    ("kernel", "loss", "before", "after"),
    [
        ("", "squared", "increasing", "decreasing"),
        ("", "pinball(0.7)", "decreasing", "increasing"),
        ("", "squared", "convex", "concave"),
        ("", "squared", "increasing", "convex"),
        ("", "squared", "nonpositive", "nonnegative"),
        ("function f(x) kernel gaussian(0.15);", "squared", "increasing", "decreasing"),
    ],
)
def test_chosen_splines_and_other_shapes_losses_and_kernels_match_it_too(
    kernel, loss, before, after
):
    data = wavy(5)
    data["y"] -= 0.5
    fit = solve(f"{kernel} fit y ~ f(x) loss {loss}; f {before} then {after}", data)
    head = kernel + as_chosen(fit, loss)
    places = np.linspace(0, 1, 13).tolist()
    assert_is_least(fit, [solve(head + at_place(m, before, after), data).objective for m in places])


@pytest.mark.parametrize("seed", range(5))
def test_a_broken_line_through_every_input_is_the_unimodal_regression(seed):
    """That is the best of the isotonic regressions on the two sides of each split."""
    x, y = np.arange(15.0), np.random.default_rng(seed).normal(size=15)
    rising = [isotonic_regression(y[:k]).x for k in range(1, 16)]
    falling = [isotonic_regression(y[k:], increasing=False).x for k in range(1, 15)] + [y[:0]]
    best = min(np.mean((np.append(a, b) - y) ** 2) for a, b in zip(rising, falling, strict=True))
    kernel = f"spline(degree = 1, knots = {x.tolist()})"
    fit = solve(
        f"function f(x) kernel {kernel}; fit y ~ f(x) ridge 0; f unimodal", {"x": x, "y": y}
    )
    assert_is_least(fit, [best])
    assert fit.objective >= best * (1 - 1e-9)


def test_the_place_is_not_on_a_grid():
    x, top = np.linspace(0, 1, 40), np.sqrt(0.15)
    fit = solve("fit y ~ f(x); f unimodal at peak", {"x": x, "y": -((x - top) ** 2)})
    assert fit["peak"] == pytest.approx(top, abs=1e-5)
    assert fit["peak"] == pytest.approx(fit["f"].argmax(), abs=1e-9)


@pytest.mark.parametrize(("sign", "end", "word"), [(1, 1.0, "increasing"), (-1, 0.0, "decreasing")])
def test_at_an_end_the_slope_is_free(sign, end, word):
    data = noisy(lambda x: 3 * sign * x, noise=0.01)
    fit = solve(SPLINE + "f unimodal at peak", data)
    assert fit["peak"] == end
    assert fit.objective == pytest.approx(solve(SPLINE + f"f {word}", data).objective, rel=1e-3)
    assert sign * fit["f"].diff()(end) > 0.5


def test_a_sigmoid_rises_and_bends_once_on_the_whole_line():
    data = noisy(lambda x: np.tanh(8 * (x - 0.6)), rows=120)
    fit = solve("fit y ~ f(x); f sigmoid at middle; -1 <= f <= 1", data)
    slopes = fit["f"].diff()(np.linspace(-3, 4, 20_001))
    assert slopes.min() >= -1e-9 and changes_once(slopes, 1e-7)
    assert fit["middle"] == pytest.approx(0.6, abs=0.03)
    assert outcome_of(fit).whole_line == ("c1", "c2")


def test_the_whole_line_is_not_claimed_where_a_bound_breaks_the_second_shape():
    fit = solve("fit y ~ f(x); f convex then concave; f >= -2", noisy(lambda x: -((x - 0.3) ** 3)))
    assert fit.certificate.proved and outcome_of(fit).whole_line == ("c2",)


def family(count, rows=30):
    rng = np.random.default_rng(1)
    x, kind = np.tile(np.linspace(0, 1, rows), count), np.repeat(np.arange(count), rows)
    first, second = rng.uniform(size=(2, count))[:, kind]
    y = bump(x, first) + 0.9 * bump(x, second) + 0.1 * rng.normal(size=len(x))
    return {"x": x, "y": y, "kind": [f"k{own:02}" for own in kind]}


def test_a_familys_members_are_searched_side_by_side():
    data, kernel = family(12), "kernel spline(knots = [0, 0.2, 0.4, 0.6, 0.8, 1])"
    text = f"function g[k in kind](x) {kernel}; fit y ~ g[kind](x) ridge 0; g unimodal at peak"
    fit, alone = solve(text, data), []
    for start in range(0, 360, 30):
        rows = {name: data[name][start : start + 30] for name in "xy"}
        alone.append(solve(f"function f(x) {kernel}; fit y ~ f(x) ridge 0; f unimodal", rows))
    assert_is_least(fit, [np.mean([own.objective for own in alone])])
    assert outcome_of(fit).solves < sum(outcome_of(own).solves for own in alone) / 2
    assert all(changes_once(fit["g"][name](GRID)) for name in fit["peak"])


def test_two_tied_places_match_exhaustive_search():
    first, second = wavy(1), wavy(2)
    data = {"x": first["x"], "y": first["y"], "z": second["x"], "w": second["y"] - 0.1}
    head = SPLINE + "function g(x) kernel spline(knots = 8); fit w ~ g(z) ridge 1e-6; g <= f\n"
    fit, places = solve(head + "f unimodal; g unimodal", data), np.linspace(0, 1, 5).tolist()
    sides = (
        at_place(a, "increasing", "decreasing") + at_place(b, "increasing", "decreasing", "g")
        for a, b in itertools.product(places, repeat=2)
    )
    assert_is_least(fit, [solve(head + own, data).objective for own in sides])


def test_one_name_is_one_place():
    data = noisy(bump) | {"w": noisy(lambda x: bump(x, 0.43), seed=0)["y"]}
    fit = solve("fit y ~ f(x); fit w ~ g(x); f unimodal at m; g unimodal at m", data, gap=0.02)
    assert fit["m"] == pytest.approx(0.415, abs=0.02)
    assert [fit[name].diff()(fit["m"]) for name in "fg"] == pytest.approx([0, 0], abs=1e-8)


def test_a_surface_has_one_place_for_all_its_slices():
    rng = np.random.default_rng(0)
    x, z = rng.uniform(size=(2, 200))
    y = bump(x, 0.6, 0.25) * (1 + z) + 0.1 * rng.normal(size=200)
    fit = solve("fit y ~ f(x, z); f unimodal in x at ridge", {"x": x, "z": z, "y": y})
    assert fit.status == "optimal" and fit["ridge"] == pytest.approx(0.6, abs=0.02)
    assert all(changes_once(fit["f"](GRID[::10], own)) for own in np.linspace(0, 1, 9))


def test_another_constraints_end_can_be_the_place():
    fit = solve(SPLINE + "f unimodal at peak; f increasing on [0, 0.47]", noisy(bump))
    assert fit["peak"] == 0.47 and fit.status == "optimal"


def test_a_softened_change_pays_at_its_best_place():
    data, price = wavy(3), " penalty 0.01"
    fit, places = solve(SPLINE + "f unimodal" + price, data), np.linspace(0, 1, 13).tolist()
    sides = (at_place(m, "increasing", "decreasing").replace("\n", price + "\n") for m in places)
    found = min(solve(SPLINE + own, data).objective for own in sides)
    assert fit.lower_bound <= found and fit.objective <= found / (1 - 1e-3)
    assert fit.violations["c1"] > 0


def test_a_search_that_is_cut_off_says_so_and_keeps_a_true_bound(monkeypatch):
    data = noisy(lambda x: bump(x, 0.2) + bump(x, 0.8))
    whole = solve(SPLINE + "f unimodal", data)
    monkeypatch.setattr(branching, "_MOST_SOLVES", 1)
    cut = solve(SPLINE + "f unimodal", data, time_limit=None)
    assert (cut.status, cut.certificate.proved) == ("gap_missed", True)
    assert cut.lower_bound < whole.lower_bound <= cut.objective
    assert "search for the best place" in cut.warnings[codes(cut).index("W501")].suggestion


def test_no_distance_to_the_optimum_is_claimed():
    assert solve(GAUSSIAN + "f increasing", noisy(bump)).distance_bound is not None
    assert solve(GAUSSIAN + "f unimodal", noisy(bump)).distance_bound is None


def test_the_rows_are_read_once_for_all_the_ranges(monkeypatch):
    calls, compress = [], Assembler._compressed
    monkeypatch.setattr(Assembler, "_compressed", lambda *own: calls.append(1) or compress(*own))
    fit = solve(SPLINE + "f unimodal", wavy(0))
    assert len(calls) == 2 < outcome_of(fit).solves


def test_pins_that_no_place_suits_are_named():
    text = SPLINE + "f(0.1) == 1; f(0.5) == 0; f(0.9) == 1; peaked: f unimodal"
    with pytest.raises(shapedsl.InfeasibleError, match="no place suits the model") as caught:
        solve(text, noisy(bump))
    assert "peaked" in caught.value.conflict
