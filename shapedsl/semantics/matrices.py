"""Symmetric matrices of forms: literals, `identity`, `hessian`, and their sums and multiples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, combinations_with_replacement

from shapedsl.diagnostics import Span
from shapedsl.model.forms import Form
from shapedsl.model.formulas import ONE, Formula, Operation
from shapedsl.semantics import algebra, applications, builtins, codes, operations
from shapedsl.semantics.context import Context
from shapedsl.semantics.limits import MAX_HESSIAN
from shapedsl.semantics.report import counted, each, error, listing
from shapedsl.semantics.scope import Scope
from shapedsl.syntax import tree

_EXAMPLE = "a matrix lists its rows, as in `[[f, g], [g, h]]`"


@dataclass(frozen=True)
class FormMatrix:
    """A symmetric matrix of forms.

    `upper` holds the entries (i, j) with i <= j; those left out are zero.

    A multiple of `identity` has no `size` until it meets one, and only the entry (0, 0).
    `axes` are the arguments along the rows of a Hessian.
    """

    upper: dict[tuple[int, int], Form]
    size: int | None
    axes: tuple[str, ...] = ()

    def entry(self, i: int, j: int) -> Form:
        if self.size is None:
            i, j = 0, abs(i - j)
        return self.upper.get((min(i, j), max(i, j)), Form())

    def map(self, change: Callable[[Form], Form]) -> "FormMatrix":
        return replace(self, upper={place: change(form) for place, form in self.upper.items()})

    def blocks(self) -> list[list[int]]:
        """The groups of rows that no entry links. Each group is semidefinite on its own."""
        group = {i: frozenset([i]) for i in range(self.size or 1)}
        for (i, j), form in self.upper.items():
            if form != Form() and j not in group[i]:
                joined = group[i] | group[j]
                group.update(dict.fromkeys(joined, joined))
        return [sorted(rows) for rows in dict.fromkeys(group.values())]


def triangle(rows: Sequence[int]) -> list[tuple[int, int]]:
    """The places of the upper triangle, row by row."""
    return [*combinations_with_replacement(rows, 2)]


def is_matrix(node: tree.Expr, scope: Scope) -> bool:
    match node:
        case tree.Name(name=name):
            is_identity = name == "identity" and name not in scope.declarations
            return is_identity or name in scope.matrix_lets
        case tree.Call(callee=callee):
            return scope.calls_builtin(node, "hessian") or is_matrix(callee, scope)
        case tree.SumExpr(terms=items) | tree.ProductExpr(factors=items):
            return any(is_matrix(item, scope) for item in items)
    return isinstance(node, tree.Brackets)


def value(node: tree.Expr, context: Context) -> FormMatrix:
    """A number is a matrix of one row, except that 0 has any size."""
    budget = context.scope.budget
    if not is_matrix(node, context.scope):
        form = context.form(node)
        return FormMatrix({(0, 0): form}, None if form == Form() else 1)
    with budget:
        matrix = _evaluate(node, context)
    budget.spend(3 * len(matrix.upper))
    return matrix.map(lambda form: budget.admit(form, node.span))


def signed_sum(
    signs: Sequence[str], terms: Sequence[FormMatrix], context: Context, span: Span
) -> FormMatrix:
    sizes = sorted({term.size for term in terms if term.size})
    if len(sizes) > 1:
        message = f"this joins a matrix of {sizes[-1]} rows and one of {sizes[0]}"
        advice = "in place of a number `c`, write `c * identity`" if sizes[0] == 1 else None
        raise error(codes.BAD_MATRIX, message, span, advice)
    axes = [*dict.fromkeys(term.axes for term in terms if term.axes)]
    if len(axes) > 1:
        message = f"one Hessian here is in {listing(axes[0])}, and another in {listing(axes[1])}"
        advice = "take one Hessian of the whole, as in `hessian(f - g)`"
        raise error(codes.BAD_MATRIX, message, span, advice)
    size = sizes[0] if sizes else None
    places = triangle(range(size or 1))
    context.scope.budget.spend(len(places) * len(terms) // 4)
    upper = {at: algebra.signed_sum(signs, [term.entry(*at) for term in terms]) for at in places}
    return FormMatrix(upper, size, axes[0] if axes else ())


def hessian(
    arguments: Sequence[str], derivative: Callable[[list[str]], Form], span: Span
) -> FormMatrix:
    if len(arguments) > MAX_HESSIAN:
        message = f"a Hessian is taken in at most {MAX_HESSIAN} arguments"
        raise error(codes.TOO_LARGE, message, span, "give each additive term its own shape")
    places = triangle(range(len(arguments)))
    upper = {(i, j): derivative([arguments[i], arguments[j]]) for i, j in places}
    return FormMatrix(upper, len(arguments), tuple(arguments))


def _evaluate(node: tree.Expr, context: Context) -> FormMatrix:
    match node:
        case tree.Brackets():
            return _literal(node, context)
        case tree.SumExpr():
            terms = each(lambda term: value(term, context), node.terms)
            return signed_sum(node.signs, terms, context, node.span)
        case tree.ProductExpr():
            return _multiple(node, context)
        case tree.Call() if context.scope.calls_builtin(node, "hessian"):
            arguments = _hessian_arguments(node, context)
            return hessian(
                arguments, lambda names: builtins.derivatives(node, [names], context), node.span
            )
        case tree.Call():
            return _applied(node, context)
        case tree.Name() if let := context.scope.named(node, tree.LetDecl):
            names = context.scope.arguments_of(node.name)
            point = [context.argument(name, node.span) for name in names]
            return value(let.body, applications.inside_let(let, context).binding(names, point))
    return FormMatrix({(0, 0): algebra.plain(ONE)}, None)


def _hessian_arguments(node: tree.Call, context: Context) -> tuple[str, ...]:
    if node.settings or len(node.operands) != 1:
        message = "`hessian` takes one operand"
        raise error(codes.WRONG_OPERANDS, message, node.span, "it is used as in `hessian(f)`")
    return builtins.arguments_to_derive(node, context)


def _applied(node: tree.Call, context: Context) -> FormMatrix:
    """`hessian(f)(0, 1)`, or a let at a point."""
    callee, inside = node.callee, context
    names: tuple[str, ...] = ()
    if context.scope.calls_builtin(callee, "hessian"):
        names = _hessian_arguments(callee, context)
    elif let := context.scope.named(callee, tree.LetDecl):
        names = context.scope.arguments_of(let.name.name)
        callee, inside = let.body, applications.inside_let(let, context)
    if node.settings or not names or len(node.operands) != len(names):
        message = f"`{node.callee.text}` takes {counted(len(names), 'argument')}"
        raise error(codes.WRONG_OPERANDS, message, node.span)
    return value(callee, inside.binding(names, context.forms(node.operands)))


def _literal(node: tree.Brackets, context: Context) -> FormMatrix:
    rows = [row.items for row in node.items if isinstance(row, tree.Brackets)]
    size = len(node.items)
    if not rows or len(rows) < size:
        raise error(codes.BAD_MATRIX, f"`{node.text}` is not a matrix", node.span, _EXAMPLE)
    for written, row in zip(node.items, rows, strict=True):
        if len(row) != size:
            message = (
                f"a matrix must be square: this one has {counted(size, 'row')}, "
                f"and this row has {counted(len(row), 'entry', 'entries')}"
            )
            raise error(codes.BAD_MATRIX, message, written.span)
    forms = each(context.forms, rows)
    for i, j in combinations(range(size), 2):
        if _unordered(forms[i][j]) != _unordered(forms[j][i]):
            message = (
                f"a matrix must be symmetric, but `{rows[j][i].text}` faces `{rows[i][j].text}`"
            )
            advice = "write the same entry on both sides of the diagonal"
            raise error(codes.BAD_MATRIX, message, rows[j][i].span, advice)
    return FormMatrix({(i, j): forms[i][j] for i, j in triangle(range(size))}, size)


def _unordered(form: Form) -> object:
    """The same for forms that differ only in the order of their sums and products."""

    def key(formula: Formula) -> object:
        if not isinstance(formula, Operation):
            return formula
        commutes = formula.name in ("add", "mul")
        return formula.name, (frozenset if commutes else tuple)(map(key, formula.operands))

    return {atom: key(coefficient) for atom, coefficient in form.terms}, key(form.constant)


def _multiple(node: tree.ProductExpr, context: Context) -> FormMatrix:
    at, *others = (j for j, item in enumerate(node.factors) if is_matrix(item, context.scope))
    if others or node.signs[at] == "/":
        message = "a matrix can be multiplied or divided only by a number"
        raise error(codes.BAD_MATRIX, message, node.span)
    # In the order written, which is that of a region's axes.
    before = context.forms(node.factors[:at])
    matrix = value(node.factors[at], context)
    after = context.forms(node.factors[at + 1 :])
    return matrix.map(lambda form: operations.product(node, [*before, form, *after], context))
