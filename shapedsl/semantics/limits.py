"""Limits that turn a runaway expansion into an error."""

import math

from shapedsl.diagnostics import ModelError, Span
from shapedsl.model.forms import Aggregate, Atom, Evaluation, Form, Nonlinear, Norm
from shapedsl.model.formulas import Formula, Number, Operation, Reduction
from shapedsl.semantics import codes
from shapedsl.semantics.report import error

MAX_DECLARATIONS = 1000
MAX_FAMILY = 1000
MAX_ARGUMENTS = 500
MAX_BOXES = 2000
MAX_CUTS = 200
MAX_HESSIAN = 30
MAX_OUTPUTS = 100
MAX_ORDER = 8
MAX_DEPTH = 80
MAX_FORMULA_SIZE = 10_000
MAX_FORM_SIZE = 200_000
_BASE_STEPS = 100_000
_STEPS_PER_CHARACTER = 4

_Piece = Form | Atom | Formula


class WorkLimit:
    """A count of the work of expansion. What is written out in full always fits.

    Each `with` on it is one level of nesting.
    """

    def __init__(self) -> None:
        self._steps = _BASE_STEPS
        self._depth = 0
        self._spent = False
        # Pieces share their parts, so sizes are kept by identity, with the piece to pin its id.
        self._measured: dict[int, tuple[_Piece, int, int]] = {}
        self.statement: Span | None = None

    def allow_for(self, text: str) -> None:
        self._steps += _STEPS_PER_CHARACTER * len(text)

    def spend(self, steps: int) -> None:
        self._steps -= steps
        if self._spent:
            raise ModelError
        if self._steps < 0:
            message = "the model grows too large when its lets and indices are written out"
            advice = "use smaller index sets, or fewer lets inside lets"
            raise self._too_large(message, advice)

    def __enter__(self) -> None:
        self.spend(1)
        if self._depth == MAX_DEPTH:
            raise self._too_large(f"written out, this is nested more than {MAX_DEPTH} deep")
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        self._depth -= 1

    def admit(self, form: Form, span: Span) -> Form:
        """The form, once it is known to be finite and of workable size."""
        self.spend(self._measure(form, span)[0] // 20)
        return form

    def _too_large(self, message: str, advice: str | None = None) -> ModelError:
        """Nothing is expanded afterwards, because one cause would be met again and again."""
        self._spent = True
        return error(codes.TOO_LARGE, message, self.statement, advice)

    def _measure(self, piece: _Piece, span: Span) -> tuple[int, int]:
        if isinstance(piece, Number):
            if not math.isfinite(piece.value):
                fault = "is undefined" if math.isnan(piece.value) else "is not a finite number"
                raise error(codes.NOT_FINITE, f"`{span.text}` {fault}", span)
            return 1, 1
        if known := self._measured.get(id(piece)):
            return known[1:]
        size = depth = 1
        for part in _parts(piece):
            part_size, part_depth = self._measure(part, span)
            size, depth = size + part_size, max(depth, part_depth + 1)
        largest = MAX_FORMULA_SIZE if isinstance(piece, Operation) else MAX_FORM_SIZE
        if size > largest or depth > MAX_DEPTH:
            raise self._too_large("this expression is too large when written out")
        self._measured[id(piece)] = piece, size, depth
        return size, depth


def _parts(piece: _Piece) -> tuple[_Piece, ...]:
    match piece:
        case Form():
            return (piece.constant, *(part for term in piece.terms for part in term))
        case Operation() | Nonlinear():
            return piece.operands
        case Reduction():
            return piece.operand, piece.where
        case Evaluation():
            return piece.point
        case Aggregate():
            return (piece.body,)
        case Norm():
            return (Number(0.0),) * len(piece.members)
    return ()
