"""A model's constraints as linear rows at some points. No guarantee rests on these."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse

from shapedsl.binding import columns_in
from shapedsl.functionals.cells import tensor
from shapedsl.functionals.sites import Points
from shapedsl.inference.design import Design
from shapedsl.model.checked import Part
from shapedsl.model.forms import Aggregate, Evaluation, Form, Nonlinear
from shapedsl.model.formulas import ONE, Argument, Array, Number, apply
from shapedsl.model.regions import Region
from shapedsl.model.wide import ANY_LEVEL, label_of
from shapedsl.program.cone_program import Sparse, triangle
from shapedsl.records.record import Record

# The points along a line, those in a box, and the most that are taken of a finite domain.
_ON_LINE, _IN_BOX, _MOST_POINTS = 80, 400, 1000
_MOST_GRID_AXES, _MOST_FORMS = 3, 16


class Condition(NamedTuple):
    """Rows of one part, their `values` at the fit, and their `constants`, with no unknown in them.

    Row i stands at the point i modulo the number of `points`.
    """

    part: Part
    points: Points
    rows: Sparse
    values: Array
    constants: Array


def condition_of(design: Design, part: Part) -> Condition | None:
    """None for a part that is not linear, even by cases."""
    if part.is_mass:
        return _of_mass(design, part)
    if not (forms := [*_linear_forms(part)]) or len(forms) > _MOST_FORMS:
        return None
    if not all(form.is_affine for form in forms) or not any(form.terms for form in forms):
        return None
    points = _points(design, part)
    forms, points = _at_levels(design, forms, points)
    rows = sparse.vstack([design.of(form, points) for form in forms], "csr")
    values, constants = (
        np.concatenate([read(form, points) for form in forms])
        for read in (design.values, design.constants)
    )
    return Condition(part, points, rows, values, constants)


def _of_mass(design: Design, part: Part) -> Condition:
    """To first order, the mean of a log density under itself does not move."""
    ((integral, _),), member = part.form.terms, part.form.members()[0]
    assert isinstance(integral, Aggregate) and isinstance(integral.domain, Region)
    axes = integral.domain.axes
    log = Form(((Evaluation(member, (0,) * len(axes), axes), ONE),))
    nodes, weights = design.nodes(replace(integral, body=log))
    shares = weights * np.exp(logs := design.values(log, nodes))
    rows = sparse.csr_array((shares @ design.of(log, nodes))[None])
    return Condition(part, Points({}, 1), rows, np.zeros(1), -np.array([shares @ logs]))


def reads_response(record: Record, part: Part) -> bool:
    """Such a part, as in a frontier, is about the rows at hand and not about the truth."""
    responses = columns_in(tuple(output.response for output in record.outputs))
    return not {*responses}.isdisjoint(columns_in(part.forms))


def _linear_forms(part: Part) -> Iterator[Form]:
    """A matrix is read along its axes and their diagonals."""
    if not part.entries:
        yield from _by_cases(part.form)
        return
    rows, columns, _ = triangle(len(part.entries))
    places = {(min(own), max(own)): j for j, own in enumerate(zip(rows, columns, strict=True))}
    entry = {own: part.entries[j] for own, j in places.items()}
    yield from (entry[i, i] for i in range(part.size))
    for i, j in combinations(range(part.size), 2):
        yield from (_sum(_sum(entry[i, i], entry[j, j], 1), entry[i, j], c) for c in (2, -2))


def _by_cases(form: Form) -> Iterator[Form]:
    """A concave form with `abs`, `min` or `max` in it is the least of some affine ones."""
    for place, (atom, factor) in enumerate(form.terms):
        if isinstance(atom, Nonlinear) and atom.name in ("abs", "min", "max"):
            if not isinstance(factor, Number):
                break
            rest = replace(form, terms=form.terms[:place] + form.terms[place + 1 :])
            for operand in atom.operands:
                for sign in (1, -1) if atom.name == "abs" else (1,):
                    yield from _by_cases(_sum(rest, operand, sign * factor.value))
            return
    yield form


def _sum(first: Form, second: Form, multiple: float) -> Form:
    size = Number(multiple)
    terms = tuple((atom, apply("mul", size, factor)) for atom, factor in second.terms)
    constant = apply("add", first.constant, apply("mul", size, second.constant))
    return Form(first.terms + terms, constant)


def _points(design: Design, part: Part) -> Points:
    region, generator = part.domain, np.random.default_rng(0)
    if not isinstance(region, Region) or region.is_finite:
        points = Points.of(design.record.problem, region)
        if points.count <= _MOST_POINTS:
            return points
        return points.subset(np.sort(generator.choice(points.count, _MOST_POINTS, replace=False)))
    found = []
    for box in region.boxes:
        free = int(np.count_nonzero(np.less(*box.corners())))
        count = max((_ON_LINE if free < 2 else _IN_BOX) // len(region.boxes), 8)
        if free <= _MOST_GRID_AXES:
            grid = tensor(design.lines(part.forms, region.axes, box, count))
        else:
            lines = design.lines(part.forms, region.axes, box, (_ON_LINE // 2) ** min(free, 150))
            grid = np.column_stack([generator.choice(own, count) for own in lines])
        found.append(grid[replace(region, boxes=(box,)).holds(grid)])
    return Points.along(region.axes, np.vstack(found))


def _at_levels(design: Design, forms: list[Form], points: Points) -> tuple[list[Form], Points]:
    """Where a wide function is meant at every level of a label, each point is given one."""
    values, generator = dict(points.values), np.random.default_rng(1)

    def placed(atom: Evaluation) -> Evaluation:
        point = [*atom.point]
        for axis in (axis for axis, own in enumerate(point) if own == ANY_LEVEL):
            column = label_of(design.record.model, atom.member, axis)
            point[axis] = name = Argument(f"`{column.name}")
            if name not in values:
                values[name] = generator.integers(len(column.levels), size=points.count).astype(
                    float
                )
        return replace(atom, point=tuple(point))

    def within(form: Form) -> Form:
        terms = ((placed(a) if isinstance(a, Evaluation) else a, c) for a, c in form.terms)
        return replace(form, terms=tuple(terms))

    return [*map(within, forms)], replace(points, values=values)
