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
        self._side_covers: list[Cover] = []
        self._known: dict[tuple[Variable, int, float], Cover | None] = {}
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
        for cover in filter(None, self._known.values()):
            cover.follow_kinks(spaces)

    def most_cells(self, cover: Cover) -> int:
        return sizes.most_cells(cover, len(self.covers), self.spaces)

    def treatment(self, constraint: Constraint, part: Part) -> Treatment:
        is_free = self.plan.is_free(constraint.name)
        return "dropped" if is_free else self.plan.once_placed(constraint, part)

    def confine(self, ranges: Mapping[Variable, Range]) -> None:
        """Ranges with an end in common share that side's cover, and all that is learnt of it."""
        self._side_covers = []
        for place, (low, high) in ranges.items():
            for count, (constraint, part) in enumerate(self.sides[place]):
                key = place, count, high if part.side and part.side.is_after else low
                if key not in self._known:
                    own, treatment = confined(part, low, high), self.treatment(constraint, part)
                    is_asked = own is not None and treatment != "dropped"
                    self._known[key] = (
                        self.cover(constraint, own, treatment) if own and is_asked else None
                    )
                self._side_covers += filter(None, [self._known[key]])

    def cover(self, constraint: Constraint, part: Part, treatment: Treatment) -> Cover:
        """That of a part on one box."""
        model = self.problem.model
        (piece,) = region_pieces(model, [replace(constraint, parts=(part,))])
        return Cover(piece, treatment, {}, self.scales, self.spaces, self.options)
