"""The verifier: rigorous verdicts on constraints, from a fit's numbers alone."""

from shapedsl.verify.limits import DEFAULT_BUDGET
from shapedsl.verify.verdicts import certify, value_of

__all__ = ["DEFAULT_BUDGET", "certify", "value_of"]
