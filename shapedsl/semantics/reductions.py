"""`sum`, `mean`, `min`, `max` and `integral`: over an index, over rows, or within each row."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from shapedsl.diagnostics import did_you_mean
from shapedsl.model.forms import Aggregate, Form
from shapedsl.model.formulas import (
    ONE,
    TESTS,
    Argument,
    Column,
    Formula,
    Key,
    Number,
    Reduction,
    apply,
    varies,
)
from shapedsl.model.levels import jointly
from shapedsl.model.printing import name_text, value_text
from shapedsl.model.regions import Groups, Rows, Windows
from shapedsl.model.wide import MOST_LEVELS
from shapedsl.semantics import algebra, codes, labels, operations, regions, rows
from shapedsl.semantics.context import Context
from shapedsl.semantics.report import counted, each, error, listing
from shapedsl.syntax import tree
from shapedsl.tables.spellings import level_like

_Reducer = Literal["sum", "mean", "min", "max"]
_MOST_AXES = 3


def reduction(kind: _Reducer, node: tree.Call, context: Context) -> Form:
    operand, tests, keys = _parted(node.operands[0])
    mentions = context.scope.mentions([operand], context.bound.keys())
    if mentions.indices and not (tests or keys):
        each_one = context.for_each(mentions.indices, node.span, lambda inner: inner.form(operand))
        if kind in ("min", "max"):
            return operations.extreme(kind, each_one, context, node.span)
        total = algebra.add(each_one)
        return total if kind == "sum" else algebra.scale(total, Number(1 / len(each_one)))
    inside = context.enclosed(over_rows=True)
    body, where = inside.form(operand), chosen(tests, inside)
    key = _key(kind, keys, node, context) if keys else None
    read = [body, *map(algebra.plain, filter(None, (where, key)))]
    if (source := rows.source_of(read, inside, node.span, mentions.written)) is None:
        message = (
            f"`{operand.text}` has no index and no column, so `{kind}` has nothing to run over"
        )
        raise error(codes.WRONG_OPERANDS, message, node.span)
    body, domain = source.form(body), Rows(source.table, where=source.formula(where))
    if key:
        domain = Groups(domain.table, replace(key, table=domain.table), where=domain.where)
    elif not body.terms:
        return algebra.plain(Reduction(kind, source.table, body.constant, domain.where))
    return context.atom(Aggregate(kind, domain, body), node.span)


def chosen(tests: Sequence[tree.Compare], context: Context) -> Formula:
    """1 in the rows that pass all of these comparisons, and 0 in the others."""
    found = (
        _test(left, relation, right, context)
        for node in tests
        for left, relation, right in zip(node.sides, node.relations, node.sides[1:], strict=False)
    )
    return jointly([ONE, *found])


def integral(node: tree.Call, context: Context) -> Form:
    operand, written = node.operands[0], node.operands[1] if len(node.operands) > 1 else None
    sides = _sides(written, context) if written and context.over_rows else []
    if sides and (
        any(varies(end) for side in sides for end in side) or _reads_columns(operand, context)
    ):
        return _over_windows(node, sides, context)
    inside = context.enclosed(over_rows=False)
    body = _integrand(node, inside)
    if {*algebra.running_leaves(body)} - {*map(Argument, inside.running)}:
        message = "this integral depends on a point or a row outside it"
        raise error(codes.MISPLACED, message, node.span)
    # The region's bounds are read outside the integral, where a let's parameters keep their values.
    own = context.scope.mentions([operand], context.bound.keys())
    mentions = replace(own, arguments=context.mentions.arguments)
    outside = replace(context, running=inside.running, mentions=mentions)
    region = regions.region_over(written, [body], outside, node.span)
    if region.is_finite:
        message = "an integral over single points is zero"
        raise error(codes.BAD_REGION, message, (written or node).span, "add the values up instead")
    return context.atom(Aggregate("integral", region, body), node.span)


def _reads_columns(operand: tree.Expr, context: Context) -> bool:
    """Whether it has a name that can only be a column, as a convolution has its centre."""
    scope = context.scope
    callees = (own.callee.text for own in operand.walk() if isinstance(own, tree.Call))
    known = {*scope.mentions([operand]).arguments, *context.bound, *callees, "pi", "predicted"}
    names = {own.name for own, *is_held in scope.names_in([operand]) if not any(is_held)}
    return any(not scope.is_taken(scope.as_derivative(own)[0]) for own in names - known)


def _parted(node: tree.Expr) -> tuple[tree.Expr, list[tree.Compare], list[tree.Expr]]:
    """An operand, with what follows each `where` and each `by`."""
    if not isinstance(node, tree.Where | tree.By):
        return node, [], []
    operand, tests, keys = _parted(node.region if isinstance(node, tree.Where) else node.operand)
    if isinstance(node, tree.Where):
        return operand, [*tests, node.cut], keys
    return operand, tests, [*keys, node.column]


def _key(kind: _Reducer, keys: Sequence[tree.Expr], node: tree.Call, context: Context) -> Key:
    if kind in ("min", "max"):
        message = f"`by` goes with `sum` and `mean`, and not with `{kind}`"
        advice = "to bound every row of a group, bound the operand itself `on rows`"
        raise error(codes.WRONG_OPERANDS, message, node.span, advice)
    if keys[1:] or not isinstance(written := keys[0], tree.Name | tree.ColumnName):
        advice = "give the table a column that names each row's group"
        raise error(codes.WRONG_OPERANDS, "`by` takes one column", keys[-1].span, advice)
    if not context.over_rows:
        message = f"`{node.text}` has one value for each group, and no rows run here"
        advice = "end the constraint with `on rows`, or choose one group with `where`"
        raise error(codes.MISPLACED, message, node.span, advice)
    table = written.table if isinstance(written, tree.ColumnName) else None
    column = rows.column(context.scope, written.name, written.span, table)
    return Key(column.table, column.name, column.span)


def _test(left: tree.Expr, relation: str, right: tree.Expr, context: Context) -> Formula:
    span = replace(left.span, end=right.span.end)
    if relation not in TESTS:
        raise error(
            codes.MISPLACED, f"`{relation}` compares matrices, and cannot choose rows", span
        )
    texts = [_text(side, context) for side in (left, right)]
    if texts == [None, None]:
        sides = each(lambda side: context.formula(side, "a test of rows"), (left, right))
        if not any(map(varies, sides)):
            message = f"`{span.text}` reads no column, so it chooses no rows"
            raise error(codes.MISPLACED, message, span, "compare a column, as in `age >= 65`")
        return apply(relation, *sides)
    written, label = (left, texts[1] or "") if texts[0] is None else (right, texts[0])
    if relation not in ("==", "!=") or not isinstance(written, tree.Name | tree.ColumnName):
        message = "text is compared with a column, by `==` or `!=`"
        advice = 'write, say, `kind == "a"`; a date needs no quotes: `day >= 2024-01-31`'
        raise error(codes.MISPLACED, message, span, advice)
    table = written.table if isinstance(written, tree.ColumnName) else None
    column = labels.labelled(
        Column(table or "", written.name), context.scope, written.span, MOST_LEVELS
    )
    if not labels.is_known(column, context.scope):
        # Until the table is read, any number will do that keeps the labels apart.
        return apply(relation, column, Number(float(zlib.crc32(ascii(label).encode()))))
    if (level := level_like(column.levels, label)) not in column.levels:
        near = did_you_mean(label, [*map(str, column.levels)])
        advice = near or f"it holds {listing(map(value_text, column.levels))}"
        if not isinstance(column.levels[0], str):
            advice = (
                f"it holds numbers, which need no quotes: {listing(map(value_text, column.levels))}"
            )
        raise error(codes.BAD_LEVELS, f'no row has "{label}" in `{column.name}`', span, advice)
    return apply(relation, column, Number(float(column.levels.index(level))))


def _text(node: tree.Expr, context: Context) -> str | None:
    """Quoted text, or the value of an index that runs over such."""
    if isinstance(node, tree.Name) and isinstance(value := context.indices.get(node.name), str):
        return value
    return node.value if isinstance(node, tree.Text) else None


def _integrand(node: tree.Call, inside: Context) -> Form:
    body = inside.form(operand := node.operands[0])
    if not body.terms or not inside.running:
        message = f"`{operand.text}` has no unknown function in it that runs over the region"
        raise error(codes.NO_UNKNOWN, message, node.span)
    return body


def _sides(node: tree.Expr, context: Context) -> list[algebra.Ends]:
    """The ends of a box that is written out. None of any other region."""
    is_product = isinstance(node, tree.ProductExpr) and "/" not in node.signs
    factors = node.factors if isinstance(node, tree.ProductExpr) and is_product else (node,)
    pairs = [own.items for own in factors if isinstance(own, tree.Brackets) and len(own.items) == 2]
    outside, role = replace(context, running={}), "the limit of an integral"
    if len(pairs) < len(factors):
        return []
    return [(outside.formula(low, role), outside.formula(high, role)) for low, high in pairs]


def _over_windows(node: tree.Call, sides: Sequence[algebra.Ends], context: Context) -> Form:
    """The arguments that are no columns run, and then the first of the others."""
    scope, inside = context.scope, replace(context.enclosed(over_rows=True), in_columns=False)
    # A let's parameter that gives a limit may also name the axis, as in `integral(f(t), [0, t])`.
    arguments = scope.mentions([node.operands[0]]).arguments
    inside = replace(inside, bound={k: v for k, v in inside.bound.items() if k not in arguments})
    body = _integrand(node, inside)
    names = sorted(inside.running, key=lambda name: bool(scope.tables_with(name)))
    if not len(sides) <= min(len(names), _MOST_AXES):
        message = f"the limits give {counted(len(sides), 'axis', 'axes')} to {listing(names)}"
        advice = f"give one interval for each argument that runs, up to {_MOST_AXES}"
        raise error(codes.BAD_REGION, message, node.operands[1].span, advice)
    axes = tuple(Argument(name) for name in inside.running if name in names[: len(sides)])
    if any(isinstance(atom, Aggregate) for atom in body.atoms()):
        message = "an integral with limits from columns cannot hold another reduction"
        advice = f"move it outside, or give `{name_text(axes[0].name)}` constant limits"
        raise error(codes.MISPLACED, message, node.span, advice)
    read = [leaf for leaf in algebra.running_leaves(body) if leaf not in axes]
    ends = [end for side in sides for end in side]
    source = rows.source_of([*map(algebra.plain, (*ends, *read))], inside, node.span)
    assert source is not None
    body = algebra.substitute(body, lambda leaf: leaf if leaf in axes else source.change(leaf))
    for atom in algebra.open_evaluations([body]):
        regions.check_point(atom, node.operands[0].span)
    box = algebra.box([(source.formula(low), source.formula(high)) for low, high in sides])
    return context.atom(Aggregate("integral", Windows(source.table, axes, box), body), node.span)
