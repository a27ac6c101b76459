"""Ways to catch a fit out: each gives, in words, what it found to be false of a verdict."""

import tempfile
import traceback
import warnings
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from pathlib import Path

import numpy as np
from scipy import optimize, special

import shapedsl
from shapedsl.model.forms import Evaluation, Form
from shapedsl.model.formulas import ONE, ZERO, Number, evaluate, number
from shapedsl.model.kernels import Spline
from shapedsl.records.values import form_values
from shapedsl.spaces.spline.basis import Basis
from tests import oracle
from tests.harness import (
    estimate_of,
    parts_with_tolerances,
    problem_of,
    refutations,
    solve,
)

# What a user could notice: a shape broken by this share of the spread, or a ninth digit of a bound.
VISIBLE, NINE_DIGITS = 1e-6, 5e-9
GAP = 1e-3
_INFEASIBLE = ("E520", "E521", "E522")


@dataclass(frozen=True)
class Result:
    """`outcome` is the fit's status, or the error's code, or "traceback"."""

    outcome: str
    proved: int = 0
    refuted: tuple[str, ...] = ()
    detail: str = ""


def examine(model, **options):
    """Solve a random model, which is feasible, and try to refute all that is said of it."""
    detail = ""
    try:
        fit = solve(model.text, model.data, method=model.method, **options)
        outcome = fit.status
        if outcome != "optimal":
            detail = "; ".join(f"{w.message} ({w.suggestion})" for w in fit.warnings)
    except shapedsl.ShapeError as error:
        fit, outcome, detail = getattr(error, "fit", None), error.diagnostics[0].code, str(error)
    except Exception:
        return Result("traceback", refuted=("a traceback",), detail=traceback.format_exc())
    if fit is None:
        return Result(outcome, 0, ("it is called infeasible",) * (outcome in _INFEASIBLE), detail)
    problem = problem_of(model.text, model.data)
    with warnings.catch_warnings(action="ignore"):
        refuted = (
            *refutations(problem, fit, samples=600),
            *broken_predictions(problem, fit),
            *better_rivals(problem, fit, options.get("gap", GAP)),
            *changes_on_loading(fit, model.data),
        )
    proved = sum(check.verdict == "proved" for check in fit.certificate.checks)
    return Result(outcome, proved, refuted, detail)


def changes_on_loading(fit, data):
    with tempfile.TemporaryDirectory() as folder:
        fit.save(path := Path(folder, "saved.fit"))
        try:
            loaded = shapedsl.load_fit(path)
        except shapedsl.ShapeError as error:
            return [f"it saves, and does not load: {error}"]
    found = []
    if not np.array_equal(loaded.predict(data), fit.predict(data)):
        found.append("once loaded, it predicts other numbers")
    for before, after in zip(fit.certificate.checks, loaded.certificate.checks, strict=True):
        if before.verdict == "proved" != after.verdict:
            found.append(f"once loaded, {before.name} is {after.verdict}")
    return found


def broken_predictions(problem, fit):
    """The proved parts that the doubles of `predict` visibly break, on fine grids."""
    found = []
    for part, check, alone in parts_with_tolerances(problem, fit):
        atoms = [atom for form in part.forms for atom, _ in form.terms]
        if check.verdict != "proved" or not all(isinstance(a, Evaluation) for a in atoms):
            continue
        if part.domain and any(box.cuts for box in part.domain.boxes):
            continue
        is_shape = any(any(atom.order) for atom in atoms)
        for line in _lines(part, problem, bool(check.whole_line)):
            excess = (_shape_excess if is_shape else _bound_excess)(part, line, alone, problem, fit)
            if not excess <= 1:
                found.append(f"predictions break {part.label}, {excess:.3g} times what is allowed")
                break
    return found


def _lines(part, problem, is_endless):
    """Evenly spaced points, by argument: across each box, among the data, and very close."""
    if part.domain is None:
        yield {}
        return
    rng, steps = np.random.default_rng(0), np.linspace(0, 1, 2001)[:, None]
    for box in part.domain.boxes:
        lower, upper = box.corners()
        ends = [(lower, upper), *rng.uniform(lower, upper, (4 * len(lower) - 4, 2, len(lower)))]
        if len(lower) == 1:
            inputs = next((v for c, v in problem.columns.items() if c.name == "x"), lower)
            ends += [*np.quantile(inputs, [[0.02, 0.98], [0, 0.2]]).clip(lower, upper)[..., None]]
        for start, end in [*ends]:
            ends += [
                (start + s * (end - start), start + (s + 1e-6) * (end - start)) for s in (0, 0.6)
            ]
        if is_endless:
            ends += [
                (lower - far * (upper - lower), upper + far * (upper - lower)) for far in (1, 1e12)
            ]
        for start, end in ends:
            points = start + steps * (end - start)
            points = points if is_endless else points.clip(lower, upper)
            yield dict(zip(part.domain.axes, points.T, strict=True))


def _predicted(form, line, fit):
    return form_values(form, fit._record, line, len(next(iter(line.values()), [0])))


def _bound_excess(part, line, check, problem, fit):
    slack = _predicted(part.form, line, fit)
    sizes = sum(np.abs(_predicted(Form((term,)), line, fit)) for term in part.form.terms)
    bound = np.abs(evaluate(part.form.constant, line))
    # A bound that passes through zero, or a zero, has the size that the verdict states.
    allowed = NINE_DIGITS * np.maximum(bound, check.tolerance / 1e-9) + 1e-14 * sizes
    if isinstance(part.form.constant, Number) and len(part.form.terms) == 1 and bound:
        allowed = NINE_DIGITS * bound
    elif not check.tolerance:
        # What is proved exactly is kept to a few units in the last place of the values around.
        nearby = (_nearby_coefficients(atom, line, fit) for atom, _ in part.form.terms)
        allowed = allowed + 8 * np.spacing(reduce(np.maximum, nearby, np.max(sizes)))
    return np.max((np.abs(slack) if part.relation == "==" else -slack) / allowed)


def _nearby_coefficients(atom, line, fit):
    """At each point, the largest that a spline blends. Near a zero they dwarf its values."""
    own = estimate_of(fit).functions[atom.member]
    if not isinstance(own.kernel, Spline):
        return 0.0
    points = np.column_stack(np.broadcast_arrays(*(evaluate(x, line) for x in atom.point)))
    return np.abs(own.coefficients[Basis.of(own.kernel).living(atom.order, points)[0]]).max(axis=1)


def _shape_excess(part, line, check, problem, fit):
    """Differences of the values along a line have the sign of a derivative, or of a Hessian."""
    (atom, factor), *others = part.forms[0].terms
    if others or part.forms[0].constant != ZERO or not isinstance(factor, Number) or not line:
        return 0.0
    order, moving = sum(atom.order), [*line]
    if part.size == 1 and len(moving) > 1:
        if max(atom.order) < order:
            return 0.0
        along = atom.point[atom.order.index(order)]
        line = {a: np.sort(own) if a == along else own[:1] + 0 * own for a, own in line.items()}
    value = Form(((replace(atom, order=(0,) * len(atom.order)), ONE),))
    values = np.sign(factor.value) * _predicted(value, line, fit)
    spread = problem.spreads[atom.member.function]
    rise = np.abs(values - values[np.abs(values).argmin()])
    allowed = VISIBLE * np.maximum(spread, rise) + 4 * np.spacing(np.abs(values))
    if order == 1:
        return np.max((np.maximum.accumulate(values) - values) / allowed)
    # Where the inputs' own rounding makes the steps uneven, the values cannot be compared.
    steps = np.abs(np.diff(values)).max() * max(
        np.ptp(np.diff(own)) / (np.abs(np.diff(own)).max() or 1) for own in line.values()
    )
    return np.max(-np.diff(values, order) / (2**order * (allowed[order:] + steps)))


def better_rivals(problem, fit, gap=GAP):
    """Feasible functions a + t·f, constants among them, that beat a fit which is called optimal."""
    if fit.status != "optimal" or fit.method != "hard":
        return []
    estimate, (statement,) = estimate_of(fit), problem.model.fits
    (function,), chosen = problem.model.functions, fit.hyperparameters["f"]
    rows = _Rows(problem, statement, fit)
    norm = float(oracle.norm([*estimate.functions.values()], chosen["trend"]))
    ridge = chosen.get("ridge", 0.0) * norm**2
    own, found = rows.loss(rows.values) + ridge, []
    # Sums of doubles near a far level, or beside a wild response, have only so many digits.
    allowed = gap * own + 1e-10 * rows.loss(rows.best_shift(0 * rows.values)) + rows.rounding
    if not abs(own + rows.set_aside - fit.objective) <= allowed + 1e-12 * fit.objective:
        found.append(f"its objective is {own + rows.set_aside:.7g}, not {fit.objective:.7g}")
    if not fit.gap <= gap:
        found.append(f"it is optimal with a gap of {fit.gap:.3g}")
    for t, shifts in product(
        (0, 0.5, 0.9, 1, 1.1), (False, True)[: 1 + (chosen["trend"] != "none")]
    ):
        values = rows.best_shift(t * rows.values) if shifts else t * rows.values
        rival = rows.loss(values) + t**2 * ridge
        if rival < own - allowed:
            constants = (values - t * rows.values)[:, 0]
            if _is_feasible(
                problem, estimate, t, dict(zip(function.members, constants, strict=True))
            ):
                found.append(f"a + {t}·f has the objective {rival:.7g}, against {own:.7g}")
    return found


def _is_feasible(problem, estimate, t, constants):
    functions = {
        m: replace(
            e,
            coefficients=t * e.coefficients,
            constant=t * e.constant + constants[m],
            slopes=t * e.slopes,
        )
        for m, e in estimate.functions.items()
    }
    rival = replace(
        estimate, functions=functions, variables={v: t * x for v, x in estimate.variables.items()}
    )
    parts = (part for constraint in problem.model.constraints for part in constraint.parts)
    return all(oracle.minimum(part, problem, rival, 600, starts=2)[0] >= 0 for part in parts)


class _Rows:
    """A fit statement's losses, written out afresh. `values` are the fit's, by output and row."""

    def __init__(self, problem, statement, fit):
        columns, self._outputs = dict(problem.columns), statement.outputs
        self.values = np.array([_predicted(o.prediction, columns, fit) for o in self._outputs])
        written = evaluate(self._outputs[0].response, columns)
        weights = evaluate(self._outputs[0].weight, columns) + 0 * written
        self._weights, self._responses, self.set_aside = weights / weights.sum(), written, 0.0
        if self._outputs[0].loss.name in ("absolute", "huber", "pinball"):
            # Far from every rival, a robust loss only adds a constant.
            low, high = np.quantile(written, [0.05, 0.95])
            low, high = min(low, self.values.min()), max(high, self.values.max())
            whole = self.loss(self.values)
            self._responses = written.clip(low - 50 * (high - low), high + 50 * (high - low))
            self.set_aside = whole - self.loss(self.values)
        moved = self.values + 4 * np.spacing(np.abs(self.values)) * np.sign(self.values - written)
        self.rounding = abs(self.loss(moved) - self.loss(self.values))

    def loss(self, values):
        return sum(map(self._loss, self._outputs, values))

    def best_shift(self, values):
        return np.array([*map(self._best_shift, self._outputs, values)])

    def _best_shift(self, output, values):
        misses = (self._responses - values)[self._weights > 0]
        low, high = (-30, 30) if output.loss.link else (misses.min(), misses.max())
        starts = np.linspace(low, high, 61) if output.loss.link else np.unique(misses)
        best = int(np.argmin([self._loss(output, values + start) for start in starts]))
        low, high = starts[max(best - 1, 0)], starts[min(best + 1, len(starts) - 1)]
        share = optimize.minimize_scalar(
            lambda s: self._loss(output, values + low + s * (high - low)), bounds=(0, 1)
        ).x
        shifts = starts[best], low + share * (high - low)
        return values + min(shifts, key=lambda shift: self._loss(output, values + shift))

    def _loss(self, output, v):
        name, y = output.loss.name, self._responses
        p, r = number(output.loss.parameter or ZERO), y - v
        losses = {
            "squared": lambda: r**2,
            "absolute": lambda: np.abs(r),
            "huber": lambda: special.huber(p, r),
            "pinball": lambda: np.maximum(p * r, (p - 1) * r),
            "logistic": lambda: np.logaddexp(0, v) - y * v,
            "poisson": lambda: special.kl_div(y, np.exp(v)),
            "gamma": lambda: y / np.exp(v) - 1 - np.log(y) + v,
            "tweedie": lambda: (
                y ** (2 - p) / (1 - p) / (2 - p)
                - y * np.exp((1 - p) * v) / (1 - p)
                + np.exp((2 - p) * v) / (2 - p)
            ),
        }
        return float(self._weights @ losses[name]())
