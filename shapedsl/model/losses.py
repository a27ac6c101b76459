"""The losses. Each is one class with its word, its traits and its mathematics.

To add one, write its class and list it at the end of this file.
"""

from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from shapedsl.model.formulas import OPEN_ABOVE, OPEN_BELOW, Array

Link: TypeAlias = Literal["logit", "log"]
# Which responses a loss cannot take, the rule that they break, and advice.
Misfits: TypeAlias = tuple[NDArray[np.bool_], str, str]

_LARGEST_EXPONENT = 300


class Parameter(NamedTuple):
    """A loss's setting. A message says that `role` must be `rule`."""

    name: str
    example: str
    role: str
    rule: str
    allows: Callable[[float], bool]


class ConicRow(NamedTuple):
    """A row of a conic form: factors · (the value, then each helper unknown) + offset."""

    factors: tuple[float, ...]
    offset: Array | float = 0.0


@dataclass(frozen=True)
class Conic:
    """A conic form: the least, over helper unknowns that keep the rows in their cones, of
    constant + costs · (the value, then each helper) + square².
    """

    costs: tuple[Array | float, ...]
    constant: Array | float = 0.0
    cones: tuple[tuple[Literal["nonneg", "exp"], tuple[ConicRow, ...]], ...] = ()
    square: ConicRow | None = None


class NoConicFormError(Exception):
    """The signal that only Newton's method can take a loss, which its argument names."""


@dataclass(frozen=True)
class Loss(ABC):
    """A convex function of a row's value and its target."""

    parameter: float = 0.0

    # Its word in a model, what an editor shows of it, and its setting.
    name: ClassVar[str]
    about: ClassVar[str] = ""
    setting: ClassVar[Parameter | None] = None
    # What the value is of the response's mean, where it is not in the same units.
    link: ClassVar[Link | None] = None
    # The loss as written is `value` times this, which the rows' weights carry.
    factor: ClassVar[float] = 1.0
    # Whether it reads only target − value, and whether it is the square of that.
    of_residual: ClassVar[bool] = False
    is_quadratic: ClassVar[bool] = False
    # Whether its parameter is the level of the quantile that it fits.
    fits_quantile: ClassVar[bool] = False
    # Whether its curvature is a fair measure of information. If not, it is cross-validated.
    is_likelihood: ClassVar[bool] = True
    # Whether it fixes the size of the noise, and whether weights then count trials or exposure.
    has_unit_dispersion: ClassVar[bool] = False
    is_of_counts: ClassVar[bool] = False
    # Whether the rows cannot show more noise than it allows for, as counts can.
    is_never_overdispersed: ClassVar[bool] = False
    # Whether some responses, such as a count of zero, are fitted best by an infinite value.
    may_diverge: ClassVar[bool] = False
    # Whether a model may leave its parameter out, to be found by `likeliest`.
    may_estimate: ClassVar[bool] = False
    # Whether that parameter is the size of the noise, in the units of the values.
    has_scale: ClassVar[bool] = False

    @abstractmethod
    def value(self, values: Array, targets: Array) -> Array: ...

    @abstractmethod
    def slope(self, values: Array, targets: Array) -> Array:
        """The derivative in the value."""

    @abstractmethod
    def conic(self, targets: Array) -> Conic:
        """Raises `NoConicFormError` where cones cannot express it."""

    @abstractmethod
    def support(self, values: Array, targets: Array, slopes: Array) -> tuple[Array, Array]:
        """Lines under the loss with slopes near these: their heights at the values, and slopes."""

    def cost(self, misses: Array, targets: Array) -> Array:
        """About what the loss rises by when a value is off by so much."""
        zeros = np.zeros(len(misses))
        return (self.value(misses, zeros) + self.value(-misses, zeros)) / 2

    def aim(self, targets: Array, unit: float) -> Array:
        """Values that nearly fit the targets, where values are of size `unit`."""
        return targets

    def in_unit(self, unit: float) -> tuple[float, float, float] | None:
        """(parameter, factor, constant) that give this loss from values divided by the unit.

        None where the values have no unit.
        """
        return None

    def targets_in(self, targets: Array, unit: float) -> Array:
        """What goes with `in_unit`, for a loss that does not read only the residual."""
        return targets

    def likeliest(self, values: Array, targets: Array, weights: Array, ridges: float = 0) -> float:
        """The parameter of greatest likelihood at these values. The weights count rows.

        `ridges` is what those add to the mean loss, which shows how much noise the fit took up.
        """
        return self.parameter

    def open_sides(self, targets: Array) -> Array:
        """1 where a value cannot be too high, and −1 where it cannot be too low."""
        is_certain = (targets == 1) & (self.link == "logit")
        return np.asarray(1.0 * is_certain - (targets == 0) * bool(self.link))

    def counts_rows(self, weights: Array) -> bool:
        """Whether these weights say how many rows each stands for, as in a life table."""
        return self.is_never_overdispersed and not np.any(weights % 1)

    def misfits(self, responses: Array) -> Misfits | None:
        """The responses outside the loss's range. None where it takes any."""
        return None

    def smoothed(self, values: Array, targets: Array, size: float) -> Array:
        """The loss made smooth and finite, as Newton's method needs, for residuals of this size."""
        return self.value(values, targets)

    @abstractmethod
    def smoothed_derivatives(
        self, values: Array, targets: Array, size: float
    ) -> tuple[Array, Array]:
        """The slopes of `smoothed`, and curvatures that never quite vanish."""

    def held_out(self, values: Array, targets: Array, size: float = 0.0) -> Array:
        """The loss of rows that a fit has not seen. Given the residuals' size, it is smoothed."""
        return self.smoothed(values, targets, size) if size else self.value(values, targets)


class Kinked(Loss):
    """A robust loss: the largest, over y in [low, high], of y·residual − softness·y²/2."""

    of_residual, is_likelihood = True, False
    softness: ClassVar[float]

    @property
    @abstractmethod
    def limits(self) -> tuple[float, float]: ...

    def support(self, values: Array, targets: Array, slopes: Array) -> tuple[Array, Array]:
        y = np.clip(-slopes, *self.limits)
        return y * (targets - values - self.softness / 2 * y), -y


class Pinball(Kinked):
    """The check loss of quantile regression."""

    name, about = "pinball", "max(τr, (τ − 1)r), which fits the quantile τ."
    setting: ClassVar[Parameter | None] = Parameter(
        "tau", "0.5", "a quantile level", "strictly between 0 and 1", lambda t: 0 < t < 1
    )
    softness, fits_quantile = 0.0, True
    # The corner is rounded over this share of the residuals' size.
    _CORNER = 0.08

    @property
    def limits(self) -> tuple[float, float]:
        return self.parameter - 1, self.parameter

    def value(self, values: Array, targets: Array) -> Array:
        residuals = targets - values
        return np.maximum(self.parameter * residuals, (self.parameter - 1) * residuals)

    def slope(self, values: Array, targets: Array) -> Array:
        return np.asarray((targets < values) - self.parameter)

    def conic(self, targets: Array) -> Conic:
        return Conic(
            (-self.parameter, 1.0),
            self.parameter * targets,
            (("nonneg", (ConicRow((-1, 1), targets),)), ("nonneg", (ConicRow((0, 1)),))),
        )

    def in_unit(self, unit: float) -> tuple[float, float, float]:
        return self.parameter, unit, 0.0

    def smoothed(self, values: Array, targets: Array, size: float) -> Array:
        corner, misses = self._CORNER * size, targets - values
        return np.asarray(self.parameter * misses + corner * np.logaddexp(0, -misses / corner))

    def smoothed_derivatives(
        self, values: Array, targets: Array, size: float
    ) -> tuple[Array, Array]:
        corner, misses = self._CORNER * size, targets - values
        above, least = _special().expit(-misses / corner), 0.05 / (np.abs(misses) + corner)
        return above - self.parameter, np.maximum(above * (1 - above) / corner, least)


@dataclass(frozen=True)
class Absolute(Pinball):
    """Twice the pinball loss at the median."""

    parameter: float = 0.5
    name, about, setting = "absolute", "|r|, which fits the median.", None
    factor, fits_quantile = 2.0, False


class Huber(Kinked):
    """A square near zero, and straight beyond a threshold."""

    name, about = "huber", "r²/2 up to d, and linear beyond."
    setting = Parameter("d", "1.5", "Huber's threshold", "positive", lambda d: d > 0)
    softness = 1.0

    @property
    def limits(self) -> tuple[float, float]:
        return -self.parameter, self.parameter

    def value(self, values: Array, targets: Array) -> Array:
        sizes = np.abs(targets - values)
        clipped = np.minimum(sizes, self.parameter)
        return np.asarray(clipped * (sizes - clipped / 2))

    def slope(self, values: Array, targets: Array) -> Array:
        return np.clip(values - targets, *self.limits)

    def conic(self, targets: Array) -> Conic:
        """The least, over u, of u²/2 + δ·|residual − u|."""
        delta = self.parameter
        return Conic(
            (-delta, -delta, 2 * delta),
            delta * targets,
            (("nonneg", (ConicRow((-1, -1, 1), targets),)), ("nonneg", (ConicRow((0, 0, 1)),))),
            ConicRow((0, 0.5**0.5, 0)),
        )

    def in_unit(self, unit: float) -> tuple[float, float, float]:
        return self.parameter / unit, unit**2, 0.0

    def smoothed_derivatives(
        self, values: Array, targets: Array, size: float
    ) -> tuple[Array, Array]:
        sizes = np.maximum(np.abs(targets - values) / self.parameter, 1)
        return self.slope(values, targets), np.where(sizes > 1, 0.3 / sizes, 1.0)


class Smooth(Loss):
    """A loss with a second derivative."""

    # Values at or below this have an infinite loss.
    edge: ClassVar[float] = -np.inf

    @abstractmethod
    def curvature(self, values: Array, targets: Array) -> Array: ...

    def expected_curvature(self, values: Array, targets: Array) -> Array:
        """The curvature, averaged over what each response might have been."""
        return self.curvature(values, _exp(values) if self.link == "log" else targets)

    def smoothed_derivatives(
        self, values: Array, targets: Array, size: float
    ) -> tuple[Array, Array]:
        return self.slope(values, targets), self.curvature(values, targets)

    def support(self, values: Array, targets: Array, slopes: Array) -> tuple[Array, Array]:
        """Tangents, one short Newton step from the values towards those slopes."""
        curvature = np.maximum(self.curvature(values, targets), 1e-300)
        reach = np.minimum(1.0, (values - self.edge) / 2)
        step = np.clip((slopes - self.slope(values, targets)) / curvature, -reach, reach)
        slopes = self.slope(values + step, targets)
        return self.value(values + step, targets) - slopes * step, slopes


class Squared(Smooth):
    """The square of the residual."""

    name, about = "squared", "r², with r the response less the prediction. The default."
    of_residual = is_quadratic = True

    def value(self, values: Array, targets: Array) -> Array:
        return np.asarray((targets - values) ** 2)

    def slope(self, values: Array, targets: Array) -> Array:
        return 2 * (values - targets)

    def curvature(self, values: Array, targets: Array) -> Array:
        return np.full(len(values), 2.0)

    def conic(self, targets: Array) -> Conic:
        return Conic((0.0,), square=ConicRow((1,), -targets))

    def in_unit(self, unit: float) -> tuple[float, float, float]:
        return self.parameter, unit**2, 0.0


class _Likelihood(Smooth):
    """Half the unit deviance, with the value as the linear predictor."""

    def cost(self, misses: Array, targets: Array) -> Array:
        return self.curvature(self.aim(targets, 1.0), targets) * misses**2 / 2


class Logistic(_Likelihood):
    """The binomial likelihood of a logit."""

    name, link = "logistic", "logit"
    about = "The prediction is a logit; the response is 0/1, two labels or a proportion."
    has_unit_dispersion = is_of_counts = may_diverge = True

    def misfits(self, responses: Array) -> Misfits:
        advice = "for counts, fit the proportion: `fit hits / trials ~ … weight trials`"
        return (responses < 0) | (responses > 1), "from 0 to 1", advice

    def value(self, values: Array, targets: Array) -> Array:
        both = targets * np.logaddexp(0, -values) + (1 - targets) * np.logaddexp(0, values)
        return np.asarray(both - _entropy(targets))

    def slope(self, values: Array, targets: Array) -> Array:
        return np.asarray(_special().expit(values) - targets)

    def curvature(self, values: Array, targets: Array) -> Array:
        return np.asarray(_special().expit(values) * _special().expit(-values))

    def conic(self, targets: Array) -> Conic:
        """u ≥ log(1 + eᵛ) where e⁻ᵘ ≤ w and eᵛ⁻ᵘ ≤ 1 − w."""
        one = ConicRow((0, 0, 0), 1.0)
        return Conic(
            (-targets, 1.0, 0.0),
            -_entropy(targets),
            (
                ("exp", (ConicRow((0, -1, 0)), one, ConicRow((0, 0, 1)))),
                ("exp", (ConicRow((1, -1, 0)), one, ConicRow((0, 0, -1), 1.0))),
            ),
        )

    def aim(self, targets: Array, unit: float) -> Array:
        return np.asarray(_special().logit(0.1 + 0.8 * targets))


class Tweedie(_Likelihood):
    """The likelihood of a log mean with variance meanᵖ: its slope is e^((2−p)v) − y·e^((1−p)v)."""

    name, link, may_diverge = "tweedie", "log", True
    about = "Half the Tweedie deviance of power p. The prediction is a log mean."
    setting: ClassVar[Parameter | None] = Parameter(
        "p",
        "1.5",
        "Tweedie's power",
        "from 1 to 2, where the loss is convex",
        lambda p: 1 <= p <= 2,
    )

    def misfits(self, responses: Array) -> Misfits:
        if self._power == 2:
            return responses <= 0, "positive", "`tweedie(1.5)` allows zeros"
        return responses < 0, "zero or more", "correct or remove such rows, or choose another loss"

    @property
    def _power(self) -> float:
        return self.parameter

    def _terms(self, targets: Array) -> list[tuple[Array | float, float]]:
        """The slope, as (factor, rate) of each exponential."""
        return [(1.0, 2 - self._power), (-targets, 1 - self._power)]

    def value(self, values: Array, targets: Array) -> Array:
        """Measured from the target, so that large counts do not cancel."""
        up, down = 2 - self._power, 1 - self._power
        misses = values - np.log(np.where(targets > 0, targets, 1))
        deviances = targets**up * (_growth(up, misses) - _growth(down, misses))
        return np.where(targets > 0, deviances, _exp(up * values) / (up or 1))

    def slope(self, values: Array, targets: Array) -> Array:
        return np.asarray(sum(f * _exp(rate * values) for f, rate in self._terms(targets)))

    def curvature(self, values: Array, targets: Array) -> Array:
        return np.asarray(sum(f * rate * _exp(rate * values) for f, rate in self._terms(targets)))

    def conic(self, targets: Array) -> Conic:
        """Each helper is above an exponential, in units of its size near the targets."""
        near, terms = self.aim(targets, 1.0), self._terms(targets)
        curved = [(factor, rate) for factor, rate in terms if rate]
        tilt = sum(factor for factor, rate in terms if not rate)
        zeros, picks = (0.0,) * len(curved), np.eye(len(curved))
        rows = [
            (
                ConicRow((rate, *zeros), -rate * near),
                ConicRow((0, *zeros), 1.0),
                ConicRow((0, *pick)),
            )
            for (_, rate), pick in zip(curved, picks, strict=True)
        ]
        helpers = [factor / rate * np.exp(rate * near) for factor, rate in curved]
        constant = self.value(near, targets) - tilt * near - sum(helpers)
        return Conic((tilt, *helpers), constant, tuple(("exp", r) for r in rows))

    def aim(self, targets: Array, unit: float) -> Array:
        small = float(np.quantile(targets[targets > 0], 0.25)) if targets.any() else 1.0
        return np.log(targets + small / 4)


class Poisson(Tweedie):
    """Tweedie's loss for counts."""

    name, about = "poisson", "Half the Poisson deviance. The prediction is a log mean."
    setting, has_unit_dispersion, is_of_counts = None, True, True
    _power = 1.0


class Events(Poisson):
    """Poisson's loss on the episodes or the cells that stand for a likelihood of another kind."""

    is_never_overdispersed = True

    def aim(self, targets: Array, unit: float) -> Array:
        """Their counts are too small to say anything one by one."""
        return np.full(len(targets), np.log(targets.mean() or 1.0))


class Hazard(Events):
    """The likelihood of a log hazard."""

    name = "hazard"

    def misfits(self, responses: Array) -> Misfits:
        advice = "say which value is the event, as in `hazard(time, status == 2)`"
        return (responses != 0) & (responses != 1), "0 or 1", advice


class LogDensity(Events):
    """The likelihood of a density's logarithm."""

    name = "log density"


class Gamma(Tweedie):
    """Tweedie's loss for positive amounts."""

    name, about = "gamma", "Half the gamma deviance. The prediction is a log mean."
    setting, may_diverge = None, False
    _power = 2.0


@dataclass(frozen=True)
class NegativeBinomial(_Likelihood):
    """The likelihood of a log mean with variance mean + mean²/θ. An estimate of θ starts at 1."""

    parameter: float = 1.0
    name, link = "negbin", "log"
    about = "Half the negative binomial deviance. The prediction is a log mean."
    setting = Parameter("theta", "2", "the negative binomial's theta", "positive", lambda t: t > 0)
    has_unit_dispersion = is_of_counts = may_diverge = may_estimate = True
    # An estimate is kept above the first, and where mean/θ is too small to matter, at the second.
    _LEAST_THETA, _LEAST_EXCESS = 1e-4, 1e-4

    def misfits(self, responses: Array) -> Misfits:
        return Poisson().misfits(responses)

    def aim(self, targets: Array, unit: float) -> Array:
        return Poisson().aim(targets, unit)

    def value(self, values: Array, targets: Array) -> Array:
        """Measured from the target, so that neither large counts nor a large θ cancel."""
        sizes, misses = targets + self.parameter, values - np.log(np.where(targets > 0, targets, 1))
        excess = np.where(targets > 0, targets * _growth(1, misses), _exp(values)) / sizes
        far = np.logaddexp(values, np.log(self.parameter)) - np.log(sizes)
        rises = np.where(np.abs(excess) < 0.5, np.log1p(np.maximum(excess, -0.5)), far)
        return np.asarray(sizes * rises - targets * misses)

    def _shares(self, values: Array) -> tuple[Array, Array]:
        """The mean and θ, each over their sum."""
        logits = values - np.log(self.parameter)
        return _special().expit(logits), _special().expit(-logits)

    def slope(self, values: Array, targets: Array) -> Array:
        of_mean, of_theta = self._shares(values)
        return self.parameter * of_mean - targets * of_theta

    def curvature(self, values: Array, targets: Array) -> Array:
        of_mean, of_theta = self._shares(values)
        return (targets + self.parameter) * of_mean * of_theta

    def conic(self, targets: Array) -> Conic:
        """u ≥ log((eᵛ + θ)/s), with s = y + θ, where eᵛ⁻ᵘ/s ≤ w and θ·e⁻ᵘ/s ≤ 1 − w."""
        sizes, one = targets + self.parameter, ConicRow((0, 0, 0), 1.0)
        of_mean = ConicRow((1, -1, 0), -np.log(sizes))
        of_theta = ConicRow((0, -1, 0), -np.log1p(targets / self.parameter))
        return Conic(
            (-targets, sizes, 0.0),
            -_special().entr(targets),
            (
                ("exp", (of_mean, one, ConicRow((0, 0, 1)))),
                ("exp", (of_theta, one, ConicRow((0, 0, -1), 1.0))),
            ),
        )

    def likeliest(self, values: Array, targets: Array, weights: Array, ridges: float = 0) -> float:
        """Counts that vary no more than Poisson's have no finite best, and get a large θ."""
        from scipy.optimize import brentq

        means, (counts, same) = _exp(values), np.unique(targets, return_inverse=True)
        masses, digamma = np.bincount(same, weights), _special().digamma

        def score(log_theta: float) -> float:
            theta = np.exp(log_theta)
            by_row = (means - targets) / (means + theta) - np.log1p(means / theta)
            return float(masses @ (digamma(counts + theta) - digamma(theta)) + weights @ by_row)

        most = max(float(np.average(targets, weights=weights)), 1.0) / self._LEAST_EXCESS
        low, high = np.log([self._LEAST_THETA, most])
        if score(high) >= 0 or not masses @ counts:
            return most
        return float(np.exp(low if score(low) <= 0 else brentq(score, low, high, xtol=1e-6)))


@dataclass(frozen=True)
class Censored(Smooth):
    """Half the deviance of a normal response in an interval.

    The value is measured from the interval's middle, and the target is its width.
    """

    parameter: float = 1.0
    name, about = "censored", "A normal response that is known only to lie in `[lo, hi]`."
    setting = Parameter(
        "sigma", "0.5", "the noise's standard deviation", "positive", lambda s: s > 0
    )
    has_unit_dispersion = is_never_overdispersed = may_diverge = may_estimate = has_scale = True
    # One estimate moves by at most this factor.
    _REACH = 1e3

    def _terms(self, values: Array, targets: Array) -> tuple[Array, Array, Array]:
        from shapedsl.model.censoring import censoring  # It needs SciPy.

        return censoring(values, targets, self.parameter)

    def value(self, values: Array, targets: Array) -> Array:
        return self._terms(values, targets)[0]

    def slope(self, values: Array, targets: Array) -> Array:
        return self._terms(values, targets)[1] / self.parameter

    def curvature(self, values: Array, targets: Array) -> Array:
        return self._terms(values, targets)[2] / self.parameter**2

    def log_likelihoods(self, values: Array, targets: Array) -> Array:
        from shapedsl.model.censoring import best_log_likelihoods

        return best_log_likelihoods(targets, self.parameter) - self.value(values, targets)

    def conic(self, targets: Array) -> Conic:
        raise NoConicFormError("a response that is an interval")

    def cost(self, misses: Array, targets: Array) -> Array:
        return (misses / self.parameter) ** 2 / 2

    def aim(self, targets: Array, unit: float) -> Array:
        return np.zeros(len(targets))

    def in_unit(self, unit: float) -> tuple[float, float, float]:
        return self.parameter / unit, 1.0, 0.0

    def targets_in(self, targets: Array, unit: float) -> Array:
        return np.where(targets > 0, targets / unit, targets)

    def open_sides(self, targets: Array) -> Array:
        return np.asarray(1.0 * (targets == OPEN_ABOVE) - (targets == OPEN_BELOW))

    def likeliest(self, values: Array, targets: Array, weights: Array, ridges: float = 0) -> float:
        """The ridges count as squares of noise, as they do in the marginal likelihood."""
        from scipy.optimize import minimize_scalar

        def cost(step: float) -> float:
            found = Censored(self.parameter * np.exp(step)).log_likelihoods(values, targets)
            return float(ridges * np.exp(-2 * step) - np.average(found, weights=weights))

        reach = np.log(self._REACH)
        best = minimize_scalar(cost, bounds=(-reach, reach), options={"xatol": 1e-7})
        return float(self.parameter * np.exp(best.x))


class Density(Smooth):
    """Minus the log of the value; the targets are not read."""

    name, edge, is_likelihood, has_unit_dispersion = "density", 0.0, False, True
    # Below this share of the mean density, the smoothed logarithm goes on as a parabola.
    _THIN = 0.02
    # A held-out row where the density is zero counts as this share of its height.
    _THINNEST = 1e-6

    def value(self, values: Array, targets: Array) -> Array:
        return np.where(values > 0, -np.log(np.where(values > 0, values, 1)), np.inf)

    def slope(self, values: Array, targets: Array) -> Array:
        return -1 / values

    def curvature(self, values: Array, targets: Array) -> Array:
        return 1 / values**2

    def conic(self, targets: Array) -> Conic:
        return Conic(
            (0.0, 1.0),
            cones=(("exp", (ConicRow((0, -1)), ConicRow((0, 0), 1.0), ConicRow((1, 0)))),),
        )

    def cost(self, misses: Array, targets: Array) -> Array:
        return np.ones(len(misses))

    def aim(self, targets: Array, unit: float) -> Array:
        return np.full(len(targets), unit)

    def in_unit(self, unit: float) -> tuple[float, float, float]:
        return self.parameter, 1.0, -float(np.log(unit))

    def smoothed(self, values: Array, targets: Array, size: float) -> Array:
        below = np.minimum(values / (self._THIN * size) - 1, 0)
        return np.asarray(below**2 / 2 - below - np.log(np.maximum(values / size, self._THIN)))

    def smoothed_derivatives(
        self, values: Array, targets: Array, size: float
    ) -> tuple[Array, Array]:
        held = np.maximum(values, self._THIN * size)
        return (values - 2 * held) / held**2, 1 / held**2

    def held_out(self, values: Array, targets: Array, size: float = 0.0) -> Array:
        least = -np.inf if size else self._THINNEST * np.abs(values).max()
        return super().held_out(np.maximum(values, least), targets, size)


def _special() -> Any:
    """SciPy's special functions, which `check` must not wait for."""
    from scipy import special

    return special


def _entropy(shares: Array) -> Array:
    return np.asarray(_special().entr(shares) + _special().entr(1 - shares))


def _growth(rate: float, steps: Array) -> Array:
    """(e^(rate·step) − 1)/rate, and its limit at a rate of zero."""
    return np.expm1(np.minimum(rate * steps, _LARGEST_EXPONENT)) / rate if rate else steps


def _exp(exponents: Array) -> Array:
    """Finite, so that a zero target times it is still zero."""
    return np.exp(np.minimum(exponents, _LARGEST_EXPONENT))


# The losses that a model can name. A density and a hazard have statements of their own.
_NAMED: list[type[Loss]] = [Squared, Absolute, Huber, Pinball]
_NAMED += [Logistic, Poisson, NegativeBinomial, Gamma, Tweedie, Censored]
LOSSES = {kind.name: kind for kind in _NAMED}
_IMPLIED: list[type[Loss]] = [Density, LogDensity, Hazard]
EVERY_LOSS = ChainMap(LOSSES, {kind.name: kind for kind in _IMPLIED})
SQUARED = Squared()
