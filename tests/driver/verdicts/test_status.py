"""`optimal` and `infeasible` mean what they say, whatever the sizes of responses and weights."""

from dataclasses import replace

import numpy as np
import pytest

import shapedsl
from shapedsl.solvers.driver import recheck
from tests.driver.verdicts.examples import RISING, case, error_from_step, rows_of, step
from tests.harness import solve


def test_relative_weights_over_thirteen_decades_beat_the_best_constant():
    fit, rows = solve(case("relative_weights")), rows_of("relative_weights")
    weights = rows["y"] ** -2.0
    misses = rows["y"] - np.average(rows["y"], weights=weights)
    assert fit.status == "optimal" and fit.gap <= 1e-3
    assert fit.objective <= np.average(misses**2, weights=weights)
    loss = np.average((rows["y"] - fit.predict(rows)) ** 2, weights=weights)
    assert loss <= fit.objective * (1 + 1e-6)


@pytest.mark.parametrize("name", ["weightless_row", "wild_response"])
def test_a_row_that_has_no_say_does_not_spoil_the_fit(name):
    fit = solve(case(name))
    assert fit.status == "optimal" and error_from_step(fit) < 0.1


@pytest.mark.parametrize("loss", ["absolute", "huber(0.1)", "pinball(0.5)"])
@pytest.mark.parametrize("wild", [-1e4, 1e12, 9.96921e36])
def test_a_robust_fit_does_not_depend_on_how_wild_a_response_is(loss, wild):
    data = step()
    data["y"][40] = wild
    fit = solve(f"fit y ~ f(x) loss {loss}; f increasing", data)
    assert fit.status == "optimal" and error_from_step(fit) < 0.1


@pytest.mark.parametrize("loss", ["absolute", "huber(0.1)"])
@pytest.mark.parametrize(("row", "wild"), [(0, -9999), (-1, 1e9)])
def test_a_wild_response_at_an_end_is_not_followed(loss, row, wild):
    data = step()
    data["y"][row] = wild
    assert error_from_step(solve(f"fit y ~ f(x) loss {loss}; f increasing", data)) < 0.1


def test_a_wild_response_does_not_set_the_size_of_a_coefficient():
    data = step() | {"z": np.arange(120) % 3}
    data["y"] += 2 * data["z"]
    data["y"][40] = -1e18
    fit = solve("fit y ~ f(x) + linear(z) loss huber(0.1); f increasing", data)
    assert fit.status == "optimal" and fit["linear(z)"] == pytest.approx(2, abs=0.03)


@pytest.mark.parametrize("weight", [1e-30, 1])
def test_a_wild_response_beside_a_pin_does_not_widen_its_tolerance(weight):
    data = step() | {"w": np.ones(120)}
    data["y"][3], data["w"][3] = 4e18, weight
    fit = solve("fit y ~ f(x) weight w; f increasing; f(0) == -1", data)
    assert fit.certificate.proved and fit.certificate.checks[1].tolerance <= 1e-9


def with_a_wild_tenth(wild, rows=slice(5, None, 10)):
    data = step()
    data["y"][rows] = wild
    return data


@pytest.mark.parametrize("rows", [slice(5, None, 10), slice(-12, None)])
@pytest.mark.parametrize("shape", ["f >= 0", "f increasing"])
@pytest.mark.parametrize("kernel", ["", "kernel gaussian(2)"])
def test_a_quantile_that_lies_among_wild_responses_reaches_them(kernel, shape, rows):
    data = with_a_wild_tenth(1e12, rows)
    fit = solve(f"function f(x) {kernel}; fit y ~ f(x) loss pinball(0.95) ridge 100; {shape}", data)
    # The constant 10¹² has no norm, and lies that far above nine tenths of the rows.
    assert fit.objective <= 0.9 * 0.05 * 1e12 * (1 + 1e-3)


def test_a_quantile_too_far_out_for_doubles_is_refused():
    with pytest.raises(shapedsl.SolveError, match=r"(?s)E534.* 1e\+20 from the rest.*`missing`"):
        solve("fit y ~ f(x) loss pinball(0.95); f increasing", with_a_wild_tenth(1e20))


def test_a_rough_answer_gives_no_lower_bound(monkeypatch):
    def roughly(program, raw):
        answer = recheck(program, raw)
        return replace(answer, bound=answer.objective - 0.02 * abs(answer.objective))

    monkeypatch.setattr("shapedsl.solvers.driver.recheck", roughly)
    text = "function f(x) kernel gaussian(2); fit y ~ f(x) loss absolute ridge 1e-3"
    fit = solve(text, step(), solver="clarabel", gap=0.1)
    assert fit.status == "gap_missed" and fit.lower_bound == 0


def test_the_objective_counts_a_wild_response_in_full():
    data = step()
    data["y"][40] = 1e6
    model = shapedsl.parse(
        "function f(x) kernel gaussian(2); fit y ~ f(x) loss absolute ridge 1e-9"
    )
    fit = solve(model, data)
    loss = np.abs(data["y"] - fit.predict(data)).mean()
    assert fit.objective == pytest.approx(loss, abs=0.01)
    assert model.compile(data).to_dict()["objective"]["value"] == pytest.approx(loss, abs=0.01)


@pytest.mark.parametrize("weight", [1e8, 1e16])
def test_one_heavy_row_pins_the_curve_and_leaves_the_rest_to_the_others(weight):
    data = step()
    data["y"][60], data["w"] = np.tanh(data["x"][60] - 5), np.ones(120)
    data["w"][60] = weight
    fit = solve("fit y ~ f(x) weight w; f increasing", data)
    assert fit.status == "optimal" and error_from_step(fit) < 0.1


@pytest.mark.parametrize("level", [1e9, -1e12, 1e12, 1e14])
def test_a_far_level_changes_nothing_but_the_level(level):
    data = step()
    fit = solve(RISING, data | {"y": data["y"] + level})
    assert fit.status == "optimal" and fit.certificate.proved
    assert error_from_step(fit, level) < 0.1


@pytest.mark.parametrize("level", ["1e6", "1e8", "1e12"])
def test_a_far_level_does_not_make_a_written_objective_count_as_zero(level):
    fit = solve(f"variable a; variable b; minimize (a - {level})^2 + (b - 1)^2; b >= 2")
    assert fit.status == "optimal" and fit.objective == pytest.approx(1, rel=1e-3)
    assert fit["b"] == pytest.approx(2, abs=1e-3)


def test_a_loss_that_is_written_out_survives_a_far_level():
    data, text = step(), "function f(x) kernel gaussian(2); f increasing on [0, 10]\n"
    text += "minimize mean((y - f(x))^2) + 1e-4 * norm(f)^2"
    fit = solve(text, data | {"y": data["y"] + 1e12})
    assert fit.status == "optimal" and error_from_step(fit, 1e12) < 0.1


def test_an_integer_follows_a_far_level():
    data = step()
    fit = solve(RISING + "variable n integer; f(5) == n", data | {"y": data["y"] + 1e9})
    assert fit.status == "optimal" and fit["n"] == 1e9


@pytest.mark.parametrize("term", ["linear(z)", "factor(z)"])
def test_a_term_that_dwarfs_the_curve_does_not_flatten_it(term):
    data, z = step(), np.arange(120) % 3
    fit = solve(f"fit y ~ f(x) + {term}; f increasing", data | {"y": data["y"] + 1e8 * z, "z": z})
    misses = fit.predict(data | {"z": z}) - 1e8 * z - np.tanh(data["x"] - 5)
    assert fit.status == "optimal" and np.abs(misses).max() < 0.1


@pytest.mark.parametrize(("condition", "slope", "middle"), [("f >= 4", 0, 4), ("df >= 1", 1, 3)])
def test_a_condition_can_force_a_fit_far_from_nearly_constant_data(condition, slope, middle):
    data = step()
    fit = solve(f"fit y ~ f(x); {condition}", data | {"y": 3 + 1e-9 * data["y"]})
    assert fit.certificate.proved
    assert fit.predict(data) == pytest.approx(middle + slope * (data["x"] - 5), abs=1e-3)


@pytest.mark.parametrize("kernel", ["gaussian", "gaussian(3)", "matern(2.5, 3)"])
def test_a_kernel_is_refused_an_equality_on_part_of_the_range(kernel):
    text = f"function f(x) kernel {kernel}\n{RISING}f == 100 on [15, 20]"
    with pytest.raises(shapedsl.ShapeError, match="E523") as caught:
        solve(text, rows_of("plateau"))
    assert caught.value.diagnostics[0].span.line == 4


def test_a_spline_meets_an_equality_on_part_of_the_range():
    rows = rows_of("plateau")
    fit = solve(RISING + "f == 100 on [15, 20]", rows)
    assert fit.status == "optimal" and fit.certificate.proved
    assert fit["f"](np.linspace(15, 20, 101)) == pytest.approx(100, rel=1e-14)
    assert np.std(rows["y"] - fit.predict(rows)) < 0.05 * np.std(rows["y"])


def test_a_narrow_band_does_what_the_equality_meant():
    rows = rows_of("plateau")
    fit = solve(f"function f(x) kernel gaussian\n{RISING}99.5 <= f <= 100.5 on [15, 20]", rows)
    assert fit.certificate.proved
    assert np.std(rows["y"] - fit.predict(rows)) < 0.2 * np.std(rows["y"])


@pytest.mark.parametrize("kernel", ["matern(2.5, 1.5)", "gaussian(1.5)"])
def test_flatness_that_integrals_force_is_refused(kernel):
    text = f"function f(x) kernel {kernel}; minimize norm(f); f >= 0 on [0, 4]\n"
    text += "".join(f"integral(f, [{i}, {i + 1}]) == {n}\n" for i, n in enumerate([3, 0, 5, 2]))
    with pytest.raises(shapedsl.InfeasibleError, match="for all x from 1 to 2"):
        solve(text)
