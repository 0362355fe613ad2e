from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

_Floats = NDArray[np.float64]

MARGINS: dict[str, int]
AXES: dict[str, int]
WEIGHTS: dict[str, int]
AXIS_LIMIT: int

class Values:
    def array(self) -> _Floats: ...

def few_values(
    X: NDArray[Any], columns: Sequence[int], most: int, isa: int, n_threads: int
) -> list[Values | None]: ...

class Tabulation:
    def __init__(
        self,
        design: Design,
        axes: Sequence[tuple[int, int, int, Any]],
        groups: Sequence[tuple[int, tuple[int, ...], Sequence[tuple[int, ...]]]],
        spreads: Sequence[tuple[int, int, dict[int, int], Sequence[tuple[int, int]]]],
        n_sums: int,
    ) -> None: ...
    def sums(
        self,
        X: NDArray[Any],
        y: NDArray[Any],
        weight: NDArray[Any] | None,
        dense_coefficients: _Floats,
        coefficients: _Floats | None,
        loss: tuple[str, tuple[float, ...], bool],
        squared_scores: bool,
        with_gramian: bool,
        row_cost: float,
        isa: int,
        n_threads: int,
    ) -> tuple[_Floats, _Floats, _Floats, _Floats] | None: ...

class Design:
    is_narrow: bool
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
    def margin(self, X: NDArray[Any], isa: int) -> tuple[NDArray[np.intc], _Floats]: ...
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
    def evaluate(
        self,
        X: NDArray[Any],
        y: NDArray[Any],
        weight: NDArray[Any] | None,
        offset: _Floats | None,
        coefficients: _Floats,
        loss: tuple[str, tuple[float, ...], bool],
        isa: int,
        n_threads: int,
    ) -> tuple[_Floats, _Floats, _Floats]: ...
    def add_by_code(
        self,
        X: NDArray[Any],
        codes: NDArray[np.int32],
        values: _Floats,
        extras: _Floats,
        totals: _Floats,
        spread: tuple[_Floats, _Floats, _Floats] | None,
        absorbed: tuple[Any, ...] | None,
        gramian: _Floats | None,
        isa: int,
        n_threads: int,
    ) -> None: ...
