"""Uncertainty, from refits that are each proved to obey the model. See docs/uncertainty.md."""

from shapedsl.inference.bands import Bootstrap, Intervals, bootstrap
from shapedsl.inference.levels import draws_for

__all__ = ["Bootstrap", "Intervals", "bootstrap", "draws_for"]
