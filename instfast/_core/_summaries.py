"""Summaries of rows, which merge."""

from collections.abc import Callable
from typing import TypeVar

Summary = TypeVar("Summary")
Merge = Callable[[Summary, Summary], Summary]


def joined(merge: Merge[Summary], first: Summary | None, second: Summary | None) -> Summary | None:
    """`merge`, with None as the summary of no rows."""
    if first is None or second is None:
        return second if first is None else first
    return merge(first, second)
