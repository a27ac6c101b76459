"""Fits of functions that are known in closed form, made without a solver."""

from dataclasses import replace

import numpy as np

from shapedsl import semantics
from shapedsl.binding import bind_facts, gather
from shapedsl.diagnostics import Source
from shapedsl.fits import Fit
from shapedsl.model.findings import Findings
from shapedsl.model.fitted import Estimate, Expansion
from shapedsl.model.formulas import Number
from shapedsl.model.kernels import Gaussian, PriorTerm, Spline, is_complete
from shapedsl.model.outcome import Outcome
from shapedsl.records import record_solve
from shapedsl.spaces import with_tangents
from shapedsl.tables import open_table

DATA = {"x": [0.5, 1.0, 2.0, 3.0], "z": [4.0, 3.0, 1.0, 2.0], "y": [1.25, 1.5, 0.75, 0.625]}
OUTCOME = {
    "status": "optimal",
    "method": "hard",
    "objective": 1.25,
    "lower_bound": 1.249,
    "gap": 8e-4,
    "bound_scope": "rkhs",
    "distance_bound": 0.5,
    "solver": "clarabel",
    "seconds": 0.25,
}


def bump(x, height=1.0):
    """What a function of one argument is, unless its model writes a kernel."""
    return height * np.exp(-np.square(x) / 2)


def handmade(text, tables=None, params=None, kernel=None, **outcome):
    """The n-th member of each function is n·k(x, 0), and the n-th variable is 10·n."""
    tables = {"data": DATA} if tables is None else tables
    tables = {name: open_table(data, name) for name, data in tables.items()}
    schema = {name: table.names for name, table in tables.items()}
    model = semantics.check(Source("m.shape", text), params, schema)
    facts = gather(model, tables)
    problem = bind_facts(model, facts)
    functions = {}
    for function in problem.model.functions:
        d = len(function.arguments)
        chosen = kernel or Gaussian(tuple(range(d)), (Number(1.0),) * d)
        for n, member in enumerate(function.members, 1):
            functions[member] = Expansion(
                function.kernel if is_complete(function.kernel) else chosen,
                np.zeros((1, d)),
                np.zeros((1, d), dtype=np.int64),
                np.array([float(n)]),
                0.0,
                np.zeros(d),
                np.zeros(d),
            )
    variables = {v.variable: 10.0 * n for n, v in enumerate(model.variables, 1)}
    report = Outcome(**{"warnings": problem.warnings} | OUTCOME | outcome)
    estimate = with_tangents(Estimate(functions, variables), problem.model)
    # No solve made it, so it has no measures of fit.
    return Fit(replace(record_solve(problem, facts, estimate, report, None), findings=Findings()))


def handmade_spline(text, knots, degree=3, coefficients=None, data=None):
    """Each member is a bare spline on these knots. Unless given, its coefficients are seeded."""
    fit = handmade(text, {"data": data or DATA})
    listed = tuple(tuple(map(Number, map(float, own))) for own in knots)
    arity, random = len(knots), np.random.default_rng(0)
    prior = (PriorTerm(1.0, (2,) * arity, ((),) * arity, ((),) * arity),)
    spline = Spline(tuple(range(arity)), degree, (0,) * arity, listed, prior)
    size = np.prod([len(own) + degree - 1 for own in knots])
    functions = {
        member: replace(
            own,
            kernel=spline,
            centres=own.centres[:0],
            orders=own.orders[:0],
            coefficients=np.ravel(
                random.normal(size=size) if coefficients is None else coefficients
            ),
        )
        for member, own in fit._record.estimate.functions.items()
    }
    return Fit(replace(fit._record, estimate=replace(fit._record.estimate, functions=functions)))
