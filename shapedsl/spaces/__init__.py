"""Function spaces. Other packages see only their interfaces: `interface`, `spec` and `fitted`."""

from shapedsl.spaces.fitted import evaluate_continued, evaluate_expansion, space_of, with_tangents

__all__ = ["evaluate_continued", "evaluate_expansion", "space_of", "with_tangents"]
