"""Which panels a fit gets."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby

import numpy as np
from matplotlib.figure import Figure

from shapedsl.model.checked import VariableRange
from shapedsl.reports.plots import canvas, drawing
from shapedsl.reports.plots.canvas import Panel, with_dates
from shapedsl.reports.plots.graphing import function_graphs, output_groups, signal_graphs
from shapedsl.reports.plots.graphs import Graph, group_name
from shapedsl.reports.plots.scenes import Scene
from shapedsl.reports.plots.slacks import slack_panels
from shapedsl.reports.plots.standing import VERDICT_COLOURS, short_name, standing

_MOST_SURFACES = _MOST_FANS = 6


def overview(scene: Scene) -> Figure:
    verdict, words = standing(scene.record, scene.certificate)
    colour = canvas.INK if verdict in ("proved", "none") else VERDICT_COLOURS[verdict]
    title = f"{short_name(scene.record.model.source.name)}: {words}"
    return canvas.compose(title, colour, panels_of(scene), scene.notes)


def panels_of(scene: Scene) -> list[Panel]:
    record = scene.record
    fitted = [*_statement_panels(scene)]
    for graph in function_graphs(record):
        fitted += _graph_panels(scene, graph)
    fitted += _trajectory_panels(scene)
    fitted += _variable_panels(scene, with_scalars=not fitted)
    slacks = [*slack_panels(scene)]
    # Neither kind may crowd out the other.
    room = max(canvas.MOST_PANELS - len(slacks), canvas.MOST_PANELS // 2)
    return with_dates(record, (*fitted[:room], *slacks, *fitted[room:]))


def _statement_panels(scene: Scene) -> Iterator[Panel]:
    for outputs in output_groups(scene):
        whole, terms = outputs.whole(), outputs.terms()
        if whole:
            for graph in _fans(whole) if outputs.is_fan else [whole]:
                yield from _graph_panels(scene, graph)
        if not whole or len(terms) > 1:
            for term in terms:
                yield from _graph_panels(scene, term)
        if not whole and not outputs.fit.support and (sample := outputs.sample):
            yield partial(drawing.draw_agreement, outputs, sample)


def _fans(graph: Graph) -> list[Graph]:
    """One for each of the first groups, since fans that overlap cannot be read."""
    if not graph.lines[0].held:
        return [graph]
    by_group = [[*lines] for _, lines in groupby(graph.lines, lambda line: line.held)]
    fans: list[Graph] = []
    for lines in by_group[:_MOST_FANS]:
        first = lines[0]
        group = group_name(first.held)
        own = [replace(line, label=line.label.removesuffix(f", {group}")) for line in lines]
        dots = graph.dots and graph.dots.only(first)
        title = f"{graph.title}, {group}"
        if len(by_group) > _MOST_FANS:
            title += f" ({len(fans) + 1} of {len(by_group)})"
        fans.append(replace(graph, title=title, lines=own, dots=dots, is_fan=True))
    return fans


def _graph_panels(scene: Scene, graph: Graph) -> Iterator[Panel]:
    if not graph.spans:
        yield partial(drawing.draw_levels, scene, graph)
    if len(graph.spans) == 2:
        count = len(graph.lines)
        for place in np.unique(np.linspace(0, count - 1, _MOST_SURFACES).round().astype(int)):
            yield partial(drawing.draw_surface, scene, graph, graph.lines[place])
    # Contours cannot show a band, nor how several members lie to one another.
    if len(graph.spans) != 2 or scene.band or len(graph.lines) > 1:
        for along in graph.spans:
            yield partial(drawing.draw_curves, scene, graph, along)


def _trajectory_panels(scene: Scene) -> Iterator[Panel]:
    states, controls = (signal_graphs(scene.record, kind) for kind in ("state", "control"))
    if len(states) > 1:
        yield partial(drawing.draw_plane, scene, states[:2])
    for graph in (*states, *controls):
        yield from _graph_panels(scene, graph)


def _variable_panels(scene: Scene, with_scalars: bool) -> list[Panel]:
    in_fits = {atom for output in scene.record.outputs for atom in output.prediction.atoms()}
    by_title: dict[str, list[VariableRange]] = {}
    for declared in scene.record.model.variables:
        variable = declared.variable
        if with_scalars or (variable.index and variable not in in_fits):
            title = variable.name if variable.index else "variables"
            by_title.setdefault(title, []).append(declared)
    return [partial(drawing.draw_variables, scene.record, *pair) for pair in by_title.items()]
