"""Truncated Taylor series in several variables, with enclosures for coefficients.

A jet taken over a set encloses the Taylor coefficients at every point of that set. A coefficient is
finite only if that derivative exists and is continuous there.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import reduce
from typing import Generic, TypeAlias

import numpy as np

from shapedsl.model.clock import checkpoint
from shapedsl.model.formulas import Formula, Number, Operation, number
from shapedsl.verify.arithmetic.balls import N, whole_power
from shapedsl.verify.arithmetic.intervals import Interval, Mask

Index: TypeAlias = tuple[int, ...]


def factorial(index: Index) -> int:
    return math.prod(map(math.factorial, index))


class Truncation:
    """The multi-indices that jets keep: the given ones and all below them, by rising degree."""

    def __init__(self, tops: Iterable[Index]) -> None:
        self.kept: set[Index] = set()
        waiting = list(tops)
        while waiting:
            index = waiting.pop()
            if index not in self.kept:
                self.kept.add(index)
                waiting += [(*index[:j], n - 1, *index[j + 1 :]) for j, n in enumerate(index) if n]
        self.zero, *self.rising = sorted(self.kept, key=lambda index: (sum(index), index))
        self.degree = max(map(sum, self.kept))

    def unit(self, variable: int) -> Index:
        return tuple(int(j == variable) for j in range(len(self.zero)))


class Jet(Generic[N]):
    """A truncated Taylor series. An absent term is identically zero, and the shapes broadcast."""

    def __init__(self, truncation: Truncation, terms: dict[Index, N]) -> None:
        self.truncation = truncation
        self.terms: dict[Index, N] = terms
        self.value: N = terms[truncation.zero]
        self.kind: type[N] = type(self.value)

    @staticmethod
    def line(truncation: Truncation, value: N, slopes: Mapping[int, float]) -> Jet[N]:
        terms = {truncation.unit(j): type(value).of(slope) for j, slope in slopes.items()}
        kept = {index: term for index, term in terms.items() if index in truncation.kept}
        return Jet(truncation, {truncation.zero: value, **kept})

    def constant(self, value: N | float) -> Jet[N]:
        return Jet(self.truncation, {self.truncation.zero: self.kind.of(value)})

    def term(self, index: Index) -> N:
        return self.terms[index] if index in self.terms else self.kind.of(0.0)

    def with_value(self, value: N) -> Jet[N]:
        return Jet(self.truncation, {**self.terms, self.truncation.zero: value})

    def map(self, change: Callable[[N], N]) -> Jet[N]:
        return Jet(self.truncation, {index: change(term) for index, term in self.terms.items()})

    def merge(self, other: Jet[N], combine: Callable[[N, N], N]) -> Jet[N]:
        indices = {**self.terms, **other.terms}
        return Jet(self.truncation, {i: combine(self.term(i), other.term(i)) for i in indices})

    def smooth_where(self, smooth: Mask, degree: int = 0) -> Jet[N]:
        """Outside the mask, forget the terms above `degree` in the variables that the jet reads."""
        if smooth.all():
            return self
        unread = [j for j, column in enumerate(zip(*self.terms, strict=True)) if not any(column)]
        terms = dict(self.terms)
        for index in self.truncation.rising:
            if sum(index) > degree and not any(index[j] for j in unread):
                terms[index] = self.term(index).where(smooth, np.nan)
        return Jet(self.truncation, terms)

    def __neg__(self) -> Jet[N]:
        return self.map(operator.neg)

    def __add__(self, other: Jet[N]) -> Jet[N]:
        terms = dict(self.terms)
        for index, term in other.terms.items():
            terms[index] = terms[index] + term if index in terms else term
        return Jet(self.truncation, terms)

    def __sub__(self, other: Jet[N]) -> Jet[N]:
        return self + -other

    def __mul__(self, other: Jet[N]) -> Jet[N]:
        checkpoint()
        terms: dict[Index, N] = {}
        for i, left in self.terms.items():
            for j, right in other.terms.items():
                index = tuple(map(operator.add, i, j))
                if index in self.truncation.kept:
                    terms[index] = terms[index] + left * right if index in terms else left * right
        return Jet(self.truncation, terms)

    def square(self) -> Jet[N]:
        return (self * self).with_value(self.value.square())

    def _splits(self, index: Index, known: Mapping[Index, N]) -> Iterator[tuple[int, N, N]]:
        """(|β|, own term β, known term index − β) for each β ≠ 0."""
        for own, term in self.terms.items():
            rest = tuple(map(operator.sub, index, own))
            if any(own) and rest in known:
                yield sum(own), term, known[rest]

    def _chain(self, index: Index, rate: Mapping[Index, N]) -> N | None:
        """A term of w, where dw = rate · d(self)."""
        products = [term * n * other for n, term, other in self._splits(index, rate)]
        return reduce(operator.add, products) / sum(index) if products else None

    def __truediv__(self, other: Jet[N]) -> Jet[N]:
        terms = {self.truncation.zero: self.value / other.value}
        for index in self.truncation.rising:
            products = [term * known for _, term, known in other._splits(index, terms)]
            if products or index in self.terms:
                terms[index] = reduce(operator.sub, products, self.term(index)) / other.value
        return Jet(self.truncation, terms)

    def exp(self) -> Jet[N]:
        terms = {self.truncation.zero: self.value.exp()}
        for index in self.truncation.rising:
            if (term := self._chain(index, terms)) is not None:
                terms[index] = term
        return Jet(self.truncation, terms)

    def log(self) -> Jet[N]:
        terms = {self.truncation.zero: self.value.log()}
        positive = self.with_value(self.value.where(self.value.intervals().lo > 0, np.nan))
        rate = (self.constant(1.0) / positive).terms
        for index in self.truncation.rising:
            if (term := self._chain(index, rate)) is not None:
                terms[index] = term
        return Jet(self.truncation, terms)

    def sin_and_cos(self) -> tuple[Jet[N], Jet[N]]:
        zero = self.truncation.zero
        sines, cosines = {zero: self.value.sin()}, {zero: self.value.cos()}
        for index in self.truncation.rising:
            rise, fall = self._chain(index, cosines), self._chain(index, sines)
            if rise is not None and fall is not None:
                sines[index], cosines[index] = rise, -fall
        return Jet(self.truncation, sines), Jet(self.truncation, cosines)

    def tanh(self) -> Jet[N]:
        value = self.value.tanh()
        terms, rate = {self.truncation.zero: value}, {self.truncation.zero: -value.square() + 1.0}
        for index in self.truncation.rising:
            if (term := self._chain(index, rate)) is not None:
                terms[index] = term
                splits = Jet(self.truncation, terms)._splits(index, terms)
                rate[index] = -reduce(operator.add, (a * b for _, a, b in splits), value * term)
        return Jet(self.truncation, terms)

    def power(self, exponent: float) -> Jet[N]:
        if exponent.is_integer() and 0 <= exponent <= 64:
            return self._whole_power(int(exponent))
        terms = {self.truncation.zero: real_power(self.value, exponent)}
        raised = self.kind.of(exponent) + 1.0
        for index in self.truncation.rising:
            degree = sum(index)
            splits = self._splits(index, terms)
            if products := [term * (raised * n - degree) * known for n, term, known in splits]:
                terms[index] = reduce(operator.add, products) / (self.value * degree)
        return Jet(self.truncation, terms)

    def _whole_power(self, exponent: int) -> Jet[N]:
        if exponent == 0:
            return self.map(lambda term: term * 0.0) + self.constant(1.0)
        if exponent == 1:
            return self
        even = self._whole_power(exponent // 2).square()
        return even * self if exponent % 2 else even

    def minimum(self, other: Jet[N]) -> Jet[N]:
        gap = (other.value - self.value).intervals()
        chosen = self.merge(other, lambda own, others: own.where(gap.lo > 0, others))
        least = chosen.with_value(self.value.minimum(other.value))
        return least.smooth_where((gap.lo > 0) | (gap.hi < 0))

    def __abs__(self) -> Jet[N]:
        return (-self.minimum(-self)).with_value(abs(self.value))


def real_power(base: N, exponent: float) -> N:
    if exponent.is_integer():
        return whole_power(base, int(exponent))
    if exponent == 0.5:
        return base.sqrt()
    general = (base.log() * exponent).exp()
    ends = base.intervals()
    from_zero = ends.lo == 0
    if exponent < 0 or not from_zero.any():
        return general
    top = np.where(ends.hi == 0, 0.0, (Interval.of(ends.hi).log() * exponent).exp().hi)
    return type(base).of(Interval(np.zeros_like(top), top)).where(from_zero, general)


def formula_jet(formula: Formula, leaf: Callable[[Formula], Jet[N] | None], like: Jet[N]) -> Jet[N]:
    """`leaf` gives the jet of each argument, and may take over any larger subformula."""
    if isinstance(formula, Number):
        return like.constant(formula.value if np.isfinite(formula.value) else np.nan)
    if (given := leaf(formula)) is not None:
        return given
    if not isinstance(formula, Operation):
        return like.constant(number(formula))
    first, last = formula.operands[0], formula.operands[-1]
    u = formula_jet(first, leaf, like)
    match formula.name:
        case "neg":
            return -u
        case "abs":
            return abs(u)
        case "exp":
            return u.exp()
        case "log":
            return u.log()
        case "sqrt":
            return u.power(0.5)
        case "sin" | "cos":
            return u.sin_and_cos()[formula.name == "cos"]
        case "tanh":
            return u.tanh()
        case "pow" if isinstance(last, Number):
            return u.power(float(last.value))
        case "mul" if first == last:
            return u.square()
    v = formula_jet(last, leaf, like)
    match formula.name:
        case "pow":
            return (v * u.log()).exp()
        case "min":
            return u.minimum(v)
        case "max":
            return -(-u).minimum(-v)
    arithmetic = {
        "add": Jet.__add__,
        "sub": Jet.__sub__,
        "mul": Jet.__mul__,
        "div": Jet.__truediv__,
    }
    return arithmetic[formula.name](u, v)
