"""Constraint statements: their names, their domains, and the forms that each domain allows."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count
from math import isqrt

from shapedsl.diagnostics import Diagnostic, ModelError, Span
from shapedsl.model.checked import Constraint, Part, always_met
from shapedsl.model.definiteness import is_semidefinite
from shapedsl.model.forms import Atom, Form, Nonlinear
from shapedsl.model.formulas import Formula
from shapedsl.model.regions import Domain, Region, Rows
from shapedsl.semantics import algebra, axes, codes, matrices, predicted, regions, rows
from shapedsl.semantics.conditions import Claim, claims
from shapedsl.semantics.context import Context, OutOfRange
from shapedsl.semantics.convexity import CONCAVE, first_nonlinear
from shapedsl.semantics.identities import check_identity
from shapedsl.semantics.kernels import check_smoothness
from shapedsl.semantics.labels import NeedsLevels, levels_in_force
from shapedsl.semantics.objectives import check_curvature
from shapedsl.semantics.outputs import check_outputs
from shapedsl.semantics.report import Report, each, error
from shapedsl.semantics.scope import PREDICTED, Scope
from shapedsl.syntax import tree


def constraint_names(
    nodes: Sequence[tree.ConstraintStmt], report: Report, taken: Iterable[str] = ()
) -> list[str]:
    """Unnamed constraints take the first of c1, c2, … that is not otherwise in use."""
    written: dict[str, Span] = {}
    for name in (node.name for node in nodes if node.name):
        with report.catching():
            if name.name in written:
                message = (
                    f"a constraint on line {written[name.name].line} is named `{name.name}` too"
                )
                raise error(codes.DECLARED_TWICE, message, name.span, "rename one of them")
            written[name.name] = name.span
    used = {*written, *taken}
    unused = (f"c{number}" for number in count(1) if f"c{number}" not in used)
    return [node.name.name if node.name else next(unused) for node in nodes]


def constraint(node: tree.ConstraintStmt, name: str, context: Context) -> Constraint | None:
    """None for a statement that holds whatever the unknowns are."""
    scope, report = context.scope, Report()
    node = predicted.marked(node, scope)
    context = replace(context.about([*node.conditions, node.region]), is_soft=bool(node.softening))
    softening: dict[str, Formula] = {}
    if node.softening:
        with report.catching():
            word, value = node.softening.name.name, node.softening.value
            check = context.positive if word == "penalty" else context.nonnegative
            softening[word] = check(value, f"`{word}`")
    with report.catching():
        context = replace(context, over_rows=regions.is_rows(node.region, scope))
        found = each(lambda own: _parts(own, context), _by_axes(node))
        parts = tuple(part for own in found for part in own)
    report.raise_errors()
    if not parts and predicted.is_about(node):
        parts = (always_met(node.body.text),)
    if not parts:
        message = "this constraint always holds, so it is left out"
        scope.warn(codes.ALWAYS_TRUE, message, node.body)
        return None
    penalty, within = softening.get("penalty"), softening.get("within")
    return Constraint(name, parts, penalty, within, node.body.text, node.span)


def _by_axes(node: tree.ConstraintStmt) -> list[tree.ConstraintStmt]:
    """The conditions on `predicted`, whose axes are columns, apart from the others."""
    groups: dict[bool, list[tree.Compare | tree.Shape]] = {}
    for condition in node.conditions:
        groups.setdefault(predicted.is_about(condition), []).append(condition)
    return [replace(node, conditions=tuple(own)) for own in groups.values()]


def _parts(node: tree.ConstraintStmt, context: Context) -> tuple[Part, ...]:
    scope, context = context.scope, context.about([*node.conditions, node.region])
    try:
        found = _for_each_level(node, context.mentions.indices, context)
    except ModelError as failure:
        raise ModelError(*failure.diagnostics, *_region_errors(node, context)) from None
    # A condition without the index comes once for each of its values; keep one.
    parts = tuple(dict.fromkeys(part for own in found for part in own))
    check_smoothness((form for part in parts for form in part.forms), scope, node.body)
    return parts


def _for_each_level(
    node: tree.ConstraintStmt, indices: Sequence[str], context: Context
) -> list[list[Part]]:
    """The parts for each value of the indices, and each level of the factors and groups met."""
    try:
        return context.for_each(indices, node.body, lambda inner: _parts_at(node, inner))
    except NeedsLevels as needed:
        return _for_each_level(node, [*indices, needed.index], context)


def _region_errors(node: tree.ConstraintStmt, context: Context) -> tuple[Diagnostic, ...]:
    """What is wrong with the region itself, whatever is wrong with the conditions."""
    if node.region is None or context.over_rows or context.scope.mentions([node.region]).indices:
        return ()
    report = Report()
    with report.catching():
        regions.check_alone(node.region, context)
    return report.of_severity("error")


def _parts_at(node: tree.ConstraintStmt, context: Context) -> list[Part]:
    context = replace(context, running={})
    skipped: list[OutOfRange] = []

    def claims_in_range(condition: tree.Compare | tree.Shape) -> list[Claim]:
        try:
            return claims(condition, context)
        except OutOfRange as outside:
            skipped.append(outside)
            return []

    found = [claim for own in each(claims_in_range, node.conditions) for claim in own]
    if len(skipped) == len(node.conditions):
        raise skipped[0]
    found = [claim for claim in found if not _is_plainly_true(claim)]
    if not found:
        if node.region and not context.over_rows:
            regions.check_alone(node.region, context)
        return []
    forms = [form for claim in found for form in claim.forms]
    on_columns = PREDICTED in context.mentions.written
    domains: Sequence[Domain | None] = [None] * len(found)
    if context.over_rows and (settled := rows.settle(forms, context, node.body)):
        over_rows = Rows(settled.table)
        domains = [over_rows if any(map(algebra.varies, c.forms)) else None for c in found]
        found = [_settled_claim(claim, settled, context.scope) for claim in found]
    elif (
        context.running
        and not context.over_rows
        and (node.region or any(map(algebra.varies, forms)))
    ):
        region = regions.region_over(node.region, forms, context, node.body, any_points=on_columns)
        domains = [regions.projected(region, claim.forms) for claim in found]
        _warn_of_gaps(found, region, context.scope)
    elif node.region:
        message = "nothing in this constraint runs over the region"
        raise error(codes.BAD_REGION, message, node.region.span, "leave `on` out")
    parts = [
        Part(
            claim.form,
            claim.relation,
            domain,
            claim.label + levels_in_force(context),
            claim.entries,
            written=claim.span,
            linked_bound=claim.linked_bound,
        )
        for claim, domain in zip(found, domains, strict=True)
    ]
    if on_columns:
        parts = [_straightened(part, node, context.scope) for part in parts]
    each(lambda j: _check_part(parts[j], found[j].span, context.scope), range(len(parts)))
    return [side for part in parts for side in _softenable(part)] if node.softening else parts


def _straightened(part: Part, node: tree.ConstraintStmt, scope: Scope) -> Part:
    """A part about `predicted`, moved from the axes of the columns to those of the functions."""
    span = part.written or node.body
    moved = axes.straightened(part, scope, span)
    if moved.domain != part.domain and node.region is None and "K" in scope.declarations:
        message = "`K` is in the units of the functions' arguments, and `predicted` takes columns"
        advice = "give it a region of its own with `on`, in the units of the columns"
        raise error(codes.BAD_PREDICTED, message, span, advice)
    return moved


def _softenable(part: Part) -> list[Part]:
    """A softened identity holds only roughly, and only on its region: it is two inequalities."""
    if part.relation != "==" or part.is_finite:
        return [part]
    return [
        replace(part, form=form, relation=">=", label=part.label.replace(" == ", sign))
        for form, sign in ((part.form, " >= "), (algebra.negate(part.form), " <= "))
    ]


def _settled_claim(claim: Claim, settled: rows.Settled, scope: Scope) -> Claim:
    entries = tuple(_settled_form(form, settled, scope) for form in claim.entries)
    if bound := claim.linked_bound:
        claim = replace(claim, linked_bound=replace(bound, value=settled.formula(bound.value)))
    return replace(claim, form=_settled_form(claim.form, settled, scope), entries=entries)


def _settled_form(form: Form, settled: rows.Settled, scope: Scope) -> Form:
    """Atoms keep their places, for messages."""
    for atom, _ in form.terms:
        for changed, _ in (
            settled.form(algebra.single(atom)).terms if atom in scope.atom_spans else ()
        ):
            scope.atom_spans.setdefault(changed, scope.atom_spans[atom])
    return settled.form(form)


def _is_plainly_true(claim: Claim) -> bool:
    if any(form.terms for form in claim.forms):
        return False
    value = algebra.constant_value(claim.form)
    if value is None or None in map(algebra.constant_value, claim.entries):
        message = f"`{claim.label}` has no function or variable in it, so no fit can make it hold"
        raise error(codes.NO_UNKNOWN, message, claim.span)
    if value < 0 or (value > 0 and claim.relation == "==") or _is_indefinite(claim.entries):
        raise error(codes.NO_UNKNOWN, f"`{claim.label}` can never hold", claim.span)
    return True


def _is_indefinite(entries: Sequence[Form]) -> bool:
    span = range(isqrt(2 * len(entries)))
    matrix = matrices.Matrix(dict(zip(matrices.triangle(span), entries, strict=True)), len(span))
    used = [i for i in span if any(matrix.entry(i, j) != Form() for j in span)]
    constants = [[matrix.entry(i, j).constant for j in used] for i in used]
    return bool(used) and not is_semidefinite(constants)


def _warn_of_gaps(found: Sequence[Claim], region: Region, scope: Scope) -> None:
    word = next((claim.word for claim in found if claim.word), None)
    if word and region.span and regions.is_disconnected(region):
        message = f"the region is in pieces, and `{word}` compares nothing across a gap"
        advice = "use one interval that spans the gaps, or compare values: `f(1) <= f(2)`"
        scope.warn(codes.DISCONNECTED, message, region.span, advice)


def _check_part(part: Part, span: Span, scope: Scope) -> None:
    if not any(form.terms for form in part.forms):
        raise error(codes.NO_UNKNOWN, f"the unknowns in `{part.label}` cancel", span)
    for form in part.forms:
        check_outputs(form, part.domain, scope, span)
    if part.relation == ">=" and part.is_finite:
        check_curvature(part.form, CONCAVE, "a constraint must be convex", scope, span)
    elif atom := next(filter(None, map(first_nonlinear, part.forms)), None):
        place = scope.atom_spans.get(atom, span)
        kind = {"==": "an equality", ">>": "a matrix"}.get(
            part.relation, "a constraint on a region"
        )
        message = f"{kind} must be affine in the unknowns, and `{place.text}` is not"
        raise error(codes.NOT_AFFINE, message, place, _affine_advice(part, atom, place))
    elif part.relation == "==" and isinstance(part.domain, Region) and not part.is_finite:
        check_identity(part, part.domain, scope, span)


def _affine_advice(part: Part, atom: Atom, place: Span) -> str:
    if part.relation == "==":
        return "bound it with `<=` or `>=` instead"
    if part.relation == ">>" or not isinstance(atom, Nonlinear):
        return "bound it by a `variable` in a constraint of its own, and use the variable here"
    if atom.name == "abs" and place.text.startswith("abs("):
        return f"write both bounds, as in `-c <= {place.text[4:-1]} <= c`"
    if atom.name in ("min", "max"):
        return "write one inequality for each operand"
    return "move it to the other side, as in `f <= log(2)` for `exp(f) <= 2`, or use `on rows`"
