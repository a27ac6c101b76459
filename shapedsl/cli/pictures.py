"""What the commands that draw have in common."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from shapedsl.cli import codes
from shapedsl.diagnostics import Diagnostic, ModelError

if TYPE_CHECKING:
    from shapedsl.fits import Fit
    from shapedsl.studies import Comparison, PenaltyPath


def add_plot(parser: argparse.ArgumentParser, subject: str) -> None:
    about = f"draw {subject} in this .png, .svg or .pdf file"
    parser.add_argument("--plot", type=Path, metavar="FILE", help=about)


def check_picture(args: argparse.Namespace, inputs: Sequence[Path]) -> None:
    """Before any solve."""
    if args.plot is not None:
        from shapedsl.reports.plots import check_plot

        check_plot(args.plot, inputs)
        if (out := getattr(args, "out", None)) and out.resolve() == args.plot.resolve():
            raise ModelError(Diagnostic(codes.BAD_USAGE, "--out and --plot name the same file"))


def draw(
    subject: "Fit | Comparison | PenaltyPath", path: Path | None, inputs: Sequence[Path]
) -> None:
    if path is not None:
        from shapedsl.reports.plots import save_plot

        save_plot(subject.plot(), path, inputs)
