"""`shapedsl compile`."""

import argparse
from pathlib import Path

import shapedsl
from shapedsl.cli import codes, flags
from shapedsl.cli.output import print_json

SUMMARY = "show the cone program behind a model, or export it"


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser)
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="write the program in the Conic Benchmark Format"
    )
    shown = parser.add_mutually_exclusive_group()
    shown.add_argument("--latex", action="store_true", help="print a LaTeX document")
    shown.add_argument("--json", action="store_true", help="print one JSON object")
    flags.add_solve_options(parser)


def run(args: argparse.Namespace) -> int:
    from shapedsl.parallel import progress
    from shapedsl.storage import check_output

    model = shapedsl.load(args.model)
    if args.out is not None:
        check_output(args.out, [*model.files, *flags.data_paths(args.data)])
    options = flags.solve_options(args)
    with progress(str(args.model)):
        compilation = model.compile(flags.data_from(args.data), dict(args.set), **options)
    if args.out is not None:
        compilation.write_cbf(args.out)
    if args.json:
        print_json(compilation.to_dict())
    elif args.latex:
        print(compilation.latex(), end="")
    else:
        print(compilation)
    return codes.SUCCESS
