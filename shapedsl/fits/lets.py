"""A `let` as a form. The checker writes lets out where they are used, so this uses one."""

from collections.abc import Sequence

from shapedsl import semantics, syntax
from shapedsl.diagnostics import Diagnostic, ModelError, Source
from shapedsl.model.checked import Part
from shapedsl.model.forms import Aggregate, Form
from shapedsl.model.formulas import ONE
from shapedsl.model.printing import name_text, number_text
from shapedsl.model.regions import Domain, Region
from shapedsl.records import codes
from shapedsl.records.record import Record
from shapedsl.records.trajectories import signals_of
from shapedsl.syntax import tree


def let_names(record: Record) -> list[str]:
    return [node.name.name for node in _lets(record)]


def let_arguments(record: Record, name: str) -> tuple[str, ...]:
    """As declared. One with none, such as `let total = f + g`, has those of its functions."""
    node = next(node for node in _lets(record) if node.name.name == name)
    if node.parameters:
        return tuple(parameter.name for parameter in node.parameters)
    domain = _written_out(record, name, "")[1]
    return tuple(axis.name for axis in domain.axes) if isinstance(domain, Region) else ()


def let_form(record: Record, name: str, arguments: Sequence[str], along: Sequence[str]) -> Form:
    """The let, differentiated once in each name in `along`, in terms of its own arguments."""
    subject = f"diff({name}, {', '.join(map(name_text, along))})" if along else name
    region = f" on [0, 1]^{len(arguments)}" if arguments else ""
    try:
        form = _written_out(record, subject, region)[0]
    except ModelError:
        if record.model.labelled:
            # A parameter that holds labels is no axis, and the refusal should say that.
            _written_out(record, subject, "")
        raise
    return record.facts.copy().fill(form)


def _lets(record: Record) -> list[tree.LetDecl]:
    statements = syntax.parse(record.model.source).statements
    return [node for node in statements if isinstance(node, tree.LetDecl)]


def _written_out(record: Record, subject: str, region: str) -> tuple[Form, Domain | None]:
    """A trajectory may be read only on its interval, and its controls only in an integral."""
    horizon = next((signal.horizon for signal in signals_of(record.model).values()), None)
    try:
        part = _part(record, subject, f"{subject} >= 0{region}")
    except ModelError:
        if horizon is None:
            raise
        interval = f"[{number_text(horizon.start)}, {number_text(horizon.end)}]"
        match _part(record, subject, f"integral({subject}, {interval}) >= 0").form.terms:
            case ((Aggregate(_, domain, body), factor),) if factor == ONE:
                return body, domain
        raise
    return part.form, part.domain


def _part(record: Record, subject: str, text: str) -> Part:
    source, use = record.model.source, Source("<let>", text)
    try:
        (used,) = semantics.check_constraints(
            source, use, record.params, record.schema, any_points=True
        )
    except ModelError as error:
        raise _refusal(subject, error.diagnostics[0].message) from None
    if len(used.parts) > 1:
        raise _refusal(subject, "it has a value for each member of a family, or each level")
    return used.parts[0]


def _refusal(subject: str, cause: str) -> ModelError:
    message = f"`{subject}` cannot be evaluated on its own: {cause}"
    advice = "compute it from the fit's functions and variables"
    return ModelError(Diagnostic(codes.CANNOT_PREDICT, message, suggestion=advice))
