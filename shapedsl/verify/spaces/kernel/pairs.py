"""The jet of any kernel in both of its points, written from the kernels' definitions."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Generic

import numpy as np

from shapedsl.model import kernels
from shapedsl.model.formulas import Array, Formula, number
from shapedsl.model.kernels import Kernel
from shapedsl.verify.arithmetic import N, Spans
from shapedsl.verify.arithmetic.jets import Jet, Truncation, formula_jet
from shapedsl.verify.limits import UndecidedError
from shapedsl.verify.spaces.kernel.branches import (
    SQUARED_DISTANCE,
    Seam,
    branch,
    find_seam,
    one_axis_jet,
    radial_parts,
    without_even_powers,
)
from shapedsl.verify.spaces.kernel.radial import (
    FormulaProfile,
    MaternProfile,
    matern_degree,
    radial_jet,
)

# The seams of each rough kernel. A user's kernel of several axes has one for each radial part.
Seams = dict[Kernel, list[Seam]]


def find_seams(kernel: Kernel, centres: Array) -> Seams:
    seams: Seams = {}
    for base in kernels.base_kernels(kernel):
        if isinstance(base, kernels.Matern):
            smoothness = 2 * matern_degree(base)
            seams[base] = [Seam(base.axes, smoothness, smoothness)]
        elif isinstance(base, kernels.UserKernel):
            body = without_even_powers(base.body)
            if len(base.axes) > 1:
                rough = radial_parts(body)
            else:
                rough = [body] if branch(body, 1) != branch(body, -1) else []
            seams[base] = [find_seam(part, base.axes, centres[:, base.axes[0]]) for part in rough]
    return seams


@dataclass(frozen=True)
class Pairs(Generic[N]):
    """Each cell, whole or at its centre, against each centre. The variables are x, then y."""

    spans: Sequence[Spans]
    centres: Array
    whole: bool
    truncation: Truncation
    kind: type[N]
    seams: Seams

    def _from(self, axis: int, origins: Array) -> N:
        spans = self.spans[axis]
        if self.whole:
            return self.kind.of(spans.cover[:, None] - origins)
        return spans.centre_from(origins, self.kind)

    def first(self, axis: int) -> Jet[N]:
        return Jet.line(self.truncation, self._from(axis, np.zeros(1)), {axis: 1.0})

    def second(self, axis: int) -> Jet[N]:
        value = self.kind.of(self.centres[:, axis])
        return Jet.line(self.truncation, value, {len(self.spans) + axis: 1.0})

    def difference(self, axis: int) -> Jet[N]:
        slopes = {axis: 1.0, len(self.spans) + axis: -1.0}
        return Jet.line(self.truncation, self._from(axis, self.centres[:, axis]), slopes)

    def offsets(self, axes: Sequence[int], units: Sequence[Formula] | None) -> list[Jet[N]]:
        differences = map(self.difference, axes)
        return [
            u / u.constant(number(unit)) for u, unit in zip(differences, units or (), strict=True)
        ]

    def dot(self, axes: Sequence[int]) -> Jet[N]:
        return _total([self.first(axis) * self.second(axis) for axis in axes])

    def jet(self, kernel: Kernel) -> Jet[N]:
        match kernel:
            case kernels.KernelSum():
                return _total([self.jet(part) for part in kernel.parts])
            case kernels.KernelProduct():
                return reduce(operator.mul, map(self.jet, kernel.parts))
            case kernels.ScaledKernel():
                inner = self.jet(kernel.kernel)
                return inner * inner.constant(number(kernel.factor))
            case kernels.Gaussian():
                square = _total([u.square() for u in self.offsets(kernel.axes, kernel.bandwidth)])
                return (square * square.constant(-0.5)).exp()
            case kernels.Periodic():
                return self._periodic(kernel)
            case kernels.Linear():
                return self.dot(kernel.axes)
            case kernels.Polynomial():
                dot = self.dot(kernel.axes)
                return (dot + dot.constant(1.0)).power(float(kernel.degree))
            case kernels.Matern():
                return self._matern(kernel)
            case kernels.UserKernel():
                return self._users(kernel)
        raise UndecidedError("a trajectory cannot be combined with another kernel")

    def _periodic(self, kernel: kernels.Periodic) -> Jet[N]:
        # −2·sin²(θ) is cos(2θ) − 1.
        exponents = []
        turns = self.offsets(kernel.axes, kernel.period)
        for turn, bandwidth in zip(turns, kernel.bandwidth or (), strict=True):
            cosine = (turn * turn.constant(self.kind.pi() * 2.0)).sin_and_cos()[1]
            width = turn.constant(number(bandwidth)).square()
            exponents.append((cosine - turn.constant(1.0)) / width)
        return _total(exponents).exp()

    def _matern(self, kernel: kernels.Matern) -> Jet[N]:
        profile = MaternProfile(matern_degree(kernel))
        rate = self.kind.of(profile.smoothness + 1.0).sqrt()
        offsets = [u * u.constant(rate) for u in self.offsets(kernel.axes, kernel.bandwidth)]
        if len(offsets) > 1:
            return radial_jet(profile, offsets)
        (u,) = offsets
        return self._join(self.seams[kernel][0], lambda side: profile.of(u if side > 0 else -u))

    def _users(self, kernel: kernels.UserKernel) -> Jet[N]:
        body, seams = without_even_powers(kernel.body), self.seams[kernel]
        axes: Sequence[int] = kernel.axes
        differences = [self.difference(axis) for axis in axes]
        if len(axes) == 1:
            points = self.first(axes[0]), self.second(axes[0]), differences[0]
            if not seams:
                return one_axis_jet(branch(body, 1), *points)
            return self._join(seams[0], lambda side: self._one_side(body, side, *points))
        smoothness = dict(zip(radial_parts(body), (s.smoothness for s in seams), strict=True))

        def given(node: Formula) -> Jet[N] | None:
            if node in smoothness:
                return radial_jet(FormulaProfile(node, smoothness[node]), differences)
            if node == SQUARED_DISTANCE:
                return _total([u.square() for u in differences])
            if node in (kernels.FIRST_SQUARED, kernels.SECOND_SQUARED):
                point = self.first if node == kernels.FIRST_SQUARED else self.second
                return _total([point(axis).square() for axis in axes])
            return self.dot(axes) if node == kernels.DOT else None

        return formula_jet(body, given, differences[0])

    def _one_side(
        self, body: Formula, side: int, first: Jet[N], second: Jet[N], difference: Jet[N]
    ) -> Jet[N]:
        """A branch is used only on its own side, so the difference may be clipped to that side."""
        value = difference.value if side > 0 else -difference.value
        value = value.where(value.intervals().hi >= 0, 0.0).nonnegative()
        difference = difference.with_value(value if side > 0 else -value)
        return one_axis_jet(branch(body, side), first, second, difference)

    def _join(self, seam: Seam, piece: Callable[[int], Jet[N]]) -> Jet[N]:
        """Take the branch on which each cell lies, or both where it has the centre inside it."""
        (axis,) = seam.axes
        cover, knots = self.spans[axis].cover[:, None], self.centres[:, axis]
        above, below = cover.lo >= knots, cover.hi <= knots
        one_sided = above | below

        def choose(upper: N, lower: N) -> N:
            chosen = upper.where(above, lower)
            return chosen if one_sided.all() else chosen.where(one_sided, upper.hull(lower))

        # One derivative more is bounded across the seam, which is enough for a remainder.
        return piece(1).merge(piece(-1), choose).smooth_where(one_sided, seam.smoothness + 1)


def _total(jets: Sequence[Jet[N]]) -> Jet[N]:
    return sum(jets[1:], jets[0])
