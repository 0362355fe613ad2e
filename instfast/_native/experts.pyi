from typing import Any

import numpy as np
from numpy.typing import NDArray

RULE_NAMES: str
N_RULE_NUMBERS: int

def next_weights(ledger: NDArray[np.float64]) -> NDArray[np.float64]: ...
def play(
    ledger: NDArray[np.float64],
    losses_of_experts: NDArray[Any],
    isa: int,
    n_threads: int,
    weights: NDArray[np.float64] | None = None,
    regrets: NDArray[np.float64] | None = None,
    losses: NDArray[np.float64] | None = None,
) -> bool: ...
def combine(
    ledger: NDArray[np.float64],
    forecasts: NDArray[Any],
    targets: NDArray[Any] | float | None,
    issued: NDArray[Any] | float | None,
    isa: int,
    predictions: NDArray[np.float64] | None = None,
    weights: NDArray[np.float64] | None = None,
    queue: NDArray[np.float64] | None = None,
    n_waiting: int = 0,
    delay: int = 0,
    block_size: int = 1,
    n_issued: int = 0,
) -> int: ...
def drain(ledger: NDArray[np.float64], queue: NDArray[Any], isa: int) -> bool: ...
