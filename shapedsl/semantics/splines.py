"""The settings of `kernel spline`: its degree, its knots and its prior."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod
from operator import itemgetter

from shapedsl.model.formulas import ONE, Formula
from shapedsl.model.kernels import MOST_SPLINE_ARGUMENTS, MOST_SPLINE_DEGREE, PriorTerm, Spline
from shapedsl.model.printing import formula_text
from shapedsl.semantics import codes
from shapedsl.semantics.context import Context
from shapedsl.semantics.report import counted, each, error
from shapedsl.semantics.settings import head_name, match_settings
from shapedsl.syntax import tree

MOST_KNOTS, MOST_TERMS = 2500, 100
_TERM_SETTINGS = ("order", "warp", "roughness")


def read_spline(node: tree.Expr, settings: Sequence[str], arity: int, context: Context) -> Spline:
    if arity > MOST_SPLINE_ARGUMENTS:
        message = f"a spline has at most {MOST_SPLINE_ARGUMENTS} arguments, and this has {arity}"
        advice = "leave the kernel out, or add up functions of fewer arguments"
        raise error(codes.WRONG_OPERANDS, message, node.span, advice)
    given, spline = match_settings(node, "spline", settings), Spline.blank(arity)
    if "degree" in given:
        spline = replace(
            spline, degree=_whole(given["degree"], "degree", 1, MOST_SPLINE_DEGREE, context)
        )
    if "knots" in given:
        found = each(lambda own: _knots(own, context), _per_axis(given["knots"], "knots", arity))
        spline = replace(
            spline, counts=tuple(n for n, _ in found), knots=tuple(k for _, k in found)
        )
    if "prior" not in given:
        return spline
    if spline.degree is None or not all(spline.knots):
        message = "a `prior` needs the spline's `degree` and a list of its `knots`"
        raise error(codes.WRONG_OPERANDS, message, given["prior"].span, "or leave `prior` out")
    prior = given["prior"]
    terms = prior.terms if isinstance(prior, tree.SumExpr) and "-" not in prior.signs else [prior]
    if len(terms) > MOST_TERMS:
        raise error(codes.BAD_VALUE, f"a prior has at most {MOST_TERMS} terms", prior.span)
    return replace(spline, prior=tuple(each(lambda own: _term(own, arity, context), terms)))


def too_rough(spline: Spline, name: str, order: Sequence[int]) -> tuple[str, str] | None:
    """A message and advice, if the spline lacks a derivative. Only its last one may jump."""
    for k, knots in zip(order, spline.knots, strict=True):
        degree, taken = spline.degree or max(3, k + 1), f"a derivative of order {k} of `{name}`"
        knot, count = max(Counter(knots[1:-1]).items(), key=itemgetter(1), default=(ONE, 1))
        if k > degree:
            message = f"this takes {taken}, whose spline has degree {degree}"
            return message, f"write `degree = {k}` or more, or leave `degree` out"
        if k + count > degree + 1 and count <= degree:
            message = (
                f"this takes {taken}, but its knot {formula_text(knot)} is given {count} times, "
                f"so at degree {degree} it has only {counted(degree + 1 - count, 'derivative')}"
            )
            higher = f", or write `degree = {k + count - 1}`" * (
                k + count - 1 <= MOST_SPLINE_DEGREE
            )
            return message, f"give that knot at most {counted(degree + 1 - k, 'time')}{higher}"
    return None


def _per_axis(node: tree.Expr, name: str, arity: int) -> Sequence[tree.Expr]:
    """One value serves every argument, and a tuple has one for each."""
    items = node.items if isinstance(node, tree.Tuple) else [node] * arity
    if len(items) != arity:
        message = (
            f"the spline has {counted(arity, 'argument')}, but `{name}` has {len(items)} parts"
        )
        advice = "a list goes in square brackets, as in `[0, 1, 5]`; round ones separate arguments"
        raise error(codes.WRONG_OPERANDS, message, node.span, advice)
    return items


def _whole(node: tree.Expr, name: str, least: int, most: int, context: Context) -> int:
    value = context.number(node, f"`{name}`")
    if value % 1 or not least <= value <= most:
        message = f"`{name}` is a whole number from {least} to {most:,}, but this is {value:g}"
        raise error(codes.BAD_VALUE, message, node.span)
    return int(value)


def _knots(node: tree.Expr, context: Context) -> tuple[int, tuple[Formula, ...]]:
    """A count, or a list. Binding checks the order of a list, which may read the data."""
    if not isinstance(node, tree.Brackets):
        return _whole(node, "knots", 2, MOST_KNOTS, context), ()
    if not 2 <= len(node.items) <= MOST_KNOTS:
        message = f"a list has from 2 to {MOST_KNOTS:,} knots, its ends included"
        raise error(codes.BAD_VALUE, message, node.span)
    return 0, tuple(each(lambda item: context.fixed(item, "a knot"), node.items))


def _term(node: tree.Expr, arity: int, context: Context) -> PriorTerm:
    multiple = 1.0
    if isinstance(node, tree.ProductExpr) and {*node.signs} == {"*"}:
        *others, last = sorted(node.factors, key=_is_term)
        if _is_term(last) and not any(map(_is_term, others)):
            multiple, node = prod(_positives(others, "a multiple", context)), last
    given = match_settings(node, "term", _TERM_SETTINGS) if _is_term(node) else {}
    if "order" not in given:
        message = "a prior is a sum of terms such as `0.5 * term(order = 2)`"
        raise error(codes.MISPLACED, message, node.span)
    orders = (_whole(n, "order", 0, 3, context) for n in _per_axis(given["order"], "order", arity))
    warps = (_warp(items, node, context) for items in _lists(given, "warp", arity))
    lists = (_positives(own, "a roughness", context) for own in _lists(given, "roughness", arity))
    return PriorTerm(multiple, tuple(orders), tuple(warps), tuple(lists))


def _is_term(node: tree.Expr) -> bool:
    return (head := head_name(node)) is not None and head.name == "term"


def _lists(given: Mapping[str, tree.Expr], name: str, arity: int) -> list[Sequence[tree.Expr]]:
    found: list[Sequence[tree.Expr]] = []
    for node in _per_axis(given[name], name, arity) if name in given else ():
        if not isinstance(node, tree.Brackets):
            raise error(codes.MISPLACED, f"`{name}` is a list in square brackets", node.span)
        if len(node.items) > MOST_KNOTS:
            raise error(codes.BAD_VALUE, f"`{name}` has at most {MOST_KNOTS:,} numbers", node.span)
        found.append(node.items)
    return found or [()] * arity


def _warp(items: Sequence[tree.Expr], term: tree.Expr, context: Context) -> tuple[float, ...]:
    if len(items) % 2:
        message = "a `warp` lists a centre and a scale for each of its logarithms"
        raise error(codes.WRONG_OPERANDS, message, term.span)
    _positives(items[1::2], "a warp's scale", context)
    return tuple(context.number(item, "a warp") for item in items)


def _positives(items: Sequence[tree.Expr], role: str, context: Context) -> tuple[float, ...]:
    each(lambda item: context.positive(item, role), items)
    return tuple(context.number(item, role) for item in items)
