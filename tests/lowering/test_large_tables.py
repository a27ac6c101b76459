"""Binned and streamed least squares give the objective of the whole table."""

import numpy as np
import pytest

import shapedsl
from shapedsl.binding import streams
from tests.harness import codes, solve

CURVE = "function f(x) kernel {}\nfit y ~ f(x) weight w ridge 1e-5\nf increasing"
ADDITIVE = (
    "function f(x) kernel gaussian(0.3); function g(z) kernel gaussian(0.5) trend none\n"
    "fit y ~ f(x) + g(z) weight w ridge 1e-5; f increasing; f <= max(y - z) * mean(w^2)"
)


def table(rows, grain=None):
    rng = np.random.default_rng(0)
    x, z, w = rng.beta(0.6, 3, rows), rng.uniform(size=rows), rng.integers(0, 3, rows) * 1.0
    x = np.round(x, grain) if grain else x
    return {"x": x, "z": z, "w": w, "y": 50 + np.sin(5 * x) + z**2 + 0.2 * rng.normal(size=rows)}


@pytest.fixture
def folder_of(tmp_path, monkeypatch):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    monkeypatch.setattr(streams, "SAMPLED_ROWS", 500)

    def write(data):
        for i, rows in enumerate(np.array_split(np.arange(len(data["x"])), 3)):
            part = arrow.table({name: column[rows] for name, column in data.items()})
            parquet.write_table(part, tmp_path / f"{i}.parquet")
        return tmp_path

    return write


@pytest.mark.parametrize("grain", [None, 2])
@pytest.mark.parametrize("kernel", ["gaussian(0.1)", "matern(2.5, 0.4)"])
def test_binning_keeps_the_loss_of_the_rows_themselves(kernel, grain):
    data = table(25_000, grain)
    text = CURVE.format(kernel)
    fit = solve(text.replace("ridge 1e-5", "ridge 0; norm(f) <= 3"), data, gap=1e-2)
    loss = np.average((data["y"] - fit.predict(data)) ** 2, weights=data["w"])
    assert fit.objective == pytest.approx(loss, rel=1e-8)


def test_binning_keeps_the_optimum():
    # A second term, held at zero, rules binning out.
    data, text = table(25_000), CURVE.format("gaussian(0.1)")
    plain = solve(text.replace("~ f(x)", "~ f(x) + b") + "; variable b; b == 0", data, gap=1e-5)
    assert solve(text, data, gap=1e-5).objective == pytest.approx(plain.objective, rel=1e-5)


def ridge_regression(x, y, bandwidth, ridge):
    """An objective that a Matérn 5/2 function with 150 centres attains."""
    centres = np.geomspace(x.min(), x.max(), 150)

    def kernel(a):
        r = np.sqrt(5) * np.abs(a[:, None] - centres) / bandwidth
        return (1 + r + r**2 / 3) * np.exp(-r)

    values, vectors = np.linalg.eigh(kernel(centres))
    kept = values > 1e-15 * values[-1]
    design = kernel(x) @ (vectors[:, kept] / np.sqrt(values[kept]))
    design, y = design - design.mean(axis=0), y - y.mean()
    stacked = np.vstack([design / np.sqrt(len(x)), np.sqrt(ridge) * np.eye(kept.sum())])
    return np.linalg.lstsq(stacked, np.append(y / np.sqrt(len(x)), np.zeros(kept.sum())))[1][0]


@pytest.mark.parametrize("rows", [19_000, 25_000], ids=["unbinned", "binned"])
def test_a_rough_fit_follows_rows_that_crowd_at_one_end(rows):
    rng = np.random.default_rng(4)
    x = rng.lognormal(0, 2, rows)
    y = np.log(x) + 0.1 * rng.normal(size=rows)
    text = "function f(x) kernel matern(2.5, 300); fit y ~ f(x) ridge 1e-12"
    fit, attained = solve(text, {"x": x, "y": y}), ridge_regression(x, y, 300, 1e-12)
    assert fit.objective == pytest.approx(attained, rel=1e-3)
    assert rows < 20_000 or fit.lower_bound <= attained


@pytest.mark.parametrize(
    ("text", "rows"), [(ADDITIVE, 3000), (CURVE.format("gaussian(0.3)"), 21_000)]
)
def test_a_stream_gives_the_fit_of_the_whole_table(folder_of, text, rows):
    data = table(rows)
    data["y"][[7, 2900]] = np.nan
    whole, streamed = solve(text, data, gap=1e-5), solve(text, folder_of(data), gap=1e-5)
    assert len(streamed._record.facts.row_numbers["data"]) < 600
    assert streamed.objective == pytest.approx(whole.objective, rel=2e-5)
    assert streamed.to_dict()["rows"] == whole.to_dict()["rows"]
    assert "W301" in codes(streamed) and "rows 8, 2901" in streamed.warnings[0].message
    assert streamed._record.facts.values == pytest.approx(whole._record.facts.values)


def test_a_dask_frame_is_streamed(monkeypatch):
    frames, data = pytest.importorskip("dask.dataframe"), table(3000)
    monkeypatch.setattr(streams, "SAMPLED_ROWS", 500)
    streamed = solve(ADDITIVE, frames.from_dict(data, npartitions=4), gap=1e-5)
    assert len(streamed._record.facts.row_numbers["data"]) < 600
    assert streamed.objective == pytest.approx(solve(ADDITIVE, data, gap=1e-5).objective, rel=2e-5)


def test_a_bad_row_outside_the_sample_is_named(folder_of):
    data = table(3000)
    data["z"][1234] = 0.5
    with pytest.raises(shapedsl.DataError, match=r"row (1235|235).* is infinite"):
        solve(ADDITIVE.replace("weight w", "weight 1 / (z - 0.5)^2"), folder_of(data))


def test_another_loss_reads_the_whole_table(folder_of):
    data, text = table(1500), CURVE.format("gaussian(0.3)").replace("weight w", "loss absolute")
    assert solve(text, folder_of(data)).objective == solve(text, data).objective
