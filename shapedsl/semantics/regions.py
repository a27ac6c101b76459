"""Regions along the arguments that run over them."""

from collections.abc import Sequence, Set
from dataclasses import replace

import numpy as np

from shapedsl.diagnostics import ModelError, Span
from shapedsl.model import cuts
from shapedsl.model.forms import Evaluation, Form
from shapedsl.model.formula_calculus import affine_in_one_argument
from shapedsl.model.formulas import (
    Argument,
    Column,
    Formula,
    Number,
    apply,
    leaves,
    substitute,
    varies,
)
from shapedsl.model.horizons import TRAJECTORY
from shapedsl.model.printing import formula_text
from shapedsl.model.regions import Box, Region
from shapedsl.semantics import algebra, codes, rows
from shapedsl.semantics.algebra import Ends
from shapedsl.semantics.boxes import BoxReader, on_axes
from shapedsl.semantics.context import Context
from shapedsl.semantics.report import counted, each, error, listing
from shapedsl.semantics.scope import PREDICTED, Scope, Supply
from shapedsl.syntax import tree

_MAX_PIECES_COMPARED = 20
_SOME = Number(0.5)


def is_rows(node: tree.Expr | None, scope: Scope) -> bool:
    """Whether the region, or a constraint's lack of one, comes down to `rows`."""
    return row_tests(node, scope) is not None


def row_tests(node: tree.Expr | None, scope: Scope) -> list[tree.Compare] | None:
    """What follows `where` in such a region. None for any other."""
    if isinstance(node, tree.Where):
        tests = row_tests(node.region, scope)
        return None if tests is None else [*tests, node.cut]
    name = "K" if node is None else node.name if isinstance(node, tree.Name) else ""
    if not isinstance(declared := scope.declarations.get(name), tree.SetDecl):
        return [] if name == "rows" else None
    if name in scope.failed:
        raise ModelError
    scope.used.add(name)
    return row_tests(declared.region, scope)


def region_over(
    node: tree.Expr | None,
    forms: Sequence[Form],
    context: Context,
    span: Span,
    *,
    any_points: bool = False,
) -> Region:
    """The region along the arguments that ran in `context`; `K` where none is written.

    With `any_points`, a function's arguments need not be affine in the axes.
    """
    axes = tuple(context.running)
    read = {leaf for form in forms for leaf in algebra.running_leaves(form)}

    def ends_of(axis: str, place: Span) -> Ends:
        # A derivative may lose an axis. With no cut to tie it to the others, any range will do.
        is_uncut = node is None and "K" not in context.scope.declarations
        if is_uncut and Argument(axis) not in read:
            return Number(0.0), Number(1.0)
        return _data_range(axis, forms, context, place)

    def data_box(place: Span) -> Box:
        return algebra.box(each(lambda axis: ends_of(axis, place), axes))

    written = node or tree.Name(span, "K")
    meant = _density_region(written, forms, context) or written
    boxes = BoxReader(context, axes, data_box).of(meant)
    if 0 < (spare := len(axes) - len(boxes[0].lower)) <= _possible_labels(forms, context.scope):
        low, high = (Number(0.0),) * spare, (Number(1.0),) * spare
        boxes = [replace(b, lower=b.lower + low, upper=b.upper + high) for b in boxes]
    if len(boxes[0].lower) != len(axes):
        has = counted(len(boxes[0].lower), "axis", "axes")
        verb = "runs" if len(axes) == 1 else "run"
        message = f"the region{'' if node else ' `K`'} has {has}, but {listing(axes)} {verb} here"
        advice = "give one interval for each argument, as in `[0, 1] * [0, 2]`"
        if context.scope.implied_fit:
            advice += f"; with no fit written, the model is `{context.scope.implied_fit}`"
        raise error(codes.BAD_REGION, message, written.span, advice)
    arguments = tuple(map(Argument, axes))
    try:
        pieces = cuts.simplified([on_axes(box, arguments) for box in boxes], arguments)
    except cuts.NoRegion as fault:
        raise error(codes.BAD_REGION, fault.message, written.span, fault.advice) from None
    region = Region(arguments, pieces, written.span)
    if not (region.is_finite or any_points or context.scope.any_points):
        for atom in algebra.open_evaluations(forms):
            check_point(atom, context.scope.atom_spans.get(atom, span))
    _warn_of_axis_order(region, forms, context.scope, written.span)
    return region


def _possible_labels(forms: Sequence[Form], scope: Scope) -> int:
    """How many axes may turn out to be labels, which take no interval, once the data are known."""
    if all(table in scope.schema for table in scope.tables):
        return 0
    names = {atom.member.function for atom in algebra.open_evaluations(forms)}
    bare = (name for name, own in scope.functions().items() if name in names and not own.kernel)
    return sum(len(scope.arguments_of(name)) - 1 for name in bare if name in scope.extents)


def _density_region(node: tree.Expr, forms: Sequence[Form], context: Context) -> tree.Expr | None:
    """`K` is a density's own region, where that density alone runs in its own arguments."""
    scope = context.scope
    if not node.is_word("K") or "K" in scope.declarations:
        return None
    read = {(atom.member.function, atom.point) for atom in algebra.open_evaluations(forms)}
    own = tuple(map(Argument, context.running))
    return next((region for name, region in scope.supports.items() if read == {(name, own)}), None)


def check_alone(node: tree.Expr, context: Context) -> None:
    """Raise what is wrong with a region, whatever runs over it."""
    scope = context.scope
    axes = dict.fromkeys(axis for name in scope.declarations for axis in scope.arguments_of(name))
    try:
        BoxReader(context, tuple(axes)).of(node)
    except ModelError as failure:
        if failure.diagnostics:
            raise


def projected(region: Region, forms: Sequence[Form]) -> Region | None:
    """The region along the axes that the forms vary with, and those that cuts tie to them."""
    running: set[Formula] = {leaf for form in forms for leaf in algebra.running_leaves(form)}
    tied = [{*leaves(cut)} & {*region.axes} for box in region.boxes for cut in box.cuts]
    if len(running) == 1 and tied and _fills_its_boxes(region, running):
        region, tied = replace(region, boxes=tuple(Box(b.lower, b.upper) for b in region.boxes)), []
    while more := {axis for axes in tied if axes & running for axis in axes} - running:
        running |= more
    kept = [j for j, axis in enumerate(region.axes) if axis in running]
    if len(kept) in (0, len(region.axes)):
        return region if kept else None
    if not all(map(cuts.is_known, (box for box in region.boxes if box.cuts))):
        return region  # Only the data can tell which pieces are empty.
    boxes = (
        Box(
            tuple(box.lower[j] for j in kept),
            tuple(box.upper[j] for j in kept),
            tuple(cut for cut in box.cuts if running.intersection(leaves(cut))),
        )
        for box in region.boxes
    )
    return Region(tuple(region.axes[j] for j in kept), tuple(dict.fromkeys(boxes)), region.span)


def _fills_its_boxes(region: Region, along: Set[Formula]) -> bool:
    """Whether each piece reaches both ends of its box along an axis, and so all between."""

    def moved(corner: Sequence[Formula], ends: Sequence[Formula]) -> tuple[Formula, ...]:
        return tuple((ends if axis in along else corner)[j] for j, axis in enumerate(region.axes))

    for box in (box for box in region.boxes if box.cuts):
        for ends in (box.lower, box.upper):
            face = Box(moved(box.lower, ends), moved(box.upper, ends))
            if not cuts.is_known(box) or not cuts.do_meet(box, face, region.axes):
                return False
    return True


def is_disconnected(region: Region) -> bool:
    """False where the answer depends on the data. Of many pieces, only the boxes are compared."""
    boxes = region.boxes
    if not all(map(cuts.is_known, boxes)):
        return False
    lower, upper = map(np.array, zip(*(box.corners() for box in boxes), strict=True))
    unreached = np.arange(len(lower)) > 0
    frontier = [0]
    while frontier:
        box = frontier.pop()
        touching = unreached & ((lower <= upper[box]) & (upper >= lower[box])).all(axis=1)
        for other in np.flatnonzero(touching) if len(boxes) <= _MAX_PIECES_COMPARED else ():
            touching[other] = cuts.do_meet(boxes[box], boxes[other], region.axes)
        unreached &= ~touching
        frontier += np.flatnonzero(touching).tolist()
    return bool(unreached.any())


def _data_range(axis: str, forms: Sequence[Form], context: Context, span: Span) -> Ends:
    """`K` along one axis: where every function that reads the axis has been applied by a fit."""
    scope = context.scope
    if scope.unsettled.intersection(context.mentions.owners):
        raise ModelError
    if PREDICTED in context.mentions.written and axis in scope.inputs:
        return rows.range_of(scope.supplies[PREDICTED, axis])
    by_name: dict[str, Ends] = {}
    for name in context.mentions.written:
        if name in scope.extents and axis in scope.arguments_of(name):
            slot = scope.arguments_of(name).index(axis)
            by_name[name] = scope.extents[name].lower[slot], scope.extents[name].upper[slot]
    ranges: list[Ends] = []
    for atom in algebra.open_evaluations(forms):
        name = atom.member.function
        if (extent := scope.extents.get(name)) is None:
            continue
        slots = zip(scope.arguments_of(name), atom.point, extent.lower, extent.upper, strict=True)
        for argument, coordinate, lower, upper in slots:
            if Argument(axis) not in leaves(coordinate):
                continue
            line = affine_in_one_argument(coordinate)
            if argument == axis and name in by_name:
                ranges.append(by_name[name])
            elif line and isinstance(line[1], Number) and line[1].value:
                # The axis belongs to a let or to another function: undo the change of variable.
                ends = [apply("div", apply("sub", end, line[2]), line[1]) for end in (lower, upper)]
                ranges.append((ends[0], ends[1]) if line[1].value > 0 else (ends[1], ends[0]))
            else:
                ranges += _range_before_transform(axis, coordinate, (name, argument), scope)
    ranges = ranges or [*by_name.values()] or _supplied_range(axis, context)
    if not ranges:
        message = f"a region is needed, because no fit gives `{axis}` a range of data"
        advice = "name one, as in `on [0, 1]`, or write `set K = [0, 1]`"
        raise error(codes.NO_REGION, message, span, advice)
    lowers, uppers = ([*dict.fromkeys(ends)] for ends in zip(*ranges, strict=True))
    return algebra.balanced("max", lowers), algebra.balanced("min", uppers)


def _range_before_transform(
    axis: str, coordinate: Formula, slot: tuple[str, str], scope: Scope
) -> list[Ends]:
    """For `f(log(x))` written as in its fit, the range of the column x."""
    supplies: list[Supply] = [
        (table, leaf)
        for table, formula in scope.supplies.get(slot, ())
        if rows.by_name(formula) == coordinate
        for leaf in leaves(formula)
        if isinstance(leaf, Column) and leaf.name == axis
    ]
    return [rows.range_of(supplies)] if supplies else []


def _supplied_range(axis: str, context: Context) -> list[Ends]:
    """The range of an axis that no function here reads: it is a factor, or a derivative lost it."""
    scope, written = context.scope, context.mentions.written
    if found := [own for name in written if (own := scope.supplies.get((name, axis)))]:
        return [*map(rows.range_of, found)]
    column = scope.term_columns.get(axis)
    return [rows.range_of([(column.table, column)])] if column else []


def check_point(atom: Evaluation, span: Span) -> None:
    """Within a row's window, its columns count as constants."""
    point = (substitute(c, lambda x: _SOME if isinstance(x, Column) else x) for c in atom.point)
    lines = [affine_in_one_argument(c) for c in point if varies(c)]
    if None in lines or len({line[0] for line in lines if line}) < len(lines):
        applied = f"{atom.member}({', '.join(map(formula_text, atom.point))})"
        applied = span.text if atom.member.function == TRAJECTORY else applied
        message = (
            f"`{applied}` cannot run over a region: each argument must be constant, "
            "or affine in an axis of its own"
        )
        advice = "constrain the function in its own arguments, or use `on rows` or `on {…}`"
        raise error(codes.BAD_POINT, message, span, advice)


def _warn_of_axis_order(region: Region, forms: Sequence[Form], scope: Scope, span: Span) -> None:
    """`z <= f(x, z)` puts z first, which is easy to miss."""
    points = {atom.point for atom in algebra.open_evaluations(forms)}
    if len(points) != 1 or span.text == "K":
        return
    (point,) = points
    is_symmetric = all(len({*zip(b.lower, b.upper, strict=True)}) == 1 for b in region.boxes)
    is_written = any(isinstance(end, Number) for box in region.boxes for end in box.lower)
    if set(point) == set(region.axes) and point != region.axes and is_written and not is_symmetric:
        order = listing(axis.name for axis in region.axes)
        message = f"the region's axes are {order}, in the order in which they first appear"
        scope.complain(codes.AXIS_ORDER, message, span, "write the function first to use its order")
