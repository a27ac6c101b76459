"""The principal minors of a matrix of sums. It is positive semidefinite where none is negative."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from flint import fmpq

from shapedsl.model.formulas import Argument, Array
from shapedsl.verify.arithmetic.eigenvalues import size_of
from shapedsl.verify.arithmetic.nets import Entries, Net, Numbers
from shapedsl.verify.regions.cells import Cells
from shapedsl.verify.search.signs import Sum


@dataclass(frozen=True)
class Minor:
    """The determinant of some rows and the same columns. It is always worked out in rationals."""

    entries: Mapping[tuple[int, int], Sum]
    rows: tuple[int, ...]
    axes: tuple[Argument, ...]

    def cells(self, lower: Array, upper: Array) -> Cells:
        terms = [term for entry in self.entries.values() for term in entry.terms]
        return Sum(terms, 0.0, self.axes).cells(lower, upper)

    def bernstein(self, cells: Cells, numbers: Numbers) -> Net:
        nets = {place: own.bernstein(cells, fmpq).values for place, own in self.entries.items()}
        products = []
        for columns in itertools.permutations(self.rows):
            places = ((min(pair), max(pair)) for pair in zip(self.rows, columns, strict=True))
            swaps = sum(a > b for a, b in itertools.combinations(columns, 2))
            products.append(Net(reduce(_product, map(nets.__getitem__, places)) * (-1) ** swaps))
        total = Net.total(products)
        return total if numbers is fmpq else total.rounded()

    def eigenvalue_size(self, determinant: float, boxes: Cells) -> float:
        """Where the minor is this far below zero, so at least is an eigenvalue."""
        cells = Cells.concatenate([*map(self.cells, boxes.lower, boxes.upper)])
        nets = (own.bernstein(cells, float) for own in self.entries.values())
        # Twice a bound on every eigenvalue, which leaves room for the rounding here.
        largest = 2 * len(self.rows) * max(net.intervals().magnitude().max() for net in nets)
        return float(np.nan_to_num(determinant / largest ** (len(self.rows) - 1), posinf=0.0))


def minors_of(triangle: Sequence[Sum]) -> Iterator[Minor]:
    """From the upper triangle, row by row. The smallest come first."""
    rows = range(size_of(len(triangle)))
    entries = dict(zip(itertools.combinations_with_replacement(rows, 2), triangle, strict=True))
    for count in rows:
        for chosen in itertools.combinations(rows, count + 1):
            own = {place: entry for place, entry in entries.items() if {*place} <= {*chosen}}
            yield Minor(own, chosen, triangle[0].axes)


def _product(first: Entries, second: Entries) -> Entries:
    """Of Bernstein coefficients. Times their binomials, they multiply as powers do."""
    first, second = (own * _binomials(own.shape[:-1]) for own in (first, second))
    sizes = [a + b - 1 for a, b in zip(first.shape[:-1], second.shape[:-1], strict=True)]
    total = np.full((*sizes, first.shape[-1]), fmpq(0))
    for index in np.ndindex(second.shape[:-1]):
        window = (slice(i, i + size) for i, size in zip(index, first.shape, strict=False))
        total[tuple(window)] += first * second[index]
    return np.asarray(total / _binomials(sizes))


def _binomials(sizes: Sequence[int]) -> Entries:
    rows = (np.array([math.comb(n - 1, k) for k in range(n)], dtype=object) for n in sizes)
    return np.asarray(reduce(np.multiply.outer, rows))[..., None]
