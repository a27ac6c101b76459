"""Forms as rows. A convex function becomes a new unknown above it, held there by a cone."""

from typing import TypeAlias

import numpy as np
from scipy import sparse

from shapedsl.diagnostics import Diagnostic, ModelError
from shapedsl.functionals.rows import Auxiliary, Functionals, NormOf, Term, diagonal, picking
from shapedsl.functionals.sites import Points
from shapedsl.lowering.coupling import norm_parts
from shapedsl.lowering.quadrature import quadrature
from shapedsl.lowering.scales import Scales
from shapedsl.lowering.statement import Origin, Requirement
from shapedsl.model.clock import checkpoint
from shapedsl.model.forms import (
    Aggregate,
    Atom,
    Evaluation,
    Form,
    Member,
    Nonlinear,
    Norm,
    Variable,
)
from shapedsl.model.formulas import Array
from shapedsl.model.levels import labelled_columns
from shapedsl.model.pooling import Pool
from shapedsl.model.regions import Region
from shapedsl.program.cone_program import Cone
from shapedsl.spaces.interface import Spaces

_WRONG_SIGN = "E510"
_MOST_REPEATED = 200_000

CONVEX, AFFINE, CONCAVE = 1, 0, -1
_Lowered: TypeAlias = tuple[Functionals, int]


class ExpressionLowerer:
    """The lowering of one statement's forms, with the cones that they need."""

    def __init__(self, scales: Scales, spaces: Spaces, origin: Origin) -> None:
        self.requirements: list[Requirement] = []
        self.problem, self.model = scales.problem, scales.problem.model
        self._scales, self._spaces, self._origin = scales, spaces, origin

    def lower(self, form: Form, points: Points, curvature: int = AFFINE) -> Functionals:
        """A row for each point: above the form if it is to be convex, below it if concave."""
        rows, found = self._form(form, points)
        self._require_curvature(found, curvature)
        return rows

    def weighted_points(self, aggregate: Aggregate) -> tuple[Points, Array]:
        """The points that a sum, a mean or an integral runs over, and their weights."""
        if isinstance(aggregate.domain, Region) and aggregate.kind == "integral":
            return quadrature(aggregate.domain, aggregate.body, self._spaces)
        points = Points.of(self._scales.problem, aggregate.domain)
        return points, np.ones(points.count) / (points.count if aggregate.kind == "mean" else 1)

    def pool(self, aggregate: Aggregate, rows: Points) -> tuple[Points, Pool]:
        """The same for one that has a value in each of these rows."""
        return rows.pool(aggregate, self._grain)

    def _form(self, form: Form, points: Points) -> _Lowered:
        parts, terms, curvatures = [], [], {AFFINE}
        for atom, coefficient in form.terms:
            checkpoint()
            if isinstance(atom, Evaluation) and labelled_columns(coefficient):
                # A group's curve is read in its own rows. Stored by column, the rest take no room.
                places, own = points.within(coefficient)
                weights = picking(own.evaluate(coefficient), places, points.count).T
                terms += [Term(atom.member, atom.order, own.place(atom), weights)] * bool(own.count)
                continue
            factors = points.evaluate(coefficient)
            if isinstance(atom, Evaluation) and factors.all():
                terms.append(Term(atom.member, atom.order, points.place(atom), diagonal(factors)))
                continue
            rows, curvature = self._atom(atom, points)
            parts.append(rows.scaled(factors))
            if curvature:
                curvatures |= set(curvature * np.unique(np.sign(factors)).astype(int))
        self._require_curvature(min(curvatures), max(curvatures) or min(curvatures))
        plain = Functionals(points.evaluate(form.constant), tuple(terms))
        return Functionals.total([plain, *parts]), int(sum(curvatures))

    def _atom(self, atom: Atom, points: Points) -> _Lowered:
        if isinstance(atom, Evaluation):
            term = Term(
                atom.member, atom.order, points.place(atom), diagonal(np.ones(points.count))
            )
            return Functionals(np.zeros(points.count), (term,)), AFFINE
        if isinstance(atom, Variable):
            return Functionals.of(atom, np.ones(points.count)), AFFINE
        if isinstance(atom, Nonlinear):
            return self._nonlinear(atom, points)
        if isinstance(atom, Aggregate) and atom.is_per_row:
            return self._pooled(atom, points)
        row, curvature = self._norm(atom) if isinstance(atom, Norm) else self._aggregate(atom)
        if points.count > 1 and row.terms:
            row = self._named(row)
        return row.mixed(np.ones((points.count, 1))), curvature

    def _pooled(self, aggregate: Aggregate, points: Points) -> _Lowered:
        inner, pool = self.pool(aggregate, points)
        body, curvature = self._form(aggregate.body, inner)
        rows = body.mixed(pool.weights)
        if np.diff(pool.weights.indptr)[pool.index].sum() > pool.weights.nnz + _MOST_REPEATED:
            rows = self._named(rows)
        return rows.mixed(picking(np.ones(points.count), pool.index, len(rows))), curvature

    def _grain(self, member: Member, axis: int) -> tuple[float, Array]:
        space = self._spaces[member.function]
        kinks = np.zeros(0) if space.breakpoints is None else space.breakpoints[:, axis]
        return space.length_scales[axis], kinks

    def _named(self, rows: Functionals) -> Functionals:
        """Repeating a long sum in every row would be quadratic in size."""
        named = Functionals.of(Auxiliary(self._scales.of_whole_rows(rows)))
        self._require("zero", [named - rows])
        return named

    def _norm(self, norm: Norm) -> _Lowered:
        norms = [Functionals.of(NormOf(part)) for part in norm_parts(self.model, norm.members)]
        if len(norms) == 1:
            return norms[0], CONVEX
        joint = Functionals.of(Auxiliary(self._scales.of_rows(Functionals.total(norms))))
        self._require("soc", [joint, *norms])
        return joint, CONVEX

    def _aggregate(self, aggregate: Aggregate) -> _Lowered:
        points, weights = self.weighted_points(aggregate)
        body, curvature = self._form(aggregate.body, points)
        if aggregate.kind not in ("min", "max"):
            return body.mixed(sparse.csr_array(weights[None])), curvature
        sign = CONVEX if aggregate.kind == "max" else CONCAVE
        self._require_curvature(curvature, sign)
        extreme = Functionals.of(Auxiliary(self._scales.of_whole_rows(body).max(keepdims=True)))
        self._require("nonneg", [(extreme.mixed(np.ones((points.count, 1))) - body).scaled(sign)])
        return extreme, sign

    def _nonlinear(self, atom: Nonlinear, points: Points) -> _Lowered:
        is_root = atom.exponent is not None and atom.exponent < 1
        sign = CONCAVE if atom.name in ("min", "log") or is_root else CONVEX
        operands = []
        for operand in atom.operands:
            rows, curvature = self._form(operand, points)
            # An even function of a curved operand was checked to know that operand's sign.
            if atom.name not in ("abs", "power") or is_root:
                self._require_curvature(curvature, sign)
            operands.append(rows)
        sizes = np.max([self._scales.of_whole_rows(rows) for rows in operands], axis=0)
        if atom.name in ("abs", "max", "min"):
            result = Functionals.of(Auxiliary(sizes))
            for rows in [*operands, operands[0].scaled(-1)] if atom.name == "abs" else operands:
                self._require("nonneg", [(result - rows).scaled(sign)])
            return result, sign

        # These cones are not homogeneous, so their rows are put in units of their own size.
        ones = Functionals(np.ones(points.count))
        result, unit = Functionals.of(Auxiliary(ones.offset)), operands[0].scaled(1 / sizes)
        if atom.name == "exp":
            self._require("exp", [operands[0], ones, result])
            return result, sign
        if atom.exponent is None:
            self._require("exp", [result, ones, unit])
            return result + np.log(sizes), sign
        larger, smaller = (unit, result) if is_root else (result, unit)
        if atom.exponent in (2, 0.5):
            self._require("soc", [larger + 1.0, larger + -1.0, smaller.scaled(2)])
        else:
            self._require("power", [larger, ones, smaller], min(atom.exponent, 1 / atom.exponent))
        return result.scaled(sizes**atom.exponent), sign

    def _require(self, cone: Cone, parts: list[Functionals], exponent: float = 0.0) -> None:
        rows = Functionals.interleave(parts) if len(parts) > 1 else parts[0]
        self.requirements.append(Requirement(cone, rows, self._origin, len(parts), exponent))

    def _require_curvature(self, found: int, wanted: int) -> None:
        if found not in (AFFINE, wanted):
            message = "with these data a coefficient has the wrong sign, so this is not convex"
            advice = (
                "a convex term needs a coefficient that is never negative where it is minimized"
            )
            raise ModelError(Diagnostic(_WRONG_SIGN, message, self._origin.span, advice))
