"""`shapedsl init`."""

import argparse
import os
import shlex
from dataclasses import replace
from pathlib import Path

from shapedsl.cli import codes, flags
from shapedsl.cli.output import print_message, print_utf8
from shapedsl.diagnostics import DataError, Diagnostic

SUMMARY = "write a starter model from a table's columns"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", type=Path, metavar="DATA", help="a table, such as a CSV file")
    about = "the column to predict (default: the last one of numbers)"
    parser.add_argument("--response", metavar="COLUMN", help=about)
    flags.add_table_options(parser)
    about = "write to this new file, not to standard output"
    parser.add_argument("--out", type=Path, metavar="MODEL", help=about)


def run(args: argparse.Namespace) -> int:
    from shapedsl.editing.codes import COLUMN_LEFT_OUT
    from shapedsl.editing.starter import starter_model
    from shapedsl.model.checked import DEFAULT_TABLE, TableOption, TableSource
    from shapedsl.tables import resolve

    if args.out is not None and os.path.lexists(args.out):
        message = f"will not write over {args.out}"
        raise DataError(Diagnostic(codes.ALREADY_EXISTS, message, None, "choose another name"))
    options = tuple(TableOption(*setting) for setting in args.option)
    source = TableSource(DEFAULT_TABLE, str(args.table), options=options)
    with flags.advising_option_flag():
        table = resolve([source], None, Path())[DEFAULT_TABLE]
        starter = starter_model(table, _path_from(args.out, args.table), args.response, options)
    for warning in table.notes:
        print_message(warning)
    for fault in starter.faults:
        message = f"a column is left out: {fault.message}"
        print_message(flags.with_option_flag(replace(fault, code=COLUMN_LEFT_OUT, message=message)))
    if args.out is None:
        print_utf8(starter.text)
        return codes.SUCCESS

    from shapedsl.storage import open_output

    with open_output(args.out, [args.table]) as file:
        file.write(starter.text)
    print_message(f"wrote {args.out}, with: {starter.fit}")
    print_message(f"check that line, then run: shapedsl solve {shlex.quote(str(args.out))}")
    return codes.SUCCESS


def _path_from(model: Path | None, table: Path) -> str:
    """The table's path as the model must write it. `..` follows links, so they are resolved."""
    if model is None:
        return table.as_posix()
    target = table.parent.resolve() / table.name
    try:
        return Path(os.path.relpath(target, model.parent.resolve())).as_posix()
    except ValueError:  # On another drive.
        return target.as_posix()
