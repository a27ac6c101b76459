"""The region that a question is about: the one given, else `K`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from shapedsl import semantics
from shapedsl.diagnostics import Diagnostic, ModelError, Source
from shapedsl.fits.answers.subject import Subject
from shapedsl.model.formulas import Argument, Array, Formula
from shapedsl.model.regions import Region
from shapedsl.records import codes
from shapedsl.records.coverage import Coverage
from shapedsl.records.trajectories import signals_of

On: TypeAlias = str | Sequence[float] | Sequence[Sequence[float]] | Array | None


@dataclass(frozen=True, eq=False)
class Piece:
    """The points of a box at which every cut, a formula in the arguments, is nonnegative."""

    lower: Array
    upper: Array
    cuts: tuple[Formula, ...] = ()

    @property
    def free_axes(self) -> list[int]:
        return [int(axis) for axis in np.flatnonzero(self.lower < self.upper)]


def pieces_of(subject: Subject, on: On) -> list[Piece]:
    if on is None:
        pieces = _default(subject)
    else:
        pieces = _written(subject, on) if isinstance(on, str) else [_given(subject, on)]
    subject.require_in_time(np.array([end for p in pieces for end in (p.lower, p.upper)]))
    return pieces


def _given(subject: Subject, on: On) -> Piece:
    arity = len(subject.arguments)
    try:
        ends = np.atleast_2d(np.asarray(on, dtype=float))
    except (TypeError, ValueError, OverflowError):
        ends = np.empty(0)
    with np.errstate(all="ignore"):
        if ends.shape == (arity, 2) and ((np.diff(ends) >= 0) & (np.diff(ends) < np.inf)).all():
            return Piece(ends[:, 0], ends[:, 1])
    raise _bad_region("`on` needs finite ends, the lower first, for each argument of", subject)


def _written(subject: Subject, text: str) -> list[Piece]:
    record = subject.record
    name, axes = subject.name, tuple(map(Argument, subject.arguments))
    signals = signals_of(record.model)
    if len(axes) == 1 and any(s.member in subject.form.members() for s in signals.values()):
        # No constraint can bound a control, but the first state has the same times.
        name, first = next(iter(signals.items()))
        axes = (Argument(first.time),)
    use = Source("<region>", f"{name} >= 0 on {text}")
    found = semantics.check_constraints(
        record.model.source, use, record.params, record.schema, any_points=True
    )
    region = found[0].parts[0].domain
    if len(found) > 1 or not isinstance(region, Region) or set(region.axes) != set(axes):
        raise _bad_region(f"`{text}` is not a region of the arguments of", subject)
    order = [region.axes.index(axis) for axis in axes]
    boxes = record.facts.copy().fill(region).boxes
    return [Piece(box.corners()[0][order], box.corners()[1][order], box.cuts) for box in boxes]


def _default(subject: Subject) -> list[Piece]:
    """A function that no fit applies has no `K`: its constraints' regions stand in for that."""
    record, atoms = subject.record, subject.evaluations()
    try:
        return _written(subject, "K")
    except ModelError:
        pass
    own = tuple(map(Argument, subject.arguments))
    corners = []
    for atom in atoms:
        if atom.point == own:
            covered = Coverage(record.model, atom.member).patches.values()
            corners += [end for patches in covered for p in patches for end in p.corners()]
    if not corners:
        raise _bad_region("the model gives no region for", subject)
    return [Piece(np.min(corners, axis=0), np.max(corners, axis=0))]


def _bad_region(complaint: str, subject: Subject) -> ModelError:
    count = len(subject.arguments)
    example = "(0, 1)" if count == 1 else f"[{', '.join(['(0, 1)'] * count)}]"
    advice = f"give one as in `on={example}`"
    return ModelError(Diagnostic(codes.BAD_CALL, f"{complaint} {subject.label}", None, advice))
