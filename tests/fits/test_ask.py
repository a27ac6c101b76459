"""`ask`: its values against closed forms, its intervals, its units and its refusals."""

import datetime as dt
import json
import pickle

import numpy as np
import pytest
from scipy import stats

import shapedsl
from shapedsl import ModelError, embedding
from shapedsl.cli import main
from tests.harness import noisy, solve

X = np.linspace(0, 2, 201)
WOBBLE = 1e-5 * np.random.default_rng(0).standard_normal(len(X))
KIND = np.resize([*"ab"], len(X))


def answers(text, data):
    return solve(text, data).answers


# Of the parabola 1 − (x − 0.8)².
QUESTIONS = {
    "f(0.5)": 0.91,
    "df(0.3) + f'(1)": 0.6,
    "argmax(f)": 0.8,
    "argmin(f, [0.5, 1.5])": 1.5,
    "max(f) * min(f, [0, 1])": 0.36,
    "f(argmax(f) + 0.5)": 0.75,
    "argmax(f(x) - 0.2 * x)": 0.7,
    "argmax(exp(f(x)) * x)": (0.8 + np.sqrt(2.64)) / 2,
    "inverse(f, 0)": 1.8,
    "inverse(f, (f(0.8) + f(0)) / 2, [0, 0.8])": 0.8 - np.sqrt(0.32),
    "inverse(df, 1)": 0.3,
    "integral(f)": 2 - (1.2**3 + 0.8**3) / 3,
    "integral(f, [argmax(f), inverse(f, 0)])": 2 / 3,
    "integral(x * df(x)^2, [0.8, 1.8])": 1 + 3.2 / 3,
    "mean(df) / max(x)": -0.2,
    "log(twice(0.8))": np.log(2),
}


def test_each_kind_of_question_has_its_closed_form_within_a_narrow_interval():
    asks = "\n".join(f"ask a{j} = {text}" for j, text in enumerate(QUESTIONS))
    model = f"fit y ~ f(x); let twice(x) = 2 * f(x)\n{asks}"
    found = answers(model, {"x": X, "y": 1 - (X - 0.8) ** 2 + WOBBLE})
    for (text, truth), own in zip(QUESTIONS.items(), found.values(), strict=True):
        assert [own.lower, own.value, own.upper] == pytest.approx([truth] * 3, abs=3e-3), text
        assert own.lower <= own.value <= own.upper and own.is_bounded and not own.notes, text


def test_an_inverse_of_a_line_has_fiellers_interval():
    data = noisy(lambda x: x, 40)
    text = (
        "function f(x) kernel linear trend linear; fit y ~ f(x) ridge 1e9; ask a = inverse(f, 0.3)"
    )
    (slope, start), covariance = np.polyfit(data["x"], data["y"], 1, cov=True)
    (bb, ab), (_, aa) = stats.t.ppf(0.975, 38) ** 2 * covariance
    ends = np.roots([slope**2 - bb, 2 * (slope * (start - 0.3) - ab), (start - 0.3) ** 2 - aa])
    found = answers(text, data)["a"]
    assert [found.lower, found.upper] == pytest.approx(np.sort(ends), abs=np.ptp(ends) / 20)


def test_a_value_has_the_interval_of_its_prediction_and_keeps_its_range():
    fit = solve("fit y ~ f(x); f >= 0; ask a = f(0.7); ask b = f(0)", noisy(lambda x: x**3, 200))
    (a, b), (lower, upper) = fit.answers.values(), fit.intervals({"x": [0.7]})
    assert [a.lower, a.upper] == pytest.approx([*lower, *upper], abs=0.05 * (upper - lower)[0])
    assert b.lower == 0 < b.upper


@pytest.mark.parametrize("declared", ["", "function f(u)"])
def test_answers_are_in_the_units_of_the_column(declared):
    dose = np.geomspace(0.01, 1000, len(X))
    asked = {
        "inverse(f, 0.5)": 8,
        "10^inverse(f, 0.5)": 8,
        "f(8) + f(log10(8))": 1,
        "df(8)": 1 / 32,
        "integral(f, [1, 10])": 9 - 8 * np.log(2),
        "inverse(predicted, 0.75)": 24,
        "f(max(dose))": 1000 / 1008,
    }
    asks = "\n".join(f"ask a{j} = {text}" for j, text in enumerate(asked))
    found = answers(
        f"{declared}\nfit y ~ f(log10(dose))\n{asks}",
        {"dose": dose, "y": dose / (8 + dose) + WOBBLE},
    )
    assert [own.value for own in found.values()] == pytest.approx([*asked.values()], rel=2e-3)


def test_predicted_is_after_the_link_and_has_an_answer_for_each_level():
    y = 1 / (1 + np.exp(2 - 3 * X - (KIND == "b")))
    text = """fit y ~ f(x) + factor(kind) loss logistic
        ask half = inverse(predicted, 0.5); ask shift = half["a"] - half["b"]
        ask raw = inverse(f, 0.5)"""
    found = answers(text, {"x": X, "kind": KIND, "y": y + WOBBLE})
    assert [own.value for own in found["half"].values()] == pytest.approx([2 / 3, 1 / 3], 1e-3)
    assert (
        found["shift"].value == pytest.approx(1 / 3, 1e-3) and "is a logit" in found["raw"].notes[0]
    )


def test_a_peak_in_two_arguments_has_an_answer_for_each():
    z = np.random.default_rng(1).uniform(size=len(X))
    data = {"x": X, "z": z, "y": -((X - 0.8) ** 2) - (z - 0.3) ** 2 + 100 * WOBBLE}
    best = answers("fit y ~ f(x, z); ask best = argmax(f)", data)["best"]
    assert (
        best["x"].lower < 0.8 < best["x"].upper < 0.82
        and 0.28 < best["z"].lower < 0.3 < best["z"].upper
    )


DAYS = np.datetime64("2024-01-01") + np.arange(len(X))
SEASON = {"day": DAYS, "y": -((X - 0.6) ** 2) + 1000 * WOBBLE}
DATED = """fit y ~ f(day)
ask peak = argmax(f); ask since = peak - 2024-01-01; ask later = peak + 7; ask last = argmin(f)"""


def test_dates_are_dates_wherever_they_are_shown(tmp_path):
    fit = solve(DATED, SEASON)
    fit.save(tmp_path / "a.fit")
    peak, since, later, last = fit.answers.values()
    assert peak.lower < dt.date(2024, 3, 1) < peak.upper < peak.lower + dt.timedelta(9)
    assert later.value - peak.value == dt.timedelta(7) and since.value == pytest.approx(60, abs=2)
    assert (last.value, last.upper, last.is_bounded) == (dt.date(2024, 7, 19), dt.date.max, False)
    assert str(peak.value) in str(fit) and str(peak.value) in fit._repr_html_()
    assert fit.to_dict()["answers"]["peak"]["value"] == str(peak.value)
    for again in (shapedsl.load_fit(tmp_path / "a.fit"), pickle.loads(pickle.dumps(fit))):
        assert again.answers == fit.answers and again.statistics == fit.statistics


def test_an_answer_that_the_data_do_not_bound_says_so():
    text = """fit y ~ f(x); f increasing
        ask top = argmax(f); ask far = inverse(f, 50); ask ratio = 1 / (f(0.5) - 0.5)
        ask out = f(3)"""
    fit = solve(text, noisy(lambda x: x, 200))
    top, far, ratio, out = fit.answers.values()
    assert (top.value, top.upper) == (1, np.inf) and top.lower > 0.5
    assert (
        np.isnan(far.value)
        and (far.lower, far.upper) == (1, np.inf)
        and "never reaches 50" in far.notes[0]
    )
    assert not ratio.is_bounded and "beyond the data" in out.notes[0]
    assert str(fit).count("the data do not bound it") == 3


def test_half_of_no_effect_is_not_bounded():
    text = "fit y ~ f(x); f increasing; ask ec50 = inverse(f, (f(0) + f(1)) / 2)"
    assert not answers(text, noisy(np.zeros_like, 100))["ec50"].is_bounded


def test_a_model_with_no_fit_has_exact_answers_with_no_interval():
    text = """trajectory p(t), v(t) on [0, 1] control u(t); dynamics p' == v, v' == u
        minimize integral(u^2); p(0) == 0; v(0) == 0; p(1) == 1; v(1) == 0
        ask fastest = argmax(v); ask speed = max(v)"""
    fastest, speed = answers(text, None).values()
    assert (fastest.value, speed.value) == pytest.approx((0.5, 1.5), 1e-4) and np.isnan(speed.lower)


def test_an_ask_changes_nothing_and_its_words_stay_free():
    data = noisy(np.sqrt)
    plain, asking = (
        solve(f"fit y ~ f(x); f concave{more}", data) for more in ("", "; ask a = d2f(0.37)")
    )
    assert plain.hyperparameters == asking.hyperparameters and plain.objective == asking.objective
    text = "fit ask ~ inverse(argmax); inverse increasing; ask a = inverse(0.5)"
    fit = solve(text, {"ask": data["y"], "argmax": data["x"]})
    assert fit.answers["a"].value == fit["inverse"](0.5)
    assert solve("fit y ~ ask(x); ask increasing", data).certificate.proved


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ("a = f", "E210.*varies with `x`"),
        ("a = inverse(f)", "E208.*does not take 1 operand"),
        ("a = argmax()", "E208.*does not take 0 operands"),
        ("a = argmax(3)", "E208.*needs a fitted function"),
        ("a = inverse(f(x) + g(z), 1)", "E208.*cannot run over"),
        ("a = argmax(f, [1, 0])", "E217.*lower end first"),
        ("a = integral(f, [0, 1] | [2, 3])", "E217.*one interval"),
        ("a = a + 1", "E203"),
        ("a = b; ask b = 1", "E201"),
        ("f = 1", "E202"),
        ("a = 1; ask a = 2", "E202"),
        ("a = 1; ask b = a[2]", "E209"),
        ("a = norm(f)", "E213"),
        ("a = f(mean(w))", "E207.*columns that a fit reads"),
        ("a = diff(predicted, x)(1, 1)", "E233.*before its link"),
        ("a = 1; let b = argmax(f); b >= 0", "E207.*only in an `ask`"),
        ("a f(1)", "ask ec50 = inverse"),
    ],
)
def test_a_bad_question_is_refused_with_its_cause(asked, message):
    with pytest.raises(ModelError, match=f"(?s){message}"):
        shapedsl.parse(f"fit y ~ f(x) + g(z) loss poisson; ask {asked}")


def test_the_embedding_writes_questions():
    model = shapedsl.Model()
    model.fit("y", (f := model.function("f", "x"))("x"))
    half = model.ask("half", embedding.inverse(f, 0.5, (0, 1)))
    model.ask("twice", 2 * half)
    assert str(model).splitlines()[-2:] == [
        "ask half = inverse(f, 0.5, [0, 1])",
        "ask twice = 2 * half",
    ]
    assert solve(model, {"x": X, "y": X**2 + WOBBLE}).answers["twice"].value == pytest.approx(
        2**0.5, 1e-4
    )


def test_the_commands_give_each_answer(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.savetxt("d.csv", np.c_[X, X + WOBBLE], delimiter=",", header="x,y", comments="")
    (tmp_path / "m.shape").write_text('data "d.csv"; fit y ~ f(x); ask half = inverse(f, 0.5)')
    assert main(["solve", "m.shape", "--json", "--out", "m.fit"]) == 0
    half = json.loads(capsys.readouterr().out)["answers"]["half"]
    assert [half[key] for key in ("lower", "value", "upper")] == pytest.approx([0.5] * 3, abs=1e-4)
    assert main(["solve", "m.shape", "--verbose"]) == 0
    assert 0 < (out := capsys.readouterr().out).index("95% interval") < out.index("objective")
    assert main(["report", "m.fit", "--out", "m.html"]) == 0
    assert "<h2>Answers</h2>" in (tmp_path / "m.html").read_text()
