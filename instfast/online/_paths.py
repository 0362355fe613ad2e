"""Outputs with one entry per row."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from .._core import Batch, FloatArray, public
from ._certificate import Certificate

_RECORDABLE = ("weights", "regret_path")


@public("instfast.online")
@dataclass(frozen=True, eq=False, kw_only=True)
class RunResult:
    """What a learner's `run` returns. A path that was not recorded is None.

    Attributes
    ----------
    regret : float
        The regret over all rounds so far, those of earlier calls included.
    certificate : Certificate
        The bounds on that regret whose assumptions these rounds meet.
    weights : array of shape (n, dim)
        The decision in each round of this call, taken before that round's loss was seen.
    regret_path : array of shape (n,)
        The regret after each round of this call.
    """

    regret: float
    certificate: Certificate
    weights: FloatArray | None = None
    regret_path: FloatArray | None = None


def recorded_names(record: str | Iterable[str]) -> tuple[str, ...]:
    if not isinstance(record, Iterable):
        raise TypeError(f"record must be a name or names out of {_RECORDABLE}, got {record!r}")
    names = (record,) if isinstance(record, str) else tuple(record)
    for name in names:
        if name not in _RECORDABLE:
            raise ValueError(f"cannot record {name!r}; choose from {_RECORDABLE}")
    return names


def _require_memory(shape: tuple[int, ...]) -> None:
    """A system that overcommits would grant the array, and kill the process as it fills."""
    size = 8 * math.prod(shape)
    if size > 1 << 28 and hasattr(os, "sysconf"):
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        if 0 < memory < size:
            raise MemoryError(
                f"an output of shape {shape} would take {size / 1e9:,.1f} GB, and this machine has "
                f"{memory / 1e9:,.1f} GB. Pass fewer rows at a time, or record less."
            )


class Path:
    """An output that is filled batch by batch: in place if its length is known, and else in pieces."""

    def __init__(self, n_rows: int | None, *row_shape: int) -> None:
        self._growing = n_rows is None
        shape = (n_rows or 0, *row_shape)
        _require_memory(shape)
        self._pieces = [np.empty(shape)]

    def room(self, batch: Batch) -> FloatArray:
        """Where the results for `batch` go."""
        if not self._growing:
            return self._pieces[0][batch.first_row : batch.first_row + len(batch.X)]
        self._pieces.append(np.empty((len(batch.X), *self._pieces[0].shape[1:])))
        return self._pieces[-1]

    def whole(self) -> FloatArray:
        return np.concatenate(self._pieces) if self._growing else self._pieces[0]
