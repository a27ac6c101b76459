"""Which unknowns of a program can be eliminated one by one, and whether few enough are left."""

from dataclasses import dataclass

import numpy as np

from shapedsl.program.cone_program import ConeProgram, Indices, Mask
from shapedsl.program.symmetric import Storage

_CONES = {"exp": "exponential cones", "power": "power cones", "zero": "equalities"}
_FEWEST_LOCAL = 30
_MOST_READERS = 8  # Cones that read a local unknown.
_LONG_ROW = 6  # Local unknowns in a row that sums them.
_MOST_SUMS = 100
# Past this, a sparse factorization is the better one. Each function may have some of its own.
_MOST_SCALARS, _SCALARS_PER_FUNCTION = 1000, 4
_FEWEST_BANDED_GROUPS = 8


@dataclass(frozen=True, eq=False)
class Structure:
    """The `local` unknowns of a program, and the linear rows of each block that are their `sums`.

    A local unknown is read by a few cones, and no cone reads two, but for the sums. Slacks and the
    helpers of abs and max are such.
    """

    local: Mask
    sums: tuple[Indices, ...]

    @staticmethod
    def of(program: ConeProgram) -> "Structure":
        local, blocks = _scalars(program), program.blocks
        for loss in program.losses:
            local[loss.design.columns] = False
        if local.sum() < _FEWEST_LOCAL or not blocks:
            return Structure(local & False, tuple(np.zeros(0, np.intp) for _ in blocks))
        counts = [len(block.offset) // block.width for block in blocks]
        starts = np.cumsum([0, *counts])
        pairs = [
            (start + block.matrix.entries.rows // block.width) * program.size
            + block.matrix.entries.columns
            for block, start in zip(blocks, starts, strict=False)
        ]
        cones, columns = np.divmod(np.unique(np.concatenate(pairs)), program.size)
        readers = np.bincount(columns, minlength=program.size)
        local &= (readers > 0) & (readers <= _MOST_READERS)
        sums = np.bincount(cones[local[columns]], minlength=starts[-1]) >= _LONG_ROW
        sums &= np.repeat([block.width == 1 for block in blocks], counts)
        sums &= sums.sum() <= _MOST_SUMS
        contested = local[columns] & ~sums[cones]
        cones, columns = cones[contested], columns[contested]
        # The pairs are sorted, so each cone keeps its last.
        local[columns[:-1][cones[:-1] == cones[1:]]] = False
        return Structure(local, tuple(map(np.flatnonzero, np.split(sums, starts[1:-1]))))


def obstacle(program: ConeProgram) -> str | None:
    """What a conditioned program has that this back end does not take, if anything."""
    if program.integers:
        return "integer variables"
    for block in program.blocks:
        if block.cone in _CONES and len(block.offset):
            return _CONES[block.cone]
    scalars = _scalars(program)
    most = max(_MOST_SCALARS, _SCALARS_PER_FUNCTION * len({own.start for own in program.panels}))
    if scalars.sum() > most and (scalars & ~Structure.of(program).local).sum() > most:
        return f"more than {most:,} scalar unknowns that are tied to each other"
    return None


def is_banded(program: ConeProgram) -> bool:
    """Whether rows tie so few unknowns together that a Newton step need not treat them whole."""
    if len(program.groups) < _FEWEST_BANDED_GROUPS:
        return False
    matrices = [*(b.matrix for b in program.blocks), *(loss.design for loss in program.losses)]
    return not Storage.of(program.size, [own.columns for own in matrices]).is_whole


def _scalars(program: ConeProgram) -> Mask:
    """The unknowns that no panel reads."""
    scalars = np.ones(program.size, bool)
    for panel in program.panels:
        scalars[panel.columns] = False
    return scalars
