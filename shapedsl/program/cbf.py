"""A standard form in the Conic Benchmark Format, version 3."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import isqrt

import numpy as np
from scipy import sparse

from shapedsl.model.formulas import Array
from shapedsl.program.cone_program import Block, Sparse
from shapedsl.program.standard_form import StandardForm

# The format allows 509 bytes on a line.
_LONGEST_COMMENT = 400


@dataclass(frozen=True)
class Notes:
    """Comments: some for the top, one for each block, and one for each run of so many squares."""

    header: Sequence[str]
    blocks: Sequence[str]
    squares: Sequence[tuple[int, str]]


@dataclass(frozen=True, eq=False)
class _Rows:
    """Rows in `count` equal cones, with a note for each run of them."""

    cone: str
    count: int
    matrix: Sparse
    offset: Array
    notes: Sequence[tuple[int, str]]


def cbf_lines(
    form: StandardForm, objective_scale: float, maximize: bool, notes: Notes
) -> Iterator[str]:
    """The objective is multiplied by `objective_scale`, and negated where it is to be maximized."""
    exponents = sorted({block.exponent for block in form.blocks if block.cone == "power"})
    noted = [pair for pair in zip(form.blocks, notes.blocks, strict=True) if len(pair[0].offset)]
    costs = np.append(form.linear, 1.0) if form.squares.shape[0] else form.linear
    size, sign = len(costs), -1 if maximize else 1
    groups = [_block_rows(b, note, exponents, size) for b, note in noted if b.cone != "psd"]
    if form.squares.shape[0]:
        groups.append(_squares_rows(form, notes.squares))
    # The format numbers semidefinite cones apart from the rows.
    matrices = [(b, len(b.offset) // b.width, note) for b, note in noted if b.cone == "psd"]
    orders = [isqrt(2 * block.width) for block, count, _ in matrices for _ in range(count)]

    rows = _ranges("rows", ((n, group.cone, note) for group in groups for n, note in group.notes))
    others = _ranges("matrices", ((count, "PSDCON", note) for _, count, note in matrices))
    yield from map(_comment, [*notes.header, *rows, *others])
    yield from ("", "VER", "3")
    if exponents:
        yield from ("", "POWCONES", f"{len(exponents)} {2 * len(exponents)}")
        for exponent in map(float, exponents):
            yield from ("2", repr(exponent), repr(1 - exponent))
    yield from ("", "OBJSENSE", "MAX" if maximize else "MIN")
    yield from ("", "VAR", f"{size} 1", f"F {size}")
    yield from _section("INT", len(form.integers), map(str, sorted(form.integers)))
    yield from _section("PSDCON", len(orders), map(str, orders))
    offset = np.concatenate([np.zeros(0), *(group.offset for group in groups)])
    if groups:
        yield from ("", "CON", f"{len(offset)} {sum(group.count for group in groups)}")
        for group in groups:
            yield from [f"{group.cone} {len(group.offset) // group.count}"] * group.count
    yield from _vector("OBJACOORD", sign * objective_scale * costs)
    if form.constant:
        yield from ("", "OBJBCOORD", repr(float(sign * objective_scale * form.constant)))
    if groups:
        stacked = sparse.vstack([group.matrix for group in groups], "csr")
        lines = (f"{i} {j} {value!r}" for i, j, value in _nonzeros(stacked))
        yield from _section("ACOORD", stacked.nnz, lines)
    yield from _vector("BCOORD", offset)
    if matrices:
        yield from _matrix_entries([block for block, _, _ in matrices], orders, size)


def _block_rows(block: Block, note: str, exponents: list[float], size: int) -> _Rows:
    count = len(block.offset)
    cones = 1 if block.cone in ("zero", "nonneg") else count // block.width
    if block.cone == "power":
        cone = f"@{exponents.index(block.exponent)}:POW"
    else:
        cone = {"zero": "L=", "nonneg": "L+", "soc": "Q", "exp": "EXP"}[block.cone]
    rows = _Rows(cone, cones, block.matrix.sparse(size), block.offset, [(count, note)])
    if block.cone != "exp":
        return rows
    # The format's exponential cone is v₀ ≥ v₁·exp(v₂/v₁): ours, backwards.
    order = np.arange(count).reshape(-1, 3)[:, ::-1].ravel()
    return replace(rows, matrix=rows.matrix[order], offset=block.offset[order])


def _squares_rows(form: StandardForm, notes: Sequence[tuple[int, str]]) -> _Rows:
    """A last unknown t stands for the squares: 2·t·½ ≥ ‖r‖² is a rotated cone."""
    parts = [[None, sparse.eye_array(2, 1)], [form.squares, None]]
    matrix = sparse.block_array(parts, format="csr")
    offset = np.concatenate([[0, 0.5], form.squares_offset])
    lead = f"unknown {form.size} is at least the sum of the squares of the rows that follow"
    return _Rows("QR", 1, matrix, offset, [(2, lead), *notes])


def _ranges(noun: str, runs: Iterable[tuple[int, str, str]]) -> Iterator[str]:
    """From the length, the cone and the note of each run."""
    start = 0
    for count, cone, note in runs:
        if count:
            yield f"{noun} {start}-{start + count - 1} ({cone}): {note}"
            start += count


def _matrix_entries(blocks: list[Block], orders: list[int], size: int) -> Iterator[str]:
    """Matrix i is Σⱼ xⱼ·Hᵢⱼ + Dᵢ. Each is given by its lower triangle, without our factor √2."""
    places = [
        (i, row, column)
        for i, (columns, rows) in enumerate(map(np.triu_indices, orders))
        for row, column in zip(rows.tolist(), columns.tolist(), strict=True)
    ]
    factors = np.array([1 if row == column else np.sqrt(0.5) for _, row, column in places])
    stacked = sparse.vstack([block.matrix.sparse(size) for block in blocks], "csr")
    slopes = [
        f"{places[k][0]} {j} {places[k][1]} {places[k][2]} {value!r}"
        for k, j, value in _nonzeros(sparse.diags_array(factors) @ stacked)
    ]
    yield from _section("HCOORD", len(slopes), slopes)
    offset = factors * np.concatenate([block.offset for block in blocks])
    constants = [
        f"{i} {row} {column} {value!r}"
        for (i, row, column), value in zip(places, offset.tolist(), strict=True)
        if value
    ]
    yield from _section("DCOORD", len(constants), constants)


def _comment(text: str) -> str:
    """One short line of printable ASCII, whatever the text holds."""
    plain = "".join(c if " " <= c <= "~" else c.encode("unicode_escape").decode() for c in text)
    return f"# {plain if len(plain) <= _LONGEST_COMMENT else plain[:_LONGEST_COMMENT] + '...'}"


def _section(keyword: str, count: int, lines: Iterable[str]) -> Iterator[str]:
    if count:
        yield from ("", keyword, str(count))
        yield from lines


def _vector(keyword: str, values: Array) -> Iterator[str]:
    places = np.flatnonzero(values)
    entries = zip(places.tolist(), values[places].tolist(), strict=True)
    return _section(keyword, len(places), (f"{i} {value!r}" for i, value in entries))


def _nonzeros(matrix: Sparse) -> Iterator[tuple[int, int, float]]:
    """The entries with their places. The matrix is tidied first, so that `nnz` counts them."""
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    coo = matrix.tocoo()
    return zip(coo.row, coo.col, map(float, coo.data), strict=True)
