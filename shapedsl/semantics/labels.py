"""Choosing a member of a family: by a subscript, or by a column that is read as labels."""

import math
from dataclasses import replace

from shapedsl.diagnostics import Diagnostic, ModelError, Span
from shapedsl.model.forms import IndexValue
from shapedsl.model.formulas import ONE, Argument, Column, Formula, apply
from shapedsl.model.levels import indicator
from shapedsl.model.printing import name_text, value_text
from shapedsl.semantics import codes, rows
from shapedsl.semantics.context import SYMBOL_PREFIX, Context, OutOfRange
from shapedsl.semantics.limits import MAX_FAMILY
from shapedsl.semantics.report import counted, error, listing
from shapedsl.semantics.scope import Assignment, Scope
from shapedsl.syntax import tree
from shapedsl.tables import levels_in
from shapedsl.tables.spellings import level_like

# What stands for a column's levels while a model is checked without its data.
_STAND_INS = (1.0, 2.0)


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
    return ModelError(diagnostic)


def _member_value(name: str, index: str, node: tree.Expr, context: Context) -> IndexValue:
    values = context.scope.index_set(index, node.span)
    if isinstance(node, tree.Name) and node.name in context.indices.keys() - context.bound.keys():
        wanted = context.indices[node.name]
    else:
        wanted = context.label(node, "a subscript")
    if (wanted := level_like(values, wanted)) in values or index in context.scope.open_indices:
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


class NeedsLevels(Exception):
    """The signal that labels were met where no rows run. A constraint then holds for each level."""

    def __init__(self, index: str, span: Span) -> None:
        super().__init__()
        self.index = index
        message = f"`{span.text}` has one value for each level, and one number is needed here"
        advice = 'pick a level, as in `g["a"]` or `factor(kind)["a"]`, or take a `mean`'
        self.diagnostic = Diagnostic(codes.BAD_INDEX, message, span, advice)


def column_named(node: tree.Expr, context: Context) -> Column | None:
    """The column of labels that the node names, itself or as a let's parameter."""
    scope = context.scope
    if not isinstance(node, tree.Name | tree.ColumnName):
        return None
    table = node.table if isinstance(node, tree.ColumnName) else None
    leaf: Formula | None = Column(table or "", node.name)
    if node.name in context.bound and table is None:
        value = context.bound[node.name]
        leaf = value.constant if value and not value.terms else None
    elif isinstance(node, tree.Name) and scope.is_taken(node.name):
        return None
    if not isinstance(leaf, Argument | Column):
        return None
    if not context.in_fit and isinstance(leaf, Argument) and node.span in scope.label_sites:
        context.running.pop(leaf.name, None)
        return scope.label_sites[node.span]
    if not context.over_rows and all(name != leaf.name for _, name in scope.labelled):
        return None
    column = labelled(leaf, scope, node.span)
    if context.in_fit:
        scope.label_sites.setdefault(node.span, column)
    return column


def cases(column: Column, context: Context, span: Span) -> list[tuple[IndexValue, Formula]]:
    """Each level with its indicator; where no rows run, the one level that is now in force."""
    if context.over_rows:
        return [(level, indicator(column, place)) for place, level in enumerate(column.levels)]
    index = f"{SYMBOL_PREFIX}{column.name}"
    if index not in context.indices:
        context.scope.index_sets[index] = column.levels
        raise NeedsLevels(index, span)
    return [(context.indices[index], ONE)]


def levels_in_force(context: Context) -> str:
    """What to add to a part's label, such as ` for kind = "a"`."""
    return "".join(
        f" for {index.removeprefix(SYMBOL_PREFIX)} = {value_text(level)}"
        for index, level in context.indices.items()
        if index.startswith(SYMBOL_PREFIX)
    )


def by_level(
    name: str, node: tree.Subscript, context: Context
) -> list[tuple[Formula, tree.Subscript]]:
    """`g[kind]` as the sum of its members, each times an indicator. Any other is just itself."""
    found: list[tuple[Formula, tree.Subscript]] = [(ONE, node)]
    indices, name = context.scope.indices_of(name), name.removeprefix(SYMBOL_PREFIX)
    for slot, (index, written) in enumerate(zip(indices, node.indices, strict=False)):
        if (column := column_named(written, context)) is None:
            continue
        members = context.scope.index_set(index, written.span)
        if not is_known(column, context.scope):
            column = replace(column, levels=members)
        if strays := [
            level for level in column.levels if level_like(members, level) not in members
        ]:
            held = listing(map(value_text, strays))
            message = f"`{column.name}` holds {held}, and `{name}` has no such member"
            family = f"{name}[{index} in {name_text(column.name)}]"
            advice = f"index the family by the column: `{family}`"
            raise error(codes.BAD_LEVELS, message, written.span, advice)
        context.scope.budget.spend(len(found) * len(column.levels))
        found = [
            (apply("mul", factor, chosen), _selecting(subscript, slot, level))
            for factor, subscript in found
            for level, chosen in cases(column, context, node.span)
        ]
    return found


def _selecting(node: tree.Subscript, slot: int, level: IndexValue) -> tree.Subscript:
    span = node.indices[slot].span
    literal = tree.Text(span, level) if isinstance(level, str) else tree.Numeral(span, level)
    return replace(node, indices=(*node.indices[:slot], literal, *node.indices[slot + 1 :]))


def labelled(leaf: Argument | Column, scope: Scope, span: Span, most: int = MAX_FAMILY) -> Column:
    """The column with its levels. Without its table, two stand in for them."""
    column = _in_its_table(leaf, scope, span)
    levels = levels_in(scope.schema, column.table, column.name)
    if levels is not None and not 0 < len(levels) <= most:
        message = f"`{column.name}` has {len(levels):,} levels, and may have 1 to {most}"
        name = name_text(column.name)
        advice = f"for many groups, write `random({name})`; for a measured number, `f({name})`"
        if most > MAX_FAMILY:
            advice = "merge its rare levels; or, if it only names the rows, leave it out"
        raise error(codes.BAD_LEVELS, message, span, advice if levels else None)
    return _noted(column, levels or _STAND_INS, scope)


def is_known(column: Column, scope: Scope) -> bool:
    """Whether the levels are the data's own."""
    return levels_in(scope.schema, column.table, column.name) is not None


def binary_response(response: Formula, loss: str, fit: tree.FitStmt, scope: Scope) -> Formula:
    """Two labels count as 0 and 1, in their order. Shares and counts stay as they are."""
    if not isinstance(response, Column):
        return response
    levels = levels_in(scope.schema, response.table, response.name) or ()
    numbers = [level for level in levels if not isinstance(level, str)]
    if len(numbers) == len(levels) and (
        fit.weight or len(numbers) != 2 or 0 <= min(numbers) <= max(numbers) <= 1
    ):
        return response
    if len(levels) != 2:
        message = (
            f"the `{loss}` loss needs two labels, and `{response.name}` has "
            f"{counted(len(levels), 'label')}: {listing(map(value_text, levels))}"
        )
        raise error(codes.BAD_LEVELS, message, fit.response.span)
    return _noted(response, levels, scope)


def _noted(column: Column, levels: tuple[IndexValue, ...], scope: Scope) -> Column:
    column = replace(column, levels=levels)
    scope.reads_columns = True
    scope.labelled.setdefault((column.table, column.name), column)
    return column


def _in_its_table(leaf: Argument | Column, scope: Scope, span: Span) -> Column:
    written = leaf.table if isinstance(leaf, Column) else ""
    column = rows.column(scope, leaf.name, span, written or None)
    tables = [written] if written else scope.tables_with(leaf.name)
    if len(tables) > 1:
        message = f"`{leaf.name}` could come from the table {listing(tables, 'or')}"
        advice = f"name it with its table, as in `{tables[0]}.{name_text(leaf.name)}`"
        raise error(codes.AMBIGUOUS_COLUMN, message, span, advice)
    return replace(column, table=tables[0]) if tables else column
