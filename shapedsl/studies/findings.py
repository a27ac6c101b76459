"""What goes wrong on a path, by name. Nothing is named that the solves' own gaps could explain."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, permutations

import numpy as np

from shapedsl.diagnostics import Diagnostic, printable
from shapedsl.diagnostics.layout import figure
from shapedsl.model.formulas import Array
from shapedsl.studies import codes
from shapedsl.studies.penalized import PathPoint, Penalized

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
# A difference counts as real at this many times the solves' slack.
_CLEAR = 100
_MOST_PROBES = 24
_MOST_PROBES_WITH_FUNCTIONS = 3
_MOST_NAMED = 3


@dataclass(frozen=True)
class PathFinding:
    """Something that goes wrong on a path, by `kind`. `multipliers` says where it shows."""

    kind: str
    message: str
    multipliers: Mapping[str, float] | None = None

    @property
    def code(self) -> str:
        """The code of the warning."""
        return _CODES[self.kind]

    def __str__(self) -> str:
        return str(Diagnostic(self.code, self.message))


def listed(values: Mapping[str, float]) -> str:
    if len(values) == 1:
        return figure(next(iter(values.values())))
    return "(" + ", ".join(f"{name} = {figure(value)}" for name, value in values.items()) + ")"


def paragraphs(*sections: Sequence[str]) -> str:
    return printable("\n\n".join("\n".join(lines) for lines in sections if lines))


def loss_figure(point: PathPoint) -> str:
    """A loss that is only the solver's noise reads as 0."""
    is_noise = point.status == "optimal" and abs(point.loss) <= point.slack < np.inf
    return figure(0.0 if is_noise else point.loss, 7)


def excess(point: PathPoint, at: PathPoint, sign: int) -> float:
    """How much worse one point's solution is than another's, at that other's multipliers."""
    return float(sign * (point.loss - at.loss) + at.prices @ (point.indices - at.indices))


def rises(points: Sequence[PathPoint]) -> Iterator[PathFinding]:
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
            yield PathFinding("rise", message, high.multipliers)


def unbounded(points: Sequence[PathPoint]) -> Iterator[PathFinding]:
    if found := [p for p in points if p.status == "unbounded"]:
        last = max(found, key=lambda p: tuple(p.prices))
        where = f"{len(found)} of the {len(points)} multipliers tried"
        message = (
            f"PR is unbounded at {'every multiplier tried' if len(found) == len(points) else where}"
            f", up to {listed(last.multipliers)}: the loss falls faster than the penalty grows"
        )
        yield PathFinding("unbounded", message, last.multipliers)


def troubles(points: Sequence[PathPoint]) -> Iterator[PathFinding]:
    for status, what in _TROUBLES.items():
        if found := [p for p in points if p.status == status]:
            first = found[0].multipliers
            message = (
                f"{what} at {len(found)} of {len(points)} multipliers, first at {listed(first)}; "
                "those points may not be optima of PR"
            )
            yield PathFinding("numerical_trouble", message, first)


def endless(points: Sequence[PathPoint], thresholds: Array | None) -> Iterator[PathFinding]:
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
        yield PathFinding("infinite_multiplier", message, last.multipliers)


def _steady_power(points: Sequence[PathPoint], j: int) -> float | None:
    """The exponent of C's decay over the last factor of 30 in λ, if it holds steady."""
    starts = [i for i, p in enumerate(points[:-2]) if 30 * p.prices[j] <= points[-1].prices[j]]
    if not starts:
        return None
    powers = [
        float(np.log(a.indices[j] / b.indices[j]) / np.log(b.prices[j] / a.prices[j]))
        for a, b in pairwise(points[starts[-1] :])
    ]
    return float(np.mean(powers)) if min(powers) > max(0.25, max(powers) / 2) else None


def _breaks_off(last: PathPoint, following: PathPoint, j: int, power: float) -> bool:
    """Whether the trend promised a C at the next point that the solve would have resolved."""
    price = following.prices[j]
    expected = last.indices[j] * (last.prices[j] / price) ** power
    gap = following.fit.gap if following.fit else None
    resolved = max(following.slack, (gap or 0.0) * abs(following.objective), last.slack)
    return bool(price * expected > 100 * resolved)


@dataclass(frozen=True)
class _Tie:
    """Two solutions that are optimal at the multipliers of `at`; `loose` has the smaller loss."""

    at: PathPoint
    loose: PathPoint
    strict: PathPoint


def ties(penalized: Penalized, points: Sequence[PathPoint]) -> Iterator[PathFinding]:
    """Solutions with different trade-offs that are optimal at one and the same multiplier."""
    solved = [p for p in points if p.is_solved and np.isfinite(p.slack)]
    solved.sort(key=lambda p: tuple(p.prices))
    known = [*solved, *_probes(penalized, solved)]
    found = filter(None, (_tie_at(penalized, point, known) for point in known))
    named: list[_Tie] = []
    for tie in sorted(found, key=lambda t: _rank(penalized, t)):
        if len(named) < _MOST_NAMED and not any(_overlap(penalized, tie, t) for t in named):
            named.append(tie)
            yield _describe(penalized, tie)


def _probes(penalized: Penalized, points: Sequence[PathPoint]) -> list[PathPoint]:
    """A grid steps over a tie, so solve where the lines L + λᵀC of two neighbours cross."""
    sign, probes = penalized.subject.sign, list[PathPoint]()
    pairs, most = list(pairwise(points)), _MOST_PROBES
    if penalized.subject.problem.model.functions:
        # These solves are dear: look only beside a stretch on which C stands still.
        still = {p for a, b in pairs if np.allclose(a.indices, b.indices, 1e-3, 0) for p in (a, b)}
        pairs, most = [(a, b) for a, b in pairs if {a, b} & still], _MOST_PROBES_WITH_FUNCTIONS
    while pairs and len(probes) < most and not penalized.solver.out_of_time:
        a, b = pairs.pop(0)
        slack, at_a, at_b = a.slack + b.slack, excess(b, a, sign), excess(a, b, sign)
        if min(at_a, at_b) <= slack or at_a + at_b <= _CLEAR * slack:
            continue
        probe = penalized.at(a.prices + (b.prices - a.prices) * at_a / (at_a + at_b))
        if not probe.is_solved or not np.isfinite(probe.slack):
            break
        probes.append(probe)
        pairs += [(a, probe), (probe, b)]
    return probes


def _tie_at(penalized: Penalized, at: PathPoint, points: Sequence[PathPoint]) -> _Tie | None:
    largest = np.max([p.indices for p in points], axis=0)
    tied = [p for p in points if _is_tied(p, at, penalized.subject.sign, largest)]
    if not tied:
        return None
    ranked = sorted([at, *tied], key=penalized.cost)
    return _Tie(at, ranked[0], ranked[-1])


def _is_tied(point: PathPoint, at: PathPoint, sign: int, largest: Array) -> bool:
    slack = point.slack + at.slack
    if excess(point, at, sign) > slack or abs(point.loss - at.loss) <= _CLEAR * slack:
        return False
    # On a smooth path, near neighbours are nearly optimal for each other too. A tie is one-sided,
    # or has C jump where λ has hardly moved.
    if excess(at, point, sign) > _CLEAR * slack:
        return True
    moves = np.abs(point.prices - at.prices) / np.where(at.prices > 0, at.prices, 1.0)
    jumps = np.abs(point.indices - at.indices) / np.where(largest > 0, largest, 1.0)
    return bool(jumps.max() > _CLEAR * moves.max())


def _rank(penalized: Penalized, tie: _Tie) -> tuple[float, float]:
    """The widest first, and of those the one whose ends are most nearly level."""
    width = float(f"{abs(tie.strict.loss - tie.loose.loss):.3g}")
    sign = penalized.subject.sign
    return -width, abs(excess(tie.loose, tie.at, sign) - excess(tie.strict, tie.at, sign))


def _overlap(penalized: Penalized, first: _Tie, second: _Tie) -> bool:
    middle = (penalized.cost(first.loose) + penalized.cost(first.strict)) / 2
    return penalized.cost(second.loose) < middle < penalized.cost(second.strict)


def _describe(penalized: Penalized, tie: _Tie) -> PathFinding:
    loose, strict, where = tie.loose, tie.strict, listed(tie.at.multipliers)
    ends = " and ".join(
        f"loss {loss_figure(p)} at C = {listed(p.violations)}" for p in (loose, strict)
    )
    if _is_connected(penalized, tie):
        message = (
            f"a plateau at the multiplier {where}: {ends} tie, as does everything between them, "
            "so the solver and not the multiplier decides which is returned"
        )
        return PathFinding("plateau", message, tie.at.multipliers)
    message = (
        f"separate optima tie at the multiplier {where}: {ends}; "
        "C jumps here, and nothing halfway between them is optimal"
    )
    return PathFinding("separate_optima", message, tie.at.multipliers)


def _is_connected(penalized: Penalized, tie: _Tie) -> bool:
    """A convex problem's optima are connected. Otherwise, ask PC for one halfway."""
    if not any(variable.integer for variable in penalized.subject.problem.model.variables):
        return True
    halfway = penalized.constrained((tie.loose.indices + tie.strict.indices) / 2)
    if isinstance(halfway, str):
        return False
    chord = (penalized.cost(tie.loose) + penalized.cost(tie.strict)) / 2
    above = penalized.subject.sign * penalized.loss_of(halfway) - chord
    return above <= 2 * (halfway.slack + tie.loose.slack + tie.strict.slack)
