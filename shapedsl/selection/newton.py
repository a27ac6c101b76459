"""The constrained fit of a surrogate, by damped Newton steps projected on its limits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shapedsl.model.formulas import Array
from shapedsl.parallel import Deadline
from shapedsl.program.cone_program import Sparse
from shapedsl.program.least_distance import shortest_step
from shapedsl.program.symmetric import Root, Storage
from shapedsl.selection.designs import Design
from shapedsl.selection.observations import Observed, Working

# What a free column is penalized by, beside the largest curvature: enough to settle redundancy.
FLAT = 1e-9
_MOST_STEPS = 30
_SETTLED = 1e-4
# A crowd's limits are springs, so many times as stiff as the fit is along them.
_STIFFNESS, _MOST_SPRING_STEPS = 1e3, 6


@dataclass(frozen=True, eq=False)
class Regression:
    """The least of the observed losses plus Σ precisions · x²/2, with slack + limits · x ≥ 0."""

    observed: Sequence[Observed]
    design: Design
    precisions: Array
    slack: Array

    def rows(self, x: Array) -> list[Array]:
        return [o.on_rows(v) for o, v in zip(self.observed, self.design.values(x), strict=True)]

    def objective(self, x: Array) -> float:
        costs = (o.weights @ o.costs(v) for o, v in zip(self.observed, self.rows(x), strict=True))
        return float(sum(costs) + self.precisions @ x**2 / 2)

    def first_step(self, working: Sequence[Working]) -> Array | None:
        """The fit under least squares that stand for the losses, if it is a start for `solve`.

        It is an undamped Newton step, which can overshoot by far.
        """
        pulls, zero = [-own.weights * own.targets for own in working], np.zeros(self.design.size)
        x = self._towards(zero, pulls, [own.weights for own in working])[0]
        return x if self.objective(x) <= self.objective(zero) else None

    def solve(self, start: Array | None, deadline: Deadline) -> Array:
        x = np.zeros(self.design.size) if start is None else start
        if start is None and self.slack.min(initial=0) < 0:
            # Only a point within the limits sets a standard for the first step.
            pulls, weights = self._slopes(x)
            x = self._towards(x, [0 * own for own in pulls], weights)[0]
        height = self.objective(x)
        for _ in range(_MOST_STEPS):
            step, decrease = self._towards(x, *self._slopes(x))
            length = 1.0
            while not (lower := self.objective(x + length * step)) <= height and length > 1e-12:
                length /= 3
            if not lower <= height:
                break
            x, height = x + length * step, lower
            if decrease <= _SETTLED * abs(height) or deadline.has_passed:
                break
        return x

    def _slopes(self, x: Array) -> tuple[list[Array], list[Array]]:
        """Each cell's slope and curvature."""
        pulls, weights = [], []
        for observed, values in zip(self.observed, self.rows(x), strict=True):
            slopes, curvatures = observed.derivatives(values)
            pulls.append(observed.on_cells(slopes))
            weights.append(observed.on_cells(curvatures))
        return pulls, weights

    def _towards(self, x: Array, pulls: list[Array], weights: list[Array]) -> tuple[Array, float]:
        """The step that these slopes and curvatures ask for, and the decrease that it promises."""
        limits, gram = self.design.limits, self.design.gram(weights)
        precisions = self.precisions + flat_precisions(gram, self.design)
        pull = -self.design.combine(pulls) - self.precisions * x
        if self.design.crowd:
            return _sprung(gram, precisions, pull, limits, self.slack + limits @ x)
        root = cholesky(gram, precisions)
        step = root.whitened(pull)
        slack = self.slack + limits @ (x + root.whitened(step, back=True))
        if slack.min(initial=0) < 0 and (found := shortest_step(root.whitened(limits.T).T, slack)):
            step = step + found[0]
        return root.whitened(step, back=True), float(step @ step) / 2


def _sprung(
    gram: Sparse, precisions: Array, pull: Array, limits: Sparse, slack: Array
) -> tuple[Array, float]:
    """A step that nearly keeps the limits, and its decrease. A projection would not be sparse."""
    gives = limits**2 @ (1 / np.maximum(gram.diagonal() + precisions, 1e-300))
    stiffness, held = _STIFFNESS / np.where(gives > 0, gives, np.inf), slack < 0
    for _ in range(_MOST_SPRING_STEPS):
        forces = limits[held].T * stiffness[held]
        step = cholesky(gram + forces @ limits[held], precisions).solve(pull - forces @ slack[held])
        if np.array_equal(held, held := slack + limits @ step < 0):
            break
    return step, float(step @ (gram @ step + precisions * step)) / 2


def flat_precisions(gram: Array | Sparse, design: Design) -> Array:
    free = ~design.penalized
    return np.asarray(FLAT * (gram.diagonal()[free].max(initial=0) or 1.0) * free)


def cholesky(gram: Array | Sparse, precisions: Array) -> Root:
    """The factor of gram + diag(precisions), raised a little if rounding requires it."""
    diagonal, size = gram.diagonal() + precisions, len(precisions)
    if not isinstance(gram, np.ndarray):
        storage, entries = Storage.like(abs(gram) + abs(gram.T)), gram.tocoo()
        system = storage.zeros()
        system[storage.places(*entries.coords)] = entries.data
    else:
        storage, system = Storage(size), np.array(gram.T, order="C")
    lift = np.abs(diagonal) + 1e-300
    for share in (0.0, 1e-12, 1e-8, 1e-4) if size else ():
        system[storage.diagonal] = diagonal + share * lift
        if root := storage.root(system):
            return root
    return Root(np.diag(np.sqrt(lift)))
