import io
import os
import random
import re
import sys
from dataclasses import replace

import pytest

from shapedsl import semantics, syntax
from shapedsl.cli import main
from shapedsl.diagnostics import ModelError, Source
from shapedsl.editing import formatting
from shapedsl.syntax.tokens import split_statements
from tests.editing.corpus import MODELS, TOUR, mutated


def fmt(text):
    return formatting.formatted(Source("m.shape", text))


def meaning(text):
    try:
        model = semantics.check(Source("m.shape", text))
        # An output is named by its response as it is spaced.
        bare = (
            [replace(own, label="".join(own.label.split())) for own in f.outputs]
            for f in model.fits
        )
        return replace(
            model,
            fits=tuple(replace(f, outputs=own) for f, own in zip(model.fits, bare, strict=True)),
        )
    except ModelError as error:
        return [found.code for found in error.diagnostics]


def tokens(text):
    return [[token.span for token in s.tokens] for s in split_statements(Source("", text))]


def comments(text):
    for span in (span for statement in tokens(text) for span in statement):
        text = text[: span.start] + " " * len(span.text) + text[span.end :]
    return [found.rstrip() for found in re.findall("#.*", text)]


def respaced(text, rng, breaks):
    """The same tokens, with random spaces and, if `breaks`, random lines and comments."""
    pieces, position, depth = [], 0, 0
    for span in (span for statement in tokens(text) for span in statement):
        gap = text[position : span.start]
        if not gap.strip(" "):
            inside = ["\n", "\n\n\t", f" #{position};\n"] * (breaks and depth > 0)
            gap = rng.choice([gap, " ", "\t", "   ", *inside])
        elif breaks:
            gap = gap.replace(
                "\n", rng.choice([" \n\n\n ", "\n" + ";" * (depth == 0), f"\n#{position}\n"])
            )
        pieces += [gap, span.text]
        depth += (span.text in "([{") - (span.text in ")]}")
        position = span.end
    return "".join(pieces) + text[position:]


def test_the_standard_layout_is_kept_and_restored():
    assert fmt(TOUR) == TOUR
    rng = random.Random(0)
    for text in [TOUR] * 5 + MODELS:
        assert fmt(respaced(text, rng, breaks=False)) == fmt(text)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("", ""),
        ("\n\n;\n", ""),
        (
            "\n\n  a :f  increasing on[0,1];;d2f>=-1 ;\n\n\n\n  #x  ",
            "a: f increasing on [0, 1]; d2f >= -1\n\n#x\n",
        ),
        ("x*df<=1 / 2+x ^ 2/2#c", "x * df <= 1/2 + x^2 / 2  #c\n"),
        ("f ' ' >= 0", "f' ' >= 0\n"),
        ("set S={\n1,\n\n(2\n)\n  }", "set S = {\n    1,\n    (2\n    )\n}\n"),
        ("f(0)==1\r\n\r\n# c\r\nf convex", "f(0) == 1\r\n\r\n# c\r\nf convex\r\n"),
        ("\ufefff  convex\r# a\u2028b\r", "\ufefff convex\r# a\u2028b\r"),
    ],
)
def test_layout(written, expected):
    assert fmt(written) == expected


def test_formatting_keeps_meaning_and_comments_and_is_idempotent():
    rng = random.Random(1)
    tried = 0
    while tried < 60:
        text = mutated(rng.choice([TOUR, *MODELS]), rng)
        if syntax.parse(Source("", text)).errors:
            with pytest.raises(ModelError):
                fmt(text)
            continue
        tried += 1
        spaced = respaced(text, rng, breaks=True)
        result = fmt(spaced)
        assert meaning(result) == meaning(text)
        assert comments(result) == comments(spaced)
        assert fmt(result) == result


def test_a_layout_that_changes_the_meaning_is_refused(monkeypatch):
    monkeypatch.setattr(formatting, "_is_spaced", lambda *lexemes: False)
    with pytest.raises(ModelError, match="E660"):
        fmt("f increasing")


def test_the_command_rewrites_only_what_it_should(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    contents = {"bad": b"f>=(\n", "messy": b"\xef\xbb\xbff>=0\r\n", "tidy": b"f >= 0\n"}
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
        os.utime(name, (1, 1))
    (tmp_path / "messy").chmod(0o640)

    assert main(["fmt", "--check", "tidy"]) == 0
    assert main(["fmt", "--check", "messy", "tidy"]) == 1
    assert capsys.readouterr() == ("", "would format messy\n")
    assert (tmp_path / "messy").read_bytes() == contents["messy"]

    assert main(["fmt", "absent", *contents]) == 2
    errors = capsys.readouterr().err
    assert "bad:1:4: error[E103]" in errors
    assert "absent: there is no such file" in errors
    after = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert after == contents | {"messy": b"\xef\xbb\xbff >= 0\r\n"}
    assert (tmp_path / "tidy").stat().st_mtime == 1
    assert (tmp_path / "messy").stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("flags", "given", "status", "out"),
    [
        ([], "é>=0\r\n".encode(), 0, "é >= 0\r\n"),
        (["--check"], b"f>=0", 1, ""),
        ([], b"f>=", 2, ""),
        ([], b"\xff", 2, ""),
    ],
)
def test_standard_input(flags, given, status, out, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(given)))
    assert (main(["fmt", "-", *flags]), capsys.readouterr().out) == (status, out)


def test_interpolate_is_laid_out_as_a_statement_or_as_a_name():
    text = "interpolate -y~interpolate (x)\ninterpolate -1>=0\n"
    assert fmt(text) == "interpolate -y ~ interpolate(x)\ninterpolate - 1 >= 0\n"
