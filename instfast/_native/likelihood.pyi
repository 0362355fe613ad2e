from typing import Any

import numpy as np
from numpy.typing import NDArray

def score_sums(
    X: NDArray[Any],
    mean: NDArray[np.float64],
    unmixing: NDArray[np.float64],
    coefficients: NDArray[np.float64],
    curvature: bool,
    isa: int,
    n_threads: int,
    units: NDArray[np.float64] | None = None,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...
