"""Drawing each constraint's slack, with where it binds and where it fails."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy.ndimage import minimum_filter

from shapedsl.diagnostics.layout import figure
from shapedsl.model.certificate import Check
from shapedsl.model.checked import Part
from shapedsl.model.formulas import Array, Values
from shapedsl.model.outcome import Contact
from shapedsl.records.coverage import Mask
from shapedsl.reports.plots import canvas, surfaces
from shapedsl.reports.plots.canvas import GREY, INK, RED, Panel, entry, name_axes
from shapedsl.reports.plots.scenes import MOST_DOTS, Scene
from shapedsl.reports.plots.standing import VERDICT_COLOURS, verdict_word
from shapedsl.reports.plots.stretches import Stretch, parts_on_rows, slack_of, stretches

_MAP_STEPS, _PROBES, _MOST_MAPS, _LISTED = 71, 2000, 3, 7
_ALL_BUT = 0.003
_BINDS: Any = {"marker": "o", "ms": 6, "mfc": "white", "mec": INK, "label": "binds", "zorder": 5}
_WORST: Any = {"marker": "X", "ms": 10, "color": RED, "mec": "white", "ls": "", "zorder": 6}


def slack_panels(scene: Scene) -> Iterator[Panel]:
    checks = {check.name: check for check in scene.certificate.checks}
    listed = dict(checks)
    for constraint in scene.record.model.constraints:
        check, drawn = checks[constraint.name], set()
        for stretch in stretches(constraint):
            drawn |= {*stretch.parts}
            if len(stretch.free) == 1:
                yield partial(_draw_line, scene, check, stretch)
            elif len(stretch.parts) > _MOST_MAPS:
                yield partial(draw_map, scene, check, stretch)
            else:
                for part in stretch.parts:
                    yield partial(draw_map, scene, check, replace(stretch, parts=[part]))
        for table, parts in parts_on_rows(constraint).items():
            drawn |= {*parts}
            yield partial(_draw_rows, scene, check, table, parts)
        if drawn >= {*constraint.parts}:
            del listed[constraint.name]
    # What is not proved comes first, so that a long list cannot hide it.
    if rest := sorted(listed.values(), key=lambda check: check.verdict == "proved"):
        yield partial(_draw_list, rest)


def mark_violations(axes: Axes, x: Array, y: Array, tolerance: float) -> None:
    """Also along the zero line, since a violation may be too shallow to see."""
    if (fails := y < -tolerance).any():
        axes.fill_between(x, y, 0, where=[*fails], color=RED, alpha=0.15, lw=0)
        axes.plot(x[fails], 0 * x[fails], "s", color=RED, ms=3, label="violated", zorder=4)


def witness_on(check: Check, stretch: Stretch) -> Array | None:
    """The point at which the verifier found a violation, if it belongs to the stretch."""
    where, labels = check.witness or {}, {part.label for part in stretch.parts}
    if check.verdict != "violated" or check.part not in labels or {*stretch.names} - {*where}:
        return None
    point = np.array([where[name] for name in stretch.names])
    return point if stretch.region.holds(point[None])[0] else None


def _draw_line(scene: Scene, check: Check, stretch: Stretch, axes: Axes) -> None:
    (j,), witness = stretch.free, witness_on(check, stretch)
    name, is_finite = stretch.names[j], stretch.region.is_finite
    points = stretch.line([] if witness is None else [witness[j]])
    x, slacks = points[:, j], stretch.slacks(scene.record, points)
    axes.axhline(0, color=INK, lw=0.8)
    if not is_finite:
        inside, transform = [*stretch.region.holds(points)], axes.get_xaxis_transform()
        style: Any = {"color": GREY, "alpha": 0.1, "lw": 0, "label": "region"}
        axes.fill_between(x, 0, 1, where=inside, transform=transform, **style)
    for part, y, shade in zip(stretch.parts, slacks, canvas.colours(len(slacks)), strict=True):
        axes.plot(x, y, "o" if is_finite else "-", color=shade, lw=1.5, label=entry(part.label))
    for y in slacks:
        mark_violations(axes, x, y, check.tolerance)
    for contact in _contacts(scene, check, stretch.parts):
        if name in contact.where and _touches(contact, stretch):
            axes.plot(contact.where[name], [0, 0], color=INK, lw=2.5, **_BINDS)
    if witness is not None:
        worst = np.nanmin(stretch.slacks(scene.record, witness[None]))
        axes.plot(witness[j], worst, label=f"fails by {figure(-worst, 3)}", **_WORST)
    if len(slacks) > 2:
        # So long a legend would hide some of the curves.
        bottom, top = axes.get_ylim()
        axes.set_ylim(bottom, top + 0.4 * (top - bottom))
        axes.set_gid(canvas.CROWDED)
    labels = stretch.labels(scene.record)
    _name(axes, check, labels[j] + _fixed(labels, stretch.corners[0], [j]), stretch.quantity)


def draw_map(scene: Scene, check: Check, stretch: Stretch, axes: Axes) -> None:
    """With more than two free axes, the plane of the first two through the least slack found."""
    (lower, upper), (i, j) = stretch.corners, stretch.free[:2]
    witness, names = witness_on(check, stretch), stretch.names
    base = _least_point(scene, stretch) if witness is None else witness

    def lifted(plane: Array) -> Array:
        points = np.tile(base, (len(plane), 1))
        points[:, [i, j]] = plane
        return points

    def holds(plane: Array) -> Mask:
        return stretch.region.holds(lifted(plane))

    across, up = (lower[i], upper[i]), (lower[j], upper[j])
    x, y = surfaces.mesh(across, up, _MAP_STEPS)
    slacks = stretch.slacks(scene.record, lifted(np.column_stack([x.ravel(), y.ravel()])))
    z = slacks.min(axis=0).reshape(x.shape)
    if np.isfinite(z).any():
        levels = MaxNLocator(8).tick_values(0, max(np.nanmax(z), check.tolerance) or 1.0)
        filled = axes.contourf(x, y, np.maximum(z, 0), levels, cmap="Blues")
        label = stretch.parts[0].label if len(slacks) == 1 else f"{len(slacks)} parts, the least"
        axes.figure.colorbar(filled, ax=axes, label=canvas.text(f"{stretch.quantity}: {label}", 40))
        if (least := np.nanmin(z)) < -check.tolerance:
            axes.contourf(x, y, z, [2 * least, -check.tolerance], colors=[RED], alpha=0.55)
            axes.plot([], [], "s", color=RED, alpha=0.55, label="violated")
    surfaces.outline(axes, holds, across, up, "")
    for contact in _contacts(scene, check, stretch.parts):
        if {names[i], names[j]} <= contact.where.keys() and _touches(contact, stretch):
            found = _lowest(x, y, z, contact.where[names[i]], contact.where[names[j]])
            axes.plot(x[found], y[found], ls="", **_BINDS)
    if witness is not None:
        worst = np.nanmin(stretch.slacks(scene.record, witness[None]))
        axes.plot(witness[i], witness[j], label=f"fails by {figure(-worst, 3)}", **_WORST)
    labels = stretch.labels(scene.record)
    _name(axes, check, labels[i] + _fixed(labels, base, [i, j]), labels[j])
    surfaces.frame(axes, across, up)


def _lowest(x: Array, y: Array, z: Array, across: surfaces.Span, up: surfaces.Span) -> Mask:
    """A contact is only a box. These are the dips in it at which the slack all but vanishes."""
    within = np.isfinite(z)
    for along, (low, high) in ((x, across), (y, up)):
        step = np.ptp(along) / (_MAP_STEPS - 1)
        within &= (low - step <= along) & (along <= high + step)
    if not within.any():
        return np.asarray(within)
    near = np.where(within, z, np.inf)
    is_dip = near == minimum_filter(near, 5, mode="nearest")
    return np.asarray(is_dip & (near <= near.min() + _ALL_BUT * np.nanmax(np.abs(z))))


def _least_point(scene: Scene, stretch: Stretch) -> Array:
    lower, upper = stretch.corners
    if len(stretch.free) == 2:
        return lower
    # Drawn a little wide and clipped, so that faces and corners are tried too.
    shares = np.random.default_rng(0).uniform(-0.15, 1.15, (_PROBES, len(lower)))
    points = np.clip(lower + shares * (upper - lower), lower, upper)
    least = stretch.slacks(scene.record, points).min(axis=0)
    return np.asarray(points[np.nanargmin(least)] if np.isfinite(least).any() else points[0])


def _draw_rows(scene: Scene, check: Check, table: str, parts: Sequence[Part], axes: Axes) -> None:
    facts = scene.record.facts
    rows = facts.row_numbers[table]
    values: Values = {column: x for column, x in facts.columns.items() if column.table == table}
    axes.axhline(0, color=INK, lw=0.8)
    for part, shade in zip(parts, canvas.colours(len(parts)), strict=True):
        y = slack_of(part, scene.record, values, len(rows))
        # Thinning keeps the least slacks, which are the ones that matter.
        spread = np.arange(0, len(y), 1 + len(y) // MOST_DOTS)
        kept = np.union1d(spread, np.argsort(y)[: MOST_DOTS // 10])
        axes.plot(rows[kept], y[kept], ".", color=shade, ms=4, label=entry(part.label))
        if (fails := kept[y[kept] < -check.tolerance]).size:
            axes.plot(rows[fails], y[fails], "x", color=RED, ms=5, label="violated")
    for contact in _contacts(scene, check, parts):
        if "row" in contact.where:
            axes.plot(contact.where["row"], [0, 0], color=INK, lw=2.5, **_BINDS)
    _name(axes, check, "row", "eigenvalue slack" if all(p.entries for p in parts) else "slack")


def _draw_list(checks: Sequence[Check], axes: Axes) -> None:
    """Equalities and single conditions have no curve, only the verifier's figure."""
    axes.set_axis_off()
    axes.set_title("equalities and single conditions")
    write = partial(axes.annotate, xy=(0, 1), textcoords="offset points", va="top", size=8.5)
    for place, check in enumerate(checks[:_LISTED]):
        found = f"slack {figure(check.margin, 3)}"
        if check.verdict == "violated":
            found = f"by {figure(check.amount or -check.margin, 3)}"
        elif check.margin <= 0:
            found = f"to within {figure(-check.margin, 2)}"
        verdict = verdict_word(check) + f", {found}" * (check.verdict != "unknown")
        write(canvas.text(f"{check.name}: {check.source}", 56, 1), xytext=(0, -4 - 26 * place))
        write(verdict, xytext=(10, -15 - 26 * place), color=VERDICT_COLOURS[check.verdict])
    if len(checks) > _LISTED:
        write(f"and {len(checks) - _LISTED} more", xytext=(0, -4 - 26 * _LISTED))


def _contacts(scene: Scene, check: Check, parts: Sequence[Part]) -> list[Contact]:
    """A constraint that fails does not bind, whatever the solver's points said."""
    labels, activity = {part.label for part in parts}, scene.record.outcome.activity
    own = (a for a in activity if a.name == check.name and check.verdict != "violated")
    return [contact for found in own for contact in found.contacts if contact.part in labels]


def _touches(contact: Contact, stretch: Stretch) -> bool:
    ends = zip(stretch.names, *stretch.corners, strict=True)
    spans = ((contact.where[name], low, high) for name, low, high in ends if name in contact.where)
    return all(first <= high and low <= last for (first, last), low, high in spans)


def _fixed(labels: Sequence[str], point: Array, shown: Sequence[int]) -> str:
    held = [f"{n} = {figure(point[j])}" for j, n in enumerate(labels) if j not in shown]
    return f"  (at {', '.join(held)})" if held else ""


def _name(axes: Axes, check: Check, across: str, up: str) -> None:
    name_axes(axes, "", across, up)
    statement = canvas.text(f"{check.name}: {check.source}", 50, 1)
    axes.set_title(f"{statement}\n{verdict_word(check)}", color=VERDICT_COLOURS[check.verdict])
