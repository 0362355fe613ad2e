"""Models with text factors on 10⁸ rows of Parquet: time, resident memory, and the answer from memory.

Each fit has a process of its own, so that the peak is its own. The files take 2.6 GB.
"""

import multiprocessing
import shutil
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from instfast import GPLMClassifier, GPLMRegressor

N_FILES, FILE_ROWS = 20, 5_000_000
MODELS = {"squared": (GPLMRegressor, "y"), "logistic": (GPLMClassifier, "late")}
LEVELS = {"region": 12, "product": 100}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("table"), np.random.default_rng(0)
    effects = {name: rng.normal(scale=0.3, size=count) for name, count in LEVELS.items()}
    for index in range(N_FILES):
        table = {"x": rng.normal(size=FILE_ROWS), "u": rng.random(FILE_ROWS)}
        eta = 0.5 * table["x"] + np.sin(3 * table["u"])
        for name, count in LEVELS.items():
            codes = rng.integers(count, size=FILE_ROWS)
            table[name] = pa.array([f"{name} {level}" for level in range(count)]).take(codes)
            eta += effects[name][codes]
        table["y"] = eta + rng.logistic(size=FILE_ROWS)
        pq.write_table(pa.table(table | {"late": table["y"] > 1}), folder / f"{index:02}.parquet")
    yield sorted(folder.iterdir())
    shutil.rmtree(folder)


def peak_megabytes():
    """Linux's own peak, which a new process does not inherit as it does that of `getrusage`."""
    try:
        with open("/proc/self/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024 / 1e6
    except OSError:
        return psutil.Process().memory_info().rss / 1e6


def fit(loss, paths, in_memory):
    estimator, y = MODELS[loss]
    linear = ["x", *LEVELS]
    X = pq.read_table(paths, columns=[*linear, "u", y], read_dictionary=list(LEVELS)) if in_memory else paths
    start = time.perf_counter()
    model = estimator("u", linear=linear).fit(X, y)
    return time.perf_counter() - start, peak_megabytes(), model.coef_, model.stderr()


def apart(*arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(fit, *arguments).result()


@pytest.mark.parametrize("loss", MODELS)
def test_a_hundred_million_rows(report, files, loss):
    for n_files in (2, 5, 10, N_FILES):
        seconds, megabytes, coef, stderr = apart(loss, files[:n_files], False)
        n_rows = n_files * FILE_ROWS
        report(
            f"GPLM, {loss}, {n_rows:.1e} rows of Parquet: {seconds:.1f} s, {1e9 * seconds / n_rows:.0f} ns a "
            f"row, peak {megabytes:.0f} MB"
        )
    seconds, held, expected, _ = apart(loss, files, True)
    difference = np.abs((coef - expected) / stderr).max()
    report(
        f"  from memory: {seconds:.1f} s, peak {held:.0f} MB; they differ by {difference:.0e} standard errors"
    )
    assert megabytes < 2000
    assert difference < 1e-3
