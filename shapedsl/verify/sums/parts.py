"""Bounds on a part whose form is a long sum, with a witness where it fails."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from shapedsl.model.additive import MANY_AXES
from shapedsl.model.checked import Part
from shapedsl.model.forms import Aggregate, Evaluation, Form
from shapedsl.model.formulas import Argument, Number, apply, number
from shapedsl.model.kernels import Spline, Wide
from shapedsl.model.printing import value_text
from shapedsl.model.regions import Region, Rows
from shapedsl.model.tails import without_scale
from shapedsl.model.wide import label_inputs
from shapedsl.verify.forms.fit import EnclosedFit
from shapedsl.verify.limits import RELATIVE_TOLERANCE, UndecidedError
from shapedsl.verify.search.goals import Finding
from shapedsl.verify.sums.least import least
from shapedsl.verify.sums.means import with_means_taken
from shapedsl.verify.sums.tables import LABEL, ROUNDING, Ends, Piece, Summand, Tables, pieces_of

# Into how many parts each cell is cut, in turn, while the sign is in doubt.
_CUTS = (1, 4, 16)
_LOOSE = "the bound that splits it among its terms is too loose to decide it"


class Examined(NamedTuple):
    """Bounds on a part, their tolerance, and what a witness has besides its numbers."""

    finding: Finding
    tolerance: float
    where: str = ""


def reads_wide(part: Part, fit: EnclosedFit) -> bool:
    functions = fit.estimate.functions
    members = (member for form in part.forms for member in form.members() if member in functions)
    return any(isinstance(functions[member].kernel, Wide) for member in members)


def is_long_sum(part: Part, fit: EnclosedFit) -> bool:
    """Whether it ties several splines together on too many axes for a search through cells."""
    members = {member for form in part.forms for member in form.members()}
    if len(members) < 2 or part.is_finite or not isinstance(part.domain, Region):
        return False
    fitted = [fit.estimate.functions.get(member) for member in members]
    if not all(own and isinstance(own.kernel, Spline) for own in fitted):
        return False
    # The search can follow sloping tails, on the fewest such axes.
    tails = (t for own in fitted if own and own.continuation for t in own.continuation.tails)
    return len(part.domain.axes) >= MANY_AXES + any(tail.slope or tail.stops for tail in tails)


def examined(written: Part, fit: EnclosedFit) -> Examined:
    """A region's cuts are left out of a proof, and a witness must lie within them."""
    part = without_scale(written)
    tolerance, found, doubt = _tolerance(part, fit), [], 0.0
    if not part.entries:
        form, doubt = with_means_taken(part.form, fit)
        part, tolerance = replace(part, form=form), tolerance + 4 * doubt
    for ends in _boxes(part):
        for summands in _scalar_forms(part, ends):
            found.append(_bounded(part, [*pieces_of(summands, fit, ends)], ends, tolerance, fit))
    worst = min(found, key=lambda own: (own.finding.upper, own.finding.lower))
    lower = min(own.finding.lower for own in found) - doubt
    finding = replace(worst.finding, lower=lower, upper=worst.finding.upper + doubt)
    return worst._replace(finding=finding, tolerance=tolerance if doubt else worst.tolerance)


def holds_everywhere(written: Part, fit: EnclosedFit, tolerance: float) -> bool:
    """On the whole line along each axis, where the functions are constant beyond the data."""
    part = without_scale(written)
    try:
        ends = next(_boxes(part))
        endless = dict.fromkeys(ends, (-math.inf, math.inf))
        sums = ([*pieces_of(own, fit, endless)] for own in _scalar_forms(part, ends))
        return all(least(Tables(pieces, endless).tables)[0] >= -tolerance for pieces in sums)
    except UndecidedError:
        return False


def _boxes(part: Part) -> Iterator[Ends]:
    if part.domain is None:
        yield {}
        return
    if not isinstance(part.domain, Region):
        raise UndecidedError("a wide function is proved on regions, and not on rows")
    for box in part.domain.boxes:
        sides = zip(part.domain.axes, box.lower, box.upper, strict=True)
        yield {axis.name: (number(low), number(high)) for axis, low, high in sides}


def _entries(part: Part) -> dict[tuple[int, int], Form]:
    return dict(zip(combinations_with_replacement(range(part.size), 2), part.forms, strict=True))


def _scalar_forms(part: Part, ends: Ends) -> Iterator[list[Summand]]:
    """By Gershgorin, a matrix is semidefinite if its diagonal dominates under some scaling."""
    entries, scales = _entries(part), []
    for j in range(part.size):
        atoms = [atom for atom, _ in entries[j, j].terms if isinstance(atom, Evaluation)][:1]
        read = [(x, n) for atom in atoms for x, n in zip(atom.point, atom.order, strict=True)]
        widths = ((np.ptp(ends[x.name]), n) for x, n in read if n and isinstance(x, Argument))
        scales.append(math.prod(float(width or 1.0) ** (n / 2) for width, n in widths))
    for j in range(part.size):
        yield [(entries[min(j, k), max(j, k)], s / scales[j], j != k) for k, s in enumerate(scales)]
    if part.relation == "==":
        yield [(part.form, -1.0, False)]


def _bounded(
    part: Part, pieces: Sequence[Piece], ends: Ends, tolerance: float, fit: EnclosedFit
) -> Examined:
    for cuts in _CUTS:
        tables = Tables(pieces, ends, cuts)
        lower, states = least(tables.tables)
        if lower >= -tolerance:
            return Examined(Finding(lower), tolerance * (lower < 0))
        at = {name: float(places[states[name]]) for name, places in tables.places.items()}
        levels = {name: state for name, state in states.items() if name.rfind(LABEL) == 0}
        point = {name: at.get(name, low) for name, (low, _) in ends.items()}
        upper = _value_above(part, point, levels, fit)
        if upper < -tolerance and _is_inside(part, point):
            witness = {name: x for name, x in point.items() if not math.isnan(x)}
            return Examined(Finding(lower, upper, witness), tolerance, _where(point, levels, fit))
    return Examined(Finding(lower, obstacle=_LOOSE), tolerance)


def _value_above(
    part: Part, point: dict[str, float], levels: dict[str, int], fit: EnclosedFit
) -> float:
    """An upper bound at a point: on the form, a matrix's least eigenvalue, or minus a miss."""
    ends = {name: (x, x) for name, x in point.items()}

    def above(summands: Sequence[Summand]) -> float:
        pieces = [*pieces_of([(form, -size, False) for form, size, _ in summands], fit, ends)]
        tables = Tables(pieces, ends).tables
        return -sum(float(table[tuple(levels.get(n, 0) for n in names)]) for names, table in tables)

    entries, matrix = _entries(part), np.zeros((part.size, part.size))
    for (j, k), form in entries.items():
        matrix[j, k] = matrix[k, j] = above([(form, 1.0, False)])
    if part.size == 1:
        other = above([(part.form, -1.0, False)]) if part.relation == "==" else math.inf
        return min(float(matrix[0, 0]), other)
    v = np.linalg.eigh(matrix)[1][:, 0]
    return above([(form, v[j] * v[k] * (1 + (j != k)), False) for (j, k), form in entries.items()])


def _is_inside(part: Part, point: dict[str, float]) -> bool:
    region = part.domain
    if not isinstance(region, Region) or not any(box.cuts for box in region.boxes):
        return True
    return bool(region.holds(np.array([[*point.values()]]))[0])


def _where(point: dict[str, float], levels: dict[str, int], fit: EnclosedFit) -> str:
    said = [f"{name} missing" for name, x in point.items() if math.isnan(x)]
    for column in label_inputs(fit.problem.model):
        if (state := levels.get(LABEL + column.name)) is not None:
            texts = [*(f"= {value_text(x)}" for x in column.levels[state : state + 1]), "missing"]
            said.append(f"{column.name} {'unseen' if state > len(column.levels) else texts[0]}")
    return f" with {', '.join(said)}" if said else ""


def _tolerance(part: Part, fit: EnclosedFit) -> float:
    """A share of the size that the data give the form's least term, and its level's rounding."""
    sizes, model = [0.0], fit.problem.model
    terms = [term for form in part.forms for term in form.terms]
    for atom, factor in terms:
        if isinstance(atom, Aggregate) and isinstance(atom.domain, Rows):
            count = len(atom.domain.places(*fit.rows(atom.domain))) if atom.kind == "sum" else 1
            multiple = apply("mul", factor, Number(count))
            terms += [(inner, apply("mul", multiple, own)) for inner, own in atom.body.terms]
        if isinstance(atom, Evaluation) and (extent := model.function(atom.member.function).extent):
            spans = (
                (number(extent.upper[j]) - number(extent.lower[j]), n)
                for j, n in enumerate(atom.order)
                if n
            )
            size = abs(getattr(factor, "value", 0.0)) * fit.problem.spreads.get(
                atom.member.function, 0.0
            )
            sizes.append(size / math.prod((width or math.inf) ** n for width, n in spans))
    level = max(abs(getattr(form.constant, "value", 0.0)) for form in part.forms)
    return RELATIVE_TOLERANCE * min(sizes[1:] or sizes) + 8 * ROUNDING * level
