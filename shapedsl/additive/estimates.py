"""From the terms' weights to fitted functions and variables."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shapedsl.additive.regression import Regression
from shapedsl.additive.terms import Term
from shapedsl.lowering.continuation import continued
from shapedsl.lowering.treatment import Plan
from shapedsl.model.fitted import Estimate, Expansion, Tail
from shapedsl.model.forms import Member
from shapedsl.model.formulas import Array, Number
from shapedsl.model.kernels import Effect, Kernel, Spline, Wide
from shapedsl.model.problem import Problem

_FLAT = 1e-12


def estimate_of(problem: Problem, regressions: Sequence[Regression], plan: Plan) -> Estimate:
    model, functions = problem.model, dict[Member, Expansion]()
    variables = {own.variable: 0.0 for own in model.variables}
    for regression in regressions:
        for term in regression.terms:
            if isinstance(term.owner, tuple):
                values = term.weights + _moved(regression, term)
                variables |= dict(zip(term.owner, values.tolist(), strict=True))
        functions |= {m: _expansion(problem, regression, m) for m in regression.sum.atoms}
    bare = tuple(replace(f, is_continued=f.is_continued and not f.is_wide) for f in model.functions)
    estimate = Estimate({member: functions[member] for member in model.members}, variables)
    estimate = continued(estimate, replace(problem, model=replace(model, functions=bare)), plan)
    # Another term may be what keeps a total's shape at a joint, and would not follow a tangent.
    shared = [{m for form in part.forms for m in form.members()} for part in model.parts]
    tied = set[Member]().union(*(members for members in shared if len(members) > 1))
    return replace(
        estimate,
        functions={m: _held(own) if m in tied else own for m, own in estimate.functions.items()},
    )


def _held(own: Expansion) -> Expansion:
    beyond = own.continuation and replace(own.continuation, kind="constant", tails=(Tail(), Tail()))
    return replace(own, continuation=beyond)


def _moved(regression: Regression, term: Term) -> float:
    """What the fit took out of the level, to keep its digits."""
    if term is not regression.sum.level:
        return 0.0
    return regression.base - sum(t.shift * float(t.weights[0]) for t in regression.terms if t.shift)


def _expansion(problem: Problem, regression: Regression, member: Member) -> Expansion:
    total, function = regression.sum, problem.model.function(member.function)
    terms = [term for term in total.terms if term.owner == member]
    constant = sum(float(t.weights[0]) + _moved(regression, t) for t in terms if not t.axes)
    terms = sorted((t for t in terms if t.axes), key=lambda term: (len(term.axes), term.axes))
    degree, arity = total.degree(member), len(function.arguments)
    kernel: Kernel
    if isinstance(function.kernel, Wide):
        effects = tuple(Effect(term.axes, _knots(term)) for term in terms)
        kernel = replace(function.kernel, degree=degree, effects=effects)
        coefficients = np.concatenate([[], *map(_table, terms)])
    else:
        sides = terms[0].patterns if terms else [total.side(member, j)[1] for j in range(arity)]
        axes = [side.axis for side in sides if side.axis]
        knots = tuple(tuple(map(Number, axis.knots.tolist())) for axis in axes)
        kernel = Spline(tuple(range(arity)), degree, (0,) * arity, knots)
        table = sum((term.coefficients() for term in terms), np.zeros([a.size + 1 for a in axes]))
        coefficients = table[(slice(-1),) * arity].ravel()
        # Constraints that flatten a function leave only rounding, which has no shape.
        coefficients = coefficients * (np.abs(coefficients).max() > _FLAT * regression.spread)
    none, flat = np.zeros((0, arity)), np.zeros(arity)
    return Expansion(kernel, none, none.astype(np.int64), coefficients, float(constant), flat, flat)


def _knots(term: Term) -> tuple[tuple[float, ...], ...]:
    knots = tuple(tuple(own.axis.knots.tolist()) if own.axis else () for own in term.patterns)
    return knots or ((),)


def _table(term: Term) -> Array:
    """A level with no prior variance has only rounding for an effect."""
    return term.weights * (term.prior > 0) if term.is_sparse else term.coefficients().ravel()
