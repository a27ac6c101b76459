"""A program stated on functions rather than on a basis, each row with its origin."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from shapedsl.diagnostics import Span
from shapedsl.functionals.matrices import SCALAR, MatrixCone
from shapedsl.functionals.rows import Combination, Functionals
from shapedsl.functionals.sites import Points
from shapedsl.model.checked import Constraint, Part
from shapedsl.model.forms import Member
from shapedsl.model.formulas import Array
from shapedsl.model.losses import Loss
from shapedsl.program.cone_program import Cone, Indices
from shapedsl.spaces.iterate import Iterate


@dataclass(frozen=True)
class Origin:
    """The statement behind some rows. `constraint` is empty for the objective's."""

    label: str
    span: Span | None = None
    constraint: str = ""

    @staticmethod
    def of(constraint: Constraint, part: Part) -> "Origin":
        return Origin(part.label, constraint.span, constraint.name)


@dataclass(frozen=True, eq=False)
class Requirement:
    """Rows in a cone, as in `Block`.

    Where they are what the user wrote, and not the definition of a helper unknown, they are
    `promised`, and `points` says where each stands. An inequality has its `matrix`. Rows that are
    `instantaneous` read a function where it may jump, so no relaxation can rest on them.
    """

    cone: Cone
    rows: Functionals
    origin: Origin
    width: int = 1
    exponent: float = 0.0
    promised: bool = False
    lazy: bool = False
    points: Points | None = None
    matrix: MatrixCone | None = None
    instantaneous: bool = False

    @staticmethod
    def inequality(
        matrix: MatrixCone,
        rows: Functionals,
        origin: Origin,
        promised: bool = True,
        lazy: bool = False,
        points: Points | None = None,
    ) -> "Requirement":
        kind, width = matrix.kind, matrix.width
        return Requirement(kind, rows, origin, width, 0.0, promised, lazy, points, matrix)


@dataclass(frozen=True, eq=False)
class Identity:
    """A combination of members that share a space, plus the one row `rest`, is zero everywhere."""

    combination: Combination
    rest: Functionals
    origin: Origin


@dataclass(frozen=True, eq=False)
class LossTerm:
    """A loss on rows: Σᵢ weights[i] · loss(values[index[i]] + offsets[i], targets[i])."""

    function: Loss
    values: Functionals
    index: Indices
    targets: Array
    weights: Array
    origin: Origin
    offsets: Array | None = None
    # Where the rows above are only a sample: the whole squared loss, in parts, not yet a mean.
    parts: Callable[[], Iterator["LossTerm"]] | None = None

    @property
    def net_targets(self) -> Array:
        """For a loss of the residual, the targets that need no offsets."""
        return self.targets if self.offsets is None else self.targets - self.offsets

    def at(self, iterate: Iterate) -> Array:
        """An iterate's value for each target."""
        values = iterate.values(self.values)[self.index]
        return values if self.offsets is None else values + self.offsets


@dataclass(frozen=True, eq=False)
class Shortfall:
    """Rows of a softened constraint, whose index C gains Σ weights · max(0, −rows).

    For a matrix, each weight goes with one cone and its least eigenvalue.
    """

    constraint: str
    rows: Functionals
    weights: Array
    origin: Origin
    matrix: MatrixCone = SCALAR


@dataclass(frozen=True, eq=False)
class Statement:
    """A program on functions: the least Σ losses + linear + Σ ridges[h]·‖h‖² within its rows.

    The constraints on regions are not here: each round of refinement adds its own rows for them.
    `norm_limits` bounds the norms that the model bounds, and `norm_prices` is what a unit of
    norm adds to an objective whose other terms are all `nonnegative`. `coupled` members share a
    norm with others. `set_aside` is the constant that fencing took out of the losses.
    """

    losses: tuple[LossTerm, ...]
    linear: Functionals
    ridges: Mapping[Combination, float]
    requirements: tuple[Requirement, ...]
    shortfalls: tuple[Shortfall, ...] = ()
    norm_limits: Mapping[Member, float] = field(default_factory=dict)
    norm_prices: Mapping[Member, float] = field(default_factory=dict)
    nonnegative: bool = False
    identities: tuple[Identity, ...] = ()
    coupled: frozenset[Member] = frozenset()
    set_aside: float = 0.0

    @cached_property
    def moduli(self) -> dict[Member, float]:
        """The ridges add up to at least Σ moduli[f]·‖f‖²."""
        families: dict[str, list[Combination]] = {}
        for combination in self.ridges:
            families.setdefault(combination[0][0].function, []).append(combination)
        found: dict[Member, float] = {}
        for combinations in families.values():
            members = list(dict.fromkeys(m for c in combinations for m, _ in c))
            rows = np.array([[dict(c).get(m, 0.0) for m in members] for c in combinations])
            form = rows.T @ (rows * [[self.ridges[c]] for c in combinations])
            apart = all(len(combination) == 1 for combination in combinations)
            least = np.diag(form) if apart else np.full(len(form), np.linalg.eigvalsh(form)[0])
            found |= {m: float(v) for m, v in zip(members, least, strict=True) if v > 0}
        return found
