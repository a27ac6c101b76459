"""A spline in a summary and in a plot."""

import numpy as np
import pytest

from shapedsl.cli import main
from tests.fits.handmade import handmade_spline
from tests.harness import noisy, solve

TEXT = "function f(x) kernel spline\nfit y ~ f(x)\nf increasing\n"


def test_a_long_choice_is_described_and_can_be_asked_for(tmp_path, capsys):
    data = noisy(np.square)
    fit = solve(TEXT, data)
    chosen = fit.hyperparameters["f"]
    assert f"spline of degree {chosen['degree']}, {len(chosen['knots'])} knots" in fit.summary(
        verbose=True
    )
    assert "knots = [" not in fit.summary(verbose=True) and "--choices" in fit.summary(verbose=True)
    assert chosen["chosen"] == ["degree", "knots", "prior", "trend", "ridge"]
    (tmp_path / "m.shape").write_text('data "d.csv"\n' + TEXT)
    np.savetxt(
        tmp_path / "d.csv", np.c_[data["x"], data["y"]], "%.17g", ",", header="x,y", comments=""
    )
    assert main(["solve", str(tmp_path / "m.shape"), "--choices"]) == 0
    printed = capsys.readouterr().out
    assert all(line in printed for line in chosen["text"].splitlines())
    pasted = solve(TEXT.replace("function f(x) kernel spline", chosen["text"]), data)
    np.testing.assert_allclose(pasted.predict(data), fit.predict(data), atol=1e-7)


def test_the_description_says_what_the_prior_does():
    prior = "term(2, warp = [0, 1], roughness = [1, 2])"
    fit = solve(
        f"function f(x) kernel spline(3, [0, 0.5, 1], {prior}); fit y ~ f(x)", noisy(np.exp)
    )
    assert "spline of degree 3, 3 knots, warped, locally adapted" in fit.summary(verbose=True)
    assert fit["f"](1) - fit["f"](0) == pytest.approx(np.e - 1, abs=0.2)


@pytest.mark.parametrize("argument", ["x", "log(x)"])
def test_a_plot_shows_a_peak_that_is_narrower_than_its_steps(argument):
    pytest.importorskip("matplotlib", reason="the extra `plot` is not installed")
    knots = [-1, *(0.9 + 1e-9 * np.arange(5)), 3]
    # The middle B-spline has even knots, and so a peak of 2/3.
    text = f"fit y ~ f({argument}); f >= 0.1"
    figure = handmade_spline(text, [knots], 3, np.eye(9)[4]).plot()
    curve, slack = (
        max(np.nanmax(line.get_ydata()) for line in axes.lines if len(line.get_ydata()) > 99)
        for axes in figure.axes[:2]
    )
    assert (curve, slack) == pytest.approx((2 / 3, 2 / 3 - 0.1), abs=0.01)
