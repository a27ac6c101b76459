"""Which empty cells cost a row. Some are open ends, and some repeat their group's value."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from shapedsl.binding.settings import formulas_of
from shapedsl.binding.traversal import columns_in, walk
from shapedsl.model.checked import FitStatement, Output
from shapedsl.model.formulas import Array, Column, Formula, Key

# An end so many ranges of the responses beyond them all makes no difference to a likelihood.
_FAR = 100.0


def outside_sums(output: Output) -> Iterator[tuple[str, Formula]]:
    """The formulas that belong to a group as a whole, each with its role."""
    yield from (("its response", output.response), ("its weight", output.weight))
    yield from (("what is outside its sums", own) for _, own in formulas_of(output.prediction))


def only_tested(node: object) -> set[Column]:
    """The columns that only choose rows, outside the fits. A gap in one passes no test."""
    others = {
        found
        for found, _ in walk(node, skipping="where")
        if isinstance(found, Column | FitStatement)
    }
    fitted = columns_in(tuple(own for own in others if isinstance(own, FitStatement)))
    return {*columns_in(node)} - others - {*fitted}


def far_ends(fits: Sequence[FitStatement], columns: Mapping[Column, Array]) -> dict[Column, Array]:
    """With a gap for each end that stands for none, as 1e9 or infinity does.

    The least upper end and the greatest lower one are never such, and so give the scale.
    """
    found = {}
    for ends in (output.ends for fit in fits for output in fit.outputs if output.ends):
        inner = [np.nan, np.nan]
        if all(isinstance(end, Column) for end in ends):
            lower, upper = (columns[end] for end in ends if isinstance(end, Column))
            inner = [np.fmax.reduce(lower, initial=np.nan), np.fmin.reduce(upper, initial=np.nan)]
        reach = _FAR * abs(inner[0] - inner[1]) or np.inf
        for end, side, other in zip(ends, (-1, 1), inner[::-1], strict=True):
            for column in columns_in(end):
                values = side * columns[column]
                found[column] = np.where(
                    (values == np.inf) | (values > side * other + reach), np.nan, columns[column]
                )
    return found


def with_group_values(
    columns: Mapping[Column, Array], fits: Sequence[FitStatement]
) -> dict[Column, Array]:
    """A long table often has a group's own values in just one of its rows."""
    found = dict(columns)
    for fit in fits:
        if (key := fit.key) is None:
            continue
        whole = columns_in(tuple(own for out in fit.outputs for _, own in outside_sums(out)))
        inner = columns_in(tuple(own for out in fit.outputs for own in out.prediction.per_row()))
        groups = np.nan_to_num(columns[key], nan=-1).astype(np.intp)
        for column in (own for own in whole if own not in inner):
            values, known = columns[column], np.full(groups.max(initial=0) + 2, np.nan)
            is_given = ~np.isnan(values) & (groups >= 0)
            known[groups[is_given]] = values[is_given]
            found[column] = np.where(np.isnan(values), known[groups], values)
    return found


def incomplete(
    columns: Mapping[Column, Array],
    gapped: Collection[Column],
    count: int,
    fits: Sequence[FitStatement] = (),
) -> NDArray[np.bool_]:
    """The rows that lack a value, or both ends of a response, and the others of their groups."""
    lacking = np.zeros(count, bool)
    for column in columns.keys() - gapped:
        lacking |= np.isnan(columns[column])
    for ends in (output.ends for fit in fits for output in fit.outputs if output.ends):
        gaps = ([np.isnan(columns[own]) for own in columns_in(end)] for end in ends)
        lacking |= np.logical_and(*(np.any(own, axis=0) for own in gaps))
    keys, before = [values for column, values in columns.items() if isinstance(column, Key)], 0
    while before < (before := lacking.sum()):
        for key in keys:
            lacking |= np.isin(key, key[lacking])
    return lacking
