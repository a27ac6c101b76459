"""`shapedsl export`."""

import argparse
from pathlib import Path

from shapedsl.cli import codes
from shapedsl.cli.output import print_message

SUMMARY = "write a saved fit as a stand-alone function in Python, C or ONNX"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("fit", type=Path, metavar="FIT", help="a file from `solve --out`")
    parser.add_argument(
        "--to",
        required=True,
        choices=("python", "c", "onnx"),
        help="a module that needs only NumPy, a C99 file that needs only libm, or an ONNX graph",
    )
    parser.add_argument("--out", required=True, type=Path, metavar="FILE", help="write here")


def run(args: argparse.Namespace) -> int:
    from shapedsl import storage
    from shapedsl.export import export
    from shapedsl.parallel import progress

    storage.check_output(args.out, [args.fit])
    record = storage.load_record(args.fit)
    inputs = [args.fit, *record.inputs]
    storage.check_output(args.out, inputs)
    with progress("exporting"):
        exported = export(record, args.to)
    with storage.open_output(args.out, inputs) as file:
        file.buffer.write(exported.content)
    for warning in exported.warnings:
        print_message(warning)
    reads = ", ".join(exported.inputs) or "no column"
    print_message(f"wrote {args.out}, which reads {reads} and gives {', '.join(exported.outputs)}")
    if exported.difference is not None:
        print_message(
            f"on {exported.probes:,} probe rows it differs from `predict` by at most "
            f"{exported.difference:.1e} of the response's spread"
        )
    return codes.SUCCESS
