"""The regressor, the quantile regressor and the classifier."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from scipy import special
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import d2_pinball_score
from sklearn.utils.multiclass import check_classification_targets

from shapedsl.api import Model
from shapedsl.model.checked import FitStatement
from shapedsl.model.formulas import Array, Number
from shapedsl.model.options import Options
from shapedsl.sklearn import settings
from shapedsl.sklearn.base import ShapeEstimator
from shapedsl.sklearn.codes import bad_parameter, unsuitable_data, unsuitable_model
from shapedsl.sklearn.drafts import Draft

_MEDIAN = 0.5


class ShapeRegressor(RegressorMixin, ShapeEstimator):  # type: ignore[misc]
    """Regression whose shape is proved, as in `ShapeRegressor("f increasing").fit(X, y)`.

    `model` holds constraints on `f`, a function of all the features, or a whole model with the
    response `y`. Features go by their column names, or by x0, x1, …. `kernel` and `loss` are text
    as in a model; an omitted kernel, `bandwidth` or `ridge` is chosen from the data. The other
    parameters are those of `Model.solve`.

    After `fit`, `fit_` is the `shapedsl.Fit`, `certificate_` its certificate, `model_` the
    completed model and `arguments_` the features' names in it.
    """

    def __init__(
        self,
        model: str | Model = "",
        *,
        loss: str | None = None,
        kernel: str | None = None,
        bandwidth: object = None,
        ridge: float | None = None,
        params: Mapping[str, float] | None = None,
        method: str = Options.method,
        gap: float = Options.gap,
        time_limit: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.loss = loss
        super().__init__(
            model,
            kernel=kernel,
            bandwidth=bandwidth,
            ridge=ridge,
            params=params,
            method=method,
            gap=gap,
            time_limit=time_limit,
            n_jobs=n_jobs,
        )

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._solve(X, y, sample_weight, settings.loss_text(self.loss))
        return self

    def predict(self, X: Any) -> Array:
        """In the target's units, after the loss's inverse link."""
        return self._predict(X)


class ShapeQuantileRegressor(RegressorMixin, ShapeEstimator):  # type: ignore[misc]
    """Quantile curves that do not cross: `f` is a family, with a member for each of `quantiles`.

    `quantiles_` holds the level of each column of `predict`. The rest is as in `ShapeRegressor`.
    """

    def __init__(
        self,
        model: str | Model = "",
        *,
        quantiles: float | Sequence[float] = _MEDIAN,
        kernel: str | None = None,
        bandwidth: object = None,
        ridge: float | None = None,
        params: Mapping[str, float] | None = None,
        method: str = Options.method,
        gap: float = Options.gap,
        time_limit: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.quantiles = quantiles
        super().__init__(
            model,
            kernel=kernel,
            bandwidth=bandwidth,
            ridge=ridge,
            params=params,
            method=method,
            gap=gap,
            time_limit=time_limit,
            n_jobs=n_jobs,
        )

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._solve(X, y, sample_weight, None, settings.quantile_levels(self.quantiles))
        self._sorts = Draft(self.model).is_shapeless and self.method != "unconstrained"
        return self

    def predict(self, X: Any) -> Array:
        """A column for each level, or a vector if there is one level."""
        values = self._predict(X)
        if values.ndim == 1 or not self._sorts:
            return values
        # Where the curves are proved not to cross, this changes nothing.
        return np.sort(values, axis=1)[:, self.quantiles_.argsort().argsort()]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the pinball loss explained (D²), averaged over the levels."""
        columns = np.atleast_2d(self.predict(X).T)
        scores = [
            d2_pinball_score(y, column, sample_weight=sample_weight, alpha=level)
            for level, column in zip(self.quantiles_, columns, strict=True)
        ]
        return float(np.mean(scores))

    def _accept(self, statement: FitStatement) -> None:
        losses = [output.loss for output in statement.outputs]
        levels = [
            loss.parameter.value
            for loss in losses
            if loss.kind.fits_quantile and isinstance(loss.parameter, Number)
        ]
        if len(levels) < len(losses):
            message = "a quantile regressor's loss is `pinball`, at levels that are not tuned"
            raise unsuitable_model(message, statement.span, "leave the `loss` out")
        asked = settings.quantile_levels(self.quantiles)
        if asked not in ((_MEDIAN,), tuple(levels)):
            message = f"`quantiles` is {self.quantiles!r}, but the model's levels are {levels}"
            raise bad_parameter(message, "leave `quantiles` out", statement.span)
        self.quantiles_ = np.array(levels)


class ShapeClassifier(ClassifierMixin, ShapeEstimator):  # type: ignore[misc]
    """Two classes, by the logistic loss: `f` is the log-odds of the second of `classes_`.

    The parameters and attributes are as in `ShapeRegressor`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._solve(X, y, sample_weight, "logistic")
        return self

    def predict(self, X: Any) -> Any:
        is_second = self._predict(X) > 0.5
        return self.classes_[is_second.astype(int)]

    def predict_proba(self, X: Any) -> Array:
        """A column for each of `classes_`."""
        second = self._predict(X)
        return np.column_stack([1 - second, second])

    def decision_function(self, X: Any) -> Array:
        """The log-odds of the second class, cut off where its probability rounds to 0 or 1."""
        precision = np.finfo(float)
        return np.asarray(
            special.logit(np.clip(self._predict(X), precision.tiny, 1 - precision.epsneg))
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _targets(self, y: Any, weights: Array) -> Array:
        check_classification_targets(y)
        classes, targets = np.unique(y, return_inverse=True)
        if len(classes) > 2:
            # scikit-learn's checks look for the first sentence.
            message = f"Only binary classification is supported. y has {len(classes)} classes"
            raise unsuitable_data(message, "wrap the estimator in OneVsRestClassifier")
        if not np.ptp(targets[weights > 0]):
            raise unsuitable_data("the samples hold only one class, and a classifier needs two")
        self.classes_ = classes
        return np.asarray(targets, dtype=float)
