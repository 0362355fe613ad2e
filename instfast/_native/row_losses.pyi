from typing import Any

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

BIN_SHIFT: int

def evaluate_loss(
    loss: tuple[str, tuple[float, ...], bool],
    eta: _Floats,
    y: NDArray[Any],
    weight: NDArray[Any] | None,
    isa: int,
) -> tuple[_Floats, _Floats, _Floats]: ...
def histogram(values: NDArray[Any], masses: NDArray[Any] | None) -> tuple[int, _Floats]: ...
