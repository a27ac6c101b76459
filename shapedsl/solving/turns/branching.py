"""Branch and bound over places.

A node confines each place to a range and imposes neither shape there, so its relaxed optimum is a
lower bound for every place in the range. A relaxed solution that changes its shape just once in
each range shows the node's best places, and the convex problem is then solved at those.
"""

import heapq
import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from shapedsl.binding.codes import EMPTY_REGION
from shapedsl.diagnostics import DataError, Diagnostic, InfeasibleError, ShapeError, SolveError
from shapedsl.explain.failures import refuse_contradiction
from shapedsl.functionals.sites import sites
from shapedsl.model.clock import OutOfTimeError
from shapedsl.model.dates import coordinate_text
from shapedsl.model.forms import Variable
from shapedsl.model.options import Options
from shapedsl.model.problem import Problem
from shapedsl.model.turns import Places, Range, at_places, open_parts, range_of
from shapedsl.refine import codes
from shapedsl.refine.policy import TRIFLE
from shapedsl.refine.search import Search
from shapedsl.solvers import Solver
from shapedsl.solving.turns.bounding import Relaxed, relax
from shapedsl.solving.turns.confining import ConfinedWorkspace
from shapedsl.solving.turns.groups import Groups
from shapedsl.solving.turns.locating import Location, Locator
from shapedsl.solving.turns.placed import PlacedSearch
from shapedsl.spaces.iterate import Iterate

# The solve at the best places may take this share of the gap, and the search has the rest.
_PLACED_SHARE = 1 / 2
# It stands in for a time limit.
_MOST_SOLVES = 1000
# The places that may fail, and the splits that no solution points to.
_MOST_FAILURES, _MOST_GUESSES = 4, 16
# Places are tried after so many solves even if none stand out, and again as the count doubles.
_FIRST_TRIAL = 24
# The most rounds of a dive, and those that strengthen one node before the others get their turn.
_DEEPEST_DIVE, _ROUNDS = 8, 3
# A solve moves the solution to suit its place, so that needs only some digits.
_ZOOMS = 3

Find: TypeAlias = Callable[[Problem, Options, Solver, float], Search]
Ranges: TypeAlias = Mapping[Variable, Range]


@dataclass(frozen=True, order=True)
class _Node:
    """Ranges for one group's places, a bound on its share of the objective, and what was found.

    The bound gave up `doubt` to a finite basis. It `is_sharp` once a stronger relaxation no longer
    raises it. One that the solver failed on has no `iterate`.
    """

    bound: float
    ranges: Ranges = field(compare=False)
    locations: Mapping[Variable, Location] = field(default_factory=dict, compare=False)
    iterate: Iterate | None = field(default=None, compare=False)
    doubt: float = field(default=0.0, compare=False)
    is_sharp: bool = field(default=False, compare=False)

    @property
    def worst(self) -> Variable | None:
        """The place whose range most needs a split, if any does."""
        split = (place for place, own in self.locations.items() if own.cuts)
        return max(split, key=lambda place: self.locations[place].conflict, default=None)

    def split(self, place: Variable, cuts: Sequence[float]) -> list["_Node"]:
        low, high = self.ranges[place]
        parts = pairwise([low, *cuts, high])
        return [_Node(self.bound, {**self.ranges, place: own}) for own in parts]

    def halves(self, root: "_Node") -> list["_Node"]:
        """Along the place that has been narrowed least. None where doubles give out."""
        place = max(self.ranges, key=lambda p: np.ptp(self.ranges[p]) / np.ptp(root.ranges[p]))
        low, high = self.ranges[place]
        return self.split(place, [middle]) if low < (middle := (low + high) / 2) < high else []

    def narrowed(self) -> "_Node":
        """With every range that has a conflict cut down to the part that holds its best place."""
        ranges = dict(self.ranges)
        for place, own in self.locations.items():
            parts = pairwise([ranges[place][0], *own.cuts, ranges[place][1]])
            ranges[place] = next(part for part in parts if own.place <= part[1])
        return _Node(self.bound, ranges)


def find_places(
    problem: Problem, options: Options, solver: Solver, pause: float, find: Find
) -> PlacedSearch:
    """`find` solves a problem whose places are known."""
    for place, parts in open_parts(problem.model.constraints).items():
        if not np.ptp(range_of(parts)):
            message = f"the region of `{place}` is one point, so no shape can change on it"
            advice = "the argument needs rows that differ, or a region that is written with `on`"
            raise DataError(Diagnostic(EMPTY_REGION, message, parts[0].written, advice))
    return _Brancher(problem, options, solver, pause, find).run()


class _Brancher:
    """One search. Each group of places has a heap of nodes, with all that may be feasible."""

    def __init__(
        self, problem: Problem, options: Options, solver: Solver, pause: float, find: Find
    ) -> None:
        self._problem, self._options, self._solver = problem, options, solver
        self._pause, self._find, self._first_solve = pause, find, solver.solves
        self._workspace = workspace = ConfinedWorkspace(problem, options)
        refuse_contradiction(workspace, thorough=False)
        named = {
            name: np.vstack([site.points for site in own if site.is_condition or site.over_region])
            for name, own in sites(problem).items()
            if any(site.is_condition or site.over_region for site in own)
        }
        self._locators = {
            place: Locator([workspace.cover(*own, "hard") for own in sides], named)
            for place, sides in workspace.sides.items()
        }
        self._treatments = {
            place: {workspace.treatment(*own) for own in sides}
            for place, sides in workspace.sides.items()
        }
        ranges = {place: own.range for place, own in self._locators.items()}
        self._groups = Groups(workspace, ranges)
        self._roots = [_Node(-np.inf, {p: ranges[p] for p in own}) for own in self._groups.places]
        # What a basis leaves out is known only in all, so each group's bound gives up all of it.
        count = 1 if workspace.is_local else len(self._roots)
        workspace.options = replace(options, gap=options.gap * (1 - _PLACED_SHARE) / 2 / count)
        self._heaps: list[list[_Node]] = []
        self._set_aside, self._is_whole = math.nan, True
        self._best: tuple[Search, Places] | None = None
        self._tried: list[Places] = []
        self._failures: list[tuple[ShapeError, Places]] = []
        self._next_trial, self._guesses = _FIRST_TRIAL, 0

    def run(self) -> PlacedSearch:
        shortfall: str | None = "the time limit stopped the search for the best place"
        with suppress(OutOfTimeError):
            shortfall = self._search()
            if not self._tried:
                self._try(self._roots)  # Every range was ruled out, and this says by what.
        if self._best is None:
            raise self._failure()
        search, places = self._best
        return PlacedSearch(
            **{own.name: getattr(search, own.name) for own in fields(search)},
            problem=self._problem,
            options=self._options,
            places=self._as_fitted(search, places),
            floor=self._floor,
            is_whole=self._is_whole,
            shortfall=shortfall,
        )

    def _search(self) -> str | None:
        """Returns why it stopped short, if it did."""
        while True:
            if self._fences_moved:
                self._set_aside = self._workspace.statement.set_aside
                self._heaps = [[root] for root in self._roots]
                self._replace([[root] for root in self._roots])
                continue
            if not all(self._heaps) or self._is_done():
                return None
            tops = [heap[0] for heap in self._heaps]
            if reason := self._reason_to_stop():
                if not (self._solver.out_of_time or (self._best and self._is_late)):
                    self._try(self._dived(tops))
                return None if self._is_done() else reason
            if not self._step(tops):
                return "no place that was tried comes as low as the bound for all of them"

    def _step(self, tops: list[_Node]) -> bool:
        """Do the cheapest thing that may close the gap. Returns whether there was any."""
        has_conflict, is_sharp = any(top.worst for top in tops), all(top.is_sharp for top in tops)
        if has_conflict and self._solves >= self._next_trial:
            self._try(self._dived(tops))
            self._next_trial = 2 * self._solves
            return True
        if any(map(self._is_loose, tops)):
            return self._replace([[top] for top in tops], sharpens=True)
        if has_conflict:
            splits = ((top, top.worst) for top in tops)
            return self._replace([t.split(p, t.locations[p].cuts) if p else [] for t, p in splits])
        if (is_sharp or not self._tried) and self._try(tops):
            return True
        if not is_sharp:
            return self._replace([[top] for top in tops], sharpens=True)
        # Nothing shows where to split, as after a solve that failed.
        self._guesses += 1
        halves = [*map(_Node.halves, tops, self._roots)]
        return self._guesses <= _MOST_GUESSES and self._replace(halves)

    def _is_loose(self, node: _Node) -> bool:
        """Whether a better relaxation would raise its bound by more than a split."""
        if node.is_sharp or node.iterate is None:
            return False
        stake = abs((_objective(self._best[0]) if self._best else self._set_aside) - self._floor)
        if node.doubt > TRIFLE * (stake if np.isfinite(stake) else 0.0):
            return True
        least = max(self._options.gap, *(own.conflict for own in node.locations.values()))
        hard = (place for place in node.ranges if self._treatments[place] == {"hard"})
        return any(self._locators[p].leak(node.iterate, node.ranges[p]) > least for p in hard)

    def _replace(self, children: list[list[_Node]], sharpens: bool = False) -> bool:
        """Put these in place of the top of each heap that has some. Returns whether any has."""
        solved: list[tuple[int, _Node]] = []
        for k in range(max(map(len, children))):
            batch = {group: own[k] for group, own in enumerate(children) if own[k:]}
            solved += self._solved(batch, sharpens).items()
        # Only now, so that the heaps still cover every place if the time runs out above.
        for heap, own in zip(self._heaps, children, strict=True):
            if own:
                heapq.heappop(heap)
        for group, node in solved:
            heapq.heappush(self._heaps[group], node)
        return any(children)

    def _solved(self, nodes: Mapping[int, _Node], sharpens: bool = False) -> dict[int, _Node]:
        """Those of some groups' nodes that may be feasible, from one program if possible."""
        every = (nodes.get(group, root).ranges for group, root in enumerate(self._roots))
        self._workspace.confine({place: own[place] for own in every for place in own})
        found, is_sharp = relax(self._workspace, self._solver), False
        for _ in range(_ROUNDS * sharpens):
            if isinstance(last := found, str) or self._is_beaten(last):
                break
            found = relax(self._workspace, self._solver) if last.strengthen() else last
            is_sharp = isinstance(found, str) or found.bound - last.bound <= TRIFLE * last.budget
            if is_sharp:
                break
        if isinstance(found, str):
            if len(nodes) > 1:
                apart = (self._solved({group: own}, sharpens) for group, own in nodes.items())
                return {group: node for own in apart for group, node in own.items()}
            unsolved = {g: _Node(own.bound, own.ranges, is_sharp=True) for g, own in nodes.items()}
            return {} if found == "infeasible" else unsolved
        self._is_whole &= found.is_whole
        shares, iterate = self._groups.shares(found.result), found.result.iterate
        return {
            group: _Node(
                max(node.bound, float(shares[group]) - found.doubt),
                node.ranges,
                {p: self._locate(p, iterate, own) for p, own in node.ranges.items()},
                iterate,
                found.doubt,
                is_sharp or (sharpens and self._is_beaten(found)),
            )
            for group, node in nodes.items()
        }

    def _is_beaten(self, found: Relaxed) -> bool:
        """Whether these ranges cannot better the best fit, so that no closer bound is needed."""
        return self._best is not None and found.bound + self._set_aside >= _objective(self._best[0])

    def _locate(self, place: Variable, iterate: Iterate, within: Range) -> Location:
        found = self._locators[place].locate(iterate, within)
        return Location(found.place) if self._treatments[place] == {"dropped"} else found

    def _dived(self, tops: list[_Node]) -> list[_Node]:
        """Nodes with little conflict, near to these. Nothing rests on their being the best."""
        nodes = dict(enumerate(tops))
        for _ in range(_DEEPEST_DIVE):
            narrower = {group: own.narrowed() for group, own in nodes.items() if own.worst}
            if not narrower or not (solved := self._solved(narrower)):
                break
            nodes |= solved
        return [*nodes.values()]

    def _try(self, nodes: Sequence[_Node]) -> bool:
        """Solve the model at the places that these nodes point to. Returns whether they are new."""
        places: dict[Variable, float] = {}
        for node in nodes:
            for place, within in node.ranges.items():
                own = self._locators[place]
                found = (
                    own.exactly(node.iterate, within, _ZOOMS) if node.iterate else sum(within) / 2
                )
                places[place] = own.snapped(found)
        if places in self._tried:
            return False
        self._tried.append(places)
        options = replace(self._options, gap=self._options.gap * _PLACED_SHARE)
        try:
            search = self._find(
                at_places(self._problem, places), options, self._solver, self._pause
            )
        except (InfeasibleError, SolveError) as error:
            if error.diagnostics[0].code == codes.UNBOUNDED:
                raise  # No other place can do better.
            self._failures.append((error, places))
            return True
        if self._best is None or _objective(search) < _objective(self._best[0]):
            self._best = search, places
        return True

    @property
    def _floor(self) -> float:
        """Where the search has ruled out places at which a fit was found, it shows nothing."""
        if self._fences_moved or not all(self._heaps):
            return -np.inf
        floor = sum(heap[0].bound for heap in self._heaps)
        return max(floor, 0.0 if self._workspace.statement.nonnegative else floor) + self._set_aside

    @property
    def _fences_moved(self) -> bool:
        """Bounds that were found within other fences are for another objective."""
        return self._set_aside != self._workspace.statement.set_aside

    @property
    def _solves(self) -> int:
        return self._solver.solves - self._first_solve

    @property
    def _is_late(self) -> bool:
        return time.time() > self._pause

    def _is_done(self) -> bool:
        """Whether the gap is met, or else most of it is that of the solve at the best places."""
        if self._best is None:
            return False
        search = self._best[0]
        assert search.best is not None
        width, size = _objective(search) - self._floor, abs(search.best.answer.objective)
        budget = max((1 - TRIFLE) * self._options.gap * size, search.budget(search.best))
        is_settled = not any(heap[0].worst for heap in self._heaps if heap)
        return width <= budget or (
            is_settled and not search.gap_is_met and width <= 2 * search.width
        )

    def _reason_to_stop(self) -> str | None:
        if self._solver.out_of_time or self._is_late:
            return "the time limit stopped the search for the best place"
        if len(self._failures) >= _MOST_FAILURES:
            _, places = self._failures[-1]
            return f"places that may be better could not be solved, such as {self._listed(places)}"
        if self._options.time_limit is None and self._solves >= _MOST_SOLVES:
            return (
                f"the search for the best place stops after {_MOST_SOLVES:,} solves: "
                "give a `time_limit` to go on"
            )
        return None

    def _as_fitted(self, search: Search, places: Places) -> Places:
        """A fit that was not held to its place may have its two shapes about another one."""
        assert search.best is not None
        found, iterate = dict(places), search.best.iterate
        for place, own in self._locators.items():
            if "hard" not in self._treatments[place] and not own.locate(iterate, own.range).cuts:
                found[place] = own.exactly(iterate, own.range)
        return found

    def _listed(self, places: Places) -> str:
        model, shown = self._problem.model, []
        for place, (part, *_) in open_parts(model.constraints).items():
            if place in places and part.side:
                calendar = model.calendars.of_axes(part.forms).get(part.side.axis.name, "none")
                shown.append(f"`{place}` at {coordinate_text(places[place], calendar)}")
        return ", ".join(shown[:3]) + " and others" * bool(shown[3:])

    def _failure(self) -> ShapeError:
        """What is wrong at one set of places, with the word that others did no better."""
        if self._solver.out_of_time or not self._failures:
            return SolveError(self._options.out_of_time())
        (error, places), is_ruled_out = self._failures[0], not all(self._heaps)
        lead = "no place suits the model" if is_ruled_out else "no place that was tried gave a fit"
        first, *others = error.diagnostics
        first = replace(first, message=f"{lead}; with {self._listed(places)}, {first.message}")
        if isinstance(error, InfeasibleError):
            # Other places were ruled out only for these spaces, and not for every function.
            cause = "space" if error.cause == "contradiction" else error.cause
            return InfeasibleError(first, *others, conflict=error.conflict, cause=cause)
        return SolveError(first, *others)


def _objective(search: Search) -> float:
    assert search.best is not None
    return search.best.answer.objective + search.workspace.statement.set_aside
