"""A workspace that confines each unknown place to a range, where neither shape is imposed."""

from collections.abc import Mapping
from dataclasses import replace

from shapedsl.lowering.conditions import region_pieces
from shapedsl.lowering.treatment import Treatment
from shapedsl.model.checked import Constraint, Part
from shapedsl.model.forms import Variable
from shapedsl.model.options import Options
from shapedsl.model.problem import Problem
from shapedsl.model.turns import Range, confined
from shapedsl.refine import sizes
from shapedsl.refine.cover import Cover
from shapedsl.refine.workspace import Workspace
from shapedsl.spaces.interface import Spaces


class ConfinedWorkspace(Workspace):
    """One basis, one set of the losses' rows and the other constraints' covers serve all ranges.

    `sides` has the open parts of each place, with their constraints.
    """

    def __init__(self, problem: Problem, options: Options) -> None:
        self._in_force: dict[tuple[Variable, int], tuple[float, Cover | None]] = {}
        super().__init__(problem, options)
        self.sides: dict[Variable, list[tuple[Constraint, Part]]] = {}
        for constraint in self.problem.model.constraints:
            for part in constraint.parts:
                if part.side:
                    self.sides.setdefault(part.side.place, []).append((constraint, part))

    @property
    def covers(self) -> list[Cover]:
        return [*super().covers, *self._side_covers]

    def use(self, spaces: Spaces) -> None:
        super().use(spaces)
        for cover in self._side_covers:
            cover.follow_kinks(spaces)

    def most_cells(self, cover: Cover) -> int:
        return sizes.most_cells(cover, len(self.covers), self.spaces)

    def treatment(self, constraint: Constraint, part: Part) -> Treatment:
        is_free = self.plan.is_free(constraint.name)
        return "dropped" if is_free else self.plan.once_placed(constraint, part)

    def confine(self, ranges: Mapping[Variable, Range]) -> None:
        """A side whose end has not moved keeps its cover, with all that has been learnt of it."""
        for place, (low, high) in ranges.items():
            for count, (constraint, part) in enumerate(self.sides[place]):
                end = high if part.side and part.side.is_after else low
                if (known := self._in_force.get((place, count))) is None or known[0] != end:
                    treatment, own = self.treatment(constraint, part), confined(part, low, high)
                    is_asked = own and treatment != "dropped"
                    cover = self.cover(constraint, own, treatment) if own and is_asked else None
                    self._in_force[place, count] = end, cover

    def cover(self, constraint: Constraint, part: Part, treatment: Treatment) -> Cover:
        """That of a part on one box."""
        model = self.problem.model
        (piece,) = region_pieces(model, [replace(constraint, parts=(part,))])
        return Cover(piece, treatment, {}, self.scales, self.spaces, self.options)

    @property
    def _side_covers(self) -> list[Cover]:
        return [cover for _, cover in self._in_force.values() if cover]
