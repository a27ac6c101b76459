"""Where a model's constraints read each function, and so where its shapes are promised."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shapedsl.model.checked import CheckedModel, Constraint
from shapedsl.model.forms import Member
from shapedsl.model.formula_calculus import affine_in_one_argument
from shapedsl.model.formulas import Argument, Array, Formula, Values, evaluate, leaves, number
from shapedsl.model.regions import Box, Region
from shapedsl.model.tails import moving
from shapedsl.model.wide import ANY_LEVEL

Mask = NDArray[np.bool_]

# A point on a cut's edge may miss it by this share of the cut's size.
_ON_THE_EDGE = 1e-12
# Values tried along each axis that a cut reads and the function does not, and the most in all.
_TRIED, _MOST_TRIED = 5, 125


@dataclass(frozen=True)
class Patch:
    """One piece of a region, as a function that is applied at `point` sees it."""

    axes: tuple[Argument, ...]
    box: Box
    point: tuple[Formula, ...]
    is_endless: bool = False

    def corners(self) -> tuple[Array, Array]:
        """Of the box around the patch, in the function's own arguments."""
        images = [evaluate(coordinate, self._ends()) for coordinate in self.point]
        return np.array([x.min() for x in images]), np.array([x.max() for x in images])

    def holds(self, points: Array) -> Mask:
        if self.is_endless:
            return np.ones(len(points), dtype=bool)
        lower, upper = self.corners()
        # A missing input is outside nothing, and nor is a label where every level is meant.
        beyond = ((points < lower) | (points > upper)) & [x != ANY_LEVEL for x in self.point]
        inside = ~beyond.any(axis=1)
        return np.asarray(inside & self._meets_cuts(points) if self.box.cuts else inside)

    def _ends(self) -> Values:
        return dict(zip(self.axes, np.transpose(self.box.corners()), strict=True))

    def _meets_cuts(self, points: Array) -> Mask:
        known: dict[Argument, Array] = {}
        for coordinate, values in zip(self.point, points.T, strict=True):
            if line := affine_in_one_argument(coordinate):
                known[line[0]] = (values - number(line[2])) / number(line[1])
        ends, cuts = self._ends(), self.box.cuts
        read = {leaf for cut in cuts for leaf in leaves(cut)}
        others = [axis for axis in self.axes if axis in read and axis not in known]
        slacks = [_ON_THE_EDGE * np.abs(evaluate(cut, ends)).max() for cut in cuts]
        grids = (np.linspace(ends[axis][0], ends[axis][1], _TRIED) for axis in others)
        met = np.zeros(len(points), dtype=bool)
        for tried in itertools.islice(itertools.product(*grids), _MOST_TRIED):
            values_here: Values = dict([*known.items(), *zip(others, tried, strict=True)])
            meets = np.ones(len(points), dtype=bool)
            for cut, slack in zip(cuts, slacks, strict=True):
                meets &= evaluate(cut, values_here) >= -slack
            met |= meets
        return met


# For each constraint: its name, whether it names its region, and each member's patches.
Index = list[tuple[str, bool, Mapping[Member, list[Patch]]]]


def indexed(model: CheckedModel) -> Index:
    return [(c.name, _names_its_region(c), _patches(c)) for c in model.constraints]


class Coverage:
    """The patches of one member, by the name of each constraint that has some."""

    def __init__(self, model: CheckedModel, member: Member, index: Index | None = None) -> None:
        covering = [own for own in index or indexed(model) if member in own[2]]
        self.patches = {name: [*dict.fromkeys(found[member])] for name, _, found in covering}
        self._named = {name for name, is_named, _ in covering if is_named}

    def corners(self) -> list[Array]:
        return [end for own in self.patches.values() for patch in own for end in patch.corners()]

    def outside(self, points: Array) -> Iterator[tuple[str, Mask]]:
        beyond = {
            name: ~covers(_limiting(patches), points) for name, patches in self.patches.items()
        }
        # Regions that the user named share the function out; one left to `K` means "everywhere".
        beyond_all = np.logical_and.reduce([*beyond.values()])
        for name, rows in beyond.items():
            yield name, beyond_all if name in self._named else rows


def covers(patches: Iterable[Patch], points: Array) -> Mask:
    return np.asarray(np.logical_or.reduce([patch.holds(points) for patch in patches]))


def _limiting(patches: list[Patch]) -> list[Patch]:
    """A part that holds on the whole line does not answer for another that does not."""
    return [patch for patch in patches if not patch.is_endless] or patches


def _names_its_region(constraint: Constraint) -> bool:
    """A region that was left out is placed at the whole of its constraint's text."""
    spans = (part.domain.span for part in constraint.parts if isinstance(part.domain, Region))
    return all(
        span and span.text != "K" and len(span.text) < len(constraint.text) for span in spans
    )


def _patches(constraint: Constraint) -> dict[Member, list[Patch]]:
    found: dict[Member, list[Patch]] = {}
    for part in constraint.parts:
        if part.is_finite or not isinstance(part.domain, Region):
            continue
        for atom, box in itertools.product(moving(part.forms), part.domain.boxes):
            patch = Patch(part.domain.axes, box, atom.point, part.reach == "line")
            found.setdefault(atom.member, []).append(patch)
    return found
