"""Everything that a fit knows, whether it was just solved or read from a file."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shapedsl.binding import Facts
from shapedsl.diagnostics import DataError, Diagnostic
from shapedsl.model.checked import CheckedModel
from shapedsl.model.fitted import Estimate
from shapedsl.model.formulas import ONE, Column, Formula, Reduction
from shapedsl.model.levels import indicator
from shapedsl.model.outcome import Outcome
from shapedsl.model.problem import Problem
from shapedsl.records.fingerprints import fingerprint
from shapedsl.tables import loose_schema


@dataclass(frozen=True)
class RowCount:
    used: int
    dropped: int


@dataclass(frozen=True, eq=False)
class Record:
    """`problem` is the model as written, with no choice made for it, bound to `facts`.

    `inputs` are the files that the fit came from, which no output may overwrite, and `model_path`
    is the model's own.
    `alteration` is set where the file's checksum is wrong. Such a record serves only to find out
    which constraints the change has broken. `fingerprints` and `paths` identify each table's
    training rows and their file. `has_training` says that `problem` and `facts` hold those rows.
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

    def require_unaltered(self) -> None:
        if self.alteration:
            raise DataError(self.alteration)

    @property
    def model(self) -> CheckedModel:
        return self.problem.model

    @property
    def params(self) -> dict[str, float]:
        return {param.name: param.value for param in self.model.params}


def record_solve(
    problem: Problem,
    facts: Facts,
    estimate: Estimate,
    outcome: Outcome,
    model_path: Path | None,
) -> Record:
    """Note what is needed from the tables, and let go of them."""
    used = {name: problem.row_count(name) for name in facts.row_numbers}
    rows = {name: RowCount(n, facts.tables[name].row_count - n) for name, n in used.items()}
    ranges: dict[Formula, float] = {}
    for column, values in facts.columns.items():
        ranges[Reduction("min", column.table, column)] = float(values.min())
        ranges[Reduction("max", column.table, column)] = float(values.max())
        if column.levels:
            # A level whose rows were all dropped, or have no weight, has no estimate.
            seen = values[_has_weight(problem.model, facts, column.table)]
            for place in np.setdiff1d(np.arange(len(column.levels)), seen).tolist():
                ranges[Reduction("max", column.table, indicator(column, place))] = 0.0
    inputs = files_read(problem.model, model_path, facts)
    kept_facts = replace(facts, values=ranges | facts.values, tables={}, warnings=())
    names = {name: table.names for name, table in facts.tables.items()}
    schema = schema_with_levels(names, problem.model.labelled)
    return replace(
        Record(problem, schema, kept_facts, rows, estimate, outcome, inputs),
        fingerprints={name: fingerprint(facts, name) for name in used},
        paths={name: path.absolute() for name in used if (path := facts.tables[name].path)},
        has_training=True,
        model_path=model_path,
    )


def files_read(model: CheckedModel, model_path: Path | None, facts: Facts) -> tuple[Path, ...]:
    """The model's files, and those of the tables that were given in place of its own."""
    given = (table.path.absolute() for table in facts.tables.values() if table.path)
    return (*model_files(model, model_path), *given)


def model_files(model: CheckedModel, model_path: Path | None) -> tuple[Path, ...]:
    """The model's own file, and those that its `data` statements name."""
    folder = model_path.parent if model_path else Path()
    named = (folder / table.path for table in model.tables if table.path)
    return tuple(path.absolute() for path in (model_path, *named) if path)


def _has_weight(model: CheckedModel, facts: Facts, table: str) -> NDArray[np.bool_]:
    """The kept rows that some fit gives a weight; all of them, where no fit reads the table."""
    weights = {output.weight for fit in model.fits if fit.table == table for output in fit.outputs}
    return np.asarray(np.any([facts.on_rows(w, table, None) for w in weights or {ONE}], axis=0))


def schema_with_levels(
    names: Mapping[str, Iterable[str]], labelled: Iterable[Column]
) -> dict[str, tuple[str, ...]]:
    """A schema that knows these columns' levels, and holds on to no table."""
    return loose_schema(names, _Levels(labelled).of)


class _Levels:
    def __init__(self, labelled: Iterable[Column]) -> None:
        self._levels = {(column.table, column.name): column.levels for column in labelled}

    def of(self, table: str, name: str) -> tuple[float | str, ...] | None:
        return self._levels.get((table, name))
