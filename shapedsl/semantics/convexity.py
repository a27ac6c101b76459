"""Convexity by the composition rules, with signs tracked."""

from collections.abc import Iterable, Set

from shapedsl.diagnostics import Span
from shapedsl.model.forms import Aggregate, Atom, Form, Nonlinear, Norm, Variable
from shapedsl.model.formulas import ZERO, Formula, Number, Operation, Reduction
from shapedsl.semantics import codes
from shapedsl.semantics.report import error
from shapedsl.semantics.scope import Scope

CONVEX, CONCAVE = 1, -1


def first_nonlinear(form: Form) -> Atom | None:
    """The first atom that keeps the form from being affine."""
    for atom in form.atoms():
        is_extreme = isinstance(atom, Aggregate) and atom.kind in ("min", "max")
        if is_extreme or isinstance(atom, Norm | Nonlinear):
            return atom
    return None


def check_curvature(form: Form, curvature: int, rule: str, scope: Scope, span: Span) -> None:
    atom = next((atom for atom, c in form.terms if curvature not in _of_term(atom, c)), None)
    if atom is None:
        return
    place = scope.atom_spans.get(atom, span)
    if _is_cross_term(atom, form, scope):
        advice = "a cross term needs squares that outweigh it in the same sum: `x^2 + x*v + v^2`"
    elif CONVEX in _curvatures(atom):
        advice = "it is convex, so it can be minimized or bounded above, and not the reverse"
    elif CONCAVE in _curvatures(atom):
        advice = "it is concave, so it can be maximized or bounded below, and not the reverse"
    else:
        advice = (
            "it cannot be shown convex or concave: `abs` and squares take affine or nonnegative "
            "convex terms, `max` and `exp` convex ones, and `min`, `log` and `sqrt` concave ones"
        )
    raise error(codes.NOT_CONVEX, f"{rule}, and `{place.text}` spoils that", place, advice)


def _is_cross_term(atom: Atom, form: Form, scope: Scope) -> bool:
    """A product of unknowns is held as two squares, which share its place."""
    inner = atom.body if isinstance(atom, Aggregate) else form
    places = [scope.atom_spans.get(a) for a, _ in inner.terms if isinstance(a, Nonlinear)]
    return scope.system is not None and len(set(places)) < len(places)


def _curvatures(atom: Atom) -> set[int]:
    """Both for an affine atom, and neither where the rules show nothing."""
    if isinstance(atom, Norm):
        return {CONVEX}
    if isinstance(atom, Aggregate):
        own = {"max": {CONVEX}, "min": {CONCAVE}}.get(atom.kind, {CONVEX, CONCAVE})
        return own & _of_forms([atom.body])
    if not isinstance(atom, Nonlinear):
        return {CONVEX, CONCAVE}
    inner = _of_forms(atom.operands)
    if atom.name == "abs" or (atom.exponent or 0) > 1:
        # |u| rises with a nonnegative u and falls with a nonpositive one.
        (operand,) = atom.operands
        composes = operand.is_affine or any(has_sign(operand, sign) for sign in inner)
        return {CONVEX} if composes else set()
    return inner & {CONVEX if atom.name in ("max", "exp") else CONCAVE}


def _of_forms(forms: Iterable[Form]) -> set[int]:
    return {CONVEX, CONCAVE}.intersection(*(_of_term(*t) for form in forms for t in form.terms))


def _of_term(atom: Atom, coefficient: Formula) -> set[int]:
    """A coefficient of unknown sign passes if some sign would do; lowering checks the numbers."""
    sign = _formula_sign(coefficient)
    return {own * s for own in _curvatures(atom) for s in ((sign,) if sign else (1, -1))}


def has_sign(form: Form, sign: int, nonnegative_variables: Set[str] = frozenset()) -> bool:
    """Whether `sign * form >= 0` is evident."""
    if form.constant != ZERO and _formula_sign(form.constant) != sign:
        return False
    return all(
        _atom_has_sign(atom, sign * _formula_sign(coefficient), nonnegative_variables)
        for atom, coefficient in form.terms
    )


def _atom_has_sign(atom: Atom, sign: int, variables: Set[str]) -> bool:
    if sign == 0:
        return False
    if isinstance(atom, Aggregate):
        return has_sign(atom.body, sign, variables)
    if isinstance(atom, Nonlinear) and atom.name in ("max", "min"):
        one_suffices = (atom.name == "max") == (sign > 0)
        signed = (has_sign(operand, sign, variables) for operand in atom.operands)
        return any(signed) if one_suffices else all(signed)
    if isinstance(atom, Variable):
        return sign > 0 and atom.name in variables
    is_nonnegative = isinstance(atom, Norm) or (isinstance(atom, Nonlinear) and atom.name != "log")
    return sign > 0 and is_nonnegative


def _formula_sign(formula: Formula) -> int:
    """1 if it is evidently nonnegative, -1 if nonpositive, else 0."""
    if isinstance(formula, Number):
        return 1 if formula.value >= 0 else -1
    if isinstance(formula, Reduction):
        return _formula_sign(formula.operand)
    if not isinstance(formula, Operation):
        return 0
    signs = [*map(_formula_sign, formula.operands)]
    first, last, exponent = signs[0], signs[-1], formula.operands[-1]
    match formula.name:
        case "exp" | "sqrt" | "abs":
            return 1
        case "neg":
            return -first
        case "mul" | "div":
            return first * last
        case "add":
            return first if first == last else 0
        case "sub":
            return first if first == -last else 0
        case "max":
            return max(signs)
        case "min":
            return min(signs)
        case "pow":
            return int(first == 1 or (isinstance(exponent, Number) and exponent.value % 2 == 0))
    return 0
