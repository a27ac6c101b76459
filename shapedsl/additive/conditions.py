"""Constraints on sums, as linear rows that are too many to list but quick to search.

Along each axis, a form is a mixture of its Bernstein coefficients, which are the axis's states. So
it is nonnegative on a box if its terms' tables add up to zero or more for every choice of states.
A missing input is one more state, and a label's states are its levels.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations_with_replacement
from math import comb, prod
from typing import Any

import numpy as np
from scipy import sparse

from shapedsl.additive.elimination import Forest, Scope
from shapedsl.additive.inputs import Patterns
from shapedsl.additive.layout import ROUNDING, Layout, Reading
from shapedsl.additive.means import MeanCondition
from shapedsl.additive.regression import Regression
from shapedsl.model.checked import Constraint, Part
from shapedsl.model.forms import Aggregate, Evaluation, Form, Member
from shapedsl.model.formulas import Argument, Array, number
from shapedsl.model.problem import Problem
from shapedsl.model.regions import Region
from shapedsl.model.tails import without_scale
from shapedsl.model.wide import ANY_LEVEL, label_of, range_of, takes_gaps
from shapedsl.spaces.spline.basis import Axis

Ends = Mapping[Argument, tuple[float, float]]
# The splines and the derivative with which a term reads an axis; and its range, if it takes gaps.
_Reader = tuple[Axis, int, tuple[float, float] | None]

_MOST_ROWS = 64


@dataclass(frozen=True, eq=False)
class _Factor:
    """A reading as a table. Each side has the states of one variable by the term's patterns."""

    reading: Reading
    place: slice
    sides: tuple[Any, ...]
    along: Array | None
    doubt: Array

    def table(self, weights: Array) -> Array:
        """With an axis for each side, and then one for what it is `times`."""
        term, own = self.reading.term, np.zeros(len(self.reading.term.weights))
        own[term.in_use] = weights[self.place]
        table = own[self.sides[0]] if term.is_sparse else term.table(own, self.sides)
        table = self.reading.size * (table if self.along is None else table[..., None] * self.along)
        return np.asarray(-np.abs(table) if self.reading.is_opposed else table)

    def rows(self, states: Sequence[Any], weights: Array) -> tuple[Array, Any]:
        """The entries of each choice of states, and their places among all the weights."""
        term, count = self.reading.term, len(states[-1])
        if term.is_sparse:
            entries, places = np.ones((count, 1)), self.sides[0][states[0], None]
        else:
            sides = zip(self.sides, states, term.picks, strict=False)
            parts = (side[state][:, picks[term.in_use]] for side, state, picks in sides)
            entries = reduce(np.multiply, parts, np.ones((count, 1)))
            places = np.broadcast_to(np.arange(entries.shape[1]), entries.shape)
        entries, places = self.reading.size * entries, places + self.place.start
        if self.along is not None:
            entries = entries * self.along[states[len(self.sides)], None]
        if self.reading.is_opposed:
            entries = entries * np.where((entries * weights[places]).sum(1) < 0, 1, -1)[:, None]
        return entries, places


class Condition:
    """One form that must be nonnegative on one box. If it `has_margin`, by over its rounding."""

    def __init__(
        self,
        constraint: Constraint,
        part: Part,
        has_margin: bool,
        layout: Layout,
        ends: Ends,
        summands: Sequence[tuple[Form, float, bool]],
    ) -> None:
        self.constraint, self.part, self.has_margin = constraint, part, has_margin
        self._constant, self._doubt, readings = 0.0, 0.0, []
        for form, size, is_opposed in summands:
            found, constant = layout.readings(form, size, is_opposed)
            self._constant += -abs(constant) if is_opposed else constant
            self._doubt += ROUNDING / 2 * abs(size * number(form.constant))
            readings += found
        states = _States(readings, ends, layout)
        built = [states.factor(reading) for reading in readings]
        self._factors, self._names = [own[0] for own in built], [own[1] for own in built]
        scopes = [tuple(filter(None, names)) for names in self._names]
        self._forest = Forest(scopes, states.sizes, next(iter(states.derived), None))

    def broken(self, weights: Array) -> tuple[Any, Array] | None:
        """Rows that these weights break, with what they must reach. None if there are none."""
        sign = 1.0 if self.has_margin else -1.0
        tables = [
            (own.table(weights) - sign * own.doubt).reshape(
                [n for n, name in zip(own.doubt.shape, names, strict=True) if name]
            )
            for own, names in zip(self._factors, self._names, strict=True)
        ]
        states = self._forest.below(tables, sign * self._doubt - self._constant, _MOST_ROWS)
        if states is None:
            return None
        count, parts = len(states[""]), []
        doubts = np.full(count, self._doubt)
        for own, names, scope in zip(self._factors, self._names, self._forest.scopes, strict=True):
            renamed = iter(scope)
            chosen = [states[name and next(renamed)] for name in names]
            parts.append(own.rows([*chosen, states[""]], weights))
            doubts += own.doubt[tuple(chosen)]
        none = np.zeros((count, 0)), np.zeros((count, 0), np.intp)
        entries, places = map(np.hstack, zip(none, *parts, strict=True))
        starts = np.arange(count + 1) * entries.shape[1]
        rows = sparse.csr_array((entries.ravel(), places.ravel(), starts), (count, len(weights)))
        return rows, (1 + sign) * doubts - self._constant


def conditions(
    problem: Problem, parts: Sequence[tuple[Constraint, Part]], regressions: Sequence[Regression]
) -> Iterator[Condition | MeanCondition]:
    layout = Layout(problem.model, regressions)
    for constraint, written in parts:
        if any(isinstance(atom, Aggregate) for atom, _ in written.form.terms):
            for _, sign, _ in (own for (own,) in _scalar_forms(written, {})):
                yield MeanCondition(constraint, written, sign, layout, problem)
            continue
        part = without_scale(written)
        region = part.domain if isinstance(part.domain, Region) else None
        for corners in [box.corners() for box in region.boxes] if region else [((), ())]:
            ends = dict(zip(region.axes if region else (), zip(*corners, strict=True), strict=True))
            for summands in _scalar_forms(part, ends):
                yield Condition(constraint, part, part.relation != "==", layout, ends, summands)


def _scalar_forms(part: Part, ends: Ends) -> Iterator[list[tuple[Form, float, bool]]]:
    """A matrix is semidefinite if its diagonal dominates, with each axis measured by its range."""
    if not part.entries:
        yield from ([(part.form, s, False)] for s in (1.0, -1.0)[: 1 + (part.relation == "==")])
        return
    entries = dict(
        zip(combinations_with_replacement(range(part.size), 2), part.entries, strict=True)
    )

    def unit(form: Form) -> float:
        atom = next((atom for atom, _ in form.terms if isinstance(atom, Evaluation)), None)
        sides = zip(atom.point, atom.order, strict=True) if atom else ()
        widths = ((ends[x][1] - ends[x][0], n) for x, n in sides if isinstance(x, Argument))
        return float(prod((width or 1.0) ** (n / 2) for width, n in widths))

    units = [unit(entries[j, j]) for j in range(part.size)]
    for j in range(part.size):
        row = ((k, entries[min(j, k), max(j, k)]) for k in range(part.size))
        yield [(form, units[k] / units[j], j != k) for k, form in row]


class _States:
    """The states of the variables that some readings run over."""

    def __init__(self, readings: Sequence[Reading], ends: Ends, layout: Layout) -> None:
        self._layout = layout
        self.sizes: dict[str, int] = {}
        readers: dict[Argument, list[_Reader]] = defaultdict(list)
        for own in readings:
            term, model = own.term, layout.model
            sides = zip(own.point, own.order, term.patterns, term.axes, strict=False)
            for x, order, patterns, j in sides:
                if isinstance(x, Argument) and isinstance(term.owner, Member) and patterns.axis:
                    is_wide = model.function(term.owner.function).is_wide
                    known = range_of(model, term.owner, j) if is_wide else None
                    readers[x].append((patterns.axis, order, known))
            if own.times:
                readers[own.times].append((Axis(np.array(ends[own.times]), 1), 0, None))
        self.derived = [x.name for x, own in readers.items() if all(k for _, k, _ in own)]
        self._grids = {x: _Grid.of(ends[x], own) for x, own in readers.items()}

    def factor(self, reading: Reading) -> tuple[_Factor, Scope]:
        """With the variable of each of its axes. One that is read at a fixed point has no name."""
        term, names, sides, gains = reading.term, list[str](), list[Any](), list[Array]()
        for j, (x, order) in enumerate(zip(reading.point, reading.order, strict=True)):
            patterns = None if term.is_sparse else term.patterns[j]
            if patterns is None or patterns.axis is None:
                slots = np.arange(len(term.weights)) if patterns is None else patterns.slots
                side = slots if x == ANY_LEVEL else slots[[int(number(x))]]
                name, gain = "", np.ones(len(side))
                if x == ANY_LEVEL and isinstance(term.owner, Member):
                    name = "`" + label_of(self._layout.model, term.owner, term.axes[j]).name
            else:
                name = x.name if isinstance(x, Argument) else ""
                grid = self._grids[x] if isinstance(x, Argument) else _Grid((number(x),) * 2)
                side, gain = self._side(grid, patterns, order)
            names, sides, gains = [*names, name], [*sides, side], [*gains, gain]
        along = None
        if reading.times:
            along = self._grids[reading.times].places()
            names, gains = [*names, reading.times.name], [*gains, np.abs(along)]
        self.sizes |= {name: len(gain) for name, gain in zip(names, gains, strict=True) if name}
        regression, sizes = self._layout.regressions[term], np.abs(term.weights)
        size = (sizes.max() if term.is_sparse else 3 * sizes.sum()) + regression.unit(
            term
        ) ** 0.5 / 100
        size += abs(regression.base) / 2 * (term is regression.sum.level)
        doubt = np.asarray(reduce(np.multiply.outer, gains, ROUNDING * abs(reading.size) * size))
        return _Factor(reading, self._layout.places[term], tuple(sides), along, doubt), tuple(names)

    def _side(self, grid: "_Grid", patterns: Patterns, order: int) -> tuple[Array, Array]:
        assert patterns.axis is not None
        if (key := (grid, patterns.axis, order)) not in self._layout.bases:
            self._layout.bases[key] = grid.coefficients(patterns.axis, order)
        basis = self._layout.bases[key]
        return basis @ patterns.slots, np.abs(basis).sum(axis=1)


@dataclass(frozen=True)
class _Grid:
    """Cells along an axis, with the Bernstein coefficients of this degree on each.

    Where the form `is_continuous`, neighbours share one. A last state may stand for a gap.
    """

    edges: tuple[float, ...]
    degree: int = 0
    is_continuous: bool = False
    has_gap: bool = False

    @staticmethod
    def of(ends: tuple[float, float], readers: Sequence[_Reader]) -> "_Grid":
        ranges = [known for _, _, known in readers if known]
        has_gap = len(ranges) == len(readers) and not all(own[1] for own in readers)
        has_gap = has_gap and takes_gaps(ends, ranges)
        if ends[0] == ends[1]:
            return _Grid(ends, has_gap=has_gap)
        knots = np.unique(np.concatenate([axis.knots for axis, _, _ in readers]))
        edges = (ends[0], *knots[(ends[0] < knots) & (knots < ends[1])], ends[1])
        degrees = [axis.degree - order for axis, order, _ in readers]
        return _Grid(edges, max(degrees), min(degrees) > 0, has_gap)

    def places(self) -> Array:
        """The coefficients of the axis itself."""
        return np.asarray(self._kept(self._samples()[..., None])[:, 0])

    def coefficients(self, axis: Axis, order: int) -> Array:
        """Those of a derivative of each B-spline, and of the slot for gaps, as (states, slots)."""
        x, n = self._samples(), self.degree
        spans = np.repeat(axis.spans(np.array(self.edges[:-1])), n + 1)
        values = np.zeros((x.size, axis.size + 1))
        places = spans + np.arange(axis.degree + 1)[:, None]
        values[np.arange(x.size), places] = axis.values(order, x.ravel(), spans)
        t, k = np.linspace(0, 1, n + 1)[:, None], np.arange(n + 1)
        bernstein = np.array([comb(n, i) for i in k]) * t**k * (1 - t) ** (n - k)
        found = self._kept(np.linalg.inv(bernstein) @ values.reshape(*x.shape, -1))
        gap = np.eye(axis.size + 1)[-1:] * (not order)
        return np.vstack([found, gap]) if self.has_gap else found

    def _samples(self) -> Array:
        return np.linspace(self.edges[:-1], self.edges[1:], self.degree + 1, axis=1)

    def _kept(self, by_cell: Array) -> Array:
        if not self.is_continuous:
            return by_cell.reshape(-1, by_cell.shape[2])
        return np.vstack([by_cell[:, :-1].reshape(-1, by_cell.shape[2]), by_cell[-1, -1:]])
