"""`p logconcave`: the density is fitted by its logarithm, and its name becomes a let.

So `p` in a declaration, a fit or a `norm` means the function `log(p)`, as it does in a condition
that says the same of both. Anywhere else it is `exp` of that.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeGuard

from shapedsl.model.checked import is_logarithm, logarithm_name
from shapedsl.model.shape_words import SHAPE_WORDS
from shapedsl.semantics import codes, declarations
from shapedsl.semantics.predicted import WORD, head_of
from shapedsl.semantics.scope import DERIVATIVE, Scope
from shapedsl.semantics.shorthands import changed
from shapedsl.syntax import tree

_LOGCONCAVE = "logconcave"
# In more, a semidefinite Hessian on the whole region takes many minutes.
_MOST_ARGUMENTS = 2


def densities(statements: Sequence[tree.Stmt]) -> set[str]:
    """Those that a constraint calls log-concave."""
    fitted = {head_of(own.function).text for own in statements if isinstance(own, tree.DensityStmt)}
    shapes = (node for own in statements for node in own.walk() if isinstance(node, tree.Shape))
    return fitted & {head_of(own.subject).text for own in shapes if _LOGCONCAVE in _words(own)}


def is_logged(node: tree.Expr) -> bool:
    return isinstance(head := head_of(node), tree.Name) and is_logarithm(head.name)


def written_out(
    statements: Sequence[tree.Stmt], scope: Scope, is_imposed: bool = True
) -> tuple[tree.Stmt, ...]:
    """Statements that are only verified may bound the density too."""

    def logged(node: tree.SyntaxNode) -> tree.SyntaxNode:
        if isinstance(node, tree.Name) and node.name in scope.logged:
            return replace(node, name=logarithm_name(node.name))
        return node

    def where_meant(node: tree.SyntaxNode) -> tree.SyntaxNode:
        if isinstance(node, tree.Shape) and _LOGCONCAVE in _words(node) and is_whole:
            _check_subject(node, scope)
        is_norm = isinstance(node, tree.Call) and node.callee.is_word("norm")
        if is_norm or isinstance(node, tree.DensityStmt) or _is_ordinal(node, scope):
            return changed(node, logged)
        if not is_imposed and _is_bound(node, scope):
            sides = (
                changed(own, logged) if _is_density(own, scope) else _log(own) for own in node.sides
            )
            return replace(node, sides=tuple(sides))
        if isinstance(node, tree.FunctionDecl) and node.name.name in scope.logged:
            return replace(node, name=changed(node.name, logged))
        return node

    if not scope.logged and not any(_LOGCONCAVE in own.text for own in statements):
        return tuple(statements)
    is_whole = not any(isinstance(own, tree.BrokenStmt) for own in statements)
    found = tuple(changed(own, where_meant) for own in statements)
    return tuple(_admitted(own, found, scope) for own in found)


def declare_densities(scope: Scope) -> None:
    """Once their logarithms are declared."""
    for name in sorted(scope.logged):
        if not isinstance(log := scope.declarations.get(logarithm_name(name)), tree.FunctionDecl):
            scope.failed.add(name)
            continue
        span = log.name.span
        if len(log.parameters) > _MOST_ARGUMENTS:
            message = f"a log-concave density can have at most {_MOST_ARGUMENTS} arguments"
            advice = "leave `logconcave` out, or fit a density for each group, as in `p[kind](x)`"
            scope.complain(codes.BAD_LOGCONCAVE, message, span, advice)
        body = tree.Call(span, tree.Name(span, "exp"), (tree.Call(span, log.name, log.parameters),))
        with scope.report.catching():
            declarations.declare(
                tree.LetDecl(span, tree.Name(span, name), log.parameters, body), scope
            )


def _words(shape: tree.Shape) -> list[str]:
    return [node.word.name for node in shape.walk() if isinstance(node, tree.ShapeWord)]


def _is_ordinal(node: tree.SyntaxNode, scope: Scope) -> bool:
    """Whether a condition only orders one density's values, or is its log-concavity."""
    if isinstance(node, tree.Shape):
        entries = (SHAPE_WORDS.get(word) for word in _words(node) if word != _LOGCONCAVE)
        is_kept = all(own is None or (own.order == 1 and own.sign) for own in entries)
        return is_kept and head_of(node.subject).is_word(*scope.logged)
    if not isinstance(node, tree.Compare) or {"<<", ">>"} & {*node.relations}:
        return False
    curves = {own.callee if isinstance(own, tree.Call) else own for own in node.sides}
    return len(curves) == 1 and head_of(node.sides[0]).is_word(*scope.logged)


def _is_bound(node: tree.SyntaxNode, scope: Scope) -> TypeGuard[tree.Compare]:
    """Whether it compares densities with positive numbers, as it does their logarithms."""
    if not isinstance(node, tree.Compare) or "==" in node.relations:
        return False
    others = [own for own in node.sides if not _is_density(own, scope)]
    return all(isinstance(own, tree.Numeral) and own.value > 0 for own in others)


def _is_density(node: tree.Expr, scope: Scope) -> bool:
    return head_of(node).is_word(*scope.logged)


def _log(node: tree.Expr) -> tree.Expr:
    return tree.Call(node.span, tree.Name(node.span, "log"), (node,))


def _check_subject(node: tree.Shape, scope: Scope) -> None:
    if not head_of(node.subject).is_word(*scope.logged):
        message = (
            "`logconcave` is for a density that is fitted with it, "
            f"and `{node.subject.text}` is none"
        )
        advice = (
            "write `fit density p(x) on [0, 10]; p logconcave`; "
            "for a mean, fit its logarithm or use a log link, and write `concave`"
        )
        scope.complain(codes.BAD_LOGCONCAVE, message, node.span, advice)


def _admitted(node: tree.Stmt, statements: Sequence[tree.Stmt], scope: Scope) -> tree.Stmt:
    """Scaling to a mass of 1 must not change what the model imposes or minimizes."""
    if isinstance(node, tree.FunctionDecl) and node.trend and node.trend.is_word("none"):
        reads: tree.SyntaxNode | None = node.trend if is_logged(node.name) else None
    elif isinstance(node, tree.ConstraintStmt | tree.ObjectiveStmt | tree.FitStmt):
        names, lets = {*scope.logged}, [own for own in statements if isinstance(own, tree.LetDecl)]
        while more := {own.name.name for own in lets if _reading(own.body, names, scope)} - names:
            names |= more
        reads = _reading(node, names | ({WORD} if scope.logged else set()), scope)
    else:
        reads = None
    if reads is None:
        return node
    message = (
        f"a log-concave density is fitted by its logarithm, so `{reads.text}` cannot stand here"
    )
    advice = (
        "it takes `increasing`, `decreasing`, `unimodal` and orders such as `p(1) >= p(2)`; "
        "to impose a bound or a moment, write `unimodal` in place of `logconcave`"
    )
    scope.complain(codes.BAD_LOGCONCAVE, message, reads.span, advice)
    return tree.BrokenStmt(node.span, None, ()) if not isinstance(node, tree.FunctionDecl) else node


def _reading(node: tree.SyntaxNode, names: set[str], scope: Scope) -> tree.Name | None:
    for name, _, _ in scope.names_in([node]):
        spelling = DERIVATIVE.fullmatch(name.name)
        if name.name in names or (spelling and spelling[2] in names):
            return name
    return None
