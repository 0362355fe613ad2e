"""Labels that are whole numbers, text or tuples of those, in arrays and not as Python objects."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._native.columns import to_integers


class Texts(NamedTuple):
    """Text t is data[offsets[t] : offsets[t + 1] − gap], in UTF-8."""

    data: NDArray[np.uint8]
    offsets: NDArray[np.int64]
    gap: int = 0


class Keys(NamedTuple):
    """`values` are int64, `Texts`, or a list with the `Keys` of each place of a tuple."""

    values: Any
    indices: NDArray[Any] | None = None  # each row's among the values, or −1; None if they are the rows


def with_gaps(keys: Keys | None, is_present: NDArray[np.bool_]) -> Keys | None:
    """From the keys of the rows that have one."""
    return at_indices(keys, np.where(is_present, np.cumsum(is_present, dtype=np.int32) - 1, -1))


def at_indices(keys: Keys | None, indices: NDArray[Any]) -> Keys | None:
    if keys is None:
        return None
    return Keys(keys.values, indices if keys.indices is None else np.append(keys.indices, -1)[indices])


def keys_of_numbers(values: NDArray[Any]) -> Keys | None:
    """None unless each is whole or NaN."""
    if values.dtype.kind in "iu":
        fits = np.can_cast(values.dtype, np.int64) or values.max(initial=0) < 2**63
        return Keys(np.require(values, np.int64, ["C", "A"])) if fits else None
    if values.dtype.kind != "f" or values.itemsize > 8:
        return None
    if to_integers(np.require(values, np.float64, "A"), whole := np.empty(len(values), np.int64)):
        return Keys(whole)
    is_present = values == values
    return None if is_present.all() else with_gaps(keys_of_numbers(values[is_present]), is_present)


def _texts(levels: Sequence[str]) -> Texts:
    data = np.frombuffer("\0".join([*levels, ""]).encode(errors="surrogatepass"), np.uint8)
    ends = np.flatnonzero(data == 0) + 1
    if len(ends) != len(levels):  # some have a zero of their own
        ends = np.cumsum([len(level.encode(errors="surrogatepass")) + 1 for level in levels])
    return Texts(data, np.concatenate([[0], ends], dtype=np.int64), 1)


def keys_of_list(levels: Sequence[Any]) -> Keys | None:
    """None unless they are all of one such kind, or missing."""
    types = set(map(type, levels))
    if types <= {int}:
        try:
            return Keys(np.array(levels, np.int64))
        except OverflowError:
            return None
    if types <= {str, np.str_}:
        return Keys(_texts(levels))
    if types == {float}:
        return keys_of_numbers(np.array(levels))
    if types == {tuple} and len(set(map(len, levels))) == 1 and levels[0]:
        parts = [keys_of_list(part) for part in zip(*levels, strict=True)]
        return Keys(parts) if all(part and part.indices is None for part in parts) else None
    if types & {float, type(None)} and types <= {int, str, float, type(None)}:
        is_present = np.array([level is not None and level == level for level in levels])
        if not is_present.all():
            return with_gaps(
                keys_of_list([levels[i] for i in np.flatnonzero(is_present).tolist()]), is_present
            )
    return None
