"""Forms: expressions in the unknowns, each a sum of atoms times formulas, plus a formula."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

from shapedsl.model.dates import Day
from shapedsl.model.formulas import ZERO, Formula, Key
from shapedsl.model.regions import Domain, Groups, Windows

IndexValue: TypeAlias = float | str


def _label(name: str, index: tuple[IndexValue, ...], has_dates: bool = True) -> str:
    def text(value: IndexValue) -> str:
        if has_dates and isinstance(value, Day):
            return value.text
        return f'"{value}"' if isinstance(value, str) else repr(value).removesuffix(".0")

    return f"{name}[{', '.join(map(text, index))}]" if index else name


@dataclass(frozen=True)
class Member:
    """One scalar function: a plain function, or one member of a family."""

    function: str
    index: tuple[IndexValue, ...] = ()

    def __str__(self) -> str:
        return _label(self.function, self.index)


@dataclass(frozen=True)
class Variable:
    """One scalar unknown: a plain variable, or one member of an indexed one."""

    name: str
    index: tuple[IndexValue, ...] = ()

    def __str__(self) -> str:
        return _label(self.name, self.index)

    @property
    def key(self) -> str:
        """Its name for programs, in which a date is a count of days."""
        return _label(self.name, self.index, has_dates=False)


@dataclass(frozen=True)
class Evaluation:
    """A partial derivative of a member, `order[j]` times in its j-th argument, at `point`.

    Under a region that is not finite, each coordinate of `point` is constant or affine in one of
    the region's axes, and no axis feeds two coordinates.
    """

    member: Member
    order: tuple[int, ...]
    point: tuple[Formula, ...]


@dataclass(frozen=True)
class Norm:
    """The root of the sum of the members' squared RKHS norms, trends excluded.

    Members S of a family with coupling M count together, as Σᵢⱼ ((M_SS)⁻¹)ᵢⱼ ⟨fᵢ, fⱼ⟩.
    """

    members: tuple[Member, ...]


@dataclass(frozen=True)
class Nonlinear:
    """A convex or concave function of forms.

    `max` and `min` take several operands and the others one. `power` is |u|^exponent for an
    exponent above 1 (convex), and u^exponent on u >= 0 for one between 0 and 1 (concave).
    """

    name: Literal["abs", "max", "min", "exp", "log", "power"]
    operands: tuple[Form, ...]
    exponent: float | None = None


@dataclass(frozen=True)
class Aggregate:
    """A form reduced over rows (`sum`, `mean`, `min`, `max`) or a region (`integral`).

    The body depends on nothing that runs outside it, so an aggregate is one number. Over `Groups`
    or `Windows` it `is_per_row`: one number for each row of their table.
    """

    kind: Literal["sum", "mean", "min", "max", "integral"]
    domain: Domain
    body: Form

    @property
    def is_per_row(self) -> bool:
        return isinstance(self.domain, Groups | Windows)


Atom: TypeAlias = Evaluation | Variable | Norm | Nonlinear | Aggregate


@dataclass(frozen=True)
class Form:
    """An expression in the unknowns: constant + Σ coefficient · atom."""

    terms: tuple[tuple[Atom, Formula], ...] = ()
    constant: Formula = ZERO

    def atoms(self) -> Iterator[Atom]:
        """Every atom, nested ones included."""
        for atom, _ in self.terms:
            yield atom
            if isinstance(atom, Nonlinear):
                for operand in atom.operands:
                    yield from operand.atoms()
            elif isinstance(atom, Aggregate):
                yield from atom.body.atoms()

    def members(self) -> tuple[Member, ...]:
        """The members that are evaluated or normed, in order of first appearance."""
        found: list[Member] = []
        for atom in self.atoms():
            if isinstance(atom, Evaluation):
                found.append(atom.member)
            elif isinstance(atom, Norm):
                found.extend(atom.members)
        return tuple(dict.fromkeys(found))

    def per_row(self) -> list[Aggregate]:
        """The sums over groups and the integrals over windows, nested ones included."""
        return [atom for atom in self.atoms() if isinstance(atom, Aggregate) and atom.is_per_row]

    @property
    def is_affine(self) -> bool:
        return not any(
            isinstance(atom, Norm | Nonlinear)
            or (isinstance(atom, Aggregate) and atom.kind in ("min", "max"))
            for atom in self.atoms()
        )


def limits_in(form: Form) -> Iterator[tuple[Evaluation, int, Formula]]:
    """Each argument that runs across a window, by its function and its place, with a limit."""
    for own in form.per_row():
        if isinstance(windows := own.domain, Windows):
            limits = dict[Formula, Formula](zip(windows.axes, windows.box.upper, strict=True))
            for atom in (atom for atom in own.body.atoms() if isinstance(atom, Evaluation)):
                yield from ((atom, j, limits[x]) for j, x in enumerate(atom.point) if x in limits)


def keys_of(form: Form) -> list[Key]:
    """The columns by whose groups the form's own terms add up."""
    domains = (atom.domain for atom, _ in form.terms if isinstance(atom, Aggregate))
    return [own.key for own in domains if isinstance(own, Groups)]
