"""Work on Dask's workers: one summary for each partition, merged up a fixed tree."""

from collections.abc import Callable
from functools import partial
from typing import Any, Generic

import numpy as np

from .._core import Bar, FloatArray, Merge, Summary, joined, single_threaded_blas
from .._native.machine import rows_listener

_FAN_IN = 4


class Task:
    """A call that behaves on a worker as it would here, but on one thread: Dask runs a task per core.

    Being an object of its own, it also keeps Dask from searching its arguments for collections.
    """

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._call, self._float_errors = partial(function, *arguments), np.geterr()
        self.__name__ = f"instfast_{getattr(function, '__name__', 'map').lstrip('_')}"  # on the dashboard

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


class Part(Generic[Summary]):
    """Of some consecutive partitions: their rows, how many of those were kept, and their summary."""

    def __init__(
        self, lengths: list[int], kept: list[int], checksums: FloatArray | None, summary: Summary | None
    ) -> None:
        self.lengths, self.kept, self.checksums, self.summary = lengths, kept, checksums, summary


def _merge(merge: Merge[Summary], *parts: Part[Summary]) -> Part[Summary]:
    total: Part[Summary] = Part([], [], None, None)
    for part in parts:
        total.lengths += part.lengths
        total.kept += part.kept
        total.checksums = joined(np.add, total.checksums, part.checksums)
        total.summary = joined(merge, total.summary, part.summary)
    return total


def _finish(finish: Callable[[Any, int], Any], part: Part[Any]) -> Part[Any]:
    return Part(
        part.lengths, part.kept, part.checksums, None if part.summary is None else finish(part.summary, 1)
    )


def _lengths(part: Part[Any]) -> list[int]:
    return part.lengths


def _compute(root: Any, leaves: list[Any], bar: Bar | None) -> Any:
    """On whichever scheduler is in use. The bar moves as partitions finish."""
    from dask.base import get_scheduler
    from dask.callbacks import local_callbacks

    client: Any = getattr(get_scheduler(), "__self__", None)
    if bar is None:
        part = root.compute()
    elif hasattr(client, "scheduler"):
        from distributed import as_completed

        whole, *lengths = client.compute([root, *(Task(_lengths).on(leaf) for leaf in leaves)])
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
        bar.add(sum(part.lengths) - sum(shown))  # a scheduler may fuse a partition's task into another
    return part


def merge_tree(
    leaves: list[Any], merge: Merge[Any], finish: Callable[[Any, int], Any] | None, bar: Bar | None
) -> Part[Any]:
    """Compute and merge delayed parts. The tree depends only on their count."""
    nodes = leaves
    while len(nodes) > 1:
        nodes = [Task(_merge, merge).on(*nodes[i : i + _FAN_IN]) for i in range(0, len(nodes), _FAN_IN)]
    whole: Part[Any] = _compute(
        nodes[0] if finish is None else Task(_finish, finish).on(nodes[0]), leaves, bar
    )
    return whole
