"""Spaces of piecewise polynomials, in one to three arguments."""
