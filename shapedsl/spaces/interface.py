"""The finite space that each unknown function is sought in, and a trial solution in those."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from shapedsl.enclosures import Interval
from shapedsl.functionals.rows import Functionals, NormOf, SizeOf, Slot, Term, TrendSize
from shapedsl.model.checked import Trend
from shapedsl.model.clock import checkpoint
from shapedsl.model.fitted import Estimate, Expansion
from shapedsl.model.forms import Member, Variable
from shapedsl.model.formulas import Array
from shapedsl.model.kernels import Kernel, Linear, LinearSystem, Polynomial, base_kernels
from shapedsl.spaces.kernel.basis import Basis


@dataclass(frozen=True, eq=False)
class Space:
    """A basis and an unpenalized trend. Like functions that a constraint compares share one.

    A member's coordinates are its weights in the basis, then its trend's constant, then the
    trend's rise over each of `widths`, measured from `origin`.
    """

    kernel: Kernel
    basis: Basis
    trend: Trend
    origin: Array
    widths: Array

    @property
    def trend_size(self) -> int:
        return {"none": 0, "constant": 1, "linear": 1 + len(self.origin)}[self.trend]

    @property
    def size(self) -> int:
        return self.basis.rank + self.trend_size

    @property
    def has_kinks(self) -> bool:
        """Whether the functions run along one argument, and are analytic between the centres."""
        along_one = len(self.origin) == 1 or isinstance(self.kernel, LinearSystem)
        return along_one and self.basis.kernel.is_rough

    @property
    def is_polynomial(self) -> bool:
        """Whether the kernel has finite rank, so that the first basis spans all its functions."""
        return all(isinstance(base, Linear | Polynomial) for base in base_kernels(self.kernel))

    def trend_features(self, order: tuple[int, ...], points: Array) -> Array:
        features = np.zeros((len(points), 1 + len(order)))
        if not any(order):
            features[:, 0] = 1
            features[:, 1:] = (points - self.origin) / self.widths
        elif sum(order) == 1:
            features[:, 1:] = np.array(order) / self.widths
        return features[:, : self.trend_size]

    def trend_bound(self, order: tuple[int, ...], boxes: Interval) -> Array:
        """The largest size of each trend feature's derivative, as (boxes, features)."""
        ends = [np.abs(self.trend_features(order, end)) for end in (boxes.lower, boxes.upper)]
        return np.asarray(np.maximum(*ends))

    def features(
        self,
        order: tuple[int, ...],
        points: Array,
        side: Array | None = None,
        repeatable: bool = False,
    ) -> Array:
        """What each coordinate adds to a derivative, as (points, size).

        A matrix product rounds a row differently in different company. `repeatable` goes row by
        row, so that equalities which say the same thing are seen to.
        """
        checkpoint()
        basis = self.basis
        sections = basis.centres.values(basis.kernel, order, points, side)
        if repeatable:
            sections = sections[:, None]
        kernel_part = (sections @ basis.transform).reshape(len(points), basis.rank)
        return np.hstack([kernel_part, self.trend_features(order, points)])

    def expansion(self, coordinates: Array) -> Expansion:
        rank, centres = self.basis.rank, self.basis.centres
        trend = np.zeros(1 + len(self.origin))
        trend[: self.trend_size] = coordinates[rank:]
        return Expansion(
            self.kernel,
            centres.points,
            centres.orders,
            self.basis.transform @ coordinates[:rank],
            float(trend[0]),
            trend[1:] / self.widths,
            self.origin,
        )


Spaces: TypeAlias = Mapping[str, Space]


def with_bases(spaces: Spaces, change: Callable[[str, Basis], Basis]) -> Spaces:
    """Change each shared space's basis once. Where none changes, these very spaces come back."""
    changed: dict[Space, Space] = {}
    for name, space in spaces.items():
        if space not in changed:
            basis = change(name, space.basis)
            changed[space] = space if basis is space.basis else replace(space, basis=basis)
    if all(old is new for old, new in changed.items()):
        return spaces
    return {name: changed[space] for name, space in spaces.items()}


@dataclass(frozen=True, eq=False)
class Trial:
    """A value for each unknown: the members' coordinates in their spaces, and the scalars."""

    spaces: Spaces
    coordinates: Mapping[Member, Array]
    scalars: Mapping[Slot, Array]

    def weights(self, member: Member) -> Array:
        return self.coordinates[member][: self.spaces[member.function].basis.rank]

    def scalar(self, slot: Slot) -> Array:
        """A slot's value; for a magnitude, the least that it may take."""
        if isinstance(slot, SizeOf):
            return np.abs(self.scalar(slot.scalar))
        if isinstance(slot, NormOf):
            combined = sum(factor * self.weights(member) for member, factor in slot.combination)
            return np.array([np.linalg.norm(combined)])
        if isinstance(slot, TrendSize):
            place = len(self.weights(slot.combination[0][0])) + slot.index
            return np.abs([sum(c * self.coordinates[m][place] for m, c in slot.combination)])
        return self.scalars[slot]

    def values(self, rows: Functionals) -> Array:
        return self.all_values([rows])[0]

    def all_values(self, all_rows: Sequence[Functionals]) -> list[Array]:
        """Terms that read one array of points in one space share their kernel values."""
        results = [rows.offset.copy() for rows in all_rows]
        groups: dict[object, list[tuple[Term, Array]]] = {}
        for rows, result in zip(all_rows, results, strict=True):
            for term in rows.terms:
                key = self.spaces[term.member.function], id(term.points), id(term.side)
                groups.setdefault(key, []).append((term, result))
            for slot, weights in rows.slots.items():
                result += weights @ self.scalar(slot)
        for group in groups.values():
            derivatives = self._derivatives([term for term, _ in group])
            for (term, result), values in zip(group, derivatives, strict=True):
                result += term.weights @ values
        return results

    def _derivatives(self, terms: list[Term]) -> list[Array]:
        space, points, side = self.spaces[terms[0].member.function], terms[0].points, terms[0].side
        basis, orders = space.basis, list(dict.fromkeys(term.order for term in terms))
        members = list(dict.fromkeys(term.member for term in terms))
        coefficients = basis.transform @ np.column_stack([*map(self.weights, members)])
        values = basis.centres.derivatives(basis.kernel, orders, points, side, coefficients)
        return [
            values[orders.index(t.order), :, members.index(t.member)]
            + space.trend_features(t.order, points) @ self.coordinates[t.member][basis.rank :]
            for t in terms
        ]

    def estimate(self) -> Estimate:
        functions = {m: self.spaces[m.function].expansion(c) for m, c in self.coordinates.items()}
        variables = {s: float(v[0]) for s, v in self.scalars.items() if isinstance(s, Variable)}
        return Estimate(functions, variables)
