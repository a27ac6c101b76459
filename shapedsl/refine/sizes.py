"""Limits on the size of a solve. Covers grow exponentially with the number of arguments."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import NoReturn

from shapedsl.coverings.pieces import Piece
from shapedsl.diagnostics import Diagnostic, ModelError
from shapedsl.functionals.families import tied_members
from shapedsl.lowering.treatment import Treatment
from shapedsl.model.calendars import Calendars
from shapedsl.model.checked import CheckedModel
from shapedsl.model.dates import stretch_text
from shapedsl.model.options import Options
from shapedsl.model.regions import Region
from shapedsl.refine.cover import Cover, first_counts
from shapedsl.spaces.codes import TOO_LARGE
from shapedsl.spaces.interface import MOST_RANK, Spaces

_MOST_AXES = 12
_MOST_LENGTHS = 5000
# Coefficients in all, and those that may be tied to each other: a Newton step is cubic in these.
_MOST_COORDINATES, _MOST_TIED = 150_000, 6000
_MOST_MEMBERS = 2000
_MOST_FIRST_ROWS, _FIRST_ROWS_PER_MEMBER = 400_000, 1000
_MOST_CELLS = 20_000
# Rows times the unknowns that each reads, over all covers: in one axis, and in several.
_MOST_ENTRIES, _MOST_LAZY_ENTRIES = 30_000_000, 600_000_000


def refuse_large_model(model: CheckedModel) -> None:
    """What can be refused before any kernel is chosen."""
    if (members := sum(len(function.members) for function in model.functions)) > _MOST_MEMBERS:
        _refuse_functions(
            model, f"{members:,} functions; the limit on a solve is {_MOST_MEMBERS:,}"
        )
    for constraint in model.constraints:
        for part in constraint.parts:
            axes = len(part.domain.axes) if isinstance(part.domain, Region) else 0
            if axes > _MOST_AXES and not part.is_finite:
                message = f"`{part.label}` runs over {axes} arguments; the limit is {_MOST_AXES}"
                advice = "fit a sum of functions of fewer arguments, or impose it `on rows`"
                raise ModelError(Diagnostic(TOO_LARGE, message, constraint.span, advice))


def has_room(model: CheckedModel, spaces: Spaces) -> bool:
    return not _excess(model, {name: space.size for name, space in spaces.items()})


def has_room_for_any(model: CheckedModel) -> bool:
    """Whether the functions are so few that no spaces take their first bases past the limit."""
    return not _excess(model, {f.name: MOST_RANK + len(f.arguments) + 1 for f in model.functions})


def refuse_large_spaces(model: CheckedModel, spaces: Spaces) -> None:
    if excess := _excess(model, {name: space.size for name, space in spaces.items()}):
        _refuse_functions(model, excess)


def _excess(model: CheckedModel, sizes: Mapping[str, int]) -> str | None:
    """The limit that functions with so many coefficients would break, if any."""
    count = sum(len(f.members) * sizes[f.name] for f in model.functions)
    if count <= _MOST_TIED:
        return None
    tied = sum(members * sizes[name] for name, members in tied_members(model).items())
    if tied > _MOST_TIED:
        return f"{tied:,} coefficients that are tied together; the limit is {_MOST_TIED:,}"
    if count > _MOST_COORDINATES:
        return f"{count:,} coefficients; the limit is {_MOST_COORDINATES:,}"
    return None


def _refuse_functions(model: CheckedModel, excess: str) -> NoReturn:
    largest = max(model.functions, key=lambda function: len(function.members))
    coarser = "fewer `knots`" if largest.is_spline else "wider bandwidths"
    advice = f"use fewer members or {coarser}, or solve independent groups one by one"
    raise ModelError(Diagnostic(TOO_LARGE, f"the model has {excess}", largest.span, advice))


def refuse_large_covers(
    treated: Sequence[tuple[Piece, Treatment]],
    spaces: Spaces,
    options: Options,
    calendars: Calendars,
) -> None:
    """Estimate the rows of the first covers, before any is made."""
    sizes = {}
    for piece, treatment in treated:
        spans = (piece.upper - piece.lower) / piece.length_scales(spaces)
        # A trajectory's shortest scale shows only beside its breakpoints.
        is_steered = any(spaces[m.function].is_inexhaustible for m in piece.members)
        if spans.max() > _MOST_LENGTHS and not is_steered:
            axis = int(spans.argmax())
            ends, dated = (piece.lower[axis], piece.upper[axis]), calendars.of_axes(piece.forms)
            where = stretch_text(piece.axes[axis].name, *ends, dated)
            message = (
                f"`{piece.part.label}` must hold for {where}, which is {spans[axis]:.3g} "
                f"bandwidths; the limit is {_MOST_LENGTHS:,}"
            )
            advice = "use a larger bandwidth or a smaller region, or look for an outlying row"
            raise ModelError(Diagnostic(TOO_LARGE, message, piece.constraint.span, advice))
        if treatment != "sampled" or options.cells is not None:
            axes = len(piece.axes)
            plain = options.tightening == "ball" or treatment == "sampled"
            per_cell = 1 if plain else 7 if axes == 1 else 4**axes
            sizes[piece] = prod(first_counts(piece, spaces, options)) * per_cell * len(piece.forms)
    members = {member for piece in sizes for member in piece.members}
    most = max(_MOST_FIRST_ROWS, _FIRST_ROWS_PER_MEMBER * len(members))
    if (rows := sum(sizes.values())) > most:
        piece = max(sizes, key=sizes.__getitem__)
        message = (
            f"covering the constraints needs {rows:,} rows or more, and the limit is "
            f"{most:,}; the largest is `{piece.part.label}`"
        )
        advice = (
            "give fewer `cells`, or leave them out"
            if options.cells is not None
            else "fit additive terms of fewer arguments, name a smaller region, "
            "or use the method `sampled`, which proves nothing"
        )
        raise ModelError(Diagnostic(TOO_LARGE, message, piece.constraint.span, advice))


def unknowns_read(cover: Cover, spaces: Spaces) -> int:
    return sum(spaces[member.function].size for member in cover.piece.members)


def most_cells(cover: Cover, covers: int, spaces: Spaces) -> int:
    entries = _MOST_ENTRIES if len(cover.piece.axes) == 1 else _MOST_LAZY_ENTRIES
    per_cell = cover.rows_per_cell * cover.cone.width * max(unknowns_read(cover, spaces), 20)
    return min(_MOST_CELLS, entries // covers // per_cell)
