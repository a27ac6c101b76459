"""Matrix inequalities, identities and coupled norms."""

import math
from dataclasses import replace

import mpmath as mp
import numpy as np
import pytest

from shapedsl.model.checked import Constraint, Function, Part
from shapedsl.model.forms import Member, Norm, Variable
from shapedsl.model.regions import Rows
from shapedsl.verify import certify
from shapedsl.verify.arithmetic.eigenvalues import least_eigenvalue
from tests import oracle
from tests.verify.cases import (
    SQUARE,
    UNIT,
    at,
    check,
    expansion,
    form,
    gaussian,
    hessian,
    line,
    matern,
    matrix,
    numbers,
    of_formula,
    region,
    setting,
)
from tests.verify.random_cases import compare, random_spatial_case

X = form(at())


@pytest.mark.parametrize("size", [2, 3, 5])
@pytest.mark.parametrize("magnitude", [1e-200, 1.0, 1e200])
def test_the_eigenvalue_bound_is_valid_and_tight(size, magnitude):
    random = np.random.default_rng(size)
    # Of rank one, so that the least eigenvalues are crowded within rounding of zero.
    factors = random.normal(size=(4, 6, size, 1))
    matrices = factors @ factors.swapaxes(2, 3) * magnitude
    matrices[2:] += np.eye(size) * random.normal(size=(2, 6, 1, size)) * magnitude
    rows, columns = np.triu_indices(size)
    with np.errstate(all="ignore"):
        bounds, _ = least_eigenvalue(np.moveaxis(matrices[:, :, rows, columns], 2, 0))
    with mp.workdps(40):
        for bound, group in zip(bounds, matrices, strict=True):
            least = min(min(mp.eigsy(mp.matrix(m.tolist()), eigvals_only=True)) for m in group)
            assert least - 1e-11 * magnitude < bound <= least


def test_a_matrix_can_fail_while_its_diagonal_holds():
    # The eigenvalues of [[1, f], [f, 1]] are 1 ± f.
    entries = [form(constant=1), X, form(constant=1)]
    assert 0.49 <= check(line(0, 0.5), entries).margin <= 0.5
    found = check(line(0, 1.25), entries)
    assert (found.verdict, found.witness) == ("violated", {"x": 1.0})
    assert found.amount == pytest.approx(0.25) and found.margin <= -0.25


@pytest.mark.parametrize(("shift", "verdict"), [(0, "proved"), (-1e-7, "violated")])
def test_a_matrix_that_is_singular_everywhere(shift, verdict):
    entries = [form(constant=1), X, form(("x", at()), constant=shift)]
    assert check(line(0, 1), entries).verdict == verdict


def test_a_narrow_dip_in_an_eigenvalue_is_found():
    found = check(line(1), [form(at(), constant="1e6 * (x - 0.3137)**2 - 1e-7"), X, X])
    assert found.verdict == "violated" and abs(found.witness["x"] - 0.3137) < 4e-7


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
@pytest.mark.parametrize(("reach", "verdict"), [(1 - 1e-6, "proved"), (1 + 1e-6, "violated")])
def test_a_hessians_verdict_does_not_depend_on_the_units(unit, reach, verdict):
    # −exp(−r²/2) is convex exactly where r ≤ 1.
    bowl = expansion(gaussian((1, unit)), [[0, 0]], [-1])
    domain = region(((0, 0), (0.6 * reach, 0.8 * reach * unit)))
    found = check(bowl, hessian(2), domain)
    assert found.verdict == verdict
    corner = dict(zip(domain.axes, domain.boxes[0].corners()[1], strict=True))
    least = oracle.slack(matrix(hessian(2), domain), *setting(bowl), corner)
    assert found.margin <= least
    assert found.margin > 0 if verdict == "proved" else found.amount == pytest.approx(-least, 1e-3)


def test_an_empty_diagonal_entry_leaves_no_room():
    assert check(line(1), [X, form(), form()]).verdict == "proved"
    assert check(line(0), [X, X, X]).verdict == "proved"
    assert check(line(1), [X, form((1e-3, at())), form()]).verdict == "violated"


def test_matrices_at_points_on_rows_and_of_variables():
    one = form(constant=1)
    rows = {"columns": {"T": [0.5, 1.5, -0.9]}}
    found = check(line(0, 1), [one, form(at("T")), one], Rows("data"), **rows)
    assert (found.verdict, found.witness) == ("violated", {"row": 2})
    assert found.amount == pytest.approx(0.5) == found.residual
    points = region((0.25, 0.25), (-0.5, -0.5))
    assert check(line(0, 1), [one, X, one], points).margin == pytest.approx(0.5)
    b = Variable("b")
    found = check(line(), [form(b), one, form(constant=4)], None, variables={b: 0.0})
    assert found.amount == pytest.approx(math.sqrt(5) - 2)


def test_a_matrix_with_an_undefined_entry_is_unknown():
    found = check(line(1), [X, form(constant="log(x - 0.5)"), X])
    assert found.verdict == "unknown" and "undefined" in found.reason


@pytest.mark.parametrize("seed", range(6))
def test_random_matrices_and_cut_regions_agree_with_the_oracle(seed):
    assert compare(*random_spatial_case(seed), -1e-6, 300).verdict == "violated"
    # The oracle can miss a minimum on a cut, and `compare` checks the witness of a violation.
    assert compare(*random_spatial_case(seed), 1e-7, 300).verdict != "unknown"
    assert compare(*random_spatial_case(seed), 0.1, 300).verdict == "proved"


SHARES = tuple(Member("p", (float(i),)) for i in range(3))


def shares(kernel, error=0.0):
    """Three members with large coefficients that sum exactly to zero, but for the error."""
    random = np.random.default_rng(0)
    centres, weights = random.random((30, 2)), random.integers(-1e7, 1e7, (2, 30)) / 8
    last = -weights.sum(axis=0) + error * (np.arange(30) == 7)
    columns = zip(SHARES, (*weights, last), (0.5, 0.25, 0.25), strict=True)
    return {p: expansion(kernel, centres, c, constant=constant) for p, c, constant in columns}


@pytest.mark.parametrize("kernel", [gaussian((0.3, 0.5)), matern(1.5, (1, 1))])
def test_an_identity_is_bounded_through_its_combined_expansion(kernel):
    total = form(*(at(order=(0, 0), member=p) for p in SHARES), constant=-1)
    exact = check(shares(kernel), total, SQUARE, "==", spread=1.0)
    assert exact.verdict == "proved" and exact.margin > -1e-15
    # One section is left over, and its peak is 1.
    broken = check(shares(kernel, 2.0**-20), total, SQUARE, "==", spread=1.0)
    assert broken.verdict == "violated"
    assert broken.amount == pytest.approx(2.0**-20, 1e-2) and broken.margin <= -(2.0**-20)


def test_an_identity_counts_weights_trends_and_variables():
    b, members = Variable("b"), SHARES[:2]
    functions = {
        members[0]: expansion(gaussian(0.3), [0.2, 0.7], [3, -6], slopes=3, constant=3),
        members[1]: expansion(gaussian(0.3), [0.7, 0.2], [2, -1], slopes=-1),
    }
    total = form((0.1, at(member=members[0])), (0.3, at(member=members[1])), (-1, b))
    assert check(functions, total, UNIT, "==", variables={b: 0.3}).verdict == "proved"
    assert check(functions, total, UNIT, "==", variables={b: 0.31}).amount == pytest.approx(0.01)


def coupled(coupling, members, bound):
    functions = {p: expansion(gaussian(1), [i / 2], [i + 1]) for i, p in enumerate(SHARES)}
    problem, estimate = setting(functions)
    family = Function("p", ("x",), SHARES, None, None, None, coupling=(*map(numbers, coupling),))
    problem = replace(problem, model=replace(problem.model, functions=(family,)))
    part = Part(form((-1, Norm(members)), constant=bound), ">=", None)
    (found,) = certify(problem, estimate, [Constraint("c", (part,))]).checks
    return found, lambda: oracle.slack(part, problem, estimate)


def test_a_coupled_norm_uses_the_inverse_of_its_members_block():
    coupling = [[2, 1, 0], [1, 2, 1], [0, 1, 4]]
    assert coupled(coupling, SHARES[2:], 2)[0].margin == pytest.approx(2 - 3 / 2)
    pair = math.sqrt((2 * 1 + 2 * 4 - 2 * 2 * math.exp(-1 / 8)) / 3)
    assert coupled(coupling, SHARES[1::-1], 1)[0].amount == pytest.approx(pair - 1)
    found, truth = coupled(coupling, SHARES, 5)
    assert truth() - 1e-12 < found.margin <= truth()
    indefinite, _ = coupled([[1, 2, 0], [2, 1, 0], [0, 0, 1]], SHARES, 100)
    assert indefinite.verdict == "unknown" and "not positive definite" in indefinite.reason


@pytest.mark.parametrize(("lift", "verdict"), [(1e-8, "proved"), (-1e-7, "violated")])
def test_a_minimum_inside_a_cube_is_found_through_cancellation(lift, verdict):
    # Two centres 2⁻²⁴ apart make −u·exp(−r²/2), which is least at u = 1.
    gap, centre = 2.0**-24, np.array([0.25, 0.4, 0.7])
    centres = [centre + np.array([gap / 2, 0, 0]), centre - np.array([gap / 2, 0, 0])]
    fitted = expansion(gaussian((0.5, 0.5, 0.5)), centres, [-0.5 / gap, 0.5 / gap])
    left = form(at(order=(0, 0, 0)), constant=math.exp(-1 / 2) + lift)
    found = check(fitted, left, region(((0, 0, 0), (1, 1, 1))))
    assert of_formula(found) == verdict and found.margin == pytest.approx(lift, 0.03)
    assert found.margin <= lift + 1e-14
