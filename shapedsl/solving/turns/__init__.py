"""The search over the places at which shapes change. For any one set of them, a model is convex."""

from shapedsl.solving.turns.branching import find_places
from shapedsl.solving.turns.placed import PlacedSearch

__all__ = ["PlacedSearch", "find_places"]
