"""A model compiled to its cone program."""

import os
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

from shapedsl.listing.account import account_of
from shapedsl.listing.export import export
from shapedsl.listing.latex import latex_document
from shapedsl.listing.outline import outline, which_program
from shapedsl.listing.plain import plain_text
from shapedsl.listing.records import Account
from shapedsl.listing.snapshot import Snapshot, final_program
from shapedsl.model.options import Options
from shapedsl.model.problem import Problem
from shapedsl.selection import Selection, select
from shapedsl.solvers import Solver
from shapedsl.storage import open_output
from shapedsl.tables import as_path


class Compilation:
    """The cone program that `solve` ends with. `str()` gives a readable account of it."""

    def __init__(self, settled: Selection, snapshot: Snapshot, inputs: tuple[Path, ...]) -> None:
        self._settled, self._snapshot, self._export = settled, snapshot, export(snapshot)
        self._inputs = inputs

    def __str__(self) -> str:
        return plain_text(outline(self._account))

    def latex(self) -> str:
        """The account as a complete LaTeX document."""
        return latex_document(outline(self._account))

    def to_dict(self) -> dict[str, Any]:
        """The account with nothing abbreviated, in types that JSON can hold."""
        problem = self._settled.problem
        warnings = [found.to_json() for found in (*problem.model.warnings, *problem.warnings)]
        return asdict(self._account) | {"warnings": warnings}

    def to_cvxpy(self) -> Any:
        """A `cvxpy.Problem` whose optimum is the objective, in the model's units and sense."""
        from shapedsl.solvers.cvxpy_backend import to_cvxpy

        return to_cvxpy(self._export.form, self._export.scale, self._export.maximize)

    def write_cbf(self, path: str | os.PathLike[str]) -> None:
        """Write the program in the Conic Benchmark Format: all of it, or nothing."""
        model = self._settled.problem.model
        header = [
            f"Compiled by shapedsl from {model.source.name}",
            f"This is {which_program(self._snapshot.answer.status)}.",
            "The unknowns are conditioned; the objective is in the model's units.",
        ]
        with open_output(as_path(path, "CBF"), self._inputs) as file:
            file.writelines(f"{line}\n" for line in self._export.cbf(header))

    @cached_property
    def _account(self) -> Account:
        return account_of(self._snapshot, self._export, self._settled.hyperparameters)


def compile_problem(problem: Problem, options: Options, inputs: tuple[Path, ...]) -> Compilation:
    """`inputs` are the files that the problem came from, which writing must not overwrite."""
    solver = Solver(options.solver, options.seconds_left())
    settled = select(problem, options)
    return Compilation(settled, final_program(settled.problem, options, solver), inputs)
