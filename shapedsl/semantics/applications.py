"""Things that can be applied to a point: functions, lets, their derivatives, and expressions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from shapedsl.diagnostics import Span
from shapedsl.model.forms import Evaluation, Form, Member
from shapedsl.model.formulas import ONE, Argument, Formula
from shapedsl.semantics import algebra, codes, labels, outputs, predicted, units, wide
from shapedsl.semantics.context import SYMBOL_PREFIX, Context
from shapedsl.semantics.convexity import first_nonlinear
from shapedsl.semantics.labels import select
from shapedsl.semantics.limits import MAX_ORDER
from shapedsl.semantics.report import error, listing
from shapedsl.semantics.scope import PREDICTED, Mentions
from shapedsl.syntax import tree


@dataclass(frozen=True)
class Applicable:
    """A function of named arguments. `at` takes a value for each, and the place of the call.

    `owner` is the function or let whose arguments these are; an expression has none.
    """

    arguments: tuple[str, ...]
    at: Callable[[Sequence[Form], Span], Form]
    owner: str = ""


def is_applicable(name: str, context: Context) -> bool:
    scope = context.scope
    is_declared = isinstance(scope.lookup(name), tree.FunctionDecl | tree.LetDecl)
    return is_declared or name == PREDICTED or scope.is_derivative(name)


def applicable(
    node: tree.Expr, context: Context, subscript: tree.Subscript | None = None
) -> Applicable:
    if isinstance(node, tree.Subscript) and subscript is None:
        return _selected(node, context)
    if isinstance(node, tree.Prime):
        inner = applicable(node.operand, context, subscript)
        return _derived(inner, node.order, node.operand.text, context, node.span)
    if isinstance(node, tree.Name) and is_applicable(node.name, context):
        name, order = context.scope.as_derivative(node.name)
        let = context.scope.lookup(name)
        context = context.at(select(name, node.span, subscript, context))
        inner = _let(let, context) if isinstance(let, tree.LetDecl) else _member(name, context)
        return _derived(inner, order, name, context, node.span) if order else inner
    return _expression(subscript or node, context)


def at_own_arguments(node: tree.Expr, context: Context) -> Form:
    """What a function stands for where it is not applied."""
    target = applicable(node, context)
    return target.at([context.argument(name, node.span) for name in target.arguments], node.span)


def _selected(node: tree.Subscript, context: Context) -> Applicable:
    """A member of a family; or, by a column, each row's own member."""
    base = node.base.operand if isinstance(node.base, tree.Prime) else node.base
    name = base.name if isinstance(base, tree.Name) else ""
    name, _ = context.scope.as_derivative(name)
    members = [
        (factor, applicable(node.base, context, subscript))
        for factor, subscript in labels.by_level(name, node, context)
    ]

    def at(values: Sequence[Form], span: Span) -> Form:
        return algebra.add([algebra.scale(own.at(values, span), factor) for factor, own in members])

    factor, first = members[0]
    return first if factor == ONE else replace(first, at=at)


def differentiated(form: Form, names: Sequence[str], context: Context, span: Span) -> Form:
    """The derivative in each of the named running arguments in turn."""
    for name in names:
        derivative = algebra.derivative(form, Argument(name))
        if derivative is None and (atom := first_nonlinear(form)) is not None:
            place = context.scope.atom_spans.get(atom, span)
            if place.text in context.scope.logged:
                message = f"`{place.text}` is fitted by its logarithm, and has no derivative here"
                advice = "in Python, the fitted function has its derivatives"
                raise error(codes.BAD_LOGCONCAVE, message, span, advice)
            message = f"the derivative of `{place.text}` is not affine in the unknowns"
            raise error(codes.NOT_AFFINE, message, place, "put the shape on the function itself")
        if derivative is None:
            message = "this has no derivative where `abs`, `min` or `max` puts a kink in it"
            advice = "write one constraint for each side of the kink"
            raise error(codes.BAD_DERIVATIVE, message, span, advice)
        form = context.scope.budget.admit(outputs.through_dynamics(derivative, context, span), span)
        for atom in algebra.open_evaluations([form]):
            _check_order(sum(atom.order), span)
    return form


def at_symbols(
    evaluate: Callable[[list[str], list[Form]], Form],
    values: Sequence[Form],
    context: Context,
    span: Span,
) -> Form:
    """Evaluate at new symbols, which can be differentiated in, then put the values in."""
    names = [f"{SYMBOL_PREFIX}{next(context.scope.fresh_names)}" for _ in values]
    point: dict[Formula, Formula] = {
        Argument(name): _coordinate(value, span) for name, value in zip(names, values, strict=True)
    }
    form = evaluate(names, [algebra.plain(Argument(name)) for name in names])
    return context.placed(algebra.substitute(form, lambda leaf: point.get(leaf, leaf)), span)


def _check_order(order: int, span: Span) -> None:
    if order > MAX_ORDER:
        raise error(codes.TOO_LARGE, f"derivatives go up to order {MAX_ORDER}", span)


def _coordinate(value: Form, span: Span) -> Formula:
    if value.terms:
        message = f"`{span.text}` applies a function to an unknown, which is not affine"
        advice = "apply it to numbers, arguments and columns only"
        raise error(codes.NOT_AFFINE, message, span, advice)
    return value.constant


def _member(name: str, context: Context) -> Applicable:
    arguments = context.scope.arguments_of(name)
    member = Member(name, tuple(context.indices[i] for i in context.scope.indices_of(name)))

    def at(values: Sequence[Form], span: Span) -> Form:
        point = tuple(_coordinate(value, span) for value in values)
        if name == PREDICTED:
            return predicted.at(point, context, span)
        if name in context.scope.outputs:
            return context.atom(outputs.output_at(context.scope.outputs[name], point[0]), span)
        point = units.from_columns(name, point, context.scope) if context.in_columns else point
        point = tuple(wide.coordinates(name, point, context, span))
        return context.atom(Evaluation(member, (0,) * len(point), point), span)

    return Applicable(arguments, at, name)


def _let(let: tree.LetDecl, context: Context) -> Applicable:
    name, inside = let.name.name, inside_let(let, context)
    if not let.parameters:
        return _expression(let.body, inside)
    parameters = context.scope.arguments_of(name)

    def at(values: Sequence[Form], span: Span) -> Form:
        context.let_calls.append((name, values))
        return inside.binding(parameters, values).form(let.body)

    return Applicable(parameters, at, name)


def inside_let(let: tree.LetDecl, context: Context) -> Context:
    """A let's body sees the arguments of the place of use, but no other name from there."""
    scope, outer = context.scope, context.mentions
    own = scope.body_mentions[let.name.name]
    arguments = own.arguments | {name for name in outer.arguments if name not in scope.declarations}
    owners = tuple(dict.fromkeys((*own.owners, *outer.owners)))
    bound = {name: value for name, value in context.bound.items() if name in arguments}
    mentions = Mentions(own.written, owners, arguments)
    return replace(context, mentions=mentions, bound=bound, kernel_points=(), in_columns=False)


def _expression(node: tree.Expr, context: Context) -> Applicable:
    """Any expression is a function of the arguments that run in it."""
    bound = {n: value for n, value in context.bound.items() if n not in context.mentions.arguments}
    trial = replace(context, bound=bound, running={}, let_calls=[])
    trial.form(node)
    arguments = tuple(trial.running)
    return Applicable(arguments, lambda values, _: context.binding(arguments, values).form(node))


def _derived(inner: Applicable, order: int, name: str, context: Context, span: Span) -> Applicable:
    _check_order(order, span)
    if len(inner.arguments) != 1:
        has = f"the arguments {listing(inner.arguments)}" if inner.arguments else "no argument"
        advice = f"write `diff({name}, {inner.arguments[0]})`" if inner.arguments else None
        message = f"`{span.text}` needs a function of one argument, and `{name}` has {has}"
        raise error(codes.BAD_DERIVATIVE, message, span, advice)

    def at(values: Sequence[Form], place: Span) -> Form:
        def evaluate(names: list[str], symbols: list[Form]) -> Form:
            return differentiated(inner.at(symbols, place), names * order, context, place)

        return at_symbols(evaluate, values, context, place)

    return replace(inner, at=at)
