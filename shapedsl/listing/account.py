"""The account of a program, by the statements that it came from.

The fields of its records are the keys of its JSON.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from msgspec import Struct, structs

from shapedsl.diagnostics import Span
from shapedsl.functionals.rows import Combination, Functionals, Magnitude, NormOf, SizeOf
from shapedsl.listing.export import Snapshot
from shapedsl.listing.operators import OperatorKernel, OperatorKernels
from shapedsl.lowering.centring import centring
from shapedsl.lowering.treatment import Softening
from shapedsl.model.checked import CheckedModel, Constraint, Function, LossClause, VariableRange
from shapedsl.model.dates import Calendar
from shapedsl.model.forms import Variable
from shapedsl.model.formulas import number
from shapedsl.model.kernels import LinearSystem, Spline
from shapedsl.model.printing import formula_text, kernel_text, name_text, number_text, spline_brief
from shapedsl.program.cone_program import Block
from shapedsl.program.standard_form import StandardForm
from shapedsl.refine.cover import Cover

_KINDS = {
    "zero": "equality",
    "nonneg": "inequality",
    "soc": "second-order",
    "exp": "exponential",
    "power": "power",
    "psd": "semidefinite",
}


class Written(Struct, frozen=True):
    """A statement in the model's text. One that was implied has no place."""

    file: str | None
    line: int | None
    text: str


class Cones(Struct, frozen=True):
    """So many cones of one kind, each of `size` rows."""

    kind: str
    size: int
    count: int


class FunctionRecord(Struct, frozen=True):
    """A function. Each member has `basis_size` + `trend_size` unknowns.

    A trajectory's members, its states and controls, share theirs. It alone has a `squared_norm`.
    Only a spline has a `brief`, which stands for its long `kernel` in the text.
    """

    name: str
    source: Written
    arguments: list[str]
    members: list[str]
    kernel: str
    trend: str
    basis_size: int
    trend_size: int
    chosen: list[str]
    squared_norm: str | None
    brief: str | None


class VariableRecord(Struct, frozen=True):
    """A variable and its range."""

    name: str
    source: Written
    lower: float | None
    upper: float | None
    integer: bool


class LossRecord(Struct, frozen=True):
    """The loss of one output of a fit."""

    label: str
    loss: str
    rows: int


class TermRecord(Struct, frozen=True):
    """A `fit`, `minimize` or `maximize` statement."""

    source: Written
    losses: list[LossRecord]


class ObjectiveRecord(Struct, frozen=True):
    """The objective, with the program's optimum as `value`. `ridges` multiply squared norms."""

    sense: str
    value: float | None
    terms: list[TermRecord]
    ridges: dict[str, float]
    cones: list[Cones]


class Margin(Struct, frozen=True):
    """Each cell's largest η, and what it multiplies."""

    multiplies: str
    eta: list[float]


class CoverRecord(Struct, frozen=True):
    """One box of a part's region. A sampled one has `points` in place of cells.

    `rows` counts its inequalities, scalar or matrix. The program has `rows_given` of them.
    """

    axes: list[str]
    calendars: list[Calendar]
    scheme: str
    rows: int
    rows_given: int
    cells: int
    lower: list[list[float]]
    upper: list[list[float]]
    margins: list[Margin]
    points: list[list[float]]


class PartRecord(Struct, frozen=True):
    """One part of a constraint, and how it is imposed."""

    label: str
    treatment: str
    operator_kernels: list[str]
    covers: list[CoverRecord]


class ImpliedEquality(Struct, frozen=True):
    """An equality that follows from constraints that touch."""

    label: str
    rows: int
    points: list[list[float]]
    calendars: list[Calendar]


class ConstraintRecord(Struct, frozen=True):
    """A constraint, and what it adds to the program."""

    name: str
    source: Written
    multiplier: float | None
    threshold: float | None
    parts: list[PartRecord]
    implied_equalities: list[ImpliedEquality]
    cones: list[Cones]


class Totals(Struct, frozen=True):
    """The size of the program, as posed and as exported."""

    unknowns: int
    integers: int
    cells: int
    cones: list[Cones]
    exported_unknowns: int | None = None
    exported_rows: int | None = None
    exported_squares: int | None = None


class Account(Struct, frozen=True):
    """All that is said of a program."""

    model: str
    status: str
    method: str
    functions: list[FunctionRecord]
    variables: list[VariableRecord]
    objective: ObjectiveRecord
    operator_kernels: list[OperatorKernel]
    constraints: list[ConstraintRecord]
    centring: list[str]
    totals: Totals


def account_of(
    snapshot: Snapshot, form: StandardForm | None, settings: Mapping[str, object]
) -> Account:
    """`settings` are the hyperparameters, as a solve reports them."""
    model, assembled = snapshot.workspace.problem.model, snapshot.subproblem.assembled
    kernels = OperatorKernels(model, assembled.spaces)
    constraints = [_constraint(snapshot, c, kernels) for c in model.constraints]
    program = assembled.program
    totals = Totals(
        unknowns=program.size,
        integers=len(program.integers),
        cells=sum(cover.cells for c in constraints for part in c.parts for cover in part.covers),
        cones=_cones(program.blocks),
    )
    if form:
        totals = structs.replace(
            totals,
            exported_unknowns=form.size,
            exported_rows=sum(len(block.offset) for block in form.blocks),
            exported_squares=form.squares.shape[0],
        )
    return Account(
        model.source.name,
        snapshot.answer.status,
        snapshot.workspace.options.method,
        [_function(snapshot, f, settings.get(f.name, {})) for f in model.functions],
        [*map(_variable, model.variables)],
        _objective(snapshot),
        kernels.found,
        constraints,
        _centring(snapshot),
        totals,
    )


def _written(span: Span | None, text: str | None = None) -> Written:
    """`text` stands in for the span's own."""
    if span is None:
        return Written(None, None, text or "")
    return Written(span.source.name, span.line, " ".join((text or span.text).split()))


def _function(snapshot: Snapshot, function: Function, settings: object) -> FunctionRecord:
    assert isinstance(settings, Mapping)
    space = snapshot.subproblem.assembled.spaces[function.name]
    arguments, members, norm = function.arguments, [*map(str, function.members)], None
    if isinstance(system := space.kernel, LinearSystem):
        states = system.states[:-1] if system.drift else system.states
        arguments, members, norm = arguments[:1], [*states, *system.controls], _squared_norm(system)
    return FunctionRecord(
        function.name,
        _written(function.span),
        list(arguments),
        members,
        kernel_text(space.kernel, function.arguments),
        space.trend,
        space.rank,
        space.trend_size,
        list(settings.get("chosen", ())),
        norm,
        spline_brief(space.kernel) if isinstance(space.kernel, Spline) else None,
    )


def _centring(snapshot: Snapshot) -> list[str]:
    rows = centring(snapshot.workspace.problem, snapshot.workspace.plan)
    return [row.origin.label.removeprefix("centring: ") for row in rows]


def _variable(bounded: VariableRange) -> VariableRecord:
    lower, upper = (None if end is None else number(end) for end in (bounded.lower, bounded.upper))
    return VariableRecord(
        str(bounded.variable), _written(bounded.span), lower, upper, bounded.integer
    )


def _objective(snapshot: Snapshot) -> ObjectiveRecord:
    problem, answer = snapshot.workspace.problem, snapshot.answer
    model, terms = problem.model, []
    for fit in model.fits:
        rows = problem.row_count(fit.table)
        losses = [LossRecord(output.label, _loss_text(output.loss), rows) for output in fit.outputs]
        terms.append(TermRecord(_written(fit.span, model.implied_fit), losses))
    terms += [TermRecord(_written(objective.span), []) for objective in model.objectives]
    statement = snapshot.subproblem.assembled.statement
    sign = -1 if model.maximizes else 1
    return ObjectiveRecord(
        "maximize" if model.maximizes else "minimize",
        sign * (answer.objective + statement.set_aside) if answer.status == "optimal" else None,
        terms,
        {_combination_text(h): float(ridge) for h, ridge in statement.ridges.items()},
        _cones_of(snapshot, ""),
    )


def _loss_text(loss: LossClause) -> str:
    return loss.name + ("" if loss.parameter is None else f"({formula_text(loss.parameter)})")


def _constraint(
    snapshot: Snapshot, constraint: Constraint, kernels: OperatorKernels
) -> ConstraintRecord:
    plan, parts = snapshot.workspace.plan, []
    for part in constraint.parts:
        treatment = plan.treatment(constraint, part)
        if treatment == "dropped" or (treatment == "soft" and plan.is_free(constraint.name)):
            parts.append(PartRecord(part.label, "dropped", [], []))
            continue
        covers = [cover for cover in snapshot.subproblem.rows if cover.piece.part is part]
        names = kernels.of(part, [cover.piece for cover in covers])
        parts.append(
            PartRecord(part.label, treatment, names, [_cover(snapshot, c) for c in covers])
        )
    softening = plan.softenings.get(constraint.name, Softening())
    return ConstraintRecord(
        constraint.name,
        _written(constraint.span, constraint.text),
        softening.multiplier,
        softening.threshold,
        parts,
        list(_implied_equalities(snapshot, constraint)),
        _cones_of(snapshot, constraint.name),
    )


def _cover(snapshot: Snapshot, cover: Cover) -> CoverRecord:
    subproblem, axes = snapshot.subproblem, [axis.name for axis in cover.piece.axes]
    dated = snapshot.workspace.problem.model.calendars.of_axes(cover.piece.forms)
    named = axes, [dated.get(name, "none") for name in axes]
    given = sum(len(r.rows) // r.width for r in subproblem.rows[cover])
    if cover not in subproblem.sets:
        points = subproblem.places[cover].tolist()
        return CoverRecord(*named, "sampled points", given, given, 0, [], [], [], points)
    model, tightening = snapshot.workspace.problem.model, subproblem.sets[cover].tightening
    margins = [Margin(_factor(model, key), eta.tolist()) for key, eta in tightening.margins.items()]
    lower, upper = tightening.cells.lower.tolist(), tightening.cells.upper.tolist()
    scheme = str(cover.scheme)
    return CoverRecord(
        *named, scheme, len(tightening), given, len(lower), lower, upper, margins, []
    )


def _factor(model: CheckedModel, magnitude: Magnitude | None) -> str:
    if magnitude is None:
        return "1"
    if isinstance(magnitude, SizeOf):
        scalar = magnitude.scalar
        return f"|{scalar}|" if isinstance(scalar, Variable) else f"|{scalar.kind}(…)|"
    combined = _combination_text(magnitude.combination)
    if isinstance(magnitude, NormOf):
        return f"‖{combined}‖"
    if magnitude.index == 0:
        return f"|trend constant of {combined}|"
    arguments = model.function(magnitude.combination[0][0].function).arguments
    return f"|trend rise of {combined} in {arguments[magnitude.index - 1]}|"


def _combination_text(combination: Combination) -> str:
    terms = (
        f"{'−' if weight < 0 else '+'} {'' if abs(weight) == 1 else f'{abs(weight):g} '}{member}"
        for member, weight in sorted(combination, key=lambda term: term[1] < 0)
    )
    return " ".join(terms).removeprefix("+ ")


def _implied_equalities(snapshot: Snapshot, constraint: Constraint) -> Iterator[ImpliedEquality]:
    """Those that touching adds under labels of their own, and the inequalities that it pins."""
    relations = {part.label: part.relation for part in constraint.parts}
    for requirement in snapshot.subproblem.assembled.requirements:
        origin, rows = requirement.origin, requirement.rows
        if requirement.cone != "zero" or origin.constraint != constraint.name:
            continue
        if origin.label not in relations:
            label = origin.label
        elif requirement.promised and relations[origin.label] == ">=":
            label = f"{origin.label}, where it has no room"
        else:
            continue
        yield ImpliedEquality(label, len(rows), *_points(snapshot, rows))


def _points(snapshot: Snapshot, rows: Functionals) -> tuple[list[list[float]], list[Calendar]]:
    if not rows.terms:
        return [], []
    term = rows.terms[0]
    kernel = snapshot.subproblem.assembled.spaces[term.member.function].kernel
    points = term.points[:, :1] if isinstance(kernel, LinearSystem) else term.points
    known = snapshot.workspace.problem.model.calendars
    calendars = [known.of_argument(term.member.function, j) for j in range(points.shape[1])]
    return np.unique(points, axis=0).tolist(), calendars


def _cones_of(snapshot: Snapshot, constraint: str) -> list[Cones]:
    assembled = snapshot.subproblem.assembled
    traced = zip(assembled.program.blocks, assembled.origins, strict=True)
    return _cones(block for block, origin in traced if origin.constraint == constraint)


def _cones(blocks: Iterable[Block]) -> list[Cones]:
    counts: Counter[tuple[str, int]] = Counter()
    for block in blocks:
        counts[block.cone, block.width] += len(block.offset) // block.width
    ordered = sorted(+counts, key=lambda key: (list(_KINDS).index(key[0]), key[1]))
    return [Cones(_KINDS[cone], size, counts[cone, size]) for cone, size in ordered]


def _squared_norm(system: LinearSystem) -> str:
    """The norm that a trajectory's margins multiply, in the user's names."""
    _, _, feedback, start_spreads, control_spreads = system.matrices()
    start = number_text(number(system.start))
    states = [*map(name_text, system.states)]
    starts = [f"{state}({start})" for state in states]
    if system.drift:
        states[-1] = starts[-1] = "1"
    terms = [*map(_square, starts, start_spreads)]
    for control, row, spread in zip(system.controls, feedback, control_spreads, strict=True):
        fed = "".join(
            f" {'-' if gain < 0 else '+'} {abs(gain):.6g} * {state}".removesuffix(" * 1")
            for gain, state in zip(row, states, strict=True)
            if gain
        )
        total = f"({name_text(control)}{fed})" if fed else name_text(control)
        terms.append(f"integral({_square(total, spread)})")
    return " + ".join(terms)


def _square(text: str, spread: float) -> str:
    return f"{text}^2" if f"{spread:.6g}" == "1" else f"({text} / {spread:.6g})^2"
