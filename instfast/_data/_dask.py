"""Dask's arrays and frames, as partitions that are read where they are, or brought here in order."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ._frames import Frame
from ._libraries import open_frame
from ._names import Names, class_of
from ._source import ROLES, Chunk, Source
from ._tasks import Task
from ._vectors import entry, has_index, rows_of, warn_if_reordered


def _is_array(values: Any) -> bool:
    return isinstance(values, class_of("dask.array", "Array"))


def _is_series(values: Any) -> bool:
    return isinstance(values, class_of("dask.dataframe", "Series"))


def is_dask_matrix(X: Any) -> bool:
    return _is_array(X) and X.ndim == 2 and not math.isnan(X.shape[1])


def is_dask_frame(X: Any) -> bool:
    return isinstance(X, class_of("dask.dataframe", "DataFrame"))


def _is_remote(values: Any) -> bool:
    return _is_array(values) or _is_series(values) or is_dask_frame(values)


def local_vector(values: Any) -> Any:
    """Beside anything but a Dask frame, a Dask series must be in this process."""
    return values.compute() if _is_series(values) or is_dask_frame(values) else values


def _parts(values: Any, *, optimise: bool) -> list[Any]:
    parts = values.to_delayed(optimize_graph=optimise)
    return list(parts.ravel() if _is_array(values) else parts)


def _stand_in(values: Any) -> Any:
    """No rows, but the same types and width."""
    if _is_array(values):
        return np.empty((0, *values.shape[1:]), values.dtype)
    if _is_remote(values):
        return values._meta
    return values if values is None or isinstance(values, str) else rows_of(values, 0, 0)


def _assembled(local: Sequence[Any], remote: Sequence[Any]) -> Chunk:
    """Each of a chunk's parts is in one of the two lists, or in neither."""
    X, *vectors = (here if there is None else there for here, there in zip(local, remote, strict=True))
    for role, vector in zip(ROLES, remote[1:], strict=True):
        if has_index(X) and has_index(vector) and not X.index.equals(vector.index):
            raise ValueError(
                f"X and {role} have different indexes in a partition. To pair them by label, assign {role} "
                f"to X as a column and pass its name; to pair them by position, pass {role}.values."
            )
    return Chunk(X, *(v[:, 0] if isinstance(v, np.ndarray) and v.shape[1:] == (1,) else v for v in vectors))


def _on_chunk(function: Callable[[Chunk], Any], local: Sequence[Any], *remote: Any) -> Any:
    return function(_assembled(local, remote))


class Partitioned(Source):
    """A vector is a column's name, a Dask collection, or held in this process."""

    def __init__(self, given: Chunk, lengths: list[int] | None) -> None:
        self._X, self.lengths = given.X, lengths  # of the partitions, or None until known
        self._is_alone = not any(map(_is_remote, given[1:]))
        self._own_parts: list[Any] | None = None
        self._vectors = [self._aligned(getattr(given, role), role.removeprefix("second_")) for role in ROLES]
        self._vector_parts = [_parts(v, optimise=False) if _is_remote(v) else None for v in self._vectors]

    @property
    def n_rows(self) -> int | None:  # type: ignore[override]
        return None if self.lengths is None else sum(self.lengths)

    @property
    def parts(self) -> list[Any]:
        if self._own_parts is None:
            # Optimising collections one by one would compute twice whatever they have in common.
            self._own_parts = _parts(self._X, optimise=self._is_alone)
        return self._own_parts

    def _aligned(self, vector: Any, name: str) -> Any:
        if vector is None or isinstance(vector, str):
            return vector
        if isinstance(vector, list | tuple):
            array = np.asarray(vector)  # as text, a NaN among labels would become "nan"
            vector = np.array(vector, dtype=object) if array.dtype.kind == "U" else array
        shape = (math.nan, *vector._meta.shape[1:]) if hasattr(vector, "divisions") else np.shape(vector)
        if len(shape) > 0 and shape[1:] in ((), (1,)):
            if math.isnan(shape[0]):
                if (count := vector.numblocks[0] if _is_array(vector) else vector.npartitions) != len(
                    self.parts
                ):
                    raise ValueError(
                        f"{name} has {count} blocks of unknown length, but X has {len(self.parts)}; "
                        + ("call compute_chunk_sizes() on it first" if _is_array(vector) else "")
                        + ("" if _is_array(vector) else f"pass {name}.to_dask_array(lengths=True)")
                    )
                return vector
            if shape[0] == sum(lengths := self.count()):
                return vector.rechunk({0: tuple(lengths)}) if _is_array(vector) else vector
        expected = "" if self.lengths is None else f", shape ({sum(self.lengths)},)"
        raise ValueError(f"{name} must have one {entry(name)} per row of X{expected}, got {shape}")

    def count(self) -> list[int]:
        """The partitions' lengths. If they are unknown, finding them computes every partition."""
        from dask.base import compute

        if self.lengths is None:
            self.lengths = list(compute(*(Task(len).on(part) for part in self.parts)))
        return self.lengths

    def head(self) -> Chunk:
        return Chunk(*map(_stand_in, (self._X, *self._vectors)))

    def _pieces(self) -> Iterator[tuple[list[Any], list[Any]]]:
        """For each partition, what of its chunk is here, and what is delayed."""
        edges = itertools.pairwise(itertools.accumulate(self.lengths or [0] * len(self.parts), initial=0))
        for index, (first, stop) in enumerate(edges):
            local = [
                None if _is_remote(v) else v if v is None or isinstance(v, str) else rows_of(v, first, stop)
                for v in self._vectors
            ]
            yield [None, *local], [parts and parts[index] for parts in (self.parts, *self._vector_parts)]

    def tasks(self, functions: Sequence[Callable[[Chunk], Any]]) -> list[Any]:
        """Each function of its partition's chunk, delayed."""
        return [
            Task(_on_chunk, function, local).on(*remote)
            for function, (local, remote) in zip(functions, self._pieces(), strict=True)
        ]

    def chunks(self) -> Iterator[Chunk]:
        """Computing a part of a collection searches its whole graph, so each gets a graph of its own."""
        from dask.base import compute
        from dask.delayed import Delayed
        from dask.optimization import cull

        graph: dict[Any, Any] = {}
        for parts in filter(None, (self.parts, *self._vector_parts)):
            graph.update(parts[0].__dask_graph__())
        for local, remote in self._pieces():
            own = cull(graph, [part.key for part in remote if part is not None])[0]
            alone = (None if part is None else Delayed(part.key, own) for part in remote)
            yield _assembled(local, compute(*alone, optimize_graph=False))

    def map(self, function: Callable[[Any], Any], empty: Any, names: Names | str, classes: Any) -> Any:
        """A collection of function(partition), which is an array like `empty`, with those column names.

        `classes` are its possible values, or None for numbers.
        """
        raise NotImplementedError


class DaskArray(Partitioned):
    def __init__(self, given: Chunk) -> None:
        X = given.X.rechunk({1: -1}) if given.X.numblocks[1] > 1 else given.X
        super().__init__(given._replace(X=X), None if math.isnan(X.shape[0]) else [*map(int, X.chunks[0])])

    def map(self, function: Callable[[Any], Any], empty: Any, names: Names | str, classes: Any) -> Any:
        chunks = (self._X.chunks[0], *((width,) for width in empty.shape[1:]))
        dropped = [1] * (empty.ndim == 1)
        return self._X.map_blocks(
            Task(function), chunks=chunks, drop_axis=dropped, dtype=empty.dtype, meta=empty
        )


def _labelled(function: Callable[[Any], Any], names: Names | str, dtype: Any, frame: Any) -> Any:
    import pandas as pd

    values = function(frame)
    if isinstance(names, str):
        return pd.Series(values, frame.index, dtype, names, copy=False)
    return pd.DataFrame(values, frame.index, list(names), dtype, copy=False)


class DaskFrame(Partitioned):
    may_change = True  # a shuffle leaves the rows of a partition in no fixed order

    def __init__(self, given: Chunk) -> None:
        super().__init__(given, None)
        if indexed := [role for role in ROLES if has_index(getattr(given, role))]:
            index = given.X.index.compute()
            for role in indexed:
                warn_if_reordered(index, getattr(given, role), role, is_local=False)

    def head(self) -> Chunk:
        head = super().head()
        objects = [name for name, dtype in self._X.dtypes.items() if dtype == np.dtype(object)]
        if not objects or head.X is None:
            return head
        # Only its values tell what a column of objects holds.
        first = self._X.head(1000, npartitions=1, compute=False)
        if not len(rows := first.compute()):
            return head
        return Chunk(rows, *(v if v is None or isinstance(v, str) else np.zeros(len(rows)) for v in head[1:]))

    def select(self, names: Names) -> None:
        if self._own_parts is None and names:  # or its partitions, which selecting may change, are in use
            wanted = set(names)
            self._X = self._X[[name for name in self._X.columns if name in wanted]]

    def sample(self, name: Any) -> Frame | None:
        return open_frame(self._X[[name]].partitions[0].compute())

    def template(self) -> Frame | None:
        return open_frame(self._X._meta.reindex(self._X.index.compute()))

    def map(self, function: Callable[[Any], Any], empty: Any, names: Names | str, classes: Any) -> Any:
        import pandas as pd

        # Dask cannot save a column of objects without being told their type.
        dtype = pd.array(classes.tolist()).dtype if empty.dtype == object else empty.dtype
        meta = _labelled(lambda _: empty, names, dtype, self._X._meta)
        return self._X.map_partitions(
            Task(_labelled, function, names, dtype), meta=meta, enforce_metadata=False
        )
