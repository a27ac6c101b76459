"""A cheap likeness of a model: binned rows, and its hard constraints at a few points.

It is stated without a basis, so that one surrogate serves every candidate space. It only guides the
choice, and no guarantee rests on it.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from shapedsl.binding.traversal import tables_parted
from shapedsl.functionals.meshes import mesh
from shapedsl.functionals.rows import Functionals
from shapedsl.functionals.sites import Points
from shapedsl.lowering.conditions import is_of_splines, state
from shapedsl.lowering.coupling import norm_parts
from shapedsl.lowering.expressions import ExpressionLowerer
from shapedsl.lowering.scales import Scales, natural_scales
from shapedsl.lowering.statement import Origin, Statement
from shapedsl.lowering.treatment import Plan
from shapedsl.model.checked import Function, Part
from shapedsl.model.forms import Evaluation, Variable
from shapedsl.model.formulas import Array
from shapedsl.model.options import Options
from shapedsl.model.problem import Problem, with_rows
from shapedsl.model.regions import Region, Rows
from shapedsl.program.cone_program import triangle
from shapedsl.selection.binning import drawn
from shapedsl.selection.observations import Observed, observe
from shapedsl.selection.settings import Settings, with_settings
from shapedsl.spaces.catalogue import first_spaces, specs
from shapedsl.spaces.interface import Spaces

_FEW_ROWS = 200
_POINTS_PER_PART, _FEWEST_POINTS, _POINTS_PER_FUNCTION = 48, 8, 200
# Sets the spacing of quadrature nodes, which must suit the shortest bandwidths tried.
_SHARE, _WIDE_SHARE = 1 / 16, 1 / 2


@dataclass(frozen=True, eq=False)
class Surrogate:
    """The `observed` losses add up to `mass` times the objective's.

    Every row of `limits` is to be nonnegative. `ridges`, `norms` and `prices` are each function's
    written ridge, largest norm and cost of a unit of norm. `inputs` are the points at which fits
    read it, and `spaces` are those of the first `settings`.
    `is_modest` asks for narrow priors.
    """

    observed: list[Observed]
    limits: list[Functionals]
    mass: float
    ridges: Mapping[str, float]
    norms: Mapping[str, float]
    prices: Mapping[str, float]
    inputs: Mapping[str, Array]
    scales: Scales
    spaces: Spaces
    settings: Settings
    is_modest: bool = False

    def precision(self, ridge: float) -> float:
        """A ridge as the curvature that it adds."""
        return 2 * ridge * self.mass

    def ridge(self, precision: float) -> float:
        return precision / self.precision(1.0)


def surrogate_of(problem: Problem) -> Surrogate:
    written = specs(problem.model)
    first = {o.name: o.default(problem, _SHARE if o.arity == 1 else _WIDE_SHARE) for o in written}
    few = with_settings(few_rows(problem), first)
    spaces = dict(first_spaces(few, 0.9))
    if any(spec.is_complete for spec in written):
        full = first_spaces(few, 1e-10, fineness=2)
        spaces |= {o.name: full[o.name] for o in written if o.is_complete}
    scales = natural_scales(few, spaces)
    statement = state(scales, spaces, Plan.of(few.model, Options()), is_sketch=True)
    lowerer = ExpressionLowerer(scales, spaces, Origin("surrogate"))
    observed, mass = observe(problem, lowerer, [*statement.losses])
    observed = [o.with_spread(float(np.mean(scales.of_rows(o.values))) or 1.0) for o in observed]
    inputs = {f.name: _inputs(f, observed) for f in few.model.functions}
    limits = [*_finite_limits(statement), *_region_limits(few, lowerer, inputs)]
    ridges = {f.name: _written_ridge(few, f, statement) for f in few.model.functions}
    norms = {member.function: limit for member, limit in statement.norm_limits.items()}
    prices = {member.function: price for member, price in statement.norm_prices.items()}
    return Surrogate(observed, limits, mass, ridges, norms, prices, inputs, scales, spaces, first)


def few_rows(problem: Problem) -> Problem:
    """Rows from across each table: those at each column's ends, and a sample."""
    kept, chosen = {}, tables_parted(problem.model)
    for table, numbers in problem.row_numbers.items():
        if (len(numbers) <= _FEW_ROWS and not problem.stream(table)) or table in chosen:
            continue
        every = Points.of(problem, Rows(table))
        columns = [*every.values.values()]
        columns += [
            every.evaluate(output.weight)
            for fit in problem.model.fits
            if fit.table == table
            for output in fit.outputs
        ]
        ends = [end for values in columns for end in (values.argmin(), values.argmax())]
        kept[table] = np.union1d(drawn(len(numbers), _FEW_ROWS), ends).astype(np.intp)
    return with_rows(problem, kept)


def _inputs(function: Function, observed: list[Observed]) -> Array:
    """A spline's prior follows only the cells that have weight."""
    distinct = {}
    for own in observed:
        weights = own.on_cells(np.ones(1))
        for term in (t for t in own.values.terms if t.member.function == function.name):
            is_whole = not function.is_spline or weights.all()
            points = term.points[slice(None) if is_whole else weights @ abs(term.weights) > 0]
            distinct[points.tobytes()] = points
    return np.vstack([np.zeros((0, len(function.arguments))), *distinct.values()])


def _written_ridge(problem: Problem, function: Function, statement: Statement) -> float:
    """The multiple of the function's whole squared norm that is nearest to what is written."""
    own = ((h, r) for h, r in statement.ridges.items() if h[0][0].function == function.name)
    whole = sum(c**2 for part in norm_parts(problem.model, function.members) for _, c in part)
    return sum(ridge * c**2 for part, ridge in own for _, c in part) / whole


def _finite_limits(statement: Statement) -> Iterator[Functionals]:
    for requirement in statement.requirements:
        rows = requirement.rows
        if requirement.cone in ("nonneg", "zero") and _is_plain(rows):
            yield rows
            if requirement.cone == "zero":
                yield rows.scaled(-1.0)


def _region_limits(
    problem: Problem, lowerer: ExpressionLowerer, inputs: Mapping[str, Array]
) -> Iterator[Functionals]:
    hard = (part for c in problem.model.constraints if not c.is_soft for part in c.parts)
    parts = [
        p
        for p in hard
        if not (p.is_finite or p.is_open)
        and (p.relation != "==" or is_of_splines(p, problem.model))
    ]
    read = [frozenset(member.function for member in part.form.members()) for part in parts]
    kinds = Counter(read)
    is_density = any(fit.support for fit in problem.model.fits)
    # The members of a family share their points.
    grid = cache(partial(_grid, inputs))
    for part, names in zip(parts, read, strict=True):
        company = sum(count for others, count in kinds.items() if names & others) or 1
        count = max(_FEWEST_POINTS, min(_POINTS_PER_PART, _POINTS_PER_FUNCTION // company))
        # A density gains by every dip below zero that the points let through.
        points = grid(part.domain, _leader(part), 3 * count if is_density else count)
        rows, columns, _ = triangle(len(part.forms))
        # Of a matrix inequality, only the signs of the diagonal are kept.
        for entry in np.flatnonzero(rows == columns) if points.count else ():
            if _is_plain(lowered := lowerer.lower(part.forms[entry], points)):
                yield lowered
                if part.relation == "==":
                    yield lowered.scaled(-1.0)


def _leader(part: Part) -> str | None:
    """The last function that a part reads at its region's own points."""
    assert isinstance(part.domain, Region)
    read = (atom for atom, _ in reversed(part.form.terms) if isinstance(atom, Evaluation))
    return next((atom.member.function for atom in read if atom.point == part.domain.axes), None)


def _grid(inputs: Mapping[str, Array], region: Region, leader: str | None, count: int) -> Points:
    """Points of a region, which follow the inputs of one function."""
    data = inputs[leader] if leader else np.zeros((0, len(region.axes)))
    found = []
    for box in region.boxes:
        points = mesh(*box.corners(), data, max(2, count // len(region.boxes)))
        for cut in box.cuts:
            points = points[Points.along(region.axes, points).evaluate(cut) >= 0]
        found.append(points)
    return Points.along(region.axes, np.vstack(found))


def _is_plain(rows: Functionals) -> bool:
    return all(isinstance(slot, Variable) for slot in rows.slots)
