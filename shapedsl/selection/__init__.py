"""Settle what a model leaves open, then solve it."""

from shapedsl.selection.params import tune_params
from shapedsl.selection.selecting import Settled, settle, solve

__all__ = ["Settled", "settle", "solve", "tune_params"]
