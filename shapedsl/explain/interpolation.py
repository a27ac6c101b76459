"""Why an interpolation fails: a few rows contradict a constraint, or there are too many."""

from bisect import bisect_left
from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from shapedsl.binding import columns_in
from shapedsl.diagnostics import InfeasibleError
from shapedsl.model.checked import FitStatement
from shapedsl.model.printing import value_text
from shapedsl.model.problem import Problem, with_rows
from shapedsl.refine.contradictions import find_contradiction
from shapedsl.refine.workspace import Workspace

_MOST_ROWS = 6


def at_rows(error: InfeasibleError, workspace: Workspace) -> InfeasibleError:
    """A contradiction, with rows that are enough for it if it has an `interpolate` in it."""
    problem, (found,) = workspace.problem, error.diagnostics
    blamed = (own for own in problem.model.constraints if own.name in error.conflict)
    # Rows that contradict one place of a change may suit another.
    has_place = any(part.side for own in blamed for part in own.parts)
    if has_place or (statement := _among(problem, error.conflict)) is None:
        return error

    def fails(rows: list[int]) -> bool:
        few = with_rows(problem, {statement.table: np.array(sorted(rows))})
        return bool(find_contradiction(workspace, True, few, error.conflict))

    if not (rows := _fewest(problem.row_count(statement.table), fails)):
        return error
    lines = [f"{'these rows are' if rows[1:] else 'this row is'} enough to show it:"]
    lines += [f"    {_row_text(problem, statement, row)}" for row in sorted(rows)]
    advice = "correct the rows or ease the constraint; for noisy rows, use `fit`"
    found = replace(found, message="\n".join([found.message, *lines]), suggestion=advice)
    return InfeasibleError(found, conflict=error.conflict, cause=error.cause)


def too_many_rows(workspace: Workspace, names: Collection[str]) -> str | None:
    """Advice where these constraints have an `interpolate` with more rows than coefficients."""
    if (statement := _among(workspace.problem, names)) is None:
        return None
    rows = workspace.problem.row_count(statement.table) * len(statement.outputs)
    size = sum(workspace.spaces[member.function].size for member in statement.members)
    if rows <= size:
        return None
    return (
        f"{size:,} coefficients seldom meet {rows:,} values exactly: use `fit`, keep fewer rows, "
        "or, if `knots` are written, give more of them or leave them out"
    )


def _among(problem: Problem, names: Collection[str]) -> FitStatement | None:
    spans = {c.span for c in problem.model.constraints if c.name in names}
    return next((own for own in problem.model.interpolations if own.span in spans), None)


def _fewest(count: int, fails: Callable[[list[int]], bool]) -> list[int]:
    """A minimal set, or none if it is long. Each member ends the shortest run that still fails."""
    kept: list[int] = []
    while count and len(kept) < _MOST_ROWS:
        count = bisect_left(range(count - 1), True, key=lambda n: fails([*kept, *range(n + 1)]))
        kept.append(count)
        if fails(kept):
            return kept
    return []


def _row_text(problem: Problem, statement: FitStatement, row: int) -> str:
    cells = []
    for column in columns_in(tuple((own.prediction, own.response) for own in statement.outputs)):
        value = float(problem.columns[column][row])
        text = problem.model.calendars.text(column, value, 9)
        text = value_text(column.levels[int(value)]) if column.levels else text
        cells.append(f"{column.name} = {text}")
    return f"row {problem.row_numbers[statement.table][row]:.0f}: {', '.join(cells)}"
