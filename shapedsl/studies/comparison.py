"""One table for every way to treat a model's inequalities."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from shapedsl.diagnostics import ModelError, ShapeError, printable
from shapedsl.diagnostics.layout import aligned, figure
from shapedsl.fits import Fit
from shapedsl.model.formulas import Array
from shapedsl.model.options import Options
from shapedsl.parallel import progress, run_each
from shapedsl.reports.plots import require_matplotlib
from shapedsl.solvers import Solver
from shapedsl.solvers.catalogue import resolve_solver
from shapedsl.storage import strict_json
from shapedsl.studies.holdout import Split, pooled_loss, splits
from shapedsl.studies.methods import METHODS, Methods, Run
from shapedsl.studies.paths import vector
from shapedsl.studies.subject import Solution, Subject, bad_study, reason

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CAUTIONS = {
    "flattened": "FLATTENED: the margins reduced the fit to its trend",
    "gap_missed": "short of the optimum",
}


@dataclass(frozen=True, eq=False)
class Row:
    """One method. If it failed, `verdict` is "failed", `error` says why and the figures are None.

    `violation` sums C over the constraints, and `worst` and `share` are the largest among them.
    `verdict` is the verifier's worst on those that are written without `penalty` or `within`.
    """

    method: str
    status: str = "failed"
    verdict: str = "failed"
    loss: float | None = None
    violation: float | None = None
    worst: float | None = None
    share: float | None = None
    held_out_loss: float | None = None
    gap: float | None = None
    solves: int = 0
    seconds: float = 0.0
    violations: Mapping[str, float] = field(default_factory=dict)
    multipliers: Mapping[str, float] = field(default_factory=dict)
    thresholds: Mapping[str, float] | None = None
    notes: tuple[str, ...] = ()
    error: str | None = None
    fit: Fit | None = field(default=None, repr=False)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """`comparison["hard"]` is that method's row. `held_out` says how rows were held out."""

    name: str
    rows: tuple[Row, ...]
    hyperparameters: Mapping[str, object]
    held_out: str | None

    def __getitem__(self, method: str) -> Row:
        return {row.method: row for row in self.rows}[method]

    def to_dict(self) -> dict[str, Any]:
        """What `shapedsl compare --json` prints."""
        report = {
            "status": "compared" if any(row.fit is not None for row in self.rows) else "failed",
            "rows": [{k: v for k, v in vars(row).items() if k != "fit"} for row in self.rows],
            "hyperparameters": self.hyperparameters,
            "held_out": self.held_out,
        }
        return dict(strict_json(report))

    def plot(self) -> "Figure":
        """A Matplotlib figure of each method's fit, figures and slack, with violations marked."""
        require_matplotlib()
        from shapedsl.studies.plots import plot_comparison

        return plot_comparison(self.name, self.rows)

    def __str__(self) -> str:
        header = ("method", "loss", "held out", "C", "worst", "share", "verdict", "solves", "time")
        notes = [
            f"{row.method}: {note}" for row in self.rows for note in (row.error, *row.notes) if note
        ]
        sections = [
            [f"{self.name}: every method has the same kernel and ridge"],
            aligned([_cells(row) for row in self.rows], header),
            self._by_constraint(),
            notes + [f"held out: {self.held_out}"] * bool(self.held_out),
        ]
        return printable("\n\n".join("\n".join(lines) for lines in sections if lines))

    def __repr__(self) -> str:
        return str(self)

    def _by_constraint(self) -> list[str]:
        solved = [row for row in self.rows if row.violations]
        names = list(solved[0].violations) if solved else []
        lines = [[name, *(figure(row.violations[name], 3) for row in solved)] for name in names]
        return aligned(lines, ["C of", *(row.method for row in solved)]) if len(names) > 1 else []


@progress("comparing")
def compare(
    subject: Subject,
    options: Options,
    multipliers: object,
    thresholds: object,
    holdout: float | None,
    folds: int | None,
    seed: int,
) -> Comparison:
    if multipliers is not None and thresholds is not None:
        raise bad_study("give `multipliers` or `thresholds`, not both")
    methods = Methods(
        options,
        None if multipliers is None else vector(subject, "multipliers", multipliers),
        None if thresholds is None else vector(subject, "thresholds", thresholds),
    )
    held = splits(subject, holdout, folds, seed)
    resolve_solver(options.solver)
    hyperparameters = subject.settled.hyperparameters
    solved = run_each(partial(_row, methods, subject), METHODS, options, "methods")
    rows = [replace(row, fit=solution.fit) if solution else row for row, solution in solved]
    rows = _with_held_out(rows, methods, held)
    scheme = f"{folds} folds" if holdout is None else f"{figure(100 * holdout)}% of the rows"
    described = f"{scheme}, seed {seed}; the loss without the ridge" if held else None
    return Comparison(subject.problem.model.source.name, tuple(rows), hyperparameters, described)


def _row(methods: Methods, subject: Subject, method: str) -> tuple[Row, Solution | None]:
    """The row without its fit, which travels better as a solution."""
    solver, started = _solver(methods), time.perf_counter()
    try:
        run = methods.run(method, subject, solver)
        row, solution = _measured(method, run), run.solution
    except ShapeError as error:
        # Balls alone may refuse a sound model; otherwise the call itself is wrong.
        if isinstance(error, ModelError) and method != "ball":
            raise
        row, solution = Row(method, error=reason(error)), None
    return replace(row, solves=solver.solves, seconds=time.perf_counter() - started), solution


def _measured(method: str, run: Run) -> Row:
    solution = run.solution
    outcome, measured = solution.outcome, solution.outcome.violations.values()
    verdicts = {check.verdict for check in solution.certificate.checks if check.hard}
    caution = _CAUTIONS.get(outcome.status, "")
    if caution and outcome.gap is not None:
        caution += f", with a gap of {figure(outcome.gap, 2)}"
    return Row(
        method,
        outcome.status,
        next((verdict for verdict in ("violated", "unknown") if verdict in verdicts), "proved"),
        outcome.loss,
        violation=sum((found.index for found in measured), 0.0),
        worst=max((found.worst for found in measured), default=0.0),
        share=max((found.share for found in measured), default=0.0),
        gap=outcome.gap,
        violations=solution.fit.violations,
        multipliers=outcome.multipliers,
        thresholds=run.thresholds,
        notes=tuple(filter(None, (run.note, caution))),
        error=reason(solution.failure) if solution.failure else None,
    )


def _with_held_out(rows: Sequence[Row], methods: Methods, held: Sequence[Split]) -> list[Row]:
    """Each split settles its own smoothness and tunes its own multipliers, from its own rows."""
    settled = run_each(_settled, held, methods.options, "smoothness of the splits")
    tasks = [(row.method, split) for row in rows if row.fit is not None for split in settled]
    results = run_each(partial(_held_sums, methods), tasks, methods.options, "held-out fits")
    by_method: dict[str, list[Array | str]] = {row.method: [] for row in rows}
    for (method, _), result in zip(tasks, results, strict=True):
        by_method[method].append(result)
    return [_pooled(row, by_method[row.method]) for row in rows]


def _settled(split: Split) -> Split | str:
    """The split, which now carries its smoothness to every method; or why it has none."""
    afresh = replace(split.training.options, started=time.time())
    split = replace(split, training=replace(split.training, options=afresh))
    try:
        _ = split.training.settled
    except ShapeError as error:
        return reason(error)
    return split


def _held_sums(methods: Methods, task: tuple[str, Split | str]) -> Array | str:
    method, split = task
    if isinstance(split, str):
        return split
    try:
        return split.sums(methods.run(method, split.training, _solver(methods)).solution.record)
    except ShapeError as error:
        return reason(error)


def _pooled(row: Row, results: Sequence[Array | str]) -> Row:
    if failures := [result for result in results if isinstance(result, str)]:
        return replace(row, notes=(*row.notes, f"no held-out loss: {failures[0]}"))
    sums = [result for result in results if not isinstance(result, str)]
    return replace(row, held_out_loss=pooled_loss(sums)) if sums else row


def _solver(methods: Methods) -> Solver:
    return Solver(methods.options.solver, methods.options.time_limit)


def _cells(row: Row) -> list[str]:
    def shown(value: float | None, digits: int) -> str:
        return "" if value is None else figure(value, digits)

    return [
        row.method,
        shown(row.loss, 6),
        shown(row.held_out_loss, 6),
        shown(row.violation, 3),
        shown(row.worst, 3),
        "" if row.share is None else f"{figure(100 * row.share, 3)}%",
        f"{row.verdict}, flattened" if row.status == "flattened" else row.verdict,
        str(row.solves),
        f"{row.seconds:.2f} s",
    ]
