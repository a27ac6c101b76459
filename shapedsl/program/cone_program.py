"""A convex program over one vector x, and a solver's answer to it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from math import isqrt
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from shapedsl.model.formulas import Array
from shapedsl.model.losses import Loss
from shapedsl.program.matrix import Indices as Indices
from shapedsl.program.matrix import Matrix, Panel, totals

Sparse: TypeAlias = Any  # scipy.sparse.csr_array
Mask: TypeAlias = NDArray[np.bool_]
Cone: TypeAlias = Literal["zero", "nonneg", "soc", "exp", "power", "psd"]
Status: TypeAlias = Literal["optimal", "infeasible", "unbounded", "time_limit", "failed"]

# What a row may lose when its unknowns are rounded to doubles, as a share of its terms.
ROUNDING = 2.0**-48


@dataclass(frozen=True, eq=False)
class Block:
    """Rows matrix @ x + offset that lie in a product of cones, each of `width` consecutive rows.

    "soc" is v₀ ≥ ‖v₁…‖, "exp" is v₁·exp(v₀/v₁) ≤ v₂, and "power" is v₀^p·v₁^(1−p) ≥ |v₂| with
    p the `exponent`. "psd" is a positive semidefinite matrix: its upper triangle row by row, with
    the entries off the diagonal multiplied by √2.

    The solver keeps a `backs_off` block strictly inside its cone, by more than its own tolerance.
    A `lazy` block has a cover's rows: many that are alike, of which few bind.
    """

    cone: Cone
    matrix: Matrix
    offset: Array
    width: int = 1
    exponent: float = 0.0
    backs_off: bool = False
    lazy: bool = False

    def values(self, x: Array) -> Array:
        return np.asarray(self.matrix @ x + self.offset)

    @property
    def interior(self) -> Array:
        """For one linear, second-order or semidefinite cone, the direction that is most inside."""
        if self.cone != "psd":
            return np.asarray(np.arange(self.width) == 0, dtype=float)
        rows, columns, _ = triangle(self.width)
        return np.asarray(rows == columns, dtype=float)

    def shortfall(self, x: Array) -> Array:
        """How far each cone is from being met; zero or less where it is."""
        v = self.values(x).reshape(-1, self.width)
        if self.cone == "zero":
            return np.abs(v[:, 0])
        if self.cone == "power":
            base, size = np.maximum(v[:, :2], 0), np.abs(v[:, 2])
            rest = base[:, 1] ** (1 - self.exponent)
            # A root is steep at zero, where raising v₀ is much the shorter way into the cone.
            with np.errstate(all="ignore"):
                needed = (size / rest) ** (1 / self.exponent)
            missing = np.fmin(size - base[:, 0] ** self.exponent * rest, needed - v[:, 0])
            return np.asarray(np.maximum(missing, -v[:, 0]))
        if self.cone == "psd":
            return np.asarray(-np.linalg.eigvalsh(unpack(v))[:, 0])
        if self.cone == "exp":
            power = v[:, 1] * np.exp(np.minimum(v[:, 0] / v[:, 1], 700))
            return np.asarray((power - v[:, 2]) / np.maximum(1, power))
        return np.asarray(np.linalg.norm(v[:, 1:], axis=1) - v[:, 0])


@cache
def triangle(width: int) -> tuple[Indices, Indices, Array]:
    """The row, column and factor of each entry of a "psd" cone."""
    rows, columns = np.triu_indices(isqrt(2 * width))
    return rows, columns, np.where(rows == columns, 1, np.sqrt(2))


def unpack(packed: Array) -> Array:
    """Symmetric matrices from rows in the layout of a "psd" cone."""
    rows, columns, factors = triangle(packed.shape[-1])
    matrices = np.zeros((*packed.shape[:-1], rows[-1] + 1, rows[-1] + 1))
    matrices[..., rows, columns] = matrices[..., columns, rows] = packed / factors
    return matrices


@dataclass(frozen=True, eq=False)
class LossBlock:
    """The sum Σᵢ weights[i] · loss((design @ x)[index[i]] + offsets[i], targets[i])."""

    function: Loss
    design: Matrix
    index: Indices
    targets: Array
    weights: Array
    offsets: Array | None = None

    @property
    def net_targets(self) -> Array:
        """For a loss of the residual, the targets that need no offsets."""
        return self.targets if self.offsets is None else self.targets - self.offsets

    def values(self, x: Array) -> Array:
        values = (self.design @ x)[self.index]
        return values if self.offsets is None else values + self.offsets

    def value(self, x: Array) -> float:
        return float(self.weights @ self.function.value(self.values(x), self.targets))

    def gathered(self, amounts: Array) -> Array:
        """For each design row, the weighted sum of the amounts of its targets."""
        return totals(self.index, self.weights * amounts, self.design.shape[0])

    def take(self, chosen: Indices) -> "LossBlock":
        """Some of the targets, with only the design rows that they read."""
        rows, index = np.unique(self.index[chosen], return_inverse=True)
        return replace(
            self,
            design=self.design.take(rows),
            index=index,
            targets=self.targets[chosen],
            weights=self.weights[chosen],
            offsets=None if self.offsets is None else self.offsets[chosen],
        )

    def thinned(self, most: int) -> "LossBlock":
        """About `most` evenly spaced targets, with the weight of all."""
        count = len(self.targets)
        if count <= most:
            return self
        # Steps of the golden ratio do not fall in with any period of the data.
        jitter = np.arange(most) * 0.6180339887 % 1
        part = self.take(np.unique(((np.arange(most) + jitter) * count / most).astype(np.intp)))
        return replace(part, weights=part.weights * self.weights.sum() / (part.weights.sum() or 1))


@dataclass(frozen=True, eq=False)
class ConeProgram:
    """The problem of minimizing constant + linear·x + Σ losses, subject to the blocks.

    `scales` gives each unknown's natural size, and `groups` runs of unknowns that rows read
    together. The objective has the size `natural` where every unknown is off by its own, and below
    `negligible` it is zero to solver tolerance. One whose terms can cancel is resolved relative to
    `least_scale` at best. It `is_local` if all its functions are splines.
    """

    linear: Array
    constant: float
    losses: tuple[LossBlock, ...]
    blocks: tuple[Block, ...]
    scales: Array
    groups: tuple[range, ...] = ()
    negligible: float = 0.0
    least_scale: float = 0.0
    integers: tuple[int, ...] = ()
    natural: float = 0.0
    is_local: bool = False

    @property
    def size(self) -> int:
        return len(self.linear)

    @property
    def panels(self) -> list[Panel]:
        matrices = [block.matrix for block in self.blocks] + [loss.design for loss in self.losses]
        return [panel for matrix in matrices for panel in matrix.panels]

    def objective(self, x: Array) -> float:
        return self.constant + float(self.linear @ x) + sum(loss.value(x) for loss in self.losses)

    def clears(self, block: Block, x: Array) -> bool:
        """Whether every cone of a block has more room than rounding could take away."""
        if (shortfalls := block.shortfall(x)).max(initial=-1) >= 0:
            return False
        sizes = block.matrix.row_norms(np.hypot(self.scales, x)).reshape(-1, block.width)
        return bool(np.all(shortfalls < -ROUNDING / 2 * sizes.max(axis=1)))

    def gradient(self, duals: Sequence[Array], slopes: Sequence[Array]) -> Array:
        """That of the Lagrangian, from an answer's duals and slopes."""
        gradient = self.linear.copy()
        for loss, slope in zip(self.losses, slopes, strict=True):
            gradient += loss.design.combine(slope)
        for block, dual in zip(self.blocks, duals, strict=True):
            gradient -= block.matrix.combine(dual)
        return gradient


@dataclass(frozen=True, eq=False)
class Answer:
    """A solver's result.

    `bound` is at most the optimum: the objective less what the duals leave unexplained.
    `duals` has a vector per block, for the Lagrangian objective − Σ dual·(matrix @ x + offset).
    `slopes` has, per loss, the Lagrangian's derivative in each design row's value.
    """

    status: Status
    x: Array = field(default_factory=lambda: np.zeros(0))
    objective: float = np.nan
    bound: float = -np.inf
    duals: tuple[Array, ...] = ()
    slopes: tuple[Array, ...] = ()
    detail: str = ""
