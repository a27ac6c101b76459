"""Sums over a chunk of rows: the loss, its slopes, and the cross-products of the terms.

Few rows are multiplied out. Many are counted into histograms over the bins of two terms at a time,
which costs the same however many weights the terms have.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import blas

from shapedsl.additive.inputs import EXACT_ROWS
from shapedsl.model.clock import checkpoint
from shapedsl.model.formulas import Array
from shapedsl.model.losses import Kinked, Loss, Smooth
from shapedsl.program.matrix import Indices

# A residual counts for at most so many times their usual size in the measure of that size.
_FURTHEST = 5.0


class Chunk(NamedTuple):
    """Rows, as each input's bin and each multiplier's value. A constant has a stride of zero."""

    codes: tuple[Any, ...]
    multipliers: tuple[Array, ...]
    targets: Array
    offsets: Array
    weights: Array

    def runs(self) -> Iterator["Chunk"]:
        for start in range(0, len(self.targets), EXACT_ROWS):
            run = slice(start, start + EXACT_ROWS)
            codes, multipliers = (tuple(own[run] for own in each) for each in self[:2])
            yield Chunk(codes, multipliers, *(own[run] for own in self[2:]))


class Block(NamedTuple):
    """A term as the rows see it. One with an input and no tables has a weight for each bin.

    For the cross-products of a pair with other terms, its bins are merged from the `starts` on.
    """

    inputs: tuple[int, ...]
    tables: tuple[Array, ...]
    picks: tuple[Indices, ...]
    starts: tuple[Indices, ...]
    multiplier: int | None
    weights: Array

    def scaled(self, values: Any, chunk: Chunk) -> Any:
        return values if self.multiplier is None else values * chunk.multipliers[self.multiplier]

    def columns(self, chunk: Chunk) -> Array:
        """As (weights, rows)."""
        sides = zip(self.inputs, self.tables, self.picks, strict=True)
        found = [table.T.take(chunk.codes[place], axis=1)[picks] for place, table, picks in sides]
        product = found[0] if found else np.ones((1, len(chunk.targets)))
        for other in found[1:]:
            product *= other
        return np.asarray(self.scaled(product, chunk))

    def cells(self, chunk: Chunk) -> Indices:
        """Each row's bin, or pair of bins."""
        if not self.inputs:
            return np.zeros(len(chunk.targets), np.intp)
        cells = chunk.codes[self.inputs[0]].astype(np.intp)
        if self.inputs[1:]:
            cells *= len(self.tables[1])
            cells += chunk.codes[self.inputs[1]]
        return np.asarray(cells)

    def by_cell(self) -> Array:
        """The term's value in each."""
        if len(self.tables) < 2:
            return self.tables[0][:, self.picks[0]] @ self.weights if self.tables else self.weights
        first, second = (table[:, own] for table, own in zip(self.tables, self.picks, strict=True))
        return ((first * self.weights) @ second.T).ravel()

    def combined(self, cells: Indices, amounts: Array) -> Array:
        """Each column times the amounts, summed."""
        shape = [len(table) for table in self.tables] or [len(self.weights)]
        totals: Any = np.bincount(cells, amounts, int(np.prod(shape))).reshape(shape)
        for table in self.tables:
            totals = np.tensordot(totals, table, (0, 0))
        return np.asarray(totals[self.picks], float)


@dataclass(frozen=True)
class Sums:
    """Weighted sums over rows. They add up over chunks.

    `loss` is smoothed, and `below` sums the lines under the `exact` one that have its slopes.
    `squares` are those of the slopes: over the curvatures for a likelihood, as Pearson's are.
    `slopes` are for the dense weights and then the sparse ones, whose products are `cross` and
    `inner`.
    """

    loss: float
    exact: float
    below: float
    squares: float
    curvature: float
    misses: float
    inverse_parameter: float
    slopes: Array
    gram: Any = 0.0
    cross: Any = 0.0
    inner: Any = 0.0

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))


@dataclass(frozen=True)
class Pass:
    """A reading of the rows at the blocks' weights. A robust loss is smoothed by `size`."""

    dense: Sequence[Block]
    levels: Sequence[Block]
    loss: Loss
    size: float
    is_open: bool = False

    def sums(self, chunk: Chunk, with_products: bool) -> Sums:
        checkpoint()
        if len(chunk.targets) <= EXACT_ROWS:
            return self._sums(
                chunk, with_products, np.vstack([b.columns(chunk) for b in self.dense])
            )
        if any(block.inputs[2:] for block in self.dense):
            first, *others = (self.sums(run, with_products) for run in chunk.runs())
            return sum(others, first)
        return self._sums(chunk, with_products, None)

    def screened(self, chunk: Chunk, sides: Sequence[Block], multiplier: int | None) -> Array:
        """For each product of two of these columns: its slope, and its curvature."""
        found = np.zeros((2, *[sum(len(side.weights) for side in sides)] * 2))
        slopes, curvatures = _times(self._pulls(chunk), chunk, multiplier)
        for run in chunk._replace(targets=slopes, offsets=curvatures).runs():
            checkpoint()
            columns = np.vstack([side.columns(run) for side in sides])
            found[0] += (columns * run.targets) @ columns.T
            columns *= columns * np.sqrt(run.offsets)
            found[1] += columns @ columns.T
        return found

    def by_bin(self, chunk: Chunk, inputs: Sequence[tuple[int, int | None, int]]) -> Array:
        """The slope and the curvature in each bin of some inputs, given multipliers and sizes."""
        pulls = self._pulls(chunk)
        return np.hstack(
            [
                [
                    np.bincount(chunk.codes[place], own, count)
                    for own in _times(pulls, chunk, factor)
                ]
                for place, factor, count in inputs
            ]
        )

    def _pulls(self, chunk: Chunk) -> tuple[Array, Array]:
        runs = chunk.runs() if any(block.inputs[2:] for block in self.dense) else [chunk]
        values = np.concatenate([self._values(run, None) for run in runs])
        slopes, curvatures = self.loss.smoothed_derivatives(values, chunk.targets, self.size)
        return slopes * chunk.weights, curvatures * chunk.weights

    def _values(self, chunk: Chunk, design: Array | None) -> Array:
        values = chunk.offsets + 0.0
        if design is not None:
            values += np.concatenate([block.weights for block in self.dense]) @ design
        for block in (*(self.dense if design is None else ()), *self.levels):
            if len(chunk.targets) <= EXACT_ROWS and block.tables:
                values += block.weights @ block.columns(chunk)
            else:
                values += block.scaled(block.by_cell()[block.cells(chunk)], chunk)
        return values

    def _sums(self, chunk: Chunk, with_products: bool, design: Array | None) -> Sums:
        values, loss, weights = self._values(chunk, design), self.loss, chunk.weights
        slopes, curvatures = loss.smoothed_derivatives(values, chunk.targets, self.size)
        total = exact = below = float(weights @ loss.smoothed(values, chunk.targets, self.size))
        misses = inverse = 0.0
        if isinstance(loss, Kinked):
            exact = float(weights @ loss.value(values, chunk.targets))
            below = float(weights @ loss.support(values, chunk.targets, slopes)[0])
            sizes = np.minimum(np.abs(chunk.targets - values), _FURTHEST * self.size)
            misses, squares = float(weights @ sizes), slopes**2
        else:
            assert isinstance(loss, Smooth)
            expected = loss.expected_curvature(values, chunk.targets)
            squares = slopes**2 / np.maximum(expected, 1e-12 * expected.mean() + 1e-300)
        if self.is_open:
            inverse = weights.sum() / loss.likeliest(values, chunk.targets, weights)
        pulls, firmness = weights * slopes, weights * curvatures
        counted = (*(self.dense if design is None else ()), *self.levels)
        parts = [
            block.combined(block.cells(chunk), block.scaled(pulls, chunk)) for block in counted
        ]
        gradient = np.concatenate(parts if design is None else [design @ pulls, *parts])
        products = self._products(chunk, firmness, design) if with_products else ()
        figures = float(weights @ squares), float(firmness.sum()), misses, inverse
        return Sums(total, exact, below, *figures, gradient, *products)

    def _products(self, chunk: Chunk, firmness: Array, design: Array | None) -> tuple[Any, ...]:
        rows, ones = np.arange(len(firmness)), np.ones(len(firmness))
        levels = [
            sparse.csr_array(
                (b.scaled(ones, chunk), (b.cells(chunk), rows)), (len(b.weights), len(rows))
            )
            for b in self.levels
        ]
        marks: Any = sparse.vstack(levels, format="csr") if levels else None
        weighted: Any = marks * firmness if levels else None
        if design is not None:
            gram = blas.dsyrk(1.0, (design * np.sqrt(firmness)).T, trans=1)
            cross = [weighted @ design.T] if levels else []
        else:
            merged = [_Merged.of(block, chunk, firmness) for block in self.dense]
            gram = _from_histograms(merged, chunk, firmness)
            cross = [own.crossed(weighted, chunk) for own in merged if levels]
        np.copyto(gram, gram.T.copy(), where=np.tri(len(gram), k=-1, dtype=bool))
        return (gram, np.hstack(cross), (weighted @ marks.T).tocsr()) if levels else (gram,)


def _times(pulls: tuple[Array, Array], chunk: Chunk, multiplier: int | None) -> tuple[Array, Array]:
    if multiplier is None:
        return pulls
    return pulls[0] * chunk.multipliers[multiplier], pulls[1] * chunk.multipliers[multiplier] ** 2


class _Merged(NamedTuple):
    """A block with few cells, its columns' mean in each, and its exact products with itself."""

    block: Block
    cells: Any
    table: Array
    own: Array

    @staticmethod
    def of(block: Block, chunk: Chunk, firmness: Array) -> "_Merged":
        cells, masses = block.cells(chunk), block.scaled(block.scaled(firmness, chunk), chunk)
        if len(block.inputs) < 2:
            table = block.tables[0][:, block.picks[0]] if block.tables else np.ones((1, 1))
            totals = np.bincount(cells, masses, len(table))
            return _Merged(block, cells.astype(np.int32), table, table.T * totals @ table)
        (first, second), (down, across), (i, j) = block.tables, block.starts, block.picks
        totals = np.bincount(cells, masses, len(first) * len(second)).reshape(len(first), -1)
        squares = [(own[:, :, None] * own[:, None]).reshape(len(own), -1) for own in block.tables]
        sizes = first.shape[1], first.shape[1], second.shape[1], second.shape[1]
        own = (squares[0].T @ totals @ squares[1]).reshape(sizes)[i[:, None], i, j[:, None], j]
        sums = np.add.reduceat(first[:, :, None] * totals[:, None], down)
        sums = np.add.reduceat(sums[..., None] * second, across, axis=2).swapaxes(1, 2)
        held = np.add.reduceat(np.add.reduceat(totals, down), across, axis=1)
        table = (sums[:, :, i, j] / np.where(held > 0, held, 1)[..., None]).reshape(-1, len(i))
        rows = np.searchsorted(down, np.arange(len(first)), "right") - 1
        columns = np.searchsorted(across, np.arange(len(second)), "right") - 1
        merged = np.add.outer(rows * len(across), columns).ravel().astype(np.int32)
        return _Merged(block, merged[cells], table, own)

    def crossed(self, weighted: Any, chunk: Chunk) -> Array:
        count = len(self.cells)
        values = self.block.scaled(np.ones(count), chunk)
        marks = sparse.csr_array(
            (values, self.cells, np.arange(count + 1)), (count, len(self.table))
        )
        return np.asarray((weighted @ marks) @ self.table)


def _from_histograms(merged: Sequence[_Merged], chunk: Chunk, firmness: Array) -> Array:
    """The upper triangle."""
    ends = np.cumsum([0, *(len(own.own) for own in merged)])
    gram, joint = np.zeros((ends[-1], ends[-1])), np.empty(len(firmness), np.intp)
    for a, first in enumerate(merged):
        checkpoint()
        rows, masses = slice(ends[a], ends[a + 1]), first.block.scaled(firmness, chunk)
        gram[rows, rows], spread = first.own, dict[int, Indices]()
        for b, second in enumerate(merged[a + 1 :], a + 1):
            if (width := len(second.table)) not in spread:
                spread = {width: first.cells * np.intp(width)}
            np.add(spread[width], second.cells, out=joint)
            counts = np.bincount(
                joint, second.block.scaled(masses, chunk), len(first.table) * width
            )
            gram[rows, ends[b] : ends[b + 1]] = (
                first.table.T @ counts.reshape(-1, width) @ second.table
            )
    return gram
