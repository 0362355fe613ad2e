"""Mergeable one-pass statistics of long data."""

from .._core import Chunks
from ._accumulator import accumulate
from ._cumulants import Cumulants, contract
from ._gramian import Gramian
from ._monitor import MonitorResult, monitor

__all__ = ["Chunks", "Cumulants", "Gramian", "MonitorResult", "accumulate", "contract", "monitor"]
