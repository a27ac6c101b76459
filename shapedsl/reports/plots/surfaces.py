"""Drawing a graph of two inputs, as contours."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator

from shapedsl.model.formulas import Array
from shapedsl.records.coverage import Mask
from shapedsl.reports.plots.canvas import INK, MAP, entry, name_axes, text
from shapedsl.reports.plots.graphs import Graph, Line, widened
from shapedsl.reports.plots.scenes import Scene

Span = tuple[float, float]

_STEPS, _OUTLINE_STEPS = 61, 400
_DASHES = ("solid", "dashed", "dotted", "dashdot")


def draw_surface(scene: Scene, graph: Graph, line: Line, axes: Axes) -> None:
    (across, up), regions = graph.spans, graph.regions(scene.record)
    spans = [*graph.spans.values()]
    corners = [end for patches in regions.values() for p in patches for end in p.corners()]
    for j, (low, high) in enumerate(spans):
        ends, width = [low, high, *(corner[j] for corner in corners)], high - low
        spans[j] = max(min(ends), low - width), min(max(ends), high + width)
    x, y = mesh(spans[0], spans[1], _STEPS)
    z = line.at(scene.record, {across: x.ravel(), up: y.ravel()}).reshape(x.shape)
    name_axes(axes, ": ".join(filter(None, (graph.title, line.label))), across.name, up.name)
    if not np.isfinite(z).any():
        return
    levels = MaxNLocator(12).tick_values(*widened(np.nanmin(z), np.nanmax(z)))
    filled = axes.contourf(x, y, z, levels, cmap="viridis", alpha=0.85)
    axes.figure.colorbar(filled, ax=axes, label=text(graph.quantity, 40))
    if dots := graph.dots:
        own = dots.of(line)
        style: Any = {"s": 20 if own.sum() < 300 else 6, "edgecolors": "white", "lw": 0.5}
        if dots.heights is None:
            style |= {"color": INK, "label": dots.label}
        else:
            style |= {"c": dots.heights[own], "norm": Normalize(levels[0], levels[-1])}
            style |= {"cmap": "viridis", "label": f"{dots.label}, on the same scale"}
        axes.scatter(dots.values[across][own], dots.values[up][own], zorder=3, **style)
    alike: dict[object, list[str]] = {}
    for name, patches in regions.items():
        alike.setdefault(tuple(patches), []).append(name)
    for place, names in enumerate(alike.values()):
        patches = regions[names[0]]

        def holds(points: Array, patches: Any = patches) -> Mask:
            return np.asarray(np.logical_or.reduce([patch.holds(points) for patch in patches]))

        outline(axes, holds, spans[0], spans[1], f"region of {', '.join(names)}", place)
    frame(axes, spans[0], spans[1])


def mesh(across: Span, up: Span, steps: int) -> tuple[Array, Array]:
    x, y = np.meshgrid(np.linspace(*across, steps), np.linspace(*up, steps))
    return x, y


def outline(
    axes: Axes, holds: Callable[[Array], Mask], across: Span, up: Span, label: str, place: int = 0
) -> None:
    """The edge of a region, whatever its cuts and pieces."""
    x, y = mesh(_padded(across, 0.01), _padded(up, 0.01), _OUTLINE_STEPS)
    inside = holds(np.column_stack([x.ravel(), y.ravel()])).reshape(x.shape)
    if inside.any() and not inside.all():
        dashes = _DASHES[place % len(_DASHES)]
        axes.contour(x, y, inside, [0.5], colors=INK, linewidths=1.3, linestyles=dashes)
        axes.plot([], [], color=INK, lw=1.3, ls=dashes, label=entry(label))


def frame(axes: Axes, across: Span, up: Span) -> None:
    """Leaves room above for the legend, which would hide a part of the map."""
    axes.set_xlim(*_padded(across, 0.03))
    low, high = _padded(up, 0.03)
    count = len({*axes.get_legend_handles_labels()[1]})
    axes.set_ylim(low, high + (high - low) * (0.04 + 0.075 * count) * bool(count))
    axes.set_yticks([tick for tick in axes.get_yticks() if low <= tick <= high])
    axes.spines["left"].set_bounds(low, high)
    axes.set_gid(MAP)


def _padded(span: Span, share: float) -> Span:
    room = share * (span[1] - span[0])
    return span[0] - room, span[1] + room
