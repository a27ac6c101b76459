"""Long kinked losses, solved on the few targets that are near a kink.

Away from its kinks a loss is straight, or a square, so the other targets can be pooled. If each
is still on its own side at the solution, that solves the whole program; those that are not get
rows of their own. This is the preprocessing of Portnoy and Koenker (1997).
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from shapedsl.model.formulas import Array
from shapedsl.model.losses import SQUARED, Kinked
from shapedsl.program.cone_program import Answer, ConeProgram, Indices, LossBlock, Mask
from shapedsl.solvers.dense import interior_point
from shapedsl.solvers.dense.system import positive_weights

_FEWEST_TARGETS = 3000
# Multiples of targets^(2/3): the first sample, and the band around a rough or a good solution.
_SAMPLE, _WIDE_BAND, _NARROW_BAND = 3.0, 4.5, 1.5
_SAMPLE_TOLERANCE = 1e-4
_POOLS = 32  # On each side. With more than one, a poor band cannot send the solution far off.
_MOST_ROUNDS = 6


def solve(program: ConeProgram, deadline: float | None, near: bool) -> Answer:
    """`near` says that the origin is the solution of a program much like this one."""
    screens = {
        i: _Screen(loss, function)
        for i, loss in enumerate(program.losses)
        if isinstance(function := loss.function, Kinked)
        and len(loss.targets) >= max(_FEWEST_TARGETS, 20 * len(loss.design.columns))
    }
    if not screens:
        return interior_point.solve_or_explain(program, deadline)
    answer = _from(program, screens, np.zeros(program.size), True, deadline) if near else None
    if answer is None:
        losses = tuple(
            loss.thinned(screens[i].count(_SAMPLE)) if i in screens else loss
            for i, loss in enumerate(program.losses)
        )
        rough = interior_point.solve(replace(program, losses=losses), deadline, _SAMPLE_TOLERANCE)
        if rough.status in ("infeasible", "time_limit"):
            return rough
        if rough.status == "optimal":
            answer = _from(program, screens, rough.x, False, deadline)
    return answer or interior_point.solve_or_explain(program, deadline)


class _Screen:
    """One loss's targets by side: ±1 beyond its kinks, and 0 between them."""

    def __init__(self, loss: LossBlock, function: Kinked) -> None:
        self._loss = loss
        self._kinks = [function.softness * limit for limit in function.limits]
        # The program is whitened, so a row's norm says how far its value may move.
        self._mobilities = loss.design.row_norms()[loss.index] + 1e-12
        self.own: Mask = np.zeros(len(loss.targets), bool)

    def count(self, multiple: float) -> int:
        return min(int(multiple * len(self.own) ** (2 / 3)), len(self.own) - 1)

    def centre(self, x: Array, multiple: float) -> None:
        """Give the targets nearest to a kink their own rows, and note the sides of the rest."""
        residuals, (low, high) = self._loss.targets - self._loss.values(x), self._kinks
        distances = np.minimum(np.abs(residuals - low), np.abs(residuals - high)) / self._mobilities
        count = self.count(multiple)
        self.own[np.argpartition(distances, count)[:count]] = True
        self._sides = self._sides_of(residuals)

    def strays(self, x: Array) -> Mask:
        residuals = self._loss.targets - self._loss.values(x)
        return np.asarray((self._sides_of(residuals) != self._sides) & ~self.own)

    def _sides_of(self, residuals: Array) -> Indices:
        low, high = self._kinks
        return np.asarray((residuals >= high).astype(np.int8) - (residuals < low))

    def pooled(self) -> list[LossBlock]:
        """The loss on its own targets and its pools, then the squares between its kinks."""
        loss, own = self._loss, np.flatnonzero(self.own)
        self._straight = straight = np.flatnonzero(~self.own & (self._sides != 0))
        pools = straight * _POOLS // len(self.own) * 2 + (self._sides[straight] > 0)
        masses = positive_weights(loss)[straight]
        weights = np.bincount(pools, masses)
        self._pools = pools = (np.cumsum(weights > 0) - 1)[pools]
        weights = weights[weights > 0]
        shares = masses / weights[pools]

        rows, index = np.unique(loss.index[own], return_inverse=True)
        places = (
            np.append(np.arange(len(rows)), len(rows) + pools),
            np.append(rows, loss.index[straight]),
        )
        shape = len(rows) + len(weights), loss.design.shape[0]
        mixing = sparse.coo_array((np.append(np.ones(len(rows)), shares), places), shape=shape)
        targets = loss.net_targets
        reduced = LossBlock(
            loss.function,
            loss.design.mixed(mixing),
            np.append(index, np.arange(len(rows), shape[0])),
            np.append(targets[own], np.bincount(pools, shares * targets[straight])),
            np.append(loss.weights[own], weights),
        )
        between = ~self.own & (self._sides == 0)
        if not between.any():
            return [reduced]
        return [reduced, replace(loss, function=SQUARED, weights=loss.weights * between / 2)]

    def slopes(self, x: Array, reduced: Array) -> Array:
        """The slope at every target, from those of the pooled loss."""
        slopes, count = self._loss.values(x) - self._loss.targets, int(self.own.sum())
        slopes[self.own], slopes[self._straight] = reduced[:count], reduced[count:][self._pools]
        return slopes


def _from(
    program: ConeProgram, screens: dict[int, _Screen], x: Array, near: bool, deadline: float | None
) -> Answer | None:
    """Solve with bands around x. None means that x was too poor a start."""
    for screen in screens.values():
        screen.own[:] = False
        screen.centre(x, _NARROW_BAND if near else _WIDE_BAND)
    for _ in range(_MOST_ROUNDS):
        losses = list(program.losses)
        for i, screen in screens.items():
            losses[i], *squares = screen.pooled()
            losses += squares
        answer = interior_point.solve(replace(program, losses=tuple(losses)), deadline)
        if answer.status != "optimal":
            return answer if answer.status in ("infeasible", "time_limit") else None
        strays = {screen: screen.strays(answer.x) for screen in screens.values()}
        if not any(found.any() for found in strays.values()):
            slopes = (
                screens[i].slopes(answer.x, own) if i in screens else own
                for i, own in enumerate(answer.slopes[: len(program.losses)])
            )
            return replace(answer, slopes=tuple(slopes))
        if near and any(found.sum() > screen.own.sum() for screen, found in strays.items()):
            return None
        for screen, found in strays.items():
            screen.own |= found
            screen.centre(answer.x, _NARROW_BAND)
    return None
