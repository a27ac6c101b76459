"""A problem whose linear terms are measured from the middle of their columns.

A column of times near 10⁹ that varies by 50 is all but a constant, and a solver cannot tell its
slope from the level. So the level is made to stand for its value in the middle of the rows.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from shapedsl.functionals.sites import Points
from shapedsl.lowering.levelling import carrier_of, with_forms
from shapedsl.model.fitted import Estimate
from shapedsl.model.forms import Form, Member, Variable
from shapedsl.model.formulas import ONE, Number, apply, varies
from shapedsl.model.problem import Problem
from shapedsl.model.regions import Rows
from shapedsl.semantics import algebra

# A column that is nearer to zero than so many of its ranges costs no digit that a solver needs.
_FAR = 1e4


@dataclass(frozen=True)
class Origins:
    """For each far coefficient, the unknown whose level takes its part, and its column's middle."""

    middles: Mapping[Variable, tuple[Member | Variable, float]]

    @staticmethod
    def of(problem: Problem) -> "Origins":
        model, found = problem.model, dict[Variable, tuple[Member | Variable, float]]()
        held = {own.variable for own in model.variables if own.integer or own.lower or own.upper}
        bare = {member for own in model.functions if own.trend == "none" for member in own.members}
        for fit in model.fits:
            rows = Points.of(problem, Rows(fit.table))
            for terms in (output.prediction.terms for output in fit.outputs):
                levels = (carrier_of(atom) for atom, factor in terms if factor == ONE)
                level = next((own for own in levels if own and own not in held | bare), None)
                for atom, factor in terms:
                    if level and isinstance(atom, Variable) and varies(factor):
                        values = rows.within(factor)[1].evaluate(factor)
                        low, high = values.min(initial=1e308), values.max(initial=-1e308)
                        if len(values) == rows.count and 0 < _FAR * (high - low) < abs(low):
                            found.setdefault(atom, (level, float(low + high) / 2))
        return Origins(found)

    def moved(self, problem: Problem) -> Problem:
        def change(form: Form) -> Form:
            added = tuple(
                (variable, apply("mul", factor, Number(-middle)))
                for atom, factor in form.terms
                for variable, (level, middle) in self.middles.items()
                if carrier_of(atom) == level
            )
            return algebra.add([form, Form(added)]) if added else form

        return (
            replace(problem, model=with_forms(problem.model, change)) if self.middles else problem
        )

    def shifted(self, estimate: Estimate, sign: float) -> Estimate:
        """For 1, a solution as written as one of the moved problem; for −1, the other way."""
        functions, variables = dict(estimate.functions), dict(estimate.variables)
        for variable, (level, middle) in self.middles.items():
            rise = sign * middle * estimate.variables[variable]
            if isinstance(level, Variable):
                variables[level] += rise
            else:
                functions[level] = replace(
                    functions[level], constant=functions[level].constant + rise
                )
        return Estimate(functions, variables)
