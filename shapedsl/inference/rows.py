"""Each output's rows at the fit: their slopes, curvatures and designs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shapedsl.functionals.arrays import distinct_rows
from shapedsl.functionals.rows import Functionals
from shapedsl.functionals.sites import Points
from shapedsl.lowering.assembly import Assembler
from shapedsl.lowering.objective import lower_objective
from shapedsl.lowering.statement import LossTerm, Statement
from shapedsl.model.formulas import Array
from shapedsl.model.losses import Kinked, Smooth
from shapedsl.model.regions import Rows
from shapedsl.program.cone_program import Indices
from shapedsl.program.matrix import totals
from shapedsl.refine.workspace import Workspace
from shapedsl.spaces.iterate import Iterate

_RUN = 16_384


@dataclass(frozen=True, eq=False)
class FittedRows:
    """One output, with a target for each row of positive weight.

    `places` are those rows among the `length` held of the table, which are a `share` of a stream.
    `written` has their weights as the model gives them, and `values` the fit's, before any link.
    """

    loss: LossTerm
    table: str
    places: Indices
    length: int
    share: float
    written: Array
    values: Array

    @property
    def count(self) -> float:
        return len(self.places) / self.share

    @cached_property
    def merged(self) -> tuple[LossTerm, Indices]:
        """The loss with one target for all the rows that are the same, and each row's target."""
        loss = self.loss
        apart = [loss.index, loss.targets, *([] if loss.offsets is None else [loss.offsets])]
        kept, same = distinct_rows(np.column_stack(apart))
        return replace(_part(loss, kept), weights=totals(same, loss.weights, len(kept))), same

    def slopes(self) -> Array:
        loss = self.loss
        return loss.function.slope(self.values, loss.targets)

    def curvatures(self) -> Array:
        """The loss's second derivative, averaged over what each row's response might have been."""
        loss, function = self.loss, self.loss.function
        if isinstance(function, Smooth):
            return np.maximum(function.expected_curvature(self.values, loss.targets), 1e-300)
        residuals = loss.targets - self.values
        if isinstance(function, Kinked) and function.softness:
            within = float(np.mean(np.abs(residuals) <= function.limits[1]))
            return np.full(len(residuals), max(within, 1 / len(residuals)))
        return np.full(len(residuals), _density_at_zero(residuals))


def observe(workspace: Workspace, iterate: Iterate) -> list[FittedRows]:
    problem, found = workspace.problem, []
    outputs = [(fit.table, output) for fit in problem.model.fits for output in fit.outputs]
    losses = lower_objective(workspace.scales, workspace.spaces, merge=False).losses
    for (table, output), written in zip(outputs, losses, strict=False):
        loss = workspace.fenced(written).loss
        weights = Points.of(problem, Rows(table)).evaluate(output.weight)
        places, share = np.flatnonzero(weights > 0), len(weights) / problem.row_count(table)
        values = loss.at(iterate)
        found.append(FittedRows(loss, table, places, len(weights), share, weights[places], values))
    return found


def runs(length: int) -> Iterator[range]:
    return (range(start, min(start + _RUN, length)) for start in range(0, length, _RUN))


def design(assembler: Assembler, own: FittedRows, run: range, width: int) -> tuple[slice, Array]:
    """The output's targets within a run of the table's rows, and what each unknown adds to them."""
    loss, chosen = own.loss, slice(*np.searchsorted(own.places, [run.start, run.stop]))
    if chosen.start == chosen.stop:
        return chosen, np.zeros((0, width))
    read, index = np.unique(loss.index[chosen], return_inverse=True)
    part = replace(_part(loss, chosen), values=loss.values.take(read), index=index)
    statement = Statement((part,), Functionals(np.zeros(1)), {}, ())
    block = assembler.assemble(statement, compress=False).program.losses[0]
    return chosen, block.design.dense()[index, :width]


def _part(loss: LossTerm, chosen: Indices | slice) -> LossTerm:
    return replace(
        loss,
        index=loss.index[chosen],
        targets=loss.targets[chosen],
        weights=loss.weights[chosen],
        offsets=None if loss.offsets is None else loss.offsets[chosen],
    )


def _density_at_zero(residuals: Array) -> float:
    """The share of the residuals that lie nearest to zero, over the width that they span."""
    count, below = len(residuals), float(np.mean(residuals < 0))
    reach = max(2 * np.sqrt(below * (1 - below)) * count ** (-1 / 3), 2 / count)
    shares = np.clip([below - reach, below + reach], 0, 1)
    width = float(np.ptp(np.quantile(residuals, shares)))
    # Many ties leave no width, and then nothing to be uncertain of.
    return float(np.ptp(shares)) / max(width, 1e-6 * float(np.ptp(residuals)), 1e-150)
