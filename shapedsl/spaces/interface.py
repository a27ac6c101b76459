"""A function space, as lowering, refinement and selection see it.

The defaults are those of a space of finite rank, such as splines on given knots or the levels of a
factor. A space of infinite rank also says what lies outside its present basis, and how to grow.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np
from scipy import sparse

from shapedsl.enclosures import Interval
from shapedsl.functionals.rows import Functionals, Term
from shapedsl.model.checked import Trend
from shapedsl.model.fitted import Expansion
from shapedsl.model.forms import Member, Variable
from shapedsl.model.formulas import Array, Formula
from shapedsl.model.kernels import Kernel
from shapedsl.program.cone_program import Sparse

# No basis grows past this rank.
MOST_RANK = 800

Order: TypeAlias = tuple[int, ...]
# What a message may ask a space's own advice on.
Trouble: TypeAlias = Literal[
    "unreachable",
    "unbounded",
    "rounding",
    "ill_conditioned",
    "small_basis",
    "no_bound",
    "rough",
    "cancelling",
    "stalled",
    "runaway",
]


@dataclass(frozen=True, eq=False)
class Space(ABC):
    """The finite-dimensional space in which a function is sought, with its norm.

    `kernel` is its description in the model. The norm must be blind to exactly the `trend`, which
    selection varies: a constant, then a rise over each of `widths`, measured from `origin`. The
    model reads the function within those widths.
    """

    kernel: Kernel
    trend: Trend
    origin: Array
    widths: Array

    # What messages call one of its functions.
    noun: ClassVar[str] = "function"
    # Whether, as with splines, its finite basis is all of it, and each function lives on few spans.
    is_local: ClassVar[bool] = False
    # Whether its functions can turn so freely that no finite basis or set of points holds them.
    is_inexhaustible: ClassVar[bool] = False
    # Whether two means settle its functions between breakpoints, which `representing` adds to.
    is_meshed: ClassVar[bool] = False
    # Whether it has a `modulus`, which the paper's balls need.
    has_modulus: ClassVar[bool] = False

    # Coordinates and the norm.

    @property
    @abstractmethod
    def penalty(self) -> Array | Sparse:
        """The matrix P, of full row rank, for which a function's norm is ‖P @ coordinates‖."""

    @property
    @abstractmethod
    def null_space(self) -> Array:
        """The coordinates of each function of the trend, as (size, trend_size)."""

    @abstractmethod
    def features(
        self, order: Order, points: Array, side: Array | None = None, repeatable: bool = False
    ) -> Array | Sparse:
        """What each coordinate adds to a derivative, as (points, size), dense or sparse.

        At a breakpoint, it is taken from the `side` given. If `repeatable`, a row must round the
        same in any company, so that equalities which say the same thing are seen to.
        """

    @abstractmethod
    def fitted(self, coordinates: Array) -> Expansion:
        """A function as plain numbers, for prediction, proof and export."""

    @property
    def rank(self) -> int:
        """The number of directions that the norm sees."""
        return int(self.penalty.shape[0])

    @property
    def trend_size(self) -> int:
        return {"none": 0, "constant": 1, "linear": 1 + len(self.origin)}[self.trend]

    @property
    def size(self) -> int:
        return self.rank + self.trend_size

    @cached_property
    def trend_rows(self) -> Array:
        """The rows that read the trend's coefficients off the coordinates."""
        return np.asarray(np.linalg.solve(self.null_space.T @ self.null_space, self.null_space.T))

    def trend_features(self, order: tuple[int, ...], points: Array) -> Array:
        features = np.zeros((len(points), 1 + len(order)))
        if not any(order):
            features[:, 0] = 1
            features[:, 1:] = (points - self.origin) / self.widths
        elif sum(order) == 1:
            features[:, 1:] = np.array(order) / self.widths
        return features[:, : self.trend_size]

    @property
    def whitening(self) -> Array:
        """The coordinates of a basis that is orthonormal in the norm, then those of the trend."""
        penalty = self.penalty @ np.eye(self.size)
        return np.hstack([np.linalg.pinv(penalty), self.null_space])

    @property
    def spares(self) -> list[Array]:
        """Sets of functions, as columns of coordinates, that inference adds to a chosen prior.

        Each set gets a variance of its own. The first can bend anywhere.
        """
        return []

    def sparse_features(self, order: Order, points: Array, side: Array | None = None) -> Sparse:
        """The features of a space that `is_local`, for many points."""
        return sparse.csr_array(self.features(order, points, side))

    def summed_features(self, term: Term, weights: Sparse) -> Array | Sparse:
        """`weights` times the term's features, where each row reads many points."""
        return weights @ self.features(term.order, term.points, term.side)

    def derivatives(
        self, orders: Sequence[Order], points: Array, side: Array | None, coordinates: Array
    ) -> Array:
        """Those of the functions in the columns of `coordinates`, as (orders, points, columns)."""
        return np.array([self.features(order, points, side) @ coordinates for order in orders])

    def conditions(self, member: Member) -> Iterator[tuple[str, Functionals]]:
        """Labelled rows that must be zero for coordinates to be a function of the space."""
        return iter(())

    def laws(self, member: Member, named: Array | None) -> Laws | None:
        """What all its functions obey, whatever the basis, near the points that a model names."""
        return None

    # Smoothness, and the margins of a tightening.

    @property
    @abstractmethod
    def length_scales(self) -> Array:
        """The shortest scale of variation along each argument, infinite where there is none."""

    @abstractmethod
    def admits(self, order: Order) -> bool:
        """Whether every function has this derivative."""

    def jumps(self, point: Sequence[Formula]) -> bool:
        """Whether a function may jump as this point runs, so that no one value of it counts."""
        return False

    @abstractmethod
    def remainder(self, order: Order, boxes: Interval) -> Array:
        """For each box, a bound on the derivative of any function with norm one and no trend.

        No breakpoint is inside a box. For polynomial pieces it is zero past their degree.
        """

    @property
    def degree(self) -> int | None:
        """That of its functions in each argument, if between breakpoints they are polynomials."""
        return None

    @property
    def is_rough(self) -> bool:
        """Whether its functions have only so many derivatives."""
        return self.breakpoints is not None

    @property
    def breakpoints(self) -> Array | None:
        """For each argument, a column of the places between which its functions are analytic."""
        return None

    def trend_bound(self, order: tuple[int, ...], boxes: Interval) -> Array:
        """The largest size of each trend feature's derivative, as (boxes, features)."""
        ends = [np.abs(self.trend_features(order, end)) for end in (boxes.lower, boxes.upper)]
        return np.asarray(np.maximum(*ends))

    def modulus(
        self, orders: Sequence[Order], coefficients: Array, boxes: Interval, middles: Array
    ) -> Array:
        """The paper's η: how far Σ coefficients·∂^orders f moves in each box, per unit of norm."""
        raise NotImplementedError

    # Natural sizes, and rounding.

    @property
    def amplitude(self) -> float:
        """About the largest value that a function of norm one takes."""
        return 1.0

    @property
    def coordinate_amplitudes(self) -> Array:
        """About how far a unit of each coordinate moves the function."""
        return np.ones(self.size)

    @property
    def output_sizes(self) -> Array | None:
        """Where the second argument numbers several outputs, each one's share of the amplitude."""
        return None

    @property
    def summands(self) -> Array:
        """From coordinates to the terms of a prediction that may cancel, in units of the norm."""
        return np.zeros((0, self.size))

    @property
    def advice(self) -> Mapping[Trouble, str]:
        """What to tell a user, where the usual advice does not apply."""
        return {}

    # Growth.

    @property
    def is_finite_rank(self) -> bool:
        """Whether the basis already spans every function."""
        return True

    def complement(self, gradient: Sequence[tuple[Term, Array]], whole: Lagrangian) -> Complement:
        """What a gradient, given as weights at the points of some terms, has outside the basis."""
        return Complement(self)

    def representing(self, terms: Sequence[Term], cut: float | None) -> Space:
        """The space with the terms' representers: those with over `cut` new, or else only them."""
        return self

    def embedded(self, old: Space, coordinates: Array) -> Array | None:
        """The coordinates of a function of an earlier space, if this one has only grown from it."""
        return coordinates if old is self else None


Spaces: TypeAlias = Mapping[str, Space]


class Laws(NamedTuple):
    """Rows that are zero for every function: Bernstein moments of `degree` between the `knots`."""

    knots: Array
    rows: list[Functionals]
    degree: int


class Limit(NamedTuple):
    """A condition g ≥ 0 on an interval, with the multiplier that it has in a Lagrangian.

    At any times, `at` gives g's terms that jump, the solution's g, and the multiplier's density.
    Its other terms are taken to move by at most `reach`. The `price` of violating it is infinite,
    unless it is softened.
    """

    lower: float
    upper: float
    at: Callable[[Array], tuple[Sequence[Term], Array, Array]]
    reach: float
    price: float


class Lagrangian(Protocol):
    """A solved program's Lagrangian, for a space that can use more of it than its gradient."""

    coordinates: Mapping[Member, Array]
    # The natural size of each variable, and that of the objective.
    variables: Mapping[Variable, float]
    size: float
    # The conditions on what `jumps`.
    limits: Sequence[Limit]

    def squares(self) -> Iterator[tuple[Functionals, Array]]:
        """Rows whose weighted squares it holds."""

    def equalities(self) -> Iterator[Functionals]: ...

    def norm_terms(self, member: Member) -> tuple[float, float]:
        """What multiplies a member's squared norm in it, and what multiplies the norm."""


class Complement:
    """The part of a Lagrangian's gradient that lies outside a space's basis. Here there is none.

    For each member, `norms` has the norm of the gradient's projection and a bound on that of the
    rest. Where what the rest can take off the objective is known directly, it is in `gains`.
    """

    is_sharp = True

    def __init__(self, space: Space) -> None:
        self._unchanged = space
        self.norms: dict[Member, tuple[float, float]] = {}
        self.gains: dict[Member, float] = {}

    def sharpen(self) -> None:
        """Replace cheap bounds by exact norms, if that is affordable."""

    def enlarged(self, cut: float) -> Space:
        """The space with the directions that capture most of it, each with over `cut` new."""
        return self._unchanged


def changed(spaces: Spaces, change: Callable[[str, Space], Space]) -> Spaces:
    """Change each shared space once. Where none changes, these very spaces come back."""
    new: dict[Space, Space] = {}
    for name, space in spaces.items():
        if space not in new:
            new[space] = change(name, space)
    if all(old is own for old, own in new.items()):
        return spaces
    return {name: new[space] for name, space in spaces.items()}


def representing(spaces: Spaces, terms: Sequence[Term], cut: float | None) -> Spaces:
    """Each space with the representers of the terms that read it."""

    def change(_: str, space: Space) -> Space:
        return space.representing([t for t in terms if spaces[t.member.function] is space], cut)

    return changed(spaces, change)


def kinks(spaces: Spaces) -> dict[str, Array]:
    """The breakpoints of each function that has them."""
    return {name: s.breakpoints for name, s in spaces.items() if s.breakpoints is not None}
