"""Entering a model's names into its scope."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from shapedsl.diagnostics import Span
from shapedsl.model.checked import DEFAULT_TABLE, TableOption, TableSource
from shapedsl.model.dates import Day
from shapedsl.semantics import codes
from shapedsl.semantics.builtins import BUILTINS
from shapedsl.semantics.limits import MAX_ARGUMENTS, MAX_DECLARATIONS
from shapedsl.semantics.report import each, error, listing
from shapedsl.semantics.scope import DERIVATIVE, Scope
from shapedsl.syntax import tree
from shapedsl.syntax.words import RESERVED_WORDS


def declare_tables(statements: Sequence[tree.Stmt], scope: Scope) -> None:
    for node in statements:
        scope.tables_failed |= isinstance(node, tree.BrokenStmt) and node.word == "data"
        if not isinstance(node, tree.DataStmt):
            continue
        name = node.name.name if node.name else DEFAULT_TABLE
        with scope.report.catching():
            if name in scope.tables:
                scope.tables_failed = True
                message = "a second table needs a name"
                if node.name:
                    message = f"there are two tables named `{name}`"
                raise error(codes.DECLARED_TWICE, message, node.span, 'write `data other = "…"`')
            scope.tables[name] = TableSource(name, node.path, node.span)
            if node.name:
                _check_name(node.name)
            if node.path == "":
                raise error(codes.BAD_VALUE, "the path is empty", node.span)
            options = tuple(each(_table_option, [*_one_by_one(node.options)]))
            scope.tables[name] = TableSource(name, node.path, node.span, options)
    if not scope.tables:
        scope.tables[DEFAULT_TABLE] = TableSource(DEFAULT_TABLE, None)


def _one_by_one(options: Sequence[tree.Clause]) -> Iterator[tree.Clause]:
    """A list of markers is one `missing` for each."""
    for node in options:
        is_list = node.name.name == "missing" and isinstance(node.value, tree.Brackets)
        items = getattr(node.value, "items", ()) if is_list else [node.value]
        yield from (replace(node, value=item) for item in items)


def _table_option(node: tree.Clause) -> TableOption:
    name = node.name.name
    match node.value:
        case tree.Numeral(value=Day(), text=text):  # It names a cell as that is written.
            return TableOption(name, text, node.span)
        case tree.Text(value=value) | tree.Numeral(value=value) | tree.Name(name=value):
            return TableOption(name, value, node.span)
        case tree.SumExpr(signs=(sign,), terms=(tree.Numeral(value=size),)):
            return TableOption(name, -size if sign == "-" else size, node.span)
    message = f"the option `{name}` takes quoted text, a number or a word"
    raise error(codes.BAD_VALUE, message, node.value.span, f'write `{name} = "…"`')


def declare_names(statements: Sequence[tree.Stmt], scope: Scope) -> None:
    declared = [node for node in statements if isinstance(node, tree.Decl)]
    _check_count([node.name for node in declared])
    for declaration in declared:
        with scope.report.catching():
            declare(declaration, scope)
    for node in statements:
        if isinstance(node, tree.BrokenStmt):
            scope.failed.update({*node.names} - {*scope.declarations, *BUILTINS})
            if node.word == "fit":
                scope.a_fit_failed = True
                scope.unsettled.update(scope.declarations)


def declare(node: tree.Decl, scope: Scope) -> None:
    name = node.name.name
    if earlier := scope.declarations.get(name):
        message = f"`{name}` is already declared on line {earlier.span.line}"
        raise error(codes.DECLARED_TWICE, message, node.name.span, "rename one of them")
    scope.declarations[name] = node
    if isinstance(node, tree.Family):
        scope.index_names.update(index.name.name for index in node.indices)
    if isinstance(node, tree.FunctionDecl):
        scope.argument_names.update(scope.arguments_of(name))
    scope.failed.add(name)
    _check_name(node.name)
    if len(scope.arguments_of(name)) > MAX_ARGUMENTS:
        message = f"a function has at most {MAX_ARGUMENTS} arguments"
        raise error(codes.TOO_LARGE, message, node.name.span)
    if isinstance(node, tree.KernelDecl) and len(node.parameters) < 2:
        message = "a kernel's first two parameters are its points"
        advice = f"write `kernel {name}(a, b) = …`"
        raise error(codes.WRONG_OPERANDS, message, node.name.span, advice)
    scope.failed.remove(name)


def declare_by_use(fits: Sequence[tree.FitStmt], scope: Scope) -> list[tree.FunctionDecl]:
    """Declare the functions that are first applied on the right of a fit."""
    calls = [found for fit in fits for found in _outer_calls(fit.prediction, scope)]
    applied = {name.name: name for name, _ in calls}
    _check_count([*applied.values()])
    declared = []
    for name, call in calls:
        # In `f(x) + df(x)`, the second is a derivative of the first.
        spelling = DERIVATIVE.fullmatch(name.name)
        is_derivative = spelling is not None and spelling[2] in applied
        if name.name not in scope.declarations and not is_derivative:
            function = tree.FunctionDecl(name.span, name, (), _argument_names(call, scope))
            with scope.report.catching():
                declare(function, scope)
                declared.append(function)
    return declared


def give_up_on(fit: tree.FitStmt, scope: Scope) -> None:
    """A fit has failed: its functions have no `K`, and those it meant to declare stay quiet."""
    scope.a_fit_failed = True
    scope.unsettled.update(scope.mentions([fit]).owners)
    for node in fit.prediction.walk():
        if isinstance(node, tree.Call) and (head := _callee(node) or _callee(node.callee)):
            is_known = head.name in scope.declarations or scope.is_derivative(head.name)
            if not is_known and head.name not in BUILTINS:
                scope.failed.add(head.name)


def in_dependency_order(scope: Scope) -> list[tree.Decl]:
    """Params, lets and sets, each after those it uses. Those in a cycle are marked as failed."""
    nodes = scope.declared(tree.ParamDecl, tree.LetDecl, tree.SetDecl)
    uses = {name: [n for n in _names_used(nodes[name], scope) if n in nodes] for name in nodes}
    while True:
        try:
            return [nodes[name] for name in TopologicalSorter(uses).static_order()]
        except CycleError as found:
            cycle = sorted(set(found.args[1]), key=lambda name: nodes[name].span.start)
            scope.failed.update(cycle)
            uses |= {name: [] for name in cycle}
            through = f", through {listing(cycle[1:])}" if cycle[1:] else ""
            message = f"`{cycle[0]}` is defined in terms of itself{through}"
            advice = None if through else "backticks give a column of the same name"
            scope.complain(codes.CIRCULAR, message, nodes[cycle[0]].name.span, advice)


def _names_used(node: tree.Decl, scope: Scope) -> list[str]:
    *_, body = node.children()
    called = {head.name for head in map(_callee, body.walk()) if head}
    hidden = {*scope.arguments_of(node.name.name), *scope.index_names} - called
    names = (found.name for found, _, _ in scope.names_in([body]) if found.name not in hidden)
    return [*dict.fromkeys(scope.as_derivative(name)[0] for name in names)]


def _callee(node: tree.SyntaxNode) -> tree.Name | None:
    if not isinstance(node, tree.Call | tree.Prime | tree.Subscript):
        return None
    head = next(node.children())
    return head if isinstance(head, tree.Name) else None


def _check_count(names: Sequence[tree.Name]) -> None:
    if len(names) > MAX_DECLARATIONS:
        message = f"a model declares at most {MAX_DECLARATIONS} names"
        advice = "give similar functions or variables one name and an index"
        raise error(codes.TOO_LARGE, message, names[MAX_DECLARATIONS].span, advice)


def _check_name(name: tree.Name) -> None:
    if name.name in RESERVED_WORDS:
        message = f"`{name.name}` starts a statement, so it cannot be declared as a name"
        raise error(codes.MISPLACED, message, name.span, "choose another name")


def applied_names(nodes: Sequence[tree.Expr]) -> list[str]:
    heads = (node if isinstance(node, tree.Name) else _callee(node) for node in nodes)
    return [head.name for head in heads if head]


def _outer_calls(node: tree.SyntaxNode, scope: Scope) -> Iterator[tuple[tree.Name, tree.Call]]:
    """Calls of undeclared names, except inside a function's arguments, where none can stand."""
    if not isinstance(node, tree.Call) or not isinstance(node.callee, tree.Name):
        if isinstance(node, tree.SumExpr | tree.ProductExpr | tree.Power | tree.Where | tree.By):
            for child in node.children():
                yield from _outer_calls(child, scope)
        return
    name = node.callee.name
    if name in BUILTINS or isinstance(scope.declarations.get(name), tree.LetDecl):
        for operand in node.operands:
            yield from _outer_calls(operand, scope)
    elif node.operands and name not in scope.failed and not scope.is_derivative(name):
        yield node.callee, node


def _argument_names(call: tree.Call, scope: Scope) -> tuple[tree.Name, ...]:
    """Each argument is named after its first column, or failing that, after its position."""
    names: dict[str, Span] = {}
    for position, operand in enumerate(call.operands, 1):
        heads = {id(node.callee) for node in operand.walk() if isinstance(node, tree.Call)}
        columns = (
            node.name
            for node in operand.walk()
            if isinstance(node, tree.ColumnName)
            or (
                isinstance(node, tree.Name)
                and id(node) not in heads
                and not scope.is_taken(node.name)
                and (node.name != "pi" or node is operand)
            )
        )
        name = next((column for column in columns if column not in names), f"x{position}")
        while name in names:
            name += "_"
        names[name] = operand.span
    return tuple(tree.Name(span, name) for name, span in names.items())
