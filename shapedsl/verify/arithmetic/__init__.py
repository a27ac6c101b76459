"""Arithmetic that encloses its exact result: intervals, balls, jets and Taylor models."""

from shapedsl.verify.arithmetic.balls import Balls, N
from shapedsl.verify.arithmetic.intervals import Interval
from shapedsl.verify.arithmetic.jets import Index
from shapedsl.verify.arithmetic.patches import Patches, Spans
from shapedsl.verify.arithmetic.polynomials import Polynomials

__all__ = ["Balls", "Index", "Interval", "N", "Patches", "Polynomials", "Spans"]
