"""Independent evaluation of fits and constraints, for tests and benchmarks.

It shares no numerical code with the package. `derivative` takes finite differences of the kernels'
definitions in mpmath, at a precision that leaves about 20 digits after any likely cancellation.
`derivatives` works in NumPy's long double, for many points at once. A spline is evaluated in
fractions. Its norm alone is taken from the fitting side, with which the verifier shares nothing.
"""

import dataclasses
import functools
import itertools
import math
import operator
from fractions import Fraction

import mpmath as mp
import numpy as np

from shapedsl.model import kernels
from shapedsl.model.forms import Evaluation, Nonlinear, Norm, Variable
from shapedsl.model.formulas import Number, Operation, leaves, number
from shapedsl.model.regions import Box, Groups, Region, Rows, Windows
from shapedsl.spaces.spline.space import SplineSpace
from tests.verify import linear_systems, splines
from tests.verify.interpolation import interpolated
from tests.verify.number_systems import Dual, Fast, Precise

DIGITS = 60
_STEP_DIGITS = 35
_FEW_POINTS, _MANY_POINTS = 70, 20_000
_ARITHMETIC = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "pow": operator.pow,
    "neg": operator.neg,
    "abs": abs,
}


_ARITHMETIC |= {"==": operator.eq, "!=": operator.ne, "<=": operator.le, ">=": operator.ge}


def _formula(formula, values, lib):
    if isinstance(formula, Number):
        return lib.real(formula.value)
    if not isinstance(formula, Operation):
        return values[formula]
    operands = [_formula(operand, values, lib) for operand in formula.operands]
    return (_ARITHMETIC.get(formula.name) or getattr(lib, formula.name))(*operands)


def _length(offsets, lib):
    return abs(offsets[0]) if len(offsets) == 1 else lib.sqrt(sum(u * u for u in offsets))


def _kernel(kernel, x, y, lib):
    if isinstance(kernel, kernels.KernelSum | kernels.KernelProduct):
        combine = operator.add if isinstance(kernel, kernels.KernelSum) else operator.mul
        return functools.reduce(combine, (_kernel(part, x, y, lib) for part in kernel.parts))
    if isinstance(kernel, kernels.ScaledKernel):
        return _kernel(kernel.kernel, x, y, lib) * lib.real(number(kernel.factor))
    a, b = ([point[axis] for axis in kernel.axes] for point in (x, y))
    gaps = [*map(operator.sub, a, b)]

    def dot(p, q):
        return sum(map(operator.mul, p, q))

    def per(values, units):
        return [v / lib.real(number(unit)) for v, unit in zip(values, units, strict=True)]

    match kernel:
        case kernels.Gaussian():
            offsets = per(gaps, kernel.bandwidth)
            return lib.exp(dot(offsets, offsets) * -0.5)
        case kernels.Matern():
            m, f = int(kernel.nu), math.factorial
            z = _length(per(gaps, kernel.bandwidth), lib) * lib.sqrt(lib.real(2 * m + 1))
            total = 0
            for i in range(m + 1):
                total = total * z * 2 + lib.real(f(m + i) // (f(i) * f(m - i))) * f(m) / f(2 * m)
            return total * lib.exp(-z)
        case kernels.Periodic():
            sines = per([lib.sin(u * lib.pi) for u in per(gaps, kernel.period)], kernel.bandwidth)
            return lib.exp(dot(sines, sines) * -2)
        case kernels.Linear():
            return dot(a, b)
        case kernels.Polynomial():
            return (dot(a, b) + 1) ** kernel.degree
    known = {
        kernels.DISTANCE: lambda: _length(gaps, lib),
        kernels.DOT: lambda: dot(a, b),
        kernels.FIRST_SQUARED: lambda: dot(a, a),
        kernels.SECOND_SQUARED: lambda: dot(b, b),
        kernels.FIRST: lambda: a[0],
        kernels.SECOND: lambda: b[0],
    }
    values = {leaf: known[leaf]() for leaf in set(leaves(kernel.body)) if leaf in known}
    return _formula(kernel.body, values, lib)


def _trend(expansion, point, order, lib):
    if sum(order):
        return lib.real(float(expansion.slopes[order.index(1)]) if sum(order) == 1 else 0)
    runs = zip(point, expansion.origin.tolist(), expansion.slopes.tolist(), strict=True)
    return sum((x - start) * slope for x, start, slope in runs) + float(expansion.constant)


def _terms(expansion):
    columns = expansion.coefficients, expansion.centres, expansion.orders
    return zip(*(column.tolist() for column in columns), strict=True)


def _kernel_part(expansion, point, order):
    if isinstance(expansion.kernel, kernels.LinearSystem):
        return linear_systems.outputs(expansion, point[:1], int(point[1]), mp.mpf)[0]
    if isinstance(expansion.kernel, kernels.Spline):
        at = [[int(mp.sign(x)) * int(x.man) * Fraction(2) ** int(x.exp) for x in point]]
        (value,) = splines.derivatives(expansion, at, order, splines.exact)
        return mp.fdiv(value.numerator, value.denominator)
    total, arity = mp.mpf(0), len(point)
    for coefficient, centre, centre_order in _terms(expansion):
        counts = [*order, *centre_order]
        with mp.workdps(DIGITS + (_STEP_DIGITS + 10) * sum(counts)):
            step, difference = mp.mpf(10) ** -_STEP_DIGITS, 0
            for moves in itertools.product(*(range(n + 1) for n in counts)):
                triples = [*zip([*point, *centre], counts, moves, strict=True)]
                both = [x + (n / 2 - k) * step for x, n, k in triples]
                weight = math.prod((-1) ** k * math.comb(n, k) for _, n, k in triples)
                difference += weight * _kernel(
                    expansion.kernel, both[:arity], both[arity:], Precise
                )
            total += coefficient * difference / step ** sum(counts)
    return total


def _exact(x):
    return x if isinstance(x, mp.mpf) else mp.mpf(float(x))


def _long_double(x):
    """Through text, since a direct conversion rounds to a double."""
    return np.longdouble(mp.nstr(x, 25))


def derivative(expansion, point, order=None):
    """A partial derivative of a fitted function at one point, as an mpf."""
    with mp.workdps(DIGITS):
        point = [*map(_exact, np.atleast_1d(point))]
        order = tuple(order or (0,) * len(point))
        return _kernel_part(expansion, point, order) + _trend(expansion, point, order, Precise)


def _fast_term(kernel, x, centre, counts):
    arity = len(x)
    if isinstance(kernel, kernels.Gaussian) and len(kernel.axes) == arity:
        exponent, factor = 0, (-1) ** sum(counts[:arity])
        for axis, width in zip(kernel.axes, map(number, kernel.bandwidth), strict=True):
            u, lower, hermite = (x[axis] - centre[axis]) / width, 0, 1
            for n in range(counts[axis] + counts[arity + axis]):
                lower, hermite, factor = (
                    hermite,
                    u * hermite - n * lower,
                    factor / Fast.real(width),
                )
            exponent, factor = exponent - u * u / 2, factor * hermite
        return factor * np.exp(exponent)
    both, zero, one = [*x, *map(Fast.real, centre)], Fast.real(0), Fast.real(1)
    for variable in (j for j, count in enumerate(counts) for _ in range(count)):
        both = [Dual(v, one if j == variable else zero) for j, v in enumerate(both)]
        zero, one = Dual(zero, zero), Dual(one, zero)
    value = _kernel(kernel, both[:arity], both[arity:], Fast) + zero
    for _ in range(sum(counts)):
        value = value.slope
    return value


@functools.lru_cache(2000)
def _kept_term(kernel, x, centre, counts):
    """The tests of margins read many functions of one basis at the same few points."""
    return _fast_term(kernel, [*np.array(x, np.longdouble)], centre, counts)


def _precise_term(expansion, j, point, order):
    names = "coefficients", "centres", "orders"
    alone = dataclasses.replace(expansion, **{n: getattr(expansion, n)[[j]] for n in names})
    with mp.workdps(DIGITS):
        return _long_double(_kernel_part(alone, [*map(_exact, point)], order))


def derivatives(expansion, points, order=None):
    """A partial derivative at each row of `points`, as long doubles."""
    points = np.asarray(points, dtype=np.longdouble).reshape(len(points), -1)
    x, order = [*points.T], tuple(order or (0,) * points.shape[1])
    trend = _trend(expansion, x, order, Fast)
    if isinstance(expansion.kernel, kernels.Spline):
        return trend + splines.derivatives(expansion, points, order)
    if len(points) < _MANY_POINTS or np.ptp(points[:, 1:], axis=0).any() or not np.ptp(x[0]):
        return trend + _kernel_parts(expansion, points, order)

    def along(first):
        others = points[:1, 1:].repeat(len(first), axis=0)
        return _kernel_parts(expansion, np.column_stack([first, others]), order)

    return trend + interpolated(along, x[0], expansion.centres[:, 0])


def _kernel_parts(expansion, points, order):
    x, total = [*points.T], np.zeros(len(points), np.longdouble)
    if isinstance(expansion.kernel, kernels.LinearSystem):
        return total + linear_systems.outputs(expansion, x[0], int(x[1][0]), np.longdouble)
    radial = [
        [*base.axes]
        for base in kernels.base_kernels(expansion.kernel)
        if isinstance(base, kernels.Matern | kernels.UserKernel) and len(base.axes) > 1
    ]
    spans = np.ptp(np.concatenate([points, expansion.centres]), axis=0)
    is_few = len(points) < _FEW_POINTS
    term_at, x = (_kept_term, tuple(map(tuple, x))) if is_few else (_fast_term, x)
    with np.errstate(all="ignore"):
        for j, (coefficient, centre, centre_order) in enumerate(_terms(expansion)):
            counts = (*order, *centre_order)
            term = 0 * total + coefficient * term_at(expansion.kernel, x, tuple(centre), counts)
            # Derivatives taken through a square root lose their digits beside a centre.
            for axes in radial if sum(counts) else ():
                delicate = (abs(points - centre) <= 1e-3 * spans)[:, axes].all(axis=1)
                for row in np.flatnonzero(delicate):
                    term[row] = _precise_term(expansion, j, points[row], order)
            total += term
    return total


def _inner_product(first, second, trend):
    if isinstance(first.kernel, kernels.Spline):
        penalty = SplineSpace.of(first.kernel, trend).penalty
        return mp.mpf((penalty @ first.coefficients) @ (penalty @ second.coefficients))
    return sum(c * _kernel_part(first, [*map(mp.mpf, y)], n) for c, y, n in _terms(second))


def norm(expansions, trend="linear"):
    """The root of the sum of the squared RKHS norms. Only a spline's depends on the `trend`."""
    with mp.workdps(DIGITS):
        return mp.sqrt(sum(_inner_product(e, e, trend) for e in expansions))


def _coupled_norm(members, problem, estimate):
    fitted, total = estimate.functions, 0
    for name in {member.function for member in members}:
        own, function = [m for m in members if m.function == name], problem.model.function(name)
        trend = function.trend or "linear"
        if not function.coupling:
            total += norm([fitted[member] for member in own], trend) ** 2
            continue
        places = [*map(function.members.index, own)]
        weights = (
            mp.matrix([[number(function.coupling[i][j]) for j in places] for i in places]) ** -1
        )
        for (i, a), (j, b) in itertools.product(enumerate(own), repeat=2):
            total += weights[i, j] * _inner_product(fitted[a], fitted[b], trend)
    return mp.sqrt(total)


def _points_of(domain, problem):
    if domain is None:
        return [{}]
    if isinstance(domain, Rows):
        columns = {c: v for c, v in problem.columns.items() if c.table == domain.table}
        count = len(problem.row_numbers[domain.table])
        rows = ({c: values[row] for c, values in columns.items()} for row in range(count))
        return [row for row in rows if _formula(domain.where, row, Fast)]
    return [dict(zip(domain.axes, box.corners()[0], strict=True)) for box in domain.boxes]


@functools.cache
def _gauss_rule(count):
    """Nodes and weights as long doubles: a margin can be finer than a double's last place."""
    with mp.workdps(DIGITS):
        rule = mp.gauss_quadrature(count, "legendre")
        return [np.array([*map(_long_double, column)]) for column in rule]


def _integral(atom, problem, estimate):
    """Gauss–Legendre panels between the boxes' edges and, along a single axis, the centres."""
    assert not any(box.cuts for box in atom.domain.boxes), "the oracle integrates over boxes only"
    axes, corners = atom.domain.axes, np.array([box.corners() for box in atom.domain.boxes])
    nodes, weights = _gauss_rule(8)
    rules = []
    for axis, ends in zip(axes, corners.reshape(-1, len(axes)).T, strict=True):
        edges = [ends, np.linspace(ends.min(), ends.max(), round(1024 ** (1 / len(axes) ** 1.5)))]
        for member in atom.body.members() if len(axes) == 1 else ():
            edges.append(estimate.functions[member].centres.ravel().clip(ends.min(), ends.max()))
        edges.append(_knots([atom.body], axis, estimate).clip(ends.min(), ends.max()))
        edges = np.unique(np.concatenate(edges)).astype(np.longdouble)[:, None]
        half = np.diff(edges, axis=0) / 2
        rules.append(((edges[:-1] + half * (1 + nodes)).ravel(), (half * weights).ravel()))
    points, shares = (_grid(rule) for rule in zip(*rules, strict=True))
    inside = np.any([((a < points) & (points < b)).all(axis=1) for a, b in corners], axis=0)
    place = dict(zip(axes, points[inside].T, strict=True))
    values = form_values(atom.body, problem, estimate, place)
    return mp.fdiv(*(values * shares[inside].prod(axis=1)).sum().as_integer_ratio())


def _knots(forms, axis, estimate):
    """Those of the splines that are read at this argument."""
    found = [np.zeros(0)]
    for atom in (atom for form in forms for atom in form.atoms() if isinstance(atom, Evaluation)):
        kernel = estimate.functions[atom.member].kernel
        if isinstance(kernel, kernels.Spline) and axis in atom.point:
            found.append(splines.knots_of(kernel)[atom.point.index(axis)])
    return np.unique(np.concatenate(found))


def _grid(axes):
    return np.stack([axis.ravel() for axis in np.meshgrid(*axes, indexing="ij")], axis=1)


def _form(form, problem, estimate, values, lib):
    total = _formula(form.constant, values, lib)
    for atom, coefficient in form.terms:
        value = _atom(atom, problem, estimate, values, lib)
        if isinstance(value, mp.mpf) and lib is Fast:
            value = _long_double(value)
        total = total + _formula(coefficient, values, lib) * value
    return total


def _atom(atom, problem, estimate, values, lib):
    if isinstance(atom, Evaluation):
        fitted, point = (
            estimate.functions[atom.member],
            [_formula(coordinate, values, lib) for coordinate in atom.point],
        )
        if lib is Precise:
            return derivative(fitted, point, atom.order)
        columns = np.broadcast_arrays(*map(np.atleast_1d, point))
        return derivatives(fitted, np.stack(columns, axis=1), atom.order)
    if isinstance(atom, Variable):
        return lib.real(estimate.variables[atom])
    if isinstance(atom, Norm):
        return _coupled_norm(atom.members, problem, estimate)
    if isinstance(atom, Nonlinear):
        operands = [_form(operand, problem, estimate, values, lib) for operand in atom.operands]
        if atom.name in ("min", "max"):
            return functools.reduce(getattr(lib, atom.name), operands)
        if atom.name == "power":
            return (abs(operands[0]) if atom.exponent > 1 else operands[0]) ** atom.exponent
        return abs(operands[0]) if atom.name == "abs" else getattr(lib, atom.name)(operands[0])
    assert not isinstance(atom.domain, Groups), "the oracle adds up no groups"
    if isinstance(window := atom.domain, Windows):
        ends = window.box.lower, window.box.upper
        box = Box(*(tuple(Number(float(_formula(x, values, lib))) for x in own) for own in ends))
        atom = dataclasses.replace(atom, domain=Region(window.axes, (box,)))
    if atom.kind == "integral":
        return _integral(atom, problem, estimate)
    found = [
        form_value(atom.body, problem, estimate, at) for at in _points_of(atom.domain, problem)
    ]
    with mp.workdps(DIGITS):
        reduced = {"min": min, "max": max}.get(atom.kind, mp.fsum)(found)
        return reduced / len(found) if atom.kind == "mean" else reduced


def form_value(form, problem, estimate, point=None):
    """A form at one point, which maps `Argument`s or `Column`s to numbers, as an mpf.

    Integrals have the accuracy of a fine Gauss rule in long doubles.
    """
    with mp.workdps(DIGITS):
        values = {leaf: _exact(x) for leaf, x in (point or {}).items()}
        return _form(form, problem, estimate, values, Precise)


def form_values(form, problem, estimate, points):
    """A form at many points, given as an array for each `Argument` or `Column`."""
    values = {leaf: np.asarray(x, dtype=np.longdouble) for leaf, x in points.items()}
    count = len(next(iter(values.values())))
    with np.errstate(all="ignore"):
        return np.broadcast_to(_form(form, problem, estimate, values, Fast), (count,))


def _matrix(entries):
    rows, columns = np.triu_indices(math.isqrt(2 * len(entries)))
    matrix = np.empty((*entries.shape[1:], rows[-1] + 1, rows[-1] + 1), entries.dtype)
    matrix[..., rows, columns] = matrix[..., columns, rows] = entries.T
    return matrix


def slack(part, problem, estimate, point=None):
    """How far a part holds at a point: its form, its least eigenvalue, or minus its size."""
    values = np.array([form_value(form, problem, estimate, point) for form in part.forms])
    if part.relation == ">>":
        with mp.workdps(DIGITS):
            return min(mp.eigsy(mp.matrix(_matrix(values).tolist()), eigvals_only=True))
    return -abs(values[0]) if part.relation == "==" else values[0]


def slacks(part, problem, estimate, points):
    """The slack at many points, whether or not they lie in the part's region."""
    values = np.array([form_values(form, problem, estimate, points) for form in part.forms])
    if part.relation == ">>":
        return np.linalg.eigvalsh(_matrix(values.astype(float)))[:, 0]
    return -abs(values[0]) if part.relation == "==" else values[0]


def contains(region, point):
    """Whether a region holds a point, given as a sequence."""
    with mp.workdps(DIGITS):
        values = dict(zip(region.axes, map(_exact, point), strict=True))
        return any(
            all(
                a <= x <= b
                for a, x, b in zip(box.corners()[0], point, box.corners()[1], strict=True)
            )
            and all(_formula(cut, values, Precise) >= 0 for cut in box.cuts)
            for box in region.boxes
        )


def slack_at_witness(part, problem, estimate, witness):
    """The slack at a `Check`'s witness."""
    if isinstance(part.domain, Rows):
        row = problem.row_numbers[part.domain.table].tolist().index(witness["row"])
        return slack(part, problem, estimate, _points_of(part.domain, problem)[row])
    axes = part.domain.axes if part.domain else ()
    return slack(part, problem, estimate, {axis: witness[axis.name] for axis in axes})


def minimum(part, problem, estimate, samples=2000, starts=3):
    """The least slack found over a part's domain, and its point.

    A grid's lowest local minima are zoomed into with long doubles, then evaluated in mpmath. The
    result is a value that the part really takes, so a valid margin never exceeds it.
    """
    if not isinstance(part.domain, Region) or part.domain.is_finite:
        candidates = _points_of(part.domain, problem)
    else:
        axes = part.domain.axes
        knots = [_knots(part.forms, axis, estimate) for axis in axes]

        def values(box, points):
            place = dict(zip(axes, points.T, strict=True))
            found = slacks(part, problem, estimate, place)
            for cut in box.cuts:
                found = np.where(_formula(cut, place, Fast) >= 0, found, 1e300)
            return found

        candidates = [
            dict(zip(axes, point, strict=True))
            for box in part.domain.boxes
            for point in _low_points(
                functools.partial(values, box), *box.corners(), knots, samples, starts
            )
            if contains(part.domain, point)
        ]
    found = [(slack(part, problem, estimate, point), point) for point in candidates]
    return min(found, key=lambda pair: pair[0], default=(mp.inf, None))


def _sample_line(lower, upper, count, knots):
    """Even steps, and as many again that are shared equally among the spans between knots."""
    edges = np.unique([lower, upper, *knots.clip(lower, upper)])
    ranks = np.linspace(0, len(edges) - 1, count * (len(edges) > 2))
    spread = np.interp(ranks, np.arange(len(edges)), edges).clip(lower, upper)
    return np.unique([*np.linspace(lower, upper, count), *edges, *spread])


def _low_points(values, lower, upper, knots, samples, starts):
    # A region that ends at a knot reads its own side of it.
    upper = np.where([*map(np.isin, upper, knots)], np.nextafter(upper, lower), upper)
    moving = upper > lower
    counts = np.where(moving, max(3, round(samples ** (1 / max(moving.sum(), 1)))), 1)
    lines = [*map(_sample_line, lower, upper, counts, knots)]
    points, counts = _grid(lines), [*map(len, lines)]
    found = values(points).reshape(counts)
    lowest = np.ones(counts, dtype=bool)
    for axis in range(len(counts)):
        rises = np.diff(found, axis=axis, prepend=np.inf, append=np.inf).swapaxes(0, axis)
        lowest &= ((rises[:-1] <= 0) & (rises[1:] >= 0)).swapaxes(0, axis)
    rows = np.lexsort([found.ravel(), ~lowest.ravel()])[:starts]
    gaps = [np.diff(line, prepend=line[0], append=line[-1]) for line in lines]
    best, reach = points[rows], _grid([np.maximum(own[1:], own[:-1]) for own in gaps])[rows, None]
    side = {1: 33, 2: 9}.get(moving.sum(), 5)
    stencil = _grid([np.linspace(-1, 1, side) if moves else [0.0] for moves in moving])
    finest = np.minimum(1e-8 * (upper - lower), 1e-4 * reach)
    while (reach > finest).any():
        trials = np.clip(best[:, None] + reach * stencil, lower, upper)
        found = values(trials.reshape(-1, len(lower))).reshape(len(best), -1)
        best, reach = trials[np.arange(len(best)), found.argmin(axis=1)], reach * 2 / (side - 1)
    return best
