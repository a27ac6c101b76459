"""The graphs of what no fit statement shows: other functions, states and controls."""

from collections.abc import Iterator

import numpy as np

from shapedsl.binding import walk
from shapedsl.model.checked import Function, Part
from shapedsl.model.forms import Aggregate, Evaluation, Form
from shapedsl.model.formulas import ONE, Argument, Array, Values, leaves, number, varies
from shapedsl.model.kernels import LinearSystem
from shapedsl.model.regions import Domain, Region
from shapedsl.records.record import Record
from shapedsl.records.trajectories import is_trajectory, signals_of
from shapedsl.records.values import points_of
from shapedsl.reports.plots.graphs import Graph, Input, Line, widened


def function_graphs(record: Record) -> Iterator[Graph]:
    fitted = {member.function for fit in record.model.fits for member in fit.members}
    for function in record.model.functions:
        if is_trajectory(function) or function.name in fitted:
            continue
        axes, points = tuple(map(Argument, function.arguments)), _points_read(record, function)
        spans: dict[Input, tuple[float, float]] = {
            axis: widened(along.min(), along.max()) if along.size else (0.0, 1.0)
            for axis, along in zip(axes, points.T, strict=True)
        }
        lines = [
            Line(str(m) * bool(m.index), Form(((Evaluation(m, (0,) * len(axes), axes), ONE),)))
            for m in function.members
        ]
        yield Graph(
            f"{function.name}({', '.join(function.arguments)})", function.name, spans, lines
        )


def signal_graphs(record: Record) -> Iterator[Graph]:
    for name, signal in signals_of(record.model).items():
        system, time = record.estimate.functions[signal.member].kernel, Argument(signal.time)
        assert isinstance(system, LinearSystem)
        kind = "control" if name in system.controls else "state"
        span = number(system.start), number(system.end)
        yield Graph(f"{kind} {name}", name, {time: span}, [Line("", signal.at(time))])


def _points_read(record: Record, function: Function) -> Array:
    """Where constraints and objectives read the function; of a region, the corners."""
    model = record.model
    places: list[tuple[object, Domain | None]] = [(o.form, None) for o in model.objectives]
    for node, _ in walk((model.constraints, model.objectives)):
        if isinstance(node, Part | Aggregate):
            places.append((node, node.domain))
    found = [np.empty((0, len(function.arguments)))]
    for node, domain in places:
        values = _extremes(record, domain)
        count = max((len(column) for column in values.values()), default=1)
        for atom, _ in walk(node):
            if isinstance(atom, Evaluation) and atom.member.function == function.name:
                read = {leaf for x in atom.point for leaf in leaves(x) if varies(leaf)}
                if read <= values.keys():
                    found.append(points_of(atom, values, count))
    points = np.concatenate(found)
    return np.asarray(points[np.isfinite(points).all(axis=1)])


def _extremes(record: Record, domain: Domain | None) -> Values:
    if isinstance(domain, Region):
        corners = np.concatenate([box.corners() for box in domain.boxes])
        return dict(zip(domain.axes, corners.T, strict=True))
    return {c: x for c, x in record.facts.columns.items() if domain and c.table == domain.table}
