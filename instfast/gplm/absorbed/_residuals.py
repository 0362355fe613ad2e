"""The sandwich and the sums over bins, for the columns as the effects leave them."""

import operator
from functools import partial

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import coo_array

from ..._core import FloatArray
from ..._data import Batch
from .._bins import by_column
from .._rows import ModelRows
from ..families._loss import GIVEN, Loss
from ..inference._residuals import RowSums
from ..solve._newton import Estimate
from ..terms._design import Design
from ._design import AbsorbingDesign
from ._level_sums import BLOCK_ROWS
from ._passes import AbsorbingPasses
from ._sums import absorbed_sums

_BIN_ROWS = 1 << 20


def _of_levels(design: AbsorbingDesign, block: Batch, curvature: FloatArray, column: int) -> FloatArray:
    """For each bin of a column, Σ curvature · Γᵀd."""
    assert design.explained is not None
    (places, slopes), edges = design.stack.places(block), design.bins[column]
    bins = np.broadcast_to(np.searchsorted(edges[1:], block.X[:, column], "right"), places.shape)
    values = np.broadcast_to(curvature, places.shape) if slopes is None else curvature * slopes
    table = coo_array((values.ravel(), (bins.ravel(), places.ravel())), (len(edges), design.stack.size))
    is_dense = len(edges) * design.stack.size < 8 * places.size
    result: FloatArray = (table.toarray() if is_dense else table) @ design.explained
    return result


def _bins(
    design: AbsorbingDesign, raw: FloatArray, loss: Loss, rows: ModelRows, n_threads: int
) -> FloatArray:
    """For each bin: Σ curvature · x, Σ score, Σ score² and Σ curvature."""
    totals = np.zeros((sum(map(len, design.bins.values())), design.size + 3))
    for block in rows.blocks(_BIN_ROWS):
        (score,), (curvature,), _ = design.evaluate(block, raw, loss, n_threads)
        given = block._replace(y=score, weight=curvature)
        (plain,) = design.plain.sums(given, 0 * raw, GIVEN, n_threads, with_gramian=False).bins
        totals += np.column_stack([plain, plain[:, 0]])
        for column, own in by_column(totals, design.bins).items():
            own[:, :-3] -= _of_levels(design, block, curvature, column)
    return totals


def _outer(
    design: AbsorbingDesign, raw: FloatArray, loss: Loss, rows: ModelRows, n_threads: int
) -> FloatArray:
    """Σ s² x xᵀ, and Σ s² in a last corner."""
    gramian, squares = np.zeros((design.size, design.size)), 0.0
    for block in rows.blocks(BLOCK_ROWS):
        score = design.evaluate(block, raw, loss, n_threads)[0]
        design.add_outer(block, score, gramian)
        squares += score[0] @ score[0]
    result: FloatArray = block_diag(gramian, np.full((1, 1), squares))
    return result


def sums_of_rows(
    passes: AbsorbingPasses, estimate: Estimate, white: FloatArray, edges: dict[int, FloatArray]
) -> RowSums:
    design, loss, raw = passes.basis.design, estimate.family.loss, passes.basis.to_raw @ estimate.beta
    assert isinstance(design, AbsorbingDesign)
    assert design.explained is not None
    if design.is_narrow:
        total = passes.rows.reduce(partial(_outer, design, raw, loss), operator.add, passes.n_threads)
        gramian, squares = white @ total[:-1, :-1] @ white.T, total[-1, -1]
    else:
        sums = absorbed_sums(
            passes.rows, passes.pattern, design, raw, loss, "squared scores", passes.n_threads
        )
        # Σ s² (x − Γᵀd)(x − Γᵀd)ᵀ = G − CᵀΓ − ΓᵀC + ΓᵀAΓ
        mixed = design.explained.T @ (
            sums.cross[:, :-1] - passes.pattern.times(sums.moments, design.explained) / 2
        )
        gramian, squares = white @ (sums.gramian[:, :-1] - mixed - mixed.T) @ white.T, sums.gramian[0, 0]
    if not edges:
        return RowSums(gramian, squares, {})
    plain = Design(design.structure, design.layout, design.shift, edges)
    binned = AbsorbingDesign(plain, design.stack, design.effects, design.explained)
    totals = passes.rows.reduce(partial(_bins, binned, raw, loss), operator.add, passes.n_threads)
    masses = {column: own[None, :, -1] for column, own in by_column(totals, edges).items()}
    return RowSums(gramian, squares, by_column(totals[None, :, :-1], edges), masses)
