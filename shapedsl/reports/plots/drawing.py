"""Drawing what was fitted: as curves, as contours, or as separate points."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator

from shapedsl.model.checked import Part, VariableRange
from shapedsl.model.dates import coordinate_text
from shapedsl.model.fitted import Continuation
from shapedsl.model.forms import Evaluation
from shapedsl.model.formulas import (
    ONE,
    OPEN_ABOVE,
    OPEN_BELOW,
    ZERO,
    Array,
    Column,
    Values,
    evaluate,
    number,
)
from shapedsl.model.regions import Region, Rows
from shapedsl.model.tails import moving
from shapedsl.model.turns import at_places, open_parts, range_of
from shapedsl.records.coverage import Patch, covers
from shapedsl.records.record import Record
from shapedsl.reports.plots import canvas
from shapedsl.reports.plots.bins import draw_bins
from shapedsl.reports.plots.canvas import GREY, INK, PALETTE, colours, entry, name_axes
from shapedsl.reports.plots.graphing import OutputGroup
from shapedsl.reports.plots.graphs import (
    Dots,
    Graph,
    GraphLine,
    Input,
    extended,
    level_name,
    mesh,
    through_knots,
    widened,
)
from shapedsl.reports.plots.scenes import Sample, Scene

_STEPS = 401
# An input that spans this ratio, and whose rows crowd at its low end, gets a logarithmic axis.
_WIDE_RATIO, _CROWDED = 300, 0.05
_SURFACE_STEPS = 61


def draw_curves(scene: Scene, graph: Graph, along: Input, axes: Axes) -> None:
    """Any other inputs are held at their medians."""
    record, held = scene.record, _held(graph, along)
    x = set_up_axis(record, graph, along, axes)
    values = {along: x, **held}
    shades = colours(len(graph.lines), graph.is_fan)
    if graph.dots:
        draw_dots(record, graph, along, axes)
    heights = [line.at(record, values) for line in graph.lines]
    if graph.is_fan:
        for low, high in zip(heights[: len(heights) // 2], heights[::-1], strict=False):
            axes.fill_between(x, low, high, color=shades[len(shades) // 2], alpha=0.1, lw=0)
    for line, y, shade in zip(graph.lines, heights, shades, strict=True):
        label = line.label or "fit" * bool(graph.dots)
        axes.plot(x, y, color=shade, lw=1.8, label=entry(label), zorder=3)
        if scene.band:
            low, high = line.bounds(scene.band, values, graph.is_term)
            label = f"{100 * scene.band.request.level:g}% interval" * (len(heights) == 1)
            axes.fill_between(x, low, high, color=shade, alpha=0.22, lw=0, label=label)
    if graph.is_term and graph.dots:
        _keep_outliers_off(axes, graph.dots, np.concatenate(heights))
    if not held:
        _draw_joints(record, graph, along, x, axes)
        _draw_limits(record, graph, x, axes)
        _draw_regions(record, graph, x, axes)
    _draw_places(record, graph, values, along, heights, axes)
    others = ", ".join(
        f"{axis.name} = {coordinate_text(value, graph.calendar(record, axis), 4, is_rough=True)}"
        for axis, value in held.items()
    )
    name_axes(axes, graph.title + f" at {others}" * bool(held), along.name, graph.quantity)
    canvas.show_dates(axes, graph.calendar(record, along), graph.quantity_calendar)


def set_up_axis(record: Record, graph: Graph, along: Input, axes: Axes) -> Array:
    """The inputs at which to draw: the graph's span, and the nearby part of its regions."""
    low, high = graph.spans[along]
    dots, forms = graph.dots, [line.form for line in graph.lines]
    is_wide = low > 0 and high > _WIDE_RATIO * low and dots and dots.heights is not None
    is_wide = is_wide and graph.calendar(record, along) == "none"
    if dots and is_wide and np.nanmedian(dots.values[along]) < _CROWDED * high:
        axes.set_xscale("log")
        canvas.plain_numbers(axes.xaxis)
        return through_knots(record, forms, along, np.geomspace(low, high, _STEPS))
    ends, width = [low, high], high - low
    if len(graph.spans) == 1:
        for patches in graph.regions(record).values():
            ends += [float(end[0]) for patch in patches for end in patch.corners()]
        # A pin just beyond the data, as f(0) == 0 often is, explains the curve's end.
        pins = (at for part, at, _ in _limits(record, graph, np.array(ends)) if part.is_finite)
        ends += [float(x) for at in pins for x in at if low - width <= x <= high + width]
        # Every fit has tails, and only those that the model asks for deserve the room.
        if any(f.extrapolation for f in record.model.functions) and _continuation(
            record, graph, along
        ):
            ends += [min(ends) - width / 4, max(ends) + width / 4]
    even = np.linspace(*extended((low, high), ends), _STEPS)
    return through_knots(record, forms, along, even)


def draw_dots(record: Record, graph: Graph, along: Input, axes: Axes) -> None:
    dots, held = graph.dots, _held(graph, along)
    assert dots is not None
    x = dots.values[along]
    if dots.heights is None:
        if not held:
            bins = int(np.clip(np.sqrt(len(x)) * 2, 8, 80))
            style: Any = {"color": GREY, "alpha": 0.35, "label": dots.label}
            span = graph.spans[along]
            axes.hist(x, bins, range=span, density=True, weights=dots.weights, **style)
        return
    grouped = bool(graph.lines[0].held) and not graph.is_fan
    shades = colours(len(graph.lines)) if grouped else [GREY]
    lines = graph.lines if grouped else [graph.lines[len(graph.lines) // 2]]
    for line, shade in zip(lines, shades, strict=True):
        own, y = dots.of(line), dots.heights
        if held:
            y = y - line.at(record, dots.values) + line.at(record, {**dots.values, **held})
        label = "" if grouped else dots.label
        if dots.spans is not None:
            reach = dots.spans[own] / 2
            axes.hlines(y[own], x[own] - reach, x[own] + reach, color=shade, lw=1.5, label=label)
        elif dots.misses is None:
            widths = None if dots.widths is None else dots.widths[own]
            _scatter(axes, x[own], y[own], widths, color=shade, label=label, **_dot_style(len(x)))
        else:
            rows = replace(dots, heights=y).only(line)
            draw_bins(axes, x[own], rows, shade if grouped else INK, label=label)


def _scatter(axes: Axes, x: Array, y: Array, widths: Array | None, **style: Any) -> None:
    """An interval is a bar, and one that is open is a triangle that points that way."""
    if widths is None:
        axes.scatter(x, y, **style)
        return
    for width, marker, name in (
        (0, "o", ""),
        (OPEN_ABOVE, "^", "at least"),
        (OPEN_BELOW, "v", "at most"),
    ):
        if (own := widths == width).any():
            named: Any = style | {"label": style["label"] and (name or style["label"])}
            axes.scatter(x[own], y[own], marker=marker, **named)
    if (own := widths > 0).any():
        ends = y[own] - widths[own] / 2, y[own] + widths[own] / 2
        bars = {"color": style["color"], "alpha": style["alpha"] / 2, "lw": 1}
        axes.vlines(x[own], *ends, label=style["label"] and "intervals", **bars)


def _dot_style(count: int) -> dict[str, Any]:
    return {"s": 16 if count < 300 else 7, "alpha": 0.65 if count < 300 else 0.35, "lw": 0}


def _keep_outliers_off(axes: Axes, dots: Dots, effects: Array) -> None:
    """A few huge working residuals would flatten the term that they are drawn around."""
    if dots.heights is None or dots.misses is not None:
        return
    finite = dots.heights[np.isfinite(dots.heights)]
    if not finite.size or not np.isfinite(effects).any():
        return
    low, high = np.quantile(finite, [0.03, 0.97])
    low, high = min(low, np.nanmin(effects)), max(high, np.nanmax(effects))
    low, high = low - (high - low) / 2, high + (high - low) / 2
    if low < high and (beyond := int(((finite < low) | (finite > high)).sum())):
        bottom, top = axes.get_ylim()
        axes.set_ylim(max(bottom, low), min(top, high))
        axes.plot([], [], " ", label=f"{beyond} off the scale")


def _held(graph: Graph, along: Input) -> Values:
    return {
        axis: float(np.nanmedian(graph.dots.values[axis] if graph.dots else span))
        for axis, span in graph.spans.items()
        if axis != along
    }


def _continuation(record: Record, graph: Graph, along: Input) -> Continuation | None:
    atom = graph.lines[0].atom
    return record.continuation(atom.member) if atom and atom.point == (along,) else None


def _draw_joints(record: Record, graph: Graph, along: Input, x: Array, axes: Axes) -> None:
    if beyond := _continuation(record, graph, along):
        style: Any = {"color": PALETTE[1], "alpha": 0.12, "lw": 0, "zorder": 0}
        for low, high in ((x[0], beyond.lower[0]), (beyond.upper[0], x[-1])):
            if low < high:
                axes.axvspan(low, high, label=f"extrapolated, {beyond.kind}", **style)


def _draw_places(
    record: Record, graph: Graph, values: Values, along: Input, heights: list[Array], axes: Axes
) -> None:
    """A mark on each curve where its shape changes. At an end of the region, none does."""
    x, marks = np.asarray(values[along]), dict[str, list[tuple[float, float]]]()
    for place, parts in open_parts(record.model.constraints).items():
        (low, high), at, side = range_of(parts), record.estimate.places[place], parts[0].side
        shaped = {
            (atom.member, atom.point.index(side.axis))
            for atom in moving([parts[0].form])
            if side and side.axis in atom.point and low < at < high
        }
        for line, y in zip(graph.lines, heights, strict=True):
            for atom, j in (
                (line.atom, j) for m, j in shaped if line.atom and line.atom.member == m
            ):
                given = np.broadcast_to(evaluate(atom.point[j], {**values, **line.held}), len(x))
                for k in np.flatnonzero(np.diff(given < at)):
                    share = k + (at - given[k]) / (given[k + 1] - given[k])
                    found = (float(np.interp(share, np.arange(len(x)), own)) for own in (x, y))
                    marks.setdefault(place.name, []).append((next(found), next(found)))
    for (name, own), marker in zip(marks.items(), cycle("o^sv")):
        style: Any = {"ms": 7, "mfc": "white", "mec": INK, "zorder": 5}
        axes.plot(*np.transpose(own), marker, label=entry(name), **style)


def _draw_regions(record: Record, graph: Graph, x: Array, axes: Axes) -> None:
    """A bar at the foot for each constraint that covers only a part of what is drawn."""
    covered = {name: covers(own, x[:, None]) for name, own in graph.regions(record).items()}
    partly = {name: mask for name, mask in covered.items() if mask.any() and not mask.all()}
    for place, (name, shade) in enumerate(zip(partly, PALETTE[:0:-1], strict=False)):
        y = np.where(partly[name], 0.012 + 0.02 * place, np.nan)
        style: Any = {"lw": 3, "alpha": 0.6, "solid_capstyle": "butt", "color": shade}
        label = entry(f"region of {name}")
        axes.plot(x, y, transform=axes.get_xaxis_transform(), label=label, **style)


def _draw_limits(record: Record, graph: Graph, x: Array, axes: Axes) -> None:
    """Bounds and pins on the very values that are drawn, unless they are far from them."""
    bottom, top = axes.get_ylim()
    for part, at, limit in _limits(record, graph, x):
        if not (np.abs(limit - (top + bottom) / 2) <= 1.5 * (top - bottom)).any():
            continue
        if not part.is_finite:
            axes.plot(at, limit, color=INK, ls="--", lw=1, label="bound", zorder=4)
        elif part.relation == "==":
            axes.plot(at, limit, "D", color=INK, ms=5, label="fixed value", zorder=4)
        else:
            axes.plot(at, limit, "_", color=INK, ms=12, label="bound at a point", zorder=4)


def _limits(record: Record, graph: Graph, x: Array) -> Iterator[tuple[Part, Array, Array]]:
    drawn = {
        (atom.member, atom.order, atom.point[1:])
        for line in graph.lines
        if (atom := line.atom) and atom.point[0] in graph.spans and not line.scale
        if line.form.terms == ((atom, ONE),) and line.form.constant == ZERO
    }
    for part in at_places(record.problem, record.estimate.places).model.parts:
        if len(part.form.terms) != 1 or part.entries or isinstance(part.domain, Rows):
            continue
        ((read, factor),) = part.form.terms
        if not isinstance(read, Evaluation):
            continue
        if (read.member, read.order, read.point[1:]) not in drawn:
            continue
        values: Values = {}
        if isinstance(part.domain, Region) and len(part.domain.axes) == 1:
            ends = np.concatenate([np.ravel(box.corners()) for box in part.domain.boxes])
            points = np.union1d(x, ends)
            inside = part.domain.holds(points[:, None])
            values = {part.domain.axes[0]: np.where(inside, points, np.nan)}
        elif part.domain is not None:
            continue
        with np.errstate(all="ignore"):
            limit = -evaluate(part.form.constant, values) / evaluate(factor, values)
        at, limit = np.broadcast_arrays(np.atleast_1d(evaluate(read.point[0], values)), limit)
        yield part, at, np.where((x[0] <= at) & (at <= x[-1]), limit, np.nan)


def draw_surface(scene: Scene, graph: Graph, line: GraphLine, axes: Axes) -> None:
    (across, up), regions = graph.spans, graph.regions(scene.record)
    corners = [end for patches in regions.values() for p in patches for end in p.corners()]
    wide, tall = (
        extended(span, [corner[j] for corner in corners])
        for j, span in enumerate(graph.spans.values())
    )
    x, y = mesh(scene.record, [line.form], {across: wide, up: tall}, _SURFACE_STEPS)
    z = line.at(scene.record, {across: x.ravel(), up: y.ravel()}).reshape(x.shape)
    name_axes(axes, ": ".join(filter(None, (graph.title, line.label))), across.name, up.name)
    if not np.isfinite(z).any():
        return
    levels = MaxNLocator(12).tick_values(*widened(np.nanmin(z), np.nanmax(z)))
    filled = axes.contourf(x, y, z, levels, cmap="viridis", alpha=0.85)
    key = axes.figure.colorbar(filled, ax=axes, label=canvas.text(graph.quantity, 40))
    canvas.show_dates(key.ax, "none", graph.quantity_calendar)
    if dots := graph.dots:
        own = dots.of(line)
        style: Any = {"s": 20 if own.sum() < 300 else 6, "edgecolors": "white", "lw": 0.5}
        if dots.heights is None:
            style |= {"color": INK, "label": dots.label}
        else:
            style |= {"c": dots.heights[own], "norm": Normalize(levels[0], levels[-1])}
            style |= {"cmap": "viridis", "label": f"{dots.label}, on the same scale"}
        axes.scatter(dots.values[across][own], dots.values[up][own], zorder=3, **style)
    alike: dict[tuple[Patch, ...], list[str]] = {}
    for name, own_patches in regions.items():
        alike.setdefault(tuple(own_patches), []).append(name)
    for place, (patches, names) in enumerate(alike.items()):
        label = f"region of {', '.join(names)}"
        canvas.outline(axes, partial(covers, patches), wide, tall, label, place)
    canvas.frame(axes, wide, tall, [graph.calendar(scene.record, own) for own in graph.spans])


def draw_levels(scene: Scene, graph: Graph, axes: Axes) -> None:
    lines = sorted(graph.lines, key=partial(_written_place, scene.record))
    places, effects = np.arange(len(lines)), _effects(lines, scene.record)
    if (dots := graph.dots) and dots.heights is not None and dots.misses is not None:
        x = np.full(len(dots.heights), np.nan)
        for place, line in enumerate(lines):
            x[dots.of(line)] = place
        draw_bins(axes, x, dots, INK, True, dots.label)
    elif dots and dots.heights is not None:
        x = np.random.default_rng(0).uniform(-0.22, 0.22, len(dots.heights))
        for place, line in enumerate(lines):
            own, style = dots.of(line), _dot_style(len(x))
            axes.scatter(place + x[own], dots.heights[own], color=GREY, label=dots.label, **style)
    if scene.band:
        low, high = np.hstack([line.bounds(scene.band, {}) for line in lines])
        label = f"{100 * scene.band.request.level:g}% interval"
        axes.bar(places, high - low, 0.6, low, color=PALETTE[0], alpha=0.25, label=label)
        axes.use_sticky_edges = False
    axes.hlines(effects, places - 0.3, places + 0.3, color=PALETTE[0], lw=2.5, label="fit")
    if dots:
        _keep_outliers_off(axes, dots, effects)
    columns = [column for column in lines[0].held if isinstance(column, Column)]
    names = [", ".join(level_name(c, int(line.held[c])) for c in columns) for line in lines]
    are_distinct = len({*names}) == len(names)
    canvas.name_ticks(axes, names if are_distinct else [line.label for line in lines])
    name_axes(axes, graph.title, ", ".join(column.name for column in columns), graph.quantity)
    canvas.show_dates(axes, "none", graph.quantity_calendar)


def draw_agreement(group: OutputGroup, sample: Sample, axes: Axes) -> None:
    observed, fitted = group.observed_and_fitted(sample)
    style = {"color": GREY, "label": "data", **_dot_style(sample.count)}
    _scatter(axes, fitted, observed, group.widths(sample), **style)
    ends = [np.nanmin(fitted), np.nanmax(fitted)]
    axes.plot(ends, ends, color=PALETTE[0], lw=1.5, label="observed = fitted")
    which = f" ({group.middle.label})" * (len(group.outputs) > 1)
    name = group.name
    name_axes(axes, "observed against fitted", f"fitted {name}{which}", f"observed {name}")
    canvas.show_dates(axes, group.calendar, group.calendar)


def draw_variables(record: Record, title: str, ranges: Sequence[VariableRange], axes: Axes) -> None:
    places = np.arange(len(ranges))
    values = [record.estimate.variables[declared.variable] for declared in ranges]
    axes.vlines(places, 0, values, color=PALETTE[0], lw=1, alpha=0.5)
    axes.plot(places, values, "o", color=PALETTE[0], label="value", zorder=3)
    axes.axhline(0, color=GREY, lw=0.6)
    reach = 3 * max(*map(abs, values), 1.0)
    for place, declared in enumerate(ranges):
        for end in filter(None, (declared.lower, declared.upper)):
            if abs(bound := number(end)) <= reach:
                ends = [place - 0.3, place + 0.3]
                axes.plot(ends, [bound, bound], color=INK, ls="--", lw=1, label="bound")
    canvas.name_ticks(axes, [str(declared.variable) for declared in ranges])
    name_axes(axes, title, "", "value")


def draw_plane(scene: Scene, states: Sequence[Graph], axes: Axes) -> None:
    ((time, span),) = states[0].spans.items()
    x, y = (state.lines[0].at(scene.record, {time: np.linspace(*span, 401)}) for state in states)
    across, up = (state.quantity for state in states)
    axes.plot(x, y, color=PALETTE[0], lw=1.8)
    axes.plot(x[::40], y[::40], ".", color=PALETTE[0], label="equal steps of time")
    axes.plot(x[0], y[0], "o", color=INK, label="start")
    axes.plot(x[-1], y[-1], "s", color=INK, mfc="none", ms=9, label="end")
    name_axes(axes, f"the path of ({across}, {up})", across, up)


def _effects(lines: Sequence[GraphLine], record: Record) -> Array:
    return np.concatenate([line.at(record, {}) for line in lines])


def _written_place(record: Record, line: GraphLine) -> int:
    """An ordered factor's variables are declared in its order, which need not be the column's."""
    own = {atom for atom, factor in line.form.terms if evaluate(factor, line.held)}
    return next((j for j, v in enumerate(record.model.variables) if v.variable in own), 0)
