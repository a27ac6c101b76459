"""One solve: condition the program, call the back end, and recheck what it returns."""

import time
from contextlib import suppress
from dataclasses import replace

import numpy as np

from shapedsl.model.formulas import Array
from shapedsl.model.losses import NoConicFormError
from shapedsl.program.conditioning import condition
from shapedsl.program.cone_program import Answer, ConeProgram
from shapedsl.program.mending import mended
from shapedsl.program.standard_form import standard_form, target_slopes
from shapedsl.solvers import dense
from shapedsl.solvers.branching import branch_and_bound, confined
from shapedsl.solvers.catalogue import (
    BRANCHING,
    FALLBACK,
    OWN,
    integer_solver,
    needs_dense,
    resolve_solver,
    unsuited,
)

# In conditioned units, where rows and the objective are of size one.
_WORST_SHORTFALL = 1e-5
_WORST_UNEXPLAINED = 1e-5
_ROUGH = 1e-3
_FARTHEST = 1e8
_MOST_GENERAL_ENTRIES = 30_000_000  # A general solver would need many gigabytes for more.
# Searches for integers leave this share of the time limit to the continuous solves that follow.
_AFTER_SEARCHES = 0.2
_MOST_NODES = 2_000  # Of one search by branching that has no time limit.


class Solver:
    """A back end and a time limit, shared by a series of programs.

    `fallbacks` has each reason for which `auto` passed a program on from the dense back end.
    `search_was_stopped` says that some search for integers ended before its gap was met.
    """

    def __init__(self, name: str = "auto", time_limit: float | None = None) -> None:
        self._asked = resolve_solver(name)
        self._used: dict[str, None] = {}
        self._latest = ""
        self.integer_name: str | None = None
        self.search_was_stopped = False
        self._latest_integers = np.zeros(0)
        self._reserve = _AFTER_SEARCHES * (time_limit or 0.0)
        self.fallbacks: list[str] = []
        self.solves = 0
        self._deadline = None if time_limit is None else time.monotonic() + time_limit

    @property
    def name(self) -> str:
        """The continuous back ends used so far, as in "dense + clarabel"."""
        return " + ".join(self._used) or ("dense" if self._asked == "auto" else self._asked)

    @property
    def seconds_left(self) -> float | None:
        return None if self._deadline is None else self._deadline - time.monotonic()

    @property
    def out_of_time(self) -> bool:
        return self._deadline is not None and time.monotonic() >= self._deadline

    def leave(self, seconds: float) -> None:
        """Stop so much sooner, for work that must follow."""
        if self._deadline is not None:
            self._deadline -= max(seconds, 0.0)

    def solve(self, program: ConeProgram, guess: Array | None, backoff: float = 0.0) -> Answer:
        """Solve with the backoff, or without it where the rows leave no room for one."""
        if self.out_of_time:
            return Answer("time_limit")
        try:
            return self._solve(program, guess, backoff)
        except NoConicFormError as error:
            advice = "leave `solver` out"
            if self._asked in OWN:
                advice = "leave out integer variables, and `exp`, `log` and odd powers of unknowns"
            raise needs_dense(str(error), advice) from None

    def _solve(self, program: ConeProgram, guess: Array | None, backoff: float) -> Answer:
        if program.integers:
            return self._solve_with_integers(program, guess, backoff)
        if projected := self.project(program, backoff):
            return projected
        answer = self._solve_with(self._asked, program, guess, backoff)
        passes_on = (self._asked, self._latest, answer.status) == ("auto", "dense", "failed")
        if not passes_on or sum(p.features.size for p in program.panels) > _MOST_GENERAL_ENTRIES:
            return answer
        with suppress(NoConicFormError):
            answer, failed = self._solve_with(FALLBACK, program, guess, backoff), answer
            self._fall_back(f"the dense solver failed on a program: {failed.detail}")
        return answer

    def project(self, program: ConeProgram, backoff: float) -> Answer | None:
        """The solution if one projection finds it, which costs little even where it does not."""
        if self._asked not in ("auto", "dense") or self.out_of_time:
            return None
        if answer := dense.project(program, backoff):
            self._used["dense"], self.solves = None, self.solves + 1
        return answer

    def _fall_back(self, reason: str) -> None:
        if reason not in self.fallbacks:
            self.fallbacks.append(reason)

    def _solve_with(
        self, name: str, program: ConeProgram, guess: Array | None, backoff: float
    ) -> Answer:
        answer = self._solve_near(name, program, guess, backoff)
        if backoff and answer.status in ("infeasible", "failed"):
            answer = self._solve_near(name, program, guess, 0.0)
        if answer.status == "infeasible" and program.is_local and program.losses:
            # Wild responses can put the first centre so far out that no solution is in sight.
            rows_alone = replace(program, linear=0 * program.linear, losses=())
            if (inside := self._solve_near(name, rows_alone, None, 0.0)).status == "optimal":
                answer = self._solve_near(name, program, inside.x, backoff)
        if answer.status == "optimal" and program.is_local:
            x = mended(program, answer.x, bool(backoff))
            answer = replace(answer, x=x, objective=max(program.objective(x), answer.bound))
        return answer

    def _solve_with_integers(
        self, program: ConeProgram, guess: Array | None, backoff: float
    ) -> Answer:
        """Search for the integers, then fix them and solve accurately for the rest."""
        if self._asked == "dense":
            raise unsuited("integer variables")
        started, chosen = time.monotonic(), list(program.integers)
        loose = self.solve(replace(program, integers=()), guess)
        if loose.status in ("infeasible", "time_limit"):
            return loose
        found = self._search(program, loose, guess, time.monotonic() - started)
        if found.status not in ("optimal", "time_limit"):
            is_undecided = found.status == "failed" and loose.status == "unbounded"
            return Answer("time_limit") if self.out_of_time else loose if is_undecided else found
        candidates = [found.x[chosen]] if len(found.x) else []
        if is_stopped := found.status == "time_limit":
            # An earlier search, of a program much like this one, may have got further.
            self.search_was_stopped = True
            candidates += [self._latest_integers] * (len(self._latest_integers) == len(chosen))
            candidates += [loose.x[chosen]] if loose.status == "optimal" else []
        near, answers = found.x if len(found.x) else loose.x if len(loose.x) else guess, []
        for values in map(np.array, dict.fromkeys(tuple(np.round(c) + 0.0) for c in candidates)):
            answer = self.solve(confined(program, values, values), near, backoff)
            if answer.status == "optimal":
                answer.x[chosen] = values
                answers.append(answer)
        if not answers and (self.out_of_time or (is_stopped and self._deadline is not None)):
            return Answer("time_limit")
        if not answers:
            return Answer("failed", detail="no integers were found that meet the program")
        best = min(answers, key=lambda answer: answer.objective)
        self._latest_integers = best.x[chosen]
        bound = min(max(loose.bound, found.bound), best.objective)
        return replace(best, bound=bound, duals=best.duals[: len(program.blocks)])

    def _search(
        self, program: ConeProgram, loose: Answer, guess: Array | None, solve_seconds: float
    ) -> Answer:
        """The best integers found, in a rough `x`, and a bound on the objective of any."""
        conditioned = condition(program, 0.0, loose.x if loose.status == "optimal" else guess)
        if conditioned is None:
            return Answer("infeasible")
        form = standard_form(conditioned.program)
        self.integer_name = integer_solver(self._asked, form.cones)
        until = self._end_of_search(program, solve_seconds)
        if until is not None and until <= time.monotonic():
            return Answer("time_limit")
        if self.integer_name == BRANCHING:

            def may_go_on(nodes: int) -> bool:
                return nodes < _MOST_NODES if until is None else time.monotonic() < until

            is_solved = loose.status == "optimal"
            return branch_and_bound(program, loose, self.solve, may_go_on) if is_solved else loose
        from shapedsl.solvers import cvxpy_backend

        self.solves += 1
        seconds = None if until is None else until - time.monotonic()
        raw = cvxpy_backend.solve(form, self.integer_name, seconds)
        x = raw.x[: conditioned.program.size]
        x = conditioned.centre + conditioned.transform @ x if len(x) else x
        return replace(raw, x=x, bound=raw.bound * conditioned.objective_scale)

    def _end_of_search(self, program: ConeProgram, solve_seconds: float) -> float | None:
        """When a search must end, so that its integers can still be made into a fit."""
        if self._deadline is None:
            return None
        now = time.monotonic()
        left = self._deadline - now
        # Functions are refined over several programs, each with a search of its own.
        seconds = (left - max(self._reserve, 4 * solve_seconds)) / (2 if program.groups else 1)
        return now + (seconds if len(self._latest_integers) else max(seconds, left / 3))

    def _solve_near(
        self, name: str, program: ConeProgram, guess: Array | None, backoff: float
    ) -> Answer:
        """Solve, and solve again around the answer where the guess proves to have been poor."""
        best: Answer | None = None
        negligible = 0.0
        for attempt in range(3):
            conditioned = condition(program, backoff, guess)
            if conditioned is None:
                return Answer("infeasible", detail="the equalities cannot be met")
            inner = self._solve_checked(name, conditioned.program, guess is not None)
            if inner.status == "failed" and guess is not None and attempt == 0:
                guess = None
                continue
            if inner.status != "optimal" and best is None:
                return inner
            if inner.status != "optimal":
                break
            answer = conditioned.restore(inner)
            unexplained = (inner.objective - inner.bound) * conditioned.objective_scale
            if best is None or answer.objective - answer.bound < best.objective - best.bound:
                best = answer
            negligible = program.negligible or 1e-9 * conditioned.objective_scale
            if unexplained <= max(_WORST_UNEXPLAINED * abs(answer.objective), negligible):
                break
            guess = answer.x
        assert best is not None
        # A bound takes the optimum to be near the answer, which a rough answer does not show.
        is_rough = best.objective - best.bound > max(_ROUGH * abs(best.objective), negligible)
        return replace(best, bound=-np.inf) if is_rough else best

    def _solve_checked(self, name: str, program: ConeProgram, near: bool) -> Answer:
        if self.out_of_time:
            return Answer("time_limit")
        if name in ("auto", "dense"):
            obstacle = dense.obstacle(program)
            if obstacle and name == "dense":
                raise unsuited(obstacle)
            if obstacle:
                self._fall_back(f"the dense solver does not take {obstacle}")
            name = FALLBACK if obstacle else "dense"
        self._used[name], self._latest = None, name
        self.solves += bool(program.size)
        if not program.size:
            x = np.zeros(0)
            slopes = (loss.function.slope(loss.values(x), loss.targets) for loss in program.losses)
            duals = tuple(np.zeros(len(block.offset)) for block in program.blocks)
            raw = Answer("optimal", x, duals=duals, slopes=tuple(slopes))
        elif name == "dense":
            raw = dense.solve(program, self._deadline, near)
        else:
            raw = _through_cvxpy(program, name, self.seconds_left)
        answer = recheck(program, raw) if raw.status == "optimal" else raw
        doubt = (answer.objective - answer.bound) / max(1.0, abs(answer.objective))
        # A general solver's rough answer is worth solving again around; a dense one is a fault.
        if name == "dense" and doubt > _WORST_UNEXPLAINED:
            answer = Answer("failed", detail=f"its duals leave {doubt:.1g} unexplained")
        return Answer("time_limit") if answer.status == "failed" and self.out_of_time else answer


def _through_cvxpy(program: ConeProgram, name: str, seconds: float | None) -> Answer:
    from shapedsl.solvers import cvxpy_backend

    form = standard_form(program)
    raw = cvxpy_backend.solve(form, name, seconds)
    if raw.status != "optimal":
        return raw
    x = raw.x[: program.size]
    slopes = tuple(
        target_slopes(loss, x, raw.duals[first:])
        for loss, first in zip(program.losses, form.first_cones, strict=True)
    )
    return replace(raw, x=x, duals=raw.duals[: len(program.blocks)], slopes=slopes)


def recheck(program: ConeProgram, raw: Answer) -> Answer:
    """Measure a back end's answer, whose slopes are those at each target, against the program.

    Its status alone is not believed.
    """
    x = raw.x
    if not np.all(np.isfinite(x)) or not np.isfinite(objective := program.objective(x)):
        return Answer("failed", detail="its answer is not finite")
    shortfall = np.max([0.0, *(block.shortfall(x).max(initial=0) for block in program.blocks)])
    size = max(1.0, float(np.abs(x).max(initial=0)))
    if not shortfall <= _WORST_SHORTFALL * size:
        return Answer("failed", detail=f"its answer breaks the program's rows by {shortfall:.1g}")
    lagrangian, slopes = program.constant + float(program.linear @ x), []
    for loss, wanted in zip(program.losses, raw.slopes, strict=True):
        heights, found = loss.function.support(loss.values(x), loss.targets, wanted)
        lagrangian += float(loss.weights @ heights)
        slopes.append(loss.gathered(found))
    for block, dual in zip(program.blocks, raw.duals, strict=True):
        lagrangian -= float(dual @ block.values(x))
    # The optimum is taken to lie within one unit, or its own size, of the answer.
    doubt = float(np.abs(program.gradient(raw.duals, slopes)) @ np.maximum(1, np.abs(x)))
    bound = lagrangian - doubt
    # Rows are judged relative to the answer's size, which says little of one that has run off.
    if size > _FARTHEST and not abs(objective - bound) <= _WORST_UNEXPLAINED:
        return Answer("failed", detail="its answer has run off")
    return Answer("optimal", x, objective, bound, raw.duals, tuple(slopes))
