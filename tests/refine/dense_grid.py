"""An independent solver: the representer basis, constraints on a dense grid, and no margins.

It shares no code with the package. Its optimum lies just below the exact one.
"""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from numpy.polynomial import HermiteE, Polynomial

_MATERN = {0.5: [1], 1.5: [1, 1], 2.5: [1, 1, 1 / 3], 3.5: [1, 1, 2 / 5, 1 / 15]}


@dataclass(frozen=True)
class Radial:
    """A Matérn kernel, or a Gaussian one where `nu` is None."""

    bandwidth: float
    nu: float | None = None

    def __str__(self):
        return f"matern({self.nu}, {self.bandwidth})" if self.nu else f"gaussian({self.bandwidth})"

    def gram(self, x, x_order, y, y_order):
        u, order = np.subtract.outer(x, y) / self.bandwidth, x_order + y_order
        if self.nu is None:
            profile = (-1) ** order * HermiteE.basis(order)(u) * np.exp(-(u**2) / 2)
        else:
            rate, factor = np.sqrt(2 * self.nu), Polynomial(_MATERN[self.nu])
            for _ in range(order):
                factor = rate * (factor.deriv() - factor)
            profile = factor(rate * abs(u)) * np.exp(-rate * abs(u)) * np.sign(u) ** (order % 2)
        return (-1) ** y_order * profile / self.bandwidth**order


class Unknown:
    """A function in the span of some sections, given as (points, order), plus a trend."""

    def __init__(self, kernel, sections, trend="constant"):
        self.sections = [(np.asarray(points, float), order) for points, order in sections]
        gram = np.block([[kernel.gram(*a, *b) for b in self.sections] for a in self.sections])
        self._sizes = np.sqrt(np.diag(gram))
        values, vectors = np.linalg.eigh(gram / np.outer(self._sizes, self._sizes))
        kept = values > 1e-14 * values.max()
        self._roots, self._vectors = np.sqrt(values[kept]), vectors[:, kept]
        self.weights = cp.Variable(int(kept.sum()))
        features = self._sizes[:, None] * self._vectors * self._roots
        blocks = np.split(features, np.cumsum([len(points) for points, _ in self.sections])[:-1])
        level = cp.Variable() if trend != "none" else 0
        slope = cp.Variable() if trend == "linear" else 0
        self.values = [
            block @ self.weights + {0: level + slope * points, 1: slope}.get(order, 0)
            for block, (points, order) in zip(blocks, self.sections, strict=True)
        ]
        self.squared_norm = cp.sum_squares(self.weights)

    def distance_to(self, section_values, norm):
        """To the RKHS element with this norm and these inner products with the sections."""
        inside = self._vectors.T @ (section_values / self._sizes) / self._roots
        outside = max(norm**2 - inside @ inside, 0)
        return float(np.sqrt(np.sum((inside - self.weights.value) ** 2) + outside))


def optimum(objective, constraints=()):
    problem = cp.Problem(cp.Minimize(objective), list(constraints))
    problem.solve(solver="CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-9)
    assert problem.status == "optimal"
    return problem.value


def mean_loss(name, residuals, weights=None):
    weights = np.ones(residuals.size) if weights is None else weights
    costs = {
        "squared": lambda r: r**2,
        "absolute": cp.abs,
        "huber(0.1)": lambda r: cp.huber(r, 0.1) / 2,
        "pinball(0.8)": lambda r: cp.maximum(0.8 * r, -0.2 * r),
        "pinball(0.3)": lambda r: cp.maximum(0.3 * r, -0.7 * r),
    }[name](residuals)
    return weights @ costs / weights.sum()
