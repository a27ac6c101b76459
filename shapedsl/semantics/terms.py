"""`linear` and `factor` terms and the intercept, as variables that a fit brings in."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from shapedsl.diagnostics import ModelError, Span, did_you_mean
from shapedsl.model import formulas
from shapedsl.model.checked import Constraint, Output, Part, TermKind, VariableRange
from shapedsl.model.forms import Form, IndexValue, Variable
from shapedsl.model.formulas import ONE, Column, Number
from shapedsl.model.printing import formula_text, name_text, value_text
from shapedsl.semantics import algebra, codes, labels, rows
from shapedsl.semantics.context import Context
from shapedsl.semantics.report import error, listing
from shapedsl.semantics.scope import FitTerm, Scope
from shapedsl.syntax import tree

_ORDERS = ("increasing", "decreasing")
_FACTOR_USAGE = 'write `factor(kind)`, or `factor(size, increasing, levels = ["s", "m", "l"])`'


def linear(node: tree.Call, context: Context) -> Form:
    """Where no rows run, the columns in the term are its arguments."""
    if node.settings or len(node.operands) != 1:
        advice = "write one term for each column: `linear(x) + linear(z)`"
        raise error(codes.WRONG_OPERANDS, "`linear` takes one operand", node.span, advice)
    (operand,) = node.operands
    if not context.over_rows:
        names = {n.name for n in operand.walk() if isinstance(n, tree.Name | tree.ColumnName)}
        own = (names & context.scope.term_columns.keys()) - context.scope.declarations.keys()
        mentions = replace(context.mentions, arguments=context.mentions.arguments | own)
        if not own and not context.bound and not names & mentions.arguments:
            _fitted(node, node.text, context.scope)
        context = replace(context, mentions=mentions)
    value = context.formula(operand, "the operand of `linear`")
    text = f"linear({formula_text(rows.by_name(value))})"
    if not context.in_fit:
        term = _fitted(node, text, context.scope)
    elif formulas.varies(value):
        term = _declared("linear", text, node.span, context.scope)
    else:
        message = f"`{operand.text}` is the same in every row, and `linear` needs a column"
        raise error(codes.WRONG_OPERANDS, message, operand.span, "backticks always give a column")
    return Form(((term.variables[0], value),)) if value != formulas.ZERO else Form()


def factor(node: tree.Call, context: Context) -> Form:
    term, column = _factor_term(node, context)
    if column is None:  # A let was given one numeric level.
        return _effect(term, context.number(node.operands[0], "a level"), node.span, context.scope)
    name = term.variables[0].name
    cases = labels.cases(column, context, node.span)
    return Form(tuple((Variable(name, (level,)), chosen) for level, chosen in cases))


def effect(call: tree.Call, node: tree.Subscript, context: Context) -> Form:
    """`factor(kind)["a"]`: the effect of one level."""
    if len(node.indices) != 1:
        raise error(codes.BAD_INDEX, f"`{call.text}` has 1 index, its level", node.span)
    (written,) = node.indices
    level = context.label(written, "a level")
    return _effect(_factor_term(call, context)[0], level, written.span, context.scope)


def with_intercept(prediction: Form, span: Span, scope: Scope) -> Form:
    """A fit with such terms and no function has one."""
    functions = {member.function for member in prediction.members()}
    has_terms = functions or any(fit == scope.budget.statement for fit, _ in scope.terms)
    if functions - scope.shrunk or not has_terms:
        return prediction
    (intercept,) = _declared("intercept", "intercept", span, scope).variables
    return algebra.add([algebra.single(intercept), prediction])


def note_columns(outputs: Sequence[Output], scope: Scope) -> None:
    """The columns of `linear` terms give a constraint on the terms its `K`."""
    slopes = {term.variables[0] for term in scope.terms.values() if term.kind == "linear"}
    for atom, coefficient in (term for output in outputs for term in output.prediction.terms):
        for leaf in formulas.leaves(coefficient) if atom in slopes else ():
            if isinstance(leaf, Column) and not leaf.levels:
                scope.term_columns.setdefault(leaf.name, leaf)


def ranges(scope: Scope) -> list[VariableRange]:
    """Every term's coefficients, the intercepts first."""
    ordered = sorted(scope.terms.values(), key=lambda term: term.kind != "intercept")
    return [VariableRange(v, span=t.span, term=t.kind) for t in ordered for v in t.variables]


def _declared(
    kind: TermKind,
    text: str,
    span: Span,
    scope: Scope,
    column: Column | None = None,
    levels: Sequence[IndexValue] = (),
) -> FitTerm:
    """Each fit has coefficients of its own; those of a later fit are numbered."""
    key = scope.budget.statement, text
    if key not in scope.terms:
        earlier = sum(other == text for _, other in scope.terms) + (text in scope.declarations)
        name = f"{text} {earlier + 1}" if earlier else text
        indices: list[tuple[IndexValue, ...]] = [(level,) for level in levels] or [()]
        scope.terms[key] = FitTerm(kind, tuple(Variable(name, i) for i in indices), span, column)
    scope.term_sites.setdefault(span, {})[scope.terms[key]] = None
    return scope.terms[key]


def _fitted(node: tree.Call, text: str, scope: Scope) -> FitTerm:
    """The term of a fit that is meant outside the fits."""
    alike = [term for (_, other), term in scope.terms.items() if other == text]
    found = [*scope.term_sites[node.span]] if node.span in scope.term_sites else alike
    if len(found) == 1:
        return found[0]
    if found:
        message = f"`{node.text}` has other coefficients in each of several fits"
        advice = "write the one that is meant in a `let` of its own, or use a `variable`"
        raise error(codes.AMBIGUOUS_COLUMN, message, node.span, advice)
    if scope.a_fit_failed:
        raise ModelError
    advice = did_you_mean(text, [other for _, other in scope.terms]) or "add it to a fit"
    raise error(codes.UNKNOWN_NAME, f"no fit has the term `{text}`", node.span, advice)


def _factor_term(node: tree.Call, context: Context) -> tuple[FitTerm, Column | None]:
    scope = context.scope
    if not 1 <= len(node.operands) <= 2 or any(s.name.name != "levels" for s in node.settings):
        message = "`factor` takes a column, and may take an order and `levels`"
        raise error(codes.WRONG_OPERANDS, message, node.span, _FACTOR_USAGE)
    for word in node.operands[1:]:
        if not word.is_word(*_ORDERS):
            message = f"a factor's order is {listing(_ORDERS, 'or')}, not `{word.text}`"
            raise error(codes.WRONG_OPERANDS, message, word.span, _FACTOR_USAGE)
    operand = node.operands[0]
    column = labels.column_named(operand, context)
    text = f"factor({name_text(column.name) if column else operand.text})"
    if not context.in_fit:
        term = _fitted(node, text, scope)
        if node.span not in scope.term_sites and (node.operands[1:] or node.settings):
            message = "a factor's order and levels are written in its fit"
            raise error(codes.MISPLACED, message, node.span, f"write `{text}` here")
        if column and term.column and column.name != term.column.name:
            message = f"this factor was fitted on `{term.column.name}`, not on `{column.name}`"
            raise error(codes.BAD_LEVELS, message, operand.span)
        return term, column and term.column
    if column is None:
        message = f"`factor` takes a column, and `{operand.text}` is not one"
        raise error(codes.WRONG_OPERANDS, message, operand.span, "backticks always give a column")
    levels = _levels(node, column, context)
    if not labels.is_known(column, scope):
        column = replace(column, levels=levels)
    term = _declared("factor", text, node.span, scope, column, levels)
    if node.operands[1:]:
        _add_order(node, term, levels, column, scope)
    return term, column


def _levels(node: tree.Call, column: Column, context: Context) -> tuple[IndexValue, ...]:
    """The data's levels, in the order written."""
    is_known = labels.is_known(column, context.scope)
    if not node.settings:
        if not node.operands[1:]:
            return column.levels
        if not isinstance(column.levels[0], str):
            return tuple(sorted(column.levels))
        message = f"the levels of `{column.name}` are text, so their order must be written"
        shown = ", ".join(map(value_text, column.levels[:12])) + ", …" * (len(column.levels) > 12)
        raise error(codes.BAD_LEVELS, message, node.span, f"add `levels = [{shown}]`, in order")
    written = node.settings[0].value
    if not isinstance(written, tree.Brackets) or not written.items:
        raise error(codes.BAD_LEVELS, "`levels` is a list", written.span, _FACTOR_USAGE)
    listed: list[IndexValue] = []
    for item in written.items:
        level = context.label(item, "a level")
        level = _as_in(column.levels, level) if is_known else level
        if level in listed:
            raise error(codes.BAD_LEVELS, f"{value_text(level)} is listed twice", item.span)
        listed.append(level)
    if not is_known:
        return tuple(listed)
    if strays := [level for level in column.levels if level not in listed]:
        message = f"`{column.name}` holds {listing(map(value_text, strays))}, which `levels` lacks"
        raise error(codes.BAD_LEVELS, message, written.span, "list every level, in order")
    return tuple(level for level in listed if level in column.levels)


def _as_in(levels: Sequence[IndexValue], level: IndexValue) -> IndexValue:
    """`"1"` and `1` are one level, whichever way the column was read."""
    if isinstance(levels[0], str):
        return level if isinstance(level, str) else value_text(level)
    return next((known for known in levels if value_text(known) == level), level)


def _add_order(
    node: tree.Call, term: FitTerm, levels: Sequence[IndexValue], column: Column, scope: Scope
) -> None:
    word = node.operands[1].text
    effects = [Variable(term.variables[0].name, (level,)) for level in levels]
    parts = tuple(
        Part(Form(((high, ONE), (low, Number(-1.0)))), ">=", None, f"{low} <= {high}")
        for low, high in pairwise(effects if word == "increasing" else effects[::-1])
    )
    if parts:
        name, text = f"{column.name}_{word}", f"{effects[0].name} {word}"
        scope.implied_constraints.append(Constraint(name, parts, text=text, span=node.span))


def _effect(term: FitTerm, level: IndexValue, span: Span, scope: Scope) -> Form:
    assert term.column is not None
    if labels.is_known(term.column, scope):
        level = _as_in(term.column.levels, level)
        if level not in term.column.levels:
            message = f"`{term.column.name}` has no level {value_text(level)}"
            advice = f"its levels are {listing(map(value_text, term.column.levels))}"
            raise error(codes.BAD_INDEX, message, span, advice)
    return algebra.single(Variable(term.variables[0].name, (level,)))
