"""Panels laid out in one figure, and the look that they share."""

import itertools
import math
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, get_epoch
from matplotlib.figure import Figure
from matplotlib.ticker import AutoLocator, FuncFormatter, NullFormatter

from shapedsl.diagnostics import printable
from shapedsl.diagnostics.layout import figure
from shapedsl.model.dates import FIRST_DAY, LAST_DAY, Calendar, coordinate_text
from shapedsl.model.formulas import Array
from shapedsl.records.coverage import Mask
from shapedsl.reports.plots.files import rendered, styled
from shapedsl.reports.plots.graphs import Ends, widened
from shapedsl.reports.plots.standing import VERDICT_COLOURS

Panel: TypeAlias = Callable[[Axes], None]

# Red is kept for violations. The others can be told apart by colour-blind readers.
GREEN, RED, AMBER = (VERDICT_COLOURS[verdict] for verdict in ("proved", "violated", "unknown"))
GREY, INK = "#808080", "#202020"
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#6a3d9a", "#8c6d31", "#404040")
# The ids of axes that keep their top free for the legend.
_MAP, CROWDED = "map", "crowded"

MOST_PANELS = 24
_MOST_IN_LEGEND, _MOST_TICKS, _MOST_SLANTED = 12, 30, 14
_PANEL_WIDTH, _PANEL_HEIGHT = 4.7, 3.5
_OUTLINE_STEPS = 400
# An axis is stretched if most of its values lie in this share of it.
_CROWDED, _TICKS, _STRETCHED = 0.25, 6, " (stretched)"
_DASHES = ("solid", "dashed", "dotted", "dashdot")
_STYLE: Any = {
    # A `$` in a column's name is a dollar sign.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.limits": (-4, 7),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.fontsize": 8,
    "legend.framealpha": 0.85,
    "legend.edgecolor": "none",
}


class Picture(Figure):
    """A figure that a notebook shows even though pyplot knows nothing of it."""

    def _repr_png_(self) -> bytes:
        return rendered(self, "png")


def compose(title: str, colour: str, panels: Sequence[Panel], notes: Sequence[str] = ()) -> Figure:
    if (more := len(panels) - MOST_PANELS) > 0:
        panels, notes = panels[:MOST_PANELS], [*notes, left_out(more)]
    columns = 2 if len(panels) == 4 else max(1, min(3, len(panels)))
    rows, zoom = max(1, math.ceil(len(panels) / columns)), 1.4 if columns == 1 else 1.0
    width = _PANEL_WIDTH * columns * zoom
    with styled(_STYLE):
        picture = Picture((width, _PANEL_HEIGHT * rows * zoom + 0.5), layout="constrained")
        picture.suptitle(text(title, int(9 * width), 3), color=colour, size=12, weight="bold")
        for place, draw in enumerate(panels, 1):
            axes = picture.add_subplot(rows, columns, place)
            draw(axes)
            _finish(axes)
        if rows > 1 and len(panels) % columns == 1 and not (last := picture.axes[-1]).axison:
            _shrink_last_row(picture, last, rows)
        if notes:
            picture.supxlabel(text(" ".join(notes), int(14 * width), 4), size=8.5, color="#555555")
    return picture


def left_out(count: int) -> str:
    more = "1 more panel is" if count == 1 else f"{count} more panels are"
    return f"{more} left out. Choose terms with `plot --term`, or as `terms`."


def alone(draw: Panel) -> Figure:
    """One panel, for a page that lays them out itself."""
    with styled(_STYLE):
        picture = Picture((_PANEL_WIDTH, _PANEL_HEIGHT), layout="constrained")
        draw(axes := picture.add_subplot())
        _finish(axes)
    return picture


def text(words: str, width: int = 52, lines: int = 2) -> str:
    """Users' words, wrapped to fit, and without what XML cannot hold."""
    plain = printable(" ".join(words.split())).translate({0xFFFE: 0xFFFD, 0xFFFF: 0xFFFD})
    if len(plain) > width * lines:
        plain = plain[: width * lines - 1] + "…"
    return "\n".join(textwrap.wrap(plain, width))


def entry(words: str) -> str:
    """A legend's entry. Matplotlib would hide one that starts with an underscore."""
    return " " * words.startswith("_") + text(words, 40, 1)


def name_axes(axes: Axes, title: str, across: str, up: str, colour: str = INK) -> None:
    axes.set_title(text(title), color=colour)
    axes.set_xlabel(text(across))
    axes.set_ylabel(text(up, 40))


def name_ticks(axes: Axes, names: Sequence[str], which: str = "x") -> None:
    """Names at 0, 1, 2 and so on."""
    places = range(0, len(names), math.ceil(len(names) / _MOST_TICKS))
    shown = [text(names[place], 18, 1) for place in places]
    if which == "y":
        size = 6.5 if len(shown) > _MOST_SLANTED else 8
        axes.set_yticks(places, [text(name, 12, 1) for name in shown], size=size)
        return
    is_crowded = len(shown) * max(map(len, shown)) > 40
    slant: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    if is_crowded and len(shown) > _MOST_SLANTED:
        slant = {"rotation": 90, "size": 7.5}
    axes.set_xticks(places, shown, **slant)
    axes.set_xlim(-0.6, len(names) - 0.4)


def stretch(
    axes: Axes, which: str, sample: Array, reach: Sequence[float] = (), steps: int = 201
) -> tuple[Array, str]:
    """Even steps along an axis, which is stretched where the values crowd; and words for that."""
    known = sample[np.isfinite(sample)]
    low, high = widened(min(reach or known, default=0), max(reach or known, default=1))
    # Ties count once, as a heap of zeros needs no room.
    first, middle, last = np.quantile(np.unique([*known, low, high]), [0.15, 0.5, 0.85])
    if len(known) < _TICKS or not 0 < last - first < _CROWDED * (high - low):
        return np.linspace(low, high, steps), ""
    width = min(middle - first, last - middle)
    scale = (lambda x: np.arcsinh((x - middle) / width), lambda u: middle + width * np.sinh(u))
    getattr(axes, f"set_{which}scale")("function", functions=scale)
    even = scale[1](np.linspace(scale[0](low), scale[0](high), steps))
    even[[0, -1]] = low, high
    places = np.linspace(0, steps - 1, 2 * _TICKS + 1).round().astype(int)
    # Each tick is the roundest number in the middle of its own stretch of the axis.
    ticks = [
        _roundest(*even[[start + (start > 0) * (stop - start) // 3, stop - (stop - start) // 3]])
        for start, stop in itertools.pairwise(places[::2])
    ]
    names = [figure(tick, 15) for tick in ticks]
    slant = {"rotation": 30} if which == "x" and max(map(len, names)) > 4 else {}
    getattr(axes, f"set_{which}ticks")(ticks, names, **slant)
    return even, _STRETCHED


def _roundest(low: float, high: float) -> float:
    powers = 10.0 ** (np.floor(np.log10(high - low)) + np.arange(2, -2, -1))
    steps = np.outer(powers, [5, 2, 1]).ravel()
    return float(next(x for x in np.ceil(low / steps) * steps if x <= high))


def strokes(axes: Axes, segments: Array, shade: Any) -> None:
    """Thin lines that have no say in the limits of the axes."""
    axes.add_collection(LineCollection([*segments], colors=[shade], lw=0.8), autolim=False)
    axes.autoscale_view()


def plain_numbers(axis: Axis) -> None:
    """For a logarithmic axis, whose own labels are mathtext."""
    axis.set_major_formatter(FuncFormatter(lambda value, _: figure(value)))
    axis.set_minor_formatter(NullFormatter())


def colours(count: int, ordered: bool = False) -> list[Any]:
    if count == 1 or (count <= len(PALETTE) and not ordered):
        return [*PALETTE[:count]]
    return [tuple(shade) for shade in colormaps["viridis"](np.linspace(0, 0.85, count))]


def outline(
    axes: Axes, holds: Callable[[Array], Mask], across: Ends, up: Ends, label: str, place: int = 0
) -> None:
    """The edge of a region, whatever its cuts and pieces."""
    x, y = np.meshgrid(*(np.linspace(*_padded(own, 0.01), _OUTLINE_STEPS) for own in (across, up)))
    inside = holds(np.column_stack([x.ravel(), y.ravel()])).reshape(x.shape)
    if inside.any() and not inside.all():
        dashes = _DASHES[place % len(_DASHES)]
        axes.contour(x, y, inside, [0.5], colors=INK, linewidths=1.3, linestyles=dashes)
        axes.plot([], [], color=INK, lw=1.3, ls=dashes, label=entry(label))


def frame(axes: Axes, across: Ends, up: Ends, calendars: Sequence[Calendar]) -> None:
    """Leaves room above for the legend, which would hide a part of the map."""
    axes.set_xlim(*_padded(across, 0.03))
    low, high = _padded(up, 0.03)
    count = len({*axes.get_legend_handles_labels()[1]})
    axes.set_ylim(low, high + (high - low) * (0.04 + 0.075 * count) * bool(count))
    show_dates(axes, *calendars)
    axes.set_yticks([tick for tick in axes.get_yticks() if low <= tick <= high])
    axes.spines["left"].set_bounds(low, high)
    axes.set_gid(_MAP)


def _padded(span: Ends, share: float) -> Ends:
    room = share * (span[1] - span[0])
    return span[0] - room, span[1] + room


def _shrink_last_row(picture: Figure, words: Axes, rows: int) -> None:
    """A few lines of text need less height than a plot."""
    share, grid = min(1.0, 0.1 + 0.07 * len(words.texts)), words.get_gridspec()
    assert grid is not None
    grid.set_height_ratios([1.0] * (rows - 1) + [share])
    picture.set_figheight(picture.get_figheight() - _PANEL_HEIGHT * (1 - share))


def _finish(axes: Axes) -> None:
    _add_legend(axes)
    # Matplotlib allows each label the room of a few digits, so long numbers would overlap.
    is_long = not 0.02 <= max(map(abs, axes.get_xlim())) < 1e5
    if is_long and isinstance(axes.xaxis.get_major_locator(), AutoLocator):
        axes.locator_params("x", nbins=4)


def _add_legend(axes: Axes) -> None:
    handles, labels = axes.get_legend_handles_labels()
    entries = dict(zip(labels, handles, strict=True))
    if len(entries) > _MOST_IN_LEGEND:
        # The first and the last show the range of colours, and the marks come last.
        kept = [*entries][:3] + [*entries][-4:]
        title, entries = f"7 of {len(entries)}", {label: entries[label] for label in kept}
        axes.legend(entries.values(), entries.keys(), title=title, loc="best")
    elif axes.get_gid() == CROWDED and max(map(len, entries), default=99) <= 24:
        axes.legend(entries.values(), entries.keys(), loc="upper center", ncols=2)
    elif entries:
        place: Any = "upper left" if axes.get_gid() == _MAP else "best"
        axes.legend(entries.values(), entries.keys(), loc=place, ncols=1 + (len(entries) > 7))


def show_dates(axes: Axes, across: Calendar, up: Calendar = "none") -> None:
    """Put dates on each finished axis that counts days."""
    for axis, calendar in ((axes.xaxis, across), (axes.yaxis, up)):
        low, high = axis.get_view_interval()
        if calendar == "none" or not FIRST_DAY < low < high < LAST_DAY:
            continue
        is_same_epoch = np.datetime64(get_epoch()) == np.datetime64("1970-01-01")  # type: ignore[no-untyped-call]
        if axis.get_scale() == "linear" and is_same_epoch:
            # Among days, a short axis would get ticks at hours that no row has.
            least = 2 if calendar == "days" and high - low < 4 else 3
            locator = AutoDateLocator(tz="UTC", minticks=least, maxticks=7)  # type: ignore[no-untyped-call]
            axis.set_major_locator(locator)
            axis.set_major_formatter(ConciseDateFormatter(locator, tz="UTC"))  # type: ignore[no-untyped-call]
        else:
            # A stretched axis keeps its own ticks, since even ones would crowd.
            ticks = [tick for tick in axis.get_majorticklocs() if low <= tick <= high]
            slant: Any = {"rotation": 30, "ha": "right"} if axis is axes.xaxis else {}
            names = [coordinate_text(x, "times" if x % 1 else "days") for x in ticks]
            axis.set_ticks(ticks, names, **slant)
