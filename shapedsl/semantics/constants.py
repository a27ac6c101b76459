"""Params, index sets and the ranges of variables."""

import math
from collections.abc import Mapping
from numbers import Real

from shapedsl.diagnostics import did_you_mean
from shapedsl.model.checked import Param, VariableRange
from shapedsl.model.dates import Day
from shapedsl.model.forms import IndexValue, Variable
from shapedsl.model.formulas import Column, Formula, Number
from shapedsl.model.printing import value_text
from shapedsl.semantics import boxes, codes, labels
from shapedsl.semantics.context import Context
from shapedsl.semantics.limits import MAX_FAMILY
from shapedsl.semantics.report import each, error, listing
from shapedsl.semantics.scope import Scope
from shapedsl.syntax import tree


def valid_overrides(given: Mapping[str, object], scope: Scope) -> dict[str, float]:
    known = scope.declared(tree.ParamDecl)
    values = {}
    for name, value in given.items():
        if name not in known and name not in scope.failed:
            advice = did_you_mean(str(name), known)
            advice = advice or (f"its params are {listing(known)}" if known else "it has none")
            scope.complain(codes.BAD_PARAM, f"the model has no param `{name}`", None, advice)
        elif (number := _finite(value)) is None:
            is_huge = isinstance(value, int) and value not in (0, 1)
            shown = "too large" if is_huge else f"{value!r:.60}"
            message = f"the param `{name}` needs a finite number, but its value is {shown}"
            scope.complain(codes.BAD_PARAM, message, None)
        else:
            values[name] = number
    return values


def param(node: tree.ParamDecl, context: Context, override: float | None) -> Param:
    name, written = node.name.name, node.value
    candidates: tuple[float, ...] = ()
    is_auto = written.is_word("auto") and not node.is_choice
    if node.is_choice:
        values = _value_set(written, context)
        candidates = tuple(value for value in values if not isinstance(value, str))
        if len(candidates) < len(values):
            raise error(codes.BAD_VALUE, "a param is a number, not text", written.span)
    value = candidates[0] if candidates else 1.0 if is_auto else context.number(written, "a param")
    is_tuned = (node.is_choice or is_auto) and override is None
    if awaited := {name} if is_auto else context.scope.awaited_by(written):
        context.scope.awaited |= {name: awaited} if override is None else {}
    if override is not None and isinstance(value, Day) and not override % 1:
        override = Day(override)
    return Param(name, value if override is None else override, is_tuned, candidates, node.span)


def declare_indices(context: Context) -> None:
    """An index is global: it gets its set from any one declaration, and the others must agree."""
    scope = context.scope
    families = scope.declared(tree.Family).values()
    indices = [index for family in families for index in family.indices]
    sets: dict[str, tuple[IndexValue, ...]] = {}
    for index in sorted(indices, key=lambda index: index.values is None):
        name = index.name.name
        if name in scope.failed:
            continue
        scope.begin(index)
        with scope.defining(name):
            if index.values is None and name not in sets:
                advice = f"write, say, `{name} in 1..3` or `{name} in {{0.1, 0.9}}`"
                raise error(codes.BAD_INDEX, f"the index `{name}` has no set", index.span, advice)
            values = _index_set(name, index.values, context) if index.values else sets[name]
            if sets.setdefault(name, values) != values:
                message = f"the index `{name}` already runs over another set"
                advice = "an index is global: give this one another name"
                raise error(codes.DECLARED_TWICE, message, index.span, advice)
    scope.index_sets = {name: values for name, values in sets.items() if name not in scope.failed}
    for family in families:
        with scope.defining(family.name.name):
            scope.members_of(family)


def variable_ranges(node: tree.VariableDecl, context: Context) -> list[VariableRange]:
    name, scope = node.name.name, context.scope

    def one_range(inner: Context) -> VariableRange:
        lower, upper = _bounds(node.bounds, inner) if node.bounds else (None, None)
        variable = Variable(name, tuple(inner.indices.values()))
        return VariableRange(variable, lower, upper, node.integer, node.span)

    ranges = context.for_each(scope.indices_of(name), node.span, one_range)
    if len(ranges) < len(scope.members_of(node)):
        message = f"the bounds of `{name}` are out of range for some of its members"
        raise error(codes.BAD_INDEX, message, node.span)
    if all(isinstance(own.lower, Number) and own.lower.value >= 0 for own in ranges):
        scope.nonnegative_variables.add(name)
    return ranges


def _finite(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, Real):
        return None
    try:
        return float(value) if math.isfinite(value) else None
    except OverflowError:
        return None


def _named_set(node: tree.Expr, scope: Scope) -> tree.Expr:
    while declared := scope.named(node, tree.SetDecl):
        node = declared.region
    return node


def _bounds(written: tree.Expr, context: Context) -> tuple[Formula | None, Formula | None]:
    node = _named_set(written, context.scope)
    if not isinstance(node, tree.Brackets) or len(node.items) != 2:
        advice = "write `in [0, 5]` or `in [0, inf]`; `integer in [0, 1]` gives a choice"
        raise error(codes.BAD_REGION, "a variable's range is one interval", written.span, advice)
    ends = node.items

    def bound(side: int) -> Formula | None:
        if boxes.infinity_sign(ends[side], context.scope) == (-1, 1)[side]:
            return None
        return context.fixed(ends[side], "a variable's bound")

    lower, upper = each(bound, range(2))
    boxes.check_order(lower, upper, node)
    return lower, upper


def _index_set(name: str, written: tree.Expr, context: Context) -> tuple[IndexValue, ...]:
    node = _named_set(written, context.scope)
    is_declared = isinstance(node, tree.Name) and node.name in context.scope.declarations
    if is_declared or not isinstance(node, tree.Name | tree.ColumnName):
        return _value_set(node, context)
    if node.name == name:
        message = f"the index `{name}` would hide the column that it runs over"
        advice = f"give it another name: `k in {node.text}`"
        raise error(codes.BAD_INDEX, message, node.span, advice)
    table = node.table if isinstance(node, tree.ColumnName) else None
    column = labels.labelled(Column(table or "", node.name), context.scope, node.span)
    if not labels.is_known(column, context.scope):
        context.scope.open_indices.add(name)
    return column.levels


def _value_set(written: tree.Expr, context: Context) -> tuple[IndexValue, ...]:
    node = _named_set(written, context.scope)
    too_many = error(codes.TOO_LARGE, f"a set has at most {MAX_FAMILY} values", node.span)
    if isinstance(node, tree.Range):
        first, last = each(
            lambda end: context.number(end, "a range's end"), [node.first, node.last]
        )
        if first % 1 or last % 1 or first > last or max(-first, last) > 2**53:
            message = f"a range runs upward over whole numbers, but this is {first:g}..{last:g}"
            raise error(codes.BAD_VALUE, message, node.span)
        if last - first >= MAX_FAMILY:
            raise too_many
        return tuple(map(float, range(int(first), int(last) + 1)))
    if not isinstance(node, tree.Braces) or not node.items:
        advice = "write `{0.1, 0.5, 0.9}` or `1..3`"
        raise error(codes.BAD_VALUE, f"`{node.text}` does not list any values", node.span, advice)
    if len(node.items) > MAX_FAMILY:
        raise too_many
    values = each(lambda item: context.label(item, "a listed value"), node.items)
    for position, (item, found) in enumerate(zip(node.items, values, strict=True)):
        if found in values[:position]:
            raise error(codes.BAD_VALUE, f"{value_text(found)} is listed twice", item.span)
        if isinstance(found, str) != isinstance(values[0], str):
            raise error(codes.BAD_VALUE, "a set holds numbers or text, not both", item.span)
    return tuple(values)
