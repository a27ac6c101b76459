"""The search at the best places that were found, with a lower bound that holds for all of them."""

from dataclasses import dataclass, replace

import numpy as np

from shapedsl.explain.reporting import report
from shapedsl.model.certificate import Certificate
from shapedsl.model.options import Options
from shapedsl.model.outcome import Outcome
from shapedsl.model.problem import Problem
from shapedsl.model.turns import Places
from shapedsl.refine import codes
from shapedsl.refine.search import Bounds, Search
from shapedsl.spaces.iterate import Iterate


@dataclass(eq=False, kw_only=True)
class PlacedSearch(Search):
    """Its workspace has the `problem` at these `places`, and a narrower gap than the `options`.

    No places give an objective under the `floor`, which counts what fences set aside. Unless it
    `is_whole`, that is so only in a finite basis. `shortfall` says why the floor is not higher.
    """

    problem: Problem
    options: Options
    places: Places
    floor: float
    is_whole: bool
    shortfall: str | None

    def report(self, search: Search, iterate: Iterate, certificate: Certificate) -> Outcome:
        """The figures of this search, or of one that repairs it."""
        own, workspace = search.bounds, search.workspace
        floor = self.floor - workspace.statement.set_aside
        rkhs = min(own.rkhs, floor) if self.is_whole else -np.inf
        bounds = replace(own, rkhs=rkhs, basis=min(own.basis, floor))
        if not self.is_whole:
            bounds = Bounds(rkhs, min(own.lower, floor), "basis", is_settled=True)
        narrower, workspace.options = workspace.options, self.options
        outcome = report(replace(search, bounds=bounds), iterate, certificate)
        workspace.options = narrower
        warnings = (
            replace(w, suggestion=self.shortfall)
            if w.code == codes.GAP_MISSED and self.shortfall
            else w
            for w in outcome.warnings
        )
        # Functions that turn far apart can be equally good, so no distance follows from the gap.
        return replace(outcome, distance_bound=None, warnings=tuple(warnings))
