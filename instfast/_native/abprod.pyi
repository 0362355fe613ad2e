import numpy as np
from numpy.typing import NDArray

def mix(
    table: NDArray[np.float64], width: float, rate: float, before: tuple[float, ...], isa: int
) -> tuple[float, ...]: ...
def blend(a: NDArray[np.float64], b: NDArray[np.float64], share: float) -> NDArray[np.float64]: ...
