import csv
from pathlib import Path

import numpy as np
import pytest

import shapedsl
from shapedsl.cli import main
from shapedsl.editing import evidence

X = np.linspace(0.5, 4, 40)
NOISE = np.random.default_rng(0).normal(0, 0.02, 40)


@pytest.fixture
def init(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(columns, *flags):
        with Path("t.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
        return main(["init", "t.csv", *flags]), *capsys.readouterr()

    return run


def test_the_starter_solves_as_written_and_with_its_suggestion(init):
    columns = {"id": range(40), "dose (mg)": X, "one": [1] * 40, "y": np.log(X) + NOISE}
    Path("models").mkdir()
    assert init(columns | {"name": [f"r{x}" for x in X]}, "--out", "models/m.shape")[0] == 0
    text = Path("models/m.shape").read_text(encoding="utf-8")
    assert 'data "../t.csv"\nfit y ~ f(`dose (mg)`)\n' in text
    for written in (
        text,
        text.replace("# f increasing and concave\n", "f increasing and concave\n"),
    ):
        Path("models/m.shape").write_text(written, encoding="utf-8")
        fit = shapedsl.load("models/m.shape").solve()
        assert np.abs(fit["f"](X) - np.log(X)).max() < 0.2
        assert main(["fmt", "--check", "models/m.shape"]) == 0
    assert len(fit.certificate.checks) == 1


@pytest.mark.parametrize(
    "name", ["f", "df", "fit", "density", "pi", "K", "log", "on", "a.b", "2x", 'a"#;b', "😀", "x²"]
)
def test_odd_names_stay_columns(init, name):
    for columns in ({name: X, "y": X**2}, {"x": X, name: X**2}):
        status, text, _ = init(columns)
        assert status == 0
        assert shapedsl.parse(text).check().rows == {"data": 40}


def test_a_name_that_cannot_be_written_stays_in_its_comment(init):
    _, text, _ = init({"x": X, "y": X**2, "a`b": X, "c\nf convex": X, "\x1b[2J": X})
    code = [line for line in text.splitlines() if line and not line.startswith("#")]
    assert code == ['data "t.csv"', "fit y ~ f(x)"]
    assert "\x1b" not in text


def test_inputs_are_chosen_by_what_they_explain(init):
    a, b, c = np.random.default_rng(1).uniform(0, 1, (3, 300))
    _, text, _ = init({"a": a, "b": b, "c": c, "y": np.exp(-3 * a) + (c - 0.5) ** 2})
    assert "fit y ~ f(a) + g(c)\n" in text
    assert "# f decreasing and convex\n# g convex\n" in text


def test_shapes_are_suggested_only_where_they_show():
    assert evidence.shapes([X * 1e200], -3e-200 * X) == [["decreasing"]]
    assert evidence.shapes([X], np.sin(2 * X) + NOISE) == [[]]
    noise = np.random.default_rng(2).normal(size=(100, 40))
    assert sum(evidence.shapes([X], y) != [[]] for y in noise) <= 5


def test_refusals(init):
    status, out, err = init({"x": X, "kind": ["a"] * 40})
    assert (status, out) == (2, "")
    assert "E661" in err and "kind" in err
    assert "row 40" in init({"x": X, "y": [*X[1:], "oops"]})[2]
    assert init({"x": [], "y": []})[0] == 2
    Path("m.shape").write_text("mine")
    assert init({"x": X, "y": X}, "--out", "m.shape")[0] == 2
    assert Path("m.shape").read_text() == "mine"


def test_numbers_in_doubt_stop_it_until_an_option_settles_them(init):
    columns = {"x": range(40), "y": [f"{1000 * x + 600:,.0f}" for x in X]}
    status, out, err = init(columns)
    assert (status, out) == (2, "")
    assert "give `--option decimal=.` for the first" in err
    _, text, _ = init(columns, "--option", "decimal=.")
    assert 'data "t.csv" (decimal = ".")\nfit y ~ ' in text


def test_a_stray_cell_that_costs_a_column_is_named(init):
    status, _, err = init({"x": X, "z": X**2, "y": [*X[1:], "unknown"]})
    assert status == 0
    assert "W661" in err and "row 40" in err and "`--option missing=unknown`" in err


def test_labels_make_it_wide_and_a_date_is_no_response(init):
    kind = np.tile(["a", "b"], 20)
    days = np.datetime64("2024-01-01") + np.arange(40) * 7 % 40
    columns = {"x": X, "kind": kind, "y": X + (kind == "b"), "day": days}
    assert "fit y ~ f(*)\n" in init(columns)[1]
    assert "fit x ~ f(*)\n" in init(columns, "--response", "X")[1]
    assert " loss logistic\n" in init(columns, "--response", "kind")[1]
    assert init(columns | {"one": [1] * 40}, "--response", "one")[0] == 2
    assert "more than two labels" in init(columns | {"k": [*"abcd"] * 10}, "--response", "k")[2]


def policies():
    """Identifiers, labels, gaps and an exposure, with a risk that rises in age and falls in pay."""
    random = np.random.default_rng(3)
    age, pay, exposure = random.uniform(0.1, 1, (3, 600))
    columns = {
        "PolicyID": range(600),
        "plate": [f"p{j}" for j in range(600)],
        "agent_id": random.integers(0, 9, 600),
        "age": age,
        "pay (k)": np.where(random.random(600) < 0.1, "", pay.astype(str)),
        "town": [f"t{j}" for j in random.integers(0, 40, 600)],
        "exposure": exposure,
    }
    return columns, np.exp(3 * age - 3 * pay), random


@pytest.mark.parametrize(
    ("draw", "ending"),
    [
        (lambda r, risk, _: np.log(risk) + r.normal(0, 0.3, 600), ", exposure)"),
        (lambda r, risk, _: np.where(r.random(600) < risk / (1 + risk), "yes", "no"), "logistic"),
        (lambda r, risk, _: 1 + (r.random(600) < risk / (1 + risk)), "logistic"),
        (lambda r, risk, w: r.poisson(risk**0.5 * w), "town) + log(exposure) loss poisson"),
        (lambda r, risk, w: r.poisson(risk * w * r.gamma(2, 1, 600)), "loss negbin"),
        (lambda r, risk, _: (1000 * risk * r.gamma(4, 1, 600)).round(), "loss gamma"),
        (lambda r, risk, _: r.gamma(r.poisson(risk), 500).round(), "loss tweedie(1.5)"),
    ],
)
def test_a_wide_starter_has_its_loss_and_solves_with_its_suggestions(init, draw, ending):
    columns, risk, random = policies()
    columns["y"] = draw(random, risk, columns["exposure"])
    assert init(columns, "--response", "y", "--out", "m.shape")[0] == 0
    text = Path("m.shape").read_text(encoding="utf-8")
    assert "fit y ~ f(age, `pay (k)`, town" in text and f"{ending}\n" in text
    assert "# Not used (identifiers): PolicyID, plate, agent_id\n" in text
    assert "# f increasing in age" in text and "# f decreasing in `pay (k)`\n" in text
    fit = shapedsl.parse(text.replace("# f ", "f ")).solve()
    assert fit.certificate.proved and not fit.dropped_rows
    assert np.corrcoef(fit.predict("t.csv"), risk)[0, 1] > 0.6


def test_gaps_in_a_few_numbers_cost_no_rows(init):
    text = init({"id": range(40), "x": ["", *X[1:]], "y": np.log(X) + NOISE})[1]
    assert "fit y ~ f(x) missing keep\n" in text
    assert not shapedsl.parse(text).solve().dropped_rows


def test_too_many_columns_are_cut_to_the_best_and_set_in_lines(init, monkeypatch):
    monkeypatch.setattr("shapedsl.editing.starter.MAX_ARGUMENTS", 12)
    values = np.random.default_rng(4).normal(size=(15, 80))
    columns = {f"sensor number {j}": own for j, own in enumerate(values)}
    _, _, err = init(columns | {"y": values[14] + values[0]}, "--out", "m.shape")
    assert "with: fit y ~ f(…)\n" in err
    assert main(["fmt", "--check", "m.shape"]) == 0
    text = Path("m.shape").read_text(encoding="utf-8")
    assert text.partition("\n)")[0].count("`sensor") == 12 and "14`\n)" in text
    assert max(map(len, text.splitlines())) <= 100


def test_advice_on_several_options_gives_a_flag_for_each(init):
    columns = {"time": ["s", *X], "heat": ["K", *X**2]}
    assert "`--option header=1 --option skip=1`" in init(columns)[2]
    assert init(columns, "--option", "header=1", "--option", "skip=1")[0] == 0
