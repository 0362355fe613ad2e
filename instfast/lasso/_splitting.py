"""Asking a splitter for its splits, whatever the rows come from."""

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data import Rows, RowSource
from ._cells import Partition
from ._folds import Split, given_folds
from ._reading import no_rows


def _vectors(rows: Rows, _: int) -> list[tuple[NDArray[Any], ...]]:
    """Each batch's row numbers in the input, responses and groups."""
    return [
        (
            np.asarray(batch.input_rows if batch.input_rows is not None else ()),
            np.array(batch.y),
            np.array(batch.groups),
        )
        for batch in rows
    ]


def _read_vectors(source: RowSource) -> Any:
    source.require_order()
    return source.reduce(_vectors, operator.add, 1)


def reads_groups(groups: Any, missing: str) -> bool:
    """Whether they must come through the source, and cannot go to the splitter as they are."""
    return isinstance(groups, str) or missing == "drop"


def splits_of(cv: Any, source: RowSource, X: Any, y: Any, groups: Any) -> tuple[Partition, list[Split]]:
    """A splitter divides the complete rows. Pairs of row numbers count every row of the input."""
    if (n_rows := source.count_rows()) is None:
        raise ValueError(
            "given splits need the number of rows in advance, which chunks do not tell; "
            "pass an array, a memory map or a frame, or set cv to a number of folds"
        )
    if not n_rows:
        raise no_rows(source)
    if not hasattr(cv, "split"):
        if not source.n_dropped:
            return given_folds(cv, n_rows)
        kept = np.concatenate([part[0] for part in _read_vectors(source)])
        return given_folds(cv, n_rows + source.n_dropped, kept)
    if isinstance(X, Mapping) and "X" in X:
        X, y = X["X"], X.get("y", y)
    has_values = source.is_held and not source.n_dropped
    if not has_values or y is None or isinstance(y, str) or source.clusters:
        assert source.columns is not None
        parts = _read_vectors(source)
        X = X if has_values else np.broadcast_to(np.nan, (n_rows, source.columns.size))
        y = np.concatenate([part[1] for part in parts])
        if (clusters := source.clusters) is not None:  # numbered in sort order, as a splitter would
            ranks = np.argsort(clusters.lookup(clusters.ordered(list(clusters.codes)))[:-1])
            groups = ranks[np.concatenate([part[2] for part in parts])]
    return given_folds(cv.split(X, y, groups), n_rows)
