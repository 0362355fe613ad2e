"""Hash tables that give keys the codes 0, 1, … and read as mappings from level to code."""

from collections.abc import ItemsView, Iterator, Mapping, ValuesView
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._native.columns import fill_slots, find_integers, find_texts, hash_texts
from ._columns import taken
from ._keys import Keys, Texts, keys_of_list

MISSING, ABSENT = -1, -2  # the codes of a row with no key, and of a key that is not in the table
Codes = NDArray[np.int32]
_FIRST_ROOM, _MOST_ROOM = 1 << 10, 2**31 - 1
_SPARSE_ROOM = 1 << 14  # up to which there are more slots, to spare collisions, since all fit in the cache


def _resized(values: NDArray[Any], size: int) -> NDArray[Any]:
    longer = np.zeros(size, values.dtype)
    longer[: len(values)] = values
    return longer


class KeyTable(Mapping[Any, int]):
    def takes(self, values: Any) -> bool:
        """Whether they are of its kind."""
        raise NotImplementedError

    def _find(self, values: Any, add: bool) -> Codes:
        raise NotImplementedError

    def listed(self) -> list[Any]:
        """The levels, in the order of their codes."""
        raise NotImplementedError

    def packed(self) -> Any:
        """The same in plain arrays, which `unpacked` reads."""
        raise NotImplementedError

    def find(self, keys: Keys, *, add: bool) -> Codes:
        """Each row's code."""
        codes = self._find(keys.values, add) if n_values(keys.values) else np.empty(0, np.int32)
        return codes if keys.indices is None else taken(np.append(codes, np.int32(MISSING)), keys.indices)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.listed())

    def __getitem__(self, level: Any) -> int:
        keys = keys_of_list([level.item() if isinstance(level, np.generic) else level])
        if keys is None or not self.takes(keys.values) or (code := self.find(keys, add=False)[0]) < 0:
            raise KeyError(level)
        return int(code)

    def as_dict(self) -> dict[Any, int]:
        return dict(zip(self.listed(), range(len(self)), strict=True))

    def items(self) -> ItemsView[Any, int]:
        return self.as_dict().items()

    def values(self) -> ValuesView[int]:
        return self.as_dict().values()

    def __reduce__(self) -> tuple[Any, ...]:
        return unpacked, (self.packed(),)


class _Hashed(KeyTable):
    def __init__(self, room: int) -> None:
        self._count, self._tags = 0, np.zeros(0, np.uint64)
        self._make_room(max(room, _FIRST_ROOM))

    def __len__(self) -> int:
        return self._count

    def _make_room(self, room: int) -> None:
        if self._count == _MOST_ROOM:
            raise ValueError(f"a column has more than {_MOST_ROOM:,} levels; is it continuous?")
        room = min(1 << (room - 1).bit_length(), _MOST_ROOM)
        self._tags = _resized(self._tags, room)
        self._slots = np.empty(1 << (room - 1).bit_length() + (3 if room <= _SPARSE_ROOM else 1), np.int32)
        fill_slots(self._tags, self._count, self._slots)


class IntegerTable(_Hashed):
    def takes(self, values: Any) -> bool:
        return isinstance(values, np.ndarray)

    def _find(self, values: Any, add: bool) -> Codes:
        keys, codes, done = values.view(np.uint64), np.empty(len(values), np.int32), 0
        while True:
            n_more, self._count = find_integers(
                keys[done:], codes[done:], self._slots, self._tags, self._count, add
            )
            if (done := done + n_more) == len(keys):
                return codes
            self._make_room(2 * self._count)

    def packed(self) -> NDArray[np.int64]:
        return self._tags[: self._count].view(np.int64)

    def listed(self) -> list[Any]:
        return self.packed().tolist()  # type: ignore[no-any-return]


class TextTable(_Hashed):
    def __init__(self, room: int) -> None:
        self._stored, self._starts = np.zeros(16 * _FIRST_ROOM, np.uint8), np.zeros(1, np.int64)
        super().__init__(room)

    def _make_room(self, room: int) -> None:
        super()._make_room(room)
        self._starts = _resized(self._starts, len(self._tags) + 1)

    def takes(self, values: Any) -> bool:
        return isinstance(values, Texts)

    def _find(self, values: Any, add: bool) -> Codes:
        data, offsets, gap = values
        keys, codes, done = np.empty(len(offsets) - 1, np.uint64), np.empty(len(offsets) - 1, np.int32), 0
        hash_texts(data, offsets, gap, keys)
        while True:
            table = self._slots, self._tags, self._count, add
            n_more, self._count = find_texts(
                keys[done:], codes[done:], *table, data, offsets[done:], gap, self._stored, self._starts
            )
            if (done := done + n_more) == len(keys):
                return codes
            if self._count == len(self._tags):
                self._make_room(2 * self._count)
            else:
                self._stored = _resized(self._stored, 2 * len(self._stored))

    def packed(self) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
        return self._stored[: self._starts[self._count]], self._starts[: self._count + 1]

    def joined(self) -> str:
        """The levels, each before a zero."""
        return self.packed()[0].tobytes().decode(errors="surrogatepass")

    def listed(self) -> list[Any]:
        if len(texts := self.joined().split("\0")[:-1]) == self._count:
            return texts
        data, starts = self.packed()
        return [data[a : b - 1].tobytes().decode(errors="surrogatepass") for a, b in pairwise(starts)]


class TupleTable(KeyTable):
    """Each place has a table, and each link codes the pairs of a code so far and that of the next place."""

    def __init__(self, places: list[KeyTable], links: list[KeyTable]) -> None:
        self._places, self._links = places, links

    def __len__(self) -> int:
        return len((self._links or self._places)[-1])

    def takes(self, values: Any) -> bool:
        if not isinstance(values, list) or len(values) != len(self._places):
            return False
        pairs = zip(self._places, values, strict=True)
        return all(table.takes(keys.values) or not n_values(keys.values) for table, keys in pairs)

    def _find(self, values: Any, add: bool) -> Codes:
        codes, *others = (table.find(keys, add=add) for table, keys in zip(self._places, values, strict=True))
        for link, own in zip(self._links, others, strict=True):
            pairs = codes.astype(np.int64) << 32 | own  # negative, and so absent, if either is
            is_present = (codes != MISSING) & (own != MISSING)
            codes = np.full(len(pairs), MISSING, np.int32)
            rows = slice(None) if is_present.all() else is_present
            codes[rows] = link.find(Keys(pairs[rows]), add=add)
        return codes

    def packed(self) -> dict[str, list[Any]]:
        return {"places": [t.packed() for t in self._places], "links": [t.packed() for t in self._links]}

    def listed(self) -> list[Any]:
        places = [np.fromiter(table, object, len(table)) for table in self._places]
        return list(zip(*(own[at] for own, at in zip(places, self.indices(), strict=True)), strict=True))

    def indices(self) -> list[NDArray[np.int64]]:
        """For each place, each tuple's code there."""
        codes, found = np.arange(len(self)), []
        for link in reversed(self._links):
            pairs = link.packed()[codes]
            codes = pairs >> 32
            found.append(pairs & 0xFFFFFFFF)
        return [codes, *reversed(found)]

    def own_keys(self) -> Keys:
        pairs = zip(self._places, self.indices(), strict=True)
        return Keys([Keys(keys_of_table(table).values, at) for table, at in pairs])


def n_values(values: Any) -> int:
    if isinstance(values, list):
        return n_values(values[0].values) if values[0].indices is None else len(values[0].indices)
    return len(values.offsets) - 1 if isinstance(values, Texts) else len(values)


def keys_of_table(table: KeyTable) -> Keys:
    if isinstance(table, TupleTable):
        return table.own_keys()
    return Keys(Texts(*table.packed(), 1) if isinstance(table, TextTable) else table.packed())


def table_for(values: Any, room: int = 0) -> KeyTable:
    """An empty one."""
    if isinstance(values, list):
        return TupleTable([table_for(keys.values) for keys in values], [IntegerTable(0) for _ in values[1:]])
    return TextTable(room) if isinstance(values, Texts) else IntegerTable(room)


def unpacked(packed: Any) -> KeyTable:
    if isinstance(packed, dict):
        return TupleTable([*map(unpacked, packed["places"])], [*map(unpacked, packed["links"])])
    if isinstance(packed, tuple):
        values: Any = Texts(packed[0], np.require(packed[1], np.int64, ["C", "A"]), 1)
    else:
        values = np.require(packed, np.int64, ["C", "A"])
    (table := table_for(values, n_values(values))).find(Keys(values), add=True)
    return table
