import numpy as np
from numpy.typing import NDArray

ROUNDING: float

def target_gap(tol: float, yy: float, objective: float, floor: float) -> float: ...
def descend(
    gram: NDArray[np.float64],
    cross: NDArray[np.float64],
    yy: float,
    alpha: float,
    coef: NDArray[np.float64],
    tol: float,
    max_sweeps: int,
) -> tuple[int, float, float, float]: ...
