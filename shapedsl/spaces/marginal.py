"""The marginal likelihood of a prior on coordinates that many candidates share.

A score is minus twice its logarithm, up to a constant. For least squares without constraints it is
REML. Constraints raise it by what the fit gives up to meet them.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapedsl.model.formulas import Array
from shapedsl.program.least_distance import shortest_step

# Precisions fall by half decades to this share of the information, which nearly interpolates.
_FAINTEST = 1e-10
# With less of its information left, other unknowns stand in for a free column.
_UNSEEN = 1e-7
# A rough part of up to so many times the response's spread is no surprise.
_AMPLE = 3.0
# The degrees of freedom that a chosen precision leaves to measure the noise with: a little over 1.
_SPARED = 1.05
# Constraints that cost more than this in score may call for another precision.
_FORCEFUL = 6.0
# Under a link, a free column moves the fit by at most so many spreads. It would run off on
# separable classes.
_WIDEST_LINKED = 10.0


@dataclass(frozen=True, eq=False)
class Quadratic:
    """About twice the loss, as squares − 2·pulls·c + cᵀ·grams·c in one function's coordinates c.

    The other unknowns are integrated out. Each of the `grams` is for one member, or else a single
    one is for all, with `mixing` the root of their coupling. `plain` is one member's, on average,
    before that integration. The constraints are slack + limits·c ≥ 0, at a few points.
    `information` is what the squares would be if every row were off by the response's spread.
    Under a link whose noise is unknown, `informative` counts the rows that can show it.
    """

    grams: Array
    pulls: Array
    squares: float
    count: int
    plain: Array
    mixing: Array
    limits: Array
    slack: Array
    information: float
    least_squares: float
    is_dispersed: bool
    informative: int | None
    most_dispersion: float = np.inf

    def widened(self, columns: Array, is_coupled: bool = True) -> Array:
        """One member's columns, for all the members that one Gram matrix is for."""
        if (count := len(self.mixing)) == 1:
            return columns
        return np.asarray(np.kron(self.mixing if is_coupled else np.eye(count), columns), float)

    def scores(self, squares: Array | float, count: float) -> tuple[Array, Array]:
        """With the best dispersion, and that. Counts may be overdispersed, but never under."""
        least = 0.0 if self.is_dispersed or self.informative else 1.0
        squares = np.maximum(squares, self.least_squares)
        dispersions = np.clip(squares / max(count, 1), least, self.most_dispersion)
        return count * np.log(dispersions) + squares / dispersions, dispersions

    def unexplained(self) -> tuple[float, float]:
        """The squares that are left with no prior at all, and their degrees of freedom."""
        size = self.grams.shape[-1]
        ridge = 1e-6 * self.mass / size
        inverses = np.linalg.inv(self.grams + ridge * np.eye(size))
        explained = np.sum(self.pulls[:, None] @ inverses @ self.pulls[..., None])
        used = self.pulls.size - ridge * np.trace(inverses, axis1=1, axis2=2).sum()
        return max(float(self.squares - explained), self.least_squares), float(self.count - used)

    def size_of(self, factor: Array, free: Array) -> float:
        """The mean variance that a factor adds to some free columns, between the outermost rows."""
        read = np.flatnonzero(self.plain.diagonal())
        if len(read) and np.ptp(read) + 1 < len(factor):
            factor, free = (own[read[0] : read[-1] + 1] for own in (factor, free))
            factor = factor - free @ np.linalg.lstsq(free, factor)[0]
        return float(np.sum(factor**2)) / len(factor)

    def widest(self, column: Array) -> float:
        """The most variance that a column's coefficient should be given."""
        if self.is_dispersed:
            return np.inf
        return _WIDEST_LINKED**2 * self.information / self.mass / self.variance(column)

    @cached_property
    def mass(self) -> float:
        """The rows' weight. Where they read only differences, what they see of a ramp of size 1."""
        ramp = np.linspace(-1, 1, len(self.plain))
        return max(float(self.plain.sum()), float(ramp @ self.plain @ ramp)) or 1.0

    def means(self, columns: Array) -> Array:
        """Those of the columns' functions over the weighted rows."""
        return np.asarray(self._shares @ columns)

    def variance(self, column: Array) -> float:
        """That of a column's function over the weighted rows; where it has none, one."""
        if column.min() == column.max():
            return 1.0
        centred = column - self.means(column)
        variance = float(centred @ self.plain @ centred) / self.mass
        return variance if variance > 1e-24 else 1.0

    @cached_property
    def multiples(self) -> Array | None:
        """Where the `grams` are multiples of the first, as those of quantiles are, the factors."""
        traces = self.grams.trace(axis1=1, axis2=2)
        if len(traces) == 1 or not traces.all():
            return None
        factors = traces / traces[0]
        are_alike = np.allclose(self.grams, factors[:, None, None] * self.grams[0], 1e-12, 0)
        return factors if are_alike else None

    @cached_property
    def _shares(self) -> Array:
        return np.asarray(self.plain.sum(axis=0) / self.mass)


class Marginal:
    """The evidence for coordinates free·b + factor·w, with b flat and w of one `precision`.

    The first free column is the constant. Unless the precision is given, the `score` is that of all
    precisions together, and the `precision` is their geometric posterior mean.
    """

    def __init__(
        self, quadratic: Quadratic, free: Array, factor: Array, precision: float | None
    ) -> None:
        self._quadratic, self._free, self._rank = quadratic, free, factor.shape[1]
        grams, mass = quadratic.grams, quadratic.mass
        size = quadratic.size_of(factor, free)
        # The free columns are centred and scaled over the rows, where they may be nearly parallel.
        standard = np.diag([(mass * quadratic.variance(own)) ** -0.5 for own in free.T])
        standard[0, 1:] = -quadratic.means(free[:, 1:]) * standard.diagonal()[1:]
        standard = quadratic.widened(standard, is_coupled=False)
        free, factor = quadratic.widened(free), quadratic.widened(factor)
        heights, turn = np.linalg.eigh((free @ standard).T @ grams @ (free @ standard))
        is_seen, heights = heights > _UNSEEN, np.maximum(heights, _UNSEEN)
        self._unmixing = standard @ turn / np.sqrt(heights)[:, None]
        self._level = (free @ standard) @ turn / np.sqrt(heights)[:, None]
        self._lean = self._level.mT @ grams @ factor * is_seen[..., None]
        rest = factor - self._level @ self._lean
        if quadratic.multiples is None:
            curvatures, self._turn = np.linalg.eigh(rest.mT @ grams @ rest)
        else:
            curvatures, self._turn = np.linalg.eigh(rest[:1].mT @ grams[0] @ rest[:1])
            curvatures = quadratic.multiples[:, None] * curvatures
        self._curvatures, self._rest = np.maximum(curvatures, 0), rest @ self._turn
        pulls = quadratic.pulls[:, None]
        self._pull = (pulls @ self._rest)[:, 0]
        self._level_pull = (pulls @ self._level)[:, 0] * is_seen
        self._squares = quadratic.squares - float(np.sum(self._level_pull**2))
        self._count = quadratic.count - int(is_seen.sum())
        # A free column costs what it would under a prior that is worth one row.
        volume = float(np.log1p(heights * quadratic.count).sum())

        # The data see only part of the factor, or none, if they lie in a few tight clusters.
        seen = float(self._curvatures.sum()) / (len(grams) * len(quadratic.mixing))
        stiffest = max(seen, mass * size) or 1.0
        halves = np.arange(3, 2 * np.log10(_FAINTEST * max(seen / stiffest, _FAINTEST)), -1)
        self._grid = stiffest * 10 ** (halves / 2)
        if precision is not None:
            self._grid = np.array([max(precision, self._grid[-1])])
        elif self._count < 2 and quadratic.is_dispersed:
            self._grid = self._grid[:1]  # Noise cannot be told from signal.
        elif quadratic.informative is not None:
            # Zeros are met ever more closely for nothing, which would pass for a lack of noise.
            self._grid = self._using((quadratic.informative - 2) / 2)
        scores, dispersions = self._plain(self._grid)
        if precision is None:
            # Curves far larger than the response are unlikely, even where no row would see them.
            ratios = size * mass / self._grid * dispersions / quadratic.information
            scores += np.log1p(ratios / _AMPLE**2)
        weights = np.exp((scores.min() - scores) / 2)
        self.precision = float(np.exp(weights @ np.log(self._grid) / weights.sum()))
        self.score = float(scores.min() - 2 * np.log(weights.sum())) + volume
        if quadratic.is_dispersed:
            # Among few rows, a curve through them all is as likely as one that leaves them noise.
            self.precision = max(self.precision, float(self._using(self._count - _SPARED)[-1]))
        self._moved: Array | None = None

    def constrain(self) -> None:
        """Take the constraints into the score. If they cost much, the precision gives way."""
        shift, self._moved = self._shift(self.precision)
        for step in (10**-0.5, 10**0.5):
            while shift > _FORCEFUL and self._grid[-1] < self.precision * step < self._grid[0]:
                rise = float(np.diff(self._plain(self.precision * np.array([1, step]))[0])[0])
                other, moved = self._shift(self.precision * step)
                if rise + other >= shift - 1:
                    break
                self.score, self.precision = self.score + rise, self.precision * step
                shift, self._moved = other, moved
        self.score += shift

    @property
    def mode(self) -> Array:
        """The constrained fit's coordinates, with a row for each member."""
        assert self._moved is not None
        found = self._root(self.precision) @ self._moved[..., None]
        return np.asarray(found.reshape(-1, len(self._free)))

    @cached_property
    def settled(self) -> Array:
        """For each column of the factor, the share of its variance that the data remove."""
        shares = self._curvatures / (self._curvatures + self.precision)
        found = (self._turn**2 @ shares[..., None]).reshape(-1, self._rank or 1)
        return np.asarray(found.mean(axis=0) if self._rank else np.zeros(0))

    def moments(self, column: int) -> tuple[float, float]:
        """A free coefficient's squared mean and variance over the dispersion, for a mean member."""
        assert self._moved is not None
        count, quadratic = self._level.shape[-1], self._quadratic
        rough = (
            self._turn @ (self._moved[:, count:] / np.sqrt(self._totals(self.precision)))[..., None]
        )
        means = (self._unmixing @ (self._moved[:, :count, None] - self._lean @ rough))[..., 0]
        dispersion = self._scores(self.precision, self._moved)[1]
        own = self._free[:, column]
        # Where other unknowns stand in for the column, it has no variance of its own.
        variances = np.minimum(
            np.sum(self._unmixing**2, axis=-1),
            10 / (quadratic.mass * quadratic.variance(own)),
        )
        places = np.s_[:, column :: self._free.shape[1]]
        return float(np.mean(means[places] ** 2)) / dispersion, float(variances[places].mean())

    def _using(self, freedom: float) -> Array:
        """The precisions that spend no more than this. There is always the stiffest."""
        shares = self._curvatures.ravel() / (self._curvatures.ravel() + self._grid[:, None])
        return np.asarray(self._grid[: max(np.count_nonzero(shares.sum(axis=1) <= freedom), 1)])

    def _totals(self, precision: float) -> Array:
        return np.asarray(self._curvatures + precision)

    def _plain(self, precisions: Array) -> tuple[Array, Array]:
        """The scores without the constraints, and the dispersions."""
        totals = self._curvatures.ravel() + precisions[:, None]
        squares = self._squares - (self._pull.ravel() ** 2 / totals).sum(axis=1)
        scores, dispersions = self._quadratic.scores(squares, self._count)
        return scores + np.log(totals / precisions[:, None]).sum(axis=1), dispersions

    def _root(self, precision: float) -> Array:
        """From unknowns in which the posterior is white to the coordinates."""
        rest = self._rest / np.sqrt(self._totals(precision))[:, None]
        return np.concatenate([self._level, rest], axis=-1)

    def _best(self, precision: float) -> Array:
        return np.concatenate([self._level_pull, self._pull / np.sqrt(self._totals(precision))], 1)

    def _scores(self, precision: float, white: Array) -> tuple[float, float]:
        best = self._best(precision)
        squares = self._quadratic.squares - np.sum(best**2) + np.sum((white - best) ** 2)
        score, dispersion = self._quadratic.scores(squares, self._count)
        return float(score), float(dispersion)

    def _shift(self, precision: float) -> tuple[float, Array]:
        """What the constraints add to the score, and the fit under them. A conflict adds 0."""
        quadratic, best = self._quadratic, self._best(precision)
        if not len(quadratic.slack):
            return 0.0, best
        limits = quadratic.limits.reshape(len(quadratic.slack), len(best), -1).swapaxes(0, 1)
        rows = np.concatenate(limits @ self._root(precision), axis=1)
        found = shortest_step(rows, quadratic.slack + rows @ best.ravel())
        if found is None or not len(found[1]):
            return 0.0, best
        least = quadratic.squares - np.vdot(best, best)
        scores = quadratic.scores(np.array([least, least + found.z @ found.z]), self._count)[0]
        return float(scores[1] - scores[0]), best + found.z.reshape(best.shape)
