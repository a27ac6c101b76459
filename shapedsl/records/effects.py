"""A wide function taken apart into its constant, its main effects and its pairs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from shapedsl.model.fitted import Estimate, Expansion
from shapedsl.model.forms import Atom, Evaluation, Form
from shapedsl.model.formulas import ZERO
from shapedsl.model.kernels import Wide
from shapedsl.spaces.wide import effect_tables


@dataclass(frozen=True)
class EffectAt(Evaluation):
    """The part of a wide function that reads just these `axes`. Its `point` is 0 on the others."""

    axes: tuple[int, ...]


def split(form: Form, estimate: Estimate) -> Form:
    """The same form, with a term for each part of each wide function."""
    terms = ((own, factor) for atom, factor in form.terms for own in _parts(atom, estimate))
    return Form(tuple(terms), form.constant)


def effect_of(fitted: Expansion, axes: tuple[int, ...]) -> Expansion:
    """A main effect or a pair, as a function of its own arguments. It is 0 if there is none."""
    wide, own = fitted.kernel, tuple(range(len(axes)))
    assert isinstance(wide, Wide)
    found = [pair for pair in effect_tables(fitted) if pair[0].axes == axes]
    effects = tuple(replace(effect, axes=own) for effect, _ in found)
    kernel = Wide(own, tuple(wide.levels[axis] for axis in axes), wide.degree, effects)
    tables = np.concatenate([[], *(table.ravel() for _, table in found)])
    flat = np.zeros(len(axes))
    return replace(
        fitted, kernel=kernel, coefficients=tables, constant=0.0, slopes=flat, origin=flat
    )


def _parts(atom: Atom, estimate: Estimate) -> Iterator[Atom]:
    wide = estimate.functions[atom.member].kernel if isinstance(atom, Evaluation) else None
    if not (isinstance(atom, Evaluation) and isinstance(wide, Wide)):
        yield atom
        return
    derived = {axis for axis, times in enumerate(atom.order) if times}
    # An input that was constant, or never repeated, has no effect, and is still a term.
    every = [(), *((axis,) for axis in wide.axes), *(effect.axes for effect in wide.effects)]
    for axes in filter(derived.issubset, dict.fromkeys(every)):
        point = tuple(x if axis in axes else ZERO for axis, x in enumerate(atom.point))
        yield EffectAt(atom.member, atom.order, point, axes)
