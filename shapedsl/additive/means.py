"""A constraint on sums or means over rows, which is one linear row over the weights."""

from typing import Any

import numpy as np
from scipy import sparse

from shapedsl.additive.layout import ROUNDING, Layout
from shapedsl.additive.priors import slots_read
from shapedsl.functionals.sites import Points
from shapedsl.model.checked import Constraint, Part
from shapedsl.model.forms import Aggregate, Form
from shapedsl.model.formulas import ONE, Array
from shapedsl.model.problem import Problem


class MeanCondition:
    """`sign` times a part's form must be nonnegative. If it `has_margin`, by over its rounding."""

    def __init__(
        self, constraint: Constraint, part: Part, sign: float, layout: Layout, problem: Problem
    ) -> None:
        self.constraint, self.part, self.has_margin = constraint, part, part.relation != "=="
        self._layout, self._problem = layout, problem
        self._row, self._sizes = np.zeros((2, layout.size))
        self._constant = self._constant_size = 0.0
        self._add(part.form, Points({}, 1), np.array([sign]))

    def _add(self, form: Form, points: Points, shares: Array) -> None:
        self._add_constant(shares * points.evaluate(form.constant))
        for atom, coefficient in form.terms:
            factors = shares * points.evaluate(coefficient)
            if isinstance(atom, Aggregate):
                rows = Points.of(self._problem, atom.domain)
                each = factors.sum() / (rows.count if atom.kind == "mean" else 1)
                self._add(atom.body, rows, np.full(rows.count, each))
                continue
            readings, base = self._layout.readings(Form(((atom, ONE),)), 1.0, False)
            self._add_constant(base * factors)
            for own in readings:
                at = np.reshape([*map(points.evaluate, own.point)], (-1, points.count)).T
                read, slots = slots_read(
                    self._layout.regressions[own.term], own.term, own.order, at
                )
                place, amounts = self._layout.places[own.term], own.size * factors
                self._row[place] += amounts @ read @ slots
                self._sizes[place] += np.abs(amounts) @ abs(read) @ abs(slots)

    def _add_constant(self, amounts: Array) -> None:
        self._constant += float(amounts.sum())
        self._constant_size += float(np.abs(amounts).sum())

    def broken(self, weights: Array) -> tuple[Any, Array] | None:
        """Its row and what that must reach, unless these weights meet it."""
        doubt = ROUNDING * (self._sizes @ np.abs(weights) + self._constant_size)
        if self._row @ weights + self._constant >= (doubt if self.has_margin else -doubt):
            return None
        return sparse.csr_array(self._row[None]), np.array(
            [2 * doubt * self.has_margin - self._constant]
        )
