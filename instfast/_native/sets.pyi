from typing import Any

import numpy as np
from numpy.typing import NDArray

BALL: int
SIMPLEX: int
ELLIPSOID: int
BOX: int
L1_BALL: int
LP_BALL: int
POLYTOPE: int
ELLIPSOID_MAX_DIM: int
POLYTOPE_MAX_DIM: int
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
