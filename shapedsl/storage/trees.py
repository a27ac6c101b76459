"""Formulas and kernels as JSON trees.

A kernel is saved field by field, as its dataclass declares them. So a new kind of kernel needs only
its line in `_KINDS`, and loading holds it to the ranges that `check_settings` knows.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from types import EllipsisType, NoneType, UnionType
from typing import Any, get_args, get_type_hints

from shapedsl.binding import check_settings
from shapedsl.diagnostics import ModelError
from shapedsl.model import formulas, kernels
from shapedsl.model.calendars import Calendars
from shapedsl.model.formulas import (
    ONE,
    Argument,
    Cell,
    Column,
    Formula,
    Key,
    Number,
    Operation,
    Reduction,
)
from shapedsl.model.kernels import Kernel, LinearSystem, Spline, UserKernel, Wide
from shapedsl.semantics.splines import MOST_KNOTS, MOST_TERMS
from shapedsl.storage.entries import Entry

_KINDS: dict[str, type[Kernel]] = {
    "gaussian": kernels.Gaussian,
    "matern": kernels.Matern,
    "periodic": kernels.Periodic,
    "linear": kernels.Linear,
    "polynomial": kernels.Polynomial,
    "user": UserKernel,
    "system": LinearSystem,
    "spline": Spline,
    "wide": Wide,
    "sum": kernels.KernelSum,
    "product": kernels.KernelProduct,
    "scaled": kernels.ScaledKernel,
}
_TAGS: dict[type, str] = {kind: tag for tag, kind in _KINDS.items()}
_ARITIES = dict.fromkeys([*formulas.UNARY, *formulas.OF_GAPS], 1) | dict.fromkeys(
    [*formulas.BINARY, *formulas.TESTS, *formulas.OF_ENDS], 2
)
_MAX_DEGREE = 100
_MOST_CHOSEN_PARTS = 16
# This gives way to a model that writes more.
_MOST_PARTS = 1000
# A setting such as exp(0.3) may round differently on the machine that loads the fit.
_SAME_SETTING = 1e-12

_field_types: Callable[[type], dict[str, Any]] = functools.cache(get_type_hints)


def write_tree(node: object) -> Any:
    """A formula or a kernel, or any part of one. A setting that is still to be chosen is None."""
    match node:
        case Number(value):
            return float(value)
        case Argument(name):
            return ["argument", name]
        case Key(table, name):
            return ["key", table, name]
        case Column(table, name, _, levels):
            return ["labels", table, name, [*levels]] if levels else ["column", table, name]
        case Cell(column, row):
            return ["cell", column.table, column.name, row]
        case Reduction(kind, table, operand, where):
            return ["reduce", kind, table, *map(write_tree, (operand, where)[: 1 + (where != ONE)])]
        case Operation(name, operands):
            return [name, *map(write_tree, operands)]
        case tuple():
            return [*map(write_tree, node)]
    if not is_dataclass(node):
        return node
    tree: dict[str, Any] = {"type": _TAGS[type(node)]} if type(node) in _TAGS else {}
    tree |= {own.name: write_tree(getattr(node, own.name)) for own in fields(node) if own.compare}
    if isinstance(node, LinearSystem):
        tree["interval"] = [tree.pop("start"), tree.pop("end")]
    elif isinstance(node, UserKernel):
        tree["settings"] = dict(tree["settings"])
    return tree


def read_formula(entry: Entry) -> Formula:
    match entry.value:
        case ["argument", str(name)]:
            return Argument(name)
        case ["column", str(table), str(name)]:
            return Column(table, name)
        case ["key", str(table), str(name)]:
            return Key(table, name)
        case ["labels", str(table), str(name), _]:
            levels = (own := entry.items()[3]).read(tuple[float | str, ...])
            if len(set(levels)) < len(levels) or len({*map(type, levels)}) != 1:
                raise own.fault("must be distinct numbers, or distinct texts")
            return Column(table, name, levels=levels)
        case ["cell", str(table), str(name), _]:
            return Cell(Column(table, name), entry.items()[3].whole(1))
        case ["reduce", "sum" | "mean" | "min" | "max" as kind, str(table), _, *_]:
            return Reduction(kind, table, *map(read_formula, entry.items(most=5)[3:]))
        case [str(name), *operands] if _ARITIES.get(name) == len(operands):
            return Operation(name, tuple(map(read_formula, entry.items()[1:])))
        case list():
            raise entry.fault("is not a formula")
    return Number(entry.read(float))


def read_kernel(entry: Entry, arity: int, written: Kernel | None) -> Kernel | None:
    """None unless it is the kernel that the model wrote, with only its blanks filled in."""
    most_parts = max(_MOST_PARTS, len([*kernels.base_kernels(written)]) if written else 0)
    kernel = _read_node(entry, arity, most_parts)
    try:
        check_settings(kernel, Calendars())
    except ModelError as error:
        raise entry.fault(f"is wrong: {error.diagnostics[0].message}") from None
    if written is None:
        bases = [*kernels.base_kernels(kernel)]
        is_built_in = not any(isinstance(base, UserKernel | LinearSystem | Wide) for base in bases)
        agrees = is_built_in and len(bases) <= _MOST_CHOSEN_PARTS
    elif isinstance(written, Spline):
        agrees = isinstance(kernel, Spline) and _spline_agrees(kernel, written)
    elif isinstance(written, Wide):
        agrees = isinstance(kernel, Wide) and kernel.levels == written.levels
    else:
        agrees = _agrees(write_tree(kernel), write_tree(written))
    return (
        kernel if agrees and (isinstance(kernel, Spline) or kernels.is_complete(kernel)) else None
    )


def _read_node(entry: Entry, arity: int, most_parts: int) -> Kernel:
    kind = _KINDS[entry["type"].choice(_KINDS)]
    types, found = _field_types(kind), dict[str, Any]()
    if "parts" in types and not entry["parts"].items(most=most_parts):
        raise entry["parts"].fault("is empty")
    if kind is LinearSystem:
        found["start"], found["end"] = map(Number, entry["interval"].read(tuple[float, float]))
    elif kind is UserKernel:
        settings = entry["settings"].entries().items()
        found["settings"] = tuple((name, Number(own.read(float))) for name, own in settings)
        found["body"], found["span"] = read_formula(entry["body"]), None
    elif kind is Spline:
        _check_spline(entry, arity)
    elif kind is Wide:
        return _read_wide(entry, arity)

    def read_part(part: Entry) -> Kernel:
        if part["type"].value in (_TAGS[Spline], _TAGS[Wide]):
            raise part.fault("is a spline, which stands alone")
        return _read_node(part, arity, most_parts)

    found |= {
        k: _read_field(entry[k], own, read_part) for k, own in types.items() if k not in found
    }
    kernel = kind(**found)
    _check_shapes(kernel, entry, arity)
    return kernel


def _read_field(entry: Entry, kind: Any, read_part: Callable[[Entry], Kernel]) -> object:
    """msgspec reads all but the unions of dataclasses: a formula, here a number, and a kernel."""
    options = get_args(kind) if isinstance(kind, UnionType) else (kind,)
    if entry.value is None and NoneType in options:
        return None
    if Number in options:
        return Number(entry.read(float))
    if kernels.KernelSum in options:
        return read_part(entry)
    match get_args(options[0]):
        case (item, EllipsisType()):
            return tuple(_read_field(own, item, read_part) for own in entry.items())
    return entry.read(options[0])


def _check_shapes(kernel: Kernel, entry: Entry, arity: int) -> None:
    """What the checker sees to in a written kernel, and a chosen setting could get wrong."""
    if hasattr(kernel, "axes"):
        axes = [axis.whole(0, arity - 1) for axis in entry["axes"].items()]
        if not axes or len(set(axes)) < len(axes):
            raise entry["axes"].fault("must name one or more arguments, each once")
        for key in sorted({"bandwidth", "period"} & vars(kernel).keys()):
            entry[key].items(len(axes))
    match kernel:
        case kernels.Polynomial():
            entry["degree"].whole(0, _MAX_DEGREE)
        case kernels.Matern() if (nu := entry["nu"].positive()) % 1 != 0.5 or nu > _MAX_DEGREE:
            raise entry["nu"].fault(f"must be a half-integer below {_MAX_DEGREE}")
        case LinearSystem(states, controls) if kernel.working_norm:
            norm = entry["working_norm"]
            norm["feedback"].matrix(len(controls), len(states))
            for key, names in (("start_spreads", states), ("control_spreads", controls)):
                for spread in norm[key].items(len(names)):
                    spread.positive()


def _check_spline(entry: Entry, arity: int) -> None:
    """Before it is read, so that a huge one costs nothing."""
    entry["degree"].whole(1, kernels.MOST_SPLINE_DEGREE)
    if arity > kernels.MOST_SPLINE_ARGUMENTS or entry["axes"].value != [*range(arity)]:
        raise entry["axes"].fault("must be all of a function's arguments, and at most three")
    for count in entry["counts"].items(arity):
        count.whole(0, 0)
    for knots in entry["knots"].items(arity):
        if len(knots.items(most=MOST_KNOTS + 2)) < 2:
            raise knots.fault("must have at least the two ends")
    for term in entry["prior"].items(most=MOST_TERMS):
        for order in term["orders"].items(arity):
            order.whole(0, 3)
        for roughness in term["roughness"].items(arity):
            roughness.items(most=MOST_KNOTS)
        for warp in term["warps"].items(arity):
            if len(warp.items(most=MOST_KNOTS)) % 2:
                raise warp.fault("must have a scale for each centre")


def _read_wide(entry: Entry, arity: int) -> Wide:
    levels = tuple(own.whole() for own in entry["levels"].items(arity))
    ends: dict[int, tuple[float, ...]] = {}
    for own in entry["effects"].items():
        axes = [axis.whole(0, arity - 1) for axis in own["axes"].items(most=2)]
        if not axes or axes != sorted(set(axes)):
            raise own["axes"].fault("must name one or two arguments, in order")
        for axis, written in zip(axes, own["knots"].items(len(axes)), strict=True):
            knots = written.read(tuple[float, ...])
            if len(knots) not in ((0,) if levels[axis] else range(2, MOST_KNOTS)):
                raise written.fault("must be empty for a label, and else have the two ends")
            span = knots[:1] + knots[-1:]
            if list(knots) != sorted(set(knots)) or ends.setdefault(axis, span) != span:
                raise written.fault("must rise, between the ends that the other effects have")
    degree = entry["degree"].whole(1, kernels.MOST_SPLINE_DEGREE)
    effects = entry["effects"].read(tuple[kernels.Effect, ...])
    return Wide(tuple(range(arity)), levels, degree, effects)


def _spline_agrees(fitted: Spline, written: Spline) -> bool:
    """The fitted one has a further knot at each end that the model reads beyond."""
    for found, own, count in zip(fitted.knots, written.knots, written.counts, strict=True):
        runs = (found[start:stop] for start in (0, 1) for stop in (None, -1))
        if own and not any(_agrees(write_tree(run), write_tree(own)) for run in runs):
            return False
        if count and len(found) > count:
            return False
    priors = write_tree(fitted.prior), write_tree(written.prior or None)
    return _agrees(fitted.degree, written.degree) and _agrees(*priors)


def _agrees(fitted: object, written: object) -> bool:
    if isinstance(fitted, dict) and isinstance(written, dict):
        return fitted.keys() == written.keys() and all(
            _agrees(fitted[key], written[key]) for key in written
        )
    if isinstance(fitted, list) and isinstance(written, list):
        return len(fitted) == len(written) and all(map(_agrees, fitted, written))
    if isinstance(fitted, float) and isinstance(written, float):
        return math.isclose(fitted, written, rel_tol=_SAME_SETTING)
    return written is None or fitted == written
