"""What only the data can decide of a constraint: on `predicted`, and on dates."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from shapedsl.binding import codes
from shapedsl.binding.facts import Facts
from shapedsl.diagnostics import Diagnostic, ModelError
from shapedsl.model.checked import CheckedModel, Constraint, Part, always_met
from shapedsl.model.forms import Evaluation
from shapedsl.model.formulas import Column, Formula, Number, number
from shapedsl.model.links import LinkedBound
from shapedsl.model.regions import Region, Rows

_FIRST_YEAR, _LAST_YEAR = 1800, 2200


def check_predicted(constraints: Sequence[Constraint], facts: Facts) -> None:
    """Refuse a bound that the link can never meet, and a division by a range that holds zero."""
    for part in (part for constraint in constraints for part in constraint.parts):
        for divisor in facts.fill(part.divisors):
            if number(divisor.lower) <= 0 <= number(divisor.upper):
                message = (
                    f"`predicted` is undefined in the region, where `{divisor.text}` "
                    "passes through zero"
                )
                advice = "write a region that leaves that point out, or `on rows`"
                raise ModelError(Diagnostic(codes.UNDEFINED_FORMULA, message, part.written, advice))
        if (bound := part.linked_bound) and (fault := _out_of_reach(bound, part, facts)):
            message = f"this bound on `predicted` can never hold: {fault}, and {bound.rule}"
            raise ModelError(Diagnostic(codes.BAD_SETTING, message, part.written))


def without_idle_bounds(constraints: Sequence[Constraint]) -> tuple[Constraint, ...]:
    """Bound constraints, less the parts that the link meets whatever the fit."""
    found = []
    for constraint in constraints:
        parts = tuple(part for part in constraint.parts if not _is_idle(part.linked_bound))
        if len(parts) < len(constraint.parts):
            constraint = replace(constraint, parts=parts or (always_met(constraint.text),))
        found.append(constraint)
    return tuple(found)


def _is_idle(bound: LinkedBound | None) -> bool:
    if bound is None or not isinstance(bound.value, Number):
        return False
    return bound.is_always_met(bound.value.value)


def _out_of_reach(bound: LinkedBound, part: Part, facts: Facts) -> str | None:
    """On a region, a bound that varies has an undefined logarithm there, which is found later."""
    value = facts.fill(bound.value)
    if isinstance(value, Number):
        return (
            f"with this data it is {value.value:.6g}" if bound.is_never_met(value.value) else None
        )
    if isinstance(part.domain, Rows):
        facts = facts.among(facts.fill(part.domain), part.written)
        values = facts.on_rows(value, part.domain.table, part.written)
        if (faulty := bound.is_never_met(values)).any():
            row = int(faulty.argmax())
            return f"in {facts.place(part.domain.table, row)}, it is {values[row]:.6g}"
    return None


def mistaken_years(model: CheckedModel, facts: Facts) -> Iterator[Diagnostic]:
    """Warn of years where days are counted: `on [2023, 2025]` is three days of July 1975."""
    columns = {
        (atom.member.function, j): x
        for atom, _, _ in (model.evaluations() if model.calendars.arguments else ())
        for j, x in enumerate(atom.point)
        if isinstance(x, Column) and model.calendars.of(x) != "none"
    }
    for constraint in model.constraints if columns else ():
        for slot, value in (found for part in constraint.parts for found in _numbers_read(part)):
            if slot in columns and _FIRST_YEAR <= value <= _LAST_YEAR:
                days = facts.columns[column := columns[slot]]
                if not days.min() <= value <= days.max():
                    message = (
                        f"`{column.name}` holds dates, so {value:g} in `{constraint.name}` counts "
                        "days since 1970-01-01, and lies outside the data"
                    )
                    advice = f"for the year, write a date: {value:.0f}-01-01"
                    yield Diagnostic(codes.YEAR_FOR_DATE, message, constraint.span, advice)
                    break


def _numbers_read(part: Part) -> Iterator[tuple[tuple[str, int], float]]:
    """The points, and the ends of the region, at which each argument is read."""
    ends: dict[Formula, list[Formula]] = {}
    if isinstance(part.domain, Region):
        for j, axis in enumerate(part.domain.axes):
            ends[axis] = [end for box in part.domain.boxes for end in (box.lower[j], box.upper[j])]
    for atom in (a for form in part.forms for a, _ in form.terms if isinstance(a, Evaluation)):
        for j, x in enumerate(atom.point):
            numbers = (end for end in ends.get(x, [x]) if isinstance(end, Number))
            yield from (((atom.member.function, j), number.value) for number in numbers)
