"""Every fenced block of the manual is run, page by page and in order.

| Fence    | What is done                                                                     |
|----------|----------------------------------------------------------------------------------|
| `shape`  | Solved and proved. One that opens with `# NAME.shape` is saved under that name,  |
|          | for the page's commands to solve.                                                |
| `python` | Executed. A page's blocks share their variables.                                 |
| `sh`     | Each `shapedsl` line must exit with 0, or with N if its comment says `status N`. |
| `output` | Its lines were printed earlier on the page, up to their numbers and spacing.     |
"""

import contextlib
import glob
import io
import re
import shlex
import shutil
import sys
import warnings
from pathlib import Path

import pytest

import shapedsl
from shapedsl.cli import main
from shapedsl.cli.entry import _parse
from tests.docs import contexts
from tests.docs.pages import CHECKOUT, PAGES, blocks

# The only lines that are not run: they install something, build an editor's extension, start a
# cluster, or are the project's own tests and benchmarks.
SETTING_UP = ("pip ", "python3 -m venv ", "make ", "npm ", "npx ", "code ", "cd editors/", "dask ")
SCRIPT = re.compile(r"python (\S+\.py)")
# Studies are dozens or hundreds of solves, so they are run at a smaller size.
SMALLER = {
    r"(compare|path|compile) +models/engel": r"\1 models/parabola",
    r"--folds \d+": "--folds 2 --multipliers 1 --cells 8 --gap 0.01",
    r"--jobs \S+": "--jobs 1",
}
NOT_EXAMPLES = ("text", "lua", "c")


class Reader:
    """Follows one page, in the current folder."""

    def __init__(self, page):
        self.names, self.printed = contexts.names(page), io.StringIO()

    def shape(self, block):
        if named := re.match(r"# (\w+\.shape)\n", block.text):
            Path(named[1]).write_text(block.text, encoding="utf-8")
            shapedsl.load(named[1]).check()
            return
        # A path in an example is written as a model in models/ would write it.
        Path("models/example.shape").write_text(block.text, encoding="utf-8")
        model = shapedsl.load("models/example.shape")
        has_own_data = all(Path(path).exists() for path in model.files)
        needs_data = not has_own_data or model.check().missing
        rows = contexts.table() if re.search("fit |interpolate ", block.text) else "points.csv"
        # Tuning is hundreds of solves too, so a param that has no candidates is given a value.
        params = dict.fromkeys(re.findall(r"param (\w+) = auto", block.text), 1)
        fit = model.solve(rows if needs_data else None, params, gap=0.1)
        assert fit.certificate.proved

    def python(self, block):
        code = compile("\n" * (block.line - 1) + block.text, CHECKOUT / block.page, "exec")
        with contextlib.redirect_stdout(self.printed):
            exec(code, self.names)

    def sh(self, block):
        for line in block.text.replace("\\\n", "").splitlines():
            if script := SCRIPT.match(line):
                assert (CHECKOUT / script[1]).is_file()
            elif line.strip() and not line.startswith(SETTING_UP):
                self._command(line)

    def output(self, block):
        printed = _outline(self.printed.getvalue())
        for line in filter(None, map(_outline, block.text.splitlines())):
            assert line in printed, self.printed.getvalue()

    def _command(self, line):
        for large, small in SMALLER.items():
            line = re.sub(large, small, line)
        program, *words = shlex.split(line, comments=True)
        if program == "cp":
            shutil.copy(*words)
            return
        assert program == "shapedsl", f"`{program}` is neither run nor exempt"
        source, target = _redirection(words, "<"), _redirection(words, ">")
        if "--scheduler" in words:
            _parse(words)  # The reader's cluster is not ours to call.
            return
        words = [found for word in words for found in glob.glob(word) or [word]]  # noqa: PTH207
        given = io.BytesIO(Path(source).read_bytes() if source else b"")
        out, errors = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in "12")
        with pytest.MonkeyPatch.context() as patch:
            for name, stream in ("stdin", io.TextIOWrapper(given)), ("stdout", out):
                patch.setattr(sys, name, stream)
            patch.setattr(sys, "stderr", errors)
            try:
                status = main(words)
            except SystemExit as stop:  # --help
                status = stop.code
        said = errors.buffer.getvalue().decode()
        expected = re.search(r"# status (\d)", line)
        assert status == (int(expected[1]) if expected else 0), f"{line}\n{said}"
        self.printed.write(said + out.buffer.getvalue().decode())
        if target and not target.startswith("~"):
            Path(target).write_bytes(out.buffer.getvalue())


def _redirection(words, sign):
    """Takes it out of the words."""
    if sign not in words:
        return None
    at = words.index(sign)
    del words[at]
    return words.pop(at)


def _outline(text):
    return " ".join(re.sub(r"-?\d[\d.,]*(e[-+]?\d+)?", "0", text).split())


def _examples(page):
    return [block for block in blocks(page) if block.language not in NOT_EXAMPLES]


@pytest.mark.parametrize("page", [page for page in PAGES if _examples(page)])
def test_a_page_can_be_followed(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    warnings.simplefilter("ignore", shapedsl.ShapeWarning)
    contexts.furnish(tmp_path, page)
    reader = Reader(page)
    monkeypatch.delitem(sys.modules, "fitted", raising=False)
    for block in _examples(page):
        try:
            getattr(reader, block.language)(block)
        except Exception as error:
            error.add_note(f"in the example at {page}:{block.line}")
            raise
