"""Loading, checking and solving a model."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from shapedsl import semantics
from shapedsl.binding import Facts, bind, bind_facts, gather, reads_data
from shapedsl.diagnostics import DataError, Diagnostic, ModelError, SolveError, Source, printable
from shapedsl.embedding import ModelBuilder
from shapedsl.model.checked import DEFAULT_TABLE, CheckedModel, TableSource
from shapedsl.model.kernels import UserKernel, base_kernels
from shapedsl.model.options import Options, PerConstraint, bad_option
from shapedsl.model.problem import Problem
from shapedsl.tables import (
    as_path,
    given_tables,
    no_data,
    read_options,
    read_text,
    resolve,
    schema_of,
)

if TYPE_CHECKING:
    from shapedsl.fits import Fit
    from shapedsl.listing import Compilation
    from shapedsl.studies import Comparison, Equivalence, PenaltyPath, Subject

Params = Mapping[str, float]

# Studies compare losses that differ by far less than a solve's usual gap.
_PATH_GAP = 1e-5
_COMPARISON_GAP = 1e-4


@dataclass(frozen=True)
class CheckReport:
    """What `Model.check` found in a model with no error.

    `tables` names the data that it was checked with, and `rows` counts the rows kept of each.
    `missing` lists the tables that were not at hand; if there is one, no data was used.
    """

    name: str
    tables: Mapping[str, str]
    rows: Mapping[str, int]
    missing: tuple[TableSource, ...]
    implied_fit: str | None
    warnings: tuple[Diagnostic, ...]

    def __str__(self) -> str:
        if self.missing:
            basis = f"checked without data ({', '.join(map(_absence, self.missing))})"
        elif self.rows:
            used = (f"{self.tables[name]} ({count:,} rows)" for name, count in self.rows.items())
            basis = f"checked with {', '.join(used)}"
        else:
            basis = (
                f"checked with {', '.join(self.tables.values())}"
                if self.tables
                else "needs no data"
            )
        implied = f"\nimplied: {self.implied_fit}" if self.implied_fit else ""
        return printable(f"{self.name}: ok, {basis}{implied}")


class Model(ModelBuilder):
    """A model: from `load` or `parse`, or built with Python's operators."""

    def __init__(self, text: str = "") -> None:
        super().__init__(text)
        self._name = "<model>"
        self._path: Path | None = None

    def check(self, data: object = None, params: Params | None = None) -> CheckReport:
        """Raise whatever `solve` would before solving, using the data if it is given or found."""
        source = self._source()
        sources = semantics.table_sources(source)
        given = given_tables([table.name for table in sources], data)
        at_hand = [table for table in sources if table.name in given or self._finds(table)]
        tables = resolve(at_hand, given or None, self._directory())
        missing = tuple(table for table in sources if table.name not in tables)
        model = semantics.admit(source, _params(params), None if missing else schema_of(tables))
        if missing and reads_data(model):
            _vet(model)
            return CheckReport(self._name, {}, {}, missing, model.implied_fit, model.warnings)
        problem = bind(model, tables)
        _vet(problem.model)
        labels = {name: table.label for name, table in tables.items()}
        rows = {name: problem.row_count(name) for name in problem.row_numbers}
        found = (*model.warnings, *problem.warnings)
        return CheckReport(self._name, labels, rows, (), model.implied_fit, found)

    def solve(
        self,
        data: object = None,
        params: Params | None = None,
        *,
        method: str = Options.method,
        gap: float = Options.gap,
        tightening: str = Options.tightening,
        cells: int | Sequence[int] | None = None,
        basis: str = Options.basis,
        solver: str = Options.solver,
        time_limit: float | None = None,
        jobs: int | None = None,
        scheduler: str | None = None,
        multipliers: PerConstraint | None = None,
        thresholds: PerConstraint | None = None,
    ) -> "Fit":
        """Fit the model and prove its constraints.

        `data` is a path, a data frame or a dict of columns, or a dict of those by table name.
        `params` replaces the values of `param` statements. The method "penalty" takes
        `multipliers` or `thresholds`: one number, or a dict by constraint name.
        """
        options = Options(
            method=method,
            gap=gap,
            tightening=tightening,
            cells=cells,
            basis=basis,
            solver=solver,
            time_limit=time_limit,
            jobs=jobs,
            scheduler=scheduler,
            multipliers=multipliers,
            thresholds=thresholds,
        )
        with options.enforced():
            _, problem, facts = self._tuned(data, params, options)

            from shapedsl import fits, records
            from shapedsl import selection as selection

            solved = selection.solve(problem, options)
        record = records.record_solve(problem, facts, solved.estimate, solved.outcome, self._path)
        fit = fits.Fit(record, solved.certificate)
        fits.warn_caller(fit.warnings)
        if solved.failure is not None:
            raise SolveError(solved.failure, fit=fit)
        return fit

    def compile(
        self,
        data: object = None,
        params: Params | None = None,
        *,
        method: str = Options.method,
        gap: float = Options.gap,
        tightening: str = Options.tightening,
        cells: int | Sequence[int] | None = None,
        basis: str = Options.basis,
        solver: str = Options.solver,
        time_limit: float | None = None,
        jobs: int | None = None,
        scheduler: str | None = None,
        multipliers: PerConstraint | None = None,
        thresholds: PerConstraint | None = None,
    ) -> "Compilation":
        """The cone program that `solve` ends with, given the same arguments."""
        options = Options(
            method=method,
            gap=gap,
            tightening=tightening,
            cells=cells,
            basis=basis,
            solver=solver,
            time_limit=time_limit,
            jobs=jobs,
            scheduler=scheduler,
            multipliers=multipliers,
            thresholds=thresholds,
        )
        _, problem, facts = self._tuned(data, params, options)

        from shapedsl import fits, listing, records

        fits.warn_caller((*problem.model.warnings, *problem.warnings))
        inputs = records.files_read(problem.model, self._path, facts)
        return listing.compile_problem(problem, options, inputs)

    def path(
        self,
        data: object = None,
        params: Params | None = None,
        *,
        thresholds: PerConstraint | None = None,
        multipliers: object = None,
        search: str | None = None,
        gap: float = _PATH_GAP,
        solver: str = Options.solver,
        time_limit: float | None = None,
        jobs: int | None = None,
        scheduler: str | None = None,
    ) -> "PenaltyPath":
        """Solve the penalized program at many multipliers, compiling it once.

        With `thresholds`, look for the least loss that meets them: `search` is "grid", "bisection"
        or "subgradient". `multipliers` replaces the default grid: a list of numbers or of dicts by
        constraint name, or a dict of lists, which gives every combination.
        """
        options = Options(
            gap=gap, solver=solver, time_limit=time_limit, jobs=jobs, scheduler=scheduler
        )
        subject = self._subject(data, params, options)

        from shapedsl import fits, studies

        fits.warn_caller(subject.warnings)
        return studies.path(subject, options, thresholds, multipliers, search)

    def compare(
        self,
        data: object = None,
        params: Params | None = None,
        *,
        multipliers: PerConstraint | None = None,
        thresholds: PerConstraint | None = None,
        cells: int | Sequence[int] | None = None,
        holdout: float | None = None,
        folds: int | None = None,
        seed: int = 0,
        gap: float = _COMPARISON_GAP,
        solver: str = Options.solver,
        time_limit: float | None = None,
        jobs: int | None = None,
        scheduler: str | None = None,
    ) -> "Comparison":
        """Solve unconstrained, sampled, by a penalty, with balls and hard, and tabulate them.

        The penalty uses `multipliers`, or is tuned to `thresholds`. `cells` is the cover of the
        sampled fit and the balls. `holdout` (a share of the rows) or `folds` adds held-out loss.
        """
        options = Options(
            gap=gap,
            cells=cells,
            solver=solver,
            time_limit=time_limit,
            jobs=jobs,
            scheduler=scheduler,
        )
        subject = self._subject(data, params, options)

        from shapedsl import fits, studies

        fits.warn_caller(subject.warnings)
        return studies.compare(subject, options, multipliers, thresholds, holdout, folds, seed)

    def theorem1(
        self,
        data: object = None,
        params: Params | None = None,
        *,
        multipliers: PerConstraint | None = None,
        gap: float = _PATH_GAP,
        solver: str = Options.solver,
        time_limit: float | None = None,
        jobs: int | None = None,
        scheduler: str | None = None,
    ) -> "Equivalence":
        """Solve with `multipliers`, then with that fit's own C as thresholds, and compare."""
        options = Options(
            gap=gap, solver=solver, time_limit=time_limit, jobs=jobs, scheduler=scheduler
        )
        subject = self._subject(data, params, options)

        from shapedsl import fits, studies

        fits.warn_caller(subject.warnings)
        return studies.check_equivalence(subject, options, multipliers)

    def _repr_html_(self) -> str:
        from shapedsl.reports.pages import model_fragment

        return model_fragment(str(self))

    @property
    def files(self) -> tuple[Path, ...]:
        """The model's own file, and those that its `data` statements name."""
        written = (table.path for table in semantics.table_sources(self._source()))
        own = (self._path,) if self._path else ()
        return (*own, *(self._directory() / path for path in written if path is not None))

    def _bind(self, data: object, params: Params | None) -> tuple[CheckedModel, Problem, Facts]:
        source = self._source()
        sources = semantics.table_sources(source)
        tables = resolve(sources, data, self._directory())
        missing = [table for table in sources if table.name not in tables]
        model = semantics.admit(source, _params(params), schema_of(tables))
        if missing and reads_data(model):
            raise no_data(missing[0])
        facts = gather(model, tables)
        problem = bind_facts(model, facts)
        _vet(problem.model)
        return model, problem, facts

    def _tuned(
        self, data: object, params: Params | None, options: Options
    ) -> tuple[CheckedModel, Problem, Facts]:
        """Bound with a value for each tuned param."""
        model, problem, facts = self._bind(data, params)
        if not any(param.tuned for param in model.params):
            return model, problem, facts

        from shapedsl import selection as selection

        def written(values: Params) -> CheckedModel:
            found = semantics.check(model.source, {**_params(params), **values}, schema)
            marked = (replace(param, tuned=param.name in values) for param in found.params)
            return replace(found, params=tuple(marked))

        def bound(values: Params) -> Problem:
            found = bind_facts(written(values), facts)
            _vet(found.model)
            return found

        schema = schema_of(facts.tables)
        values, warnings = selection.tune_params(problem, bound, options)
        problem = bound(values)
        problem = replace(problem, warnings=(*problem.warnings, *warnings))
        return written(values), problem, facts

    def _subject(self, data: object, params: Params | None, options: Options) -> "Subject":
        model, problem, facts = self._tuned(data, params, options)

        from shapedsl.studies import Subject

        return Subject(model, problem, facts, self._path, options)

    def _source(self) -> Source:
        return Source(self._name, str(self))

    def _directory(self) -> Path:
        """Spelled as the caller did, unless the working directory has changed since."""
        if self._path is None:
            return Path()
        written = Path(self._name)
        return (written if written.absolute() == self._path else self._path).parent

    def _finds(self, table: TableSource) -> bool:
        return table.path is not None and os.path.lexists(self._directory() / table.path)


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model file and check it, without data. Its data paths are relative to the file."""
    try:
        model = Model(read_text(as_path(path, "model"), "model"))
    except DataError as error:
        raise ModelError(*error.diagnostics) from None
    model._name, model._path = str(path), Path(path).absolute()
    _vet(semantics.admit(model._source()))
    return model


def parse(text: str) -> Model:
    """Check a model's text, without data. Its data paths are relative to the working directory."""
    if not isinstance(text, str):
        message = f"`parse` takes a model's text, not a {type(text).__name__}"
        raise bad_option(message, "for a file, use `load`")
    model = Model(text)
    _vet(semantics.admit(model._source()))
    return model


def _params(params: object) -> Params:
    if params is not None and not isinstance(params, Mapping):
        raise bad_option(f"`params` must be a dict of numbers by name, not {params!r}")
    return dict(params or {})


def _vet(model: CheckedModel) -> None:
    for table in model.tables:
        read_options(table)
    written = [function.kernel for function in model.functions if function.kernel]
    if any(isinstance(base, UserKernel) for kernel in written for base in base_kernels(kernel)):
        from shapedsl import kernels

        kernels.vet(model)


def _absence(table: TableSource) -> str:
    if table.path is not None:
        return f"{table.path} was not found"
    return "none was given" if table.name == DEFAULT_TABLE else f"none was given for `{table.name}`"
