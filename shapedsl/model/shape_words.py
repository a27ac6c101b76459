"""The shape words, each as the derivatives that it bounds."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class ShapeEntry:
    """A shape word.

    `about` is what an editor shows. `sign` is that of the derivatives of this `order`.
    A sign of 0 bounds them on both sides by the word's operand. They are taken `over`:

    - "each": in each argument, unmixed;
    - "pairs": in each pair of distinct arguments;
    - "hessian": as a matrix, where several arguments run;
    - "members": not at all, since the word orders a family.

    A word with a `turn` stands for other words. The last two hold before and after an unknown
    place, and any others throughout. Its order is the highest of theirs.
    """

    about: str
    order: int
    sign: Literal[-1, 0, 1]
    over: Literal["each", "pairs", "hessian", "members"] = "each"
    turn: tuple[str, ...] = ()

    @property
    def may_be_side(self) -> bool:
        """Whether it can stand beside `then`."""
        return not self.turn and self.over in ("each", "hessian")


SHAPE_WORDS = {
    "nonnegative": ShapeEntry("f ≥ 0.", 0, 1),
    "nonpositive": ShapeEntry("f ≤ 0.", 0, -1),
    "increasing": ShapeEntry("f′ ≥ 0, in each argument unless `in x` picks one.", 1, 1),
    "decreasing": ShapeEntry("f′ ≤ 0, in each argument unless `in x` picks one.", 1, -1),
    "convex": ShapeEntry(
        "f″ ≥ 0; in several arguments, a positive semidefinite Hessian.", 2, 1, "hessian"
    ),
    "concave": ShapeEntry(
        "f″ ≤ 0; in several arguments, a negative semidefinite Hessian.", 2, -1, "hessian"
    ),
    "logconcave": ShapeEntry("The logarithm of a fitted density is concave.", 2, -1, "hessian"),
    "supermodular": ShapeEntry("Each mixed second derivative is ≥ 0.", 2, 1, "pairs"),
    "submodular": ShapeEntry("Each mixed second derivative is ≤ 0.", 2, -1, "pairs"),
    "lipschitz": ShapeEntry("Each partial derivative lies between −bound and bound.", 1, 0),
    "noncrossing": ShapeEntry(
        "The members of a family are ordered by their index.", 0, 1, "members"
    ),
    "unimodal": ShapeEntry(
        "Increasing, then decreasing from a peak that the fit finds.",
        1,
        1,
        turn=("increasing", "decreasing"),
    ),
    "sigmoid": ShapeEntry(
        "Increasing; convex, then concave from an inflection that the fit finds.",
        2,
        1,
        turn=("increasing", "convex", "concave"),
    ),
}
# What the place between two shapes is called, where it has no name.
PLACE_NOUNS = {
    ("increasing", "decreasing"): "peak",
    ("decreasing", "increasing"): "trough",
    ("convex", "concave"): "inflection",
    ("concave", "convex"): "inflection",
}
