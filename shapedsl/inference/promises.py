"""What the hard constraints say of a form at given rows: the least value that it can have there."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shapedsl.functionals.sites import Points
from shapedsl.inference.unknowns import plan_of
from shapedsl.model.checked import Part
from shapedsl.model.forms import Atom, Evaluation, Form, Variable
from shapedsl.model.formula_calculus import affine_in_one_argument
from shapedsl.model.formulas import ONE, Argument, Array, Column, Number, apply, number
from shapedsl.model.regions import Region, Rows
from shapedsl.model.tails import without_scale
from shapedsl.model.wide import ANY_LEVEL
from shapedsl.program.cone_program import Indices, Mask
from shapedsl.records.record import Record
from shapedsl.semantics import algebra


class _Claim(NamedTuple):
    """A form that is nonnegative in a region; with none, wherever it is read."""

    form: Form
    axes: tuple[Argument, ...]
    region: Region | None


class _Term(NamedTuple):
    """An atom, the rows that read it, and its factor in each."""

    atom: Atom
    rows: Indices
    factors: Array


class Promises:
    """The inequalities that a fit is proved to keep. They are matched term by term."""

    def __init__(self, record: Record) -> None:
        self._claims: dict[object, list[_Claim]] = defaultdict(list)
        for claim in _claims(record):
            self._claims[_key(claim.form.terms[0][0])].append(claim)

    def __bool__(self) -> bool:
        return bool(self._claims)

    @property
    def compare_terms(self) -> bool:
        """Whether any of them reads two unknowns, as an order does."""
        return any(claim.form.terms[1:] for own in self._claims.values() for claim in own)

    @np.errstate(all="ignore")
    def least(self, form: Form, points: Points) -> Array:
        """By one claim on the whole form, or by one on each term. It is −∞ where there is none."""
        terms, active = list[_Term](), np.zeros(points.count)
        by_key: dict[object, _Term] = {}
        for atom, coefficient in form.terms:
            rows, own = points.within(coefficient)
            is_read = (factors := own.evaluate(coefficient)) != 0
            terms.append(by_key.setdefault(atom, _Term(atom, rows[is_read], factors[is_read])))
            by_key.setdefault(_key(atom), terms[-1])
            active[rows[is_read]] += 1
        whole, apart = np.full(points.count, -np.inf), np.zeros(points.count)
        for term in (term for term in terms if len(term.rows)):
            alone, at = np.full(len(term.rows), -np.inf), points.subset(term.rows)
            for claim in self._claims.get(_key(term.atom), ()):
                others = [by_key.get(_key(atom)) for atom, _ in claim.form.terms[1:]]
                found, count = _implied(claim, [term, *others], at, points.count)
                if others:
                    found[count != active[term.rows]] = -np.inf
                    whole[term.rows] = np.maximum(whole[term.rows], found)
                else:
                    alone = np.maximum(alone, found)
            apart[term.rows] += alone
        return np.asarray(np.maximum(whole, apart) + points.evaluate(form.constant))

    def range_of(self, form: Form, points: Points) -> tuple[Array, Array]:
        return self.least(form, points), -self.least(algebra.negate(form), points)


def _key(atom: Atom) -> object:
    return (atom.member, atom.order) if isinstance(atom, Evaluation) else atom


def _claims(record: Record) -> Iterator[_Claim]:
    plan = plan_of(record)
    for constraint in record.model.constraints:
        is_endless = constraint.name in record.outcome.whole_line
        for part in map(without_scale, constraint.parts):
            if plan.treatment(constraint, part) == "hard" and _is_plain(part):
                region = part.domain if isinstance(part.domain, Region) else None
                axes = region.axes if region else ()
                region = None if is_endless and not part.is_finite else region
                yield _Claim(part.form, axes, region)
                if part.relation == "==":
                    yield _Claim(algebra.negate(part.form), axes, region)
    for own in record.model.variables:
        if own.lower is not None:
            yield _Claim(Form(((own.variable, ONE),), apply("neg", own.lower)), (), None)
        if own.upper is not None:
            yield _Claim(Form(((own.variable, Number(-1.0)),), own.upper), (), None)


def _is_plain(part: Part) -> bool:
    are_plain = all(isinstance(atom, Evaluation | Variable) for atom, _ in part.form.terms)
    return (
        are_plain and bool(part.form.terms) and not (part.entries or isinstance(part.domain, Rows))
    )


def _implied(
    claim: _Claim, terms: list[_Term | None], at: Points, total: int
) -> tuple[Array, Array]:
    """The least of the terms' sum in the first one's rows, and how many of them each reads."""
    first, nothing = terms[0], (np.full(at.count, -np.inf), np.zeros(at.count))
    assert first is not None
    if (placed := _placed(claim, terms, at)) is None:
        return nothing
    place, holds = placed
    multiples, count = first.factors / place.evaluate(claim.form.terms[0][1]), np.ones(at.count)
    for (_, coefficient), term in zip(claim.form.terms[1:], terms[1:], strict=True):
        factors = np.zeros(total)
        if term is not None:
            factors[term.rows] = term.factors
        holds &= np.isclose(factors[first.rows], multiples * place.evaluate(coefficient), 1e-9, 0)
        count += factors[first.rows] != 0
    found = -multiples * place.evaluate(claim.form.constant)
    return np.where(holds & (multiples > 0) & np.isfinite(found), found, -np.inf), count


def _placed(claim: _Claim, terms: list[_Term | None], at: Points) -> tuple[Points, Mask] | None:
    """The point of the claim at which it reads what each row does, and whether there is one."""
    named = {own.name: x for own, x in at.values.items() if isinstance(own, Column)}
    axes = {axis: named[axis.name] for axis in claim.axes if axis.name in named}
    pairs = [
        (written, at.evaluate(read))
        for (atom, _), term in zip(claim.form.terms, terms, strict=True)
        if term and isinstance(atom, Evaluation) and isinstance(term.atom, Evaluation)
        for written, read in zip(atom.point, term.atom.point, strict=True)
        if written != ANY_LEVEL
    ]
    for written, values in pairs:
        if line := affine_in_one_argument(written):
            axes[line[0]] = (values - number(line[2])) / number(line[1])
    if len(axes) < len(claim.axes):
        return None
    place, holds = Points(dict(axes.items()), at.count), np.ones(at.count, bool)
    for written, values in pairs:
        holds &= np.isclose(place.evaluate(written), values, 1e-12, 0, equal_nan=True)
    if claim.region:
        holds &= claim.region.holds(np.column_stack([axes[axis] for axis in claim.axes]))
    return place, holds
