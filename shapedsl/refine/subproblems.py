"""One program: the statement, with the rows that stand for each cover."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shapedsl.coverings.sampling import cones_at
from shapedsl.functionals.rows import Functionals, NormOf
from shapedsl.lowering.assembly import Assembled, Assembler
from shapedsl.lowering.scales import Scales
from shapedsl.lowering.softening import Softened, soften
from shapedsl.lowering.statement import Requirement, Shortfall, Statement
from shapedsl.lowering.treatment import Plan
from shapedsl.model.formulas import Array
from shapedsl.program.cone_program import Answer, Mask
from shapedsl.refine.cover import Cover
from shapedsl.refine.working_set import WorkingSet
from shapedsl.spaces.interface import Limit
from shapedsl.spaces.iterate import Iterate

_NORM_ROUNDING = 2e-6


@dataclass(frozen=True, eq=False)
class Subproblem:
    """A program, with the requirements that stand for each cover in it.

    A cover is either tightened, and has its working set in `sets`, or relaxed, and has one
    requirement whose cones stand at `places`.
    """

    assembled: Assembled
    rows: dict[Cover, list[Requirement]]
    sets: Mapping[Cover, WorkingSet]
    places: dict[Cover, Array]
    softened: Softened


@dataclass(frozen=True, eq=False)
class SolveResult:
    """A program with the solver's answer to it."""

    subproblem: Subproblem
    answer: Answer

    @cached_property
    def iterate(self) -> Iterate:
        return self.subproblem.assembled.iterate(self.answer.x)

    def values(self, requirement: Requirement) -> Array:
        """Those of its rows, with each magnitude at its least."""
        if requirement.rows.slots:
            return self.iterate.values(requirement.rows)
        return self.subproblem.assembled.blocks[requirement].values(self.answer.x)

    @cached_property
    def duals(self) -> dict[Requirement, Array]:
        return self.subproblem.assembled.duals(self.answer)

    @cached_property
    def uncancelled_loss(self) -> float:
        """The losses' weighted squares, if no term of this solution cancelled another."""
        total = 0.0
        for loss in self.subproblem.assembled.statement.losses:
            terms = [Functionals(np.zeros(len(loss.values)), (t,)) for t in loss.values.terms]
            sizes = sum(map(np.abs, self.iterate.all_values(terms)), np.zeros(len(loss.values)))
            total += float(loss.weights @ (sizes[loss.index] + np.abs(loss.targets)) ** 2)
        return total

    def size_of(self, cover: Cover) -> float:
        """How large g gets at the cover's points, and at least a tenth of its natural size."""
        subproblem = self.subproblem
        if subproblem.places.get(cover) is cover.places:
            values = self.values(subproblem.rows[cover][0])
        else:
            values = self.iterate.values(cones_at(cover.piece, cover.cone, cover.places))
        return max(float(np.abs(values).max(initial=0)), cover.natural / 10)

    def carried_to(self, tightened: Subproblem) -> "SolveResult | None":
        """A spline's relaxed solution also solves a tightened program whose rows it clears."""
        own, program, x = self.subproblem, tightened.assembled.program, self.answer.x
        if own.sets or not (tightened.sets and program.is_local) or program.integers:
            return None
        # Slacks and the magnitudes in margins would be unknowns of one program alone.
        before, after = own.assembled, tightened.assembled
        if before.slots != after.slots or before.statement.losses is not after.statement.losses:
            return None
        promised = (b for b in program.blocks if (b.lazy or b.backs_off) and b.cone != "zero")
        if not all(program.clears(block, x) for block in promised):
            return None
        duals = tuple(np.zeros(len(block.offset)) for block in program.blocks)
        return SolveResult(tightened, replace(self.answer, duals=duals))

    def pushes(self, cover: Cover) -> Array:
        """What the objective would gain for each unit that g were raised by, cone by cone."""
        own = [self.duals[requirement] for requirement in self.subproblem.rows.get(cover, ())]
        return cover.cone.pushes(np.concatenate([np.zeros(0), *own]))

    def limits(self, plan: Plan, scales: Scales) -> list[Limit]:
        """Those of a relaxed solution, while the covers are still the ones that it had."""
        found = []
        for cover in self.subproblem.rows:
            if cover.spans and cover.spans.jumps and cover.cone.size == 1:
                name, price = cover.origin.constraint, np.inf
                if limit := self.subproblem.softened.limits.get(name):
                    price = float(self.duals[limit][0])
                elif cover.treatment == "soft":
                    price = plan.softenings[name].multiplier or 0.0
                found.append(cover.spans.limit(self.iterate, self.pushes(cover), price, scales))
        return found

    def binding(self, cover: Cover) -> Mask:
        """The cones whose duals are more than the dust that an interior-point solver leaves."""
        pushes = self.pushes(cover)
        return np.asarray(pushes > 1e-4 * pushes.max(initial=0))

    def binding_places(self, cover: Cover) -> Array:
        return np.asarray(self.forces(cover)[0][self.binding(cover)])

    def forces(self, cover: Cover) -> tuple[Array, Array]:
        """Where each of the cover's cones stood, and its push."""
        pushes, working = self.pushes(cover), self.subproblem.sets.get(cover)
        places = self.subproblem.places.get(cover, cover.places[:0])
        if working is not None:
            places = working.tightening.places[working.chosen[: len(pushes)]]
        return places, pushes


def pose(
    assembler: Assembler,
    statement: Statement,
    plan: Plan,
    scales: Scales,
    covers: Sequence[Cover],
    sets: Mapping[Cover, WorkingSet],
) -> Subproblem:
    rows: dict[Cover, list[Requirement]] = {cover: [] for cover in covers}
    soft: list[tuple[Cover, Shortfall]] = []
    for cover in covers:
        for values, weights in _batches(cover, sets.get(cover)):
            origin, cone = cover.origin, cover.cone
            if weights is None:
                rows[cover].append(Requirement.inequality(cone, values, origin, lazy=True))
            else:
                soft.append((cover, Shortfall(origin.constraint, values, weights, origin, cone)))
    finite = [s for s in statement.shortfalls if not plan.is_free(s.constraint)]
    softened = soften([*(shortfall for _, shortfall in soft), *finite], plan, scales)
    extra = [*(r for own in rows.values() for r in own), *softened.requirements]
    for (cover, _), slacked in zip(soft, softened.slacked, strict=False):
        rows[cover].append(slacked)
    places = {cover: cover.places for cover in covers if cover not in sets}
    extra += [row for cover in sets for row in cover.closing_rows()]
    written = statement.requirements
    kept = map(_wary, written) if sets else (r for r in written if not r.instantaneous)
    statement = replace(statement, requirements=tuple(kept))
    assembled = assembler.assemble(statement, extra, softened.penalty)
    return Subproblem(assembled, rows, sets, places, softened)


def _wary(requirement: Requirement) -> Requirement:
    """A bound on a norm, with room for the rounding that leaves a basis not quite orthonormal."""
    slots = requirement.rows.slots
    if not (requirement.promised and any(isinstance(slot, NormOf) for slot in slots)):
        return requirement
    if requirement.points is None or requirement.cone != "nonneg":
        return requirement
    raised = {s: w * (1 + _NORM_ROUNDING * isinstance(s, NormOf)) for s, w in slots.items()}
    return replace(requirement, rows=replace(requirement.rows, slots=raised))


def _batches(cover: Cover, working: WorkingSet | None) -> list[tuple[Functionals, Array | None]]:
    """Rows, with their weights in C where the piece is softened."""
    if working is None:
        return [cover.relaxed_rows()]
    if cover.treatment != "soft":
        return [(rows, None) for _, rows in working.batches]
    each = cover.rows_per_cell
    shares = working.tightening.cells.volumes * cover.piece.depth / each
    return [(rows, shares[chosen // each]) for chosen, rows in working.batches]
