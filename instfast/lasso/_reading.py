"""The one pass over the rows: a batch gives a summary, and summaries merge."""

from functools import partial
from typing import Any, NamedTuple

from sklearn.exceptions import DataConversionWarning

from .._core import require_size, warn
from .._data import ROLES, SUPERVISED, Batch, RowSource
from .._moments import MAX_GRAMIAN_COLUMNS, CoMoments, batch_comoments
from ._cells import Partition, Whole

_MAX_BYTES = 1 << 32
_BETTER_TOOL = (
    "For so many columns use sklearn.linear_model.Lasso with precompute=False, celer or glmnet, "
    "which need no p × p matrix."
)


class CellSums(NamedTuple):
    """The co-moments of (X, y) in each cell that has a row of positive weight."""

    n_rows: int  # of any weight
    weighted: bool
    cells: dict[int, CoMoments]

    def merged(self, other: "CellSums") -> "CellSums":
        cells = dict(self.cells)
        for cell, sums in other.cells.items():
            _add(cells, cell, sums)
        return CellSums(self.n_rows + other.n_rows, self.weighted or other.weighted, cells)


def _add(cells: dict[int, CoMoments], cell: int, sums: CoMoments) -> None:
    cells[cell] = cells[cell].merged(sums) if cell in cells else sums


def summarise_batch(batch: Batch, n_threads: int, partition: Partition) -> CellSums:
    if batch.y is None:
        raise ValueError("a chunk has no response: yield {'X': X, 'y': y}")
    cells: dict[int, CoMoments] = {}
    try:
        for cell, piece in partition.pieces(batch):
            if (sums := batch_comoments(piece, n_threads)) is not None:
                _add(cells, cell, sums)
    except ValueError as error:
        try:
            batch.require_finite()  # only the whole batch can name the row
        except ValueError as located:
            raise located from None
        raise error
    return CellSums(len(batch.X), batch.weight is not None, cells)


def read(source: RowSource, partition: Partition, n_threads: int, progress: bool) -> CellSums:
    """Every fit reads its rows here, and nowhere else."""
    if not isinstance(partition, Whole):
        source.number_rows()
    with source.showing(progress):
        total = source.summarise(partial(summarise_batch, partition=partition), CellSums.merged, n_threads)
    return total or CellSums(0, False, {})


def open_rows(X: Any, y: Any, sample_weight: Any, groups: Any = None, **options: Any) -> RowSource:
    roles = SUPERVISED if groups is None else ROLES
    source = RowSource(X, y, sample_weight, groups, roles=roles, integers=True, **options)
    if source.is_table and not source.has_response and not isinstance(X, dict):
        raise ValueError(f"{options['estimator']} requires y to be passed, but the target y is None")
    if source.columns is not None:
        p = source.columns.size
        require_size(p, MAX_GRAMIAN_COLUMNS, "The lasso's Gramian", p * p, _BETTER_TOOL)
    if len(getattr(y, "shape", ())) == 2:
        warn("A column-vector y was passed when a 1d array was expected.", DataConversionWarning)
    return source


def require_cells_fit(n_cells: int, source: RowSource) -> None:
    p = source.columns.size if source.columns else 0
    if (size := 8 * n_cells * (p + 1) ** 2) > _MAX_BYTES:
        raise ValueError(
            f"these folds need {n_cells} Gramians of {p} columns, {size / 1e9:,.1f} GB; the limit is "
            f"{_MAX_BYTES / 1e9:.1f} GB. Use fewer folds, or sklearn.linear_model.LassoCV with "
            "precompute=False."
        )


def no_rows(source: RowSource) -> ValueError:
    return ValueError(f"X has 0 sample(s) while a minimum of 1 is required{source.why_empty or '.'}")


def require_rows(summary: CellSums, source: RowSource) -> None:
    if not summary.n_rows:
        raise no_rows(source)
    if not summary.cells:
        raise ValueError("every sample_weight is zero; at least one weight must be positive")
