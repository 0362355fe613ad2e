from typing import Any

import numpy as np
from numpy.typing import NDArray

REGULARISED: int
SHRUNKEN: int

def block_rounds(d: int) -> int: ...

class Ledger:
    def __init__(
        self,
        description: tuple[int, int, float, float, bytes],
        saved: dict[str, Any] | None = None,
        rule: tuple[int, float, float] | None = None,
    ) -> None: ...
    def saved(self) -> dict[str, Any]: ...
    @property
    def n_rounds(self) -> int: ...
    @property
    def loss(self) -> float: ...
    @property
    def best_loss(self) -> float: ...
    @property
    def tally(self) -> dict[str, float]: ...
    @property
    def exceeds_max_norm(self) -> bool: ...
    def leader(self) -> NDArray[np.float64]: ...
    def decision(self) -> NDArray[np.float64]: ...
    def played(
        self,
        rows: NDArray[Any],
        isa: int,
        n_threads: int,
        weights: NDArray[np.float64] | None = None,
        regrets: NDArray[np.float64] | None = None,
        losses: NDArray[np.float64] | None = None,
    ) -> Ledger | None: ...
    def played_round(self, loss: NDArray[Any], isa: int) -> Ledger | None: ...
