"""Random changes to a program that mimic other samples, and the bias of smoothing.

The data's part gives the objective's gradient the variance that it has from sample to sample. The
ridges' part moves their centres by a draw from the prior that they stand for. In least squares
without constraints, the two together give draws from the Bayesian posterior.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import linalg

from shapedsl.diagnostics import DataError, Diagnostic
from shapedsl.functionals.rows import Combination
from shapedsl.inference.rows import FittedRows, design, runs
from shapedsl.lowering.assembly import Assembled, Assembler
from shapedsl.lowering.statement import LossTerm
from shapedsl.model.forms import Variable
from shapedsl.model.formulas import Array
from shapedsl.program.cone_program import ConeProgram, LossBlock
from shapedsl.program.matrix import totals
from shapedsl.records import codes

_MOST_WEIGHT_VARIANCE = 4.0
_TINY = 1e-30
# Their covariance is one dense matrix.
_MOST_COEFFICIENTS = 8000


@dataclass(frozen=True, eq=False)
class NoiseSource:
    """How one output's rows vary: a row's slope has variance dispersion · curvature / weight.

    That is mimicked by a "tilt" of the objective, by random "weights", or by random "targets".
    `freedom` is the degrees of freedom of the dispersion, infinite where its error is ignored.
    """

    observed: FittedRows
    kind: Literal["tilt", "weights", "targets"]
    dispersion: float
    freedom: float
    inflation: float

    @property
    def loss(self) -> LossTerm:
        """What `perturbed` takes, once it is assembled."""
        return self.observed.merged[0] if self.kind == "weights" else self.observed.loss

    def perturbed(
        self, block: LossBlock, scale: float, rng: np.random.Generator, row_seed: int
    ) -> LossBlock:
        own = self.observed
        if self.kind == "weights":
            # The outputs of one table share a seed, and so each row's weight.
            variance = min(self.inflation, _MOST_WEIGHT_VARIANCE)
            factors = np.random.default_rng(row_seed).gamma(1 / variance, variance, own.length)
            weights = own.loss.weights * np.maximum(factors[own.places], 1e-6)
            return replace(block, weights=totals(own.merged[1], weights, len(block.weights)))
        trials = block.weights / max(self.dispersion * scale**2, _TINY)
        if block.function.link == "logit":
            hits, misses = rng.gamma(trials * [block.targets, 1 - block.targets])
            total = np.maximum(hits + misses, _TINY)
            weights = block.weights * np.maximum(total / trials, 1e-6)
            return replace(block, targets=hits / total, weights=weights)
        # The variance meanᵖ is estimated as target · meanᵖ⁻¹, and the curvature is mean²⁻ᵖ.
        unit = np.exp(own.values) / own.curvatures() / trials
        targets = rng.gamma(block.targets / unit, unit)
        return replace(block, targets=np.maximum(targets, 1e-6 * block.targets))


@dataclass(frozen=True, eq=False)
class Noise:
    """A fit's noise. `sources` go with a program's first losses, and `priors` with its ridges.

    A prior is the deviation of each coordinate, and `root` turns normal numbers into a tilt.
    """

    sources: tuple[NoiseSource, ...]
    priors: tuple[float, ...]
    root: Array
    freedom: float

    def perturbed(self, program: ConeProgram, seed: Sequence[int]) -> ConeProgram:
        rng, losses = np.random.default_rng(seed), list(program.losses)
        # An estimated noise level is itself uncertain, which makes Student's t of the normal.
        is_known = np.isinf(self.freedom)
        scale = 1.0 if is_known else float(np.sqrt(self.freedom / rng.chisquare(self.freedom)))
        linear = program.linear.copy()
        linear[: len(self.root)] += scale * self.root @ rng.standard_normal(self.root.shape[1])
        row_seeds = {source.observed.table: int(rng.integers(2**63)) for source in self.sources}
        for i, source in enumerate(self.sources):
            own_scale = scale if np.isfinite(source.freedom) else 1.0
            row_seed = row_seeds[source.observed.table]
            losses[i] = source.perturbed(losses[i], own_scale, rng, row_seed)
        for i, deviation in enumerate(self.priors, len(losses) - len(self.priors)):
            centre = scale * deviation * rng.standard_normal(len(losses[i].targets))
            losses[i] = replace(losses[i], targets=centre)
        return replace(program, linear=linear, losses=tuple(losses))


def measure(observed: Sequence[FittedRows], assembler: Assembler, fitted: Assembled) -> Noise:
    """The noise of the fit that `fitted` was solved for."""
    ridges, width = fitted.statement.ridges, _lasting_width(fitted)
    if width > _MOST_COEFFICIENTS:
        message = f"intervals take {_MOST_COEFFICIENTS:,} coefficients, and this fit has {width:,}"
        advice = "solve the groups in batches, or let them share a curve and add `random(group)`"
        raise DataError(Diagnostic(codes.NO_INTERVALS, message, suggestion=advice))
    grams = [_gram(assembler, own, width) for own in observed]
    hessian = sum(grams, np.zeros((width, width)))
    for block in fitted.program.losses[len(fitted.statement.losses) :]:
        rows = block.design.dense()[:, :width]
        hessian += 2 * rows.T @ (rows * block.weights[:, None])
    inverse = _inverse(hessian)
    sources = [
        _source(own, float(np.sum(inverse * gram)))
        for own, gram in zip(observed, grams, strict=True)
    ]
    tilts = [source for source in sources if source.kind == "tilt"]
    return Noise(
        tuple(source for source in sources if source.kind != "tilt"),
        tuple(_prior(sources, combination, ridge) for combination, ridge in ridges.items()),
        _root(_tilt_covariance(assembler, tilts, inverse)),
        min(source.freedom for source in sources),
    )


def _lasting_width(fitted: Assembled) -> int:
    """The functions' and variables' columns come first, and are the same in every program."""
    variables = (run for slot, run in fitted.slots.items() if isinstance(slot, Variable))
    return max((run.stop for run in (*fitted.members.values(), *variables)), default=0)


def _gram(assembler: Assembler, own: FittedRows, width: int) -> Array:
    gram, weights = np.zeros((width, width)), own.loss.weights * own.curvatures()
    for run in runs(own.length):
        chosen, rows = design(assembler, own, run, width)
        gram += rows.T @ (rows * weights[chosen, None])
    return gram


def _source(own: FittedRows, used: float) -> NoiseSource:
    """`used` is the degrees of freedom that the fit spends on this output."""
    loss, slopes, curvatures = own.loss, own.slopes(), own.curvatures()
    left = own.count - used
    inflation = own.count / max(left, 1.0)
    is_binary = loss.function.link == "logit" and bool(np.isin(loss.targets, (0, 1)).all())
    sandwich = own.share * float(np.sum((loss.weights * slopes) ** 2) / (loss.weights @ curvatures))
    pearson = float(loss.weights @ (slopes**2 / curvatures)) / max(left, 1.0)
    if is_binary:
        return NoiseSource(own, "weights", sandwich * inflation, np.inf, inflation)
    counts = own.written * loss.targets
    if loss.function.is_of_counts and np.abs(counts - np.round(counts)).max() < 0.02:
        # Counts vary at least as their distribution says, however well few rows are fitted.
        return NoiseSource(own, "targets", max(pearson, 1 / own.written.sum()), np.inf, inflation)
    if left < 1:
        message = (
            f"the fit of `{loss.origin.label}` spends {used:.1f} degrees of freedom on "
            f"{own.count:,.0f} rows, which leaves none to measure the noise with"
        )
        advice = "intervals need more rows, or a larger ridge"
        raise DataError(Diagnostic(codes.NO_INTERVALS, message, loss.origin.span, advice))
    if loss.function.is_quadratic:
        return NoiseSource(own, "tilt", sandwich * inflation, left, inflation)
    if not (loss.function.is_likelihood and loss.function.link):
        return NoiseSource(own, "weights", sandwich * inflation, np.inf, inflation)
    return NoiseSource(own, "targets", pearson, left, inflation)


def _prior(sources: Sequence[NoiseSource], combination: Combination, ridge: float) -> float:
    """With the objective over the dispersion as minus the log posterior."""
    members = {member for member, _ in combination}
    dispersions = [
        source.dispersion
        for source in sources
        if any(term.member in members for term in source.observed.loss.values.terms)
    ]
    return float(np.sqrt(np.mean(dispersions) / (2 * ridge))) if dispersions else 0.0


def _tilt_covariance(assembler: Assembler, sources: Sequence[NoiseSource], inverse: Array) -> Array:
    """Of the squared losses' gradient: each row's own residual, plus what fitting took from it."""
    width = len(inverse)
    covariance = np.zeros((width, width))
    for table in dict.fromkeys(source.observed.table for source in sources):
        alike = [source for source in sources if source.observed.table == table]
        pulls = [source.observed.loss.weights * source.observed.slopes() for source in alike]
        first = alike[0].observed
        for run in runs(first.length):
            gradients = np.zeros((len(run), width))
            for source, pull in zip(alike, pulls, strict=True):
                own = source.observed
                chosen, rows = design(assembler, own, run, width)
                gradients[own.places[chosen] - run.start] += rows * pull[chosen, None]
                weights = 2 * own.loss.weights[chosen]
                leverages = own.share * weights * np.sum(rows @ inverse * rows, axis=1)
                hidden = source.dispersion * weights * np.clip(leverages, 0, 1)
                covariance += rows.T @ (rows * hidden[:, None])
            covariance += first.share * gradients.T @ gradients
    return covariance


def _inverse(matrix: Array) -> Array:
    sizes = _sizes(matrix)
    return np.asarray(linalg.pinvh(matrix / np.outer(sizes, sizes), 1e-12) / np.outer(sizes, sizes))


def _root(covariance: Array) -> Array:
    """The symmetric root, which does not hang on the signs that eigenvectors happen to have.

    A tilt along a direction that no loss sees would make the program unbounded.
    """
    sizes = _sizes(covariance)
    values, vectors = np.linalg.eigh(covariance / np.outer(sizes, sizes))
    roots = np.sqrt(np.where(values > 1e-12, values, 0))
    return np.asarray(sizes[:, None] * (vectors * roots) @ vectors.T)


def _sizes(matrix: Array) -> Array:
    return np.sqrt(np.where(np.diag(matrix) > 0, np.diag(matrix), 1))
