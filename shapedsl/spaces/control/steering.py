"""What a trajectory could gain outside its basis, where every control has a cost or limits.

With the duals fixed, the Lagrangian is a quadratic cost of any deviation from the solution, and
no constraint is left. Its least value over all trajectories is a linear-quadratic regulator's.
Where controls have limits, `switching` gives another bound, and the better one counts.
"""

import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from shapedsl.functionals.rows import Term
from shapedsl.model.formulas import Array
from shapedsl.model.kernels import LinearSystem
from shapedsl.spaces.control.deviations import POWERS
from shapedsl.spaces.control.ledger import Ledger, cells_of
from shapedsl.spaces.control.switching import fine_times, limited_falls
from shapedsl.spaces.control.systems import System
from shapedsl.spaces.interface import Lagrangian
from shapedsl.spaces.kernel.space import KernelSpace

# Curvatures are held constant on each step. This allows for how they vary within one.
_ALLOWANCE = 1.25
# Breaking an equality by its own size is charged this multiple of the objective.
_STIFFNESS = 1e5
# The basis grows in the gaps that hold this share of the gain.
_BULK = 0.9
_MOST_ENTRIES, _MOST_VARIABLES = 3e7, 16


@dataclass(frozen=True, eq=False)
class Steering:
    """A deviation's gain: what `falls` on each step between `times`, and the `kicks` at those."""

    times: Array
    falls: Array
    kicks: Array

    @property
    def gain(self) -> float:
        """Never zero, which would say that no other duals could gain either."""
        return _ALLOWANCE * max(float(self.falls.sum()), sys.float_info.min)

    def best_times(self, centres: Array, most: int) -> Array:
        """Times that split the gaps between centres that gain most: at a lone force, or evenly."""
        knots = np.union1d(centres, self.times[[0, -1]])
        gaps = np.searchsorted(knots[1:-1], (self.times[:-1] + self.times[1:]) / 2)
        shares = np.bincount(gaps, np.maximum(self.falls, 0), len(knots) - 1)
        order = np.argsort(-shares)
        count = 1 + np.searchsorted(np.cumsum(shares[order]), _BULK * shares.sum())
        chosen = []
        for gap in order[: min(int(count), most)]:
            low, high = knots[gap : gap + 2]
            inside = np.abs(self.times - (low + high) / 2) < 0.499 * (high - low)
            kicks = self.kicks * inside
            is_lone = kicks.max() > kicks.sum() / 3
            # A gap with most of the gain holds a layer that is far thinner than itself.
            even = np.linspace(low, high, 5 if shares[gap] > shares.sum() / 2 else 3)
            chosen += [low, self.times[kicks.argmax()], high] if is_lone else list(even)
        return np.unique(chosen)


def steering(
    space: KernelSpace,
    kernel: LinearSystem,
    sampled: Array,
    gradients: Sequence[tuple[Term, Array]],
    norm_gradient: Sequence[tuple[Array, Array]],
    whole: Lagrangian,
) -> Steering | None:
    """None where some control is free on some stretch, or is read in a way that is not known."""
    system, member, centres = System(kernel), gradients[0][0].member, space.basis.centres.points
    marks = [centres[:, 0], np.linspace(system.start, system.end, 65)]
    if whole.limits:
        marks.append(fine_times(system, np.union1d(*marks)))
    for times in (term.points[:, 0] for term, _ in gradients):
        marks.append(times if (cells := cells_of(times)) is None else cells.ravel())
    variables = [*whole.variables] if len(whole.variables) <= _MOST_VARIABLES else []
    ledger = Ledger(system, member, variables, np.concatenate(marks))
    if len(ledger.times) * (2 * (ledger.size + POWERS)) ** 2 > _MOST_ENTRIES:
        return None
    if not all(ledger.add_gradient(term.points, gradient) for term, gradient in gradients):
        return None
    kicks = np.abs(ledger.point_slopes)
    for rows, weights in whole.squares():
        ledger.add_squares(rows, weights)
    (ridge, price), coordinates = whole.norm_terms(member), whole.coordinates[member]
    ledger.add_ridge(ridge)
    # A norm lies above its tangent.
    norm = float(np.linalg.norm(space.penalty @ coordinates)) or np.inf
    if not all(
        ledger.add_gradient(at, (2 * ridge + price / norm) * own) for at, own in norm_gradient
    ):
        return None
    states = (space.features((0, 0), sampled) @ coordinates).reshape(-1, system.size)
    sizes = np.abs(states).max(axis=0)
    sizes = np.where(sizes > 0, sizes, sizes.max() or 1.0)
    sizes = np.append(sizes, [whole.variables[v] for v in variables])
    for rows in whole.equalities():
        ledger.add_equalities(rows, _STIFFNESS * whole.size, sizes)
    cost = ledger.cost()
    found = []
    with np.errstate(all="ignore"):
        with suppress(np.linalg.LinAlgError):
            found += [cost.falls(sizes, whole.size)] if cost.is_coercive else []
        if whole.limits:
            found.append(limited_falls(cost, whole.limits, _travels(space, states)))
    bounds = (Steering(cost.times, own, kicks @ sizes) for own in found if np.isfinite(own).all())
    return min(bounds, key=lambda bound: bound.gain, default=None)


def _travels(space: KernelSpace, states: Array) -> Array:
    """How far each state and control moves, in the proportions that the dynamics give them."""
    shares = space.output_sizes
    assert shares is not None
    moves = np.ptp(states, axis=0) if np.ptp(states, axis=0).any() else np.abs(states[0])
    return shares * ((moves / shares[: len(moves)]).max() or 1.0)
