"""The equalities that settle what a model leaves free."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from shapedsl.functionals.arrays import distinct_rows
from shapedsl.functionals.rows import Functionals, Term
from shapedsl.lowering.statement import Origin, Requirement
from shapedsl.lowering.treatment import Plan
from shapedsl.model.checked import CheckedModel, Constraint
from shapedsl.model.freedom import Convention, Freedom, has_several_terms
from shapedsl.model.problem import Problem


def centring(problem: Problem, plan: Plan) -> Iterator[Requirement]:
    """Only directions that no loss and no constraint in force can see are settled."""
    if not has_several_terms(problem):
        return
    for convention in Freedom(problem).conventions(constraints_in_force(problem.model, plan)):
        yield Requirement("zero", _row(convention), Origin(f"centring: {convention.label}"))


def constraints_in_force(model: CheckedModel, plan: Plan) -> list[Constraint]:
    return [
        constraint
        for constraint in model.constraints
        if any(plan.treatment(constraint, part) != "dropped" for part in constraint.parts)
    ]


def _row(convention: Convention) -> Functionals:
    if convention.coefficient:
        return Functionals.of(convention.coefficient.variable)
    total, terms = sum(np.abs(weights).sum() for _, _, weights in convention.readings), []
    for member, points, weights in convention.readings:
        first, same = distinct_rows(points)
        shares = sparse.csr_array(np.bincount(same, weights)[None] / total)
        terms.append(Term(member, (0,) * points.shape[1], points[first], shares))
    return Functionals(np.zeros(1), tuple(terms))
