"""A value for every unknown, in given spaces."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from shapedsl.functionals.rows import Functionals, NormOf, SizeOf, Slot, Term, TrendSize
from shapedsl.model.fitted import Estimate
from shapedsl.model.forms import Member, Variable
from shapedsl.model.formulas import Array
from shapedsl.spaces.interface import Spaces


@dataclass(frozen=True, eq=False)
class Iterate:
    """A value for each unknown: the members' coordinates in their spaces, and the scalars."""

    spaces: Spaces
    coordinates: Mapping[Member, Array]
    scalars: Mapping[Slot, Array]

    def weights(self, member: Member) -> Array:
        """The vector whose length is the member's norm."""
        return np.asarray(self.spaces[member.function].penalty @ self.coordinates[member])

    def scalar(self, slot: Slot) -> Array:
        """A slot's value; for a magnitude, the least that it may take."""
        if isinstance(slot, SizeOf):
            return np.abs(self.scalar(slot.scalar))
        if isinstance(slot, NormOf):
            combined = sum(factor * self.weights(member) for member, factor in slot.combination)
            return np.array([np.linalg.norm(combined)])
        if isinstance(slot, TrendSize):
            row = self.spaces[slot.combination[0][0].function].trend_rows[slot.index]
            return np.abs([sum(c * (row @ self.coordinates[m]) for m, c in slot.combination)])
        return self.scalars[slot]

    def values(self, rows: Functionals) -> Array:
        return self.all_values([rows])[0]

    def all_values(self, all_rows: Sequence[Functionals]) -> list[Array]:
        """Terms that read one array of points in one space share their features."""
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
        orders = list(dict.fromkeys(term.order for term in terms))
        members = list(dict.fromkeys(term.member for term in terms))
        coordinates = np.column_stack([self.coordinates[member] for member in members])
        values = space.derivatives(orders, points, side, coordinates)
        return [values[orders.index(t.order), :, members.index(t.member)] for t in terms]

    def estimate(self) -> Estimate:
        functions = {m: self.spaces[m.function].fitted(c) for m, c in self.coordinates.items()}
        variables = {s: float(v[0]) for s, v in self.scalars.items() if isinstance(s, Variable)}
        return Estimate(functions, variables)
