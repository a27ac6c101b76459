"""Softened constraints: a slack under each row, and their sum C priced or bounded."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shapedsl.functionals.matrices import SCALAR
from shapedsl.functionals.rows import Auxiliary, Functionals
from shapedsl.lowering.scales import Scales
from shapedsl.lowering.statement import Origin, Requirement, Shortfall
from shapedsl.lowering.treatment import Plan


@dataclass(frozen=True, eq=False)
class Softened:
    """The rows and the penalty of the softened constraints.

    `penalty` is Σ multiplier · C. `slacked` has the requirement that stands for each shortfall,
    and `limits` the row C ≤ threshold of each constraint that has one.
    """

    penalty: Functionals
    requirements: list[Requirement]
    slacked: list[Requirement]
    limits: dict[str, Requirement]


def soften(shortfalls: Sequence[Shortfall], plan: Plan, scales: Scales) -> Softened:
    indices: dict[str, list[Functionals]] = {}
    slacked, floors, origins = [], [], {}
    for shortfall in shortfalls:
        threshold = plan.softenings[shortfall.constraint].threshold
        cone = shortfall.matrix
        sizes = scales.of_cones(shortfall.rows, cone)
        if threshold is not None:
            sizes = np.minimum(sizes, 10 * threshold / (shortfall.weights.sum() or 1.0))
        slack = Functionals.of(Auxiliary(sizes))
        rows = shortfall.rows + cone.eased(slack)
        slacked.append(Requirement.inequality(cone, rows, shortfall.origin, threshold is not None))
        floors.append(Requirement("nonneg", slack, shortfall.origin))
        indices.setdefault(shortfall.constraint, []).append(slack.mixed(shortfall.weights[None]))
        origins[shortfall.constraint] = shortfall.origin
    penalty, limits = Functionals(np.zeros(1)), {}
    for name, parts in indices.items():
        index, softening = Functionals.total(parts), plan.softenings[name]
        if softening.threshold is None:
            penalty += index.scaled(softening.multiplier or 0.0)
        else:
            origin = Origin(f"C <= {softening.threshold:g}", origins[name].span, name)
            room = index.scaled(-1) + softening.threshold
            limits[name] = Requirement.inequality(SCALAR, room, origin)
    return Softened(penalty, [*slacked, *floors, *limits.values()], slacked, limits)
