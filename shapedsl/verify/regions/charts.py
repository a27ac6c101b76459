"""Maps from the unit cube onto simplices, balls and caps, which together tile a box with cuts."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from flint import arb, fmpq, fmpq_mat, fmpq_mpoly, fmpq_mpoly_ctx

from shapedsl.model.formulas import Argument, Array, Formula
from shapedsl.model.regions import Box
from shapedsl.verify.arithmetic import Balls, Interval
from shapedsl.verify.arithmetic.balls import rational, whole_power
from shapedsl.verify.arithmetic.formulas import exact_fraction, exact_quadratic
from shapedsl.verify.limits import UndecidedError

_MOST_SIMPLICES = 500
_ODD_CUT = "a cut that is neither flat nor a ball of several axes"
_TURN = 2 * math.pi * (1 + 1e-15)


class Chart(ABC):
    """A map whose coordinates are affine in each parameter, or in its cosine and sine."""

    # By parameter, the angle that it sweeps; 0 if it is no angle.
    angles: tuple[float, ...]
    # The region's box, and whether rounding may have left a little of the image outside it.
    lower: Array
    upper: Array
    may_overhang: bool
    # The corners of a box that holds the image, if the chart knows a close one.
    hull: Interval | None = None

    @abstractmethod
    def image(self, parameters: Sequence[Interval]) -> tuple[list[Interval], Interval]:
        """The coordinates and the Jacobian's size, for parameters that broadcast."""


class Simplex(Chart):
    """A simplex, as a cube with some faces collapsed."""

    may_overhang = False

    def __init__(self, vertices: Sequence[Sequence[fmpq]], box: Box) -> None:
        self.lower, self.upper = box.corners()
        self.angles = (0.0,) * len(vertices[0])
        edges = np.diff(np.array(vertices, dtype=object), axis=0).tolist()
        self.determinant = abs(fmpq_mat(edges).det())
        self.steps = [[rational(x, Interval) for x in row] for row in (vertices[0], *edges)]

    def image(self, parameters: Sequence[Interval]) -> tuple[list[Interval], Interval]:
        point, jacobian = self.steps[-1], rational(self.determinant, Interval)
        for power, (s, step) in enumerate(zip(parameters[::-1], self.steps[-2::-1], strict=True)):
            point = [start + s * x for start, x in zip(step, point, strict=True)]
            jacobian = jacobian * whole_power(s, power)
        return point, jacobian


class Round(Chart):
    """A ball along some axes, in polar coordinates, times the box along the others."""

    may_overhang = True

    def __init__(self, centre: dict[int, fmpq], square: fmpq, box: Box) -> None:
        self.exact_centre, self.square = centre, square
        self.centre = {axis: rational(x, Interval) for axis, x in centre.items()}
        radius = rational(square, Balls).sqrt()
        self.radius, (self.lower, self.upper) = radius.intervals(), box.corners()
        self.flat = [axis for axis in range(len(self.lower)) if axis not in centre]
        self.angles = (0.0, *[_TURN / 2] * (len(centre) - 2), _TURN, *[0.0] * len(self.flat))
        rooms = [x - exact_fraction(self.lower[axis]) for axis, x in centre.items()]
        rooms += [exact_fraction(self.upper[axis]) - x for axis, x in centre.items()]
        if min(rooms) < exact_fraction((1 - 1e-9) * float(self.radius.lo)):
            raise _unsupported("part of a ball")

    def image(self, parameters: Sequence[Interval]) -> tuple[list[Interval], Interval]:
        count, length = len(self.centre), self.radius * parameters[0]
        jacobian, offsets = self.radius, []
        for place in range(1, count):
            sweep = Interval.pi() * (2.0 if place == count - 1 else 1.0)
            angle = parameters[place] * sweep
            jacobian = jacobian * length * sweep
            offsets.append(length * angle.cos())
            length = length * angle.sin()
        pairs = zip(self.centre.items(), (*offsets, length), strict=True)
        point = {axis: middle + offset for (axis, middle), offset in pairs}
        for axis, s in zip(self.flat, parameters[count:], strict=True):
            width = Interval.of(self.upper[axis]) - self.lower[axis]
            point[axis], jacobian = s * width + self.lower[axis], jacobian * width
        return [point[axis] for axis in sorted(point)], jacobian


class Cap(Chart):
    """What lies between a level and the upper or the lower arc of a disc, over a strip.

    The area is signed, so caps and boxes add up to the disc even where an arc dips past its level.
    """

    may_overhang = True

    def __init__(self, disc: Round, strip: tuple[float, float], level: float, side: int) -> None:
        self.disc, self.level, self.side = disc, level, side
        self.lower, self.upper = disc.lower, disc.upper
        middle, radius = arb(disc.exact_centre[0]), arb(disc.square).sqrt()
        ends = [middle + int(np.sign(x)) * radius if np.isinf(x) else arb(x) for x in strip]
        first, last = (
            arb.pi() * (x < 0) if np.isinf(x) else ((x - middle) / radius).acos() for x in strip
        )
        self.start, self.sweep = Balls(last).intervals(), Balls(first - last).intervals()
        self.angles = float(self.sweep.hi), 0.0
        x = Balls(ends[0]).nearest_intervals().hull(Balls(ends[1]).nearest_intervals())
        rise = (rational(disc.square, Interval) - (x - disc.centre[0]).square()).nonnegative()
        z = disc.centre[1] + rise.sqrt() * side
        self.hull = Interval.stack([x, z.hull(Interval.of(level))])

    def image(self, parameters: Sequence[Interval]) -> tuple[list[Interval], Interval]:
        angle, centre = self.start + parameters[0] * self.sweep, self.disc.centre
        rise = self.disc.radius * angle.sin()
        height = rise + (centre[1] - self.level) * self.side
        z = parameters[1] * height * self.side + self.level
        return [centre[0] + self.disc.radius * angle.cos(), z], rise * height * self.sweep


def strips_of(disc: Round, knots: Sequence[Array]) -> tuple[list[tuple[Array, Array]], list[Chart]]:
    """A disc as boxes and caps. Its strips end where an arc meets a knot, so no cap crosses one."""
    x, z, radius = (float(own.lo) for own in (disc.centre[0], disc.centre[1], disc.radius))
    levels = np.unique([z, *knots[1][np.abs(knots[1] - z) < radius]])
    runs = np.sqrt(np.maximum(radius**2 - (levels[levels != z] - z) ** 2, 0))
    places = np.unique([x, *knots[0], *(x - runs), *(x + runs)]).tolist()
    inner = (u for u in places if (exact_fraction(u) - disc.exact_centre[0]) ** 2 < disc.square)
    inner = (u for u in inner if disc.lower[0] < u < disc.upper[0])
    boxes, caps = [], list[Chart]()
    for left, right in itertools.pairwise([-math.inf, *inner, math.inf]):
        low = high = z
        if math.isfinite(left + right):
            rise = math.sqrt(max(radius**2 - ((left + right) / 2 - x) ** 2, 0))
            met = levels[(np.abs(levels - z) <= rise)].clip(disc.lower[1], disc.upper[1])
            low, high = float(met[0]), float(met[-1])
            boxes += [(np.array([left, low]), np.array([right, high]))] * (low < high)
        caps += [Cap(disc, (left, right), low, -1), Cap(disc, (left, right), high, 1)]
    return boxes, caps


def charts_of(box: Box, axes: Sequence[Argument]) -> list[Chart]:
    xs, origin = fmpq_mpoly_ctx.get(("x", len(axes))).gens(), [0] * len(axes)
    variables: dict[Formula, fmpq_mpoly] = dict(zip(axes, xs, strict=True))
    cuts = [found for cut in box.cuts if (found := exact_quadratic(cut, variables)) is not None]
    if len(cuts) < len(box.cuts):
        raise _unsupported(_ODD_CUT)
    if all(cut.total_degree() < 2 for cut in cuts):
        return [*_simplices(box, cuts)]
    if len(cuts) > 1:
        raise _unsupported("part of a ball")
    (cut,) = cuts
    centre = {j: cut.derivative(j)(*origin) / 2 for j, read in enumerate(cut.degrees()) if read}
    square = cut(*origin) + sum(x * x for x in centre.values())
    if len(centre) < 2 or cut != square - sum((xs[j] - x) ** 2 for j, x in centre.items()):
        raise _unsupported(_ODD_CUT)
    return [Round(centre, square, box)] if square > 0 else []


def _unsupported(what: str) -> UndecidedError:
    return UndecidedError(f"an integral over {what} is not verified")


def _simplices(box: Box, cuts: Sequence[fmpq_mpoly]) -> list[Simplex]:
    lower, upper = ([*map(exact_fraction, corner.tolist())] for corner in box.corners())
    axes = range(len(lower))
    found = [
        [
            tuple(upper[j] if j in order[:k] else lower[j] for j in axes)
            for k in range(len(axes) + 1)
        ]
        for order in itertools.permutations(axes)
    ]
    for cut in cuts:
        waiting, found = found, []
        while waiting:
            vertices = waiting.pop()
            levels = [cut(*vertex) for vertex in vertices]
            high, low = levels.index(max(levels)), levels.index(min(levels))
            if levels[low] >= 0:
                found.append(vertices)
            elif levels[high] > 0:
                # Divide the simplex where the cut crosses one of its edges.
                share = levels[high] / (levels[high] - levels[low])
                a, b = vertices[high], vertices[low]
                crossing = tuple(x + share * (y - x) for x, y in zip(a, b, strict=True))
                waiting += [[*vertices[:k], crossing, *vertices[k + 1 :]] for k in (high, low)]
        if len(found) > _MOST_SIMPLICES:
            raise _unsupported("a region with so many faces")
    return [Simplex(vertices, box) for vertices in found]
