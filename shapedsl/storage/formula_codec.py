"""Formulas in a saved fit: a number, or a list that starts with what it is."""

from typing import Final

from shapedsl.model.formulas import (
    BINARY,
    UNARY,
    Argument,
    Cell,
    Column,
    Formula,
    Number,
    Operation,
    Reduction,
)
from shapedsl.storage.fields import Field

_KINDS: Final = ("sum", "mean", "min", "max")


def write_formula(formula: Formula) -> object:
    match formula:
        case Number(value):
            return float(value)
        case Argument(name):
            return ["argument", name]
        case Column(table, name, _, (_, *_) as levels):
            return ["labels", table, name, [*levels]]
        case Column(table, name):
            return ["column", table, name]
        case Cell(column, row):
            return ["cell", column.table, column.name, row]
        case Reduction(kind, table, operand):
            return ["reduce", kind, table, write_formula(operand)]
        case Operation(name, operands):
            return [name, *map(write_formula, operands)]


def read_formula(field: Field) -> Formula:
    if not isinstance(field.value, list) or not field.value:
        return Number(field.number())
    match field.items()[0].choice(
        ["argument", "column", "labels", "cell", "reduce", *UNARY, *BINARY]
    ):
        case "argument":
            return Argument(field.items(2)[1].text())
        case "column":
            _, table, name = field.items(3)
            return Column(table.text(), name.text())
        case "labels":
            _, table, name, levels = field.items(4)
            values = tuple(
                i.value if isinstance(i.value, str) else i.number() for i in levels.items()
            )
            if not values or len(set(values)) < len(values) or len({*map(type, values)}) > 1:
                raise levels.fault("must be distinct numbers, or distinct texts")
            return Column(table.text(), name.text(), levels=values)
        case "cell":
            _, table, name, row = field.items(4)
            return Cell(Column(table.text(), name.text()), row.whole(1))
        case "reduce":
            _, kind, table, operand = field.items(4)
            return Reduction(kind.choice(_KINDS), table.text(), read_formula(operand))
        case operation:
            _, *operands = field.items(2 if operation in UNARY else 3)
            return Operation(operation, tuple(map(read_formula, operands)))
