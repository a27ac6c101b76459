"""Function declarations with their kernel clauses, and the check of a kernel's smoothness."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from shapedsl.diagnostics import Span, did_you_mean
from shapedsl.model import kernels
from shapedsl.model.checked import Function, Trend
from shapedsl.model.definiteness import is_positive_definite
from shapedsl.model.forms import Evaluation, Form, Member
from shapedsl.model.formulas import ONE, ZERO, Formula, Number, apply, leaves
from shapedsl.model.kernel_words import KERNEL_WORDS
from shapedsl.model.kernels import Kernel, is_complete
from shapedsl.semantics import algebra, codes, implied, matrices, wide
from shapedsl.semantics.builtins import argument_named
from shapedsl.semantics.context import Context
from shapedsl.semantics.operations import ELEMENTARY
from shapedsl.semantics.report import Report, counted, each, error, listing
from shapedsl.semantics.scope import Mentions, Scope
from shapedsl.semantics.settings import head_name, match_settings
from shapedsl.semantics.splines import read_spline, too_rough
from shapedsl.syntax import tree

_TRENDS: tuple[Trend, ...] = ("none", "constant", "linear")
_FAMILIAR_FUNCTIONS = {
    *("ln", "lg", "log1p", "expm1", "sqr", "cbrt", "pow", "poly", "logit", "sigmoid", "sign"),
    *("sinh", "cosh", "asin", "acos", "atan", "arcsin", "arccos", "arctan", "ceil", "round"),
    *("offset", "I", "scale"),
}
MAX_DEGREE = 30
MAX_NU = 20.5
_OTHER_SPELLINGS = {"rbf": "gaussian", "exponential": "laplace", "poly": "polynomial"}


def function(node: tree.FunctionDecl, context: Context) -> Function:
    scope, name, report = context.scope, node.name.name, Report()
    arguments = scope.arguments_of(name)
    own = frozenset(arguments) - scope.declarations.keys()
    context = replace(context, mentions=Mentions((name,), (name,), own))
    with report.catching():
        trend = _trend(node.trend) if node.trend else None
    with report.catching():
        coupling = _coupling(node, node.coupling, context) if node.coupling else None
    with report.catching():
        if node.kernel:
            scope.kernels[name] = KernelReader(name, context).whole(node.kernel)
        if space := wide.space_of(node, context):
            scope.kernels[name] = space
        _check_kernel_is_settled(node, scope)
        members = tuple(Member(name, index) for index in scope.members_of(node))
    report.raise_errors()
    kernel, extent = scope.kernels.get(name), scope.extents.get(name)
    if isinstance(kernel, kernels.Spline):
        # A prior's curves have no line in them, so without a linear trend it might have no slope.
        trend = trend or ("linear" if kernel.prior else None)
    elif node.kernel:
        trend = trend or "constant"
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
    kernel, arity = scope.kernels.get(name), len(scope.arguments_of(name))
    is_known = is_complete(kernel) or kernels.is_spline(kernel, arity)
    noisy = (o for own in scope.fitted if not own.node.is_exact for o in own.outputs.values())
    is_fitted = any(m.function == name for output in noisy for m in output.prediction.members())
    if (is_fitted and name in scope.extents) or name in scope.unsettled or is_known:
        return
    advice = "give the kernel in full, as in `kernel gaussian(bandwidth = 1)`"
    if arity <= kernels.MOST_SPLINE_ARGUMENTS:
        advice += ", or leave it out for a spline"
    if name in scope.extents:
        message = f"`{name}` is interpolated, so there is no noise to choose its kernel by"
    else:
        message = f"`{name}` is in no fit, so there is no data to choose its kernel from"
        advice += ", or use the function in a fit"
    raise error(codes.INCOMPLETE_KERNEL, message, (node.kernel or node.name).span, advice)


def user_kernel_body(
    declared: tree.KernelDecl, values: Sequence[Formula], context: Context
) -> Formula:
    points = tuple(parameter.name for parameter in declared.parameters[:2])
    names = [parameter.name for parameter in declared.parameters]
    forms = [*map(algebra.plain, (kernels.FIRST, kernels.SECOND, *values))]
    inside = replace(context, mentions=Mentions(), kernel_points=points).binding(names, forms)
    return inside.formula(declared.body, "a kernel")


def check_smoothness(forms: Iterable[Form], scope: Scope, span: Span | None) -> None:
    """A Matérn kernel has derivatives of total order up to ν − 1/2 along its axes.

    A spline has them up to its degree along each axis, and fewer at a repeated knot.
    """
    worst: dict[str, tuple[int, float, Evaluation]] = {}
    for atom in (a for form in forms for a in form.atoms() if isinstance(a, Evaluation)):
        name = atom.member.function
        for base in kernels.base_kernels(scope.kernels[name]) if name in scope.kernels else ():
            if isinstance(base, kernels.Spline) and (fault := too_rough(base, name, atom.order)):
                raise error(codes.TOO_ROUGH, fault[0], scope.atom_spans.get(atom, span), fault[1])
            if isinstance(base, kernels.Matern) and base.nu is not None:
                order = sum(atom.order[axis] for axis in base.axes)
                if order > max(base.nu, worst.get(name, (0,))[0]):
                    worst[name] = order, base.nu, atom

    def refuse(name: str) -> None:
        order, nu, atom = worst[name]
        kernel = "laplace kernel" if nu == 0.5 else f"Matérn kernel with nu = {nu:g}"
        has = "none" if nu == 0.5 else f"them only up to order {int(nu)}"
        message = f"this takes a derivative of order {order} of `{name}`, whose {kernel} has {has}"
        advice = f"use `matern(nu = {order + 0.5:g}, …)` or `gaussian`"
        raise error(codes.TOO_ROUGH, message, scope.atom_spans.get(atom, span), advice)

    each(refuse, [*worst])


@dataclass(frozen=True)
class KernelReader:
    """A reader of one function's kernel clause."""

    function: str
    context: Context

    def whole(self, node: tree.Expr) -> Kernel:
        head, scope = head_name(node), self.context.scope
        if head and head.name == "spline" and not scope.named(head, tree.KernelDecl):
            arity = len(scope.arguments_of(self.function))
            return read_spline(node, KERNEL_WORDS["spline"].settings, arity, self.context)
        return self.kernel(node)

    def kernel(self, node: tree.Expr) -> Kernel:
        if isinstance(node, tree.SumExpr):
            if "-" in node.signs:
                message = "kernels cannot be subtracted or negated"
                raise error(codes.BAD_VALUE, message, node.span, "add or multiply them")
            parts = each(self.kernel, node.terms)
            return parts[0] if len(parts) == 1 else kernels.KernelSum(tuple(parts))
        if isinstance(node, tree.ProductExpr):
            return self._product(node)
        head, scope = head_name(node), self.context.scope
        if declared := scope.named(head, tree.KernelDecl):
            return self._users(declared, node)
        if head and head.name == "spline":
            message = "a spline cannot be added to a kernel, multiplied or scaled"
            advice = "write it alone, and add another function to the fit"
            raise error(codes.MISPLACED, message, node.span, advice)
        if head and head.name in KERNEL_WORDS:
            return self._builtin(head.name, node)
        known = [*KERNEL_WORDS, *scope.declared(tree.KernelDecl)]
        advice = f"the kernels are {listing(known)}, and their sums, products and multiples"
        if head is None:
            raise error(codes.MISPLACED, f"`{node.text}` is not a kernel", node.span, advice)
        if meant := _OTHER_SPELLINGS.get(head.name.casefold()):
            advice = f"did you mean `{meant}`?"
        advice = did_you_mean(head.name, known) or advice
        raise error(codes.UNKNOWN_NAME, f"there is no kernel `{head.name}`", head.span, advice)

    def _is_kernel(self, node: tree.SyntaxNode) -> bool:
        """Whether a factor is meant as a kernel, and not as a multiple."""
        if isinstance(node, tree.SumExpr | tree.ProductExpr):
            return any(map(self._is_kernel, node.children()))
        if (head := head_name(node)) is None:
            return False
        declared = self.context.scope.declarations.get(head.name)
        if declared is not None:
            return isinstance(declared, tree.KernelDecl)
        return head.name in KERNEL_WORDS or did_you_mean(head.name, KERNEL_WORDS) is not None

    def _product(self, node: tree.ProductExpr) -> Kernel:
        parts = [factor for factor in node.factors if self._is_kernel(factor)] or [node.factors[-1]]
        multiple: Formula = ONE
        for sign, factor in zip(node.signs, node.factors, strict=True):
            if factor not in parts:
                value = self.context.positive(factor, "a kernel's multiple")
                multiple = apply("mul" if sign == "*" else "div", multiple, value)
                self.context.scope.budget.admit(algebra.plain(multiple), node.span)
            elif sign == "/":
                raise error(codes.BAD_VALUE, "nothing can be divided by a kernel", factor.span)
        if multiple == ZERO:
            raise error(codes.BAD_VALUE, "a kernel's multiple is too small to hold", node.span)
        found = each(self.kernel, parts)
        kernel = found[0] if len(found) == 1 else kernels.KernelProduct(tuple(found))
        return kernel if multiple == ONE else kernels.ScaledKernel(multiple, kernel)

    def _axes(self, given: Mapping[str, tree.Expr]) -> tuple[int, ...]:
        arguments = self.context.scope.arguments_of(self.function)
        if "of" not in given:
            return tuple(range(len(arguments)))
        written = _items(given["of"])
        names = each(lambda item: argument_named(item, arguments, self.function), written)
        if not names or len(set(names)) < len(names):
            message = "`of` names one or more arguments, each once"
            raise error(codes.WRONG_OPERANDS, message, given["of"].span)
        return tuple(map(arguments.index, names))

    def _per_axis(self, node: tree.Expr, name: str, axes: Sequence[int]) -> tuple[Formula, ...]:
        """One value for each axis, in the order of the function's arguments."""
        values = each(lambda item: self.context.positive(item, f"a {name}"), _items(node))
        if len(values) not in (1, len(axes)):
            reads = counted(len(axes), "argument")
            message = f"the kernel reads {reads}, but is given {counted(len(values), name)}"
            raise error(codes.WRONG_OPERANDS, message, node.span, "give one, or one per argument")
        by_axis = dict(zip(axes, values * len(axes), strict=False))
        return tuple(by_axis[axis] for axis in sorted(axes))

    def _builtin(self, name: str, node: tree.Expr) -> Kernel:
        entry = KERNEL_WORDS[name]
        given = match_settings(node, name, entry.settings, ("of",))
        _require(given, entry.required, name, node)
        written = self._axes(given)
        values = {key: self._setting(key, given.get(key), written) for key in entry.settings}
        return entry.make(tuple(sorted(written)), **values)

    def _setting(self, name: str, node: tree.Expr | None, axes: Sequence[int]) -> object:
        if node is None:
            return None
        if name == "nu":
            return self._nu(node)
        return self._degree(node) if name == "degree" else self._per_axis(node, name, axes)

    def _nu(self, node: tree.Expr) -> float:
        nu = self.context.number(node, "`nu`")
        if nu % 1 != 0.5 or not 0 < nu <= MAX_NU:
            message = f"`nu` must be one of 0.5, 1.5, 2.5, … {MAX_NU}, but it is {nu:g}"
            advice = "`nu` comes first, as in `matern(2.5, bandwidth = 1)`; its limit is `gaussian`"
            raise error(codes.BAD_VALUE, message, node.span, advice)
        return nu

    def _degree(self, node: tree.Expr) -> int:
        degree = self.context.number(node, "a degree")
        if degree % 1 or not 1 <= degree <= MAX_DEGREE:
            message = f"a degree is a whole number from 1 to {MAX_DEGREE}, but this is {degree:g}"
            raise error(codes.BAD_VALUE, message, node.span)
        return int(degree)

    def _users(self, declared: tree.KernelDecl, node: tree.Expr) -> Kernel:
        name = declared.name.name
        names = [parameter.name for parameter in declared.parameters[2:]]
        given = match_settings(node, name, names, ("of",))
        _require(given, names, name, node)
        axes = tuple(sorted(self._axes(given)))
        values = each(lambda key: self.context.fixed(given[key], f"the setting `{key}`"), names)
        body = user_kernel_body(declared, values, self.context)
        if len(axes) > 1 and {kernels.FIRST, kernels.SECOND} & set(leaves(body)):
            a, b = (parameter.name for parameter in declared.parameters[:2])
            message = f"`{name}` uses its points as numbers, so it can read only one argument"
            advice = f"write it with `dist({a}, {b})` and `dot({a}, {b})`, or add `of = …`"
            raise error(codes.WRONG_OPERANDS, message, node.span, advice)
        settings = tuple(zip(names, values, strict=True))
        return kernels.UserKernel(axes, name, body, settings, declared.span)


def _items(node: tree.Expr) -> Sequence[tree.Expr]:
    return node.items if isinstance(node, tree.Tuple | tree.Brackets) else [node]


def _require(
    given: Mapping[str, tree.Expr], names: Sequence[str], owner: str, node: tree.Expr
) -> None:
    if missing := [name for name in names if name not in given]:
        advice = f"write `{owner}({', '.join(f'{name} = …' for name in names)})`"
        raise error(codes.WRONG_OPERANDS, f"`{owner}` needs {listing(missing)}", node.span, advice)
