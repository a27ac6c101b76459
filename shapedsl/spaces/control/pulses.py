"""A basis of the trajectories whose controls are straight between knots, and may jump at them.

The representer of a control's integral at t has that control constant before t, and the representer
of its second integral has it fall straight to zero there. Their differences are pulses: a level
and a slope on one span.

A feedback F = R²BᵀP adds R²Bᵀ(p − Px) to the control, with p the costate. That difference obeys the
free adjoint equation, so it is zero throughout if the start is chosen to make it zero there. The
unstable modes are then read at the end instead, where they are largest.
"""

import numpy as np

from shapedsl.functionals.cells import tensor
from shapedsl.model.formulas import Array
from shapedsl.model.kernels import LinearSystem
from shapedsl.spaces.control.kernel import trajectory_kernel
from shapedsl.spaces.control.working_norms import mirroring
from shapedsl.spaces.kernel.basis import Basis
from shapedsl.spaces.kernel.representers import Representers


def pulse_basis(system: LinearSystem, knots: Array) -> Basis:
    """The starts, and then the pulses. Without a feedback, they are orthonormal."""
    size, count, kernel = len(system.states), len(system.controls), trajectory_kernel(system, True)
    rates, gains, feedback, starts, spreads = system.matrices()
    modes, value = mirroring(rates, gains * spreads, knots[-1] - knots[0])
    # P in units of the start's spreads. Only its eigenvectors of some effort are fed back.
    efforts, directions = np.linalg.eigh((modes * starts).T @ value @ (modes * starts))
    fed = size - np.linalg.matrix_rank(value, hermitian=True) if feedback.any() else size
    efforts, (coasting, unstable) = efforts[fed:], np.hsplit(directions, [fed])

    states, integrals = np.arange(float(size)), size + count + np.arange(2.0 * count)
    points = [tensor([knots[[0, -1]], states]), tensor([knots[1:], integrals])]
    centres = Representers.at(np.vstack(points))
    transform = np.zeros((len(centres), size + len(points[1])))
    transform[:size, :fed] = coasting / starts[:, None]
    transform[size : 2 * size, fed:size] = unstable * np.sqrt(efforts) / starts[:, None]
    transform[2 * size :, size:] = np.kron(_pulses(np.diff(knots)), np.diag(1 / spreads))
    # The start of these functions is still their costate there, in the same units.
    costates = centres.values(kernel, (0, 0), centres.points[:size]) @ transform[:, fed:]
    costates /= starts[:, None]
    wanted = unstable / efforts @ unstable.T @ costates
    transform[:size, fed:] = (wanted - costates) / starts[:, None]
    used = np.flatnonzero(transform.any(axis=1))
    return Basis(kernel, centres[used], transform[used])


def _pulses(widths: Array) -> Array:
    """From each span's Legendre coefficients to those of the two integrals at each span's end."""
    pulses = np.zeros((len(widths) + 1, 2, len(widths), 2))
    spans, level = np.arange(len(widths)), 1 / np.sqrt(widths)
    top, slope = np.sqrt(3) * level, 2 * np.sqrt(3) * level / widths
    pulses[spans, 0, spans, 0], pulses[spans + 1, 0, spans, 0] = -level, level
    pulses[spans, 0, spans, 1], pulses[spans + 1, 0, spans, 1] = top, top
    pulses[spans, 1, spans, 1], pulses[spans + 1, 1, spans, 1] = slope, -slope
    return pulses[1:].reshape(2 * len(widths), -1)
