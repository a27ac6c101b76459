"""Sums of expansions, which prove identities."""

import pytest

from shapedsl.verify.spaces.kernel.expansion import EnclosedExpansion
from tests.verify.cases import expansion, gaussian
from tests.verify.exact import exact

pytestmark = pytest.mark.usefixtures("arithmetic")


def test_members_are_added_exactly_or_not_at_all():
    members = [expansion(gaussian(1), [0], [c]) for c in (0.1, 1e-30)]
    total = exact(EnclosedExpansion.combination(members, [0.3, 0.7]).coefficients).sum()
    assert total == exact([0.1, 1e-30]) @ exact([0.3, 0.7])
    # No sum of doubles is as small as 10⁻³³⁰.
    assert EnclosedExpansion.combination(members, [1.0, 1e-300]) is None
