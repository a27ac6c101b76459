"""`fit y ~ s(x) + s(z)`: two functions in R, and one here."""

from collections.abc import Iterator, Sequence
from itertools import chain, count

from shapedsl.diagnostics import Diagnostic
from shapedsl.model.forms import Evaluation, Form
from shapedsl.model.formulas import ONE, Number
from shapedsl.model.printing import name_text
from shapedsl.semantics import algebra, codes
from shapedsl.semantics.scope import Scope
from shapedsl.syntax import tree


def shared_by_accident(by_use: Sequence[tree.FunctionDecl], scope: Scope) -> Iterator[Diagnostic]:
    """An error for each undeclared function that a fit adds to itself at other columns."""
    for fitted in scope.fitted:
        for name in (function.name.name for function in by_use):
            if any(_is_added_up(name, output.prediction) for output in fitted.outputs.values()):
                yield _refusal(name, fitted.node, scope)


def _is_added_up(name: str, prediction: Form) -> bool:
    """A difference, an average or a weighted sum of one function's values is no habit from R."""
    terms = [
        (atom, factor)
        for atom, factor in prediction.terms
        if isinstance(atom, Evaluation) and atom.member.function == name and not any(atom.order)
    ]
    if any(isinstance(factor, Number) and factor.value < 0 for _, factor in terms):
        return False
    plain = (algebra.single(atom) for atom, factor in terms if factor == ONE)
    columns = {frozenset(algebra.running_leaves(form)) for form in plain}
    return len(columns - {frozenset()}) > 1


def _refusal(name: str, fit: tree.FitStmt, scope: Scope) -> Diagnostic:
    side = fit.prediction
    heads = (node.callee for node in side.walk() if isinstance(node, tree.Call))
    calls = [head for head in heads if head.is_word(name)]
    apart = side.rewritten(zip(calls, _unused_names(name, fit, scope), strict=False))
    arguments = ", ".join(map(name_text, scope.arguments_of(name)))
    message = (
        f"`{name}` is not declared, and this would fit one and the same `{name}` to each column"
    )
    advice = (
        f"for a function of each, write `{apart}`; "
        f"for one that they share, declare it: `function {name}({arguments})`"
    )
    return Diagnostic(codes.SHARED_BY_ACCIDENT, message, side.span, advice)


def _unused_names(name: str, fit: tree.FitStmt, scope: Scope) -> Iterator[str]:
    taken = {*scope.declarations, *scope.index_names, *scope.argument_names}
    taken |= {node.name for node in fit.walk() if isinstance(node, tree.Name)}
    names = chain("fgh", (f"f{number}" for number in count(1)))
    return (own for own in names if own == name or not (own in taken or scope.tables_with(own)))
