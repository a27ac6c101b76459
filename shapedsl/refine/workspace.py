"""The spaces and covers of one solve, and the two programs that they define."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from shapedsl.coverings.pieces import Piece
from shapedsl.coverings.sampling import cones_at
from shapedsl.coverings.schemes import Ball, Bernstein, Pins
from shapedsl.diagnostics import Diagnostic, SolveError
from shapedsl.functionals.rows import Functionals
from shapedsl.lowering.assembly import Assembler
from shapedsl.lowering.centring import centred
from shapedsl.lowering.conditions import region_pieces, state
from shapedsl.lowering.continuation import continued
from shapedsl.lowering.fuel import with_fuel_softened
from shapedsl.lowering.levelling import at_levels, levelled
from shapedsl.lowering.loss_sizes import Fenced, fenced
from shapedsl.lowering.origins import Origins
from shapedsl.lowering.plateaus import Plateau, exact_integrals, find_plateau
from shapedsl.lowering.room import may_lack_room, with_forced_rows
from shapedsl.lowering.scales import natural_scales
from shapedsl.lowering.snapping import snapped
from shapedsl.lowering.statement import LossTerm
from shapedsl.lowering.touching import find_touching, points_named_by
from shapedsl.lowering.treatment import Plan
from shapedsl.model.fitted import Estimate
from shapedsl.model.forms import Aggregate, Norm
from shapedsl.model.formulas import ZERO, varies
from shapedsl.model.options import Options, PerConstraint
from shapedsl.model.problem import Problem
from shapedsl.refine import codes, sizes
from shapedsl.refine.cancellation import capped
from shapedsl.refine.cover import Cover
from shapedsl.refine.subproblems import SolveResult, Subproblem, pose
from shapedsl.refine.working_set import WorkingSet
from shapedsl.solvers import Solver
from shapedsl.spaces.catalogue import first_spaces, specs
from shapedsl.spaces.interface import Spaces, Trouble, kinks, representing
from shapedsl.spaces.iterate import Iterate

# Covers whose rows add less than this to a Newton step, in products, go to the solver whole.
_CHEAP_STEP = 3e7
_MOST_BATCHES, _MOST_PINS = 30, 300
# Farther out than the limit, a fit's rounding dwarfs the rest of the responses.
_WIDENING, _MOST_WIDENING = 8.0, 1e12
# A cone left out may be this far outside, in its natural size: far inside the proof's tolerance.
_UNNOTICED = 1e-12


class Workspace:
    """The spaces, covers and statement of one solve, which refinement changes.

    `coarseness` above 1 stops the bases earlier, which keeps their coefficients smaller.

    At infinity they are empty, and only the trends are left.
    `effort` counts the work that the covers have caused, in products of a Newton step.
    `caps` bound some functions' coefficients in the tightened program.
    `problem` is the one that was `written`, with its unknowns measured from their levels, which
    are those of the solution `near` if there is one.
    """

    def __init__(
        self,
        problem: Problem,
        options: Options,
        coarseness: float = 1.0,
        near: Estimate | None = None,
    ) -> None:
        self.written, self.options, self._near = problem, options, near
        self._origins = origins = Origins.of(problem)
        problem, self._levels = levelled(origins.moved(problem), near and origins.shifted(near, 1))
        problem = with_fuel_softened(problem)
        self.problem, self._widening = problem, 1.0
        self.plan = Plan.of(problem.model, options)
        self.cut = coarseness * first_cut(problem)
        self.effort = 0.0
        self.caps: dict[str, float] = {}
        sizes.refuse_large_model(problem.model)
        self.spaces = first_spaces(problem, self.cut)
        sizes.refuse_large_spaces(problem.model, self.spaces)
        self.scales = natural_scales(problem, self.spaces)
        pieces = region_pieces(problem.model)
        treated = [(piece, self.plan.treatment(piece.constraint, piece.part)) for piece in pieces]
        self.hard_pieces = [piece for piece, treatment in treated if treatment == "hard"]
        self._may_lack_room, self._lacks_room = may_lack_room(problem.model), False
        # A hard identity binds coordinates, and needs no cover.
        treated = [
            (piece, treatment)
            for piece, treatment in treated
            if treatment != "dropped" and (treatment, piece.part.relation) != ("hard", "==")
        ]
        sizes.refuse_large_covers(treated, self.spaces, options, problem.model.calendars)
        pins = self._restate()
        self._covers = [
            Cover(piece, treatment, pins.get(piece, {}), self.scales, self.spaces, options)
            for piece, treatment in treated
        ]
        self._cut_at_pins()
        self.assembler = Assembler(self.scales, self.spaces)
        # With fixed balls the solution is made of their representers, which a rough basis lacks.
        if options.cells is not None and (balls := self._ball_rows()):
            self.use(self._representing(balls, max(self.cut, 1e-10)))

    @property
    def covers(self) -> list[Cover]:
        """The covers in force."""
        free = self.plan.is_free
        return [c for c in self._covers if c.treatment != "soft" or not free(c.origin.constraint)]

    @property
    def tightened_covers(self) -> list[Cover]:
        return [cover for cover in self.covers if cover.treatment != "sampled"]

    @property
    def is_inexhaustible(self) -> bool:
        return any(space.is_inexhaustible for space in self.spaces.values())

    @property
    def is_local(self) -> bool:
        return all(space.is_local for space in self.spaces.values())

    def advice(self, trouble: Trouble) -> str | None:
        """What some space has to say of a trouble, in place of the usual advice."""
        return next(filter(None, (s.advice.get(trouble) for s in self.spaces.values())), None)

    @cached_property
    def plateau(self) -> Plateau | None:
        """Where no margin can be met, however fine the cover."""
        if all(piece.degrees(self.spaces) for piece in self.hard_pieces):
            return None  # A spline can be flat on any stretch.
        exact = exact_integrals(self.scales, self.spaces, self.plan)
        conditions = [*self.statement.requirements, *exact]
        return find_plateau(conditions, self.hard_pieces, self.scales, self.spaces)

    def coarsened(self, coarseness: float) -> "Workspace":
        """A fresh start, with shorter bases."""
        return Workspace(self.written, self.options, coarseness, self._near)

    def estimate(self, iterate: Iterate) -> Estimate:
        """A solution, for the problem as written."""
        iterate = centred(iterate, self.problem, self.plan)
        if self._lacks_room or any(part.relation == "==" for part in self.problem.model.parts):
            iterate = snapped(iterate, self.scales)
        estimate = self._origins.shifted(at_levels(iterate.estimate(), self._levels), -1)
        return continued(estimate, self.written, self.plan)

    def fenced(self, loss: LossTerm) -> Fenced:
        return fenced(loss, self._widening)

    def widen_fences(self, iterate: Iterate) -> bool:
        """Move the fences out if a solution reaches one. Returns whether it did."""
        if reached := [own for own in self._fenced if own.is_reached_by(iterate)]:
            self._widening *= _WIDENING
            if self._widening > _MOST_WIDENING:
                raise _runaway(reached[0])
            self._restate()
        return bool(reached)

    def most_cells(self, cover: Cover) -> int:
        count = len(self.covers if self.plan.softenings else self._covers)
        return sizes.most_cells(cover, count, self.spaces)

    def reprice(self, multipliers: PerConstraint) -> None:
        """Change the penalty's multipliers, keeping the bases, the covers and the data's rows."""
        self.options = replace(self.options, multipliers=multipliers)
        self.plan = Plan.of(self.problem.model, self.options)

    def enlarge(self, spaces: Spaces) -> bool:
        """Use these spaces if they are new and within the limit. Returns whether they were."""
        if is_new := spaces is not self.spaces and sizes.has_room(self.problem.model, spaces):
            self.use(spaces)
        return is_new

    def use(self, spaces: Spaces) -> None:
        self.spaces, self.assembler = spaces, Assembler(self.scales, spaces)
        atoms = self.problem.model.atoms()
        if kinks(spaces) and any(isinstance(a, Aggregate) and a.kind == "integral" for a in atoms):
            self._restate()
        for cover in self._covers:
            cover.follow_kinks(spaces)

    def pose(self, tightened: bool) -> Subproblem:
        """The tightened program, whose solutions obey the model, or the relaxed one."""
        self._match_representers()
        return self._pose(self._working_sets((), {}) if tightened else {})

    def relax(self, solver: Solver, near: SolveResult | None, backoff: float) -> SolveResult:
        return self._solved(solver, self.pose(tightened=False), near, backoff)

    def tighten(
        self,
        solver: Solver,
        near: Sequence[SolveResult],
        backoff: float,
        spares: Mapping[Cover, float],
    ) -> SolveResult:
        """Solve the tightened program, handing over only the cones that may bind.

        `near` has earlier solutions, the likeliest first, and `spares` what each cover can spare.
        """
        self._match_representers()
        sets, latest = self._working_sets(near, spares), next(iter(near), None)
        for _ in range(_MOST_BATCHES):
            subproblem = self._pose(sets)
            subproblem = replace(subproblem, assembled=capped(subproblem.assembled, self.caps))
            result = self._solved(solver, subproblem, latest, backoff)
            status = result.answer.status
            if status == "unbounded" and not all(own.is_whole for own in sets.values()):
                for own in sets.values():
                    own.admit_spread()
                continue
            if status != "optimal":
                return result
            latest, iterate = result, result.iterate
            broken = [own.admit_broken(iterate, _UNNOTICED * c.natural) for c, own in sets.items()]
            if not any(broken):
                return result
        unsettled = replace(result.answer, status="failed", detail="its rows did not settle")
        return SolveResult(result.subproblem, unsettled)

    def _working_sets(
        self, near: Sequence[SolveResult], spares: Mapping[Cover, float]
    ) -> dict[Cover, WorkingSet]:
        offered = {cover: cover.tightening(self.spaces) for cover in self.tightened_covers}
        step = sum(self._step_cost(cover, len(whole)) for cover, whole in offered.items())
        losses = sum(
            len(loss.targets) for loss in self.statement.losses if not loss.function.is_quadratic
        )
        widest = max((space.size for space in self.spaces.values()), default=0)
        is_cheap, sets = step < max(_CHEAP_STEP, 3 * losses * widest**2), {}
        for cover, tightening in offered.items():
            batch = max([100, *(self.spaces[m.function].size for m in cover.piece.members)])
            is_whole = is_cheap or self._lacks_room or len(tightening) <= 2 * batch
            # Left free on any one span, a control with no cost would run off there.
            is_whole |= cover.piece.jumps(self.spaces)
            if near and (cover.piece.cuts or not is_whole):
                least = tightening.least(near[0].iterate)
                tightening = cover.fitted_to(tightening, least)
                least = least + tightening.lifts
            spare, is_soft = spares.get(cover, 0.0), cover.treatment == "soft"
            reach = max(16 * spare, 1e-3 * cover.natural) if is_soft else None
            # A spline's slope can differ a millionfold along a region, so no one spare suits it.
            spare *= not (is_soft or is_whole or cover.pins or cover.piece.is_sided)
            sets[cover] = WorkingSet(tightening, batch, spare, reach)
            if is_whole:
                sets[cover].admit_all()
            elif near:
                sets[cover].start(least, np.vstack([a.binding_places(cover) for a in near]))
            else:
                sets[cover].admit_spread()
        return sets

    def _step_cost(self, cover: Cover, cones: int) -> float:
        return float(cones * cover.cone.width * sizes.unknowns_read(cover, self.spaces) ** 2)

    def _pose(self, sets: Mapping[Cover, WorkingSet]) -> Subproblem:
        return pose(self.assembler, self.statement, self.plan, self.scales, self.covers, sets)

    def _solved(
        self, solver: Solver, subproblem: Subproblem, near: SolveResult | None, backoff: float
    ) -> SolveResult:
        for cover, own in subproblem.rows.items():
            self.effort += self._step_cost(cover, sum(len(r.rows) // r.width for r in own))
        for cover, working in subproblem.sets.items():
            # Checking every cone, and a share of refining, take a few passes over the kernel.
            read = sizes.unknowns_read(cover, self.spaces)
            self.effort += 4.0 * len(working.tightening) * cover.cone.width * read
        if self._may_lack_room:
            # A solution that clears every row shows that there is room, and spares a search.
            program = subproblem.assembled.program
            inside = None if self._lacks_room else solver.project(program, backoff)
            signed = (block for block in program.blocks if block.cone == "nonneg")
            if inside and all(program.clears(block, inside.x) for block in signed):
                return SolveResult(subproblem, inside)
            if reduced := with_forced_rows(subproblem.assembled):
                subproblem, self._lacks_room = replace(subproblem, assembled=reduced), True
        if near and not (self._lacks_room or self.caps) and (same := near.carried_to(subproblem)):
            return same
        guess = subproblem.assembled.guess(near.iterate if near else None)
        return SolveResult(subproblem, solver.solve(subproblem.assembled.program, guess, backoff))

    def _cut_at_pins(self) -> None:
        """An exact cover of a spline's values gets a corner wherever an equality fixes one."""
        equalities = [r for r in self.statement.requirements if r.cone == "zero"]
        for cover in self._covers if equalities else ():
            orders = (order for own in cover.piece.operands for _, order in own.operator)
            if isinstance(cover.scheme, Bernstein) and not any(map(any, orders)):
                named = points_named_by(equalities, [])
                cover.cut_at({name: own for name, own in named.items() if len(own) <= _MOST_PINS})

    def _is_plain(self, piece: Piece) -> bool:
        factors = (factor for form in piece.forms for _, factor in form.terms)
        is_fixed = not any(map(varies, (*factors, *(form.constant for form in piece.forms))))
        return is_fixed and piece.degrees(self.spaces) is not None

    def _restate(self) -> Mapping[Piece, Pins]:
        written = state(self.scales, self.spaces, self.plan)
        # A spline's plain rows show in the program itself where they have no room.
        pieces = [] if all(map(self._is_plain, self.hard_pieces)) else self.hard_pieces
        touching = find_touching(written.requirements, pieces, self.scales, self.spaces)
        self._fenced = [*map(self.fenced, written.losses)]
        self.statement = replace(
            written,
            losses=tuple(own.loss for own in self._fenced),
            requirements=touching.requirements,
            set_aside=sum(own.set_aside for own in self._fenced),
        )
        return touching.pins

    def _ball_rows(self) -> list[Functionals]:
        balls = (cover for cover in self.tightened_covers if isinstance(cover.scheme, Ball))
        return [cones_at(cover.piece, cover.cone, cover.cells.middles) for cover in balls]

    def _representing(self, read: Sequence[Functionals], cut: float | None) -> Spaces:
        return representing(self.spaces, [term for rows in read for term in rows.terms], cut)

    def _match_representers(self) -> None:
        if self.options.basis != "representer":
            return
        statement = self.statement
        read = [
            statement.linear,
            *(loss.values for loss in statement.losses),
            *(requirement.rows for requirement in statement.requirements),
            *(shortfall.rows for shortfall in statement.shortfalls),
            *(cover.relaxed_rows()[0] for cover in self.covers),
            *self._ball_rows(),
        ]
        if (spaces := self._representing(read, None)) is not self.spaces:
            self.use(spaces)


def _runaway(reached: Fenced) -> SolveError:
    distance = np.ptp(reached.loss.targets + reached.excess)
    message = (
        f"the fit is drawn to responses that lie up to {distance:.3g} from the rest, where "
        "doubles cannot hold its shape: they weigh too much for the loss to ignore"
    )
    advice = "if they stand for missing values, name them in the data's `missing`; else fit logs"
    return SolveError(Diagnostic(codes.RUNAWAY, message, None, advice))


def first_cut(problem: Problem) -> float:
    """The share of a representer that must be new for it to join a basis."""
    return 1e-9 if unregularized(problem) else 1e-12


def unregularized(problem: Problem) -> list[str]:
    """The functions whose norm nothing in the model holds down."""
    model = problem.model
    held = {m for fit in model.fits if fit.ridge not in (None, ZERO) for m in fit.members}
    norms = (atom for form in model.forms() for atom in form.atoms() if isinstance(atom, Norm))
    held.update(member for norm in norms for member in norm.members)
    held.update(m for spec in specs(model) if spec.is_held(problem) for m in spec.function.members)
    return [function.name for function in model.functions if set(function.members) - held]
