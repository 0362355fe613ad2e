"""`python -m instfast`: run the three kernels on generated data, and print results and throughput."""

import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from . import build_info
from ._core import FloatArray
from .ica import ICA, md_index
from .online import FTL, Ball
from .stream import Gramian, monitor

N_ROWS = 2_000_000
Result = TypeVar("Result")


def timed(label: str, rows: FloatArray, work: Callable[[FloatArray], Result]) -> Result:
    work(rows[: len(rows) // 20])  # loads modules and starts threads
    start = time.perf_counter()
    result = work(rows)
    seconds = time.perf_counter() - start
    print(f"  {label:<34}{1e3 * seconds:8.1f} ms {len(rows) / seconds / 1e6:8.1f} million rows/s")
    return result


def show_cumulants(rng: np.random.Generator) -> None:
    print(f"\nFourth-order cumulants: {N_ROWS:,} rows mixed from 4 uniform and 4 Laplace sources")
    mixing = rng.standard_normal((8, 8))
    X = np.hstack([rng.uniform(-1, 1, (N_ROWS, 4)), rng.laplace(size=(N_ROWS, 4))]) @ mixing.T
    ica = timed('whole tensor and "jade"', X, ICA(method="jade").fit)
    print(f"  kurtoses {np.sort(ica.kurtosis_).round(2)} (true: -1.2 and 3)")
    print(
        f"  distance from the true unmixing {md_index(ica.components_, mixing):.4f} (0 is perfect, 1 worst)"
    )


def show_gramian(rng: np.random.Generator) -> None:
    print(f"\nGramian: {N_ROWS:,} rows of 8 columns, the last of them zero until half way")
    X = rng.standard_normal((N_ROWS, 8))
    X[: N_ROWS // 2, -1] = 0
    gramian = timed("Gramian", X, lambda rows: Gramian().update(rows))
    path = timed("eigenvalues and rank at every row", X, monitor)
    full = int(np.argmax(path.rank == 8))
    print(f"  rank 8 from row {path.n_samples[full]:,}, smallest eigenvalue {path.min_eigenvalue[full]:.1e}")
    print(f"  smallest eigenvalue at the end {gramian.min_eigenvalue:.4f} (true: 0.5)")


def show_leader(rng: np.random.Generator) -> None:
    print(f"\nFollow the leader: {N_ROWS:,} rounds on the unit ball in 4 dimensions")
    losses = rng.standard_normal((N_ROWS, 4)) + 0.5
    result = timed("argmax and regret in every round", losses, lambda rows: FTL(Ball(4)).run(rows))
    print(f"  regret {result.regret:.1f}, of the order of log T = {np.log(N_ROWS):.1f}, not of sqrt T")


def main() -> None:
    info = build_info()
    print(f"instfast {info['version']}: {info['isa']}, {info['n_threads']} thread(s)")
    rng = np.random.default_rng(0)
    show_cumulants(rng)
    show_gramian(rng)
    show_leader(rng)


if __name__ == "__main__":
    main()
