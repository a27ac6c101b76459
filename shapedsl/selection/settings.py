"""What a model leaves open, and the model with that filled in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from shapedsl.model.checked import CheckedModel, Function, Objective, Trend
from shapedsl.model.forms import Evaluation, Form, Nonlinear, Norm
from shapedsl.model.formulas import ONE, ZERO, Array, Number, number
from shapedsl.model.kernels import (
    BaseKernel,
    Gaussian,
    Kernel,
    Matern,
    Periodic,
    base_kernels,
    is_complete,
    map_base_kernels,
)
from shapedsl.model.problem import Problem


@dataclass(frozen=True)
class Setting:
    """A function's complete kernel and its trend. `ridge` is None unless it was chosen."""

    kernel: Kernel
    trend: Trend
    ridge: float | None = None


Settings: TypeAlias = Mapping[str, Setting]


@dataclass(frozen=True, eq=False)
class Opening:
    """One function as written. Each bandwidth that is left out is a share of its `span`."""

    model: CheckedModel
    function: Function

    @property
    def name(self) -> str:
        return self.function.name

    @property
    def arity(self) -> int:
        return len(self.function.arguments)

    @property
    def kernel_is_open(self) -> bool:
        return not is_complete(self.function.kernel)

    @cached_property
    def ridge_is_open(self) -> bool:
        """Whether it is fitted, with neither a ridge nor a word about its norm."""
        fits = [fit for fit in self.model.fits if set(self.function.members) & set(fit.members)]
        norms = (a for form in self.model.forms() for a in form.atoms() if isinstance(a, Norm))
        mentioned = any(m.function == self.name for norm in norms for m in norm.members)
        return bool(fits) and all(fit.ridge is None for fit in fits) and not mentioned

    @property
    def is_open(self) -> bool:
        return self.kernel_is_open or self.ridge_is_open

    @cached_property
    def ranges(self) -> Array:
        """How far the data reach along each argument; for a constant one, its own size."""
        if self.function.extent is None:
            return np.ones(self.arity)
        lower, upper = self.function.extent.corners()
        return np.where(upper > lower, upper - lower, np.where(upper != 0, np.abs(upper), 1.0))

    @cached_property
    def order(self) -> int:
        """That of the highest derivative which the model reads."""
        atoms = (atom for form in self.model.forms() for atom in form.atoms())
        own = (a for a in atoms if isinstance(a, Evaluation) and a.member.function == self.name)
        return max((sum(atom.order) for atom in own), default=0)

    @property
    def nu(self) -> float:
        """A Matérn kernel whose last derivative is constrained would make the solve slow."""
        return max(2.5, self.order + (1.5 if self.arity == 1 else 2.5))

    @property
    def template(self) -> Kernel:
        return self.function.kernel or Gaussian(tuple(range(self.arity)), None)

    @cached_property
    def spans(self) -> list[float]:
        """A periodic kernel's bandwidth is in radians of its cycle."""
        return [
            np.pi if isinstance(base, Periodic) else float(self.ranges[axis])
            for base in base_kernels(self.template)
            if isinstance(base, Gaussian | Matern | Periodic) and base.bandwidth is None
            for axis in base.axes
        ]

    def kernel(self, shares: Sequence[float] | float, template: Kernel | None = None) -> Kernel:
        widths = iter(np.multiply(shares, self.spans))

        def fill(base: BaseKernel) -> Kernel:
            if isinstance(base, Matern) and base.nu is None:
                base = replace(base, nu=self.nu)
            if isinstance(base, Gaussian | Matern | Periodic) and base.bandwidth is None:
                own = tuple(Number(rounded(next(widths), 5)) for _ in base.axes)
                return replace(base, bandwidth=own)
            return base

        return map_base_kernels(template or self.template, fill)

    def plain(self, share: float = 1.0) -> Setting:
        return Setting(self.kernel(share), self.function.trend or "linear")

    def stretched(self, kernel: Kernel, factor: float) -> Kernel:
        """A kernel chosen for this function, with each chosen bandwidth multiplied."""
        written = iter(base_kernels(self.function.kernel) if self.function.kernel else ())

        def stretch(base: BaseKernel) -> Kernel:
            is_written = getattr(next(written, None), "bandwidth", None) is not None
            if is_written or not isinstance(base, Gaussian | Matern | Periodic):
                return base
            widths = (rounded(number(width) * factor, 5) for width in base.bandwidth or ())
            return replace(base, bandwidth=tuple(map(Number, widths)))

        return map_base_kernels(kernel, stretch)


def openings(model: CheckedModel) -> list[Opening]:
    return [Opening(model, function) for function in model.functions]


def rounded(value: float, digits: int) -> float:
    """The numbers that are solved with are the short ones that are printed."""
    return float(f"{value:.{digits}g}")


def with_settings(problem: Problem, settings: Settings) -> Problem:
    model, ridges = problem.model, []
    functions = tuple(
        replace(f, kernel=settings[f.name].kernel, trend=settings[f.name].trend)
        for f in model.functions
    )
    for function in functions:
        if (ridge := settings[function.name].ridge) is not None:
            norm = Form(((Norm(function.members), ONE),))
            ridges.append(Objective(Form(((Nonlinear("power", (norm,), 2.0), Number(ridge)),))))
    fits = tuple(replace(fit, ridge=ZERO) if fit.ridge is None else fit for fit in model.fits)
    objectives = (*model.objectives, *ridges)
    return replace(
        problem, model=replace(model, functions=functions, fits=fits, objectives=objectives)
    )
