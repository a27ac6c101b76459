"""What a fit and its rows say together: measures of fit, standard errors and answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from shapedsl.model.forms import IndexValue

# Whether a count of days is shown as a day or as a time, if it is one.
Calendar: TypeAlias = Literal["none", "days", "times"]


@dataclass(frozen=True)
class Found:
    """The answer to one `ask`, in numbers. NaN is no value, and an infinity is no bound."""

    name: str
    index: tuple[IndexValue, ...]
    value: float
    lower: float
    upper: float
    calendar: Calendar = "none"
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Findings:
    """`statistics` are for the whole fit, and `outputs` has them for each of several outputs.

    `errors` are the variables' standard errors, by their printed names. `misfits` say in words
    where the residuals show structure.
    """

    statistics: Mapping[str, float] = field(default_factory=dict)
    outputs: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    errors: Mapping[str, float] = field(default_factory=dict)
    answers: tuple[Found, ...] = ()
    misfits: tuple[str, ...] = ()
