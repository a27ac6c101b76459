import json
import re
from pathlib import Path

import numpy as np
import pytest

import shapedsl
from shapedsl.cli import main
from shapedsl.refine.loop import refine
from tests.listing.cases import POINTS, compiled
from tests.listing.conic import read_cbf

MODELS = Path(__file__).parents[2] / "models"
LEAST = "function f(x) kernel gaussian(bandwidth = 1) trend none\nminimize norm(f)\n"


def covers(account):
    parts = (part for constraint in account["constraints"] for part in constraint["parts"])
    return [cover for part in parts for cover in part["covers"]]


def kernels(account):
    return {(k["left"], k["right"]): k["text"] for k in account["operator_kernels"]}


@pytest.fixture(scope="module")
def engel():
    return shapedsl.load(MODELS / "engel.shape").compile()


def test_a_family_stays_readable(engel):
    text, account = str(engel), engel.to_dict()
    assert len(covers(account)) == 14
    assert len(text.splitlines()) < 110
    assert [text.count(f"K{n} =") for n in (1, 2, 3, 4)] == [1, 1, 1, 0]
    assert "‖q[0.3] − q[0.1]‖" in text
    lines = (MODELS / "engel.shape").read_text().splitlines()
    for constraint in account["constraints"]:
        name, source = constraint["name"], constraint["source"]
        assert lines[source["line"] - 1] == f"{name}: {source['text']}"
        assert f"engel.shape:{source['line']}  {name}: {source['text']}" in text


def test_cells_tile_the_region_and_the_totals_add_up(engel):
    account = json.loads(json.dumps(engel.to_dict(), allow_nan=False))
    income = np.genfromtxt(MODELS / "data/engel.csv", delimiter=",", names=True)["income"]
    for cover in covers(account):
        lower, upper = np.ravel(cover["lower"]), np.ravel(cover["upper"])
        assert [*lower, income.max()] == [income.min(), *upper]
        assert [len(margin["eta"]) for margin in cover["margins"]] == [cover["cells"]]
    size, rows = account["functions"][0]["basis_size"], sum(c["rows"] for c in covers(account))
    # One norm for each of five members, and for each of four neighbouring pairs.
    assert account["totals"]["unknowns"] == 5 * (size + 1) + 9
    assert account["totals"]["cones"] == [
        {"kind": "inequality", "size": 1, "count": rows},
        {"kind": "second-order", "size": size + 1, "count": 9},
    ]


def test_the_ball_margin_is_the_published_one():
    compilation = shapedsl.load(MODELS / "catenary.shape").compile(tightening="ball", cells=30)
    (cover,) = covers(compilation.to_dict())
    (margin,) = cover["margins"]
    # ‖k(x, ·) − k(c, ·)‖² = 2 − 2·exp(−|x − c|/0.2), at half a cell from its centre c.
    assert margin["eta"] == pytest.approx([np.sqrt(2 - 2 * np.exp(-0.01 / 0.2))] * 30, rel=1e-3)
    assert (margin["multiplies"], cover["scheme"], cover["rows"]) == ("‖rope‖", "balls", 30)
    assert "… 24 more" in str(compilation)


def test_cells_that_were_split_after_the_best_program_are_not_listed(monkeypatch):
    model = shapedsl.load(MODELS / "parabola.shape")
    expected = covers(model.compile().to_dict())

    def run_and_split(search):
        assert refine(search).workspace.covers[0].split_all(10_000)
        return search

    monkeypatch.setattr("shapedsl.listing.export.refine", run_and_split)
    assert covers(model.compile().to_dict()) == expected


def test_operator_kernels_are_those_derived_by_hand():
    account = shapedsl.parse(f"{LEAST}f(0) == 1\ndf <= 1 on [0, 1]").compile().to_dict()
    assert kernels(account) == {
        ("1", "1"): "exp(-(x - x')^2/2)",
        ("-∂x", "-∂x"): "-((x - x')^2 - 1)*exp(-(x - x')^2/2)",
    }


def test_a_varying_coefficient_is_part_of_its_operator():
    text = "function f(x) kernel linear trend none\nminimize norm(f)\nx*df >= 1 on [1, 2]"
    assert kernels(shapedsl.parse(text).compile().to_dict()) == {("x ∂x", "x ∂x"): "x*x'"}


def test_two_operators_in_one_part_give_their_cross_kernel():
    account = shapedsl.parse(f"{LEAST}df(0) + f(1) >= 1").compile().to_dict()
    assert len(account["constraints"][0]["parts"][0]["operator_kernels"]) == 3
    found = kernels(account)
    assert found.get(("∂x", "1"), "-" + found.get(("1", "∂x"), "")) == (
        "-(x - x')*exp(-(x - x')^2/2)"
    )


def test_touching_shows_as_implied_equalities():
    compilation = shapedsl.parse(f"{LEAST}f(0) == 0; f(1) == 1\nf >= 0 on [-1, 1]").compile()
    pinned, _, positive = compilation.to_dict()["constraints"]
    assert pinned["implied_equalities"] == []
    assert [equality["points"] for equality in positive["implied_equalities"]] == [[[0.0]]] * 2
    assert "its derivative of order 1 must vanish, at 0" in str(compilation)


@pytest.mark.parametrize(
    ("clause", "options", "phrase"),
    [
        ("", {"method": "sampled", "cells": 4}, "5 points"),
        ("", {"method": "unconstrained"}, "left out"),
        ("penalty 10", {}, "gains 10 × its violation"),
        ("within 0.01", {}, "at most 0.01"),
    ],
)
def test_each_treatment_is_named(clause, options, phrase):
    model = shapedsl.parse(f"{LEAST}f >= 1 on [0, 1] {clause}")
    assert phrase in str(model.compile(**options))


def test_cells_in_two_arguments():
    text = "function f(x, z) kernel gaussian(bandwidth = 2) trend none\nminimize norm(f)\n"
    compilation = shapedsl.parse(f"{text}f >= 1 on [0, 1] * [0, 3]").compile(cells=[2, 3])
    assert "6 cells  0.5 by 1" in str(compilation)
    assert "[0.5, 1]  [2, 3]" in str(compilation)


def test_what_was_chosen_is_said():
    data = {"x": np.arange(12.0), "y": np.sqrt(np.arange(12.0))}
    account = shapedsl.parse("f increasing").compile(data).to_dict()
    assert {"kernel", "ridge"} <= set(account["functions"][0]["chosen"])
    assert account["objective"]["terms"][0]["source"]["text"].startswith("fit y ~ f(x)")


def test_variables_and_their_cones():
    text = str(compiled("integer"))
    assert re.search(r"<model>:1 +n +integer +0 +9", text)
    assert "2, 1 of them integer" in text
    assert "2 power cones of size 3" in str(compiled("powers"))


HOSTILE = "\\input{x}$&#^^5c_%~ é θ 价 😀"


def hostile_model():
    column = f"`{HOSTILE}`"
    text = (
        f'function θ[k in {{"%}}", "^^5c é"}}]({column}) kernel gaussian(bandwidth = 2)\n'
        f"fit y ~ θ[k]({column}) ridge 1e-3\nθ increasing"
    )
    return shapedsl.parse(text).compile({HOSTILE: POINTS["x"], "y": POINTS["x"]})


def test_latex_keeps_users_text_as_text():
    document = hostile_model().latex()
    assert document.isascii()
    assert document.startswith(r"\documentclass")
    assert document.endswith("\\end{document}\n")
    assert r"{\char92}input{\char123}x{\char125}{\char36}{\char38}{\char35}" in document
    assert r"{\'{e}} $\theta$ [U+4EF7] [U+1F600]" in document
    body = re.sub(r"\\[{}%$#&]|%\n", "", document.split(r"\begin{document}")[1])
    assert not re.search(r"\\input|\^\^|[%#]", body)
    assert body.count("{") == body.count("}")


def test_the_command(tmp_path, capsys):
    model, out = str(MODELS / "parabola.shape"), tmp_path / "parabola.cbf"
    assert main(["compile", model, "--cells", "12", "--json", "--out", str(out)]) == 0
    account = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert account["totals"]["cells"] == 12
    assert read_cbf(out).optimum() == pytest.approx(account["objective"]["value"], rel=1e-5)
    for flags, start in (([], "Program\n"), (["--latex"], r"\documentclass")):
        assert main(["compile", model, "--cells", "12", *flags]) == 0
        assert capsys.readouterr().out.startswith(start)


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [(["--latex", "--json"], "not allowed with"), (["--out", "m.shape"], "one of the inputs")],
)
def test_a_bad_call(flags, complaint, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("m.shape").write_text(LEAST)
    assert main(["compile", "m.shape", *flags]) == 2
    assert complaint in capsys.readouterr().err
    assert Path("m.shape").read_text() == LEAST


def test_a_trajectory_is_listed_in_its_own_names():
    compiled = shapedsl.parse(
        "trajectory x(t) on [0, 10] control u(t); dynamics x' == x + u\n"
        "minimize integral(u^2); x(0) == 1; x(10) == 0; x <= 2"
    ).compile()
    account = json.loads(json.dumps(compiled.to_dict(), allow_nan=False))
    (function,) = account["functions"]
    assert (function["arguments"], function["members"]) == (["t"], ["x", "u"])
    # The feedback u = −2x turns the rate 1 into −1, and is the cheapest way to rest.
    assert function["squared_norm"].endswith("integral((u + 2 * x)^2)")
    assert account["objective"]["value"] == pytest.approx(2, rel=1e-3)
    assert function["squared_norm"] in str(compiled) and "dynamics" in compiled.latex()


def test_centring_is_listed():
    compiled = shapedsl.parse(
        "function f(x) kernel gaussian(1); function g(z) kernel gaussian(1)\n"
        "fit y ~ f(x) + g(z) ridge 1e-3"
    ).compile(POINTS | {"z": [1.0, 0, 3, 2]})
    (label,) = compiled.to_dict()["centring"]
    assert label in ("mean(f) == 0", "mean(g) == 0")
    assert label in str(compiled).partition("Centring")[2]


def test_a_spline_shows_its_operator_kernels_by_their_pieces():
    knots = ", ".join(map(str, range(0, 120, 2)))
    text = f"function f(x) kernel spline(3, [{knots}]); fit y ~ f(x) ridge 1; f convex"
    compilation = shapedsl.parse(text).compile(POINTS)
    (found,) = compilation.to_dict()["operator_kernels"]
    assert found["text"] == "B''(x)^T Σ B''(x')"
    # Even cubic B-splines have second derivatives (1 − u, 3u − 2, 1 − 3u, u)/h², and here h is 2.
    ((piece, _),) = found["pieces"]
    listed = piece.rpartition(" are ")[2]
    assert eval(listed, {"u": 0.2}) == pytest.approx(np.array([0.8, -1.4, 0.4, 0.2]) / 4)
    assert "spline of degree 3, 60 knots" in str(compilation) and "Bernstein" in str(compilation)
    assert (
        knots not in str(compilation) and knots in compilation.to_dict()["functions"][0]["kernel"]
    )
    assert compilation.latex().isascii() and "pmatrix" in compilation.latex()
