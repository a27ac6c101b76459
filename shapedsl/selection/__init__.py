"""The choice, from the data, of what a model leaves free."""

from shapedsl.selection.params import tune_params
from shapedsl.selection.selecting import Selection, select

__all__ = ["Selection", "select", "tune_params"]
