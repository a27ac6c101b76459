"""One wide fit, wherever its rows are kept and added up."""

import numpy as np
import pytest

import shapedsl
from tests.additive.tables import table, wild_rows
from tests.harness import solve

pytestmark = pytest.mark.filterwarnings("ignore::shapedsl.ShapeWarning")

TEXT = "fit y ~ f(*) loss logistic; f increasing in a"


@pytest.fixture(scope="module")
def rows():
    found = table(24_000, gaps=0.1)
    chances = 1 / (1 + np.exp(1 - found["y"]))
    return found.assign(y=1.0 * (np.random.default_rng(0).uniform(size=len(found)) < chances))


@pytest.fixture(scope="module")
def expected(rows):
    return pytest.approx(solve(TEXT, rows).predict(wild_rows()), abs=1e-6)


def test_a_folder_of_parquet(rows, expected, tmp_path):
    pytest.importorskip("pyarrow")
    for j in range(3):
        rows[8000 * j : 8000 * (j + 1)].to_parquet(tmp_path / f"{j}.parquet")
    assert solve(TEXT, tmp_path).predict(wild_rows()) == expected


def test_a_dask_frame_here_and_on_a_cluster(rows, expected):
    frames, distributed = map(pytest.importorskip, ("dask.dataframe", "distributed"))
    parts = frames.from_pandas(rows, npartitions=4)
    assert solve(TEXT, parts).predict(wild_rows()) == expected
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        fit = solve(TEXT, parts, scheduler=cluster.scheduler_address)
        assert cluster.scheduler.n_tasks > 0
    assert fit.predict(wild_rows()) == expected


def test_a_saved_fit(rows, expected, tmp_path):
    solve(TEXT, rows).save(tmp_path / "wide.fit")
    loaded = shapedsl.load_fit(tmp_path / "wide.fit")
    assert loaded.predict(wild_rows()) == expected and loaded.verify().proved
