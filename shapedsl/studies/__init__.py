"""What a penalty buys and loses beside a hard constraint.

The analysis is that of Lombardi, Baldo, Borghesi and Milano, "An Analysis of Regularized
Approaches for Constrained Machine Learning" (2021). PR(λ) minimizes L + λᵀC, and PC(θ) minimizes
L subject to C ≤ θ.
"""

from shapedsl.studies.attainability import Attainability, attainable
from shapedsl.studies.comparison import Comparison, compare
from shapedsl.studies.equivalence import Equivalence, check_equivalence
from shapedsl.studies.paths import PenaltyPath, path
from shapedsl.studies.shape_tests import ShapeTests, run_tests
from shapedsl.studies.subject import Subject

__all__ = [
    "Attainability",
    "Comparison",
    "Equivalence",
    "PenaltyPath",
    "ShapeTests",
    "Subject",
    "attainable",
    "check_equivalence",
    "compare",
    "path",
    "run_tests",
]
