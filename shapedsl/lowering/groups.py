"""A fit with a curve for each group, as one loss for each group."""

from dataclasses import replace

import numpy as np

from shapedsl.functionals.sites import Points
from shapedsl.model.checked import Output
from shapedsl.model.forms import Evaluation, Form
from shapedsl.model.formulas import ZERO, Column, Number, substitute
from shapedsl.model.levels import labelled_columns


def groups_of(output: Output, rows: Points) -> list[tuple[Output, Points, float]]:
    """Each group's output, rows and share of the weight. No row then reads another's curve."""
    curves = (factor for atom, factor in output.prediction.terms if isinstance(atom, Evaluation))
    column = next((column for factor in curves for column in labelled_columns(factor)), None)
    if column is None:
        return [(output, rows, 1.0)]
    weights, found = rows.evaluate(output.weight), []
    for place in np.unique(rows.values[column][weights > 0]):
        chosen = rows.values[column] == place
        own = replace(output, prediction=_at_level(output.prediction, column, float(place)))
        found.append((own, rows.subset(chosen), float(weights[chosen].sum() / weights.sum())))
    return found


def _at_level(form: Form, column: Column, place: float) -> Form:
    terms = (
        (atom, substitute(factor, lambda leaf: Number(place) if leaf == column else leaf))
        for atom, factor in form.terms
    )
    return replace(form, terms=tuple(term for term in terms if term[1] != ZERO))
