"""Places that nothing ties together, such as those of a family's members, and each group's share.

The optimum is the sum of the groups' own. So one solve serves a range for each of them, and the
work grows with the hardest group, not with the product of them all.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from shapedsl.lowering.assembly import Assembled
from shapedsl.model.forms import Variable
from shapedsl.model.formulas import Array
from shapedsl.model.turns import Range
from shapedsl.program.cone_program import Indices
from shapedsl.program.matrix import components
from shapedsl.refine.subproblems import SolveResult
from shapedsl.solving.turns.confining import ConfinedWorkspace


class Groups:
    """The `places` of each group. The first also answers for all that no place bears on."""

    def __init__(self, workspace: ConfinedWorkspace, ranges: Mapping[Variable, Range]) -> None:
        self._workspace, self.places = workspace, [[*ranges]]
        softenings = workspace.plan.softenings.values()
        if len(ranges) > 1 and not any(own.threshold for own in softenings):
            _, owners = self._labelled(workspace.pose(tightened=False).assembled)
            self.places = [
                [place for place in ranges if owners[place] == label]
                for label in dict.fromkeys(owners.values())
            ]

    def shares(self, result: SolveResult) -> Array:
        """Of the objective."""
        found, (assembled, x) = (
            np.zeros(len(self.places)),
            (result.subproblem.assembled, result.answer.x),
        )
        if self.places[1:]:
            (labels, owners), program = self._labelled(assembled), assembled.program
            totals = np.bincount(labels[: program.size], program.linear * x, labels.max() + 1)
            for loss, label in zip(program.losses, labels[program.size :], strict=False):
                totals[label] += loss.value(x)
            found[1:] = [totals[owners[own[0]]] for own in self.places[1:]]
        found[0] = result.answer.objective - found.sum()
        return found

    def _labelled(self, assembled: Assembled) -> tuple[Indices, dict[Variable, int]]:
        """Labels for the columns and then the losses, alike where tied; and for each place."""
        program, sides = assembled.program, self._workspace.sides
        runs: dict[object, range] = dict([*assembled.members.items(), *assembled.slots.items()])
        reads: list[Sequence[int] | Indices] = [loss.design.columns for loss in program.losses]
        reads += [block.matrix.columns for block in program.blocks]
        reads += assembled.members.values()
        for own in sides.values():
            forms = [part.form for _, part in own]
            read = {x for form in forms for x in (*form.members(), *form.atoms()) if x in runs}
            reads.append([column for x in read for column in runs[x]])
        labels = np.zeros(program.size + len(reads), np.intp)
        for label, (readers, columns) in enumerate(
            components([np.asarray(own, np.intp) for own in reads]), 1
        ):
            labels[columns] = labels[program.size + readers] = label
        return labels, dict(zip(sides, labels[-len(sides) :].tolist(), strict=True))
