"""What a trajectory could gain outside its basis, where every control has a cost.

With the duals fixed, the Lagrangian is a quadratic cost of any deviation from the solution, and
no constraint is left. Its least value over all trajectories is a linear-quadratic regulator's.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from shapedsl.functionals.rows import Functionals, NormOf
from shapedsl.lowering.assembly import Assembled
from shapedsl.lowering.trajectories import state_sections
from shapedsl.model.forms import Member, Variable
from shapedsl.model.formulas import Array
from shapedsl.model.kernels import LinearSystem
from shapedsl.program.cone_program import Answer
from shapedsl.spaces.control.deviations import POWERS
from shapedsl.spaces.control.ledger import Ledger, cells_of
from shapedsl.spaces.control.systems import System
from shapedsl.spaces.kernel.basis import Basis

# Curvatures are held constant on each step. This allows for how they vary within one.
_ALLOWANCE = 1.25
# Breaking an equality by its own size is charged this multiple of the objective.
_STIFFNESS = 1e5
# The basis grows in the gaps that hold this share of the gain.
_BULK = 0.9
_MOST_ENTRIES, _MOST_VARIABLES = 3e7, 16


@dataclass(frozen=True, eq=False)
class Steering:
    """`falls` is the gain on each step between `times`, and `kicks` the point forces at those."""

    system: LinearSystem
    times: Array
    falls: Array
    kicks: Array

    @property
    def gain(self) -> float:
        return _ALLOWANCE * max(float(self.falls.sum()), 0.0)

    def grown(self, basis: Basis, most: int, cut: float) -> Basis:
        """Split the gaps between centres that gain most: at a lone force, or else evenly."""
        knots = np.union1d(basis.centres.points[:, 0], self.times[[0, -1]])
        gaps = np.searchsorted(knots[1:-1], (self.times[:-1] + self.times[1:]) / 2)
        shares = np.bincount(gaps, np.maximum(self.falls, 0), len(knots) - 1)
        order = np.argsort(-shares)
        count = 1 + np.searchsorted(np.cumsum(shares[order]), _BULK * shares.sum())
        chosen = []
        for gap in order[: min(int(count), max(1, most // len(self.system.states)))]:
            low, high = knots[gap : gap + 2]
            inside = np.abs(self.times - (low + high) / 2) < 0.499 * (high - low)
            kicks = self.kicks * inside
            is_lone = kicks.max() > kicks.sum() / 3
            # A gap with most of the gain holds a layer that is far thinner than itself.
            even = np.linspace(low, high, 5 if shares[gap] > shares.sum() / 2 else 3)
            chosen += [low, self.times[kicks.argmax()], high] if is_lone else list(even)
        return basis.grown(state_sections(self.system, np.unique(chosen)), most, cut)


def steering(assembled: Assembled, answer: Answer, member: Member) -> Steering | None:
    """None where some control is free on some stretch, or is read in a way that is not known."""
    kernel = assembled.spaces[member.function].kernel
    assert isinstance(kernel, LinearSystem)
    system, trial = System(kernel), assembled.trial(answer.x)
    centres = assembled.spaces[member.function].basis.centres.points
    pulls = [(term, pull) for term, pull in assembled.pulls(answer) if term.member == member]
    marks = [centres[:, 0], np.linspace(system.start, system.end, 65)]
    for times in (term.points[:, 0] for term, _ in pulls):
        marks.append(times if (cells := cells_of(times)) is None else cells.ravel())
    variables = [slot for slot in assembled.slots if isinstance(slot, Variable)]
    variables = variables if len(variables) <= _MOST_VARIABLES else []
    ledger = Ledger(system, member, variables, np.concatenate(marks))
    if len(ledger.times) * (2 * (ledger.size + POWERS)) ** 2 > _MOST_ENTRIES:
        return None
    if not all(ledger.add_pull(term.points, pull) for term, pull in pulls):
        return None
    kicks = np.abs(ledger.point_slopes)
    for rows, weights in _squares(assembled, answer):
        ledger.add_squares(rows, weights)
    ridge = assembled.statement.ridges.get(((member, 1.0),), 0.0)
    ledger.add_ridge(ridge)
    # A norm lies above its tangent, and ⟨f, g⟩ reads g at f's centres.
    norm = float(np.linalg.norm(trial.weights(member))) or np.inf
    slope = 2 * ridge + _norm_price(assembled, answer, member) / norm
    ledger.add_kicks(centres, slope * trial.estimate().functions[member].coefficients)

    space, sampled = trial.spaces[member.function], state_sections(kernel, 33)
    states = space.features((0, 0), sampled.points) @ trial.coordinates[member]
    sizes = np.abs(states).reshape(-1, system.size).max(axis=0)
    sizes = np.where(sizes > 0, sizes, sizes.max() or 1.0)
    sizes = np.append(sizes, [assembled.program.scales[assembled.slots[v][0]] for v in variables])
    cost_size = max(abs(answer.objective), assembled.program.negligible) or 1.0
    for rows in (r.rows for r in assembled.requirements if r.cone == "zero"):
        ledger.add_equalities(rows, _STIFFNESS * cost_size, sizes)
    cost = ledger.cost()
    if not cost.is_coercive:
        return None
    try:
        with np.errstate(all="ignore"):
            falls = cost.falls(sizes, cost_size)
    except np.linalg.LinAlgError:
        return None
    return Steering(kernel, cost.times, falls, kicks @ sizes) if np.isfinite(falls).all() else None


def _norm_price(assembled: Assembled, answer: Answer, member: Member) -> float:
    """What a unit of the norm adds to the Lagrangian, a ridge apart."""
    slot, priced = NormOf(((member, 1.0),)), [(assembled.statement.linear, np.ones(1))]
    priced += [(r.rows, -duals) for r, duals in assembled.duals(answer).items()]
    return sum(float((rows.slots[slot].T @ p)[0]) for rows, p in priced if slot in rows.slots)


def _squares(assembled: Assembled, answer: Answer) -> Iterator[tuple[Functionals, Array]]:
    """Rows whose weighted squares the Lagrangian holds."""
    for loss in assembled.statement.losses:
        if loss.function.is_quadratic:
            yield loss.values, np.bincount(loss.index, loss.weights, len(loss.values)).astype(float)
    for requirement, duals in assembled.duals(answer).items():
        if requirement.cone == "soc" and requirement.width == 3 and requirement.matrix is None:
            first, second, third = (requirement.rows.take(slice(i, None, 3)) for i in range(3))
            # The cone (s + 1, s − 1, c) says that c² ≤ 4s.
            if np.allclose(first.offset - second.offset, 2) and not (first.terms or second.terms):
                yield third, np.maximum(duals[::3] + duals[1::3], 0) / 4
