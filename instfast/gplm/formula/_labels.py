"""What expressions do with categorical values, which they hold as levels and each row's index among them."""

import datetime
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._core import FloatArray, times_in_days
from ..._data import Factorised, factorise_array


def on_shared_levels(first: Factorised, second: Factorised) -> tuple[list[Any], Any, Any]:
    """The levels of both, and the indices of each among those."""
    places = {level: place for place, level in enumerate(dict.fromkeys([*first[0], *second[0]]))}
    one, other = (np.array([*map(places.get, levels), -1])[indices] for levels, indices in (first, second))
    return list(places), one, other


def combined(parts: Sequence[Factorised]) -> Factorised:
    """The combinations that occur, as tuples."""
    tuples: list[Any] = [(level,) for level in parts[0][0]]
    indices = parts[0][1].astype(np.int64)
    for levels, own in parts[1:]:
        size = max(len(levels), 1)
        pairs, indices = factorise_array(np.where((indices < 0) | (own < 0), -1, indices * size + own))
        indices = indices.astype(np.int64) - (pairs[:1] == [-1])  # they are sorted
        tuples = [(*tuples[pair // size], levels[pair % size]) for pair in pairs if pair >= 0]
    return tuples, indices


def is_among(labels: Factorised, values: Sequence[Any], what: str) -> FloatArray:
    """0 or 1. Text never equals a number, so to compare the two is a mistake."""
    levels, indices = labels
    kinds = {isinstance(value, str) for value in values}
    if levels and kinds.isdisjoint(isinstance(level, str) for level in levels):
        remedy = "put the value in quotes" if isinstance(levels[0], str) else "write the value without quotes"
        raise ValueError(
            f"{what} holds values such as {levels[0]!r}, which never equal {values[0]!r}; {remedy}"
        )
    wanted = set(values)
    found: FloatArray = np.array([*(level in wanted for level in levels), np.nan], np.float64)[indices]
    return found


def date_in_days(text: str) -> float | None:
    """None unless it is a date in ISO's form. Without a zone it is in UTC."""
    try:
        moment = datetime.datetime.fromisoformat(text)
    except ValueError:
        return None
    return float(times_in_days([moment])[0]) if text[4:5] == "-" else None


def interval_labels(breaks: Sequence[float], *, right: bool, closed: bool) -> tuple[str, ...]:
    """As R's cut() has them. `closed` includes the outer end that would be open."""
    ends = [str(end).replace("inf", "Inf") for end in breaks]
    last = len(ends) - 2
    return tuple(
        f"{'[' if not right or (closed and place == 0) else '('}{ends[place]},"
        f"{ends[place + 1]}{']' if right or (closed and place == last) else ')'}"
        for place in range(last + 1)
    )


def intervals(values: FloatArray, breaks: Sequence[float], *, right: bool, closed: bool) -> Any:
    """Each value's interval, or −1."""
    last = len(breaks) - 2
    indices = np.searchsorted(breaks, values, "left" if right else "right") - 1
    if closed:
        indices[values == breaks[0 if right else -1]] = 0 if right else last
    return np.where(indices > last, -1, indices)
