"""Sums and means of wide functions over rows, which are read as doubles give them."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from shapedsl.model.forms import Aggregate, Evaluation, Form, Variable
from shapedsl.model.formulas import Argument, Array, Column, Number, Values, evaluate_to, varies
from shapedsl.model.regions import Rows
from shapedsl.model.wide import ANY_LEVEL
from shapedsl.verify.forms.fit import EnclosedFit
from shapedsl.verify.limits import UndecidedError
from shapedsl.verify.sums.tables import LABEL, ROUNDING, Cells, Side, terms_of

_ROWS_AT_ONCE = 20_000


def with_means_taken(form: Form, fit: EnclosedFit) -> tuple[Form, float]:
    """The form with its sums and means in its constant, and how far that may be off."""
    means = [(atom, factor) for atom, factor in form.terms if isinstance(atom, Aggregate)]
    if not means:
        return form, 0.0
    if not isinstance(form.constant, Number):
        raise UndecidedError("a bound or an offset that varies is not proved for a long sum")
    values, sizes = [form.constant.value], abs(form.constant.value)
    for atom, factor in means:
        rows = atom.domain
        if (
            type(rows) is not Rows
            or atom.kind not in ("sum", "mean")
            or not isinstance(factor, Number)
        ):
            raise UndecidedError("of a wide function, only plain sums and means are proved")
        columns, places = rows.points(*fit.rows(rows))
        share = factor.value / (len(places) if atom.kind == "mean" else 1)
        for start in range(0, len(places), _ROWS_AT_ONCE):
            run = {name: own[start : start + _ROWS_AT_ONCE] for name, own in columns.items()}
            for signed, unsigned in _terms(
                atom.body, run, len(places[start : start + _ROWS_AT_ONCE]), fit
            ):
                if not np.isfinite(unsigned).all():
                    raise UndecidedError("a term is undefined in some row")
                values.append(share * math.fsum(signed))
                sizes += abs(share) * float(unsigned.sum())
    others = tuple(term for term in form.terms if not isinstance(term[0], Aggregate))
    return Form(others, Number(math.fsum(values))), 2 * ROUNDING * sizes + 1e-300


def _terms(body: Form, rows: Values, count: int, fit: EnclosedFit) -> Iterator[tuple[Array, Array]]:
    """Each table's value in each row, and what the same steps give with no sign anywhere."""
    yield (known := evaluate_to((count,), body.constant, rows)), np.abs(known)
    for atom, coefficient in body.terms:
        factors = evaluate_to((count,), coefficient, rows)
        if isinstance(atom, Variable):
            yield factors * fit.variable(atom), np.abs(factors * fit.variable(atom))
            continue
        if not isinstance(atom, Evaluation):
            raise UndecidedError("only values and derivatives are proved for a long sum")
        inputs, point = dict[str | float, Array](), []
        for j, x in enumerate(atom.point):
            is_label = isinstance(x, Column) and bool(x.levels)
            point.append(ANY_LEVEL if is_label else Argument(str(j)) if varies(x) else x)
            inputs[LABEL + x.name if isinstance(x, Column) and is_label else str(j)] = evaluate_to(
                (count,), x, rows
            )
        for table, sides in terms_of(replace(atom, point=tuple(point)), fit):
            signed, unsigned = (
                own[None] * np.ones((count,) + (1,) * own.ndim) for own in (table, np.abs(table))
            )
            for side in sides:
                at = inputs[side.at] if isinstance(side.at, str) else np.full(count, side.at)
                signed, unsigned = _read(side, at, signed, unsigned)
            yield factors * signed, np.abs(factors) * unsigned


def _read(side: Side, x: Array, signed: Array, unsigned: Array) -> tuple[Array, Array]:
    """Each row's table, read along its first side."""
    if side.knots is None:
        slots = np.nan_to_num(x, nan=signed.shape[1] - 2).astype(np.intp)
        return signed[np.arange(len(x)), slots], unsigned[np.arange(len(x)), slots]
    places, same = np.unique(x, return_inverse=True)
    if (has_gap := bool(np.isnan(places[-1]))) and not side.range:
        raise UndecidedError("a term is undefined in some row")
    known = places[: len(places) - has_gap]
    weights = Cells(known, known, 0, has_gap).weights(side)
    first, second = (
        np.einsum("rs...,rs->r...", table, own[same])
        for table, own in zip((signed, unsigned), weights, strict=True)
    )
    return first, second
