"""Boxes and cells."""

import numpy as np
import pytest

from shapedsl.verify.regions.cells import disjoint_boxes
from tests.verify.cases import region

pytestmark = pytest.mark.usefixtures("arithmetic")


def test_overlapping_boxes_count_once():
    boxes = region(((0, 0), (2, 2)), ((1, 1), (3, 3)), ((0, 0), (1, 1)), ((0, 5), (9, 5)))
    assert sum(np.prod(upper - lower) for lower, upper in disjoint_boxes(boxes)) == 7
