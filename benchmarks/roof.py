"""What the machine can do on all its cores: the rates that each kernel's share is taken of."""

import time
import timeit

import numba
import numpy as np

UNITS = {"bandwidth": "GB/s", "dgemm": "GFLOP/s", "sgemm": "GFLOP/s"}


@numba.njit(parallel=True, fastmath=True)
def _threaded_sum(values):
    total = 0.0
    for i in numba.prange(len(values)):
        total += values[i]
    return total


def _best_rate(amount, function, repeat):
    time.sleep(0.3)  # lets the last thread pool stop spinning
    return amount / min(timeit.repeat(function, number=1, repeat=repeat)) / 1e9


def _gemm_rate(dtype, size=2000):
    matrix = np.random.default_rng(0).normal(size=(size, size)).astype(dtype)
    other, out = matrix.copy(), np.empty_like(matrix)
    return _best_rate(2 * size**3, lambda: np.matmul(matrix, other, out=out), 5)


def measure():
    """Bandwidth is that of the fastest of three ways to read 512 MB."""
    values = np.ones(1 << 26)
    matrix, vector = values.reshape(-1, 2048), np.ones(2048)
    readers = [lambda: _threaded_sum(values), lambda: values @ values, lambda: matrix @ vector]
    return {
        "bandwidth": max(_best_rate(values.nbytes, read, 10) for read in readers),
        "dgemm": _gemm_rate(np.float64),
        "sgemm": _gemm_rate(np.float32),
    }
