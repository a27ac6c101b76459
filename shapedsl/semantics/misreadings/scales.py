"""`0 <= f <= 1` where `f` is a logit or a log mean: a bound that was meant for the prediction."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

from shapedsl.diagnostics import Diagnostic, ModelError
from shapedsl.model.forms import Atom, Evaluation, Form, Variable
from shapedsl.model.formulas import ONE, Argument, Column, Formula, Number, Operation, apply
from shapedsl.model.levels import indicated, labelled_columns
from shapedsl.model.links import MEANS, SCALES, LinkedBound, linked_text, mean_text
from shapedsl.model.losses import Link
from shapedsl.model.shape_words import SHAPE_WORDS
from shapedsl.semantics import algebra, codes, constraints, predicted, regions
from shapedsl.semantics.context import Context
from shapedsl.semantics.scope import Fitted, Scope
from shapedsl.syntax import tree

_Relation = Literal[">=", "<="]
_ANY_INPUT = Argument("")


@dataclass(frozen=True)
class _Bound:
    """A bound on the whole right side of a fit with a link.

    `value` is None where `text` is worked out by a function, as in `log(2)`, or from the data.
    """

    statement: tree.ConstraintStmt
    condition: tree.Condition
    subject: tree.Expr
    relation: _Relation
    text: str
    value: float | None
    fitted: Fitted
    link: Link

    @property
    def is_of_link_scale(self) -> bool:
        """Whether no probability or mean would be given this bound."""
        if self.value is None:
            return False
        is_beyond = self.value < 0 or (self.link == "logit" and self.value > 1)
        return is_beyond or bool(self.as_prediction.is_never_met(self.value))

    @property
    def is_suspect(self) -> bool:
        if self.value is None or self.is_of_link_scale:
            return False
        return self.link == "logit" or (self.relation, self.value) in ((">=", 0), ("<=", 1))

    @property
    def as_prediction(self) -> LinkedBound:
        return LinkedBound(self.link, self.relation, Number(self.value or 0.0))


def bounds_before_links(statements: Sequence[tree.Stmt], context: Context) -> list[Diagnostic]:
    """An error for each such condition, unless another bound shows that the scale is known."""
    if not any(fitted.link for fitted in context.scope.fitted):
        return []
    nodes = (node for node in statements if isinstance(node, tree.ConstraintStmt))
    bounds = [bound for node in nodes for bound in _bounds(node, context)]
    understood = {id(bound.fitted) for bound in bounds if bound.is_of_link_scale}
    alike: dict[tuple[int, int], list[_Bound]] = {}
    for bound in (bound for bound in bounds if id(bound.fitted) not in understood):
        alike.setdefault((id(bound.condition), id(bound.subject)), []).append(bound)
    return [_refusal(own, context) for own in alike.values() if any(b.is_suspect for b in own)]


def _bounds(node: tree.ConstraintStmt, context: Context) -> Iterator[_Bound]:
    scope = context.scope
    node = predicted.marked(node, scope)
    for condition in (own for own in node.conditions if not predicted.is_about(own)):
        for subject, relation, limit in _compared(condition, scope):
            if (fitted := _fit_of(subject, node, context)) and fitted.link:
                text, value = (limit.text, _plain_value(limit, context)) if limit else ("0", 0.0)
                yield _Bound(node, condition, subject, relation, text, value, fitted, fitted.link)


def _compared(
    condition: tree.Condition, scope: Scope
) -> Iterator[tuple[tree.Expr, _Relation, tree.Expr | None]]:
    """Each side that is held to a known one. A shape word's zero is None."""
    if isinstance(condition, tree.Shape):
        for entry in (SHAPE_WORDS[own.word.name] for own in condition.words if not own.then):
            if not entry.order and entry.over != "members":
                yield condition.subject, ">=" if entry.sign > 0 else "<=", None
        return
    for (left, right), sign in zip(pairwise(condition.sides), condition.relations, strict=True):
        low, high = (left, right) if sign == "<=" else (right, left)
        if sign in ("<=", ">=") and _is_known(low, scope):
            yield high, ">=", low
        elif sign in ("<=", ">=") and _is_known(high, scope):
            yield low, "<=", high


def _is_known(node: tree.Expr, scope: Scope) -> bool:
    names = (name.name for name, _, _ in scope.names_in(_written_out(node, scope)))
    return not any(scope.may_be_unknown(n) and _definition(n, scope) is None for n in names)


def _plain_value(node: tree.Expr, context: Context) -> float | None:
    pieces = (inner for own in _written_out(node, context.scope) for inner in own.walk())
    if any(isinstance(piece, tree.Call) for piece in pieces):
        return None
    try:
        return context.number(node, "a bound")
    except ModelError:
        return None  # It varies with the point, the row or an index.


def _written_out(node: tree.Expr, scope: Scope) -> list[tree.Expr]:
    """The expression, and the definitions of the params and lets that it rests on."""
    found, seen = [node], set()
    for own in found:
        for name in (name.name for name, _, _ in scope.names_in([own])):
            if name not in seen and (definition := _definition(name, scope)):
                seen.add(name)
                found.append(definition)
    return found


def _definition(name: str, scope: Scope) -> tree.Expr | None:
    match scope.declarations.get(name):
        case tree.ParamDecl(value=definition) | tree.LetDecl(parameters=(), body=definition):
            return definition
    return None


def _bounded(
    subject: tree.Expr, limit: float, node: tree.ConstraintStmt, context: Context
) -> list[Form]:
    """The forms of `subject >= limit` with the statement's clauses; none if that is an error."""
    alone = tree.Compare(subject.span, (subject, tree.Numeral(subject.span, limit)), (">=",))
    try:
        found = constraints.constraint(replace(node, conditions=(alone,)), "", context)
    except ModelError:
        return []
    return [part.form for part in found.parts] if found else []


def _fit_of(subject: tree.Expr, node: tree.ConstraintStmt, context: Context) -> Fitted | None:
    """The fit with a link whose whole right side the subject is."""
    scope, forms = context.scope, _bounded(subject, 0.0, node, context)
    for fitted in (own for own in scope.fitted if own.link):
        sides = [output.prediction for output in fitted.outputs.values()]
        outlines = {_outline(side) for side in sides}
        unknowns = {_unknown(atom, scope) for side in sides for atom, _ in side.terms}
        for form in forms:
            read = {_unknown(atom, scope) for atom, _ in form.terms}
            if read <= unknowns and _outline(form) in outlines:
                return fitted
    return None


def _unknown(atom: Atom, scope: Scope) -> object:
    """The member or the variable; its family, where only the data will tell the members."""
    if not isinstance(atom, Evaluation):
        return atom
    name = atom.member.function
    return name if scope.open_indices.intersection(scope.indices_of(name)) else atom.member


def _outline(form: Form) -> object:
    """The form without its points and members, and with one term for all the levels of a column."""
    terms: dict[object, object] = {}
    for atom, factor in form.terms:
        match atom:
            case Evaluation(member, order, point):
                kind, place = (member.function, order), point
            case Variable(name):
                kind, place = (name, ()), ()
            case _:
                kind, place = (type(atom).__name__, ()), ()
        term = kind, _anonymous(factor)
        terms[(term, place) if labelled_columns(factor) else atom] = term
    return frozenset(Counter(terms.values()).items()), _anonymous(form.constant)


def _anonymous(formula: Formula) -> Formula:
    if indicated(formula):
        return ONE
    if isinstance(formula, Operation):
        return apply(formula.name, *map(_anonymous, formula.operands))
    return _ANY_INPUT if isinstance(formula, Argument | Column) else formula


def _refusal(bounds: Sequence[_Bound], context: Context) -> Diagnostic:
    first = bounds[0]
    link, subject, mean = first.link, first.subject.text, MEANS[first.link]
    if _is_as_predicted(first, context):
        word = predicted.WORD
        of_mean = _spelled(word, [(b, b.text) for b in bounds])
        of_link = _spelled(word, [(b, mean_text(link, b.text)) for b in bounds])
    else:
        needed = [
            b for b in bounds if b.value is None or not b.as_prediction.is_always_met(b.value)
        ]
        of_mean = _spelled(subject, [(b, linked_text(link, b.text)) for b in needed])
        of_link = _spelled(subject, [(b, f"log(exp({b.text}))") for b in bounds])
    message = f"`{subject}` is the {SCALES[link]} of the fit, so this does not bound the {mean}"
    for_mean = f"write `{of_mean}`" if of_mean else "leave it out, because the link sees to it"
    advice = f"to bound the {mean}, {for_mean}; to bound the {SCALES[link]}, write `{of_link}`"
    return Diagnostic(codes.BOUND_BEFORE_LINK, message, first.condition.span, advice)


def _is_as_predicted(bound: _Bound, context: Context) -> bool:
    """Whether `predicted` can stand for the subject, and is then held at the same points."""
    scope, node, subject = context.scope, bound.statement, bound.subject
    word = tree.Name(subject.span, predicted.WORD)
    if scope.is_taken(predicted.WORD) or not _bounded(word, 0.5, node, context):
        return False
    if node.region and not regions.is_rows(node.region, scope):
        atoms = algebra.open_evaluations(o.prediction for o in bound.fitted.outputs.values())
        is_in_columns = all(isinstance(c, Column) for atom in atoms for c in atom.point)
        # In a sum, the axes may come in another order.
        if not (is_in_columns and isinstance(predicted.head_of(subject), tree.Name)):
            return False
    picks = (
        own
        for inner in subject.walk()
        if isinstance(inner, tree.Call | tree.Subscript)
        for own in (inner.operands if isinstance(inner, tree.Call) else inner.indices)
    )
    return all(isinstance(own, tree.Name) and own.name not in scope.params for own in picks)


def _spelled(subject: str, limits: Sequence[tuple[_Bound, str]]) -> str | None:
    """A constraint with these bounds, and the clauses of their statement."""
    if not limits:
        return None
    lower, upper = ([text for b, text in limits if b.relation == sign] for sign in (">=", "<="))
    if len(lower) == len(upper) == 1:
        text = f"{lower[0]} <= {subject} <= {upper[0]}"
    else:
        text = " and ".join(f"{subject} {bound.relation} {limit}" for bound, limit in limits)
    node = limits[0][0].statement
    region = f" on {node.region.text}" if node.region else ""
    return text + region + (f" {node.softening.text}" if node.softening else "")
