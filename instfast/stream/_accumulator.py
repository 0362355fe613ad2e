"""What Gramian and Cumulants share: reading a source into a mergeable summary."""

from abc import abstractmethod
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, Self, TypeVar

from .._core import Counting, FloatArray, check_count, check_number, joined, resolve_threads
from .._data import Batch, Columns, RowSource, check_missing
from ._fading import Ages, Stretch, batch_stretch, followed, root_of_fade
from ._seen import Seen, Sums


def _seen_in(
    summarise: Callable[[Batch, int], Sums | None], batch: Batch, n_threads: int
) -> Seen[Sums] | None:
    sums = summarise(batch, n_threads)
    return None if sums is None else Seen(batch.columns, sums)


class Accumulator(Counting[Seen[Sums] | None]):
    """The state is None until the first row of positive weight."""

    _format_version = 3
    _ages = Ages()  # kept only with a half-life

    def __init__(self, n_threads: int | None, missing: str, halflife: float | None) -> None:
        self._halflife = None if halflife is None else check_number(halflife, "halflife", above=0)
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
        if (halflife := self._halflife) is None:
            with source.showing(progress):
                new = source.summarise(partial(_seen_in, summarise), Seen.merged, threads)
            return self._append(new, self._ages, source.n_dropped)
        source.warn_of_order("halflife weighs the rows by their order")
        of_batch = partial(batch_stretch, summarise, halflife)
        with source.showing(progress):
            stretch = source.summarise(of_batch, partial(followed, halflife), threads)
        seen, ages = stretch or Stretch(None, Ages())
        return self._append(seen, ages, source.n_dropped)

    def _append(self, later: Seen[Sums] | None, ages: Ages, n_dropped: int) -> Self:
        if self._halflife is None:
            self._advance_counting(lambda state: (joined(Seen.merged, state, later), n_dropped))
            return self
        with self._lock:
            seen, ages = followed(self._halflife, self._stretch(), Stretch(later, ages))
            # One call, which no signal can split.
            vars(self).update(_state=seen, _ages=ages, _n_dropped=self._n_dropped + n_dropped)
        return self

    def _stretch(self) -> Stretch:
        now = vars(self).copy()  # at one moment
        return Stretch(now["_state"], now.get("_ages", Accumulator._ages))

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
            Of the same class, with the same columns and the same `halflife` and `precise` or `directions`.
            With a half-life, its rows count as coming after those of self.
        """
        self._check_mergeable(other)
        if other._halflife != self._halflife:
            raise ValueError(f"cannot merge halflife={self._halflife} with halflife={other._halflife}")
        theirs = vars(other).copy()  # at one moment
        return self._append(theirs["_state"], theirs.get("_ages", Ages()), theirs.get("_n_dropped", 0))

    @property
    def halflife(self) -> float | None:
        """The number of later rows that halves a row's weight, or None if nothing is forgotten."""
        return self._halflife

    @property
    def total_weight(self) -> float:
        """The sum of the weights, as they have faded; with no weights or half-life, the number of rows."""
        seen, ages = self._stretch()
        root = 1.0 if self._halflife is None else root_of_fade(ages.n_idle, self._halflife)
        return 0.0 if seen is None else float(seen.sums.weight) * root * root

    @property
    def n_samples(self) -> int:
        """The number of rows seen. A row given weight zero does not count, and one that has faded does."""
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
        state, ages = self._stretch()
        return {
            "halflife": self._halflife,
            "ages": ages._asdict(),
            "n_threads": self._n_threads,
            "missing": self._missing,
            "n_dropped": self._n_dropped,
            "columns": None if state is None else tuple(state.columns),
            "sums": None if state is None else state.sums._asdict(),
        }

    @classmethod
    def _migrate(cls, version: int, saved: dict[str, Any]) -> dict[str, Any]:
        if version == 1:
            return {**saved, "missing": "raise", "n_dropped": 0}
        if version == 2:
            return {**saved, "halflife": None, "ages": {}}
        return super()._migrate(version, saved)

    def _load_as(self, summary: Callable[..., Sums], saved: dict[str, Any]) -> None:
        self._n_threads, self._missing, self._n_dropped = (
            saved["n_threads"],
            saved["missing"],
            saved["n_dropped"],
        )
        self._halflife, self._ages = saved["halflife"], Ages(**saved["ages"])
        empty = saved["sums"] is None
        self._state = None if empty else Seen(Columns(*saved["columns"]), summary(**saved["sums"]))

    def __repr__(self) -> str:
        columns = self._columns
        shape = "no rows" if columns is None else f"{self.n_samples} rows of {columns.size} columns"
        fading = "" if self._halflife is None else f", halflife {self._halflife:g}"
        return f"<{type(self).__name__}: {shape}{fading}>"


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
