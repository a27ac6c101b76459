"""`shapedsl fmt`."""

import argparse
import sys
from pathlib import Path

from shapedsl.cli import codes
from shapedsl.cli.output import print_message, print_utf8
from shapedsl.diagnostics import DataError, Diagnostic, ShapeError, Source

SUMMARY = "lay out model files in the standard way"

_STANDARD_INPUT = "-"


def configure(parser: argparse.ArgumentParser) -> None:
    about = "a .shape file to rewrite, or - to copy standard input to standard output"
    parser.add_argument("files", nargs="+", metavar="FILE", help=about)
    about = "write nothing, and exit with status 1 if a file would change"
    parser.add_argument("--check", action="store_true", help=about)


def run(args: argparse.Namespace) -> int:
    status = codes.SUCCESS
    for name in dict.fromkeys(args.files):
        try:
            if _format(name, write=not args.check) and args.check:
                status = max(status, codes.NOT_ESTABLISHED)
        except ShapeError as error:
            print_message(error)
            status = codes.BAD_INPUT
    return status


def _format(name: str, write: bool) -> bool:
    """Whether the text was not yet in the standard layout."""
    from shapedsl.editing.formatting import formatted

    source = _read_input() if name == _STANDARD_INPUT else _read_file(name)
    text = formatted(source)
    changes = text != source.text
    if write and name == _STANDARD_INPUT:
        print_utf8(text)
    elif write and not Path(name).is_file():
        message = f"cannot rewrite {name}: it is not a regular file"
        raise DataError(Diagnostic(codes.BAD_USAGE, message, None, "use `shapedsl fmt -`"))
    elif write and changes:
        from shapedsl.storage import open_output

        with open_output(Path(name), ()) as file:
            file.write(text)
        print_message(f"formatted {name}")
    elif changes:
        print_message(f"would format {source.name}")
    return changes


def _read_file(name: str) -> Source:
    from shapedsl.tables.encodings import utf8_text
    from shapedsl.tables.files import read_bytes

    return Source(name, utf8_text(read_bytes(Path(name), "model"), f"the model {name}"))


def _read_input() -> Source:
    from shapedsl.tables.encodings import utf8_text

    return Source("<stdin>", utf8_text(sys.stdin.buffer.read(), "standard input"))
