"""One table in every form that the layer reads."""

import dask.dataframe as dd
import duckdb
import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import xarray as xr

from instfast.stream import Chunks, Parquet


def table(n=900, seed=0, gaps=False):
    """Numbers of several types, text, a date, and columns for y, weights and groups."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "a": rng.normal(size=n),
            "b": rng.exponential(size=n).astype(np.float32),
            "k": rng.integers(-5, 6, n),
            "day": pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 400, n), "D"),
            "g": np.where(np.arange(n) < n // 3, "m", rng.choice(["z", "m", "c"], n)),  # two levels come late
            "firm": [f"firm {index}" for index in rng.integers(0, 40, n)],
            "w": rng.uniform(0.5, 2, n),
        }
    )
    frame["y"] = frame.a + (frame.g == "z") + np.sin(frame.day.dt.day_of_year / 60) + rng.normal(size=n)
    for name in ("a", "b", "day", "g", "firm", "w", "y") if gaps else ():
        frame.loc[rng.random(n) < 0.03, name] = None
    return frame


def thirds(frame):
    n = len(frame)
    return [frame[: n // 3], frame[n // 3 : n // 3], frame[n // 3 : 2 * n // 3], frame[2 * n // 3 :]]


def arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


def as_file(frame, folder, **options):
    pq.write_table(arrow(frame), path := folder / "table.parquet", **options)
    return path


def as_folder(frame, folder):
    (folder / "parts").mkdir(exist_ok=True)
    for number, part in zip((1, 2, 9, 10), thirds(frame), strict=True):
        pq.write_table(arrow(part), folder / "parts" / f"part.{number:02}.parquet")
    (folder / "parts" / "_SUCCESS").touch()
    return folder / "parts"


class Provider:
    """Nothing but the protocol."""

    def __init__(self, frame):
        self.table = arrow(frame)

    def __arrow_c_stream__(self, requested_schema=None):
        return self.table.to_reader(100).__arrow_c_stream__(requested_schema)


def with_views(frame):
    plain = arrow(frame)
    texts = (pa.string(), pa.large_string())
    return plain.cast(
        pa.schema(f.with_type(pa.string_view()) if f.type in texts else f for f in plain.schema)
    )


def records(frame):
    return frame.astype({name: object for name in frame if frame[name].dtype == "str"}).to_records(
        index=False
    )


FORMS = {
    "pandas": lambda frame, _: frame,
    "pandas objects": lambda frame, _: frame.astype(object),
    "pandas nullable": lambda frame, _: frame.convert_dtypes(),
    "pandas on Arrow": lambda frame, _: arrow(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "narwhals": lambda frame, _: nw.from_native(frame),
    "polars": lambda frame, _: pl.from_pandas(frame),
    "polars in buffers": lambda frame, _: pl.concat(map(pl.from_pandas, thirds(frame)), rechunk=False),
    "arrow": lambda frame, _: arrow(frame),
    "arrow in buffers": lambda frame, _: pa.Table.from_batches(arrow(frame).to_batches(77)),
    "arrow with views": lambda frame, _: with_views(frame),
    "record batch": lambda frame, _: pa.RecordBatch.from_pandas(frame),
    "records": lambda frame, _: records(frame),
    "xarray": lambda frame, _: xr.Dataset.from_dataframe(frame.astype({"g": object} if "g" in frame else {})),
    "path": as_file,
    "row groups": lambda frame, folder: str(as_file(frame, folder, row_group_size=100)),
    "folder": as_folder,
    "pattern": lambda frame, folder: Parquet(as_folder(frame, folder) / "part.*.parquet"),
    "list of paths": lambda frame, folder: [
        as_folder(frame, folder) / f"part.{n:02}.parquet" for n in (1, 2, 9, 10)
    ],
    "dataset": lambda frame, folder: ds.dataset(as_file(frame, folder, row_group_size=100)),
    "scanner": lambda frame, folder: ds.dataset(as_file(frame, folder)).scanner(batch_size=100),
    "arrow stream": lambda frame, _: Provider(frame),
    "duckdb": lambda frame, folder: duckdb.read_parquet(str(as_file(frame, folder))),
    "lazy polars": lambda frame, folder: pl.scan_parquet(as_file(frame, folder)),
    "dask": lambda frame, _: dd.from_pandas(frame, npartitions=5),
    "dask from files": lambda frame, folder: dd.read_parquet(as_folder(frame, folder)),
    "chunks": lambda frame, _: Chunks(lambda: thirds(frame)),
    "chunks of each library": lambda frame, _: [
        make(part)
        for make, part in zip((pl.from_pandas, arrow, arrow, pd.DataFrame), thirds(frame), strict=True)
    ],
}


def rows_of(source):
    return np.concatenate([np.empty((0, source.columns.size)), *(np.asarray(batch.X) for batch in source)])
