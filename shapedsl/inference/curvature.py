"""The objective's curvature in the weights, with the model's equalities held."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from shapedsl.model.clock import checkpoint
from shapedsl.model.formulas import Array
from shapedsl.program.cone_program import Sparse
from shapedsl.selection.designs import dense
from shapedsl.selection.newton import cholesky

# The precision of a weight that has no ridge, as a share of what the data would give it alone.
_FLAT = 1e-11
_DEPENDENT = 1e-9
# With more weights, a trace is estimated from so many random probes.
_MOST_EXACT, _PROBES = 1500, 100
MOST_DENSE = 250


class Curvature:
    """The matrix gram + Σ ridgesᵀ·ridges, among the weights at which `held` rows do not move."""

    def __init__(self, gram: Array | Sparse, ridges: Sequence[Sparse], held: Sparse) -> None:
        checkpoint()
        self.size = gram.shape[0]
        self.prior = sparse.vstack([sparse.csr_array((0, self.size)), *ridges], "csr")
        penalty, information = self.prior.T @ self.prior, gram.diagonal()
        sizes = np.where(information > 0, information, information.max(initial=0) or 1.0)
        self.flat = _FLAT * np.where(penalty.diagonal() > 0, information * 1e-4, sizes)
        whole = gram + (penalty.toarray() if isinstance(gram, np.ndarray) else penalty)
        self._root = cholesky(whole, self.flat)
        white = self._root.whitened(dense(held.T))
        self._lengths = np.maximum(np.linalg.norm(white, axis=0), 1e-300)
        left, heights, right = np.linalg.svd(white / self._lengths, full_matrices=False)
        rank = int(np.count_nonzero(heights > _DEPENDENT))
        self._held, self._inverse = left[:, :rank], right[:rank] / heights[:rank, None]

    def whitened(self, pulls: Array) -> Array:
        """Columns whose inner products are those that the inverse gives these."""
        return self._freed(self._root.whitened(pulls))

    def solve(self, pulls: Array) -> Array:
        return self._root.whitened(self.whitened(pulls), back=True)

    def meeting(self, goals: Array) -> Array:
        """The weights of least curvature at which the held rows have these values."""
        return self._root.whitened(self._held @ (self._inverse @ (goals / self._lengths)), True)

    @cached_property
    def spread(self) -> Array:
        """A matrix whose product with its transpose is the inverse; if large, only on average."""
        if self.size <= _MOST_EXACT:
            probes = np.eye(self.size)
        else:
            probes = np.random.default_rng(0).choice([-1, 1], (self.size, _PROBES)) / _PROBES**0.5
        return self._root.whitened(self._freed(probes), back=True)

    def _freed(self, white: Array) -> Array:
        return white - self._held @ (self._held.T @ white) if self._held.size else white


def squared_lengths(rows: Sparse, columns: Array) -> Array:
    """Those of the rows of rows · columns, which is never held whole."""
    step, found = max(1, 2_000_000 // max(columns.shape[1], 1)), np.empty(rows.shape[0])
    for start in range(0, len(found), step):
        checkpoint()
        part = rows if step >= len(found) else rows[start : start + step]
        is_full = 8 * part.nnz > part.shape[0] * part.shape[1]
        own = (part.toarray() if is_full else part) @ columns
        found[start : start + step] = np.einsum("ij,ij->i", own, own)
    return found
