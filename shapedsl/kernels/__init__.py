"""Kernels' derivatives: derived once, then evaluated on arrays or enclosed over boxes.

SymPy is imported only for display, and for periodic, polynomial and users' kernels.
"""

from shapedsl.kernels.function import kernel_function
from shapedsl.kernels.interface import KernelFunction
from shapedsl.kernels.vetting import vet
from shapedsl.spaces.fitted import (
    evaluate_continued,
    evaluate_derivatives,
    evaluate_expansion,
    with_tangents,
)

__all__ = [
    "KernelFunction",
    "evaluate_continued",
    "evaluate_derivatives",
    "evaluate_expansion",
    "kernel_function",
    "vet",
    "with_tangents",
]
