"""A probability or a mean beside its logit or log: as values, as bounds and as text."""

import math
import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shapedsl.model.formulas import ONE, ZERO, Array, Formula, Number, apply, total, varies
from shapedsl.model.losses import Link

# What a link's fit predicts, and what its right side is.
MEANS: dict[Link, str] = {"logit": "probability", "log": "mean"}
SCALES: dict[Link, str] = {"logit": "logit", "log": "log mean"}

_CEILINGS: dict[Link, float] = {"logit": 1.0, "log": math.inf}
_RANGES: dict[Link, str] = {"logit": "strictly between 0 and 1", "log": "positive"}
# Four units in the last place: more than a logarithm and a difference can be off by.
_ROUNDING = Number(2.0**-50)
# Keeps a logarithm finite where the data's bound is one that every prediction meets.
_TINY = Number(1e-300)


@dataclass(frozen=True)
class LinkedBound:
    """A bound on `predicted`, for a fit with this link."""

    link: Link
    relation: Literal[">=", "<=", "=="]
    value: Formula

    @property
    def rule(self) -> str:
        """Why some values can never be met."""
        return f"a predicted {MEANS[self.link]} is {_RANGES[self.link]}"

    def is_always_met(self, value: float) -> bool:
        if self.relation == "<=":
            return value >= _CEILINGS[self.link]
        return self.relation == ">=" and value <= 0

    def is_never_met(self, values: ArrayLike) -> NDArray[np.bool_]:
        too_low = np.less_equal(values, 0) & (self.relation != ">=")
        too_high = np.greater_equal(values, _CEILINGS[self.link]) & (self.relation != "<=")
        return np.asarray(too_low | too_high)

    def before_link(self) -> Formula:
        """The bound on the right side of the fit, rounded so that it implies this one."""
        is_known = isinstance(self.value, Number)

        def log(share: Formula, may_vanish: bool) -> Formula:
            return apply(
                "log", apply("max", share, _TINY) if may_vanish and not is_known else share
            )

        above = log(self.value, self.relation == ">=")
        rest = apply("sub", ONE, self.value)
        below = log(rest, self.relation == "<=") if self.link == "logit" else ZERO
        moved = apply("sub", above, below)
        # A formula that varies is enclosed by the verifier, and so is never rounded.
        if self.relation == "==" or varies(moved) or (is_known and self._is_at_zero()):
            return moved
        doubt = apply("mul", _ROUNDING, total(ONE, apply("abs", above), apply("abs", below)))
        return apply("add" if self.relation == ">=" else "sub", moved, doubt)

    def _is_at_zero(self) -> bool:
        return self.value == Number(0.5 if self.link == "logit" else 1.0)


def unlinked(link: Link | None, values: Array) -> Array:
    """The probabilities or the means that have these logits or logs."""
    if link is None:
        return values
    return np.exp(values if link == "log" else -np.logaddexp(0, -values))


def mean_text(link: Link, text: str) -> str:
    """Model text for the probability or the mean that has this logit or log."""
    if text == "0":
        return "0.5" if link == "logit" else "1"
    if link == "log":
        return f"exp({text})"
    return f"1 / (1 + exp(-{_operand(text)}))"


def linked_text(link: Link, text: str) -> str:
    """Model text for the logit or the log of this probability or mean."""
    return f"log({text})" if link == "log" else f"log({_operand(text)} / (1 - {_operand(text)}))"


def _operand(text: str) -> str:
    return text if re.fullmatch(r"[\w.]+", text) else f"({text})"
