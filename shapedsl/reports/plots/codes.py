"""Diagnostic codes for plots."""

NO_MATPLOTLIB = "E650"
UNKNOWN_FORMAT = "E651"

MISSING_GLYPHS = "W650"
