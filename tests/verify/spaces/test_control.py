"""States and controls of linear systems, against closed forms."""

import math
from dataclasses import replace

import numpy as np
import pytest

from shapedsl.model.forms import Aggregate, Nonlinear, Norm
from shapedsl.model.kernels import WorkingNorm
from shapedsl.verify import certify
from tests.verify.cases import UNIT, F, at, check, expansion, form, output, region, setting, system
from tests.verify.random_cases import compare, random_trajectory_case

DOUBLE_INTEGRATOR = system([[0, 1], [0, 0]], [[0], [1]])
# The costate is (0, −2) after the start, and (0, 1) at it: x = t − t², v = 1 − 2t, u = −2.
ARC = expansion(DOUBLE_INTEGRATOR, [[1, 1], [0, 1]], [-2, 3])
# x′ = u with u = 1 before t = 1/2 and −1 from then on, and x(0) = 1.
TENT = expansion(system([[0]], [[1]]), [[0.5, 0], [1, 0]], [2, -1])


def test_a_wall_is_proved_or_found_broken():
    assert check(ARC, form((-1, output(0)), constant=0.25)).verdict == "proved"
    found = check(ARC, form((-1, output(0)), constant=0.25 - 1e-8))
    assert found.verdict == "violated" and found.witness["x"] == pytest.approx(0.5, abs=1e-4)


def test_coefficients_and_bounds_may_vary_in_time():
    # x − t·v is t².
    left = form(output(0), ("-x", output(1)), constant="-x**2")
    assert check(ARC, left, relation="==").verdict == "proved"
    assert check(ARC, form(output(0), constant="-sin(x)")).amount == pytest.approx(math.sin(1))


@pytest.mark.parametrize(
    ("atom", "value"),
    [
        (output(0, 0.25), 3 / 16),
        (output(1, 1), -1),
        (output(2, 1), -2),
        (Norm((F,)), math.sqrt(5)),
        (Aggregate("integral", UNIT, form(output(0))), 1 / 6),
        (Aggregate("integral", UNIT, form(Nonlinear("power", (form(output(2)),), 2))), 4),
        (Aggregate("integral", UNIT, form(Nonlinear("power", (form(output(1)),), 2))), 1 / 3),
    ],
)
def test_finite_conditions(atom, value):
    assert check(ARC, form(atom, constant=-value), None, "==").verdict == "proved"
    assert check(ARC, form(atom, constant=1e-6 - value), None, "==").verdict == "violated"


# x′ = x + u with the feedback 2, the start's spread 3 and the control's 2. The costate is e^(t − 1)
# and x′ = −x + 4e^(t − 1) from 9/e, so x = (7e^−t + 2e^t)/e and u = x′ − x = −14e^(−t − 1).
@pytest.mark.parametrize(
    ("atom", "value"),
    [
        (output(0, 1), 7 / math.e**2 + 2),
        (output(1, 0.5), -14 * math.exp(-1.5)),
        (Norm((F,)), math.sqrt(81 + 98 * (1 - math.exp(-2))) / math.e),
    ],
)
def test_a_working_norm_changes_the_sections_but_not_the_norm(atom, value):
    norm = WorkingNorm.of(np.array([[2.0]]), np.array([3.0]), np.array([2.0]))
    fitted = expansion(replace(system([[1]], [[1]]), working_norm=norm), [[1, 0]], [1])
    assert check(fitted, form(atom, constant=-value), None, "==").verdict == "proved"
    assert check(fitted, form(atom, constant=1e-6 - value), None, "==").verdict == "violated"


def test_a_control_takes_its_value_from_the_right():
    assert check(TENT, form(output(1)), region((0, 0.499))).verdict == "proved"
    found = check(TENT, form(output(1)), region((0, 0.5)))
    assert (found.verdict, found.witness) == ("violated", {"x": 0.5})
    assert check(TENT, form((-1, output(1))), region((0.5, 1))).verdict == "proved"
    # t·u is greatest just before the jump.
    found = check(TENT, form(("-x", output(1)), constant=0.25))
    assert found.amount == pytest.approx(0.25) and found.witness["x"] < 0.5


# Outputs 2 and 3 of x′ = −x + u are the integrals of u. Here u = 2t before t = 1/2, and then 0.
SAW = expansion(system([[-1]], [[1]]), [[0.5, 2], [0.5, 3]], [1, -2])


def test_a_bound_that_fails_only_just_left_of_a_jump_is_violated():
    assert check(SAW, form((-1, output(1)), constant=1)).verdict == "proved"
    found = check(SAW, form((-1, output(1)), constant=1 - 1e-8))
    assert found.verdict == "violated" and 0.5 - 5e-9 < found.witness["x"] < 0.5


def test_a_bound_that_fails_only_on_a_span_of_one_rounding_is_violated():
    spike = expansion(system([[-1]], [[1]]), [[0.5, 2], [np.nextafter(0.5, 1), 2]], [-2, 2])
    assert check(spike, form((-1, output(1)), constant=1)).verdict == "violated"
    assert check(spike, form((-1, output(1)), constant=1), region((0.51, 1))).verdict == "proved"


@pytest.mark.parametrize(
    ("atom", "value"),
    [
        # x = 2(t − 1 + e^−t) up to the jump, and then decays.
        (output(0, 1), (2 * math.exp(-0.5) - 1) * math.exp(-0.5)),
        (output(1, 0.25), 0.5),
        (Norm((F,)), math.sqrt(1 / 6)),
    ],
)
def test_the_integrals_of_a_control_give_it_a_level_and_a_slope(atom, value):
    assert check(SAW, form(atom, constant=-value), None, "==").verdict == "proved"
    assert check(SAW, form(atom, constant=1e-6 - value), None, "==").verdict == "violated"


@pytest.mark.parametrize("rate", [-300, -20, 20, 300])
def test_stiff_and_unstable_systems(rate):
    # A section at the start is the free motion, here scaled to a greatest value of about 1.
    top = math.exp(-max(rate, 0))
    free = expansion(system([[rate]], [[1]]), [[0, 0]], [top])
    for sign in (1, -1):
        band = form((sign, output(0)), constant=f"1e-11 - {sign * top} * exp({rate} * x)")
        assert check(free, band).verdict == "proved"
    assert check(free, form((-1, output(0)), constant=1 - 1e-7)).verdict == "violated"


def test_fast_modes_that_mix_are_followed_to_the_end():
    # The modes have rates −1 and −399. At the end, W = ∫ E·BBᵀ·Eᵀ and E·Eᵀ are in closed form.
    mixed = expansion(system([[-200, 199], [199, -200]], [[1], [1]]), [[1, 0]], [1])
    value = (1 - math.exp(-2)) / 2 + math.exp(-2) / 2
    assert check(mixed, form(output(1, 1), constant=-value), None, "==").margin > -1e-13
    spinning = expansion(system([[0, 1], [-90_000, 0]], [[0], [1]]), [[0, 0]], [1])
    wave = form(output(0), constant="-cos(300 * x)")
    assert check(spinning, wave, relation="==").verdict == "proved"


@pytest.mark.parametrize(("one", "verdict"), [(1, "proved"), (1 + 1e-7, "violated")])
def test_the_state_that_carries_a_drift_must_be_one(one, verdict):
    falling = expansion(system([[0, -9.8], [0, 0]], [[1], [0]], drift=True), [[0, 1]], [one])
    (found,) = certify(*setting(falling)).checks
    assert (found.verdict, found.hard) == (verdict, True)


@pytest.mark.parametrize(
    ("fitted", "atom", "reason"),
    [
        (ARC, output(0, "x + 0.5"), "outside its interval"),
        (ARC, output(3), "only the states and controls"),
        (ARC, at("x", 0, order=(1, 0)), "only the states and controls"),
        (ARC, output(2, "1 - x"), "own time"),
        (expansion(DOUBLE_INTEGRATOR, [[0.5, 2]], [1]), output(0), "not a state"),
        (expansion(DOUBLE_INTEGRATOR, [[0.5, 5]], [1]), output(0), "not a state"),
        (expansion(system([[1e9]], [[1]]), [[0.5, 0]], [1]), output(0), "time constants"),
        (replace(ARC, kernel=system([[math.nan]], [[1]])), output(0), "invalid setting"),
    ],
)
def test_what_cannot_be_read_is_unknown(fitted, atom, reason):
    found = check(fitted, form(atom, constant=10))
    assert found.verdict == "unknown" and reason in found.reason


@pytest.mark.parametrize("seed", range(1, 4))
def test_random_trajectories_agree_with_the_oracle(seed):
    assert compare(*random_trajectory_case(seed), 1e-4, 300).verdict == "proved"
    assert compare(*random_trajectory_case(seed), -1e-4, 300).verdict == "violated"


def test_random_integrals_of_controls_agree_with_the_oracle():
    case = random_trajectory_case(5, integrals=True)
    assert compare(*case, 1e-4, 300).verdict == "proved"
    assert compare(*case, -1e-4, 300).verdict == "violated"
