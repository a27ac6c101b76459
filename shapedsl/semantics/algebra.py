"""Sums, multiples, substitutions and derivatives of forms."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from shapedsl.model import formulas
from shapedsl.model.forms import Aggregate, Atom, Evaluation, Form, Nonlinear
from shapedsl.model.formula_calculus import differentiate
from shapedsl.model.formulas import ONE, ZERO, Argument, Column, Formula, Number, apply
from shapedsl.model.regions import Box, Groups, Windows

# A sum of up to this many formulas keeps the order in which it is written.
_SHORT_SUM = 12

# An interval.
Ends = tuple[Formula, Formula]


def single(atom: Atom) -> Form:
    return Form(((atom, ONE),))


def plain(formula: Formula) -> Form:
    return Form((), formula)


def signed_sum(signs: Sequence[str], forms: Sequence[Form]) -> Form:
    pairs = list(zip(signs, forms, strict=True))
    terms = (
        (atom, coefficient if sign == "+" else apply("neg", coefficient))
        for sign, form in pairs
        for atom, coefficient in form.terms
    )
    constants = [(sign, form.constant) for sign, form in pairs if form.constant != ZERO]
    if len(constants) > _SHORT_SUM:
        signed = (value if sign == "+" else apply("neg", value) for sign, value in constants)
        return _merged(terms, formulas.total(*signed))
    constant: Formula = ZERO
    for sign, value in constants:
        constant = apply("add" if sign == "+" else "sub", constant, value)
    return _merged(terms, constant)


def add(forms: Sequence[Form]) -> Form:
    return signed_sum("+" * len(forms), forms)


def subtract(first: Form, second: Form) -> Form:
    return signed_sum("+-", (first, second))


def negate(form: Form) -> Form:
    return signed_sum("-", (form,))


def scale(form: Form, factor: Formula) -> Form:
    terms = ((atom, apply("mul", factor, coefficient)) for atom, coefficient in form.terms)
    constant = ZERO if form.constant == ZERO else apply("mul", factor, form.constant)
    return Form(tuple(term for term in terms if term[1] != ZERO), constant)


def balanced(name: str, operands: Sequence[Formula]) -> Formula:
    """The `min` or `max` of several formulas, as a shallow tree."""
    if len(operands) == 1:
        return operands[0]
    half = len(operands) // 2
    return apply(name, balanced(name, operands[:half]), balanced(name, operands[half:]))


def hull(intervals: Iterable[Ends]) -> Ends:
    lows, highs = zip(*intervals, strict=True)
    return balanced("min", lows), balanced("max", highs)


def box(sides: Sequence[Ends]) -> Box:
    return Box(tuple(low for low, _ in sides), tuple(high for _, high in sides))


def open_atoms(form: Form) -> Iterator[Atom]:
    """The atoms outside aggregates, whose bodies have running points of their own."""
    for atom, _ in form.terms:
        yield atom
        if isinstance(atom, Nonlinear):
            for operand in atom.operands:
                yield from open_atoms(operand)


def open_evaluations(forms: Iterable[Form]) -> Iterator[Evaluation]:
    return (atom for form in forms for atom in open_atoms(form) if isinstance(atom, Evaluation))


def row_evaluations(forms: Iterable[Form], of_windows: bool = True) -> Iterator[Evaluation]:
    """Those whose points follow the row: in the open, in a group, or at a window's corners."""
    for atom in (atom for form in forms for atom in open_atoms(form)):
        match atom:
            case Evaluation():
                yield atom
            case Aggregate(_, Groups(), body):
                yield from row_evaluations([body], of_windows)
            case Aggregate(_, Windows() as windows, body) if of_windows:
                for own in row_evaluations([body]):
                    points = zip(*map(windows.at_corners, own.point), strict=True)
                    yield from (replace(own, point=point) for point in points)


def running_leaves(form: Form) -> Iterator[Argument | Column]:
    """What the form varies with. A leaf may come more than once."""
    for atom, coefficient in form.terms:
        yield from running(coefficient)
        if isinstance(atom, Evaluation):
            for coordinate in atom.point:
                yield from running(coordinate)
        elif isinstance(atom, Nonlinear):
            for operand in atom.operands:
                yield from running_leaves(operand)
        elif isinstance(atom, Aggregate) and isinstance(atom.domain, Groups):
            yield atom.domain.key
        elif isinstance(atom, Aggregate) and isinstance(windows := atom.domain, Windows):
            for end in (*windows.box.lower, *windows.box.upper):
                yield from running(end)
            yield from (leaf for leaf in running_leaves(atom.body) if leaf not in windows.axes)
    yield from running(form.constant)


def varies(form: Form) -> bool:
    return next(running_leaves(form), None) is not None


def substitute(form: Form, change: Callable[[Formula], Formula]) -> Form:
    """Put `change(leaf)` for each leaf outside aggregates."""
    terms: list[tuple[Atom, Formula]] = []
    for atom, coefficient in form.terms:
        if isinstance(atom, Evaluation):
            atom = replace(atom, point=tuple(formulas.substitute(c, change) for c in atom.point))
        elif isinstance(atom, Nonlinear):
            atom = replace(atom, operands=tuple(substitute(u, change) for u in atom.operands))
        terms.append((atom, formulas.substitute(coefficient, change)))
    return _merged(terms, formulas.substitute(form.constant, change))


def derivative(form: Form, argument: Argument | Column) -> Form | None:
    """By the product and chain rules. None at a kink, or through a nonlinear term or a window."""
    terms: list[tuple[Atom, Formula]] = []
    for atom, coefficient in form.terms:
        slope = differentiate(coefficient, argument)
        if slope is None:
            return None
        terms.append((atom, slope))
        if isinstance(atom, Nonlinear | Aggregate) and argument in running_leaves(single(atom)):
            return None
        if isinstance(atom, Evaluation):
            for axis, coordinate in enumerate(atom.point):
                rate = differentiate(coordinate, argument)
                if rate is None:
                    return None
                if rate != ZERO:
                    order = tuple(n + (j == axis) for j, n in enumerate(atom.order))
                    terms.append((replace(atom, order=order), apply("mul", coefficient, rate)))
    constant = differentiate(form.constant, argument)
    return None if constant is None else _merged(terms, constant)


def constant_value(form: Form) -> float | None:
    is_number = not form.terms and isinstance(form.constant, Number)
    return formulas.number(form.constant) if is_number else None


def running(formula: Formula) -> Iterator[Argument | Column]:
    return (leaf for leaf in formulas.leaves(formula) if isinstance(leaf, Argument | Column))


def _merged(terms: Iterable[tuple[Atom, Formula]], constant: Formula) -> Form:
    coefficients: dict[Atom, list[Formula]] = {}
    for atom, coefficient in terms:
        coefficients.setdefault(atom, []).append(coefficient)
    summed = ((atom, formulas.total(*parts)) for atom, parts in coefficients.items())
    return Form(tuple(term for term in summed if term[1] != ZERO), constant)
