"""Levels that predict their responses exactly. Their effects are infinite, so their rows are left out."""

import numpy as np

from ..._core import FloatArray
from ..._native import places as native
from .._rows import ModelRows
from ._level_sums import BLOCK_ROWS
from ._stack import grown


def _fixed_columns(rows: ModelRows) -> list[int]:
    return [term.column for term in rows.structure.absorbed if not term.is_random]


def _count(rows: ModelRows, _: int) -> list[list[FloatArray]]:
    """For each factor and level, its rows of positive weight with y > 0, and those with y < 1.

    Where the level is exact, one of the two is all its rows, and the other is zero.
    """
    columns = _fixed_columns(rows)
    counts = [[np.zeros((0, 1))] * 2 for _ in columns]
    for block in rows.blocks(BLOCK_ROWS):
        assert block.y is not None
        kept = True if block.weight is None else block.weight > 0
        sides = [(~outside & kept).astype(np.float64) for outside in (block.y <= 0, block.y >= 1)]
        for column, own in zip(columns, counts, strict=True):
            own[:] = (grown(table, len(rows.source.levels[column].codes)) for table in own)
            for table, side in zip(own, sides, strict=True):
                native.add_by_place(block.codes(column), side, table[:, 0])
    sizes = (len(rows.source.levels[column].codes) for column in columns)
    return [[grown(table, size)[:size, 0] for table in own] for own, size in zip(counts, sizes, strict=True)]


def _added(first: list[list[FloatArray]], later: list[list[FloatArray]]) -> list[list[FloatArray]]:
    return [[a + b for a, b in zip(*pair, strict=True)] for pair in zip(first, later, strict=True)]


def drop_exact_levels(rows: ModelRows) -> None:
    """Note in `rows.exact` the sign of each infinite effect, times a rank that falls with each round.

    With classes, leaving out some rows can leave another factor's level with only one.
    """
    kind, columns, rank = rows.family.separates, _fixed_columns(rows), 1.0
    while kind is not None and columns:
        found, is_new = rows.reduce(_count, _added, 1), False
        if (labels := rows.source.labels) is not None and len(labels.codes) > 2:
            raise ValueError(
                f"absorbed effects need two classes, but y has {len(labels.codes)}; use Factor terms"
            )
        if found is None:
            break
        for column, (above, below) in zip(columns, found, strict=True):
            signs = ((below == 0) & (kind == "classes") & (above > 0)).astype(np.int8) - (
                (above == 0) & (below > 0)
            )
            if signs.any():  # one factor at a time, so that no row is counted twice
                rows.n_exact += int((above + below)[signs != 0].sum())
                rows.exact, is_new = {**rows.exact, column: rows.exact.get(column, 0) + rank * signs}, True
                rank = max(rank / 4, 1e-300)
                break
        if not is_new or len(columns) == 1:
            break
