"""One solve of a model whose smoothness is selected: the search, its proof and its repair."""

from shapedsl.solving.proving import Solved, prove, prove_in_time
from shapedsl.solving.searching import find

__all__ = ["Solved", "find", "prove", "prove_in_time"]
