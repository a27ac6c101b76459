"""Predicting the left side of each fit statement for new rows."""

import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from shapedsl.binding import Facts, columns_in, formulas_of, read_columns
from shapedsl.binding.calendars import doubtful_dates
from shapedsl.binding.gaps import incomplete
from shapedsl.binding.labels import refuse_combinations
from shapedsl.binding.rows import check_follow_up, check_rows
from shapedsl.diagnostics import DataError, Diagnostic, ModelError
from shapedsl.model.calendars import Calendars
from shapedsl.model.checked import DEFAULT_TABLE, CheckedModel, FollowUp, LossClause
from shapedsl.model.forms import Aggregate, Evaluation, Form, Member
from shapedsl.model.formulas import ONE, Array, Column, Formula, Key, Values, evaluate, leaves
from shapedsl.model.levels import ByLevel, labelled_columns
from shapedsl.model.links import unlinked
from shapedsl.model.pooling import pool_of
from shapedsl.model.regions import Region
from shapedsl.model.wide import gapped_columns, shrunk_columns
from shapedsl.records import codes
from shapedsl.records.coverage import Coverage, Mask, indexed
from shapedsl.records.record import Record
from shapedsl.records.survival import hazards
from shapedsl.records.terms import terms_of
from shapedsl.records.trajectories import horizon_of, named_functions
from shapedsl.records.values import form_values, points_of, stray_times
from shapedsl.tables import Table, given_tables, is_by_table, open_new_table

_CHUNK_ROWS = 1 << 16


@dataclass(frozen=True)
class Target:
    """One column of a prediction: a form in a table's columns. `gapped` ones may have gaps.

    With a `follow_up`, the form is a log hazard, and what is predicted is the survival.
    """

    label: str
    table: str
    form: Form
    loss: LossClause | None = None
    support: Region | None = None
    gapped: Collection[Column] = ()
    follow_up: FollowUp | None = None

    @property
    def formulas(self) -> tuple[Formula, ...]:
        return tuple(formula for _, formula in formulas_of(self.form))

    @functools.cached_property
    def columns(self) -> tuple[Column, ...]:
        return columns_in((self.formulas, *self.form.per_row(), self.follow_up))

    def holds(self, columns: Values, count: int) -> Mask:
        """The rows that a density's region holds; for any other target, all."""
        atom = self.form.terms[0][0]
        if self.support is None or not isinstance(atom, Evaluation):
            return np.ones(count, bool)
        return self.support.holds(points_of(atom, columns, count))

    def predicted(self, record: Record, columns: Values, count: int) -> Array:
        if self.follow_up is None:
            return self.responses(form_values(self.form, record, columns, count))
        return np.exp(-hazards(record, self.form, self.follow_up, columns, count).of_known(ONE))

    @np.errstate(over="ignore", invalid="ignore")
    def responses(self, values: Array) -> Array:
        """The form's values in the response's units."""
        found = unlinked(self.loss.link if self.loss else None, values)
        return found if self.support is None else np.maximum(found, 0)


@dataclass(frozen=True, eq=False)
class Prediction:
    """Predicted `values`: a column for each label, and a row for each row of the `tables`.

    If they were asked for, `terms` has each term's contributions, in the same shape.
    """

    labels: tuple[str, ...]
    values: Array
    tables: tuple[Table, ...]
    warnings: tuple[Diagnostic, ...]
    terms: Mapping[str, Array] = field(default_factory=dict)


@dataclass
class _Tally:
    """The rows that one warning is about, and the names that it gives."""

    names: dict[str, None] = field(default_factory=dict)
    count: int = 0
    first: int = 0

    def add(self, start: int, found: Mapping[str, Mask]) -> None:
        self.names |= {name: None for name, rows in found.items() if rows.any()}
        if (rows := np.logical_or.reduce([*found.values()])).any():
            self.first = self.first or start + int(rows.argmax()) + 1
            self.count += int(rows.sum())

    def outside(self, total: int, what: str) -> str:
        return (
            f"{self.count} of {total} rows {'is' if self.count == 1 else 'are'} outside "
            f"{what} {' or '.join(self.names)} (first: row {self.first})"
        )


def targets_of(model: CheckedModel, of_survival: bool = False) -> list[Target]:
    """A model with no fit statement predicts its functions, from columns named as arguments."""
    if of_survival:
        if not (fits := [fit for fit in model.fits if fit.follow_up]):
            message = "the model fits no hazard, so it has no survival"
            advice = "write, say, `fit hazard(time, status) ~ h(time)`"
            raise ModelError(Diagnostic(codes.CANNOT_PREDICT, message, None, advice))
        return [
            Target(
                out.label.replace("hazard", "survival", 1),
                fit.table,
                out.prediction,
                out.loss,
                None,
                gapped_columns(model),
                fit.follow_up,
            )
            for fit in fits
            for out in fit.outputs
        ]
    if model.all_fits:
        gapped = gapped_columns(model)
        return [
            Target(output.label, fit.table, output.prediction, output.loss, fit.support, gapped)
            for fit in model.all_fits
            for output in fit.outputs
        ]
    return [
        Target(str(f), DEFAULT_TABLE, f.at([Column(DEFAULT_TABLE, name) for name in f.arguments]))
        for f in named_functions(model)
    ]


def input_calendars(model: CheckedModel) -> Calendars:
    """Those of the columns that `targets_of` reads."""
    if model.all_fits:
        return model.calendars
    plain = {key: own for key, own in model.calendars.columns.items() if own == "none"}
    dated = {
        (DEFAULT_TABLE, model.function(name).arguments[place]): own
        for (name, place), own in model.calendars.arguments.items()
    }
    return replace(model.calendars, columns=plain | dated)


def predict(
    record: Record, data: object, explains: bool = False, of_survival: bool = False
) -> Prediction:
    """Beyond the table's own columns and the result, memory does not grow with the rows."""
    record.require_unaltered()
    targets = targets_of(record.model, of_survival)
    if not targets:
        message = "the model has no fit statement and no function, so there is nothing to predict"
        raise ModelError(Diagnostic(codes.CANNOT_PREDICT, message))
    tables = _open([*dict.fromkeys(target.table for target in targets)], data, record.model)
    targets = [target for target in targets if target.table in tables]
    calendars = input_calendars(record.model)
    count, numbers = _common_length(tables), _numbers(targets, tables, record, calendars)
    values = np.full((count, len(targets)), np.nan)
    parts = [terms_of(record, target.form) if explains else {} for target in targets]
    terms = {name: values.copy() for name in dict.fromkeys(name for own in parts for name in own)}
    coverage = functools.cache(
        functools.partial(Coverage, record.model, index=indexed(record.model))
    )
    unpromised, untimely = _Tally(), _Tally()
    is_grouped = any(isinstance(c, Key) for target in targets for c in target.columns)
    for start in range(0, count, step := max(_CHUNK_ROWS, count * is_grouped)):
        size = min(step, count - start)
        outside: dict[str, Mask] = defaultdict(np.zeros(size, bool).copy)
        stray: dict[str, Mask] = defaultdict(np.zeros(size, bool).copy)
        for place, target in enumerate(targets):
            table, read = tables[target.table], numbers[target.table]
            facts = _inputs(target, table, read, start, size, calendars)
            rows = facts.row_numbers[target.table].astype(int) - 1
            columns: Values = dict(facts.columns.items())
            held = target.holds(columns, len(rows))
            found = target.predicted(record, columns, len(rows))
            values[rows, place] = np.where(held, found, 0.0)
            for name, shares in terms.items():
                own = form_values(parts[place].get(name, Form()), record, columns, len(rows))
                shares[rows, place] = np.where(held, own, 0.0)
            for horizon, times in stray_times(target.form, record, columns, len(rows)):
                stray[str(horizon)][rows - start] |= ~np.isnan(times)
            for name, beyond in _outside(record, coverage, target.form, columns, len(rows)):
                outside[f"`{name}`"][rows - start] |= beyond & held
        unpromised.add(start, outside)
        untimely.add(start, stray)
    labels, warnings = tuple(t.label for t in targets), _warnings(unpromised, untimely, count)
    inputs: dict[Table, list[Column]] = defaultdict(list)
    for name, table in tables.items():
        inputs[table] += numbers[name]
    notes = dict.fromkeys(
        note
        for table, own in inputs.items()
        for note in (*table.notes, *doubtful_dates(table, own, calendars))
    )
    return Prediction(labels, values, tuple(inputs), (*notes, *warnings), terms)


def _open(names: Sequence[str], data: object, model: CheckedModel) -> dict[str, Table]:
    """One table serves every fit statement. Tables given by name select their own statements."""
    if is_by_table(data):
        given = given_tables(names, data)
        return {name: open_new_table(given[name], name, model.tables) for name in given}
    return dict.fromkeys(names, open_new_table(data, names[0], model.tables))


def _common_length(tables: Mapping[str, Table]) -> int:
    counts = {name: table.row_count for name, table in tables.items()}
    if len(set(counts.values())) > 1:
        listed = ", ".join(f"`{name}` has {count}" for name, count in counts.items())
        message = f"the tables differ in their number of rows: {listed}"
        advice = "predict for one table at a time, giving only that one by its name"
        raise DataError(Diagnostic(codes.CANNOT_PREDICT, message, suggestion=advice))
    return next(iter(counts.values()))


def _numbers(
    targets: Sequence[Target], tables: Mapping[str, Table], record: Record, calendars: Calendars
) -> dict[str, Mapping[Column, Array]]:
    """Each table's input columns, read once for all its targets."""
    numbers: dict[str, Mapping[Column, Array]] = {}
    for name, table in tables.items():
        columns = [*dict.fromkeys(c for t in targets if t.table == name for c in t.columns)]
        shrunk = shrunk_columns(record.model)
        seen = {column: record.seen_levels(column) for column in columns if column not in shrunk}
        unseen = {(c, j) for c in seen for j, x in enumerate(c.levels) if x not in seen[c]}
        numbers[name] = read_columns(table, columns, unseen, shrunk, calendars)
        forms = (target.form for target in targets if target.table == name)
        absent = [levels for form in forms for levels in record.unseen_combinations(form)]
        refuse_combinations(table, numbers[name], absent)
    return numbers


def _inputs(
    target: Target,
    table: Table,
    numbers: Mapping[Column, Array],
    start: int,
    size: int,
    calendars: Calendars,
) -> Facts:
    """Of `size` rows from `start`, those that have every input that the target needs."""
    chunk = {column: numbers[column][start : start + size] for column in target.columns}
    complete = ~incomplete(chunk, target.gapped, size)
    facts = Facts(
        columns={column: values[complete] for column, values in chunk.items()},
        row_numbers={target.table: np.flatnonzero(complete).astype(float) + start + 1},
        tables={target.table: table},
        calendars=calendars,
    )
    try:
        for role, formula in formulas_of(target.form):
            # The survival at a time of zero is 1, though log(time) has no value there.
            if not (target.follow_up and target.follow_up.time in leaves(formula)):
                facts.on_rows(formula, target.table, None, role)
        if target.follow_up:
            check_follow_up(target.follow_up, facts)
        check_rows((*target.form.per_row(),) * bool(complete.any()), facts)
    except DataError:
        # The message counts the faulty rows, so it must see them all.
        if size < table.row_count:
            _inputs(target, table, numbers, 0, table.row_count, calendars)
        raise
    return facts


def _outside(
    record: Record, coverage: Callable[[Member], Coverage], form: Form, columns: Values, count: int
) -> Iterator[tuple[str, Mask]]:
    fitted, by_level = record.estimate.functions, ByLevel(columns, count)
    for atom, coefficient in form.terms:
        if isinstance(atom, Aggregate) and atom.is_per_row:
            pool = pool_of(atom, columns, count, None)
            for name, beyond in _outside(record, coverage, atom.body, pool.values, pool.count):
                yield name, pool.of(beyond.astype(float)) > 0
        # A trajectory's constraints are conditions on a path, not shapes of a prediction.
        if isinstance(atom, Evaluation) and not horizon_of(fitted[atom.member].kernel):
            rows, own = by_level.within(coefficient)
            is_read = evaluate(coefficient, own) != 0 if labelled_columns(coefficient) else True
            for name, beyond in coverage(atom.member).outside(points_of(atom, own, len(rows))):
                if name not in record.outcome.whole_line:
                    outside = np.zeros(count, bool)
                    outside[rows] = beyond & is_read
                    yield name, outside


def _warnings(unpromised: _Tally, untimely: _Tally, total: int) -> Iterator[Diagnostic]:
    if unpromised.count:
        message = f"{unpromised.outside(total, 'the region of')}, where that shape is not promised"
        advice = "to have the shape hold there, widen the region with `on` and solve again"
        yield Diagnostic(codes.OUTSIDE_REGION, message, suggestion=advice)
    if untimely.count:
        where = untimely.outside(total, "the trajectory's interval")
        yield Diagnostic(codes.NO_TRAJECTORY_THERE, f"{where}, where it has no value")
