"""The `ask` statements of a model.

Each is arithmetic on named steps. A step is all that reads the fit, so the arithmetic need not be
affine. Its name is an `Argument` that no model can write.
"""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from shapedsl.diagnostics import Span
from shapedsl.model.forms import Form, IndexValue, Variable
from shapedsl.model.formulas import ZERO, Argument, Column, Formula
from shapedsl.model.losses import Link
from shapedsl.model.regions import Box

SweepKind: TypeAlias = Literal["inverse", "argmax", "argmin", "max", "min", "integral"]
# The kinds whose answer is a value of an argument.
PLACES = ("inverse", "argmax", "argmin")
# A column, by its table and its name; None stands for a date that the model writes.
Origin: TypeAlias = tuple[str, str] | None


@dataclass(frozen=True)
class Reading:
    """An affine form, and then any link. Its points may be earlier steps, or a sweep's axes."""

    form: Form
    link: Link | None = None


@dataclass(frozen=True)
class Sweep:
    """One number from a `body` that runs over a box. One that `is_placed` has that box written.

    An inverse looks for its `level`, and a place is given along the `axis` of that number.
    `columns` has the column whose values each axis takes, if there is one.
    One with a `place` finds where a shape changes. Its body only puts that in the column's units.
    """

    kind: SweepKind
    body: Formula
    axes: tuple[Argument, ...]
    box: Box
    is_placed: bool
    level: Formula = ZERO
    axis: int = 0
    label: str = field(default="", compare=False)
    columns: tuple[Column | None, ...] = field(default=(), compare=False)
    place: Variable | None = None


Step: TypeAlias = Reading | Sweep


@dataclass(frozen=True)
class Question:
    """One answer: an `ask` has one for each value of its indices.

    `origins` say how many times it counts from the zero of each column. It is a date if those of
    dates add up to one.
    """

    name: str
    index: tuple[IndexValue, ...]
    formula: Formula
    origins: tuple[tuple[Origin, float], ...] = ()
    span: Span | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Questions:
    """The questions, and the steps that they share."""

    asked: tuple[Question, ...] = ()
    steps: tuple[tuple[Argument, Step], ...] = ()
