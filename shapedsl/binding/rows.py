"""Checks on the formulas of a bound model that vary with the row."""

from collections.abc import Sequence

import numpy as np

from shapedsl.binding import codes
from shapedsl.binding.facts import Facts, no_rows_chosen
from shapedsl.binding.gaps import outside_sums
from shapedsl.binding.labels import others
from shapedsl.binding.settings import formulas_of
from shapedsl.binding.traversal import columns_in, walk
from shapedsl.diagnostics import DataError, Diagnostic, Span
from shapedsl.model.checked import (
    CheckedModel,
    FitStatement,
    FollowUp,
    Output,
    Part,
    evaluations_in,
)
from shapedsl.model.forms import Aggregate, Evaluation, Form
from shapedsl.model.formulas import ZERO, Array, Formula, Values, evaluate_to, varies
from shapedsl.model.levels import labelled_columns
from shapedsl.model.printing import formula_text, number_text, where_text
from shapedsl.model.regions import Groups, Rows, Windows
from shapedsl.tables import table_label

_RESPONSE_SIZES, _INPUT_SIZES = (1e-50, 1e50), (1e-14, 1e30)


def check_rows(node: object, facts: Facts, whole: bool = True) -> None:
    """Require every formula under `node` to be finite in every kept row, and weights usable.

    Unless the rows are the `whole` table, all their weights may be zero.
    """
    for found, span in walk(node):
        match found:
            case FitStatement(table, outputs):
                for output in outputs:
                    _check_ends(output, found, facts)
                    facts.on_rows(output.response, table, span, "the response")
                    _check_form(output.prediction, table, facts, span)
                    _check_weight(output.weight, table, facts, span, whole)
                    _check_response(output, table, facts, span)
                    _check_support(found, output, facts)
                _check_groups(found, facts)
                _check_origin(found.follow_up, facts, span)
                if found.follow_up and not check_follow_up(found.follow_up, facts, span):
                    message = f"no row of {table_label(table)} is followed for any length of time"
                    raise DataError(Diagnostic(codes.NO_ROWS, message, span))
            case Part(domain=Rows() as rows):
                for form in found.forms:
                    _check_form(form, rows.table, _chosen(rows, facts, span), span)
            case Aggregate(_, Windows() as windows):
                _check_windows(found, windows, facts, span)
            case Aggregate(kind, Rows() as rows, form):
                _check_form(form, rows.table, chosen := _chosen(rows, facts, span), span)
                if isinstance(rows, Groups) and kind == "mean":
                    _check_means(rows, facts, chosen, span)


def check_magnitudes(model: CheckedModel, facts: Facts) -> None:
    """Squares and high derivatives of what is fitted must stay inside the range of doubles."""
    for fit in (fit for fit in model.all_fits if fit.table in facts.tables):
        found = (
            own for out in fit.outputs for own in evaluations_in(out.prediction, Rows(fit.table))
        )
        inputs = (x for atom, rows in found if rows == Rows(fit.table) for x in atom.point)
        limits = {output.response: _RESPONSE_SIZES for output in fit.outputs}
        for formula, (least, most) in (limits | dict.fromkeys(inputs, _INPUT_SIZES)).items():
            sizes = np.fmax(np.abs(facts.on_rows(formula, fit.table, fit.span)), 0)
            if sizes.any() and not least <= sizes.max() <= most:
                message = (
                    f"{facts.place(fit.table, int(sizes.argmax()))}: `{formula_text(formula)}` has "
                    f"its largest size, {sizes.max():.3g}, which must be from {least:g} to {most:g}"
                )
                advice = "rescale it, or correct that row"
                raise DataError(Diagnostic(codes.NOT_FINITE_IN_ROW, message, fit.span, advice))


def check_interpolations(model: CheckedModel, facts: Facts) -> None:
    """Rows that are predicted alike must have one response."""
    for fit, output in [(own, out) for own in model.interpolations for out in own.outputs]:
        read = [formula for _, formula in formulas_of(output.prediction)]
        read += [x for own in output.prediction.per_row() for x in columns_in(own) if not fit.key]
        read += [fit.key] if fit.key else []
        inputs = np.array([facts.on_rows(formula, fit.table, fit.span) for formula in read])
        responses, order = facts.on_rows(output.response, fit.table, fit.span), np.lexsort(inputs)
        differ = ~np.diff(inputs[:, order]).any(axis=0) & (np.diff(responses[order]) != 0)
        if not differ.any():
            continue
        first, second = order[differ.argmax() :][:2]
        shared = dict.fromkeys(
            f"{formula_text(formula)} = {facts.calendars.text(formula, value, 9)}"
            for formula, value in zip(read, inputs[:, first], strict=True)
            if varies(formula) and not labelled_columns(formula)
        )
        message = (
            f"{facts.place(fit.table, second)}: `{formula_text(output.response)}` is "
            f"{number_text(responses[second])}, but it is {number_text(responses[first])} in row "
            f"{facts.row_numbers[fit.table][first]:.0f}, which has the same input"
            + f" ({', '.join(shared)})" * bool(shared)
            + others(int(differ.sum()))
        )
        advice = "no function passes through both: correct or average them, or use `fit`"
        raise DataError(Diagnostic(codes.TWO_RESPONSES, message, fit.span, advice))


def no_scale(fit: FitStatement) -> Diagnostic:
    message = "these intervals do not show how large the noise is, so `sigma` has no estimate"
    advice = "give it, as in `loss censored(0.5)`; or fit which side each row is on, by `logistic`"
    return Diagnostic(codes.NO_FINITE_FIT, message, fit.span, advice)


def _check_ends(output: Output, fit: FitStatement, facts: Facts) -> None:
    """An end is open where it is missing, or infinite on its own side, as log(0) is."""
    if not output.ends:
        return
    count, values = len(facts.row_numbers[fit.table]), []
    for end, side in zip(output.ends, (-np.inf, np.inf), strict=True):
        inputs: Values = {own: facts.columns[own] for own in columns_in(end)}
        is_open = (found := evaluate_to((count,), end, inputs)) == side
        facts.only(fit.table, ~is_open).on_rows(end, fit.table, fit.span, "the end")
        values.append(np.where(is_open, np.nan, found))
    _check_order(output.ends, values, fit.table, facts, fit.span)
    if (rows := np.flatnonzero(np.isnan(values).all(axis=0))).size:
        message = f"{facts.place(fit.table, rows[0])}: both ends are open{others(rows.size)}"
        advice = "such a row says nothing: remove it, or leave both of its ends empty"
        raise DataError(Diagnostic(codes.BAD_RESPONSE, message, fit.span, advice))
    if output.loss.is_open and np.isnan(values).any(axis=0).all() and not np.ptp(np.fmax(*values)):
        raise DataError(no_scale(fit))


def check_follow_up(follow_up: FollowUp, facts: Facts, span: Span | None = None) -> bool:
    """Returns whether any row is followed for some time."""
    ends, table = (follow_up.entry, follow_up.time), follow_up.time.table
    starts, stops = (facts.on_rows(end, table, span) for end in ends)
    _check_order(
        ends, (starts, stops), table, facts, span, "a follow-up cannot end before it starts"
    )
    return bool((starts < stops).any())


def _check_origin(follow_up: FollowUp | None, facts: Facts, span: Span | None) -> None:
    if follow_up and follow_up.entry == ZERO:
        time = follow_up.time
        if facts.calendars.of(time) != "none":
            message = f"`{time.name}` holds dates, so every row would be followed from 1970"
            advice = "give the table a column of durations, or write `hazard(start, end, status)`"
            raise DataError(Diagnostic(codes.BAD_RESPONSE, message, span, advice))


def _chosen(rows: Rows, facts: Facts, span: Span | None) -> Facts:
    if not len((chosen := facts.among(rows, span)).kept_rows(rows.table, span)):
        raise no_rows_chosen(rows, span)
    return chosen


def _check_groups(fit: FitStatement, facts: Facts) -> None:
    """What stands outside the sums must be the same in every row of a group."""
    if (key := fit.key) is None:
        return
    _, first, same = np.unique(facts.columns[key], return_index=True, return_inverse=True)
    for role, formula in (own for output in fit.outputs for own in outside_sums(output)):
        values = facts.on_rows(formula, fit.table, fit.span)
        if (differing := np.flatnonzero(values != values[first][same])).size:
            row, other = differing[0], first[same[differing[0]]]
            name = ", ".join(f"`{own.name}`" for own in columns_in(formula))
            message = (
                f"{facts.place(fit.table, row)}: {name} is not as in row "
                f"{facts.row_numbers[fit.table][other]:.0f}, which has the same `{key.name}`"
                f"{others(differing.size)}. A group is one observation, with one value of {role}"
            )
            advice = "give it one value in each group, in any or all of its rows"
            advice += "" if role.endswith(("response", "weight")) else ", or move it into the sum"
            raise DataError(Diagnostic(codes.TWO_RESPONSES, message, fit.span, advice))


def _check_means(groups: Groups, facts: Facts, chosen: Facts, span: Span | None) -> None:
    if (
        empty := np.flatnonzero(~np.isin(facts.columns[groups.key], chosen.columns[groups.key]))
    ).size:
        message = (
            f"{facts.place(groups.table, empty[0])}: its `{groups.key.name}` has no row"
            f"{where_text(groups.where)}, and so no mean{others(empty.size)}"
        )
        raise DataError(Diagnostic(codes.NO_ROWS, message, span, "remove such groups"))


def _check_windows(atom: Aggregate, windows: Windows, facts: Facts, span: Span | None) -> None:
    from shapedsl.model.pooling import pool_of  # It needs SciPy, which is slow to import.

    table = windows.table
    for ends in zip(windows.box.lower, windows.box.upper, strict=True):
        _check_order(
            ends, [facts.on_rows(end, table, span, "the limit") for end in ends], table, facts, span
        )
    columns: Values = {c: facts.on_rows(c, table, span) for c in columns_in(atom)}
    pool = pool_of(atom, columns, len(facts.row_numbers[table]), None)
    for role, formula in formulas_of(atom.body):
        if (bad := np.flatnonzero(~np.isfinite(pool.of_known(formula)))).size:
            message = (
                f"{facts.place(table, bad[0])}: {role} `{formula_text(formula)}` is undefined or "
                f"infinite between the limits of the integral{others(bad.size)}"
            )
            advice = "correct or remove such rows, or change the formula"
            raise DataError(Diagnostic(codes.NOT_FINITE_IN_ROW, message, span, advice))


def _check_order(
    ends: Sequence[Formula],
    values: Sequence[Array],
    table: str,
    facts: Facts,
    span: Span | None,
    advice: str = "put the lower end first",
) -> None:
    if (rows := np.flatnonzero(values[0] > values[1])).size:
        low, high = (
            f"`{formula_text(end)}`" + f" ({facts.calendars.text(end, own[rows[0]])})" * varies(end)
            for end, own in zip(ends, values, strict=True)
        )
        message = f"{facts.place(table, rows[0])}: {low} is above {high}{others(rows.size)}"
        raise DataError(
            Diagnostic(codes.EMPTY_REGION, message, span, f"{advice}; correct such rows")
        )


def _check_form(form: Form, table: str, facts: Facts, span: Span | None) -> None:
    for role, formula in formulas_of(form):
        facts.on_rows(formula, table, span, role)


def _check_weight(
    weight: Formula, table: str, facts: Facts, span: Span | None, whole: bool
) -> None:
    values = facts.on_rows(weight, table, span, "the weight")
    subject = f"the weight `{formula_text(weight)}`"
    if (negative := np.flatnonzero(values < 0)).size:
        first = negative[0]
        message = f"{facts.place(table, first)}: {subject} is negative ({values[first]:.6g})"
    elif whole and not values.any():
        message = f"{subject} is zero in every row"
    else:
        return
    advice = "weights are zero or more, and at least one is positive"
    raise DataError(Diagnostic(codes.BAD_WEIGHT, message, span, advice))


def _check_response(output: Output, table: str, facts: Facts, span: Span | None) -> None:
    loss, values = output.loss.function, facts.on_rows(output.response, table, span)
    if (misfits := loss.misfits(values)) is None:
        return
    bad, rule, advice = misfits
    if (rows := np.flatnonzero(bad)).size:
        message = (
            f"{facts.place(table, rows[0])}: the response `{formula_text(output.response)}` is "
            f"{values[rows[0]]:.6g}, but under the `{loss.name}` loss it must be {rule}"
            + others(rows.size)
        )
        raise DataError(Diagnostic(codes.BAD_RESPONSE, message, span, advice))


def _check_support(fit: FitStatement, output: Output, facts: Facts) -> None:
    if fit.support is None:
        return
    atom = output.prediction.terms[0][0]
    assert isinstance(atom, Evaluation)
    points = np.column_stack([facts.on_rows(x, fit.table, fit.span) for x in atom.point])
    if (rows := np.flatnonzero(~fit.support.holds(points))).size:
        pairs = zip(atom.point, points[rows[0]], strict=True)
        where = ", ".join(
            f"{formula_text(x)} = {facts.calendars.text(x, value)}" for x, value in pairs
        )
        message = f"{facts.place(fit.table, rows[0])}: {where} is outside the density's region"
        message += others(rows.size)
        advice = "widen the region after `on`, or remove such rows"
        raise DataError(Diagnostic(codes.BAD_RESPONSE, message, fit.support.span, advice))
    if output.loss.link and (spreads := np.ptp(points, axis=0)).min() == 0:
        name = formula_text(atom.point[spreads.argmin()])
        message = f"`{name}` is the same in every row, so no log-concave density is the likeliest"
        advice = "a density needs rows that differ"
        raise DataError(Diagnostic(codes.BAD_RESPONSE, message, fit.span, advice))
