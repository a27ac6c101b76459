"""The sample of a streamed table, made to stand for all its rows after one pass over them.

Each term's points are put in cells, and least squares are fitted with a free value in each cell.
Any smooth fit reads the rows only through that fit and the size of what it leaves. So the sample
is given both of those, and the weight of each cell.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg

from shapedsl.functionals.rows import Functionals, Term, diagonal, picking
from shapedsl.functionals.sites import Points
from shapedsl.lowering.expressions import ExpressionLowerer
from shapedsl.lowering.large_tables import row_runs
from shapedsl.model.checked import Output
from shapedsl.model.forms import Atom, Evaluation, Form
from shapedsl.model.formulas import Array
from shapedsl.model.problem import Problem
from shapedsl.model.regions import Rows
from shapedsl.program.cone_program import Sparse
from shapedsl.selection.binning import Splits, detail_of

# The cells of all the terms, whose products with each other are held during the pass.
_MOST_CELLS = 4096


def calibrated(
    problem: Problem, table: str, output: Output, lowerer: ExpressionLowerer
) -> tuple[Functionals, list[Term], Array, Array]:
    """For each row of the sample: what it reads, the detail that this lacks, a target, a weight."""
    sample, terms = Points.of(problem, Rows(table)), output.prediction.terms
    share = _MOST_CELLS // max(sum(isinstance(atom, Evaluation) for atom, _ in terms), 1)
    splits = [Splits(_points(atom, sample), share) for atom, _ in terms]

    def read(rows: Points) -> tuple[list[Sparse], Array, Array]:
        blocks = [
            picking(rows.evaluate(factor), own.cells(_points(atom, rows)), own.count)
            for (atom, factor), own in zip(terms, splits, strict=True)
        ]
        targets = rows.evaluate(output.response) - rows.evaluate(output.prediction.constant)
        return blocks, targets, rows.evaluate(output.weight)

    blocks, targets, weights = read(sample)
    design = sparse.hstack(blocks, format="csr")
    # Residuals from the sample's own fit are small, so their sums lose no digits.
    pilot = _solved((weighed := design.T.multiply(weights)) @ design, weighed @ targets)
    gram, pull, squares = sparse.csr_array((len(pilot),) * 2), np.zeros(len(pilot)), 0.0
    sums = [np.zeros((own.count, 1 + own.centres.shape[1])) for own in splits]
    for rows in row_runs(problem, table):
        parts, responses, says = read(rows)
        misses = responses - (whole := sparse.hstack(parts, format="csr")) @ pilot
        gram += (weighed := whole.T.multiply(says)) @ whole
        pull, squares = pull + weighed @ misses, squares + says @ misses**2
        for (atom, _), own, part, total in zip(terms, splits, parts, sums, strict=True):
            apart = _points(atom, rows) - own.centres[part.indices]
            total += (part**2).T @ (says[:, None] * np.column_stack([np.ones(rows.count), apart]))
    found, detail = [], list[Term]()
    for (atom, _), own, block, total in zip(terms, splits, blocks, sums, strict=True):
        ratios = _ratios(total[:, 0], weights @ block**2)[block.indices]
        weights = weights * np.where(ratios > 0, ratios, 1)
        if isinstance(atom, Evaluation):
            centres = own.centres + _ratios(total[:, 1:], total[:, :1])
            found.append(term := Term(atom.member, atom.order, centres, block))
            exact = replace(term, points=sample.place(atom), weights=diagonal(block.data))
            # The rows keep their differences from the sample's own centres.
            says = (block**2).T.multiply(weights)
            centres = _ratios(says @ exact.points, says.sum(axis=1)[:, None])
            detail += detail_of(exact, replace(term, points=centres))
    step, misses = _solved(gram, pull), targets - design @ pilot
    misses -= design @ _solved((weighed := design.T.multiply(weights)) @ design, weighed @ misses)
    misses *= np.sqrt(max(float(squares - step @ pull), 0.0) / (weights @ misses**2 or 1.0))
    scalars = Form(tuple(term for term in terms if not isinstance(term[0], Evaluation)))
    values = replace(lowerer.lower(scalars, sample), terms=tuple(found))
    return values, detail, design @ (pilot + step) + misses, weights


def _points(atom: Atom, rows: Points) -> Array:
    return rows.place(atom) if isinstance(atom, Evaluation) else np.zeros((rows.count, 1))


def _ratios(tops: Array, bottoms: Array) -> Array:
    return np.asarray(tops / np.where(bottoms > 0, bottoms, np.inf))


def _solved(gram: Sparse, pull: Array) -> Array:
    """Terms share their constants, so the system is singular, which does not hinder this method."""
    scale = sparse.diags_array(_ratios(np.ones(1), gram.diagonal()))
    return np.asarray(cg(gram.tocsr(), pull, rtol=1e-9, maxiter=200, M=scale)[0])
