"""Kernels' derivatives: derived once, then evaluated on arrays or enclosed over boxes.

SymPy is imported only for display, and for periodic, polynomial and users' kernels.
"""

from shapedsl.kernels.function import kernel_function
from shapedsl.kernels.interface import KernelFunction
from shapedsl.kernels.validation import validate

__all__ = ["KernelFunction", "kernel_function", "validate"]
