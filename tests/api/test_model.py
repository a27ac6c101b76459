import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shapedsl
from shapedsl import driver
from shapedsl.diagnostics import Diagnostic

X = np.linspace(0, 2, 12)
DATA = {"x": X, "y": X**2 + 0.2 * np.sin(9 * X)}
FIT = "param lam = 0.01; function f(x) kernel gaussian(bandwidth = 1) trend none\n"
FIT += "fit y ~ f(x) ridge lam\n"


def test_an_unconstrained_fit_is_kernel_ridge_regression():
    fit = shapedsl.parse(FIT).solve(DATA, {"lam": 0.1})
    gram = np.exp(-((X[:, None] - X) ** 2) / 2)
    expected = gram @ np.linalg.solve(gram + 12 * 0.1 * np.eye(12), DATA["y"])
    assert_allclose(fit.predict(DATA), expected, atol=1e-4)
    assert_array_equal(pickle.loads(pickle.dumps(fit)).predict(DATA), fit.predict(DATA))


def test_every_kind_of_table_gives_the_same_fit(tmp_path):
    pd.DataFrame(DATA).to_csv(tmp_path / "xy.csv")
    model = shapedsl.parse(FIT + "f increasing")
    tables = [DATA, pd.DataFrame(DATA), pl.DataFrame(DATA), tmp_path / "xy.csv"]
    assert len({model.solve(table).objective for table in tables}) == 1


def test_dropped_rows_warn_at_the_caller_and_are_recorded():
    with pytest.warns(shapedsl.ShapeWarning, match="dropped 2 of 12") as caught:
        fit = shapedsl.parse(FIT).solve(DATA | {"y": [None, None, *DATA["y"][2:]]})
    assert [warning.filename for warning in caught] == [__file__]
    assert (fit.dropped_rows, [warning.code for warning in fit.warnings]) == (2, ["W301"])


def test_a_saved_fit_keeps_the_params_that_it_was_solved_with(tmp_path):
    text = "param top = 9; function f(x) kernel gaussian(bandwidth = 1)\n"
    fit = shapedsl.parse(text + "fit y ~ f(x) ridge 1e-3; f <= top").solve(DATA, {"top": 3.5})
    fit.save(tmp_path / "a.fit")
    (check,) = shapedsl.load_fit(tmp_path / "a.fit").certificate.checks
    assert check.verdict == "proved" and check.margin < 0.01


def test_an_unproved_fit_is_attached_to_the_error(monkeypatch):
    solve, failure = driver.prove, Diagnostic("E599", "not proved")
    monkeypatch.setattr(driver, "prove", lambda *args: replace(solve(*args), failure=failure))
    with pytest.raises(shapedsl.SolveError, match="not proved") as caught:
        shapedsl.parse(FIT).solve(DATA)
    assert caught.value.fit.predict(DATA).shape == (12,)


def test_a_written_path_follows_the_model_file(tmp_path, monkeypatch):
    (tmp_path / "m.shape").write_text('\ufeffdata "xy.csv"\r\n' + FIT, encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    model = shapedsl.load("m.shape")
    assert str(model.check()) == "m.shape: ok, checked without data (xy.csv was not found)"
    pd.DataFrame(DATA).to_csv("xy.csv")
    assert str(model.check()) == "m.shape: ok, checked with xy.csv (12 rows)"
    monkeypatch.chdir(tmp_path.parent)
    with pytest.raises(shapedsl.DataError, match="one of the inputs"):
        model.solve().save(tmp_path / "m.shape")


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda: shapedsl.parse("f increasing on"), shapedsl.ModelError, "<model>:1:"),
        (lambda: shapedsl.parse(b"f increasing"), shapedsl.ModelError, "not a bytes"),
        (lambda: shapedsl.load("absent.shape"), shapedsl.ModelError, "no such file"),
        (lambda: shapedsl.load(None), shapedsl.ModelError, "must be a path"),
        (lambda: shapedsl.load_fit(3), shapedsl.DataError, "must be a path"),
        (lambda: shapedsl.parse(FIT).solve(), shapedsl.DataError, "no data was given"),
        (lambda: shapedsl.parse("f increasing on [0, 1]").solve(), shapedsl.DataError, "no data"),
        (lambda: shapedsl.parse(FIT).solve(DATA, [1]), shapedsl.ModelError, "must be a dict"),
        (lambda: shapedsl.parse(FIT).solve(DATA, {"lan": 1}), shapedsl.ModelError, "`lam`"),
        (lambda: shapedsl.parse(FIT).solve(DATA, gap=0), shapedsl.ModelError, "`gap`"),
        (lambda: shapedsl.parse(FIT).check({"x": X}), shapedsl.DataError, "`y`"),
    ],
)
def test_bad_calls(call, error, cause):
    with pytest.raises(error, match=cause):
        call()


def test_a_user_s_kernel_is_vetted_without_data():
    text = "kernel k(a, b) = 1 + dist(a, b)^2; function f(x) kernel k; fit y ~ f(x)"
    with pytest.raises(shapedsl.ModelError, match="not positive definite"):
        shapedsl.parse(text)


def test_every_export_exists():
    assert all(getattr(shapedsl, name) for name in shapedsl.__all__)
    assert not hasattr(shapedsl, "absent")


def imported_by(code):
    program = f"import sys, shapedsl\n{code}\nprint(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.split())


def test_checking_imports_nothing_heavy():
    loaded = imported_by(f"shapedsl.parse({FIT!r}).check({{'x': [1, 2], 'y': [1, 2]}})")
    assert not loaded & {"cvxpy", "scipy", "sympy", "pandas", "polars"}


def test_a_saved_fit_needs_no_solver(tmp_path):
    shapedsl.parse(FIT + "f increasing").solve(DATA).save(tmp_path / "a.fit")
    code = f"fit = shapedsl.load_fit({str(tmp_path / 'a.fit')!r}); fit.predict({{'x': [1]}})"
    assert "cvxpy" not in imported_by(code + "; assert fit.certificate.proved")


@pytest.mark.parametrize(
    ("call", "options", "advice"),
    [
        ("solve", {"time_limt": 3}, "did you mean `time_limit`"),
        ("compile", {"started": 0}, "the options are method, gap"),
        ("path", {"method": "hard"}, "the options are gap, solver"),
    ],
)
def test_an_option_that_a_call_does_not_take_is_refused(call, options, advice):
    with pytest.raises(shapedsl.ModelError, match=f"(?s)E500.*no option.*{advice}"):
        getattr(shapedsl.parse(FIT), call)(DATA, **options)


def test_numbers_that_overflow_in_the_program_are_an_error():
    text = "function f(x) kernel polynomial(9); minimize 1e50 * f(1e30)^2 + norm(f); f(1) == 1e50"
    with pytest.raises(shapedsl.SolveError, match=r"E531.*overflow"):
        shapedsl.parse(text).solve()
