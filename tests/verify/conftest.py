import mpmath as mp
import numpy as np
import pytest
from flint import ctx

from shapedsl.verify.arithmetic.balls import PRECISION


@pytest.fixture
def arithmetic():
    """The settings under which `certify` runs the enclosures, and 60 digits for the truth."""
    with ctx.workprec(PRECISION), np.errstate(all="ignore"), mp.workdps(60):
        yield
