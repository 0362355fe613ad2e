from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

_Floats = NDArray[np.float64]

MARGINS: dict[str, int]

class Design:
    def __init__(
        self,
        inputs: Sequence[int],
        shift: ArrayLike,
        scale: ArrayLike,
        n_linear: int,
        kernels: Sequence[tuple[int, int, int]],
        centres: ArrayLike,
        products: Sequence[Sequence[tuple[int, int, bool]]],
        tables: ArrayLike,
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
        loss: tuple[str, tuple[float, ...], bool],
        squared_scores: bool,
        with_gramian: bool,
        isa: int,
        n_threads: int,
    ) -> tuple[_Floats, list[tuple[_Floats, _Floats, _Floats, _Floats]]]: ...
    def add_by_cluster(
        self,
        X: NDArray[Any],
        y: NDArray[Any],
        weight: NDArray[Any] | None,
        codes: NDArray[np.int64],
        coefficients: _Floats,
        loss: tuple[str, tuple[float, ...], bool],
        directions: _Floats,
        scores: _Floats,
        variances: _Floats,
        isa: int,
        n_threads: int,
    ) -> None: ...
