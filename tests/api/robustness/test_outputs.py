"""A run that goes wrong costs no file."""

import json
import os
import pickle
from pathlib import Path

import pytest

import shapedsl
from shapedsl.cli import main
from shapedsl.storage.checksums import checksum

MODEL = 'data "t.csv"\nfunction f(x) kernel gaussian(2)\nfit y ~ f(x) ridge 0.01\nf increasing\n'
COMMANDS = {
    "solve": ("solve m.shape", ["m.shape", "t.csv"]),
    "solve with data": ("solve m.shape --data new.csv", ["m.shape", "t.csv", "new.csv"]),
    "compile": ("compile m.shape", ["m.shape", "t.csv"]),
    "path": ("path m.shape --thresholds 1 --multipliers 1", ["m.shape", "t.csv"]),
    "predict": ("predict m.fit --data new.csv", ["m.fit", "new.csv", "m.shape", "t.csv"]),
    "export": ("export m.fit --to python", ["m.fit", "m.shape", "t.csv"]),
    "init": ("init t.csv", ["t.csv"]),
}
REPLACING = [COMMANDS[name][0] for name in ("solve", "compile", "predict")]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("t.csv", "new.csv"):
        Path(name).write_text("x,y\n1,1\n2,3\n3,4\n")
    Path("m.shape").write_text(MODEL)
    assert main(["solve", "m.shape", "--out", "m.fit"]) == 0
    Path("earlier").write_text("an earlier result")


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize(("command", "inputs"), COMMANDS.values(), ids=COMMANDS)
def test_no_output_overwrites_an_input_under_any_name(command, inputs, capsys):
    for name in inputs:
        Path(f"soft-{name}").symlink_to(name)
        Path(f"hard-{name}").hardlink_to(name)
        before = contents()
        spellings = (f"../{Path.cwd().name}/{name}", f"missing/../{name}")
        for out in (name, f"soft-{name}", f"hard-{name}", *spellings):
            assert main([*command.split(), "--out", out]) == 2
            assert "will not write over" in capsys.readouterr().err
        assert contents() == before


@pytest.mark.parametrize("name", ["t.csv", "m.shape"])
def test_a_fit_that_was_moved_still_spares_its_inputs(name, capsys):
    Path("moved").mkdir()
    Path("m.fit").rename("moved/m.fit")
    before = Path(name).read_bytes()
    assert main(["predict", "moved/m.fit", "--data", "new.csv", "--out", name]) == 2
    assert "E605" in capsys.readouterr().err and Path(name).read_bytes() == before


@pytest.mark.parametrize("names_its_model", [True, False])
def test_a_saved_fit_knows_its_inputs_from_any_folder(names_its_model, monkeypatch, capsys):
    Path("fits").mkdir()
    assert main(["solve", "m.shape", "--data", "new.csv", "--out", "fits/a.fit"]) == 0
    monkeypatch.chdir("fits")
    if not names_its_model:
        document = json.loads(Path("a.fit").read_text())
        del document["model"]["path"]
        Path("a.fit").write_text(json.dumps(document | {"checksum": checksum(document)}))
    Path("rows.csv").write_text("x\n1\n")
    for name in ("m.shape", "t.csv", "new.csv"):
        before = Path("..", name).read_bytes()
        for command, out in [
            ("predict a.fit --data rows.csv", f"{name}.csv"),
            ("export a.fit --to c", f"{name}.c"),
            ("report a.fit", f"{name}.html"),
        ]:
            Path(out).symlink_to(f"../{name}")
            assert main([*command.split(), "--out", out]) == 2
            assert "E605" in capsys.readouterr().err
        assert Path("..", name).read_bytes() == before


@pytest.mark.parametrize("name", ["m.shape", "t.csv", "new.csv"])
def test_no_method_overwrites_an_input(name, monkeypatch):
    model, before = shapedsl.load("m.shape"), contents()
    fit, compilation = model.solve("new.csv"), model.compile("new.csv")
    Path("fits").mkdir()
    fit.save("fits/a.fit")
    monkeypatch.chdir("fits")
    loaded = shapedsl.load_fit("a.fit")
    for write in (
        fit.save,
        loaded.save,
        pickle.loads(pickle.dumps(loaded)).save,
        compilation.write_cbf,
    ):
        with pytest.raises(shapedsl.DataError, match="E605"):
            write(f"../{name}")
    assert Path("..", name).read_bytes() == before[name]
    loaded.save("a.fit")  # A fit's own file holds nothing that this would lose.


@pytest.mark.parametrize("command", REPLACING)
@pytest.mark.parametrize(
    ("fault", "status"), [(KeyboardInterrupt(), 130), (OSError(28, "No space"), 2)], ids=str
)
def test_a_write_cut_short_leaves_the_earlier_output(command, fault, status, monkeypatch):
    def fail(descriptor):
        raise fault

    before = contents()
    monkeypatch.setattr(os, "fsync", fail)
    assert main([*command.split(), "--out", "earlier"]) == status
    assert contents() == before


@pytest.mark.parametrize("command", REPLACING)
def test_a_bad_table_leaves_the_earlier_output(command):
    for name in ("t.csv", "new.csv"):
        Path(name).write_text("x,y\n" + "1,1\n" * 400 + "oops,2\n")
    before = contents()
    assert main([*command.split(), "--out", "earlier"]) == 2
    assert contents() == before


def test_an_infeasible_model_leaves_the_earlier_output():
    Path("m.shape").write_text(f"{MODEL}f(1) == 2; f(3) == 1")
    before = contents()
    assert main(["solve", "m.shape", "--out", "earlier"]) == 1
    assert contents() == before
