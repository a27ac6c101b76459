"""Enclosures of a constraint's two sides, from those of the fit's functions."""
