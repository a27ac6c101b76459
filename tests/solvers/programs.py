"""Cone programs written by hand, and seeded random ones that have a solution."""

import numpy as np
from scipy import sparse, special

from shapedsl.model.losses import LOSSES, Density
from shapedsl.program.cone_program import Block, ConeProgram, LossBlock
from shapedsl.program.matrix import Entries, Matrix, Panel

LIKELIHOODS = {"logistic": 0, "poisson": 0, "gamma": 0, "tweedie": 1.4, "negbin": 2.5}
RESIDUAL_LOSSES = {"squared": 0, "pinball": 0.3, "huber": 0.4}


def loss_of(name, parameter):
    return (LOSSES | {"density": Density})[name](parameter)


def block(cone, matrix, offset, width=1, **more):
    matrix = Matrix.of(sparse.csr_array(np.array(matrix, float)))
    return Block(cone, matrix, np.array(offset, float), width, **more)


def loss(name, design, targets, parameter=0.0, weights=None, offsets=None):
    count = len(targets)
    weights = np.full(count, 1 / count) if weights is None else np.array(weights, float)
    design = Matrix.of(np.array(design, float))
    targets = np.array(targets, float)
    return LossBlock(loss_of(name, parameter), design, np.arange(count), targets, weights, offsets)


def program(linear, *blocks, losses=(), **more):
    linear = np.array(linear, float)
    more = {"scales": np.ones(len(linear)), "least_scale": 0.01 * np.abs(linear).sum()} | more
    return ConeProgram(linear, 0.0, tuple(losses), blocks, **more)


def draw_targets(rng, name, values):
    if name == "logistic":
        return rng.binomial(2, special.expit(values)) / 2
    if name in ("poisson", "tweedie", "negbin"):
        return rng.poisson(np.exp(values)).astype(float)
    if name == "gamma":
        return rng.gamma(3, np.exp(values) / 3)
    return values + 0.5 * rng.standard_t(4, len(values))


def random_program(seed, names=tuple(RESIDUAL_LOSSES), rows=40, cones=12, width=5):
    """Members with a loss each, under blocks that are hard, priced or limited.

    A point that is known to meet the blocks is not the one that the targets are drawn around.
    """
    rng = np.random.default_rng(seed)
    members = int(rng.integers(1, 4))
    kinds = [("nonneg", 1), ("nonneg", 1), ("soc", 3), ("psd", 6), ("psd", 10), ("soc", 9)]
    chosen = [kinds[i] for i in rng.choice(len(kinds), rng.integers(1, 4), replace=False)]
    treatments = rng.choice(["hard", "priced", "limited"], len(chosen))
    counts = [3 * cones if w == 1 else cones for _, w in chosen]
    core = members * width
    size = core + sum(c for c, t in zip(counts, treatments, strict=True) if t != "hard")
    scales = np.ones(size)
    scales[:core] = np.repeat(10.0 ** rng.uniform(-3, 3, members), width)
    inside = np.append(0.3 * rng.normal(size=core), np.zeros(size - core)) * scales

    def reading(count, most):
        starts = width * rng.choice(members, min(members, most), replace=False)
        return tuple(Panel(s, rng.normal(size=(count, width)) / scales[s]) for s in starts)

    linear, blocks, used = np.zeros(size), [], core
    for (cone, each), count, treatment in zip(chosen, counts, treatments, strict=True):
        matrix = Matrix((count * each, size), reading(count * each, 2))
        interior = Block(cone, matrix, np.zeros(count * each), each).interior
        offset = np.outer(rng.uniform(0.05, 1, count), interior).ravel() - matrix @ inside
        if treatment != "hard":
            slacks = Entries.of(sparse.kron(sparse.eye_array(count), interior[:, None]), used)
            matrix = Matrix(matrix.shape, matrix.panels, slacks)
            floors = Matrix((count, size), (), Entries.diagonal(np.ones(count), 0, used))
            blocks.append(Block("nonneg", floors, np.zeros(count)))
            if treatment == "priced":
                linear[used : used + count] = 10 ** rng.uniform(-2, 1) / count
            else:
                total = Matrix((1, size), (), Entries.of(np.full((1, count), -1 / count), used))
                blocks.append(Block("nonneg", total, 10 ** rng.uniform(-3, -1, 1)))
            used += count
        blocks.append(Block(cone, matrix, offset, each))
    if rng.random() < 0.5:
        matrix = Matrix((2, size), reading(2, 2))
        blocks.append(Block("zero", matrix, -(matrix @ inside)))

    losses, truth = [], 0.4 * rng.normal(size=size) * scales
    for start in range(0, core, width):
        name = str(rng.choice(names))
        distinct = rows // int(rng.choice([1, 3]))
        features = rng.normal(size=(distinct, width)) / scales[start]
        design, index = Matrix((distinct, size), (Panel(start, features),)), np.arange(rows)
        index, offsets = index % distinct, rng.normal(size=rows) / 3
        targets = draw_targets(rng, name, (design @ truth)[index] + offsets)
        parameter = (RESIDUAL_LOSSES | LIKELIHOODS)[name]
        weights = rng.uniform(0.2, 2, rows) / rows
        losses.append(LossBlock(loss_of(name, parameter), design, index, targets, weights, offsets))
    groups = tuple(range(start, start + width) for start in range(0, core, width))
    return ConeProgram(linear, 0.0, tuple(losses), tuple(blocks), scales, groups)
