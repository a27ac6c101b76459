"""The column behind a function's argument, as `dose` is behind that of `f(log(dose))`."""

from collections.abc import Iterable, Sequence
from dataclasses import fields

from shapedsl.model.forms import Form
from shapedsl.model.formulas import Argument, Column, Formula, Operation, substitute
from shapedsl.semantics import algebra
from shapedsl.semantics.scope import Scope
from shapedsl.syntax import tree


def supplied(function: str, argument: str, scope: Scope) -> tuple[Column, Formula] | None:
    """The one column of numbers that the fits give an argument, and their formula in it."""
    formulas = [formula for _, formula in scope.supplies.get((function, argument), ())]
    columns = {leaf for formula in formulas for leaf in algebra.running(formula)}
    column = next(iter(columns), None)
    if len(formulas) == len(columns) == 1 and isinstance(column, Column) and not column.levels:
        return column, formulas[0]
    return None


def from_columns(function: str, point: Sequence[Formula], scope: Scope) -> tuple[Formula, ...]:
    """A point in the units of the columns, in those of the function's arguments."""
    found = (supplied(function, argument, scope) for argument in scope.arguments_of(function))
    return tuple(x if own is None else _at(*own, x) for own, x in zip(found, point, strict=True))


def behind(axis: Argument, forms: Iterable[Form], scope: Scope) -> tuple[Column, Formula] | None:
    """The column whose values an axis takes in these forms, with the formula that it goes into."""
    for atom in algebra.open_evaluations(forms):
        name = atom.member.function
        for argument, coordinate in zip(scope.arguments_of(name), atom.point, strict=False):
            if (own := supplied(name, argument, scope)) and _at(*own, axis) == coordinate:
                return own
    column = scope.term_columns.get(axis.name)
    return (column, column) if column else None


def is_written_out(call: tree.Call, function: str, scope: Scope) -> bool:
    """Whether an operand goes through a fit's own formula, as in `f(log(100))`."""
    written = [*(own.node for own in scope.fitted), *scope.declared(tree.LetDecl).values()]
    uses = [
        node
        for statement in written
        for node in statement.walk()
        if isinstance(node, tree.Call) and any(own.is_word(function) for own in node.callee.walk())
    ]
    found = (supplied(function, argument, scope) for argument in scope.arguments_of(function))
    return any(
        _matches(use.operands[place], operand, own[0].name)
        for place, (own, operand) in enumerate(zip(found, call.operands, strict=False))
        if own and isinstance(own[1], Operation)
        for use in uses
        if place < len(use.operands) and [*use.operands[place].children()]
    )


def _at(column: Column, formula: Formula, value: Formula) -> Formula:
    return substitute(formula, lambda leaf: value if leaf == column else leaf)


def _matches(pattern: object, node: object, column: str) -> bool:
    """Whether a node is the pattern with anything in the column's place."""
    if isinstance(pattern, tree.Name | tree.ColumnName) and pattern.name == column:
        return True
    if isinstance(pattern, tree.SyntaxNode) and type(node) is type(pattern):
        names = [own.name for own in fields(pattern) if own.compare]
        pattern, node = (tuple(getattr(own, name) for name in names) for own in (pattern, node))
    if isinstance(pattern, tuple) and isinstance(node, tuple) and len(pattern) == len(node):
        return all(_matches(*pair, column) for pair in zip(pattern, node, strict=True))
    return pattern == node
