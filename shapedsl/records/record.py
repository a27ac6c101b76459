"""Everything that a fit knows, whether it was just solved or read from a file."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from shapedsl.binding import Facts
from shapedsl.diagnostics import DataError, Diagnostic
from shapedsl.model.calendars import Calendars
from shapedsl.model.checked import CheckedModel, Output
from shapedsl.model.findings import Findings
from shapedsl.model.fitted import Continuation, Estimate
from shapedsl.model.forms import Form, Member, Variable
from shapedsl.model.formulas import (
    ONE,
    Column,
    Formula,
    Key,
    Operation,
    Reduction,
    leaves,
)
from shapedsl.model.levels import Combination, gated, indicator, jointly, rows_with
from shapedsl.model.loss_parameters import with_parameters
from shapedsl.model.outcome import Outcome
from shapedsl.model.problem import Problem
from shapedsl.model.wide import label_inputs, shrunk_columns
from shapedsl.spaces.fitted import FittedSpace, space_of
from shapedsl.tables import Table, loose_schema

if TYPE_CHECKING:
    from shapedsl.spaces.unknowns import Unknowns

WHOLE, SAMPLED = "sha256:", "sample-sha256:"
# Parsers of text differ in a double's last bits, so these are rounded away. Ten digits are left.
_DROPPED_BITS = np.uint64(20)


@dataclass(frozen=True)
class RowCount:
    """The rows of a table that a fit used, and those dropped for a missing value."""

    used: int
    dropped: int


@dataclass(frozen=True, eq=False)
class Record:
    """A solved model: its problem, its estimate and what is kept of its data.

    `problem` is the model as written, with only its losses' parameters chosen, bound to `facts`.
    `inputs` are the files that it came from, which no output may overwrite, and `model_path` is the
    model's own.
    `alteration` is set where the file's checksum is wrong. Such a record serves only to find out
    which constraints the change has broken. `fingerprints` and `paths` identify each table's
    training rows and their file. `has_training` says that `problem` and `facts` hold those rows.
    `importance` and `findings` are what a saved fit holds of those, since they need the rows.
    A fresh fit has the `unknowns` of a sum, and the `tables` that no file holds, for their other
    columns.
    """

    problem: Problem
    schema: Mapping[str, tuple[str, ...]]
    facts: Facts
    rows: Mapping[str, RowCount]
    estimate: Estimate
    outcome: Outcome
    inputs: tuple[Path, ...] = ()
    alteration: Diagnostic | None = None
    fingerprints: Mapping[str, str] = field(default_factory=dict)
    paths: Mapping[str, Path] = field(default_factory=dict)
    has_training: bool = False
    model_path: Path | None = None
    importance: Mapping[str, float] | None = None
    unknowns: "Unknowns | None" = None
    tables: Mapping[str, Table] = field(default_factory=dict)
    findings: Findings | None = None

    def require_unaltered(self) -> None:
        if self.alteration:
            raise DataError(self.alteration)

    @property
    def model(self) -> CheckedModel:
        return self.problem.model

    @property
    def params(self) -> dict[str, float]:
        return {param.name: float(param.value) for param in self.model.params}

    @property
    def outputs(self) -> list[Output]:
        """Those of every fit statement."""
        return [output for fit in self.model.all_fits for output in fit.outputs]

    @property
    def is_streamed(self) -> bool:
        return any(found.startswith(SAMPLED) for found in self.fingerprints.values())

    @property
    def ranges(self) -> dict[Column, tuple[float, float]]:
        """The least and greatest value of each column that had a say in dropping rows."""
        known = self.facts.values
        return {
            fact.operand: (least, known.get(replace(fact, kind="max"), least))
            for fact, least in known.items()
            if isinstance(fact, Reduction) and fact.kind == "min"
            if isinstance(fact.operand, Column) and fact.where == ONE
        }

    @property
    def calendars(self) -> Calendars:
        return self.model.calendars

    def space(self, member: Member) -> FittedSpace:
        return space_of(self.estimate.functions[member])

    def continuation(self, member: Member) -> Continuation | None:
        return self.estimate.functions[member].continuation

    def seen_levels(self, column: Column) -> dict[float | str, int]:
        """The levels that some row of the fit had, with their places in the column's."""
        places = enumerate(column.levels)
        return {level: j for j, level in places if self._has_seen(((column, j),))}

    def unseen_combinations(self, form: Form) -> list[Combination]:
        """Of the levels of a form's crossed factors, those that no row of the fit had."""
        return [own for own in _crossed(self.model, form) if not self._has_seen(own)]

    def _has_seen(self, levels: Combination) -> bool:
        return bool(self.facts.values.get(_has_rows(levels), 1))


def record_solve(
    problem: Problem, facts: Facts, estimate: Estimate, outcome: Outcome, model_path: Path | None
) -> Record:
    """Note what is needed from the tables, and let go of those that can be read again."""
    problem = with_parameters(problem, outcome.hyperparameters)
    estimate = _with_unseen_gaps(problem, facts, estimate)
    used = {name: problem.row_count(name) for name in facts.row_numbers}
    rows = {name: RowCount(n, facts.tables[name].row_count - n) for name, n in used.items()}
    ranges: dict[Formula, float] = {}
    shrunk = shrunk_columns(problem.model)
    for column, values in facts.columns.items():
        least, greatest = np.nan_to_num([np.fmin.reduce(values), np.fmax.reduce(values)]).tolist()
        ranges[Reduction("min", column.table, column)] = least
        ranges[Reduction("max", column.table, column)] = greatest
        if column.levels and column not in shrunk and not facts.stream(column.table):
            # A level whose rows were all dropped, or have no weight, has no estimate.
            seen = values[_has_weight(problem.model, facts, column.table)]
            for place in np.setdiff1d(np.arange(len(column.levels)), seen).tolist():
                ranges[_has_rows(((column, place),))] = 0.0
    for fit in problem.model.all_fits:
        if crossed := [c for out in fit.outputs for c in _crossed(problem.model, out.prediction)]:
            has_weight = _has_weight(problem.model, facts, fit.table)
            empty = (c for c in crossed if not rows_with(c, facts.columns)[has_weight].any())
            ranges |= dict.fromkeys(map(_has_rows, empty), 0.0)
    inputs = files_read(problem.model, model_path, facts)
    kept_facts = replace(facts, values=ranges | facts.values, tables={}, warnings=())
    names = {name: table.names for name, table in facts.tables.items()}
    schema = schema_with_levels(names, problem.model.labelled, label_inputs(problem.model))
    return replace(
        Record(problem, schema, kept_facts, rows, estimate, outcome, inputs),
        fingerprints={name: fingerprint(facts, name) for name in used},
        paths={name: path.absolute() for name in used if (path := facts.tables[name].path)},
        has_training=True,
        model_path=model_path,
        tables={name: own for name, own in facts.tables.items() if not _is_in_file(own)},
    )


def _is_in_file(table: Table) -> bool:
    return table.path is not None and (table.path.is_file() or table.path.is_dir())


def _with_unseen_gaps(problem: Problem, facts: Facts, estimate: Estimate) -> Estimate:
    """A `missing(column)` that no fitted row had is the mean of the terms that it stands in for."""
    variables = dict(estimate.variables)
    for fit in (fit for fit in problem.model.fits if fit.keeps_missing):
        terms = [(a, c) for a, c in fit.outputs[0].prediction.terms if isinstance(a, Variable)]
        for gap, marked in terms:
            is_gap = isinstance(marked, Operation) and marked.name == "missing"
            if is_gap and not facts.on_rows(marked, fit.table, None).any():
                variables[gap] = sum(
                    estimate.variables[atom] * float(facts.on_rows(factor, fit.table, None).mean())
                    for atom, factor in terms
                    if next(leaves(marked)) in leaves(factor)
                )
    return replace(estimate, variables=variables)


def fingerprint(facts: Facts, table: str) -> str:
    """A digest of the used columns' kept values; for a stream, of its sample and its length."""
    stream = facts.stream(table)
    count = stream.count if stream else len(facts.row_numbers[table])
    digest = hashlib.sha256(str(count).encode())
    half = np.uint64(1) << (_DROPPED_BITS - np.uint64(1))
    own = (column for column in facts.columns if column.table == table)
    for column in sorted(
        own, key=lambda column: (column.name, len(column.levels), isinstance(column, Key))
    ):
        digest.update(json.dumps([column.name, column.levels]).encode())
        # Adding zero turns -0.0 into 0.0.
        bits = (np.nan_to_num(facts.columns[column], nan=np.inf) + 0.0).view(np.uint64)
        digest.update(np.asarray((bits + half) >> _DROPPED_BITS, "<u8").tobytes())
    return (SAMPLED if stream else WHOLE) + digest.hexdigest()


def files_read(model: CheckedModel, model_path: Path | None, facts: Facts) -> tuple[Path, ...]:
    """The model's files, and those of the tables that were given in place of its own."""
    given = (table.path.absolute() for table in facts.tables.values() if table.path)
    return (*model_files(model, model_path), *given)


def model_files(model: CheckedModel, model_path: Path | None) -> tuple[Path, ...]:
    """The model's own file, and those that its `data` statements name."""
    folder = model_path.parent if model_path else Path()
    named = (folder / table.path for table in model.tables if table.path)
    return tuple(path.absolute() for path in (model_path, *named) if path)


def _crossed(model: CheckedModel, form: Form) -> list[Combination]:
    effects = {own.variable for own in model.variables if own.term == "factor"}
    found = (gated(coefficient)[0] for atom, coefficient in form.terms if atom in effects)
    return [own for own in dict.fromkeys(found) if own[1:]]


def _has_rows(levels: Combination) -> Reduction:
    return Reduction("max", levels[0][0].table, jointly(indicator(*own) for own in levels))


def _has_weight(model: CheckedModel, facts: Facts, table: str) -> NDArray[np.bool_]:
    """The kept rows that some fit gives a weight; all of them, where no fit reads the table."""
    weights = {
        output.weight for fit in model.all_fits if fit.table == table for output in fit.outputs
    }
    return np.asarray(np.any([facts.on_rows(w, table, None) for w in weights or {ONE}], axis=0))


def schema_with_levels(
    names: Mapping[str, Iterable[str]], labelled: Iterable[Column], inputs: Iterable[Column]
) -> dict[str, tuple[str, ...]]:
    """A schema that knows these columns' levels and which are wide `inputs`, but holds no table."""
    levels, are_inputs = ({(c.table, c.name): c for c in own} for own in (labelled, inputs))
    return loose_schema(
        names, partial(_levels_of, levels), partial(_is_among, are_inputs), is_saved=True
    )


def _is_among(columns: Mapping[tuple[str, str], Column], table: str, name: str) -> bool:
    return (table, name) in columns


def _levels_of(
    labelled: Mapping[tuple[str, str], Column], table: str, name: str
) -> tuple[float | str, ...] | None:
    return labelled[table, name].levels if (table, name) in labelled else None
