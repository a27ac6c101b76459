"""A fit as the weighted least squares that match its objective near the solution."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from shapedsl.diagnostics import DataError, Diagnostic
from shapedsl.inference.cells import counted
from shapedsl.inference.conditions import Condition, condition_of
from shapedsl.inference.curvature import MOST_DENSE, Curvature, squared_lengths
from shapedsl.inference.design import Design
from shapedsl.inference.noise import Noise, curvatures_of, noise_of
from shapedsl.inference.rows import Observed
from shapedsl.inference.unknowns import plan_of, unknowns_of
from shapedsl.model.formulas import Array
from shapedsl.model.losses import Kinked
from shapedsl.model.options import Options
from shapedsl.model.turns import placed
from shapedsl.program.cone_program import Indices, Sparse
from shapedsl.records import codes
from shapedsl.records.record import Record
from shapedsl.spaces.unknowns import Ridge

# A coefficient's column is centred if its mean is so many of its standard deviations from zero.
_FAR = 100.0
# The precision of a spare weight, as a multiple of the most that the data give any.
_SPARE = 1e3


class Linearized:
    """The rows of each output as `matrices`, and what follows from them.

    The unknowns' coefficients are `shifts` times those that the matrices multiply.
    """

    def __init__(self, record: Record, observed: list[Observed], options: Options) -> None:
        self.record, self.plan = record, plan_of(record)
        self.unknowns = unknowns_of(record, observed, options)
        self.observed = observed = [counted(record, own) for own in observed]
        self.design = Design(record, self.unknowns)
        matrices = [self.design.of(own.output.prediction, own.points) for own in observed]
        self._shifts = self._centring(matrices)
        self.matrices = [own if self._shifts is None else own @ self._shifts for own in matrices]
        mapping = self.unknowns.mapping
        self._mapping = mapping.toarray() if mapping.shape[0] <= MOST_DENSE else mapping

    def coefficients(self, weights: Array) -> Array:
        found = self._mapping @ weights
        return np.asarray(found if self._shifts is None else self._shifts @ found)

    def on_weights(self, rows: Sparse) -> Sparse:
        """Rows over the unknowns' coefficients, as rows over the weights."""
        return (rows if self._shifts is None else rows @ self._shifts) @ self.unknowns.mapping

    def at_rows(self, place: int, weights: Array, rows: Indices | None = None) -> Array:
        """What some weights add to an output's values, or to those of some of its rows."""
        matrix = self.matrices[place] if rows is None else self.matrices[place][rows]
        return np.asarray(matrix @ (self._mapping @ weights))

    def combined(self, pulls: Sequence[Array]) -> Array:
        """Pulls on each output's values, as pulls on the weights."""
        total = sum(own.T @ pull for own, pull in zip(self.matrices, pulls, strict=True))
        return np.asarray(self._mapping.T @ total)

    def gram(self, masses: Sequence[Array]) -> Array | Sparse:
        """The sum over the rows of each one's mass times its outer product."""
        pairs = zip(self.matrices, masses, strict=True)
        return self.products(scaled_rows(matrix, np.sqrt(own)) for matrix, own in pairs)

    def products(self, parts: Iterable[Sparse]) -> Array | Sparse:
        """The sum of the outer products of some rows like those of the matrices, in the weights."""
        first, *others = map(_products, parts)
        total: Sparse = sum(others, first)
        mapping = self._mapping
        if sparse.issparse(total) and _is_thin(total) and _is_thin(self.unknowns.mapping):
            return sparse.csr_array(mapping.T @ total @ mapping)
        half = mapping.T @ (total.toarray() if sparse.issparse(total) else total)
        return np.asarray(mapping.T @ half.T)

    @cached_property
    def equalities(self) -> tuple[Sparse, Array]:
        """Rows over the weights that the model fixes, and their values."""
        found = [own for own in self.conditions("==") if own.points.count]
        rows = [*(self.on_weights(own.rows) for own in found), self.conventions]
        goals = [own.constants for own in found] + [own.offset for own in self.unknowns.conventions]
        return sparse.vstack(rows, "csr"), -np.concatenate([[], *goals])

    @cached_property
    def conventions(self) -> Sparse:
        """Those of the equalities that no constraint states."""
        rows = map(self.design.of_functionals, self.unknowns.conventions)
        return self.on_weights(
            sparse.vstack([sparse.csr_array((0, self.unknowns.size)), *rows], "csr")
        )

    def conditions(self, relation: str) -> list[Condition]:
        """Those that the solve imposed: the equalities, or for ">=" all the others."""
        parts = (
            part
            for constraint in self.record.model.constraints
            for part in placed(constraint, self.record.estimate.places).parts
            if (part.relation == "==") == (relation == "==")
            and (part.is_mass or self.plan.treatment(constraint, part) in ("hard", "sampled"))
        )
        return [own for part in parts if (own := condition_of(self.design, part))]

    @cached_property
    def noises(self) -> list[Noise]:
        first = self._first_curvature
        return [*map(noise_of, self.observed, self.leverages(first, self._first_masses))]

    @cached_property
    def masses(self) -> list[Array]:
        """Each row's curvature in the objective."""
        if not self._is_robust:
            return self._first_masses
        return [own.rows.weights * own.curvatures for own in self.noises]

    @cached_property
    def information(self) -> Array | Sparse:
        """The curvature of the losses."""
        return self.gram(self.masses) if self._is_robust else self._first_gram

    @cached_property
    def curvature(self) -> Curvature:
        return self.curved(self.information) if self._is_robust else self._first_curvature

    @cached_property
    def ridges(self) -> list[Ridge]:
        """A spare one is so strong that its weights do next to nothing."""
        information = self._first_gram.diagonal()
        return [
            own._replace(rows=own.rows * np.sqrt(_SPARE * (own.rows @ information).max() or 1.0))
            if own.is_spare
            else own
            for own in self.unknowns.ridges
        ]

    def curved(self, gram: Array | Sparse, held: Sparse | None = None) -> Curvature:
        """With the fit's own ridges, and its equalities unless other rows are to be `held`."""
        ridges = [own.rows for own in self.ridges]
        return Curvature(gram, ridges, self.equalities[0] if held is None else held)

    def unconstrained(
        self, curvature: Curvature, masses: Sequence[Array]
    ) -> tuple[Array, list[Array]]:
        """The weights that are best with no inequality, and the residuals that they leave."""
        aims = [
            # A sample's residuals are scaled down, to be as noisy as the mean of all their copies.
            rows.values
            - rows.points.evaluate(rows.output.prediction.constant)
            - rows.slopes / noise.curvatures / np.sqrt(rows.copies)
            for rows, noise in zip(self.observed, self.noises, strict=True)
        ]

        def misses() -> list[Array]:
            return [own - self.at_rows(place, best) for place, own in enumerate(aims)]

        best, prior = curvature.meeting(self.equalities[1]), curvature.prior
        for _ in range(2):  # The second step takes up the rounding of a far level.
            pull = self.combined([*map(np.multiply, masses, misses())])
            best += curvature.solve(pull - prior.T @ (prior @ best))
        return best, misses()

    def leverages(self, curvature: Curvature, masses: Sequence[Array]) -> list[Array]:
        spread = np.asarray(self._mapping @ curvature.spread)
        found = zip(self.matrices, masses, self.observed, strict=True)
        return [np.minimum(m / o.copies * squared_lengths(x, spread), 1) for x, m, o in found]

    def prior_unit(self, ridge: Ridge, noises: Sequence[Noise]) -> float:
        """The variance of each of a ridge's rows, by the outputs that read its members."""
        reading = (n for n in noises if ridge.members & {*n.rows.output.prediction.members()})
        return float(np.mean([own.prior_unit for own in [*reading] or noises]))

    def require_freedom(self) -> None:
        for noise in (own for own in self.noises if own.freedom < 1 - 1e-3):
            rows, fits = noise.rows, self.record.model.fits
            message = (
                f"the fit of `{rows.output.label}` spends {rows.count - noise.freedom:.1f} degrees "
                f"of freedom on {rows.count:,.0f} rows, which leaves none to measure the noise with"
            )
            span = next(fit.span for fit in fits if rows.source in fit.outputs)
            advice = "this needs more rows, or a larger ridge"
            raise DataError(Diagnostic(codes.NO_INTERVALS, message, span, advice))

    @property
    def _is_robust(self) -> bool:
        return any(isinstance(own.loss, Kinked) for own in self.observed)

    @cached_property
    def _first_masses(self) -> list[Array]:
        return [own.weights * curvatures_of(own) for own in self.observed]

    @cached_property
    def _first_gram(self) -> Array | Sparse:
        return self.gram(self._first_masses)

    @cached_property
    def _first_curvature(self) -> Curvature:
        return self.curved(self._first_gram)

    def _centring(self, matrices: Sequence[Sparse]) -> Sparse | None:
        """A column of times is nearly a constant, and its products would lose the rest."""
        places, mapping = [*self.unknowns.variables.values()], self.unknowns.mapping
        if not places:
            return None
        stacked, count = sparse.vstack(matrices, "csr"), sum(own.shape[0] for own in matrices)
        means = stacked[:, places].sum(axis=0) / count
        squares = (stacked[:, places] ** 2).sum(axis=0) / count
        is_far = (squares - means**2) * _FAR**2 < means**2
        sums, few = mapping.T @ stacked.sum(axis=0), (stacked[:64] @ mapping).toarray()
        is_level = (np.abs(few - 1) < 1e-9).all(axis=0) & (np.abs(sums / count - 1) < 1e-9)
        if not is_level.any():
            return None
        level = mapping[:, np.flatnonzero(is_level)[:1]]
        shifts = np.zeros(self.unknowns.size)
        shifts[places] = means * is_far
        shifts[level.nonzero()[0]] = 0
        if not shifts.any():
            return None
        return sparse.eye_array(len(shifts), format="csr") - level @ sparse.csr_array(shifts[None])


def scaled_rows(matrix: Sparse, factors: Array) -> Sparse:
    entries = matrix.data * factors.repeat(np.diff(matrix.indptr))
    return sparse.csr_array((entries, matrix.indices, matrix.indptr), matrix.shape)


def _is_thin(matrix: Sparse) -> bool:
    return bool(matrix.shape[0] > MOST_DENSE and 8 * matrix.nnz < matrix.shape[0] * matrix.shape[1])


def _products(rows: Sparse) -> Array | Sparse:
    if 8 * rows.nnz < rows.shape[0] * rows.shape[1] > 100_000:
        return rows.T @ rows
    whole = rows.toarray()
    return np.asarray(whole.T @ whole)
