"""`shapedsl plot`."""

import argparse
from pathlib import Path

import shapedsl
from shapedsl.cli import codes, flags

SUMMARY = "draw a fit, its data and each constraint's slack"


def configure(parser: argparse.ArgumentParser) -> None:
    about = "a file from `solve --out`, or a .shape file to solve first"
    parser.add_argument("fit", type=Path, metavar="FIT", help=about)
    about = "the picture to write: .png, .svg or .pdf"
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help=about)
    flags.add_data(parser, "the rows to draw (default: those fitted); for a model, those to fit")
    parser.add_argument(
        "--interval",
        nargs="?",
        const=0.95,
        type=float,
        metavar="LEVEL",
        help="add confidence bands, by a bootstrap (default level 0.95)",
    )


def run(args: argparse.Namespace) -> int:
    from shapedsl import fits, storage
    from shapedsl.inference import draws_for
    from shapedsl.parallel import progress
    from shapedsl.reports.plots import check_plot, save_plot

    if args.interval is not None:
        draws_for(args.interval)
    inputs, data = [args.fit, *flags.data_paths(args.data)], flags.data_from(args.data)
    if args.fit.suffix.lower() == ".shape":
        model = shapedsl.load(args.fit)
        inputs += model.files
        check_plot(args.out, inputs)
        with progress(str(args.fit)):
            fit, data = model.solve(data), None
    else:
        record = storage.load_record(args.fit)
        record.require_unaltered()
        inputs += record.inputs
        check_plot(args.out, inputs)
        fit = fits.Fit(record)
    with progress("drawing"):
        save_plot(fit.plot(data, interval=args.interval), args.out, inputs)
    return codes.SUCCESS
