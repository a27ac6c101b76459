"""Where an expression stands, which decides what its names mean."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from shapedsl.diagnostics import Diagnostic, ModelError, Span
from shapedsl.model.forms import Atom, Form, IndexValue
from shapedsl.model.formulas import Argument, Column, Formula, Number, varies
from shapedsl.semantics import algebra, codes
from shapedsl.semantics.report import each, error
from shapedsl.semantics.scope import Assignment, Mentions, Scope
from shapedsl.syntax import tree

_Result = TypeVar("_Result")

# Starts the name of a symbol made for differentiation. No written name holds a backtick.
SYMBOL_PREFIX = "`"


class OutOfRange(Exception):
    """The signal that a subscript left its set, so that this value of the index is skipped."""

    def __init__(self, diagnostic: Diagnostic) -> None:
        super().__init__()
        self.diagnostic = diagnostic


@dataclass(frozen=True)
class Context:
    """The place of an expression, with what is bound and what runs there.

    `evaluator` is passed in, so that the modules that it calls can call it in turn.
    `bound` holds a let's parameters; one is None inside an integral that it varies outside of.
    `running` gathers the arguments met, in order, and `let_calls` the points given to lets.
    With `in_columns`, a function that is fitted to `log(dose)` is given a dose.
    """

    scope: Scope
    evaluator: Callable[[tree.Expr, Context], Form]
    mentions: Mentions = field(default_factory=Mentions)
    bound: Mapping[str, Form | None] = field(default_factory=dict)
    indices: Mapping[str, IndexValue] = field(default_factory=dict)
    over_rows: bool = False
    in_fit: bool = False
    in_objective: bool = False
    is_soft: bool = False
    in_columns: bool = False
    kernel_points: tuple[str, ...] = ()
    running: dict[str, Span] = field(default_factory=dict)
    let_calls: list[tuple[str, Sequence[Form]]] = field(default_factory=list)

    def form(self, node: tree.Expr) -> Form:
        with self.scope.budget:
            return self.scope.budget.admit(self.evaluator(node, self), node.span)

    def forms(self, nodes: Sequence[tree.Expr]) -> list[Form]:
        return each(self.form, nodes)

    def formula(self, node: tree.Expr, role: str) -> Formula:
        """An expression with no unknown in it. `role` names it in a message: "a weight"."""
        form = self.form(node)
        if form.terms:
            message = f"{role} cannot depend on a function or a variable"
            raise error(codes.NOT_CONSTANT, message, node.span)
        return form.constant

    def fixed(self, node: tree.Expr, role: str) -> Formula:
        """One number, which may come from the data."""
        formula = replace(self, running={}).formula(node, role)
        if varies(formula):
            message = f"{role} must be one number, but `{node.text}` varies"
            advice = "reduce it with `min`, `max` or `mean`, or use a param"
            raise error(codes.NOT_CONSTANT, message, node.span, advice)
        return formula

    def number(self, node: tree.Expr, role: str) -> float:
        """One number that is known without the data."""
        formula = self.fixed(node, role)
        if not isinstance(formula, Number):
            raise error(codes.NOT_CONSTANT, f"{role} cannot depend on the data", node.span)
        return formula.value

    def within(
        self, node: tree.Expr, role: str, allows: Callable[[float], bool], rule: str
    ) -> Formula:
        """One number that obeys a rule; binding checks one that comes from the data."""
        formula = self.fixed(node, role)
        if isinstance(formula, Number) and not allows(formula.value):
            message = f"{role} must be {rule}, but it is {formula.value:g}"
            raise error(codes.BAD_VALUE, message, node.span)
        return formula

    def positive(self, node: tree.Expr, role: str) -> Formula:
        return self.within(node, role, lambda value: value > 0, "positive")

    def nonnegative(self, node: tree.Expr, role: str) -> Formula:
        return self.within(node, role, lambda value: value >= 0, "zero or more")

    def has_argument(self, name: str) -> bool:
        return name in self.bound or name in self.mentions.arguments

    def argument(self, name: str, span: Span) -> Form:
        """A let's parameter, else a coordinate of the running point."""
        if name not in self.bound:
            self.running.setdefault(name, span)
            return algebra.plain(Argument(name))
        value = self.bound[name]
        if value is None:
            message = f"`{name}` varies outside this reduction, so it cannot be used inside it"
            raise error(codes.MISPLACED, message, span)
        return value

    def label(self, node: tree.Expr, role: str) -> IndexValue:
        """Text, or a number that is known without the data."""
        return node.value if isinstance(node, tree.Text) else self.number(node, role)

    def atom(self, atom: Atom, span: Span) -> Form:
        return self.placed(algebra.single(atom), span)

    def placed(self, form: Form, span: Span) -> Form:
        """The form, admitted. Messages about its new atoms will point here."""
        for atom, _ in self.scope.budget.admit(form, span).terms:
            self.scope.atom_spans.setdefault(atom, span)
        return form

    def about(self, nodes: Iterable[tree.SyntaxNode | None]) -> Context:
        return replace(self, mentions=self.scope.mentions(nodes))

    def binding(self, names: Sequence[str], values: Sequence[Form]) -> Context:
        return replace(self, bound={**self.bound, **dict(zip(names, values, strict=True))})

    def enclosed(self, *, over_rows: bool) -> Context:
        """The inside of an integral or a reduction, where arguments run afresh."""
        bound: dict[str, Form | None] = {}
        for name, value in self.bound.items():
            if value is None:
                bound[name] = None
                continue
            leaves = [*algebra.running_leaves(value)]
            is_row_value = over_rows and any(map(self._is_row_value, leaves))
            if value.terms or is_row_value:
                bound[name] = value
            elif name not in self.scope.argument_names:
                bound[name] = None if leaves and not over_rows else value
        return replace(self, bound=bound, over_rows=over_rows, running={}, let_calls=[])

    def _is_row_value(self, leaf: Argument | Column) -> bool:
        return isinstance(leaf, Column) or (self.in_fit and not leaf.name.startswith(SYMBOL_PREFIX))

    def for_each(
        self, indices: Sequence[str], span: Span, action: Callable[[Context], _Result]
    ) -> list[_Result]:
        """The action's result for each value of the indices that stays in range."""
        results, skipped = [], []
        for assignment in self.scope.assignments(indices, span):
            try:
                results.append(action(self.at(assignment)))
            except OutOfRange as outside:
                skipped.append(outside.diagnostic)
        if not results:
            raise ModelError(skipped[0])
        return results

    def at(self, assignment: Assignment) -> Context:
        return replace(self, indices={**self.indices, **assignment})
