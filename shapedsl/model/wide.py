"""What a model's wide functions read, and which of its columns may have gaps."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from shapedsl.model.checked import CheckedModel, FitStatement
from shapedsl.model.forms import Evaluation, Member
from shapedsl.model.formulas import OF_ENDS, OF_GAPS, Column, Formula, Number, Operation, number
from shapedsl.model.kernels import MOST_SPLINE_ARGUMENTS, Wide

# As a label argument: a level that no fitted row had; and, in a constraint, each level in turn.
UNSEEN, ANY_LEVEL = -1, Number(-2.0)
MOST_LEVELS = 50_000


def wide_names(model: CheckedModel) -> set[str]:
    return {function.name for function in model.functions if function.is_wide}


def label_inputs(model: CheckedModel) -> list[Column]:
    """The columns of labels that wide functions read."""
    points = (x for fit in model.fits for x in _wide_inputs(model, fit))
    return [*dict.fromkeys(x for x in points if isinstance(x, Column) and x.levels)]


def label_of(model: CheckedModel, member: Member, axis: int) -> Column:
    """The column of labels that a wide function has for one argument."""
    atoms = (atom for output in model.outputs for atom, _ in output.prediction.terms)
    point = next(a.point for a in atoms if isinstance(a, Evaluation) and a.member == member)
    column = point[axis]
    assert isinstance(column, Column)
    return column


def range_of(model: CheckedModel, member: Member, axis: int) -> tuple[float, float]:
    """The range that the data give one argument, in a model that is bound to them."""
    extent = model.function(member.function).extent
    assert extent is not None
    return number(extent.lower[axis]), number(extent.upper[axis])


def takes_gaps(ends: tuple[float, float], ranges: Sequence[tuple[float, float]]) -> bool:
    """Whether a region has the rows that lack an argument: if it leaves none of its range out."""
    low, high = max(own[0] for own in ranges), min(own[1] for own in ranges)
    rounding = 1e-12 * max(abs(low), abs(high))
    return not (ends[0] > low + rounding or ends[1] < high - rounding)


def shrunk_columns(model: CheckedModel) -> set[Column]:
    """The labels that nothing but wide functions reads, which may therefore hold unseen levels."""
    others = (x for fit in model.all_fits for x in _other_formulas(model, fit))
    return {*label_inputs(model)}.difference(*(_needed(x, True) for x in others))


def gapped_columns(model: CheckedModel) -> set[Column]:
    """The columns in which a missing value does not cost a row."""
    kept, needed = set[Column](), set[Column]()
    for fit in model.all_fits:
        others = [*_other_formulas(model, fit)]
        if fit.keeps_missing:
            kept = kept.union(*(_needed(x, True) for x in (*_wide_inputs(model, fit), *others)))
        else:
            others += _wide_inputs(model, fit)
        kept = kept.union(*(_needed(end) for output in fit.outputs for end in output.ends))
        needed = needed.union(*map(_needed, others))
    names = {(column.table, column.name) for column in needed}
    return {column for column in kept if (column.table, column.name) not in names}


def may_narrow(model: CheckedModel) -> bool:
    """Whether the wide functions are so only by their number of arguments, and so take kernels."""
    return all(
        len(kernel.axes) > MOST_SPLINE_ARGUMENTS and not any(kernel.levels) and not kernel.is_asked
        for function in model.functions
        if isinstance(kernel := function.kernel, Wide)
    )


def narrowed(model: CheckedModel) -> CheckedModel:
    """With each wide function left to have a Gaussian kernel chosen for it."""
    functions = tuple(replace(f, kernel=None) if f.is_wide else f for f in model.functions)
    return replace(model, functions=functions)


def _wide_inputs(model: CheckedModel, fit: FitStatement) -> Iterator[Formula]:
    names = wide_names(model)
    for atom, _ in (term for output in fit.outputs for term in output.prediction.terms):
        if isinstance(atom, Evaluation) and atom.member.function in names:
            yield from atom.point


def _other_formulas(model: CheckedModel, fit: FitStatement) -> Iterator[Formula]:
    names = wide_names(model)
    yield from (fit.follow_up.entry, fit.follow_up.time) if fit.follow_up else ()
    for output in fit.outputs:
        yield from (output.response, output.weight, output.prediction.constant)
        for atom, coefficient in output.prediction.terms:
            yield coefficient
            if isinstance(atom, Evaluation) and atom.member.function not in names:
                yield from atom.point


def _needed(formula: Formula, even_if_guarded: bool = False) -> set[Column]:
    """The columns whose gaps leave a formula with no value."""
    if not isinstance(formula, Operation):
        return {formula} if isinstance(formula, Column) else set()
    if formula.name in (*OF_GAPS, *OF_ENDS) and not even_if_guarded:
        return set()
    return set[Column]().union(*(_needed(own, even_if_guarded) for own in formula.operands))
