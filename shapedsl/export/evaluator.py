"""The intermediate form: all that `predict` does for one row, as one routine."""

import contextlib
import functools
import math
import operator
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import TypeAlias

import numpy as np

from shapedsl.binding import columns_in
from shapedsl.diagnostics import Diagnostic, ModelError
from shapedsl.export import codes
from shapedsl.export.graph import (
    ALWAYS,
    Routine,
    Traced,
    apply,
    every,
    present,
    routine,
    search,
    take,
    traced,
)
from shapedsl.export.spaces import function_value
from shapedsl.model.dates import Calendar, Day
from shapedsl.model.forms import Atom, Evaluation, Form
from shapedsl.model.formulas import ONE, Argument, Array, Column, Formula, Operation, varies
from shapedsl.model.levels import Combination, gated, labelled_columns
from shapedsl.model.printing import formula_text
from shapedsl.model.regions import Region
from shapedsl.model.wide import UNSEEN, shrunk_columns
from shapedsl.records import Record
from shapedsl.records.prediction import Target, input_calendars, targets_of
from shapedsl.records.values import form_values
from shapedsl.tables.cells import MISSING_LABELS
from shapedsl.tables.spellings import appearance

_Places: TypeAlias = Mapping[float | str, int]

_LEVELS_SHOWN = 100


@dataclass(frozen=True)
class Input:
    """A column that an evaluator reads. It arrives as doubles, with NaN for a missing cell.

    A column of text arrives as each label's place in `levels`, and any other as its numbers.
    `markers` are the cells that the model's `data` statements count as missing. Where it
    `takes_unseen` levels, any other number stands for one. Its `calendar` is None where the fit
    does not know whether it held dates.
    """

    name: str
    levels: tuple[float | str, ...]
    markers: tuple[float | str, ...]
    takes_unseen: bool
    calendar: Calendar | None = None

    @property
    def is_dated(self) -> bool:
        return self.calendar not in (None, "none")

    @functools.cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(level for level in self.levels if isinstance(level, str))

    @property
    def missing_texts(self) -> tuple[str, ...]:
        own = (m if isinstance(m, str) else repr(m).removesuffix(".0") for m in self.markers)
        return (*sorted(MISSING_LABELS), *own)

    @property
    def description(self) -> str:
        first = enumerate(self.levels[:_LEVELS_SHOWN])
        shown = [
            f"{x!r} = {j}"
            if self.labels
            else f"{x.text} = {x!r}"
            if isinstance(x, Day)
            else repr(x)
            for j, x in first
        ]
        shown += [f"... ({len(self.levels):,} in all)"] * (len(self.levels) > _LEVELS_SHOWN)
        shown += ["or an unseen level"] * self.takes_unseen
        name = self.name + ", a date" * self.is_dated
        return f"{name}, one of {', '.join(shown)}" if self.levels else name

    @functools.cached_property
    def codes(self) -> dict[float | str, float]:
        """The number that each level arrives as."""
        return {x: j if isinstance(x, str) else x for j, x in enumerate(self.levels)}

    @functools.cached_property
    def spellings(self) -> dict[str, int]:
        """Each label's place: as it is, plain, with decomposed accents and with no-break spaces."""
        alike = {
            text.replace(" ", space): j
            for j, plain in reversed([*enumerate(map(appearance, self.labels))])
            for text, space in product((plain, unicodedata.normalize("NFD", plain)), " \xa0")
        }
        return alike | {label: j for j, label in enumerate(self.labels)}

    def read(self, place: int) -> Traced:
        value = Traced("input", datum=place)
        for marker in () if self.labels else self.markers:
            with contextlib.suppress(ValueError):
                value = apply("where", apply("equal", value, float(marker)), math.nan, value)
        return value


@dataclass(frozen=True)
class Evaluator:
    """A fit's prediction as one routine, with the lines of the `preface` that describes it.

    The routine's results are a value for each of `outputs`, then a condition for each fault.
    A fault is a reason for which `predict` refuses a row. The outputs that it touches are NaN.
    Where a target can tell dates from numbers, numbers count from the `epoch`, or are refused.
    """

    inputs: tuple[Input, ...]
    outputs: tuple[str, ...]
    faults: tuple[str, ...]
    routine: Routine
    preface: tuple[str, ...]
    epoch: str | None


def row_by_row(record: Record) -> Record:
    """A group's sum or a window's integral is no function of one row, so its functions stand in."""
    if not any(target.form.per_row() for target in targets_of(record.model)):
        return record
    model = replace(record.model, fits=(), interpolations=())
    return replace(record, problem=replace(record.problem, model=model))


def evaluator_of(record: Record) -> Evaluator:
    if not (targets := targets_of(record.model)):
        message = "the model has no fit statement and no function, so there is nothing to export"
        raise ModelError(Diagnostic(codes.CANNOT_EXPORT, message))
    tracer = _Tracer(record, [*dict.fromkeys(c for t in targets for c in t.columns)])
    results = [*map(tracer.output, targets), *tracer.faults.values()]
    labels = tuple(target.label for target in targets)
    preface = _preface(record, tracer.inputs, labels)
    faults, epoch = tuple(tracer.faults), "1970-01-01" if record.calendars.are_recovered else None
    return Evaluator(tracer.inputs, labels, faults, routine(results), preface, epoch)


class _Tracer:
    """A recorder of what `predict` computes from these columns, and of the faults that it finds."""

    def __init__(self, record: Record, columns: Sequence[Column]) -> None:
        self._record = record
        # As one table serves every fit statement, columns with one name are one input.
        names = [*dict.fromkeys(column.name for column in columns)]
        shrunk = shrunk_columns(record.model)
        seen = {
            c: {x: j for j, x in enumerate(c.levels)} if c in shrunk else record.seen_levels(c)
            for c in columns
        }
        self.inputs = tuple(
            _input(record, {c: seen[c] for c in columns if c.name == n}, shrunk) for n in names
        )
        self.faults: dict[str, Traced] = {}
        self._values: dict[Argument | Column, Traced] = {}
        self._faulty: dict[Column, Traced] = {}
        for column in columns:
            source = self.inputs[place := names.index(column.name)]
            given = value = source.read(place)
            fault = "is infinite"
            if column.levels:
                other = apply("where", present(given), UNSEEN, math.nan)
                value = _level_place(
                    seen[column], source, given, other if column in shrunk else math.nan
                )
                fault = "has a level that the fit has not seen"
            self._values[column] = value
            self._faulty[column] = present(given) & ~apply("finite", value)
            if column not in shrunk:
                self._forbid(f"`{column.name}` {fault}", self._faulty[column])

    def output(self, target: Target) -> Traced:
        usable = complete = every(
            ~self._faulty[c] if c in target.gapped else apply("finite", self._values[c])
            for c in target.columns
        )
        unseen = self._record.unseen_combinations(target.form)
        for columns, table in _tables((levels, 1.0) for levels in unseen):
            is_seen = apply("equal", self._entry(columns, table), 0)
            names = " and ".join(f"`{column.name}`" for column in columns)
            self._forbid(f"the fit has not seen these {names} together", complete & ~is_seen)
            usable &= is_seen
        for formula in dict.fromkeys(gated(formula)[1] for formula in target.formulas):
            if isinstance(formula, Operation):
                defined = apply("finite", self._formula(formula))
                for column in (c for c in columns_in([formula]) if c in target.gapped):
                    defined |= ~present(self._values[column])
                self._forbid(f"`{formula_text(formula)}` is not finite", complete & ~defined)
                usable &= defined
        return apply("where", usable, self._response(target), math.nan)

    def _response(self, target: Target) -> Traced:
        value, link = self._form(target.form), target.loss and target.loss.link
        if link == "log":
            value = apply("exp", value)
        if link == "logit":
            return apply("div", 1, apply("exp", -value) + 1)
        if target.support is not None and isinstance(atom := target.form.terms[0][0], Evaluation):
            inside = _inside(target.support, [*map(self._formula, atom.point)])
            return apply("where", inside, apply("max", value, 0), 0)
        return value

    def _form(self, form: Form) -> Traced:
        value = self._formula(form.constant)
        effects: dict[Formula, list[tuple[Combination, float]]] = {}
        for atom, coefficient in form.terms:
            levels, multiplier = gated(coefficient)
            if isinstance(atom, Evaluation) and any(map(varies, atom.point)):
                value += self._term(atom, coefficient)
            elif levels:
                effects.setdefault(multiplier, []).append((levels, self._fixed(atom)))
            else:
                value += self._formula(coefficient) * self._fixed(atom)
        for multiplier, entries in effects.items():
            for columns, table in _tables(entries):
                value += self._formula(multiplier) * self._entry(columns, table)
        return value

    def _entry(self, columns: Sequence[Column], table: Array) -> Traced:
        """Zero where a label is missing."""
        index = self._values[columns[0]]
        for column in columns[1:]:
            index = index * len(column.levels) + self._values[column]
        return take([*table.flat, 0], apply("where", present(index), index, table.size))

    def _fixed(self, atom: Atom) -> float:
        return float(form_values(Form(((atom, ONE),)), self._record, {}, 1)[0])

    def _term(self, atom: Evaluation, coefficient: Formula) -> Traced:
        factor, at = self._formula(coefficient), [*map(self._formula, atom.point)]
        # A group's curve is needed in that group's rows only.
        needed = ~apply("equal", factor, 0) if labelled_columns(coefficient) else ALWAYS
        fitted = self._record.estimate.functions[atom.member]
        value = function_value(fitted, atom.order, at, needed)
        return apply("where", needed, apply("mul", factor, value), 0)

    def _formula(self, formula: Formula) -> Traced:
        return traced(formula, self._values)

    def _forbid(self, fault: str, condition: Traced) -> None:
        self.faults[fault] = self.faults[fault] | condition if fault in self.faults else condition


def _tables(
    entries: Iterable[tuple[Combination, float]],
) -> Iterable[tuple[Sequence[Column], Array]]:
    """The entries summed, in a table for each set of columns, with an axis for each column."""
    tables: dict[tuple[Column, ...], Array] = {}
    for levels, entry in entries:
        columns, places = zip(*levels, strict=True)
        tables.setdefault(columns, np.zeros([len(c.levels) for c in columns]))[places] += entry
    return tables.items()


def _inside(region: Region, at: Sequence[Traced]) -> Traced:
    values: Mapping[Argument | Column, Traced] = dict(zip(region.axes, at, strict=True))
    boxes = []
    for box in region.boxes:
        sides = zip(at, *box.corners(), strict=True)
        bounds = [pair for x, lower, upper in sides for pair in ((lower, x), (x, upper))]
        bounds += [(0, traced(cut, values)) for cut in box.cuts]
        boxes.append(every(apply("at_most", *pair) for pair in bounds))
    return functools.reduce(operator.or_, boxes)


def _input(record: Record, seen: Mapping[Column, _Places], shrunk: set[Column]) -> Input:
    """From the columns of one name, each with the levels that it may hold."""
    name, tables = next(iter(seen)).name, {column.table for column in seen}
    if len({any(isinstance(level, str) for level in c.levels) for c in seen}) > 1:
        message = f"cannot export the column `{name}`: it is text in one table, numbers in another"
        raise ModelError(Diagnostic(codes.CANNOT_EXPORT, message, None, "rename one of them"))
    levels = dict.fromkeys(level for own in seen.values() for level in own)
    options = (o for table in record.model.tables if table.name in tables for o in table.options)
    markers = tuple(o.value for o in options if o.name == "missing")
    calendar = input_calendars(record.model).columns.get((next(iter(seen)).table, name))
    return Input(name, tuple(levels), markers, shrunk.issuperset(seen), calendar)


def _level_place(seen: _Places, source: Input, value: Traced, other: Traced | float) -> Traced:
    """What formulas read of a column of labels: the place of a level that is seen, or `other`."""
    values, places = zip(*sorted((source.codes[x], j) for x, j in seen.items()), strict=True)
    nearest = search(values, value)
    is_seen = apply("equal", take(values, nearest), value)
    return apply("where", is_seen, take(places, nearest), other)


def _preface(record: Record, inputs: Sequence[Input], outputs: Sequence[str]) -> tuple[str, ...]:
    """Lines of printable characters only, so that users' text cannot end one."""
    source = record.model.source
    lines = [
        f"Exported by shapedsl from a fit of {source.name}, with status {record.outcome.status}.",
        "A shape is promised where the fit's summary says, and nothing here warns elsewhere.",
        "A date is given in days since 1970-01-01.",
        "",
        "Inputs:",
        *(f"  {j}: {given.description}" for j, given in enumerate(inputs)),
        "Outputs:",
        *(f"  {j}: {label}" for j, label in enumerate(outputs)),
        "Model:",
        *(f"  {line}".expandtabs() for line in source.text.splitlines()),
        *(f"With {name} = {value!r}" for name, value in record.params.items()),
    ]
    shown = ("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line) for line in lines)
    return tuple(line.rstrip() for line in shown)
