"""The constants and slopes that a model leaves free, and the conventions that settle them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shapedsl.model.checked import Constraint, FitStatement, VariableRange
from shapedsl.model.forms import Evaluation, Form, Member
from shapedsl.model.formulas import Array, evaluate_to, varies
from shapedsl.model.levels import ByLevel
from shapedsl.model.pooling import opened
from shapedsl.model.problem import Problem
from shapedsl.model.shifts import Moves, Shift, Shifts, levelled, units_of, unmoved

Reading = tuple[Member, Array, Array]


@dataclass(frozen=True, eq=False)
class Convention:
    """A coefficient is zero; or Σ weights · member(points), over the `readings`, is.

    One that `is_arbitrary` settles collinear terms, rather than a level or a trend.
    """

    label: str
    coefficient: VariableRange | None = None
    readings: tuple[Reading, ...] = ()
    is_arbitrary: bool = False


def has_several_terms(problem: Problem) -> bool:
    sides = (out.prediction for fit in problem.model.all_fits for out in fit.outputs)
    return any(
        form.terms[1:] or any(own.body.terms[1:] for own in form.per_row()) for form in sides
    )


class Freedom:
    """What a model leaves free.

    Directions that change no loss, no objective and no norm. Each is a column of `loose`.
    """

    def __init__(self, problem: Problem) -> None:
        self._model, self._shifts = problem.model, Shifts(problem)
        shifts = self._shifts
        fitted = [
            shifts.of_output(fit, out)[0] for fit in self._model.all_fits for out in fit.outputs
        ]
        rows = shifts.stacked([m for found in fitted for m in (found.moves, *found.held)])
        self._units, self._is_read = units_of(rows), abs(rows).sum(axis=0) > 0
        goals = shifts.all_rows([goal.form for goal in self._model.objectives], None)
        self.loose = unmoved(levelled(goals, self._units), unmoved(levelled(rows, self._units)))
        for fit in self._model.all_fits:
            self._confirm_on_stream(problem, fit)

    def _confirm_on_stream(self, problem: Problem, fit: FitStatement) -> None:
        """Terms that are collinear in a streamed table's sample need not be in all its rows."""
        stream = problem.stream(fit.table)
        if stream is None:
            return
        parts = np.abs(self.loose).sum(axis=1)
        moving = {shift for shift, place in self._shifts.places.items() if parts[place] > 1e-9}
        varying = {
            (atom.member, 0) if isinstance(atom, Evaluation) else atom
            for output in fit.outputs
            for atom, coefficient in output.prediction.terms
            if varies(coefficient)
        }
        if not any(s in varying or (isinstance(s, tuple) and s[1]) for s in moving):
            return
        for run in stream.runs:
            columns = {**problem.columns, **run.columns}
            numbers = {**problem.row_numbers, fit.table: run.numbers}
            shifts = Shifts(replace(problem, columns=columns, row_numbers=numbers))
            rows = shifts.stacked([shifts.of_output(fit, out)[0].moves for out in fit.outputs])
            self.loose = unmoved(levelled(rows, self._units), self.loose)

    def conventions(
        self, constraints: list[Constraint], most_members: float = np.inf
    ) -> Iterator[Convention]:
        """Equalities that cannot change the optimum: each takes up one direction left free.

        Those that read more members are passed over, and narrower ones stand in for them.
        """
        free = self._left_by(constraints)
        for convention in self._preferences() if free.size else ():
            if len(convention.readings) > most_members:
                continue
            row = self._row(convention) * self._units
            pull = row @ free
            if np.linalg.norm(pull) > 1e-6 * np.linalg.norm(row):
                yield convention
                # A reflection turns the pull onto the first direction, which is then dropped.
                pull[0] += np.copysign(np.linalg.norm(pull), pull[0])
                free = free[:, 1:] - np.outer(free @ pull, 2 * pull[1:] / (pull @ pull))
            if not free.size:
                return

    @cached_property
    def _rows(self) -> dict[Constraint, Moves]:
        shifts = self._shifts
        return {
            c: shifts.stacked([shifts.all_rows(part.forms, part.domain) for part in c.parts])
            for c in self._model.constraints
        }

    def _left_by(self, constraints: list[Constraint]) -> Array:
        if not self.loose.size:
            return self.loose
        rows = self._shifts.stacked([self._rows[c] for c in constraints])
        return unmoved(levelled(rows, self._units), self.loose)

    def move(
        self, constraints: list[Constraint], misses: Mapping[Convention, float]
    ) -> dict[Shift, float]:
        """The free move that takes away what is missed of each of the `conventions`."""
        free = self._left_by(constraints) * self._units[:, None]
        rates = np.array([*map(self._row, misses)]) @ free
        amounts = free @ np.linalg.solve(rates, -np.array([*misses.values()]))
        return dict(zip(self._shifts.places, amounts.tolist(), strict=True))

    def origin(self, function: str) -> Array:
        """The point at which a move of the function's slopes leaves its value alone."""
        return self._shifts.origins[function]

    def _row(self, convention: Convention) -> Array:
        row = np.zeros(len(self._units))
        if convention.coefficient:
            row[self._shifts.places[convention.coefficient.variable]] = 1
        for reading in convention.readings:
            row += self._shifts.of_readings(*reading)
        return row

    def _preferences(self) -> Iterator[Convention]:
        """What comes first is settled first, so that what comes last carries the level."""
        places = self._shifts.places
        terms = [v for v in self._model.variables if v.term and v.variable in places]
        empty = [v for v in terms if v.term == "factor" and not self._is_read[places[v.variable]]]
        terms = [v for v in terms if v not in empty]
        firsts = {v.variable.name: v for v in reversed(terms) if v.term == "factor"}
        yield from map(_zero, [*empty, *firsts.values()])
        functions = self._readings()
        leaders = {fit.members[0].function for fit in self._model.all_fits if fit.members}
        yield from _means({n: own for n, own in functions.items() if n not in leaders})
        yield from self._slopes(functions)
        # Crossed factors give way to the plainer ones that they span, but not to a `linear` term.
        if crossed := [v for v in terms if v.variable.index[1:]]:
            yield from (_zero(v, is_arbitrary=True) for v in reversed(terms) if v.term == "linear")
            yield from map(_zero, sorted(crossed, key=lambda v: -len(v.variable.index)))
        yield from (_zero(v, is_arbitrary=True) for v in reversed(terms) if v.term != "intercept")
        yield from (_zero(v) for v in terms if v.term == "intercept")
        yield from _means({n: own for n, own in functions.items() if n in leaders})

    def _readings(self) -> dict[str, list[Reading]]:
        """Each function's members at their rows, the last function first."""
        found: dict[str, dict[Member, Reading]] = {}
        for fit in self._model.all_fits:
            terms = tuple(term for out in fit.outputs for term in out.prediction.terms)
            every = opened(Form(terms), *self._shifts.rows_of(fit.table))
            bodies = [(form, ByLevel(rows, count)) for form, rows, count in every]
            for atom, factor, by_level in ((*t, own) for form, own in bodies for t in form.terms):
                if isinstance(atom, Evaluation) and not any(atom.order):
                    within, values = by_level.within(factor)
                    rows = np.flatnonzero(evaluate_to(within.shape, factor, values))
                    axes = [evaluate_to(within.shape, x, values)[rows] for x in atom.point]
                    reading = atom.member, np.column_stack(axes), np.ones(len(rows))
                    if len(rows):
                        found.setdefault(atom.member.function, {}).setdefault(atom.member, reading)
        return {name: [*found[name].values()] for name in reversed(found)}

    def _slopes(self, functions: dict[str, list[Reading]]) -> Iterator[Convention]:
        for name, readings in functions.items():
            function = self._model.function(name)
            for j, argument in enumerate(function.arguments if function.trend == "linear" else ()):
                tilts = [
                    (m, points, points[:, j] - points[:, j].mean()) for m, points, _ in readings
                ]
                for own in [tilts, *([tilt] for tilt in reversed(tilts))]:
                    yield Convention(f"{name} is uncorrelated with {argument}", readings=tuple(own))


def _zero(coefficient: VariableRange, is_arbitrary: bool = False) -> Convention:
    return Convention(f"{coefficient.variable} == 0", coefficient, is_arbitrary=is_arbitrary)


def _means(functions: dict[str, list[Reading]]) -> Iterator[Convention]:
    """Each family as a whole, and only then its members one by one."""
    for name, readings in functions.items():
        yield Convention(f"mean({name}) == 0", readings=tuple(readings))
    for readings in functions.values():
        yield from (Convention(f"mean({r[0]}) == 0", readings=(r,)) for r in reversed(readings))
