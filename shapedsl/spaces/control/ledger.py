"""A program's weighted rows, read back as the running and point costs of a trajectory."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.polynomial.polynomial import polyvander

from shapedsl.functionals.cells import LINE_NODES, gauss_rule
from shapedsl.functionals.rows import Functionals, Term
from shapedsl.model.forms import Member, Variable
from shapedsl.model.formulas import Array
from shapedsl.program.cone_program import Indices, Sparse
from shapedsl.spaces.control.deviations import POWERS, DeviationCost
from shapedsl.spaces.control.systems import System

_NODES, _SHARES = (np.ravel(part) for part in gauss_rule(LINE_NODES, 1))
_STEP_NODES = np.ravel(gauss_rule(POWERS, 1)[0])
_FROM_NODES, _FROM_STEP_NODES = (
    np.linalg.inv(polyvander(nodes, len(nodes) - 1)) for nodes in (_NODES, _STEP_NODES)
)


def cells_of(times: Array) -> Array | None:
    """The first and last instants of the cells, (2, cells), whose Gauss nodes these times are."""
    if len(times) % len(_NODES):
        return None
    nodes = times.reshape(-1, len(_NODES))
    widths = (nodes[:, -1] - nodes[:, 0]) / (_NODES[-1] - _NODES[0])
    starts = nodes[:, 0] - _NODES[0] * widths
    misses = np.abs(starts[:, None] + widths[:, None] * _NODES - nodes).max(axis=1, initial=0)
    rounding = 8 * np.spacing(np.abs(times).max(initial=0))
    is_rule = widths.all() and (misses <= 1e-9 * np.abs(widths) + rounding).all()
    return np.array([starts, starts + widths]) if is_rule else None


class Ledger:
    """A `DeviationCost` in the making. What a Gauss rule weights is a density; the rest are points.

    `variables` follow the states, as constant ones. They have no slope, since the solve has
    already made the Lagrangian stationary in them.
    """

    def __init__(
        self, system: System, member: Member, variables: Sequence[Variable], marks: Array
    ) -> None:
        self._system, self._member = system, member
        self._variables = {variable: system.size + k for k, variable in enumerate(variables)}
        self.size = system.size + len(variables)
        marks = np.unique(marks.clip(system.start, system.end))
        self._slack = 64 * np.spacing(np.abs(marks).max())
        self.times = marks[np.diff(marks, prepend=-np.inf) > self._slack]
        count, size, outputs = len(self.times), self.size, system.output_count + len(variables)
        self._slopes = np.zeros((count - 1, outputs, POWERS))
        # At each step's start, middle and end.
        self._curvatures = np.zeros((count - 1, outputs, outputs, 3))
        self._point_curvatures = np.zeros((count, size, size))
        self.point_slopes = np.zeros((count, size))

    def cost(self) -> DeviationCost:
        """Each step takes its middle's curvature, scaled down to the least that a control has."""
        system, middle = self._system, self._curvatures[..., 1]
        own = np.diagonal(self._curvatures, axis1=1, axis2=2)[..., self.size :]
        ratios = own.min(axis=1) / np.where(own[:, 1] > 0, own[:, 1], np.inf)
        curvatures = middle * ratios.min(axis=1, initial=1.0).clip(0)[:, None, None]
        slopes = self._slopes @ _FROM_STEP_NODES.T
        points = self._point_curvatures, self.point_slopes
        added = 0, len(self._variables)
        rates, gains = np.pad(system.open_rates, added), np.pad(system.gains, (added, (0, 0)))
        return DeviationCost(rates, gains, self.times, curvatures, slopes, *points)

    def add_gradient(self, points: Array, gradient: Array) -> bool:
        """Returns whether that was possible: a control can take no force at a point."""
        times, outputs = points[:, 0], self._outputs(points)
        if (cells := cells_of(times)) is not None and np.ptp(outputs) == 0:
            steps, values = self._densities(cells, gradient, _STEP_NODES)
            np.add.at(self._slopes[:, outputs[0]], steps, values)
        elif (outputs < self.size).all():
            np.add.at(self.point_slopes, (self._places(times), outputs), gradient)
        else:
            return False
        return True

    def add_squares(self, rows: Functionals, weights: Array) -> None:
        """Only those of variables and the trajectory at one time. The rest count as linear."""
        if (read := self._at_one_time(rows)) is None:
            return
        times, factors = read
        cells = cells_of(times)
        for (i, first), (j, second) in product(factors.items(), repeat=2):
            if cells is not None:
                steps, values = self._densities(cells, weights * first * second, np.arange(3) / 2)
                np.add.at(self._curvatures[:, i, j], steps, values)
            elif max(factors) < self.size:
                places = self._places(times)
                np.add.at(self._point_curvatures[:, i, j], places, weights * first * second)

    def add_equalities(self, rows: Functionals, price: float, sizes: Array) -> None:
        """A feasible deviation keeps them, so any charge for breaking them leaves a valid bound."""
        if (read := self._at_one_time(rows)) and max(read[1]) < len(sizes):
            reach = sum(np.abs(factor) * sizes[output] for output, factor in read[1].items())
            self.add_squares(rows, price / np.where(reach, reach, np.inf) ** 2)

    def add_ridge(self, ridge: float) -> None:
        """Its curvature alone."""
        size = self._system.size
        self._point_curvatures[0, :size, :size] += ridge * np.eye(size)
        controls = np.arange(self.size, self._curvatures.shape[1])
        self._curvatures[:, controls, controls] += ridge

    def _outputs(self, points: Array) -> Indices:
        outputs = points[:, 1].astype(np.intp)
        return np.asarray(outputs + len(self._variables) * (outputs >= self._system.size))

    def _at_one_time(self, rows: Functionals) -> tuple[Array, dict[int, Array]] | None:
        """Each row's time and its factor on each output, if that is all that the rows read."""
        times = rows.terms[0].points[:, 0] if rows.terms else np.full(len(rows), self.times[0])
        factors: dict[int, Array] = {}
        for slot, weights in rows.slots.items():
            if isinstance(slot, Variable) and slot in self._variables:
                factors[self._variables[slot]] = weights.toarray()[:, 0]
            elif weights.count_nonzero():
                return None
        for term in rows.terms:
            if not (_is_plain(term, self._member) and np.array_equal(term.points[:, 0], times)):
                return None
            output = int(self._outputs(term.points)[0])
            factors[output] = factors.get(output, 0.0) + term.weights.diagonal()
        return (times, factors) if factors else None

    def _places(self, times: Array) -> Indices:
        return np.asarray(np.searchsorted(self.times[1:], times + self._slack / 2, "right"))

    def _densities(self, cells: Array, masses: Array, shares: Array) -> tuple[Indices, Array]:
        """The steps within the cells, and the density at these shares of each, by interpolation."""
        first, last = np.sort(self._places(cells), axis=0)
        owners = np.repeat(np.arange(len(first)), last - first)
        steps = np.arange(len(owners)) + np.repeat(last - np.cumsum(last - first), last - first)
        widths = cells[1] - cells[0]
        densities = masses.reshape(len(widths), -1) / _SHARES / np.abs(widths)[:, None]
        times = self.times[steps, None] + np.diff(self.times)[steps, None] * shares
        powers = polyvander((times - cells[0, owners, None]) / widths[owners, None], LINE_NODES - 1)
        return steps, np.einsum("ksp,kp->ks", powers, (densities @ _FROM_NODES.T)[owners])


def _is_plain(term: Term, member: Member) -> bool:
    return term.member == member and not np.ptp(term.points[:, 1]) and _is_diagonal(term.weights)


def _is_diagonal(matrix: Sparse) -> bool:
    return matrix.shape[0] == matrix.shape[1] and np.array_equal(*matrix.nonzero())
