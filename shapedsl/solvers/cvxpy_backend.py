"""The CVXPY back end. The solver is always named, so that an installed MOSEK is never picked."""

import threading
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from shapedsl.diagnostics.muting import warnings_muted
from shapedsl.model.formulas import Array
from shapedsl.program.cone_program import Answer, Block, Status, unpack
from shapedsl.program.standard_form import StandardForm
from shapedsl.solvers.catalogue import INTEGER_GAP

# CVXPY numbers its variables and constraints from one unguarded counter.
_NUMBERING = threading.Lock()
_TOLERANCE = 1e-9
_SETTINGS: dict[str, dict[str, Any]] = {
    # On these dense rows QDLDL takes about half the time of the supernodal factorization.
    "clarabel": dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), _TOLERANCE)
    | {"direct_solve_method": "qdldl"},
    "scs": {"eps_abs": _TOLERANCE, "eps_rel": _TOLERANCE, "max_iters": 20_000},
    "mosek": dict.fromkeys(("MSK_DPAR_MIO_TOL_REL_GAP", "MSK_DPAR_MIO_TOL_ABS_GAP"), INTEGER_GAP),
    "highs": {"mip_rel_gap": INTEGER_GAP, "mip_abs_gap": INTEGER_GAP},
    "scip": {"limits/gap": INTEGER_GAP, "numerics/feastol": 1e-8, "misc/catchctrlc": False},
}
_TIME_SETTINGS = {
    "clarabel": "time_limit",
    "scs": "time_limit_secs",
    "mosek": "MSK_DPAR_OPTIMIZER_MAX_TIME",
    "highs": "time_limit",
    "scip": "limits/time",
}
# Among many exponential cones, Clarabel gives up on short steps that it would recover from.
_PATIENT_CLARABEL = {
    "equilibrate_enable": False,
    "min_switch_step_length": 1e-3,
    "min_terminate_step_length": 1e-6,
}
_STATUSES: dict[str, Status] = {
    cp.OPTIMAL: "optimal",
    cp.OPTIMAL_INACCURATE: "optimal",  # The driver's recheck decides.
    cp.USER_LIMIT: "optimal",
    cp.INFEASIBLE: "infeasible",
    cp.INFEASIBLE_INACCURATE: "infeasible",
    cp.UNBOUNDED: "unbounded",
    cp.UNBOUNDED_INACCURATE: "unbounded",
}


@dataclass(frozen=True)
class _Posed:
    """A CVXPY problem and its variable."""

    problem: Any
    x: Any
    homes: list[tuple[Any, slice] | None]  # Each block's constraint, and its rows there.


def to_cvxpy(form: StandardForm, objective_scale: float = 1.0, maximize: bool = False) -> Any:
    """The form as a `cvxpy.Problem`, with its objective multiplied by `objective_scale`."""
    with _NUMBERING:
        problem = _pose(form).problem
        objective = objective_scale * problem.objective.expr
        sense = cp.Maximize(-objective) if maximize else cp.Minimize(objective)
        return cp.Problem(sense, problem.constraints)


def solve(form: StandardForm, solver: str, seconds: float | None) -> Answer:
    """The solver's own answer, unchecked, with one dual vector for each block.

    With integers, `bound` is the solver's dual bound. A search that its time limit stopped has the
    status "time_limit", and an `x` if it found one.
    """
    deadline = None if seconds is None else time.monotonic() + seconds
    with _NUMBERING:
        posed = _pose(form)
    answer = _attempt(form, posed, solver, {}, deadline)
    is_late = deadline is not None and time.monotonic() >= deadline
    if answer.status != "failed" or solver != "clarabel" or is_late:
        return answer
    return _attempt(form, posed, solver, _PATIENT_CLARABEL, deadline)


def _attempt(
    form: StandardForm, posed: _Posed, solver: str, more: dict[str, Any], deadline: float | None
) -> Answer:
    """The steps of `Problem.solve`, which would warn of inaccuracy and drop the dual bound."""
    problem, settings = posed.problem, _SETTINGS[solver] | more
    # Only this back end takes a batch of matrices, and CVXPY warns unless it is named.
    backend = cp.SCIPY_CANON_BACKEND if "psd" in form.cones else None
    try:
        with np.errstate(all="ignore"):
            with _NUMBERING:
                data, chain, inverse = problem.get_problem_data(
                    solver.upper(), canon_backend=backend, solver_opts={}
                )
            if deadline is not None:
                settings[_TIME_SETTINGS[solver]] = max(deadline - time.monotonic(), 1e-3)
            is_mosek = solver == "mosek"
            options = {"mosek_params": settings} if is_mosek else settings
            with warnings_muted() if is_mosek else nullcontext():  # It warns at its time limit.
                raw = chain.solve_via_data(problem, data, solver_opts=options)
            bound, is_stopped = _SEARCHES[solver](raw) if form.integers else (-np.inf, False)
            solution = chain.invert(raw, inverse)
            status = _STATUSES.get(solution.status, "failed")
            if status == "optimal":
                problem.unpack(solution)
    except Exception as error:  # MOSEK raises its own types through CVXPY.
        return Answer("failed", detail=str(error).split(". ")[0])
    bound += form.constant  # CVXPY keeps the constant back from the solver.
    if status != "optimal" or posed.x.value is None:
        status = "time_limit" if is_stopped else "failed" if status == "optimal" else status
        return Answer(status, bound=bound, detail=solution.status)
    duals = tuple(_dual(block, home) for block, home in zip(form.blocks, posed.homes, strict=True))
    x, status = np.asarray(posed.x.value, dtype=float), "time_limit" if is_stopped else status
    return Answer(status, x, bound=bound, duals=duals, detail=solution.status)


def _scip_search(raw: Any) -> tuple[float, bool]:
    model = raw["model"]
    bound = model.getDualbound()
    return -np.inf if model.isInfinity(-bound) else bound, model.getStatus() == "timelimit"


def _highs_search(raw: Any) -> tuple[float, bool]:
    return raw["info"].mip_dual_bound, raw["model_status"] == "kTimeLimit"


def _mosek_search(raw: Any) -> tuple[float, bool]:
    import mosek

    task, kind = raw["task"], mosek.soltype.itg
    is_solved = task.getsolsta(kind) == mosek.solsta.integer_optimal
    is_stopped = not is_solved and task.getprosta(kind) in (
        mosek.prosta.prim_feas,
        mosek.prosta.unknown,
    )
    if task.getintinf(mosek.iinfitem.mio_obj_bound_defined):
        return task.getdouinf(mosek.dinfitem.mio_obj_bound), is_stopped
    # What the presolve settles may have no relaxation, and so no bound of its own.
    return task.getprimalobj(kind) if is_solved else -np.inf, is_stopped


# From a mixed-integer solver's raw result: its dual bound, and whether it was stopped early.
_SEARCHES: dict[str, Callable[[Any], tuple[float, bool]]] = {
    "scip": _scip_search,
    "highs": _highs_search,
    "mosek": _mosek_search,
}


def _pose(form: StandardForm) -> _Posed:
    x = cp.Variable(form.size, name="x", integer=(list(form.integers),) if form.integers else False)
    objective = form.linear @ x + form.constant
    if form.squares.shape[0]:
        objective += cp.sum_squares(form.squares @ x + form.squares_offset)
    homes: list[tuple[Any, slice] | None] = [None] * len(form.blocks)
    constraints = []
    # CVXPY's cost is per constraint, so all linear rows of a kind go in one.
    for cone in ("zero", "nonneg"):
        chosen = [i for i, b in enumerate(form.blocks) if b.cone == cone and len(b.offset)]
        if chosen:
            matrix = sparse.vstack([form.blocks[i].matrix.sparse() for i in chosen], format="csr")
            rows = matrix @ x + np.concatenate([form.blocks[i].offset for i in chosen])
            constraints.append(rows >= 0 if cone == "nonneg" else -rows == 0)
            ends = np.cumsum([len(form.blocks[i].offset) for i in chosen])
            for i, end in zip(chosen, ends, strict=True):
                homes[i] = constraints[-1], slice(end - len(form.blocks[i].offset), end)
    for i, block in enumerate(form.blocks):
        if block.width > 1 and len(block.offset):
            constraints.append(_conic(block, x))
            homes[i] = constraints[-1], slice(None)
    return _Posed(cp.Problem(cp.Minimize(objective), constraints), x, homes)


def _conic(block: Block, x: Any) -> Any:
    cones = cp.reshape(block.matrix.sparse() @ x + block.offset, (-1, block.width), order="C")
    if block.cone == "soc":
        return cp.SOC(cones[:, 0], cones[:, 1:], axis=1)
    if block.cone == "psd":
        units = unpack(np.eye(block.width))
        flat = cones @ units.reshape(block.width, -1)
        return cp.PSD(cp.reshape(flat, (-1, *units.shape[1:]), order="C"))
    if block.cone == "exp":
        return cp.ExpCone(cones[:, 0], cones[:, 1], cones[:, 2])
    return cp.PowCone3D(cones[:, 0], cones[:, 1], cones[:, 2], block.exponent)


def _dual(block: Block, home: tuple[Any, slice] | None) -> Array:
    value = home[0].dual_value if home else None
    if home is None or value is None or (block.width > 1 and value[0] is None):
        return np.zeros(len(block.offset))
    if block.width == 1:
        return np.asarray(np.ravel(value)[home[1]], dtype=float)
    count = len(block.offset) // block.width
    if block.cone == "psd":
        units = unpack(np.eye(block.width)).reshape(block.width, -1)
        return np.asarray(np.reshape(value, (count, -1)) @ units.T).ravel()
    return np.hstack([np.reshape(part, (count, -1)) for part in value]).ravel()
