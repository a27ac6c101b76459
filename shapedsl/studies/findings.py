"""What goes wrong on a path, by name. Nothing is named that the solves' own gaps could explain."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, permutations

import numpy as np

from shapedsl.diagnostics import Diagnostic
from shapedsl.diagnostics.layout import figure
from shapedsl.model.formulas import Array
from shapedsl.studies import codes
from shapedsl.studies.penalized import Point

_CODES = {
    "not_met": codes.THRESHOLDS_NOT_MET,
    "plateau": codes.PLATEAU,
    "separate_optima": codes.SEPARATE_OPTIMA,
    "rise": codes.RISE,
    "unbounded": codes.UNBOUNDED,
    "infinite_multiplier": codes.RUNS_TO_INFINITY,
    "numerical_trouble": codes.NUMERICAL_TROUBLE,
    "short_of_direct": codes.SHORT_OF_DIRECT,
}
_TROUBLES = {
    "failed": "the solver failed",
    "time_limit": "time ran out",
    "unproved": "a constraint that stays hard was not proved",
    "gap_missed": "the gap was missed",
    "flattened": "the margins flattened the fit",
}


@dataclass(frozen=True)
class Finding:
    """`multipliers` says where on the path it shows."""

    kind: str
    message: str
    multipliers: Mapping[str, float] | None = None

    @property
    def code(self) -> str:
        return _CODES[self.kind]

    def __str__(self) -> str:
        return str(Diagnostic(self.code, self.message))


def listed(values: Mapping[str, float]) -> str:
    if len(values) == 1:
        return figure(next(iter(values.values())))
    return "(" + ", ".join(f"{name} = {figure(value)}" for name, value in values.items()) + ")"


def loss_figure(point: Point) -> str:
    """A loss that is only the solver's noise reads as 0."""
    is_noise = point.status == "optimal" and abs(point.loss) <= point.slack < np.inf
    return figure(0.0 if is_noise else point.loss, 7)


def excess(point: Point, at: Point, sign: int) -> float:
    """How much worse one point's solution is than another's, at that other's multipliers."""
    return float(sign * (point.loss - at.loss) + at.prices @ (point.indices - at.indices))


def rises(points: Sequence[Point]) -> Iterator[Finding]:
    """Two solves within ε and ε′ of optimal have (λ′ − λ)(C′ − C) ≤ ε + ε′."""
    named = set()
    for low, high in permutations([p for p in points if p.is_solved], 2):
        changed = [
            name for name, price in high.multipliers.items() if price != low.multipliers[name]
        ]
        if len(changed) != 1 or (name := changed[0]) in named:
            continue
        step = high.multipliers[name] - low.multipliers[name]
        before, after = low.violations[name], high.violations[name]
        if step > 0 and step * (after - before) > 2 * (low.slack + high.slack):
            named.add(name)
            message = (
                f"C of `{name}` rises from {figure(before)} to {figure(after)} as its multiplier "
                f"goes from {figure(low.multipliers[name])} to {figure(high.multipliers[name])}; "
                "global optima cannot do that, so one of the two solves is not one"
            )
            yield Finding("rise", message, high.multipliers)


def unbounded(points: Sequence[Point]) -> Iterator[Finding]:
    if found := [p for p in points if p.status == "unbounded"]:
        last = max(found, key=lambda p: tuple(p.prices))
        where = f"{len(found)} of the {len(points)} multipliers tried"
        message = (
            f"PR is unbounded at {'every multiplier tried' if len(found) == len(points) else where}"
            f", up to {listed(last.multipliers)}: the loss falls faster than the penalty grows"
        )
        yield Finding("unbounded", message, last.multipliers)


def troubles(points: Sequence[Point]) -> Iterator[Finding]:
    for status, what in _TROUBLES.items():
        if found := [p for p in points if p.status == status]:
            first = found[0].multipliers
            message = (
                f"{what} at {len(found)} of {len(points)} multipliers, first at {listed(first)}; "
                "those points may not be optima of PR"
            )
            yield Finding("numerical_trouble", message, first)


def endless(points: Sequence[Point], thresholds: Array | None) -> Iterator[Finding]:
    """A C that decays as a steady power of its multiplier never reaches 0.

    Where a finite multiplier is enough, the decay steepens and C drops out of sight at once.
    """
    solved = [p for p in points if p.is_solved]
    for j, name in enumerate(solved[0].multipliers if solved else ()):
        if thresholds is not None and thresholds[j] > 0:
            continue
        rising = sorted((p for p in solved if p.prices[j] > 0), key=lambda p: p.prices[j])
        spaced = rising[:1]
        for point in rising:
            if point.prices[j] >= 2 * spaced[-1].prices[j]:
                spaced.append(point)
        seen = [p for p in spaced if p.prices[j] * p.indices[j] > 10 * p.slack]
        if (power := _steady_power(seen, j)) is None:
            continue
        last = seen[-1]
        later = [p for p in spaced if p.prices[j] > last.prices[j]]
        if later and _breaks_off(last, later[0], j, power):
            continue
        message = (
            f"C of `{name}` falls like 1/multiplier^{power:.2g}, and is still "
            f"{figure(last.indices[j], 2)} at {figure(last.prices[j])}: on that trend it reaches 0 "
            "only as the multiplier runs to infinity"
        )
        yield Finding("infinite_multiplier", message, last.multipliers)


def _steady_power(points: Sequence[Point], j: int) -> float | None:
    """The exponent of C's decay over the last factor of 30 in λ, if it holds steady."""
    starts = [i for i, p in enumerate(points[:-2]) if 30 * p.prices[j] <= points[-1].prices[j]]
    if not starts:
        return None
    powers = [
        float(np.log(a.indices[j] / b.indices[j]) / np.log(b.prices[j] / a.prices[j]))
        for a, b in pairwise(points[starts[-1] :])
    ]
    return float(np.mean(powers)) if min(powers) > max(0.25, max(powers) / 2) else None


def _breaks_off(last: Point, following: Point, j: int, power: float) -> bool:
    """Whether the trend promised a C at the next point that the solve would have resolved."""
    price = following.prices[j]
    expected = last.indices[j] * (last.prices[j] / price) ** power
    gap = following.fit.gap if following.fit else None
    resolved = max(following.slack, (gap or 0.0) * abs(following.objective), last.slack)
    return bool(price * expected > 100 * resolved)
