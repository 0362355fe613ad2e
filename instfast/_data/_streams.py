"""Tables that are read a batch at a time, by column, while the batch before is being summed."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ._frames import Frame
from ._libraries import open_frame
from ._names import Names
from ._source import Chunk, Source

_BATCH_VALUES = 1 << 21
_N_AHEAD = 2


def _read_ahead(items: Iterator[Any]) -> Iterator[Any]:
    """Another thread takes the next items. Decoders release the GIL, and so do the kernels."""
    pool = ThreadPoolExecutor(1, "instfast-reader")
    try:
        pending = deque(pool.submit(next, items, None) for _ in range(_N_AHEAD))
        while (item := pending.popleft().result()) is not None:
            pending.append(pool.submit(next, items, None))
            yield item
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # a slow query must not hold up an interrupt


class Stream(Source):
    """`empty` is a frame with no rows and every column. `roles` names those of y, weights and groups."""

    def __init__(self, empty: Any, roles: Chunk) -> None:
        self._empty, self._roles = empty, roles
        frame = open_frame(empty)
        assert frame is not None
        self._all = self._names = list(frame.names)

    def _frames(self, names: list[Any], n_rows: int) -> Iterable[Any]:
        """These columns, about n_rows rows at a time."""
        raise NotImplementedError

    def head(self) -> Chunk:
        return self._roles._replace(X=self._empty)

    def select(self, names: Names) -> None:
        self._names = [name for name in self._all if name in set(names)] or self._all[:1]

    def chunks(self) -> Iterator[Chunk]:
        n_rows = min(max(_BATCH_VALUES // max(len(self._names), 1), 4096), 1 << 18)
        for frame in _read_ahead(iter(self._frames(self._names, n_rows))):
            yield self._roles._replace(X=frame)

    def sample(self, name: Any) -> Frame | None:
        return open_frame(next(iter(self._frames([name], 1 << 16)), self._empty))


class LazyPolars(Stream):
    may_change = True

    def __init__(self, query: Any, roles: Chunk) -> None:
        self._query = query
        super().__init__(query.clear().collect(), roles)

    def _frames(self, names: list[Any], n_rows: int) -> Iterable[Any]:
        import polars as pl

        query = self._query.select(
            pl.nth([self._all.index(name) for name in names])
        )  # a name may look like a pattern
        if not hasattr(query, "collect_batches"):  # before Polars 1.34
            return [query.collect()]
        frames: Iterable[Any] = query.collect_batches(chunk_size=n_rows, maintain_order=True)
        return frames
