"""What a solution could gain outside its finite basis, and the centres that would capture it.

The duals weight the sections that a program reads into one function g. Only g's projection on the
basis entered the solve, so the rest of it bounds how far the optimum over the RKHS can lie below.
"""

from dataclasses import dataclass

import numpy as np

from shapedsl.functionals.rows import NormOf
from shapedsl.lowering.assembly import Assembled
from shapedsl.lowering.first_spaces import MOST_CENTRES
from shapedsl.lowering.trajectories import is_control, state_sections
from shapedsl.model.forms import Member
from shapedsl.model.formulas import Array
from shapedsl.model.kernels import LinearSystem
from shapedsl.program.cone_program import Answer
from shapedsl.spaces.control.steering import Steering, steering
from shapedsl.spaces.interface import Space, Spaces, with_bases
from shapedsl.spaces.kernel.basis import Basis
from shapedsl.spaces.kernel.representers import Sections, chunks

_ROUNDING = 4 * float(np.finfo(float).eps)
# The exact remainder costs the square of this many kernel values.
_MOST_SECTIONS = 5000
_FEWEST_PROBES, _MOST_PROBES = 64, 500


@dataclass(eq=False)
class _Pull:
    """g for each member of one space, as (sections, members) weights.

    `inside` is the norm of its projection, and `outside` is at least that of the rest.
    """

    members: list[Member]
    sections: Sections
    weights: Array
    projection: Array
    inside: Array
    outside: Array
    shares: Array  # What each section alone can add to `outside`, per unit of weight.
    targets: Array | None = None


class OutsideBasis:
    def __init__(self, assembled: Assembled, answer: Answer) -> None:
        self._statement, self._spaces = assembled.statement, assembled.spaces
        self._trial, self._objective = assembled.trial(answer.x), answer.objective
        gathered: dict[Space, list[tuple[Member, Sections, Array]]] = {}
        # Sections do not represent a control, so a pull on one leaves the remainder unknown.
        self._steered: set[Member] = set()
        # So does a loss of which only a sample is held, though that says where to grow.
        sampled = (loss for loss in self._statement.losses if loss.parts)
        members = {term.member for loss in sampled for term in loss.values.terms}
        self._streamed = {m for m in members if not self._spaces[m.function].is_polynomial}
        self._steerings = _steerings(assembled, answer)
        for term, pull in assembled.pulls(answer):
            space = self._spaces[term.member.function]
            if term.member in self._steerings or _holds_every_trajectory(space):
                continue
            sections = Sections.at(term.points, term.order)
            if isinstance(space.kernel, LinearSystem):
                controls = is_control(space.kernel, term.points)
                sections, pull = sections[~controls], pull[~controls]
                if controls.any():
                    self._steered.add(term.member)
            if not space.is_polynomial:
                gathered.setdefault(space, []).append((term.member, sections, pull))
        self._pulls = {space: _pull(space, entries) for space, entries in gathered.items()}

    @property
    def is_sharp(self) -> bool:
        """Whether every remainder was computed, rather than bounded section by section."""
        return all(pull.targets is not None for pull in self._pulls.values())

    @property
    def is_bounded(self) -> bool:
        return bool(np.isfinite(self._gain()))

    def gain(self, negligible: float) -> float:
        """At least what the whole RKHS would take off the optimum. It may be infinite."""
        if self._gain() > negligible:
            self.sharpen()
        return self._gain()

    def sharpen(self) -> None:
        for space, pull in self._pulls.items():
            if pull.targets is None and len(pull.sections) <= _MOST_SECTIONS:
                _sharpen(space.basis, pull)

    def excesses(self) -> dict[Member, float]:
        """What a unit of norm could gain. For a steered trajectory, only whether it matters."""
        half = abs(self._objective) / 2
        steered = {m: np.inf if s.gain > half else 0.0 for m, s in self._steerings.items()}
        return self._section_excesses() | steered

    def _section_excesses(self) -> dict[Member, float]:
        """At least ‖g‖ less the norm of its projection.

        An identity or a shared norm adds a pull of its own to the projection, which might cancel
        it, so there this is the whole remainder.
        """
        statement, found = self._statement, {}
        tied = {member for identity in statement.identities for member, _ in identity.combination}
        tied |= statement.coupled
        for pull in self._pulls.values():
            for member, inside, rest in zip(pull.members, pull.inside, pull.outside, strict=True):
                whole = member in tied or not 0 < rest < np.inf
                share = 1.0 if whole else rest / (np.hypot(inside, rest) + inside)
                found[member] = float(rest * share)
        return found | dict.fromkeys(self._steered | self._streamed, np.inf)

    def grown_spaces(self, cut: float) -> Spaces:
        self.sharpen()

        def grown(name: str, basis: Basis) -> Basis:
            pull = self._pulls.get(self._spaces[name])
            most = min(max(24, 2 * basis.rank // 3), MOST_CENTRES - basis.rank)
            for member, own in self._steerings.items():
                if member.function == name and most > 0:
                    return own.grown(basis, most, cut)
            if pull is None or most <= 0:
                return basis
            system = self._spaces[name].kernel
            if isinstance(system, LinearSystem) and self._steered & set(pull.members):
                basis = basis.grown(state_sections(system, 4 * basis.rank + 1), most // 2, cut)
                return basis.grown(pull.sections, most // 2, cut)
            if pull.targets is not None:
                return basis.grown(pull.sections, most, cut, pull.targets)
            if basis.kernel.is_rough:
                # What the basis represents worst lies where rows are few, and may gain nothing.
                probes, targets = _probed(basis, pull)
                larger = basis.grown(probes, most // 2, cut, targets)
                basis, most = larger, most - (larger.rank - basis.rank)
            step = -(-len(pull.sections) // _MOST_SECTIONS)
            return basis.grown(pull.sections[::step], most, cut)

        return with_bases(self._spaces, grown)

    def _gain(self) -> float:
        statement, total = self._statement, sum(s.gain for s in self._steerings.values())
        remainders = {
            member: float(rest)
            for pull in self._pulls.values()
            for member, rest in zip(pull.members, pull.outside, strict=True)
        }
        for member, excess in self._section_excesses().items():
            limit = statement.norm_limits.get(member, np.inf)
            if statement.nonnegative and statement.norm_prices.get(member, 0) > 0:
                limit = min(limit, self._objective / statement.norm_prices[member])
            gain = excess * limit if excess else 0.0
            modulus = statement.moduli.get(member, 0.0)
            if modulus and np.isfinite(excess):
                gain = min(gain, remainders[member] ** 2 / (4 * modulus))
                if NormOf(((member, 1.0),)) in self._trial.scalars:
                    # The norm's own cone takes up part of the pull.
                    norm = float(np.linalg.norm(self._trial.weights(member)))
                    gain = min(gain, excess * norm + excess**2 / (4 * modulus))
            total += gain
        return total


def _holds_every_trajectory(space: Space) -> bool:
    """Without controls, a trajectory is settled by its start."""
    system = space.kernel
    if not isinstance(system, LinearSystem):
        return False
    return not system.controls and space.basis.rank == len(system.states)


def _steerings(assembled: Assembled, answer: Answer) -> dict[Member, Steering]:
    """For each trajectory whose controls are read."""
    found = {}
    for member in assembled.members:
        system = assembled.spaces[member.function].kernel
        if not isinstance(system, LinearSystem):
            continue
        terms = (term for term, _ in assembled.pulls(answer) if term.member == member)
        is_steered = any(is_control(system, term.points).any() for term in terms)
        if is_steered and (own := steering(assembled, answer, member)):
            found[member] = own
    return found


def _pull(space: Space, entries: list[tuple[Member, Sections, Array]]) -> _Pull:
    members = list(dict.fromkeys(member for member, _, _ in entries))
    sections, places = Sections.join([s for _, s, _ in entries], len(space.origin)).distinct()
    weights = np.zeros((len(sections), len(members)))
    owners = np.concatenate([np.full(len(s), members.index(m)) for m, s, _ in entries])
    np.add.at(weights, (places, owners), np.concatenate([pull for _, _, pull in entries]))

    basis = space.basis
    norms = sections.squared_norms(basis.kernel)
    projection, left = np.zeros((basis.rank, len(members))), np.empty(len(sections))
    for rows in chunks(len(sections), len(basis.centres)):
        coordinates = basis.project(sections[rows])
        projection += coordinates.T @ weights[rows]
        left[rows] = norms[rows] - np.sum(coordinates**2, axis=1)
    shares = np.sqrt(np.abs(left) + _ROUNDING * norms)
    inside = np.linalg.norm(projection, axis=0)
    outside = shares @ np.abs(weights)
    return _Pull(members, sections, weights, projection, inside, outside, shares)


def _probed(basis: Basis, pull: _Pull) -> tuple[Sections, Array]:
    """A few of very many sections, and their inner products with the remainder."""
    sections = pull.sections
    count = int(np.clip(_MOST_SECTIONS**2 // len(sections), _FEWEST_PROBES, _MOST_PROBES))
    probes = sections[np.linspace(0, len(sections) - 1, count).astype(np.intp)]
    targets = -basis.project(probes) @ pull.projection
    for rows in chunks(len(sections), count):
        targets += probes.gram(basis.kernel, sections[rows]) @ pull.weights[rows]
    return probes, targets


def _sharpen(basis: Basis, pull: _Pull) -> None:
    """Replace the triangle inequality by the remainder's true norm, and keep its inner products."""
    sizes = pull.shares[:, None] * np.abs(pull.weights)
    matters = (sizes > 1e-7 * sizes.max(axis=0, initial=0)).any(axis=1)
    sections, weights = pull.sections[matters], pull.weights[matters]
    coordinates = basis.project(sections)
    targets = -coordinates @ (coordinates.T @ weights)
    for rows in chunks(len(sections), len(sections)):
        targets[rows] += sections[rows].gram(basis.kernel, sections) @ weights
    total = np.sqrt(sections.squared_norms(basis.kernel)) @ np.abs(weights)
    squared = np.abs(np.sum(weights * targets, axis=0)) + _ROUNDING * total**2
    pull.outside = np.minimum(pull.outside, np.sqrt(squared) + sizes[~matters].sum(axis=0))
    pull.sections, pull.weights, pull.targets = sections, weights, targets
