"""The left side of a fit: a value, an interval `[lo, hi]`, or `hazard(time, status)`."""

from collections.abc import Sequence
from dataclasses import replace

from shapedsl.diagnostics import Span
from shapedsl.model.checked import FollowUp, LossClause, Output
from shapedsl.model.forms import Aggregate, Evaluation
from shapedsl.model.formulas import (
    ZERO,
    Column,
    Formula,
    Number,
    Operation,
    Reduction,
    apply,
    replaced,
    varies,
)
from shapedsl.model.losses import Censored, Density, Hazard, LogDensity, Squared
from shapedsl.model.printing import value_text
from shapedsl.model.regions import Windows
from shapedsl.semantics import codes, logarithms, reductions, rows
from shapedsl.semantics.context import Context
from shapedsl.semantics.report import each, error, listing
from shapedsl.semantics.scope import Scope
from shapedsl.syntax import tree
from shapedsl.tables import levels_in

HAZARD = "hazard"


def parted(node: tree.FitStmt, scope: Scope) -> tuple[Sequence[tree.Expr], tree.Expr]:
    """The times of a hazard, if it is one, and the response."""
    if node.is_exact or not scope.calls_builtin(call := node.response, HAZARD):
        return (), node.response
    if call.settings or len(call.operands) not in (2, 3):
        message = "`hazard` takes a time, and whether it ended in the event"
        advice = "write `hazard(time, status)`, or with a late entry `hazard(start, time, status)`"
        raise error(codes.WRONG_OPERANDS, message, call.span, advice)
    return call.operands[:-1], call.operands[-1]


def own_loss(node: tree.FitStmt, written: tree.Expr) -> str:
    """The loss that goes with the kind of response."""
    if node.support:
        return (LogDensity if logarithms.is_logged(node.prediction) else Density).name
    if (is_interval := isinstance(written, tree.Brackets)) and node.is_exact:
        advice = "to pass through intervals, write `lo <= f(x) <= hi on rows`"
        message = "only a `fit` can have an interval for its response"
        raise error(codes.BAD_RESPONSE, message, written.span, advice)
    return (Hazard if written is not node.response else Censored if is_interval else Squared).name


def suited(loss: LossClause, own: LossClause, node: tree.Expr) -> LossClause:
    """The written loss, if the response can take it."""
    if own.kind is Hazard:
        message, advice = "a hazard has its own loss, its likelihood", "leave `loss` out"
    elif own.kind is Censored and loss.kind is not Censored:
        message = "a response that is an interval is normal, and takes only the loss `censored`"
        advice = "leave `loss` out; for positive amounts, fit `[log(lo), log(hi)]`"
    elif loss.kind is Censored and own.kind is not Censored:
        message = "the loss `censored` needs the two ends of each response"
        advice = "write `fit [lo, hi] ~ …`, where an empty end is open and equal ends are exact"
    else:
        return loss
    raise error(codes.BAD_RESPONSE, message, node.span, advice)


def check_link(output: Output, span: Span) -> None:
    """A bin's count is the integral of an intensity, and its logarithm is no integral."""
    for atom, factor in output.prediction.terms if output.loss.link == "log" else ():
        if isinstance(atom, Aggregate) and isinstance(atom.domain, Windows):
            factors = (factor, *(own for _, own in atom.body.terms))
            if not any(map(varies, factors)):
                message = f"under `{output.loss.name}` this integral would be a count's logarithm"
                advice = (
                    "leave `loss` out; or for a log intensity in narrow bins, write "
                    "`integral(f(x), [lo, hi]) / (hi - lo) + log(hi - lo)`"
                )
                raise error(codes.BAD_RESPONSE, message, span, advice)


def status(node: tree.Expr, context: Context) -> Formula:
    """1 for an event. No order of labels says which that is, so a test must."""
    if isinstance(node, tree.Test):
        return reductions.chosen([node.comparison], context)
    if isinstance(node, tree.Name | tree.ColumnName):
        found = (
            levels_in(context.scope.schema, own, node.name)
            for own in context.scope.tables_with(node.name)
        )
        if texts := [level for own in found for level in own or () if isinstance(level, str)]:
            held = listing(map(value_text, texts))
            message = f"`{node.name}` holds {held}, and the event must be named"
            advice = f"write, say, `{node.text} == {value_text(texts[-1])}`"
            raise error(codes.BAD_RESPONSE, message, node.span, advice)
    return _value(node, context)


def response(node: tree.Expr, context: Context) -> Formula:
    if not isinstance(node, tree.Brackets):
        return _value(node, context)
    if len(node.items) != 2:
        message, advice = "an interval has two ends", "write `fit [lo, hi] ~ …`"
        raise error(codes.BAD_RESPONSE, message, node.span, advice)
    return Operation("middle", tuple(each(lambda end: _value(end, context), node.items)))


def _value(node: tree.Expr, context: Context) -> Formula:
    form = context.form(node)
    if form.per_row() and not form.members():
        message = "the left side of a fit is read row by row, so it cannot add up a group"
        advice = "give the table a column with each group's total"
        raise error(codes.NOT_CONSTANT, message, node.span, advice)
    if form.terms:
        message = "the left side of a fit is data, so it cannot hold a function or a variable"
        advice = (
            "the response goes left of `~`; backticks give a column that shares a declared name"
        )
        raise error(codes.NOT_CONSTANT, message, node.span, advice)
    return form.constant


def follow_up(
    times: Sequence[tree.Expr], outputs: Sequence[Output], source: rows.RowSource, context: Context
) -> FollowUp:
    *entry, time = (source.formula(context.formula(own, "a time")) for own in times)
    if not isinstance(time, Column):
        message = "the time of a hazard must be a column, since the right side runs along it"
        advice = "give the table a column of durations; to transform it, write `h(log(time))`"
        raise error(codes.BAD_RESPONSE, message, times[-1].span, advice)
    if any(output.prediction.per_row() for output in outputs):
        message = "a log hazard cannot add up a group, or integrate between columns"
        advice = "for covariates that change, give each spell a row: `hazard(start, time, status)`"
        raise error(codes.BAD_RESPONSE, message, times[-1].span, advice)
    return FollowUp(entry[0] if entry else ZERO, time)


def at_start(atom: Evaluation, follow_up: FollowUp) -> Evaluation:
    """Where a row's follow-up first reads it. A formula such as log(time) stops short of zero."""
    time = follow_up.time
    early = apply(
        "max", follow_up.entry, apply("div", Reduction("min", time.table, time), Number(2.0))
    )
    point = (replaced(x, {time: follow_up.entry if x == time else early}) for x in atom.point)
    return replace(atom, point=tuple(point))
