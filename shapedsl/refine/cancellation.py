"""Coefficients that cancel so far that predictions are blurred: what that costs, and their caps."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from shapedsl.lowering.assembly import Assembled
from shapedsl.lowering.scales import Scales
from shapedsl.lowering.statement import LossTerm
from shapedsl.model.certificate import Check
from shapedsl.program.cone_program import Block
from shapedsl.program.matrix import Matrix, Panel
from shapedsl.spaces.iterate import Iterate

# Rounding follows the coefficients only roughly, so a cap aims this far below what is allowed.
_SPARE = 3.0
# In natural sizes. Coefficients this small do not cancel, so a lower cap would only spoil the fit.
_LOWEST_CAP = 100.0
_EPSILON = float(np.finfo(float).eps)


def caps_for(checks: list[Check], iterate: Iterate, scales: Scales) -> dict[str, float]:
    """For each function behind a blurred check, a bound on the length of its coefficients."""
    excesses = {check.name: excess for check in checks if (excess := _excess(check)) > 1}
    caps: dict[str, float] = {}
    for constraint in (c for c in scales.problem.model.constraints if c.name in excesses):
        forms = (form for part in constraint.parts for form in part.forms)
        for name in {member.function for form in forms for member in form.members()}:
            members, space = scales.problem.model.function(name).members, iterate.spaces[name]
            longest = max(np.linalg.norm(space.summands @ iterate.coordinates[m]) for m in members)
            cap = max(
                longest / (_SPARE * excesses[constraint.name]), _LOWEST_CAP * scales.of_norm(name)
            )
            caps[name] = min(float(cap), caps.get(name, np.inf))
    return caps


def _excess(check: Check) -> float:
    """How many times too large the rounding is, by its bound or by what it did to a pin."""
    if check.residual and check.rounding and check.tolerance:
        return max(check.rounding, check.residual / check.tolerance)
    return check.rounding


def capped(assembled: Assembled, caps: Mapping[str, float]) -> Assembled:
    """With a cone for each member that has a cap, after all the other blocks."""
    program = assembled.program
    blocks = (*program.blocks, *_cones(assembled, caps))
    return replace(assembled, program=replace(program, blocks=blocks))


def _cones(assembled: Assembled, caps: Mapping[str, float]) -> Iterator[Block]:
    for member, run in assembled.members.items():
        space = assembled.spaces[member.function]
        if member.function in caps and space.summands.any():
            rows = np.vstack([np.zeros(space.size), space.summands / caps[member.function]])
            matrix = Matrix((len(rows), assembled.program.size), (Panel(run.start, rows),))
            yield Block("soc", matrix, np.eye(len(rows))[0], len(rows))


def rounding_cost(iterate: Iterate, losses: Iterable[LossTerm], least: float) -> float:
    """About what the rounding of cancelling terms adds to the losses. Up to `least` is ignored."""
    blurs, total = {}, 0.0
    for member in iterate.coordinates:
        space = iterate.spaces[member.function]
        terms = space.summands @ iterate.coordinates[member]
        blurs[member] = _EPSILON * space.amplitude * np.abs(terms).sum()
    for loss in losses if any(blurs.values()) else ():
        function, cells = loss.function, np.zeros(len(loss.values))
        for term in (term for term in loss.values.terms if not any(term.order)):
            cells += blurs[term.member] * abs(term.weights).sum(axis=1)
        blur = cells[loss.index]
        if function.of_residual and loss.weights @ function.cost(blur, loss.targets) > least:
            values = loss.at(iterate)
            low, own, high = (function.value(values + s * blur, loss.targets) for s in (-1, 0, 1))
            total += float(loss.weights @ ((low + high) / 2 - own))
    return max(total, 0.0)
