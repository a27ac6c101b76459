"""The optimality conditions of a program with squared and kinked losses, and Newton steps on them.

With G·x + h the blocks' rows and A·x the values at the kinked losses' targets t:

    P·x + q − Gᵀ·z − Aᵀ·y = 0           stationarity
    G·x + h − s = 0                     s and z in the cones, and complementary
    A·x − t + above − below + c·y = 0   complementary to high − y and to y − low

`above` and `below` lead the vector s, and their partners lead z. All of these are eliminated, so
a step costs one pass over the targets and a solve for x.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shapedsl.model.formulas import Array
from shapedsl.model.losses import Kinked
from shapedsl.program.cone_program import ConeProgram, LossBlock
from shapedsl.program.matrix import totals
from shapedsl.solvers.dense.cones import Scaling
from shapedsl.solvers.dense.layout import RowLayout
from shapedsl.solvers.dense.normal_equations import NormalEquations


class PrimalDual(NamedTuple):
    """The unknowns, the rows' slacks and their duals."""

    x: Array
    s: Array
    z: Array


class Residuals(NamedTuple):
    """The left sides of the three equations."""

    dual: Array
    rows: Array
    kinks: Array


class NewtonStep(NamedTuple):
    """A change of the point, and the change of s as the scaling sees it."""

    x: Array
    s: Array
    z: Array
    scaled: Array


def positive_weights(loss: LossBlock) -> Array:
    """A weight of zero would leave a target's dual no interior."""
    return np.maximum(loss.weights, 1e-14 * (loss.weights.max(initial=0) or 1.0))


def _gatherer(loss: LossBlock) -> Callable[[Array], Array]:
    """What sums amounts at the targets by design row. Runs of targets add up far faster."""
    index, count = loss.index, loss.design.shape[0]
    starts = np.flatnonzero(np.diff(index, prepend=-1))
    if len(index) and np.array_equal(index[starts], np.arange(count)):
        return np.asarray if count == len(index) else lambda own: np.add.reduceat(own, starts)
    return lambda own: totals(index, own, count)


class KKTSystem:
    """The three equations for one program, and their latest factorization."""

    def __init__(self, program: ConeProgram) -> None:
        self.kinked: dict[LossBlock, slice] = {}
        parts, count = [np.zeros((4, 0))], 0
        for loss in program.losses:
            if isinstance(function := loss.function, Kinked):
                self.kinked[loss] = slice(count, count := count + len(loss.targets))
                weights = positive_weights(loss)
                limits = np.outer(function.limits, weights)
                parts.append(np.vstack([loss.net_targets, limits, function.softness / weights]))
        self.targets, self.low, self.high, self.softness = np.hstack(parts)
        self.above, self.below = slice(0, count), slice(count, 2 * count)
        self._lead, self._rest = slice(0, 2 * count), slice(2 * count, None)
        self._gatherers = [_gatherer(loss) for loss in self.kinked]
        self.layout = RowLayout(program, 2 * count)
        self._normal = NormalEquations(self.layout, [o.design.columns for o in program.losses])
        self._squares = [self._normal.square(loss.design.columns) for loss in self.kinked]

        self.linear, self.constant = program.linear.copy(), program.constant
        self._curvature = self._normal.storage.zeros()
        for loss in (loss for loss in program.losses if loss not in self.kinked):
            targets, design = loss.net_targets, loss.design
            weights = loss.gathered(np.full(len(targets), 2.0))
            self._curvature[self._normal.square(design.columns)] += design.gram(weights)
            self.linear -= design.combine(loss.gathered(2 * targets))
            self.constant += float(loss.weights @ targets**2)

    def pulls(self, z: Array) -> Array:
        return np.asarray(z[self.below] + self.low)

    def curved(self, x: Array) -> Array:
        """P·x."""
        result, core = np.zeros(len(x)), self._normal.core
        result[core] = self._normal.storage.times(self._curvature, x[core])
        return result

    def fitted(self, x: Array) -> Array:
        """A·x."""
        result = np.empty(len(self.targets))
        for loss, rows in self.kinked.items():
            (loss.design @ x).take(loss.index, out=result[rows], mode="clip")
        return result

    def pushed(self, z: Array, y: Array) -> Array:
        """Gᵀ·z + Aᵀ·y."""
        result = self.layout.combine(z)
        for (loss, rows), gather in zip(self.kinked.items(), self._gatherers, strict=True):
            result += loss.design.combine(gather(y[rows]))
        return result

    def residuals(self, point: PrimalDual) -> tuple[Residuals, float]:
        """Those of a point, and its objective."""
        x, s, z = point
        y, curved = self.pulls(z), self.curved(x)
        rows, rest = self.layout.times(x), self._rest
        rows[rest] = rows[rest] + self.layout.offset[rest] - s[rest]
        soft = self.softness * y
        kinks = self.fitted(x) - self.targets + s[self.above] - s[self.below] + soft
        objective = self.constant + (self.linear + curved / 2) @ x + soft @ y / 2
        objective += self.high @ s[self.above] - self.low @ s[self.below]
        return Residuals(curved + self.linear - self.pushed(z, y), rows, kinks), float(objective)

    def factor(self, scaling: Scaling) -> None:
        self._scaling, self._inverse = scaling, 1 / scaling.factors[: self.below.stop]
        spans = self._inverse**2
        self._stiffness = 1 / (spans[self.above] + spans[self.below] + self.softness)
        matrix = self._curvature.copy()
        own = zip(self.kinked.items(), self._gatherers, self._squares, strict=True)
        for (loss, rows), gather, square in own:
            matrix[square] += loss.design.gram(gather(self._stiffness[rows]))
        self._normal.factor(matrix, scaling)

    def step(self, residuals: Residuals, share: float, total: Array) -> NewtonStep:
        """Remove a share of the residuals, with scaled changes of s and z that add to `total`."""
        scaling, rest, z = self._scaling, self._rest, np.zeros(len(total))
        rows, spread = share * residuals.rows[rest], total[self._lead] * self._inverse
        kinks = share * residuals.kinks + spread[self.above] - spread[self.below]
        z[rest] = scaling.apply(total[rest] - scaling.apply(rows), transposed=True)
        x = self._normal.solve(self.pushed(z, -kinks * self._stiffness) - share * residuals.dual)
        return self._completed(x, rows, kinks, total)

    def refined(self, step: NewtonStep, wanted: Array, tolerance: float) -> NewtonStep:
        """Iterative refinement: rounding shows only in stationarity, which should gain `wanted`."""
        least, best = np.inf, step
        for _ in range(5):
            error = wanted - self.curved(step.x) + self.pushed(step.z, step.z[self.below])
            size = float(np.abs(error).sum())
            best = step if size < least else best
            if size <= tolerance or not size < least / 2:
                break
            correction = self._completed(self._normal.solve(error), 0.0, 0.0, np.zeros(len(step.s)))
            step, least = NewtonStep(*map(np.add, step, correction)), size
        return best

    def _completed(
        self, x: Array, rows: Array | float, kinks: Array | float, total: Array
    ) -> NewtonStep:
        lead, rest, s = self._lead, self._rest, self.layout.times(x)
        s[rest] += rows
        scaled, z = np.empty(len(s)), np.empty(len(s))
        scaled[rest] = self._scaling.apply(s[rest])
        z[rest] = self._scaling.apply(total[rest] - scaled[rest], transposed=True)
        if self.kinked:
            np.multiply(self.fitted(x) + kinks, self._stiffness, out=z[self.above])
            np.negative(z[self.above], out=z[self.below])
            np.subtract(total[lead], z[lead] * self._inverse, out=scaled[lead])
            np.multiply(scaled[lead], self._inverse, out=s[lead])
        return NewtonStep(x, s, z, scaled)
