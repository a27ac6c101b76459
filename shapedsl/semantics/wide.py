"""Wide functions: `f(*)`, `random(…)`, arguments that are labels, and `missing`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, replace
from typing import Any, TypeVar

from shapedsl.diagnostics import Span, did_you_mean
from shapedsl.model.checked import FitStatement, Output, Part
from shapedsl.model.forms import Atom, Evaluation, Form, IndexValue, Variable
from shapedsl.model.formulas import Argument, Column, Formula, Number, apply, leaves
from shapedsl.model.kernels import MOST_SPLINE_ARGUMENTS, Wide
from shapedsl.model.printing import name_text, value_text
from shapedsl.model.shape_words import SHAPE_WORDS
from shapedsl.model.wide import ANY_LEVEL, MOST_LEVELS
from shapedsl.semantics import algebra, codes, labels
from shapedsl.semantics.context import SYMBOL_PREFIX, Context
from shapedsl.semantics.report import error, listing
from shapedsl.semantics.scope import PREDICTED, FitTerm, Scope
from shapedsl.syntax import tree
from shapedsl.tables import holds_labels, is_saved, knows_levels, levels_in, own_name

_Node = TypeVar("_Node", bound=tree.SyntaxNode)
_RANDOM = "random"
_MANNERS = ("keep", "drop")
# A column with more fractions than this does not number groups.
_MOST_FRACTIONS = 20


def written_out(statements: Sequence[tree.Stmt], scope: Scope) -> tuple[tree.Stmt, ...]:
    """With columns for each `*` in a fit, and a declared function for each `random(…)`."""
    found = [*statements]
    for place, node in enumerate(found):
        if isinstance(node, tree.FitStmt) and _has_star(node.prediction):
            with scope.report.catching():
                found[place] = _without_stars(node, statements, scope)
    for place, node in enumerate(found):
        if isinstance(node, tree.FunctionDecl) and node.name.name in scope.starred:
            names = scope.starred[node.name.name]
            found[place] = replace(node, parameters=node.parameters or names)
        elif isinstance(node, tree.FunctionDecl) and not node.parameters:
            message = f"`*` stands for columns, and no fit applies `{node.name.name}` to `*`"
            advice = f"write `fit y ~ {node.name.name}(*)`, or name the arguments"
            scope.complain(codes.BAD_WIDE, message, node.span, advice)
            found[place] = tree.BrokenStmt(node.span, "function", (node.name.name,))
        elif stray := next((n for n in node.walk() if isinstance(n, tree.Star)), None):
            message = "`*` stands only in a function on the right of a `fit`"
            if not (isinstance(node, tree.FitStmt) and _has_star(node.prediction)):
                scope.complain(codes.BAD_WIDE, message, stray.span, "elsewhere, write `f` alone")
    scope.shaped = {*_shaped(found)}
    manners = (node.missing for node in found if isinstance(node, tree.FitStmt))
    scope.keeps_missing = any(own and own.is_word("keep") for own in manners)
    if _is_own_name(found, scope):
        return tuple(found)
    declared: dict[str, tree.FunctionDecl] = {}

    def shrunk(node: tree.SyntaxNode) -> tree.SyntaxNode:
        return _with_random(node, declared, scope)

    found = [_changed(node, shrunk) for node in found]
    scope.shrunk.update(declared)
    return (*found, *declared.values())


def is_checkable(node: tree.ConstraintStmt, scope: Scope) -> bool:
    """Without its table, `f(*)` has no known arity, so only shape words on it are checked."""
    if not scope.starred or all(table in scope.schema for table in scope.tables):
        return True
    is_named = any(n.is_word("predicted", *scope.starred) for n in node.walk())
    is_bare = all(isinstance(c, tree.Shape) and _is_plain(c) for c in node.conditions)
    return not is_named or (is_bare and node.region is None)


def _is_plain(shape: tree.Shape) -> bool:
    return isinstance(shape.subject, tree.Name) and not any(w.operands for w in shape.words)


def _has_star(node: tree.SyntaxNode) -> bool:
    return any(isinstance(inner, tree.Star) for inner in node.walk())


def _changed(node: _Node, change: Callable[[tree.SyntaxNode], tree.SyntaxNode]) -> _Node:
    """With `change` applied to each node from the top down."""

    def visit(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(visit, value))
        return _changed(value, change) if isinstance(value, tree.SyntaxNode) else value

    new: Any = change(node)
    changed: _Node = replace(new, **{f.name: visit(getattr(new, f.name)) for f in fields(new)})
    return changed


def _without_stars(
    fit: tree.FitStmt, statements: Sequence[tree.Stmt], scope: Scope
) -> tree.FitStmt:
    first, *more = (node for node in fit.prediction.walk() if isinstance(node, tree.Star))
    if more:
        raise error(codes.BAD_WIDE, "a fit can have one `*`", more[0].span, "name these columns")
    columns = _unused_columns(fit, statements, scope, first.span)

    def filled(node: tree.SyntaxNode) -> tree.SyntaxNode:
        if not isinstance(node, tree.Call) or first not in node.operands:
            return node
        place = node.operands.index(first)
        operands = (*node.operands[:place], *columns, *node.operands[place + 1 :])
        head = node.callee.base if isinstance(node.callee, tree.Subscript) else node.callee
        scope.starred[head.text] = tuple(map(_parameter, operands))
        return replace(node, operands=operands)

    return replace(fit, prediction=_changed(fit.prediction, filled))


def _parameter(operand: tree.Expr) -> tree.Name:
    heads = {id(node.callee) for node in operand.walk() if isinstance(node, tree.Call)}
    named = (n for n in operand.walk() if isinstance(n, tree.Name | tree.ColumnName))
    return tree.Name(operand.span, next((n.name for n in named if id(n) not in heads), "x"))


def _unused_columns(
    fit: tree.FitStmt, statements: Sequence[tree.Stmt], scope: Scope, span: Span
) -> list[tree.ColumnName]:
    """Without the table, those that the shape words name stand in for them."""
    declared = {node.name.name: node for node in statements if isinstance(node, tree.Decl)}
    used: dict[str, str | None] = {}
    pending: list[tree.SyntaxNode] = [fit]
    while pending:
        nodes = [*pending.pop().walk()]
        words = {id(node.callee) for node in nodes if isinstance(node, tree.Call)}
        words |= {id(word) for word in (fit.loss, fit.missing)}
        for node in (node for node in nodes if id(node) not in words or node.text in declared):
            if isinstance(node, tree.ColumnName):
                used[node.name] = node.table
            elif isinstance(node, tree.Name) and node.name not in declared:
                used.setdefault(node.name)
            elif isinstance(node, tree.Name) and isinstance(
                let := declared[node.name], tree.LetDecl
            ):
                declared[node.name] = replace(let, body=let.name, parameters=())
                pending += [let.body] * (let.body is not let.name)
    tables = [t for t in scope.tables if all(own in (t, None) for own in used.values())]
    shapes = (n for s in statements for n in s.walk() if isinstance(n, tree.ShapeWord))
    names = [word.along.name for word in shapes if word.along]
    if not all(table in scope.schema for table in tables):
        return [tree.ColumnName(span, name) for name in dict.fromkeys([*names, "x_", "z_"])]
    known = [name for name in used if scope.tables_with(name)]
    tables = [t for t in tables if all(name in scope.schema[t] for name in known)]
    if len(tables) != 1:
        message = "`*` needs the fit's other columns to say which table is meant"
        advice = "name the response with its table, as in `t.y`"
        raise error(codes.AMBIGUOUS_COLUMN, message, span, advice)
    header = scope.schema[tables[0]]
    taken = {own_name(header, name) for name in known}
    table = tables[0] if len(scope.tables) > 1 else None
    # A column answers to any case and spacing, so its argument is spelt as the model spells it.
    spelt = {own_name(header, name): name for name in names if name in header}
    left = (spelt.get(name, name) for name in header if name not in taken)
    if columns := [tree.ColumnName(span, name, table) for name in left]:
        return columns
    message = "`*` stands for the columns that the fit does not otherwise use, and there are none"
    raise error(codes.BAD_WIDE, message, span)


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


def _is_own_name(statements: Sequence[tree.Stmt], scope: Scope) -> bool:
    """Whether the model has a function of its own called `random`, or does not use the word."""
    nodes = [node for statement in statements for node in statement.walk()]
    subjects = (node.subject for node in nodes if isinstance(node, tree.Shape))
    names = (node.name for node in statements if isinstance(node, tree.Decl))
    calls = [node for node in nodes if isinstance(node, tree.Call) and _is_random(node)]
    columns: Sequence[tree.Expr] = [x for call in calls for x in call.operands or (call,)]
    if any(is_saved(scope.schema, table) for table in scope.tables):
        # A saved fit lists the columns that it shrinks.
        named = (x for x in columns if isinstance(x, tree.Name | tree.ColumnName))
        columns = [
            x for x in named if any(holds_labels(scope.schema, t, x.name) for t in scope.tables)
        ]
    return not columns or any(node.is_word(_RANDOM) for node in (*subjects, *names))


def _is_random(node: tree.SyntaxNode) -> bool:
    return isinstance(node, tree.Call) and node.callee.is_word(_RANDOM)


def _with_random(
    node: tree.SyntaxNode, declared: dict[str, tree.FunctionDecl], scope: Scope
) -> tree.SyntaxNode:
    """A slope for each level is another function than an effect for each, named by its product."""

    def named(call: tree.Expr, rest: str) -> tree.Expr:
        assert isinstance(call, tree.Call)
        column = call.operands[0] if len(call.operands) == 1 and not call.settings else None
        if not isinstance(column, tree.Name | tree.ColumnName):
            advice = "write `random(school)`; or declare a `function random(…)` of your own"
            scope.complain(codes.WRONG_OPERANDS, "`random` takes one column", call.span, advice)
            return call
        name = tree.Name(call.callee.span, f"random({name_text(column.name)}){rest}")
        parameters, none = (tree.Name(column.span, column.name),), tree.Name(call.span, "none")
        declared.setdefault(
            name.name, tree.FunctionDecl(call.span, name, (), parameters, trend=none)
        )
        return replace(call, callee=name)

    if isinstance(node, tree.ProductExpr) and any(map(_is_random, node.factors)):
        pairs = zip(node.signs, node.factors, strict=True)
        rest = "".join(f" {sign} {factor.text}" for sign, factor in pairs if not _is_random(factor))
        factors = tuple(named(own, rest) if _is_random(own) else own for own in node.factors)
        return replace(node, factors=factors)
    return named(node, "") if isinstance(node, tree.Call) and _is_random(node) else node


def keeps_missing(node: tree.FitStmt) -> bool | None:
    """What the `missing` clause says, if there is one."""
    if node.missing is None or node.missing.is_word(*_MANNERS):
        return None if node.missing is None else node.missing.is_word("keep")
    advice = did_you_mean(node.missing.text, _MANNERS) or "write `missing keep` or `missing drop`"
    message = f"`{node.missing.text}` is not a way to treat a missing input"
    raise error(codes.UNKNOWN_NAME, message, node.missing.span, advice)


def with_manner(fit: FitStatement, scope: Scope) -> FitStatement:
    """The fit, marked if it keeps missing inputs: by default, if one of its functions is wide."""
    node = next(fitted.node for fitted in scope.fitted if fitted.node.span == fit.span)
    names = {member.function for member in fit.members} - scope.shrunk
    is_wide = any(isinstance(scope.kernels.get(name), Wide) for name in names)
    keeps = keeps_missing(node)
    if not keeps:
        return replace(fit, keeps_missing=is_wide and keeps is None)
    outputs = tuple(_with_gaps(output, fit.span, scope) for output in fit.outputs)
    return replace(fit, outputs=outputs, keeps_missing=True)


def _with_gaps(output: Output, span: Span | None, scope: Scope) -> Output:
    """Where a `linear` or a `factor` lacks a column, a term `missing(column)` takes its place."""
    coefficients = {own for term in scope.terms.values() for own in term.variables}
    terms, gaps = [], dict[Atom, Formula]()
    for atom, factor in output.prediction.terms:
        columns = [x for x in algebra.running(factor) if atom in coefficients]
        terms.append((atom, apply("known", factor) if columns else factor))
        scope.gapped[atom] = tuple(column.name for column in columns)
        for column in columns:
            text = f"missing({name_text(column.name)})"
            if (span, text) not in scope.terms:
                assert span is not None
                earlier = sum(other == text for _, other in scope.terms)
                own = FitTerm("factor", (Variable(text + f" {earlier + 1}" * bool(earlier)),), span)
                # Put first, it is the last to be set to zero by convention.
                scope.terms = {(span, text): own} | scope.terms
            gaps.setdefault(scope.terms[span, text].variables[0], apply("missing", column))
    return replace(output, prediction=Form((*terms, *gaps.items()), output.prediction.constant))


def check_gaps(part: Part, context: Context) -> None:
    """A total is written out for the rows that have the columns of its `linear` and `factor`.

    A slope loses nothing by that in a term whose only column is the one along which it is taken.
    """
    scope, named = context.scope, context.mentions.written
    atoms = [atom for form in part.forms for atom, _ in form.terms]
    has_level = any(
        atom == Variable("intercept") or (isinstance(atom, Evaluation) and not any(atom.order))
        for atom in atoms
    )
    is_let = any(isinstance(scope.declarations.get(name), tree.LetDecl) for name in named)
    read = {scope.gapped.get(atom, ()) for atom in atoms}
    is_total = has_level or is_let or PREDICTED in named or len(read) > 1
    lacking = {name for own in read if is_total and (has_level or own[1:]) for name in own}
    # A factor's levels also stand in for those of the same label in a function, but for its gap.
    members = (member for form in part.forms for member in form.members())
    shared = {c.name for m in members for c in scope.label_slots.get(m.function, {}).values()}
    shared &= {name for own in scope.gapped.values() for name in own}
    lacking |= {name for name in shared if SYMBOL_PREFIX + name in context.indices}
    if lacking and (context.running or labels.levels_in_force(context)):
        lacked = listing(sorted(lacking), "or")
        message = f"this would not cover the rows that lack {lacked}, which `missing keep` keeps"
        advice = "make those columns arguments of a function, or write `missing drop`"
        raise error(codes.BAD_WIDE, message, part.written, advice)


def check_labels(part: Part, scope: Scope) -> None:
    """An argument that runs over levels has no numeric value."""
    terms = [term for form in part.forms for term in form.terms]
    points = (x for atom, _ in terms if isinstance(atom, Evaluation) for x in atom.point)
    formulas = (*(form.constant for form in part.forms), *(own for _, own in terms), *points)
    read = {x.name for own in formulas for x in leaves(own) if isinstance(x, Argument)}
    for column, name in scope.label_names.items():
        if name in read:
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
        value = node.value  # type: ignore[assignment]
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
    keeping = next((fit.missing for fit in fits if fit.missing and keeps_missing(fit)), None)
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
