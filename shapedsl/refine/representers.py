"""Bases made of the very sections that a program reads."""

from collections.abc import Sequence

import numpy as np

from shapedsl.diagnostics import Diagnostic, ModelError
from shapedsl.functionals.rows import Functionals
from shapedsl.lowering.first_spaces import MOST_CENTRES
from shapedsl.lowering.trajectories import is_control, state_sections
from shapedsl.model.kernels import LinearSystem
from shapedsl.refine import codes
from shapedsl.spaces.interface import Spaces, with_bases
from shapedsl.spaces.kernel.basis import Basis
from shapedsl.spaces.kernel.representers import Sections

_MOST_REPRESENTERS = 4000


def representer_spaces(spaces: Spaces, read: Sequence[Functionals]) -> Spaces:
    """The representer theorem's spaces: a vector for every section."""

    def spanning(name: str, basis: Basis) -> Basis:
        sections = _sections(spaces, read, name)
        if len(sections) > _MOST_REPRESENTERS:
            message = (
                f"the representer basis of `{name}` would have {len(sections):,} vectors, "
                f"and the limit is {_MOST_REPRESENTERS:,}"
            )
            raise ModelError(Diagnostic(codes.TOO_LARGE, message, None, "leave `basis` out"))
        same = np.array_equal(sections.points, basis.centres.points)
        return basis if same else Basis.spanning(basis.kernel, sections)

    return with_bases(spaces, spanning)


def spaces_offered(spaces: Spaces, read: Sequence[Functionals], cut: float) -> Spaces:
    """The spaces, grown by those of the sections that are new to them."""
    return with_bases(
        spaces,
        lambda name, basis: basis.grown(_sections(spaces, read, name), MOST_CENTRES // 2, cut),
    )


def _sections(spaces: Spaces, all_rows: Sequence[Functionals], name: str) -> Sections:
    space = spaces[name]
    terms = (term for rows in all_rows for term in rows.terms)
    read = [Sections.at(t.points, t.order) for t in terms if spaces[t.member.function] is space]
    if isinstance(system := space.kernel, LinearSystem):
        read = [state_sections(system, 1), *(s[~is_control(system, s.points)] for s in read)]
    return Sections.join(read, len(space.origin)).distinct()[0]
