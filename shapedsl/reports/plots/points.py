"""Panels of separate points: a factor's levels, variables, and fitted against observed values."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from shapedsl.model.checked import VariableRange
from shapedsl.model.formulas import Array, Column, evaluate, number
from shapedsl.records.record import Record
from shapedsl.reports.plots.canvas import GREY, INK, PALETTE, name_axes, name_ticks
from shapedsl.reports.plots.curves import dot_style, keep_outliers_off
from shapedsl.reports.plots.graphs import Graph, Line, level_name
from shapedsl.reports.plots.scenes import Sample, Scene
from shapedsl.reports.plots.statements import Response


def draw_levels(scene: Scene, graph: Graph, axes: Axes) -> None:
    lines = sorted(graph.lines, key=partial(_written_place, scene.record))
    places, effects = np.arange(len(lines)), _effects(lines, scene.record)
    if (dots := graph.dots) and dots.heights is not None:
        x = np.random.default_rng(0).uniform(-0.22, 0.22, len(dots.heights))
        for place, line in enumerate(lines):
            own = dots.of(line)
            style = dot_style(len(x))
            axes.scatter(place + x[own], dots.heights[own], color=GREY, label=dots.label, **style)
    if scene.band:
        low, high = scene.band.around(partial(_effects, lines))
        label = f"{100 * scene.band.level:g}% interval"
        axes.bar(places, high - low, 0.6, low, color=PALETTE[0], alpha=0.25, label=label)
        axes.use_sticky_edges = False
    axes.hlines(effects, places - 0.3, places + 0.3, color=PALETTE[0], lw=2.5, label="fit")
    if dots and dots.heights is not None:
        keep_outliers_off(axes, dots.heights, effects)
    columns = [column for column in lines[0].held if isinstance(column, Column)]
    names = [", ".join(level_name(c, int(line.held[c])) for c in columns) for line in lines]
    name_ticks(axes, names if len({*names}) == len(names) else [line.label for line in lines])
    name_axes(axes, graph.title, ", ".join(column.name for column in columns), graph.quantity)


def draw_agreement(response: Response, sample: Sample, axes: Axes) -> None:
    observed, fitted = response.observed_and_fitted(sample)
    axes.scatter(fitted, observed, color=GREY, label="data", **dot_style(sample.count))
    ends = [np.nanmin(fitted), np.nanmax(fitted)]
    axes.plot(ends, ends, color=PALETTE[0], lw=1.5, label="observed = fitted")
    which = f" ({response.middle.label})" * (len(response.outputs) > 1)
    name = response.name
    name_axes(axes, "observed against fitted", f"fitted {name}{which}", f"observed {name}")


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
    name_ticks(axes, [str(declared.variable) for declared in ranges])
    name_axes(axes, title, "", "value")


def _effects(lines: Sequence[Line], record: Record) -> Array:
    return np.concatenate([line.at(record, {}) for line in lines])


def _written_place(record: Record, line: Line) -> int:
    """An ordered factor's variables are declared in its order, which need not be the column's."""
    own = {atom for atom, factor in line.form.terms if evaluate(factor, line.held)}
    return next((j for j, v in enumerate(record.model.variables) if v.variable in own), 0)
