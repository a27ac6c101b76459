"""An objective's `integral(abs(u))`, restated as the price of breaking u ≥ 0 and u ≤ 0.

No Gauss rule bounds that integral from either side, and a softened constraint's rows do both.
"""

from dataclasses import replace

from shapedsl.coverings.pieces import negated
from shapedsl.model.checked import Constraint, Part
from shapedsl.model.formulas import Number, number
from shapedsl.model.horizons import split_fuel, system_of
from shapedsl.model.problem import Problem


def with_fuel_softened(problem: Problem) -> Problem:
    """The same problem, with a softened constraint after the others for each such term."""
    model, objectives = problem.model, []
    added: list[Constraint] = []
    if (system := system_of(model)) is None:
        return problem
    for objective in model.objectives:
        rest, fuels = split_fuel(objective.form, system)
        if any(number(price) < 0 for _, _, price in fuels):
            return problem  # It is not convex, as its lowering will say.
        objectives.append(replace(objective, form=rest))
        for operand, region, price in fuels:
            parts = (
                Part(operand, ">=", region, "the operand of abs >= 0"),
                Part(negated(operand), ">=", region, "the operand of abs <= 0"),
            )
            name = f"abs {len(added) + 1} of the objective"
            added.append(Constraint(name, parts, Number(number(price)), span=objective.span))
    model = replace(model, objectives=tuple(objectives), constraints=(*model.constraints, *added))
    return replace(problem, model=model) if added else problem
