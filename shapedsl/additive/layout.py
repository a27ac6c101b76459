"""A form as readings of a sum's terms, and where those have their weights."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from shapedsl.additive.regression import Regression
from shapedsl.additive.terms import Term
from shapedsl.model.checked import CheckedModel
from shapedsl.model.forms import Evaluation, Form, Member, Variable
from shapedsl.model.formula_calculus import affine_in_one_argument
from shapedsl.model.formulas import Argument, Array, Formula, Number, number, varies

# The share of a coefficient that a proof in doubles may lose, with room to spare.
ROUNDING = 1e-12


class Reading(NamedTuple):
    """A multiple of a term's derivative at a point, perhaps `times` an axis, or minus its size."""

    term: Term
    size: float
    order: tuple[int, ...] = ()
    point: tuple[Formula, ...] = ()
    times: Argument | None = None
    is_opposed: bool = False


class Layout:
    """Where each term's weights are among those of all the regressions."""

    def __init__(self, model: CheckedModel, regressions: Sequence[Regression]) -> None:
        self.model, start = model, 0
        self.places: dict[Term, slice] = {}
        self.regressions: dict[Term, Regression] = {}
        self.bases: dict[object, Array] = {}
        self._terms: dict[Member | Variable, list[Term]] = defaultdict(list)
        for regression in regressions:
            for term in (term for term in regression.terms if term.in_use.any()):
                self.places[term] = slice(start, start := start + int(term.in_use.sum()))
                self.regressions[term] = regression
                for owner in term.owner if isinstance(term.owner, tuple) else (term.owner,):
                    self._terms[owner].append(term)
        self.size = start

    def readings(self, form: Form, size: float, is_opposed: bool) -> tuple[list[Reading], float]:
        """With the form's constant. What the fit took out of its level is put back."""
        found, constant = [], size * number(form.constant)
        for atom, coefficient in form.terms:
            assert isinstance(atom, Evaluation | Variable)
            line = affine_in_one_argument(coefficient) if varies(coefficient) else None
            factor, times = (
                size * number(line[1] if line else coefficient),
                line[0] if line else None,
            )
            for term in self._terms[atom if isinstance(atom, Variable) else atom.member]:
                own = Reading(term, factor, times=times, is_opposed=is_opposed)
                if isinstance(atom, Evaluation):
                    order = tuple(atom.order[j] for j in term.axes)
                    if sum(order) < sum(atom.order):
                        continue
                    own = own._replace(order=order, point=tuple(atom.point[j] for j in term.axes))
                elif term.inputs and isinstance(term.owner, tuple):
                    own = own._replace(order=(0,), point=(Number(term.owner.index(atom)),))
                found.append(own)
                if term is (regression := self.regressions[term]).sum.level:
                    shifted = (other for other in regression.terms if other.shift)
                    found += [own._replace(term=t, size=-factor * t.shift) for t in shifted]
                    constant += factor * regression.base
        return found, constant
