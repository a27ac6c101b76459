"""Rows that are copies of others. Taken for replicates, they would show that there is no noise."""

import numpy as np

from shapedsl.binding.traversal import columns_in
from shapedsl.functionals.arrays import distinct_rows
from shapedsl.model.checked import FitStatement
from shapedsl.model.formulas import Array
from shapedsl.model.problem import Problem, with_rows
from shapedsl.program.cone_program import Indices
from shapedsl.selection.binning import drawn

_GLIMPSE = 20_000
# A few copies do no harm, and a few inputs may coincide by rounding.
_FEW = 0.1


def without_copies(problem: Problem) -> Problem:
    """Counts and labels are left alone: their noise is known, and equal rows are their nature."""
    kept = {}
    for table in problem.row_numbers:
        fits = [fit for fit in problem.model.fits if fit.table == table]
        is_known = any(out.loss.kind.has_unit_dispersion for fit in fits for out in fit.outputs)
        is_open = fits and not (is_known or problem.stream(table) or any(f.key for f in fits))
        if is_open and (rows := _originals(problem, fits)) is not None:
            kept[table] = rows
    return with_rows(problem, kept)


def _originals(problem: Problem, fits: list[FitStatement]) -> Indices | None:
    """Of the table that these fits share, the rows that are no copies. None if few are copies."""
    inputs = {*columns_in(tuple(output.prediction for fit in fits for output in fit.outputs))}
    own = {c: values for c, values in problem.columns.items() if c.table == fits[0].table}
    if not own:
        return None
    is_input = np.array([column in inputs for column in own])
    glimpse = drawn(len(problem.row_numbers[fits[0].table]), _GLIMPSE)
    if _kinds(np.column_stack([values[glimpse] for values in own.values()])) == len(glimpse):
        return None
    table = np.column_stack([*own.values()])
    first, kinds = distinct_rows(table)
    counts = np.bincount(kinds)
    # Where responses take few values, or vary at one input, equal rows come about by chance.
    is_by_chance = _kinds(table[first][:, ~is_input]) < len(first) / 2 or _kinds(
        table[first][:, is_input]
    ) < (1 - _FEW) * len(first)
    kept = np.repeat(first, counts // np.gcd.reduce(counts)) if is_by_chance else first
    return np.sort(kept) if len(kept) <= (1 - _FEW) * len(table) else None


def _kinds(table: Array) -> int:
    return len(distinct_rows(table)[0])
