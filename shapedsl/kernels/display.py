"""Derived kernels written out for people, as text and as LaTeX."""

from collections.abc import Mapping, Sequence

import sympy

from shapedsl.kernels.conversion import Expression, constant, to_expression
from shapedsl.kernels.pairs import Pair
from shapedsl.kernels.polynomials import Value
from shapedsl.model.formulas import Argument, Formula

_DIGITS = 6
_LATEX_ESCAPES = {
    **{character: f"\\{character}" for character in "#$%&_{} "},
    "\\": r"\backslash{}",
    "^": r"\hat{}",
    "~": r"\sim{}",
}


class SymbolPair(Pair):
    """Named points. Each x − x′ is one symbol, so that SymPy does not multiply it out."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._latex: dict[Expression, str] = {}
        self._shown = [_latex_name(name) for name in names]
        both = list(zip(names, self._shown, strict=True))
        super().__init__(
            [self.named(name, shown) for name, shown in both],
            [self.named(f"{name}'", f"{{{shown}'}}") for name, shown in both],
        )

    def constant(self, value: float) -> Value:
        return constant(value)

    def formula(self, formula: Formula, values: Mapping[Argument, Value]) -> Value:
        return to_expression(formula, values)

    def offset(self, axis: int, scale: float, reach: float) -> Value:
        return self._difference(axis, "({})", r"\left({}\right)") / constant(scale)

    def branch(self, axis: int, scale: float, reach: float) -> tuple[Value, Value]:
        distance = self._difference(axis, "abs({})", r"\left|{}\right|")
        sign = self._difference(axis, "sign({})", r"\operatorname{{sign}}\left({}\right)")
        return distance / constant(scale), sign

    def polar(self, offsets: Sequence[Value]) -> tuple[Value, Sequence[Value]]:
        r = sympy.sqrt(sum(offset**2 for offset in offsets))
        return r, [offset / r for offset in offsets]

    def coefficient(self, formula: Formula, point: Sequence[Value]) -> Value:
        return to_expression(formula, dict(zip(map(Argument, self._names), point, strict=True)))

    def show(self, value: Value) -> tuple[str, str]:
        expression = sympy.Add(value)
        expression = sympy.factor_terms(expression) if expression.is_Add else expression
        expression = sympy.powsimp(expression, combine="exp")
        long = (n for n in expression.atoms(sympy.Number) if n.is_Float or max(abs(n.p), n.q) > 999)
        expression = expression.xreplace({n: _rounded(n) for n in long})
        text = sympy.sstr(expression, full_prec=False).replace("**", "^")
        return text, sympy.latex(expression, symbol_names=self._latex)

    def _difference(self, axis: int, text: str, latex: str) -> Expression:
        name, shown = self._names[axis], self._shown[axis]
        return self.named(text.format(f"{name} - {name}'"), latex.format(f"{shown} - {shown}'"))

    def named(self, text: str, latex: str) -> Expression:
        symbol = sympy.Symbol(text)
        self._latex[symbol] = latex
        return symbol


def _rounded(exact: Expression) -> Expression:
    value = float(f"{float(exact):.{_DIGITS}g}")
    is_whole = value.is_integer() and abs(value) < 10**_DIGITS
    return sympy.Integer(int(value)) if is_whole else sympy.Float(exact, _DIGITS)


def _latex_name(name: str) -> str:
    escaped = "".join(_LATEX_ESCAPES.get(c, c) if c.isprintable() else "?" for c in name)
    return escaped if len(name) == 1 and name.isalpha() else rf"\mathit{{{escaped}}}"
