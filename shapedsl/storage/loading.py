"""Reading a saved fit. The model's text is checked again, and every number is held against it."""

import contextlib
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath, PureWindowsPath

import numpy as np
from numpy.typing import NDArray

from shapedsl import semantics
from shapedsl.binding import Facts, check_settings, walk, with_constraints
from shapedsl.diagnostics import DataError, Diagnostic, ShapeError, Source
from shapedsl.kernels import with_tangents
from shapedsl.model.checked import CheckedModel, Function
from shapedsl.model.fitted import Estimate, Expansion
from shapedsl.model.forms import IndexValue, Member, Variable
from shapedsl.model.formulas import Array, Cell, Column, Number, Reduction, number
from shapedsl.model.kernels import Kernel, Linear, LinearSystem, Polynomial, base_kernels
from shapedsl.model.problem import Problem, Profile
from shapedsl.records import codes
from shapedsl.records.record import Record, RowCount, model_files, schema_with_levels
from shapedsl.records.smoothness import has_derivative, require_derivatives
from shapedsl.storage.checksums import checksum
from shapedsl.storage.fields import Damaged, Field
from shapedsl.storage.formula_codec import read_formula
from shapedsl.storage.kernel_codec import completes, read_kernel
from shapedsl.storage.outcome_codec import read_outcome
from shapedsl.storage.saving import FORMAT, MOST_BYTES, VERSION
from shapedsl.tables import read_text

_MOST_TERMS = 50_000
# Each of these gives way to a model that needs more.
_MAX_ORDER = 16
_MOST_FACTS = 25_000
_MOST_PARTS = 1000
_REMEDY = "restore it from a copy, or solve the model again"

_Basis = tuple[Kernel, Array, NDArray[np.int64]]


def load_record(path: Path) -> Record:
    """A file that is sound but for its checksum gives a record with an `alteration`."""
    with contextlib.suppress(OSError, ValueError):
        if path.stat().st_size > MOST_BYTES:
            message = f"{path} is not a saved fit: it is over the limit of {MOST_BYTES >> 20} MB"
            raise DataError(Diagnostic(codes.NOT_A_FIT, message))
    record = read_record(read_text(path, "saved fit"), str(path))
    folder = path.absolute().parent
    paths = {name: folder / own for name, own in record.paths.items()}
    model_path = record.model_path and folder / record.model_path
    places = [model_path] if model_path else _likely_models(record, folder, paths.values())
    inputs = (*paths.values(), *(f for own in places for f in model_files(record.model, own)))
    return replace(record, inputs=inputs, paths=paths, model_path=model_path)


def _likely_models(record: Record, folder: Path, tables: Iterable[Path]) -> list[Path]:
    """Where a model may be that the file knows only by the name under which it was opened."""
    name = Path(record.model.source.name)
    near = [Path(), *folder.parents, folder, *(own for table in tables for own in table.parents)]
    return [*dict.fromkeys(start / own for start in near for own in (name, name.name))]


def read_record(text: str, label: str) -> Record:
    """`label` names the file in messages."""
    try:
        document = _document(text, label)
        return replace(_record(document), alteration=_alteration(document, label))
    except Damaged as fault:
        raise DataError(_damaged(label, str(fault))) from None
    except _Refused as refusal:
        cause = "its model does not agree with what was saved for it"
        raise DataError(_damaged(label, cause), *refusal.error.diagnostics) from None


def fault_in(text: str) -> str | None:
    """Why a fit that was just written would be refused, if it would."""
    try:
        _record(Field(json.loads(text)))
    except Damaged as fault:
        return str(fault)
    except _Refused as refusal:
        return refusal.error.diagnostics[0].message
    return None


class _Refused(Exception):
    def __init__(self, error: ShapeError) -> None:
        self.error = error


def _damaged(label: str, cause: str) -> Diagnostic:
    message = f"the saved fit {label} is damaged: {cause}"
    return Diagnostic(codes.DAMAGED_FIT, message, suggestion=_REMEDY)


def _alteration(document: Field, label: str) -> Diagnostic | None:
    content = {key: entry.value for key, entry in document.entries().items()}
    try:
        if document["checksum"].text() == checksum(content):
            return None
    except RecursionError:
        raise Damaged("it is nested too deeply") from None
    message = f"the saved fit {label} was altered after it was saved: its checksum does not match"
    return Diagnostic(codes.ALTERED_FIT, message, suggestion=_REMEDY)


def _document(text: str, label: str) -> Field:
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        if FORMAT in text[:100]:
            if isinstance(error, RecursionError):
                raise Damaged("it is nested too deeply") from None
            raise Damaged(f"it is cut short or is not valid JSON ({error})") from None
        content = None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        advice = "make one with `shapedsl solve MODEL --out FIT`, or fit.save(path)"
        message = f"{label} is not a saved fit" + ": it is empty" * (not text.strip())
        raise DataError(Diagnostic(codes.NOT_A_FIT, message, suggestion=advice))
    document = Field(content)
    if (version := document["version"].whole(1)) > VERSION:
        message = f"{label} has format version {version}, and this release reads up to {VERSION}"
        raise DataError(Diagnostic(codes.NEWER_FORMAT, message, None, "upgrade shapedsl"))
    return document


def _record(document: Field) -> Record:
    source = Source(document["model"]["name"].text(), document["model"]["text"].text())
    params = {name: value.number() for name, value in document["params"].entries().items()}
    schema = schema_with_levels(_schema(document["schema"]), _labelled(document))
    try:
        checked = semantics.check(source, params, schema)
        facts = _facts(document, checked)
        model = facts.fill(checked)
        check_settings(model)
        estimate = Estimate(_functions(document, model), _variables(document["variables"], model))
        require_derivatives(model, estimate)
        unconstrained = Problem(model, {}, {}, _spreads(document["functions"], model))
        if document["version"].whole() == 1:
            # It holds no profiles, and its tails follow the tangents as doubles compute them.
            estimate = with_tangents(estimate, model)
        else:
            estimate = _with_end_slopes(estimate, document, model)
            unconstrained = replace(unconstrained, profiles=_profiles(document, model))
        problem = with_constraints(unconstrained, model.constraints, facts)
    except ShapeError as error:
        raise _Refused(error) from None
    rows = {
        name: RowCount(table["used"].whole(), table["dropped"].whole())
        for name, table in document["tables"].entries().items()
    }
    outcome = read_outcome(document["outcome"], source)
    model_path = document["model"].entries().get("path", Field(None))
    return replace(
        Record(problem, schema, facts, rows, estimate, outcome),
        fingerprints={name: field.text() for name, field in _given(document, "fingerprint")},
        paths={name: _relative_path(field) for name, field in _given(document, "path")},
        model_path=model_path.optional(_relative_path),
    )


def _given(document: Field, key: str) -> Iterator[tuple[str, Field]]:
    for name, table in document["tables"].entries().items():
        if (field := table.entries().get(key)) and field.value is not None:
            yield name, field


def _relative_path(field: Field) -> Path:
    """The path is only noted. A drive or a network share is no place that saving would name."""
    text = field.text()
    is_absolute = PurePosixPath(text).is_absolute() or PureWindowsPath(text).is_absolute()
    if is_absolute or Path(text).anchor or "\0" in text:
        raise field.fault("must be a relative path")
    return Path(text)


def _schema(field: Field) -> dict[str, tuple[str, ...]]:
    tables = field.entries().items()
    return {table: tuple(name.text() for name in names.items()) for table, names in tables}


def _labelled(document: Field) -> list[Column]:
    if (field := document.entries().get("labelled")) is None:
        return []
    formulas = [*map(read_formula, field.at_most(_MOST_FACTS).items())]
    columns = [formula for formula in formulas if isinstance(formula, Column) and formula.levels]
    if len(columns) < len(formulas):
        raise field.fault("must list columns with their levels")
    return columns


def _facts(document: Field, model: CheckedModel) -> Facts:
    facts = Facts()
    read = {node for node, _ in walk(model) if isinstance(node, Cell | Reduction | Column)}
    # A column has its two ends, and may have a fact for each level.
    needed = sum(2 + len(node.levels) if isinstance(node, Column) else 1 for node in read)
    for entry in document["facts"].at_most(max(_MOST_FACTS, needed)).items():
        formula = read_formula(entry["formula"])
        # Anything else could stand in for a number or a formula that the model's text wrote.
        if not isinstance(formula, Cell | Reduction):
            raise entry["formula"].fault("must be a cell or a reduction")
        facts.values[formula] = entry["value"].number()
    for name, table in document["tables"].entries().items():
        if table["rows"].value is not None:
            count = table["used"].whole(1)
            facts.row_numbers[name] = np.array(
                [r.whole(1) for r in table["rows"].items(count)], float
            )
            for column, values in table["columns"].entries().items():
                facts.columns[Column(name, column)] = values.vector(count)
            places = table["labels"].entries() if model.labelled else {}
            for own in (c for c in model.labelled if c.table == name and c.name in places):
                last = len(own.levels) - 1
                facts.columns[own] = np.array(
                    [i.whole(0, last) for i in places[own.name].items(count)], float
                )
    for function in model.functions:
        if function.extent is not None:
            saved = document["functions"][function.name]["extent"].matrix(
                2, len(function.arguments)
            )
            ends = zip((*function.extent.lower, *function.extent.upper), saved.flat, strict=True)
            for formula, value in ends:
                if not isinstance(formula, Number):
                    facts.values.setdefault(formula, float(value))
    return facts


def _spreads(field: Field, model: CheckedModel) -> dict[str, float]:
    fitted = {member.function for fit in model.fits for member in fit.members}
    return {name: field[name]["spread"].positive() for name in fitted}


def _members(document: Field, model: CheckedModel) -> Iterator[tuple[Function, Member, Field]]:
    for function in model.functions:
        entries = document["functions"][function.name]["members"].items()
        yield from ((function, *own) for own in zip(function.members, entries, strict=True))


def _with_end_slopes(estimate: Estimate, document: Field, model: CheckedModel) -> Estimate:
    functions = dict(estimate.functions)
    for function, member, entry in _members(document, model):
        if function.extrapolation and function.extrapolation.kind == "linear":
            left, right = entry["end_slopes"].vector(2).tolist()
            functions[member] = replace(functions[member], end_slopes=(left, right))
    return replace(estimate, functions=functions)


def _profiles(document: Field, model: CheckedModel) -> dict[Member, tuple[Profile, ...]]:
    def profile(field: Field) -> Profile:
        edges = np.sort(field["edges"].vector())
        sizes = [size.positive() for size in field["sizes"].items(len(edges) + 1)]
        return Profile(edges, np.array(sizes))

    return {
        member: tuple(map(profile, entry["profiles"].items(len(function.arguments))))
        for function, member, entry in _members(document, model)
        if function.extent and entry["profiles"].items()
    }


def _functions(document: Field, model: CheckedModel) -> dict[Member, Expansion]:
    if document["functions"].entries().keys() != {function.name for function in model.functions}:
        raise document["functions"].fault("does not list the model's functions")
    expansions = {}
    bases = document["bases"].at_most(sum(len(f.members) for f in model.functions)).items()
    for function in model.functions:
        entries = document["functions"][function.name]["members"].items(len(function.members))
        read: dict[int, _Basis] = {}
        for member, entry in zip(function.members, entries, strict=True):
            if _index(entry["index"]) != member.index:
                raise entry["index"].fault(f"is not that of `{member}`")
            if (place := entry["basis"].whole(0, len(bases) - 1)) not in read:
                read[place] = _basis(bases[place], function)
            expansions[member] = _expansion(entry, read[place], function)
    return expansions


def _basis(field: Field, function: Function) -> _Basis:
    arity = len(function.arguments)
    written = [*base_kernels(function.kernel)] if function.kernel else []
    kernel = read_kernel(field["kernel"], arity, max(_MOST_PARTS, len(written)))
    if not completes(kernel, function.kernel):
        raise field["kernel"].fault(f"is not the kernel that the model gives `{function.name}`")
    # A polynomial kernel's terms are derivatives of orders up to the sum of its parts' degrees.
    degrees = (k.degree if isinstance(k, Polynomial) else isinstance(k, Linear) for k in written)
    most = max(_MAX_ORDER, sum(degrees))
    orders = [
        tuple(order.whole(0, most) for order in row.items(arity))
        for row in field["orders"].at_most(_MOST_TERMS).items()
    ]
    if any(sum(order) > most for order in orders):
        raise field["orders"].fault(f"has a derivative of an order over {most}")
    if not all(has_derivative(kernel, order) for order in set(orders)):
        raise field["orders"].fault("has a derivative that the kernel is too rough for")
    centres = field["centres"].matrix(len(orders), arity)
    if isinstance(kernel, LinearSystem):
        times, outputs = centres.T
        in_time = (number(kernel.start) <= times) & (times <= number(kernel.end))
        if not (in_time & np.isin(outputs, range(len(kernel.states)))).all():
            raise field["centres"].fault("must each be a time of the trajectory and a state")
    return kernel, centres, np.array(orders, dtype=np.int64).reshape(centres.shape)


def _expansion(field: Field, basis: _Basis, function: Function) -> Expansion:
    arity, (kernel, centres, orders) = len(function.arguments), basis
    coefficients = field["coefficients"].vector(len(centres))
    constant, slopes = field["constant"].number(), field["slopes"].vector(arity)
    if (function.trend in ("none", "constant") and slopes.any()) or (
        function.trend == "none" and constant
    ):
        raise field.fault(f"has a trend beyond the model's `trend {function.trend}`")
    origin = field["origin"].vector(arity)
    return Expansion(kernel, centres, orders, coefficients, constant, slopes, origin)


def _variables(field: Field, model: CheckedModel) -> Mapping[Variable, float]:
    values = {
        Variable(entry["name"].text(), _index(entry["index"])): entry["value"].number()
        for entry in field.items(len(model.variables))
    }
    if values.keys() != {declared.variable for declared in model.variables}:
        raise field.fault("does not list the model's variables")
    return values


def _index(field: Field) -> tuple[IndexValue, ...]:
    return tuple(i.value if isinstance(i.value, str) else i.number() for i in field.items())
