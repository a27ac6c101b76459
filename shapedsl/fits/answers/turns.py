"""The place at which a shape changes, for a fit and for each of its draws.

A draw need not have the two shapes. Its place is the one about which their shortfalls have the
least integral. For a peak, that is where the draw is greatest.
"""

from collections.abc import Iterator

import numpy as np

from shapedsl.functionals.cells import tensor
from shapedsl.functionals.sites import Points
from shapedsl.inference.design import Design
from shapedsl.model.checked import Part
from shapedsl.model.dates import range_text
from shapedsl.model.forms import Evaluation, Variable
from shapedsl.model.formulas import Array, evaluate_to
from shapedsl.model.questions import Sweep
from shapedsl.model.regions import Region, Rows
from shapedsl.model.turns import Range, box_of, open_parts, range_of

_STEPS, _POINTS_ACROSS = 300, 9
# Further places on each side of the fit's own, as shares of the range, for data with little noise.
_CLOSE = 0.03 * 0.7 ** np.arange(32)
# As a share of a side's largest value: what is only the room that a solver leaves.
_FLAT = 1e-6
# A stretch of places is worth a note from this share of the range.
_WIDE = 0.02
# Where draws spread over so many times as far as usual, and as at the fit's place, they count less.
_LOOSE = 2.0


def turning(
    sweep: Sweep, place: Variable, design: Design, deviations: Array | None
) -> tuple[Array, list[str]]:
    """The fit's place and then each draw's, with notes on the fit's.

    Unless the region was written, a draw that is best at an end may turn anywhere beyond it.
    """

    def shown(x: Array) -> Array:
        return evaluate_to(x.shape, sweep.body, {sweep.axes[0]: x})

    record = design.record
    parts, fitted = open_parts(record.model.constraints)[place], record.estimate.places[place]
    (low, high), x = range_of(parts), _line(design, parts, fitted)
    seen = _seen(design, parts) or (low, high)
    costs, faults = np.sum([*_costs(design, deviations, parts, x, fitted, seen)], axis=0)
    found, suiting, notes = x[costs.argmin(axis=0)], x[faults[:, 0] == 0], []
    # Of places that suit a draw equally, some draws take the last, so that both bounds see them.
    found[1::3] = x[::-1][costs[::-1, 1::3].argmin(axis=0)]
    if not len(suiting):
        notes.append("the fit does not have the two shapes, here or about any other place")
    elif np.ptp(suiting) > _WIDE * (high - low):
        # The interval must hold them all, so some draws are moved out to each end of the stretch.
        found[1::8] = np.minimum(found[1::8], suiting[0])
        found[2::8] = np.maximum(found[2::8], suiting[-1])
        stretch = _stretch(sweep, design, shown(suiting[[0, -1]]))
        notes.append(f"the fit does not single it out, and has both shapes about any {stretch}")
    if sweep.label:
        notes.append(f"it is a value of `{sweep.label}`, and not of the column")
    if not max(seen[0], low) <= fitted <= min(seen[1], high):
        rows = _stretch(sweep, design, shown(np.array(seen)))
        notes.append(f"it lies beyond its own rows, which have {rows}, so they do not show it")
    elif not low < fitted < high:
        whole = "region" if sweep.is_placed else "data"
        notes.append(f"it lies at an end of the {whole}, so the fit has one shape throughout")
    ends = shown(np.array([low, high]))
    beyond = ends if sweep.is_placed else np.sign(ends - ends[::-1]) * np.inf
    answers = np.select([found <= low, found >= high], [*beyond], shown(found))
    answers[:1] = shown(np.array([fitted]))
    return answers[None], notes


def _stretch(sweep: Sweep, design: Design, ends: Array) -> str:
    calendar = design.record.calendars.of(sweep.columns[0])
    return range_text(sweep.axes[0].name, ends.min(), ends.max(), calendar)


def _seen(design: Design, parts: list[Part]) -> Range | None:
    """The range of the rows that read these very members, which a family's region may exceed."""
    problem, side, found = design.record.problem, parts[0].side, [np.zeros(0)]
    assert side is not None
    atoms = (atom for atom in parts[0].form.atoms() if isinstance(atom, Evaluation))
    places = {atom.member: atom.point.index(side.axis) for atom in atoms if side.axis in atom.point}
    for fit in problem.model.fits if design.record.has_training else ():
        rows = Points.of(problem, Rows(fit.table))
        for atom, factor in (term for own in fit.outputs for term in own.prediction.terms):
            if isinstance(atom, Evaluation) and atom.member in places:
                found.append(rows.place(atom)[rows.evaluate(factor) != 0, places[atom.member]])
    x = np.concatenate(found)
    return (float(x.min()), float(x.max())) if len(x) else None


def _line(design: Design, parts: list[Part], fitted: float) -> Array:
    """Places that follow the functions' detail, and crowd about the fit's own."""
    (low, high), (box, j), region = range_of(parts), box_of(parts[0]), parts[0].domain
    assert isinstance(region, Region)
    edges = design.lines(parts[0].forms, region.axes, box, _STEPS ** len(region.axes))[j]
    places = np.interp(np.linspace(0, 1, _STEPS + 1), np.linspace(0, 1, len(edges)), edges)
    close = fitted + np.outer([-1, 1], _CLOSE).ravel() * (high - low)
    return np.unique(np.clip([low, high, fitted, *places, *close], low, high))


def _costs(
    design: Design,
    deviations: Array | None,
    parts: list[Part],
    x: Array,
    fitted: float,
    seen: Range,
) -> Iterator[tuple[Array, Array]]:
    """For each part, by place and by draw: its shortfalls' integral, and the steps that have one.

    Shortfalls are in units of the draws' spread. At the very ends the data hardly bound a slope,
    and a draw's shortfalls there would drown the rest. Only those where rows are `seen` count.
    """
    for part in parts:
        assert part.side is not None
        values = _mean_across(design, deviations, part, x[:-1] + np.diff(x) / 2)
        noise = _FLAT * np.abs(values[:, 0]).max()
        spreads = np.maximum(values.std(axis=1, keepdims=True), noise or np.finfo(float).eps)
        usual = max(np.median(spreads), spreads[max(np.searchsorted(x, fitted) - 1, 0), 0])
        units = usual * np.maximum(spreads / usual / _LOOSE, 1) ** 2
        shortfalls = np.maximum(-values, 0) / units * np.diff(x)[:, None]
        shortfalls[(x[1:] <= seen[0]) | (x[:-1] >= seen[1])] = 0
        is_after = part.side.is_after
        yield _on_side(shortfalls, is_after), _on_side(1.0 * (values < -noise), is_after)


def _mean_across(design: Design, deviations: Array | None, part: Part, x: Array) -> Array:
    """A row for each place, and a column for the fit and each draw. It is zero beyond the region.

    In several arguments it is the mean across the others, which has the same two shapes.
    """
    (box, j), region = box_of(part), part.domain
    assert isinstance(region, Region)
    lower, upper = box.corners()
    count = max(round(_POINTS_ACROSS ** (1 / max(len(lower) - 1, 1))), 2)
    across = tensor(
        [own[: 1 if k == j else count] for k, own in enumerate(np.linspace(lower, upper, count).T)]
    )
    grid, inside = np.tile(across, (len(x), 1)), np.clip(x, lower[j], upper[j])
    grid[:, j] = inside.repeat(len(across))
    points = Points.along(region.axes, grid)
    values = design.values(part.form, points)[:, None]
    if deviations is not None:
        values = values + design.of(part.form, points) @ deviations
    return np.asarray(values.reshape(len(x), len(across), -1).mean(axis=1) * (inside == x)[:, None])


def _on_side(steps: Array, is_after: bool) -> Array:
    """For each place, the sum over the steps before it, or over those after it."""
    sums = np.pad(np.cumsum(steps[::-1] if is_after else steps, axis=0), ((1, 0), (0, 0)))
    return sums[::-1] if is_after else sums
