"""What Gramian and Cumulants share: reading a source into a mergeable summary."""

from abc import abstractmethod
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

from .._core import Counting, FloatArray, check_count, joined, resolve_threads
from .._data import Batch, Columns, RowSource, check_missing


class Moments(Protocol):
    """Immutable sums over at least one row."""

    @property
    def n_samples(self) -> int: ...
    @property
    def origin(self) -> FloatArray: ...
    @property
    def mean(self) -> FloatArray: ...
    @property
    def covariance(self) -> FloatArray: ...
    def merged(self, other: Self) -> Self: ...
    def _asdict(self) -> dict[str, Any]: ...


Sums = TypeVar("Sums", bound=Moments)


class Seen(NamedTuple, Generic[Sums]):
    columns: Columns
    sums: Sums

    @property
    def has_response(self) -> bool:
        return len(self.sums.origin) > self.columns.size

    def merged(self, other: "Seen[Sums]") -> "Seen[Sums]":
        if self.columns is other.columns and len(self.sums.origin) == len(other.sums.origin):
            return Seen(self.columns, self.sums.merged(other.sums))
        if self.has_response != other.has_response:
            raise ValueError("some rows have a response y and others have none; give y with all or with none")
        return Seen(self.columns.joined(other.columns), self.sums.merged(other.sums))


def _seen_in(
    summarise: Callable[[Batch, int], Sums | None], batch: Batch, n_threads: int
) -> Seen[Sums] | None:
    sums = summarise(batch, n_threads)
    return None if sums is None else Seen(batch.columns, sums)


class Accumulator(Counting[Seen[Sums] | None]):
    """The state is None until the first row."""

    _format_version = 2

    def __init__(self, n_threads: int | None, missing: str) -> None:
        self._missing = check_missing(missing)
        self._n_threads = None if n_threads is None else check_count(n_threads, "n_threads")
        self._state = None

    @abstractmethod
    def update(self, X: Any, *, n_threads: int | None = None, progress: bool = False) -> Self: ...

    @abstractmethod
    def _check_mergeable(self, other: object) -> None:
        """Raise unless `other` is set up to keep the same sums."""

    def _read(
        self,
        source: RowSource,
        summarise: Callable[[Batch, int], Sums | None],
        n_threads: int | None,
        progress: bool,
    ) -> Self:
        threads = resolve_threads(self._n_threads if n_threads is None else n_threads)
        with source.showing(progress):
            new = source.summarise(partial(_seen_in, summarise), Seen.merged, threads)
        self._advance_counting(lambda state: (joined(Seen.merged, state, new), source.n_dropped))
        return self

    @property
    def _columns(self) -> Columns | None:
        state = self._state
        return None if state is None else state.columns

    def _seen(self) -> Seen[Sums]:
        state = self._state
        if state is None:
            raise ValueError(f"this {type(self).__name__} has seen no rows yet; call update first")
        return state

    def _seen_in_range(self, *, power: int = 2) -> Seen[Sums]:
        """The state without a response, unless underflow has spoilt its moments of that order."""
        return self._seen()

    def merge(self, other: Self) -> Self:
        """Add the rows that `other` has seen, in place, and return self. `other` does not change.

        Parameters
        ----------
        other : accumulator
            Of the same class, with the same columns and the same `precise` or `directions`.
        """
        self._check_mergeable(other)
        theirs = vars(other).copy()  # at one moment
        later, n_dropped = theirs["_state"], theirs.get("_n_dropped", 0)
        self._advance_counting(lambda state: (joined(Seen.merged, state, later), n_dropped))
        return self

    @property
    def n_samples(self) -> int:
        """The number of rows seen. A row of weight zero does not count."""
        state = self._state
        return 0 if state is None else state.sums.n_samples

    @property
    def n_dropped(self) -> int:
        """The number of incomplete rows that `missing="drop"` left out."""
        return self._n_dropped

    @property
    def names(self) -> tuple[Hashable, ...] | None:
        """The columns' names in the order of every result, if a frame or file gave any."""
        columns = self._columns
        return None if columns is None else columns.names

    @property
    def mean(self) -> FloatArray:
        """The mean of each column, shape (d,)."""
        return self._seen_in_range(power=1).sums.mean

    @property
    def covariance(self) -> FloatArray:
        """The covariance, shape (d, d). Its divisor is the number of rows, or their total weight."""
        return self._seen_in_range().sums.covariance

    def _save(self) -> dict[str, Any]:
        state = self._state
        return {
            "n_threads": self._n_threads,
            "missing": self._missing,
            "n_dropped": self._n_dropped,
            "columns": None if state is None else tuple(state.columns),
            "sums": None if state is None else state.sums._asdict(),
        }

    @classmethod
    def _migrate(cls, version: int, saved: dict[str, Any]) -> dict[str, Any]:
        return (
            {**saved, "missing": "raise", "n_dropped": 0}
            if version == 1
            else super()._migrate(version, saved)
        )

    def _load_as(self, summary: Callable[..., Sums], saved: dict[str, Any]) -> None:
        self._n_threads, self._missing, self._n_dropped = (
            saved["n_threads"],
            saved["missing"],
            saved["n_dropped"],
        )
        empty = saved["sums"] is None
        self._state = None if empty else Seen(Columns(*saved["columns"]), summary(**saved["sums"]))

    def __repr__(self) -> str:
        columns = self._columns
        shape = "no rows" if columns is None else f"{self.n_samples} rows of {columns.size} columns"
        return f"<{type(self).__name__}: {shape}>"


Target = TypeVar("Target", bound=Accumulator[Any])


def accumulate(state: Target, source: Any, *, n_threads: int | None = None, progress: bool = False) -> Target:
    """Read every row of `source` into `state`, once.

    Parameters
    ----------
    state : Gramian or Cumulants
        Updated in place. If the source fails part of the way, it stays as it was.
    source : array, data frame, file, query or chunks: any input of docs/data.md
        One chunk, ``{"X": X, "y": y}``, may hold Dask arrays too.
    n_threads : int, optional
    progress : bool
        Show a progress bar.

    Returns
    -------
    state
    """
    if not isinstance(state, Accumulator):
        raise TypeError(f"state must be a Gramian or Cumulants instance, got {state!r}")
    return state.update(source, n_threads=n_threads, progress=progress)
