"""Bounds on a new observation: its own noise, and the uncertainty of its mean."""

import numpy as np
from scipy import special

from shapedsl.functionals.sites import Points
from shapedsl.inference.noise import Noise, are_counts, is_binary
from shapedsl.model.formulas import Array
from shapedsl.model.losses import Kinked, Smooth

# The Jarque–Bera statistic beyond which residuals are not normal, at the 1% level.
_NOT_NORMAL = 9.2
_WIDEST = 5.0


def observation_bounds(
    noise: Noise, points: Points, values: Array, errors: Array, level: float, freedom: float
) -> Array:
    """As (2, points), in the response's units. `values` and their `errors` are before any link."""
    rows, tails = noise.rows, np.array([[1 - level], [1 + level]]) / 2
    if rows.loss.has_scale:
        sizes = np.hypot(rows.loss.parameter, errors)
        return np.asarray(values + special.stdtrit(freedom, tails) * sizes)
    weights = np.ones(points.count) if is_binary(rows) else points.evaluate(rows.output.weight)
    weights = np.where(weights > 0, weights, np.nan)
    variances = noise.dispersions(points, values, weights)
    if not rows.loss.link:
        variances = variances / (1 if isinstance(rows.loss, Kinked) else 2)
        return values + _misses(noise, np.sqrt(variances), errors, tails, freedom)
    assert isinstance(rows.loss, Smooth)
    # An estimated dispersion widens the bounds as it does Student's.
    tails = special.ndtr(special.stdtrit(noise.freedom, tails))
    squares = np.minimum(errors, _WIDEST) ** 2
    if rows.loss.link == "logit":
        return _of_shares(values, squares, variances, weights, tails, are_counts(rows))
    means = np.exp(values + squares / 2)
    own = variances * means**2 / rows.loss.expected_curvature(np.log(means), means)
    total = own + means**2 * np.expm1(squares)
    if are_counts(rows):
        return np.asarray(_of_counts(means * weights, total * weights**2, tails) / weights)
    return _of_amounts(means, total, _chance_of_zero(noise, means, own), tails)


def _misses(noise: Noise, sizes: Array, errors: Array, tails: Array, freedom: float) -> Array:
    """From the residuals' own quantiles, if they are many enough and plainly not normal."""
    assert noise.errors is not None
    count, middle, spread = len(noise.errors), noise.errors.mean(), noise.errors.std() or 1.0
    standard, is_robust = (noise.errors - middle) / spread, isinstance(noise.rows.loss, Kinked)
    statistic = count / 6 * (np.mean(standard**3) ** 2 + (np.mean(standard**4) - 3) ** 2 / 4)
    if statistic > _NOT_NORMAL and (count + 1) * tails[0, 0] >= 1:
        quantiles = np.quantile(noise.errors, tails, method="weibull")
    else:
        quantiles = special.stdtrit(noise.freedom, tails)
        quantiles = middle + spread * quantiles if is_robust else quantiles
    centre = np.median(noise.errors) if is_robust else 0.0
    reaches = np.hypot((quantiles - centre) * sizes, special.stdtrit(freedom, tails) * errors)
    return np.asarray(centre * sizes + np.array([[-1], [1]]) * reaches)


def _of_counts(means: Array, variances: Array, tails: Array) -> Array:
    """The quantiles of the negative binomial with these moments."""
    from scipy.stats import nbinom  # It is slow to import.

    share = np.minimum(means / variances, 1 - 1e-6)
    return np.asarray(nbinom.ppf(tails, means * share / (1 - share), share))


def _chance_of_zero(noise: Noise, means: Array, variances: Array) -> Array:
    """Tweedie's amounts are sums of a Poisson number of gamma ones."""
    power = noise.rows.loss.parameter if noise.rows.loss.name == "tweedie" else 1.0
    if power == 2 or not (noise.rows.targets == 0).any():
        return np.zeros(len(means))
    return np.asarray(np.exp(-(means**2) / variances / (2 - power)))


def _of_amounts(means: Array, variances: Array, zeros: Array, tails: Array) -> Array:
    """The quantiles of zero or a gamma amount, with these moments."""
    positive = means / (1 - zeros)
    spread = np.maximum((variances + means**2) / (1 - zeros) - positive**2, 1e-12 * positive**2)
    shares = np.maximum(tails - zeros, 0) / (1 - zeros)
    return np.asarray(special.gammaincinv(positive**2 / spread, shares) * spread / positive)


def _of_shares(
    logits: Array, squares: Array, dispersions: Array, trials: Array, tails: Array, is_whole: bool
) -> Array:
    """The quantiles of a beta-binomial, or for shares of no count a beta, with their moments."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(21)
    chances = special.expit(logits[:, None] + np.sqrt(squares)[:, None] * nodes)
    mean, square = (np.average(chances**k, 1, weights) for k in (1, 2))
    mean = np.clip(mean, 1e-12, 1 - 1e-12)
    ratio = (dispersions * (mean - square) + square - mean**2) / (mean * (1 - mean))
    if is_whole and np.all(trials == np.round(trials)):
        from scipy.stats import betabinom

        linked = np.clip((ratio * trials - 1) / np.maximum(trials - 1, 1), 1e-7, 0.999)
        size = 1 / linked - 1
        return np.asarray(betabinom.ppf(tails, trials, mean * size, (1 - mean) * size) / trials)
    size = 1 / np.clip(ratio, 1e-12, 0.999) - 1
    return np.asarray(special.betaincinv(mean * size, (1 - mean) * size, tails))
