"""A model's statement: its objective, its finite conditions and its variables' bounds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from shapedsl.coverings.pieces import Piece, pieces_of
from shapedsl.coverings.sampling import at_points
from shapedsl.coverings.schemes import Bernstein
from shapedsl.functionals.cells import Cells
from shapedsl.functionals.matrices import SCALAR
from shapedsl.functionals.rows import Functionals, Term, diagonal
from shapedsl.functionals.sites import Points, leaders
from shapedsl.lowering.centring import centring
from shapedsl.lowering.coupling import reach
from shapedsl.lowering.expressions import AFFINE, CONCAVE, ExpressionLowerer
from shapedsl.lowering.objective import lone_norm, lower_objective
from shapedsl.lowering.scales import Scales
from shapedsl.lowering.statement import Identity, Origin, Requirement, Shortfall, Statement
from shapedsl.lowering.treatment import Plan
from shapedsl.model.checked import CheckedModel, Constraint, Part
from shapedsl.model.forms import Aggregate, Evaluation, Form, Member, Nonlinear, Norm
from shapedsl.model.formulas import ONE, Number, number
from shapedsl.model.regions import Region
from shapedsl.spaces.interface import Spaces, kinks

_ONCE = Points({}, 1)


def region_pieces(model: CheckedModel, only: Sequence[Constraint] = ()) -> list[Piece]:
    """The pieces that are more than a point: of every constraint, or of `only` some."""
    leader, chosen = leaders(model), only or model.constraints
    parts = ((c, part) for c in chosen for part in c.parts if not part.is_finite)
    splines = {member for f in model.functions if f.is_spline for member in f.members}
    pieces = (piece for c, part in parts for piece in pieces_of(c, part, leader) if piece.axes)
    return [replace(p, is_sided=True) if splines.intersection(p.members) else p for p in pieces]


def is_of_splines(part: Part, model: CheckedModel) -> bool:
    members = part.form.members()
    return bool(members) and all(model.function(member.function).is_spline for member in members)


def state(scales: Scales, spaces: Spaces, plan: Plan, is_sketch: bool = False) -> Statement:
    """A model as rows. A sketch has one loss for each output, even of groups, and no centring."""
    model, objective = scales.problem.model, lower_objective(scales, spaces, merge=not is_sketch)
    requirements, shortfalls = finite_conditions(scales, spaces, plan)
    limits: dict[Member, float] = {}
    identities = []
    for constraint in model.constraints:
        for part in (p for p in constraint.parts if plan.treatment(constraint, p) == "hard"):
            for member, limit in norm_limits(part):
                limits[member] = min(limit * reach(model, member), limits.get(member, np.inf))
            if part.relation != "==" or part.is_finite:
                continue
            if is_of_splines(part, model):
                requirements += _on_spans(constraint, part, model, spaces)
            else:
                identity = _identity(scales, spaces, part, Origin.of(constraint, part))
                if _spans_constants(spaces, identity):
                    requirements.append(_at_scattered_points(identity, spaces))
                else:
                    identities.append(identity)
    return Statement(
        tuple(objective.losses),
        objective.linear,
        {combination: ridge for combination, ridge in objective.ridges.items() if ridge > 0},
        (
            *objective.requirements,
            *_own_conditions(model, spaces),
            *requirements,
            *(() if is_sketch else centring(scales.problem, plan)),
        ),
        tuple(shortfalls),
        limits,
        dict(objective.norm_prices),
        objective.nonnegative,
        tuple(identities),
        frozenset(m for f in model.functions if f.coupling for m in f.members),
    )


def finite_conditions(
    scales: Scales,
    spaces: Spaces,
    plan: Plan,
    lowering: type[ExpressionLowerer] = ExpressionLowerer,
) -> tuple[list[Requirement], list[Shortfall]]:
    """The rows of the conditions that are kept hard, and of those that are softened."""
    problem = scales.problem
    requirements, shortfalls = list(_variable_bounds(problem.model)), []
    named: set[Aggregate] = set()
    for constraint in problem.model.constraints:
        for part in constraint.parts:
            treatment, origin = plan.once_placed(constraint, part), Origin.of(constraint, part)
            if treatment == "dropped":
                continue
            domain = part.domain
            if isinstance(domain, Region) and not domain.is_finite:
                requirements += _aggregates_of(
                    part, lowering(scales, spaces, origin), origin, named
                )
                # Lone points beside the boxes add nothing to an integral, but must hold if hard.
                lone = tuple(box for box in domain.boxes if box.is_point)
                is_identity = part.relation == "==" and not is_of_splines(part, problem.model)
                if not lone or treatment == "soft" or is_identity:
                    continue
                domain = replace(domain, boxes=lone)
            points, lowerer = Points.of(problem, domain), lowering(scales, spaces, origin)
            curvature = CONCAVE if part.relation == ">=" else AFFINE
            entries = [lowerer.lower(form, points, curvature) for form in part.forms]
            requirements += lowerer.requirements
            cone = scales.cone_of(entries, balanced=treatment != "soft")
            rows = cone.rows(entries)
            if treatment == "soft":
                weights = np.ones(points.count)
                for side in [rows, rows.scaled(-1)] if part.relation == "==" else [rows]:
                    shortfalls.append(Shortfall(constraint.name, side, weights, origin, cone))
                continue
            written = Requirement.inequality(cone, rows, origin, points=points)
            requirements.append(replace(written, cone="zero") if part.relation == "==" else written)
    return requirements, shortfalls


def _own_conditions(model: CheckedModel, spaces: Spaces) -> Iterator[Requirement]:
    for function in model.functions:
        for member in function.members:
            for label, rows in spaces[function.name].conditions(member):
                yield Requirement("zero", rows, Origin(label, function.span))


def _on_spans(
    constraint: Constraint, part: Part, model: CheckedModel, spaces: Spaces
) -> Iterator[Requirement]:
    """An equality of splines holds on a cell if it does at the points that settle a polynomial."""
    origin = Origin.of(constraint, part)
    # The odd pieces are the negatives of the even ones.
    for piece in pieces_of(constraint, part, leaders(model))[::2]:
        degrees, cells = piece.degrees(spaces), Cells.grid(piece.edges(kinks(spaces)))
        assert degrees is not None
        cells = cells[piece.cuts.meet(cells)] if piece.cuts else cells
        nodes = Bernstein(degrees).nodes(_whole_spans(piece, cells, spaces))
        rows = at_points(piece, np.vstack([*nodes]), sides=cells.middles.repeat(nodes.shape[1], 0))
        where = Points.along(piece.axes, np.vstack([*Bernstein(degrees).nodes(cells)]))
        yield replace(Requirement.inequality(SCALAR, rows, origin, points=where), cone="zero")


def _whole_spans(piece: Piece, cells: Cells, spaces: Spaces) -> Cells:
    """The spans around the cells. Points in a sliver of one would settle it only very roughly."""
    lower, upper = cells.lower.copy(), cells.upper.copy()
    unbounded = replace(piece, lower=piece.lower - np.inf, upper=piece.upper + np.inf)
    for j in range(len(piece.axes)):
        ends = [lower[:, j].min(initial=np.inf), upper[:, j].max(initial=-np.inf)]
        knots = unbounded.locate(j, kinks(spaces))
        lower[lower[:, j] == ends[0], j] = max(knots[knots <= ends[0]], default=ends[0])
        upper[upper[:, j] == ends[1], j] = min(knots[knots >= ends[1]], default=ends[1])
    return Cells(lower, upper)


def _identity(scales: Scales, spaces: Spaces, part: Part, origin: Origin) -> Identity:
    terms = part.form.terms
    combination = tuple((a.member, number(c)) for a, c in terms if isinstance(a, Evaluation))
    others = tuple((a, c) for a, c in terms if not isinstance(a, Evaluation))
    lowerer = ExpressionLowerer(scales, spaces, origin)
    return Identity(combination, lowerer.lower(Form(others, part.form.constant), _ONCE), origin)


def _spans_constants(spaces: Spaces, identity: Identity) -> bool:
    """A basis of finite rank may hold a constant or a slope, so coordinates do not decide."""
    return not identity.combination or spaces[identity.combination[0][0].function].is_finite_rank


def _at_scattered_points(identity: Identity, spaces: Spaces) -> Requirement:
    """Polynomials that agree at more points than they have terms, in general position, are one."""
    if not identity.combination:
        return Requirement("zero", identity.rest, identity.origin)
    space = spaces[identity.combination[0][0].function]
    count, order = 2 * space.size + 1, (0,) * len(space.origin)
    offsets = np.random.default_rng(0).uniform(-0.5, 0.5, (count, len(order)))
    points = space.origin + offsets * space.widths
    terms = (Term(m, order, points, diagonal(np.full(count, c))) for m, c in identity.combination)
    rows = Functionals(np.zeros(count), tuple(terms)) + identity.rest.mixed(np.ones((count, 1)))
    return Requirement("zero", rows, identity.origin)


def _aggregates_of(
    part: Part, lowerer: ExpressionLowerer, origin: Origin, named: set[Aggregate]
) -> Iterator[Requirement]:
    """A cover reads a mean or an integral as one unknown, which these rows define."""
    for atom, _ in (term for form in part.forms for term in form.terms):
        if isinstance(atom, Aggregate) and atom not in named:
            named.add(atom)
            rows = Functionals.of(atom) - lowerer.lower(Form(((atom, ONE),)), _ONCE)
            yield Requirement("zero", rows, Origin(origin.label, origin.span))
    yield from lowerer.requirements


def _variable_bounds(model: CheckedModel) -> Iterator[Requirement]:
    for bounded in model.variables:
        name, value = str(bounded.variable), Functionals.of(bounded.variable)
        for sign, relation, bound in ((1, ">=", bounded.lower), (-1, "<=", bounded.upper)):
            if bound is not None:
                origin = Origin(f"{name} {relation} {number(bound):g}", bounded.span, name)
                rows = (value + -number(bound)).scaled(sign)
                yield Requirement.inequality(SCALAR, rows, origin, points=_ONCE)


def norm_limits(part: Part) -> Iterator[tuple[Member, float]]:
    """The limits in `norm(f) <= R` and `norm(f)^2 <= R`, and in sums of such terms."""
    if part.relation != ">=":
        return
    found: list[tuple[Norm, float, float]] = []
    for atom, coefficient in part.form.terms:
        if not isinstance(coefficient, Number) or coefficient.value >= 0:
            return
        if isinstance(atom, Norm):
            found.append((atom, -coefficient.value, 1.0))
        elif isinstance(atom, Nonlinear) and atom.exponent and (n := lone_norm(atom.operands[0])):
            factor = atom.operands[0].terms[0][1]
            if not isinstance(factor, Number):
                return
            found.append(
                (n, -coefficient.value * abs(factor.value) ** atom.exponent, atom.exponent)
            )
        else:
            return
    if isinstance(part.form.constant, Number) and part.form.constant.value >= 0:
        for norm, weight, exponent in found:
            limit = (part.form.constant.value / weight) ** (1 / exponent)
            yield from ((member, limit) for member in norm.members)
