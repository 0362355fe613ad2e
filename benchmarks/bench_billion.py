"""10⁹ generated rows through each kernel: time per row, resident memory, and the error from a closed form."""

import itertools
import time

import numpy as np
import psutil
import pytest

from instfast.online import FTL, Ball
from instfast.stream import Cumulants, monitor

T, CHUNK = 10**9, 10**5
MARKS = (10**7, 10**8, T)

# Five sources of ten levels each, in every combination equally often, so they are exactly independent.
# Four run through their levels within a chunk, and the fifth changes from chunk to chunk.
LEVELS = np.arange(10.0) ** [[1], [2], [3], [0.5], [1.5]]
LEVELS = (LEVELS - LEVELS.mean(axis=1, keepdims=True)) / LEVELS.std(axis=1, keepdims=True)
MIXING = np.random.default_rng(0).normal(size=(4, 5))
MEAN = np.array([3.0, -1, 0, 2])


def mixtures():
    within = np.tile(list(itertools.product(*LEVELS[:4])), (CHUNK // 10**4, 1)) @ MIXING[:, :4].T + MEAN
    chunks = [within + level * MIXING[:, 4] for level in LEVELS[4]]
    return itertools.islice(itertools.cycle(chunks), T // CHUNK)


def relative_error(actual, expected):
    return np.abs(actual - expected).max() / np.abs(expected).max()


def cumulant_error(watched):
    kurtosis = np.mean(LEVELS**4, axis=1) - 3
    expected = np.einsum("s,is,js,ks,ls->ijkl", kurtosis, *[MIXING] * 4)
    return relative_error(Cumulants().update(watched(mixtures())).tensor(), expected)


def monitor_error(watched):
    expected = np.linalg.eigvalsh(MIXING @ MIXING.T + np.outer(MEAN, MEAN))[[0, -1]]
    result = monitor(watched(mixtures()), every=10 * CHUNK)
    return relative_error(np.column_stack([result.min_eigenvalue, result.max_eigenvalue]) / expected, 1.0)


def leader_error(watched):
    """The summed loss circles on the unit sphere, so each round after the first costs 1 − ⟨F_t, F_t−1⟩."""
    steps = np.array([137, 311])  # in thousandths of a turn
    angles = 2 * np.pi * (np.arange(CHUNK + 1)[:, None] * steps % 1000) / 1000
    sums = np.round(np.hstack([np.cos(angles), np.sin(angles)]) / np.sqrt(2) * 2**51) / 2**51
    losses = np.diff(sums, axis=0)  # exact on that grid
    first = np.vstack([sums[1], losses[1:]])
    regret = FTL(Ball(4)).run(watched([first, *[losses] * (T // CHUNK - 1)])).regret
    return relative_error(regret, (T - 1) * (1 - np.cos(2 * np.pi * steps / 1000).mean()) + 1)


@pytest.mark.parametrize(
    ("kernel", "error_of"), [("Cumulants", cumulant_error), ("monitor", monitor_error), ("FTL", leader_error)]
)
def test_a_billion_rows(report, kernel, error_of):
    nanoseconds, megabytes = [], []

    def watched(chunks):
        start = time.perf_counter()
        for count, chunk in enumerate(chunks, 1):
            yield chunk
            if count * CHUNK in MARKS:
                nanoseconds.append(1e9 * (time.perf_counter() - start) / (count * CHUNK))
                megabytes.append(psutil.Process().memory_info().rss / 1e6)

    error = error_of(watched)
    report(
        f"{kernel}, d = 4, after 1e7, 1e8 and 1e9 rows: {', '.join(f'{value:.2f}' for value in nanoseconds)} "
        f"ns a row; memory grew by {megabytes[-1] - megabytes[0]:.1f} MB; relative error {error:.1e}"
    )
    assert megabytes[-1] - megabytes[0] < 10
    assert error < 1e-12
