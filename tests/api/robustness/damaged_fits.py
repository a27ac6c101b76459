"""Seeded damage to saved fits. The checksum is recomputed, so that the damage is read."""

import copy
import functools
import json
import random
import tempfile
import warnings
from pathlib import Path

import shapedsl
from shapedsl.storage.checksums import checksum
from tests.api.robustness.damaged_models import MODELS, TABLE
from tests.harness import solve

_NUMBERS = [0, -1, 1, 2, 17, 0.5, -0.0, 5e-324, 1e-9, 1e9, -1e300, 1.7e308, 10**400]
_OTHERS = [None, True, "", "x", "\ud800", [], [[]], {}, float("nan"), ["log", -1]]
_ROWS = TABLE | {"t": TABLE["x"]}


@functools.cache
def saved(text):
    with tempfile.TemporaryDirectory() as folder:
        solve(text, TABLE).save(path := Path(folder, "sound.fit"))
        return path.read_text(encoding="utf-8")


def _slots(node):
    """Each container with each of its keys. A long list counts for no more than a short one."""
    keys = list(node) if isinstance(node, dict) else sorted({0, len(node) - 1}) if node else []
    for key in keys:
        yield node, key
        if isinstance(node[key], dict | list):
            yield from _slots(node[key])


def mutated(seed):
    rng = random.Random(seed)
    document = json.loads(saved(rng.choice(MODELS)))
    for _ in range(rng.choice((1, 1, 2))):
        slots = list(_slots(document))
        (parent, key), (donor, place) = rng.choice(slots), rng.choice(slots)
        if rng.random() < 0.15:
            del parent[key]
        elif isinstance(parent[key], int | float) and rng.random() < 0.8:
            parent[key] = rng.choice(_NUMBERS)
        else:
            parent[key] = copy.deepcopy(rng.choice([donor[place], rng.choice(_OTHERS)]))
    return json.dumps(document | {"checksum": checksum(document)})


def outcome(seed, path):
    """The error's code, or "used": loaded, printed, verified and asked to predict."""
    path.write_text(mutated(seed), encoding="utf-8")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", shapedsl.ShapeWarning)
            fit = shapedsl.load_fit(path)
            assert fit.summary() and json.dumps(fit.to_dict(), allow_nan=False)
            assert len(fit.predict(_ROWS)) == len(_ROWS["x"])
    except shapedsl.ShapeError as error:
        assert str(error)
        return error.diagnostics[0].code
    return "used"
