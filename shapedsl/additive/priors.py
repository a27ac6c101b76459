"""The chosen terms of a sum and their priors, as inference needs them."""

from collections.abc import Sequence
from functools import partial, reduce
from math import prod
from typing import NamedTuple

import numpy as np
from scipy import sparse

from shapedsl.additive.regression import Regression
from shapedsl.additive.terms import Term
from shapedsl.model.forms import Evaluation, Member, Variable
from shapedsl.model.formulas import Array
from shapedsl.program.cone_program import Mask, Sparse
from shapedsl.spaces.spline.basis import Axis
from shapedsl.spaces.unknowns import Coefficients, Ridge, Unknowns
from shapedsl.spaces.wide import living

# In degrees of freedom: what a variance that the data drove to zero gets back, as they cannot rule
# out a small effect; and what a weight must be able to have, to be kept.
_LEAST_VARIANCE, _LEAST_FREEDOM = 1e-2, 1e-3


class _Table(NamedTuple):
    """A term's slots. Each of the `axes` that it reads has splines, or a number of levels."""

    axes: tuple[int, ...]
    sides: tuple[Axis | int, ...]

    @property
    def shape(self) -> list[int]:
        return [side + 2 if isinstance(side, int) else side.size + 1 for side in self.sides]


def unknowns_of(regressions: Sequence[Regression]) -> Unknowns:
    members, variables = dict[Member, Coefficients](), dict[Variable, int]()
    parts, priors, start = list[Sparse](), list[tuple[Array, Term]](), 0
    for regression in regressions:
        unit = regression.dispersion * regression.loss.factor / regression.weight
        for owner in dict.fromkeys([*(t.owner for t in regression.terms), *regression.sum.atoms]):
            terms = [term for term in regression.terms if term.owner == owner]
            if isinstance(owner, Member):
                tables = [_table(regression, term) for term in terms]
                members[owner] = Coefficients(start, partial(_features, tables))
            else:
                variables |= {variable: start + j for j, variable in enumerate(owner)}
            for term in terms:
                slots, prior = _weights(regression, term)
                parts.append(slots)
                priors.append((np.sqrt(unit / prior), term))
                start += slots.shape[0]
    roots, ends = (own for own, _ in priors), np.cumsum([0, *(len(own) for own, _ in priors)])
    rows = sparse.diags_array(np.concatenate([*roots]), format="csr")
    ridges = (
        Ridge(rows[first:last], frozenset([term.owner]))
        for (_, term), first, last in zip(priors, ends, ends[1:], strict=False)
        if isinstance(term.owner, Member) and term.loadings.size and first < last
    )
    return Unknowns(members, variables, sparse.csr_array(sparse.block_diag(parts)), tuple(ridges))


def _table(regression: Regression, term: Term) -> _Table:
    if term.is_sparse:
        return _Table(term.axes, (regression.sum.inputs[term.inputs[0]].count - 2,))
    return _Table(term.axes, tuple(own.axis or len(own.slots) - 2 for own in term.patterns))


def _weights(regression: Regression, term: Term) -> tuple[Sparse, Array]:
    """The slots of each weight that is kept, and its prior variance."""
    if not term.loadings.size:
        return sparse.eye_array(len(term.weights), format="csr"), term.prior
    information = regression.information(term)
    prior = term.loadings @ np.maximum(term.variances, _LEAST_VARIANCE / information)
    # A test of a shape must be able to bend its main effect anywhere.
    inputs = [regression.sum.inputs[place] for place in term.inputs]
    is_whole = term.is_sparse or (len(inputs) == 1 and getattr(inputs[0], "is_shaped", True))
    kept = prior * information > (0 if is_whole else _LEAST_FREEDOM)
    return _slots(term, kept), prior[kept]


def _slots(term: Term, kept: Mask) -> Sparse:
    if term.is_sparse or not term.patterns:
        return sparse.eye_array(len(kept), format="csc")[:, kept]
    sides = (own.slots[:, k[kept]] for own, k in zip(term.patterns, term.picks, strict=True))
    slots = reduce(lambda a, b: (a[:, None] * b).reshape(len(a) * len(b), -1), sides)
    return sparse.csr_array(slots)


def slots_read(
    regression: Regression, term: Term, order: tuple[int, ...], points: Array
) -> tuple[Sparse, Sparse]:
    """What a term's derivative takes from its slots at some points, and those from its weights."""
    table = _table(regression, term)._replace(axes=tuple(range(len(order))))
    return _features([table], Evaluation(Member(""), order, ()), points), _slots(term, term.in_use)


def _features(tables: Sequence[_Table], atom: Evaluation, points: Array) -> Sparse:
    """An atom with `axes` stands for the one effect that reads just those."""
    count, start, wanted = len(points), 0, getattr(atom, "axes", None)
    places, values = [np.zeros((0, count), np.intp)], [np.zeros((0, count))]
    for table in tables:
        is_read = sum(atom.order[j] for j in table.axes) == sum(atom.order)
        if is_read and wanted in (None, table.axes):
            at, weights = np.zeros((1, count), np.intp), np.ones((1, count))
            for j, side, size in zip(table.axes, table.sides, table.shape, strict=True):
                slots, shares = living(side, points[:, j], atom.order[j])
                at = np.vstack([*(size * at[:, None] + slots)])
                weights = np.vstack([*(weights[:, None] * shares)])
            places.append(start + at)
            values.append(weights)
        start += prod(table.shape)
    columns, entries = np.vstack(places).T, np.vstack(values).T
    ends = entries.shape[1] * np.arange(count + 1)
    return sparse.csr_array((entries.ravel(), columns.ravel(), ends), (count, start))
