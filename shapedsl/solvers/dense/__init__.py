"""An interior-point back end for programs with few unknowns that many dense rows read."""

from shapedsl.solvers.dense.likelihoods import solve
from shapedsl.solvers.dense.projection import project
from shapedsl.solvers.dense.structure import obstacle

__all__ = ["obstacle", "project", "solve"]
