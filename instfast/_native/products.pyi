from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

STEP_MULTIPLY: int
STEP_DOTS: int
STEP_TRIANGLE: int
N_HELD: int

class Plan:
    def __init__(
        self,
        steps: ArrayLike,
        parts: ArrayLike,
        outputs: ArrayLike,
        n_packed: int,
        n_projected: int,
        n_columns: int,
        block_rows: int,
    ) -> None: ...
    def run(
        self,
        inputs: tuple[NDArray[Any], ...],
        shift: NDArray[np.float64],
        projection: NDArray[np.float64] | None,
        isa: int,
        n_threads: int,
        units: NDArray[np.float64] | None = None,
        variances: NDArray[np.float64] | None = None,
    ) -> NDArray[np.float64]: ...

def has_single_kernels(isa: int) -> bool: ...
def guess_mean(array: NDArray[Any]) -> NDArray[np.float64]: ...
