"""Arithmetic that is recorded instead of done, and then listed as steps.

Beside the operations of a formula, there are:

    number, input, centre   a constant, and the numbered input or coordinate of a centre
    sign                    −1, 0 or 1
    at_most, equal, finite  conditions, which `and`, `or` and `not` combine
    where                   the second operand if the first holds, and else the third
    search                  the place of a rising table's last entry at or below the operand, or 0
    take                    a table's entry at a place
    series                  a `Series` at the other operands if the first holds, and else 0
"""

from __future__ import annotations

import functools
import operator
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from shapedsl.model import formulas
from shapedsl.model.formulas import (
    BINARY,
    OF_GAPS,
    UNARY,
    Argument,
    Column,
    Formula,
    Number,
    Operation,
)

Table: TypeAlias = tuple[float, ...]

CONDITIONS = frozenset(("at_most", "equal", "finite", "and", "or", "not"))


@dataclass(frozen=True, eq=False, repr=False)
class Traced:
    """A value that is yet to be computed: an operation on other such values."""

    op: str
    operands: tuple[Traced, ...] = ()
    datum: Any = None

    def __add__(self, other: Traced | float) -> Traced:
        return apply("add", self, other)

    def __sub__(self, other: Traced | float) -> Traced:
        return apply("sub", self, other)

    def __mul__(self, other: Traced | float) -> Traced:
        if isinstance(other, Traced) and self.op == other.op == "exp":
            # A Gaussian then costs one exponential in all, and rounds as in `predict`.
            return apply("exp", self.operands[0] + other.operands[0])
        return apply("mul", self, other)

    def __truediv__(self, other: Traced | float) -> Traced:
        return apply("div", self, other)

    def __pow__(self, other: float) -> Traced:
        return apply("pow", self, other)

    def __neg__(self) -> Traced:
        return apply("neg", self)

    def __and__(self, other: Traced) -> Traced:
        return other if self is ALWAYS else Traced("and", (self, other))

    def __or__(self, other: Traced) -> Traced:
        return Traced("or", (self, other))

    def __invert__(self) -> Traced:
        return Traced("not", (self,))

    def equals(self, value: float) -> bool:
        return self.op == "number" and bool(self.datum == value)


def constant(value: float) -> Traced:
    return Traced("number", datum=float(value))


ALWAYS = Traced("finite", (constant(0),))


def apply(op: str, *given: Traced | float) -> Traced:
    """Only what leaves every result as it was is simplified."""
    operands = tuple(x if isinstance(x, Traced) else constant(x) for x in given)
    first, last = operands[0], operands[-1]
    if (op in UNARY or op in OF_GAPS or op in BINARY) and all(x.op == "number" for x in operands):
        return constant(formulas.number(formulas.apply(op, *(Number(x.datum) for x in operands))))
    if (op in ("add", "sub") and last.equals(0)) or (
        op in ("mul", "div", "pow") and last.equals(1)
    ):
        return first
    if (op == "add" and first.equals(0)) or (op == "mul" and first.equals(1)):
        return last
    if op in ("known", "missing"):
        return apply("where", present(first), *((first, 0) if op == "known" else (0, 1)))
    if op == "where" and first is ALWAYS:
        return operands[1]
    if op == "pow" and last.equals(2):
        return Traced("mul", (first, first))
    return Traced(op, operands)


def present(x: Traced) -> Traced:
    """Whether it is not NaN."""
    return apply("equal", x, x)


def clip(x: Traced, lower: float, upper: float) -> Traced:
    return apply("min", apply("max", x, lower), upper)


def search(table: Iterable[float], x: Traced) -> Traced:
    entries = tuple(map(float, table))
    if x.op == "number":
        return constant(bisect_right(entries, x.datum, 1) - 1)
    return Traced("search", (x,), entries)


def take(table: Iterable[float], place: Traced) -> Traced:
    entries = tuple(map(float, table))
    if place.op == "number":
        return constant(entries[int(place.datum)])
    return Traced("take", (place,), entries)


def every(conditions: Iterable[Traced]) -> Traced:
    return functools.reduce(operator.and_, conditions, ALWAYS)


def traced(formula: Formula, values: Mapping[Argument | Column, Traced]) -> Traced:
    if isinstance(formula, Argument | Column):
        return values[formula]
    if isinstance(formula, Operation):
        return apply(formula.name, *(traced(operand, values) for operand in formula.operands))
    return constant(formulas.number(formula))


@dataclass(frozen=True)
class Instruction:
    """One operation of a routine. Its `operands` are the places of earlier steps."""

    op: str
    operands: tuple[int, ...]
    datum: Any


@dataclass(frozen=True)
class Routine:
    """A list of steps, and the places of those that are its results."""

    steps: tuple[Instruction, ...]
    results: tuple[int, ...]


@dataclass(frozen=True)
class Series:
    """The sum Σⱼ weights[j] · section(point, centre j). `centres` has a table per axis."""

    section: Routine
    centres: tuple[Table, ...]
    weights: Table


def routine(results: Sequence[Traced]) -> Routine:
    """Each distinct step once, after its operands. A long sum is too deep for recursion."""
    steps: dict[Instruction, int] = {}
    places: dict[Traced, int] = {}
    pending = [*reversed(results)]
    while pending:
        node = pending[-1]
        if waiting := [operand for operand in node.operands if operand not in places]:
            pending.extend(reversed(waiting))
        elif pending.pop() not in places:
            step = Instruction(
                node.op, tuple(places[operand] for operand in node.operands), node.datum
            )
            places[node] = steps.setdefault(step, len(steps))
    return Routine(tuple(steps), tuple(places[node] for node in results))
