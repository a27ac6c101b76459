"""The commands that help to write a model."""

import os
import shlex
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from shapedsl import __version__
from shapedsl.cli import codes, flags
from shapedsl.cli.output import print_message, print_utf8
from shapedsl.cli.tables import STANDARD_INPUT, advising_option_flag, with_option_flag
from shapedsl.diagnostics import DataError, Diagnostic, ModelError, ShapeError, Source
from shapedsl.editing.codes import COLUMN_LEFT_OUT
from shapedsl.editing.formatting import formatted
from shapedsl.editing.starter import starter_model
from shapedsl.model.checked import DEFAULT_TABLE, TableOption, TableSource
from shapedsl.tables import resolve
from shapedsl.tables.encodings import utf8_text
from shapedsl.tables.files import read_bytes

_PATH_METAVARS = ("MODEL", "FIT", "FILE", "DATA", "CSV", "FILE.html", "PATH")


def init(args: Namespace) -> None:
    if args.out is not None and os.path.lexists(args.out):
        message = f"will not write over {args.out}"
        raise DataError(Diagnostic(codes.ALREADY_EXISTS, message, None, "choose another name"))
    options = tuple(TableOption(*setting) for setting in args.option)
    source = TableSource(DEFAULT_TABLE, str(args.table), options=options)
    with advising_option_flag():
        table = resolve([source], None, Path())[DEFAULT_TABLE]
        starter = starter_model(table, _path_from(args.out, args.table), args.response, options)
    for warning in table.notes:
        print_message(warning)
    for fault in starter.faults:
        message = f"a column is left out: {fault.message}"
        print_message(with_option_flag(replace(fault, code=COLUMN_LEFT_OUT, message=message)))
    if args.out is None:
        print_utf8(starter.text)
        return
    _write(starter.text, args.out, args.table)
    print_message(f"wrote {args.out}, with: {starter.fit}")
    print_message(f"check that line, then run: shapedsl solve {shlex.quote(str(args.out))}")


def fmt(args: Namespace) -> int:
    status = codes.SUCCESS
    for name in dict.fromkeys(args.files):
        try:
            if _format(name, write=not args.check) and args.check:
                status = max(status, codes.NOT_ESTABLISHED)
        except ShapeError as error:
            print_message(error)
            status = codes.BAD_INPUT
    return status


def lsp(args: Namespace) -> int:
    _require_extra("pygls", "lsp")

    from shapedsl.editing.server import serve

    # The protocol asks for 0 after `shutdown`, and otherwise 1.
    return codes.status(serve(__version__))


def completion(args: Namespace) -> None:
    _require_extra("shtab", "completion")

    import shtab

    _mark_values(args.parser, shtab.FILE)
    print(shtab.complete(args.parser, args.shell))


def _path_from(model: Path | None, table: Path) -> str:
    """The table's path as the model must write it. `..` follows links, so they are resolved."""
    if model is None:
        return table.as_posix()
    target = table.parent.resolve() / table.name
    try:
        return Path(os.path.relpath(target, model.parent.resolve())).as_posix()
    except ValueError:  # On another drive.
        return target.as_posix()


def _format(name: str, write: bool) -> bool:
    """Whether the text was not yet in the standard layout."""
    if name == STANDARD_INPUT:
        source = Source("<stdin>", utf8_text(sys.stdin.buffer.read(), "standard input"))
    else:
        source = Source(name, utf8_text(read_bytes(Path(name), "model"), f"the model {name}"))
    text = formatted(source)
    changes = text != source.text
    if write and name == STANDARD_INPUT:
        print_utf8(text)
    elif write and not Path(name).is_file():
        message = f"cannot rewrite {name}: it is not a regular file"
        raise DataError(Diagnostic(codes.BAD_USAGE, message, None, "use `shapedsl fmt -`"))
    elif write and changes:
        _write(text, Path(name))
        print_message(f"formatted {name}")
    elif changes:
        print_message(f"would format {source.name}")
    return changes


def _write(text: str, path: Path, *inputs: Path) -> None:
    from shapedsl.storage import open_output

    with open_output(path, inputs) as file:
        file.write(text)


def _require_extra(package: str, command: str) -> None:
    if find_spec(package) is None:
        message = f"`shapedsl {command}` needs {package}: pip install '.[editor]', in a clone"
        raise ModelError(Diagnostic(codes.MISSING_EXTRA, message))


def _mark_values(parser: ArgumentParser, files: object) -> None:
    # argparse has no public way to list a parser's arguments.
    for action in parser._actions:
        if str(action.metavar).endswith(_PATH_METAVARS):
            vars(action)["complete"] = files
        elif action.dest in flags.CHOICES:
            action.choices = flags.CHOICES[action.dest]
        elif isinstance(action.choices, dict):
            for command in action.choices.values():
                _mark_values(command, files)
