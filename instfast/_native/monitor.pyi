from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_COLUMNS: int

def scan(
    X: NDArray[Any],
    every: int,
    n_before: int,
    weight: float,
    origin: NDArray[np.float64],
    offset: NDArray[np.float64],
    centred: NDArray[np.float64],
    threshold: float,
    value_noise: float,
    n_samples: NDArray[np.int64],
    smallest: NDArray[np.float64],
    largest: NDArray[np.float64],
    trace: NDArray[np.float64],
    rank: NDArray[np.int64],
    isa: int,
    n_threads: int,
) -> bool: ...
