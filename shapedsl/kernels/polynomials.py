"""A derived formula as plain data: a polynomial in a few atoms such as t and exp(−t²/2)."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from shapedsl.model.formulas import Argument, Formula

# An array, an interval or a SymPy expression: whatever has +, * and **.
Value: TypeAlias = Any
Term: TypeAlias = tuple[tuple[int, ...], float]

RADIUS = Argument("r")
SHARPNESS = Argument("c")


def coordinates(letter: str, count: int) -> tuple[Argument, ...]:
    """A leaf's variables: `a` and `b` are the scaled points, and `t` their scaled difference."""
    return tuple(Argument(f"{letter}{j}") for j in range(count))


@dataclass(frozen=True)
class _Horner:
    """A Horner scheme: Σ part · atom^exponent, by falling exponent."""

    atom: int
    parts: tuple[tuple[int, _Horner | float], ...]


class Derived:
    """A derived formula: Σ coefficient · Π atomsᵉˣᵖᵒⁿᵉⁿᵗˢ."""

    def __init__(self, atoms: Sequence[Formula], terms: Sequence[Term]) -> None:
        self.is_zero = not terms
        self._atoms = atoms
        self._scheme = _nest(terms, len(atoms)) if terms else 0.0

    def compute(
        self,
        values: Mapping[Argument, Value],
        formula: Callable[[Formula, Mapping[Argument, Value]], Value],
        constant: Callable[[float], Value],
    ) -> Value:
        """The value, in the arithmetic that `formula` and `constant` belong to."""
        powers: dict[tuple[int, int], Value] = {}

        def power(atom: int, exponent: int) -> Value:
            if (atom, exponent) not in powers:
                powers[atom, exponent] = (
                    power(atom, 1) ** exponent
                    if exponent > 1
                    else formula(self._atoms[atom], values)
                )
            return powers[atom, exponent]

        def run(scheme: _Horner | float) -> Value:
            if not isinstance(scheme, _Horner):
                return constant(scheme)
            previous, leading = scheme.parts[0]
            total = run(leading)
            for exponent, part in scheme.parts[1:]:
                total = total * power(scheme.atom, previous - exponent) + run(part)
                previous = exponent
            return total * power(scheme.atom, previous) if previous else total

        result = run(self._scheme)
        # The closures form a cycle, which would hold these arrays until the next collection.
        powers.clear()
        values = {}
        return result


@dataclass(frozen=True)
class Quotient:
    """The quotient numerator(r) / r^power.

    Where it stays finite at r = 0, `limit` is the numerator's derivative of order `power`, and the
    quotient is a weighted mean of limit/power! over [0, r]. That form has no cancellation.
    """

    numerator: Derived
    power: int
    limit: Derived | None


def _nest(terms: Sequence[Term], count: int) -> _Horner | float:
    """Later atoms go outside: they are the transcendental factors that all terms share."""
    used = (j for j in reversed(range(count)) if any(exponents[j] for exponents, _ in terms))
    atom = next(used, None)
    if atom is None:
        return terms[0][1]
    groups: dict[int, list[Term]] = {}
    for term in terms:
        groups.setdefault(term[0][atom], []).append(term)
    falling = sorted(groups, reverse=True)
    return _Horner(atom, tuple((exponent, _nest(groups[exponent], atom)) for exponent in falling))
