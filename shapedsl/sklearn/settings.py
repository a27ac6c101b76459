"""An estimator's parameters as pieces of model text."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from shapedsl.diagnostics import ModelError, did_you_mean
from shapedsl.embedding import spelling
from shapedsl.semantics.report import counted
from shapedsl.sklearn.codes import bad_parameter


def kernel_text(kernel: object, bandwidth: object) -> str | None:
    text = fragment("kernel", kernel)
    if bandwidth is None:
        return text
    widths = _numbers("bandwidth", bandwidth, "positive", lambda width: width > 0)
    listed = spelling.listed(widths, spelling.number)
    setting = f"bandwidth = {listed}" if len(widths) == 1 else f"bandwidth = ({listed})"
    name, _, rest = (text or "gaussian").partition("(")
    operands, _, tail = rest.partition(")")
    if tail or not name.strip().isidentifier():
        message = f"`bandwidth` does not say which part of the kernel {text!r} it is for"
        raise bad_parameter(message, "write the bandwidths in `kernel`")
    return f"{name}({operands}, {setting})" if operands.strip() else f"{name}({setting})"


def ridge_text(ridge: object) -> str | None:
    if ridge is None:
        return None
    if not _is_number(ridge, lambda value: value >= 0):
        raise bad_parameter(f"`ridge` must be a number from 0, or None, not {ridge!r}")
    return spelling.number(ridge)


def quantile_levels(quantiles: object) -> tuple[float, ...]:
    levels = _numbers("quantiles", quantiles, "between 0 and 1", lambda level: 0 < level < 1)
    if len(set(levels)) < len(levels):
        raise bad_parameter(f"`quantiles` has a level twice: {quantiles!r}")
    return levels


def monotone_signs(given: object, labels: Sequence[str]) -> dict[int, int]:
    """Of the features that `monotonic_cst` constrains, each one's place and its sign."""
    plain: Any = given.tolist() if isinstance(given, np.ndarray) else given
    if plain is None:
        return {}
    if not isinstance(plain, Mapping):
        if isinstance(plain, str) or not isinstance(plain, Iterable):
            raise bad_parameter(f"`monotonic_cst` must be a dict, a list or None, not {given!r}")
        plain = dict(enumerate(plain))
        if len(plain) != len(labels):
            entries = f"the length {len(plain)}, and X has {counted(len(labels), 'feature')}"
            raise bad_parameter(f"`monotonic_cst` has {entries}", "give 0 for one that is free")
    signs: dict[int, int] = {}
    for key, sign in plain.items():
        place = labels.index(key) if key in labels else key
        if not (isinstance(place, Integral) and 0 <= int(place) < len(labels)):
            advice = f"give a name such as {labels[0]!r}, or an index from 0 to {len(labels) - 1}"
            message = f"`monotonic_cst` has the key {key!r}, which is no feature of X"
            raise bad_parameter(message, did_you_mean(str(key), labels) or advice)
        if not _is_number(sign, lambda value: value in (-1, 0, 1)):
            raise bad_parameter(f"`monotonic_cst[{key!r}]` must be -1, 0 or 1, not {sign!r}")
        if signs.setdefault(int(place), int(sign)) != sign:
            raise bad_parameter(f"`monotonic_cst` gives {labels[int(place)]!r} two values")
    return {place: signs[place] for place in sorted(signs) if signs[place]}


def fragment(name: str, value: object) -> str | None:
    if value is None:
        return None
    if not isinstance(value, str):
        raise bad_parameter(f"`{name}` must be text as in a model, or None, not {value!r}")
    try:
        return spelling.fragment(value, f"`{name}`")
    except ModelError as error:
        raise bad_parameter(error.diagnostics[0].message) from None


def _numbers(
    name: str, given: object, rule: str, holds: Callable[[float], bool]
) -> tuple[float, ...]:
    plain = given.tolist() if isinstance(given, np.ndarray) else given
    values: list[Any] = [*plain] if isinstance(plain, Iterable) else [plain]
    if not values or not all(_is_number(value, holds) for value in values):
        raise bad_parameter(f"`{name}` must be a number or a list of them, {rule}, not {given!r}")
    return tuple(map(float, values))


def _is_number(value: object, holds: Callable[[float], bool]) -> bool:
    if isinstance(value, bool) or not isinstance(value, Real):
        return False
    return math.isfinite(value) and holds(float(value))
