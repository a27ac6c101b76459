"""Nesterov–Todd scalings of products of cones.

A scaling T takes a primal point s and a dual point z to one `point`: T·s = T⁻ᵀ·z. Each cone's
Jordan product has that cone's `Block.interior` as its identity.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shapedsl.model.formulas import Array
from shapedsl.program.cone_program import Cone, triangle, unpack


class Batch(NamedTuple):
    """Consecutive cones of one kind and width."""

    cone: Cone
    width: int
    rows: slice

    def of(self, vector: Array) -> Array:
        return vector[self.rows].reshape(-1, self.width)


def _dots(a: Array, b: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", a, b))[:, None]


class _SecondOrder:
    """The scaling of a batch of second-order cones."""

    def __init__(self, s: Array, z: Array) -> None:
        s_size, z_size = self._size(s), self._size(z)
        s, z = s / s_size, z / z_size
        gamma = np.sqrt((1 + _dots(s, z)) / 2)
        self._unit = (gamma + z[:, :1]) * s + (gamma + s[:, :1]) * z
        self._unit /= s[:, :1] + z[:, :1] + 2 * gamma
        self._unit[:, :1] = gamma
        self._length = np.sqrt(s_size * z_size)
        self.point = self._unit * self._length
        # A hyperbolic reflection: v·vᵀ/v₀ − diag(1, −1, …).
        v = (z - s) / (2 * gamma)
        v[:, :1] = 1 + (s[:, :1] + z[:, :1]) / (2 * gamma)
        factor = np.sqrt(z_size / s_size)
        self.matrix = v[:, :, None] * (v * (factor / v[:, :1]))[:, None, :]
        diagonal = self.matrix.reshape(len(s), -1)[:, :: s.shape[1] + 1]
        diagonal[:, 1:] += factor
        diagonal[:, :1] -= factor

    @staticmethod
    def _size(v: Array) -> Array:
        radius = np.sqrt(_dots(v[:, 1:], v[:, 1:]))
        return np.sqrt((v[:, :1] - radius) * (v[:, :1] + radius))

    def product(self, a: Array, b: Array) -> Array:
        result = a[:, :1] * b + b[:, :1] * a
        result[:, :1] = _dots(a, b)
        return result

    def divide(self, v: Array) -> Array:
        unit = self._unit
        first = unit[:, :1] * v[:, :1] - _dots(unit[:, 1:], v[:, 1:])
        result = (v - first * unit) / unit[:, :1]
        result[:, :1] = first
        return np.asarray(result / self._length)

    def strain(self, step: Array) -> float:
        unit = self._unit
        first = unit[:, :1] * step[:, :1] - _dots(unit[:, 1:], step[:, 1:])
        rest = step[:, 1:] - (first + step[:, :1]) / (unit[:, :1] + 1) * unit[:, 1:]
        return float(((np.sqrt(_dots(rest, rest)) - first) / self._length).max())


class _Semidefinite:
    """The scaling of a batch of semidefinite cones."""

    def __init__(self, s: Array, z: Array) -> None:
        rows, columns, factors = triangle(s.shape[1])
        dual_root = np.linalg.cholesky(unpack(z)).swapaxes(1, 2)
        cross = dual_root @ np.linalg.cholesky(unpack(s))
        squares, vectors = np.linalg.eigh(cross @ cross.swapaxes(1, 2))
        values = np.sqrt(squares)
        root = vectors.swapaxes(1, 2) @ dual_root / np.sqrt(values)[:, :, None]
        upper, lower = root[:, rows], root[:, columns]
        self.matrix = (
            upper[..., rows] * lower[..., columns] + upper[..., columns] * lower[..., rows]
        )
        self.matrix *= np.outer(factors, factors) / 2
        self.point = values[:, rows] * (rows == columns)
        self._means = (values[:, rows] + values[:, columns]) / 2
        self._sizes = np.sqrt(values[:, rows] * values[:, columns])

    def product(self, a: Array, b: Array) -> Array:
        rows, columns, factors = triangle(a.shape[1])
        both = unpack(a) @ unpack(b)
        return np.asarray((both[:, rows, columns] + both[:, columns, rows]) * (factors / 2))

    def divide(self, v: Array) -> Array:
        return np.asarray(v / self._means)

    def strain(self, step: Array) -> float:
        return -float(np.linalg.eigvalsh(unpack(step / self._sizes))[:, 0].min())


class Scaling:
    """The scaling of `linear` rows that are each a cone, followed by the batches."""

    def __init__(self, linear: int, batches: Sequence[Batch], s: Array, z: Array) -> None:
        self._linear = slice(0, linear)
        self.factors = np.sqrt(z[:linear] / s[:linear])
        self._parts: list[tuple[Batch, _SecondOrder | _Semidefinite]] = [
            (b, (_SecondOrder if b.cone == "soc" else _Semidefinite)(b.of(s), b.of(z)))
            for b in batches
        ]
        self.point = np.empty(len(s))
        np.multiply(self.factors, s[:linear], out=self.point[:linear])
        for batch, part in self._parts:
            self.point[batch.rows] = part.point.ravel()

    def apply(self, v: Array, transposed: bool = False) -> Array:
        """T·v or Tᵀ·v. A short v stands for the last rows, and lacks only linear ones."""
        result, first = np.empty(len(v)), len(self.point) - len(v)
        linear = slice(0, len(self.factors) - first)
        np.multiply(self.factors[first:], v[linear], out=result[linear])
        for batch, part in self._parts:
            rows = slice(batch.rows.start - first, batch.rows.stop - first)
            own = v[rows].reshape(-1, batch.width)
            moved = own[:, None] @ part.matrix if transposed else part.matrix @ own[..., None]
            result[rows] = moved.ravel()
        return result

    def of_rows(self, rows: slice, matrix: Array) -> Array:
        """T times some rows of a matrix, which are whole cones of one kind."""
        for batch, part in self._parts:
            if batch.rows.start <= rows.start < batch.rows.stop:
                cones = matrix.reshape(-1, batch.width, matrix.shape[1])
                first = (rows.start - batch.rows.start) // batch.width
                return np.asarray(part.matrix[first:][: len(cones)] @ cones).reshape(matrix.shape)
        return np.asarray(self.factors[rows, None] * matrix)

    def product(self, a: Array, b: Array) -> Array:
        result = a * b
        for batch, part in self._parts:
            result[batch.rows] = part.product(batch.of(a), batch.of(b)).ravel()
        return result

    def divide(self, v: Array) -> Array:
        """What gives v when multiplied by the point."""
        result = np.empty(len(v))
        np.divide(v[self._linear], self.point[self._linear], out=result[self._linear])
        for batch, part in self._parts:
            result[batch.rows] = part.divide(batch.of(v)).ravel()
        return result

    def strain(self, step: Array) -> float:
        """The least t for which t·point + step is in the cones."""
        linear = -float((step[self._linear] / self.point[self._linear]).min(initial=np.inf))
        return max([linear, *(part.strain(batch.of(step)) for batch, part in self._parts)])
