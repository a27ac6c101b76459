"""The size of a part in its own units, from which its tolerance follows.

Largest sizes are taken over sample points, so they never exceed the true ones.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from shapedsl.model.checked import Part
from shapedsl.model.forms import Aggregate, Atom, Evaluation, Form, Nonlinear, Norm, Variable
from shapedsl.model.formulas import Array, Formula, Number, Values, evaluate, varies
from shapedsl.model.regions import Domain, Groups, Region, Windows
from shapedsl.verify.arithmetic import Balls, Interval
from shapedsl.verify.arithmetic.eigenvalues import places
from shapedsl.verify.arithmetic.formulas import formula_values
from shapedsl.verify.arithmetic.intervals import Mask
from shapedsl.verify.forms.encloser import Encloser
from shapedsl.verify.forms.fit import EnclosedFit
from shapedsl.verify.limits import (
    CAP,
    FORMULA_SHARE,
    LEVEL_SHARE,
    RELATIVE_TOLERANCE,
    UndecidedError,
)
from shapedsl.verify.regions.cells import Cells, boxes_of, coordinates, is_cut
from shapedsl.verify.tolerances.units import SAMPLE_LEVEL, evaluation_unit, spread_over, top

# A rule over a cut region rounds to about 1e-13 of the body's size, its level included.
_CUBATURE_SHARE = 1e-12 / RELATIVE_TOLERANCE
# A bound under this share of the data near it is a zero that was rounded, as sin(π) is.
_ROUNDED_ZERO = 2.0**-48
_MOST_LEVELS = 256
_TOO_LARGE = "the constraint's terms are too large to give it a tolerance"


@dataclass(frozen=True)
class Samples:
    """Points of a domain. `boxes` is None for a finite one; else each has equally many points.

    `inside` marks those that pass the cuts.
    """

    points: Values
    count: int
    boxes: Cells | None
    inside: Mask | bool = True
    of_matrix: bool = False

    def images(self, atom: Evaluation, fit: EnclosedFit) -> Array:
        """Where an evaluation reads its function, by row."""
        return fit.patches(atom.point, self.points, self.points, self.count).lower


def tolerance_of(part: Part, encloser: Encloser) -> tuple[float, Array]:
    """The tolerance, and the factors that bring a matrix's diagonal to one scale.

    Also records the units of the part's atoms, and its own scale, in the encloser.
    """
    samples = replace(sample(part.domain, encloser), of_matrix=part.size > 1)
    tolerances = np.array([_tolerance(form, samples, encloser) for form in part.forms])
    if part.size == 1:
        return float(tolerances[0]), np.ones(1)
    rows, columns = places(len(tolerances))
    table = np.zeros((part.size, part.size))
    for row, column, form, tolerance in zip(rows, columns, part.forms, tolerances, strict=True):
        known = RELATIVE_TOLERANCE * _size(form.constant, samples)
        table[row, column] = table[column, row] = tolerance if form.terms else known
    own = table.diagonal()
    # An empty diagonal entry takes the scale that its row's other entries imply.
    implied = np.max(table * (table / own), axis=1, where=own > 0, initial=0.0)
    own = np.where(own > 0, own, implied)
    largest = float(own.max() or table.max())
    balance = np.sqrt(np.where(own > 0, largest / own, 1.0))
    if not np.isfinite(balance * largest).all():
        raise UndecidedError(_TOO_LARGE)
    return largest, balance


def _tolerance(form: Form, samples: Samples, encloser: Encloser) -> float:
    scale, constant = _scale(form, samples, encloser), _size(form.constant, samples)
    leaves = [atom for atom in form.atoms() if not isinstance(atom, Nonlinear | Aggregate)]
    if leaves and all(isinstance(atom, Variable) for atom in leaves):
        # Variables that are compared with zero have no size but that of their coefficients.
        floor = constant or min(1.0, *(_size(factor, samples) for _, factor in form.terms))
        scale = _as_level(max(scale, floor), CAP)
    elif not samples.of_matrix and (own := _own_scale(form, samples, encloser)) < math.inf:
        encloser.own_scale = own
        for atom in set(form.atoms()) if own < scale else ():
            encloser.units[atom] *= own / scale
        scale = min(scale, own)
    if not math.isfinite(scale):
        raise UndecidedError(_TOO_LARGE)
    return RELATIVE_TOLERANCE * (scale or FORMULA_SHARE * constant)


def _own_scale(form: Form, samples: Samples, encloser: Encloser) -> float:
    """The size of a pin or a bound itself; for a zero, that of the data where they are least."""
    near = float(_data_near(form, samples, encloser).min(initial=math.inf))
    bound = _sizes(form.constant, samples)
    # A bound that varies is measured where it is small, but not at its roots.
    own = float(bound[len(bound) // 8]) if len(bound) else 0.0
    if own <= _ROUNDED_ZERO * (near if near < math.inf else 0.0):
        own = near
    if not samples.boxes and len(bound):
        # The rows share one tolerance, and doubles hold the largest of them no closer.
        own = max(own, LEVEL_SHARE * float(bound[-1]))
    return max(own, _rounding_share(form, samples) * _level(form, samples, encloser))


def _data_near(form: Form, samples: Samples, encloser: Encloser) -> Array:
    """At each sample of the domain. Infinite for a shape, and where a term has no data to go by."""
    total = np.zeros(samples.count)
    for atom, coefficient in form.terms:
        total += _size(coefficient, samples) * _near_atom(atom, samples, encloser)
    total[total == 0] = math.inf
    return np.compress(np.broadcast_to(samples.inside, samples.count), total)


def _near_atom(atom: Atom, samples: Samples, encloser: Encloser) -> Array | float:
    fit, unit = encloser.fit, encloser.units[atom]
    match atom:
        case Evaluation():
            profiles = fit.problem.profiles.get(atom.member)
            if not profiles or (samples.boxes and any(atom.order)):
                return math.inf
            images = samples.images(atom, fit)
            sizes = np.min([own.at(x) for own, x in zip(profiles, images.T, strict=True)], axis=0)
            spread = fit.problem.spreads[atom.member.function]
            # Data may decay further than doubles can follow.
            sizes = np.maximum(sizes, min(FORMULA_SHARE * spread, 1.0))
            # A derivative's unit shrinks as that of the values does.
            return np.asarray(sizes * (unit / spread if any(atom.order) else 1.0))
        case Nonlinear():
            sizes = (
                min(_scale(own, samples, encloser), _own_scale(own, samples, encloser))
                for own in atom.operands
            )
            return _nonlinear_unit(atom, max(sizes), samples, encloser)
        case Aggregate():
            inner = sample(atom.domain, encloser)
            scale = _scale(atom.body, inner, encloser)
            largest = _data_near(atom.body, inner, encloser).max(initial=0.0)
            return unit * (largest / scale if 0 < largest < scale else 1.0)
    return unit


def _level(form: Form, samples: Samples, encloser: Encloser) -> float:
    """The least that the sizes of the terms add up to. Doubles resolve no finer than a share."""
    if samples.boxes and any(isinstance(a, Evaluation) and any(a.order) for a, _ in form.terms):
        return 0.0
    rows = np.flatnonzero(np.broadcast_to(samples.inside, samples.count))
    rows = rows[:: 1 + len(rows) // _MOST_LEVELS]
    points, total = {leaf: own[rows] for leaf, own in samples.points.items()}, np.zeros(len(rows))
    for term in form.terms:
        values = encloser.values(Form((term,)), points, len(rows), SAMPLE_LEVEL, Interval)
        total += np.nan_to_num(values.least_magnitude(), posinf=0.0)
    return float(total.min()) if len(rows) else 0.0


def _rounding_share(form: Form, samples: Samples) -> float:
    formulas = form.constant, *(coefficient for _, coefficient in form.terms)
    is_blurred = samples.of_matrix or (samples.boxes and any(map(varies, formulas)))
    return FORMULA_SHARE if is_blurred else LEVEL_SHARE


def sample(domain: Domain | None, encloser: Encloser) -> Samples:
    if not isinstance(domain, Region) or domain.is_finite:
        return Samples(*encloser.points_of(domain), None)
    boxes = boxes_of(domain)
    grids = [*map(spread_over, boxes.lower, boxes.upper)]
    inside = np.ones((len(grids), len(grids[0])), dtype=bool)
    for kept, box, points in zip(inside, domain.boxes, grids, strict=True):
        for cut in box.cuts:
            kept &= formula_values(cut, coordinates(points, domain.axes), Interval).hi >= 0
    place = coordinates(np.concatenate(grids), domain.axes)
    return Samples(place, inside.size, boxes, inside.ravel())


def _size(formula: Formula, samples: Samples) -> float:
    """The largest size, but at most `CAP` times the size that nine tenths of the samples reach."""
    sizes = _sizes(formula, samples)
    return float(min(sizes[-1], CAP * sizes[len(sizes) // 10])) if len(sizes) else 0.0


def _sizes(formula: Formula, samples: Samples) -> Array:
    """Those that are finite and not zero, rising."""
    if isinstance(formula, Number):
        sizes = np.array([abs(formula.value)])
    else:
        sizes = formula_values(formula, samples.points, Interval).least_magnitude() * samples.inside
    return np.sort(sizes[np.isfinite(sizes) & (sizes > 0)], axis=None)


def _scale(form: Form, samples: Samples, encloser: Encloser) -> float:
    variables = others = 0.0
    rounding = _rounding_share(form, samples)
    for atom, coefficient in form.terms:
        encloser.units[atom] = _unit(atom, samples, rounding, encloser)
        share = _size(coefficient, samples) * encloser.units[atom]
        if isinstance(atom, Variable):
            variables += share
        else:
            others += share
    # Beside a function, a variable larger than the function's unit is a level.
    return others + (_as_level(variables, others) if others else variables)


def _as_level(size: float, limit: float) -> float:
    """Beyond the limit, a size counts only for its rounding."""
    return max(min(size, limit), LEVEL_SHARE * size)


def _unit(atom: Atom, samples: Samples, rounding: float, encloser: Encloser) -> float:
    match atom:
        case Evaluation():
            images = samples.images(atom, encloser.fit)
            return evaluation_unit(atom, images, len(samples.boxes or ()), rounding, encloser.fit)
        case Variable():
            return abs(encloser.fit.variable(atom))
        case Norm():
            return top(encloser.fit.norm(atom).intervals().least_magnitude())
        case Nonlinear():
            unit = max(_scale(operand, samples, encloser) for operand in atom.operands)
            return _nonlinear_unit(atom, unit, samples, encloser)
        case Aggregate():
            inner = sample(atom.domain, encloser)
            unit = _scale(atom.body, inner, encloser)
            if atom.kind == "integral" and isinstance(atom.domain, Region):
                if is_cut(atom.domain):
                    values = _sampled(atom.body, inner, encloser)
                    unit = max(unit, _CUBATURE_SHARE * top(values.least_magnitude() * inner.inside))
                return unit * float(encloser.volume(atom.domain).intervals().least_magnitude())
            return unit * _usual_measure(atom, inner)


def _usual_measure(atom: Aggregate, inner: Samples) -> float:
    """How many values a sum over rows adds up, or how large a row's window is."""
    if isinstance(over := atom.domain, Windows):
        ends = zip(over.box.lower, over.box.upper, strict=True)
        sides = [evaluate(high, inner.points) - evaluate(low, inner.points) for low, high in ends]
        volumes = np.ravel(math.prod(sides))
        return float(np.median(volumes[volumes > 0])) if volumes.any() else 0.0
    groups = len(np.unique(inner.points[over.key])) if isinstance(over, Groups) else 1
    return inner.count / groups if atom.kind == "sum" else 1.0


def _nonlinear_unit(atom: Nonlinear, unit: float, samples: Samples, encloser: Encloser) -> float:
    """The operand's `unit`, times the function's slope where the operand is largest."""
    if atom.name in ("abs", "min", "max") or not unit:
        return unit
    values = _sampled(atom.operands[0], samples, encloser)
    if atom.name == "exp":
        return min(unit, 1.0) * top(values.exp().lo)
    size = np.float64(max(unit, top(values.least_magnitude())))
    return float(unit / size * (1.0 if atom.name == "log" else size ** (atom.exponent or 1)))


def _sampled(form: Form, samples: Samples, encloser: Encloser) -> Interval:
    points, count = samples.points, samples.count
    values = encloser.values(form, points, count, SAMPLE_LEVEL, Interval)
    if top(values.hi - values.lo) <= SAMPLE_LEVEL * top(values.least_magnitude()):
        return values
    return encloser.values(form, points, count, SAMPLE_LEVEL, Balls).intervals()
