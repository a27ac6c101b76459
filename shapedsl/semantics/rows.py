"""Columns, and the table whose rows an expression runs over."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from shapedsl.diagnostics import ModelError, Span, did_you_mean
from shapedsl.model import formulas
from shapedsl.model.checked import DEFAULT_TABLE
from shapedsl.model.forms import Form
from shapedsl.model.formulas import Argument, Column, Formula, Operation, Reduction
from shapedsl.model.printing import formula_text
from shapedsl.semantics import algebra, codes, units
from shapedsl.semantics.context import Context
from shapedsl.semantics.report import each, error, listing
from shapedsl.semantics.scope import Scope, Supply

# The table of a bare column, until the rest of its statement has been seen.
_UNSETTLED = ""


@dataclass(frozen=True)
class RowSource:
    """One table, and the change that turns each running leaf into a formula in its columns."""

    table: str
    change: Callable[[Formula], Formula]

    def form(self, form: Form) -> Form:
        return algebra.substitute(form, self.change)

    def formula(self, formula: Formula) -> Formula:
        return formulas.substitute(formula, self.change)


def column(scope: Scope, name: str, span: Span, table: str | None = None) -> Column:
    """A column that the schema, as far as it is known, does not rule out."""
    if table is not None and table not in scope.tables:
        if scope.tables_failed:
            raise ModelError
        dotted = f"if the dot is part of a column's name, write `{table}.{name}` in backticks"
        advice = did_you_mean(table, scope.tables) or dotted
        raise error(codes.UNKNOWN_NAME, f"there is no table `{table}`", span, advice)
    searched = [table] if table else [*scope.tables]
    if all(t in scope.schema and name not in scope.schema[t] for t in searched):
        raise _missing(scope, name, span, searched)
    return Column(table or _UNSETTLED, name, span)


def as_supplied(context: Context, owner: str, argument: str, value: Form) -> Form:
    """Over rows, `f(log(x))` written as in its fit means the same, and is not logged twice."""
    is_transformed = isinstance(value.constant, Operation) and not value.terms
    if context.over_rows and not context.in_fit and is_transformed:
        supplies = context.scope.supplies.get((owner, argument), {})
        alike = [f for _, f in supplies if by_name(f) == by_name(value.constant)]
        return algebra.plain(alike[0]) if len(alike) == 1 else value
    return value


def source_of(
    forms: Sequence[Form], context: Context, span: Span, nearest: Sequence[str] = ()
) -> RowSource | None:
    """Find the one table that the forms read; None if nothing in them varies.

    The `nearest` functions have the first say on what an argument stands for.
    """
    leaves = [*dict.fromkeys(leaf for form in forms for leaf in algebra.running_leaves(form))]
    if not leaves:
        return None

    def place(leaf: Argument | Column) -> Span:
        return (leaf.span if isinstance(leaf, Column) else context.running.get(leaf.name)) or span

    def options_of(leaf: Argument | Column) -> list[Supply]:
        if isinstance(leaf, Column):
            return _columns_named(context.scope, leaf.name, leaf.table, place(leaf))
        supplied = _supplies(leaf.name, forms, context, nearest)
        return supplied or _columns_named(context.scope, leaf.name, _UNSETTLED, place(leaf))

    options = dict(zip(leaves, each(options_of, leaves), strict=True))
    table = _common_table(context.scope, options, place)
    context.scope.reads_columns = True
    chosen: dict[Formula, Formula] = {
        leaf: _choose(context.scope, leaf, [f for t, f in found if t == table], place(leaf))
        for leaf, found in options.items()
    }

    def change(leaf: Formula) -> Formula:
        # A column keeps its own place, which binding points to.
        return replace(leaf, table=table) if isinstance(leaf, Column) else chosen.get(leaf, leaf)

    return RowSource(table, change)


def range_of(supplies: Iterable[Supply]) -> algebra.Ends:
    """The least and the greatest value that any of the formulas takes in its table's rows."""
    return algebra.hull(
        (Reduction("min", table, f), Reduction("max", table, f)) if formulas.varies(f) else (f, f)
        for table, f in supplies
    )


def by_name(formula: Formula) -> Formula:
    """With an argument of the same name for each column."""
    return formulas.substitute(
        formula, lambda leaf: Argument(leaf.name) if isinstance(leaf, Column) else leaf
    )


def _supplies(
    name: str, forms: Sequence[Form], context: Context, nearest: Sequence[str]
) -> list[Supply]:
    scope = context.scope
    if context.in_fit:
        return []
    fed = [
        (atom.member.function, argument)
        for atom in algebra.open_evaluations(forms)
        for argument, at in zip(scope.arguments_of(atom.member.function), atom.point, strict=True)
        if at == Argument(name)
    ]
    named = (nearest, context.mentions.written, context.mentions.owners)
    tiers = [[(o, name) for o in owners if name in scope.arguments_of(o)] for owners in named]
    tiers.append(fed)
    if not any(tiers):
        tiers.append([(function, name) for function in scope.functions()])
    for slots in tiers:
        if any(owner in scope.unsettled for owner, _ in slots):
            raise ModelError
        if found := [supply for slot in slots for supply in scope.supplies.get(slot, ())]:
            behind = [units.supplied(*slot, scope) for slot in slots] if context.in_columns else []
            columns = [(own[0].table, own[0]) for own in behind if own]
            return [*dict.fromkeys(columns or found)]
    return []


def _columns_named(scope: Scope, name: str, table: str, span: Span) -> list[Supply]:
    column(scope, name, span, table or None)
    unknown = [t for t in scope.tables if t not in scope.schema]
    tables = [table] if table else [*scope.tables_with(name), *unknown]
    return [(t, Column(t, name, span)) for t in tables]


def _common_table(
    scope: Scope,
    options: dict[Argument | Column, list[Supply]],
    place: Callable[[Argument | Column], Span],
) -> str:
    tables = [*scope.tables]
    for leaf, found in options.items():
        own = [*dict.fromkeys(table for table, _ in found)]
        if not set(own) & set(tables):
            message = (
                f"`{leaf.name}` comes from the table {listing(own, 'or')}, "
                f"but this already runs over the rows of {listing(tables, 'or')}"
            )
            advice = "write one statement for each table"
            raise error(codes.SEVERAL_TABLES, message, place(leaf), advice)
        tables = [table for table in tables if table in own]
    known = [table for table in tables if table in scope.schema]
    if len(known) > 1:
        leaf = next(iter(options))
        example = f"{known[0]}.{formula_text(Column(DEFAULT_TABLE, leaf.name))}"
        message = f"`{leaf.name}` could come from the table {listing(known, 'or')}"
        advice = f"name a column with its table, as in `{example}`"
        raise error(codes.AMBIGUOUS_COLUMN, message, place(leaf), advice)
    return (known or tables)[0]


def _choose(scope: Scope, leaf: Argument | Column, found: list[Formula], span: Span) -> Formula:
    if itself := [f for f in found if isinstance(f, Column) and f.name == leaf.name]:
        return replace(itself[0], span=span)
    if len(found) > 1:
        texts = listing(map(formula_text, found))
        message = f"fits supply {texts} for the argument `{leaf.name}`, so it has no one row value"
        raise error(codes.AMBIGUOUS_COLUMN, message, span, "apply the function to the column meant")
    if span.text == leaf.name and Argument(leaf.name) in formulas.leaves(by_name(found[0])):
        message = f"`{leaf.name}` stands for `{formula_text(found[0])}` here, as in its fit"
        scope.complain(
            codes.TRANSFORMED_ARGUMENT, message, span, "backticks give the column itself"
        )
    return found[0]


def _missing(scope: Scope, name: str, span: Span, tables: Sequence[str]) -> ModelError:
    if scope.tables_failed:
        return ModelError()
    columns = [*dict.fromkeys(c for table in tables for c in scope.schema[table])]
    advice = did_you_mean(name, [*columns, *scope.declarations, *scope.index_names])
    if len(tables) > 1:
        message = f"no table has a column `{name}`"
    else:
        which = "" if tables[0] == DEFAULT_TABLE else f" `{tables[0]}`"
        message = f"the table{which} has no column `{name}`"
    advice = advice or (f"the columns are {listing(columns)}" if columns else None)
    return error(codes.MISSING_COLUMN, message, span, advice)
