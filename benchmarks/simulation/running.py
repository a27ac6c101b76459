"""The command line of a simulation, which prints a row of a Markdown table for each case."""

import argparse
import warnings

import shapedsl


def run(about, cases, measure, headings):
    parser = argparse.ArgumentParser(description=about.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of: {'; '.join(cases)}")
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    args = parser.parse_args()
    warnings.simplefilter("ignore", shapedsl.ShapeWarning)
    print(f"| Case | {' | '.join(headings)} |\n|---{'|---' * len(headings)}|")
    for name in args.cases or cases:
        figures = measure(cases[name], range(args.first, args.first + args.seeds))
        print(f"| {name} | {' | '.join(figures)} |", flush=True)
