from typing import Any

import numpy as np
from numpy.typing import NDArray

def view_columns(arrays: tuple[NDArray[Any], ...]) -> object: ...
def mark_gaps(rows: Any, marks: NDArray[np.uint8]) -> int: ...
def look_up(indices: NDArray[Any], table: NDArray[Any], out: NDArray[Any]) -> None: ...
def mark_used(indices: NDArray[Any], marks: NDArray[np.uint8]) -> None: ...
def to_integers(values: NDArray[np.float64], out: NDArray[np.int64]) -> bool: ...
def fill_slots(tags: NDArray[np.uint64], count: int, slots: NDArray[np.int32]) -> None: ...
def find_integers(
    keys: NDArray[np.uint64],
    out: NDArray[np.int32],
    slots: NDArray[np.int32],
    tags: NDArray[np.uint64],
    count: int,
    add: bool,
) -> tuple[int, int]: ...
def hash_texts(
    data: NDArray[np.uint8], offsets: NDArray[np.int64], gap: int, out: NDArray[np.uint64]
) -> None: ...
def find_texts(
    keys: NDArray[np.uint64],
    out: NDArray[np.int32],
    slots: NDArray[np.int32],
    tags: NDArray[np.uint64],
    count: int,
    add: bool,
    data: NDArray[np.uint8],
    offsets: NDArray[np.int64],
    gap: int,
    stored: NDArray[np.uint8],
    starts: NDArray[np.int64],
) -> tuple[int, int]: ...
def checksums(parts: tuple[Any, ...], first_row: int, n_threads: int) -> NDArray[np.float64]: ...
