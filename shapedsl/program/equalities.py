"""Equalities are eliminated through their null space, so that they hold to rounding."""

import numpy as np
from scipy import linalg, sparse

from shapedsl.model.formulas import Array
from shapedsl.program.cone_program import Block, ConeProgram, Indices, Sparse
from shapedsl.program.matrix import components, finite
from shapedsl.program.substitution import Link, Substitution

VANISHED = 1e-9  # A row that the equalities shrink this much is decided by them.
_RANK_CUT = 1e-12  # Equalities that agree this closely are one.
_FEWEST_SPLIT = 250  # Unknowns.


def is_eliminated(block: Block, program: ConeProgram) -> bool:
    """A change of unknowns would hide which of them are integers, so their equalities stay."""
    if block.cone != "zero" or not program.integers:
        return block.cone == "zero"
    return not np.isin(block.matrix.columns, program.integers).any()


def eliminate(program: ConeProgram) -> tuple[Array, Substitution] | None:
    """x = start + free @ y meets the equalities, with y in natural units; None if no x does."""
    scales = program.scales.copy()
    scales[list(program.integers)] = 1
    blocks = [block for block in program.blocks if is_eliminated(block, program)]
    sets = [np.array(group) for group in program.groups]
    if blocks:
        norms = np.concatenate([block.matrix.row_norms(scales) for block in blocks])
        offset = np.concatenate([block.offset for block in blocks])
        if np.any(offset[norms == 0]):
            return None
        matrix = sparse.vstack([block.matrix.sparse() for block in blocks], format="csc")
        sets = _linked_columns(program, matrix)

    start, links, used = np.zeros(program.size), [], 0
    grouped, lone = np.zeros(program.size, bool), np.ones(program.size, bool)
    grouped[[group.start for group in program.groups]] = True
    for columns in sets:
        null = np.eye(len(columns))
        if blocks and len(rows := np.unique((read := matrix[:, columns]).indices)):
            dense = read[rows].toarray() * scales[columns] / norms[rows, None]
            solved = _solutions(dense, -offset[rows] / norms[rows])
            if solved is None:
                return None
            start[columns], null = solved[0] * scales[columns], solved[1]
        run = slice(used, used := used + null.shape[1])
        links.append(Link(columns, run, scales[columns, None] * null, bool(grouped[columns].any())))
        lone[columns] = False
    return start, Substitution(tuple(links), np.flatnonzero(lone), scales[lone])


def _solutions(matrix: Array, wanted: Array) -> tuple[Array, Array] | None:
    """The shortest solution, and an orthonormal basis of the null space."""
    left, singular, right = linalg.svd(
        finite(matrix), full_matrices=matrix.shape[0] < matrix.shape[1]
    )
    rank = int(np.sum(singular > _RANK_CUT * singular[0]))
    solution = right[:rank].T @ (left[:, :rank].T @ wanted / singular[:rank])
    if np.abs(matrix @ solution - wanted).max() > VANISHED * max(1.0, np.abs(wanted).max()):
        return None
    return solution, right[rank:].T


def _linked_columns(program: ConeProgram, equalities: Sparse) -> list[Indices]:
    """The sets of columns that a group or a chain of equalities ties together."""
    from scipy.sparse.csgraph import connected_components  # It is slow to import.

    read, size = equalities.tocoo(), program.size
    columns = np.concatenate([read.col, *map(np.array, program.groups)])
    ties = np.concatenate([size + read.row, *(np.full(len(g), g.start) for g in program.groups)])
    count = size + equalities.shape[0]
    graph = sparse.coo_array((np.ones(len(ties)), (columns, ties)), shape=(count, count))
    labels = connected_components(graph, directed=False)[1][:size]
    return [np.flatnonzero(labels == label) for label in np.unique(labels[columns])]


def independent(program: ConeProgram, reads: list[Indices]) -> list[tuple[Indices, Indices]]:
    """The `components` of some readers of a program's columns. A small program is kept whole."""
    if program.size < _FEWEST_SPLIT:
        return [(np.arange(len(reads)), np.arange(program.size))] if reads else []
    return components(reads)


def fill_duals(program: ConeProgram, duals: list[Array], slopes: list[Array]) -> None:
    """The eliminated equalities take up what is left of the Lagrangian's gradient."""
    places = [i for i, block in enumerate(program.blocks) if is_eliminated(block, program)]
    if not places:
        return
    gradient = program.gradient(duals, slopes) * program.scales
    for own, _ in independent(program, [program.blocks[i].matrix.columns for i in places]):
        chosen = [places[i] for i in own]
        matrices = [program.blocks[i].matrix for i in chosen]
        read = np.unique(np.concatenate([matrix.columns for matrix in matrices]))
        dense = np.vstack([matrix.dense(read) for matrix in matrices]) * program.scales[read]
        norms = np.linalg.norm(dense, axis=1)
        norms[norms == 0] = 1
        solution = np.linalg.lstsq((dense / norms[:, None]).T, gradient[read], _RANK_CUT)[0] / norms
        ends = np.cumsum([len(duals[i]) for i in chosen])
        for i, part in zip(chosen, np.split(solution, ends[:-1]), strict=True):
            duals[i] = part
