"""Likelihood losses, by Newton's method: each step solves the program with them made quadratic."""

from dataclasses import replace

import numpy as np

from shapedsl.model.formulas import Array
from shapedsl.model.losses import SQUARED, Smooth
from shapedsl.program.cone_program import Answer, ConeProgram, LossBlock
from shapedsl.solvers.dense import screening

_MOST_STEPS = 100
_TOLERANCE = 1e-9
_ACCEPTABLE = 1e-7  # Where the steps have stopped helping.
_DAMPING = 0.01  # Where a loss is nearly straight, its model's least point is 1/damping away.
_LEAST_CURVATURE = 1e-14
_LONGEST_MOVE = 3.0  # Of a linear predictor, until some x is trusted.
_NEAREST_EDGE = 0.9  # The share of its distance from the edge that a value may cover in a step.
_FARTHEST = 1e8


def solve(program: ConeProgram, deadline: float | None, near: bool) -> Answer:
    """The back end's own answer, unchecked. Its slopes are those at each target.

    `near` says that the origin is the solution of a program much like this one.
    """
    models = {
        i: _Model(loss, function)
        for i, loss in enumerate(program.losses)
        if isinstance(function := loss.function, Smooth) and not function.is_quadratic
    }
    if not models:
        return screening.solve(program, deadline, near)
    x, objective, error, damping = None, np.inf, np.inf, _DAMPING
    for _ in range(_MOST_STEPS):
        losses, constant = list(program.losses), program.constant
        for i, model in models.items():
            losses[i], shift = model.quadratic(damping)
            constant += shift
        quadratic = replace(program, losses=tuple(losses), constant=constant)
        answer = screening.solve(quadratic, deadline, near)
        if answer.status == "failed" and damping < 1:
            damping = min(1e3 * damping, 1.0)
            continue
        if answer.status != "optimal":
            return answer
        if np.abs(answer.x).max() > _FARTHEST:
            return Answer("unbounded", detail="unbounded")
        if np.isfinite(whole := program.objective(answer.x)):
            slopes = {i: model.slopes(answer.x) for i, model in models.items()}
            slack = sum(model.slack(answer.x, slopes[i]) for i, model in models.items())
            before, error = error, slack / max(abs(whole), 0.01)
            if error <= _TOLERANCE or before / 2 < error <= _ACCEPTABLE:
                found = tuple(slopes.get(i, own) for i, own in enumerate(answer.slopes))
                return replace(answer, slopes=found)
        expected = quadratic.objective(answer.x)
        reach = min(model.reach(answer.x) for model in models.values())
        if x is not None:
            step, promised = reach * (answer.x - x), reach * max(objective - expected, 0.0)
            length, objective = _search(program, x, step, objective, promised)
            x, damping = x + length * step, min(damping * 0.1 / length**2, 1.0)
        elif reach == 1 and whole <= expected + 10 * max(abs(expected), 1):
            x, objective = answer.x, whole
        for model in models.values():
            model.move(answer.x if x is None else x, trusted=x is not None)
    return Answer("failed", detail="its Newton steps did not settle")


class _Model:
    """A loss expanded around some values. At first they need not be those of any x."""

    def __init__(self, loss: LossBlock, function: Smooth) -> None:
        self._loss, self._function = loss, function
        self._around = loss.values(np.zeros(loss.design.shape[1]))
        if np.any(self._around <= function.edge):
            self._around = function.aim(loss.targets, 1.0)

    def move(self, x: Array, trusted: bool) -> None:
        """To the values at x; or only part way, where the models foresaw those badly."""
        values, edge = self._loss.values(x), self._function.edge
        if trusted:
            self._around = values
        elif np.isfinite(edge):
            self._around = np.maximum(values, 0.75 * edge + 0.25 * self._around)
        else:
            self._around = self._around + np.clip(
                values - self._around, -_LONGEST_MOVE, _LONGEST_MOVE
            )

    def reach(self, x: Array) -> float:
        """The share of the way to x that keeps each value off the edge of its domain."""
        if not np.isfinite(edge := self._function.edge):
            return 1.0
        falls = (self._around - self._loss.values(x)) / (self._around - edge)
        return _NEAREST_EDGE / max(float(falls.max(initial=0)), _NEAREST_EDGE)

    def quadratic(self, damping: float) -> tuple[LossBlock, float]:
        """A squared loss and a constant with this loss's value, slope and curvature."""
        loss, function, at = self._loss, self._function, (self._around, self._loss.targets)
        self._slopes = slopes = function.slope(*at)
        least = damping * np.abs(slopes) + _LEAST_CURVATURE
        self._curvatures = curvatures = np.maximum(function.curvature(*at), least)
        heights = function.value(*at) - slopes**2 / (2 * curvatures)
        targets, weights = self._around - slopes / curvatures, loss.weights * curvatures / 2
        squared = replace(loss, function=SQUARED, targets=targets, weights=weights)
        return squared, float(loss.weights @ heights)

    def slopes(self, x: Array) -> Array:
        """Those of the latest quadratic, which are the ones that the duals balance."""
        return np.asarray(self._slopes + self._curvatures * (self._loss.values(x) - self._around))

    def slack(self, x: Array, slopes: Array) -> float:
        """What the loss's supports leave unexplained at x, where the duals balance these slopes."""
        loss, at = self._loss, (self._loss.values(x), self._loss.targets)
        heights, found = self._function.support(*at, slopes)
        unbalanced = np.abs(loss.design.combine(loss.gathered(found - slopes)))
        above = loss.weights @ (self._function.value(*at) - heights)
        return float(above + unbalanced @ np.maximum(1, np.abs(x)))


def _search(
    program: ConeProgram, x: Array, step: Array, objective: float, promised: float
) -> tuple[float, float]:
    """Halve the step until it gains some of what the model promised. Both ends meet the rows."""
    noise = 1e-8 * max(abs(objective), 0.01)
    for length in 0.5 ** np.arange(60):
        found = program.objective(x + length * step)
        if found <= objective - 0.1 * length * promised + noise:
            break
    return float(length), found
