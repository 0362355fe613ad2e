from typing import Any

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]
_Codes = NDArray[np.int32]

def add_looked_up(
    places: _Codes, multipliers: _Floats | None, table: _Floats, out: _Floats, n_threads: int
) -> None: ...
def add_by_place(places: _Codes, values: _Floats, out: _Floats) -> None: ...
def note_owners(places: _Codes, codes: _Codes, owners: _Codes) -> bool: ...
def find_pairs(first: _Codes, n_first: int, second: _Codes, n_second: int) -> tuple[_Codes, _Codes]: ...
def find_sets(first: _Codes, n_first: int, second: _Codes, n_second: int) -> _Codes: ...

class Graph:
    def __init__(self, lengths: NDArray[Any], places: _Codes, size: int) -> None: ...
    def sweep(
        self,
        weights: _Floats,
        inverse: _Floats,
        right: _Floats | None,
        others: _Floats,
        isa: int,
        n_threads: int,
    ) -> tuple[_Floats, _Floats]: ...
    def diagonals(self, weights: _Floats, inverse: _Floats) -> _Floats: ...
