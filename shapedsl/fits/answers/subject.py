"""What a question is asked of: its values, and the places and scales at which it varies."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from shapedsl.diagnostics import DataError, Diagnostic
from shapedsl.diagnostics.layout import figure
from shapedsl.kernels import kernel_function
from shapedsl.model.fitted import continuation_of
from shapedsl.model.forms import Atom, Evaluation, Form
from shapedsl.model.formula_calculus import affine_in_one_argument, differentiate
from shapedsl.model.formulas import (
    ZERO,
    Argument,
    Array,
    Formula,
    Values,
    apply,
    evaluate,
    number,
    varies,
)
from shapedsl.records import codes
from shapedsl.records.record import Record
from shapedsl.records.trajectories import interval_text
from shapedsl.records.values import form_values, stray_times


def coordinate_text(value: float) -> str:
    """A large coordinate, such as a time, keeps its fraction."""
    return figure(value, 7 if abs(value) < 1e3 else 15)


@dataclass(frozen=True, eq=False)
class Detail:
    """Along one axis, a function's centres and length scale. A rough one has kinks at them."""

    centres: Array
    length: float
    is_rough: bool


@dataclass(frozen=True, eq=False)
class Subject:
    """`name` is what the model calls it, and `label` is for messages. Points are (n, arguments)."""

    record: Record
    name: str
    label: str
    arguments: tuple[str, ...]
    form: Form

    def values(self, points: Array) -> Array:
        """NaN or infinite where it is undefined."""
        return form_values(self.form, self.record, self._named(points), len(points))

    def finite_values(self, points: Array) -> Array:
        values = self.values(points)
        if not (finite := np.isfinite(values)).all():
            raise self.no_answer(f"is undefined or infinite at {self.place(points[~finite][0])}")
        return values

    def require_in_time(self, points: Array) -> None:
        for system, times in stray_times(self.form, self.record, self._named(points), len(points)):
            time, interval = figure(times[~np.isnan(times)][0], 15), interval_text(system)
            message = f"{self.label} has no value at {time}: its trajectory is on {interval}"
            raise DataError(Diagnostic(codes.OUTSIDE_INTERVAL, message))

    def evaluations(self) -> list[Evaluation]:
        return [atom for atom, _ in self.form.terms if isinstance(atom, Evaluation)]

    def slope(self, axis: int) -> "Subject | None":
        """The partial derivative, wherever it exists. None if a formula in it has a kink."""
        argument = Argument(self.arguments[axis])
        terms: list[tuple[Atom, Formula | None]] = []
        for atom, factor in self.form.terms:
            terms.append((atom, differentiate(factor, argument)))
            if isinstance(atom, Evaluation):
                for own, coordinate in enumerate(atom.point):
                    rate = differentiate(coordinate, argument)
                    order = tuple(n + (j == own) for j, n in enumerate(atom.order))
                    terms.append((replace(atom, order=order), rate and apply("mul", factor, rate)))
        constant = differentiate(self.form.constant, argument)
        if constant is None or any(factor is None for _, factor in terms):
            return None
        kept = tuple((atom, factor) for atom, factor in terms if factor and factor != ZERO)
        return replace(self, form=Form(kept, constant))

    def details(self, axis: int) -> Iterator[Detail]:
        for atom in self.evaluations():
            expansion = self.record.estimate.functions[atom.member]
            kernel = kernel_function(expansion.kernel, len(atom.point))
            for own, coordinate in enumerate(atom.point):
                line = affine_in_one_argument(coordinate)
                if line and line[0].name == self.arguments[axis] and (slope := number(line[1])):
                    centres = (expansion.centres[:, own] - number(line[2])) / slope
                    yield Detail(centres, kernel.length_scales[own] / abs(slope), kernel.is_rough)
                    if beyond := continuation_of(self.record.model, atom.member):
                        joints = (np.array([beyond.lower, beyond.upper]) - number(line[2])) / slope
                        yield Detail(joints, np.inf, is_rough=True)

    def transformed(self, points: Array) -> Array:
        """The coordinates such as log(x), which `details` cannot place, in length scales."""
        found = [np.zeros(len(points))]
        for atom in self.evaluations():
            kernel = self.record.estimate.functions[atom.member].kernel
            for own, coordinate in enumerate(atom.point):
                if varies(coordinate) and not affine_in_one_argument(coordinate):
                    length = kernel_function(kernel, len(atom.point)).length_scales[own]
                    found.append(found[0] + evaluate(coordinate, self._named(points)) / length)
        return np.column_stack(found)

    def length(self, axis: int) -> float:
        return min((detail.length for detail in self.details(axis)), default=np.inf)

    def place(self, point: Array) -> str:
        pairs = zip(self.arguments, point, strict=True)
        return ", ".join(f"{name} = {coordinate_text(value)}" for name, value in pairs)

    def no_answer(self, complaint: str, advice: str | None = None) -> DataError:
        return DataError(Diagnostic(codes.NO_ANSWER, f"{self.label} {complaint}", None, advice))

    def _named(self, points: Array) -> Values:
        return dict(zip(map(Argument, self.arguments), points.T, strict=True))
