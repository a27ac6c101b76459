"""The refusal of an equality that is asked for on only part of a function's range."""

import numpy as np

from shapedsl.diagnostics import Diagnostic, InfeasibleError
from shapedsl.functionals.sites import sites
from shapedsl.model.checked import Constraint, Part
from shapedsl.model.forms import Evaluation
from shapedsl.model.formulas import Array
from shapedsl.model.problem import Problem
from shapedsl.model.regions import Region
from shapedsl.program.cone_program import Mask
from shapedsl.refine import codes


def refuse_partial_identities(problem: Problem) -> None:
    """An identity holds everywhere, so its region must hold every point that the model reads."""
    hard = (c for c in problem.model.constraints if not c.is_soft)
    identities = [
        (constraint, part, part.domain)
        for constraint in hard
        for part in constraint.parts
        if part.relation == "==" and not part.is_finite and part.reach == "region"
        if isinstance(part.domain, Region)
    ]
    read = sites(problem) if identities else {}
    for constraint, part, region in identities:
        atoms = [atom for atom, _ in part.form.terms if isinstance(atom, Evaluation)]
        for atom in () if _is_all_shared_data(problem, atoms, region) else atoms:
            points = np.vstack([site.points for site in read[atom.member.function]])
            if len(beyond := points[~_holds(region, atom, points)]):
                names = problem.model.function(atom.member.function).arguments
                where = ", ".join(f"{n} = {x:.6g}" for n, x in zip(names, beyond[0], strict=True))
                raise _refusal(constraint, part, f"`{atom.member.function}` at {where}")


def _holds(region: Region, atom: Evaluation, points: Array) -> Mask:
    """Which of a function's points the evaluation reaches as it runs over the region."""
    along = np.tile(region.boxes[0].corners()[0], (len(points), 1))
    places = [[*region.axes].index(axis) for axis in atom.point if axis in region.axes]
    along[:, places] = points
    return np.asarray(region.holds(along) & (along[:, places] == points).all(axis=1))


def _is_all_shared_data(problem: Problem, atoms: list[Evaluation], region: Region) -> bool:
    """Whether the region is the default one, so that no narrower one was asked for."""
    extents = (problem.model.function(atom.member.function).extent for atom in atoms)
    corners = np.array([extent.corners() for extent in extents if extent])
    if not len(corners) or atoms[0].point != region.axes or region.boxes[0].cuts:
        return False
    shared = corners[:, 0].max(axis=0), corners[:, 1].min(axis=0)
    return len(region.boxes) == 1 and np.array_equal(region.boxes[0].corners(), shared)


def _refusal(constraint: Constraint, part: Part, reading: str) -> InfeasibleError:
    message = (
        f"`{part.label}` cannot be imposed on this region alone: a kernel expansion that meets it "
        f"there meets it everywhere, and the model also reads {reading}"
    )
    advice = (
        "write a narrow band, as in `-0.01 <= left - right <= 0.01 on …`; "
        "or, if it is to hold everywhere, leave `on` out"
    )
    diagnostic = Diagnostic(codes.PARTIAL_IDENTITY, message, constraint.span, advice)
    return InfeasibleError(diagnostic, conflict=[constraint.name], cause="space")
