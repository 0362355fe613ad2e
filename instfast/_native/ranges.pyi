from typing import Any

import numpy as np
from numpy.typing import NDArray

def column_ranges(
    X: NDArray[Any], columns: NDArray[np.intp], weights: NDArray[Any] | None, n_threads: int
) -> tuple[int, NDArray[np.float64], NDArray[np.float64]]: ...
