"""A problem whose unknowns are measured from the level of its responses.

A response near 10¹² that varies by 1 has four digits left for its shape. Subtracting the level
first is exact, and no later step then spends any digit on it. The same goes for a linear term or a
factor that dwarfs the curve beside it.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import sparse

from shapedsl.binding.traversal import walk
from shapedsl.functionals.sites import Points
from shapedsl.model.checked import CheckedModel, FitStatement, Part, VariableRange
from shapedsl.model.fitted import Estimate
from shapedsl.model.forms import Aggregate, Atom, Evaluation, Form, Member, Nonlinear, Variable
from shapedsl.model.formulas import Array, Number, apply, total
from shapedsl.model.freedom import Freedom, has_several_terms
from shapedsl.model.problem import Problem
from shapedsl.model.regions import Rows
from shapedsl.model.responses import mean_and_spread
from shapedsl.program.cone_program import Sparse

_Carrier: TypeAlias = Member | Variable
Levels: TypeAlias = Mapping[_Carrier, float]
# Rows over the carriers' levels, and the value that each should have.
_Wish: TypeAlias = tuple[Sparse, Array]

# A level of fewer spreads than this costs no digit that a solver needs.
_FAR = 100.0
# Coefficients dwarf the rest of a fit if they leave less than this share of the spread.
_DWARFED = 1e-3
# What is left below this share of the response's size is only its rounding.
_ROUNDING = 1e-14
_RANK_CUT = 1e-10


@dataclass(frozen=True, eq=False)
class _Target:
    """An output's prediction, the values that it aims at on its rows, and each row's say."""

    form: Form
    rows: Points
    values: Array
    shares: Array

    @cached_property
    def moments(self) -> tuple[float, float]:
        return mean_and_spread(self.values, self.shares)


def levelled(problem: Problem, near: Estimate | None = None) -> tuple[Problem, Levels]:
    """The same problem in unknowns less their levels, and those levels.

    They are those of the solution `near`, if there is one.
    """
    targets, model = [*_targets(problem)], problem.model
    levels, left = _dwarfing_levels(problem, targets) or (_far_levels(problem, targets), 1.0)
    if near is not None:
        known: dict[_Carrier, float] = {m: own.constant for m, own in near.functions.items()}
        known.update(near.variables.items())
        levels = {carrier: known[carrier] for carrier in _places(model)}
    whole = {own.variable for own in model.variables if own.integer}
    levels = {own: float(round(level)) if own in whole else level for own, level in levels.items()}
    if not levels:
        return problem, levels

    def bounded(own: VariableRange) -> VariableRange:
        level = Number(levels.get(own.variable, 0.0))
        lower, upper = (end and apply("sub", end, level) for end in (own.lower, own.upper))
        return replace(own, lower=lower, upper=upper)

    model = with_forms(model, lambda form: _shifted(form, levels))
    model = replace(model, variables=tuple(map(bounded, model.variables)))
    fitted = {member.function for target in targets for member in target.form.members()}
    spreads = {name: own * (left if name in fitted else 1) for name, own in problem.spreads.items()}
    return replace(problem, model=model, spreads=spreads), levels


def at_levels(estimate: Estimate, levels: Levels) -> Estimate:
    """A solution of the levelled problem, as one of the problem as written."""
    functions = {
        member: replace(own, constant=own.constant + levels.get(member, 0.0))
        for member, own in estimate.functions.items()
    }
    variables = {name: own + levels.get(name, 0.0) for name, own in estimate.variables.items()}
    return Estimate(functions, variables)


def with_forms(model: CheckedModel, change: Callable[[Form], Form]) -> CheckedModel:
    """With each form changed, and each form within one."""

    def within(atom: Atom) -> Atom:
        if isinstance(atom, Nonlinear):
            return replace(atom, operands=tuple(map(whole, atom.operands)))
        return replace(atom, body=whole(atom.body)) if isinstance(atom, Aggregate) else atom

    def whole(form: Form) -> Form:
        return change(replace(form, terms=tuple((within(a), factor) for a, factor in form.terms)))

    def part(own: Part) -> Part:
        return replace(own, form=whole(own.form), entries=tuple(map(whole, own.entries)))

    def statement(own: FitStatement) -> FitStatement:
        outputs = (replace(output, prediction=whole(output.prediction)) for output in own.outputs)
        return replace(own, outputs=tuple(outputs))

    return replace(
        model,
        fits=tuple(map(statement, model.fits)),
        interpolations=tuple(map(statement, model.interpolations)),
        objectives=tuple(replace(own, form=whole(own.form)) for own in model.objectives),
        constraints=tuple(replace(c, parts=tuple(map(part, c.parts))) for c in model.constraints),
    )


def _shifted(form: Form, levels: Levels) -> Form:
    rises = (
        apply("mul", factor, Number(levels[carrier]))
        for atom, factor in form.terms
        if (carrier := carrier_of(atom)) is not None and carrier in levels
    )
    return Form(form.terms, apply("add", total(*rises), form.constant))


def carrier_of(atom: Atom) -> _Carrier | None:
    """The unknown whose level an atom reads."""
    if isinstance(atom, Evaluation) and not any(atom.order):
        return atom.member
    return atom if isinstance(atom, Variable) else None


def _far_levels(problem: Problem, targets: Sequence[_Target]) -> Levels:
    """The levels that carry the responses' means, if any mean is far from zero."""
    if not any(abs(own.moments[0]) > _FAR * own.moments[1] > 0 for own in targets):
        return {}
    places = _places(problem.model)
    means = [(_rows(t.form, t.rows, places), np.full(t.rows.count, t.moments[0])) for t in targets]
    return _shared_out(problem, means, places, _FAR**-3)


def _dwarfing_levels(problem: Problem, targets: Sequence[_Target]) -> tuple[Levels, float] | None:
    """The least-squares coefficients, and the share of the spread that they leave, if it is tiny.

    Only a coefficient that nothing else reads is sure to come out near its least-squares value.
    """
    model = problem.model
    free = {own.variable for own in model.variables if not own.integer} - {*_bounded(model)}
    if not free or not targets or not all(target.moments[1] for target in targets):
        return None
    read = walk((model.constraints, model.objectives))
    free -= {node for node, _ in read if isinstance(node, Variable)}
    if not any(atom in free for target in targets for atom, _ in target.form.terms):
        return None
    places, fitted = _places(model), []
    for own in targets:
        roots = np.sqrt(own.shares) / own.moments[1]
        rows = sparse.diags_array(roots) @ _rows(own.form, own.rows, places, free)
        fitted.append((rows, roots * own.values))
    levels = _shared_out(problem, fitted, places, 0.0)
    chosen = np.array([levels.get(carrier, 0.0) for carrier in places])
    left = max(float(np.linalg.norm(values - rows @ chosen)) for rows, values in fitted)
    size = max(float(np.linalg.norm(values)) for _, values in fitted)
    return (levels, left) if _ROUNDING * size < left < _DWARFED else None


def _places(model: CheckedModel) -> dict[_Carrier, int]:
    carriers: list[_Carrier] = [
        *(m for f in model.functions if f.trend != "none" for m in f.members),
        *(own.variable for own in model.variables),
    ]
    return {carrier: place for place, carrier in enumerate(carriers)}


def _shared_out(
    problem: Problem, fitted: list[_Wish], places: Mapping[_Carrier, int], least: float
) -> Levels:
    """The fits fix the sum of their terms' levels, and the rest of the model shares it out.

    A level below the `least` share of the largest is left out.
    """
    if not places:
        return {}
    wishes = [
        fitted,
        [*_conventions(problem, places)],
        *([*_conditions(problem, relation, places)] for relation in ("==", ">=")),
        [(_picked({own: 1.0}, places), np.zeros(1)) for own in _bounded(problem.model)],
    ]
    sizes = abs(sparse.vstack([rows for rows, _ in fitted])).max(axis=0).toarray().ravel()
    units = sparse.diags_array(1 / np.where(sizes > 0, sizes, sizes.max(initial=0) or 1.0))
    levels = _in_turn([[(rows @ units, to) for rows, to in own] for own in wishes], len(places))
    is_far = np.abs(levels) > np.abs(levels).max(initial=0) * least
    found = zip(places, units @ (levels * is_far), strict=True)
    return {carrier: float(level) for carrier, level in found if level}


def _targets(problem: Problem) -> Iterator[_Target]:
    for fit in problem.model.all_fits:
        rows, known = Points.of(problem, Rows(fit.table)), {}
        for output in (o for o in fit.outputs if not o.loss.link and fit.support is None):
            if output.aim not in known:
                known[output.aim] = rows.targets(output)
            yield _Target(output.prediction, rows, *known[output.aim])


def _rows(
    form: Form, points: Points, places: Mapping[_Carrier, int], slopes: Collection[Variable] = ()
) -> Sparse:
    """How a form moves with each level. A term with a varying factor counts only among `slopes`."""
    data, rows, columns = [np.zeros(0)], [np.zeros(0, np.intp)], [np.zeros(0, np.intp)]
    for atom, coefficient in form.terms:
        if isinstance(atom, Aggregate) and atom.is_per_row:
            inner, pool = points.pool(atom)
            moves = sparse.coo_array(pool.of(_rows(atom.body, inner, places, slopes)))
            data.append(moves.data * points.evaluate(coefficient)[moves.row])
            rows.append(moves.row)
            columns.append(moves.col)
            continue
        within, own = points.within(coefficient)
        factors, carrier = own.evaluate(coefficient), carrier_of(atom)
        read = np.flatnonzero(factors)
        if carrier is None or carrier not in places or not len(read):
            continue
        if carrier in slopes or not np.ptp(factors[read]):
            data.append(factors[read])
            rows.append(within[read])
            columns.append(np.full(len(read), places[carrier]))
    entries = np.concatenate(data), (np.concatenate(rows), np.concatenate(columns))
    return sparse.csr_array(entries, shape=(points.count, len(places)))


def _picked(weights: Mapping[_Carrier, float], places: Mapping[_Carrier, int]) -> Sparse:
    return sparse.csr_array([[weights.get(carrier, 0.0) for carrier in places]])


def _conventions(problem: Problem, places: Mapping[_Carrier, int]) -> Iterator[_Wish]:
    """A term that is centred has no level."""
    if has_several_terms(problem):
        for own in Freedom(problem).conventions([*problem.model.constraints]):
            weights: dict[_Carrier, float] = {
                member: float(np.sum(shares) / (np.abs(shares).sum() or 1.0))
                for member, _, shares in own.readings
            }
            if own.coefficient:
                weights[own.coefficient.variable] = 1.0
            # The weights of a convention on slopes add up to their rounding.
            yield _picked(weights, places).rint(), np.zeros(1)


def _conditions(problem: Problem, relation: str, places: Mapping[_Carrier, int]) -> Iterator[_Wish]:
    """The parts that read a fitted unknown, each as if it held with equality."""
    fitted = {
        carrier_of(atom) for output in problem.model.outputs for atom in output.prediction.atoms()
    } - {None}
    for part in problem.model.parts:
        if part.relation == relation and any(carrier_of(a) in fitted for a, _ in part.form.terms):
            points = Points.of(problem, part.domain)
            yield _rows(part.form, points, places), -points.evaluate(part.form.constant)


def _bounded(model: CheckedModel) -> list[Variable]:
    return [own.variable for own in model.variables if own.lower or own.upper]


def _in_turn(wishes: Sequence[Sequence[_Wish]], count: int) -> Array:
    """Meet each list of wishes by least squares, in the directions that earlier ones leave free."""
    levels, free = np.zeros(count), np.eye(count)
    for own in (own for own in wishes if own):
        rows = sparse.vstack([rows for rows, _ in own], format="csr")
        wanted = np.nan_to_num(np.concatenate([values for _, values in own]), posinf=0, neginf=0)
        gram = (rows.T @ rows).toarray()
        values, vectors = np.linalg.eigh(free.T @ gram @ free)
        seen = values > _RANK_CUT * gram.max(initial=0)
        moved, free = free @ vectors[:, seen], free @ vectors[:, ~seen]
        for _ in range(2):  # The second pass takes up the rounding of the first.
            levels += moved @ (rows.T @ (wanted - rows @ levels) @ moved / values[seen])
    return levels
