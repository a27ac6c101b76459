"""Fits of version 1 whose levels are ids, which that release spelt in its own way."""

import uuid
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import shapedsl

UUIDS = [uuid.UUID(int=(0xF3 << 120) + (0x41 + n << 64) + 0x80FF).bytes for n in range(3)]
# Each is `fit y ~ factor(g)` with y = 1, 5, 9, 2, 6, 8, 0, 4, 10, so it predicts its levels' means.
COLUMNS = {
    "uuid": (pa.array(UUIDS * 3, pa.uuid()), [1, 5, 9] * 3),
    "binary": (pa.array([b"\xffa", b"\xffb", b"Z\xfcrich"] * 3), [1, 5, 9] * 3),
    # The first two ids were one level.
    "long": (
        pa.array([2**62 + 1, 2**62 + 2, 2**61 + 1] * 2 + [None] * 3),
        [3.5, 3.5, 8.5] * 2 + [np.nan] * 3,
    ),
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_a_fit_of_ids_predicts_as_it_did_even_after_it_is_saved_again(kind, tmp_path):
    ids, expected = COLUMNS[kind]
    fit = shapedsl.load_fit(Path(__file__).with_name("kept_ids") / f"{kind}.fit")
    fit.save(tmp_path / "again.fit")
    for own in (fit, shapedsl.load_fit(tmp_path / "again.fit")):
        np.testing.assert_allclose(own.predict(pa.table({"g": ids})), expected, atol=1e-6)
