"""Calls of the built-in functions."""

from collections.abc import Sequence

from shapedsl.diagnostics import ModelError, did_you_mean
from shapedsl.model import kernels
from shapedsl.model.forms import Form, Member, Norm
from shapedsl.model.formulas import ZERO
from shapedsl.model.horizons import TRAJECTORY
from shapedsl.semantics import algebra, applications, codes, operations, reductions, terms
from shapedsl.semantics.context import Context
from shapedsl.semantics.labels import select
from shapedsl.semantics.report import counted, each, each_joined, error, listing
from shapedsl.semantics.scope import REDUCTIONS
from shapedsl.syntax import tree

_USAGE = {
    "norm": "norm(f)",
    "integral": "integral(f, [0, 1])",
    "diff": "diff(f, x)",
    "laplacian": "laplacian(f)",
}
BUILTINS = (*operations.ELEMENTARY, *REDUCTIONS, *_USAGE, "hessian", "linear", "factor")
KERNEL_BUILTINS = ("dist", "dot")


def call_builtin(name: str, node: tree.Call, context: Context) -> Form:
    if name in ("linear", "factor"):
        return (terms.linear if name == "linear" else terms.factor)(node, context)
    if name == "hessian":
        raise matrix_out_of_place(node)
    if name in KERNEL_BUILTINS:
        return _of_kernel_points(name, node, context)
    count = len(node.operands)
    fewest = 2 if name == "diff" else 1
    most = count if name in ("min", "max", "norm", "diff") else 2 if name == "integral" else 1
    if node.settings or not fewest <= count <= most:
        given = "named settings" if node.settings else counted(count, "operand")
        advice = f"it is used as in `{_USAGE.get(name, name + '(…)')}`"
        raise error(codes.WRONG_OPERANDS, f"`{name}` does not take {given}", node.span, advice)
    match name:
        case "min" | "max" if count > 1:
            return operations.extreme(name, context.forms(node.operands), context, node.span)
        case "sum" | "mean" | "min" | "max":
            return reductions.reduction(name, node, context)
        case "norm":
            members = each_joined(lambda operand: _members(operand, context), node.operands)
            return context.atom(Norm(tuple(dict.fromkeys(members))), node.span)
        case "integral":
            return reductions.integral(node, context)
        case "diff":
            return _diff(node, context)
        case "laplacian":
            orders = [[name, name] for name in arguments_to_derive(node, context)]
            return derivatives(node, orders, context)
    return operations.elementary(name, context.form(node.operands[0]), context, node.span)


def matrix_out_of_place(node: tree.Expr) -> ModelError:
    message = f"a number is needed here, and `{node.text}` is a matrix"
    return error(codes.MISPLACED, message, node.span, "matrices are compared by `>>` and `<<`")


def argument_named(node: tree.Expr, arguments: Sequence[str], owner: str) -> str:
    """The one of `arguments` that the node names."""
    name = node.name if isinstance(node, tree.Name | tree.ColumnName) else node.text
    if name in arguments:
        return name
    advice = did_you_mean(name, arguments)
    advice = advice or (f"choose {listing(arguments, 'or')}" if arguments else None)
    raise error(codes.UNKNOWN_NAME, f"`{name}` is not an argument of `{owner}`", node.span, advice)


def _members(node: tree.Expr, context: Context) -> list[Member]:
    subscript = node if isinstance(node, tree.Subscript) else None
    base = subscript.base if subscript else node
    if not (declared := context.scope.named(base, tree.FunctionDecl)):
        context.enclosed(over_rows=context.over_rows).form(node)
        message = f"`norm` takes a function's name, and `{node.text}` is not one"
        advice = "for the size of an expression, write `integral(e^2)` or `mean(e^2)`"
        raise error(codes.WRONG_OPERANDS, message, node.span, advice)
    name = declared.name.name
    if name in context.scope.outputs and not subscript:
        if context.scope.system and name in context.scope.system.controls:
            advice = f"write `integral({name}^2)`; the norm of a state is the whole trajectory's"
            raise error(codes.MISPLACED_CONTROL, "a control has no norm", node.span, advice)
        return [Member(TRAJECTORY)]
    if subscript or not context.in_objective:
        return [Member(name, tuple(select(name, node.span, subscript, context).values()))]
    # Joint, except along an index that an enclosing reduction runs over.
    indices = context.scope.indices_of(name)
    free = [index for index in indices if index not in context.indices]
    return context.for_each(
        free, node.span, lambda inner: Member(name, tuple(inner.indices[i] for i in indices))
    )


def _diff(node: tree.Call, context: Context) -> Form:
    operand, *written = node.operands
    own = applications.applicable(operand, context).arguments
    arguments = [*dict.fromkeys((*own, *context.bound))]
    names = each(lambda item: argument_named(item, arguments, operand.text), written)
    return derivatives(node, [names], context)


def arguments_to_derive(node: tree.Call, context: Context) -> tuple[str, ...]:
    arguments = applications.applicable(node.operands[0], context).arguments
    if not arguments:
        message = f"`{node.operands[0].text}` has no argument to differentiate in"
        raise error(codes.BAD_DERIVATIVE, message, node.span)
    return arguments


def derivatives(node: tree.Call, orders: Sequence[Sequence[str]], context: Context) -> Form:
    """The sum of the first operand's derivatives, each in a list of arguments."""
    held = [name for name in context.bound if any(name in names for names in orders)]

    def evaluate(symbols: list[str], values: list[Form]) -> Form:
        form = context.binding(held, values).form(node.operands[0])
        renamed = dict(zip(held, symbols, strict=True))
        orders_now = ([renamed.get(name, name) for name in names] for names in orders)
        return algebra.add(
            [applications.differentiated(form, names, context, node.span) for names in orders_now]
        )

    values = [context.argument(name, node.span) for name in held]
    return applications.at_symbols(evaluate, values, context, node.span)


def _of_kernel_points(name: str, node: tree.Call, context: Context) -> Form:
    points = context.kernel_points
    given = [operand.name for operand in node.operands if isinstance(operand, tree.Name)]
    if node.settings or len(node.operands) != 2 or len(given) != 2 or set(given) - set(points):
        message = f"`{name}` takes the kernel's two points"
        advice = f"write `{name}({', '.join(points)})`"
        raise error(codes.WRONG_OPERANDS, message, node.span, advice)
    if given[0] != given[1]:
        return algebra.plain(kernels.DISTANCE if name == "dist" else kernels.DOT)
    square = kernels.FIRST_SQUARED if given[0] == points[0] else kernels.SECOND_SQUARED
    return algebra.plain(ZERO if name == "dist" else square)
