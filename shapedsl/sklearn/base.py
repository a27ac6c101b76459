"""What the estimators share: checking samples, solving the completed model, and predicting."""

import warnings
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from shapedsl import semantics
from shapedsl.api import Model
from shapedsl.diagnostics import DataError, Diagnostic, ShapeWarning, Source
from shapedsl.model.certificate import Certificate
from shapedsl.model.checked import FitStatement
from shapedsl.model.formulas import Array
from shapedsl.model.options import Options
from shapedsl.records.codes import OUTSIDE_REGION
from shapedsl.sklearn import settings
from shapedsl.sklearn.codes import unsuitable_data, unsuitable_model
from shapedsl.sklearn.drafts import Clauses, Draft, Names, names_for
from shapedsl.sklearn.samples import columns_of, has_dates, has_labels, is_frame, pooled, weights_of

# The models that have been reported to predict outside their region, each with its report.
_REPORTED: dict[str, Diagnostic] = {}


@dataclass(eq=False, repr=False)
class ShapeEstimator(BaseEstimator):  # type: ignore[misc]
    """The base of the estimators. Its fields are the parameters that all of them have."""

    model: str | Model = ""
    _: KW_ONLY
    kernel: str | None = None
    bandwidth: object = None
    ridge: float | None = None
    params: Mapping[str, float] | None = None
    method: str = Options.method
    gap: float = Options.gap
    time_limit: float | None = Options.time_limit
    n_jobs: int | None = Options.jobs

    @property
    def certificate_(self) -> Certificate:
        """A verdict on each constraint."""
        check_is_fitted(self)
        return self.fit_.certificate

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fit_")

    def _targets(self, y: Any, weights: Array) -> Array:
        return np.asarray(check_array(y, ensure_2d=False, dtype=np.float64, input_name="y"))

    def _accept(self, statement: FitStatement) -> None:
        """Refuse a `fit` whose outputs are not what this estimator predicts."""
        if len(statement.outputs) > 1:
            message = f"the `fit` has {len(statement.outputs)} outputs, and this estimator has one"
            advice = "for quantile curves, use ShapeQuantileRegressor"
            raise unsuitable_model(message, statement.span, advice)

    def _loss(self) -> tuple[str | None, tuple[float, ...]]:
        """The loss as text, or else the levels of a pinball loss."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Complete the model for these features, solve it and prove its constraints.

        Args:
            X: An array or a data frame, with a row for each sample.
            y: The target of each sample.
            sample_weight: The weight of each sample, from 0.

        Returns:
            The estimator itself. Its class has an example.
        """
        # A failure must not leave an earlier fit beside the new features' names.
        self.__dict__.pop("fit_", None)
        draft = Draft(self.model)
        kernel = settings.kernel_text(self.kernel, self.bandwidth)
        clauses = Clauses(kernel, settings.ridge_text(self.ridge), *self._loss())
        # scikit-learn would count dates in whatever unit their dtype has, which may change.
        self._reads_labels = has_dates(X) or (draft.has_terms and has_labels(X))
        if self._reads_labels:
            validate_data(self, X, y, skip_check_array=True)
            check_consistent_length(X, y := column_or_1d(y, warn=True))
        else:
            X, y = validate_data(self, X, y, dtype=np.float64)
        weights = weights_of(sample_weight, len(y))
        targets = self._targets(y, weights)
        numbered = [f"x{j}" for j in range(self.n_features_in_)]
        labels = [*map(str, getattr(self, "feature_names_in_", numbered))]
        names = names_for(labels, draft.reserved)
        self.arguments_ = names.features

        given = samples = X, targets, weights
        if not (self._reads_labels or draft.counts_rows(names)):
            samples = pooled(*given)
        text = draft.completed(names, clauses, weighted=bool((samples[2] != 1).any()))
        self.model_ = Model(text)
        known = self.params if isinstance(self.params, Mapping) else None
        self._accept(semantics.check(Source("<model>", text), known).fits[0])
        try:
            fit = self.model_.solve(
                self._table(names, *samples),
                self.params,
                method=self.method,
                gap=self.gap,
                time_limit=self.time_limit,
                jobs=self._jobs(),
            )
        except DataError:
            if samples is not given:
                # The same fault is found in the rows as given, and then has the caller's number.
                try:
                    self.model_.check(self._table(names, *given), self.params)
                except DataError as error:
                    raise error from None
            raise
        if fit.dropped_rows:
            raise _missing_values(fit.dropped_rows)
        self.fit_ = fit
        return self

    def _jobs(self) -> int | None:
        is_relative = isinstance(self.n_jobs, int) and self.n_jobs < -1
        return int(effective_n_jobs(self.n_jobs)) if is_relative else self.n_jobs

    def _table(self, names: Names, X: Any, targets: Array, weights: Array) -> dict[str, Any]:
        return self._features(X) | {names.response: targets, names.weight: weights}

    def _features(self, X: Any) -> dict[str, Any]:
        return dict(zip(self.arguments_, columns_of(X), strict=True))

    def _predict(self, X: Any) -> Array:
        check_is_fitted(self)
        as_given = self._reads_labels and is_frame(X)
        dtype = None if self._reads_labels else np.float64
        X = validate_data(self, X, reset=False, skip_check_array=as_given, dtype=dtype)
        values, cautions = self.fit_._predicted(self._features(X))
        for caution in cautions:
            # Nearly every fold of a cross-validation holds out a row beyond the others.
            is_outside = caution.code == OUTSIDE_REGION
            if not is_outside or _REPORTED.setdefault(str(self.model), caution) is caution:
                warnings.warn(str(caution), ShapeWarning, stacklevel=3)
        if missing := int(np.isnan(values).reshape(len(values), -1).any(axis=1).sum()):
            raise _missing_values(missing)
        return values


def _missing_values(count: int) -> DataError:
    message = f"X has a missing value (NaN) in {count:,} of its rows"
    return unsuitable_data(message, "drop those rows, or put an imputer before the estimator")
