"""A model with its free hyperparameters filled in."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeAlias

from shapedsl.model.checked import Objective
from shapedsl.model.forms import Form, Nonlinear, Norm
from shapedsl.model.formulas import ONE, ZERO, Number
from shapedsl.model.problem import Problem
from shapedsl.spaces.catalogue import specs
from shapedsl.spaces.spec import Setting

Settings: TypeAlias = Mapping[str, Setting]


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


def default_settings(problem: Problem) -> dict[str, Setting]:
    """Each function's setting with its free lengths as long as its data."""
    return {spec.name: spec.default(problem) for spec in specs(problem.model)}
