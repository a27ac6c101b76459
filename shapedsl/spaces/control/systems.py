"""The representers of a linear system's kernel, as solutions of one differential equation.

A representer is a state x with a costate λ. Their pair z, its phase, obeys z′ = Hz with
H = [[A, BBᵀ], [0, −Aᵀ]], and the control is Bᵀλ. Before the representer's own time t,
λ(s) = exp((t − s)Aᵀ)·λ(t) and x(s) = P(s)·λ(s), where P(s) = K(s, s). After it, λ is zero and x
coasts. Every exponential so runs in its stable direction.

Under a working norm, A is the closed loop, BBᵀ has the spreads, and the control gains −Fx.
"""

import functools

import numpy as np
from numpy.typing import NDArray

from shapedsl.model.formulas import Array, number
from shapedsl.model.kernels import LinearSystem
from shapedsl.spaces.control.flows import Flow

Outputs = NDArray[np.intp]
Mask = NDArray[np.bool_]


class System:
    """A linear system's matrices under its working norm. Times and outputs are flat arrays.

    If `integrated`, the integrals of the controls are its last states, and its last outputs.
    """

    def __init__(self, kernel: LinearSystem, integrated: bool = False) -> None:
        matrices = kernel.matrices(integrated)
        self.open_rates, self.gains, self.feedback, starts, self.control_spreads = matrices
        self.size, self.start, self.end = len(starts), number(kernel.start), number(kernel.end)
        self.controls = len(kernel.states) + np.arange(len(kernel.controls))
        self.rates = self.open_rates - self.gains @ self.feedback
        self._start_variances = starts**2
        steering = self.gains * self.control_spreads**2
        self.noise = steering @ self.gains.T
        self.flow = Flow(self.rates, self.noise, self.end - self.start)
        self.output_count = self.size + self.gains.shape[1]
        own, integrals = np.split(np.eye(self.size, 2 * self.size), [len(kernel.states)])
        self._readers = {0: np.vstack([own, np.hstack([-self.feedback, steering.T]), integrals])}

    def readers(self, order: int) -> Array:
        """For each output, the row that reads its derivative off a phase."""
        for known in range(len(self._readers) - 1, order):
            self._readers[known + 1] = self._readers[known] @ self.flow.generator
        return self._readers[order]

    def outputs(self, numbers: Array) -> Outputs:
        if not ((numbers >= 0) & (numbers < self.output_count) & (numbers % 1 == 0)).all():
            raise ValueError(f"an output is a whole number below {self.output_count}")
        return numbers.astype(np.intp)

    def diagonal(self, times: Array) -> Array:
        """P at each time."""
        distinct, places = np.unique(times, return_inverse=True)
        transition, gramian = self.flow.transitions_and_gramians(distinct - self.start)
        carried = transition * self._start_variances @ transition.swapaxes(1, 2)
        return np.asarray((carried + gramian)[places])

    def seeds(self, times: Array, outputs: Outputs, order: int) -> tuple[Array, Array]:
        """Each representer's costate just before its own time, and its state just after."""
        rows = self.readers(order)[outputs]
        costate = rows[:, : self.size]
        return costate, applied(self.diagonal(times), costate) + rows[:, self.size :]

    def phases(
        self, times: Array, centres: Array, seeds: Array, before: Mask
    ) -> tuple[Array, Array]:
        """Each representer's phase on one branch, and the sizes of the terms summed for it."""
        lags = np.where(before, centres - times, times - centres)
        transition = self.flow.transitions(lags)
        transition[before] = transition[before].swapaxes(1, 2)
        diagonal = self.diagonal(times[before])
        found = []
        for keep in (np.asarray, np.abs):
            moved = applied(keep(transition), keep(seeds))
            phase = np.hstack([moved, moved * before[:, None]])
            phase[before, : self.size] = applied(keep(diagonal), moved[before])
            found.append(phase)
        return found[0], found[1]

    def growth(self, widths: Array) -> Array:
        """Entrywise bounds on |exp(τA)| for τ from zero to each width."""
        distinct, places = np.unique(widths, return_inverse=True)
        spreading = max(0.0, np.linalg.eigvalsh(self.rates + self.rates.T)[-1] / 2)
        in_norm = np.exp(spreading * distinct)[:, None, None]
        return np.asarray(np.fmin(self._majorant.transitions(distinct), in_norm)[places])

    @functools.cached_property
    def _majorant(self) -> Flow:
        """Decay on the diagonal counts as none, and every other rate as growth."""
        rates = np.abs(self.rates)
        np.fill_diagonal(rates, np.maximum(np.diag(self.rates), 0))
        return Flow(rates, np.zeros_like(rates), self.end - self.start)


def applied(matrices: Array, vectors: Array) -> Array:
    return np.asarray(np.einsum("kij,kj->ki", matrices, vectors))
