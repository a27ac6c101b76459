"""How much each fitted function can be expected to vary, and how large its data are."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

from shapedsl.binding.facts import Facts
from shapedsl.binding.traversal import columns_in
from shapedsl.model.checked import CheckedModel, FitStatement, Function, Output
from shapedsl.model.forms import Aggregate, Atom, Evaluation, Member
from shapedsl.model.formulas import Array, Formula, Values, apply
from shapedsl.model.levels import ByLevel, indicated, labelled_columns
from shapedsl.model.problem import Profile
from shapedsl.model.responses import mean_and_spread, root_mean_square, say_of, wild_sides

# A deviation this small beside the values themselves is only their rounding.
_ROUNDING = np.finfo(float).eps
_MOST_SLABS, _FEWEST_IN_SLAB, _MOST_PROFILED = 8, 4, 4000


def measure_responses(
    model: CheckedModel, facts: Facts
) -> tuple[dict[str, float], dict[Member, tuple[Profile, ...]]]:
    """The spreads and the profiles. A function must be able to follow its widest response."""
    spreads: dict[str, float] = {}
    profiles: dict[Member, tuple[Profile, ...]] = {}
    for fit in model.all_fits:
        known: dict[object, Array] = {}
        for output in fit.outputs:
            response = _NetResponse(fit, output, facts, known)
            for name, spread in response.spreads(model).items():
                spreads[name] = max(spread, spreads.get(name, 0.0))
            profiles = response.profiles(model) | profiles
    return {name: own if 0 < own < np.inf else 1.0 for name, own in spreads.items()}, profiles


class _NetResponse:
    """One output's response less its offsets, with each row's say in it, which may be `known`."""

    def __init__(
        self, fit: FitStatement, output: Output, facts: Facts, known: dict[object, Array]
    ) -> None:
        self._fit, self._output, self._facts = fit, output, facts
        self._written = self._on_rows(output.response)
        self._targets = self._written - self._on_rows(output.prediction.constant)
        if output.aim not in known:
            weights = self._on_rows(output.weight)
            known[output.aim] = say_of(self._targets, weights, output.loss.is_robust)
        self._shares = known[output.aim]
        self._by_level = ByLevel(dict(facts.columns.items()), len(self._targets))
        terms = output.prediction.terms
        self._terms = [(atom, factor) for atom, factor in terms if isinstance(atom, Evaluation)]

    def spreads(self, model: CheckedModel) -> dict[str, float]:
        # How far the prediction moves when a function moves by one unit: its strongest term.
        gains = dict.fromkeys((m.function for m in self._output.prediction.members()), 0.0)
        for atom, coefficient in self._terms:
            rows, factors = self._factors(coefficient)
            name, shares = atom.member.function, self._shares[rows]
            if labelled_columns(coefficient) and (own := shares * (factors != 0)).any():
                shares = own / own.sum()
            length = _length_scale(model.function(name), atom.order)
            gains[name] = max(gains[name], root_mean_square(factors, shares) / length)
        for term, coefficient in self._output.prediction.terms:
            for name, factors in self._pooled(term, model):
                factors = factors * self._on_rows(coefficient)
                gains[name] = max(gains[name], root_mean_square(factors, self._shares))
        spread = self._spread()
        return {name: spread / (gain or 1.0) for name, gain in gains.items()}

    def profiles(self, model: CheckedModel) -> dict[Member, tuple[Profile, ...]]:
        """For each member whose values are in the response's units, one along each argument."""
        if self._output.loss.link or self._fit.support is not None:
            return {}
        found, telling = {}, (self._shares > 0) & (self._targets != 0)
        on_rows = cache(self._on_rows)
        for atom, coefficient in self._terms:
            within, factors = self._factors(coefficient)
            read = np.flatnonzero(telling[within] & (factors != 0))
            is_wide = model.function(atom.member.function).is_wide
            if len(read) and not any(atom.order) and not is_wide:
                read = read[:: 1 + len(read) // _MOST_PROFILED]
                targets = self._targets[within[read]]
                # Beside one wild response, a pin would pass for a zero, and get a vast tolerance.
                read = read[wild_sides(targets, targets) == 0]
                rows = within[read]
                sizes = np.abs(self._targets[rows] / factors[read])
                found[atom.member] = tuple(
                    _profile(on_rows(coordinate)[rows], sizes) for coordinate in atom.point
                )
        return found

    def _pooled(self, atom: Atom, model: CheckedModel) -> Iterator[tuple[str, Array]]:
        """How far each row's sum or integral can move with each function in it."""
        if not (isinstance(atom, Aggregate) and atom.is_per_row):
            return
        from shapedsl.model.pooling import pool_of  # It needs SciPy, which is slow to import.

        columns: Values = {
            c: self._on_rows(c) for c in columns_in(atom) if c.table == self._fit.table
        }
        pool = pool_of(atom, columns, len(self._targets), None)
        for inner, factor in atom.body.terms:
            if isinstance(inner, Evaluation):
                length = _length_scale(model.function(name := inner.member.function), inner.order)
                yield name, pool.of_known(apply("abs", factor)) / length

    def _spread(self) -> float:
        if self._output.loss.link:
            return 1.0  # A logit or a logarithm has no unit.
        if self._fit.support is not None:
            return 1 / (self._fit.support.box_volume or 1.0)
        mean, spread = mean_and_spread(self._targets, self._shares)
        is_constant = spread <= _ROUNDING * root_mean_square(self._written, self._shares)
        return abs(mean) if is_constant else spread

    def _factors(self, coefficient: Formula) -> tuple[NDArray[np.intp], Array]:
        """Rows outside which a coefficient is zero, and its values in them."""
        if level := indicated(coefficient):
            rows = self._by_level.rows(*level)
            return rows, np.ones(len(rows))
        return np.arange(len(self._targets)), self._on_rows(coefficient)

    def _on_rows(self, formula: Formula) -> Array:
        return self._facts.on_rows(formula, self._fit.table, self._fit.span)


def _profile(inputs: Array, sizes: Array) -> Profile:
    count = np.clip(len(inputs) // _FEWEST_IN_SLAB, 1, _MOST_SLABS)
    edges = np.unique(np.sort(inputs)[np.arange(1, count) * len(inputs) // count - 1])
    edges = edges[edges < inputs.max()]
    largest = np.zeros(len(edges) + 1)
    np.maximum.at(largest, np.searchsorted(edges, inputs), sizes)
    # A power of two tells the size, and keeps the responses themselves out of a saved fit.
    return Profile(edges, np.ldexp(0.5, np.frexp(largest)[1]))


def _length_scale(function: Function, order: tuple[int, ...]) -> float:
    if function.extent is None:
        return 1.0
    lower, upper = function.extent.corners()
    widths = np.where(upper > lower, upper - lower, np.abs(upper))
    return float(np.prod(np.where(widths > 0, widths, 1.0) ** np.array(order)))
