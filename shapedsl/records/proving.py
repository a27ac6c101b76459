"""Putting a fit's own constraints, or new ones, to the verifier."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import cast

from shapedsl import kernels, semantics, verify
from shapedsl.binding import gather, with_constraints
from shapedsl.diagnostics import Diagnostic, ModelError, Source
from shapedsl.functionals.sites import Points
from shapedsl.model.certificate import Certificate
from shapedsl.model.checked import Constraint, Function, Trend, density_name, evaluations_in
from shapedsl.model.problem import Problem
from shapedsl.model.wide import gapped_columns, shrunk_columns, wide_names
from shapedsl.records import codes
from shapedsl.records.record import Record, schema_with_levels
from shapedsl.records.values import require_derivatives
from shapedsl.semantics.extrapolation import shortfalls
from shapedsl.tables import Table, given_tables, resolve


def prove(
    record: Record, text: str | None, data: object
) -> tuple[Certificate, tuple[Diagnostic, ...]]:
    """The certificate, and its warnings. `data` replaces the training tables."""
    source = record.model.source
    sources = semantics.table_sources(source)
    given = given_tables([table.name for table in sources], data)
    tables = resolve([table for table in sources if table.name in given], data, Path())
    constraints: Sequence[Constraint]
    warnings: Sequence[Diagnostic] = ()
    if text is not None:
        constraints, warnings = _new_constraints(record, text, tables)
    elif tables:
        constraints = semantics.check(source, record.params, record.schema).constraints
    else:
        constraints = record.model.constraints
    require_derivatives(tuple(constraints), record.estimate)
    # The model's own columns are read too, so that the same rows are dropped as in training.
    used = [c for c in record.ranges if c.table in tables and c.name in tables[c.table].names]
    gapped, shrunk = gapped_columns(record.model), shrunk_columns(record.model)
    facts = (
        gather(tuple(constraints), tables, used, gapped, shrunk=shrunk, fitted=record.calendars)
        if tables
        else record.facts.copy()
    )
    problem = with_constraints(record.problem, constraints, facts)
    for constraint in problem.model.constraints if text is not None else ():
        _refuse_beyond_density(constraint, problem)
    # A proof rests on the kernel being positive definite, which a file cannot vouch for.
    kernels.validate(problem.model)
    # Left to itself, the verifier checks the variables' ranges too.
    chosen = None if text is None else problem.model.constraints
    # The fit's own constraints say whether a new shape can be expected to hold exactly.
    known = (*record.model.constraints, *chosen) if chosen else problem.model.constraints
    model = replace(problem.model, constraints=known, functions=_with_trends(record))
    return verify.certify(replace(problem, model=model), record.estimate, chosen), (
        *warnings,
        *problem.warnings,
    )


def _refuse_beyond_density(constraint: Constraint, problem: Problem) -> None:
    """There `predict` gives 0, and a verdict would be about the bare formula."""
    read = (
        own
        for part in constraint.parts
        for form in part.forms
        for own in evaluations_in(form, part.domain)
    )
    for (atom, domain), fit in product(read, problem.model.fits):
        if fit.support and atom.member in fit.members:
            lower, upper = fit.support.corners()
            points = Points.of(problem, domain).place(atom)
            if ((points < lower) | (points > upper)).any():
                name = density_name(atom.member.function)
                message = f"this reads the density `{name}` outside its region, where it is 0"
                advice = "keep to the region of its `fit`, or leave `on` out"
                raise ModelError(Diagnostic(codes.BAD_CALL, message, constraint.span, advice))


def _with_trends(record: Record) -> tuple[Function, ...]:
    """A spline's norm depends on its trend, which the solve may have chosen."""
    chosen = cast(Mapping[str, Mapping[str, Trend]], record.outcome.hyperparameters)
    return tuple(
        replace(own, trend=own.trend or chosen.get(own.name, {}).get("trend"))
        for own in record.model.functions
    )


def _new_constraints(
    record: Record, text: str, tables: Mapping[str, Table]
) -> tuple[list[Constraint], list[Diagnostic]]:
    if not isinstance(text, str):
        message = f"the constraint to verify must be text, not a {type(text).__name__}"
        raise ModelError(Diagnostic(codes.BAD_CALL, message))
    schema: Mapping[str, Sequence[str]] = record.schema
    # An implied fit and `*` take their meaning from the list of columns, so it may not grow.
    if record.model.implied_fit is None and not wide_names(record.model):
        more = {name: table.names for name, table in tables.items()}
        schema = schema_with_levels(
            {name: dict.fromkeys([*old, *more.get(name, ())]) for name, old in schema.items()},
            record.model.labelled,
            (),
        )
    extra = Source("<constraint>", text)
    constraints = semantics.admit_constraints(record.model.source, extra, record.params, schema)
    # A softened constraint would count as proved whatever its verdict.
    hard = [replace(constraint, penalty=None, within=None) for constraint in constraints]
    return hard, shortfalls(extra, constraints, record.model.functions)
