"""What a solution could gain outside its finite bases, and the spaces that would capture it.

Only the projection of the Lagrangian's gradient on a basis entered the solve, so the rest of it
bounds how far the optimum over the whole space can lie below.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from shapedsl.functionals.rows import Functionals, NormOf, Slot, Term
from shapedsl.lowering.assembly import Assembled
from shapedsl.model.forms import Member, Variable
from shapedsl.model.formulas import Array
from shapedsl.program.cone_program import Answer
from shapedsl.spaces.interface import Limit, Space, Spaces, changed


class OutsideBasis:
    """A solved program's `Lagrangian`, with each space's `Complement` of its gradient."""

    def __init__(self, assembled: Assembled, answer: Answer, limits: Sequence[Limit]) -> None:
        self.limits = limits
        self._assembled, self._statement, self._answer = assembled, assembled.statement, answer
        self._iterate, spaces, program = (
            assembled.iterate(answer.x),
            assembled.spaces,
            assembled.program,
        )
        self.coordinates = self._iterate.coordinates
        self.size = max(abs(answer.objective), program.negligible) or 1.0
        self.variables: Mapping[Variable, float] = {
            s: program.scales[run[0]]
            for s, run in assembled.slots.items()
            if isinstance(s, Variable)
        }
        gradients: dict[Space, list[tuple[Term, Array]]] = {own: [] for own in spaces.values()}
        for term, weights in () if program.is_local else assembled.gradients(answer):
            gradients[spaces[term.member.function]].append((term, weights))
        self._parts = {space: space.complement(own, self) for space, own in gradients.items()}
        # A loss of which only a sample is held leaves the rest unknown, but says where to grow.
        sampled = (loss for loss in self._statement.losses if loss.parts)
        members = {term.member for loss in sampled for term in loss.values.terms}
        self._streamed = {m for m in members if not spaces[m.function].is_finite_rank}

    @property
    def is_sharp(self) -> bool:
        """Whether every remainder was computed, rather than only bounded."""
        return all(part.is_sharp for part in self._parts.values())

    def gain(self, negligible: float = np.inf) -> float:
        """At least what the whole space would take off the optimum. It may be infinite."""
        if self._gain() > negligible:
            self.sharpen()
        return self._gain()

    def sharpen(self) -> None:
        for part in self._parts.values():
            part.sharpen()

    def gain_per_norm(self) -> float:
        """What a unit of norm could gain. Of a gain that is known directly, only if it matters."""
        gains = (gain for part in self._parts.values() for gain in part.gains.values())
        matters = any(gain > abs(self._answer.objective) / 2 for gain in gains)
        return np.inf if matters else sum(excess for excess, _ in self._excesses().values())

    def grown_spaces(self, cut: float) -> Spaces:
        self.sharpen()
        return changed(self._assembled.spaces, lambda _, space: self._parts[space].enlarged(cut))

    def squares(self) -> Iterator[tuple[Functionals, Array]]:
        for loss in self._statement.losses:
            if loss.function.is_quadratic:
                yield (
                    loss.values,
                    np.bincount(loss.index, loss.weights, len(loss.values)).astype(float),
                )
        for requirement, duals in self._assembled.duals(self._answer).items():
            if requirement.cone == "soc" and requirement.width == 3 and requirement.matrix is None:
                first, second, third = (requirement.rows.take(slice(i, None, 3)) for i in range(3))
                # The cone (s + 1, s − 1, c) says that c² ≤ 4s.
                if np.allclose(first.offset - second.offset, 2) and not (
                    first.terms or second.terms
                ):
                    yield third, np.maximum(duals[::3] + duals[1::3], 0) / 4

    def equalities(self) -> Iterator[Functionals]:
        return (r.rows for r in self._assembled.requirements if r.cone == "zero")

    def norm_terms(self, member: Member) -> tuple[float, float]:
        slot = NormOf(((member, 1.0),))
        return self._statement.ridges.get(slot.combination, 0.0), self._prices.get(slot, 0.0)

    @cached_property
    def _prices(self) -> dict[Slot, float]:
        """What the Lagrangian charges for a unit of each norm."""
        priced, prices = [(self._statement.linear, np.ones(1))], defaultdict[Slot, float](float)
        priced += [(r.rows, -duals) for r, duals in self._assembled.duals(self._answer).items()]
        for rows, weights in priced:
            for slot in (slot for slot in rows.slots if isinstance(slot, NormOf)):
                prices[slot] += float((rows.slots[slot].T @ weights)[0])
        return prices

    def _excesses(self) -> dict[Member, tuple[float, float]]:
        """At least the gradient's norm less its projection's, and at least its remainder's norm.

        An identity or a shared norm adds a gradient of its own to the projection, which might
        cancel it, so there the first is the whole remainder too.
        """
        statement, found = self._statement, {}
        tied = {member for identity in statement.identities for member, _ in identity.combination}
        tied |= statement.coupled
        for part in self._parts.values():
            for member, (inside, rest) in part.norms.items():
                whole = member in tied or not 0 < rest < np.inf
                share = 1.0 if whole else rest / (np.hypot(inside, rest) + inside)
                found[member] = float(rest * share), float(rest)
        return found | dict.fromkeys(self._streamed, (np.inf, np.inf))

    def _gain(self) -> float:
        statement = self._statement
        total = sum(gain for part in self._parts.values() for gain in part.gains.values())
        for member, (excess, remainder) in self._excesses().items():
            limit = statement.norm_limits.get(member, np.inf)
            if statement.nonnegative and statement.norm_prices.get(member, 0) > 0:
                limit = min(limit, self._answer.objective / statement.norm_prices[member])
            gain = excess * limit if excess else 0.0
            modulus = statement.moduli.get(member, 0.0)
            if modulus and np.isfinite(excess):
                gain = min(gain, remainder**2 / (4 * modulus))
                if NormOf(((member, 1.0),)) in self._iterate.scalars:
                    # The norm's own cone takes up part of the gradient.
                    norm = float(np.linalg.norm(self._iterate.weights(member)))
                    gain = min(gain, excess * norm + excess**2 / (4 * modulus))
            total += gain
        return total
