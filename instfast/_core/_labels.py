"""Matching columns by name."""

import sys
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

Names = tuple[Hashable, ...]


def plain_labels(labels: Iterable[Hashable]) -> Names:
    return tuple(label.item() if isinstance(label, np.generic) else label for label in labels)


def is_labelled_vector(kind: type[Any]) -> bool:
    """Whether `kind` is pandas' Series, the one vector whose entries have names."""
    return issubclass(kind, getattr(sys.modules.get("pandas"), "Series", ()))


def column_order(present: Names, wanted: Names, name: str) -> list[int]:
    """Where each of the `wanted` labels stands among those `present`."""
    if present == wanted:
        return list(range(len(wanted)))
    expected, found = Counter(wanted), Counter(present)
    if expected != found:
        raise ValueError(
            f"the columns of {name} differ from those seen before: "
            f"missing {list(expected - found)}, unexpected {list(found - expected)}"
        )
    if len(found) < len(present):
        raise ValueError(f"the columns of {name} cannot be matched by name, since a name is repeated")
    places = {label: index for index, label in enumerate(present)}
    return [places[label] for label in wanted]
