from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

_Floats = NDArray[np.float64]

LOSSES: dict[str, int]

class Design:
    def __init__(
        self,
        inputs: Sequence[int],
        shift: ArrayLike,
        scale: ArrayLike,
        n_linear: int,
        kernels: Sequence[tuple[int, int, int]],
        centres: ArrayLike,
        splines: Sequence[int],
        tables: Sequence[_Floats],
        factors: Sequence[int],
        edges: Sequence[_Floats],
        has_offset: bool,
    ) -> None: ...
    def rows(self, X: NDArray[Any], isa: int, n_threads: int) -> _Floats: ...
    def multiply(
        self,
        X: NDArray[Any],
        coefficients: _Floats,
        out: _Floats,
        with_offset: bool,
        isa: int,
        n_threads: int,
    ) -> bool: ...
    def sums(
        self,
        X: NDArray[Any],
        y: NDArray[Any],
        weight: NDArray[Any] | None,
        coefficients: _Floats,
        loss: int,
        corner: float,
        squared_scores: bool,
        with_gramian: bool,
        isa: int,
        n_threads: int,
    ) -> tuple[_Floats, _Floats, _Floats, _Floats, _Floats]: ...

def evaluate_loss(
    loss: int, corner: float, eta: _Floats, y: NDArray[Any], weight: NDArray[Any] | None, isa: int
) -> tuple[_Floats, _Floats, _Floats]: ...
