"""A statement and finite spaces become a cone program, and its answer becomes functions again."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from shapedsl.functionals.arrays import chunks
from shapedsl.functionals.rows import (
    Combination,
    Functionals,
    Magnitude,
    NormOf,
    SizeOf,
    Slot,
    Term,
)
from shapedsl.lowering.loss_sizes import null_loss
from shapedsl.lowering.panels import Features
from shapedsl.lowering.scales import Scales
from shapedsl.lowering.statement import Identity, LossTerm, Origin, Requirement, Statement
from shapedsl.model.forms import Member, Variable
from shapedsl.model.formulas import Array
from shapedsl.model.losses import SQUARED
from shapedsl.program.cone_program import Answer, Block, ConeProgram, Indices, LossBlock, Sparse
from shapedsl.program.matrix import Entries, Matrix, Panel, runs_of_rows, totals, triangular_factor
from shapedsl.spaces.interface import Space, Spaces
from shapedsl.spaces.iterate import Iterate

# Shares of the objective's natural size below which a solver cannot tell it from zero.
NEGLIGIBLE_LOSS, _NEGLIGIBLE_LINEAR = 1e-10, 1e-7
_ROUNDING = 4 * np.finfo(float).eps


@dataclass(frozen=True, eq=False)
class Assembled:
    """The program's first blocks are the `requirements`, and its first losses the statement's."""

    program: ConeProgram
    statement: Statement
    requirements: tuple[Requirement, ...]
    origins: tuple[Origin, ...]
    spaces: Spaces
    members: dict[Member, range]
    slots: dict[Slot, range]
    levels: Mapping[str, float]

    def iterate(self, x: Array) -> Iterate:
        coordinates = {member: x[run.start : run.stop] for member, run in self.members.items()}
        scalars = {slot: x[run.start : run.stop] for slot, run in self.slots.items()}
        return Iterate(self.spaces, coordinates, scalars)

    def guess(self, iterate: Iterate | None) -> Array | None:
        """An earlier solution in this program's unknowns, where its bases have only grown."""
        if iterate is None:
            return self._at_levels()
        x = np.zeros(self.program.size)
        for member, run in self.members.items():
            old, new = iterate.spaces[member.function], self.spaces[member.function]
            if (coordinates := new.embedded(old, iterate.coordinates[member])) is None:
                return self._at_levels()
            x[run.start : run.stop] = coordinates
        for slot, run in self.slots.items():
            if isinstance(slot, Magnitude) or slot in iterate.scalars:
                x[run.start : run.stop] = iterate.scalar(slot)
        return x

    def _at_levels(self) -> Array | None:
        x = np.zeros(self.program.size)
        for member, run in self.members.items():
            if level := self.levels.get(member.function):
                x[run.start : run.stop] = level * self.spaces[member.function].null_space[:, 0]
        return x if self.levels else None

    @cached_property
    def blocks(self) -> dict[Requirement, Block]:
        return dict(zip(self.requirements, self.program.blocks, strict=False))

    def duals(self, answer: Answer) -> dict[Requirement, Array]:
        return dict(zip(self.requirements, answer.duals, strict=False))

    def gradients(self, answer: Answer) -> Iterator[tuple[Term, Array]]:
        """Each term, with the Lagrangian's derivative in its value at each of its points."""
        iterate, statement = self.iterate(answer.x), self.statement
        weighted = [(statement.linear, np.ones(1))]
        weighted += [(r.rows, -dual) for r, dual in self.duals(answer).items()]
        for loss, slopes in zip(statement.losses, answer.slopes, strict=False):
            if loss.function.is_quadratic:
                residuals = loss.net_targets - iterate.values(loss.values)[loss.index]
                slopes = -2 * totals(loss.index, loss.weights * residuals, len(loss.values))
            weighted.append((loss.values, slopes))
        return ((term, term.weights.T @ own) for rows, own in weighted for term in rows.terms)


class Assembler:
    """A maker of programs on fixed spaces, which evaluates the rows that they share only once."""

    def __init__(self, scales: Scales, spaces: Spaces) -> None:
        self.spaces, self._scales = spaces, scales
        self._members: dict[Member, range] = {}
        self._width = 0
        for function in scales.problem.model.functions:
            for member in function.members:
                self._members[member] = range(self._width, self._width + spaces[function.name].size)
                self._width = self._members[member].stop
        self._evaluated: WeakKeyDictionary[Functionals, list[Panel | Entries]] = WeakKeyDictionary()
        self._factors: WeakKeyDictionary[LossTerm, tuple[Matrix, Array]] = WeakKeyDictionary()
        self._loss_sizes: WeakKeyDictionary[LossTerm, float] = WeakKeyDictionary()
        self._features = Features(spaces)

    def assemble(
        self,
        statement: Statement,
        extra: Sequence[Requirement] = (),
        penalty: Functionals | None = None,
        compress: bool = True,
    ) -> Assembled:
        """With `compress`, a squared loss is reduced to its triangular factor."""
        requirements = (*statement.requirements, *extra)
        linear = statement.linear if penalty is None else statement.linear + penalty
        used = [linear, *(loss.values for loss in statement.losses)]
        used += [identity.rest for identity in statement.identities]
        slots = self._allot([*used, *(requirement.rows for requirement in requirements)])
        size = max([self._width, *(run.stop for run in slots.values())])
        blocks = [
            Block(
                r.cone,
                self._matrix(r.rows, slots, size, repeatable=r.cone == "zero"),
                r.rows.offset,
                r.width,
                r.exponent,
                backs_off=r.promised,
                lazy=r.lazy,
            )
            for r in requirements
        ]
        origins = [requirement.origin for requirement in requirements]
        for identity in statement.identities:
            blocks.append(self._identity(identity, slots, size))
            origins.append(identity.origin)
        readers = {slot: r.origin for r in reversed(requirements) for slot in r.rows.slots}
        for slot in slots:
            if isinstance(slot, Magnitude):
                blocks.append(self._epigraph(slot, slots, size))
                origins.append(Origin("objective") if slot in linear.slots else readers[slot])
        losses = [self._loss(loss, slots, size, compress) for loss in statement.losses]
        losses += [self._ridge(h, ridge, size) for h, ridge in statement.ridges.items()]
        loss_size, linear_size = self._sizes(statement)
        if not loss_size + linear_size and any(s.is_meshed for s in self.spaces.values()):
            linear_size = float(self._scales.of_rows(linear)[0])  # The objective is all fuel.
        integers = (v.variable for v in self._scales.problem.model.variables if v.integer)
        program = ConeProgram(
            linear=self._matrix(linear, slots, size).dense()[0],
            constant=float(linear.offset[0]),
            losses=tuple(losses),
            blocks=tuple(blocks),
            scales=self._column_scales(slots),
            groups=tuple(run for run in self._members.values() if run),
            negligible=loss_size * NEGLIGIBLE_LOSS + linear_size * _NEGLIGIBLE_LINEAR,
            least_scale=1e-2 * linear_size,
            integers=tuple(slots[variable].start for variable in integers),
            natural=loss_size + linear_size,
            is_local={space.is_local for space in self.spaces.values()} == {True},
        )
        self._features.clear()
        return Assembled(
            program,
            statement,
            requirements,
            tuple(origins),
            self.spaces,
            self._members,
            slots,
            self._scales.levels,
        )

    def _allot(self, all_rows: list[Functionals]) -> dict[Slot, range]:
        found: list[Slot] = [v.variable for v in self._scales.problem.model.variables]
        found += [slot for rows in all_rows for slot in rows.slots]
        slots, start = {}, self._width
        for slot in dict.fromkeys(found):
            slots[slot] = range(start, start + len(self._scales.of_slot(slot)))
            start = slots[slot].stop
        return slots

    def _column_scales(self, slots: dict[Slot, range]) -> Array:
        names = (member.function for member in self._members)
        sizes = (self._scales.values[n] / self.spaces[n].coordinate_amplitudes for n in names)
        return np.concatenate([np.zeros(0), *sizes, *map(self._scales.of_slot, slots)])

    def _sizes(self, statement: Statement) -> tuple[float, float]:
        """What the losses and the linear part come to if every unknown is off by its size.

        Beside data, a ridge or a price on a norm says nothing of that: the unknowns give way to it.
        """
        for loss in statement.losses:
            if loss not in self._loss_sizes:
                self._loss_sizes[loss] = self._size_of(loss)
        size, scales = sum(self._loss_sizes[loss] for loss in statement.losses), self._scales
        linear = float(scales.of_rows(statement.linear)[0])
        if size and scales.problem.model.fits:
            return size, min(linear, size) if statement.nonnegative else linear
        ridges = (r * scales.of_slot(NormOf(h))[0] ** 2 for h, r in statement.ridges.items())
        return size + float(sum(ridges)), linear

    def _size_of(self, loss: LossTerm) -> float:
        """At most the loss of a constant, unless that fits all the targets."""
        function = loss.function
        misses = self._scales.of_rows(loss.values)[loss.index]
        size = float(loss.weights @ function.cost(misses, loss.targets))
        if not function.of_residual or not len(loss.targets):
            return size
        varies = np.ptp(loss.targets) > _ROUNDING * np.abs(loss.targets).max()
        return min(size, null_loss(loss)) if varies else size

    def _matrix(
        self, rows: Functionals, slots: dict[Slot, range], size: int, repeatable: bool = False
    ) -> Matrix:
        if rows not in self._evaluated:
            found = self._features.of(rows.terms, repeatable).items()
            self._evaluated[rows] = [_placed(own, self._members[m].start) for m, own in found]
        panels = tuple(own for own in self._evaluated[rows] if isinstance(own, Panel))
        entries = [Entries.of(weights, slots[slot].start) for slot, weights in rows.slots.items()]
        entries += [own for own in self._evaluated[rows] if isinstance(own, Entries)]
        return Matrix((len(rows), size), panels, Entries.join(entries))

    def _loss(
        self, loss: LossTerm, slots: dict[Slot, range], size: int, compress: bool
    ) -> LossBlock:
        # Only the variables' columns are the same in every program, as a kept factor needs.
        movable = any(not isinstance(slot, Variable) for slot in loss.values.slots)
        if not loss.function.is_quadratic or movable or not compress:
            rows = self._matrix(loss.values, slots, size), loss.index
            return LossBlock(loss.function, *rows, loss.targets, loss.weights, loss.offsets)
        if loss not in self._factors:
            self._factors[loss] = self._compressed(loss, slots, size)
        design, targets = self._factors[loss]
        count = len(targets)
        design = replace(design, shape=(count, size))
        return LossBlock(SQUARED, design, np.arange(count), targets, np.ones(count))

    def _compressed(
        self, loss: LossTerm, slots: dict[Slot, range], size: int
    ) -> tuple[Matrix, Array]:
        """R and r with ‖R·x − r‖² equal to the loss; one pass, in chunks."""
        members = list(dict.fromkeys(self._members[term.member] for term in loss.values.terms))
        runs = [*members, *(slots[slot] for slot in loss.values.slots)]
        columns = np.array(sorted(column for run in runs for column in run), np.intp)
        factor, total = np.zeros((0, len(columns) + 1)), 0.0
        for part in loss.parts() if loss.parts else [loss]:
            factor = self._absorbed(factor, part, columns, slots, size)
            total += float(part.weights.sum())
        factor /= np.sqrt(total) if loss.parts else 1.0
        panels = [Panel(run.start, factor[:, np.searchsorted(columns, run)]) for run in members]
        first = int(np.searchsorted(columns, self._width))
        scalars = Entries.of(factor[:, first:-1])
        scalars = scalars._replace(columns=columns[first + scalars.columns])
        return Matrix((len(factor), size), tuple(panels), scalars), factor[:, -1]

    def _absorbed(
        self, factor: Array, loss: LossTerm, columns: Indices, slots: dict[Slot, range], size: int
    ) -> Array:
        """The triangular factor of [design, targets], with this loss's rows added to it."""
        count, targets = len(loss.values), loss.net_targets
        weights = totals(loss.index, loss.weights, count)
        means = totals(loss.index, loss.weights * targets, count) / np.where(weights, weights, 1)
        factor = np.vstack([factor, np.zeros(len(columns) + 1)])
        factor[-1, -1] = np.sqrt(loss.weights @ (targets - means[loss.index]) ** 2)
        for rows in chunks(count, len(columns)):
            part = loss.values if rows == slice(0, count) else loss.values.take(rows)
            design = self._matrix(part, slots, size).dense(columns)
            self._features.clear()
            stacked = np.column_stack([design, means[rows]]) * np.sqrt(weights[rows, None])
            for run in runs_of_rows(*stacked.shape):
                factor = triangular_factor(np.vstack([factor, stacked[run]]))
        return factor

    def _combined(self, combination: Combination, rows: Array | Sparse) -> Entries:
        """Rows over a space's coordinates, applied to a combination of its members."""
        own = Entries.of(rows)
        starts = ((self._members[member].start, factor) for member, factor in combination)
        return Entries.join(
            [Entries(own.rows, own.columns + at, own.values * f) for at, f in starts]
        )

    def _space(self, combination: Combination) -> Space:
        return self.spaces[combination[0][0].function]

    def _identity(self, identity: Identity, slots: dict[Slot, range], size: int) -> Block:
        """The combination is the constant that cancels the rest; with no trend, both are zero."""
        space = self._space(identity.combination)
        constant = space.null_space[:, :1] if space.trend_size else np.eye(space.size + 1)[:, -1:]
        rest = identity.rest.mixed(constant)
        scalars = Entries.of(self._matrix(rest, slots, size).sparse())
        entries = Entries.join([self._combined(identity.combination, np.eye(space.size)), scalars])
        return Block("zero", Matrix((len(rest), size), (), entries), rest.offset)

    def _ridge(self, combination: Combination, ridge: float, size: int) -> LossBlock:
        rank, penalty = self._space(combination).rank, self._space(combination).penalty
        if sparse.issparse(penalty):
            design = Matrix((rank, size), (), self._combined(combination, penalty))
        else:
            panels = (Panel(self._members[m].start, factor * penalty) for m, factor in combination)
            design = Matrix((rank, size), tuple(panels))
        return LossBlock(SQUARED, design, np.arange(rank), np.zeros(rank), np.full(rank, ridge))

    def _epigraph(self, slot: Magnitude, slots: dict[Slot, range], size: int) -> Block:
        """The slot is at least the length of the vector that it measures."""
        if isinstance(slot, SizeOf):
            count, own = 1, Entries.of(np.ones((1, 1)), slots[slot.scalar].start)
        else:
            space = self._space(slot.combination)
            rows = space.penalty if isinstance(slot, NormOf) else space.trend_rows[[slot.index]]
            count, own = rows.shape[0], self._combined(slot.combination, rows)
        top, below = slots[slot].start, own._replace(rows=own.rows + 1)
        if count > 1:
            entries = Entries.join([Entries.of(np.ones((1, 1)), top), below])
            return Block(
                "soc", Matrix((1 + count, size), (), entries), np.zeros(1 + count), 1 + count
            )
        parts = [Entries.of(np.ones((2, 1)), top), own._replace(values=-own.values), below]
        return Block("nonneg", Matrix((2, size), (), Entries.join(parts)), np.zeros(2))


def _placed(features: Array | Sparse, start: int) -> Panel | Entries:
    return Entries.of(features, start) if sparse.issparse(features) else Panel(start, features)
