"""`shapedsl report`."""

import argparse
import hashlib
from pathlib import Path

import shapedsl
from shapedsl.cli import codes, flags
from shapedsl.cli.output import print_message
from shapedsl.diagnostics import Diagnostic, ModelError, printable

SUMMARY = "write one offline HTML page with the model, plots and a fresh certificate"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("fit", type=Path, metavar="FIT", help="a file from `solve --out`")
    about = "the page to write"
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.html", help=about)
    flags.add_data(parser, "the rows that the fit was made from, if they have moved")


def run(args: argparse.Namespace) -> int:
    from shapedsl import storage
    from shapedsl.parallel import progress
    from shapedsl.reports.pages import audit, report_page
    from shapedsl.reports.plots import require_matplotlib
    from shapedsl.reports.plots.standing import standing

    if args.out.suffix.lower() not in (".html", ".htm"):
        message = f"a report is an HTML page, and {args.out} does not end in .html"
        raise ModelError(Diagnostic(codes.BAD_USAGE, message))
    record = storage.load_record(args.fit)
    record.require_unaltered()
    # A pipe cannot be read a second time.
    digest = hashlib.sha256(args.fit.read_bytes()).hexdigest() if args.fit.is_file() else "unknown"
    inputs = [args.fit, *record.inputs, *flags.data_paths(args.data)]
    storage.check_output(args.out, inputs)
    with progress("proving"):
        found = audit(record, flags.data_from(args.data))
    with progress("drawing"):
        page = report_page(found, args.fit.name, digest, shapedsl.__version__)
    with storage.open_output(args.out, inputs) as file:
        file.write(page)
    if record.rows and not found.scene.shows_training:
        print_message("the fitted rows were not found, so the report has none: pass --data PATH")
    try:
        require_matplotlib()
    except ModelError as error:
        print_message(f"the report has no pictures: {error.diagnostics[0].message}")
    certificate = found.scene.certificate
    print(printable(f"{args.out}: {standing(record, certificate)[1]}"))
    return codes.SUCCESS if certificate.proved else codes.NOT_ESTABLISHED
