"""A log-concave density as a quantity: the exponential of a fitted function, on its region."""

from dataclasses import dataclass, replace
from itertools import compress, product

import numpy as np

from shapedsl.fits.answers.questions import Quantity
from shapedsl.model.forms import Evaluation, Form
from shapedsl.model.formulas import ONE, Array
from shapedsl.records.values import form_values


@dataclass(frozen=True, eq=False)
class Exponential(Quantity):
    """The derivative of exp(`log`) along some axes. Its `form` is that derivative of the log.

    The two have their detail in the same places and, up to the first derivative, the same sign.
    """

    along: tuple[int, ...] = ()

    @property
    def is_formula(self) -> bool:
        return False

    def values(self, points: Array) -> Array:
        ((atom, _),), named = self.form.terms, self.named(points)
        assert isinstance(atom, Evaluation)

        def of_log(along: tuple[int, ...]) -> Array:
            own = replace(atom, order=tuple(map(along.count, range(len(self.axes)))))
            return form_values(Form(((own, ONE),)), self.record, named, len(points))

        def derivative(along: tuple[int, ...]) -> Array:
            """By Leibniz's rule on the first derivative, p · (log p)′."""
            if not along:
                return np.exp(of_log(()))
            picks = product((False, True), repeat=len(rest := along[1:]))
            parts = (
                derivative((*compress(rest, own),))
                * of_log((along[0], *compress(rest, np.logical_not(own))))
                for own in picks
            )
            return np.asarray(sum(parts))

        (support,) = {fit.support for fit in self.record.model.fits if atom.member in fit.members}
        assert support is not None
        with np.errstate(all="ignore"):
            is_inside = support.holds(points) | np.isnan(points).any(axis=1)
            return np.where(is_inside, derivative(self.along), 0.0)

    def slope(self, axis: int) -> Quantity | None:
        found = super().slope(axis)
        return found and replace(self, form=found.form, along=(*self.along, axis))
