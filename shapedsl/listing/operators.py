"""The operator kernels D_x D'_y k of a model's parts, each derived and named once."""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement
from typing import TypeAlias

from msgspec import Struct

from shapedsl.coverings.pieces import Operand, Operator, Piece
from shapedsl.kernels import kernel_function
from shapedsl.model.checked import CheckedModel, Part
from shapedsl.model.forms import Evaluation
from shapedsl.model.formulas import ONE, Argument, Formula, Number, leaves, substitute
from shapedsl.model.kernels import LinearSystem, Spline
from shapedsl.model.printing import formula_text, kernel_text, name_text, spline_brief
from shapedsl.spaces.interface import Spaces

# A function's name, and an operator whose coefficients read that function's own arguments.
_Applied: TypeAlias = tuple[str, Operator]


class OperatorKernel(Struct, frozen=True):
    """D_x D'_y k, with D the `left` operator and D' the `right` one.

    That of a spline is in terms of its B-splines, of which it has some `pieces` as text and LaTeX.
    """

    name: str
    kernel: str
    left: str
    right: str
    text: str
    latex: str
    pieces: list[tuple[str, str]]


class OperatorKernels:
    """The operator kernels met so far, by their formulas."""

    def __init__(self, model: CheckedModel, spaces: Spaces) -> None:
        self._model, self._spaces = model, spaces
        self._derived: dict[tuple[str, Operator, Operator], str] = {}
        self._found: dict[tuple[str, str], OperatorKernel] = {}

    @property
    def found(self) -> list[OperatorKernel]:
        return list(self._found.values())

    def of(self, part: Part, pieces: Sequence[Piece]) -> list[str]:
        """The kernels' names, for each pair of operators that the part applies to one function."""
        applied = [a for piece in pieces for op in piece.operands for a in self._operators(op)]
        if not pieces:
            read = (a for form in part.forms for a in form.atoms() if isinstance(a, Evaluation))
            applied = [(atom.member.function, ((ONE, atom.order),)) for atom in read]
        # A trajectory's kernel is a matrix, which its dynamics and its norm define.
        applied = [a for a in applied if not isinstance(self._spaces[a[0]].kernel, LinearSystem)]
        pairs = combinations_with_replacement(dict.fromkeys(applied), 2)
        names = (self._name(f, left, right) for (f, left), (g, right) in pairs if f == g)
        return list(dict.fromkeys(names))

    def _operators(self, operand: Operand) -> Iterator[_Applied]:
        """The whole operator, or its derivatives one by one if a coefficient reads another axis."""
        arguments = map(Argument, self._model.function(operand.function).arguments)
        own: dict[Formula, Formula] = dict(zip(operand.point, arguments, strict=True))
        read = (leaf for coefficient, _ in operand.operator for leaf in leaves(coefficient))
        if any(isinstance(leaf, Argument) and leaf not in own for leaf in read):
            yield from ((operand.function, ((ONE, order),)) for _, order in operand.operator)
            return

        def renamed(leaf: Formula) -> Formula:
            return own[leaf] if isinstance(leaf, Argument) else leaf

        yield operand.function, tuple((substitute(c, renamed), o) for c, o in operand.operator)

    def _name(self, function: str, left: Operator, right: Operator) -> str:
        if (function, left, right) not in self._derived:
            kernel, arguments = (
                self._spaces[function].kernel,
                self._model.function(function).arguments,
            )
            shown = written = kernel_text(kernel, arguments)
            if isinstance(kernel, Spline):
                from shapedsl.kernels import splines  # It needs SymPy, which is slow to import.

                text, latex = splines.operator_kernel(left, right, arguments)
                shown, pieces = (
                    spline_brief(kernel),
                    splines.pieces(kernel, (left, right), arguments),
                )
            else:
                derived, pieces = kernel_function(kernel, len(arguments)), []
                text, latex = derived.symbolic(left, right, arguments)
            first, second = _operator_text(left, arguments), _operator_text(right, arguments)
            name = f"K{len(self._found) + 1}"
            new = OperatorKernel(name, shown, first, second, text, latex, pieces)
            name = self._found.setdefault((written, text), new).name
            self._derived[function, left, right] = name
        return self._derived[function, left, right]


def _operator_text(operator: Operator, arguments: Sequence[str]) -> str:
    terms = []
    for coefficient, order in operator:
        counts = zip(map(name_text, arguments), order, strict=True)
        factors = [f"∂{name}" + (f"^{n}" if n > 1 else "") for name, n in counts if n]
        written = formula_text(coefficient)
        if not isinstance(coefficient, Number | Argument):
            written = f"({written})"
        lead = {"1": "", "-1": "-"}.get(written, f"{written} ") if factors else written
        terms.append(lead + " ".join(factors))
    return " + ".join(terms).replace(" + -", " - ")
