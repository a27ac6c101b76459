"""The space of a trajectory with a bounded control: every control is straight between knots.

The states' representers will not do for it. Their controls are exponentials, which cannot rest on
a bound.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from shapedsl.enclosures import Interval
from shapedsl.functionals.cells import LINE_NODES, Cells, edges_through, gauss_rule, tensor
from shapedsl.functionals.rows import Term
from shapedsl.functionals.sites import Site
from shapedsl.model.checked import CheckedModel
from shapedsl.model.formulas import Array
from shapedsl.model.horizons import is_control
from shapedsl.model.regions import Region
from shapedsl.spaces.control.pulses import pulse_basis
from shapedsl.spaces.control.space import ControlSpace
from shapedsl.spaces.control.steering import Steering
from shapedsl.spaces.control.systems import System
from shapedsl.spaces.interface import MOST_RANK, Complement, Lagrangian, Order, Space, Trouble
from shapedsl.spaces.kernel.space import growth_step

_FEWEST_SPANS = 16
# A share of the interval. A slope across a shorter span would round a control by the tolerance.
_SHORTEST_SPAN = 1e-7
# In roundings of the time: enough that a Gauss rule still has distinct nodes.
_JUST_AFTER = 16

_TOO_WIDE = (
    "a bound far wider than the control needs, or an interval far longer than its turns, "
    "costs precision: narrow the one or shorten the other"
)
_RUNAWAY = (
    "bounded controls hold an unstable mode back only near its rest, and a fit cannot follow "
    "one that runs far: ease the bounds, start nearer, or shorten the interval"
)


@dataclass(frozen=True, eq=False)
class MeshedSpace(ControlSpace):
    """Trajectories with any start, and a level and a slope for each control on each span."""

    is_meshed = True

    def first(self, model: CheckedModel, sites: list[Site], fineness: float) -> Self:
        """With knots at the ends of the bounds, at some times that the model names, and evenly."""
        start, end = self._times(2)
        corners = [
            np.ravel(box.corners())
            for part in model.parts
            if isinstance(part.domain, Region)
            and any(is_control(atom, self.kernel) for form in part.forms for atom, _ in form.terms)
            for box in part.domain.boxes
        ]
        # A control has its value from the right, so it may leave a bound only just after its end.
        lower, upper = np.transpose(corners)
        ends = lower, upper + _JUST_AFTER * np.spacing(max(-start, end))
        most = max(1, int(fineness * self._most_spans) // 8)
        named = np.unique(
            np.concatenate([[], *(s.points[:, 0] for s in sites if not s.over_region)])
        )
        space = self.through(np.concatenate([*ends, named[:: 1 + len(named) // most]]))
        count = min(max(_FEWEST_SPANS * fineness, (end - start) / self.length_scales[0]), most)
        return space.through(edges_through(start, end, int(count), space.knots))

    @cached_property
    def knots(self) -> Array:
        return np.union1d(self.breakpoints[:, 0], self._times(2))

    def through(self, times: Array) -> Self:
        """With knots at those of the times for which there is room, the first ones first."""
        knots, (start, end) = self.knots, self._times(2)
        least = max(_SHORTEST_SPAN * (end - start), 1024 * np.spacing(max(-start, end)))
        for time in times[(start < times) & (times < end)]:
            if len(knots) <= self._most_spans and np.abs(knots - time).min() > least:
                knots = np.insert(knots, np.searchsorted(knots, time), time)
        if self.rank and knots is self.knots:
            return self
        return replace(self, basis=pulse_basis(self.kernel, knots))

    @property
    def advice(self) -> Mapping[Trouble, str]:
        advice = {**super().advice, "stalled": _TOO_WIDE}
        if len(self.knots) > self._most_spans:
            advice["stalled"] = advice["small_basis"] = (
                f"the controls have all the {self._most_spans} spans that they may: "
                "a shorter interval or fewer controls need less"
            )
        if self.kernel.matrices()[2].any():
            advice["runaway"] = advice["unreachable"] = advice["rounding"] = _RUNAWAY
        return advice

    def split(self, found: Steering, cut: float) -> Space:
        most = max(1, growth_step(self) // (2 * len(self.kernel.controls)))
        return self.through(found.best_times(self.knots, most))

    def representing(self, terms: Sequence[Term], cut: float | None) -> Space:
        """No finite basis has the representers of all the means that a relaxation reads."""
        times = np.concatenate([[], *(term.points[:, 0] for term in terms)])
        return self if cut is None else self.through(times)

    def embedded(self, old: Space, coordinates: Array) -> Array | None:
        assert isinstance(old, MeshedSpace)
        if old is self:
            return coordinates
        # The states at both ends, and each control twice on each span, settle a function.
        times = Cells.grid([self.knots]).nodes(np.array([[0.25], [0.75]])).ravel()
        points = np.vstack([self.states(2).points, tensor([times, self._controls])])
        units = self.output_sizes[points[:, 1].astype(int)]
        values = old.features((0, 0), points) @ coordinates / units
        features = self.features((0, 0), points) / units[:, None]
        return np.asarray(np.linalg.lstsq(features, values)[0])

    def remainder(self, order: Order, boxes: Interval) -> Array:
        """On a span u″ is zero, so x″ and every later derivative move by the free dynamics."""
        size, outputs = len(self.kernel.states), boxes.lower[:, 1].astype(int)
        starts, widths = boxes.lower[:, 0], (boxes.upper - boxes.lower)[:, 0]

        def at_starts(points: Array) -> Array:
            return np.asarray(np.linalg.norm(self.features(order, points), axis=1))

        if order[0] < 2:
            return at_starts(boxes.lower) + widths * self.remainder((order[0] + 1, 0), boxes)
        bounds, is_state = np.zeros(len(starts)), outputs < size
        if is_state.any():
            growth = self._system.growth(widths)[np.arange(len(starts)), outputs % size]
            sizes = at_starts(self.states(starts).points).reshape(-1, size)
            bounds[is_state] = np.sum(growth * sizes, axis=1)[is_state]
        return bounds

    def complement(self, gradient: Sequence[tuple[Term, Array]], whole: Lagrangian) -> Complement:
        if not gradient:
            return Complement(self)
        return self._steered(gradient, whole) or _Unbounded(self, gradient[0][0])

    def _norm_gradient(self, coordinates: Array) -> list[tuple[Array, Array]]:
        """That of |x(start)|² + ∫|u|². A model that reads a norm has no other."""
        spans, (fractions, shares) = Cells.grid([self.knots]), gauss_rule(LINE_NODES, 1)
        times, weights = spans.nodes(fractions).ravel(), (spans.widths * shares).ravel()
        rules = [(tensor([times, control]), weights) for control in self._controls[:, None]]
        rules.append((self.states(1).points, np.ones(1)))
        return [
            (at, own * self.derivatives([(0, 0)], at, None, coordinates[:, None]).ravel())
            for at, own in rules
        ]

    @cached_property
    def _system(self) -> System:
        return System(replace(self.kernel, working_norm=None))

    @property
    def _controls(self) -> Array:
        return self._system.controls.astype(float)

    @property
    def _most_spans(self) -> int:
        return (MOST_RANK - len(self.kernel.states)) // (2 * len(self.kernel.controls))


class _Unbounded(Complement):
    """The complement where some control has neither a cost nor limits. Every span is halved."""

    def __init__(self, space: MeshedSpace, read: Term) -> None:
        super().__init__(space)
        self._space, self.gains = space, {read.member: np.inf}

    def enlarged(self, cut: float) -> Space:
        return self._space.through(Cells.grid([self._space.knots]).middles[:, 0])
