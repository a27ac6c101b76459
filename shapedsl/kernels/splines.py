"""A spline's operator kernels: D_x D'_y of B(x)ᵀΣB(y) is (DB)(x)ᵀ Σ (D'B)(y)."""

from collections.abc import Sequence

import sympy

from shapedsl.kernels.conversion import Expression
from shapedsl.kernels.display import SymbolPair
from shapedsl.kernels.interface import Operator
from shapedsl.model.formulas import ONE, number
from shapedsl.model.kernels import Spline

# Text, and then LaTeX.
Shown = tuple[str, str]


def operator_kernel(left: Operator, right: Operator, names: Sequence[str]) -> Shown:
    """B is the vector of an argument's B-splines, and Σ the covariance of their coefficients."""
    pair = SymbolPair(names)
    first, second = _applied(left, pair, pair.x), _applied(right, pair, pair.y)
    return f"{first[0]}^T Σ {second[0]}", rf"{first[1]}^{{\top}} \, \Sigma \, {second[1]}"


def pieces(spline: Spline, operators: Sequence[Operator], names: Sequence[str]) -> list[Shown]:
    """Each derivative of B that the operators take, on the middle span of its argument."""
    orders = (enumerate(order) for operator in operators for _, order in operator)
    wanted = sorted({own for order in orders for own in order})
    pair, knots = SymbolPair(names), [[*map(number, own)] for own in spline.knots]
    assert spline.degree is not None
    return [_piece(knots[j], spline.degree, order, pair, pair.x[j]) for j, order in wanted]


def _applied(operator: Operator, pair: SymbolPair, point: Sequence[Expression]) -> Shown:
    texts, formulas = [], []
    for coefficient, order in operator:
        text, latex = zip(
            *(_vector(k, pair.show(x)) for k, x in zip(order, point, strict=True)), strict=True
        )
        factor = pair.show(pair.coefficient(coefficient, point))
        is_bare = coefficient == ONE
        texts.append(f"({factor[0]}) " * (not is_bare) + " ⊗ ".join(text))
        formulas.append(rf"\left({factor[1]}\right) " * (not is_bare) + r" \otimes ".join(latex))
    if len(point) == len(operator) == 1 and operator[0][0] == ONE:
        return texts[0], formulas[0]
    return f"[{' + '.join(texts)}]", rf"\left[{' + '.join(formulas)}\right]"


def _vector(order: int, x: Shown) -> Shown:
    marks = "'" * order if order < 4 else f"^({order})", f"^{{({order})}}" * (order > 0)
    return f"B{marks[0]}({x[0]})", f"B{marks[1]}({x[1]})"


def _piece(knots: list[float], degree: int, order: int, pair: SymbolPair, x: Expression) -> Shown:
    """In exact rationals, by the recurrence of Cox and de Boor, with u from 0 to 1 on the span."""
    wide = [j for j in range(len(knots) - 1) if knots[j] < knots[j + 1]]
    span, padded = wide[len(wide) // 2], knots[:1] * degree + knots + knots[-1:] * degree
    near = [*map(sympy.Rational, padded[span + 1 : span + 2 * degree + 1])]
    low, high = near[degree - 1 : degree + 1]
    u = sympy.Symbol("u" if str(x) != "u" else "v")
    at, living = sympy.Poly(low + (high - low) * u, u), [sympy.Poly(1, u)]
    for k in range(1, degree + 1):
        ends = zip(living, near[degree - k : degree], near[degree : degree + k], strict=True)
        rises = [own * (at - a) * (1 / (b - a)) for own, a, b in ends]
        falls = [own - rise for own, rise in zip(living, rises, strict=True)]
        living = [a + b for a, b in zip([0, *rises], [*falls, 0], strict=True)]
    derived = [sympy.diff(own.as_expr(), u, order) / (high - low) ** order for own in living]
    rounded = [sympy.expand(own).evalf(6) for own in derived]
    text = ", ".join(sympy.sstr(own, full_prec=False).replace("**", "^") for own in rounded)
    latex = r" \\ ".join(map(sympy.latex, rounded))
    (name, symbol), entries = _vector(order, pair.show(x)), f"{span + 1} to {span + degree + 1}"
    place = f"{float(low):.12g} + {float(high - low):.6g} {u}"
    return (
        f"at {x} = {place}, for {u} in [0, 1], entries {entries} of {name} are ({text})",
        rf"{symbol}_{{{span + 1}, \ldots, {span + degree + 1}}} = \begin{{pmatrix}} {latex} "
        rf"\end{{pmatrix}} \text{{ at }} {pair.show(x)[1]} = \text{{{place}}}, \ 0 \leq {u} \leq 1",
    )
