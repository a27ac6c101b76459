"""The value of an affine form under a fit, and where it has none."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from shapedsl.binding import walk
from shapedsl.diagnostics import Diagnostic, ModelError
from shapedsl.model.fitted import Estimate, Expansion
from shapedsl.model.forms import Aggregate, Atom, Evaluation, Form, Member, Variable
from shapedsl.model.formulas import Array, Values, evaluate, number
from shapedsl.model.kernels import Spline, Wide
from shapedsl.model.levels import ByLevel, labelled_columns
from shapedsl.model.pooling import pool_of
from shapedsl.model.regions import Rows
from shapedsl.records import codes
from shapedsl.records.effects import EffectAt, effect_of
from shapedsl.records.record import Record
from shapedsl.records.trajectories import Horizon, horizon_of
from shapedsl.spaces.fitted import evaluate_continued, space_of


@np.errstate(all="ignore")
def form_values(
    form: Form, record: Record, values: Values, count: int, table: Values | None = None
) -> Array:
    """The form at `count` points or rows, with NaN where a function has no value.

    Rows that are not all of their `table` find their groups there.
    """
    result = np.zeros(count) + evaluate(form.constant, values)
    by_level = ByLevel(values, count)
    for atom, coefficient in form.terms:
        if isinstance(atom, Evaluation) and labelled_columns(coefficient):
            # A group's curve is needed in that group's rows only.
            rows, own = by_level.within(coefficient)
            factors = evaluate(coefficient, own)
            added = factors * _atom_values(atom, record, own, len(rows))
            result[rows] += np.where(factors != 0, added, 0.0)
        elif isinstance(atom, Aggregate) and atom.is_per_row:
            pool = pool_of(atom, values, count, table, partial(grain_of, record))
            body = form_values(atom.body, record, pool.values, pool.count, table or values)
            result = result + evaluate(coefficient, values) * pool.of(body)
        else:
            factors = evaluate(coefficient, values)
            result = result + factors * _atom_values(atom, record, values, count)
    return result


def grain_of(record: Record, member: Member, axis: int) -> tuple[float, Array]:
    """The length over which a fitted function varies along an argument, and its kinks."""
    space, beyond = record.space(member), record.continuation(member)
    kinks = space.breakpoints[:, axis] if space.is_rough else ()
    return space.length_scales[axis], np.append(kinks, beyond.kinks(axis) if beyond else ())


def points_of(atom: Evaluation, values: Values, count: int) -> Array:
    return np.column_stack([np.broadcast_to(evaluate(x, values), count) for x in atom.point])


def evaluations(form: Form) -> list[Evaluation]:
    """The terms that read a function, leaving out those within a sum or a mean."""
    return [atom for atom, _ in form.terms if isinstance(atom, Evaluation)]


def knot_number(record: Record, member: Member, axis: int, x: Array) -> Array:
    """How many of a spline's spans lie below each x, with fractions. Zero for any other space."""
    if not isinstance(spline := record.estimate.functions[member].kernel, Spline):
        return np.zeros(np.shape(x))
    knots = np.unique([*map(number, spline.knots[axis])])
    return np.asarray(np.interp(x, knots, np.arange(len(knots))))


def stray_times(
    form: Form, record: Record, values: Values, count: int
) -> Iterator[tuple[Horizon, Array]]:
    """For each function read outside its horizon: the times, with NaN for those inside."""
    for atom in evaluations(form):
        calendar = record.calendars.of_argument(atom.member.function, 0)
        if horizon := horizon_of(record.estimate.functions[atom.member].kernel, calendar):
            times = points_of(atom, values, count)[:, 0]
            strays = np.where(np.isnan(horizon.within(times)), times, np.nan)
            if not np.isnan(strays).all():
                yield horizon, strays


def has_derivative(fitted: Expansion, order: tuple[int, ...]) -> bool:
    return not any(order) or space_of(fitted).admits(order)


def require_derivatives(node: object, estimate: Estimate) -> None:
    """Require every derivative that this part of a model reads."""
    for atom, span in walk(node):
        if not isinstance(atom, Evaluation):
            continue
        fitted = estimate.functions[atom.member]
        # A fitted trajectory is analytic between its breakpoints, and has one-sided limits at them.
        if not horizon_of(fitted.kernel) and not has_derivative(fitted, atom.order):
            order = sum(atom.order)
            message = (
                f"the fitted `{atom.member.function}` has no derivative of order {order}: "
                "its kernel is too rough"
            )
            advice = f"solve again with `kernel gaussian` or `kernel matern(nu = {order}.5)`"
            if isinstance(spline := fitted.kernel, Spline):
                repeats = max(len(own) > len(set(own)) for own in spline.knots)
                cause = f"its spline has degree {spline.degree}{' and repeated knots' * repeats}"
                message = message.replace("its kernel is too rough", cause)
                degree = max(*atom.order, spline.degree or 0) + 1
                advice = f"solve again with `kernel spline(degree = {degree})`"
            elif isinstance(wide := fitted.kernel, Wide):
                message = message.replace("its kernel is too rough", f"it has degree {wide.degree}")
                advice = "solve again with a constraint on that derivative, which raises the degree"
            raise ModelError(Diagnostic(codes.TOO_ROUGH, message, span, advice))


def _atom_values(atom: Atom, record: Record, values: Values, count: int) -> Array | float:
    match atom:
        case Variable():
            return record.estimate.variables[atom]
        case EffectAt(member, axes=()):
            return record.estimate.functions[member].constant
        case EffectAt(member, order, point, axes):
            own = Evaluation(member, tuple(order[j] for j in axes), tuple(point[j] for j in axes))
            effect = effect_of(record.estimate.functions[member], axes)
            return evaluate_continued(effect, points_of(own, values, count), own.order)
        case Evaluation(member, order):
            points = points_of(atom, values, count)
            expansion = record.estimate.functions[member]
            if horizon := horizon_of(expansion.kernel):
                points[:, 0] = horizon.within(points[:, 0])
            if isinstance(expansion.kernel, Wide):
                return evaluate_continued(expansion, points, order)
            defined = np.isfinite(points).all(axis=1)
            result = np.full(count, np.nan)
            if defined.any():
                result[defined] = evaluate_continued(expansion, points[defined], order)
            return result
        case Aggregate("sum" | "mean" as kind, Rows(table) as rows, body):
            columns: Values = {c: x for c, x in record.facts.columns.items() if c.table == table}
            chosen, places = rows.points(columns, len(record.facts.kept_rows(table, None)))
            terms = form_values(body, record, chosen, len(places), columns)
            return float(terms.sum() if kind == "sum" else terms.mean())
    message = "only values, derivatives, variables, and sums and means of them can be evaluated"
    raise ModelError(Diagnostic(codes.CANNOT_PREDICT, message))
