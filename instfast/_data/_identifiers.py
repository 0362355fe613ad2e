"""Levels by the million, which are Python objects only if they must be."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._core import FloatArray
from ._columns import Column
from ._key_tables import ABSENT, MISSING, KeyTable, keys_of_table, n_values, table_for, unpacked
from ._keys import Keys, keys_of_list
from ._levels import Clusters, Levels

_PIECE_ROWS = 1 << 20


def _as_floats(codes: NDArray[Any], is_missing: NDArray[np.bool_]) -> FloatArray:
    return np.where(is_missing, np.nan, codes)


class Identifiers(Clusters):
    """Rows get int32 codes, or float64 where some are missing.

    While the levels are all whole numbers, all text or all tuples of those, `codes` is a `KeyTable`, which
    reads as a dict does. Anything else turns it into a dict. `packed` is what `save` made of such a table.
    """

    codes: Any

    def __init__(
        self,
        label: str,
        codes: Mapping[Any, int] | None = None,
        declared: Sequence[Any] = (),
        *,
        closed: bool = False,
        unseen: str | None = None,
        packed: Any = None,
    ) -> None:
        super().__init__(label, closed=closed, unseen=unseen)
        if packed is not None:
            self.codes = unpacked(packed)
        elif isinstance(codes, KeyTable):
            self.codes = codes if closed else unpacked(codes.packed())
        elif codes:
            keys = keys_of_list(list(codes)) if list(codes.values()) == list(range(len(codes))) else None
            if keys is None or keys.indices is not None:
                self.codes = dict(codes)
            else:
                self.codes = table_for(keys.values, len(codes))
                self.codes.find(keys, add=True)

    def save(self) -> dict[str, Any]:
        if isinstance(self.codes, KeyTable):
            return {"label": self.label, "packed": self.codes.packed()}
        return super().save()

    def absorb(self, later: Levels) -> Self:
        if not isinstance(later.codes, KeyTable) or self._found(keys_of_table(later.codes)) is None:
            self.lookup(list(later.codes))
        return self

    def _leave_table(self) -> None:
        if isinstance(self.codes, KeyTable):
            self.codes, self._forms, self._by_meaning = self.codes.as_dict(), None, None

    def find(self, level: Any) -> Any:
        if level not in self.codes and not (self._takes(keys_of_list([level]))):
            self._leave_table()
            return super().find(level)
        return level if level in self.codes else None

    def _takes(self, keys: Keys | None) -> bool:
        if keys is None or not isinstance(self.codes, KeyTable):
            return False
        return self.codes.takes(keys.values) or not n_values(keys.values)

    def _found(self, keys: Keys | None) -> NDArray[Any] | None:
        """Each row's code, or None if it takes a dict to tell."""
        if keys is not None and not self.codes and not self.closed:
            self.codes = table_for(keys.values)
        if keys is None or not self._takes(keys):
            return None
        codes: NDArray[Any] = self.codes.find(keys, add=not self.closed)
        if codes.min(initial=0) >= 0:
            return codes
        is_missing = codes == MISSING
        if (is_absent := codes == ABSENT).any():
            codes[is_absent] = self._refuse_unseen(_level_at(keys, int(np.argmax(is_absent))))
        return _as_floats(codes, is_missing) if is_missing.any() else codes

    def lookup(self, levels: Sequence[Any]) -> FloatArray:
        if (codes := self._found(keys_of_list(levels))) is not None:
            return np.append(codes, np.nan)
        self._leave_table()
        return super().lookup(levels)

    def read(self, column: Column, first: int, stop: int) -> NDArray[Any]:
        parts = []
        for start in range(first, stop, _PIECE_ROWS):
            span = start, min(start + _PIECE_ROWS, stop)
            is_dict = self.codes and not isinstance(self.codes, KeyTable)
            if is_dict or (codes := self._found(column.keys(*span))) is None:
                codes = self.encode(*column.factorise(*span))
                codes = codes.astype(np.float64 if codes.dtype.kind == "f" else np.int32, copy=False)
            parts.append(codes)
        return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, np.int32), *parts])


def _level_at(keys: Keys, row: int) -> Any:
    values, place = keys.values, row if keys.indices is None else int(keys.indices[row])
    if isinstance(values, list):
        return tuple(_level_at(own, place) for own in values)
    if isinstance(values, np.ndarray):
        return int(values[place])
    text = values.data[values.offsets[place] : values.offsets[place + 1] - values.gap]
    return text.tobytes().decode(errors="surrogatepass")
