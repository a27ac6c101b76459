"""The account laid out for reading."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from shapedsl.listing.account import (
    Account,
    Cones,
    ConstraintRecord,
    CoverRecord,
    FunctionRecord,
    ObjectiveRecord,
    PartRecord,
    VariableRecord,
    Written,
)
from shapedsl.listing.typesetting import Display, Element, Heading, Labelled, Tabular
from shapedsl.model.dates import Calendar, coordinate_text

_MOST_PARTS, _MOST_CELLS, _MOST_NAMES = 16, 6, 6
_MOST_CELL_TABLES = 2
_LONGEST_FORMULA = 1200
_REASONS = {
    "infeasible": "infeasible",
    "unbounded": "unbounded",
    "time_limit": "out of time",
    "failed": "the solver failed",
}


def outline(account: Account) -> Iterator[Element]:
    yield Heading(1, "Program")
    yield Labelled("model", account.model)
    yield Labelled("method", account.method)
    yield Labelled("listed", which_program(account.status))
    if account.functions:
        yield Heading(1, "Functions")
    for function in account.functions:
        yield from _function(function)
    if account.variables:
        yield Heading(1, "Variables")
        yield _variables(account.variables)
    yield Heading(1, "Objective")
    yield from _objective(account.objective)
    if account.operator_kernels:
        yield Heading(1, "Operator kernels")
    for kernel in account.operator_kernels:
        operators = f"D = {kernel.left}, D' = {kernel.right}, k = {kernel.kernel}"
        yield Heading(2, f"{kernel.name} = D_x D'_y k, with {operators}")
        if len(kernel.text) <= _LONGEST_FORMULA:
            yield Display(kernel.text, kernel.latex)
        else:
            yield Display(f"{kernel.text[:200]} … (in full in --json)", None)
        yield from (Display(*piece) for piece in kernel.pieces)
    if account.constraints:
        yield Heading(1, "Constraints")
    for constraint in account.constraints:
        yield from _constraint(constraint)
    if account.centring:
        yield Heading(1, "Centring")
        yield _table(["equality"], [[label] for label in account.centring], _MOST_PARTS)
    totals = account.totals
    yield Heading(1, "Totals")
    integers = f", {totals.integers:,} of them integer" if totals.integers else ""
    yield Labelled("unknowns", f"{totals.unknowns:,}{integers}")
    yield Labelled("cells", f"{totals.cells:,}")
    yield Labelled("cones", _cones(totals.cones))
    counts = totals.exported_unknowns, totals.exported_rows, totals.exported_squares
    nouns = zip(counts, ("unknown", "row", "square"), strict=True)
    if not (sizes := [_count(count, noun) for count, noun in nouns if count is not None]):
        yield Labelled("exported", "nothing, since a loss has no conic form")
        return
    yield Labelled("exported", f"{', '.join(sizes)}, conditioned and with the losses written out")


def which_program(status: str) -> str:
    if status == "optimal":
        return "the program that `solve` ends with"
    reason = _REASONS[status]
    return f"the first tightened program, as no solution was found ({reason}); `solve` says why"


def _function(function: FunctionRecord) -> Iterator[Element]:
    yield Heading(2, f"{_place(function.source)}  {function.name}({', '.join(function.arguments)})")
    if function.members != [function.name]:
        yield Labelled("members", _some(function.members))
    if function.brief:
        yield Labelled("kernel", f"{function.brief} (in full in --json)")
        yield Labelled("k(x, y)", "B(x)^T Σ B(y), for the B-splines B and the prior's covariance Σ")
    else:
        yield Labelled("kernel", function.kernel)
    if function.squared_norm is not None:
        yield Labelled("norm^2", function.squared_norm)
        yield Labelled("basis", _count(function.basis_size, "vector"))
        return
    yield Labelled("trend", function.trend)
    each = " for each member" if len(function.members) > 1 else ""
    trend = f" and {_count(function.trend_size, 'trend term')}" if function.trend_size else ""
    yield Labelled("basis", f"{_count(function.basis_size, 'vector')}{trend}{each}")
    if function.chosen:
        yield Labelled("chosen", f"{', '.join(function.chosen)} (left open in the model)")


def _variables(variables: list[VariableRecord]) -> Tabular:
    rows = []
    for own in variables:
        ends = ("none" if end is None else f"{end:.9g}" for end in (own.lower, own.upper))
        rows.append([_place(own.source), own.name, "integer" if own.integer else "real", *ends])
    return _table(["line", "name", "kind", "lower", "upper"], rows, _MOST_PARTS)


def _objective(objective: ObjectiveRecord) -> Iterator[Element]:
    value = "" if objective.value is None else f"; the optimum is {objective.value:.7g}"
    yield Labelled("sense", objective.sense + value)
    for ridge, same in groupby(objective.ridges, key=objective.ridges.__getitem__):
        norms = [f"‖{name}‖^2" for name in same]
        yield Labelled("ridge", f"{ridge:.6g} × {'each of ' * (len(norms) > 1)}{_some(norms)}")
    if objective.cones:
        yield Labelled("cones", _cones(objective.cones))
    for term in objective.terms:
        yield Heading(2, f"{_place(term.source)}  {term.source.text}")
        if term.losses:
            rows = [[loss.label, loss.loss, f"{loss.rows:,}"] for loss in term.losses]
            yield _table(["output", "mean loss", "rows"], rows, _MOST_PARTS)


def _constraint(constraint: ConstraintRecord) -> Iterator[Element]:
    yield Heading(2, f"{_place(constraint.source)}  {constraint.name}: {constraint.source.text}")
    if constraint.multiplier is not None:
        yield Labelled(
            "softened", f"the objective gains {constraint.multiplier:g} × its violation C"
        )
    if constraint.threshold is not None:
        yield Labelled("softened", f"its violation C is at most {constraint.threshold:g}")
    covered = [(part, cover) for part in constraint.parts for cover in part.covers]
    schemes: dict[str, list[str]] = {}
    for part, cover in covered:
        if cover.cells:
            scheme = f"{cover.scheme}, {_count(cover.rows // cover.cells, 'row')} per cell"
            schemes.setdefault(scheme, []).append(part.label)
    for scheme, labels in schemes.items():
        yield Labelled("tightening", scheme if len(schemes) == 1 else f"{scheme}: {_some(labels)}")
    rows, given = sum(c.rows for _, c in covered), sum(c.rows_given for _, c in covered)
    if given < rows:
        yield Labelled("in the program", f"the {given:,} rows that may bind, of {rows:,} that hold")
    yield _parts(constraint.parts)
    tiled = [(part, cover) for part, cover in covered if cover.cells]
    for part, cover in tiled if len(tiled) <= _MOST_CELL_TABLES else tiled[:1]:
        others = "; the other parts' are in --json" if len(tiled) > _MOST_CELL_TABLES else ""
        yield Labelled("cells of", part.label + others)
        yield _cells(cover)
    implied = []
    for equality in constraint.implied_equalities:
        points = [_point(point, equality.calendars) for point in equality.points]
        at = f", at {_some(points)}" if points else ""
        implied.append(f"{equality.label}{at}")
    yield from (Labelled("equality", text) for text in implied[:_MOST_PARTS])
    if len(implied) > _MOST_PARTS:
        yield Labelled("equality", f"… and {len(implied) - _MOST_PARTS:,} more")
    yield Labelled("cones", _cones(constraint.cones))


def _parts(parts: list[PartRecord]) -> Tabular:
    rows = []
    for part in parts:
        lead = [part.label, ", ".join(part.operator_kernels)]
        if not part.covers:
            imposed = "left out" if part.treatment == "dropped" else "as written"
            rows.append([*lead, imposed, "", ""])
        for cover in part.covers:
            if not cover.cells:
                rows.append([*lead, _count(len(cover.points), "point"), "", ""])
                continue
            widths = np.subtract(cover.upper, cover.lower).T
            spans = " by ".join(_range(axis.min(), axis.max()) for axis in widths)
            margin = " + ".join(f"{max(m.eta):.3g} × {m.multiplies}" for m in cover.margins)
            rows.append([*lead, _count(cover.cells, "cell"), spans, margin or "0"])
    header = ["part", "kernel", "imposed", "widths", "largest η"]
    used = [j for j in range(len(header)) if any(row[j] for row in rows)]
    return _table([header[j] for j in used], [[row[j] for j in used] for row in rows], _MOST_PARTS)


def _cells(cover: CoverRecord) -> Tabular:
    rows = []
    for i, (lower, upper) in enumerate(zip(cover.lower, cover.upper, strict=True)):
        sides = [*map(_interval, lower, upper, cover.calendars)]
        rows.append([str(i + 1), *sides, *(f"{margin.eta[i]:.3g}" for margin in cover.margins)])
    etas = (f"η of {margin.multiplies}" for margin in cover.margins)
    return _table(["cell", *cover.axes, *etas], rows, _MOST_CELLS)


def _table(header: list[str], rows: list[list[str]], most: int) -> Tabular:
    """A long table keeps its first and last rows."""
    if len(rows) <= most + 1:
        return Tabular(header, rows)
    gap = [f"… {len(rows) - most:,} more", *[""] * (len(header) - 1)]
    return Tabular(header, [*rows[: most // 2], gap, *rows[-(most // 2) :]])


def _cones(cones: list[Cones]) -> str:
    shown = (
        _count(c.count, f"{c.kind} row")
        if c.size == 1
        else f"{_count(c.count, f'{c.kind} cone')} of size {c.size:,}"
        for c in cones
    )
    return ", ".join(shown) or "none"


def _place(written: Written) -> str:
    return "implied" if written.file is None else f"{written.file}:{written.line}"


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _some(names: Sequence[str]) -> str:
    if len(names) <= _MOST_NAMES:
        return ", ".join(names)
    return f"{', '.join(names[:3])}, …, {names[-1]} ({len(names):,} in all)"


def _range(least: float, most: float) -> str:
    return " to ".join(dict.fromkeys((f"{least:.3g}", f"{most:.3g}")))


def _interval(lower: float, upper: float, calendar: Calendar) -> str:
    """With enough digits to tell the ends apart, however far they are from the origin."""
    digits = max(6, 3 + int(np.log10(max(abs(lower), abs(upper)) / (upper - lower))))
    return f"[{', '.join(coordinate_text(end, calendar, digits) for end in (lower, upper))}]"


def _point(point: list[float], calendars: list[Calendar]) -> str:
    text = ", ".join(coordinate_text(*own, 12) for own in zip(point, calendars, strict=True))
    return text if len(point) == 1 else f"({text})"
