"""A bar that follows the passes over a source, even while one kernel call reads every row."""

from typing import Any, Self

import numpy as np

from .._native.machine import rows_listener


def check_progress(progress: object) -> bool:
    if not isinstance(progress, bool | np.bool_):
        raise TypeError(f"progress must be True or False, got {progress!r}")
    return bool(progress)


class Bar:
    """Inside its `with`, the kernels tell it how far they are in the present batch."""

    def __init__(self) -> None:
        self._tqdm: Any = None
        self._n_passes = self._first = self._stop = 0

    def __enter__(self) -> Self:
        self._token = rows_listener.set(self._hear)
        return self

    def __exit__(self, *error: object) -> None:
        rows_listener.reset(self._token)
        if self._tqdm is not None:
            self._tqdm.close()

    def begin_pass(self, n_rows: int | None) -> None:
        from tqdm.auto import tqdm

        self._n_passes += 1
        self._first = self._stop = 0
        if self._tqdm is None:
            self._tqdm = tqdm(desc="pass 1", total=n_rows, unit=" rows", unit_scale=True, miniters=1)
        else:
            self._tqdm.set_description(f"pass {self._n_passes}", refresh=False)
            self._tqdm.reset(n_rows)

    def begin_batch(self, n_rows: int) -> None:
        self._first, self._stop = self._stop, self._stop + n_rows

    def end_batch(self) -> None:
        self._hear(self._stop - self._first)

    def add(self, n_rows: int) -> None:
        self.begin_batch(n_rows)
        self.end_batch()

    def _hear(self, n_done: int) -> None:
        """A batch may be read by several kernels, or in parts, so the bar moves only forward within it."""
        if self._tqdm is not None and (step := min(self._first + n_done, self._stop) - self._tqdm.n) > 0:
            self._tqdm.update(step)
