"""The arrays that a windowed statistic fills, a wave at a time."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data import require_memory

_INTEGERS = {"rank": 0, "n_samples": 0, "rows": -1, "series": -1}  # with what stands for no result


def _new(name: str, shape: tuple[int, ...]) -> NDArray[Any]:
    require_memory(shape)
    return np.empty(shape, np.int64 if name in _INTEGERS else np.float64)


def clear(arrays: Mapping[str, NDArray[Any]], rows: Any) -> None:
    for name, values in arrays.items():
        values[rows] = _INTEGERS.get(name, np.nan)


class Paths:
    """`shapes` has that of one result for each name, and `out` is for the first unless it is a dict."""

    def __init__(self, shapes: dict[str, tuple[int, ...]], length: int | None, out: Any) -> None:
        self._shapes, self.length = shapes, 0
        self._whole = (
            {} if out is None else dict(out) if isinstance(out, Mapping) else {next(iter(shapes)): out}
        )
        for name, values in self._whole.items():
            self._check(name, values, length)
        if length is not None:
            self._whole |= {n: _new(n, (length, *s)) for n, s in shapes.items() if n not in self._whole}
        self._pieces = {name: [_new(name, (0, *s))] for name, s in shapes.items() if name not in self._whole}

    def _check(self, name: str, values: Any, length: int | None) -> None:
        if name not in self._shapes:
            raise ValueError(f"out has the key {name!r}, but the results are {list(self._shapes)}")
        dtype, shape = _new(name, (0,)).dtype, self._shapes[name]
        fits = isinstance(values, np.ndarray) and values.dtype == dtype and values.ndim > 0
        fits = fits and values.flags.carray and values.shape[1:] == shape and len(values) >= (length or 0)
        if not fits:
            found = (
                f"{values.dtype} of shape {values.shape}" if isinstance(values, np.ndarray) else type(values)
            )
            raise ValueError(
                f"out for {name} must be a writable {dtype} array in C order, of shape "
                f"{('n' if length is None else length, *shape)}, got {found}"
            )

    def require_apart(self, arrays: list[NDArray[Any]]) -> None:
        wholes = list(self._whole.items())
        for place, (name, values) in enumerate(wholes):
            if any(
                np.may_share_memory(values, other) for other in (*arrays, *(v for _, v in wholes[:place]))
            ):
                raise ValueError(f"out for {name} shares memory with the rows, or with another result")

    def room(self, count: int) -> dict[str, NDArray[Any]]:
        """For the next results."""
        first, self.length = self.length, self.length + count
        for name, values in self._whole.items():
            if len(values) < self.length:
                raise ValueError(f"out for {name} has room for {len(values)} results, but there are more")
        for name, pieces in self._pieces.items():
            pieces.append(_new(name, (count, *self._shapes[name])))
        whole = {name: values[first : self.length] for name, values in self._whole.items()}
        return whole | {name: pieces[-1] for name, pieces in self._pieces.items()}

    def finished(self) -> dict[str, NDArray[Any]]:
        arrays = {n: v if len(v) == self.length else v[: self.length] for n, v in self._whole.items()}
        while self._pieces:
            name, pieces = self._pieces.popitem()
            arrays[name] = pieces[1] if len(pieces) == 2 else np.concatenate(pieces)
        return arrays
