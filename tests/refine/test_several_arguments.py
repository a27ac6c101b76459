"""Regions, matrices and families in several arguments, against closed forms and dense grids."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.polynomial import HermiteE

import shapedsl
from tests.harness import broken_on_grid, noisy, outcome_of, problem_of, solve
from tests.refine.dense_grid import optimum

WIDTHS, RIDGE = np.array([0.6, 0.9]), 1e-3
PLANE = f"function f(x, z) kernel gaussian((0.6, 0.9))\nfit y ~ f(x, z) ridge {RIDGE}\n"
AFFINE = "function f(x, z) kernel linear\n"


def surface(arguments=2, rows=60, seed=0):
    rng = np.random.default_rng(seed)
    inputs = np.vstack([np.zeros(arguments), rng.uniform(size=(rows, arguments)), [1] * arguments])
    heights = np.sin(4 * inputs[:, 0]) * np.cos(2 * inputs[:, 1:].sum(axis=1))
    table = dict(zip("xzvwus", inputs.T, strict=False))
    return table | {"y": heights + 0.1 * rng.normal(size=len(inputs))}


def lattice(count):
    return np.stack(np.meshgrid(*[np.linspace(0, 1, count)] * 2), -1).reshape(-1, 2)


class Reference:
    """The same model on a Nyström basis, with its constraint on a grid and no margin."""

    def __init__(self, data):
        self._centres = 1.6 * lattice(12) - 0.3
        values, vectors = np.linalg.eigh(self._gram(self._centres, (0, 0)))
        kept = values > 1e-12 * values.max()
        self._transform = vectors[:, kept] / np.sqrt(values[kept])
        self._weights, self._level = cp.Variable(int(kept.sum())), cp.Variable()
        residuals = data["y"] - self(np.column_stack([data["x"], data["z"]]))
        self.objective = cp.mean(residuals**2) + RIDGE * cp.sum_squares(self._weights)

    def __call__(self, points, order=(0, 0)):
        values = self._gram(points, order) @ self._transform @ self._weights
        return values if any(order) else values + self._level

    def _gram(self, points, order):
        u = (points[:, None] - self._centres) / WIDTHS
        factors = (HermiteE.basis(n)(u[..., j]) / (-WIDTHS[j]) ** n for j, n in enumerate(order))
        return np.prod([*factors], axis=0) * np.exp(-(u**2).sum(axis=2) / 2)


def convex(f, points, floor=0):
    a, b, c = (f(points, order) for order in [(2, 0), (1, 1), (0, 2)])
    return [cp.SOC(a + c - 2 * floor, cp.vstack([a - c, 2 * b]), axis=0)]


GRID = lattice(25)
TURNS = np.linspace(0, 2 * np.pi, 120)
DISC = np.vstack([0.5 + r * np.c_[np.cos(TURNS), np.sin(TURNS)] for r in (0.1, 0.2, 0.3)])
CLAIMS = {
    "f convex": lambda f: convex(f, GRID),
    "hessian(f) >> -2 * identity": lambda f: convex(f, GRID, -2),
    "hessian(f) >> 0 on {(0.3, 0.1), (0.5, 0.5)}": lambda f: convex(
        f, np.array([[0.3, 0.1], [0.5, 0.5]])
    ),
    "f supermodular": lambda f: [f(GRID, (1, 1)) >= 0],
    "laplacian(f) >= 0": lambda f: [f(GRID, (2, 0)) + f(GRID, (0, 2)) >= 0],
    "f lipschitz(1)": lambda f: [cp.abs(f(GRID, order)) <= 1 for order in [(1, 0), (0, 1)]],
    "f <= 0.2 on ball((0.5, 0.5), 0.3)": lambda f: [f(DISC) <= 0.2],
    "f increasing in x on [0, 1]^2 where x + z <= 1": lambda f: [
        f(GRID[GRID.sum(axis=1) <= 1 + 1e-9], (1, 0)) >= 0
    ],
}


@pytest.mark.parametrize("claim", CLAIMS)
def test_the_gap_brackets_a_dense_grids_optimum(claim):
    data = surface()
    fit, reference = solve(PLANE + claim, data), Reference(data)
    best = optimum(reference.objective, CLAIMS[claim](reference))
    assert (fit.status, fit.certificate.proved) == ("optimal", True)
    assert best * (1 - 1e-5) <= fit.objective <= best * 1.003
    assert broken_on_grid(problem_of(PLANE + claim, data), fit, 10_000) == []


@pytest.mark.parametrize(
    ("region", "best"),
    [("ball((0, 0), 2)", 1 / np.sqrt(2)), ("[-1, 1]^2 where x + z <= 1", 1)],
)
def test_a_cut_does_not_force_the_constraint_outside_it(region, best):
    # A plane through the origin that stays under 1 rises most along (1, 1) by 1/radius, or by 1.
    text = f"{AFFINE}f(0, 0) == 0; f <= 1 on {region}; maximize f(0.5, 0.5) * 2"
    fit = solve(text + "; diff(f, x)(0, 0) == diff(f, z)(0, 0)")
    assert fit.certificate.proved
    assert fit.objective == pytest.approx(best if "ball" in region else 2 * best, rel=1.1e-3)


def test_a_matrix_of_functions_gives_the_largest_correlation():
    # [[1, a, b], [a, 1, c], [b, c, 1]] is semidefinite for c up to ab + √((1 − a²)(1 − b²)).
    fit = solve(
        "function c(x) kernel linear; c(0) == c(1); maximize c(0)\n"
        "[[1, 0.3, x], [0.3, 1, c], [x, c, 1]] >> 0 on [0, 0.8]"
    )
    assert fit.certificate.proved
    assert fit.objective == pytest.approx(0.24 + 0.6 * np.sqrt(0.91), rel=1e-3)


def test_a_hessian_is_the_same_in_any_units():
    data, text = surface(), "function f(x, z) kernel gaussian(({}, {}))\n"
    text += "fit y ~ f(x, z) ridge 1e-3; f concave"
    plain = solve(text.format(0.6, 0.9), data)
    other = solve(text.format(6e5, 9e-5), data | {"x": data["x"] * 1e6, "z": data["z"] * 1e-4})
    assert other.certificate.proved
    assert other.objective == pytest.approx(plain.objective, rel=1e-5)


def test_joint_convexity_in_three_arguments_hands_over_few_of_its_cones():
    model = shapedsl.parse(
        "function f(x, z, v) kernel gaussian(1); fit y ~ f(x, z, v) ridge 1e-3; f convex"
    )
    data = surface(3)
    fit = solve(model, data, gap=0.02)
    assert (fit.status, fit.certificate.proved) == ("optimal", True)
    assert broken_on_grid(problem_of(model, data), fit, 8000) == []
    account = model.compile(data, gap=0.02).to_dict()
    (cover,) = account["constraints"][0]["parts"][0]["covers"]
    assert cover["rows_given"] < cover["rows"] / 4


def test_too_many_arguments_are_refused_with_advice_that_works():
    text = "function f(x, z, v, w, u, s) kernel gaussian(2)\n"
    text += "fit y ~ f(x, z, v, w, u, s) ridge 1e-2; f increasing"
    with pytest.raises(shapedsl.ModelError, match=r"additive terms.*smaller region.*`sampled`"):
        solve(text, surface(6))
    compiled = shapedsl.parse(text).compile(surface(6), method="sampled")
    assert compiled.to_dict()["status"] == "optimal"


def test_a_penalty_on_a_ball_is_charged_on_the_ball_alone():
    # With f = c, C = (1 − c)·π, so c² + π·(1 − c)/4 is least at c = π/8.
    text = f"{AFFINE}diff(f, x)(0, 0) == 0; diff(f, z)(0, 0) == 0; minimize f(0, 0)^2\n"
    fit = solve(text + "f >= 1 on ball((0, 0), 1) penalty 0.25", gap=1e-2)
    level = float(fit["f"](0, 0))
    assert fit.violations["c3"] == pytest.approx((1 - level) * np.pi, rel=1e-4)
    assert fit.lower_bound <= np.pi / 4 - np.pi**2 / 64 <= fit.objective + 1e-4
    assert fit.gap <= 1e-2


def family_ridge(data, coupling, responses):
    """Kernel ridge under the kernel k·M, solved as a linear system."""
    gram = np.exp(-(np.subtract.outer(data["x"], data["x"]) ** 2) / (2 * 0.3**2))
    whole, stacked = np.kron(coupling, gram), np.concatenate(responses)
    system = whole + RIDGE * len(gram) * np.eye(len(whole))
    return RIDGE * stacked @ np.linalg.solve(system, stacked)


def test_coupling_gives_the_matrix_valued_kernels_optimum():
    data = noisy(np.sin, 30) | {"z": noisy(np.square, 30, seed=1)["y"]}
    fit = solve(
        "function p[i in 1..2](x) kernel gaussian(0.3) trend none coupling [[1, 0.8], [0.8, 2]]\n"
        f"fit y ~ p[1](x); fit z ~ p[2](x); minimize {RIDGE} * norm(p)^2",
        data,
    )
    best = family_ridge(data, [[1, 0.8], [0.8, 2]], [data["y"], data["z"]])
    assert fit.lower_bound <= best * (1 + 1e-9) and fit.objective == pytest.approx(best, rel=1e-6)
    assert outcome_of(fit).bound_scope == "rkhs"


def test_an_identity_holds_everywhere_and_costs_what_its_kernel_says():
    # Members that sum to zero form the RKHS of k times the projection off (1, 1).
    data = noisy(np.sin, 30) | {"z": noisy(np.square, 30, seed=1)["y"]}
    fit = solve(
        "function p[i in 1..2](x) kernel gaussian(0.3) trend none\n"
        f"fit y ~ p[1](x) ridge {RIDGE}; fit z ~ p[2](x) ridge {RIDGE}; p[1] + p[2] == 0",
        data,
    )
    best = family_ridge(data, np.eye(2) - 0.5, [data["y"], data["z"]])
    assert fit.objective == pytest.approx(best, rel=1e-6) and fit.lower_bound <= best * (1 + 1e-9)
    far = np.linspace(-3, 4, 50)
    assert fit["p"][1](far) + fit["p"][2](far) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("kernel", ["gaussian(0.4)", "matern(2.5, 0.5)", "polynomial(3)"])
def test_shares_may_touch_their_bounds(kernel):
    data = noisy(lambda x: 1 - x**2, 30)
    fit = solve(
        f"function p[i in 1..3](x) kernel {kernel}; fit y ~ p[1](x); minimize 1e-3 * norm(p)^2\n"
        "p[1] + p[2] + p[3] == 1 on [0, 1]; p nonnegative on [0, 1]; p[1](0) == 1",
        data,
    )
    assert (fit.status, fit.certificate.proved) == ("optimal", True)
    assert float(fit["p"][2](0)) == pytest.approx(0, abs=1e-9)


def test_an_identity_can_be_part_of_a_contradiction():
    with pytest.raises(shapedsl.InfeasibleError) as caught:
        solve(
            "function p[i in 1..2](x) kernel gaussian(1); minimize norm(p)\n"
            "whole: p[1] + p[2] == 1 on [0, 1]; large: p >= 0.6 on [0, 1]; p[1] <= 9 on [0, 1]"
        )
    assert (caught.value.conflict, caught.value.cause) == (["whole", "large"], "contradiction")
