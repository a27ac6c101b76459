"""The stages of a solve: check, bind, select, solve, prove.

The later stages import their packages when they run, so that checking stays quick.
"""

from __future__ import annotations

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeAlias

from shapedsl import semantics
from shapedsl.binding import Facts, bind_facts, gather, reads_data
from shapedsl.diagnostics import Diagnostic, InfeasibleError, ModelError, ShapeError, Source
from shapedsl.model.additive import Obstacle, is_large_sum, obstacle
from shapedsl.model.checked import CheckedModel
from shapedsl.model.clock import OutOfTimeError
from shapedsl.model.kernels import UserKernel, base_kernels
from shapedsl.model.options import Options
from shapedsl.model.problem import Problem
from shapedsl.model.wide import gapped_columns, may_narrow, narrowed, wide_names
from shapedsl.parallel import progress
from shapedsl.semantics import codes
from shapedsl.tables import Table, no_data, read_options, schema_of

if TYPE_CHECKING:
    from shapedsl.refine.search import Search
    from shapedsl.selection import Selection
    from shapedsl.solving import Solved

Params: TypeAlias = Mapping[str, float]
Tables: TypeAlias = Mapping[str, Table]

# Two selections have different ridges, which may part their objectives by this share.
_RIDGE_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Bound:
    """A model as it was `written`, the `facts` that it reads, and the two together."""

    written: CheckedModel
    facts: Facts
    problem: Problem


def run(source: Source, tables: Tables, params: Params, options: Options) -> tuple[Bound, Solved]:
    """From a model's text and its tables to a proved solution."""
    model = check(source, tables, params)
    if is_additive(model, tables, options) and (found := _as_sum(model, tables, options)):
        return found
    bound = tune(bind(without_wide(model, obstacle(model, options)), tables), params, options)
    selection = first = select(bound, options)
    search = solve(selection, options)
    solved = prove(search)
    if solved.was_blurred and solved.outcome.status != "optimal":
        selection, solved = _more_modest(bound, options, selection, solved)
    return bound, selection.describe(solved, time.perf_counter() - first.started)


def _as_sum(model: CheckedModel, tables: Tables, options: Options) -> tuple[Bound, Solved] | None:
    """None where a written sum needs the general solver, whose splines refine to suit a shape."""
    from shapedsl import additive

    with progress("reading"):
        bound = bind(model, tables, is_additive=True)
    if wide_names(model):
        return bound, additive.solve(bound.problem, options)
    with suppress(InfeasibleError):
        if (solved := additive.solve(bound.problem, options)).outcome.status != "unproved":
            return bound, solved
    return None


def check(source: Source, tables: Tables | None, params: Params) -> CheckedModel:
    """Text to a checked model: names resolved, and families and shape words written out."""
    return semantics.admit(source, params, None if tables is None else schema_of(tables))


def is_additive(model: CheckedModel, tables: Tables, options: Options) -> bool:
    """Whether the model is solved term by term, which joins its last three stages into one."""
    read = [tables[fit.table] for fit in model.fits if fit.table in tables]
    is_large = bool(read) and is_large_sum(model, read[0].row_count)
    return bool(wide_names(model) or is_large) and obstacle(model, options) is None


def without_wide(model: CheckedModel, found: Obstacle | None) -> CheckedModel:
    """For the general solver. A function that is wide by its arity alone gets a Gaussian kernel."""
    if not (names := wide_names(model)) or found is None:
        return model
    wide = next(function for function in model.functions if function.name in names)
    span = found.span or wide.span
    if not may_narrow(model):
        message = f"a model with a wide function or a `random` term cannot have {found.what}"
        advice = "write a term for each column, with `factor` for labels"
        advice = f"leave that out, or {advice}" if found.span else advice
        raise ModelError(Diagnostic(codes.BAD_WIDE, message, span, advice))
    message = f"a wide function cannot have {found.what}, so `{wide.name}` gets a Gaussian kernel"
    advice = (
        f"that suits few arguments; to ask for it, declare `{wide.name}` with `kernel gaussian`"
    )
    warning = Diagnostic(codes.NARROWED, message, span, advice)
    return replace(narrowed(model), warnings=(*model.warnings, warning))


def bind(model: CheckedModel, tables: Tables, is_additive: bool = False) -> Bound:
    """A checked model to a problem: the columns read, and every number that they settle."""
    if reads_data(model) and (missing := [own for own in model.tables if own.name not in tables]):
        raise no_data(missing[0])
    return _bound(model, gather(model, tables, (), gapped_columns(model), is_additive))


def tune(bound: Bound, params: Params, options: Options) -> Bound:
    """The first step of selection: the model bound again, with a value for each tuned param."""
    if not any(param.tuned for param in bound.written.params):
        return bound
    from shapedsl.selection import tune_params

    def at(values: Params) -> Bound:
        model = narrowed(semantics.check(bound.written.source, {**params, **values}, schema))
        model = replace(model, warnings=bound.written.warnings)
        marked = (replace(param, tuned=param.name in values) for param in model.params)
        return _bound(replace(model, params=tuple(marked)), bound.facts)

    schema = schema_of(bound.facts.tables)
    values, warnings = tune_params(bound.problem, lambda values: at(values).problem, options)
    problem = (best := at(values)).problem
    return replace(best, problem=replace(problem, warnings=(*problem.warnings, *warnings)))


def select(bound: Bound, options: Options, is_modest: bool = False) -> Selection:
    """A problem to one with a complete space and a ridge for each function."""
    from shapedsl import selection
    from shapedsl.solvers.catalogue import resolve_solver

    resolve_solver(options.solver)  # One that is not available is refused before the work.
    return selection.select(bound.problem, options, is_modest)


def solve(selection: Selection, options: Options) -> Search:
    """A complete problem to a solution that obeys it, and a lower bound. Failures are explained.

    Under a time limit it pauses halfway, so that an early solution is proved first.
    """
    from shapedsl import solvers, solving

    solver = solvers.Solver(options.solver, options.seconds_left())
    return solving.find(selection.problem, options, solver, options.halfway())


def prove(search: Search) -> Solved:
    """A solution to its certificate and its figures. One that falls just short is repaired."""
    from shapedsl import solving

    return solving.prove_in_time(search)


def validate(model: CheckedModel) -> None:
    """Check the tables' options and the users' kernels, as far as their numbers are known."""
    for table in model.tables:
        read_options(table)
    written = [function.kernel for function in model.functions if function.kernel]
    if any(isinstance(base, UserKernel) for kernel in written for base in base_kernels(kernel)):
        from shapedsl import kernels

        kernels.validate(model)


def _bound(model: CheckedModel, facts: Facts) -> Bound:
    problem = bind_facts(model, facts)
    validate(problem.model)
    return Bound(model, facts, problem)


def _more_modest(
    bound: Bound, options: Options, selection: Selection, solved: Solved
) -> tuple[Selection, Solved]:
    """Terms cancel under a long bandwidth with a faint ridge, and a shorter one fits as well."""
    with suppress(ShapeError, OutOfTimeError):
        modest = select(bound, options, is_modest=True)
        is_new = modest.hyperparameters != selection.hyperparameters
        if is_new and _is_better(other := prove(solve(modest, options)), solved):
            return modest, other
    return selection, solved


def _is_better(new: Solved, old: Solved) -> bool:
    if new.failure or old.failure:
        return not new.failure
    sign = -1 if new.problem.model.maximizes else 1
    rise = sign * (new.outcome.objective - old.outcome.objective)
    return rise <= _RIDGE_SHARE * abs(old.outcome.objective) * (new.outcome.status == "optimal")
