"""A constraint's slack as numbers: measured at sample points, so a picture and never a proof."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from shapedsl.model.checked import Constraint, Part
from shapedsl.model.forms import Aggregate, Evaluation, Form
from shapedsl.model.formulas import Argument, Array, Formula, Values, varies
from shapedsl.model.regions import Box, Region, Rows
from shapedsl.records.coverage import Mask
from shapedsl.records.record import Record
from shapedsl.records.values import form_values
from shapedsl.reports.plots.graphs import plain_text

_STEPS = 601


@dataclass(frozen=True, eq=False)
class Stretch:
    """Parts of a constraint, and those boxes of their region that run along the axes `free`."""

    constraint: Constraint
    parts: Sequence[Part]
    region: Region
    free: tuple[int, ...]

    @property
    def corners(self) -> tuple[Array, Array]:
        ends = np.array([box.corners() for box in self.region.boxes])
        return ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)

    @property
    def names(self) -> list[str]:
        return [axis.name for axis in self.region.axes]

    def labels(self, record: Record) -> list[str]:
        """Each axis is named after what the fits put in for it, as `log(x)`, if they agree."""
        read = {a.member.function for p in self.parts for a in _evaluations(p.forms)}
        given: dict[str, set[Formula]] = {}
        predictions = [o.prediction for fit in record.model.fits for o in fit.outputs]
        for atom in (a for a in _evaluations(predictions) if a.member.function in read):
            arguments = record.model.function(atom.member.function).arguments
            for name, formula in zip(arguments, atom.point, strict=False):
                given.setdefault(name, set()).update([formula] * varies(formula))
        return [
            plain_text(*given[name]) if len(given.get(name, ())) == 1 else name
            for name in self.names
        ]

    @property
    def quantity(self) -> str:
        return "eigenvalue slack" if all(part.entries for part in self.parts) else "slack"

    def line(self, also: Sequence[float] = ()) -> Array:
        """Points along the one free axis: in every box, between boxes, and at `also`."""
        (lower, upper), (j,) = self.corners, self.free
        steps = max(2, _STEPS // len(self.region.boxes))
        ends = np.array([[end[j] for end in box.corners()] for box in self.region.boxes])
        x = np.union1d([np.linspace(low, high, steps) for low, high in ends], also)
        x = x[(lower[j] <= x) & (x <= upper[j])]
        gaps = np.sort(ends.ravel())
        x = np.union1d(x, (gaps[1:] + gaps[:-1]) / 2)
        points = np.tile(lower, (len(x), 1))
        points[:, j] = x
        return points

    def slacks(self, record: Record, points: Array, inside: Mask | None = None) -> Array:
        """A row for each part, with NaN outside the region."""
        inside = self.region.holds(points) if inside is None else inside
        values: Values = dict(zip(self.region.axes, points[inside].T, strict=True))
        found = np.full((len(self.parts), len(points)), np.nan)
        for row, part in zip(found, self.parts, strict=True):
            row[inside] = slack_of(part, record, values, int(inside.sum()))
        return found


def slack_of(part: Part, record: Record, values: Values, count: int) -> Array:
    """Of a matrix, the least eigenvalue."""
    entries = np.array([form_values(form, record, values, count) for form in part.forms]).T
    defined = np.isfinite(entries).all(axis=1)
    matrices = np.zeros((count, part.size, part.size))
    matrices[(slice(None), *np.triu_indices(part.size))] = np.where(defined[:, None], entries, 0)
    return np.where(defined, np.linalg.eigvalsh(matrices, "U")[:, 0], np.nan)


def stretches(constraint: Constraint) -> Iterator[Stretch]:
    found: dict[tuple[Region, tuple[int, ...]], list[Part]] = {}
    for part in filter(_is_measurable, constraint.parts):
        if isinstance(part.domain, Region):
            for key in _by_free_axes(part.domain.axes, part.domain.boxes):
                found.setdefault(key, []).append(part)
    for (region, free), parts in found.items():
        # A slope, a curvature and a matrix are in different units, so they share no axis.
        alike: dict[tuple[int, int], list[Part]] = {}
        for part in parts:
            orders = (sum(a.order) for a in part.form.atoms() if isinstance(a, Evaluation))
            alike.setdefault((part.size, max(orders, default=0)), []).append(part)
        yield from (Stretch(constraint, own, region, free) for own in alike.values())


def parts_on_rows(constraint: Constraint) -> dict[str, list[Part]]:
    """By table."""
    found: dict[str, list[Part]] = {}
    for part in filter(_is_measurable, constraint.parts):
        if isinstance(part.domain, Rows):
            found.setdefault(part.domain.table, []).append(part)
    return found


def _evaluations(forms: Sequence[Form]) -> Iterator[Evaluation]:
    return (atom for form in forms for atom in form.atoms() if isinstance(atom, Evaluation))


def _is_measurable(part: Part) -> bool:
    """An equality has no slack, and the verifier's figure stands for the other exceptions."""
    atoms = (atom for form in part.forms for atom in form.atoms())
    is_plain = part.form.is_affine and not any(isinstance(atom, Aggregate) for atom in atoms)
    return is_plain and part.relation != "=="


def _by_free_axes(
    axes: tuple[Argument, ...], boxes: Sequence[Box]
) -> Iterator[tuple[Region, tuple[int, ...]]]:
    """Boxes go together if they are flat at the same places, or are points on one line."""
    alike: dict[tuple[float | None, ...], list[Box]] = {}
    for box in boxes:
        flat = tuple(low if low == high else None for low, high in zip(*box.corners(), strict=True))
        alike.setdefault((None,) if len(axes) == 1 else flat, []).append(box)
    for flat, own in alike.items():
        free = tuple(j for j, value in enumerate(flat) if value is None)
        if free and not (len(own) == 1 and own[0].is_point):
            yield Region(axes, tuple(own)), free
