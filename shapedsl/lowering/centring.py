"""The conventions that share out a free constant or slope among a fit's terms.

One over a whole crowd would tie its members together. The program has narrower ones in its place,
and the solution is moved to the true one afterwards, which changes no loss and no constraint.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from shapedsl.functionals.arrays import distinct_rows
from shapedsl.functionals.families import FEWEST_IN_CROWD
from shapedsl.functionals.rows import Functionals, Term
from shapedsl.lowering.statement import Origin, Requirement
from shapedsl.lowering.treatment import Plan
from shapedsl.model.checked import CheckedModel, Constraint
from shapedsl.model.forms import Variable
from shapedsl.model.freedom import Convention, Freedom, has_several_terms
from shapedsl.model.problem import Problem
from shapedsl.spaces.iterate import Iterate


def centring(problem: Problem, plan: Plan) -> Iterator[Requirement]:
    """Only directions that no loss and no constraint in force can see are settled."""
    if not has_several_terms(problem):
        return
    constraints = constraints_in_force(problem.model, plan)
    for convention in Freedom(problem).conventions(constraints, FEWEST_IN_CROWD - 1):
        yield Requirement("zero", _row(convention), Origin(f"centring: {convention.label}"))


def centred(iterate: Iterate, problem: Problem, plan: Plan) -> Iterate:
    """A solution that keeps the conventions over crowds too."""
    model = problem.model
    is_crowded = any(len(function.members) >= FEWEST_IN_CROWD for function in model.functions)
    if not (is_crowded and has_several_terms(problem)):
        return iterate
    freedom, constraints = Freedom(problem), constraints_in_force(model, plan)
    wanted = [*freedom.conventions(constraints)]
    if all(len(own.readings) < FEWEST_IN_CROWD for own in wanted):
        return iterate
    misses = {own: float(iterate.values(_row(own))[0]) * _size(own) for own in wanted}
    coordinates, scalars = dict(iterate.coordinates), dict(iterate.scalars)
    for shift, amount in freedom.move(constraints, misses).items():
        if isinstance(shift, Variable):
            scalars[shift] = scalars[shift] + amount
            continue
        (member, j), space = shift, iterate.spaces[shift[0].function]
        line = space.null_space[:, 0]
        if j:
            start = (space.origin - freedom.origin(member.function))[j - 1]
            line = start * line + space.widths[j - 1] * space.null_space[:, j]
        coordinates[member] = coordinates[member] + amount * line
    scalars |= {own.coefficient.variable: np.zeros(1) for own in wanted if own.coefficient}
    return Iterate(iterate.spaces, coordinates, scalars)


def constraints_in_force(model: CheckedModel, plan: Plan) -> list[Constraint]:
    return [
        constraint
        for constraint in model.constraints
        if any(plan.once_placed(constraint, part) != "dropped" for part in constraint.parts)
    ]


def _row(convention: Convention) -> Functionals:
    if convention.coefficient:
        return Functionals.of(convention.coefficient.variable)
    total, terms = _size(convention), []
    for member, points, weights in convention.readings:
        first, same = distinct_rows(points)
        shares = sparse.csr_array(np.bincount(same, weights)[None] / total)
        terms.append(Term(member, (0,) * points.shape[1], points[first], shares))
    return Functionals(np.zeros(1), tuple(terms))


def _size(convention: Convention) -> float:
    """What its row is divided by."""
    return float(sum(np.abs(weights).sum() for _, _, weights in convention.readings)) or 1.0
