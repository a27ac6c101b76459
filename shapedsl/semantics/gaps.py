"""The `missing` clause: the terms that stand in for a gap, and what a constraint must cover."""

from dataclasses import replace

from shapedsl.diagnostics import Span, did_you_mean
from shapedsl.model.checked import FitStatement, Output, Part
from shapedsl.model.forms import Atom, Evaluation, Form, Variable
from shapedsl.model.formulas import Formula, apply
from shapedsl.model.kernels import Wide
from shapedsl.model.printing import name_text
from shapedsl.semantics import algebra, codes, labels
from shapedsl.semantics.context import SYMBOL_PREFIX, Context
from shapedsl.semantics.report import error, listing
from shapedsl.semantics.scope import PREDICTED, FitTerm, Scope
from shapedsl.syntax import tree

_MANNERS = ("keep", "drop")


def keeps_missing(node: tree.FitStmt) -> bool | None:
    """What the `missing` clause says, if there is one."""
    if node.missing is None or node.missing.is_word(*_MANNERS):
        return None if node.missing is None else node.missing.is_word("keep")
    advice = did_you_mean(node.missing.text, _MANNERS) or "write `missing keep` or `missing drop`"
    message = f"`{node.missing.text}` is not a way to treat a missing input"
    raise error(codes.UNKNOWN_NAME, message, node.missing.span, advice)


def with_manner(fit: FitStatement, scope: Scope) -> FitStatement:
    """The fit, marked if it keeps missing inputs: by default, if one of its functions is wide."""
    node = next(fitted.node for fitted in scope.fitted if fitted.node.span == fit.span)
    names = {member.function for member in fit.members} - scope.shrunk
    is_wide = any(isinstance(scope.kernels.get(name), Wide) for name in names)
    keeps = keeps_missing(node)
    if not keeps:
        return replace(fit, keeps_missing=is_wide and keeps is None)
    outputs = tuple(_with_gaps(output, fit.span, scope) for output in fit.outputs)
    return replace(fit, outputs=outputs, keeps_missing=True)


def _with_gaps(output: Output, span: Span | None, scope: Scope) -> Output:
    """Where a `linear` or a `factor` lacks a column, a term `missing(column)` takes its place."""
    coefficients = {own for term in scope.terms.values() for own in term.variables}
    terms, gaps = [], dict[Atom, Formula]()
    for atom, factor in output.prediction.terms:
        columns = [x for x in algebra.running(factor) if atom in coefficients]
        terms.append((atom, apply("known", factor) if columns else factor))
        scope.gapped[atom] = tuple(column.name for column in columns)
        for column in columns:
            text = f"missing({name_text(column.name)})"
            if (span, text) not in scope.terms:
                assert span is not None
                earlier = sum(other == text for _, other in scope.terms)
                own = FitTerm("factor", (Variable(text + f" {earlier + 1}" * bool(earlier)),), span)
                # Put first, it is the last to be set to zero by convention.
                scope.terms = {(span, text): own} | scope.terms
            gaps.setdefault(scope.terms[span, text].variables[0], apply("missing", column))
    return replace(output, prediction=Form((*terms, *gaps.items()), output.prediction.constant))


def check_gaps(part: Part, context: Context) -> None:
    """A total is written out for the rows that have the columns of its `linear` and `factor`.

    A slope loses nothing by that in a term whose only column is the one along which it is taken.
    """
    scope, named = context.scope, context.mentions.written
    if not scope.gapped:
        return
    atoms = [atom for form in part.forms for atom, _ in form.terms]
    has_level = any(
        atom == Variable("intercept") or (isinstance(atom, Evaluation) and not any(atom.order))
        for atom in atoms
    )
    is_let = any(isinstance(scope.declarations.get(name), tree.LetDecl) for name in named)
    read = {scope.gapped.get(atom, ()) for atom in atoms}
    is_total = has_level or is_let or PREDICTED in named or len(read) > 1
    lacking = {name for own in read if is_total and (has_level or own[1:]) for name in own}
    # A factor's levels also stand in for those of the same label in a function, but for its gap.
    members = (member for form in part.forms for member in form.members())
    shared = {c.name for m in members for c in scope.label_slots.get(m.function, {}).values()}
    shared &= {name for own in scope.gapped.values() for name in own}
    lacking |= {name for name in shared if SYMBOL_PREFIX + name in context.indices}
    if lacking and (context.running or labels.levels_in_force(context)):
        lacked = listing(sorted(lacking), "or")
        message = f"this would not cover the rows that lack {lacked}, which `missing keep` keeps"
        advice = "make those columns arguments of a function, or write `missing drop`"
        raise error(codes.BAD_WIDE, message, part.written, advice)
