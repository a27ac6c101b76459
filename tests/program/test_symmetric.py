"""Bands with borders, against NumPy on the whole matrix."""

from itertools import pairwise

import numpy as np
import pytest

from shapedsl.program.matrix import components
from shapedsl.program.symmetric import Storage

RUNS = [np.arange(6 * k, 6 * k + 6) for k in range(60)]
PLACES = np.random.default_rng(0).permutation(360)
PATTERNS = {
    "apart": RUNS,
    "a chain": [np.append(a, b) for a, b in pairwise(RUNS)],
    "two families": [np.append(a, b) for a, b in zip(RUNS[:30], RUNS[30:], strict=True)],
    "shared unknowns": [np.append(RUNS[0], own) for own in RUNS[1:]],
    "shared and shuffled": [np.sort(PLACES[np.append(RUNS[0], own)]) for own in RUNS[1:]],
}


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_band_does_what_the_whole_matrix_does(pattern):
    rng, storage = np.random.default_rng(1), Storage.of(360, PATTERNS[pattern])
    kept, whole = storage.zeros(), np.zeros((360, 360))
    for clique in PATTERNS[pattern]:
        rows = rng.normal(size=(20, len(clique)))
        kept[storage.square(clique)] += rows.T @ rows
        whole[np.ix_(clique, clique)] += rows.T @ rows
    assert kept.size < whole.size / 10
    root, b = storage.root(kept), rng.normal(size=(360, 3))
    assert kept[storage.diagonal] == pytest.approx(whole.diagonal())
    assert storage.times(kept, b[:, 0]) == pytest.approx(whole @ b[:, 0])
    assert root.solve(b[:, 0]) == pytest.approx(np.linalg.solve(whole, b[:, 0]))
    assert root.whitened(b).T @ root.whitened(b) == pytest.approx(b.T @ np.linalg.solve(whole, b))
    assert np.log(root.pivots).sum() == pytest.approx(np.linalg.slogdet(whole)[1])
    for place in (0, 200):
        broken = kept.copy()
        broken[storage.diagonal[place]] = -1
        assert storage.root(broken) is None


def test_unknowns_that_are_tied_at_random_are_kept_whole():
    rng = np.random.default_rng(0)
    cliques = [np.sort(rng.choice(360, 10, replace=False)) for _ in range(400)]
    assert Storage.of(360, cliques).is_whole


def test_components_follow_chains_and_leave_out_what_reads_nothing():
    reads = [np.array(own, np.intp) for own in ([1, 2], [7], [], [2, 9], [9, 4])]
    found = [(readers.tolist(), columns.tolist()) for readers, columns in components(reads)]
    assert found == [([0, 3, 4], [1, 2, 4, 9]), ([1], [7])]
    assert components([]) == []
