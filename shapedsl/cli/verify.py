"""`shapedsl verify`."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from shapedsl.cli import codes, flags
from shapedsl.cli.output import print_json
from shapedsl.diagnostics import printable
from shapedsl.model.certificate import Certificate, Check

if TYPE_CHECKING:
    from shapedsl.records import Record

SUMMARY = "prove a saved fit's constraints afresh, or a shape that was never imposed"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("fit", type=Path, metavar="FIT", help="a file from `solve --out`")
    parser.add_argument(
        "--constraint",
        action="append",
        default=[],
        metavar="TEXT",
        help='prove this too, as in "f convex on [0, 2]"; repeat it for several',
    )
    flags.add_data(parser, "read rows, cells and K from this CSV file, not from the fit")
    flags.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from shapedsl import fits, storage
    from shapedsl.parallel import progress
    from shapedsl.reports import verdicts

    record = storage.load_record(args.fit)
    fit, data = fits.Fit(record), flags.data_from(args.data)
    with progress("proving"):
        asked = fit.verify("\n".join(args.constraint), data).checks if args.constraint else ()
        own = fit.verify(data=data).checks
    passed = all(check.verdict == "proved" for check in asked) and not any(
        _fails(check, record) for check in own
    )
    certificate = Certificate(own + _named_apart(asked, own))
    if args.json:
        report = {
            "status": "verified" if passed else "unproved",
            "proved": certificate.proved,
            "method": fit.method,
            "constraints": verdicts.verdict_entries(certificate),
        }
        print_json(storage.strict_json(report))
    else:
        print(printable(f"{args.fit}: {_headline(certificate, passed, fit.method)}"))
        for line in [""] * bool(certificate.checks) + verdicts.verdict_table(certificate):
            print(line)
    return codes.SUCCESS if passed else codes.NOT_ESTABLISHED


def _fails(check: Check, record: "Record") -> bool:
    """A violation always fails. An undecided constraint fails where the method promised it."""
    if not check.hard or check.verdict == "proved":
        return False
    relaxed = {
        constraint.name
        for constraint in record.model.constraints
        if not any(part.is_kept_by_every_method for part in constraint.parts)
    }
    promised = record.outcome.method == "hard" or check.name not in relaxed
    return promised or check.verdict == "violated"


def _named_apart(asked: tuple[Check, ...], own: tuple[Check, ...]) -> tuple[Check, ...]:
    taken = {check.name for check in own}
    return tuple(replace(c, name=f"{c.name} (asked)") if c.name in taken else c for c in asked)


def _headline(certificate: Certificate, passed: bool, method: str) -> str:
    if not any(check.hard for check in certificate.checks):
        return "the model has no hard constraint to prove."
    if certificate.proved:
        return "every constraint is proved."
    if passed:
        return f"no violation was found, but not all is proved; `{method}` promises no more."
    return "NOT PROVED."
