"""Tables that are read a batch at a time, by column, while the batch before is being summed."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from ._frames import Frame
from ._libraries import open_frame
from ._names import Names
from ._source import Chunk, Source, with_names

_BATCH_VALUES = 1 << 21

Item = TypeVar("Item")


def in_background(jobs: Iterable[Callable[[], Item]], n_threads: int) -> Iterator[Item]:
    """The jobs' results in order, from threads that run a little ahead. Decoders release the GIL."""
    pool, waiting = ThreadPoolExecutor(n_threads, "instfast-reader"), iter(jobs)
    try:
        pending = deque(map(pool.submit, itertools.islice(waiting, n_threads + 1)))
        while pending:
            result = pending.popleft().result()
            pending.extend(map(pool.submit, itertools.islice(waiting, 1)))
            yield result
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # a slow query must not hold up an interrupt


def read_ahead(frames: Iterable[Any]) -> Iterator[Any]:
    """The same for frames that can only be made one after another."""
    results = in_background(itertools.repeat(partial(next, iter(frames), None)), 1)
    return itertools.takewhile(lambda frame: frame is not None, results)


class Stream(Source):
    """`empty` is a frame with no rows and every column. `roles` names those of y, weights and groups."""

    def __init__(self, empty: Any, roles: Chunk) -> None:
        self._empty, self._roles = empty, roles
        frame = open_frame(empty)
        assert frame is not None
        self._places, self._names = frame.places, list(frame.names)

    def _frames(self, names: list[Any], n_rows: int) -> Iterable[Any]:
        """These columns, about n_rows rows at a time."""
        raise NotImplementedError

    def _frames_ahead(self, names: list[Any], n_rows: int) -> Iterable[Any]:
        return read_ahead(self._frames(names, n_rows))

    def head(self) -> Chunk:
        return self._roles._replace(X=self._empty)

    def name_groups(self, names: Chunk) -> None:
        self._roles = with_names(self._roles, names)

    def select(self, names: Names) -> None:
        wanted = set(names)
        self._names = [name for name in self._places if name in wanted] or [*self._places][:1]

    def chunks(self) -> Iterator[Chunk]:
        n_rows = min(max(_BATCH_VALUES // max(len(self._names), 1), 4096), 1 << 18)
        for frame in self._frames_ahead(self._names, n_rows):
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

        places = [self._places[name] for name in names]  # since a name may look like a pattern
        query = self._query.select(pl.nth(places))
        if not hasattr(query, "collect_batches"):  # before Polars 1.34
            return [query.collect()]
        frames: Iterable[Any] = query.collect_batches(chunk_size=n_rows, maintain_order=True)
        return frames
