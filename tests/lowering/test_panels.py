from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from shapedsl.functionals.rows import Functionals, Term, diagonal
from shapedsl.lowering.panels import Features
from shapedsl.spaces.catalogue import first_spaces
from shapedsl.spaces.iterate import Iterate
from tests.harness import problem_of

POINTS = np.linspace(0, 1, 40)[:, None]


@pytest.fixture(scope="module")
def family():
    text = """function q[k in {1, 2}](x) kernel gaussian(0.4) trend linear
    fit y ~ q[k](x) ridge 1
    q noncrossing"""
    problem = problem_of(text, {"x": POINTS[:, 0], "y": POINTS[:, 0] ** 2})
    return first_spaces(problem, 1e-6), problem.model.functions[0].members


@pytest.mark.parametrize("rows", [3, 60])
def test_panels_give_the_values_of_the_functions(family, rows):
    (spaces, members), rng = family, np.random.default_rng(0)
    terms = tuple(
        Term(member, (order,), POINTS, sparse.csr_array(rng.normal(size=(rows, 40))))
        for member in members
        for order in (0, 1)
    )
    iterate = Iterate(spaces, {m: rng.normal(size=spaces["q"].size) for m in members}, {})
    found = sum(
        own @ iterate.coordinates[m] for m, own in Features(spaces).of(terms, False).items()
    )
    np.testing.assert_allclose(found, iterate.values(Functionals(np.zeros(rows), terms)), atol=1e-8)


def test_members_on_the_same_points_share_their_features(family):
    spaces, members = family
    features, term = Features(spaces), Term(members[0], (0,), POINTS, diagonal(np.ones(40)))
    other = replace(term, member=members[1], points=POINTS.copy())
    assert features.of([term], False)[members[0]] is features.of([other], False)[members[1]]
