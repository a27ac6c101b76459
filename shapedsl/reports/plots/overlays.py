"""Several fits of one model in the same panels."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from shapedsl.model.certificate import Check
from shapedsl.reports.plots import canvas
from shapedsl.reports.plots.curves import draw_dots, set_up_axis
from shapedsl.reports.plots.dates import with_dates
from shapedsl.reports.plots.graphs import Graph
from shapedsl.reports.plots.scenes import Scene
from shapedsl.reports.plots.slacks import draw_map, mark_violations, witness_on
from shapedsl.reports.plots.statements import responses
from shapedsl.reports.plots.stretches import Stretch, stretches
from shapedsl.reports.plots.unknowns import function_graphs, signal_graphs

# Fits often all but coincide, so the earlier ones are wider and the later ones broken.
_STROKES: tuple[Any, ...] = ((2.6, "-"), (2.2, "-"), (1.9, "-"), (1.6, "-."), (1.6, "--"))


def overlay_panels(scenes: Mapping[str, Scene]) -> Iterator[canvas.Panel]:
    if scenes:
        first = next(iter(scenes.values()))
        yield from with_dates(first.record, _panels(scenes, first))


def _panels(scenes: Mapping[str, Scene], first: Scene) -> Iterator[canvas.Panel]:
    graphs = [*function_graphs(first.record), *signal_graphs(first.record)]
    for response in responses(first):
        whole = response.whole()
        graphs += [whole] if whole else response.terms()
    for graph in graphs:
        if len(graph.spans) == 1:
            yield partial(_draw_curves, scenes, graph)
    for constraint in first.record.model.constraints:
        for stretch in stretches(constraint):
            if len(stretch.free) == 1:
                yield partial(_draw_slacks, scenes, stretch)
            else:
                yield from (partial(_draw_map, *pair, stretch) for pair in scenes.items())


def _styled(scenes: Mapping[str, Scene]) -> Iterator[tuple[Scene, dict[str, Any]]]:
    for (name, scene), shade, (width, dashes) in zip(
        scenes.items(), canvas.PALETTE[4::-1], _STROKES, strict=False
    ):
        yield scene, {"color": shade, "lw": width, "ls": dashes, "label": canvas.entry(name)}


def _draw_curves(scenes: Mapping[str, Scene], graph: Graph, axes: Axes) -> None:
    """Of a family, only the middle member: all of them for every fit could not be told apart."""
    (along,), record = graph.spans, next(iter(scenes.values())).record
    x, line = set_up_axis(record, graph, along, axes), graph.lines[len(graph.lines) // 2]
    if graph.dots:
        draw_dots(record, replace(graph, lines=[line]), along, axes)
    for scene, style in _styled(scenes):
        axes.plot(x, line.at(scene.record, {along: x}), **style)
    title = ": ".join(filter(None, (graph.title, line.label)))
    canvas.name_axes(axes, title, along.name, graph.quantity)


def _draw_slacks(scenes: Mapping[str, Scene], stretch: Stretch, axes: Axes) -> None:
    (j,), constraint = stretch.free, stretch.constraint
    witnesses = (witness_on(_check(scene, stretch), stretch) for scene in scenes.values())
    points = stretch.line([witness[j] for witness in witnesses if witness is not None])
    axes.axhline(0, color=canvas.INK, lw=0.8)
    found = []
    for scene, style in _styled(scenes):
        least = np.min(stretch.slacks(scene.record, points), axis=0)
        axes.plot(points[:, j], least, marker="o" * stretch.region.is_finite, **style)
        found.append((least, _check(scene, stretch).tolerance))
    for least, tolerance in found:
        mark_violations(axes, points[:, j], least, tolerance)
    quantity = stretch.quantity + f", least of {len(stretch.parts)} parts" * (
        len(stretch.parts) > 1
    )
    across = stretch.labels(next(iter(scenes.values())).record)[j]
    canvas.name_axes(axes, f"{constraint.name}: {constraint.text}", across, quantity)


def _draw_map(name: str, scene: Scene, stretch: Stretch, axes: Axes) -> None:
    check = _check(scene, stretch)
    draw_map(scene, replace(check, source=f"{check.source} ({name})"), stretch, axes)


def _check(scene: Scene, stretch: Stretch) -> Check:
    return next(c for c in scene.certificate.checks if c.name == stretch.constraint.name)
