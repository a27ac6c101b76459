"""Constraint statements: their names, their domains, and the forms that each domain allows."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count
from math import isqrt

from shapedsl.diagnostics import Diagnostic, ModelError, Span
from shapedsl.model.checked import Constraint, Part, always_met
from shapedsl.model.definiteness import is_semidefinite
from shapedsl.model.forms import Atom, Evaluation, Form, Nonlinear, Variable
from shapedsl.model.formula_calculus import degree_in
from shapedsl.model.formulas import ZERO, Argument, Formula, varies
from shapedsl.model.horizons import TRAJECTORY
from shapedsl.model.kernels import is_complete, is_spline
from shapedsl.model.regions import Region, Rows
from shapedsl.model.shape_words import SHAPE_WORDS
from shapedsl.semantics import (
    algebra,
    codes,
    gaps,
    matrices,
    predicted,
    reductions,
    regions,
    rows,
    turns,
    wide,
)
from shapedsl.semantics.conditions import claims
from shapedsl.semantics.context import Context, OutOfRange
from shapedsl.semantics.convexity import CONCAVE, check_curvature, first_nonlinear
from shapedsl.semantics.functions import check_smoothness
from shapedsl.semantics.labels import NeedsLevels, levels_in_force
from shapedsl.semantics.outputs import check_outputs, is_output
from shapedsl.semantics.report import Report, each, each_joined, error, listing
from shapedsl.semantics.scope import PREDICTED, Scope
from shapedsl.syntax import tree

_BAND = "write a band, such as `-0.01 <= left - right <= 0.01`, or use `on {…}`"


def constraint_names(
    nodes: Sequence[tree.ConstraintStmt], scope: Scope, taken: Iterable[str]
) -> list[str]:
    """Unnamed constraints take the first of c1, c2, … that is not otherwise in use."""
    written: dict[str, tree.Name] = {}
    for name in (node.name for node in nodes if node.name):
        if (first := written.setdefault(name.name, name)) is not name:
            message = f"a constraint on line {first.span.line} is named `{name.name}` too"
            scope.complain(codes.DECLARED_TWICE, message, name.span, "rename one of them")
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
        parts = tuple(each_joined(lambda own: _parts(own, context), _by_axes(node)))
    report.raise_errors()
    if not parts and predicted.is_about(node):
        parts = (always_met(node.body.text),)
    if not parts:
        message = "this constraint always holds, so it is left out"
        scope.complain(codes.ALWAYS_TRUE, message, node.body)
        return None
    penalty, within = softening.get("penalty"), softening.get("within")
    return Constraint(name, parts, penalty, within, node.body.text, node.span)


def _by_axes(node: tree.ConstraintStmt) -> list[tree.ConstraintStmt]:
    """The conditions on `predicted`, whose axes are columns, apart from the others."""
    groups: dict[bool, list[tree.Condition]] = {}
    for condition in node.conditions:
        groups.setdefault(predicted.is_about(condition), []).append(condition)
    return [replace(node, conditions=tuple(own)) for own in groups.values()]


def _parts(node: tree.ConstraintStmt, context: Context) -> list[Part]:
    scope, context = context.scope, context.about([*node.conditions, node.region])
    try:
        found = _for_each_level(node, context.mentions.indices, context)
    except ModelError as failure:
        raise ModelError(*failure.diagnostics, *_region_errors(node, context)) from None
    # A condition without the index comes once for each of its values; keep one.
    parts = turns.merged([part for own in found for part in own], scope)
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

    def claims_in_range(condition: tree.Condition) -> list[Part]:
        try:
            return claims(condition, context)
        except OutOfRange as outside:
            skipped.append(outside)
            return []

    parts = each_joined(claims_in_range, node.conditions)
    if len(skipped) == len(node.conditions):
        raise skipped[0]
    parts = [part for part in parts if not _is_plainly_true(part)]
    if not parts:
        if node.region and not context.over_rows:
            regions.check_alone(node.region, context)
        return []
    each(lambda part: wide.check_labels(part, context.scope), parts)
    levels = levels_in_force(context)
    parts = [replace(own, label=own.label + levels) for own in _with_domains(parts, node, context)]
    if PREDICTED in context.mentions.written:
        parts = [_straightened(part, node, context.scope) for part in parts]
    each(lambda part: gaps.check_gaps(part, context), parts)
    each(lambda part: _check_part(part, part.written or node.body, context.scope), parts)
    return [side for part in parts for side in _softenable(part)] if node.softening else parts


def _with_domains(parts: list[Part], node: tree.ConstraintStmt, context: Context) -> list[Part]:
    """Each part over the rows, or over as much of the region as it varies with."""
    forms = [form for part in parts for form in part.forms]
    if context.over_rows:
        where = reductions.chosen(regions.row_tests(node.region, context.scope) or [], context)
        if source := rows.source_of([*forms, algebra.plain(where)], context, node.body):
            chosen = Rows(source.table, where=source.formula(where))
            return [_on_rows(part, source, chosen, context.scope) for part in parts]
    elif context.running and (node.region or any(map(algebra.varies, forms))):
        on_columns = PREDICTED in context.mentions.written
        region = regions.region_over(node.region, forms, context, node.body, any_points=on_columns)
        _warn_of_gaps(parts, node, region, context.scope)
        return [replace(part, domain=regions.projected(region, part.forms)) for part in parts]
    if node.region:
        message = "nothing in this constraint runs over the region"
        raise error(codes.BAD_REGION, message, node.region.span, "leave `on` out")
    return parts


def _straightened(part: Part, node: tree.ConstraintStmt, scope: Scope) -> Part:
    """A part about `predicted`, moved from the axes of the columns to those of the functions."""
    span = part.written or node.body
    moved = predicted.straightened(part, scope, span)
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


def _on_rows(part: Part, source: rows.RowSource, chosen: Rows, scope: Scope) -> Part:
    places = scope.atom_spans
    # Atoms keep their places, for messages.
    for atom in (a for form in (*part.entries, part.form) for a, _ in form.terms if a in places):
        for changed, _ in source.form(algebra.single(atom)).terms:
            places.setdefault(changed, places[atom])
    if bound := part.linked_bound:
        part = replace(part, linked_bound=replace(bound, value=source.formula(bound.value)))
    domain = chosen if any(map(algebra.varies, part.forms)) else None
    entries = tuple(map(source.form, part.entries))
    return replace(part, form=source.form(part.form), entries=entries, domain=domain)


def _is_plainly_true(part: Part) -> bool:
    if any(form.terms for form in part.forms):
        return False
    value = algebra.constant_value(part.form)
    if value is None or None in map(algebra.constant_value, part.entries):
        message = f"`{part.label}` has no function or variable in it, so no fit can make it hold"
        raise error(codes.NO_UNKNOWN, message, part.written)
    if value < 0 or (value > 0 and part.relation == "==") or _is_indefinite(part.entries):
        raise error(codes.NO_UNKNOWN, f"`{part.label}` can never hold", part.written)
    return True


def _is_indefinite(entries: Sequence[Form]) -> bool:
    span = range(isqrt(2 * len(entries)))
    matrix = matrices.FormMatrix(
        dict(zip(matrices.triangle(span), entries, strict=True)), len(span)
    )
    used = [i for i in span if any(matrix.entry(i, j) != Form() for j in span)]
    constants = [[matrix.entry(i, j).constant for j in used] for i in used]
    return bool(used) and not is_semidefinite(constants)


def _warn_of_gaps(
    parts: list[Part], node: tree.ConstraintStmt, region: Region, scope: Scope
) -> None:
    ends = {part.written.end for part in parts if part.written}
    shapes = (own for own in node.walk() if isinstance(own, tree.ShapeWord))
    words = (shape.word.name for shape in shapes if shape.span.end in ends)
    word = next((word for word in words if SHAPE_WORDS[word].order), None)
    if word and region.span and regions.is_disconnected(region):
        message = f"the region is in pieces, and `{word}` compares nothing across a gap"
        advice = "use one interval that spans the gaps, or compare values: `f(1) <= f(2)`"
        scope.complain(codes.DISCONNECTED, message, region.span, advice)


def _check_part(part: Part, span: Span, scope: Scope) -> None:
    if not any(form.terms for form in part.forms):
        raise error(codes.NO_UNKNOWN, f"the unknowns in `{part.label}` cancel", span)
    if part.side:
        turns.check_side(part, scope, span)
    for form in part.forms:
        check_outputs(form, part.domain, scope, span)
    if part.relation == ">=" and part.is_finite:
        check_curvature(part.form, CONCAVE, "a constraint must be convex", scope, span)
    elif atom := next(filter(None, map(first_nonlinear, part.forms)), None):
        place = scope.atom_spans.get(atom, span)
        kind = {"==": "an equality", ">>": "a matrix", ">=": "a constraint on a region"}
        message = f"{kind[part.relation]} must be affine in the unknowns, and `{place.text}` is not"
        raise error(codes.NOT_AFFINE, message, place, _affine_advice(part, atom, place))
    elif part.relation == "==" and isinstance(part.domain, Region) and not part.is_finite:
        _check_identity(part, part.domain, scope, span)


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


def _check_identity(part: Part, region: Region, scope: Scope, span: Span) -> None:
    """The combination must lie in one space: of splines on a span, or of a kernel everywhere."""
    names = {member.function for member in part.form.members()}
    splines = (is_spline(scope.kernels.get(n), len(scope.arguments_of(n))) for n in names)
    if names and TRAJECTORY not in names and all(splines):
        obstacle = _obstacle_in_spline(part, region)
    else:
        obstacle = _obstacle_in_form(part, region) or _obstacle_in_spaces(part, scope)
    if obstacle:
        message = f"this equality cannot be made to hold at every point of a region: {obstacle}"
        raise error(codes.CONTINUOUS_EQUALITY, message, span, _BAND)


def _obstacle_in_spline(part: Part, region: Region) -> str | None:
    terms = [(atom, factor) for atom, factor in part.form.terms if isinstance(atom, Evaluation)]
    if any(not isinstance(atom, Evaluation | Variable) for atom, _ in part.form.terms):
        return "it has a sum, a mean or an integral in it"
    if any(varies(factor) for _, factor in terms):
        return "a function's coefficient varies with the point"
    if any(varies(x) and not isinstance(x, Argument) for atom, _ in terms for x in atom.point):
        return "a function is taken at a shifted or scaled point"
    if len({sum(atom.order) for atom, _ in terms if any(map(varies, atom.point))}) > 1:
        return "it ties derivatives of different orders, as no spline does"
    formulas = (part.form.constant, *(factor for _, factor in part.form.terms))
    if any(degree_in(formula, axis) is None for formula in formulas for axis in region.axes):
        return "a term is not a polynomial, and a spline is one between its knots"
    return None


def _obstacle_in_form(part: Part, region: Region) -> str | None:
    form = part.form
    atoms = [atom for atom, _ in form.terms if not isinstance(atom, Variable)]
    values = [atom for atom in atoms if isinstance(atom, Evaluation)]
    if len(values) < len(atoms):
        return "it has a sum, a mean or an integral in it"
    if any(map(is_output, values)):
        return "only `dynamics` can tie states together at every instant"
    if any(any(atom.order) for atom in values):
        return "it has a derivative in it"
    if any(map(varies, (form.constant, *(coefficient for _, coefficient in form.terms)))):
        return "a coefficient or a term varies with the point"
    points = {atom.point for atom in values}
    if len(points) != 1 or not all(isinstance(c, Argument) for c in values[0].point):
        return "its functions are not all taken at the running point"
    if all(any(a == b for a, b in zip(box.lower, box.upper, strict=True)) for box in region.boxes):
        return "the region is flat"
    return None


def _obstacle_in_spaces(part: Part, scope: Scope) -> str | None:
    names = [*dict.fromkeys(member.function for member in part.form.members())]
    if not all(name in scope.trends for name in names):
        return None  # A declaration has failed, with an error of its own.
    kernels, trends = {scope.kernels.get(n) for n in names}, {scope.trends[n] for n in names}
    if len(names) > 1 and not all(map(is_complete, kernels)):
        return f"{listing(names)} are not one family, and do not have one kernel written in full"
    if len(kernels) > 1 or len(trends) > 1:
        return f"{listing(names)} have different {'kernels' if len(kernels) > 1 else 'trends'}"
    has_variable = any(isinstance(atom, Variable) for atom, _ in part.form.terms)
    if trends == {"none"} and part.form.constant != ZERO and not has_variable:
        return "its constant needs `trend constant`, and the trend is `none`"
    return None
