import contextlib
import copy
import functools
import json
import operator
import os
import stat
import warnings
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from shapedsl import DataError, ShapeError, ShapeWarning, load_fit, parse
from shapedsl.cli import main
from shapedsl.model.outcome import Activity, Contact
from shapedsl.storage import loading
from shapedsl.storage.checksums import checksum
from tests.fits.handmade import DATA, bump, handmade

VERSION_1 = Path(__file__).with_name("version1.fit")
X = np.linspace(0.5, 3, 7)


@pytest.fixture
def altered(tmp_path):
    def load(path, value):
        document = json.loads(VERSION_1.read_text())
        parent = document
        for key in path[:-1]:
            parent = parent[key]
        parent[path[-1]] = value
        document["checksum"] = checksum(document)
        (tmp_path / "altered.fit").write_text(json.dumps(document))
        return load_fit(tmp_path / "altered.fit")

    return load


def test_a_version_1_file_goes_on_loading():
    fit = load_fit(VERSION_1)
    # 3 + 2·k(x, 0) + ∂k/∂y(x, 0)/4, for the Gaussian kernel of bandwidth 1.
    f = 3 + bump(X, 2) + X * bump(X) / 4
    assert_allclose(fit.predict({"x": X, "z": np.ones(7)}), f + 0.5, rtol=1e-14)
    assert fit.certificate.proved
    assert (fit.objective, fit.dropped_rows, fit["b"]) == (1.25, 1, 0.5)


@pytest.mark.parametrize(
    "kernel",
    [
        "gaussian(bandwidth = (max(x) / 7, 0.1))",
        "2 * matern(nu = 2.5, bandwidth = 3, of = x) * periodic(period = 9, bandwidth = 2, of = z)",
        "linear + polynomial(degree = 2) + laplace(bandwidth = 1)",
        "cauchy(s = mean(x))",
    ],
)
def test_a_round_trip_changes_nothing(kernel, tmp_path):
    fit = handmade(
        f"""
        param é = 1
        kernel cauchy(a, b, s) = 1 / (1 + dist(a, b)^2 / s^2)
        function q[k in {{"lo", "hi"}}](x, z) kernel {kernel}
        variable v[i in 1..2]
        fit y ~ q[k](x, z / mean(z)) + é * v[2]
        q["lo"](1, 1) <= q["hi"](1, 1)
        """,
        {"data": DATA | {"y": [1, None, 2, 4]}},
        {"é": 1 / 3},
        hyperparameters={"q": {"kernel": kernel, "ridge": 0.1, "chosen": ["ridge"]}},
        activity=(Activity("c1", 0.25, (Contact("part", {"x": (1.0, 2.0)}),), 3),),
    )
    fit.save(tmp_path / "a.fit")
    loaded = load_fit(tmp_path / "a.fit")
    assert_array_equal(loaded.predict(DATA), fit.predict(DATA))
    assert loaded.to_dict() == fit.to_dict()
    assert str(loaded) == str(fit)
    loaded.save(tmp_path / "b.fit")
    assert (tmp_path / "b.fit").read_bytes() == (tmp_path / "a.fit").read_bytes()


@pytest.mark.parametrize(
    "kernel",
    [
        "polynomial(17)",
        "polynomial(30)",
        "polynomial(16) * linear",
        # Its coefficients are over 1e250.
        "(1e-50 * linear) * " * 4 + "(1e-50 * gaussian(1))",
    ],
)
@pytest.mark.filterwarnings("ignore::shapedsl.ShapeWarning")
def test_a_solved_fit_loads_whatever_its_kernel(kernel, tmp_path):
    data = {"x": X / 3, "y": 1e10 * np.sin(X)}
    fit = parse(f"function f(x) kernel {kernel}\nfit y ~ f(x) ridge 0").solve(data)
    fit.save(tmp_path / "a.fit")
    assert_array_equal(load_fit(tmp_path / "a.fit").predict(data), fit.predict(data))


def test_the_limits_of_loading_give_way_to_the_model(tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "_MOST_FACTS", 1)
    text = f"function f(x) kernel {' + '.join(['linear'] * 1001)}\nfit y ~ f(x / mean(z))\n"
    handmade(f"{text}variable b[i in 1..4]; b[i] >= y[i] + z[i]").save(tmp_path / "a.fit")
    assert_allclose(load_fit(tmp_path / "a.fit")["f"](X), 0)  # 1001 · x · 0


@pytest.mark.skipif(os.name != "posix", reason="Windows has no such names")
@pytest.mark.parametrize("name", ["a:b.csv", "\\t.csv", "C:/t.csv"])
def test_a_table_may_have_a_name_that_windows_would_misread(name, tmp_path):
    (table := tmp_path / name).parent.mkdir(exist_ok=True)
    table.write_text("x,y\n1,2\n2,3\n")
    handmade("fit y ~ f(x)", {"data": table}).save(tmp_path / "a.fit")
    assert load_fit(tmp_path / "a.fit")._record.paths == {"data": table}


def test_what_would_not_load_is_not_saved(tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "_MOST_TERMS", 0)
    with pytest.raises(DataError, match=r"E604.*would not load again.*limit is 0"):
        handmade("fit y ~ f(x)").save(tmp_path / "a.fit")
    assert not any(tmp_path.iterdir())


def test_training_rows_and_verdicts_stay_out_of_the_file(tmp_path):
    handmade("fit y ~ f(x); f decreasing", {"data": DATA | {"y": [0, 0.123456, 1, 1]}}).save(
        tmp_path / "a.fit"
    )
    text = (tmp_path / "a.fit").read_text()
    assert "0.123456" not in text and "proved" not in text


def test_an_altered_coefficient_loses_the_proof(altered):
    fit = altered(("functions", "f", "members", 0, "coefficients", 0), -2.0)
    assert not fit.certificate.proved
    assert "NOT PROVED" in str(fit)


MEMBER = ("functions", "f", "members", 0)


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        (("version",), 99, "upgrade"),
        (("format",), "other", "not a saved fit"),
        ((*MEMBER, "coefficients", 1), float("nan"), r"coefficients\[1\]` must be a finite"),
        ((*MEMBER, "coefficients"), [1.0], "must have 2 entries"),
        ((*MEMBER, "constant"), 10**400, "finite"),
        ((*MEMBER, "slopes"), [0.1], "beyond the model's `trend constant`"),
        (("bases", 0, "kernel", "bandwidth"), [1.01], "not the kernel that the model gives"),
        (("bases", 0, "orders", 0), [-1], "whole number"),
        (("outcome", "status"), "\ud800", "outcome.status` is wrong"),
        (("outcome", "gap"), "small", "outcome.gap` is wrong"),
        (("variables", 0, "name"), "c", "variables"),
        (("facts", 0, "formula"), 0, "a cell or a reduction"),
        (("functions", "f", "spread"), 0, "positive"),
        (("model", "text"), "fit y ~", "does not agree"),
    ],
)
def test_a_malformed_file_is_refused(altered, path, value, cause):
    with pytest.raises(DataError, match=cause):
        altered(path, value)


def paths(node, path=()):
    children = node.items() if isinstance(node, dict) else enumerate(node)
    for key, child in children:
        yield (*path, key)
        if isinstance(child, dict | list):
            yield from paths(child, (*path, key))


def test_any_wrong_value_gives_a_fit_or_a_clear_error(altered):
    places = list(paths(json.loads(VERSION_1.read_text())))
    wrong = [None, "a", -1, 0.5, True, [], {}, [[]]]
    rng, refused = np.random.default_rng(1), 0
    for path in places:
        for choice in rng.choice(len(wrong), 2, replace=False):
            try:
                fit = altered(path, copy.deepcopy(wrong[choice]))
                json.dumps(fit.to_dict(), allow_nan=False)
                assert "objective" in fit.summary(verbose=True)
            except ShapeError:
                refused += 1
    assert refused > len(places)


@pytest.mark.parametrize("share", [0, 0.05, 0.5, 0.995])
def test_a_truncated_file_is_refused(share, tmp_path):
    text = VERSION_1.read_text()
    (tmp_path / "cut.fit").write_text(text[: int(share * len(text))])
    with pytest.raises(DataError, match="cut short" if share else "is empty"):
        load_fit(tmp_path / "cut.fit")


def test_deep_nesting_is_refused(tmp_path):
    (tmp_path / "deep.fit").write_text("[" * 100_000)
    with pytest.raises(DataError, match="not a saved fit"):
        load_fit(tmp_path / "deep.fit")


def test_a_failed_save_leaves_the_earlier_file(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    (tmp_path / "a.fit").write_text("earlier")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(DataError, match="no space left"):
        load_fit(VERSION_1).save(tmp_path / "a.fit")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.fit", "earlier")]


def test_permissions_are_those_of_an_ordinary_file(tmp_path):
    (tmp_path / "plain").touch()
    load_fit(VERSION_1).save(tmp_path / "a.fit")
    assert (tmp_path / "a.fit").stat().st_mode == (tmp_path / "plain").stat().st_mode
    (tmp_path / "a.fit").chmod(0o600)
    load_fit(VERSION_1).save(tmp_path / "a.fit")
    assert stat.S_IMODE((tmp_path / "a.fit").stat().st_mode) == 0o600


def test_an_input_is_not_overwritten_under_any_name(tmp_path):
    table = tmp_path / "t.csv"
    table.write_text("x,y\n1,2\n2,3\n")
    (tmp_path / "link").symlink_to(table)
    fit = handmade("fit y ~ f(x)", {"data": table})
    with pytest.raises(DataError, match="one of the inputs"):
        fit.save(tmp_path / "link")
    assert table.read_text() == "x,y\n1,2\n2,3\n"


def test_a_coupling_is_kept(tmp_path):
    model = "function p[i in 1..2](x) coupling [[max(x), 1], [1, 2]]; fit y ~ p[i](x)"
    handmade(model).save(tmp_path / "a.fit")
    loaded = load_fit(tmp_path / "a.fit")
    coupling = loaded._record.model.function("p").coupling
    assert [[entry.value for entry in row] for row in coupling] == [[3, 1], [1, 2]]
    assert "p[2 coupled members](x)" in loaded.summary(verbose=True)


def test_the_checksum_ignores_layout(tmp_path):
    text = json.dumps(json.loads(VERSION_1.read_text()), indent=2, sort_keys=True)
    (tmp_path / "a.fit").write_text(text, newline="\r\n")
    assert load_fit(tmp_path / "a.fit")["b"] == 0.5


@pytest.mark.parametrize(("coefficient", "status"), [("-2.0", 1), ("2.001", 2)])
def test_an_edited_file_is_refused_unless_a_verdict_says_more(
    coefficient, status, tmp_path, capsys
):
    path, table = tmp_path / "a.fit", tmp_path / "t.csv"
    path.write_text(VERSION_1.read_text().replace("[2.0, 0.25]", f"[{coefficient}, 0.25]"))
    table.write_text("x,z\n1,1\n")
    with pytest.raises(DataError, match="altered after it was saved"):
        load_fit(path)
    assert main(["verify", str(path)]) == status
    printed = capsys.readouterr()
    assert "checksum" in printed.err
    assert ("VIOLATED" in printed.out) == (status == 1)
    assert main(["predict", str(path), "--data", str(table)]) == 2


def scaled(kernel):
    return {"type": "scaled", "factor": 1, "kernel": kernel}


def nested(depth, inner, wrap):
    return functools.reduce(lambda node, _: wrap(node), range(depth), inner)


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        (("bases", 0, "orders"), [[0]] * 50_001, "limit is 50,000"),
        (("bases", 0, "orders", 0), [10**9], "whole number"),
        (("facts",), [0] * 25_001, "limit is 25,000"),
        (("bases",), [{}] * 9999, "limit is 1"),
        (("bases", 0, "kernel"), {"type": "product", "parts": [0] * 5000}, "limit is 1,000"),
        (("tables", "data", "used"), 10**15, "must have"),
        (("bases", 0, "kernel"), nested(290, {"type": "linear", "axes": [0]}, scaled), "E603"),
        (("facts", 0, "formula"), nested(400, 1, lambda x: ["neg", x]), "nested too deeply"),
        (("outcome", "hyperparameters", "f"), nested(400, 1, lambda x: [x]), "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_hostile_sizes_are_refused(altered, path, value, cause):
    with pytest.raises(DataError, match=cause):
        altered(path, value)


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "a.fit").open("wb") as file:
        file.truncate(2**28 + 1)
    with pytest.raises(DataError, match="over the limit"):
        load_fit(tmp_path / "a.fit")


def test_damaged_bytes_are_refused_or_change_nothing(tmp_path):
    content, rng = VERSION_1.read_bytes(), np.random.default_rng(2)
    for place in rng.integers(len(content), size=60):
        new = rng.choice([b"", b"7", b'"', b"]", b" ", b"\xff", b"e9", b"-"])
        (tmp_path / "a.fit").write_bytes(content[:place] + new + content[place + rng.integers(2) :])
        with contextlib.suppress(ShapeError):
            load_fit(tmp_path / "a.fit")
            assert json.loads((tmp_path / "a.fit").read_text()) == json.loads(content)


def test_extreme_numbers_give_results_or_clear_errors(altered):
    document, rng, answered = json.loads(VERSION_1.read_text()), np.random.default_rng(3), 0
    places = [
        path
        for path in paths(document)
        if path[0] != "outcome"
        and type(functools.reduce(operator.getitem, path, document)) is float
    ]
    for path in places:
        with contextlib.suppress(ShapeError), warnings.catch_warnings():
            warnings.simplefilter("ignore", ShapeWarning)
            fit = altered(path, float(rng.choice([1.7e308, -1e300, 5e-324, 0, -1e9])))
            assert fit.predict({"x": X, "z": X}).shape == (7,)
            assert isinstance(fit["f"].argmax(), float)
            answered += 1
    assert answered > len(places) / 2
