"""Mergeable one-pass statistics of long data."""

from .._data import Chunks, DataWarning, Parquet
from .._moments import WindowState
from ._accumulator import accumulate
from ._cumulants import Cumulants, contract
from ._gramian import Gramian
from ._monitor import MonitorResult, monitor

__all__ = [
    "Chunks",
    "Cumulants",
    "DataWarning",
    "Gramian",
    "MonitorResult",
    "Parquet",
    "WindowState",
    "accumulate",
    "contract",
    "monitor",
]
