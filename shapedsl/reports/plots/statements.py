"""The graphs of a fit statement: its prediction as a whole, and each term of its sum."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shapedsl.binding import columns_in
from shapedsl.model.checked import FitStatement, Output
from shapedsl.model.forms import Atom, Evaluation, Form, Variable
from shapedsl.model.formulas import (
    ONE,
    Argument,
    Array,
    Column,
    Formula,
    Number,
    Reduction,
    evaluate,
    number,
    varies,
)
from shapedsl.model.printing import formula_text, value_text
from shapedsl.records.prediction import Target
from shapedsl.records.values import form_values
from shapedsl.reports.plots.graphs import Dots, Graph, Input, Line, groups, plain_text, widened
from shapedsl.reports.plots.scenes import Sample, Scene

_PROBES = 256


@dataclass(frozen=True, eq=False)
class Response:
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
        if isinstance(response, Column) and response.levels:
            return f"chance that {response.name} is {value_text(response.levels[-1])}"
        return plain_text(response)

    @property
    def is_fan(self) -> bool:
        return len(self.outputs) > 1 and all(o.loss.kind.fits_quantile for o in self.outputs)

    @property
    def sample(self) -> Sample | None:
        whole = self.scene.samples.get(self.fit.table)
        return whole and whole.thinned()

    def observed_and_fitted(self, sample: Sample) -> tuple[Array, Array]:
        output = self.middle
        fitted = form_values(output.prediction, self.scene.record, sample.values, sample.count)
        return _on(output.response, sample), self._target(output).responses(fitted)

    def whole(self) -> Graph | None:
        """None where the prediction has too many inputs to be seen at once."""
        numeric, labelled = _columns(tuple(output.prediction for output in self.outputs))
        is_curve = len(numeric) == 1 and len(labelled) <= 1
        is_surface = len(numeric) == 2 and not labelled and len(_terms(self.middle)) <= 1
        if self.fit.support or not (is_curve or is_surface):
            return None
        lines = [
            Line(self._label(o, group), o.prediction, held, self._target(o).responses)
            for group, held in groups(self.scene.record, labelled)
            for o in self.outputs
        ]
        if not self.middle.loss.link:
            lines = [replace(line, scale=None) for line in lines]
        sample = self.sample
        dots = Dots("data", sample.values, _on(self.middle.response, sample)) if sample else None
        spans: dict[Input, tuple[float, float]] = {c: self._span(c) for c in numeric}
        title = f"{self.name} against {' and '.join(column.name for column in numeric)}"
        return Graph(title, self.name, spans, lines, dots, self.is_fan and not labelled)

    def terms(self) -> list[Graph]:
        """A factor's graph has no `spans`, and a line for each level."""
        return [self._term(key) for key in _terms(self.middle)]

    def _term(self, key: str) -> Graph:
        own = [(o, _terms(o)[key]) for o in self.outputs if key in _terms(o)]
        middle, sample = _terms(self.middle)[key], self.sample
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
            Line(group if is_shared else self._label(output, group), form, held)
            for group, held in groups(self.scene.record, labelled)
            for output, form in (own[:1] if is_shared else own)
        ]
        if isinstance(atom, Evaluation) and numeric:
            # A coefficient that varies with another column is seen best by itself.
            title, sample = f"{key}, which multiplies {', '.join(c.name for c in numeric)}", None
            atoms = dict.fromkeys(a for _, form in own for a, _ in form.terms)
            lines = [Line(_member(a) * (len(atoms) > 1), Form(((a, ONE),))) for a in atoms]
        spans = {axis: self._span(formula) for axis, formula in inputs.items()}
        if self.fit.support:
            return self._density(key, inputs, lines[0])
        dots = None
        if sample:
            values = {**sample.values, **{axis: _on(x, sample) for axis, x in inputs.items()}}
            effects = form_values(middle, self.scene.record, sample.values, sample.count)
            dots = Dots("partial residuals", values, effects + self._residuals(sample))
        link = self.middle.loss.link
        name = f"effect on {link}({self.name})" if link else f"effect on {self.name}"
        return Graph(title, name, spans, lines, dots, is_term=True)

    def _density(self, name: str, inputs: dict[Input, Formula], line: Line) -> Graph:
        support, whole = self.fit.support, self.scene.samples.get(self.fit.table)
        assert support is not None
        corners = np.array([box.corners() for box in support.boxes])
        ends = zip(inputs, corners[:, 0].min(axis=0), corners[:, 1].max(axis=0), strict=False)
        spans = {axis: widened(low, high) for axis, low, high in ends}
        dots = None
        if whole:
            sample = whole if len(inputs) == 1 else whole.thinned()
            values = {axis: _on(formula, sample) for axis, formula in inputs.items()}
            dots = Dots("data", values, None, _on(self.middle.weight, sample))
        line = replace(line, scale=self._target(self.middle).responses, support=support)
        return Graph(name, "density", spans, [line], dots)

    @np.errstate(all="ignore")
    def _residuals(self, sample: Sample) -> Array:
        """Under a link these are working residuals, in the units in which the terms add up."""
        observed, fitted = self.observed_and_fitted(sample)
        slopes: dict[str | None, Array | float] = {
            None: 1.0,
            "log": fitted,
            "logit": fitted * (1 - fitted),
        }
        return np.asarray((observed - fitted) / slopes[self.middle.loss.link])

    def _span(self, formula: Formula) -> tuple[float, float]:
        """Of the rows drawn and of those fitted, which leave each column's range behind."""
        whole, facts = self.scene.samples.get(self.fit.table), self.scene.record.facts.values
        found = [_on(formula, whole)] if whole else []
        if not whole or isinstance(formula, Column):
            random, probes = np.random.default_rng(0), {}
            for c in columns_in(formula):
                ends = facts[Reduction("min", c.table, c)], facts[Reduction("max", c.table, c)]
                probes[c] = random.permutation(np.linspace(*ends, _PROBES))
            found.append(evaluate(formula, dict(probes.items())))
        values = np.concatenate(found)
        values = values[np.isfinite(values)]
        return widened(values.min(), values.max()) if values.size else (0.0, 1.0)

    def _label(self, output: Output, group: str) -> str:
        return ", ".join(filter(None, (output.label * (len(self.outputs) > 1), group)))

    def _target(self, output: Output) -> Target:
        fit = self.fit
        return Target(output.label, fit.table, output.prediction, output.loss, fit.support)


def responses(scene: Scene) -> Iterator[Response]:
    for fit in scene.record.model.fits:
        alike: dict[tuple[Formula, tuple[Column, ...]], list[Output]] = {}
        for output in fit.outputs:
            alike.setdefault((output.response, columns_in(output.prediction)), []).append(output)
        for outputs in alike.values():
            yield Response(scene, fit, sorted(outputs, key=_quantile))


def _quantile(output: Output) -> float:
    level = output.loss.parameter
    return number(level) if output.loss.kind.fits_quantile and isinstance(level, Number) else 0.0


def _terms(output: Output) -> dict[str, Form]:
    """By name, the parts of the prediction that vary with the row."""
    found: dict[str, list[tuple[Atom, Formula]]] = {}
    for atom, factor in output.prediction.terms:
        if isinstance(atom, Evaluation) and any(map(varies, atom.point)):
            name = "d" * sum(atom.order) + atom.member.function
            key = f"{name}({', '.join(map(formula_text, atom.point))})"
        elif isinstance(atom, Variable) and varies(factor):
            key = atom.name
        else:
            continue
        found.setdefault(key, []).append((atom, factor))
    return {key: Form(tuple(terms)) for key, terms in found.items()}


def _along_own_axes(form: Form) -> Form:
    return Form(
        tuple(
            (replace(atom, point=tuple(_axis(x) if varies(x) else x for x in atom.point)), factor)
            for atom, factor in form.terms
            if isinstance(atom, Evaluation)
        )
    )


def _axis(formula: Formula) -> Argument:
    return Argument(plain_text(formula))


def _member(atom: Atom) -> str:
    return str(atom.member) if isinstance(atom, Evaluation) else ""


def _columns(node: object) -> tuple[list[Column], list[Column]]:
    """Those of numbers, and those of labels."""
    found = columns_in(node)
    return [c for c in found if not c.levels], [c for c in found if c.levels]


def _on(formula: Formula, sample: Sample) -> Array:
    return np.broadcast_to(evaluate(formula, sample.values), sample.count)
