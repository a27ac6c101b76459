"""Solving in one line, and the only reach into a model's and a fit's private parts."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

import shapedsl
from shapedsl.model.forms import Form, Norm
from shapedsl.model.turns import at_places
from shapedsl.verify import certify
from tests import oracle

CHECKOUT = Path(__file__).resolve().parents[1]
SHARED = CHECKOUT.parent / "shared"

GAUSSIAN = "function f(x) kernel gaussian(0.2)\nfit y ~ f(x) ridge 1e-5\n"
MATERN = "function f(x) kernel matern(2.5, 0.3)\nfit y ~ f(x) ridge 1e-5\n"
LAPLACE = "function f(x) kernel laplace(0.3)\nfit y ~ f(x) ridge 1e-3\n"


def noisy(truth, rows=60, noise=0.1, seed=0):
    """Rows whose inputs span [0, 1] exactly."""
    rng = np.random.default_rng(seed)
    x = np.concatenate([[0.0], np.sort(rng.uniform(size=rows - 2)), [1.0]])
    return {"x": x, "y": truth(x) + noise * rng.standard_normal(rows)}


def solve(model, data=None, **options):
    """A fit of a model or of its text. Its warnings are left in `fit.warnings`."""
    model = shapedsl.parse(model) if isinstance(model, str) else model
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", shapedsl.ShapeWarning)
        return model.solve(data, **{"time_limit": 120, **options})


def problem_of(model, data=None):
    model = shapedsl.parse(model) if isinstance(model, str) else model
    return model._bind(data).problem


def estimate_of(fit):
    return fit._record.estimate


def outcome_of(fit):
    return fit._record.outcome


def expansion_of(fit, name="f"):
    return next(e for member, e in estimate_of(fit).functions.items() if str(member) == name)


def codes(fit):
    return [warning.code for warning in fit.warnings]


def parts_with_tolerances(problem, fit):
    """Each part of each constraint, with its check and the tolerance in that part's own units."""
    checks = {check.name: check for check in fit.certificate.checks}
    for constraint in at_places(problem, estimate_of(fit).places).model.constraints:
        for part in (part for part in constraint.parts if part.reach != "end"):
            alone = checks[constraint.name]
            if len(constraint.parts) > 1 or part.reach == "line":
                single = [replace(constraint, parts=(replace(part, reach="region"),))]
                alone = certify(problem, estimate_of(fit), single).checks[0]
            yield part, checks[constraint.name], alone


def refutations(problem, fit, samples=2000):
    """The proved parts whose slack, found in high precision, is below what was claimed."""
    found = []
    for part, check, alone in parts_with_tolerances(problem, fit):
        if check.verdict == "proved":
            least, point = oracle.minimum(part, problem, estimate_of(fit), samples, starts=2)
            # The oracle's integrals are long doubles, so a margin gets grace for their rounding.
            claimed = max(-alone.tolerance, alone.margin - 1e-4 * alone.tolerance)
            # Its norm of a spline is in doubles, and has about half of their digits.
            normed = (m for a in part.form.atoms() if isinstance(a, Norm) for m in a.members)
            if any(problem.model.function(member.function).is_spline for member in normed):
                claimed -= 1e3 * alone.tolerance
            if least < claimed:
                found.append(f"{check.name} ({part.label}) is {float(least):.3g} at {point}")
    return found


def broken_on_grid(problem, fit, count=100_000):
    """The hard parts that fail, beyond their tolerance, at one of `count` points of each box."""
    estimate, found = estimate_of(fit), []
    for part, check, alone in parts_with_tolerances(problem, fit):
        if not check.hard:
            continue
        if part.is_finite:
            least = oracle.minimum(part, problem, estimate)[0]
        else:
            least = min(
                oracle.slacks(part, problem, estimate, points).min()
                for points in _grids(part.domain, count)
            )
        if not least >= -alone.tolerance:
            found.append(f"{check.name} ({part.label}) reaches {float(least):.3g}")
    return found


def _grids(region, count):
    side = int(np.ceil(count ** (1 / len(region.axes))))
    for box in region.boxes:
        axes = np.meshgrid(*map(np.linspace, *box.corners(), [side] * len(region.axes)))
        points = {name: axis.ravel() for name, axis in zip(region.axes, axes, strict=True)}
        for cut in box.cuts:
            inside = oracle.form_values(Form((), cut), None, None, points) >= 0
            points = {name: values[inside] for name, values in points.items()}
        if len(points[region.axes[0]]):
            yield points
