"""What must not be negative, and its least value over finitely many points."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from shapedsl.model.checked import Part
from shapedsl.model.dates import Calendar, point_text
from shapedsl.model.forms import Aggregate, Atom, Form
from shapedsl.model.formulas import Argument, Array, Values
from shapedsl.model.regions import Region, Rows
from shapedsl.verify.arithmetic import Balls, Interval, N, Polynomials
from shapedsl.verify.arithmetic.eigenvalues import (
    enclose_least_eigenvalue,
    least_eigenvalue_ceiling,
    places,
)
from shapedsl.verify.arithmetic.polynomials import Bundle
from shapedsl.verify.forms.encloser import Encloser
from shapedsl.verify.limits import FINE_LEVEL, UndecidedError
from shapedsl.verify.regions.cells import Cells, is_cut

_TIGHT = 1e-3


@dataclass(frozen=True)
class Finding:
    """Bounds on a goal: at least `lower` everywhere, and at most `upper` at `witness`.

    `obstacle` says what stopped the search, in case the bounds decide nothing. `point` holds the
    witness's values. `amount` is how far the part fails there, if not by −`upper`.
    """

    lower: float
    upper: float = math.inf
    witness: Mapping[str, float] | None = None
    obstacle: str = "the margin is too close to the tolerance to be decided"
    point: Values = field(default_factory=dict)
    amount: float | None = None


def describe(witness: Mapping[str, float], calendars: Mapping[str, Calendar]) -> str:
    return f" at {point_text(witness, calendars, 10)}" if witness else ""


@dataclass(frozen=True, eq=False)
class Goal:
    """A form, or the least eigenvalue of a matrix of forms.

    Entry (i, j) is multiplied by balance[i]·balance[j]. No factor is below 1.
    """

    forms: tuple[Form, ...]
    balance: Array
    tolerance: float
    encloser: Encloser

    @property
    def calendars(self) -> Mapping[str, Calendar]:
        return self.encloser.fit.problem.model.calendars.of_axes(self.forms)

    @property
    def _factors(self) -> Interval:
        rows, columns = places(len(self.forms))
        return Interval.of(self.balance[rows]) * self.balance[columns]

    @property
    def _is_balanced(self) -> bool:
        return bool((self.balance == 1).all())

    def _entries(self, points: Values, count: int, level: float, kind: type[N]) -> Interval:
        entries = [self.encloser.values(form, points, count, level, kind) for form in self.forms]
        found = kind.stack(entries)
        return found.nearest_intervals() if isinstance(found, Balls) else found

    def values(self, points: Values, count: int, level: float, kind: type[N]) -> Interval:
        entries = self._entries(points, count, level, kind)
        if not self._is_balanced:
            entries = entries * self._factors[:, None]
        return enclose_least_eigenvalue(entries)

    def models(self, axes: Sequence[Argument], cells: Cells, level: float) -> Bundle:
        """A model that failed is zero, with an infinite error."""
        entries = [self.encloser.models(form, axes, cells, level) for form in self.forms]
        if not self._is_balanced:
            entries = [entry.scaled(self._factors[k]) for k, entry in enumerate(entries)]
        models = Bundle.of(entries).models
        if (failed := ~np.isfinite(models.error + models.norm())).any():
            coefficients = models.coefficients.copy()
            coefficients[failed] = 0.0
            models = Polynomials(coefficients, np.where(failed, np.inf, models.error))
        return Bundle(models, len(entries))

    def formula_errors(self, axes: Sequence[Argument], cells: Cells) -> Array:
        errors = [self.encloser.formula_errors(form, axes, cells) for form in self.forms]
        return np.tensordot(self._factors.hi, np.array(errors), axes=1)

    def unbalanced(self, finding: Finding) -> Finding:
        """Restate a finding for the matrix as written, keeping the balanced one's verdict."""
        if self._is_balanced:
            return finding
        # D·M·D ≥ m·I gives M ≥ m·D⁻², whose entries lie between m and m/max(D)².
        shrink = Interval.of(self.balance.max()).square()
        if 0 < finding.lower < np.inf:
            return replace(finding, lower=float((Interval.of(finding.lower) / shrink).lo))
        if not finding.upper < -self.tolerance:
            return finding
        entries = self._entries(finding.point, 1, FINE_LEVEL, Balls)[:, 0]
        assured = (Interval.of(finding.upper) / shrink).hi
        ceiling = np.fmin(least_eigenvalue_ceiling(entries, self.balance), assured)
        return replace(finding, amount=-float(ceiling))


def least_at_points(part: Part, goal: Goal) -> Finding:
    """Enclose every point in doubles, then in high precision those that could be the worst."""
    encloser, tolerance = goal.encloser, goal.tolerance
    points, count = encloser.points_of(part.domain)
    if not count:
        return Finding(math.inf)

    def slack(values: Interval) -> Interval:
        return -abs(values) if part.relation == "==" else values

    # A coarse enclosure of a costly integral often decides.
    costly = any(_is_costly(atom) for form in goal.forms for atom in form.atoms())
    for level in (1e-3, 1e-6, 1e-9, FINE_LEVEL) if costly else (FINE_LEVEL,):
        values = slack(goal.values(points, count, level, Interval))
        doubtful = ~(values.lo > np.min(values.hi, where=values.is_finite(), initial=np.inf))
        chosen = {leaf: column[doubtful] for leaf, column in points.items()}
        precise = goal.values(chosen, int(doubtful.sum()), level, Balls)
        values = values.replaced(doubtful, slack(precise))
        lower, upper = float(values.lo.min()), float(values.hi.min())
        tight = upper - lower <= max(_TIGHT * abs(upper), tolerance * (lower >= -tolerance))
        if tight and not lower < -tolerance <= upper:
            break
    if not values.is_finite().all():
        place = _witness(part, points, int(values.is_finite().argmin()), encloser)
        raise UndecidedError(f"the constraint is undefined{describe(place, goal.calendars)}")
    row = int(values.hi.argmin())
    point = {leaf: column[row : row + 1] for leaf, column in points.items()}
    finding = Finding(lower, upper, _witness(part, points, row, encloser), point=point)
    if costly:
        obstacle = f"an integral was not enclosed closely enough in {encloser.budget.limit:,} cells"
        return replace(finding, obstacle=obstacle)
    return finding


def _is_costly(atom: Atom) -> bool:
    if not isinstance(atom, Aggregate) or atom.kind != "integral":
        return False
    return (isinstance(atom.domain, Region) and is_cut(atom.domain)) or not atom.body.is_affine


def _witness(part: Part, points: Values, place: int, encloser: Encloser) -> dict[str, float]:
    if isinstance(part.domain, Rows):
        row = part.domain.places(*encloser.fit.rows(part.domain))[place]
        return {"row": int(encloser.fit.problem.row_numbers[part.domain.table][row])}
    return {leaf.name: float(column[place]) for leaf, column in points.items()}
