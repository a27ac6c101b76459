"""The state of a refinement: the exact optimum lies between a relaxed and a tightened program."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from shapedsl.lowering.assembly import NEGLIGIBLE_LOSS
from shapedsl.program.cone_program import Answer, Status
from shapedsl.refine.contradictions import find_contradiction
from shapedsl.refine.subproblems import SolveResult
from shapedsl.refine.workspace import Workspace
from shapedsl.solvers import Solver

# How far inside its rows the solver aims, in its own units: just past its tolerance.
FIRST_BACKOFF = 1e-8
# Rounding can lift a bound of zero by this share of what is negligible.
_ROUNDED_BOUND = 1e-7
# The solver's tolerance can move a linear objective by about this share of its least scale.
_LINEAR_NOISE = 1e-8

Goal: TypeAlias = Literal["gap", "feasible", "relaxed"]
Stop: TypeAlias = Literal[
    "reached", "stalled", "out_of_time", "contradiction", "no_room", "effort", "idle", "paused"
]


@dataclass
class Bounds:
    """The best lower bounds so far: over the whole RKHS, and over the present basis alone.

    The second stands in for the first once the basis `is_settled`, as growth has stopped helping.
    """

    rkhs: float = -np.inf
    basis: float = -np.inf
    scope: Literal["rkhs", "basis"] = "rkhs"
    is_settled: bool = False
    # Whether only the basis's bound was found, and it says nothing of the RKHS.
    gain_is_unknown: bool = False

    @property
    def lower(self) -> float:
        return self.rkhs if self.scope == "rkhs" else self.basis


@dataclass
class History:
    """What the policy remembers of earlier rounds."""

    # Multiplies every cover's error budget. It falls when a tightening disappoints.
    strictness: float = 1.0
    tightenings: int = 0
    deferrals: int = 0
    # The narrowest that the gap has been, and the rounds since it last closed much.
    narrowest: float = np.inf
    idle_rounds: int = 0
    # The relaxed objective before the basis last grew.
    before_growth: float = np.inf


@dataclass(eq=False)
class Search:
    """A refinement in progress. `best` is the best solution that obeys the model.

    `latest` is the solver's last answer, which says why there is none, and `stop` is why the last
    run ended. No function with a norm below `norm_needed` meets the constraints.
    """

    workspace: Workspace
    solver: Solver
    backoff: float = FIRST_BACKOFF
    bounds: Bounds = field(default_factory=Bounds)
    best: SolveResult | None = None
    relaxed: SolveResult | None = None
    latest: Answer = field(default_factory=lambda: Answer("failed"))
    norm_needed: float = 0.0
    stop: Stop | None = None
    history: History = field(default_factory=History)

    @property
    def status(self) -> Status:
        return "time_limit" if not self.best and self.stop == "out_of_time" else self.latest.status

    @property
    def width(self) -> float:
        """The distance between the best objective and the lower bound."""
        return self.best.answer.objective - self.bounds.lower if self.best else np.inf

    @property
    def gap_is_met(self) -> bool:
        if self.best is None or not (self.bounds.scope == "rkhs" or self.bounds.is_settled):
            return False
        return self.width <= self.budget(self.best)

    @property
    def basis_is_the_limit(self) -> bool:
        """Whether most of the gap lies between the basis's lower bound and that of the RKHS."""
        assert self.best is not None
        within_basis = self.best.answer.objective - self.bounds.basis
        return self.bounds.basis - self.bounds.lower > within_basis

    @cached_property
    def is_contradictory(self) -> bool:
        return bool(find_contradiction(self.workspace, thorough=True))

    def negligible(self, result: SolveResult) -> float:
        """An objective up to this counts as zero."""
        program = result.subproblem.assembled.program
        # With no response to measure, sizes are guesses, and a positive bound overrules them.
        is_guess = not (self.workspace.problem.model.fits or program.least_scale)
        is_positive = self.bounds.rkhs > _ROUNDED_BOUND * program.negligible
        is_overruled = (is_guess and is_positive) or self._is_dwarfed(result)
        return 0.0 if is_overruled else program.negligible

    def _is_dwarfed(self, result: SolveResult) -> bool:
        """Whether an objective is clearly not zero, though a trajectory's natural size says so.

        That size is of a motion that takes the whole interval, and may be many digits too large.
        """
        program = result.subproblem.assembled.program
        if self.workspace.problem.model.fits or not self.workspace.is_inexhaustible:
            return False
        noise = NEGLIGIBLE_LOSS * result.uncancelled_loss + _LINEAR_NOISE * program.least_scale
        highest = self.best.answer.objective if self.best else np.inf
        return max(self.bounds.basis, -highest) > noise + _ROUNDED_BOUND**2 * program.negligible

    def budget(self, result: SolveResult) -> float:
        """The width that meets the gap, for an objective like this one."""
        size, negligible = abs(result.answer.objective), self.negligible(result)
        return negligible if size <= negligible else self.workspace.options.gap * size

    def consider(self, result: SolveResult) -> None:
        if self.best is None or result.answer.objective <= self.best.answer.objective:
            self.best = result
