"""The result of a solve."""

import copy
import os
import warnings
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shapedsl.diagnostics import DataError, Diagnostic, ShapeWarning, printable
from shapedsl.fits.functions import look_up, names_in
from shapedsl.model.certificate import Certificate
from shapedsl.model.formulas import Array
from shapedsl.model.options import Options
from shapedsl.records import codes
from shapedsl.records.prediction import predict, targets_of
from shapedsl.records.proving import prove
from shapedsl.records.record import Record
from shapedsl.reports.summary import summary
from shapedsl.reports.verdicts import verdict_entries
from shapedsl.storage.loading import fault_in, load_record, read_record
from shapedsl.storage.outcome_codec import outcome_figures, strict_json
from shapedsl.storage.saving import MOST_BYTES, saved_text
from shapedsl.storage.writing import open_output
from shapedsl.tables import as_path

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from shapedsl.inference import Intervals


class Fit:
    """Fitted functions and variables, with their certificate.

    It comes from `Model.solve` or `load_fit`. `fit[name]` gives a function, state,
    control, variable or let.
    """

    def __init__(self, record: Record, certificate: Certificate | None = None) -> None:
        self._record = record
        self._certificate = certificate

    @property
    def status(self) -> str:
        """How the solve ended: "optimal", "gap_missed", "flattened" or "unproved"."""
        return self._record.outcome.status

    @property
    def method(self) -> str:
        return self._record.outcome.method

    @property
    def objective(self) -> float:
        return self._record.outcome.objective

    @property
    def loss(self) -> float:
        """The objective less the penalties."""
        return self._record.outcome.loss

    @property
    def violations(self) -> dict[str, float]:
        """Each constraint's violation index C: measured, and exactly 0 where it is proved."""
        return {name: found.index for name, found in self._record.outcome.violations.items()}

    @property
    def multipliers(self) -> dict[str, float]:
        """The λ of each softened constraint: as given, or the dual of its threshold."""
        return dict(self._record.outcome.multipliers)

    @property
    def lower_bound(self) -> float | None:
        """A bound on the exact optimum: from above, for a model that only maximizes."""
        return self._record.outcome.lower_bound

    @property
    def gap(self) -> float | None:
        return self._record.outcome.gap

    @property
    def distance_bound(self) -> float | None:
        """A bound on the RKHS distance to the exact solution, for a strongly convex objective."""
        return self._record.outcome.distance_bound

    @property
    def hyperparameters(self) -> dict[str, Any]:
        """Each function's kernel, trend and ridge, and which were chosen from the data."""
        return copy.deepcopy(dict(self._record.outcome.hyperparameters))

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        return self._record.outcome.warnings

    @property
    def dropped_rows(self) -> int:
        """How many rows, of all tables, were left out for a missing value."""
        return sum(count.dropped for count in self._record.rows.values())

    @property
    def outputs(self) -> tuple[str, ...]:
        """What each column of `predict` holds."""
        return tuple(target.label for target in targets_of(self._record.model))

    @property
    def certificate(self) -> Certificate:
        """A verdict on each constraint. A loaded fit works it out on first use."""
        if self._certificate is None:
            self._certificate, _ = prove(self._record, None, None)
        return self._certificate

    def __getitem__(self, name: str) -> Any:
        return look_up(self._record, name)

    def __contains__(self, name: object) -> bool:
        return name in names_in(self._record)

    def predict(self, data: object) -> Array:
        """The shape is (rows,) for one output, else (rows, outputs). A missing input gives NaN."""
        values, cautions = self._predicted(data)
        warn_caller(cautions)
        return values

    def _predicted(self, data: object) -> tuple[Array, tuple[Diagnostic, ...]]:
        """What `predict` returns, and what it warns of."""
        prediction = predict(self._record, data)
        values = prediction.values[:, 0] if len(prediction.labels) == 1 else prediction.values
        return values, prediction.warnings

    def intervals(
        self,
        data: object,
        level: float = 0.95,
        *,
        draws: int | None = None,
        seed: int = 0,
        training: object = None,
        time_limit: float | None = None,
        jobs: int | None = None,
        scheduler: str | None = None,
    ) -> "Intervals":
        """Pointwise confidence bounds on `predict(data)`, as `lower, upper` in its units and shape.

        They come from a seeded bootstrap, each of whose draws is proved to obey the model. A loaded
        fit needs its `training` rows, unless their file is still where it was.
        """
        from shapedsl.inference import Intervals, bootstrap, draws_for

        options = Options(time_limit=time_limit, jobs=jobs, scheduler=scheduler)
        count, prediction = draws_for(level, draws), predict(self._record, data)
        drawn = bootstrap(self._record, training, count, seed, options)
        lower, upper = bounds = drawn.around(prediction, data, level)
        warn_caller((*prediction.warnings, *drawn.warnings))
        return Intervals(lower[:, 0], upper[:, 0]) if len(prediction.labels) == 1 else bounds

    def verify(self, text: str | None = None, data: object = None) -> Certificate:
        """Prove the model's constraints afresh, or those in `text`, imposed or not.

        With `data`, rows, cells, reductions and `K` are read from it instead of from the fit.
        """
        certificate, found = prove(self._record, text, data)
        if alteration := self._record.alteration:
            # An altered file is refused, unless the verdicts have something worse to say.
            is_broken = any(c.hard and c.verdict == "violated" for c in certificate.checks)
            if text is None and not is_broken:
                raise DataError(alteration)
            found += (alteration,) * (text is None)
        warn_caller(found)
        return certificate

    def summary(self) -> str:
        return summary(self._record, self.certificate)

    def to_dict(self) -> dict[str, Any]:
        """The summary's figures in strict JSON types, as `shapedsl solve --json` prints them."""
        record, outcome = self._record, self._record.outcome
        report = outcome_figures(outcome) | {
            "proved": self.certificate.proved,
            "constraints": verdict_entries(self.certificate, outcome.activity),
            "variables": {str(name): value for name, value in record.estimate.variables.items()},
            "params": record.params,
            "implied_fit": record.model.implied_fit,
            "rows": {name: vars(count) for name, count in record.rows.items()},
            "dropped_rows": self.dropped_rows,
            "warnings": [warning.to_json() for warning in outcome.warnings],
        }
        return dict(strict_json(report))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one JSON file. An earlier file of that name survives a failure."""
        target = as_path(path, "file to save to")
        text = saved_text(self._record, target.parent)
        _require_loadable(text, target)
        with open_output(target, self._record.inputs) as file:
            file.write(text)

    def plot(self, data: object = None, *, interval: float | None = None) -> "Figure":
        """A Matplotlib figure of the fit and its constraints.

        The rows drawn are `data`, or those fitted if they are at hand. `interval` is the level of
        a band of uncertainty.
        """
        from shapedsl.reports.plots import plot_fit

        return plot_fit(self._record, self.certificate, data, interval)

    def _repr_html_(self) -> str:
        from shapedsl.reports.pages import fit_fragment

        return fit_fragment(self._record, self.certificate)

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        name = self._record.model.source.name
        return printable(f"<Fit of {name}: {self.status}, objective {self.objective:.7g}>")

    def __reduce__(self) -> tuple[object, ...]:
        # The saved format outlives a release, and leaves the training rows behind.
        record = self._record
        return _unpickle, (saved_text(record), record.inputs, dict(record.paths), record.model_path)


def load_fit(path: str | os.PathLike[str]) -> Fit:
    """Read a fit that `Fit.save` or `shapedsl solve --out` wrote."""
    record = load_record(as_path(path, "saved fit"))
    record.require_unaltered()
    return Fit(record)


def _require_loadable(text: str, target: Path) -> None:
    """Reading it back holds a file to every limit of loading, while the fit is still at hand."""
    if len(text) > MOST_BYTES:
        message = f"the fit would take over {MOST_BYTES >> 20} MB, more than can be loaded"
        advice = "a constraint `on rows` saves its columns: state it on a region instead"
        raise DataError(Diagnostic(codes.CANNOT_WRITE, message, suggestion=advice))
    if fault := fault_in(text):
        message = f"cannot save {target}, because it would not load again: {fault}"
        raise DataError(Diagnostic(codes.CANNOT_WRITE, message))


def warn_caller(diagnostics: Iterable[Diagnostic]) -> None:
    """Warn at the line that called the public function which calls this."""
    for diagnostic in diagnostics:
        warnings.warn(str(diagnostic), ShapeWarning, stacklevel=3)


def _unpickle(
    text: str, inputs: tuple[Path, ...], paths: dict[str, Path], model_path: Path | None = None
) -> Fit:
    record = read_record(text, "in the pickle")
    return Fit(replace(record, inputs=inputs, paths=paths, model_path=model_path))
