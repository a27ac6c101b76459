"""The parameters that losses leave to be estimated, such as `negbin`'s theta. A fit has one."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import count

from shapedsl.model.checked import CheckedModel, LossClause
from shapedsl.model.formulas import Number
from shapedsl.model.problem import Problem


def open_parameters(model: CheckedModel) -> dict[str, int]:
    """Each one's key among the hyperparameters, and its fit's place. A taken key is numbered."""
    taken, found = {own.name for own in model.functions} | {own.name for own in model.params}, {}
    for place, fit in enumerate(model.fits):
        if (loss := fit.outputs[0].loss).is_open and (setting := loss.kind.setting):
            keys = (f"{setting.name} {n}" if n > 1 else setting.name for n in count(1))
            taken.add(key := next(key for key in keys if key not in taken))
            found[key] = place
    return found


def with_parameters(problem: Problem, hyperparameters: Mapping[str, object]) -> Problem:
    """The problem with each that has a usable value written in."""
    fits = [*problem.model.fits]
    for key, place in open_parameters(problem.model).items():
        value, outputs = hyperparameters.get(key), fits[place].outputs
        setting = outputs[0].loss.kind.setting
        if setting and isinstance(value, int | float) and setting.allows(value):
            loss = LossClause(outputs[0].loss.name, Number(float(value)), is_estimated=True)
            fits[place] = replace(
                fits[place], outputs=tuple(replace(o, loss=loss) for o in outputs)
            )
    return replace(problem, model=replace(problem.model, fits=tuple(fits)))
