"""Remove each rounding and remainder term of the verifier in turn, and see that tests/verify fails.

Usage: python benchmarks/fuzz_verifier.py [WORD ...] [--quick] [--covered]

Each removal is made in a scratch copy. The exit status is 1 if one survives or no longer applies.
"""

import argparse
import ast
import multiprocessing
import os
import re
import shutil
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
SECONDS = 600

# Every use of these is found in the source, so a new one is tried without being listed.
WRAPPERS = {"down", "up", "inflate"}
ALLOWANCES = {"EPSILON", "TINY"}

# The other terms, by module, each with enough of its line to be unique.
# «text» is deleted, and «text→other» is replaced.
LISTED = {
    "rounding": [
        "bound * «(1 + 2.0**-28)→1»",
        "(clipped - k * _LN2_HEAD)« - k * _LN2_TAIL»",
        "np.where(«x < -700→False», 0.0",
        "«np.minimum(value, 1e308)→value»",
        "low, high = «ball.lower()→ball.mid()»",
        "«ball.upper()→ball.mid()»",
        "«math.nextafter(below, -math.inf)→below»",
        "«math.nextafter(above, math.inf)→above»",
    ],
    "intervals": [
        "down(middle« - radius»)",
        "up(middle« + radius»)",
        "np.maximum(«self.hi - middle→0.0», middle",
        "self.hi - middle, «middle - self.lo→0.0»)",
        "self.lo.sum(axis=-1)« - slack»",
        "self.hi.sum(axis=-1)« + slack»",
        "Interval(«lower→upper»[0], upper[1])",
        "Interval(lower[0], «upper→lower»[1])",
        "_through(function, self.lo).«lo→hi»,",
        "_through(function, self.hi).«hi→lo»)",
        "«(self.shape[-1] + 1) * »EPSILON",
        "ends.lo« - sag»",
        "ends.hi« + sag»",
        "np.abs(a) @ («db + »size",
        "« + da @ (size + db)»",
        "da @ («size + »db)",
        "da @ (size« + db»)",
    ],
    "balls": [
        "lower if «value.lo is value.hi→True» else",
        "down(middle)« - radius»",
        "up(middle)« + radius»",
        "value.denominator == 1« and abs(value.numerator) < 2**53»",
        "Balls(«arb(value.numerator) / value.denominator→arb(float(value))»)",
    ],
    "tensors": [
        "inflate(«radii + »np.abs(head)",
        "own * («other.radius + »others",
        "radius += «self.radius→0» *",
        "self.radius * («others + »other.radius)",
        "self.radius * (others« + other.radius»)",
        "(radius + TINY)« * (1 + 2.0**-40)»",
        "(«own * other_radius + »own_radius",
        "own_radius * («others + »other_radius)",
        "own_radius * (others« + other_radius»)",
        "np.abs(middle)« + radius», radius]",
        "+ radius, «→0 * »radius]",
        "«error_beyond * all_own + »size_beyond",
        "« + size_beyond * all_slip»",
        "« + error * own»",
        "« + size * slip»",
        "size_beyond = «size_beyond * all_own + »size * own",
        "size_beyond * all_own« + size * own»",
        "TINY, «error * all_own + »size",
        "error * all_own« + size * all_slip»",
        "TINY« * peak»",
        "*sizes)), «→0 * »errors[block]",
        "error[cells] += «lost→0»",
    ],
    "polynomials": [
        "inflate(«_per_cell(radius)→_per_cell(0 * radius)».sum",
        "sum(axis=1)« + remainder»",
        "Polynomials(-self.coefficients, «→0 * »self.error)",
        "other.padded(sizes), «self.error + »other.error",
        "other.padded(sizes), self.error« + other.error»",
        "total.widened(«→0 * »total._rounding(1))",
        "self.error * («others + »other.error)",
        "self.error * (others« + other.error»)",
        "« + own * other.error»",
        "«math.prod(other.sizes) * »EPSILON",
        "inflate(«self.error + »error)",
        "inflate(self.error« + error»)",
        "np.where(keep, «self.error→0.0», bound)",
        "np.where(keep, self.error, «bound→0.0»)",
        "inflate(«self.error + »dropped)",
        "inflate(self.error« + dropped»)",
        "dropped «+=→=» tails",
        "(«self.error if with_error else →»0)",
        "+ «→0 * »self._rounding(operations)",
        "flat.min(axis=1)« - error»",
        "flat.max(axis=1)« + error»",
        "value« + Interval(-self.error, self.error)»",
        "«self.error + »self._rounding(sum(self.sizes)",
        "self.error« + self._rounding(sum(self.sizes) + len(self.sizes))»",
        "«self.error + »self._rounding(size + 1)",
        "self.error« + self._rounding(size + 1)»",
        "«self.error + »self._rounding(3 * sum",
        "self.error« + self._rounding(3 * sum(self.sizes))»",
        "padded(sizes), «→0 * »self.models.error",
    ],
    "jets": ["least«.smooth_where((gap.lo > 0) | (gap.hi < 0))»", "* exponent).exp().«hi→lo»)"],
    "taylor": [
        "+= «→0 * »variation",
        "remainders[~«np.logical_and.accumulate»(np.isfinite",
        "Interval(lo, hi)«, remainder»)",
        "= term.lo, term.«hi→lo»",
    ],
    "formulas": ["high.nearest_intervals())«.where(monotone, plain)»"],
    "nonlinear": [
        "np.where(known, «series.error→0.0», np.inf)",
        "np.where(known, series.error, «np.inf→0.0»)",
    ],
    "patches": ["«point.nearest_intervals()→Interval.of(point.entries.astype(float))» if"],
    "nets": [
        "Interval.around(self.values, «→0 * »self.errors)",
        "inflate(«self.errors + »other.errors",
        "inflate(self.errors« + other.errors» +",
        "return Net(values, «→0 * »self.errors)",
        "errors = «self.errors * abs(factor) + »EPSILON",
        "slips = «self.errors[1:] + »self.errors[:-1]",
        "slips = self.errors[1:]« + self.errors[:-1]»",
        "errors = «np.abs(1 - shares) * first + »sizes",
        "* first« + sizes * second»",
        "np.where(at_end, «second→0.0», errors)",
        "error = «→0 * »net.errors.reshape",
    ],
    "function": [
        "values[rows]« + kind.of(departures)»",
        "models[rows]« + departures»",
        "lo = np.«minimum→maximum».reduceat",
        "Interval(lo, np.«maximum→minimum».reduceat",
        "return «→0 * »np.asarray(self.bernstein(",
    ],
    "norm": ["« + doubt * arb(0, 1)»"],
    "signs": [
        "corners = _corners(bounds.«hi→lo»)",
        "for own in (bounds.«lo→hi», bounds.hi)",
        "(dip := «_dip(exact[..., k].ravel().tolist())→None»)",
    ],
    "gaussian": [
        "_CRAMER = «1.09→1.0»",
        "found.coefficients.reshape(-1, *sizes), «→0 * »found.error",
        "inflate(«→0 * »bound * shares",
        "= «shares + »share, growth",
        "shares« * growth»",
        "exp_bounds(exponent.«hi→lo»)",
        "[1], «1e-60→0.0»)",
        "[places]« * peaks»",
        "np.sqrt(«highest + »powers)",
        "highest = «order[axis] + »int(",
        "order[axis]« + int(self.orders[:, axis].max())»",
    ],
    "matern": [
        "if «overrun.any()→False» else value",
        "len(order))]«, remainder»)",
        "models«.widened(self._overrun(spans, n))»",
        "np.where(«z >= 0→True», exp_bounds",
        "(«peaks→np.ones(len(peaks))» @ polynomials",
        "(distance * rate).«lo→hi»",
        "[:, None]]« * 2», width.hi",
        "[:, None]] * 2, «→0 * »width.hi",
        "total = «total * reach + »size",
        "total« * exp_bounds(reach)[1]»",
    ],
    "isotropic": [
        "models«.widened(np.where(blurred, 0.0, rounding))»",
        "(«slips + »reach_slips)",
        "(slips« + reach_slips»)",
        "« + 2 * _NEAREST»",
        "margin = «np.abs(reach) + »slip",
        "margin = np.abs(reach)« + slip»",
        "np.abs(u)« - margin»",
        "np.abs(u)« + margin»",
        "« + 1e-150»",
        "np.abs(weights)« + weight_errors»",
        "«slip * bounds(total + 1)→0.0»",
        "«bounds(total) @ weight_errors + »_UNDERFLOW",
        "« + _UNDERFLOW * sizes.sum()»",
        "inflate(«→0 * »remainder @ sizes",
        "steps = «(2 * len(u) + 12) * (total + self.degree + 3) + »(len(u)",
        "« + (len(u) + 2) * radius»",
        "* radius« + len(sizes)»",
        "(«→0 * »rising + falling)",
        "(rising« + falling»)",
    ],
    "radial": [
        "inflate(«high - low + »high",
        "even.term(index)« + kind.of(Interval(-error.hi, error.hi))»",
        "«majorant(rough)[degree] * »orderings",
        "[degree]« * orderings»",
        "error = error« * whole_power(slope, index[j])»",
        "reach = Interval(«np.zeros_like(radius.hi)→radius.hi», radius.hi)",
        "reach = Interval(np.zeros_like(radius.hi), «→0 * »radius.hi)",
        "Fraction(1), Fraction(«1→0», 2)]",
        "[Fraction(«2→0», 2 * n - 1)",
    ],
    "pairs": [
        "«upper.hull(lower)→upper»",
        "choose)«.smooth_where(one_sided, seam.smoothness + 1)»",
    ],
    "predictions": [
        "amounts += «errors→0.0» * np.nan",
        "amounts += errors« * np.nan_to_num(factors, posinf=0.0)»",
        "amounts = «_amounts(terms, samples.points, samples.count, fit)→0.0» * samples",
        "amounts = «2→0» * function.rounding",
        "amounts += «_kink(atom.member, fit)→0.0»",
    ],
    "interface": ["return «(values.hi - values.lo) / 2→0 * values.hi»"],
    "expansion": [
        "errors += «(values.hi - values.lo) / 2→0.0» * summand.factor",
        "part.scaled(«size→Interval.of(size.lo)»)",
        "good = «(cover.hi <= end.lo) & »(values.hi",
        "rest «-= Fraction(float(rest))→= Fraction(0)»",
        "if «rest→False»:\n                return None",
    ],
    "encloser": [
        "reshape(len(cells), *sizes), «→0 * »models.error",
        "Polynomials.constant(«value→Interval.of(value.lo)», len(cells)",
        "Interval(ends.«lo→hi».min(), ends.hi.min())",
        "Interval(ends.lo.min(), ends.«hi→lo».min())",
    ],
    "control": [
        "math.fsum(«[b, -a, a - b]→[]»)",
        "abs(rows.pop())« @ Balls(growth.tolist())» @",
        "rounded[:, :-1]«, rounded[:, -1].magnitude()»",
        "within(first)«.hull(within(last))»",
        "inflate(«between.norm() + »between.error)",
        "between.norm()« + between.error»",
        "(astride := «spans.cover.hi > self.nodes[gaps + 1]→np.zeros(1)»)",
        "(share).widened(«series.error + »TINY)",
    ],
    "eigenvalues": [
        "lower = -inflate(«size * »top)",
        "worst[groups]])« - slack[groups]»",
        "down(shift« - slack[groups]»)",
        "passed = «pivots.min(axis=1) > 0→np.ones(len(pivots), dtype=bool)»",
        "inflate(«size_of(len(middle)) * »radius",
        "[0]« - spread»",
        "_least_vectors(middle)).«hi→lo»",
        "vectors).«hi→lo»",
    ],
    "cuts": [
        "nearest_intervals().«lo→hi»",
        "(reach.«hi→lo» < 0)",
        "(reach.«lo→hi» >= 0)",
        "« + cuts.by_cell(c_error)»",
        "rounding = «len(own) * »entries",
        "«rounding[cells] + »lost",
        "rounding[cells]« + lost»",
        "np.nan_to_num(signed, posinf=0.0), «0.0→-np.inf»)",
    ],
    "pieces": [
        "inflate(«size * »self.entries",
        "self.shares.lower + lower).«lo→hi»",
        "self.shares.upper + lower).«hi→lo»",
        "« - self._of_matrix(error)»",
        "within« - error»",
    ],
    "goals": [
        "np.where(failed, «np.inf→0.0», models.error)",
        "(Interval.of(finding.lower) / shrink).«lo→hi»",
        "(Interval.of(finding.upper) / shrink).«hi→lo»",
        "float(values.«lo→hi».min()), float",
        "float(values.«hi→lo».min())",
    ],
    "branching": ["self._at(points).«hi→lo»"],
    "charts": ["math.pi« * (1 + 1e-15)»", 'others."""\n\n    may_overhang = «True→False»'],
    "integrals": [
        "if «chart.may_overhang→False»:",
        "degree += «dimension→0»",
        "inflate(«slope * slips.max(axis=0) + »rounding)",
        "inflate(«missed + »error",
        "« + error * jacobian.magnitude()»",
        "« + Interval(-outside, outside)»",
        "0.0), «error + »tails[degree + 1]",
        "error« + tails[degree + 1]»",
        "«1.01 * »float(",
    ],
}

# Pairs in which each term covers for the other. Removing both must be caught.
PAIRS = [
    ("balls.intervals: down 1", "balls.intervals: down 2"),
    ("balls.intervals: up 2", "balls.intervals: up 3"),
    ("isotropic._group: TINY 1", "isotropic._group: TINY 2"),
    ("tensors._errors_beyond_blocks: TINY 1", "tensors._errors_beyond_blocks: TINY 2"),
]

# Removals that leave every bound true, so that no test of an enclosure can fail, by the reason.
_REASONS = {
    "Its partner in PAIRS is enough alone.": [name for pair in PAIRS for name in pair],
    "The bound is inflated again before it is used, and once covers 10⁷ operations.": [
        "gaussian.models: inflate 1",  # By `widened`, as are the next five.
        "gaussian._cut: inflate 1",
        "isotropic._group: inflate 2",
        "isotropic._group: inflate 3",
        "isotropic.__call__: inflate 1",
        "matern._decayed: inflate 1",
        "isotropic._group: inflate 1",  # As part of the rounding; the margin has its own allowance.
        "matern.models: inflate 1",  # By `enclosing`, as is the next.
        "taylor.taylor_models: inflate 1",
    ],
    "A factor of the bound is inflated already: `jump`, by `_bound`.": [
        "matern._overrun: inflate 1",
        "matern._overrun: inflate 2",
    ],
    "Cramér's constant is rounded up by 0.3%.": ["gaussian._bound: inflate 1"],
    "A product of intervals adds TINY to the same error, and underflow takes 10⁻²³ of that.": [
        "integrals._integral: TINY 2",
        "integrals._integral: TINY 3",
        "matern.models: TINY 1",
        "taylor.taylor_models: TINY 2",
        "control._restricted: TINY 1",
    ],
    "The allowance beside it counts EPSILON, two roundoffs, for each step. The spare half pays.": [
        "intervals.sum: down 1",  # `slack`
        "intervals.sum: up 1",
        "cuts.bound_within: up 1",  # `lost`
        "cuts.bound_within: down 1",
        "cuts.bound_within: inflate 1",
        "eigenvalues.least_eigenvalue: down 1",  # `slack`
        "radial._compose: up 1",  # `rounding`
        "radial._compose: inflate 1",
        "integrals._integral: inflate 2",  # `rounding`
    ],
    "Outward roundings follow that pay for it; where their sum cancels, the allowance does.": [
        "polynomials.mean: inflate 1",
        "integrals._integral: inflate 3",
        "integrals._integral: inflate 4",
        "eigenvalues.enclose_least_eigenvalue: inflate 1",
    ],
    "`spread` is inflated and the bound has spare slack, each by over a roundoff of its size.": [
        "eigenvalues.enclose_least_eigenvalue: down 1",
    ],
    "`peak` is used only times `_miss`, which is 1% too large.": ["integrals._integral: inflate 1"],
    "Arb's radii have 30 bits, so a double holds one exactly unless it is below TINY.": [
        "balls.intervals: up 1",
    ],
    "The rates are rounded outwards twice, so `slip` has roundoffs of the distance to spare.": [
        "isotropic._group: EPSILON 1",
        "isotropic: « + (len(u) + 2) * radius»",
    ],
    "`slip` is at least 2·10⁻²⁰, which allows for far more than underflow can lose here.": [
        "isotropic: « + 1e-150»",
        "isotropic: « + _UNDERFLOW * sizes.sum()»",
    ],
    "`bounds(total) @ weight_errors` bounds the weights' whole effect, over all of the cell.": [
        "isotropic: np.abs(weights)« + weight_errors»",
    ],
    "Cramér's inequality also holds with the constant 1, as Indritz showed.": [
        "gaussian: _CRAMER = «1.09→1.0»",
    ],
    "It only widens what is an enclosure already.": [
        "gaussian: [1], «1e-60→0.0»)",
        "nonlinear._compose: TINY 1",
    ],
}
COVERED = {name: reason for reason, names in _REASONS.items() for name in names}

# The tests to run first for a module. The others follow if these pass.
LIKELIEST = {
    "arithmetic": "rounding intervals balls patches polynomials tensors jets taylor formulas",
    "arithmetic/test_eigenvalues.py": "eigenvalues",
    "arithmetic/test_polynomials.py": "nonlinear",
    "spaces/test_remainders.py": "gaussian matern isotropic radial pairs expansion control",
    "spaces/test_combinations.py": "expansion",
    "regions/test_multipliers.py": "cuts",
    "regions/test_integrals.py": "charts integrals",
    "forms/test_encloser.py": "encloser",
    "search/test_bounds.py": "pieces goals branching",
    "spaces/test_splines.py": "nets function norm",
    "test_plain.py": "signs",
    "spaces/test_interface.py": "interface",
    "test_predictions.py": "predictions interface expansion",
}

_MARK = re.compile("«(.*?)(?:→(.*?))?»", re.DOTALL)


@dataclass(frozen=True)
class Removal:
    """Each edit is a start, an end and the new text. There are none if it no longer applies."""

    name: str
    module: str
    edits: tuple[tuple[int, int, str], ...]

    def applied(self, source):
        for start, end, text in sorted(self.edits, reverse=True):
            source = source[:start] + text + source[end:]
        return source


def modules(root=ROOT):
    """The verifier's files by their names, which are all different."""
    return {path.stem: path for path in (root / "shapedsl" / "verify").rglob("[!_]*.py")}


def found_in(module, source):
    """A removal for each wrapper and allowance, named by its function and its place among those."""
    lines, counts = source.splitlines(keepends=True), Counter()
    tops = ast.parse(source).body
    members = (n for top in tops for n in (top.body if isinstance(top, ast.ClassDef) else [top]))
    for function in (member for member in members if isinstance(member, ast.FunctionDef)):
        names = [n for n in ast.walk(function) if isinstance(n, ast.Name)]
        for node in sorted(names, key=lambda n: (n.lineno, n.col_offset)):
            if node.id in WRAPPERS | ALLOWANCES:
                # The parser counts columns in bytes.
                column = len(lines[node.lineno - 1].encode()[: node.col_offset].decode())
                start = sum(map(len, lines[: node.lineno - 1])) + column
                edit = start, start + len(node.id), "np.asarray" if node.id in WRAPPERS else "0.0"
                name = f"{module}.{function.name}: {node.id}"
                counts[name] += 1
                yield Removal(f"{name} {counts[name]}", module, (edit,))


def listed_in(module, source):
    for marked in LISTED.get(module, ()):
        old, new = _MARK.sub(r"\1", marked), _MARK.sub(r"\2", marked)
        start = source.find(old)
        edits = ((start, start + len(old), new),) if source.count(old) == 1 else ()
        yield Removal(f"{module}: {' '.join(marked.split())}", module, edits)


def removals():
    paths = modules()
    for module in sorted({*paths, *LISTED}):
        source = paths[module].read_text(encoding="utf-8") if module in paths else ""
        found = {removal.name: removal for removal in found_in(module, source)}
        yield from found.values()
        for first, second in PAIRS:
            if first in found and second in found:
                edits = found[first].edits + found[second].edits
                yield Removal(f"{first} with {second.split(': ')[1]}", module, edits)
        yield from listed_in(module, source)


class FirstFailure:
    """A pytest plugin that keeps the name of the test that failed."""

    name = ""

    def pytest_runtest_logreport(self, report):
        if report.failed:
            self.name = report.nodeid


def _test(scratch, arguments, pipe):
    os.chdir(scratch)
    sys.dont_write_bytecode = False
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    failure = FirstFailure()
    options = ["-x", "--tb=no", "--assert=plain", "-p", "no:cacheprovider"]
    status = pytest.main([*options, *arguments], [failure])
    if not Path(sys.modules["shapedsl"].__file__).is_relative_to(scratch):
        raise RuntimeError("the tests did not import the scratch copy")
    pipe.send((int(status), failure.name))


def first_failure(scratch, arguments):
    """The first test that fails in a fresh process, or "" if all pass."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["pytest", "numpy", "mpmath", "flint"])
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_test, args=(scratch, arguments, sender))
    process.start()
    process.join(SECONDS)
    if process.is_alive():
        process.kill()
    status, name = receiver.recv() if receiver.poll() else (None, "")
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        raise RuntimeError(f"the tests did not run to an end: {' '.join(arguments)}")
    return name


def catcher(removal, scratch, quick):
    """The test that fails without this term, or "" if there is none."""
    likeliest = [
        f"tests/verify/{f}" for f, own in LIKELIEST.items() if removal.module in own.split()
    ]
    path = modules(scratch)[removal.module]
    source = path.read_text(encoding="utf-8")
    try:
        _write(path, removal.applied(source))
        name = first_failure(scratch, likeliest) if likeliest else ""
        return name if name or quick else first_failure(scratch, ["tests/verify"])
    finally:
        _write(path, source)


def _write(path, source):
    path.write_text(source, encoding="utf-8")
    # Bytecode is matched by size and whole seconds, which two versions of a file can share.
    for stale in path.parent.glob(f"__pycache__/{path.stem}.*"):
        stale.unlink()


def copy_to(scratch):
    for name in ("shapedsl", "grammar", "tests"):
        shutil.copytree(ROOT / name, scratch / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", scratch)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*", help="try only the removals named with one of these")
    parser.add_argument("--quick", action="store_true", help="run only the likeliest tests")
    parser.add_argument("--covered", action="store_true", help="try the covered removals too")
    options = parser.parse_args()
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"

    every = [*removals()]
    chosen = [r for r in every if any(word in r.name for word in options.words or [""])]
    outcomes = dict.fromkeys(sorted(COVERED.keys() - {r.name for r in every}), "stale")
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory).resolve()
        copy_to(scratch)
        files = [f"tests/verify/{name}" for name in LIKELIEST]
        if failing := first_failure(scratch, files if options.quick else ["tests/verify"]):
            sys.exit(f"{failing} fails with nothing removed")
        for removal in chosen:
            covered, test = removal.name in COVERED, ""
            if removal.edits and (options.covered or not covered):
                test = catcher(removal, scratch, options.quick or covered)
            outcome = "caught" if test else "covered" if covered else "survived"
            outcomes[removal.name] = outcome if removal.edits else "stale"
            print(f"{outcomes[removal.name]:8} {removal.name}  {test}".rstrip(), flush=True)

    counts = Counter(outcomes.values())
    summary = ", ".join(f"{counts[k]} {k}" for k in ("caught", "covered", "survived", "stale"))
    print(f"\n{len(outcomes)} removals: {summary}")
    for name, outcome in outcomes.items():
        if outcome in ("survived", "stale"):
            print(f"{outcome:8} {name}")
    return int(bool(counts["survived"] or counts["stale"]))


if __name__ == "__main__":
    sys.exit(main())
