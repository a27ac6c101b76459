"""Repeated differentiation in a SymPy polynomial ring.

An expression is a polynomial in its atoms (variables, exponentials, reciprocals, …), and so is
each atom's derivative. Differentiating in that ring needs no simplification, and stays fast and
exact at orders where differentiating the expression tree would take seconds.
"""

import functools
from collections.abc import Mapping
from typing import Any, TypeAlias

import sympy

from shapedsl.kernels.conversion import Expression, symbol, to_float, to_formula
from shapedsl.kernels.polynomials import RADIUS, SHARPNESS, Derived, Quotient, coordinates
from shapedsl.kernels.refusals import UnboundableError

_Element: TypeAlias = Any

_MOST_TERMS = 20_000


class _DifferentialRing:
    """The polynomials in an expression's atoms, which differentiation never leaves."""

    def __init__(self, expression: Expression, variables: list[Expression]) -> None:
        # Each atom follows those in its argument.
        self._atoms: list[Expression] = list(variables)
        self._collect(expression)
        for atom in self._atoms:
            for factor in _chain_rule(atom)[0]:
                self._collect(factor)
        self.formulas = [to_formula(atom) for atom in self._atoms]
        names = [sympy.Symbol(f"g{j}") for j in range(len(self._atoms))]
        self._ring, *generators = sympy.ring(names, sympy.QQ)
        self.generators = dict(zip(self._atoms, generators, strict=True))

    def element(self, expression: Expression) -> _Element:
        if expression.is_number:
            if expression.is_Rational:
                return self._ring(sympy.QQ(expression.p, expression.q))
            return self._ring(sympy.QQ(*to_float(expression).as_integer_ratio()))
        if expression.is_Add:
            return sum(map(self.element, expression.args), self._ring.zero)
        if expression.is_Mul:
            return self._product(expression.args)
        atom, exponent = _as_power(expression)
        return self.generators[atom] ** exponent

    def rates(self, direction: Mapping[Expression, int]) -> dict[_Element, _Element]:
        """Each atom's derivative when the variables move at the given speeds."""
        rates: dict[_Element, _Element] = {}
        for atom, generator in self.generators.items():
            if atom.is_Symbol:
                rate = self._ring(direction.get(atom, 0))
            else:
                factors, inner = _chain_rule(atom)
                rate = self._product(factors) * self.differentiate(self.element(inner), rates)
            if rate:
                rates[generator] = rate
        return rates

    def differentiate(self, element: _Element, rates: Mapping[_Element, _Element]) -> _Element:
        terms = (element.diff(generator) * rate for generator, rate in rates.items())
        return _limited(sum(terms, self._ring.zero))

    def export(self, element: _Element, shift: int = 0) -> Derived:
        """The element as plain data, divided by the first variable to the power `shift`."""
        try:
            terms = [
                ((first - shift, *rest), int(value.numerator) / int(value.denominator))
                for (first, *rest), value in element.items()
            ]
        except OverflowError:
            raise UnboundableError("one of its derivatives overflows") from None
        return Derived(self.formulas, terms)

    def _product(self, factors: tuple[Expression, ...]) -> _Element:
        product = self._ring.one
        for factor in factors:
            product = _limited(product * self.element(factor))
        return product

    def _collect(self, expression: Expression) -> None:
        if expression.is_number:
            return
        if expression.is_Add or expression.is_Mul:
            for operand in expression.args:
                self._collect(operand)
            return
        atom, _ = _as_power(expression)
        if atom not in self._atoms:
            for operand in atom.args:
                self._collect(operand)
            if not atom.is_Symbol:
                self._collect(_chain_rule(atom)[1])
            self._atoms.append(atom)


def _limited(element: _Element) -> _Element:
    if len(element) > _MOST_TERMS:
        raise UnboundableError(f"one of its derivatives has over {_MOST_TERMS:,} terms")
    return element


def _as_power(expression: Expression) -> tuple[Expression, int]:
    """An atom and its exponent. A sum under a power is an atom: expanding it would cancel."""
    if not (expression.is_Pow and expression.exp.is_Integer):
        return expression, 1
    exponent = int(expression.exp)
    return (expression.base if exponent > 0 else 1 / expression.base), abs(exponent)


def _chain_rule(atom: Expression) -> tuple[tuple[Expression, ...], Expression]:
    """The factors of the outer derivative, and the inner expression."""
    if atom.is_Symbol or atom.is_Add:
        return (), atom
    if not atom.is_Pow:
        return (atom.fdiff(),), atom.args[0]
    if atom.exp.is_number:
        return (atom.exp, atom, 1 / atom.base), atom.base
    return (atom,), atom.exp * sympy.log(atom.base)


class SmoothFamily:
    """The derivatives of a smooth expression in the points a and b and their difference t."""

    def __init__(self, expression: Expression, count: int) -> None:
        t, a, b = ([*map(symbol, coordinates(letter, count))] for letter in "tab")
        free = expression.free_symbols
        self.is_stationary = not free & {*a, *b}
        self._ring = _DifferentialRing(expression, sorted(free, key=lambda s: str(s.name)))
        self.atoms = self._ring.formulas
        self._rates = [self._ring.rates({t[j]: 1, a[j]: 1}) for j in range(count)]
        self._rates += [self._ring.rates({t[j]: -1, b[j]: 1}) for j in range(count)]
        self._elements = {(0,) * (2 * count): self._ring.element(expression)}
        self._derived: dict[tuple[int, ...], Derived] = {}

    def derivative(self, order: tuple[int, ...]) -> Derived:
        """`order` counts the derivatives in each coordinate of a, then of b."""
        if order not in self._derived:
            self._derived[order] = self._ring.export(self._element(order))
        return self._derived[order]

    def _element(self, order: tuple[int, ...]) -> _Element:
        if order not in self._elements:
            j = max(j for j, count in enumerate(order) if count)
            previous = self._element((*order[:j], order[j] - 1, *order[j + 1 :]))
            self._elements[order] = self._ring.differentiate(previous, self._rates[j])
        return self._elements[order]


class RadialFamily:
    """The derivatives of a profile φ(r), whose first odd Taylor term has degree `kink`."""

    def __init__(self, profile: Expression, kink: int) -> None:
        r = symbol(RADIUS)
        self.kink = kink
        self._ring = _DifferentialRing(profile, [r])
        self.atoms = self._ring.formulas
        self._r = self._ring.generators[r]
        self._rates = self._ring.rates({r: 1})
        self._plain = [self._ring.element(profile)]
        self._weighted = self._plain[:1]
        self._derived: dict[int, Derived] = {}
        self._quotients: dict[tuple[int, int], Quotient] = {}

    def derivative(self, order: int) -> Derived:
        if order not in self._derived:
            for k in range(len(self._plain), order + 1):
                self._plain[k : k + 1] = [self._differentiate(self._plain[k - 1])]
            self._derived[order] = self._ring.export(self._plain[order])
        return self._derived[order]

    def factor(self, order: int, steps: int) -> Quotient:
        """r^(2·steps − order) · ((1/r) d/dr)^steps φ, with the powers of r cancelled."""
        if (order, steps) not in self._quotients:
            self._quotients[order, steps] = self._divide(self._weighted_derivative(steps), order)
        return self._quotients[order, steps]

    def _weighted_derivative(self, steps: int) -> _Element:
        """r^(2·steps) · ((1/r) d/dr)^steps φ, which needs no negative power."""
        for k in range(len(self._weighted) - 1, steps):
            last = self._weighted[k]
            self._weighted[k + 1 : k + 2] = [self._r * self._differentiate(last) - 2 * k * last]
        return self._weighted[steps]

    def _divide(self, element: _Element, order: int) -> Quotient:
        shared = min([order, *(exponents[0] for exponents in element)])
        numerator, power = self._ring.export(element, shared), order - shared
        if not power or order > self.kink:
            return Quotient(numerator, power, None)
        limit = element.exquo(self._r**shared)
        for _ in range(power):
            limit = self._differentiate(limit)
        return Quotient(numerator, power, self._ring.export(limit))

    def _differentiate(self, element: _Element) -> _Element:
        return self._ring.differentiate(element, self._rates)


@functools.cache
def periodic() -> SmoothFamily:
    t = symbol(coordinates("t", 1)[0])
    return SmoothFamily(sympy.exp(-symbol(SHARPNESS) * sympy.sin(t) ** 2), 1)


@functools.cache
def dot_product(count: int, degree: int | None) -> SmoothFamily:
    pairs = zip(coordinates("a", count), coordinates("b", count), strict=True)
    dot = sympy.Add(*(symbol(a) * symbol(b) for a, b in pairs))
    return SmoothFamily(dot if degree is None else (1 + dot) ** degree, count)
