"""Labels as the arguments of a fitted function."""

from collections import defaultdict
from collections.abc import Sized

import numpy as np
from numpy.typing import ArrayLike

from shapedsl.binding import read_columns
from shapedsl.diagnostics import DataError, Diagnostic, ModelError
from shapedsl.fits.answers import Quantity
from shapedsl.model.formulas import Argument, Array, Column, Formula, leaves
from shapedsl.model.kernels import Wide
from shapedsl.model.wide import label_of
from shapedsl.records import codes
from shapedsl.records.record import Record
from shapedsl.records.values import evaluations
from shapedsl.tables import open_new_table


def labels_in(quantity: Quantity) -> dict[str, Column]:
    """The arguments that are labels, each with the column whose levels it takes."""
    record, form = quantity.record, quantity.form
    labels: dict[Formula, set[Column]] = defaultdict(set)
    others = [form.constant, *(factor for _, factor in form.terms)]
    for atom in evaluations(form):
        kernel = record.estimate.functions[atom.member].kernel
        for axis, x in enumerate(atom.point):
            if isinstance(kernel, Wide) and kernel.levels[axis]:
                labels[x].add(label_of(record.model, atom.member, axis))
            else:
                others.append(x)
    numbers, found = {leaf for x in others for leaf in leaves(x)}, {}
    for x, (column, *more) in labels.items():
        if isinstance(x, Argument):
            if more or x in numbers:
                message = f"{quantity.label} reads `{x.name}` as a label and as something else"
                advice = "give the let a parameter for each use"
                raise ModelError(Diagnostic(codes.CANNOT_PREDICT, message, suggestion=advice))
            found[x.name] = column
    return found


def places_of(record: Record, column: Column, labels: ArrayLike) -> Array:
    """They are read as a table's column, so that a call agrees with `predict`."""
    if hasattr(labels, "dtype") and np.asarray(labels).dtype.kind == "M":
        # As objects, the finest units of time would turn into whole numbers.
        labels = np.asanyarray(labels).astype("datetime64[us]")
    cells = np.where(np.ma.getmask(labels), None, np.asarray(labels, object))  # type: ignore[call-overload]
    if any(isinstance(cell, Sized) and not isinstance(cell, str | bytes) for cell in cells.flat):
        message = f"the argument for `{column.name}` must be a label or an array of them"
        raise DataError(Diagnostic(codes.BAD_CALL, message))
    if not cells.size:
        return np.zeros(cells.shape)
    sources, name = record.model.tables, column.table
    table = open_new_table({column.name: cells.ravel().tolist()}, name, sources)
    return read_columns(table, [column], shrunk=[column])[column].reshape(cells.shape)
