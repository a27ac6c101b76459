"""`extrapolate`: each function's joints, and the constraints that reach over the whole line."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from typing import cast, get_args

from shapedsl import syntax
from shapedsl.diagnostics import Diagnostic, ModelError, Source, Span, did_you_mean
from shapedsl.model import tails
from shapedsl.model.checked import (
    CheckedModel,
    Constraint,
    Extrapolation,
    ExtrapolationKind,
    Function,
    Part,
)
from shapedsl.model.forms import Aggregate, Evaluation, Form
from shapedsl.model.formulas import Argument, Formula, Reduction, substitute, varies
from shapedsl.model.kernels import LinearSystem
from shapedsl.model.regions import Box, Domain, Region, Rows
from shapedsl.semantics import algebra, codes, regions
from shapedsl.semantics.boxes import BoxReader
from shapedsl.semantics.context import Context
from shapedsl.semantics.end_slopes import check_end_slopes
from shapedsl.semantics.kernels import check_smoothness
from shapedsl.semantics.report import error
from shapedsl.semantics.scope import Scope
from shapedsl.syntax import tree

_Ends = tuple[Formula, Formula]


def read_kind(node: tree.ExtrapolateStmt, first: tree.ExtrapolateStmt) -> ExtrapolationKind:
    if node is not first:
        message = f"the model has an `extrapolate` on line {first.span.line} already"
        raise error(codes.DECLARED_TWICE, message, node.span, "one serves every function")
    word, kinds = node.manner.name, get_args(ExtrapolationKind)
    if word not in kinds:
        advice = did_you_mean(word, kinds) or "write `constant` or `linear`"
        message = f"`{word}` is not a way to extrapolate"
        raise error(codes.BAD_EXTRAPOLATION, message, node.manner.span, advice)
    return cast(ExtrapolationKind, word)


def extrapolated(
    model: CheckedModel, kind: ExtrapolationKind, unplaced: Set[str], span: Span, context: Context
) -> CheckedModel:
    """`unplaced` names the hard constraints that were written with no `on`."""
    scope = context.scope
    rules = _rules(model, kind, unplaced, context)
    if not rules:
        message = "`extrapolate` continues functions of one argument, and the model uses none"
        raise error(codes.BAD_EXTRAPOLATION, message, span, "leave it out")
    for function in model.functions:
        if function.name in rules and kind == "linear":
            slope = Evaluation(function.members[0], (1,), (rules[function.name].lower,))
            scope.atom_spans.clear()
            check_smoothness([algebra.single(slope)], scope, span)
        elif len(function.arguments) > 1 and not isinstance(function.kernel, LinearSystem):
            message = (
                f"`{function.name}` has several arguments, so it is not continued, and its "
                "constraints hold on their regions only"
            )
            scope.warn(codes.NOT_EXTENDED, message, span, "widen a region with `on`")
    functions = tuple(replace(f, extrapolation=rules.get(f.name)) for f in model.functions)
    constraints = [
        _with_ends(over_the_line(c, functions, scope), rules) if c.name in unplaced else c
        for c in model.constraints
    ]
    check_end_slopes(constraints, kind)
    return replace(model, functions=functions, constraints=tuple(constraints))


def over_the_line(
    constraint: Constraint, functions: Sequence[Function], scope: Scope
) -> Constraint:
    """The constraint with each part that can be so extended, and a warning for any other."""
    extended, shortfall = _extended(constraint, functions)
    if shortfall:
        scope.report.add(shortfall)
    return extended


def shortfalls(
    extra: Source, constraints: Sequence[Constraint], functions: Sequence[Function]
) -> list[Diagnostic]:
    """Of the constraints read from `extra`, those that ask for the whole line and get only K."""
    written = (s for s in syntax.parse(extra).statements if isinstance(s, tree.ConstraintStmt))
    unplaced = {node.span for node in written if not (node.region or node.softening)}
    found = (_extended(c, functions)[1] for c in constraints if c.span in unplaced)
    return [*filter(None, found)]


def _extended(
    constraint: Constraint, functions: Sequence[Function]
) -> tuple[Constraint, Diagnostic | None]:
    rules = {function.name: function.extrapolation for function in functions}
    parts, shortfall = [], None
    advice = "say with `on` where it must hold; `on K` keeps it as it is"
    for part in constraint.parts:
        own = [*dict.fromkeys(filter(None, map(rules.get, _functions_moved(part))))]
        if own and not part.is_finite:
            apart = "its functions have different joints" if own[1:] else None
            if not (cause := tails.obstacle(part, own[0].kind) or apart):
                part = tails.between_joints(part, own[0])
            elif constraint.span and not shortfall:
                message = f"`{part.label}` applies on K only, not on the whole line: {cause}"
                shortfall = Diagnostic(codes.NOT_EXTENDED, message, constraint.span, advice)
        parts.append(part)
    return replace(constraint, parts=tuple(parts)), shortfall


def _with_ends(constraint: Constraint, rules: Mapping[str, Extrapolation]) -> Constraint:
    # An identity holds for the expansions themselves, and so for their tangents.
    lines = (part for part in constraint.parts if part.reach == "line" and part.relation == ">=")
    ends = (end for p in lines for end in tails.end_conditions(p, rules[_functions_moved(p)[0]]))
    needed = (end for end in dict.fromkeys(ends) if not _is_plainly_met(end))
    return replace(constraint, parts=(*constraint.parts, *needed))


def _is_plainly_met(part: Part) -> bool:
    value = algebra.constant_value(part.form)
    return value is not None and value >= 0


def _functions_moved(part: Part) -> list[str]:
    return [atom.member.function for atom in tails.moving(part.forms)]


def _rules(
    model: CheckedModel, kind: ExtrapolationKind, unplaced: Set[str], context: Context
) -> dict[str, Extrapolation]:
    """Functions that a constraint compares over the whole line share their joints."""
    spans: dict[str, list[_Ends]] = {f.name: [] for f in model.functions if len(f.arguments) == 1}
    for function in model.functions:
        if isinstance(function.kernel, LinearSystem):
            spans.pop(function.name, None)
        elif function.name in spans:
            boxes = [*filter(None, [function.extent]), *_declared_k(function, context)]
            spans[function.name] += [(box.lower[0], box.upper[0]) for box in boxes]
    for form, domain in _placed_forms(model):
        for atom, over in _evaluations(form, domain):
            if atom.member.function in spans:
                spans[atom.member.function] += _spans(atom.point[0], over)
    groups = {name: {name} for name in spans if spans[name]}
    for part in (part for c in model.constraints if c.name in unplaced for part in c.parts):
        if not part.is_finite and not tails.obstacle(part, kind):
            joined = {other for name in _functions_moved(part) for other in groups[name]}
            groups |= dict.fromkeys(joined, joined)
    rules = {}
    for name, group in groups.items():
        lows, highs = zip(*(ends for own in sorted(group) for ends in spans[own]), strict=True)
        lower = algebra.balanced("min", [*dict.fromkeys(lows)])
        rules[name] = Extrapolation(kind, lower, algebra.balanced("max", [*dict.fromkeys(highs)]))
    return rules


def _declared_k(function: Function, context: Context) -> Sequence[Box]:
    """The pieces of a `set K` of one axis, whether or not a constraint uses it."""

    def no_box(place: Span) -> Box:
        raise ModelError

    declared = context.scope.declarations.get("K")
    if not isinstance(declared, tree.SetDecl) or regions.is_rows(None, context.scope):
        return ()
    try:
        boxes = BoxReader(context, function.arguments, no_box).of(declared.name)
    except ModelError:
        return ()  # It is written for other functions, and has been checked with them.
    return [box for box in boxes if len(box.lower) == 1]


def _placed_forms(model: CheckedModel) -> Iterator[tuple[Form, Domain | None]]:
    for fit in model.fits:
        yield from ((output.prediction, Rows(fit.table)) for output in fit.outputs)
    yield from ((objective.form, None) for objective in model.objectives)
    for part in (part for constraint in model.constraints for part in constraint.parts):
        yield from ((form, part.domain) for form in part.forms)


def _evaluations(form: Form, domain: Domain | None) -> Iterator[tuple[Evaluation, Domain | None]]:
    for atom in algebra.open_atoms(form):
        if isinstance(atom, Evaluation):
            yield atom, domain
        elif isinstance(atom, Aggregate):
            yield from _evaluations(atom.body, atom.domain)


def _spans(point: Formula, domain: Domain | None) -> Iterator[_Ends]:
    """Intervals whose hull is that of the point's values."""
    if domain is None or not varies(point):
        yield point, point
    elif isinstance(domain, Rows):
        yield Reduction("min", domain.table, point), Reduction("max", domain.table, point)
    else:
        for box in domain.boxes:
            ends = _at(point, domain, box.lower), _at(point, domain, box.upper)
            yield ends
            if not isinstance(point, Argument):
                yield ends[1], ends[0]


def _at(point: Formula, region: Region, corner: Sequence[Formula]) -> Formula:
    values: dict[Formula, Formula] = dict(zip(region.axes, corner, strict=True))
    return substitute(point, lambda leaf: values.get(leaf, leaf))
