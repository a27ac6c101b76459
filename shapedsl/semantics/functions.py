"""Function declarations, and the checks that need all of a model's fits."""

import difflib
from collections.abc import Sequence
from dataclasses import replace

from shapedsl.diagnostics import did_you_mean
from shapedsl.model.checked import Function, Trend
from shapedsl.model.definiteness import is_positive_definite
from shapedsl.model.forms import Member
from shapedsl.model.formulas import Formula, Number
from shapedsl.model.kernels import is_complete
from shapedsl.semantics import algebra, codes, implied, matrices
from shapedsl.semantics.context import Context
from shapedsl.semantics.kernels import KernelReader
from shapedsl.semantics.operations import ELEMENTARY
from shapedsl.semantics.report import Report, counted, error, listing
from shapedsl.semantics.scope import Mentions, Scope
from shapedsl.syntax import tree

_TRENDS: tuple[Trend, ...] = ("none", "constant", "linear")
_FAMILIAR_FUNCTIONS = {
    *("ln", "lg", "log1p", "expm1", "sqr", "cbrt", "pow", "poly", "logit", "sigmoid", "sign"),
    *("sinh", "cosh", "asin", "acos", "atan", "arcsin", "arccos", "arctan", "ceil", "round"),
    *("offset", "I", "scale"),
}


def function(node: tree.FunctionDecl, context: Context) -> Function:
    scope, name, report = context.scope, node.name.name, Report()
    arguments = scope.arguments_of(name)
    own = frozenset(arguments) - scope.declarations.keys()
    context = replace(context, mentions=Mentions((name,), (name,), own))
    with report.catching():
        trend = _trend(node.trend) if node.trend else "constant" if node.kernel else None
    with report.catching():
        coupling = _coupling(node, node.coupling, context) if node.coupling else None
    with report.catching():
        if node.kernel:
            scope.kernels[name] = KernelReader(name, context).kernel(node.kernel)
        _check_kernel_is_settled(node, scope)
        members = tuple(Member(name, index) for index in scope.members_of(node))
    report.raise_errors()
    kernel, extent = scope.kernels.get(name), scope.extents.get(name)
    scope.trends[name] = trend
    return Function(name, arguments, members, kernel, trend, extent, node.span, coupling)


def catch_misspelt_uses(
    by_use: Sequence[tree.FunctionDecl], statements: Sequence[tree.Stmt], scope: Scope
) -> None:
    """A misspelt name in a fit declares a new function, and leaves the one meant without data."""
    in_objectives = scope.mentions(
        s for s in statements if isinstance(s, tree.FitStmt | tree.DensityStmt | tree.ObjectiveStmt)
    )
    elsewhere = scope.mentions(
        s for s in statements if isinstance(s, tree.ConstraintStmt | tree.ObjectiveStmt)
    )
    excused = {*in_objectives.owners, *scope.unsettled}
    unfitted = [f for f in scope.functions() if f not in excused]
    may_be_misspelt = not implied.is_implied(statements)
    for used in (used for used in by_use if used.name.name not in elsewhere.owners):
        name, span = used.name.name, used.name.span
        if name in _FAMILIAR_FUNCTIONS:
            message = f"`{name}` is not built in, so it is an unknown function to be fitted"
            advice = f"the built-in functions are {listing(ELEMENTARY)}"
            if name in ("offset", "I", "scale"):
                advice = "an offset is written bare, as `+ log(n)`, and a slope as `linear(x)`"
            scope.complain(codes.NOT_A_BUILTIN, message, span, advice)
        near = difflib.get_close_matches(name, unfitted, n=1)
        near += [f for f in unfitted if len(scope.arguments_of(f)) == len(used.parameters)]
        if near and may_be_misspelt:
            scope.unsettled.add(near[0])
            message = f"`{name}` is not declared, while the declared `{near[0]}` is in no fit"
            advice = f"did you mean `{near[0]}`? If not, declare `function {name}(…)`"
            scope.complain(codes.UNKNOWN_NAME, message, span, advice)


def _trend(node: tree.Expr) -> Trend:
    for trend in _TRENDS:
        if node.is_word(trend):
            return trend
    advice = did_you_mean(node.text, _TRENDS) or f"a trend is {listing(_TRENDS, 'or')}"
    raise error(codes.UNKNOWN_NAME, f"there is no trend `{node.text}`", node.span, advice)


def _coupling(
    family: tree.FunctionDecl, node: tree.Expr, context: Context
) -> tuple[tuple[Formula, ...], ...]:
    name, size = family.name.name, len(context.scope.members_of(family))
    if not family.indices:
        message = f"`coupling` ties the members of a family together, and `{name}` has no index"
        raise error(codes.MISPLACED, message, node.span, f"write `{name}[i in 1..2]`")
    matrix = matrices.value(node, context)
    if context.scope.open_indices.intersection(context.scope.indices_of(name)):
        size = matrix.size or size
    if matrix.size not in (None, size):
        message = (
            f"`{name}` has {counted(size, 'member')}, "
            f"but its coupling has {counted(matrix.size or 1, 'row')}"
        )
        advice = "give one row for each member, as in `[[1, 0.5], [0.5, 1]]`"
        raise error(codes.BAD_MATRIX, message, node.span, advice)
    if any(form.terms or algebra.varies(form) for form in matrix.upper.values()):
        raise error(codes.NOT_CONSTANT, "a coupling's entries must be fixed numbers", node.span)
    context.scope.budget.spend(size * size // 4)
    rows = tuple(tuple(matrix.entry(i, j).constant for j in range(size)) for i in range(size))
    is_known = all(isinstance(entry, Number) for row in rows for entry in row)
    if is_known and not is_positive_definite(rows):
        message = "a coupling must be positive definite, and this one is not"
        advice = "add a small multiple of `identity`, or weaken the entries off the diagonal"
        raise error(codes.BAD_MATRIX, message, node.span, advice)
    return rows


def _check_kernel_is_settled(node: tree.FunctionDecl, scope: Scope) -> None:
    name = node.name.name
    if name in scope.extents or name in scope.unsettled or is_complete(scope.kernels.get(name)):
        return
    message = f"`{name}` is in no fit, so there is no data to choose its kernel from"
    advice = "give the kernel in full, as in `kernel gaussian(bandwidth = 1)`, or use it in a fit"
    raise error(codes.INCOMPLETE_KERNEL, message, (node.kernel or node.name).span, advice)
