"""Row sources: whatever the user passes, as batches that the kernels can read."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import AbstractContextManager, nullcontext
from functools import partial, reduce
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from ._batch import BLOCK_VALUES, Batch, pieces
from ._dask import DaskBlocks, is_dask_matrix
from ._progress import Bar, check_progress
from ._state import public
from ._summaries import Merge, Summary, joined
from ._tables import Columns, FrameTable, IntegerTable, Table, is_plain, open_table

Result = TypeVar("Result")

_MIN_BLOCK_ROWS = 2048
_GROUP = 32
_NO_BAR = nullcontext()


def _block_rows(n_columns: int) -> int:
    """Rows that are converted at a time: about 4 MB."""
    return max(_MIN_BLOCK_ROWS, BLOCK_VALUES // n_columns)


@public("instfast.stream")
class Chunks:
    """A source of rows that can be read more than once.

    Parameters
    ----------
    factory : callable
        Takes no arguments and returns a new iterable over the same chunks each time. A chunk is an
        array or data frame ``X``, or a dict with ``"X"`` and optionally ``"y"`` and ``"sample_weight"``.
    """

    def __init__(self, factory: Callable[[], Iterable[Any]]) -> None:
        if not callable(factory):
            raise TypeError(
                f"Chunks needs a function that returns the chunks anew, got {type(factory).__name__}"
            )
        self.factory = factory

    def __iter__(self) -> Iterator[Any]:
        return iter(self.factory())


class _Chunk(NamedTuple):
    X: Table
    y: Table | None
    weight: Table | None


def _is_dict(chunk: Any) -> bool:
    """One of SciPy's sparse formats is a dict too, but has a shape."""
    return isinstance(chunk, Mapping) and not hasattr(chunk, "shape")


def _starts_with_matrix(values: Any) -> bool:
    return isinstance(values, list | tuple) and bool(values) and len(getattr(values[0], "shape", ())) == 2


def _holds_chunks(source: Any) -> bool:
    if isinstance(source, Chunks | Iterator):
        return True
    if hasattr(type(source), "__array__") or hasattr(source, "shape"):
        return False
    if isinstance(source, Sized) and hasattr(source, "__getitem__"):  # a sequence, of rows or of chunks
        first = next(iter(cast(Any, source)), None)
        return _is_dict(first) or _starts_with_matrix([first]) or _starts_with_matrix(first)
    return isinstance(source, Iterable)


def _resumed(taken: list[_Chunk], rest: Iterator[_Chunk]) -> Iterator[_Chunk]:
    """Unlike itertools.chain, this lets go of the chunks that were taken early."""
    while taken:
        yield taken.pop(0)
    yield from rest


def _open_vector(
    values: Any, name: str, n_rows: int, opener: Callable[[Any, str], Table] = open_table
) -> Table | None:
    if values is None:
        return None
    table = opener(values, name)
    if table.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"{name} must have one value per row of X, shape ({n_rows},), got {table.shape}. "
            "Rows are samples: X may be transposed."
        )
    return table


def _fold_batches(
    of_batch: Callable[[Batch, int], Summary | None],
    merge: Merge[Summary],
    source: "RowSource",
    n_threads: int,
) -> Summary | None:
    """Merge in groups, and groups of groups, so that rounding hardly grows with the number of batches."""
    levels: list[Summary | None] = [None]  # the latest rows first
    for count, batch in enumerate(source, 1):
        levels[0] = joined(merge, levels[0], of_batch(batch, n_threads))
        level = 0
        while count % _GROUP ** (level + 1) == 0:
            levels += [None] * (level + 2 - len(levels))
            levels[level], levels[level + 1] = None, joined(merge, levels[level + 1], levels[level])
            level += 1
    return reduce(partial(joined, merge), reversed(levels))


class RowSource:
    """The rows of an array, frame, chunk or iterable of chunks. Each iteration is a pass.

    `columns` are those the caller has seen before, if any; frames are reordered to match them. After
    construction it describes the source, and is None only if the source has no chunk at all. Unless
    `supervised`, a chunk's "y" is ignored and its "sample_weight" is refused. An `estimator`'s name
    makes the error for a wrong width read as scikit-learn's does. `open_rows` and `open_response` let a
    caller encode what is not numeric. Errors call the rows `name`, and count them from `first_row`.
    With `integers`, an array of those is passed on as it is.

    Iterating over a Dask array brings its blocks to this process; `summarise` and `fold` leave them where
    they are.
    """

    _whole: Batch | None = None  # all the rows, if they need no opening, converting or progress bar
    _single: _Chunk | None = None
    _started: Iterator[_Chunk] | None = None
    _dask: DaskBlocks | None = None
    _bar: Bar | None = None

    def __init__(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        columns: Columns | None = None,
        supervised: bool = False,
        estimator: str | None = None,
        name: str = "X",
        first_row: int = 0,
        integers: bool = False,
        open_rows: Callable[[Any, str], Table] = open_table,
        open_response: Callable[[Any, str], Table] = open_table,
    ) -> None:
        self.columns, self.first_row = columns, first_row
        self.n_rows: int | None = None  # known at once for an array, and after one pass for chunks
        self._supervised, self._integers = supervised, integers
        self._estimator, self._name = estimator, name
        self._open_rows, self._open_response = open_rows, open_response
        self._chunks = X
        if sample_weight is None and open_rows is open_table and is_plain(X) and X.ndim == 2 and X.size:
            n_rows, size = X.shape
            fits = y is None or (open_response is open_table and is_plain(y) and y.shape == (n_rows,))
            if fits and (columns is None or columns.size == size):
                self.columns, self.n_rows = columns or Columns(size), n_rows
                self._whole = Batch(X, y, None, first_row, self.columns, name)
                return
        if _is_dict(X) and is_dask_matrix(X.get("X")) and y is None and sample_weight is None:
            X, y, sample_weight = self._parts_of(X)
        if is_dask_matrix(X):
            self._dask = DaskBlocks(X, {"y": y, "sample_weight": sample_weight})
            self._open(*self._dask.without_rows())
            self._note_dask_lengths()
            return
        if not _is_dict(X) and not _holds_chunks(X):
            self._single = self._open(X, y, sample_weight)
            self.n_rows = self._single.X.shape[0]
            return
        if y is not None or sample_weight is not None:
            raise ValueError("with chunks, y and sample_weight go in each chunk: yield {'X': X, 'y': y}")
        if _is_dict(X):
            self._single = self._open_chunk(X)
            self._chunks, self.n_rows = X["X"], self._single.X.shape[0]
            return
        chunks = map(self._open_chunk, X)
        self._started = _resumed(list(itertools.islice(chunks, 1)), chunks)

    @property
    def rereadable(self) -> bool:
        return not isinstance(self._chunks, Iterator)

    @staticmethod
    def require_rereadable(X: Any) -> None:
        if isinstance(X, Iterator):
            raise ValueError(
                "this method reads the data more than once, but an iterator can be read only once; "
                "pass an array or Chunks(factory)"
            )

    def require_another_pass(self) -> None:
        self.require_rereadable(self._chunks)

    @property
    def distributed(self) -> bool:
        return self._dask is not None

    def _note_dask_lengths(self) -> None:
        if self._dask is not None and self._dask.lengths is not None:
            self.n_rows = sum(self._dask.lengths)

    def count_rows(self) -> int | None:
        """`n_rows`, after counting the rows of a Dask array whose blocks have unknown lengths.

        Until then, or until a pass has ended, each of those blocks counts its rows from zero.
        """
        if self._dask is not None:
            self._dask.count()
            self._note_dask_lengths()
        return self.n_rows

    def showing(self, progress: bool) -> AbstractContextManager[Any]:
        """With `progress`, the passes inside this context move a bar."""
        if progress is False or not check_progress(progress):
            return _NO_BAR
        if self._whole is not None:
            self._single, self._whole = self._open(self._whole.X, self._whole.y, None), None
        self._bar = Bar()
        return self._bar

    def summarise(
        self, of_batch: Callable[[Batch, int], Summary | None], merge: Merge[Summary], n_threads: int
    ) -> Summary | None:
        """One pass that merges of_batch(batch, n_threads) in row order. None is the summary of no rows.

        Both functions may be pickled and run elsewhere, even twice. So they must not change their
        arguments, nor hold the source.
        """
        if self._whole is not None:
            return of_batch(self._whole, n_threads)
        return self.fold(partial(_fold_batches, of_batch, merge), merge, n_threads)

    def fold(
        self, of_source: Callable[["RowSource", int], Summary | None], merge: Merge[Summary], n_threads: int
    ) -> Summary | None:
        """of_source(self, n_threads), or for a Dask array the merge of that over its blocks."""
        return self.fold_then(of_source, merge, lambda summary, _: summary, n_threads)

    def fold_then(
        self,
        of_source: Callable[["RowSource", int], Summary | None],
        merge: Merge[Summary],
        finish: Callable[[Summary, int], Result],
        n_threads: int,
    ) -> Result | None:
        """finish(summary, n_threads) of that summary, if any, run where the summary is."""
        if self._dask is None:
            summary = of_source(self, n_threads)
            return None if summary is None else finish(summary, n_threads)
        opened = partial(RowSource, columns=self.columns, supervised=self._supervised, name=self._name)
        result: Result | None = self.reduce_blocks(
            lambda first_row, *block: of_source(opened(*block, first_row=first_row), 1), merge, finish=finish
        )
        return result

    def reduce_blocks(
        self,
        job: Callable[..., Summary | None],
        merge: Merge[Summary],
        *,
        per_row: Sequence[Any] = (),
        finish: Callable[[Summary, int], Any] | None = None,
    ) -> Any:
        """For a caller that opens the blocks of a Dask array itself: job(first_row, X, y, weights, *parts).

        `per_row` are arrays with a value for each row, of which a job gets its own parts.
        """
        assert self._dask is not None
        result = self._dask.reduce(job, merge, per_row, finish, self._bar)
        self._note_dask_lengths()
        return result

    def labelled(self, rows: NDArray[Any]) -> Any:
        """`rows`, whose columns are the source's, as a frame like X if X was one."""
        if self._single is None or not isinstance(table := self._single.X, FrameTable):
            return rows
        return table.like(self._chunks, rows)

    def _open_chunk(self, chunk: Any) -> _Chunk:
        if not _is_dict(chunk):
            if _starts_with_matrix(chunk):
                raise ValueError("a chunk with a response is a dict, {'X': X, 'y': y}, not a tuple or list")
            return self._open(chunk, None, None)
        return self._open(*self._parts_of(chunk))

    def _parts_of(self, chunk: Mapping[str, Any]) -> tuple[Any, Any, Any]:
        if "X" not in chunk or not set(chunk) <= {"X", "y", "sample_weight"}:
            raise ValueError(f"a chunk has the keys 'X', 'y' and 'sample_weight', got {list(chunk)}")
        if not self._supervised and chunk.get("sample_weight") is not None:
            raise ValueError("a chunk has sample_weight, which this method does not support")
        return chunk["X"], chunk.get("y") if self._supervised else None, chunk.get("sample_weight")

    def _open(self, X: Any, y: Any, sample_weight: Any) -> _Chunk:
        name = self._name
        table = self._open_rows(X, name)
        if self._integers and type(table) is Table and IntegerTable.holds(table.values):
            table = IntegerTable(table.values, name)
        if len(table.shape) != 2:
            raise ValueError(
                f"{name} must be two-dimensional (rows × columns), got shape {table.shape}. "
                f"Reshape your data: {name}.reshape(-1, 1) is one column, "
                f"and {name}.reshape(1, -1) is one row."
            )
        n_rows, size = table.shape
        if size == 0:
            raise ValueError(
                f"{name} has 0 feature(s) (shape={table.shape}) while a minimum of 1 is required."
            )
        if self.columns is not None:
            if self.columns.names is not None:
                table = table.ordered(self.columns.names)
            if size != self.columns.size:
                hint = "; the array may be transposed" if n_rows == self.columns.size else ""
                if self._estimator:
                    expected = f"{self._estimator} is expecting {self.columns.size} features as input"
                    raise ValueError(f"{name} has {size} features, but {expected}{hint}")
                raise ValueError(f"{name} has {size} columns, but {self.columns.size} were expected{hint}")
        if self.columns is None or self.columns.names is None:
            self.columns = Columns(size, table.names)
        return _Chunk(
            table,
            _open_vector(y, "y", n_rows, self._open_response),
            _open_vector(sample_weight, "sample_weight", n_rows),
        )

    def _next_pass(self) -> Iterable[_Chunk]:
        if self._single is not None:
            return [self._single]
        if self._dask is not None:
            return itertools.starmap(self._open, self._dask)
        if self._started is not None:
            started, self._started = self._started, None
            return started
        self.require_another_pass()
        return map(self._open_chunk, self._chunks)

    def __iter__(self) -> Iterator[Batch]:
        return self._batches() if self._whole is None else iter((self._whole,))

    def _batches(self) -> Iterator[Batch]:
        done, bar = self.first_row, self._bar
        if bar is not None:
            bar.begin_pass(self.n_rows)
        for chunk in self._next_pass():
            assert self.columns is not None
            n_rows = chunk.X.shape[0]
            widths = [math.prod(table.shape[1:]) for table in chunk if table and not table.in_place]
            step = _block_rows(max(widths)) if widths else max(n_rows, 1)
            for first in range(0, n_rows, step):
                stop = min(first + step, n_rows)
                y, weight = (
                    None if table is None else table.read(first, stop).reshape(-1) for table in chunk[1:]
                )
                for start, piece in () if weight is None else pieces(weight):
                    if piece.min() < 0:
                        row = done + first + start + int(np.argmax(piece < 0))
                        raise ValueError(f"sample_weight is negative at row {row}")
                if bar is not None:
                    bar.begin_batch(stop - first)
                yield Batch(chunk.X.read(first, stop), y, weight, done + first, self.columns, self._name)
                if bar is not None:
                    bar.end_batch()
            done += n_rows
        done -= self.first_row
        if self.n_rows not in (None, done):
            raise ValueError(
                f"the chunks held {self.n_rows} rows on one pass and {done} on the next; "
                "the factory must start again from the first chunk on each call"
            )
        self.n_rows = done
