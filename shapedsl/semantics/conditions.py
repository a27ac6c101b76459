"""Comparisons and shape words, written out as claims: parts that have no domain yet."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations, pairwise
from typing import Literal, TypeVar

from shapedsl.diagnostics import Span, did_you_mean
from shapedsl.model.checked import Part
from shapedsl.model.forms import Form
from shapedsl.model.formulas import ZERO, Number
from shapedsl.model.links import MEANS, LinkedBound
from shapedsl.model.losses import Link
from shapedsl.model.printing import name_text, value_text
from shapedsl.model.shape_words import SHAPE_WORDS
from shapedsl.semantics import algebra, applications, codes, logarithms, matrices, predicted, turns
from shapedsl.semantics.builtins import argument_named
from shapedsl.semantics.context import Context, OutOfRange
from shapedsl.semantics.report import each, each_joined, error, listing
from shapedsl.syntax import tree

_Side = TypeVar("_Side")

_OTHER_SPELLINGS = {
    "positive": "`nonnegative`",
    "negative": "`nonpositive`",
    "nondecreasing": "`increasing`",
    "nonincreasing": "`decreasing`",
    "monotone": "`increasing` or `decreasing`",
    "monotonic": "`increasing` or `decreasing`",
    "sigmoidal": "`sigmoid`",
    "quasiconcave": "`unimodal`",
    "quasiconvex": "`decreasing then increasing`",
}


def claims(condition: tree.Condition, context: Context) -> list[Part]:
    """The claims for the values of the indices in `context`."""
    if isinstance(condition, tree.Compare):
        return _compared(condition, context)
    turns.refuse_opposites(condition)
    return each_joined(lambda word: _shaped(condition.subject, word, context), condition.words)


def _compared(node: tree.Compare, context: Context) -> list[Part]:
    if {"<<", ">>"} & set(node.relations):
        return _compared_matrices(node, context)
    found = []
    pairs = _links(node, lambda side: (context.form(side), side), context)
    for (larger, high), (smaller, low), relation, label, span in pairs:
        above, below = (predicted.link_of(side, context.scope) for side in (high, low))
        is_equal = relation == "=="
        if above and not below:
            claim = _linked(larger, above, "==" if is_equal else ">=", smaller, label, span)
        elif below and not above:
            claim = _linked(smaller, below, "==" if is_equal else "<=", larger, label, span)
        else:
            gap = algebra.subtract(larger, smaller)
            claim = Part(gap, "==" if is_equal else ">=", None, label, written=span)
        context.scope.budget.admit(claim.form, span)
        found.append(claim)
    return found


def _linked(
    form: Form, link: Link, relation: Literal[">=", "<=", "=="], other: Form, label: str, span: Span
) -> Part:
    """A bound on a probability or a mean, as one on the fit's right side, which is `form`."""
    if other.terms:
        message = f"a bound on a predicted {MEANS[link]} cannot hold a function or a variable"
        advice = "bound the right side of the fit instead, which is before the link"
        raise error(codes.BAD_PREDICTED, message, span, advice)
    bound = LinkedBound(link, relation, other.constant)
    if isinstance(bound.value, Number):
        if bound.is_never_met(bound.value.value):
            raise error(codes.BAD_PREDICTED, f"`{label}` can never hold: {bound.rule}", span)
        if bound.is_always_met(bound.value.value):
            return Part(Form(), ">=", None, label, written=span)
    gap = algebra.subtract(form, algebra.plain(bound.before_link()))
    gap = algebra.negate(gap) if relation == "<=" else gap
    label += f" (on the {link} scale)"  # Margins and violations are reported in these units.
    part = Part(gap, "==" if relation == "==" else ">=", None, label, written=span)
    return part if isinstance(bound.value, Number) else replace(part, linked_bound=bound)


def _compared_matrices(node: tree.Compare, context: Context) -> list[Part]:
    if other := next((sign for sign in node.relations if sign not in ("<<", ">>")), None):
        message = f"`{other}` compares numbers, so it cannot be chained with `>>` or `<<`"
        raise error(codes.BAD_MATRIX, message, node.span, "join the two conditions by `and`")
    found = []
    links = _links(node, lambda side: matrices.value(side, context), context)
    for larger, smaller, _, label, span in links:
        matrix = matrices.signed_sum("+-", (larger, smaller), context, span)
        found += _semidefinite(matrix, label, context, span)
    return found


def _links(
    node: tree.Compare, read: Callable[[tree.Expr], _Side], context: Context
) -> Iterator[tuple[_Side, _Side, str, str, Span]]:
    """Each link of a chain that is in range: larger side, smaller side, sign, label and place."""

    def side(item: tree.Expr) -> _Side | OutOfRange:
        try:
            return read(item)
        except OutOfRange as outside:
            return outside

    sides, is_empty = each(side, node.sides), True
    for j, relation in enumerate(node.relations):
        (left, right), (first, second) = sides[j : j + 2], node.sides[j : j + 2]
        if not isinstance(left, OutOfRange) and not isinstance(right, OutOfRange):
            larger, smaller = (right, left) if relation in ("<=", "<<") else (left, right)
            label = f"{_restated(first, context)} {relation} {_restated(second, context)}"
            is_empty = False
            yield larger, smaller, relation, label, replace(first.span, end=second.span.end)
    if is_empty:
        raise next(outside for outside in sides if isinstance(outside, OutOfRange))


def _semidefinite(
    matrix: matrices.FormMatrix, label: str, context: Context, span: Span
) -> list[Part]:
    """One claim for each diagonal block, so that a zero row cannot leave it without a margin.

    A softened matrix stays whole, because its violation is that of its least eigenvalue.
    """
    found, blocks = [], [[*range(matrix.size or 1)]] if context.is_soft else matrix.blocks()
    for rows in blocks:
        names = ", ".join(name_text(matrix.axes[i]) if matrix.axes else str(i + 1) for i in rows)
        where = "in" if matrix.axes else "in rows" if rows[1:] else "in row"
        own = f"{label} {where} {names}" if blocks[1:] else label
        trace = algebra.add([matrix.entry(i, i) for i in rows])
        entries = tuple(matrix.entry(*at) for at in matrices.triangle(rows)) if rows[1:] else ()
        found.append(Part(trace, ">>" if entries else ">=", None, own, entries, written=span))
    return found


def _shaped(subject: tree.Expr, node: tree.ShapeWord, context: Context) -> list[Part]:
    word = _known_word(node)
    entry, span = SHAPE_WORDS[word], replace(subject.span, end=node.span.end)
    if turns.is_turn(node):
        arguments = _subject(subject, context)[1]
        return turns.claims(
            subject, node, arguments, context, lambda w: _shaped(subject, w, context)
        )
    if entry.over == "members":
        return _noncrossing(subject, node, context, span)
    form, arguments = _subject(subject, context)
    if not entry.order and (link := predicted.link_of(subject, context.scope)):
        relation: Literal[">=", "<="] = ">=" if entry.sign > 0 else "<="
        label = f"{_restated(subject, context)} {relation} 0"
        return [_linked(form, link, relation, algebra.plain(ZERO), label, span)]
    if entry.over == "hessian" and len(arguments) > 1 and not node.along:
        signed = form if entry.sign > 0 else algebra.negate(form)
        matrix = matrices.hessian(
            arguments, lambda names: applications.differentiated(signed, names, context, span), span
        )
        label = f"hessian({_restated(subject, context)}) {'>>' if entry.sign > 0 else '<<'} 0"
        return _semidefinite(matrix, label, context, span)
    orders = _orders(node, arguments, subject, span) if entry.order else [()]
    bound = Form() if entry.sign else context.form(node.operands[0])
    if (algebra.constant_value(bound) or 0) < 0:
        raise error(codes.BAD_VALUE, "a Lipschitz bound cannot be negative", node.operands[0].span)
    found = []
    for names in orders:
        slope = applications.differentiated(form, names, context, span)
        text = _derivative_text(subject, names, len(arguments), context)
        if not entry.sign:
            limit = _restated(node.operands[0], context)
            lowest = f"-({limit})" if isinstance(node.operands[0], tree.SumExpr) else f"-{limit}"
            sides = [
                (algebra.add([slope, bound]), f"{text} >= {lowest}"),
                (algebra.subtract(bound, slope), f"{text} <= {limit}"),
            ]
        elif entry.sign > 0:
            sides = [(slope, f"{text} >= 0")]
        else:
            sides = [(algebra.negate(slope), f"{text} <= 0")]
        found += [Part(f, ">=", None, label, written=span) for f, label in sides]
    return found


def _known_word(node: tree.ShapeWord) -> str:
    word = node.word.name
    if word not in SHAPE_WORDS:
        advice = did_you_mean(word, SHAPE_WORDS) or f"the shape words are {listing(SHAPE_WORDS)}"
        if word in _OTHER_SPELLINGS:
            advice = f"did you mean {_OTHER_SPELLINGS[word]}?"
        raise error(codes.UNKNOWN_NAME, f"`{word}` is not a shape word", node.word.span, advice)
    entry = SHAPE_WORDS[word]
    is_bound = not entry.sign
    if len(node.operands) != is_bound:
        takes = f"one bound, as in `{word}(2)`" if is_bound else "no operand"
        raise error(codes.WRONG_OPERANDS, f"`{word}` takes {takes}", node.span)
    if node.along and not entry.order and entry.over != "members" and not node.then:
        message = f"`{word}` is about the value, so `in` does not apply to it"
        raise error(codes.WRONG_OPERANDS, message, node.span, "a region follows `on`")
    return word


def _subject(node: tree.Expr, context: Context) -> tuple[Form, list[str]]:
    """The form and its own arguments. A function wins over an argument of the same name."""
    own = replace(context, running={})
    if isinstance(node, tree.Name) and node.name in context.mentions.written:
        form = applications.at_own_arguments(node, own)
    else:
        form = own.form(node)
    for name, span in own.running.items():
        context.running.setdefault(name, span)
    if not form.terms:
        known = context.scope.functions()
        message = f"`{node.text}` is not an unknown function, so it cannot be given a shape"
        advice = f"put the shape on {listing(known, 'or') or 'one'}"
        raise error(codes.NO_UNKNOWN, message, node.span, did_you_mean(node.text, known) or advice)
    return form, [*own.running]


def _orders(
    node: tree.ShapeWord, arguments: Sequence[str], subject: tree.Expr, span: Span
) -> list[tuple[str, ...]]:
    """The derivatives whose signs the word sets, each as the arguments to differentiate in."""
    word = node.word.name
    is_mixed = SHAPE_WORDS[word].over == "pairs"
    if len(arguments) < 1 + is_mixed:
        needs = "two or more arguments" if is_mixed else "an argument"
        has = len(arguments) or "none"
        message = f"`{word}` needs {needs} to run, and `{subject.text}` has {has}"
        raise error(codes.BAD_DERIVATIVE, message, span)
    chosen = [argument_named(node.along, arguments, subject.text)] if node.along else arguments
    if is_mixed:
        return [pair for pair in combinations(arguments, 2) if set(pair) & set(chosen)]
    return [(name,) * SHAPE_WORDS[word].order for name in chosen]


def _noncrossing(
    subject: tree.Expr, node: tree.ShapeWord, context: Context, span: Span
) -> list[Part]:
    """This member lies below the next; the last member has no claim."""
    form, _ = _subject(subject, context)
    indices = context.scope.mentions([subject]).indices
    chosen = [i for i in indices if node.along is None or node.along.name == i]
    if len(chosen) != 1:
        message = f"`{node.word.name}` orders members along one index, and `{subject.text}` has "
        message += listing(indices) if indices else "none"
        advice = "to order two functions, write `f <= g`"
        if indices:
            advice = f"write `{node.word.name} in {indices[0]}`"
        raise error(codes.BAD_INDEX, message, span, advice)
    (index,) = chosen
    values = context.scope.index_set(index, span)
    following = dict(pairwise(values if isinstance(values[0], str) else sorted(values)))
    if context.indices[index] not in following:
        return []
    above = context.at({index: following[context.indices[index]]})
    try:
        gap = algebra.subtract(_subject(subject, above)[0], form)
    except OutOfRange:
        return []
    label = f"{_restated(subject, context)} <= {_restated(subject, above)}"
    return [Part(gap, ">=", None, label, written=span)]


def _derivative_text(subject: tree.Expr, names: Sequence[str], arity: int, context: Context) -> str:
    text = _restated(subject, context)
    base = subject.base if isinstance(subject, tree.Subscript) else subject
    if not names:
        return text
    if logarithms.is_logged(subject):
        return f"diff(log({text}), {', '.join(map(name_text, names))})"
    if arity == 1 and isinstance(base, tree.Name) and base.name in context.scope.declarations:
        return f"d{len(names) if len(names) > 1 else ''}{text}"
    return f"diff({text}, {', '.join(map(name_text, names))})"


def _restated(node: tree.Expr, context: Context) -> str:
    """The expression as written, with the indices' values put in."""
    scope, filled = context.scope, []
    for name, is_reduced, is_selected in scope.names_in([node]) if context.indices else ():
        own = scope.indices_of(scope.as_derivative(name.name)[0])
        if is_reduced or name.name in context.mentions.arguments:
            continue
        if name.name in context.indices:
            filled.append((name, value_text(context.indices[name.name])))
        elif own and not is_selected:
            values = ", ".join(value_text(context.indices[index]) for index in own)
            filled.append((name, f"{name.text}[{values}]"))
    return node.rewritten(filled)
