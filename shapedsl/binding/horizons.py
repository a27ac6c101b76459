"""Checks on a bound model's trajectory."""

from collections.abc import Iterator

from shapedsl.binding import codes
from shapedsl.binding.facts import Facts
from shapedsl.diagnostics import Diagnostic, ModelError, Span
from shapedsl.model.checked import CheckedModel
from shapedsl.model.forms import Form
from shapedsl.model.horizons import TRAJECTORY, fault_of_time, readings, system_of
from shapedsl.model.regions import Domain, Rows


def check_times(model: CheckedModel, facts: Facts) -> None:
    """Require every state and control to be read within the trajectory's interval."""
    if (system := system_of(model)) is None:
        return
    calendar = model.calendars.of_argument(TRAJECTORY, 0)
    for form, outer, span in _placed_forms(model):
        for atom, domain in readings(form, outer):
            if message := fault_of_time(
                atom, domain, system, lambda f, t: facts.on_rows(f, t, None), calendar
            ):
                advice = "lengthen the trajectory's interval, or leave that time out"
                raise ModelError(Diagnostic(codes.OUTSIDE_INTERVAL, message, span, advice))


def _placed_forms(model: CheckedModel) -> Iterator[tuple[Form, Domain | None, Span | None]]:
    for fit in model.all_fits:
        yield from ((output.prediction, Rows(fit.table), fit.span) for output in fit.outputs)
    yield from ((objective.form, None, objective.span) for objective in model.objectives)
    for constraint in model.constraints:
        for part in constraint.parts:
            yield from ((form, part.domain, constraint.span) for form in part.forms)
