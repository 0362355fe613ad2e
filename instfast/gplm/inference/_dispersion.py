"""Whether counts vary more than Poisson's law allows, or shares more than the binomial law."""

import operator
from functools import partial

import numpy as np

from ..._core import FloatArray
from .._rows import ModelRows
from ..families._links import CHANCES
from ..families._shares import Binomial
from ..solve._newton import Estimate
from ..solve._passes import GramianPasses
from ..terms._design import Design

_TOLERATED = 1.3  # a 95% interval then still covers 91%
_SIGNIFICANT = 4.0
_BLOCK_ROWS = 1 << 16


def _sums(design: Design, raw: FloatArray, rows: ModelRows, n_threads: int) -> FloatArray:
    """Pearson's s²/c has variance 2 + 1/c, so its mean is weighted by the inverse of that.

    The first row takes a weight as an exposure, and the second as a number of equal rows. Each holds the
    weighted sum, the sum of those weights, and the number of rows that rule this reading out.
    """
    sums = np.zeros((2, 3))
    for block in rows.blocks(_BLOCK_ROWS):
        (score,), (curvature,), _ = design.evaluate(block, raw, rows.family.loss, n_threads)
        assert block.y is not None
        copies = 1.0 if block.weight is None else np.where(block.weight > 0, block.weight, 1.0)
        for row, spread in enumerate([1 + 2 * curvature, 1 + 2 * curvature / copies]):
            sums[row, :2] += np.sum(score**2 / spread / copies**row), np.sum(curvature / spread)
        sums[1, 2] += np.count_nonzero((block.y != np.round(block.y)) & (curvature > 0))
    return sums


def _sums_of_shares(design: Design, raw: FloatArray, rows: ModelRows, n_threads: int) -> FloatArray:
    """The same for one reading, in successes. A single trial says nothing about the variance."""
    sums, chance = np.zeros((1, 3)), CHANCES[rows.family.link.name]
    for block in (block for batch in rows for block in batch.parts() if block.weight is not None):
        assert block.y is not None
        assert block.weight is not None
        eta, trials = design.multiply(block, raw[None], n_threads)[:, 0], block.weight * (block.weight > 1)
        mean = chance.link.mean(eta)
        variance = trials * mean * chance.complement(eta)
        sums[0, :2] += np.array([(trials * (block.y - mean)) ** 2, variance]) @ (1 / (1 + 2 * variance))
    return sums


def overdispersion(
    passes: GramianPasses, estimate: Estimate, pooled: float, n: int, dof: float
) -> float | None:
    """The ratio of the variance to the mean, if it is surely and well above one. `pooled` is Σ s² / Σ c."""
    are_shares = isinstance(estimate.family, Binomial)
    if are_shares and not passes.rows.noted.responses.is_fractional:  # the weights count equal rows
        return None
    if not max(estimate.pearson, n * pooled) > _TOLERATED * dof:
        return None
    basis = passes.basis
    sums = passes.rows.reduce(
        partial(_sums_of_shares if are_shares else _sums, basis.design, basis.to_raw @ estimate.beta),
        operator.add,
        passes.n_threads,
    )
    total, information = sums[sums[:, 2] == 0, :2].T
    with np.errstate(all="ignore"):
        ratios = total / information * n / dof
        sure = (ratios > _TOLERATED) & (ratios > 1 + _SIGNIFICANT * np.sqrt(n / dof / information))
    return float(ratios[0]) if sure.all() else None
