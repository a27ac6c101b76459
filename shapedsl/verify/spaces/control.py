"""A fitted function that is a trajectory: an expansion in the kernel of a linear system.

With the costate p(s) = Σ cⱼ·exp((tⱼ − s)Aᵀ)·eⱼ over the centres after s, the control is Bᵀp and the
state starts at p. Between centres z = (x, p) obeys z′ = Hz, with H = [[A, BBᵀ], [0, −Aᵀ]]. Ball
arithmetic carries z from node to node, and a Taylor series spans each gap.

Under a working norm with spreads S and R, the state starts at S²p, the control is R²Bᵀp − Fx, and
A − BF takes the place of A. If a centre is a control's integral, x ends with those integrals.
"""

import math
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np
from flint import arb, arb_mat, ctx
from numpy.typing import NDArray

from shapedsl.model.checked import Constraint, Part, Trend
from shapedsl.model.fitted import Expansion
from shapedsl.model.forms import Evaluation, Form, Member
from shapedsl.model.formulas import ONE, Argument, Array, Number, number, varies
from shapedsl.model.kernels import LinearSystem
from shapedsl.model.regions import Box, Region
from shapedsl.verify.arithmetic import Balls, Index, Interval, N, Patches, Polynomials, Spans
from shapedsl.verify.arithmetic.balls import PRECISION
from shapedsl.verify.arithmetic.rounding import TINY, inflate
from shapedsl.verify.limits import CAP, FORMULA_SHARE, UndecidedError
from shapedsl.verify.spaces.interface import EnclosedFunction

_MOST_STEPS = 20_000
_MOST_BITS = 12_288
# The gaps are about one time constant long, so the series falls below 1/20!.
_POWERS = 20
# A state that stays at zero is measured against this share of the largest state.
_QUIET_STATE = 1e-5


class EnclosedTrajectory(EnclosedFunction):
    """The states and controls of a linear system, as a function of time and an output's number."""

    bounds_rounding = False

    def __init__(self, member: Member, expansion: Expansion) -> None:
        super().__init__(member, expansion)
        self.system = system = cast(LinearSystem, expansion.kernel)
        if not _is_valid(system):
            raise UndecidedError(f"the kernel of {member} has a missing or invalid setting")
        self.count, self.outputs = len(system.states), len(system.states) + len(system.controls)
        self._numbers = [*map(Number, range(self.outputs))]
        live = expansion.coefficients != 0
        self._centres, self._coefficients = expansion.centres[live], expansion.coefficients[live]
        integrated = system.is_integral(self._centres[:, 1])
        self._matrices = rates, gains, feedback, *_ = system.matrices(integrated)
        self._size = len(rates)
        # The output's number of each entry of x.
        self._entries = np.r_[: self.count, self.outputs : self.outputs + self._size - self.count]
        self._is_zero, self.nodes = not live.any(), np.empty(0)
        self._series: dict[int, Polynomials] = {}
        if self._is_zero:
            return
        self.nodes = self._nodes(expansion.orders[live], rates - gains @ feedback)
        bits = PRECISION
        while True:
            with ctx.workprec(bits):
                self.states: Balls = self._carry()
            # An unstable system amplifies the radii, so it needs more digits.
            if bits >= _MOST_BITS or self._is_sharp():
                break
            bits *= 2

    @staticmethod
    def obligations(member: Member, expansion: Expansion) -> list[Constraint]:
        """The dynamics' constant term is right only if the state that carries it stays at one."""
        system, time = cast(LinearSystem, expansion.kernel), Argument("t")
        if not system.drift:
            return []
        one = Evaluation(member, (0, 0), (time, Number(len(system.states) - 1.0)))
        interval = Region((time,), (Box((system.start,), (system.end,)),))
        text = "the constant term of the dynamics is as written"
        part = Part(Form(((one, ONE),), Number(-1.0)), "==", interval, text)
        return [Constraint(f"dynamics of {member}", (part,), text=text)]

    def vanishes(self, order: Index) -> bool:
        return self._is_zero

    def breakpoints(self, axis: int) -> Array:
        return np.empty(0) if axis else self.nodes

    def admits(self, order: Index) -> bool:
        return True  # Each enclosure refuses all but the states and controls themselves.

    def jumps(self, atom: Evaluation, axes: Sequence[Argument]) -> bool:
        is_control = varies(atom.point[0]) and atom.point[1] not in self._numbers[: self.count]
        if is_control and tuple(axes) != atom.point[:1]:
            raise UndecidedError("a control is verified only at the region's own time")
        return is_control

    def unit(self, atom: Evaluation) -> float:
        """The largest size of an output over the whole trajectory, limited by its range."""
        output, drift = atom.point[1], self.system.drift
        if self._is_zero or output not in self._numbers:
            return 0.0
        if drift and number(output) == self.count - 1:
            return 1.0
        largest = max((self._extremes(k)[0] for k in range(self.count - drift)), default=0.0)
        size, change = self._extremes(int(number(output)))
        return max(min(size, CAP * change), FORMULA_SHARE * size, _QUIET_STATE * largest)

    def _is_sharp(self) -> bool:
        entries = self.states.entries
        middles = np.array([abs(float(ball)) for ball in entries.flat]).reshape(entries.shape)
        radii = np.array([float(ball.rad()) for ball in entries.flat]).reshape(entries.shape)
        return bool(
            (radii.max(axis=1) <= np.fmin(1e-30 * middles.max(axis=1), 1e300) + 1e-200).all()
        )

    def _nodes(self, orders: NDArray[np.int64], rates: Array) -> Array:
        start, end = number(self.system.start), number(self.system.end)
        times, states = self._centres.T
        known = np.isin(states, self._entries) & (start <= times) & (times <= end)
        if not known.all() or orders.any():
            raise UndecidedError("a trajectory has a term that is not a state within its interval")
        steps = np.abs(np.linalg.eigvals(np.abs(rates))).max() * (end - start)
        if not steps <= _MOST_STEPS:
            raise UndecidedError(f"a trajectory lasts over {_MOST_STEPS:,} of its time constants")
        even = np.linspace(start, end, math.ceil(steps) + 2)[1:-1].clip(start, end)
        return np.unique([start, *times, *even, end])

    def _control_rows(self) -> Balls:
        """What reads each control off z."""
        _, gains, feedback, _, spreads = self._matrices
        steering = Balls.of(gains.T) * spreads[:, None] * spreads[:, None]
        return Balls(np.hstack([Balls.of(-feedback).entries, steering.entries]))

    def _generator(self) -> Balls:
        """Its upper rows are Ax + Bu, so the dynamics hold exactly under any working norm."""
        rates, gains = self._matrices[:2]
        zeros = np.zeros_like(rates)
        upper, controls = Balls.of(np.hstack([rates, zeros])), self._control_rows()
        for j in range(gains.shape[1]):
            upper = upper + controls[j][None] * gains[:, j, None]
        closed = upper.entries[:, : self._size]
        return Balls(np.block([[upper.entries], [Balls.of(zeros).entries, -closed.T]]))

    def _carry(self) -> Balls:
        """z just after each node, by component and node."""
        count, generator = self._size, arb_mat(self._generator().entries.tolist())
        jumps = [arb_mat(count, 1) for _ in self.nodes]
        places = np.searchsorted(self.nodes, self._centres[:, 0]).tolist()
        states = np.searchsorted(self._entries, self._centres[:, 1]).tolist()
        for place, state, c in zip(places, states, self._coefficients.tolist(), strict=True):
            jumps[place][state, 0] += c
        flows: dict[tuple[float, float], tuple[arb_mat, arb_mat]] = {}
        steps = []
        for a, b in zip(self.nodes[:-1].tolist(), self.nodes[1:].tolist(), strict=True):
            # The difference and its rounding error identify the exact width.
            width = b - a, math.fsum([b, -a, a - b])
            if width not in flows:
                top = (generator * (arb(b) - a)).exp().tolist()[:count]
                flows[width] = arb_mat([r[:count] for r in top]), arb_mat([r[count:] for r in top])
            steps.append(flows[width])
        costates = [arb_mat(count, 1)]
        for (flow, _), jump in zip(steps[::-1], jumps[:0:-1], strict=True):
            costates.append(flow.transpose() * (costates[-1] + jump))
        costates.reverse()
        spreads = arb_mat(np.diag(self._matrices[3]).tolist())
        path = [spreads * spreads * (costates[0] + jumps[0])]
        for (flow, drive), costate in zip(steps, costates, strict=False):
            path.append(flow * path[-1] + drive * costate)
        columns = [x.entries() + p.entries() for x, p in zip(path, costates, strict=True)]
        return Balls(np.array(columns, dtype=object).T)

    def inner_product(
        self, other: EnclosedFunction, trend: Trend | None, at: Callable[[Array], Patches]
    ) -> Balls:
        """|x(start)|² + ∫|u|². Without a working norm, that is Σⱼ cⱼ·x(tⱼ)."""
        if other is not self:
            return super().inner_product(other, trend, at)
        if self._is_zero:
            return Balls.of(0.0)
        if self.system.working_norm:
            total = self.states[: self.count, 0].square().sum()
            widths = Balls.of(self.nodes[1:]) - self.nodes[:-1]
            for control in map(self.series, range(self.count, self.outputs)):
                # A series runs over [0, 1], the second half of a Taylor model's cell.
                means = (control * control).split(0, 2)[len(control) :].mean()
                total = total + (Balls.of(means) * widths).sum()
            return total
        times, states = self._centres.T
        places = np.searchsorted(self._entries, states), np.searchsorted(self.nodes, times)
        at_centres = self.states[places]
        return Balls.of(at_centres * self._coefficients).sum()

    def series(self, output: int) -> Polynomials:
        """An output on each gap, in the share of the gap that has passed, from 0 to 1."""
        if output not in self._series:
            count, generator = self.count, self._generator()
            row = Balls.of(np.eye(2 * self._size)[min(output, count)])
            if output >= count:
                row = self._control_rows()[output - count]
            rows, powers = [row[None]], _POWERS + 2 * self._size
            for k in range(1, powers + 1):
                rows.append(rows[-1] @ generator / k)
            widths, starts = Interval.of(self.nodes[1:]) - self.nodes[:-1], self.states[:, :-1]
            # Lagrange's remainder, with |z| ≤ exp(|H|·width)·|z(start)| entry by entry.
            growth = arb_mat((abs(generator) * widths.hi.max()).entries.tolist()).exp()
            tail = abs(rows.pop()) @ Balls(growth.tolist()) @ abs(starts)
            terms = Balls.concatenate([Balls.concatenate(rows) @ starts, tail]).entries
            exact, stretch = Balls.of(self.nodes[1:]) - self.nodes[:-1], Balls.of(1.0)
            for k in range(1, powers + 1):
                stretch = stretch * exact
                terms[k] *= stretch.entries
            rounded = Balls(terms.T).intervals()
            found = Polynomials.enclosing(rounded[:, :-1], rounded[:, -1].magnitude())
            self._series[output] = found.trimmed(1e-17 * found.norm())
        return self._series[output]

    def _extremes(self, output: int) -> tuple[float, float]:
        """An output's largest size and its range, at a few points of each gap."""
        series = self.series(output)
        values = series.sampled(np.linspace(0, 1, 2 + 32 // len(series)))
        high, low = values.max(axis=1) - series.error, values.min(axis=1) + series.error
        known = np.isfinite(high) & np.isfinite(low)
        top, bottom = high[known].max(initial=-np.inf), low[known].min(initial=np.inf)
        return float(max(top, -bottom, 0.0)), float(max(top - bottom, 0.0))

    def _locate(self, patches: Patches, order: Index) -> tuple[Polynomials, NDArray[np.intp]]:
        """The output's series, and the gap in which each patch starts."""
        times, outputs = (spans.cover for spans in patches.spans)
        output = float(outputs.lo.min())
        if any(order) or outputs.hi.max() != output or output not in range(self.outputs):
            raise UndecidedError("only the states and controls of a trajectory are verified")
        if times.lo.min() < self.nodes[0] or times.hi.max() > self.nodes[-1]:
            raise UndecidedError("a trajectory is read outside its interval")
        return self.series(int(output)), self._gaps(times.lo)

    def _gaps(self, times: Array) -> NDArray[np.intp]:
        return np.searchsorted(self.nodes[1:-1], times, side="right")

    def _range(self, series: Polynomials, times: Interval) -> Interval:
        first, last = self._gaps(times.lo), self._gaps(times.hi)

        def within(gaps: NDArray[np.intp]) -> Interval:
            start, end = self.nodes[gaps], self.nodes[gaps + 1]
            clipped = times.rearranged(lambda ends: ends.clip(start, end))
            return series[gaps].at((clipped - start) / (Interval.of(end) - start))

        found = within(first) if (first == last).all() else within(first).hull(within(last))
        for row in np.flatnonzero(last > first + 1):
            between = series[first[row] + 1 : last[row]]
            size = inflate(between.norm() + between.error).max()
            found = found.replaced(row, found[row].hull(Interval(-size, size)))
        return found

    def values(self, points: Patches, order: Index, kind: type[N], accuracy: float = 0.0) -> N:
        if self._is_zero:
            return kind.of(np.zeros(len(points)))
        return kind.of(self._range(self._locate(points, order)[0], points.spans[0].cover))

    def _models(self, patches: Patches, order: Index, accuracy: float) -> Polynomials:
        """A control's model leaves out the upper end of a cell that ends at a centre."""
        (series, gaps), spans = self._locate(patches, order), patches.spans[0]
        models = self._restricted(series[gaps], spans, self.nodes[gaps], self.nodes[gaps + 1])
        if (astride := spans.cover.hi > self.nodes[gaps + 1]).any():
            ranges = self._range(series, spans.cover[astride])
            models = models.replaced(astride, Polynomials.constant(ranges, int(astride.sum()), 2))
        return models

    @staticmethod
    def _restricted(series: Polynomials, spans: Spans, start: Array, end: Array) -> Polynomials:
        width = Interval.of(end) - start
        centre = spans.centre_from(start[:, None], Interval)[:, 0] / width
        line = Interval.stack([centre, spans.radius(Interval) / width])
        share = Polynomials.enclosing(line.rearranged(np.transpose)[:, :, None])
        return series.at_models(share).widened(series.error + TINY)


def _is_valid(system: LinearSystem) -> bool:
    count, start, end = len(system.states), number(system.start), number(system.end)
    shape = [*map(len, system.rates)], [*map(len, system.gains)]
    entries = [number(entry) for row in (*system.rates, *system.gains) for entry in row]
    fits = count > 0 and shape == ([count] * count, [len(system.controls)] * count)
    if norm := system.working_norm:
        parts = (*norm.feedback, norm.start_spreads, norm.control_spreads)
        entries += [entry for part in parts for entry in part]
        controls = len(system.controls)
        fits &= [*map(len, parts)] == [count] * (controls + 1) + [controls]
    return fits and start < end and all(map(math.isfinite, (*entries, end - start)))
