"""An estimator's model text, and the statements and clauses that complete it."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from shapedsl import syntax
from shapedsl.api import Model
from shapedsl.diagnostics import ModelError, Source
from shapedsl.embedding import spelling
from shapedsl.semantics.limits import MAX_ARGUMENTS
from shapedsl.sklearn.codes import bad_parameter, unsuitable_model
from shapedsl.syntax import tree

_Node = TypeVar("_Node", bound=tree.SyntaxNode)
# The characters from a start to an end, and what stands in their place.
_Edit = tuple[int, int, str]

_FUNCTION = "f"
# Beyond this many arguments, ordering quantiles on a whole box is slow, and soon out of reach.
_MOST_ORDERED_ARGUMENTS = 3
_ROW_WORDS = ("sum", "mean", "rows")


@dataclass(frozen=True)
class Names:
    """What a model calls the features, the response and the weights."""

    features: tuple[str, ...]
    response: str
    weight: str


def names_for(labels: Sequence[str], reserved: Collection[str]) -> Names:
    """Distinct names that backticks can hold. A label that is one already stays as it is.

    A feature called `y` keeps that name unless it is `reserved`, and the response gives way.
    """
    taken = {*reserved}
    wanted = [re.sub(r"[`\r\n]", "_", label.strip()) or f"x{j}" for j, label in enumerate(labels)]
    features = [""] * len(labels)
    for j in sorted(range(len(labels)), key=lambda j: wanted[j] != labels[j]):
        is_free = wanted[j] not in taken
        features[j] = wanted[j] if is_free else _unused(wanted[j], {*taken, *wanted})
        taken.add(features[j])
    return Names(tuple(features), _unused("y", features), _unused("sample_weight", features))


def _unused(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name


@dataclass(frozen=True)
class Clauses:
    """The clauses that the parameters ask for. `levels` asks for a pinball loss at each."""

    kernel: str | None = None
    ridge: str | None = None
    loss: str | None = None
    levels: tuple[float, ...] = ()


class Draft:
    """A model as written. What completes it comes after it, so messages keep their line numbers."""

    def __init__(self, model: object) -> None:
        if not isinstance(model, str | Model):
            raise bad_parameter(f"`model` must be a model's text or a Model, not {model!r}")
        self.text = str(model)
        parsed = syntax.parse(Source("<model>", self.text))
        if parsed.errors:
            raise ModelError(*parsed.errors)
        self._nodes = [node for statement in parsed.statements for node in statement.walk()]
        for other in (*self._all(tree.DensityStmt), *self._all(tree.TrajectoryStmt)):
            message = "an estimator predicts `y` from X, so it has no density and no trajectory"
            raise unsuitable_model(message, other.span, "use `shapedsl.parse(text).solve(data)`")
        fits = self._all(tree.FitStmt)
        for exact in (fit for fit in fits if fit.is_exact):
            message = "an estimator fits noisy rows, so it has no `interpolate`"
            raise unsuitable_model(message, exact.span, "use `shapedsl.parse(text).solve(data)`")
        if len(fits) > 1:
            raise unsuitable_model("an estimator's model has at most one `fit`", fits[1].span)
        if len(tables := self._all(tree.DataStmt)) > 1:
            raise unsuitable_model("an estimator has one table, made of X and y", tables[1].span)
        self._fit = fits[0] if fits else None
        self._functions = self._all(tree.FunctionDecl)

    @property
    def reserved(self) -> tuple[str, ...]:
        """Names that the text uses for the response or the function, and no feature may take."""
        if self.has_terms:
            return ("y",) if self._fit else ()
        named = [*self._all(tree.ColumnName), *(word.along for word in self._all(tree.ShapeWord))]
        return () if any(node and node.name == _FUNCTION for node in named) else (_FUNCTION,)

    @property
    def has_terms(self) -> bool:
        """Whether the text says which columns are read and how, so that some may be labels."""
        return bool(self._fit or self._functions)

    @property
    def is_shapeless(self) -> bool:
        """Whether the text has no constraint or fit that sorting the quantiles could undo."""
        return not (self._fit or self._all(tree.ConstraintStmt))

    def counts_rows(self, names: Names) -> bool:
        """Whether the model's meaning may depend on the order or the number of the rows."""
        declared = {node.name.name for node in self._all(tree.Decl)}
        columns = {*names.features, names.response}
        bases = [node.base for node in self._all(tree.Subscript)]
        return (
            any(node.name in _ROW_WORDS for node in self._all(tree.Name))
            or any(isinstance(base, tree.ColumnName) for base in bases)
            or any(
                isinstance(base, tree.Name) and (base.name in columns or base.name not in declared)
                for base in bases
                if not (isinstance(base, tree.Name) and base.name == _FUNCTION)
            )
        )

    def completed(self, names: Names, clauses: Clauses, *, weighted: bool) -> str:
        weight = spelling.column(names.weight) if weighted else None
        if self._fit is not None:
            return self._edited([*self._amendments(self._fit, names, clauses, weight)], [])
        if self._functions:
            return self._with_fit(names, clauses, weight)
        return self._with_function(names, clauses, weight)

    def _amendments(
        self, fit: tree.FitStmt, names: Names, clauses: Clauses, weight: str | None
    ) -> Iterator[_Edit]:
        _require_response(fit, names)
        if clauses.kernel:
            message = "`kernel` and `bandwidth` are for a supplied fit, but the model has its own"
            advice = "write the kernel in a `function` statement, with a `param` to search over"
            raise bad_parameter(message, advice, fit.span)
        for word, written, given in (
            ("loss", fit.loss, clauses.loss),
            ("ridge", fit.ridge, clauses.ridge),
        ):
            if written and given and written.text != given:
                message = f"the estimator's {word} is `{given}`, but the model has another"
                raise bad_parameter(message, "leave one of them out", written.span)
        loss = None if fit.loss else self._loss(clauses, fit)
        if fit.weight and weight:
            span = fit.weight.span
            yield span.start, span.end, f"({span.text}) * {weight}"
        ridge = None if fit.ridge else clauses.ridge
        yield fit.span.end, fit.span.end, _ending(loss, None if fit.weight else weight, ridge)

    def _loss(self, clauses: Clauses, node: tree.SyntaxNode) -> str | None:
        """The loss for functions that the text declares: a family's index is its level."""
        if not clauses.levels:
            return clauses.loss
        indices = {
            index.name.name for f in self._functions for index in f.indices if _is_set(index)
        }
        if len(indices) == 1:
            return f"pinball({indices.pop()})"
        if len(clauses.levels) > 1:
            message = (
                "several `quantiles` need a family with one index, whose values are the levels"
            )
            advice = "declare one, as in `function f[tau in {0.1, 0.9}](x)`"
            raise unsuitable_model(message, node.span, advice)
        return f"pinball({spelling.number(clauses.levels[0])})"

    def _with_fit(self, names: Names, clauses: Clauses, weight: str | None) -> str:
        function, *others = self._functions
        if others:
            message = "the model declares several functions, and no `fit` combines them"
            raise unsuitable_model(message, others[0].span, "write it, as in `fit y ~ f(x) + g(z)`")
        name, edits = function.name.name, []
        if clauses.kernel and function.kernel:
            message = "`kernel` or `bandwidth` is given, but the model has its own kernel"
            raise bad_parameter(message, "leave one of them out", function.kernel.span)
        if clauses.kernel:
            edits.append((function.span.end, function.span.end, f" kernel {clauses.kernel}"))
        if len(clauses.levels) > 1 and not function.indices:
            index, family = self._family(names, clauses.levels)
            edits.append((function.name.span.end, function.name.span.end, family))
            loss: str | None = f"pinball({index})"
        else:
            loss = self._loss(clauses, function)
        columns: Sequence[str] = [parameter.name for parameter in function.parameters]
        if len(columns) == len(names.features) and not {*columns} & {*names.features}:
            columns = names.features
        added = [
            _fit_text(names, f"{name}({_columns(columns)})") + _ending(loss, weight, clauses.ridge)
        ]
        if clauses.levels and (function.indices or len(clauses.levels) > 1):
            added += self._ordering([name], len(columns))
        return self._edited(edits, added)

    def _with_function(self, names: Names, clauses: Clauses, weight: str | None) -> str:
        family, loss = "", clauses.loss
        if clauses.levels:
            index, family = self._family(names, clauses.levels)
            loss = f"pinball({index})"
        blocks = self._blocks(names.features)
        kernel = f" kernel {clauses.kernel}" if clauses.kernel else ""
        added = [
            f"function {name}{family}({spelling.listed(block, spelling.argument)}){kernel}"
            for name, block in blocks.items()
        ]
        total = " + ".join(f"{name}({_columns(block)})" for name, block in blocks.items())
        added.append(_fit_text(names, total) + _ending(loss, weight, clauses.ridge))
        if len(clauses.levels) > 1:
            added += self._ordering([*blocks], len(names.features))
        return self._edited([], added)

    def _blocks(self, features: Sequence[str]) -> dict[str, Sequence[str]]:
        """One function of all the features, or a sum of several where one cannot take them all."""
        if len(features) <= MAX_ARGUMENTS or self._nodes:
            return {_FUNCTION: features}
        starts = enumerate(range(0, len(features), MAX_ARGUMENTS), 1)
        return {
            _unused(f"{_FUNCTION}{number}", features): features[start : start + MAX_ARGUMENTS]
            for number, start in starts
        }

    def _family(self, names: Names, levels: Sequence[float]) -> tuple[str, str]:
        declared = [node.name.name for node in self._all(tree.Decl)]
        declared += [node.name.name for node in self._all(tree.Index)]
        index = _unused("tau", {*names.features, *declared})
        return index, f"[{index} in {{{spelling.listed(levels, spelling.number)}}}]"

    def _ordering(self, families: Sequence[str], arguments: int) -> list[str]:
        """A `noncrossing` that is written, perhaps on a region of its own, replaces this one."""
        is_written = any(node.word.name == "noncrossing" for node in self._all(tree.ShapeWord))
        region = " on rows" if self.is_shapeless and arguments > _MOST_ORDERED_ARGUMENTS else ""
        return [] if is_written else [f"{name} noncrossing{region}" for name in families]

    def _edited(self, edits: Sequence[_Edit], added: Sequence[str]) -> str:
        text = self.text
        for start, end, replacement in sorted(edits, reverse=True):
            text = text[:start] + replacement + text[end:]

        return "\n".join([text, *added] if text else added)

    def _all(self, kind: type[_Node]) -> list[_Node]:
        return [node for node in self._nodes if isinstance(node, kind)]


def _require_response(fit: tree.FitStmt, names: Names) -> None:
    def is_response(node: tree.SyntaxNode) -> bool:
        return isinstance(node, tree.Name | tree.ColumnName) and node.name == names.response

    if not is_response(fit.response):
        message = "the left side of an estimator's `fit` is `y`, the target that it predicts"
        advice = "write `fit y ~ …`; to fit a transform of it, use TransformedTargetRegressor"
        raise unsuitable_model(message, fit.response.span, advice)
    for node in filter(is_response, fit.prediction.walk()):
        message = "`y` is the target, so it cannot stand on the right of the `fit`"
        raise unsuitable_model(message, node.span, "a feature called `y` is `y_` here")


def _is_set(index: tree.Index) -> bool:
    return isinstance(index.values, tree.Braces)


def _columns(names: Sequence[str]) -> str:
    return spelling.listed(names, spelling.column)


def _fit_text(names: Names, prediction: str) -> str:
    return f"fit {spelling.column(names.response)} ~ {prediction}"


def _ending(loss: str | None, weight: str | None, ridge: str | None) -> str:
    clauses = {"loss": loss, "weight": weight, "ridge": ridge}
    return "".join(f" {word} {text}" for word, text in clauses.items() if text)
