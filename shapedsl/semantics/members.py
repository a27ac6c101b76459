"""Choosing a member of a family by its subscript."""

import math

from shapedsl.diagnostics import Diagnostic, Span
from shapedsl.model.forms import IndexValue
from shapedsl.model.printing import value_text
from shapedsl.semantics import codes
from shapedsl.semantics.context import SYMBOL_PREFIX, Context, OutOfRange
from shapedsl.semantics.report import counted, error, listing
from shapedsl.semantics.scope import Assignment
from shapedsl.syntax import tree


def index_value(name: str, context: Context, span: Span) -> IndexValue:
    if name in context.indices:
        return context.indices[name]
    context.scope.index_set(name, span)
    message = f"`{span.text}` has one value for each `{name}`, and one number is needed here"
    advice = "pick a member by a subscript, or reduce over the index with `sum`, `mean` or `max`"
    raise error(codes.BAD_INDEX, message, span, advice)


def select(name: str, span: Span, subscript: tree.Subscript | None, context: Context) -> Assignment:
    """The values of the named thing's indices: the subscript's, else those now in force."""
    indices, name = context.scope.indices_of(name), name.removeprefix(SYMBOL_PREFIX)
    if subscript is None:
        return {index: index_value(index, context, span) for index in indices}
    if len(subscript.indices) != len(indices):
        has = counted(len(indices), "index", "indices") if indices else "no index"
        advice = None if indices else f"to apply a function, write `{name}(…)`"
        raise error(codes.BAD_INDEX, f"`{name}` has {has}", subscript.span, advice)
    return {
        index: _member_value(name, index, node, context)
        for index, node in zip(indices, subscript.indices, strict=True)
    }


def out_of_range(node: tree.Expr, context: Context, diagnostic: Diagnostic) -> Exception:
    """Skips this value of an index; a constant subscript has no other value, so it is an error."""
    names = (found.name for found, _, _ in context.scope.names_in([node]))
    if context.indices and any(
        name in context.indices or name in context.bound or context.scope.indices_of(name)
        for name in names
    ):
        return OutOfRange(diagnostic)
    return error(diagnostic.code, diagnostic.message, diagnostic.span, diagnostic.suggestion)


def _member_value(name: str, index: str, node: tree.Expr, context: Context) -> IndexValue:
    values = context.scope.index_set(index, node.span)
    wanted: IndexValue
    if isinstance(node, tree.Text):
        wanted = node.value
    elif isinstance(node, tree.Name) and node.name in context.indices.keys() - context.bound.keys():
        wanted = context.indices[node.name]
    else:
        wanted = context.number(node, "a subscript")
    if wanted in values or index in context.scope.open_indices:
        return wanted
    if not isinstance(wanted, str):
        # 0.1 + 0.2 must find 0.3, and 0.3 - 0.1 - 0.2 must find 0.
        numbers = [value for value in values if not isinstance(value, str)]
        slack = 1e-15 * max(map(abs, numbers), default=0)
        for value in numbers:
            if math.isclose(value, wanted, rel_tol=1e-14, abs_tol=slack):
                return value
    message = f"`{name}` has no member {value_text(wanted)}"
    advice = f"members are selected by value: `{index}` is {listing(map(value_text, values), 'or')}"
    raise out_of_range(node, context, Diagnostic(codes.BAD_INDEX, message, node.span, advice))
