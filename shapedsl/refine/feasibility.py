"""How near a space comes to meeting the constraints, where the relaxation has no solution."""

from dataclasses import dataclass, replace

import numpy as np

from shapedsl.functionals.matrices import SCALAR
from shapedsl.functionals.rows import Auxiliary, Functionals, NormOf
from shapedsl.lowering.statement import Origin, Requirement, Statement
from shapedsl.refine.outside_basis import OutsideBasis
from shapedsl.refine.subproblems import SolveResult
from shapedsl.refine.workspace import Workspace
from shapedsl.solvers import Solver
from shapedsl.spaces.interface import Spaces

# Norms are searched up to this multiple of a function's natural size.
_REACH = 1e4


@dataclass(frozen=True)
class Shortage:
    """How far the spaces fall short. Norms below `norm` cannot do; it is 0 if nothing is known.

    `spaces` have the directions added that would do most to change that.
    """

    norm: float
    spaces: Spaces


def shortage(workspace: Workspace, solver: Solver, cut: float) -> Shortage:
    """Minimize one slack under every written row, and read the duals."""
    scales, slack = workspace.scales, Functionals.of(Auxiliary(np.ones(1)))
    requirements = [Requirement("nonneg", slack, Origin("slack"))]
    posed, eased_as = workspace.pose(tightened=False), {}
    for r in posed.assembled.requirements:
        if not (r.origin.constraint and (r.promised or r.cone == "zero")):
            requirements.append(r)
            continue
        cone = r.matrix or SCALAR
        eased = cone.eased(slack.mixed(scales.of_cones(r.rows, cone)[:, None]))
        for side in [r.rows, r.rows.scaled(-1)] if r.cone == "zero" else [r.rows]:
            requirements.append(replace(r, cone=cone.kind, rows=side + eased))
        eased_as[r] = requirements[-1]
    members = workspace.problem.model.members
    limits = {member: _REACH * scales.of_norm(member.function) for member in members}
    for member, limit in limits.items():
        room = Functionals.of(NormOf(((member, 1.0),))).scaled(-1) + limit
        requirements.append(Requirement("nonneg", room, Origin("reach")))
    identities = workspace.statement.identities
    statement = Statement((), slack, {}, tuple(requirements), identities=identities)
    assembled = workspace.assembler.assemble(statement)
    answer = solver.solve(assembled.program, None)
    if answer.status != "optimal":
        return Shortage(0.0, workspace.spaces)
    rows = {c: [eased_as[r] for r in own] for c, own in posed.rows.items() if c.treatment != "soft"}
    result = SolveResult(replace(posed, assembled=assembled, rows=rows), answer)
    outside = OutsideBasis(assembled, answer, result.limits(workspace.plan, scales))
    outside.sharpen()
    escape = outside.gain_per_norm()
    proven = max(answer.bound, 0.0)
    norm = min([proven / escape if escape else np.inf, *limits.values()]) if proven else 0.0
    if workspace.options.basis != "auto" or (proven and norm >= min(limits.values(), default=0)):
        return Shortage(norm, workspace.spaces)
    return Shortage(norm, outside.grown_spaces(cut))
