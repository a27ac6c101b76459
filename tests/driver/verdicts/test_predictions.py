"""What is proved holds in the doubles that `predict` gives."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shapedsl
from tests.audits import examine
from tests.awkward_models import awkward_model
from tests.driver.verdicts.examples import RISING, case, rows_of, step
from tests.harness import solve


def proved_or_none(model, data=None):
    try:
        return solve(model, data)
    except shapedsl.SolveError as error:
        assert error.diagnostics[0].code == "E533"
        return None


def test_a_pin_under_responses_of_1e12_holds_to_nine_digits_or_is_not_proved():
    fit = proved_or_none(case("pin"))
    assert fit is None or fit["f"](0.0) == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("size", [1, 1e2, 1e4])
def test_a_small_pin_holds_to_nine_digits_of_itself(size):
    data = step()
    fit = solve(RISING + "f(0) == 1", data | {"y": 1 + size * (1 + data["y"])})
    assert fit["f"](0.0) == pytest.approx(1, abs=1e-9)
    assert not fit.verify("f(0) == 1.00000001").proved
    # The noise has a deviation of 0.05.
    assert fit.status == "optimal"
    assert np.std((fit.predict(data) - 1) / size - 1 - data["y"]) < 0.055


def test_a_squared_bound_is_measured_by_its_own_size():
    x = np.linspace(0, 10, 60)
    data = {"x": x, "y": np.exp(1.6 * x) * (1 + 0.05 * np.sin(7 * x))}
    fit = solve(RISING + "0.8 <= f(0) <= 0.9", data)
    assert fit.verify("(f(0) - 1)^2 <= 0.041").proved
    for broken in ("(f(0) - 1)^2 <= 1e-4", "abs(f(0) - 1) <= 0", "integral(f, [0, 1e-6]) <= 0"):
        assert fit.verify(broken).checks[0].verdict == "violated"


def test_a_zero_pin_is_met_where_the_data_decay_beyond_what_doubles_hold():
    x = np.linspace(0, 10, 60)
    data = {"x": x, "y": np.exp(-2 * x) * (1 + 0.05 * np.sin(7 * x))}
    fit = solve("fit y ~ f(x); f decreasing; f(0) == 1; f(10) == 0", data)
    assert abs(fit["f"](10.0)) < 1e-13
    assert np.abs(fit["f"](x) - np.exp(-2 * x)).max() < 0.05


def test_a_zero_pin_on_exact_data_is_met():
    x = np.linspace(0, 1, 40)
    fit = solve(RISING + "f(0) == 0", {"x": x, "y": x**3})
    assert abs(fit["f"](0.0)) < 1e-9 * x[4] ** 3
    assert np.abs(fit["f"](x) - x**3).max() < 1e-3


@pytest.mark.parametrize("kernel", ["", "function f(x) kernel gaussian\n"])
@pytest.mark.parametrize(("name", "sign"), [("sentinel", 1), ("molar_doses", -1)])
def test_predictions_keep_their_order_beside_a_far_input(name, sign, kernel):
    rows = rows_of(name)
    fit = solve(f"{kernel}{case(name)}", rows)
    for share in (0.5, 0.9, 1):
        values = sign * fit["f"](np.linspace(*np.quantile(rows["x"], [0, share]), 20_001))
        assert (np.maximum.accumulate(values) - values).max() <= 1e-7 * rows["y"].std()


def test_a_fit_over_many_decades_of_dose_has_an_inverse():
    fit = solve(case("molar_doses"))
    assert fit["f"](fit["f"].inverse(50)) == pytest.approx(50, abs=1e-4)


@pytest.mark.parametrize("kernel", ["", "function f(x) kernel matern(2.5, 3)\n"])
def test_a_band_holds_however_far_the_line_goes(kernel, tmp_path):
    data = step()
    data["y"] = (1 + data["y"]) / 2
    fit = solve(kernel + "fit y ~ f(x); 0 <= f <= 1; extrapolate linear", data)
    fit.save(tmp_path / "band.fit")
    for own in (fit, shapedsl.load_fit(tmp_path / "band.fit")):
        far = own.predict({"x": [-1e300, -1e12, 0, 10, 1e12, 1e300]})
        assert far[0] == far[1] and far[4] == far[5]
        assert far[[1, 4]] == pytest.approx(far[[2, 3]], abs=1e-9)
        assert own.certificate.proved and 0 <= far.min() <= far.max() <= 1


def test_threads_that_load_one_fit_all_find_it_proved(tmp_path):
    solve(RISING + "f(0) == -1", step()).save(path := tmp_path / "one.fit")
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda _: shapedsl.load_fit(path).certificate.proved, range(24)))


@pytest.mark.parametrize("seed", range(1, 40, 2))
def test_no_verdict_on_awkward_data_is_refuted(seed):
    assert examine(awkward_model(seed), gap=0.02).refuted == ()


def test_rounding_at_a_heavy_row_counts_in_the_gap():
    assert examine(awkward_model(811)).refuted == ()
