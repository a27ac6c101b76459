"""Random numbers that go with a table's rows."""

import numpy as np

from shapedsl.model.formulas import Array

# Simulated tables come from small seeds, and a column of one would be these very numbers.
_SEED = 0x5DEECE66D_9E3779B9


def lots(count: int) -> Array:
    """A uniform number for each row, which is the same every time."""
    return np.random.default_rng(_SEED).random(count)
