"""`shapedsl solve`."""

import argparse
from pathlib import Path

import shapedsl
from shapedsl.cli import codes, flags, pictures
from shapedsl.cli.output import print_json

SUMMARY = "fit a model and prove its constraints"


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser)
    parser.add_argument("--out", type=Path, metavar="FIT", help="save the fit to this file")
    pictures.add_plot(parser, "the fit")
    flags.add_json(parser)
    flags.add_solve_options(parser)


def run(args: argparse.Namespace) -> int:
    from shapedsl.parallel import progress
    from shapedsl.storage import check_output

    model = shapedsl.load(args.model)
    inputs = [*model.files, *flags.data_paths(args.data)]
    if args.out is not None:
        check_output(args.out, inputs)
    pictures.check_picture(args, inputs)
    with progress(str(args.model)):
        fit = model.solve(flags.data_from(args.data), dict(args.set), **flags.solve_options(args))
    if args.out is not None:
        fit.save(args.out)
    pictures.draw(fit, args.plot, inputs)
    if args.json:
        print_json(fit.to_dict())
    else:
        print(fit.summary())
    return codes.SUCCESS
