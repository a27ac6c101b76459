"""Checks on the formulas of a bound model that vary with the row."""

import numpy as np

from shapedsl.binding import codes
from shapedsl.binding.facts import Facts
from shapedsl.binding.labels import others
from shapedsl.binding.settings import formulas_of
from shapedsl.binding.traversal import walk
from shapedsl.diagnostics import DataError, Diagnostic, Span
from shapedsl.model.checked import CheckedModel, FitStatement, Output, Part
from shapedsl.model.forms import Aggregate, Evaluation, Form
from shapedsl.model.formulas import Formula, varies
from shapedsl.model.levels import labelled_columns
from shapedsl.model.printing import formula_text, number_text
from shapedsl.model.regions import Rows

_RESPONSE_SIZES, _INPUT_SIZES = (1e-50, 1e50), (1e-14, 1e30)


def check_rows(node: object, facts: Facts, whole: bool = True) -> None:
    """Require every formula under `node` to be finite in every kept row, and weights usable.

    Unless the rows are the `whole` table, all their weights may be zero.
    """
    for found, span in walk(node):
        match found:
            case FitStatement(table, outputs):
                for output in outputs:
                    facts.on_rows(output.response, table, span, "the response")
                    _check_form(output.prediction, table, facts, span)
                    _check_weight(output.weight, table, facts, span, whole)
                    _check_response(output, table, facts, span)
                    _check_support(found, output, facts)
            case Part(domain=Rows(table)):
                for form in found.forms:
                    _check_form(form, table, facts, span)
            case Aggregate(_, Rows(table), form):
                _check_form(form, table, facts, span)


def check_magnitudes(model: CheckedModel, facts: Facts) -> None:
    """Squares and high derivatives of what is fitted must stay inside the range of doubles."""
    for fit in (fit for fit in model.all_fits if fit.table in facts.tables):
        atoms = (atom for output in fit.outputs for atom in output.prediction.atoms())
        inputs = (x for atom in atoms if isinstance(atom, Evaluation) for x in atom.point)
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
        inputs = np.array([facts.on_rows(formula, fit.table, fit.span) for formula in read])
        responses, order = facts.on_rows(output.response, fit.table, fit.span), np.lexsort(inputs)
        differ = ~np.diff(inputs[:, order]).any(axis=0) & (np.diff(responses[order]) != 0)
        if not differ.any():
            continue
        first, second = order[differ.argmax() :][:2]
        shared = dict.fromkeys(
            f"{formula_text(formula)} = {value:.9g}"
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
        where = ", ".join(f"{formula_text(x)} = {value:.6g}" for x, value in pairs)
        message = f"{facts.place(fit.table, rows[0])}: {where} is outside the density's region"
        message += others(rows.size)
        advice = "widen the region after `on`, or remove such rows"
        raise DataError(Diagnostic(codes.BAD_RESPONSE, message, fit.support.span, advice))
