"""Every function's setting: each in turn by its evidence, then together by cross-validation."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from shapedsl.binding.identification import runaway
from shapedsl.lowering.levelling import levelled
from shapedsl.model.checked import Trend
from shapedsl.model.formulas import Array
from shapedsl.model.options import Options
from shapedsl.model.problem import Problem
from shapedsl.parallel import Deadline
from shapedsl.selection.copies import without_copies
from shapedsl.selection.cross_validation import validated_factor
from shapedsl.selection.designs import Design, Designer, scalar_design
from shapedsl.selection.evidence import Background
from shapedsl.selection.newton import Regression
from shapedsl.selection.observations import Working
from shapedsl.selection.room import Room
from shapedsl.selection.scoring import Candidate, Ladders
from shapedsl.selection.settings import Opening, Setting, Settings, openings, rounded
from shapedsl.selection.sketch import Sketch, sketch_of

# Of the time that is left. A well chosen kernel is worth nothing without a fit.
CHOOSING_SHARE = 1 / 3
_FIRST_SHARE, _FIRST_CENTRES, _FIRST_PRECISION = 0.5, 100, 1e-2
# How the ridges and the bandwidths that the evidence gave may be multiplied.
_RIDGE_FACTORS = 10.0 ** np.array([1.5, 1, 0.5, 0, -0.5, -1, -1.5])
_STRETCHES = 2.0 ** np.array([1, 0.5, 0, -0.5, -1])


def choose_settings(
    problem: Problem, options: Options, deadline: Deadline, is_modest: bool = False
) -> Settings:
    """Once the deadline has passed, what has been found so far stands.

    A modest choice has a prior about as wide as the data, and so has small coefficients.
    """
    room = Room(problem)
    problem = _without_runaway_slopes(problem)
    opened = openings(problem.model)
    if not problem.model.fits or not any(opening.is_open for opening in opened):
        return {opening.name: opening.plain() for opening in opened}
    with np.errstate(all="ignore"):
        sketch = sketch_of(levelled(without_copies(problem))[0])
        state = _State(replace(sketch, is_modest=is_modest), opened, room, deadline)
        observed = state.sketch.observed
        is_quadratic = all(own.loss.is_quadratic for own in observed)
        working = [own.first_guess() for own in observed]
        for sweep in range(3 if not is_quadratic else 2 if len(opened) > 1 else 1):
            if sweep and not is_quadratic and not deadline.has_passed:
                working = state.relinearized()
            for opening in opened:
                if opening.is_open and not deadline.has_passed:
                    state.improve(opening, working)
        if not all(own.loss.is_likelihood for own in observed) and not deadline.has_passed:
            state.validate(options)
    return state.settings()


def _without_runaway_slopes(problem: Problem) -> Problem:
    """No ridge holds a linear trend, so it is ruled out where it would separate the classes."""

    def trended(trends: Mapping[str, Trend]) -> Problem:
        functions = (replace(f, trend=trends.get(f.name, f.trend)) for f in model.functions)
        return replace(problem, model=replace(model, functions=tuple(functions)))

    def runs_away(sloped: list[str]) -> bool:
        return bool(runaway(trended(dict.fromkeys(sloped, "linear")), model.constraints))

    model = problem.model
    names = [function.name for function in model.functions if function.trend is None]
    if not names or not runs_away(names):
        return problem
    sloped: list[str] = []
    for name in names:
        sloped += [name] * (not runs_away([*sloped, name]))
    return trended({name: "constant" for name in names if name not in sloped})


class _State:
    """The present candidate for each function."""

    def __init__(
        self, sketch: Sketch, opened: list[Opening], room: Room, deadline: Deadline
    ) -> None:
        self._room, self._deadline = room, deadline
        self._opened, self._scalars = opened, scalar_design(sketch)
        self._designers = {opening.name: Designer(sketch, opening) for opening in opened}
        self._chosen: dict[str, Candidate] = {}
        self._designs: dict[str, Design] = {}
        self.sketch = sketch
        weights = [observed.first_guess().weights for observed in sketch.observed]
        for opening in opened:
            name, first = opening.name, opening.plain(_FIRST_SHARE)
            basis = self._designers[name].basis(first.kernel, _FIRST_CENTRES)[0]
            self._adopt(name, Candidate(first.kernel, first.trend, basis, 0.0, np.inf))
            design = self._designs[name]
            information = float(design.gram_diagonal(weights)[design.penalized].sum()) or 1.0
            precision = sketch.precision(sketch.ridges[name])
            least = information * (_FIRST_PRECISION if opening.ridge_is_open else 1e-10)
            self._chosen[name] = replace(self._chosen[name], precision=max(precision, least))
        self._centre()

    def improve(self, opening: Opening, working: list[Working]) -> None:
        others = [name for name in self._chosen if name != opening.name]
        design, precisions = self._joined(others)
        background = Background(self.sketch, working, design, precisions, opening.name)
        designer = self._designers[opening.name]
        ladders = Ladders(self.sketch, designer, background, self._room, self._deadline)
        self._adopt(opening.name, ladders.choose())
        self._room.take(opening.name, self._chosen[opening.name].kernel)

    def relinearized(self) -> list[Working]:
        """Least squares that match the losses at the present candidates' constrained fit."""
        x = None
        for _ in range(2):
            regression = self._regression()
            x = regression.solve(x, self._deadline)
            pairs = list(zip(self.sketch.observed, regression.rows(x), strict=True))
            self.sketch = replace(self.sketch, observed=[o.resized(rows) for o, rows in pairs])
        return [o.working(rows) for o, (_, rows) in zip(self.sketch.observed, pairs, strict=True)]

    def validate(self, options: Options) -> None:
        """Scale the chosen ridges, or failing those the chosen bandwidths, by held-out loss."""
        working, start = self.relinearized(), dict(self._chosen)
        if self._deadline.has_passed:
            return
        by_ridge = any(opening.ridge_is_open for opening in self._opened)
        factors, regressions = _RIDGE_FACTORS if by_ridge else _STRETCHES, []
        for factor in factors:
            self._scale(start, factor, by_ridge)
            regressions.append(self._regression())
        if by_ridge:
            regressions = [replace(own, design=regressions[0].design) for own in regressions]
        factor = validated_factor(regressions, factors, working, options, self._deadline)
        self._scale(start, factor, by_ridge)

    def settings(self) -> Settings:
        settings = {}
        for opening in self._opened:
            own = self._chosen[opening.name]
            ridge = rounded(self.sketch.ridge(own.precision), 4) if opening.ridge_is_open else None
            settings[opening.name] = Setting(own.kernel, own.trend, ridge)
        return settings

    def _scale(self, start: dict[str, Candidate], factor: float, by_ridge: bool) -> None:
        for opening in self._opened:
            own = start[opening.name]
            if by_ridge and opening.ridge_is_open:
                self._chosen[opening.name] = replace(own, precision=own.precision * factor)
            elif not by_ridge and opening.kernel_is_open:
                kernel = opening.stretched(own.kernel, factor)
                basis = self._designers[opening.name].basis(kernel, _FIRST_CENTRES)[0]
                self._adopt(opening.name, replace(own, kernel=kernel, basis=basis))

    def _adopt(self, name: str, candidate: Candidate) -> None:
        self._chosen[name] = candidate
        self._designs[name] = self._designers[name].design(candidate.basis, candidate.trend)

    def _joined(self, names: list[str]) -> tuple[Design, Array]:
        designs = [self._scalars, *(self._designs[name] for name in names)]
        own = (self._designs[name].penalized * self._chosen[name].precision for name in names)
        return Design.join(designs), np.concatenate([np.zeros(self._scalars.size), *own])

    def _regression(self) -> Regression:
        slack = np.concatenate([[], *(rows.offset for rows in self.sketch.limits)])
        return Regression(self.sketch.observed, *self._joined([*self._chosen]), slack)

    def _centre(self) -> None:
        """Move what constants and variables explain into the offsets: y may be far from zero."""
        design, sketch = self._joined([*self._chosen])[0], self.sketch
        design = design.only(~design.penalized & ~design.slopes)
        working = [observed.first_guess() for observed in sketch.observed]
        gram, x = design.gram([own.weights for own in working]), np.zeros(design.size)
        inverse = np.linalg.pinv(gram, 1e-12, hermitian=True)
        for _ in range(2):
            misses = zip(working, design.values(x), strict=True)
            x += inverse @ design.combine([own.weights * (own.targets - v) for own, v in misses])
        values = zip(sketch.observed, design.values(x), strict=True)
        self.sketch = replace(
            sketch,
            observed=[replace(observed, offsets=observed.on_rows(v)) for observed, v in values],
            limits=[rows + m @ x for rows, m in zip(sketch.limits, design.limits, strict=True)],
        )
