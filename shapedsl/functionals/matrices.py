"""The cone in which a symmetric matrix of rows is positive semidefinite."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from shapedsl.functionals.rows import Functionals
from shapedsl.model.formulas import Array
from shapedsl.program.cone_program import Cone, triangle, unpack


@dataclass(frozen=True, eq=False)
class MatrixCone:
    """The semidefinite cone of D·M·D, with D = diag(`balancing`), which evens out M's units.

    Entries come as the upper triangle, row by row. Packed, they lie in a cone of this `kind`:
    a scalar is a linear row, and a 2×2 matrix a second-order cone.
    """

    balancing: Array

    @staticmethod
    def evening(diagonal_sizes: Array) -> MatrixCone:
        """The cone that brings diagonal entries of these sizes to their geometric mean."""
        logs = np.log(diagonal_sizes)
        return MatrixCone(np.exp((logs.mean() - logs) / 2))

    @property
    def size(self) -> int:
        return len(self.balancing)

    @property
    def width(self) -> int:
        return self.size * (self.size + 1) // 2

    @property
    def kind(self) -> Cone:
        return "nonneg" if self.size == 1 else "soc" if self.size == 2 else "psd"

    @cached_property
    def on_diagonal(self) -> Array:
        rows, columns, _ = triangle(self.width)
        return np.asarray(rows == columns, dtype=float)

    @cached_property
    def packing(self) -> Array:
        """From entries to the cone's rows."""
        rows, columns, _ = triangle(self.width)
        return np.asarray(self._layout * self.balancing[rows] * self.balancing[columns])

    @cached_property
    def identity(self) -> Array:
        """Adding this to packed rows raises `least` by one."""
        return np.asarray(self._layout @ self.on_diagonal)

    @cached_property
    def easing(self) -> Array:
        """The identity matrix in the user's units, packed."""
        return np.asarray(self.packing @ self.on_diagonal)

    @cached_property
    def dominating(self) -> Array:
        """From bounds on the errors' sizes to a packed diagonal matrix that exceeds the error.

        Errors add along a row, so each diagonal entry takes the bounds of its whole row.
        """
        rows, columns, _ = triangle(self.width)
        touches = self.on_diagonal[:, None] * ((rows[:, None] == rows) | (rows[:, None] == columns))
        return np.asarray(self._layout @ touches * self.balancing[rows] * self.balancing[columns])

    def rows(self, entries: Sequence[Functionals]) -> Functionals:
        """One cone after another, from the same number of rows for each entry."""
        if self.size == 1:
            return entries[0]
        each = sparse.eye_array(len(entries[0]))
        spread = zip(entries, self.packing.T, strict=True)
        return Functionals.total([e.mixed(sparse.kron(each, c[:, None], "csr")) for e, c in spread])

    def eased(self, amounts: Functionals) -> Functionals:
        """Packed rows that raise each cone's `least` by one of the amounts."""
        if self.size == 1:
            return amounts
        return amounts.mixed(sparse.kron(sparse.eye_array(len(amounts)), self.identity[:, None]))

    def least(self, packed: Array) -> Array:
        """The least eigenvalue of each balanced matrix, packed along the last axis."""
        if self.size == 1:
            return packed[..., 0].copy()
        if self.size == 2:
            return np.asarray(packed[..., 0] - np.linalg.norm(packed[..., 1:], axis=-1))
        return np.asarray(np.linalg.eigvalsh(unpack(packed))[..., 0])

    def pushes(self, duals: Array) -> Array:
        """Each cone's dual as one number: its price for a unit of `least`."""
        return np.asarray(duals.reshape(-1, self.width) @ self.identity)

    @cached_property
    def _layout(self) -> Array:
        if self.size == 2:
            return np.array([[0.5, 0, 0.5], [0.5, 0, -0.5], [0, 1, 0]])
        return np.diag(np.where(self.on_diagonal, 1, np.sqrt(2)))


SCALAR = MatrixCone(np.ones(1))
