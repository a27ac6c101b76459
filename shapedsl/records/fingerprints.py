"""Recognising the rows that a fit was made from, wherever they are read from."""

import hashlib
import json

import numpy as np

from shapedsl.binding import Facts
from shapedsl.model.formulas import Array

WHOLE, SAMPLED = "sha256:", "sample-sha256:"
# Parsers of text differ in a double's last bits, so these are rounded away. Ten digits are left.
_DROPPED_BITS = np.uint64(20)


def fingerprint(facts: Facts, table: str) -> str:
    """A digest of the used columns' kept values; for a stream, of its sample and its length."""
    stream = facts.stream(table)
    count = stream.count if stream else len(facts.row_numbers[table])
    digest = hashlib.sha256(str(count).encode())
    own = (column for column in facts.columns if column.table == table)
    for column in sorted(own, key=lambda column: (column.name, len(column.levels))):
        digest.update(json.dumps([column.name, column.levels]).encode())
        digest.update(_rounded(facts.columns[column]))
    return (SAMPLED if stream else WHOLE) + digest.hexdigest()


def _rounded(values: Array) -> bytes:
    # Adding zero turns -0.0 into 0.0.
    bits = (np.asarray(values, float) + 0.0).view(np.uint64)
    half = np.uint64(1) << (_DROPPED_BITS - np.uint64(1))
    return np.asarray((bits + half) >> _DROPPED_BITS, "<u8").tobytes()
