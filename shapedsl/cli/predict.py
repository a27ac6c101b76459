"""`shapedsl predict`."""

import argparse
import csv
import io
import math
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from shapedsl.cli import codes, flags
from shapedsl.cli.output import print_message
from shapedsl.diagnostics import Diagnostic, ModelError, printable

if TYPE_CHECKING:
    from shapedsl.model.checked import CheckedModel
    from shapedsl.model.formulas import Array
    from shapedsl.records import Prediction, Record

SUMMARY = "write a table as CSV, with a saved fit's predictions added"

_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")
# Before Python 3.13, a lone carriage return in a cell is quoted only if lines end with one.
# A spreadsheet may split an unquoted cell at the others, and run what follows as a formula.
_NEEDS_QUOTES = re.compile(r"[\r;\t]")
_DRAW_OPTIONS: dict[str, tuple[str, type, str]] = {
    "draws": ("N", int, "the number of refits (default 200; more for a level over 0.95)"),
    "seed": ("N", int, "the seed of the draws (default 0)"),
    "time_limit": ("SECONDS", float, "use the draws made in this long"),
    "jobs": ("N", int, "make the draws in so many processes; -1 is one for each core"),
    "scheduler": ("ADDRESS", str, "make them on the Dask cluster whose scheduler is there"),
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("fit", type=Path, metavar="FIT", help="a file from `solve --out`")
    flags.add_data(parser, "a table with the fit's input columns", required=True)
    flags.add_table_options(parser)
    parser.add_argument(
        "--out", type=Path, metavar="CSV", help="write here, not to standard output"
    )
    group = parser.add_argument_group("intervals", argument_default=argparse.SUPPRESS)
    group.add_argument(
        "--interval",
        nargs="?",
        const=0.95,
        type=float,
        metavar="LEVEL",
        help="add lower and upper confidence bounds, by a bootstrap (default level 0.95)",
    )
    group.add_argument(
        "--training",
        action="append",
        metavar="[TABLE=]PATH",
        help="the rows that the fit was made from, if they are no longer where they were",
    )
    for name, (metavar, convert, about) in _DRAW_OPTIONS.items():
        group.add_argument(_flag(name), type=convert, metavar=metavar, help=about)


def run(args: argparse.Namespace) -> int:
    from shapedsl import records, storage
    from shapedsl.parallel import progress

    _check_usage(args)
    record = storage.load_record(args.fit)
    read = flags.data_paths([*args.data, *getattr(args, "training", [])])
    inputs = [args.fit, *read, *record.inputs]
    if args.out is not None:
        storage.check_output(args.out, inputs)
    with flags.advising_option_flag():
        tables = _open(flags.data_from(args.data), record.model, args.option)
        with progress("predicting"):
            prediction = records.predict(record, tables)
    for warning in prediction.warnings:
        print_message(warning)
    added = {"predicted": prediction.values}
    if "interval" in args:
        added["lower"], added["upper"] = _bounds(args, record, prediction, tables)
    if args.out is not None:
        with storage.open_output(args.out, inputs) as file:
            _write(prediction, added, file)
    else:
        # Redirected, this is a file like any other, whatever the console's encoding.
        if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        _write(prediction, added, sys.stdout)
    return codes.SUCCESS


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _check_usage(args: argparse.Namespace) -> None:
    stray = [name for name in ("training", *_DRAW_OPTIONS) if name in args]
    if stray and "interval" not in args:
        raise ModelError(Diagnostic(codes.BAD_USAGE, f"{_flag(stray[0])} needs --interval"))
    sources = (args.data, getattr(args, "training", []))
    if all(Path("/dev/stdin") in flags.data_paths(values) for values in sources):
        raise ModelError(Diagnostic(codes.BAD_USAGE, "standard input can hold only one table"))


def _bounds(
    args: argparse.Namespace, record: "Record", prediction: "Prediction", tables: object
) -> tuple["Array", "Array"]:
    from shapedsl.inference import bootstrap, draws_for
    from shapedsl.model.options import Options

    given = vars(args)
    options = Options(**{k: given[k] for k in ("time_limit", "jobs", "scheduler") if k in given})
    count = draws_for(args.interval, given.get("draws"))
    training = flags.data_from(given.get("training", []))
    drawn = bootstrap(record, training, count, given.get("seed", 0), options)
    bounds = drawn.around(prediction, tables, args.interval)
    for warning in drawn.warnings:
        print_message(warning)
    return bounds


def _open(
    data: object, model: "CheckedModel", settings: Sequence[tuple[str, str | float]]
) -> object:
    from shapedsl.model.checked import DEFAULT_TABLE, TableOption
    from shapedsl.tables import open_new_table

    sources, options = model.tables, [TableOption(*setting) for setting in settings]
    if isinstance(data, dict):
        return {name: open_new_table(given, name, sources, options) for name, given in data.items()}
    name = model.fits[0].table if model.fits else DEFAULT_TABLE
    return open_new_table(data, name, sources, options)


def _write(prediction: "Prediction", added: Mapping[str, "Array"], file: TextIO) -> None:
    """`added` has the new columns by the start of their names. Each output's stand together."""
    import numpy as np

    from shapedsl.tables import is_number

    on_terminal = file.isatty()

    def as_text(cells: Iterable[str]) -> list[str]:
        # A leading apostrophe stops a spreadsheet from running the cell as a formula.
        safe = [
            f"'{c}" if c.lstrip()[:1] in _FORMULA_STARTS and not is_number(c) else c for c in cells
        ]
        return [*map(printable, safe)] if on_terminal else safe

    tables = prediction.tables
    header = [name for table in tables for name in table.header]
    wanted = [f"{kind}_{label}" for label in prediction.labels for kind in added]
    numbers = np.stack([*added.values()], axis=2).reshape(-1, len(wanted))
    plain = csv.writer(file, lineterminator="\n")
    quoted = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
    rows = (
        as_text(chain(*cells)) + ["" if math.isnan(x) else repr(x) for x in values.tolist()]
        for values, *cells in zip(numbers, *(t.rows() for t in tables), strict=True)
    )
    for row in chain([as_text(header + _new_names(wanted, header))], rows):
        (quoted if _NEEDS_QUOTES.search("".join(row)) else plain).writerow(row)


def _new_names(wanted: Sequence[str], header: Sequence[str]) -> list[str]:
    names: list[str] = []
    for first in wanted:
        choices = chain([first], (f"{first}_{number}" for number in count(2)))
        names.append(next(name for name in choices if name not in (*header, *names)))
    return names
