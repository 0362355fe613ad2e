"""The same numbers from frames, from a Parquet file and from Dask, beside the plainest way to read them."""

import collections
import functools
import time

import dask
import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from instfast import ICA, Gramian, Lasso
from instfast.online import FTL, Ball
from instfast.stream import contract

T, D = 2_000_000, 16
TYPES = ["float64", "float32", "int64", "int32"]


@functools.cache
def rows():
    """Whole numbers, which every type holds."""
    rng = np.random.default_rng(0)
    return np.asfortranarray(
        np.round(100 * rng.laplace(size=(T, D)) @ (np.eye(D) + rng.normal(size=(D, D)) / 10))
    )


def columns(types=("float64",)):
    return {f"c{index}": column.astype(types[index % len(types)]) for index, column in enumerate(rows().T)}


FRAMES = {
    "Polars": lambda: pl.DataFrame(columns()),
    "Arrow": lambda: pa.table(columns()),
    "Arrow in 16 buffers": lambda: pa.Table.from_batches(pa.table(columns()).to_batches(T // 16)),
    "pandas, separate": lambda: pd.DataFrame(columns(), copy=False),
    "pandas, mixed types": lambda: pd.DataFrame(columns(TYPES)),
}
JOBS = {
    "Gramian": lambda X: Gramian().update(X),
    "contract": lambda X: contract(X, np.ones((2, D))),
    "FTL": lambda X: FTL(Ball(D)).run(X),
    "ICA": lambda X: ICA(random_state=0).fit(X),
}


@pytest.mark.parametrize("form", ["array", *FRAMES])
@pytest.mark.parametrize("job", JOBS)
def test_frames(race, job, form):
    case, X = f"{job}, d = 16, T = 2e6, Fortran order", rows() if form == "array" else FRAMES[form]()
    race(case, "instfast" if form == "array" else form, lambda: JOBS[job](X), limit=1.3)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("parquet") / "rows.parquet"
    pq.write_table(pa.table({f"c{index}": rng.normal(size=8_000_000) for index in range(8)}), path)
    yield path
    path.unlink()


READERS = {
    "instfast": lambda path: Gramian().update(path),
    "only iter_batches": lambda path: collections.deque(pq.ParquetFile(path).iter_batches(), 0),
    "only dataset.to_batches": lambda path: collections.deque(ds.dataset(path).to_batches(), 0),
}


@pytest.mark.parametrize("reader", READERS)
def test_parquet(race, file, reader):
    race(
        "Gramian of Parquet, d = 8, T = 8e6", reader, lambda: READERS[reader](file), target=1 / 1.25, rounds=7
    )


def test_ordered_reads_of_dask(report):
    model, per_block = Lasso(0.1).fit(np.eye(4), np.arange(4.0)), {}
    for n_blocks in (10, 250, 1000, 4000, 16_000):
        X = da.random.default_rng(0).normal(size=(10 * n_blocks, 4), chunks=(10, 4)) * 2 + 1
        with dask.config.set(scheduler="synchronous"):
            start = time.perf_counter()
            model.predict(X)
        per_block[n_blocks] = 1e3 * (time.perf_counter() - start) / n_blocks
    del per_block[10]  # which imports
    report(
        f"Ordered reads of Dask, ms a block: {', '.join(f'{ms:.2f} of {n}' for n, ms in per_block.items())}"
    )
