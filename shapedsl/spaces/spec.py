"""A function's space as the model writes it, perhaps with free hyperparameters."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from shapedsl.functionals.sites import Site
from shapedsl.model.checked import CheckedModel, Function, Trend
from shapedsl.model.forms import Evaluation, Norm
from shapedsl.model.formulas import Array
from shapedsl.model.kernels import Kernel
from shapedsl.model.printing import kernel_text
from shapedsl.model.problem import Problem
from shapedsl.program.cone_program import Mask
from shapedsl.spaces.interface import Order, Space
from shapedsl.spaces.marginal import Quadratic

# What a model writes after `kernel`. Outside this package it is only passed on.
Description: TypeAlias = Kernel

# Where the bulk of the inputs is less than this share of their range, the rest are far outliers.
FAR = 1 / 16
# Differences of score: a candidate this much worse has no weight, and constraints seldom turn one.
HOPELESS, UNTURNABLE = 7.0, 25.0


@dataclass(frozen=True)
class Setting:
    """A function's complete kernel and its trend. `ridge` is None unless it was chosen."""

    kernel: Kernel
    trend: Trend
    ridge: float | None = None


@dataclass(frozen=True, eq=False)
class Candidate:
    """A scored space. Lower is better, `precision` is its prior's, and `freedom` what it uses."""

    space: Space
    precision: float
    score: float
    freedom: float = 0.0


class Precisions(NamedTuple):
    """What the rows' weights are multiplied by while a prior is chosen, at rising `places`."""

    places: Array
    factors: Array

    def at(self, inputs: Array) -> Array:
        return np.asarray(np.interp(inputs, self.places, self.factors))


class Scorer(Protocol):
    """What selection offers a search among spaces.

    `template` is the function's first space, and `inputs` are where its fits read it. Their `bulk`
    is the share of their range that most of them fill, and `count` that of the observations less
    the other unknowns. `precision` is that of a written ridge, and `precisions` are set where the
    noise is uneven.
    """

    template: Space
    inputs: Array
    count: int
    is_constrained: bool
    precision: float | None
    precisions: Precisions | None

    @property
    def bulk(self) -> float: ...

    def score(self, space: Space) -> Candidate:
        """By the evidence of the data, under the constraints."""

    def forget(self) -> None:
        """Begin another search, whose candidates are not held against those so far."""

    def quadratic(self, space: Space) -> Quadratic:
        """The data and the constraints in a space's coordinates, for trying many priors on them."""

    def allows(self, kernel: Kernel) -> bool:
        """Whether a solve has room for this kernel, and time is left to try it."""

    def has_time(self) -> bool: ...


@dataclass(frozen=True, eq=False)
class SpaceSpec(ABC):
    """One function as written. The defaults are those of a space with nothing but a ridge free."""

    model: CheckedModel
    function: Function

    @abstractmethod
    def first_space(
        self, problem: Problem, sites: list[Site], cut: float, fineness: float
    ) -> Space:
        """The space that a solve starts from, once the kernel is complete.

        A direction is left out if less than `cut` of it is new. A basis that never runs out is
        `fineness` times its usual first size.
        """

    @property
    def name(self) -> str:
        return self.function.name

    @property
    def arity(self) -> int:
        return len(self.function.arguments)

    @cached_property
    def ridge_is_open(self) -> bool:
        """Whether it is fitted, with neither a ridge nor a word about its norm."""
        fits = [fit for fit in self.model.fits if set(self.function.members) & set(fit.members)]
        return bool(fits) and all(fit.ridge is None for fit in fits) and not self.norm_is_named

    @cached_property
    def norm_is_named(self) -> bool:
        norms = (a for a in self.model.atoms() if isinstance(a, Norm))
        return any(m.function == self.name for norm in norms for m in norm.members)

    @cached_property
    def orders(self) -> Order:
        """The highest derivative that the model reads along each argument."""
        read = (a for a in self.model.atoms() if isinstance(a, Evaluation))
        own = (atom.order for atom in read if atom.member.function == self.name)
        return tuple(map(max, zip((0,) * self.arity, *own, strict=True)))

    @property
    def label(self) -> str:
        """What a model writes inside `norm` to mean this function."""
        return self.name

    @property
    def is_complete(self) -> bool:
        """Whether the kernel leaves nothing to be chosen."""
        return True

    def is_held(self, problem: Problem) -> bool:
        """Whether the objective holds the norm down without naming it."""
        return False

    def default(self, problem: Problem, share: float = 1.0) -> Setting:
        """A setting whose free lengths are this share of the data's range."""
        assert self.function.kernel is not None
        return Setting(self.function.kernel, self.function.trend or "linear")

    def search(self, scorer: Scorer) -> Candidate:
        """The best candidate."""
        return scorer.score(scorer.template)

    def coarse_space(self, kernel: Kernel | None, template: Space, inputs: Array) -> Space:
        """A space that is cheap to score, for a kernel that was chosen or for a first guess."""
        return template

    @property
    def may_refine(self) -> bool:
        """Whether a choice can be made `finer`."""
        return False

    def finer(self, problem: Problem, setting: Setting, strained: Mask) -> Setting:
        """With more freedom about the coordinates that cannot meet the constraints."""
        return setting

    def stretched(self, kernel: Kernel, factor: float) -> Kernel:
        """A kernel chosen for this function, with each chosen length multiplied."""
        return kernel

    def lengths(self) -> Iterator[tuple[float, float]]:
        """Each length in the complete kernel, with the range that it is measured against."""
        return iter(())

    def describe(self, setting: Setting) -> tuple[dict[str, object], list[str]]:
        """A setting's entries in a fit's hyperparameters, and the names of those chosen."""
        kernel = kernel_text(setting.kernel, self.function.arguments)
        is_free = {"kernel": not self.is_complete, "trend": self.function.trend is None}
        return {"kernel": kernel, "trend": setting.trend}, [n for n in is_free if is_free[n]]


def rounded(value: float, digits: int) -> float:
    """To so many digits: the numbers that are solved with are the short ones that are printed."""
    return float(f"{value:.{digits}g}")


def best_of(candidates: Sequence[Candidate]) -> Candidate:
    """The lowest score; of near ties the first, which is the smoothest."""
    least = min(candidate.score for candidate in candidates)
    return next(candidate for candidate in candidates if not candidate.score > least + 1e-3)
