"""Warnings about a fit that obeys its model but may not be what the user hoped for."""

from dataclasses import replace

import numpy as np

from shapedsl.binding.codes import RAN_AWAY
from shapedsl.binding.identification import runaway
from shapedsl.coverings.schemes import Ball
from shapedsl.diagnostics import Diagnostic
from shapedsl.functionals.rows import NormOf
from shapedsl.functionals.sites import Points
from shapedsl.lowering.centring import constraints_in_force
from shapedsl.model.dates import coordinate_text
from shapedsl.model.forms import Evaluation
from shapedsl.model.printing import formula_text
from shapedsl.model.regions import Rows
from shapedsl.refine import codes
from shapedsl.refine.policy import is_spent
from shapedsl.refine.search import Search
from shapedsl.refine.workspace import Workspace, unregularized

NO_ROOM = (
    "a kernel expansion cannot be exactly flat or straight on only part of its range, "
    "so leave a narrow band there, or end the region where that stretch begins"
)
_FAR_IN_LINK_UNITS = 15
_FAR_IN_BULKS = 100
_WIDE_RANGE = 1e4


def flattened(search: Search) -> list[str]:
    """The functions that the margins, rather than the constraints, reduced to their trend."""
    if not (search.best and search.relaxed) or search.gap_is_met:
        return []
    tight, loose = search.best.iterate, search.relaxed.iterate
    norms = {NormOf(((member, 1.0),)) for member in tight.coordinates}
    norms |= {slot for slot in tight.scalars if isinstance(slot, NormOf)}
    names = set()
    for norm in norms:
        natural = search.workspace.scales.of_slot(norm)[0]
        if tight.scalar(norm)[0] < 1e-3 * natural < 0.1 * loose.scalar(norm)[0]:
            names |= {member.function for member, _ in norm.combination}
    return sorted(names)


def missed_gap(search: Search, gap: float | None) -> Diagnostic:
    options, flat = search.workspace.options, flattened(search)
    if plateau := search.workspace.plateau:
        advice = f"{plateau}: {NO_ROOM}"
    elif outlier := far_input(search.workspace):
        advice = outlier
    elif search.workspace.caps or search.gap_is_met:
        advice = (
            wide_response(search.workspace)
            or search.workspace.advice("cancelling")
            or (
                "a closer fit has terms that cancel, and rounding would break its shape in "
                "predictions: a smaller bandwidth, a rougher kernel or a log scale needs less "
                "of that"
            )
        )
    elif search.solver.search_was_stopped:
        advice = "the search for the integers was stopped early: give it a longer `time_limit`"
    elif search.solver.out_of_time or search.stop == "paused":
        advice = "the time limit stopped the refinement"
    elif search.bounds.gain_is_unknown:
        advice = search.workspace.advice("no_bound") or ""
    elif options.tightening == "ball":
        advice = "leave `tightening` out: the default's margins are far smaller than the balls'"
    elif options.cells is not None and search.workspace.tightened_covers:
        advice = "give more `cells`, or leave them out so that the cover is refined"
    elif any(isinstance(cover.scheme, Ball) for cover in search.workspace.tightened_covers):
        advice = search.workspace.advice("rough") or (
            "in several arguments, small margins need two derivatives beyond the constraint's: "
            "use `gaussian`, or a larger `nu`"
        )
    elif is_spent(search):
        advice = "refinement stops after about a minute's work: give a `time_limit` to go on"
    elif search.basis_is_the_limit:
        advice = search.workspace.advice("small_basis") or (
            "the finite basis is the limit: a larger ridge or bandwidth needs less of it"
        )
    else:
        advice = search.workspace.advice("stalled") or (
            "constraints that leave no room along a stretch do this; leave a band between them"
        )
    distance = f"a gap of {gap:.2g}" if gap is not None else "no lower bound"
    if flat:
        message = (
            f"the margins flattened {', '.join(f'`{name}`' for name in flat)} to a bare trend: "
            f"the shape holds, but the fit is poor, with {distance}"
        )
        return Diagnostic(codes.FLATTENED, message, None, advice)
    message = (
        f"the fit may be short of the best one: it has {distance}, and {options.gap:g} was asked"
    )
    return Diagnostic(codes.GAP_MISSED, message, None, advice)


def far_input(workspace: Workspace) -> str | None:
    """Advice on an input so far from the rest that no basis reaches it and resolves them."""
    problem = workspace.problem
    for fit in problem.model.fits:
        rows = Points.of(problem, Rows(fit.table))
        atoms = (atom for output in fit.outputs[:1] for atom, _ in output.prediction.terms)
        for formula in (x for atom in atoms if isinstance(atom, Evaluation) for x in atom.point):
            values = rows.evaluate(formula)
            low, middle, high = np.quantile(values, [0.1, 0.5, 0.9])
            row = int(np.abs(values - middle).argmax())
            if 0 < _FAR_IN_BULKS * (high - low) < abs(values[row] - middle):
                calendar = problem.model.calendars.of(formula)
                bulk = (coordinate_text(x, calendar, 3, is_rough=True) for x in (low, high))
                return (
                    f"`{formula_text(formula)}` is {coordinate_text(values[row], calendar)} in row "
                    f"{problem.row_numbers[fit.table][row]:.0f}, and mostly {' to '.join(bulk)}"
                    ": correct or drop that row, fit on a log scale, or name a region"
                )
    return None


def wide_response(workspace: Workspace) -> str | None:
    """Advice on data so wide in range that doubles leave their small end few digits."""
    for member, profiles in workspace.problem.profiles.items():
        sizes = np.concatenate([own.sizes for own in profiles])
        if sizes.max() > _WIDE_RANGE * sizes.min():
            return (
                f"the data of `{member}` range in size from about {sizes.min():.1g} to "
                f"{sizes.max():.1g}, and one expansion cannot hold nine digits of the small ones: "
                "fit the response's logarithm, or write a band at a point in place of a pin"
            )
    return None


def unanchored(search: Search) -> list[Diagnostic]:
    """Warn where nothing bounds a norm, so that a richer basis might do better without limit."""
    workspace = search.workspace
    loose = [f"`{name}`" for name in unregularized(workspace.problem)]
    if search.bounds.scope == "rkhs" or not loose:
        return []
    message = (
        f"nothing holds the norm of {', '.join(loose)} down, so the fit and its lower bound are "
        "those of a finite basis; a larger one may do better, even without limit"
    )
    return [Diagnostic(codes.UNANCHORED, message, None, "add a ridge, or a bound on the norm")]


def ran_away(search: Search) -> list[Diagnostic]:
    """What binding could not foresee: a chosen trend, a dropped constraint, or no ridge."""
    workspace, model = search.workspace, search.workspace.problem.model
    linked = [fit for fit in model.fits if any(output.loss.link for output in fit.outputs)]
    if not linked or search.best is None:
        return []
    in_force = constraints_in_force(model, workspace.plan)
    is_foreseen = len(in_force) == len(model.constraints) and all(
        f.trend != "linear" for f in model.functions
    )
    if not is_foreseen and (failure := runaway(workspace.problem, in_force)):
        return [replace(failure, code=RAN_AWAY)]
    statement = workspace.statement
    if all(
        m in statement.moduli or m in statement.norm_limits for fit in linked for m in fit.members
    ):
        return []
    for loss in (loss for loss in statement.losses if loss.function.may_diverge):
        values = search.best.iterate.values(loss.values)[loss.index]
        if (
            np.abs(values - np.median(values) * (loss.function.link == "log")).max()
            > _FAR_IN_LINK_UNITS
        ):
            message = "some fitted means are at the edge of their range: the fit may be infinite"
            advice = "give the fit a `ridge` above zero"
            return [Diagnostic(RAN_AWAY, message, loss.origin.span, advice)]
    return []
