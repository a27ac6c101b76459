"""`interpolate`: an equality in every row, and the least norm that allows it."""

from collections.abc import Sequence

from shapedsl.model.checked import Constraint, FitStatement, Function, Objective, Part
from shapedsl.model.forms import Form, Nonlinear, Norm
from shapedsl.model.formulas import ONE, apply
from shapedsl.model.printing import formula_text
from shapedsl.model.regions import Rows


def equality(statement: FitStatement) -> Constraint:
    """It is named after the first function, as `f_interpolates`."""
    span, parts = statement.span, []
    assert span is not None
    right = " ".join(span.text.rpartition("~")[2].split())
    for output in statement.outputs:
        miss = apply("sub", output.prediction.constant, output.response)
        subject = right if len(statement.outputs) == 1 else output.label
        label = f"{subject} == {formula_text(output.response)}"
        form = Form(output.prediction.terms, miss)
        parts.append(Part(form, "==", Rows(statement.table), label, written=span))
    name = "".join(f"{member.function}_" for member in statement.members[:1]) + "interpolates"
    return Constraint(name, tuple(parts), text=span.text, span=span)


def roughness(
    interpolations: Sequence[FitStatement],
    fits: Sequence[FitStatement],
    functions: Sequence[Function],
) -> list[Objective]:
    """The squared norm of each function that is interpolated, unless a fit gives it a ridge."""
    spans = {m.function: own.span for own in interpolations for m in own.members}
    fitted = {member.function for fit in fits for member in fit.members}
    found = []
    for function in (f for f in functions if f.name in spans.keys() - fitted):
        square = Nonlinear("power", (Form(((Norm(function.members), ONE),)),), 2.0)
        found.append(Objective(Form(((square, ONE),)), span=spans[function.name]))
    return found
