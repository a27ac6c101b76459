"""Least squares on many rows, without holding a value for each.

Where one smooth function of one argument is fitted, narrow bins of rows are each replaced by
three weighted rows: the Gauss rule of the bin's own inputs. The loss is then the same for every
function that is quadratic on each bin, and the bins are so narrow that all nearly are. A spline's
bins are its spans, with a row more than its degree, which is exact.
"""

from collections.abc import Iterator

import numpy as np

from shapedsl.functionals.arrays import Ranker
from shapedsl.functionals.rows import Functionals, Term, diagonal
from shapedsl.functionals.sites import Points
from shapedsl.lowering.expressions import ExpressionLowerer
from shapedsl.lowering.statement import LossTerm, Origin
from shapedsl.model.checked import FitStatement, Output
from shapedsl.model.forms import Evaluation, Form
from shapedsl.model.formulas import Array, Number
from shapedsl.model.losses import SQUARED
from shapedsl.model.problem import Problem
from shapedsl.model.regions import Rows
from shapedsl.spaces.interface import Spaces, kinks

_NODES, _MOST_NODES = 3, 6
_BINS_PER_LENGTH = 24
_FEWEST_BINS, _MOST_BINS = 128, 1600
# The error follows the third derivative, which a rough kernel lets grow far larger.
_FINER_IF_ROUGH = 3
# A fit bends soonest where rows crowd, so crowded bins are cut into up to this many more.
_MOST_CUTS = 256
_FEWEST_ROWS = 20_000
# Few enough that the arrays of one run stay in the processor's cache.
_RUN = 32_768


def row_runs(problem: Problem, table: str) -> Iterator[Points]:
    """All the rows of a table, streamed or not, a run at a time."""
    whole, stream = Points.of(problem, Rows(table)), problem.stream(table)
    parts = (
        (Points(dict(r.columns.items()), len(r.numbers)) for r in stream.runs)
        if stream
        else [whole]
    )
    for part in parts:
        for start in range(0, part.count, _RUN):
            values = {name: column[start : start + _RUN] for name, column in part.values.items()}
            yield Points(values, min(_RUN, part.count - start))


def streamed_parts(
    lowerer: ExpressionLowerer, fit: FitStatement, output: Output
) -> Iterator[LossTerm]:
    """A squared loss, run by run, with the rows' own weights."""
    origin = Origin(output.label, fit.span)
    for rows in row_runs(lowerer.problem, fit.table):
        values = lowerer.lower(Form(output.prediction.terms), rows)
        targets = rows.evaluate(output.response) - rows.evaluate(output.prediction.constant)
        weights = rows.evaluate(output.weight)
        yield LossTerm(SQUARED, values, np.arange(rows.count), targets, weights, origin)


def binned_loss(
    problem: Problem, spaces: Spaces, fit: FitStatement, output: Output
) -> LossTerm | None:
    """None where the loss, the prediction or the space does not allow it."""
    terms = output.prediction.terms
    if (
        not output.loss.kind.is_quadratic
        or len(terms) != 1
        or problem.row_count(fit.table) < _FEWEST_ROWS
    ):
        return None
    ((atom, factor),) = terms
    if not (isinstance(atom, Evaluation) and isinstance(factor, Number) and len(atom.point) == 1):
        return None
    name = atom.member.function
    space, extent = spaces[name], problem.model.function(name).extent
    if extent is None or np.array_equal(*extent.corners()):
        return None
    (low,), (high,) = extent.corners()
    bins = max(_FEWEST_BINS, _BINS_PER_LENGTH * (high - low) / space.length_scales[0])
    nodes = _NODES if space.degree is None else max(space.degree + 1 - atom.order[0], 1)
    is_smooth = space.is_local or space.admits((atom.order[0] + 2,))
    if bins > _MOST_BINS or nodes > _MOST_NODES or not is_smooth:
        return None

    def columns(rows: Points) -> tuple[Array, Array, Array]:
        targets = rows.evaluate(output.response) - rows.evaluate(output.prediction.constant)
        return rows.evaluate(atom.point[0]), targets, rows.evaluate(output.weight)

    inputs, targets, weights = columns(Points.of(problem, Rows(fit.table)))
    grid: _Grid | _Spans
    if space.is_local:
        grid = _Spans(np.unique(np.clip(kinks({name: space})[name], low, high)))
    else:
        bins = int(min(bins * (_FINER_IF_ROUGH if space.is_rough else 1), _MOST_BINS) + 1e-3)
        grid = _Grid(low, high, bins, inputs, weights)
    level, sums = float(targets.mean()), _Sums(grid.count, nodes)
    for rows in row_runs(problem, fit.table):
        inputs, targets, weights = columns(rows)
        sums.add(grid.cut(inputs), targets - level, weights)
    places, means, weights, spread = sums.gauss_rules()
    weights, points = weights / 2, np.clip(grid.uncut(places), low, high)[:, None]
    term = Term(atom.member, atom.order, points, diagonal(np.full(len(points), factor.value)))
    # Each row comes twice, so that what the bins leave unexplained stays in the loss.
    return LossTerm(
        SQUARED,
        Functionals(np.zeros(len(points)), (term,)),
        np.tile(np.arange(len(points)), 2),
        level + np.concatenate([means - spread, means + spread]),
        np.tile(weights, 2),
        Origin(output.label, fit.span),
    )


class _Spans:
    """Bins between given edges. Places are counted in bins."""

    def __init__(self, edges: Array) -> None:
        self._edges, self._places, self.count = edges, np.arange(len(edges)), len(edges) - 1
        self._inner, self._widths = Ranker(edges[1:-1]), np.diff(edges)

    def cut(self, inputs: Array) -> Array:
        spans = self._inner.below(inputs)
        return np.asarray(spans + ((inputs - self._edges[spans]) / self._widths[spans]).clip(0, 1))

    def uncut(self, places: Array) -> Array:
        return np.asarray(np.interp(places, self._places, self._edges))


class _Grid:
    """Even bins, each cut evenly by its share of the weight. Places are counted in bins."""

    def __init__(self, low: float, high: float, bins: int, inputs: Array, weights: Array) -> None:
        self._low, self._width = low, (high - low) / bins
        places = (inputs - low) / self._width
        held = np.bincount(np.clip(places.astype(np.intp), 0, bins - 1), weights, bins)
        cuts = held / (held.sum() or 1) * min(bins / 2, _MOST_CUTS)
        self._starts = np.cumsum([0, *np.maximum(cuts.astype(np.intp), 1)])
        self._edges = np.arange(bins + 1)
        self.count = int(self._starts[-1])

    def cut(self, inputs: Array) -> Array:
        places = (inputs - self._low) / self._width
        if self.count == self._edges[-1]:
            return places
        bins = np.clip(places.astype(np.intp), 0, self._edges[-2])
        return np.asarray(self._starts[bins] + (places - bins) * np.diff(self._starts)[bins])

    def uncut(self, places: Array) -> Array:
        if self.count != self._edges[-1]:
            places = np.interp(places, self._starts, self._edges)
        return self._low + self._width * places


class _Sums:
    """The moments of each bin: Σ w·tᵏ and Σ w·y·tᵏ, with t running from −1 to 1 across it."""

    def __init__(self, bins: int, nodes: int) -> None:
        self._inputs, self._targets = np.zeros((bins, 2 * nodes)), np.zeros((bins, nodes))
        self._squares = 0.0

    def add(self, places: Array, targets: Array, weights: Array) -> None:
        count = len(self._inputs)
        bins = np.clip(places.astype(np.intp), 0, count - 1)
        t, weighted = 2 * (places - bins) - 1, weights * targets
        self._squares += float(weighted @ targets)
        for sums, powers in ((self._inputs, weights), (self._targets, weighted)):
            for k in range(sums.shape[1]):
                powers = powers * t if k else powers
                sums[:, k] += np.bincount(bins, powers, count)

    def gauss_rules(self) -> tuple[Array, Array, Array, float]:
        """Places in bins, targets, weights that sum to one, and the size of what is left."""
        nodes = self._targets.shape[1]
        powers = np.add.outer(np.arange(nodes), np.arange(nodes))
        values, vectors = np.linalg.eigh(self._inputs[:, powers])
        # A bin with fewer distinct inputs than nodes has fewer orthonormal polynomials.
        real = values > 1e-12 * values[:, -1:]
        basis = vectors * np.where(real, 1 / np.sqrt(np.where(real, values, 1)), 0)[:, None]
        t, turns = np.linalg.eigh(basis.mT @ self._inputs[:, powers + 1] @ basis)
        cardinal = basis @ turns
        roots = np.einsum("bk,bkj->bj", self._inputs[:, :nodes], cardinal)
        shares = np.einsum("bk,bkj->bj", self._targets, cardinal)
        kept, total = roots**2 > 1e-14 * self._inputs[:, :1], float(self._inputs[:, 0].sum())
        places = np.arange(len(t))[:, None] + (np.clip(t, -1, 1) + 1) / 2
        left = max(self._squares - float(np.sum(shares[kept] ** 2)), 0.0) / total
        return places[kept], shares[kept] / roots[kept], roots[kept] ** 2 / total, left**0.5
