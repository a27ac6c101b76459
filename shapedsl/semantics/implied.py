"""The fit supplied for a model that has neither an objective nor a function."""

from collections.abc import Sequence

from shapedsl.diagnostics import Source, Span, did_you_mean
from shapedsl.model.printing import name_text
from shapedsl.model.shape_words import SHAPE_WORDS
from shapedsl.semantics import codes, predicted
from shapedsl.semantics.builtins import BUILTINS
from shapedsl.semantics.report import counted, error, listing
from shapedsl.semantics.scope import Scope
from shapedsl.syntax import tree

_NAME = "f"
_EXPLICIT = tree.FitStmt | tree.DensityStmt | tree.ObjectiveStmt | tree.FunctionDecl
_CONTROL = tree.TrajectoryStmt | tree.DynamicsStmt
_EXPLICIT_WORDS = ("fit", "minimize", "maximize", "function", "trajectory", "dynamics")
_ADVICE = "write the fit, as in `fit y ~ f(x)`"


def is_implied(statements: Sequence[tree.Stmt]) -> bool:
    return not any(
        isinstance(node, _EXPLICIT | _CONTROL)
        or (isinstance(node, tree.BrokenStmt) and node.word in _EXPLICIT_WORDS)
        for node in statements
    )


def implied_fit(statements: Sequence[tree.Stmt], source: Source, scope: Scope) -> tree.FitStmt:
    """The last column on the others. Without a schema, the columns are guessed from the text."""
    table = next(iter(scope.tables))
    start = statements[0].span if statements else Span(source, 0, 0)
    # Until the fit is made, uses of `f` have no error of their own.
    scope.failed.add(_NAME)
    if _NAME in scope.declarations:
        message = "a model with no fit and no function fits `f`, so that name is taken"
        raise error(codes.NO_IMPLIED_FIT, message, scope.declarations[_NAME].name.span, _ADVICE)
    if len(scope.tables) > 1:
        message = f"the model has no fit, and could fit the table {listing(scope.tables, 'or')}"
        raise error(codes.NO_IMPLIED_FIT, message, start, _ADVICE)
    if table not in scope.schema:
        inputs = _guessed_arguments(statements, scope)
        columns = [*inputs, "y" + "_" * max(map(len, inputs)) if "y" in inputs else "y"]
    elif len(columns := [*scope.schema[table]]) < 2:
        has = counted(len(columns), "column")
        message = f"a model with no fit fits the last column on the others, but the table has {has}"
        raise error(codes.NO_IMPLIED_FIT, message, start, _ADVICE)
    scope.failed.remove(_NAME)
    *inputs, response = columns
    text = f"fit {_text(response, scope)} ~ f({', '.join(_text(name, scope) for name in inputs)})"
    if table in scope.schema:
        scope.implied_fit = text
    span = Span(Source("<implied fit>", text), 0, len(text))
    call = tree.Call(span, tree.Name(span, _NAME), tuple(tree.ColumnName(span, n) for n in inputs))
    return tree.FitStmt(span, tree.ColumnName(span, response), call)


def _text(column: str, scope: Scope) -> str:
    is_taken = column in (_NAME, "df", "d2f") or column in scope.declarations
    return f"`{column}`" if is_taken else name_text(column)


def _guessed_arguments(statements: Sequence[tree.Stmt], scope: Scope) -> list[str]:
    """As many as the calls and regions suggest, named as the model names them."""
    nodes = [node for statement in statements for node in statement.walk()]
    constraints = [node for node in nodes if isinstance(node, tree.ConstraintStmt)]
    called = (_NAME,) if scope.is_taken(predicted.WORD) else (_NAME, predicted.WORD)
    calls = [node for node in nodes if isinstance(node, tree.Call) and node.callee.is_word(*called)]
    continuous = [c for c in constraints if not (c.region and c.region.is_word("rows"))]
    conditions = [condition for c in continuous for condition in c.conditions]
    # With no `f` beside it, `predicted` is the word and not an argument.
    uses = {
        id(node)
        for condition in conditions
        if not any(map(_reads_function, condition.walk()))
        for node in condition.walk()
        if node.is_word(predicted.WORD)
    }
    conditions += [node.cut for node in nodes if isinstance(node, tree.Where)]
    inner = [node for condition in conditions for node in condition.walk()]
    heads = uses | {id(n.callee) for n in inner if isinstance(n, tree.Call)}
    heads |= {id(n.subject) for n in inner if isinstance(n, tree.Shape)}
    heads |= {id(n.base) for n in inner if isinstance(n, tree.Subscript)}
    names = [
        found.name
        for found, is_reduced, _ in scope.names_in(conditions)
        if not is_reduced and id(found) not in heads and _is_free(found.name, scope)
    ]
    names += [node.name for node in inner if isinstance(node, tree.ColumnName)]
    names = [*dict.fromkeys(names)]
    is_scalar = any(
        isinstance(node, tree.Prime) or (isinstance(node, tree.Name) and _is_derivative(node.name))
        for node in nodes
    )
    if calls:
        arity = max(1, len(calls[0].operands))
    elif is_scalar:
        arity = 1
    else:
        words = [SHAPE_WORDS.get(n.word.name) for n in inner if isinstance(n, tree.ShapeWord)]
        is_mixed = any(entry and entry.over == "pairs" for entry in words)
        axes = [_axis_count(c.region, scope, 0) for c in continuous if c.region]
        arity = max(2 if is_mixed else 1, len(names), *axes)
    spare = [name for name in ("x", *(f"x{j}" for j in range(2, arity + 2))) if name not in names]
    return [*names, *spare][:arity]


def _reads_function(node: tree.SyntaxNode) -> bool:
    return isinstance(node, tree.Name) and (node.name == _NAME or _is_derivative(node.name))


def _is_derivative(name: str) -> bool:
    return name[0] == "d" and name[1:].lstrip("0123456789") == _NAME


def _is_free(name: str, scope: Scope) -> bool:
    if len(name) > 2 and did_you_mean(name, ["df", "d2f", *scope.declarations]):
        return False
    known = (_NAME, "pi", "inf", "K", "identity", *BUILTINS)
    is_derivative = _is_derivative(name) or scope.is_derivative(name)
    return not (scope.is_taken(name) or name in known or is_derivative)


def _axis_count(node: tree.Expr, scope: Scope, depth: int) -> int:
    """The region's number of axes, as far as its text shows. `depth` counts sets followed."""
    match node:
        case tree.Name(name=name) if depth < 3 and name in (sets := scope.declared(tree.SetDecl)):
            return _axis_count(sets[name].region, scope, depth + 1)
        case tree.ProductExpr():
            return min(100, sum(_axis_count(factor, scope, depth) for factor in node.factors[:10]))
        case tree.Power(exponent=tree.Numeral(value=count)):
            return int(min(100, count * _axis_count(node.base, scope, depth)))
        case tree.Where(region=inner) | tree.Union(regions=(inner, *_)):
            return _axis_count(inner, scope, depth)
        case tree.Call(operands=(first, *_)) | tree.Braces(items=(first, *_)):
            return len(first.items) if isinstance(first, tree.Tuple) else 1
    return 1
