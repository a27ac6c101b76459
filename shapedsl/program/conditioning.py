"""An exact change of unknowns and rows that makes a program easy on a solver.

Equalities are eliminated, so that they hold to rounding. The rest is centred, whitened and
scaled, so that the solver sees the same numbers whatever the data's units.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from shapedsl.model.formulas import Array
from shapedsl.model.losses import Density, Kinked
from shapedsl.program.cone_program import ROUNDING, Answer, Block, ConeProgram, Indices, LossBlock
from shapedsl.program.equalities import VANISHED, eliminate, fill_duals, is_eliminated
from shapedsl.program.matrix import Matrix, finite
from shapedsl.program.substitution import Substitution
from shapedsl.program.symmetric import Storage

# Sizes and directions are judged on so many rows of a cover, and of a loss.
_SAMPLED_ROWS, _SAMPLED_TARGETS = 500, 2000
_SYMMETRIC = ("nonneg", "soc", "psd")
_FAR = 1e4  # In natural sizes.
_CENTRE_RIDGE = 1e-9  # Keeps the centre tame where the model has no ridge.


class Rewrite(NamedTuple):
    """A block over y, the rows that it keeps, what each was divided by, and its backoff."""

    block: Block
    kept: Indices
    scales: Array
    backoffs: Array


@dataclass(frozen=True, eq=False)
class Conditioned:
    """A `program` over y, with x = centre + transform @ y and objective / `objective_scale`."""

    original: ConeProgram
    program: ConeProgram
    centre: Array
    transform: Substitution
    objective_scale: float
    rewrites: tuple[Rewrite, ...]
    loss_scales: tuple[float, ...]

    def restore(self, answer: Answer) -> Answer:
        """The answer to the original program."""
        scale = self.objective_scale
        x = self.centre + self.transform @ answer.x
        duals, eased = [np.zeros(len(block.offset)) for block in self.original.blocks], 0.0
        for dual, rewrite, solved in zip(duals, self.rewrites, answer.duals, strict=True):
            dual[rewrite.kept] = solved * scale / rewrite.scales
            eased += float(rewrite.backoffs @ solved)
        slopes = [s * scale / unit for s, unit in zip(answer.slopes, self.loss_scales, strict=True)]
        fill_duals(self.original, duals, slopes)
        objective = self.original.objective(x)
        bound = min(objective, (answer.bound - eased) * scale)
        return Answer(answer.status, x, objective, bound, tuple(duals), tuple(slopes))


def condition(program: ConeProgram, backoff: float, guess: Array | None) -> Conditioned | None:
    """Condition around a guess at the solution. None means that the equalities rule it out."""
    eliminated = eliminate(program)
    if eliminated is None:
        return None
    start, free = eliminated
    samples = [
        _Sample.of(loss.thinned(max(_SAMPLED_TARGETS, 4 * len(loss.design.columns))), program, free)
        for loss in program.losses
    ]
    if guess is None:
        centre = _least_squares_centre(samples, start, free)
    else:
        centre = start + free @ free.row((guess - start) / program.scales**2)
    centre[list(program.integers)] = 0

    naturals = [block.matrix.row_norms(program.scales) for block in program.blocks]
    _draw_in(centre, program, naturals, free)
    scale = _objective_scale(program, samples, naturals, centre)
    units = tuple(sample.unit(centre) for sample in samples)
    transform = _whitened(program, samples, units, naturals, centre, free, scale)

    rewrites = []
    for block, natural in zip(program.blocks, naturals, strict=True):
        rewrite = _rewrite_block(block, natural, program, centre, free, transform, backoff)
        if rewrite is None:
            return None
        rewrites.append(rewrite)
    losses = [
        _rewrite_loss(loss, centre, transform, unit, scale)
        for loss, unit in zip(program.losses, units, strict=True)
    ]
    constant = program.constant + float(program.linear @ centre)
    conditioned = ConeProgram(
        linear=transform.row(program.linear) / scale,
        constant=(constant + sum(shift for _, shift in losses)) / scale,
        losses=tuple(loss for loss, _ in losses),
        blocks=tuple(rewrite.block for rewrite in rewrites),
        scales=np.ones(transform.shape[1]),
        integers=tuple(map(transform.place, program.integers)),
    )
    return Conditioned(program, conditioned, centre, transform, scale, tuple(rewrites), units)


@dataclass(frozen=True, eq=False)
class _Sample:
    """Some rows of a loss, their natural sizes, and its design over the free unknowns."""

    loss: LossBlock
    naturals: Array
    design: Matrix

    @staticmethod
    def of(loss: LossBlock, program: ConeProgram, free: Substitution) -> "_Sample":
        naturals = loss.design.row_norms(program.scales)[loss.index]
        return _Sample(loss, naturals, free.rows(loss.design))

    def unit(self, x: Array) -> float:
        """The size of the residuals, or else of the values; 1 for a linear predictor."""
        loss, function = self.loss, self.loss.function
        if function.in_unit(1.0) is None:
            return 1.0
        if function.has_scale:
            return function.parameter
        sizes = np.abs(loss.values(x) - (loss.targets if function.of_residual else 0))
        total, least = float(loss.weights @ sizes), float(loss.weights @ self.naturals)
        least *= 1e-4 if function.of_residual or total else 1
        return max(total, least) / (float(loss.weights.sum()) or 1.0) or 1.0

    def stride(self, unit: float) -> float:
        """How many natural sizes a step must span for misses of this size to show.

        A robust loss pulls no harder from afar, so in far shorter steps its pull passes for none.
        """
        natural = float(self.naturals.max(initial=0))
        return unit / natural if isinstance(self.loss.function, Kinked) and natural else 0.0

    def curvatures(self, unit: float) -> Array:
        """The multiples of a squared miss that equal the loss at misses of this size."""
        misses = np.full(len(self.naturals), unit)
        return self.loss.function.cost(misses, self.loss.targets) / unit**2


def _least_squares_centre(samples: list[_Sample], start: Array, free: Substitution) -> Array:
    """Where the losses, each taken as squared, are least under the equalities."""
    read = np.unique(np.concatenate([np.zeros(0, np.intp), *(s.design.columns for s in samples)]))
    cliques = [np.searchsorted(read, sample.design.columns) for sample in samples]
    storage = Storage.of(len(read), cliques)
    normal, pull = storage.zeros(), np.zeros(free.shape[1])
    for sample, places in zip(samples, cliques, strict=True):
        loss, unit = sample.loss, sample.unit(start)
        curvatures = sample.curvatures(unit)
        misses = loss.function.aim(loss.targets, unit) - loss.values(start)
        normal[storage.square(places)] += sample.design.gram(loss.gathered(curvatures))
        pull += sample.design.combine(loss.gathered(curvatures * misses))
    if not normal.any():
        return start.copy()
    diagonal = normal[storage.diagonal]
    normal[storage.diagonal] += _CENTRE_RIDGE * diagonal.clip(np.median(diagonal[diagonal > 0]))
    if (root := storage.root(finite(normal))) is None:
        raise np.linalg.LinAlgError
    pull[read] = root.solve(finite(pull[read]))
    return start + free @ pull


def _draw_in(
    centre: Array, program: ConeProgram, naturals: list[Array], free: Substitution
) -> None:
    """Where a row is far out, as `f <= t` is at a large level, a scalar that it reads follows."""
    movable = np.zeros(program.size, bool)
    movable[free.lone] = True
    movable[list(program.integers)] = False
    for block, natural in zip(program.blocks, naturals, strict=True):
        if block.cone in ("nonneg", "soc") and len(natural):
            shortfalls = block.shortfall(centre)
            cone = int(shortfalls.argmax())
            if shortfalls[cone] > _FAR * natural[cone * block.width]:
                rows, columns, values = block.matrix.entries
                own = np.flatnonzero((rows == cone * block.width) & movable[columns])
                if len(own):
                    chosen = own[np.abs(values[own] * program.scales[columns[own]]).argmax()]
                    centre[columns[chosen]] += shortfalls[cone] / values[chosen]


def _objective_scale(
    program: ConeProgram, samples: list[_Sample], naturals: list[Array], centre: Array
) -> float:
    """The objective at the centre, unless meeting the rows from there may cost far more."""
    move = 0.0
    for block, sizes in zip(program.blocks, naturals, strict=True):
        if block.cone in _SYMMETRIC:
            reach = sizes.reshape(-1, block.width).max(axis=1)
            move = max(move, (block.shortfall(centre)[reach > 0] / reach[reach > 0]).max(initial=0))
    objective, floor = program.constant + float(program.linear @ centre), 0.0
    for sample in samples:
        loss, function = sample.loss, sample.loss.function
        if np.isfinite(value := loss.value(centre)):
            objective += value
        cost = float(loss.weights @ function.cost(min(move, 1) * sample.naturals, loss.targets))
        # A log has no natural zero, so its value says nothing of its scale.
        floor += cost if isinstance(function, Density) else 1e-3 * cost
    if program.is_local and program.natural:
        floor = min(floor, program.natural)  # A spline's penalty is vast on coefficients at random.
    return max(abs(objective), floor, program.least_scale, program.negligible) or 1.0


def _whitened(
    program: ConeProgram,
    samples: list[_Sample],
    units: tuple[float, ...],
    naturals: list[Array],
    centre: Array,
    free: Substitution,
    scale: float,
) -> Substitution:
    """Let each unknown move as far as the centre is out, unless a unit step would change much.

    That is: the objective by more than its size, or the lazy rows by more than theirs.
    """
    stride = max([1.0, *map(_Sample.stride, samples, units)])
    weighted = []
    for block, natural in zip(program.blocks, naturals, strict=True):
        if block.lazy and len(block.offset):
            cones = np.arange(len(natural)).reshape(-1, block.width)
            rows = cones[:: -(-len(natural) // _SAMPLED_ROWS)].ravel()
            weights = np.full(len(rows), 1 / (float(natural[rows] @ natural[rows]) or 1.0))
            weighted.append((free.rows(block.matrix.take(rows)), weights / stride**2))
    for sample, unit in zip(samples, units, strict=True):
        weights = sample.loss.gathered(sample.curvatures(unit)) / scale
        if isinstance(sample.loss.function, Kinked):
            weights /= max(float(weights.sum()) * unit**2, 1.0)
        weighted.append((sample.design, weights))

    reach = centre / program.scales
    for link in free.links:
        # One far coordinate is a level, which says nothing of how far the others must move.
        if len(far := link.columns[np.abs(reach[link.columns]) > _FAR]) == 1:
            reach[far] = 0
            # Nor does a scalar that has followed it there.
            reach[free.lone[np.abs(reach[free.lone]) > _FAR]] = 0
    out, first = free.row(reach / program.scales), free.first_lone
    matrices = []
    for link, gram in zip(free.links, _grams(free, weighted), strict=True):
        farthest = max(float(out[link.run] @ out[link.run]), stride**2)
        # The relative term keeps the factor defined where rounding swamps the other one.
        gram += np.diag(1 / farthest + 1e-13 * np.diag(gram))
        matrices.append(
            linalg.lapack.dtrtri(linalg.cholesky(finite(gram)))[0] if len(gram) else gram
        )
    sizes = np.maximum(np.abs(out[first:]), stride)
    costs = np.abs(free.row(program.linear)[first:]) * sizes / scale
    factors = sizes / np.maximum(costs / 100, 1)
    factors[np.isin(free.lone, program.integers)] = 1
    return free.followed_by(matrices, factors)


def _grams(free: Substitution, weighted: list[tuple[Matrix, Array]]) -> list[Array]:
    """The Gram matrix of the weighted rows, within each link's run."""
    grams = [np.zeros((link.matrix.shape[1],) * 2) for link in free.links]
    starts = np.array([link.run.start for link in free.links], np.intp)
    for matrix, weights in weighted:
        parts = [Matrix(matrix.shape, (panel,)) for panel in matrix.panels]
        linked = matrix.entries.where(matrix.entries.columns < free.first_lone)
        owners = np.searchsorted(starts, linked.columns, "right")
        parts += [Matrix(matrix.shape, (), linked.where(owners == o)) for o in np.unique(owners)]
        for part in filter(lambda part: len(part.columns), parts):
            owner = int(np.searchsorted(starts, part.columns[0], "right")) - 1
            places = part.columns - starts[owner]
            whole = len(places) == len(grams[owner])
            grams[owner][... if whole else np.ix_(places, places)] += part.gram(weights)
    return grams


def _rewrite_loss(
    loss: LossBlock, centre: Array, transform: Substitution, unit: float, scale: float
) -> tuple[LossBlock, float]:
    """The loss over y, and the constant that it leaves out."""
    function, values = loss.function, loss.values(centre)
    parameter, factor, shift = function.in_unit(unit) or (function.parameter, 1.0, 0.0)
    rewritten = replace(
        loss,
        function=replace(function, parameter=parameter),
        design=transform.rows(loss.design, 1 / unit, share=True),
        targets=(loss.targets - values) / unit
        if function.of_residual
        else function.targets_in(loss.targets, unit),
        weights=loss.weights * (factor / scale),
        offsets=None if function.of_residual else values / unit,
    )
    return rewritten, shift * float(loss.weights.sum())


def _rewrite_block(
    block: Block,
    natural: Array,
    program: ConeProgram,
    centre: Array,
    free: Substitution,
    transform: Substitution,
    backoff: float,
) -> Rewrite | None:
    """None means that the equalities break one of the rows."""
    if is_eliminated(block, program):
        none = np.zeros(0)
        empty = replace(block, matrix=Matrix((0, transform.shape[1])), offset=none)
        return Rewrite(empty, np.zeros(0, np.intp), none, none)
    values, matrix = block.values(centre), transform.rows(block.matrix)
    sizes, kept = matrix.row_norms(), np.arange(len(values))
    if block.width == 1:
        unchanged = free.shape[0] == free.shape[1]
        left = natural if unchanged else free.rows(block.matrix).row_norms()
        if (decided := left <= VANISHED * natural).any():
            if np.any(block.shortfall(centre)[decided] > VANISHED * natural[decided]):
                return None
            kept = np.flatnonzero(~decided)
            values, matrix, sizes = values[kept], matrix.take(kept), sizes[kept]
    else:
        largest = np.maximum(sizes, np.abs(values)).reshape(-1, block.width).max(axis=1)
        sizes = np.repeat(np.where(largest > 0, largest, 1), block.width)
    backoffs = np.zeros(len(kept))
    if backoff and block.backs_off and block.cone in _SYMMETRIC:
        # Rounding the answer to doubles must not take it out of its cone.
        rounding = ROUNDING * (natural + block.matrix.row_norms(centre))[kept] / sizes
        depths = np.maximum(backoff, rounding.reshape(-1, block.width).max(axis=1, initial=0))
        backoffs = np.outer(depths, block.interior).ravel()
    offset = values / sizes - backoffs
    # A row that is far from binding must not set the scale of the solver's tolerances.
    shrink = np.maximum(1, offset) if block.cone == "nonneg" else np.ones(len(kept))
    rewritten = replace(block, matrix=matrix.scaled(1 / (sizes * shrink)), offset=offset / shrink)
    return Rewrite(rewritten, kept, sizes * shrink, backoffs / shrink)
