from typing import Any

import numpy as np
from numpy.typing import NDArray

BALL: int
SIMPLEX: int
SUPPORT: int
ARGMAX: int
PROJECT: int

def map_rows(
    description: tuple[int, int, float, float, bytes],
    operation: int,
    rows: NDArray[Any],
    out: NDArray[np.float64],
    n_threads: int,
) -> bool: ...
