"""Diagnostics, hover, definitions and completion. `§` marks the cursor."""

import os
import random

import pytest

from shapedsl.diagnostics import Source
from shapedsl.editing import completion, hover
from shapedsl.editing.document import Document
from tests.editing.corpus import TOUR, mutated

HEAD = """data "t.csv"
# How smooth.
param lam = 0.1  # small
set S = [0, 1]
kernel mine(a, b, s) = exp(-dist(a, b)^2 / s)
function q[tau in {0.1, 0.9}](x)
fit y ~ q[tau](age) + g(weight)
"""


@pytest.fixture
def at(tmp_path):
    (tmp_path / "t.csv").write_text("age,weight,dose (mg),lam,y\n1,2,3,4,5\n")

    def opened(text):
        return Document(Source("m", text.replace("§", "")), tmp_path), text.find("§")

    return opened


@pytest.mark.parametrize(
    ("typed", "present", "absent"),
    [
        ("§", "fit|q|d2q|dg|norm|predicted", "increasing|gaussian"),
        ("q convex; fu§", "function", "and"),
        ("0 <= §", "predicted|q", "fit"),
        ("minimize §", "q|pi", "predicted"),
        ("q §", "increasing|noncrossing", "fit|on"),
        ("q incr§", "increasing", "fit"),
        ("q increasing §", "and|in|on|within", "convex"),
        ("q increasing §", "then", "at"),
        ("q increasing then §", "decreasing|convex", "unimodal|noncrossing|q"),
        ("q increasing then convex §", "at|in|on", "then"),
        ("q unimodal at peak\nask a = q(§", "peak", "then"),
        ("q increasing and §", "concave|q", "fit"),
        ("q increasing and g §", "concave", "on"),
        ("q increasing in §", "x", "age|weight"),
        ("q >= 0 on §", "S|K|rows", "lam|q"),
        ("q >= 0 on S §", "where|penalty", "on|and"),
        ("q >= 0 on [0,\n  §\n]", "lam|max", "fit"),
        ("interp§", "interpolate", "age"),
        ("interpolate y ~ h(§", "age|`dose (mg)`", "fit"),
        ("interpolate y ~ h(age)\n0 <= §", "h|dh", "fit"),
        ("function h(x) kernel spline(§", "degree = |knots = ", "of = "),
        ("fit y ~ h(§", "age|`dose (mg)`|`lam`", "fit"),
        ("fit y ~ h(`do§", "`dose (mg)`|`age`", "lam|norm"),
        ("fit y ~ h(age) ridge 1 §", "loss|weight", "ridge|trend"),
        ("fit y ~ h(age) loss §", "pinball|poisson", "gaussian|age"),
        ("fit y ~ factor(age, §", "increasing|levels = ", "convex"),
        ("fit y ~ h(§", "*", "keep"),
        ("fit y ~ random(§", "age", "*"),
        ("fit y ~ h(*) + §", "random", "keep"),
        ("fit y ~ h(*) §", "missing|loss", "interactions"),
        ("fit y ~ h(*) missing §", "keep|drop", "age|poisson"),
        ("function h(§", "*|age", "fit"),
        ("function h(*) §", "interactions", "missing"),
        ("fit y ~ h(*)\nh increasing in §", "`dose (mg)`|weight", "*|y"),
        ("fit y ~ h(age, y)\nh increasing in age, §", "y", "weight|norm"),
        ("fit y ~ h(age, y)\nh increasing in age, y §", "and|on", "in|convex"),
        ("fit density p(y) §", "on", "loss"),
        ("function h(x) kernel §", "mine|matern", "squared|norm"),
        ("function h(x) kernel linear + §", "gaussian", "squared"),
        ("function h(x) kernel matern(§", "nu = |bandwidth = |lam", "degree = |gaussian"),
        ("function h(x) kernel mine(§", "s = ", "a = "),
        ("function h(x) trend §", "none|linear", "gaussian"),
        ("extrapolate §", "constant|none", "gaussian"),
        ("trajectory z(t) on [0, 1] control u(t)\ndynamics z' == §", "u|z|t", "fit"),
        ('data other = "§', "t.csv", "fit"),
        ('data other = "t.csv" (§', "sheet = |decimal = ", "age|q"),
        ("param §", "", "lam|fit"),
        ("q convex # and §", "", "and|concave|fit"),
        ("q >= 1e§", "", "exp|and"),
    ],
)
def test_completion_follows_the_context(at, typed, present, absent):
    offered = {offer.text for offer in completion.complete(*at(HEAD + typed))[2]}
    assert set(filter(None, present.split("|"))) <= offered
    assert not offered & set(absent.split("|"))


def test_completion_replaces_both_backticks_and_reads_a_table_prefix(at):
    document, offset = at(HEAD + "fit y ~ h(`do§`)")
    start, end, _ = completion.complete(document, offset)
    assert document.text[start:end] == "`do`"
    offers = completion.complete(*at('data a = "t.csv"; data b = "t.csv"; fit a.§'))[2]
    assert [offer.text for offer in offers] == ["age", "weight", "`dose (mg)`", "lam", "y"]


@pytest.mark.parametrize(
    ("typed", "said", "defined"),
    [
        ("q >= l§am", "# How smooth.\nparam lam = 0.1  # small\n```\n\nA param", "lam = 0.1"),
        ("d2§q >= (", "second derivative of `q`", "q[tau in"),
        ("§g convex", "declared by its use", "g(weight)"),
        ("q[t§au] >= 0", "An index", "tau in"),
        ("q increasing in x§", "An argument", "x)\nfit"),
        ("let m(lam) = §lam + 1", "An argument", "lam) ="),
        ("function h(x) kernel §mine", "A kernel", "mine(a"),
        ("trajectory z(t) on S control u(t); §u <= 1", "A control", "u(t)"),
        ("q con§cave", "f″ ≤ 0", None),
        ("q'§' >= 0", "second derivative", None),
        ("function h(x) kernel §linear", "a·b", None),
        ("function h(x) trend §linear", "slope", None),
        ("fit y ~ §linear(age)", "coefficient", None),
        ("fit y ~ g(age) loss §huber(1)", "r²/2", None),
        ("fit y ~ h(§*)", "Every column", None),
        ("fit y ~ §random(age)", "shrunk", None),
        ("fit y ~ h(*) missing §keep", "effect of its own", None),
        ("function h(*) §interactions 0", "most pairs", None),
        ("fit y ~ g(age) §weight weight", "each row", None),
    ],
)
def test_hover_and_definition(at, typed, said, defined):
    document, offset = at(HEAD + typed)
    found = document.lexeme_at(offset)
    assert said in hover.explain(document, *found)
    target = hover.definition(document, *found)
    assert (target and target.start) == (defined and document.text.index(defined))


def test_a_column_leads_to_its_file(at, tmp_path):
    document, offset = at(HEAD + "fit y ~ g(age) weight §weight")
    assert "t.csv" in hover.explain(document, *document.lexeme_at(offset))
    assert hover.definition(document, *document.lexeme_at(offset)) == tmp_path / "t.csv"


def test_diagnostics_follow_the_table(at, tmp_path):
    def codes():
        return [found.code for found in at('data "u.csv"; fit y ~ f(x)')[0].diagnostics()]

    assert codes() == ["W660"]
    for content, expected in [
        ("x,z\n1,2\n", ["E204"]),
        ("x,y\n1,2.5\n", []),
        ("X;Y\n1;2\n", []),
        ("", ["E307"]),
    ]:
        (tmp_path / "u.csv").write_text(content)
        assert codes() == expected
    if hasattr(os, "mkfifo"):
        (tmp_path / "u.csv").unlink()
        os.mkfifo(tmp_path / "u.csv")
        assert codes() == ["W660"]


def test_a_level_is_no_error_though_cells_are_not_read(at):
    assert not at('data "t.csv"; fit y ~ f(age, weight); f(1, "heavy") == 2')[0].diagnostics()


def test_half_typed_text_always_gets_an_answer(at):
    rng = random.Random(2)
    for _ in range(150):
        line = mutated(rng.choice(TOUR.split("\n")) + "\n", rng)
        document, _ = at(HEAD + line[: rng.randrange(len(line) + 1)])
        assert all(found.code for found in document.diagnostics())
        for offset in {len(document.text), rng.randint(len(HEAD), len(document.text))}:
            start, end, _ = completion.complete(document, offset)
            assert 0 <= start <= offset <= end <= len(document.text)
            if found := document.lexeme_at(offset):
                assert hover.explain(document, *found) or not hover.definition(document, *found)
