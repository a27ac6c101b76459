"""A density's rows as counts in small cells, so that a stretch with no rows has its say too."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shapedsl.functionals.cells import tensor
from shapedsl.functionals.sites import Points
from shapedsl.inference.design import Design
from shapedsl.inference.rows import Observed
from shapedsl.model.forms import Evaluation, Form
from shapedsl.model.formulas import ONE, Argument, Array, Number
from shapedsl.model.regions import Box, Region
from shapedsl.records.record import Record
from shapedsl.spaces.unknowns import NO_UNKNOWNS

_ON_LINE, _IN_BOX = 600, 4000
# Where a density is zero, it is as uncertain as if so many rows were spread over its region.
_UNSEEN_ROWS = 4.0


@dataclass(frozen=True, eq=False)
class Cells(Observed):
    """`targets` are a histogram. A cell's height has the variance `variances` over `written`."""

    variances: Array

    @cached_property
    def slopes(self) -> Array:
        return (self.values - self.targets) / self.variances


def counted(record: Record, rows: Observed) -> Observed:
    """Any other output stays as it is."""
    support = next(own.support for own in record.model.fits if rows.source in own.outputs)
    if support is None or rows.loss.link:
        return rows
    design, axes = Design(record, NO_UNKNOWNS), support.axes
    terms = [(a, c) for a, c in rows.output.prediction.terms if isinstance(a, Evaluation)]
    whole = Form(tuple((replace(atom, point=axes), ONE) for atom, _ in terms))
    edges = design.lines([whole], axes, _hull(support), _IN_BOX if axes[1:] else _ON_LINE)
    grid = tensor([(own[1:] + own[:-1]) / 2 for own in edges])
    volumes = tensor([*map(np.diff, edges)]).prod(axis=1)
    weights = np.array([rows.weights * rows.points.evaluate(factor) for _, factor in terms])
    pairs = zip(terms, weights, strict=True)
    sums = np.array(
        [np.histogramdd(rows.points.place(a), edges, weights=w)[0].ravel() for (a, _), w in pairs]
    )
    totals = np.maximum(weights.sum(axis=1), 1e-300)
    # A row is one observation whatever its weight, so unequal weights are worth fewer.
    counts = np.maximum(totals**2 / np.maximum(weights**2 @ (1 / rows.copies), 1e-300), 1e-9)
    member, cell = np.nonzero(support.holds(grid) | (sums > 0))
    flags = [Argument(f"`{place}") for place in range(len(terms))]
    points = Points.along((*axes, *flags), np.hstack([grid[cell], np.eye(len(flags))[member]]))
    form = Form(tuple((atom, flag) for (atom, _), flag in zip(whole.terms, flags, strict=True)))
    values, exposures = design.values(form, points), totals[member] * volumes[cell]
    variances = np.maximum(values, 0) + _UNSEEN_ROWS / counts[member] / volumes.sum()
    return Cells(
        replace(rows.output, prediction=form),
        rows.source,
        rows.table,
        points,
        np.arange(len(cell)),
        np.ones(len(cell)),
        exposures * counts.sum() / totals.sum(),
        float(totals.sum() / counts.sum()),
        sums[member, cell] / exposures,
        values,
        variances,
    )


def _hull(region: Region) -> Box:
    return Box(*(tuple(map(Number, own.tolist())) for own in region.corners()))
