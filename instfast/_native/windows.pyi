from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_COLUMNS: int
STATISTICS: dict[str, int]

def layout(d: int) -> list[int]: ...
def run(
    earlier: Any,
    new: Any,
    series: NDArray[np.int64],
    seeds: NDArray[np.float64] | None,
    window: int,
    lows: NDArray[np.int64] | None,
    times: NDArray[np.float64] | None,
    rate: float,
    targets: NDArray[np.int64] | None,
    n_results: int,
    out: dict[str, NDArray[Any]],
    settings: dict[str, float],
    isa: int,
    n_threads: int,
) -> bool: ...
