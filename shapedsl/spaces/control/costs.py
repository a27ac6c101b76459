"""What a model charges for a trajectory's controls, and the kernel that suits those charges."""

import numpy as np

from shapedsl.diagnostics import Diagnostic, ModelError
from shapedsl.functionals.sites import Points
from shapedsl.model.checked import CheckedModel, Function
from shapedsl.model.forms import Aggregate, Evaluation, Form, Nonlinear, Norm
from shapedsl.model.formulas import ZERO, Array, number, varies
from shapedsl.model.horizons import TRAJECTORY, is_control, output_name, readings
from shapedsl.model.kernels import LinearSystem
from shapedsl.model.problem import Problem
from shapedsl.spaces.codes import BEYOND_REACH
from shapedsl.spaces.control.kernel import trajectory_kernel
from shapedsl.spaces.control.working_norms import growth, with_working_norm

# Representers that grow by exp of more than this cancel to rounding, or overflow when squared.
_MOST_STEERED_GROWTH, _MOST_GROWTH = 16.0, 100.0
# The verifier steps through each one, and gives up past this many.
_MOST_TIME_CONSTANTS = 20_000


def working_system(problem: Problem, function: Function, system: LinearSystem) -> LinearSystem:
    """The kernel to solve in, unless the dynamics are too unstable or too stiff for any."""
    chosen = _suitable_system(problem, function, system)
    duration = number(system.end) - number(system.start)
    shortest = trajectory_kernel(chosen).length_scales[0]
    if problem.model.constraints and duration > _MOST_TIME_CONSTANTS * shortest:
        message = (
            f"the interval lasts {duration / shortest:.3g} of the dynamics' fastest time "
            f"constant, and a proof can follow {_MOST_TIME_CONSTANTS:,}"
        )
        advice = "replace the fastest state by its steady value, or shorten the interval"
        raise ModelError(Diagnostic(BEYOND_REACH, message, function.span, advice))
    return chosen


def _suitable_system(problem: Problem, function: Function, system: LinearSystem) -> LinearSystem:
    """Any norm gives the same trajectories, so it is free to choose unless the model reads it."""
    weights = _square_weights(problem, system)[len(system.states) :]
    charged = weights > 0
    weights[~charged] = weights[charged].min() if charged.any() else 1.0
    runs_away = _lets_run(problem.model, system) and growth(system) <= _MOST_GROWTH
    working = with_working_norm(
        system, np.sqrt(weights.min(initial=np.inf) / weights), not runs_away
    )
    if not growth(working) <= _MOST_GROWTH:
        cause = "no control can hold that back"
        raise _too_unstable(function, working, cause, "shorten the interval")
    if not reads_norm(problem.model):
        return working
    if growth(system) > max(_MOST_STEERED_GROWTH, growth(working) + 1):
        cause = "the model reads the trajectory's norm, which rounding would swamp"
        advice = (
            f"in place of `norm` or a ridge, write `integral({system.controls[0]}^2)` "
            "and give a `fit` the setting `ridge 0`; or shorten the interval"
        )
        raise _too_unstable(function, system, cause, advice)
    return system


def _lets_run(model: CheckedModel, system: LinearSystem) -> bool:
    """Whether bounded controls are all that stops the states: nothing charges or confines them."""
    curved = (atom for atom in model.atoms() if isinstance(atom, Nonlinear))
    forms = [
        *(form for part in model.parts for form in part.forms),
        *(f for a in curved for f in a.operands),
    ]
    read = (atom for form in forms for atom, _ in readings(form, None))
    is_free = all(is_control(atom, system) or atom.point[0] == system.start for atom in read)
    return is_free and not model.fits and bool(bounded_controls(model, system))


def reads_norm(model: CheckedModel) -> bool:
    """Whether a ridge or a `norm` in the model is the trajectory's."""
    members = [m for fit in model.fits if fit.ridge != ZERO for m in fit.members]
    members += [m for atom in model.atoms() if isinstance(atom, Norm) for m in atom.members]
    return any(member.function == TRAJECTORY for member in members)


def free_controls(problem: Problem, system: LinearSystem) -> tuple[str, ...]:
    """The controls whose square is in no integral."""
    weights = _square_weights(problem, system)[len(system.states) :]
    return tuple(name for name, own in zip(system.controls, weights, strict=True) if not own)


def bounded_controls(model: CheckedModel, system: LinearSystem) -> set[str]:
    """The controls that some constraint reads at every instant of an interval."""
    atoms = (atom for part in model.parts for form in part.forms for atom, _ in form.terms)
    return {
        output_name(a, system) for a in atoms if isinstance(a, Evaluation) and is_control(a, system)
    }


def _square_weights(problem: Problem, system: LinearSystem) -> Array:
    """Roughly what multiplies the square of each state and control in the model's integrals."""
    weights = np.zeros(len(system.states) + len(system.controls))
    once = Points({}, 1)
    for atom, outer in (term for form in problem.model.forms() for term in form.terms):
        if isinstance(atom, Aggregate) and atom.kind == "integral":
            points = Points.of(problem, atom.domain)
            with np.errstate(all="ignore"):
                own = _body_weights(atom.body, points, len(weights))
            weights += own * (1.0 if varies(outer) else abs(once.evaluate(outer)[0]))
    return weights


def _body_weights(body: Form, points: Points, outputs: int) -> Array:
    weights = np.zeros(outputs)
    for square, factor in body.terms:
        if isinstance(square, Nonlinear) and square.exponent == 2:
            for atom, coefficient in square.operands[0].terms:
                if isinstance(atom, Evaluation) and atom.member.function == TRAJECTORY:
                    values = np.abs(points.evaluate(factor)) * points.evaluate(coefficient) ** 2
                    weights[int(number(atom.point[1]))] += values[np.isfinite(values)].sum()
    return weights


def _too_unstable(function: Function, system: LinearSystem, cause: str, advice: str) -> ModelError:
    digits = growth(system) / np.log(10)
    message = f"the dynamics grow by a factor of 1e{digits:.0f} over the interval, and {cause}"
    return ModelError(Diagnostic(BEYOND_REACH, message, function.span, advice))
