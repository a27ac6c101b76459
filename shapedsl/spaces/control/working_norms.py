"""A norm for a linear system's trajectories in which its representers are well conditioned."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from shapedsl.model.formulas import Array
from shapedsl.model.kernels import LinearSystem, WorkingNorm
from shapedsl.program.matrix import finite
from shapedsl.spaces.control.systems import System

# A mode that grows by more than exp of this over the interval is fed back.
_TOLERATED_GROWTH = 4.0
_SAMPLED_TIMES = 17


def growth(kernel: LinearSystem) -> float:
    """The logarithm of how much the representers' fastest mode grows over the interval."""
    system = System(kernel)
    return float(np.linalg.eigvals(system.rates).real.max() * (system.end - system.start))


def with_working_norm(
    kernel: LinearSystem, control_spreads: Array, feeds_back: bool = True
) -> LinearSystem:
    """The same trajectories, with unstable modes fed back and the states in matching units."""
    plain = System(kernel)
    duration = plain.end - plain.start
    modes, value = mirroring(plain.rates, plain.gains * control_spreads, duration)
    reach = modes @ (plain.gains * control_spreads)
    feedback = control_spreads[:, None] * (reach.T @ value @ modes) * feeds_back
    norm = WorkingNorm.of(feedback, np.ones(plain.size), control_spreads)
    starts = _start_spreads(System(replace(kernel, working_norm=norm)))
    return replace(kernel, working_norm=WorkingNorm.of(feedback, starts, control_spreads))


def output_sizes(kernel: LinearSystem) -> Array:
    """How large each state and each control gets in a trajectory of norm one."""
    system = System(kernel)
    squares = np.diagonal(system.diagonal(_times(system)), axis1=1, axis2=2)
    states = np.sqrt(np.abs(squares).max(axis=0))
    driven = system.control_spreads / np.sqrt(system.end - system.start)
    return np.concatenate([states, driven + np.abs(system.feedback) @ states])


def mirroring(rates: Array, gains: Array, duration: float) -> tuple[Array, Array]:
    """M and V, for which the least effort that stabilizes a state x is (Mx)ᵀV(Mx).

    Its feedback BᵀMᵀVM turns each unstable rate λ into −λ.
    """
    balanced, (units, _) = linalg.matrix_balance(rates, permute=False, separate=True)
    least = _TOLERATED_GROWTH / duration
    form, vectors, count = linalg.schur(balanced.T, sort=lambda real, _: real > least)
    modes = vectors[:, :count].T / units
    reach = modes @ gains
    if not reach.any():
        return modes, np.zeros((count, count))
    gramian = linalg.solve_continuous_lyapunov(form[:count, :count].T, finite(reach @ reach.T))
    return modes, np.linalg.pinv(gramian, 1e-13, hermitian=True)


def _start_spreads(system: System) -> Array:
    """The largest start of each state that moves no state further than the controls do."""
    transitions, gramians = system.flow.transitions_and_gramians(_times(system) - system.start)
    reach, carried = np.sqrt(np.abs(np.diag(gramians[-1]))), np.abs(transitions).max(axis=0)
    with np.errstate(all="ignore"):
        ratios = reach[:, None] / carried
    spreads = np.where(ratios > 0, ratios, np.inf).min(axis=0)
    known = np.isfinite(spreads)
    return np.where(known, spreads, np.median(spreads[known]) if known.any() else 1.0)


def _times(system: System) -> Array:
    return np.linspace(system.start, system.end, _SAMPLED_TIMES)
