"""The solver for wide functions and large sums: it chooses, fits and proves them term by term."""

from shapedsl.additive.solving import posterior_draws, solve

__all__ = ["posterior_draws", "solve"]
