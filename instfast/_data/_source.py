"""The protocol that every kind of input meets, and the inputs that the caller holds or deals out."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from typing import Any, NamedTuple, cast

from .._core import public
from ._frames import Frame
from ._libraries import open_frame
from ._names import Names
from ._ways import are_names, count_rows, may_be_names, split_names, split_values

ROLES = ("y", "sample_weight", "groups", "times", "second_groups")
_KEYS = {"X", *ROLES[:-1]}  # of a chunk, whose "groups" hold both ways


def passes_differ(how: str) -> ValueError:
    return ValueError(f"the rows changed between passes: {how}. Each pass must give the same rows.")


class Chunk(NamedTuple):
    """Consecutive rows as the user gave them. A string names a column of X."""

    X: Any
    y: Any = None
    sample_weight: Any = None
    groups: Any = None
    times: Any = None
    second_groups: Any = None


class Source:
    """Where rows come from. It knows nothing of what is done with them."""

    rereadable = True
    is_held = False  # by the caller, so that views of it stay valid
    is_table = True  # and not chunks of the user's own making, which may be endless
    may_change = False  # between two passes, as the result of the user's code or query can
    n_rows: int | None = None  # if known without reading
    order_doubt = ""  # why the user may expect the rows in another order

    def head(self) -> Chunk | None:
        """The first chunk, or a stand-in with no rows, which shows the columns. None if there is no chunk."""
        raise NotImplementedError

    def select(self, names: Names) -> None:
        """Only these columns will be asked for."""

    def name_groups(self, names: Chunk) -> None:
        """Its groups turn out to be these columns."""
        raise NotImplementedError

    def chunks(self) -> Iterable[Chunk]:
        """One pass, in order and in this process."""
        raise NotImplementedError

    def sample(self, name: Any) -> Frame | None:
        """A frame with some values of that column, for a message."""
        return None if (head := self.head()) is None else open_frame(head.X)

    def template(self) -> Frame | None:
        """The frame whose library and labels a result for each row takes, if any."""
        return None if not self.is_table or (head := self.head()) is None else open_frame(head.X)


class Held(Source):
    """One array or frame."""

    is_held = True

    def __init__(self, chunk: Chunk) -> None:
        self._chunk = chunk

    def head(self) -> Chunk:
        return self._chunk

    def chunks(self) -> Iterable[Chunk]:
        return (self._chunk,)


@public("instfast.stream")
class Chunks:
    """A source of rows that can be read more than once.

    Parameters
    ----------
    factory : callable
        Takes no arguments and returns a new iterable over the same chunks each time. A chunk is an array
        or data frame ``X``, or a dict with ``"X"`` and any of ``"y"``, ``"sample_weight"``, ``"groups"``
        and ``"times"``.
    """

    def __init__(self, factory: Callable[[], Iterable[Any]]) -> None:
        if not callable(factory):
            raise TypeError(
                f"Chunks needs a function that returns the chunks anew, got {type(factory).__name__}"
            )
        self.factory = factory

    def __iter__(self) -> Iterator[Any]:
        return iter(self.factory())


def is_dict(chunk: Any) -> bool:
    """One of SciPy's sparse formats is a mapping too, and so is xarray's Dataset."""
    return isinstance(chunk, Mapping) and not hasattr(chunk, "shape") and not hasattr(chunk, "dims")


def _starts_with_matrix(values: Any) -> bool:
    return isinstance(values, list | tuple) and bool(values) and len(getattr(values[0], "shape", ())) == 2


def holds_chunks(source: Any) -> bool:
    if isinstance(source, Chunks | Iterator):
        return True
    if hasattr(type(source), "__array__") or hasattr(source, "shape") or isinstance(source, str | bytes):
        return False
    if isinstance(source, Sized) and hasattr(source, "__getitem__"):  # a sequence, of rows or of chunks
        first = next(iter(cast(Any, source)), None)
        return is_dict(first) or _starts_with_matrix([first]) or _starts_with_matrix(first)
    return isinstance(source, Iterable)


def as_chunk(chunk: Any) -> Chunk:
    if isinstance(chunk, str | os.PathLike):
        raise ValueError(f"a chunk is the path {str(chunk)!r}; to read such files, pass Parquet(paths)")
    if not is_dict(chunk):
        if _starts_with_matrix(chunk):
            raise ValueError("a chunk with a response is a dict, {'X': X, 'y': y}, not a tuple or list")
        return Chunk(chunk)
    if "X" not in chunk or not set(chunk) <= _KEYS:
        raise ValueError(
            f"a chunk has the keys 'X', 'y', 'sample_weight', 'groups' and 'times', got {list(chunk)}"
        )
    return Chunk(**chunk)


def with_names(chunk: Chunk, names: Chunk) -> Chunk:
    """The names stand for what it leaves out. Groups of its own stand for both ways."""
    if chunk.groups is not None:
        names = names._replace(second_groups=None)
    return Chunk._make(named if own is None else own for own, named in zip(chunk, names, strict=True))


def in_two_ways(chunk: Chunk, *, is_part: bool = False) -> Chunk:
    """With its groups split. Names that may yet be labels, since the rows are not counted, stay a list.

    A part of the rows may be as short as its list of names by chance, so there the columns decide.
    """
    if (groups := chunk.groups) is None or isinstance(groups, str):
        return chunk
    frame = open_frame(chunk.X) if is_part and may_be_names(groups) else None
    is_named = (frame and all(map(frame.has, groups))) or are_names(groups, count_rows(chunk.X))
    first, second = (split_names if is_named else split_values)(groups)
    return chunk._replace(groups=first, second_groups=second)


class Dealt(Source):
    """An iterable of chunks. Names given in the call stand for those that a chunk leaves out."""

    is_table = False

    def __init__(self, chunks: Iterable[Any], names: Chunk, *, two_way: bool = False) -> None:
        self._chunks, self._names, self._two_way = chunks, names, two_way
        self.rereadable, self.is_held = not isinstance(chunks, Iterator), isinstance(chunks, list | tuple)
        self.may_change = not self.is_held
        self._started: Iterator[Chunk] | None = self._begin()
        self._taken = list(itertools.islice(self._started, 1))
        # A frame with no rows cannot show what its columns of objects hold, so a later one stands for it.
        while len(self._taken) == 1 and (frame := open_frame(self._taken[0].X)) and not frame.n_rows:
            if (later := next(self._started, None)) is None:
                break
            after = open_frame(later.X)
            self._taken = [later] if after and after.names == frame.names else [*self._taken, later]

    def _begin(self) -> Iterator[Chunk]:
        for chunk in map(as_chunk, self._chunks):
            yield with_names(in_two_ways(chunk, is_part=True) if self._two_way else chunk, self._names)

    def name_groups(self, names: Chunk) -> None:
        self._names = with_names(self._names, names)
        self._taken = [with_names(chunk, names) for chunk in self._taken]

    def head(self) -> Chunk | None:
        return self._taken[0] if self._taken else None

    def chunks(self) -> Iterator[Chunk]:
        started, self._started = self._started, None
        while self._taken:
            yield self._taken.pop(0)  # and let go of it
        yield from started or self._begin()
