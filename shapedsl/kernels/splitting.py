"""Splits a user's kernel, at its sums and products, into smooth and radial leaves."""

import functools
import math

import numpy as np
import sympy

from shapedsl.diagnostics import ModelError
from shapedsl.kernels.conversion import (
    OPERATIONS,
    Expression,
    constant,
    symbol,
    to_expression,
    to_float,
    to_formula,
)
from shapedsl.kernels.derivation import RadialFamily, SmoothFamily
from shapedsl.kernels.nodes import Constant, Node, Product, RadialLeaf, SmoothLeaf, Sum, product
from shapedsl.kernels.polynomials import RADIUS, coordinates
from shapedsl.kernels.profiles import degree, kink_order, length_scale, variables
from shapedsl.kernels.refusals import UnboundableError, unbounded_margins
from shapedsl.model.formulas import Formula, Operation, evaluate
from shapedsl.model.kernels import (
    DISTANCE,
    DOT,
    FIRST,
    FIRST_SQUARED,
    SECOND,
    SECOND_SQUARED,
    UserKernel,
)

_HIGHEST_DEGREE = 256
# SymPy's work grows several times over with each level.
_DEEPEST_CALLS = 5
# Multiplying out a polynomial is only tried up to this degree.
_EXPANDABLE_DEGREE = 12


def split(kernel: UserKernel) -> Node:
    try:
        return _split(kernel.body, kernel.axes)
    except UnboundableError as error:
        raise ModelError(unbounded_margins(kernel, str(error))) from None


@functools.lru_cache(maxsize=256)
def _split(body: Formula, axes: tuple[int, ...]) -> Node:
    if degree(body) > _HIGHEST_DEGREE:
        raise UnboundableError(f"its powers multiply to more than {_HIGHEST_DEGREE}")
    if _call_depth(body) > _DEEPEST_CALLS:
        raise UnboundableError(f"its functions are nested more than {_DEEPEST_CALLS} deep")
    splitter = _Splitter(axes, degree(body) <= _EXPANDABLE_DEGREE)
    return splitter.node(splitter.read(body))


def _call_depth(formula: Formula) -> int:
    if not isinstance(formula, Operation):
        return 0
    is_call = formula.name in ("exp", "log", "sin", "cos", "tanh")
    return is_call + max(map(_call_depth, formula.operands))


class _Splitter:
    """A reader of expressions in the points a and b, their difference t and their distance r."""

    def __init__(self, axes: tuple[int, ...], may_expand: bool) -> None:
        self._axes = axes
        self._may_expand = may_expand and len(axes) == 1
        self._t, self._a, self._b = (
            [sympy.Symbol(name.name, real=True) for name in coordinates(letter, len(axes))]
            for letter in "tab"
        )
        self._r = sympy.Symbol(RADIUS.name, nonnegative=True)

    def read(self, body: Formula) -> Expression:
        a, b = self._a, self._b
        values = {
            DISTANCE: self._r,
            DOT: _dot(a, b),
            FIRST: a[0],
            SECOND: b[0],
            FIRST_SQUARED: _dot(a, a),
            SECOND_SQUARED: _dot(b, b),
        }
        operations = {
            **OPERATIONS,
            "add": lambda p, q: self._in_difference(p + q),
            "sub": lambda p, q: self._in_difference(p - q),
            "min": lambda p, q: (p + q - abs(self._in_difference(p - q))) / 2,
            "max": lambda p, q: (p + q + abs(self._in_difference(p - q))) / 2,
        }
        expression = to_expression(body, values, operations)
        return expression.xreplace({abs(self._t[0]): self._r})

    def node(self, expression: Expression) -> Node:
        if expression.is_number:
            return Constant(to_float(expression))
        smooth = self._without_distance(expression)
        if smooth is not None:
            return self._smooth(smooth)
        if expression.is_Add or expression.is_Mul:
            groups = self._groups(expression)
            if len(groups) > 1 and not self._is_polynomial_in_points(expression):
                parts = [self.node(group) for group in groups]
                return Sum(tuple(parts)) if expression.is_Add else product(parts)
        profile = self._as_profile(expression)
        if profile is not None:
            return self._radial(profile)
        if self._is_polynomial_in_points(expression):
            return self._spline(expression)
        if expression.is_Pow and expression.exp.is_Integer and expression.exp > 0:
            return product([self.node(expression.base)] * int(expression.exp))
        raise UnboundableError("one function in it mixes the distance with the points themselves")

    def _in_difference(self, expression: Expression) -> Expression:
        """Rewrite in t a sum that depends on a − b alone, so that shifted inputs stay accurate."""
        t, a, b = self._t[0], self._a[0], self._b[0]
        if len(self._axes) > 1 or not (expression.has(a) and expression.has(b)):
            return expression
        shifted = expression.xreplace({a: b + t})
        if self._may_expand and shifted.has(b) and shifted.is_polynomial():
            shifted = shifted.expand()
        return expression if shifted.has(b) else shifted

    def _without_distance(self, expression: Expression) -> Expression | None:
        r = self._r
        if not expression.has(r):
            return expression
        if len(self._axes) == 1:
            signed = expression.xreplace({r: self._t[0]})
            return signed if signed == expression.xreplace({r: -self._t[0]}) else None
        squared = _dot(self._t, self._t)
        powers = (p for p in expression.atoms(sympy.Pow) if p.base == r and p.exp.is_even)
        smooth = expression.xreplace({p: squared ** (p.exp / 2) for p in powers})
        return None if smooth.has(r) else smooth

    def _as_profile(self, expression: Expression) -> Expression | None:
        t, r = self._t[0], self._r
        profile = expression.xreplace({t: r})
        is_even = profile == expression.xreplace({t: -r})
        return profile if is_even and profile.free_symbols <= {r} else None

    def _groups(self, expression: Expression) -> list[Expression]:
        """Radial operands stay together, since their kinks may cancel as a Matérn kernel's do."""
        smooth, radial, mixed = [], [], []
        for operand in expression.args:
            if self._without_distance(operand) is not None:
                smooth.append(operand)
            elif self._as_profile(operand) is not None:
                radial.append(operand)
            else:
                mixed.append(operand)
        return [expression.func(*group) for group in (smooth, radial) if group] + mixed

    def _is_polynomial_in_points(self, expression: Expression) -> bool:
        has_points = expression.has(self._a[0], self._b[0])
        return bool(self._may_expand and has_points and expression.is_polynomial())

    def _spline(self, expression: Expression) -> Node:
        """A polynomial in min(a, b) and max(a, b), as even + odd · r^kink with the highest kink."""
        t, a, b, r = self._t[0], self._a[0], self._b[0], self._r
        above, below = (expression.xreplace({t: a - b, r: side * (a - b)}) for side in (1, -1))
        even = self.node(((above + below) / 2).expand())
        jump = sympy.Poly(((above - below) / 2).xreplace({a: b + t}), t)
        if jump.is_zero:
            return even
        lowest = min(exponent for (exponent,) in jump.monoms())
        kink = lowest if lowest % 2 else lowest - 1
        odd = self.node((jump.as_expr() / t**kink).expand())
        return Sum((even, Product(odd, self._radial(r**kink))))

    def _smooth(self, expression: Expression) -> Node:
        count = len(self._axes)
        scaled, scale, length = _normalized(expression)
        family = SmoothFamily(scaled, count)
        if family.is_stationary:
            _require_regular_diagonal(family.atoms)
        return SmoothLeaf(family, self._axes, (scale,) * count, (length,) * count)

    def _radial(self, profile: Expression) -> Node:
        count = len(self._axes)
        scaled, scale, length = _normalized(profile)
        addends = [to_formula(addend) for addend in sympy.Add.make_args(scaled)]
        family = RadialFamily(scaled, kink_order(addends))
        _require_regular_diagonal(family.atoms)
        return RadialLeaf(family, self._axes, (scale,) * count, (length,) * count)


def _dot(left: list[Expression], right: list[Expression]) -> Expression:
    return sympy.Add(*(p * q for p, q in zip(left, right, strict=True)))


def _normalized(expression: Expression) -> tuple[Expression, float, float]:
    """The expression in units near its length scale, that unit, and the length scale."""
    length = length_scale(to_formula(expression))
    scale = 2.0 ** round(math.log2(length)) if math.isfinite(length) else 1.0
    units = {s: constant(scale) * symbol(s) for s in expression.free_symbols}
    return expression.xreplace(units), scale, length


def _require_regular_diagonal(atoms: list[Formula]) -> None:
    for atom in atoms:
        if not np.isfinite(evaluate(atom, dict.fromkeys(variables(atom), 0.0))):
            raise UnboundableError("it or one of its derivatives is singular at a = b")
