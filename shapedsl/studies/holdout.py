"""Held-out loss. Of the held-out rows, a fit learns only how far their inputs reach: K."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from shapedsl.binding import Facts, bind_facts, walk
from shapedsl.diagnostics import DataError, Diagnostic, ModelError
from shapedsl.functionals.loss_rows import loss_rows
from shapedsl.functionals.sites import Points
from shapedsl.model.formulas import Array, Cell, Values
from shapedsl.model.problem import units_of
from shapedsl.program.cone_program import Mask
from shapedsl.records import Record
from shapedsl.records.values import form_values
from shapedsl.studies import codes
from shapedsl.studies.subject import Subject, bad_study


@dataclass(frozen=True, eq=False)
class Split:
    """A study of the training rows, and the rows that are held out from it."""

    training: Subject
    held: Facts

    def sums(self, record: Record) -> Array:
        """For each output, the weighted sum of its losses on the held rows, and of the weights."""
        sums = []
        for written in record.model.fits:
            numbers = self.held.row_numbers[written.table]
            columns: Values = {
                c: v for c, v in self.held.columns.items() if c.table == written.table
            }
            fit, rows = loss_rows(written, Points(columns, len(numbers), numbers))
            for output in fit.outputs:
                predicted = form_values(
                    output.prediction, record, rows.values, rows.count, rows.table
                )
                sums.append(output.held_out(predicted, rows.values))
        return np.array(sums)


def pooled_loss(sums: Sequence[Array]) -> float:
    """The fits' losses as the objective counts them, without ridges, over all the held rows."""
    losses, weights = np.sum(sums, axis=0).T
    return float((losses / weights).sum()) if weights.all() else float("nan")


def splits(subject: Subject, holdout: Any, folds: Any, seed: Any) -> list[Split]:
    _check(holdout, folds, seed)
    if holdout is None and folds is None:
        return []
    if not subject.problem.model.fits:
        message = "the model has no `fit` statement, so there is no loss to measure on held rows"
        raise ModelError(Diagnostic(codes.CANNOT_HOLD_OUT, message))
    tables = dict.fromkeys(fit.table for fit in subject.problem.model.fits)
    masks = {table: list(_held(subject.facts, table, holdout, folds, seed)) for table in tables}
    return [
        _split(subject, {table: found[k] for table, found in masks.items()})
        for k in range(folds or 1)
    ]


def _check(holdout: Any, folds: Any, seed: Any) -> None:
    if holdout is not None and folds is not None:
        raise bad_study("give `holdout` or `folds`, not both")
    if holdout is not None and not (isinstance(holdout, Real) and 0 < float(holdout) < 1):
        raise bad_study(f"`holdout` must be a share between 0 and 1, not {holdout!r}")
    for name, value, least in (("folds", 2 if folds is None else folds, 2), ("seed", seed, 0)):
        if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
            raise bad_study(f"`{name}` must be a whole number from {least}, not {value!r}")


def _held(
    facts: Facts, table: str, holdout: float | None, folds: int | None, seed: int
) -> Iterator[Mask]:
    """A row that the model names, as in `y[3]`, is part of the model and is never held out.

    A group is held out whole.
    """
    rows = facts.row_numbers[table]
    named = [f.row for f in facts.values if isinstance(f, Cell) and f.column.table == table]
    units = units_of(facts.columns, table, len(rows))
    order = np.random.default_rng(seed).permutation(
        np.setdiff1d(units, units[np.isin(rows, named)])
    )
    if folds is None:
        groups = [order[: max(1, round((holdout or 0) * len(order)))]]
    else:
        groups = [order[k::folds] for k in range(min(folds, len(order) + 1))]
    for group in groups:
        if not 0 < len(group) <= units.max():
            message = f"{facts.tables[table].label} has too few rows ({len(rows)}) for that split"
            raise DataError(Diagnostic(codes.CANNOT_HOLD_OUT, message))
        yield np.isin(units, group)


def _split(subject: Subject, held: Mapping[str, Mask]) -> Split:
    # Binding again works out every other reduction, such as `mean(y)`, from the training rows.
    extents = tuple(function.extent for function in subject.written.functions)
    of_k = [node for node, _ in walk(extents)]
    training = _rows(subject.facts, {table: ~mask for table, mask in held.items()})
    training.values = {f: v for f, v in training.values.items() if isinstance(f, Cell) or f in of_k}
    problem = bind_facts(subject.written, training)
    return Split(replace(subject, problem=problem, facts=training), _rows(subject.facts, held))


def _rows(facts: Facts, kept: Mapping[str, Mask]) -> Facts:
    every = slice(None)
    return replace(
        facts,
        columns={c: values[kept.get(c.table, every)] for c, values in facts.columns.items()},
        row_numbers={t: rows[kept.get(t, every)] for t, rows in facts.row_numbers.items()},
    )
