"""A spline as written, with its degree, knots and prior perhaps left to be chosen."""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from itertools import product
from math import prod

import numpy as np

from shapedsl.diagnostics import Diagnostic, ModelError
from shapedsl.functionals.families import tied_members
from shapedsl.functionals.sites import Site
from shapedsl.model.checked import Part, is_logarithm
from shapedsl.model.formula_calculus import degree_in
from shapedsl.model.formulas import ZERO, Array, number
from shapedsl.model.kernels import MOST_SPLINE_DEGREE, PriorTerm, Spline, is_complete
from shapedsl.model.problem import Problem
from shapedsl.model.regions import Region
from shapedsl.model.tails import moving
from shapedsl.program.cone_program import Mask
from shapedsl.spaces.codes import TOO_LARGE
from shapedsl.spaces.interface import Space
from shapedsl.spaces.spec import Candidate, Scorer, Setting, SpaceSpec
from shapedsl.spaces.spline import knots
from shapedsl.spaces.spline.basis import Basis
from shapedsl.spaces.spline.curves import CurveSearch
from shapedsl.spaces.spline.knots import Allowance, Readings
from shapedsl.spaces.spline.prior import UNIT_MULTIPLE
from shapedsl.spaces.spline.space import SplineSpace, with_knots
from shapedsl.spaces.spline.surfaces import SurfaceSearch

# The coefficients that a choice may give all of a model's splines, those of them that are tied
# together, and one spline on its own.
_WHOLE_ROOM, _TIED_ROOM, _MOST_SIZES = 100_000, 3000, (2000, 900, 1000)
# The most that may be written for one: its prior is a dense matrix.
_LARGEST = 3000


class SplineSpec(SpaceSpec):
    """A function with `kernel spline`, or one of up to three arguments with no kernel."""

    def first_space(
        self, problem: Problem, sites: list[Site], cut: float, fineness: float
    ) -> Space:
        assert self.function.trend is not None
        return SplineSpace.of(self.written, self.function.trend)

    @cached_property
    def written(self) -> Spline:
        kernel = self.function.kernel
        return kernel if isinstance(kernel, Spline) else Spline.blank(self.arity)

    @property
    def is_complete(self) -> bool:
        return is_complete(self.written)

    @cached_property
    def _tied(self) -> set[str]:
        """The functions that equalities on regions tie it to. They must bend at the same knots."""
        return self._linked([part for part in self.model.parts if part.relation == "=="])

    def _linked(self, parts: list[Part]) -> set[str]:
        """Itself, and those that a chain of these parts reads at the same running point."""
        groups: dict[object, set[str]] = defaultdict(set)
        for place, part in enumerate(parts):
            for atom in () if part.is_finite else moving(part.forms):
                groups[place, atom.point].add(atom.member.function)
        names, shared = {self.name}, [group for group in groups.values() if len(group) > 1]
        while found := [group for group in shared if group & names and group - names]:
            names = names.union(*found)
        return names

    @cached_property
    def _free_axes(self) -> tuple[bool, ...]:
        """Those whose knots are left wholly to be chosen."""
        settings = zip(self.written.knots, self.written.counts, strict=True)
        return tuple(not own and not count for own, count in settings)

    @cached_property
    def _span_orders(self) -> tuple[int, ...]:
        """The `orders`, each one higher if the model asks more than the sign of a derivative."""
        sized = [
            atom.order
            for part in self.model.parts
            if part.form.constant != ZERO or len({a.order for a in moving([part.form])}) > 1
            for atom in moving([part.form])
            if atom.member.function == self.name
        ]
        return tuple(k + any(own[j] for own in sized) for j, k in enumerate(self.orders))

    @cached_property
    def most_size(self) -> int:
        """The most coefficients that a choice may give each member."""
        tied, members = sum(tied_members(self.model).values()), len(self.model.members)
        return min(_TIED_ROOM // tied, _WHOLE_ROOM // members, _MOST_SIZES[self.arity - 1])

    def default(self, problem: Problem, share: float = 1.0) -> Setting:
        """The knots to start from, and the prior whose norm measures curvature alone."""
        written, readings = self.written, Readings.of(problem, self._tied)
        # Functions that are compared go on from the same joints, so each must reach those.
        if others := self._linked(self.model.parts) - self._tied:
            readings.reach += Readings.of(problem, others).reach
        degree = written.degree or self._degree()
        counts = knots.span_counts(
            readings, self.arity, degree, self.most_size, len(self.model.members)
        )
        most = max(int(self.most_size ** (1 / self.arity)) - degree + 1, 2)
        found = []
        for axis, (own, count) in enumerate(zip(written.knots, written.counts, strict=True)):
            ends = readings.ends(axis)
            if own:
                found.append(
                    _reaching(np.array([*map(number, own)]), ends if readings.reach else None)
                )
            elif count:
                inner = knots.spread(readings, axis, count - 1, ends)[1:-1]
                found.append(knots.apart(np.concatenate([ends[:1], inner, ends[1:]])))
            else:
                room = most if self.arity == 1 else min(most, 2 * counts[axis] + 2)
                order, may_repeat = self._span_orders[axis], degree > max(2, self.orders[axis])
                found.append(knots.placed(readings, axis, counts[axis], room, order, may_repeat))
        spline = replace(with_knots(written, found), degree=degree)
        if (size := prod(len(own) + degree - 1 for own in found)) > _LARGEST:
            message = f"`{self.name}` would have {size:,} coefficients; the limit is {_LARGEST:,}"
            raise ModelError(Diagnostic(TOO_LARGE, message, self.function.span, "use fewer knots"))
        return Setting(
            spline if spline.prior else replace(spline, prior=self._bending()),
            self.function.trend or "linear",
        )

    def search(self, scorer: Scorer) -> Candidate:
        if self.is_complete or self.norm_is_named:
            return super().search(scorer)
        may_refine = tuple(is_free and self.may_refine for is_free in self._free_axes)
        is_log = is_logarithm(self.name)
        allowance = Allowance(
            self.most_size, may_refine, self._span_orders, bool(self.function.trend), is_log
        )
        return (CurveSearch if self.arity == 1 else SurfaceSearch)(scorer, allowance).best()

    @property
    def may_refine(self) -> bool:
        return any(self._free_axes) and len(self._tied) == 1

    def finer(self, problem: Problem, setting: Setting, strained: Mask) -> Setting:
        spline = setting.kernel
        assert isinstance(spline, Spline)
        basis, readings, found = Basis.of(spline), Readings.of(problem, self._tied), []
        for j, axis in enumerate(basis.axes):
            along = np.moveaxis(strained.reshape(basis.shape), j, 0).reshape(axis.size, -1)
            living = np.convolve(along.any(axis=1), np.ones(axis.degree + 1), "valid")
            chosen = (
                (living >= min(axis.degree, living.max() or 1))
                & self._free_axes[j]
                & self.may_refine
            )
            pinned = readings.along(
                j, [*readings.pinned, *(p for p in readings.named if len(p) == 1)]
            )
            found.append(knots.halved(axis.knots, self._span_orders[j], chosen, towards=pinned))
        finer = with_knots(spline, found)
        return replace(setting, kernel=finer) if Basis.of(finer).size <= self.most_size else setting

    def describe(self, setting: Setting) -> tuple[dict[str, object], list[str]]:
        """The knots are a list, or in several arguments a list for each."""
        (entry, chosen), spline, written = super().describe(setting), setting.kernel, self.written
        assert isinstance(spline, Spline)
        places = [[*map(number, own)] for own in spline.knots]
        entry |= {"degree": spline.degree, "knots": places[0] if self.arity == 1 else places}
        if self.function.kernel is None:
            return entry, chosen
        given = {"degree": written.degree, "knots": all(written.knots), "prior": written.prior}
        return entry, [name for name in given if not given[name]] + chosen[not self.is_complete :]

    def _degree(self) -> int:
        """One more than any derivative that is read, and enough for a polynomial that it equals."""
        needed = [3 if self.arity < 3 else 2, max(self.orders) + 1]
        for part in (own for own in self.model.parts if own.relation == "=="):
            read = [a for a in moving(part.forms) if a.member.function in self._tied]
            for axis in part.domain.axes if read and isinstance(part.domain, Region) else ():
                needed.append((degree_in(part.form.constant, axis) or 0) + max(read[0].order))
        return min(max(needed), MOST_SPLINE_DEGREE)

    def _bending(self) -> tuple[PriorTerm, ...]:
        """In one argument with a linear trend, the squared norm is a multiple of ∫f″²."""
        plain, sizes = ((),) * self.arity, (1.0, 12.0, UNIT_MULTIPLE)
        least = {"none": 0, "constant": 1}.get(self.function.trend or "linear", 2)
        return tuple(
            PriorTerm(float(np.prod([sizes[k] for k in orders])), orders, plain, plain)
            for orders in product(range(3), repeat=self.arity)
            if sum(orders) >= least
        )


def _reaching(written: Array, ends: Array | None) -> Array:
    """With a further knot at each end that the model reads beyond."""
    if ends is None:
        return written
    return np.concatenate(
        [ends[:1][ends[:1] < written[0]], written, ends[1:][ends[1:] > written[-1]]]
    )
