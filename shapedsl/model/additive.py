"""Which models are solved as sums of small terms, and what keeps one from that."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from shapedsl.diagnostics import Span
from shapedsl.model.checked import CheckedModel, Part
from shapedsl.model.forms import Aggregate, Evaluation, Form, Nonlinear, Variable
from shapedsl.model.formula_calculus import affine_in_one_argument
from shapedsl.model.formulas import ZERO, Argument, varies
from shapedsl.model.kernels import Spline
from shapedsl.model.options import Options
from shapedsl.model.regions import Region, Rows

# With no wide function, a sum must have so many rows or functions, or tie so many axes together.
_MANY_ROWS, _MANY_FUNCTIONS, MANY_AXES = 20_000, 8, 3


class Obstacle(NamedTuple):
    """What a model has that the additive solver does not take, and where it is written."""

    what: str
    span: Span | None = None


def is_large_sum(model: CheckedModel, rows: int) -> bool:
    """Whether a model is one fit of several plain terms that the general solver would strain at."""
    if len(model.outputs) != 1 or any(f.members[1:] for f in model.functions):
        return False
    has_terms = bool(model.functions) and len(model.outputs[0].prediction.terms) > 1
    is_tied = any(
        isinstance(part.domain, Region)
        and len(part.domain.axes) >= MANY_AXES
        and len({member for form in part.forms for member in form.members()}) > 1
        for part in model.parts
    )
    return has_terms and (rows >= _MANY_ROWS or len(model.functions) >= _MANY_FUNCTIONS or is_tied)


def obstacle(model: CheckedModel, options: Options) -> Obstacle | None:
    found = (_in_options(options), _in_declarations(model), _in_fits(model), _in_constraints(model))
    return next((own for each in found for own in each), None)


def _in_options(options: Options) -> Iterator[Obstacle]:
    if options.method not in ("hard", "unconstrained"):
        yield Obstacle(f"the method `{options.method}`")
    for name in ("tightening", "cells", "basis", "solver"):
        if getattr(options, name) not in ("auto", None):
            yield Obstacle(f"the option `{name}`")


def _in_declarations(model: CheckedModel) -> Iterator[Obstacle]:
    yield from (Obstacle("an objective besides its fits", own.span) for own in model.objectives)
    yield from (Obstacle("an `interpolate`", own.span) for own in model.interpolations)
    yield from (Obstacle("a tuned param", own.span) for own in model.params if own.tuned)
    for own in model.variables:
        if own.integer or own.lower is not None or own.upper is not None:
            yield Obstacle("a variable with a range", own.span)
    for function in model.functions:
        kernel, arity = function.kernel, len(function.arguments)
        is_bare = kernel is None or kernel == Spline.blank(arity)
        if not (function.is_wide or (function.is_spline and is_bare)):
            yield Obstacle(f"the kernel of `{function.name}`", function.span)
        if function.trend and not function.is_shrunk:
            yield Obstacle(f"the `trend` of `{function.name}`", function.span)
        if function.coupling:
            yield Obstacle("a `coupling`", function.span)
        if function.extrapolation:
            yield Obstacle(f"`extrapolate {function.extrapolation.kind}`", function.span)


def _in_fits(model: CheckedModel) -> Iterator[Obstacle]:
    uses: Counter[object] = Counter()
    for fit in model.fits:
        if fit.ridge is not None or fit.support is not None:
            yield Obstacle("a density" if fit.support else "a written `ridge`", fit.span)
        if fit.follow_up and any(own.table == fit.table for own in model.fits if own is not fit):
            yield Obstacle("a hazard and another fit on one table", fit.span)
        for atom, _ in (term for output in fit.outputs for term in output.prediction.terms):
            if (
                isinstance(atom, Evaluation)
                and not any(atom.order)
                and all(map(varies, atom.point))
            ):
                uses[own := atom.member] += 1
            elif isinstance(atom, Variable):
                uses[own := atom] += 1  # type: ignore[assignment]
            else:
                yield Obstacle("a derivative, a fixed point or a reduction in a fit", fit.span)
                continue
            if uses[own] > 1:
                yield Obstacle(f"`{own}` in more than one place of its fits", fit.span)
    for function in model.functions:
        if not all(uses[member] for member in function.members):
            yield Obstacle(f"`{function.name}` outside its fits", function.span)
    for declared in model.variables:
        if declared.term is None and not uses[declared.variable]:
            yield Obstacle(f"`{declared.variable}` outside its fits", declared.span)


def _in_constraints(model: CheckedModel) -> Iterator[Obstacle]:
    for constraint in model.constraints:
        if constraint.is_soft:
            yield Obstacle("a softened constraint", constraint.span)
        for what in filter(None, map(_in_part, constraint.parts)):
            yield Obstacle(f"a constraint {what}", constraint.span)


def _in_part(part: Part) -> str | None:
    if part.side:
        return "whose shape changes at an unknown place"
    if isinstance(part.domain, Rows):
        return "`on rows`"
    if part.domain and any(box.cuts for box in part.domain.boxes):
        return "on a ball or a cut region"
    if part.relation == "==" and not part.is_finite:
        return "that is an equality on a region"
    if part.domain is None and not part.entries and _is_of_means(part.form):
        return None
    return next(filter(None, (_in_form(form, part.is_scaled) for form in part.forms)), None)


def _is_of_means(form: Form) -> bool:
    """Whether it is linear in some sums or means over rows, which hold no further reduction."""
    means = [atom for atom in form.atoms() if isinstance(atom, Aggregate)]
    are_plain = all(type(own.domain) is Rows and own in dict(form.terms) for own in means)
    return bool(means) and are_plain and form.is_affine


def _in_form(form: Form, is_scaled: bool) -> str | None:
    if varies(form.constant):
        return "with a bound or an offset that varies"
    for atom, coefficient in form.terms:
        if isinstance(atom, Nonlinear) and atom.name == "abs":
            return "with `abs`, in place of its two bounds"
        if not isinstance(atom, Evaluation | Variable):
            return "with an integral, a norm, a nonlinear term, or a reduction on a region"
        running = [x for x in atom.point if varies(x)] if isinstance(atom, Evaluation) else []
        if not all(isinstance(x, Argument) for x in running) or len({*running}) < len(running):
            return "at shifted or scaled points"
        line = affine_in_one_argument(coefficient)
        is_multiple = line is not None and line[2] == ZERO and line[0] not in running
        if varies(coefficient) and not (is_scaled or is_multiple):
            return "with a coefficient that varies"
    return None
