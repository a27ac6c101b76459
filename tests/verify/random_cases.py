"""Seeded random expansions and parts, and the comparison of their verdicts with the oracle."""

from dataclasses import replace

import numpy as np

from shapedsl.model.checked import Constraint, Part
from shapedsl.model.formulas import Number, apply
from shapedsl.model.kernels import (
    KernelProduct,
    KernelSum,
    Linear,
    Polynomial,
    ScaledKernel,
    WorkingNorm,
)
from shapedsl.verify import certify
from tests import oracle
from tests.verify.cases import (
    F,
    G,
    at,
    expansion,
    form,
    gaussian,
    hessian,
    matern,
    matrix,
    output,
    periodic,
    region,
    setting,
    system,
    users,
)

SMOOTH = 4
# Each kernel with the number of derivatives that may be taken of it, in both points together.
KERNELS = {
    "gaussian": (gaussian(0.23), SMOOTH),
    "laplace": (matern(0.5, 0.4), 0),
    "matern 3/2": (matern(1.5, 0.3), 2),
    "matern 5/2": (matern(2.5, 0.6), 4),
    "matern 7/2": (matern(3.5, 0.2), SMOOTH),
    "periodic": (periodic(0.7, 1.1), 3),
    "linear": (Linear((0,)), SMOOTH),
    "polynomial": (Polynomial((0,), 5), SMOOTH),
    "sum": (KernelSum((ScaledKernel(Number(0.3), gaussian(0.2)), matern(2.5, 1))), SMOOTH),
    "product": (KernelProduct((matern(1.5, 0.5), periodic(1.3, 2))), 2),
    "nested": (KernelProduct((KernelSum((gaussian(0.4), Linear((0,)))), gaussian(1))), 3),
    "cauchy": (users("1 / (1 + (dist / 0.3)**2)"), 3),
    "rational": (users("(1 + dist * dist)**-1.5 * exp(dot - dot_aa / 4 - dot_bb / 4)"), 2),
    "indefinite": (users("tanh(2 * dot - 1) + cos(3 * (a - b))"), 2),
    "rough radial": (users("(1 + 3 * dist) * exp(-3 * dist)"), 2),
    "rounded": (users("(1 + sqrt(5) * dist + 5 * dist**2 / 3) * exp(-sqrt(5) * dist)"), 4),
    "absolute": (users("exp(-abs((b - a) / 0.3))"), 0),
    "brownian": (users("min(a, b)"), 0),
    "spline": (users("min(a, b)**2 * (3 * max(a, b) - min(a, b)) / 6"), 2),
}
PLANAR_KERNELS = {
    "gaussian 2": (gaussian((0.3, 0.6)), 3),
    "swapped axes": (gaussian((0.3, 0.6), (1, 0)), 3),
    "additive": (KernelSum((matern(2.5, 0.5, (1,)), gaussian(0.3, (0,)))), 3),
    "tensor": (KernelProduct((matern(1.5, 0.8, (1,)), gaussian(0.6, (0,)))), 1),
    "laplace 2": (matern(0.5, (1, 2)), 0),
    "matern 2": (matern(2.5, (0.8, 1.3)), 2),
    "periodic 2": (periodic((3, 2), (2, 2)), 1),
    "polynomial 2": (Polynomial((0, 1), 3), 3),
    "cauchy 2": (users("1 / (1 + dist**2)", (0, 1)), 1),
    "rough radial 2": (users("(1 + dist) * exp(-dist) * (1 + dot)", (0, 1)), 1),
}
COEFFICIENTS = ["1", "-1", "0.3", "x", "cos(3 * x)", "abs(x - 0.4)", "1 / (1 + x)"]
CONSTANTS = ["0", "sin(4 * x)", "x**1.5", "max(x, 0.6)", "log(2 + x)", "2**x", "tanh(3 * x - 1)"]


def random_case(seed, name=None):
    """A problem, an estimate and a part on a region within the unit box."""
    random = np.random.default_rng(seed)
    every = KERNELS | PLANAR_KERNELS
    name = name or [*every][seed % len(every)]
    (kernel, smoothness), arity = every[name], 1 + (name in PLANAR_KERNELS)

    def order(most):
        return np.bincount(random.integers(arity, size=random.integers(most + 1)), minlength=arity)

    count, own = random.integers(2, 7), smoothness // 2
    centres, orders = random.uniform(0, 1.1, (count, arity)), [order(own) for _ in range(count)]
    coefficients = random.normal(size=count) * 0.3 ** np.sum(orders, axis=1)
    if arity == 1 and own and random.random() < 0.4:
        # Two close centres with opposite weights cancel, as in a real fit.
        gap = 10.0 ** random.integers(-7, -2)
        centres[1], orders[0], orders[1] = centres[0] + gap, [0], [0]
        coefficients[:2] = 0.1 / gap, -0.1 / gap
    slopes = random.normal(size=arity)
    fitted = expansion(kernel, centres, coefficients, orders, random.normal(), slopes, centres[0])

    lines = [["x"], ["x"], ["x"], ["0.7 * x + 0.1"], ["1 - x / 3"], [0.35]]
    points = lines if arity == 1 else [["x", "z"], ["x", "z"], ["z", "x"], ["x", 0.5]]
    terms = [
        (
            random.choice(COEFFICIENTS),
            at(*points[random.integers(len(points))], order=order(smoothness - own)),
        )
        for _ in range(random.integers(1, 3))
    ]
    boxes = [np.sort(random.random((2, arity)), axis=0) for _ in range(random.integers(1, 3))]
    if random.random() < 0.5:
        boxes[0] = np.array([[0.0] * arity, [1.0] * arity])
    if len(boxes) > 1 and random.random() < 0.5:
        boxes[1][1, -1] = boxes[1][0, -1]
    left = form(*terms, constant=random.choice(CONSTANTS))
    return *setting(fitted), Part(left, ">=", region(*boxes))


def random_cuts(random, arity):
    """One to three cuts that keep a point near the middle of the unit box."""
    kept, names, cuts = random.uniform(0.3, 0.7, arity), "xzv"[:arity], []
    for _ in range(random.integers(1, 4)):
        offsets = [f"({x} - {c})" for x, c in zip(names, kept, strict=True)]
        reach = random.uniform(0.2, 0.4)
        if random.random() < 0.4:
            cuts.append(f"{reach**2} - " + " - ".join(f"{u}**2" for u in offsets))
        else:
            cuts.append(f"{reach}" + "".join(f" + {random.normal()} * {u}" for u in offsets))
    return cuts


def random_spatial_case(seed):
    """By turns: a cut region, a Hessian, and a matrix of functions on a cut region."""
    random = np.random.default_rng(seed)
    arity, count = 2 + (seed % 4 == 3), random.integers(3, 7)
    kernel = gaussian(random.uniform(0.4, 0.9, arity))
    functions = {
        member: expansion(kernel, random.random((count, arity)), random.normal(size=count))
        for member in (F, G)
    }
    box = [0] * arity, [1] * arity
    cut, zero = region((*box, *random_cuts(random, arity))), (0,) * arity
    if seed % 3 == 0:
        slope = at(order=np.eye(arity, dtype=int)[0])
        part = Part(form((random.choice(COEFFICIENTS[:5]), slope)), ">=", cut)
    elif seed % 3 == 1:
        part = matrix(hessian(arity), region(box))
    else:
        f, g = at(order=zero), at(order=zero, member=G)
        part = matrix([form(f), form(("x", g)), form(g, constant="z")], cut)
    return *setting(functions), part


def random_trajectory_case(seed, integrals=False):
    random = np.random.default_rng(seed)
    states, controls, count = random.integers(1, 4), random.integers(1, 3), random.integers(2, 6)
    rates = random.normal(size=(states, states)) * random.choice([0.3, 1.5])
    kernel = system(rates, random.normal(size=(states, controls)), -0.5, 1)
    centres = np.stack([random.uniform(-0.7, 1.2, count), random.integers(states, size=count)], 1)
    centres[:, 0] = centres[:, 0].clip(-0.5, 1)
    terms = [
        (random.choice(COEFFICIENTS), output(random.integers(states + controls))),
        (
            random.normal(),
            output(random.integers(states), random.choice(["x", "1 - x / 3", "0.2"])),
        ),
    ]
    part = Part(form(*terms, constant=random.choice(CONSTANTS)), ">=", region((0, 1)))
    coefficients = random.normal(size=count)
    if seed % 2:
        spreads = (random.uniform(0.3, 2, size) for size in (states, controls))
        norm = WorkingNorm.of(random.normal(size=(controls, states)), *spreads)
        kernel = replace(kernel, working_norm=norm)
    if integrals:
        centres[1:, 1] = states + controls + random.integers(2 * controls, size=count - 1)
    return *setting(expansion(kernel, centres, coefficients)), part


def lifted(part, amount):
    """The part plus a constant, times the identity for a matrix."""
    rows, columns = np.triu_indices(part.size)
    forms = [
        replace(entry, constant=apply("add", entry.constant, Number(amount * (i == j))))
        for entry, i, j in zip(part.forms, rows.tolist(), columns.tolist(), strict=True)
    ]
    return replace(part, entries=tuple(forms)) if part.entries else replace(part, form=forms[0])


def compare(problem, estimate, part, lift, samples=2000):
    """Shift a part so that its least value is `lift`, and hold its verdict against the oracle."""
    least, point = oracle.minimum(part, problem, estimate, samples)
    part = lifted(part, lift - float(least))
    truth = oracle.slack(part, problem, estimate, point)
    (check,) = certify(problem, estimate, [Constraint("c", (part,))]).checks
    assert check.margin <= truth + 1e-25
    if check.verdict == "violated":
        witnessed = oracle.slack_at_witness(part, problem, estimate, check.witness)
        assert witnessed <= -check.amount + 1e-25
        assert check.amount > (0 if part.entries else check.tolerance)
        assert oracle.contains(part.domain, [*check.witness.values()])
    return check
