"""Which functions are wide, and their arguments that are labels."""

from collections.abc import Iterator, Sequence

from shapedsl.diagnostics import Span
from shapedsl.model.checked import Part
from shapedsl.model.forms import Form, IndexValue
from shapedsl.model.formulas import Argument, Column, Formula, Number
from shapedsl.model.kernels import MOST_SPLINE_ARGUMENTS, Wide
from shapedsl.model.printing import name_text, value_text
from shapedsl.model.shape_words import SHAPE_WORDS
from shapedsl.model.wide import ANY_LEVEL, MOST_LEVELS
from shapedsl.semantics import algebra, codes, gaps, labels
from shapedsl.semantics.context import SYMBOL_PREFIX, Context
from shapedsl.semantics.report import error, listing
from shapedsl.semantics.scope import Scope
from shapedsl.syntax import tree
from shapedsl.tables import holds_labels, knows_levels, levels_in
from shapedsl.tables.spellings import level_like

# A column with more fractions than this does not number groups.
_MOST_FRACTIONS = 20


def survey(statements: Sequence[tree.Stmt], scope: Scope) -> None:
    """Note what decides, before any fit is read, whether categories of numbers are labels."""
    scope.shaped = {*_shaped(statements)}
    manners = (node.missing for node in statements if isinstance(node, tree.FitStmt))
    scope.keeps_missing = any(own and own.is_word("keep") for own in manners)


def _shaped(statements: Sequence[tree.Stmt]) -> Iterator[str]:
    """The arguments along which slopes are read, and the functions that have one read along all.

    A total may hold any function, and counts as `*`.
    """
    totals = {"predicted", *(n.name.name for n in statements if isinstance(n, tree.LetDecl))}
    for node in (node for statement in statements for node in statement.walk()):
        if isinstance(node, tree.Call) and node.callee.is_word("diff"):
            yield from (x.text.strip("`") for x in node.operands[1:])
        elif isinstance(node, tree.Shape):
            is_function = isinstance(node.subject, tree.Name) and node.subject.name not in totals
            for word in node.words:
                if word.along:
                    yield word.along.name
                elif (entry := SHAPE_WORDS.get(word.word.name)) and entry.order:
                    yield node.subject.text if is_function else "*"


def check_labels(part: Part, scope: Scope) -> None:
    """An argument that runs over levels has no numeric value."""
    for column, name in scope.label_names.items():
        if any(Argument(name) in algebra.running_leaves(form) for form in part.forms):
            message = f"`{name}` runs over the labels of `{column.name}`, so it is no number"
            raise error(codes.BAD_LEVELS, message, part.written)


def coordinates(name: str, point: Sequence[Formula], context: Context, span: Span) -> list[Formula]:
    """The point, with a label as its column of levels, as one level's place, or as `ANY_LEVEL`."""
    scope, found = context.scope, [*point]
    if context.in_fit and name not in scope.label_slots:
        scope.label_slots[name] = _label_slots(name, point, scope, span)
    for slot, column in scope.label_slots.get(name, {}).items():
        match point[slot]:
            case Argument() if scope.any_points and not context.over_rows:
                pass  # A let that is only evaluated is given its labels, as their places.
            case Column(name=own) | Argument(name=own) if not context.over_rows:
                is_named = not own.startswith(SYMBOL_PREFIX)
                if is_named and (other := scope.label_names.setdefault(column, own)) != own:
                    message = f"`{other}` and `{own}` both run over the levels of `{column.name}`"
                    advice = "a constraint takes one level at a time: name the other in quotes"
                    raise error(codes.BAD_LEVELS, message, span, advice)
                context.running.pop(own, None)
                found[slot] = ANY_LEVEL
            case Column(name=own) | Argument(name=own) if own == column.name:
                found[slot] = column
            case Number() as place if not context.in_fit:
                found[slot] = place
            case _:
                message = f"`{name}` takes the labels of `{column.name}` here, and nothing else"
                raise error(codes.BAD_LEVELS, message, span)
    return found


def operand(owner: str, slot: int, node: tree.Expr, context: Context) -> Form:
    """What a call gives one argument. A level becomes its place."""
    scope = context.scope
    column = scope.label_slots.get(owner, {}).get(slot)
    is_unknown = not all(knows_levels(scope.schema, table) for table in scope.tables)
    if isinstance(node, tree.Text) and column is None and is_unknown and not context.in_fit:
        return algebra.plain(Number(0.0))
    if column is None or not isinstance(node, tree.Text | tree.Numeral):
        form = context.form(node)
        if column is None or (value := algebra.constant_value(form)) is None:
            return form
    else:
        value = level_like(column.levels, node.value)  # type: ignore[assignment]
    places: dict[IndexValue | None, int] = {level: j for j, level in enumerate(column.levels)}
    if value not in places and labels.is_known(column, scope):
        message = f"`{column.name}` has no level {node.text}"
        advice = f"its levels are {listing(map(value_text, column.levels))}"
        raise error(codes.BAD_INDEX, message, node.span, advice)
    return algebra.plain(Number(float(places.get(value, 0))))


def _label_slots(
    name: str, point: Sequence[Formula], scope: Scope, span: Span
) -> dict[int, Column]:
    """Categories that are numbers stay numbers under a shape, or where nothing else is wide."""
    declared = scope.declarations.get(name)
    if not isinstance(declared, tree.FunctionDecl) or declared.kernel or name in scope.outputs:
        return {}
    given = {j: x for j, x in enumerate(point) if isinstance(x, Column | Argument)}
    if name in scope.shrunk:
        return {j: _groups(leaf, scope, span) for j, leaf in given.items()}
    levels = {j: own for j, leaf in given.items() if (own := _labels_in(leaf, scope))}
    texts = [j for j, own in levels.items() if isinstance(own[0], str)]
    is_asked = name in scope.starred or declared.interactions or scope.keeps_missing
    is_wide = is_asked or texts or len(point) > MOST_SPLINE_ARGUMENTS
    return {
        j: labels.labelled(given[j], scope, span, MOST_LEVELS)
        for j in levels
        if j in texts
        or (is_wide and not scope.shaped & {"*", name, given[j].name, declared.parameters[j].name})
    }


def _labels_in(leaf: Column | Argument, scope: Scope) -> tuple[IndexValue, ...] | None:
    tables = [leaf.table] if isinstance(leaf, Column) and leaf.table else scope.tables
    table = next((own for own in tables if holds_labels(scope.schema, own, leaf.name)), None)
    return None if table is None else levels_in(scope.schema, table, leaf.name)


def _groups(leaf: Column | Argument, scope: Scope, span: Span) -> Column:
    column = labels.labelled(leaf, scope, span, MOST_LEVELS)
    if sum(not isinstance(own, str) and own % 1 != 0 for own in column.levels) > _MOST_FRACTIONS:
        message = f"`random` takes labels, and `{column.name}` holds measured numbers"
        advice = f"for a curve, write `f({name_text(column.name)})`; for labels, make them text"
        raise error(codes.BAD_LEVELS, message, span, advice)
    return column


def space_of(node: tree.FunctionDecl, context: Context) -> Wide | None:
    """That of a function with no written kernel, if it is wide."""
    scope, name, arity = context.scope, node.name.name, len(node.parameters)
    fits = [
        fitted.node
        for fitted in scope.fitted
        if not (fitted.node.is_exact or fitted.node.support)
        if any(m.function == name for o in fitted.outputs.values() for m in o.prediction.members())
    ]
    keeping = next((fit.missing for fit in fits if fit.missing and gaps.keeps_missing(fit)), None)
    if node.kernel and (clause := node.interactions or keeping):
        what = "`interactions`" if node.interactions else "`missing keep`"
        message = f"{what} needs a wide function, and `{name}` has a written kernel"
        raise error(codes.BAD_WIDE, message, clause.span, "leave one of the two out")
    slots = scope.label_slots.get(name, {})
    is_asked = bool(node.interactions or keeping) or name in scope.starred
    if node.kernel or not fits or not (is_asked or slots or arity > MOST_SPLINE_ARGUMENTS):
        return None
    most = None
    if node.interactions:
        most = context.number(node.interactions, "`interactions`")
        if most < 0 or most % 1:
            message = f"`interactions` is a whole number of pairs, 0 or more, and not {most:g}"
            raise error(codes.BAD_VALUE, message, node.interactions.span)
    levels = tuple(len(slots[j].levels) if j in slots else 0 for j in range(arity))
    return Wide(tuple(range(arity)), levels, most_pairs=most, is_asked=is_asked)
