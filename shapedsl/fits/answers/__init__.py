"""Integrals, inverses and extrema of a fitted function, a derivative or a let."""

from shapedsl.fits.answers.extrema import argmax
from shapedsl.fits.answers.integrals import integral
from shapedsl.fits.answers.inverses import inverse, levels_of
from shapedsl.fits.answers.questions import On, Quantity

__all__ = ["On", "Quantity", "argmax", "integral", "inverse", "levels_of"]
