"""A sum over each row's group, or an integral over its window, as weights on the body's values."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from shapedsl.model.forms import Aggregate, Evaluation, Form, Member
from shapedsl.model.formula_calculus import differentiate
from shapedsl.model.formulas import (
    ZERO,
    Argument,
    Array,
    Formula,
    Values,
    evaluate_to,
    leaves,
    varies,
)
from shapedsl.model.panels import Panels, runs
from shapedsl.model.regions import Groups, Windows

# Along one argument of a function: the length over which it varies, and where it has kinks.
Grain: TypeAlias = Callable[[Member, int], tuple[float, Array]]

_PANELS_PER_LENGTH, _MOST_EVEN_PANELS = 3, 1000
_ACCURACY = 1e-13


@dataclass(frozen=True, eq=False)
class Pool:
    """The body is read at `count` points, which each row of `weights` adds up.

    `index` gives each row of the table its row of `weights`. The rows of a group share one.
    """

    values: Values
    count: int
    weights: Any
    index: NDArray[np.intp]

    def of(self, body: Any) -> Any:
        """Each row's value, from the body's at the points: numbers, or rows of a matrix."""
        return (self.weights @ body)[self.index]

    def of_known(self, formula: Formula) -> Array:
        return np.asarray(self.of(evaluate_to((self.count,), formula, self.values)))


def pool_of(
    atom: Aggregate, rows: Values, count: int, table: Values | None, grain: Grain | None = None
) -> Pool:
    """For some rows of a `table`, or with None for all. With no `grain`, functions are smooth."""
    if isinstance(atom.domain, Groups):
        return _of_groups(atom, atom.domain, rows, table or rows)
    windows = atom.domain
    assert isinstance(windows, Windows)
    read = {leaf for formula in _formulas(atom.body) for leaf in leaves(formula) if varies(leaf)}
    values: dict[Any, Array] = {name: own for name, own in rows.items() if name in read}
    # Each axis is at its middle until its turn comes.
    for axis, *ends in zip(windows.axes, windows.box.lower, windows.box.upper, strict=True):
        values[axis, 0], values[axis, 1] = (evaluate_to((count,), end, rows) for end in ends)
        values[axis] = values[axis, 0] / 2 + values[axis, 1] / 2
    pool = Pool(values, count, sparse.eye_array(count, format="csr"), np.arange(count))
    for axis in windows.axes:
        pool = _along(axis, atom.body, pool, grain)
    return pool


def opened(form: Form, rows: Values, count: int) -> Iterator[tuple[Form, Values, int]]:
    """A form at all the rows of a table, and then each body in it that is read for each row."""
    yield form, rows, count
    for atom in form.per_row():
        pool = pool_of(atom, rows, count, None)
        yield atom.body, pool.values, pool.count


def _of_groups(atom: Aggregate, groups: Groups, rows: Values, table: Values) -> Pool:
    keys = table[groups.key]
    wanted, own = np.unique(rows[groups.key], return_inverse=True)
    read = groups.places(table, len(keys))
    read = read[np.isin(keys[read], wanted)]
    owners = wanted.searchsorted(keys[read])
    shares = 1 / np.bincount(owners)[owners] if atom.kind == "mean" else np.ones(len(read))
    sums = sparse.csr_array((shares, (owners, np.arange(len(read)))), (len(wanted), len(read)))
    columns = {name: column[read] for name, column in table.items()}
    return Pool(columns, len(read), sums, own)


def _along(axis: Argument, body: Form, pool: Pool, grain: Grain | None) -> Pool:
    """With nodes along one more axis. Points that differ only in their limits share theirs."""
    values: dict[Any, Array] = dict(pool.values)
    lower, upper = values.pop((axis, 0)), values.pop((axis, 1))
    del values[axis]

    def at(owners: NDArray[np.intp], places: Array) -> Values:
        return {name: own[owners] for name, own in values.items()} | {axis: places}

    def known(formula: Formula, owners: NDArray[np.intp], places: Array) -> Array:
        return evaluate_to(places.shape, formula, at(owners, places))

    every = np.arange(pool.count)
    edges = [(every, lower), (every, upper)]
    for atom in (own for own in body.atoms() if isinstance(own, Evaluation)):
        for place, x in enumerate(atom.point):
            if grain and (rate := differentiate(x, axis)) and rate != ZERO:
                slope, shift = (known(own, every, 0 * lower) for own in (rate, x))
                edges += _cuts(lower, upper, slope, shift, *grain(atom.member, place))
    panels = Panels.between(*map(np.concatenate, zip(*edges, strict=True)))
    for factor in (own for own in _factors(body) if axis in leaves(own)):
        panels = panels.resolving(partial(known, factor), _ACCURACY)
    marks = np.column_stack([*panels[1:], *(own[panels.owner] for own in values.values())])
    _, first, same = np.unique(marks, return_index=True, return_inverse=True, axis=0)
    within, places, weights = (shared := panels.take(first)).rule()
    parts = sparse.csr_array((np.ones(len(same)), (panels.owner, same)), (pool.count, len(first)))
    nodes = sparse.csr_array((weights, (within, np.arange(len(within)))), (len(first), len(within)))
    found = at(shared.owner[within], places)
    return Pool(found, len(places), pool.weights @ parts @ nodes, pool.index)


def _cuts(
    lower: Array, upper: Array, slope: Array, shift: Array, length: float, kinks: Array
) -> list[tuple[NDArray[np.intp], Array]]:
    """Where an argument, slope · axis + shift, passes a kink; and at even steps of its length."""
    ends, kinks = np.sort([slope * lower + shift, slope * upper + shift], axis=0), np.unique(kinks)
    first = kinks.searchsorted(ends[0], "right")
    owners, places = runs(np.maximum(kinks.searchsorted(ends[1]) - first, 0))
    crossings = (kinks[first[owners] + places] - shift[owners]) / slope[owners]
    counts = np.ceil(_PANELS_PER_LENGTH * np.ptp(ends, axis=0) / length).clip(1, _MOST_EVEN_PANELS)
    cut, steps = runs(counts.astype(np.intp))
    evens = lower[cut] + (upper - lower)[cut] * steps / counts[cut]
    return [(owners, crossings.clip(lower[owners], upper[owners])), (cut, evens)]


def _factors(form: Form) -> Iterator[Formula]:
    """The known parts of a form."""
    yield form.constant
    for atom, coefficient in form.terms:
        yield coefficient
        for operand in getattr(atom, "operands", ()):
            yield from _factors(operand)


def _formulas(form: Form) -> Iterator[Formula]:
    yield from _factors(form)
    yield from (x for atom in form.atoms() if isinstance(atom, Evaluation) for x in atom.point)
