"""The intermediate form: all that `predict` does for one row, as one routine."""

import functools
import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from shapedsl.binding import columns_in, formulas_of
from shapedsl.diagnostics import Diagnostic, ModelError
from shapedsl.export import codes
from shapedsl.export.functions import function_value
from shapedsl.export.graph import ALWAYS, Node, Routine, apply, every, routine, take, traced
from shapedsl.export.inputs import Input, inputs_of, level_place
from shapedsl.export.trajectories import signal_value
from shapedsl.model.fitted import continuation_of
from shapedsl.model.forms import Atom, Evaluation, Form
from shapedsl.model.formulas import ONE, Argument, Column, Formula, Operation, number, varies
from shapedsl.model.kernels import LinearSystem
from shapedsl.model.levels import indicated, labelled_columns
from shapedsl.model.printing import formula_text
from shapedsl.model.regions import Region
from shapedsl.records import Record
from shapedsl.records.prediction import Target, targets_of
from shapedsl.records.values import form_values


@dataclass(frozen=True)
class Evaluator:
    """The routine's results are a value for each of `outputs`, then a condition for each fault.

    A fault is a reason for which `predict` refuses a row. The outputs that it touches are NaN.
    """

    inputs: tuple[Input, ...]
    outputs: tuple[str, ...]
    faults: tuple[str, ...]
    routine: Routine


def evaluator_of(record: Record) -> Evaluator:
    if not (targets := targets_of(record.model)):
        message = "the model has no fit statement and no function, so there is nothing to export"
        raise ModelError(Diagnostic(codes.CANNOT_EXPORT, message))
    tracer = _Tracer(record, [*dict.fromkeys(c for t in targets for c in columns_of(t))])
    results = [*map(tracer.output, targets), *tracer.faults.values()]
    labels = tuple(target.label for target in targets)
    return Evaluator(tuple(tracer.inputs), labels, tuple(tracer.faults), routine(results))


def columns_of(target: Target) -> tuple[Column, ...]:
    return columns_in(tuple(formula for _, formula in formulas_of(target.form)))


class _Tracer:
    def __init__(self, record: Record, columns: Sequence[Column]) -> None:
        self._record = record
        self.inputs = inputs_of(record, columns)
        self.faults: dict[str, Node] = {}
        self._values: dict[Argument | Column, Node] = {}
        places = {source.name: place for place, source in enumerate(self.inputs)}
        for column in columns:
            source = self.inputs[places[column.name]]
            given = value = source.read(places[column.name])
            fault = "is infinite"
            if column.levels:
                value = level_place(record, column, source, given)
                fault = "has a level that the fit has not seen"
            is_present = apply("equal", given, given)
            self._forbid(f"`{column.name}` {fault}", is_present & ~apply("finite", value))
            self._values[column] = value

    def output(self, target: Target) -> Node:
        usable = complete = every(apply("finite", self._values[c]) for c in columns_of(target))
        for formula in dict.fromkeys(formula for _, formula in formulas_of(target.form)):
            if isinstance(formula, Operation) and not indicated(formula):
                defined = apply("finite", self._formula(formula))
                self._forbid(f"`{formula_text(formula)}` is not finite", complete & ~defined)
                usable &= defined
        return apply("where", usable, self._response(target), math.nan)

    def _response(self, target: Target) -> Node:
        value, link = self._form(target.form), target.loss and target.loss.link
        if link == "log":
            return apply("exp", value)
        if link == "logit":
            return apply("div", 1, apply("exp", -value) + 1)
        if target.support is not None and isinstance(atom := target.form.terms[0][0], Evaluation):
            inside = _inside(target.support, [*map(self._formula, atom.point)])
            return apply("where", inside, apply("max", value, 0), 0)
        return value

    def _form(self, form: Form) -> Node:
        value = self._formula(form.constant)
        effects: dict[Column, list[float]] = {}
        for atom, coefficient in form.terms:
            if isinstance(atom, Evaluation) and any(map(varies, atom.point)):
                value += self._term(atom, coefficient)
            elif level := indicated(coefficient):
                column, place = level
                effects.setdefault(column, [0.0] * len(column.levels))[place] += self._fixed(atom)
            else:
                value += self._formula(coefficient) * self._fixed(atom)
        for column, table in effects.items():
            index = self._values[column]
            value += take(table, apply("where", apply("finite", index), index, 0))
        return value

    def _fixed(self, atom: Atom) -> float:
        return float(form_values(Form(((atom, ONE),)), self._record, {}, 1)[0])

    def _term(self, atom: Evaluation, coefficient: Formula) -> Node:
        factor, at = self._formula(coefficient), [*map(self._formula, atom.point)]
        # A group's curve is needed in that group's rows only.
        needed = ~apply("equal", factor, 0) if labelled_columns(coefficient) else ALWAYS
        expansion = self._record.estimate.functions[atom.member]
        if isinstance(expansion.kernel, LinearSystem):
            output = int(number(atom.point[1]))
            value = signal_value(expansion, expansion.kernel, output, atom.order[0], at[0])
        else:
            beyond = continuation_of(self._record.model, atom.member)
            value = function_value(expansion, beyond, atom.order, at, needed)
        return apply("where", needed, apply("mul", factor, value), 0)

    def _formula(self, formula: Formula) -> Node:
        return traced(formula, self._values)

    def _forbid(self, fault: str, condition: Node) -> None:
        self.faults[fault] = self.faults[fault] | condition if fault in self.faults else condition


def _inside(region: Region, at: Sequence[Node]) -> Node:
    values: Mapping[Argument | Column, Node] = dict(zip(region.axes, at, strict=True))

    def boxes() -> Iterator[Node]:
        for box in region.boxes:
            sides = zip(at, *box.corners(), strict=True)
            bounds = [pair for x, lower, upper in sides for pair in ((lower, x), (x, upper))]
            bounds += [(0, traced(cut, values)) for cut in box.cuts]
            yield every(apply("at_most", *pair) for pair in bounds)

    return functools.reduce(operator.or_, boxes())
