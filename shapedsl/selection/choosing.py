"""Every function's setting: each in turn by its evidence, then together by cross-validation."""

import operator
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from shapedsl.binding.identification import runaway
from shapedsl.lowering.levelling import levelled
from shapedsl.lowering.origins import Origins
from shapedsl.model.checked import Trend
from shapedsl.model.forms import Member
from shapedsl.model.formulas import Array
from shapedsl.model.losses import Events
from shapedsl.model.options import Options
from shapedsl.model.problem import Problem
from shapedsl.parallel import Deadline
from shapedsl.selection.copies import without_copies
from shapedsl.selection.cross_validation import validated_factor
from shapedsl.selection.designs import Design, Designer, dense, scalar_design
from shapedsl.selection.evidence import Background
from shapedsl.selection.newton import Regression
from shapedsl.selection.observations import Working, is_validated
from shapedsl.selection.room import Room
from shapedsl.selection.scoring import EvidenceScorer
from shapedsl.selection.settings import Settings, default_settings
from shapedsl.selection.surrogate import Surrogate, surrogate_of
from shapedsl.spaces.catalogue import specs
from shapedsl.spaces.iterate import Iterate
from shapedsl.spaces.spec import Candidate, Setting, SpaceSpec, rounded

# Of the time that is left. A well chosen kernel is worth nothing without a fit.
CHOOSING_SHARE = 1 / 3
_FIRST_PRECISION = 1e-2
# How the ridges and the lengths that the evidence gave may be multiplied.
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
    written = specs(problem.model)
    if not problem.model.fits or not any(map(_is_free, written)):
        return default_settings(problem)
    with np.errstate(all="ignore"):
        surrogate = surrogate_of(levelled(without_copies(Origins.of(problem).moved(problem)))[0])
        state = _State(replace(surrogate, is_modest=is_modest), written, room, deadline)
        observed = state.surrogate.observed
        # Around its pilot a density's least squares are as good as they get.
        is_quadratic = all(own.loss.is_quadratic or own.pilot is not None for own in observed)
        is_quadratic &= all(own.detail is None for own in observed)
        is_local = all(spec.function.is_spline for spec in written)
        working = [own.first_guess() for own in observed]
        if any(isinstance(own.loss, Events) for own in observed):
            working = state.relinearized()  # One rate for all may be off by many decades.
        for sweep in range(3 if not is_quadratic else 1 if state.is_settled_at_once else 2):
            if sweep and not is_quadratic and not deadline.has_passed:
                working = state.relinearized(working if is_local else None)
            for spec in written:
                if _is_free(spec) and not deadline.has_passed:
                    state.improve(spec, working)
        if is_validated(problem) and not deadline.has_passed:
            state.validate(options)
    return state.settings()


def _is_free(spec: SpaceSpec) -> bool:
    return spec.ridge_is_open or not spec.is_complete


def _without_runaway_slopes(problem: Problem) -> Problem:
    """No ridge holds a linear trend, so it is ruled out where it would separate the classes."""

    def trended(trends: Mapping[str, Trend]) -> Problem:
        functions = (replace(f, trend=trends.get(f.name, f.trend)) for f in model.functions)
        return replace(problem, model=replace(model, functions=tuple(functions)))

    def runs_away(sloped: list[str]) -> bool:
        return bool(runaway(trended(dict.fromkeys(sloped, "linear")), model.constraints))

    model = problem.model
    may_tilt = (own for own in specs(model) if own.norm_is_named or not own.function.is_spline)
    names = [spec.name for spec in may_tilt if spec.function.trend is None]
    if not names or not runs_away(names):
        return problem
    sloped: list[str] = []
    for name in names:
        sloped += [name] * (not runs_away([*sloped, name]))
    return trended({name: "constant" for name in names if name not in sloped})


class _State:
    """The present candidate for each function."""

    def __init__(
        self, surrogate: Surrogate, written: list[SpaceSpec], room: Room, deadline: Deadline
    ) -> None:
        self._room, self._deadline = room, deadline
        self._written, self._scalars = written, scalar_design(surrogate)
        self._designers = {spec.name: Designer(surrogate, spec) for spec in written}
        self._chosen: dict[str, Candidate] = {}
        self._designs: dict[str, Design] = {}
        self.surrogate = surrogate
        working = [observed.first_guess() for observed in surrogate.observed]
        for spec in written:
            name, designer = spec.name, self._designers[spec.name]
            space = spec.coarse_space(None, designer.template, designer.inputs)
            self._adopt(name, Candidate(space, 0.0, np.inf))
            design = self._design(name)
            sizes = design.gram([own.weights for own in working]).diagonal()
            information = float(sizes[design.penalized].sum()) / (design.crowd or 1) or 1.0
            precision = surrogate.precision(surrogate.ridges[name])
            least = information * (_FIRST_PRECISION if spec.ridge_is_open else 1e-10)
            self._chosen[name] = replace(self._chosen[name], precision=max(precision, least))
        self._centre(working)

    @property
    def is_settled_at_once(self) -> bool:
        """Whether one sweep of least squares will do. A crowd is judged around the last fit."""
        (name, *others), is_shared = self._chosen, self._scalars.size > 0
        return not others and not (is_shared and self._designers[name].crowd)

    def improve(self, spec: SpaceSpec, working: list[Working]) -> None:
        others = [name for name in self._chosen if name != spec.name]
        design, precisions = self._joined(others)
        present = self._design(spec.name), self._chosen[spec.name].precision
        background = Background(self.surrogate, working, design, precisions, spec.name, present)
        designer = self._designers[spec.name]
        scorer = EvidenceScorer(self.surrogate, designer, background, self._room, self._deadline)
        self._adopt(spec.name, scorer.choose())
        self._room.take(spec.name, self._setting(spec).kernel)

    def relinearized(self, near: list[Working] | None = None) -> list[Working]:
        """Least squares that match the losses at the present candidates' constrained fit.

        The search for that fit starts from the fit to earlier ones, `near`.
        """
        x = self._regression().first_step(near) if near else None
        if any(own.detail is not None for own in self.surrogate.observed):
            iterate = self._iterate(x := self._regression().solve(x, self._deadline))
            detailed = [own.detailed(iterate) for own in self.surrogate.observed]
            self.surrogate = replace(self.surrogate, observed=detailed)
        for _ in range(2):
            regression = self._regression()
            x = regression.solve(x, self._deadline)
            pairs = list(zip(self.surrogate.observed, regression.rows(x), strict=True))
            self.surrogate = replace(
                self.surrogate, observed=[o.resized(rows) for o, rows in pairs]
            )
        return [
            o.working(rows) for o, (_, rows) in zip(self.surrogate.observed, pairs, strict=True)
        ]

    def validate(self, options: Options) -> None:
        """Scale the chosen ridges, or failing those the chosen lengths, by held-out loss."""
        working, start = self.relinearized(), dict(self._chosen)
        if self._deadline.has_passed:
            return
        by_ridge = any(spec.ridge_is_open for spec in self._written)
        factors, regressions = _RIDGE_FACTORS if by_ridge else _STRETCHES, []
        for factor in factors:
            self._scale(start, factor, by_ridge)
            regressions.append(self._regression())
        if by_ridge:
            regressions = [replace(own, design=regressions[0].design) for own in regressions]
        factor = validated_factor(regressions, factors, working, options, self._deadline)
        self._scale(start, factor, by_ridge)

    def settings(self) -> Settings:
        return {spec.name: self._setting(spec) for spec in self._written}

    def _setting(self, spec: SpaceSpec) -> Setting:
        own = self._chosen[spec.name]
        ridge = rounded(self.surrogate.ridge(own.precision), 4) if spec.ridge_is_open else None
        first = self.surrogate.settings[spec.name]
        return Setting(
            first.kernel if spec.is_complete else own.space.kernel, own.space.trend, ridge
        )

    def _scale(self, start: dict[str, Candidate], factor: float, by_ridge: bool) -> None:
        for spec in self._written:
            own = start[spec.name]
            if by_ridge and spec.ridge_is_open:
                self._chosen[spec.name] = replace(own, precision=own.precision * factor)
            elif not by_ridge and not spec.is_complete and not spec.function.is_spline:
                kernel = spec.stretched(own.space.kernel, factor)
                space = self._designers[spec.name].coarse_space(kernel, own.space.trend)
                self._adopt(spec.name, replace(own, space=space))

    def _adopt(self, name: str, candidate: Candidate) -> None:
        self._chosen[name] = candidate
        self._designs.pop(name, None)

    def _design(self, name: str) -> Design:
        if name not in self._designs:
            self._designs[name] = self._designers[name].design(self._chosen[name].space)
        return self._designs[name]

    def _joined(self, names: list[str]) -> tuple[Design, Array]:
        designs = [self._scalars, *(self._design(name) for name in names)]
        own = (self._design(name).penalized * self._chosen[name].precision for name in names)
        return Design.join(designs), np.concatenate([np.zeros(self._scalars.size), *own])

    def _regression(self) -> Regression:
        slack = np.concatenate([[], *(rows.offset for rows in self.surrogate.limits)])
        return Regression(self.surrogate.observed, *self._joined([*self._chosen]), slack)

    def _iterate(self, x: Array) -> Iterate:
        """The functions that the regression's unknowns stand for."""
        coordinates, start = dict[Member, Array](), self._scalars.size
        for spec in self._written:
            ((columns, mapping),), members = self._design(spec.name).parts, spec.function.members
            assert mapping is not None
            own = mapping.coordinates(x[start : (start := start + columns.size)])
            coordinates.update(zip(members, own.reshape(len(members), -1), strict=True))
        return Iterate({name: own.space for name, own in self._chosen.items()}, coordinates, {})

    def _centre(self, working: list[Working]) -> None:
        """Move what constants and variables explain into the offsets: y may be far from zero."""
        design, surrogate = self._joined([*self._chosen])[0], self.surrogate
        levels, x = ~design.penalized & ~design.slopes, np.zeros(design.size)
        gram = dense(design.gram([own.weights for own in working])[levels][:, levels])
        inverse = np.linalg.pinv(gram, 1e-12, hermitian=True)
        for _ in range(2):
            misses = zip(working, design.values(x), strict=True)
            pulls = [own.weights * (own.targets - values) for own, values in misses]
            x[levels] += inverse @ design.combine(pulls)[levels]
        values = zip(surrogate.observed, design.values(x), strict=True)
        self.surrogate = replace(
            surrogate,
            observed=[replace(observed, offsets=observed.on_rows(v)) for observed, v in values],
            limits=[*map(operator.add, surrogate.limits, design.values(x, of_limits=True))],
        )
