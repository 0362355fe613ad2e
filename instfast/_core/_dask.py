"""Dask arrays: one summary per block of rows, made where the block is and merged up a fixed tree."""

import itertools
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Generic

import numpy as np

from .._native.machine import rows_listener
from ._blas import single_threaded_blas
from ._progress import Bar
from ._summaries import Merge, Summary, joined
from ._tables import refuse_dask_frame

_FAN_IN = 4


def _is_dask(values: Any) -> bool:
    """Without importing Dask: whoever holds one of its arrays has done so."""
    return isinstance(values, getattr(sys.modules.get("dask.array"), "Array", ()))


def is_dask_matrix(X: Any) -> bool:
    return _is_dask(X) and X.ndim == 2 and not math.isnan(X.shape[1])


def _known_lengths(array: Any) -> list[int] | None:
    return None if math.isnan(array.shape[0]) else [int(length) for length in array.chunks[0]]


def _whole_rows(array: Any) -> Any:
    return array.rechunk({1: -1}) if array.ndim == 2 and array.numblocks[1] > 1 else array


def _rows_of(vector: Any, first: int, stop: int) -> Any:
    return getattr(vector, "iloc", vector)[first:stop]


class _Part(Generic[Summary]):
    """The lengths of some consecutive blocks, and the summary of their rows."""

    def __init__(self, lengths: list[int], summary: Summary | None) -> None:
        self.lengths, self.summary = lengths, summary


class _Task:
    """A call that behaves on a worker as it would here, but on one thread: Dask runs a task per core.

    Being an object of its own, it also keeps Dask from searching its arguments for collections.
    """

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._call, self._float_errors = partial(function, *arguments), np.geterr()
        self.__name__ = f"instfast{function.__name__}"  # on the dashboard

    def __call__(self, *inputs: Any) -> Any:
        token = rows_listener.set(None)  # a local scheduler may run this in the context of the caller's bar
        try:
            with single_threaded_blas(), np.errstate(**self._float_errors):
                return self._call(*inputs)
        finally:
            rows_listener.reset(token)

    def on(self, *inputs: Any) -> Any:
        from dask.delayed import delayed

        return delayed(self, pure=False)(*inputs)


def _filled(local: Sequence[Any], remote: Sequence[Any]) -> list[Any]:
    """The vectors of one block. Each is in one of the two lists, or in neither."""
    vectors = [here if there is None else there for here, there in zip(local, remote, strict=True)]
    return [vector[:, 0] if _is_column(vector) else vector for vector in vectors]


def _is_column(vector: Any) -> bool:
    return isinstance(vector, np.ndarray) and vector.shape[1:] == (1,)


def _summarise(job: Callable[..., Any], first_row: int, local: list[Any], X: Any, *remote: Any) -> _Part[Any]:
    return _Part([X.shape[0]], job(first_row, X, *_filled(local, remote)))


def _merge(merge: Merge[Summary], *parts: _Part[Summary]) -> _Part[Summary]:
    total = None
    for part in parts:
        total = joined(merge, total, part.summary)
    return _Part([length for part in parts for length in part.lengths], total)


def _finish(finish: Callable[[Any, int], Any], part: _Part[Any]) -> _Part[Any]:
    return _Part(part.lengths, None if part.summary is None else finish(part.summary, 1))


def _lengths(part: _Part[Any]) -> list[int]:
    return part.lengths


def _compute(root: Any, leaves: list[Any], bar: Bar | None) -> Any:
    """On whichever scheduler is in use. The bar moves as blocks finish."""
    from dask.base import get_scheduler
    from dask.callbacks import local_callbacks

    client: Any = getattr(get_scheduler(), "__self__", None)
    if bar is None:
        part = root.compute()
    elif hasattr(client, "scheduler"):
        from distributed import as_completed

        whole, *lengths = client.compute([root, *(_Task(_lengths).on(leaf) for leaf in leaves)])
        try:
            for future in as_completed(lengths, loop=client.loop):
                bar.add(*future.result())
            part = whole.result()
        finally:  # or the cluster would work on for as long as a traceback holds the futures
            for future in (whole, *lengths):
                future.release()
    else:
        keys, shown = {leaf.key for leaf in leaves}, []

        def after_task(key: Any, result: Any, *_: Any) -> None:
            if key in keys:
                shown.extend(result.lengths)
                bar.add(*result.lengths)

        with local_callbacks() as registered:  # the user's profilers and caches, which ours would replace
            part = root.compute(callbacks=[*registered, (None, None, None, after_task, None)])
        bar.add(sum(part.lengths) - sum(shown))  # a scheduler may fuse a block's task into another
    return part


class DaskBlocks:
    """The blocks of rows of a Dask matrix, each with its part of the vectors that go with the rows.

    A vector is a Dask array or is held in this process. The blocks' `lengths` are None until known.
    """

    def __init__(self, X: Any, vectors: dict[str, Any]) -> None:
        self._X = _whole_rows(X)
        self.lengths = _known_lengths(X)
        self._vectors = [self._aligned(vector, name) for name, vector in vectors.items()]

    def _aligned(self, vector: Any, name: str) -> Any:
        if vector is None:
            return None
        refuse_dask_frame(vector, name)
        if isinstance(vector, list | tuple):
            array = np.asarray(vector)  # as text, a NaN among labels would become "nan"
            vector = np.array(vector, dtype=object) if array.dtype.kind == "U" else array
        shape = np.shape(vector)
        if len(shape) > 0 and shape[1:] in ((), (1,)):
            if _is_dask(vector) and math.isnan(shape[0]):
                if vector.numblocks[0] != self._X.numblocks[0]:
                    raise ValueError(
                        f"{name} has {vector.numblocks[0]} blocks of unknown length, but X has "
                        f"{self._X.numblocks[0]}; call compute_chunk_sizes() on it first"
                    )
                return vector
            if shape[0] == sum(lengths := self.count()):
                return vector.rechunk({0: tuple(lengths)}) if _is_dask(vector) else vector
        expected = "" if self.lengths is None else f", shape ({sum(self.lengths)},)"
        raise ValueError(f"{name} must have one value per row of X{expected}, got {shape}")

    def count(self) -> list[int]:
        """The blocks' lengths. If they are unknown, finding them computes every block."""
        if self.lengths is None:
            self._X = self._X.copy().compute_chunk_sizes()
            self.lengths = [int(length) for length in self._X.chunks[0]]
        return self.lengths

    def without_rows(self) -> list[Any]:
        """Stand-ins for X and the vectors, with their types and widths."""
        return [
            np.empty((0, *values.shape[1:]), values.dtype)
            if _is_dask(values)
            else values
            if values is None
            else _rows_of(values, 0, 0)
            for values in (self._X, *self._vectors)
        ]

    def _blocks(self, per_row: Sequence[Any] = ()) -> Iterator[tuple[int, list[Any], list[Any]]]:
        """Each block's first row, its local vectors, and the delayed blocks of X and the other vectors."""
        vectors = [*self._vectors, *per_row]
        # Optimising the arrays one by one would compute twice whatever they have in common.
        alone = not any(map(_is_dask, vectors))
        delayed = [
            values.to_delayed(optimize_graph=alone).ravel() if _is_dask(values) else itertools.repeat(None)
            for values in (self._X, *vectors)
        ]
        lengths = self.lengths or [0] * self._X.numblocks[0]
        edges = itertools.pairwise(itertools.accumulate(lengths, initial=0))
        for (first, stop), *remote in zip(edges, *delayed, strict=False):
            local = [None if v is None or _is_dask(v) else _rows_of(v, first, stop) for v in vectors]
            yield first, local, remote

    def __iter__(self) -> Iterator[list[Any]]:
        """X and the vectors of each block, brought to this process in order."""
        from dask.base import compute

        for _, local, remote in self._blocks():
            X, *vectors = compute(*remote)
            yield [X, *_filled(local, vectors)]

    def reduce(
        self,
        job: Callable[..., Summary | None],
        merge: Merge[Summary],
        per_row: Sequence[Any],
        finish: Callable[[Summary, int], Any] | None,
        bar: Bar | None,
    ) -> Any:
        """Merge job(first_row, X, *vectors, *per_row) over the blocks. The tree depends only on their count.

        While the lengths are unknown, every block is told that it starts at row 0.
        """
        if per_row:
            self.count()
        if bar is not None:
            bar.begin_pass(None if self.lengths is None else sum(self.lengths))
        nodes = leaves = [
            _Task(_summarise, job, first, local).on(*remote) for first, local, remote in self._blocks(per_row)
        ]
        while len(nodes) > 1:
            nodes = [_Task(_merge, merge).on(*nodes[i : i + _FAN_IN]) for i in range(0, len(nodes), _FAN_IN)]
        root = nodes[0] if finish is None else _Task(_finish, finish).on(nodes[0])
        try:
            whole = _compute(root, leaves, bar)
        except ValueError:
            if self.lengths is not None:
                raise
        else:
            if self.lengths not in (None, whole.lengths):
                raise ValueError(
                    "the blocks of the Dask array have other lengths than its chunks say, or than on the "
                    "pass before"
                )
            self.lengths = whole.lengths
            return whole.summary
        self.count()  # and fail again, now naming the row by its place in the whole array
        return self.reduce(job, merge, per_row, finish, bar)
