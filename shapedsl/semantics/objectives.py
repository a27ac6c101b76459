"""`fit`, `fit density`, `minimize` and `maximize` statements."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from shapedsl.diagnostics import did_you_mean
from shapedsl.model import formulas
from shapedsl.model.checked import (
    Constraint,
    FitStatement,
    LossClause,
    Objective,
    Output,
    Part,
    always_met,
    density_name,
)
from shapedsl.model.forms import (
    Aggregate,
    Evaluation,
    Form,
    IndexValue,
    Nonlinear,
    keys_of,
    limits_in,
)
from shapedsl.model.formulas import ONE, Argument, Column, Formula, Number, varies
from shapedsl.model.levels import indicated
from shapedsl.model.losses import LOSSES
from shapedsl.model.printing import value_text
from shapedsl.model.regions import Box, Region
from shapedsl.semantics import (
    algebra,
    codes,
    gaps,
    labels,
    logarithms,
    regions,
    responses,
    rows,
    terms,
)
from shapedsl.semantics.context import Context
from shapedsl.semantics.convexity import CONCAVE, CONVEX, check_curvature, first_nonlinear
from shapedsl.semantics.functions import check_smoothness
from shapedsl.semantics.outputs import check_objective, check_outputs
from shapedsl.semantics.report import Report, error, listing
from shapedsl.semantics.scope import Fitted, Scope, Supply
from shapedsl.semantics.settings import head_name, match_settings
from shapedsl.syntax import tree

_Index = tuple[IndexValue, ...]
_OTHER_SPELLINGS = {
    **{"quantile": "pinball", "mse": "squared", "l2": "squared", "l1": "absolute"},
    **{"binomial": "logistic", "bernoulli": "logistic", "logit": "logistic", "gaussian": "squared"},
    **dict.fromkeys(("nb", "nbinom", "negative_binomial", "negativebinomial"), "negbin"),
}


def fit_statement(node: tree.FitStmt, context: Context) -> FitStatement:
    parts = (node.response, node.prediction, node.loss, node.weight)
    times, status = responses.parted(node, context.scope)
    context = replace(context.about([*parts, node.ridge]), over_rows=True, in_fit=True)
    indices = context.scope.mentions(parts).indices
    report, ridge = Report(), None
    with report.catching():
        ridge = context.nonnegative(node.ridge, "a ridge") if node.ridge else None
    with report.catching():
        gaps.keeps_missing(node)
    with report.catching():
        written = dict(
            context.for_each(indices, node.span, lambda inner: _output(node, status, inner))
        )
        outputs = [*written.values()]
        read = [algebra.plain(f) for output in outputs for f in (output.response, output.weight)]
        read += [algebra.plain(context.formula(own, "a time")) for own in times]
        source = rows.source_of([*read, *(o.prediction for o in outputs)], context, node.span)
    for name, span in context.running.items():
        with report.catching():
            rows.column(context.scope, name, span)
    report.raise_errors()
    if source is None:
        message = "this fit reads no column, so it has no rows"
        advice = "use `minimize` for an objective without data"
        advice = "write a single value as `f(0) == 1`" if node.is_exact else advice
        raise error(codes.MISPLACED, message, node.span, advice)
    outputs = []
    for output, label in zip(written.values(), _labels(written), strict=True):
        response, weight = source.formula(output.response), source.formula(output.weight)
        if output.loss.link == "logit":
            response = labels.binary_response(response, output.loss.name, node, context.scope)
        outputs.append(Output(label, response, source.form(output.prediction), output.loss, weight))
    if len(keys := sorted({key.name for own in outputs for key in keys_of(own.prediction)})) > 1:
        message = f"a fit has one observation for each group, and this groups by {listing(keys)}"
        advice = "group every sum by the same column"
        raise error(codes.MISPLACED, message, node.prediction.span, advice)
    responses.check_link(outputs[0], node.prediction.span)
    _record_supplies(outputs, source, context)
    terms.note_columns(outputs, context.scope)
    region = _support(node, outputs, context) if node.support else None
    context.scope.fitted.append(Fitted(node, indices, dict(zip(written, outputs, strict=True))))
    follow_up = responses.follow_up(times, outputs, source, context) if times else None
    return FitStatement(source.table, tuple(outputs), ridge, node.span, region, follow_up=follow_up)


def extents(fits: Sequence[FitStatement]) -> dict[str, Box]:
    """For each function, the box spanned by the points at which the fits apply it."""
    supplies: dict[str, list[list[Supply]]] = {}
    for fit in fits:
        atoms = [*algebra.row_evaluations(output.prediction for output in fit.outputs)]
        atoms += [responses.at_start(atom, fit.follow_up) for atom in atoms if fit.follow_up]
        for atom in atoms:
            point = [(fit.table, coordinate) for coordinate in atom.point]
            supplies.setdefault(atom.member.function, []).append(point)
    sides = {
        name: [rows.range_of(dict.fromkeys(axis)) for axis in zip(*points, strict=True)]
        for name, points in supplies.items()
    }
    for fit in fits:
        if fit.support is not None:
            boxes = (zip(box.lower, box.upper, strict=True) for box in fit.support.boxes)
            sides[fit.members[0].function] = [*map(algebra.hull, zip(*boxes, strict=True))]
    return {name: algebra.box(own) for name, own in sides.items()}


def objective(node: tree.ObjectiveStmt, context: Context) -> Objective:
    context = replace(context.about([node.value]), in_objective=True)
    form = context.form(node.value)
    check_objective(form, context.scope, node.span)
    if running := next(algebra.running_leaves(form), None):
        message = f"an objective is one number, but this varies with `{running.name}`"
        advice = "apply the function to a point, or wrap the term in `integral(…)` or `mean(…)`"
        raise error(codes.MISPLACED, message, context.running.get(running.name, node.span), advice)
    if not form.terms:
        message = "this objective has no function or variable in it"
        raise error(codes.NO_UNKNOWN, message, node.value.span)
    rule = "`maximize` needs a concave" if node.maximize else "`minimize` needs a convex"
    curvature = CONCAVE if node.maximize else CONVEX
    check_curvature(form, curvature, f"{rule} expression", context.scope, node.value.span)
    check_smoothness([form], context.scope, node.span)
    return Objective(algebra.negate(form) if node.maximize else form, node.maximize, node.span)


def _output(node: tree.FitStmt, written: tree.Expr, context: Context) -> tuple[_Index, Output]:
    report, loss = Report(), LossClause(responses.own_loss(node, written))
    weight: Formula = ONE
    with report.catching():
        response = (responses.response if written is node.response else responses.status)(
            written, context
        )
    with report.catching():
        prediction = _prediction(node.prediction, context)
    with report.catching():
        loss = responses.suited(_loss(node.loss, context), loss, node.loss) if node.loss else loss
    with report.catching():
        weight = _weight(node.weight, context) if node.weight else weight
    report.raise_errors()
    label = node.response.text if written is node.response else responses.HAZARD
    if isinstance(node.response, tree.ColumnName) and node.response.table is None:
        label = node.response.name
    return tuple(context.indices.values()), Output(label, response, prediction, loss, weight)


def _prediction(node: tree.Expr, context: Context) -> Form:
    form = terms.with_intercept(context.form(node), node.span, context.scope)
    if not form.terms:
        message = "the right side of this fit has no function or variable to fit"
        advice = "apply a function to a column, as in `fit y ~ f(x)`; a bare column is an offset"
        raise error(codes.NO_UNKNOWN, message, node.span, advice)
    check_outputs(form, None, context.scope, node.span)
    if (atom := first_nonlinear(form)) is not None:
        place = context.scope.atom_spans.get(atom, node.span)
        message = (
            f"the right side of a fit must be affine in the unknowns, and `{place.text}` is not"
        )
        advice = "transform the response instead, as in `fit log(y) ~ f(x)`"
        raise error(codes.NOT_AFFINE, message, place, advice)
    return form


def _weight(node: tree.Expr, context: Context) -> Formula:
    weight = context.formula(node, "a weight")
    if isinstance(weight, Number) and weight.value <= 0:
        message = f"a constant weight must be positive, but it is {weight.value:g}"
        raise error(codes.BAD_VALUE, message, node.span)
    return weight


def _labels(outputs: Mapping[_Index, Output]) -> list[str]:
    """The family member that tells the outputs apart, else the response and the index."""
    if () in outputs:
        return [outputs[()].label]
    members = [[m for m in output.prediction.members() if m.index] for output in outputs.values()]
    if all(len(own) == 1 for own in members) and len({own[0] for own in members}) == len(members):
        return [str(own[0]) for own in members]
    return [f"{own.label}[{', '.join(map(value_text, index))}]" for index, own in outputs.items()]


def _record_supplies(outputs: Sequence[Output], source: rows.RowSource, context: Context) -> None:
    scope = context.scope
    applied = [
        (atom.member.function, atom.point)
        for atom in algebra.row_evaluations((own.prediction for own in outputs), of_windows=False)
    ]
    applied += [
        (name, tuple(source.formula(value.constant) for value in values))
        for name, values in context.let_calls
        if not any(value.terms for value in values)
    ]
    for atom, place, limit in (own for output in outputs for own in limits_in(output.prediction)):
        name = atom.member.function
        if isinstance(limit, Column):
            scope.limits[name, scope.arguments_of(name)[place]] = limit
    for name, point in applied:
        for argument, coordinate in zip(scope.arguments_of(name), point, strict=True):
            is_symbolic = any(isinstance(leaf, Argument) for leaf in formulas.leaves(coordinate))
            if formulas.varies(coordinate) and not is_symbolic:
                scope.supplies.setdefault((name, argument), {})[source.table, coordinate] = None


def _loss(node: tree.Expr, context: Context) -> LossClause:
    head = head_name(node)
    name = head.name if head else node.text
    if name not in LOSSES:
        advice = did_you_mean(name, LOSSES) or f"the losses are {listing(LOSSES)}"
        if meant := _OTHER_SPELLINGS.get(name.casefold()):
            advice = f"did you mean `{meant}`?"
        raise error(codes.UNKNOWN_NAME, f"there is no loss `{name}`", (head or node).span, advice)
    wanted = LOSSES[name].setting
    given = match_settings(node, name, (wanted.name,) if wanted else ())
    if wanted is None or (LOSSES[name].may_estimate and not given):
        return LossClause(name)
    if wanted.name not in given:
        advice = f"write, say, `{name}({wanted.example})`"
        raise error(codes.WRONG_OPERANDS, f"`{name}` needs its `{wanted.name}`", node.span, advice)
    value = context.within(given[wanted.name], wanted.role, wanted.allows, wanted.rule)
    return LossClause(name, value)


def density_as_fit(node: tree.DensityStmt, scope: Scope) -> tree.FitStmt:
    clauses = {clause.name.name: clause for clause in node.clauses}
    if "loss" in clauses:
        message = "a density has its own loss, the negative log-likelihood"
        scope.complain(codes.MISPLACED, message, clauses["loss"].span)
    if "missing" in clauses:
        message = "a density has no value where an input is missing, so it drops such rows"
        scope.complain(codes.MISPLACED, message, clauses["missing"].span)
    weight, ridge = (clauses[k].value if k in clauses else None for k in ("weight", "ridge"))
    count = tree.Numeral(node.function.span, float(logarithms.is_logged(node.function)))
    return tree.FitStmt(node.span, count, node.function, None, weight, ridge, node.region)


def _support(node: tree.FitStmt, outputs: Sequence[Output], context: Context) -> Region:
    """The density's region. Its constraints go to the scope."""
    assert node.support is not None
    scope, atoms = context.scope, _densities(node, outputs)
    name = atoms[0].member.function
    written = node.support
    if written.is_word("K") and "K" not in scope.declarations:
        message = "a density's region is its `K`, so it must be written out"
        raise error(codes.NO_REGION, message, written.span, "write, say, `on [min(x), max(x)]`")
    inside = replace(context, over_rows=False, in_fit=False, running={})
    point = tuple(inside.argument(a, node.span).constant for a in scope.arguments_of(name))
    forms = {atom.member: algebra.single(replace(atom, point=point)) for atom in atoms}
    region = regions.region_over(written, [*forms.values()], inside, node.span)
    if region.is_finite:
        raise error(codes.BAD_REGION, "a density needs more than single points", written.span)
    if scope.supports.setdefault(name, written) != written:
        message = f"`{name}` is already a density on `{scope.supports[name].text}`"
        raise error(codes.BAD_REGION, message, written.span)
    shown, signs, masses = density_name(name), [], []
    for member, form in forms.items():
        own = replace(member, function=shown)
        if shown == name:
            signs.append(Part(form, ">=", region, f"{own} >= 0"))
        else:
            form = algebra.single(Nonlinear("exp", (form,)))
        excess = Form(((Aggregate("integral", region, form), ONE),), Number(-1.0))
        masses.append(Part(excess, "==", None, f"integral({own}) == 1"))
    for label, parts, text in (
        ("nonnegative", signs or [always_met(f"{shown} >= 0")], f"{shown} >= 0 on {written.text}"),
        ("integral", masses, f"integral({shown}, {written.text}) == 1"),
    ):
        constraint = Constraint(f"{shown}_{label}", tuple(parts), text=text, span=node.span)
        scope.implied_constraints.append(constraint)
    return region


def _densities(node: tree.FitStmt, outputs: Sequence[Output]) -> list[Evaluation]:
    terms = [term for output in outputs for term in output.prediction.terms]
    atoms = [
        atom
        for atom, factor in terms
        if isinstance(atom, Evaluation)
        and (factor == ONE or indicated(factor))
        and not any(atom.order)
        and all(map(varies, atom.point))
    ]
    is_one_function = len({atom.member.function for atom in atoms}) == 1
    is_bare = all(output.prediction == Form(output.prediction.terms) for output in outputs)
    is_call = isinstance(node.prediction, tree.Call) and len({atom.point for atom in atoms}) == 1
    if not (is_call and is_bare and is_one_function and len(atoms) == len(terms)):
        message = "a density is one function applied to columns"
        advice = "write, say, `fit density p(x) on [0, 1]`"
        raise error(codes.MISPLACED, message, node.prediction.span, advice)
    return atoms
