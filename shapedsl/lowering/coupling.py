"""A coupled family's norm, as plain norms of combinations of its members."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from shapedsl.functionals.rows import Combination
from shapedsl.model.checked import CheckedModel
from shapedsl.model.forms import Member
from shapedsl.model.formulas import number


def norm_parts(model: CheckedModel, members: Sequence[Member]) -> list[Combination]:
    """Combinations whose squared norms add up to that of the members taken together."""
    parts: list[Combination] = []
    for name in dict.fromkeys(member.function for member in members):
        function, own = model.function(name), [m for m in members if m.function == name]
        if function.coupling is None:
            parts += [((member, 1.0),) for member in own]
            continue
        places = [function.members.index(member) for member in own]
        matrix = [[number(function.coupling[i][j]) for j in places] for i in places]
        root = linalg.cholesky(matrix, lower=True)
        for row in linalg.solve_triangular(root, np.eye(len(own)), lower=True):
            parts.append(tuple((m, float(c)) for m, c in zip(own, row, strict=True) if c))
    return parts


def reach(model: CheckedModel, member: Member) -> float:
    """The largest plain norm that a member has when a norm that counts it is one."""
    ((_, factor),) = norm_parts(model, [member])[0]
    return 1 / factor
