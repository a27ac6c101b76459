"""`*` and `random(…)`, written out as columns and as declared functions."""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from typing import Any, TypeVar

from shapedsl.diagnostics import Span
from shapedsl.model.printing import name_text
from shapedsl.semantics import codes
from shapedsl.semantics.report import error
from shapedsl.semantics.scope import Scope
from shapedsl.syntax import tree
from shapedsl.tables import holds_labels, is_saved, own_name

_Node = TypeVar("_Node", bound=tree.SyntaxNode)
_RANDOM = "random"


def written_out(statements: Sequence[tree.Stmt], scope: Scope) -> tuple[tree.Stmt, ...]:
    """With columns for each `*` in a fit, and a declared function for each `random(…)`."""
    found = [*statements]
    for place, node in enumerate(found):
        if isinstance(node, tree.FitStmt) and _has_star(node.prediction):
            with scope.report.catching():
                found[place] = _without_stars(node, statements, scope)
    for place, node in enumerate(found):
        if isinstance(node, tree.FunctionDecl) and node.name.name in scope.starred:
            names = scope.starred[node.name.name]
            found[place] = replace(node, parameters=node.parameters or names)
        elif isinstance(node, tree.FunctionDecl) and not node.parameters:
            message = f"`*` stands for columns, and no fit applies `{node.name.name}` to `*`"
            advice = f"write `fit y ~ {node.name.name}(*)`, or name the arguments"
            scope.complain(codes.BAD_WIDE, message, node.span, advice)
            found[place] = tree.BrokenStmt(node.span, "function", (node.name.name,))
        elif stray := next((n for n in node.walk() if isinstance(n, tree.Star)), None):
            message = "`*` stands only in a function on the right of a `fit`"
            if not (isinstance(node, tree.FitStmt) and _has_star(node.prediction)):
                scope.complain(codes.BAD_WIDE, message, stray.span, "elsewhere, write `f` alone")
    if _is_own_name(found, scope):
        return tuple(found)
    declared: dict[str, tree.FunctionDecl] = {}

    def shrunk(node: tree.SyntaxNode) -> tree.SyntaxNode:
        return _with_random(node, declared, scope)

    found = [changed(node, shrunk) for node in found]
    scope.shrunk.update(declared)
    return (*found, *declared.values())


def lacks_columns(scope: Scope) -> bool:
    """Whether stand-ins take the place of a `*`, because its table is not at hand."""
    return bool(scope.starred) and not all(table in scope.schema for table in scope.tables)


def is_checkable(node: tree.ConstraintStmt, scope: Scope) -> bool:
    """Without its table, `f(*)` has no known arity, so only shape words on it are checked."""
    if not lacks_columns(scope):
        return True
    is_named = any(n.is_word("predicted", *scope.starred) for n in node.walk())
    is_bare = all(isinstance(c, tree.Shape) and _is_plain(c) for c in node.conditions)
    return not is_named or (is_bare and node.region is None)


def _is_plain(shape: tree.Shape) -> bool:
    return isinstance(shape.subject, tree.Name) and not any(w.operands for w in shape.words)


def _has_star(node: tree.SyntaxNode) -> bool:
    return any(isinstance(inner, tree.Star) for inner in node.walk())


def changed(node: _Node, change: Callable[[tree.SyntaxNode], tree.SyntaxNode]) -> _Node:
    """With `change` applied to each node from the top down."""

    def visit(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(visit, value))
        return changed(value, change) if isinstance(value, tree.SyntaxNode) else value

    new: Any = change(node)
    found: _Node = replace(new, **{f.name: visit(getattr(new, f.name)) for f in fields(new)})
    return found


def _without_stars(
    fit: tree.FitStmt, statements: Sequence[tree.Stmt], scope: Scope
) -> tree.FitStmt:
    first, *more = (node for node in fit.prediction.walk() if isinstance(node, tree.Star))
    if more:
        raise error(codes.BAD_WIDE, "a fit can have one `*`", more[0].span, "name these columns")
    columns = _unused_columns(fit, statements, scope, first.span)

    def filled(node: tree.SyntaxNode) -> tree.SyntaxNode:
        if not isinstance(node, tree.Call) or first not in node.operands:
            return node
        place = node.operands.index(first)
        operands = (*node.operands[:place], *columns, *node.operands[place + 1 :])
        head = node.callee.base if isinstance(node.callee, tree.Subscript) else node.callee
        scope.starred[head.text] = tuple(map(_parameter, operands))
        return replace(node, operands=operands)

    return replace(fit, prediction=changed(fit.prediction, filled))


def _parameter(operand: tree.Expr) -> tree.Name:
    heads = {id(node.callee) for node in operand.walk() if isinstance(node, tree.Call)}
    named = (n for n in operand.walk() if isinstance(n, tree.Name | tree.ColumnName))
    return tree.Name(operand.span, next((n.name for n in named if id(n) not in heads), "x"))


def _unused_columns(
    fit: tree.FitStmt, statements: Sequence[tree.Stmt], scope: Scope, span: Span
) -> list[tree.ColumnName]:
    """Without the table, those that the shape words name stand in for them."""
    declared = {node.name.name: node for node in statements if isinstance(node, tree.Decl)}
    used: dict[str, str | None] = {}
    pending: list[tree.SyntaxNode] = [fit]
    while pending:
        nodes = [*pending.pop().walk()]
        words = {id(node.callee) for node in nodes if isinstance(node, tree.Call)}
        words |= {id(word) for word in (fit.loss, fit.missing)}
        for node in (node for node in nodes if id(node) not in words or node.text in declared):
            if isinstance(node, tree.ColumnName):
                used[node.name] = node.table
            elif isinstance(node, tree.Name) and node.name not in declared:
                used.setdefault(node.name)
            elif isinstance(node, tree.Name) and isinstance(
                let := declared[node.name], tree.LetDecl
            ):
                declared[node.name] = replace(let, body=let.name, parameters=())
                pending += [let.body] * (let.body is not let.name)
    tables = [t for t in scope.tables if all(own in (t, None) for own in used.values())]
    shapes = (n for s in statements for n in s.walk() if isinstance(n, tree.ShapeWord))
    names = [word.along.name for word in shapes if word.along]
    if not all(table in scope.schema for table in tables):
        return [tree.ColumnName(span, name) for name in dict.fromkeys([*names, "x_", "z_"])]
    known = [name for name in used if scope.tables_with(name)]
    tables = [t for t in tables if all(name in scope.schema[t] for name in known)]
    if len(tables) != 1:
        message = "`*` needs the fit's other columns to say which table is meant"
        advice = "name the response with its table, as in `t.y`"
        raise error(codes.AMBIGUOUS_COLUMN, message, span, advice)
    header = scope.schema[tables[0]]
    taken = {own_name(header, name) for name in known}
    table = tables[0] if len(scope.tables) > 1 else None
    # A column answers to any case and spacing, so its argument is spelt as the model spells it.
    spelt = {own_name(header, name): name for name in names if name in header}
    left = (spelt.get(name, name) for name in header if name not in taken)
    if columns := [tree.ColumnName(span, name, table) for name in left]:
        return columns
    message = "`*` stands for the columns that the fit does not otherwise use, and there are none"
    raise error(codes.BAD_WIDE, message, span)


def _is_own_name(statements: Sequence[tree.Stmt], scope: Scope) -> bool:
    """Whether the model has a function of its own called `random`, or does not use the word."""
    nodes = [node for statement in statements for node in statement.walk()]
    subjects = (node.subject for node in nodes if isinstance(node, tree.Shape))
    names = (node.name for node in statements if isinstance(node, tree.Decl))
    calls = [node for node in nodes if isinstance(node, tree.Call) and _is_random(node)]
    columns: Sequence[tree.Expr] = [x for call in calls for x in call.operands or (call,)]
    if any(is_saved(scope.schema, table) for table in scope.tables):
        # A saved fit lists the columns that it shrinks.
        named = (x for x in columns if isinstance(x, tree.Name | tree.ColumnName))
        columns = [
            x for x in named if any(holds_labels(scope.schema, t, x.name) for t in scope.tables)
        ]
    return not columns or any(node.is_word(_RANDOM) for node in (*subjects, *names))


def _is_random(node: tree.SyntaxNode) -> bool:
    return isinstance(node, tree.Call) and node.callee.is_word(_RANDOM)


def _with_random(
    node: tree.SyntaxNode, declared: dict[str, tree.FunctionDecl], scope: Scope
) -> tree.SyntaxNode:
    """A slope for each level is another function than an effect for each, named by its product."""

    def named(call: tree.Expr, rest: str) -> tree.Expr:
        assert isinstance(call, tree.Call)
        column = call.operands[0] if len(call.operands) == 1 and not call.settings else None
        if not isinstance(column, tree.Name | tree.ColumnName):
            advice = "write `random(school)`; or declare a `function random(…)` of your own"
            scope.complain(codes.WRONG_OPERANDS, "`random` takes one column", call.span, advice)
            return call
        name = tree.Name(call.callee.span, f"random({name_text(column.name)}){rest}")
        parameters, none = (tree.Name(column.span, column.name),), tree.Name(call.span, "none")
        declared.setdefault(
            name.name, tree.FunctionDecl(call.span, name, (), parameters, trend=none)
        )
        return replace(call, callee=name)

    if isinstance(node, tree.ProductExpr) and any(map(_is_random, node.factors)):
        pairs = zip(node.signs, node.factors, strict=True)
        rest = "".join(f" {sign} {factor.text}" for sign, factor in pairs if not _is_random(factor))
        factors = tuple(named(own, rest) if _is_random(own) else own for own in node.factors)
        return replace(node, factors=factors)
    return named(node, "") if isinstance(node, tree.Call) and _is_random(node) else node
