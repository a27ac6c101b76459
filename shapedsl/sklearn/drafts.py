"""An estimator's model text, and the statements and clauses that complete it."""

import itertools
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from shapedsl import syntax
from shapedsl.api import Model
from shapedsl.diagnostics import ModelError, Source
from shapedsl.embedding import spelling
from shapedsl.model.kernels import MOST_SPLINE_ARGUMENTS
from shapedsl.semantics.limits import MAX_ARGUMENTS
from shapedsl.sklearn.codes import bad_parameter, unsuitable_model
from shapedsl.syntax import tree

_Node = TypeVar("_Node", bound=tree.SyntaxNode)
# The characters from a start to an end, and what stands in their place.
_Edit = tuple[int, int, str]

_FUNCTION = "f"
_DIRECTIONS = {1: "increasing", -1: "decreasing"}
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
    """The clauses that the parameters and the samples ask for.

    `levels` asks for a pinball loss at each. `signs` are those of `monotonic_cst`, by the features'
    names. `asks_kernel` says that the parameters rule out a wide function, and `is_narrow` that
    they or the text do.
    """

    kernel: str | None = None
    ridge: str | None = None
    loss: str | None = None
    levels: tuple[float, ...] = ()
    signs: Mapping[str, int] = field(default_factory=dict)
    weight: str | None = None
    missing: str | None = None
    asks_kernel: bool = False
    is_narrow: bool = False

    def kernel_for(self, arguments: int) -> str:
        """The clause, if any, for a function that has no kernel of its own."""
        is_gaussian = self.asks_kernel and arguments > MOST_SPLINE_ARGUMENTS
        return f" kernel {self.kernel or 'gaussian'}" if self.kernel or is_gaussian else ""

    @property
    def ending(self) -> str:
        texts = {word: getattr(self, word) for word in ("loss", "weight", "ridge", "missing")}
        return "".join(f" {word} {text}" for word, text in texts.items() if text)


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
        """Whether the text says which columns are read and how, so that some may be left out."""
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

    def mentions(self, name: str) -> bool:
        return any(
            isinstance(n, tree.Name | tree.ColumnName) and n.name == name for n in self._nodes
        )

    def completed(self, names: Names, clauses: Clauses) -> str:
        if self._fit is not None:
            added = _monotone({"predicted": {name: name for name in names.features}}, clauses)
            return self._edited([*self._amendments(self._fit, names, clauses)], added)
        if self._functions:
            return self._with_fit(names, clauses)
        return self._with_function(names, clauses)

    def _amendments(self, fit: tree.FitStmt, names: Names, clauses: Clauses) -> Iterator[_Edit]:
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
        if fit.weight and clauses.weight:
            span = fit.weight.span
            yield span.start, span.end, f"({span.text}) * {clauses.weight}"
        lacking = Clauses(
            loss=None if fit.loss else self._loss(clauses, fit),
            weight=None if fit.weight else clauses.weight,
            ridge=None if fit.ridge else clauses.ridge,
            missing=None if fit.missing else clauses.missing,
        )
        yield fit.span.end, fit.span.end, lacking.ending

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

    def _with_fit(self, names: Names, clauses: Clauses) -> str:
        function, *others = self._functions
        if others:
            message = "the model declares several functions, and no `fit` combines them"
            raise unsuitable_model(message, others[0].span, "write it, as in `fit y ~ f(x) + g(z)`")
        name, edits = function.name.name, []
        if clauses.kernel and function.kernel:
            message = "`kernel` or `bandwidth` is given, but the model has its own kernel"
            raise bad_parameter(message, "leave one of them out", function.kernel.span)
        if not (function.kernel or function.interactions) or clauses.kernel:
            kernel = clauses.kernel_for(len(function.parameters))
            edits.append((function.span.end, function.span.end, kernel))
        if len(clauses.levels) > 1 and not function.indices:
            index, family = self._family(names, clauses.levels)
            edits.append((function.name.span.end, function.name.span.end, family))
            loss: str | None = f"pinball({index})"
        else:
            loss = self._loss(clauses, function)
        arguments = columns = [parameter.name for parameter in function.parameters]
        if len(columns) == len(names.features) and not {*columns} & {*names.features}:
            columns = [*names.features]
        fit = _fit_text(names, f"{name}({_columns(columns) if columns else '*'})")
        along = zip(columns or names.features, arguments or names.features, strict=True)
        added = [fit + replace(clauses, loss=loss).ending, *_monotone({name: dict(along)}, clauses)]
        if clauses.levels and (function.indices or len(clauses.levels) > 1):
            added += self._ordering([name], len(columns), clauses)
        return self._edited(edits, added)

    def _with_function(self, names: Names, clauses: Clauses) -> str:
        family = ""
        if clauses.levels:
            index, family = self._family(names, clauses.levels)
            clauses = replace(clauses, loss=f"pinball({index})")
        blocks = self._blocks(names.features)
        added = [
            f"function {name}{family}({spelling.listed(block, spelling.argument)})"
            + clauses.kernel_for(len(block))
            for name, block in blocks.items()
        ]
        total = " + ".join(f"{name}({_columns(block)})" for name, block in blocks.items())
        added.append(_fit_text(names, total) + clauses.ending)
        added += _monotone({f: {x: x for x in block} for f, block in blocks.items()}, clauses)
        if len(clauses.levels) > 1:
            added += self._ordering([*blocks], len(names.features), clauses)
        return self._edited([], added)

    def _blocks(self, features: Sequence[str]) -> dict[str, Sequence[str]]:
        """One function of all the features, or a sum of several where one cannot take them all."""
        if len(features) <= MAX_ARGUMENTS:
            return {_FUNCTION: features}
        if self._nodes:
            message = f"X has {len(features):,} features, and `f` can take {MAX_ARGUMENTS}"
            advice = (
                "give `monotonic_cst` in place of the text, or write a `fit` of several functions"
            )
            raise unsuitable_model(message, self._nodes[0].span, advice)
        count = math.ceil(len(features) / MAX_ARGUMENTS)
        ends = itertools.pairwise(j * len(features) // count for j in range(count + 1))
        return {
            _unused(f"{_FUNCTION}{number}", features): features[start:stop]
            for number, (start, stop) in enumerate(ends, 1)
        }

    def _family(self, names: Names, levels: Sequence[float]) -> tuple[str, str]:
        declared = [node.name.name for node in self._all(tree.Decl)]
        declared += [node.name.name for node in self._all(tree.Index)]
        index = _unused("tau", {*names.features, *declared})
        return index, f"[{index} in {{{spelling.listed(levels, spelling.number)}}}]"

    def _ordering(self, families: Sequence[str], arguments: int, clauses: Clauses) -> list[str]:
        """A `noncrossing` that is written, perhaps on a region of its own, replaces this one."""
        is_written = any(node.word.name == "noncrossing" for node in self._all(tree.ShapeWord))
        # Ordering kernels of many arguments on a whole box is slow, and soon out of reach.
        is_slow = clauses.is_narrow and arguments > MOST_SPLINE_ARGUMENTS
        region = " on rows" if self.is_shapeless and is_slow else ""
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


def _monotone(subjects: Mapping[str, Mapping[str, str]], clauses: Clauses) -> list[str]:
    """The constraints of `monotonic_cst`. Each subject has its argument for each feature."""
    return [
        f"{subject} {word} in {spelling.listed(along, spelling.argument)}  # monotonic_cst"
        for subject, arguments in subjects.items()
        for sign, word in _DIRECTIONS.items()
        if (along := [own for name, own in arguments.items() if clauses.signs.get(name) == sign])
    ]
