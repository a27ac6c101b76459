"""The selection of every free hyperparameter, and the statements that would write it down."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from shapedsl import solving
from shapedsl.diagnostics import Diagnostic
from shapedsl.explain.failures import refuse_partial_identities
from shapedsl.model.checked import CheckedModel, Function, density_name
from shapedsl.model.formulas import number
from shapedsl.model.loss_parameters import with_parameters
from shapedsl.model.options import Options
from shapedsl.model.printing import formula_text, name_text, number_text
from shapedsl.model.problem import Problem
from shapedsl.parallel import Deadline
from shapedsl.refine import codes
from shapedsl.selection.alternating import alternated
from shapedsl.selection.choosing import CHOOSING_SHARE, choose_settings
from shapedsl.selection.converging import converged
from shapedsl.selection.settings import Settings, with_settings
from shapedsl.selection.straining import with_knots_enough
from shapedsl.solving.searching import overflow_refused
from shapedsl.spaces.catalogue import specs
from shapedsl.spaces.spec import Setting, SpaceSpec
from shapedsl.syntax import parse, tree


@dataclass(frozen=True, eq=False)
class Selection:
    """A problem with nothing left free, and the record of what was chosen for it.

    With no noise to smooth, chosen knots only stand in for all functions: it `is_discretized`.
    `unsettled` is the share by which the last of them moved the objective, if that was too much.
    """

    problem: Problem
    hyperparameters: Mapping[str, object]
    started: float  # By the performance counter.
    is_discretized: bool = False
    unsettled: float = 0.0

    def describe(self, solved: solving.Solved, seconds: float) -> solving.Solved:
        """A solve of this problem, with the choices and earlier warnings in its outcome."""
        earlier = (*self.problem.model.warnings, *self.problem.warnings)
        outcome = replace(
            solved.outcome,
            seconds=seconds,
            hyperparameters=self.hyperparameters,
            warnings=tuple(dict.fromkeys((*earlier, *solved.outcome.warnings))),
        )
        if self.is_discretized and outcome.bound_scope:
            outcome = replace(outcome, bound_scope="basis", distance_bound=None)
        if self.unsettled and outcome.status == "optimal":
            message = (
                "the fit may be short of the best one: the last knots that were added still moved "
                f"the objective by {self.unsettled:.2g} of itself"
            )
            advice = "write more `knots` where the function bends sharply, or allow a wider `gap`"
            warnings = (*outcome.warnings, Diagnostic(codes.GAP_MISSED, message, None, advice))
            outcome = replace(outcome, status="gap_missed", gap=self.unsettled, warnings=warnings)
        return replace(solved, outcome=outcome)


@overflow_refused()
def select(problem: Problem, options: Options, is_modest: bool = False) -> Selection:
    """Choose what the model leaves free. The choice is the same for every method."""
    started = time.perf_counter()
    refuse_partial_identities(problem)
    deadline = Deadline.after(options.seconds_left(CHOOSING_SHARE))
    choose = partial(choose_settings, options=options, deadline=deadline, is_modest=is_modest)
    estimates, settings = alternated(problem, choose, options, deadline)
    problem = with_parameters(problem, estimates)
    settings = with_knots_enough(problem, settings, deadline)
    settings, unsettled = converged(problem, settings, options, deadline)
    model, chosen = problem.model, hyperparameters(problem.model, settings) | estimates
    is_discretized = not model.fits and any(spec.may_refine for spec in specs(model))
    return Selection(with_settings(problem, settings), chosen, started, is_discretized, unsettled)


def hyperparameters(model: CheckedModel, settings: Settings) -> dict[str, object]:
    """`model` is as written, but for the values of its tuned params."""
    entries = {spec.name: _entry(spec, settings[spec.name]) for spec in specs(model)}
    found: dict[str, object] = {name: entry for name, entry in entries.items() if entry}
    return found | {param.name: float(param.value) for param in model.params if param.tuned}


def _entry(spec: SpaceSpec, setting: Setting) -> dict[str, object]:
    function, (entry, chosen), lines = spec.function, spec.describe(setting), []
    fits = (fit for fit in spec.model.fits if function.members[0] in fit.members)
    if not spec.is_complete:
        clauses = f"kernel {entry['kernel']} trend {setting.trend}{_coupling_text(function)}"
        lines.append(f"function {_heading(spec)} {clauses}")
    if setting.ridge is not None:
        entry["ridge"], chosen = setting.ridge, [*chosen, "ridge"]
        lines.append(f"minimize {number_text(setting.ridge)} * norm({density_name(spec.label)})^2")
    elif entry and (ridges := [number(fit.ridge) for fit in fits if fit.ridge is not None]):
        entry["ridge"] = sum(ridges)
    return entry and entry | {"chosen": chosen} | ({"text": "\n".join(lines)} if lines else {})


def _coupling_text(function: Function) -> str:
    rows = (f"[{', '.join(map(formula_text, row))}]" for row in function.coupling or ())
    return f" coupling [{', '.join(rows)}]" if function.coupling else ""


def _heading(spec: SpaceSpec) -> str:
    """The checked model has forgotten the names of a family's indices, so its source gives them."""
    function, indices = spec.function, ""
    if function.members[0].index:
        name = density_name(function.name)
        declaration = next(
            statement
            for statement in parse(spec.model.source).statements
            if isinstance(statement, tree.FunctionDecl) and statement.name.name == name
        )
        text = spec.model.source.text
        indices = f"[{', '.join(text[i.span.start : i.span.end] for i in declaration.indices)}]"
    return (
        f"{density_name(function.name)}{indices}({', '.join(map(name_text, function.arguments))})"
    )
