import json
import re

from shapedsl.model.outcome import Activity, Contact
from tests.fits.handmade import DATA, handmade

MODEL = "fit y ~ f(x); falling: f decreasing"


def test_the_summary_gives_every_figure():
    fit = handmade(
        "f decreasing",
        {"data": {"x": DATA["x"], "y": [1, 2, None, 3]}},
        bound_scope="basis",
        hyperparameters={
            "f": {
                "kernel": "gaussian(…)",
                "trend": "linear",
                "ridge": 1e-5,
                "chosen": ["ridge"],
            }
        },
        activity=(Activity("c1", 0.125, (Contact("df <= 0", {"x": (2.5, 3.0)}),)),),
    )
    text = fit.summary(verbose=True)
    assert not re.search("objective|bound|RKHS|gaussian|method", str(fit))
    for line in [
        r"m\.shape: solved\. The constraint is proved\.",
        r"implied +fit y ~ f\(x\)",
        r"rows +3 used, 1 dropped for missing values",
        r"objective +1\.25",
        r"lower bound +1\.249 +\(relative to the basis used\)",
        r"distance +at most 0\.5 .*",
        r"f\(x\) +gaussian\(…\) +linear +1e-5 +ridge",
        r"c1: f decreasing +proved +\S+ +0\.125",
        r" +df <= 0 binds at x = 2\.5 to 3",
    ]:
        assert re.search(f"^{line}$", text, re.MULTILINE), f"{line}\n{text}"


def test_a_method_that_promises_nothing_says_so_and_shows_the_witness():
    text = str(handmade(MODEL + "; f convex", method="sampled"))
    assert "1 of 2 constraints is not proved" in text and "promises nothing" in text
    assert re.search(r"VIOLATED.*\n.* fails by \S+ at x = 0\.[5-9]", text)


def test_a_maximum_has_an_upper_bound():
    text = handmade("variable b in [0, 10]; maximize b", {}).summary(verbose=True)
    assert "upper bound" in text and "lower bound" not in text


def test_control_characters_are_neutralised():
    text = str(handmade("f decreasing", {"data": {"x\x1b[2J": DATA["x"], "y": DATA["y"]}}))
    assert "\x1b" not in text and "x\ufffd[2J" in text


def test_the_report_is_strict_json():
    report = handmade(MODEL, distance_bound=float("inf")).to_dict()
    assert json.loads(json.dumps(report, allow_nan=False)) == report
    assert report["distance_bound"] is None
