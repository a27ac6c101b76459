"""`fit`, `minimize` and `maximize` statements."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from shapedsl.diagnostics import Span
from shapedsl.model import formulas
from shapedsl.model.checked import FitStatement, LossClause, Objective, Output
from shapedsl.model.forms import Aggregate, Atom, Form, IndexValue, Nonlinear
from shapedsl.model.formulas import ONE, Argument, Formula, Number, Reduction
from shapedsl.model.horizons import TRAJECTORY
from shapedsl.model.losses import Density, Squared
from shapedsl.model.printing import value_text
from shapedsl.model.regions import Box
from shapedsl.semantics import algebra, codes, densities, labels, rows, terms
from shapedsl.semantics.context import Context
from shapedsl.semantics.convexity import CONCAVE, CONVEX, curvatures, first_nonlinear, offender
from shapedsl.semantics.losses import read_loss
from shapedsl.semantics.outputs import check_outputs
from shapedsl.semantics.report import Report, error
from shapedsl.semantics.scope import Fitted, Scope
from shapedsl.syntax import tree


@dataclass(frozen=True)
class _Written:
    """An output whose columns have not been given their table yet."""

    output: Output
    index: tuple[IndexValue, ...]


def fit_statement(node: tree.FitStmt, context: Context) -> FitStatement:
    parts = (node.response, node.prediction, node.loss, node.weight)
    context = replace(context.about([*parts, node.ridge]), over_rows=True, in_fit=True)
    indices = context.scope.mentions(parts).indices
    report, ridge = Report(), None
    with report.catching():
        ridge = context.nonnegative(node.ridge, "a ridge") if node.ridge else None
    with report.catching():
        written = context.for_each(indices, node.span, lambda inner: _output(node, inner))
        outputs = [item.output for item in written]
        read = [algebra.plain(f) for output in outputs for f in (output.response, output.weight)]
        settled = rows.settle([*read, *(o.prediction for o in outputs)], context, node.span)
    for name, span in context.running.items():
        with report.catching():
            rows.column(context.scope, name, span)
    report.raise_errors()
    if settled is None:
        message = "this fit reads no column, so it has no rows"
        raise error(
            codes.MISPLACED, message, node.span, "use `minimize` for an objective without data"
        )
    outputs = [
        Output(
            label,
            settled.formula(o.response),
            settled.form(o.prediction),
            o.loss,
            settled.formula(o.weight),
        )
        for o, label in zip(outputs, _labels(written), strict=True)
    ]
    outputs = [_with_labels_read(output, node, context.scope) for output in outputs]
    _record_supplies(outputs, settled, context)
    terms.note_columns(outputs, context.scope)
    support = densities.support(node, outputs, context) if node.support else None
    by_index = {item.index: output for item, output in zip(written, outputs, strict=True)}
    context.scope.fitted.append(Fitted(node, indices, by_index))
    return FitStatement(settled.table, tuple(outputs), ridge, node.span, support)


def _with_labels_read(output: Output, node: tree.FitStmt, scope: Scope) -> Output:
    if output.loss.link != "logit":
        return output
    is_weighted, span = node.weight is not None, node.response.span
    return replace(
        output, response=labels.binary_response(output.response, is_weighted, scope, span)
    )


def extents(fits: Sequence[FitStatement]) -> dict[str, Box]:
    """For each function, the box spanned by the points at which the fits apply it."""
    points: dict[str, dict[tuple[str, tuple[Formula, ...]], None]] = {}
    for fit in fits:
        for atom in algebra.open_evaluations(output.prediction for output in fit.outputs):
            points.setdefault(atom.member.function, {})[fit.table, atom.point] = None
    boxes = {}
    for name, applied in points.items():
        tables = [table for table, _ in applied]
        lower, upper = [], []
        for coordinates in zip(*(point for _, point in applied), strict=True):
            values = dict.fromkeys(zip(tables, coordinates, strict=True))
            lows = [Reduction("min", t, c) if formulas.varies(c) else c for t, c in values]
            highs = [Reduction("max", t, c) if formulas.varies(c) else c for t, c in values]
            lower.append(algebra.balanced("min", lows))
            upper.append(algebra.balanced("max", highs))
        boxes[name] = Box(tuple(lower), tuple(upper))
    for fit in fits:
        if fit.support is not None:
            lowest = zip(*(box.lower for box in fit.support.boxes), strict=True)
            highest = zip(*(box.upper for box in fit.support.boxes), strict=True)
            boxes[fit.members[0].function] = Box(
                tuple(algebra.balanced("min", ends) for ends in lowest),
                tuple(algebra.balanced("max", ends) for ends in highest),
            )
    return boxes


def objective(node: tree.ObjectiveStmt, context: Context) -> Objective:
    context = replace(context.about([node.value]), in_objective=True)
    form = context.form(node.value)
    check_outputs(form, None, context.scope, node.span)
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
    return Objective(algebra.negate(form) if node.maximize else form, node.maximize, node.span)


def check_curvature(form: Form, curvature: int, rule: str, scope: Scope, span: Span) -> None:
    atom = offender(form, curvature)
    if atom is None:
        return
    place = scope.atom_spans.get(atom, span)
    if _is_cross_term(atom, form, scope):
        advice = "a cross term needs squares that outweigh it in the same sum: `x^2 + x*v + v^2`"
    elif CONVEX in curvatures(atom):
        advice = "it is convex, so it can be minimized or bounded above, and not the reverse"
    elif CONCAVE in curvatures(atom):
        advice = "it is concave, so it can be maximized or bounded below, and not the reverse"
    else:
        advice = (
            "it cannot be shown convex or concave: `abs` and squares take affine or nonnegative "
            "convex terms, `max` and `exp` convex ones, and `min`, `log` and `sqrt` concave ones"
        )
    raise error(codes.NOT_CONVEX, f"{rule}, and `{place.text}` spoils that", place, advice)


def _is_cross_term(atom: Atom, form: Form, scope: Scope) -> bool:
    """A product of unknowns is held as two squares, which share its place."""
    inner = atom.body if isinstance(atom, Aggregate) else form
    places = [scope.atom_spans.get(a) for a, _ in inner.terms if isinstance(a, Nonlinear)]
    return TRAJECTORY in scope.kernels and len(set(places)) < len(places)


def _output(node: tree.FitStmt, context: Context) -> _Written:
    report, loss = Report(), LossClause((Density if node.support else Squared).name)
    weight: Formula = ONE
    with report.catching():
        response = _response(node.response, context)
    with report.catching():
        prediction = _prediction(node.prediction, context)
    with report.catching():
        loss = read_loss(node.loss, context) if node.loss else loss
    with report.catching():
        weight = _weight(node.weight, context) if node.weight else weight
    report.raise_errors()
    label = node.response.text
    if isinstance(node.response, tree.ColumnName) and node.response.table is None:
        label = node.response.name
    index = tuple(context.indices.values())
    return _Written(Output(label, response, prediction, loss, weight), index)


def _response(node: tree.Expr, context: Context) -> Formula:
    form = context.form(node)
    if form.terms:
        message = "the left side of a fit is data, so it cannot hold a function or a variable"
        advice = (
            "the response goes left of `~`; backticks give a column that shares a declared name"
        )
        raise error(codes.NOT_CONSTANT, message, node.span, advice)
    return form.constant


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


def _labels(written: Sequence[_Written]) -> list[str]:
    """The family member that tells the outputs apart, else the response and the index."""
    if not written[0].index:
        return [written[0].output.label]
    members = [[m for m in item.output.prediction.members() if m.index] for item in written]
    if all(len(own) == 1 for own in members) and len({own[0] for own in members}) == len(members):
        return [str(own[0]) for own in members]
    return [f"{item.output.label}[{', '.join(map(value_text, item.index))}]" for item in written]


def _record_supplies(outputs: Sequence[Output], settled: rows.Settled, context: Context) -> None:
    scope = context.scope
    applied = [
        (atom.member.function, atom.point)
        for atom in algebra.open_evaluations(output.prediction for output in outputs)
    ]
    applied += [
        (name, tuple(settled.formula(value.constant) for value in values))
        for name, values in context.let_calls
        if not any(value.terms for value in values)
    ]
    for name, point in applied:
        for argument, coordinate in zip(scope.arguments_of(name), point, strict=True):
            is_symbolic = any(isinstance(leaf, Argument) for leaf in formulas.leaves(coordinate))
            if formulas.varies(coordinate) and not is_symbolic:
                scope.supplies.setdefault((name, argument), {})[settled.table, coordinate] = None
