"""The constrained fit of a surrogate, by damped Newton steps projected on its limits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from shapedsl.model.formulas import Array
from shapedsl.parallel import Deadline
from shapedsl.program.least_distance import shortest_step
from shapedsl.selection.designs import Design
from shapedsl.selection.observations import Observed, Working

# What a free column is penalized by, beside the largest curvature: enough to settle redundancy.
FLAT = 1e-9
_MOST_STEPS = 30
_SETTLED = 1e-4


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

    def first_step(self, working: Sequence[Working]) -> Array:
        """The fit under least squares that stand for the losses, which is a start for `solve`."""
        pulls = [-own.weights * own.targets for own in working]
        return self._towards(np.zeros(self.design.size), pulls, [own.weights for own in working])[0]

    def solve(self, start: Array | None, deadline: Deadline) -> Array:
        x = np.zeros(self.design.size) if start is None else start
        # A start of zero may break the limits, so it sets no standard for the first step.
        height = np.inf if start is None and self.slack.min(initial=0) < 0 else self.objective(x)
        for _ in range(_MOST_STEPS):
            step, decrease = self._step(x)
            length = 1.0
            while not (lower := self.objective(x + length * step)) <= height and length > 1e-6:
                length /= 3
            if not lower <= height:
                break
            x, height = x + length * step, lower
            if decrease <= _SETTLED * abs(height) or deadline.has_passed:
                break
        return x

    def _step(self, x: Array) -> tuple[Array, float]:
        pulls, weights = [], []
        for observed, values in zip(self.observed, self.rows(x), strict=True):
            slopes, curvatures = observed.derivatives(values)
            pulls.append(observed.on_cells(slopes))
            weights.append(observed.on_cells(curvatures))
        return self._towards(x, pulls, weights)

    def _towards(self, x: Array, pulls: list[Array], weights: list[Array]) -> tuple[Array, float]:
        """The step that these slopes and curvatures ask for, and the decrease that it promises."""
        limits = np.vstack([np.zeros((0, len(x))), *self.design.limits])
        gram = self.design.gram(weights)
        root = cholesky(gram, self.precisions + flat_precisions(gram, self.design))
        step = -whitened(root, self.design.combine(pulls) + self.precisions * x)
        slack = self.slack + limits @ (x + whitened(root, step, back=True))
        if slack.min(initial=0) < 0 and (found := shortest_step(whitened(root, limits.T).T, slack)):
            step = step + found[0]
        return whitened(root, step, back=True), float(step @ step) / 2


def flat_precisions(gram: Array, design: Design) -> Array:
    free = ~design.penalized
    return np.asarray(FLAT * (np.diag(gram)[free].max(initial=0) or 1.0) * free)


def cholesky(gram: Array, precisions: Array) -> Array:
    """The lower factor of gram + diag(precisions), raised a little if rounding requires it."""
    diagonal = gram.diagonal() + precisions
    lift = np.abs(diagonal) + 1e-300
    for share in (0.0, 1e-12, 1e-8, 1e-4) if len(gram) else ():
        system = np.array(gram, order="F")
        np.fill_diagonal(system, diagonal + share * lift)
        root, failure = linalg.lapack.dpotrf(system, lower=True, overwrite_a=True)
        if not failure:
            return np.asarray(root)
    return np.diag(np.sqrt(lift))


def whitened(root: Array, right: Array, back: bool = False) -> Array:
    """root⁻¹ · right, or with `back` the same for the root's transpose."""
    if not right.size:
        return right
    return np.asarray(
        linalg.solve_triangular(root, right, lower=True, trans=int(back), check_finite=False)
    )
