"""The graphs of a fit: each statement's prediction and terms, then what no statement shows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shapedsl.binding import columns_in, walk
from shapedsl.functionals.loss_rows import log_exposure, loss_rows
from shapedsl.functionals.sites import Points
from shapedsl.model import formulas
from shapedsl.model.checked import FitStatement, Function, Output, Part, density_name
from shapedsl.model.dates import Calendar
from shapedsl.model.forms import Aggregate, Atom, Evaluation, Form, Variable
from shapedsl.model.formulas import (
    ONE,
    Argument,
    Array,
    Column,
    Formula,
    Values,
    apply,
    evaluate,
    varies,
)
from shapedsl.model.losses import Hazard
from shapedsl.model.printing import value_text
from shapedsl.model.regions import Domain, Region, Windows
from shapedsl.model.wide import shrunk_columns
from shapedsl.records.prediction import Target
from shapedsl.records.record import Record
from shapedsl.records.terms import subject_of, terms_of
from shapedsl.records.trajectories import named_functions, plain_functions
from shapedsl.records.values import form_values, points_of
from shapedsl.reports.plots import graphs
from shapedsl.reports.plots.graphs import Dots, Ends, Graph, GraphLine, Input, plain_text, widened
from shapedsl.reports.plots.scenes import MOST_BINNED, Sample, Scene

_PROBES, _MOST_SHRUNK_CURVES = 256, 30
# Counts lie in a few lines if this share of them is zero.
_MANY_ZEROS = 0.2


@dataclass(frozen=True, eq=False)
class OutputGroup:
    """The outputs of one statement that predict the same thing, as quantiles do."""

    scene: Scene
    fit: FitStatement
    outputs: Sequence[Output]

    @property
    def middle(self) -> Output:
        return self.outputs[len(self.outputs) // 2]

    @property
    def name(self) -> str:
        response = self.middle.response
        if self.middle.loss.kind is Hazard:
            return self.middle.loss.name
        if isinstance(response, Column) and response.levels:
            return f"chance that {response.name} is {value_text(response.levels[-1])}"
        return plain_text(response)

    @property
    def calendar(self) -> Calendar:
        """That of the response."""
        return self.scene.record.calendars.of(self.middle.response)

    @property
    def is_fan(self) -> bool:
        return len(self.outputs) > 1 and all(o.loss.kind.fits_quantile for o in self.outputs)

    @property
    def effect_name(self) -> str:
        link = self.middle.loss.link
        return f"effect on {link}({self.name})" if link else f"effect on {self.name}"

    @cached_property
    def every_terms(self) -> list[dict[str, Form]]:
        """For each output, by name, the terms that vary with the row."""
        found = (terms_of(self.scene.record, output.prediction) for output in self.outputs)
        return [{name: form for name, form in own.items() if _is_drawn(form)} for own in found]

    @property
    def terms(self) -> dict[str, Form]:
        return self.every_terms[len(self.outputs) // 2]

    @cached_property
    def is_coarse(self) -> bool:
        """Whether the mean of a response with so few values is seen only in bins of rows."""
        sample, loss = self.sample, self.middle.loss
        if not sample or sample.count < 2 * graphs.IN_A_BIN or loss.is_robust or self.fit.support:
            return False
        if self.middle.ends or loss.kind is Hazard:
            return not self.middle.ends
        y = _on(self.middle.response, sample)
        return bool(np.isin(y, (0, 1)).all() or (loss.link and np.mean(y == 0) > _MANY_ZEROS))

    @cached_property
    def actual_and_expected(self) -> tuple[Dots, Dots]:
        """The responses and their fitted means, to be binned. The rows must be at hand."""
        sample = self.scene.samples[self.fit.table].thinned(MOST_BINNED)
        observed, fitted = self.observed_and_fitted(sample)
        weights = _on(self.middle.weight, sample)
        misses = weights * (observed - fitted)
        actual = Dots("data, in bins", sample.values, observed, weights, misses)
        return actual, replace(actual, heights=fitted)

    def partial_means(self, term: Form) -> Dots | None:
        """A term's partial residuals, to be binned with the weights that the link gives them."""
        if not self.sample:
            return None
        actual, expected = self.actual_and_expected
        assert actual.heights is not None and actual.weights is not None
        assert expected.heights is not None
        slopes = self._slopes(expected.heights)
        effects = form_values(term, self.scene.record, actual.values, len(slopes))
        heights = effects + (actual.heights - expected.heights) / slopes
        return replace(actual, heights=heights, weights=slopes * actual.weights)

    @cached_property
    def sample(self) -> Sample | None:
        whole = self.scene.samples.get(self.fit.table)
        return whole and whole.thinned()

    def observed_and_fitted(self, sample: Sample) -> tuple[Array, Array]:
        rows = sample.values, sample.count, sample.table
        fitted = form_values(self.middle.prediction, self.scene.record, *rows)
        return _on(self.middle.response, sample), self._target.responses(fitted)

    def widths(self, sample: Sample) -> Array | None:
        return _on(self.middle.target, sample) if self.middle.ends else None

    def pooled(self) -> Iterator[Graph]:
        """Those of the functions that are added up or integrated, with any means of one."""
        record = self.scene.record
        bodies = (own.body for out in self.outputs for own in out.prediction.per_row())
        read = {member for body in bodies for member in body.members()}
        for function in (own for own in record.model.functions if read & {*own.members}):
            assert function.extent is not None
            graph = _function_graph(record, function, np.array(function.extent.corners()))
            yield replace(graph, dots=self._window_means(next(iter(graph.spans))))

    def _window_means(self, along: Input) -> Dots | None:
        output, sample = self.middle, self.sample
        match output.prediction.terms:
            case ((Aggregate(_, Windows(axes=(axis,), box=box), body), factor),) if sample:
                atom = body.terms[0][0]
                is_plain = body == Form(((atom, ONE),)) and not (output.loss.link or output.ends)
                if (
                    is_plain
                    and isinstance(atom, Evaluation)
                    and (atom.point, atom.order) == ((axis,), (0,))
                ):
                    low, high = (_on(end, sample) for end in (*box.lower, *box.upper))
                    known = _on(output.response, sample) - _on(output.prediction.constant, sample)
                    with np.errstate(all="ignore"):
                        means = known / _on(factor, sample) / (high - low)
                    return Dots("data", {along: (low + high) / 2}, means, spans=high - low)
        return None

    def whole(self) -> Graph | None:
        """None where the prediction has too many inputs to be seen at once."""
        numeric, labelled = _columns(tuple(output.prediction for output in self.outputs))
        is_curve = len(numeric) == 1 and len(labelled) <= 1
        is_surface = len(numeric) == 2 and not labelled and len(self.terms) <= 1
        shrunk = shrunk_columns(self.scene.record.model)
        is_crowded = any(c in shrunk and len(c.levels) > _MOST_SHRUNK_CURVES for c in labelled)
        if (
            self.fit.support
            or self.middle.prediction.per_row()
            or is_crowded
            or not (is_curve or is_surface)
        ):
            return None
        scale = self._target.responses if self.middle.loss.link else None
        lines = [
            GraphLine(self._label(output, group), output.prediction, held, scale)
            for group, held in graphs.groups(self.scene.record, labelled)
            for output in self.outputs
        ]
        dots = None
        if sample := self.sample:
            heights = _on(self.middle.response, sample)
            dots = Dots("data", sample.values, heights, widths=self.widths(sample))
        if is_curve and self.is_coarse:
            dots = self.actual_and_expected[0]
        spans: dict[Input, Ends] = {c: self._span(c) for c in numeric}
        title = f"{self.name} against {' and '.join(column.name for column in numeric)}"
        is_fan = self.is_fan and not labelled
        return Graph(title, self.name, spans, lines, dots, is_fan, quantity_calendar=self.calendar)

    def term(self, key: str) -> Graph:
        """Unless it is wide. A factor's graph has no `spans`, and a line for each level."""
        pairs = zip(self.outputs, self.every_terms, strict=True)
        own = [(output, terms[key]) for output, terms in pairs if key in terms]
        middle, sample = self.terms[key], self.sample
        atom = middle.terms[0][0]
        numeric, labelled = _columns(tuple(factor for _, factor in middle.terms))
        inputs: dict[Input, Formula] = {column: column for column in numeric}
        title = key
        if isinstance(atom, Evaluation):
            inputs = {_axis(x): x for x in atom.point if varies(x)}
            own = [(output, _along_own_axes(form)) for output, form in own]
        # The members of a family share their coefficients, which are drawn once.
        is_shared = all(form == middle for _, form in own) and not isinstance(atom, Evaluation)
        lines = [
            GraphLine(group if is_shared else self._label(output, group), form, held)
            for group, held in graphs.groups(self.scene.record, labelled)
            for output, form in (own[:1] if is_shared else own)
        ]
        if isinstance(atom, Evaluation) and numeric:
            # A coefficient that varies with another column is seen best by itself.
            names = ", ".join(column.name for column in numeric)
            title, sample = f"{subject_of(atom)}, which multiplies {names}", None
            atoms = dict.fromkeys(a for _, form in own for a, _ in form.terms)
            lines = [GraphLine(_member(a) * (len(atoms) > 1), Form(((a, ONE),))) for a in atoms]
        spans = {axis: self._span(formula) for axis, formula in inputs.items()}
        if self.fit.support:
            name = (
                key.replace(atom.member.function, density_name(atom.member.function), 1)
                if isinstance(atom, Evaluation)
                else key
            )
            return self._density(name, inputs, lines[0])
        dots = None
        if sample and self.is_coarse and len(spans) != 2:
            dots = self.partial_means(middle)
        elif sample:
            effects = form_values(middle, self.scene.record, sample.values, sample.count)
            heights = effects + self._residuals(sample)
            dots = Dots("partial residuals", sample.values, heights, widths=self.widths(sample))
        if dots:
            along = {axis: on_rows(x, dots.values) for axis, x in inputs.items()}
            dots = replace(dots, values={**dots.values, **along})
        return Graph(title, self.effect_name, spans, lines, dots, is_term=True)

    def _density(self, name: str, inputs: dict[Input, Formula], line: GraphLine) -> Graph:
        support, whole = self.fit.support, self.scene.samples.get(self.fit.table)
        assert support is not None
        ends = zip(inputs, *support.corners(), strict=False)
        spans = {axis: widened(low, high) for axis, low, high in ends}
        dots = None
        if whole:
            sample = whole if len(inputs) == 1 else whole.thinned()
            values = {axis: _on(formula, sample) for axis, formula in inputs.items()}
            dots = Dots("data", values, None, _on(self.middle.weight, sample))
        line = replace(line, scale=self._target.responses, support=support)
        return Graph(name, "density", spans, [line], dots)

    def _residuals(self, sample: Sample) -> Array:
        """Under a link these are working residuals, in the units in which the terms add up."""
        observed, fitted = self.observed_and_fitted(sample)
        return np.asarray((observed - fitted) / self._slopes(fitted))

    def _slopes(self, fitted: Array) -> Array:
        """Of the mean, in the sum of the terms."""
        if not (link := self.middle.loss.link):
            return np.ones(len(fitted))
        return np.clip(fitted if link == "log" else fitted * (1 - fitted), 1e-100, 1e100)

    def _span(self, formula: Formula) -> Ends:
        """Of the rows drawn and of those fitted, which leave each column's range behind."""
        whole, ranges = self.scene.samples.get(self.fit.table), self.scene.record.ranges
        found = [_on(formula, whole)] if whole else []
        if not whole or isinstance(formula, Column):
            shuffled, read = np.random.default_rng(0).permutation, columns_in(formula)
            probes: Values = {c: shuffled(np.linspace(*ranges[c], _PROBES)) for c in read}
            found.append(evaluate(formula, probes))
        values = np.concatenate(found)
        values = values[np.isfinite(values)]
        return widened(values.min(), values.max()) if values.size else (0.0, 1.0)

    def _label(self, output: Output, group: str) -> str:
        return ", ".join(filter(None, (output.label * (len(self.outputs) > 1), group)))

    @property
    def _target(self) -> Target:
        fit, output = self.fit, self.middle
        return Target(output.label, fit.table, output.prediction, output.loss, fit.support)


def output_groups(scene: Scene) -> Iterator[OutputGroup]:
    for written in scene.record.model.all_fits:
        fit, own = _as_drawn(written, scene)
        alike: dict[tuple[Formula, tuple[Column, ...]], list[Output]] = {}
        for output in fit.outputs:
            alike.setdefault((output.response, columns_in(output.prediction)), []).append(output)
        for outputs in alike.values():
            yield OutputGroup(own, fit, sorted(outputs, key=_quantile))


def _as_drawn(fit: FitStatement, scene: Scene) -> tuple[FitStatement, Scene]:
    """A group is one dot. A hazard is drawn as the rate of events in the time at risk."""
    if not (fit.key or fit.follow_up) or (whole := scene.samples.get(fit.table)) is None:
        return fit, scene
    counted, rows = loss_rows(fit, Points(whole.values, whole.count))
    if fit.follow_up:
        exposure = apply("exp", log_exposure(fit.table))
        rates = (
            replace(
                out,
                response=apply("div", own.response, exposure),
                weight=apply("mul", out.weight, exposure),
            )
            for out, own in zip(fit.outputs, counted.outputs, strict=True)
        )
        fit = replace(fit, outputs=tuple(rates))
    sample = Sample(rows.values, rows.count, rows.count, rows.table)
    return fit, replace(scene, samples={**scene.samples, fit.table: sample})


def _quantile(output: Output) -> float:
    level = output.loss.parameter
    is_quantile = output.loss.kind.fits_quantile
    return level.value if is_quantile and isinstance(level, formulas.Number) else 0.0


def _is_drawn(term: Form) -> bool:
    """The coefficient that stands in for a missing column has no curve."""
    return any(
        any(map(varies, atom.point))
        if isinstance(atom, Evaluation)
        else isinstance(atom, Variable) and varies(factor) and not atom.name.startswith("missing(")
        for atom, factor in term.terms
    )


def _along_own_axes(form: Form) -> Form:
    terms = (
        (replace(atom, point=tuple(_axis(x) if varies(x) else x for x in atom.point)), factor)
        for atom, factor in form.terms
        if isinstance(atom, Evaluation)
    )
    return Form(tuple(terms))


def _axis(formula: Formula) -> Argument:
    return Argument(plain_text(formula))


def _member(atom: Atom) -> str:
    return str(atom.member) if isinstance(atom, Evaluation) else ""


def _columns(node: object) -> tuple[list[Column], list[Column]]:
    """Those of numbers, and those of labels."""
    found = columns_in(node)
    return [c for c in found if not c.levels], [c for c in found if c.levels]


def on_rows(formula: Formula, values: Values) -> Array:
    return np.broadcast_to(evaluate(formula, values), len(next(iter(values.values()))))


def _on(formula: Formula, sample: Sample) -> Array:
    return np.broadcast_to(evaluate(formula, sample.values), sample.count)


def function_graphs(record: Record) -> Iterator[Graph]:
    """Those of the functions that no fit statement shows."""
    fitted = {member.function for fit in record.model.all_fits for member in fit.members}
    for function in (f for f in plain_functions(record.model) if f.name not in fitted):
        yield _function_graph(record, function, _points_read(record, function))


def _function_graph(record: Record, function: Function, points: Array) -> Graph:
    axes = tuple(map(Argument, function.arguments))
    spans: dict[Input, Ends] = {
        axis: widened(along.min(), along.max()) if along.size else (0.0, 1.0)
        for axis, along in zip(axes, points.T, strict=True)
    }
    members = (f for f in named_functions(record.model) if f.name == function.name)
    lines = [GraphLine(str(f) * bool(f.member.index), f.at(axes)) for f in members]
    return Graph(f"{function.name}({', '.join(function.arguments)})", function.name, spans, lines)


def signal_graphs(record: Record, kind: str) -> list[Graph]:
    """Those of each "state", or of each "control"."""
    found = []
    for signal in named_functions(record.model):
        if signal.kind == kind and (horizon := signal.horizon):
            time = Argument(*signal.arguments)
            span, line = (horizon.start, horizon.end), GraphLine("", signal.at([time]))
            found.append(Graph(f"{kind} {signal.name}", signal.name, {time: span}, [line]))
    return found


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
                read = {leaf for x in atom.point for leaf in formulas.leaves(x) if varies(leaf)}
                if read <= values.keys():
                    found.append(points_of(atom, values, count))
    points = np.concatenate(found)
    return np.asarray(points[np.isfinite(points).all(axis=1)])


def _extremes(record: Record, domain: Domain | None) -> Values:
    if isinstance(domain, Region):
        corners = np.concatenate([box.corners() for box in domain.boxes])
        return dict(zip(domain.axes, corners.T, strict=True))
    return {c: x for c, x in record.facts.columns.items() if domain and c.table == domain.table}
