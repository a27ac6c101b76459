"""One inequality's tightening on one cell, and the functions that strain it most.

A scheme's rows are Bernstein coefficients, so their blend at a point must lie below g there. That
is stronger than the least row doing so, and leaves no undershoot for a wrong η to hide behind.
"""

from functools import reduce
from math import comb

import numpy as np

from shapedsl.coverings.sampling import at_points
from shapedsl.coverings.tightening import tighten
from shapedsl.functionals.cells import Cells
from shapedsl.functionals.matrices import SCALAR
from shapedsl.lowering.conditions import region_pieces
from shapedsl.spaces.catalogue import first_spaces
from shapedsl.spaces.interface import kinks
from shapedsl.spaces.iterate import Iterate
from tests import oracle
from tests.harness import problem_of


class Inequality:
    """The first constraint of a model, which needs no objective of its own."""

    def __init__(self, text):
        self.problem = problem_of(text + "\nminimize norm(f)")
        self.spaces = first_spaces(self.problem, 1e-8, fineness=0.375)
        self.piece = region_pieces(self.problem.model)[0]
        self.members = [m for f in self.problem.model.functions for m in f.members]
        self.variables = [bounded.variable for bounded in self.problem.model.variables]

    def smooth_stretch(self, point):
        """The largest box around a point with no rough kernel's centre inside it."""
        lower, upper = self.piece.lower, self.piece.upper
        if len(lower) > 1:
            return lower, upper
        edges = np.union1d([*lower, *upper], self.piece.locate(0, kinks(self.spaces)))
        after = np.searchsorted(edges, point[0])
        return edges[[after - 1]], edges[[after]]

    def iterate(self, vector):
        sizes = [self.spaces[member.function].size for member in self.members]
        *parts, rest = np.split(vector, np.cumsum(sizes))
        scalars = dict(zip(self.variables, rest[:, None], strict=True))
        return Iterate(self.spaces, dict(zip(self.members, parts, strict=True)), scalars)

    def gradient(self, rows):
        """The rows' linear part, margins aside, as (rows, unknowns)."""
        blocks = {m: np.zeros((len(rows), self.spaces[m.function].size)) for m in self.members}
        for term in rows.terms:
            space = self.spaces[term.member.function]
            blocks[term.member] += term.weights @ space.features(term.order, term.points, term.side)
        scalars = [rows.slots[variable].toarray() for variable in self.variables]
        return np.hstack([*blocks.values(), *scalars])

    def in_kernel_part(self):
        spaces = (self.spaces[member.function] for member in self.members)
        marks = [np.arange(space.size) < space.rank for space in spaces]
        return np.concatenate([*marks, np.zeros(len(self.variables), bool)])

    def true_values(self, iterate, points):
        place = dict(zip(self.piece.axes, points.T, strict=True))
        return oracle.form_values(self.piece.part.form, self.problem, iterate.estimate(), place)


class Tightened:
    def __init__(self, inequality, scheme, lower, upper, fractions):
        self.inequality = inequality
        cell = Cells(np.array([lower], float), np.array([upper], float))
        tightening = tighten(inequality.piece, SCALAR, scheme, cell, inequality.spaces, {})
        self.rows, self.margins = tightening.rows(), tightening.margins
        self.points = cell.nodes(fractions)[0]
        degree = round(len(self.rows) ** (1 / fractions.shape[1])) - 1
        self.blend = np.array(
            [reduce(np.kron, [_bernstein(degree, t) for t in at]) for at in fractions]
        )
        exact = inequality.gradient(at_points(inequality.piece, self.points))
        # Row i represents the error of the scheme's polynomial at point i.
        self.errors = exact - self.blend @ inequality.gradient(self.rows)

    def worst_function(self, point):
        """Among functions of norm one, that which the polynomial overstates most at a point."""
        error = self.errors[point] * self.inequality.in_kernel_part()
        return -error / (np.linalg.norm(error) or 1.0)

    def worst_trend(self, point):
        return -np.sign(self.errors[point]) * ~self.inequality.in_kernel_part()

    def room(self, vector):
        """g less the blend of the rows at each point, g less the least row, and g's size."""
        iterate = self.inequality.iterate(vector)
        rows, true = iterate.values(self.rows), self.inequality.true_values(iterate, self.points)
        return true - self.blend @ rows, true - rows.min(), float(np.abs(true).max())


def _bernstein(degree, t):
    return np.array([comb(degree, i) * t**i * (1 - t) ** (degree - i) for i in range(degree + 1)])
