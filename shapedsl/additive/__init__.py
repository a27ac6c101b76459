"""The solver for wide functions and large sums: it chooses, fits and proves them term by term."""

from shapedsl.additive.solving import solve, unknowns

__all__ = ["solve", "unknowns"]
