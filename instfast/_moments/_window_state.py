"""What a windowed statistic hands on to its next call."""

from typing import Any

from .._core import Versioned, public
from .._data import Columns, Latest
from ._waves import Trail
from ._window import Window


@public("instfast.stream")
class WindowState(Versioned):
    """The `state` of a result over windows. Pass it to the next call to go on where that one stopped.

    It never changes, and can be pickled. It holds the rows of each series' last window, or with no `window`
    only their sums.
    """

    _format_version = 2

    def __init__(self) -> None:
        self._window: Window | None = None
        self._columns: Columns | None = None
        self._trail: Trail | None = None
        self._series: dict[Any, int] | None = None  # the code of each label in `by`
        self._time_kind: str | None = None
        self._latest: Latest | None = None
        self._sizes: list[
            float
        ] = []  # of the trail's columns so far, where they are small enough to underflow
        self._n_dropped = 0
        self._centres, self._missing = False, "raise"  # of the last call, which `monitor` goes on with

    @property
    def n_samples(self) -> int:
        """The rows so far in all series, without those that were dropped."""
        return 0 if self._trail is None else int(self._trail.counts.sum())

    @property
    def n_columns(self) -> int:
        """Those of X."""
        return 0 if self._columns is None else self._columns.size

    @property
    def n_dropped(self) -> int:
        """The rows so far that were left out for a missing value."""
        return self._n_dropped

    def __repr__(self) -> str:
        return f"<WindowState of {self.n_samples:,} rows, with {self._window or 'no window yet'}>"

    def _save(self) -> dict[str, Any]:
        saved = {name[1:]: value for name, value in vars(self).items()}
        tuples = ("window", "columns", "trail", "latest")
        return saved | {name: saved[name] and tuple(saved[name]) for name in tuples}

    @classmethod
    def _migrate(cls, version: int, saved: dict[str, Any]) -> dict[str, Any]:
        return saved | {"latest": None}

    def _load(self, saved: dict[str, Any]) -> None:
        vars(self).update({f"_{name}": value for name, value in saved.items()})
        self._window = saved["window"] and Window(*saved["window"])
        self._columns = saved["columns"] and Columns(*saved["columns"])
        self._latest = saved["latest"] and Latest(*saved["latest"])
        if saved["trail"]:  # an array may be unpickled over a message's own bytes
            self._trail = Trail._make(None if v is None else v.copy() for v in saved["trail"])
