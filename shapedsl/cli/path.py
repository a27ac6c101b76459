"""`shapedsl path`."""

import argparse
from pathlib import Path

import shapedsl
from shapedsl.cli import codes, flags, pictures
from shapedsl.cli.output import print_json
from shapedsl.diagnostics import Diagnostic, ModelError

SUMMARY = "trace loss and violation against the multipliers, or tune those to thresholds"


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser)
    parser.add_argument("--search", metavar="NAME", help="grid, bisection or subgradient")
    parser.add_argument(
        "--out", type=Path, metavar="FIT", help="save the best fit that meets the thresholds"
    )
    pictures.add_plot(parser, "the path")
    flags.add_json(parser)
    flags.add_solve_options(
        parser,
        multipliers="the grid, as in 0.1,1,10; with names, as in a=1,10,b=2, every combination",
        thresholds="look for the least loss whose violation is at most this",
        gap="each solve's relative distance from its optimum (default 1e-5)",
        time_limit="stop the whole path after this long",
    )


def run(args: argparse.Namespace) -> int:
    from shapedsl.storage import check_output

    model, options = shapedsl.load(args.model), flags.solve_options(args)
    inputs = [*model.files, *flags.data_paths(args.data)]
    if args.out is not None:
        if "thresholds" not in options:
            message = "--out saves the best fit that meets --thresholds, and none were given"
            raise ModelError(Diagnostic(codes.BAD_USAGE, message))
        check_output(args.out, inputs)
    pictures.check_picture(args, inputs)
    path = model.path(flags.data_from(args.data), dict(args.set), search=args.search, **options)
    if args.out is not None and path.best is not None:
        path.best.save(args.out)
    if any(point.is_solved for point in path.points):
        pictures.draw(path, args.plot, inputs)
    if args.json:
        print_json(path.to_dict())
    else:
        print(path)
    return codes.SUCCESS if path.status in ("met", "traced") else codes.NOT_ESTABLISHED
