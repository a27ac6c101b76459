"""The objective as losses, ridges and one linear row."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from shapedsl.functionals.arrays import distinct_rows
from shapedsl.functionals.loss_rows import loss_rows
from shapedsl.functionals.rows import Combination, Functionals
from shapedsl.functionals.sites import Points
from shapedsl.lowering.coupling import norm_parts, reach
from shapedsl.lowering.expressions import CONVEX, ExpressionLowerer
from shapedsl.lowering.large_tables import binned_loss, streamed_parts
from shapedsl.lowering.scales import Scales
from shapedsl.lowering.statement import LossTerm, Origin, Requirement
from shapedsl.model.checked import FitStatement, Output
from shapedsl.model.forms import Aggregate, Atom, Evaluation, Form, Member, Nonlinear, Norm
from shapedsl.model.formulas import ZERO, Array, Column, Number, number, substitute
from shapedsl.model.levels import labelled_columns, only_level
from shapedsl.model.losses import SQUARED
from shapedsl.model.regions import Rows
from shapedsl.program.cone_program import Indices
from shapedsl.semantics.algebra import running_leaves
from shapedsl.spaces.interface import Spaces


@dataclass
class LoweredObjective:
    """The pieces of a `Statement` that come from fits, `minimize` and `maximize`."""

    losses: list[LossTerm] = field(default_factory=list)
    linear: Functionals = field(default_factory=lambda: Functionals(np.zeros(1)))
    ridges: dict[Combination, float] = field(default_factory=lambda: defaultdict(float))
    requirements: list[Requirement] = field(default_factory=list)
    norm_prices: dict[Member, float] = field(default_factory=lambda: defaultdict(float))
    nonnegative: bool = True


class _Sorter:
    """`distinct_rows` that knows its last two tables again: a fit's outputs often share them."""

    def __init__(self) -> None:
        self._known: deque[tuple[Array, tuple[Indices, Indices]]] = deque(maxlen=2)

    def distinct(self, table: Array) -> tuple[Indices, Indices]:
        for known, found in self._known:
            if np.array_equal(known, table):
                return found
        self._known.append((table, found := distinct_rows(table)))
        return found


def lower_objective(scales: Scales, spaces: Spaces, merge: bool = True) -> LoweredObjective:
    """The fits' losses come first. Without `merge`, each output is one, with a target per row."""
    model, result = scales.problem.model, LoweredObjective()
    for written in model.fits:
        sorter, (fit, rows) = (
            _Sorter(),
            loss_rows(written, Points.of(scales.problem, Rows(written.table))),
        )
        for output in fit.outputs:
            lowerer = ExpressionLowerer(scales, spaces, Origin(output.label, fit.span))
            result.losses += _losses(lowerer, spaces, rows, fit, output, merge, sorter)
            result.requirements += lowerer.requirements
        result.nonnegative &= fit.support is None
        for combination in norm_parts(model, fit.members):
            result.ridges[combination] += number(fit.ridge or ZERO)
    for objective in model.objectives:
        origin = Origin("objective", objective.span)
        lowerer = ExpressionLowerer(scales, spaces, origin)
        _add(result, lowerer, origin, objective.form, Points({}, 1), np.ones(1))
        result.requirements += lowerer.requirements
    return result


def _losses(
    lowerer: ExpressionLowerer,
    spaces: Spaces,
    rows: Points,
    fit: FitStatement,
    output: Output,
    merge: bool,
    sorter: _Sorter,
) -> Iterator[LossTerm]:
    problem = lowerer.problem
    if not merge:
        yield _loss(lowerer, rows, fit, output, merge, sorter)
    elif binned := binned_loss(problem, spaces, fit, output):
        yield binned
    elif problem.stream(fit.table):
        sample = _loss(lowerer, rows, fit, output, merge, sorter)
        yield replace(sample, parts=partial(streamed_parts, lowerer, fit, output))
    else:
        for own, points, share in groups_of(output, rows):
            loss = _loss(lowerer, points, fit, own, merge, sorter)
            yield replace(loss, weights=share * loss.weights)


def _loss(
    lowerer: ExpressionLowerer,
    rows: Points,
    fit: FitStatement,
    out: Output,
    merge: bool,
    sorter: _Sorter,
) -> LossTerm:
    """Rows with the same inputs share a value, and rows that are the same share a weight."""
    read = [*dict.fromkeys(running_leaves(Form(out.prediction.terms)))]
    first, kinds = sorter.distinct(np.reshape([rows.values[c] for c in read], (-1, rows.count)).T)
    inputs = Points({c: rows.values[c][first] for c in read}, len(first), table=rows.table)
    values = lowerer.lower(Form(out.prediction.terms), inputs)

    targets, offsets = rows.evaluate(out.response), rows.evaluate(out.prediction.constant)
    has_offsets = not out.loss.kind.of_residual and out.prediction.constant != ZERO
    targets = targets if has_offsets else targets - offsets
    apart = [kinds, targets, offsets] if has_offsets else [kinds, targets]
    identities = np.column_stack(apart) if merge else np.arange(rows.count)[:, None]
    kept, same = sorter.distinct(identities.astype(float))
    weights = np.bincount(same, rows.evaluate(out.weight)).astype(float)
    kept, weights = kept[weights > 0], weights[weights > 0] / weights.sum()
    weights, function = out.loss.kind.factor * weights, out.loss.function
    origin, shifts = Origin(out.label, fit.span), offsets[kept] if has_offsets else None
    return LossTerm(function, values, kinds[kept], targets[kept], weights, origin, shifts)


def _add(
    result: LoweredObjective,
    lowerer: ExpressionLowerer,
    origin: Origin,
    form: Form,
    points: Points,
    weights: Array,
) -> None:
    """Add Σ weights · form. Sums of squares stay quadratic, which solves far more accurately."""
    constant = float(weights @ points.evaluate(form.constant))
    result.linear += constant
    result.nonnegative &= constant >= 0
    for atom, coefficient in form.terms:
        shares = weights * points.evaluate(coefficient)
        positive = bool(np.all(shares >= 0))
        base = atom.operands[0] if isinstance(atom, Nonlinear) and atom.exponent == 2 else None
        if isinstance(atom, Aggregate) and atom.kind not in ("min", "max") and not atom.is_per_row:
            inner, inner_weights = lowerer.weighted_points(atom)
            _add(result, lowerer, origin, atom.body, inner, inner_weights * shares.sum())
        elif positive and base and base.is_affine:
            rows, index = lowerer.lower(Form(base.terms), points), np.arange(points.count)
            targets = -points.evaluate(base.constant)
            result.losses.append(LossTerm(SQUARED, rows, index, targets, shares, origin))
        elif positive and base and (norm := lone_norm(base)):
            ridge = float(shares @ points.evaluate(base.terms[0][1]) ** 2)
            for combination in norm_parts(lowerer.model, norm.members):
                result.ridges[combination] += ridge
        else:
            alone = Form(((atom, coefficient),))
            signs = np.sign(weights.sum()) or 1
            rows = lowerer.lower(alone, points, int(signs) * CONVEX)
            result.linear += rows.mixed(weights[None])
            result.nonnegative &= positive and _is_nonnegative(atom)
            for member in atom.members if isinstance(atom, Norm) else ():
                result.norm_prices[member] += float(shares.sum()) / reach(lowerer.model, member)


def lone_norm(form: Form) -> Norm | None:
    """The norm, where the form is a multiple of one."""
    atom = form.terms[0][0] if len(form.terms) == 1 else None
    return atom if isinstance(atom, Norm) and form.constant == ZERO else None


def _is_nonnegative(atom: Atom) -> bool:
    return isinstance(atom, Norm) or (
        isinstance(atom, Nonlinear) and atom.name in ("abs", "exp", "power")
    )


def groups_of(output: Output, rows: Points) -> list[tuple[Output, Points, float]]:
    """Each group's output, rows and share of the weight. No row then reads another's curve."""
    curves = (factor for atom, factor in output.prediction.terms if isinstance(atom, Evaluation))
    column = next((column for factor in curves for column in labelled_columns(factor)), None)
    if column is None:
        return [(output, rows, 1.0)]
    weights, labels, terms = (
        rows.evaluate(output.weight),
        rows.values[column],
        output.prediction.terms,
    )
    readers: dict[float | None, list[int]] = defaultdict(list)
    for i, (_, factor) in enumerate(terms):
        readers[only_level(factor, column)].append(i)
    total, found = weights.sum(), []
    for place in np.unique(labels).tolist():
        chosen = rows.by_level.rows(column, place)
        if share := float(weights[chosen].sum() / total):
            read = tuple(terms[i] for i in sorted(readers[place] + readers[None]))
            form = _at_level(replace(output.prediction, terms=read), column, place)
            found.append((replace(output, prediction=form), rows.subset(chosen), share))
    return found


def _at_level(form: Form, column: Column, place: float) -> Form:
    terms = (
        (atom, substitute(factor, lambda leaf: Number(place) if leaf == column else leaf))
        for atom, factor in form.terms
    )
    return replace(form, terms=tuple(term for term in terms if term[1] != ZERO))
