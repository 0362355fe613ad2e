"""Plans for the native pass: which products of columns to form, and which to dot with which.

The pass sees z̃ = (1, x − shift). Every plan asks for a staircase: each *held* column is dotted with
the first few *streamed* columns. Up to four held columns share each read of a streamed one.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

from .._native.products import N_HELD, Plan
from ._steps import ONES, PART_SUMS, StepTable

# With almost no arithmetic, short blocks keep the processor's own prefetcher running.
_STREAMING_BLOCK_ROWS = 96


def n_pairs(size: int) -> int:
    return size * (size + 1) // 2


def _triangles(table: StepTable, d: int, factors: Sequence[int], *, with_constant: bool = True) -> Plan:
    """The triangle of Σ w z̃ z̃ᵀ, or of Σ w z zᵀ, for each column w of `factors`."""
    columns, spare = range(not with_constant, d + 1), table.new_columns(N_HELD if any(factors) else 0)
    return table.plan([run for w in factors for run in table.triangle(columns, w, spare)])


def _products(table: StepTable, left: Sequence[int], right: Sequence[int]) -> range:
    targets = table.new_columns(len(left))
    for factor, column, target in zip(left, right, targets, strict=True):
        table.multiply(factor, range(column, column + 1), target)
    return targets


@lru_cache(maxsize=32)
def gram_plan(d: int, weighted: bool) -> Plan:
    """The triangle of Σ w z̃ z̃ᵀ. The weights are one more input column, after the d others."""
    return _triangles(StepTable(d + 1 + weighted), d, [d + 1 if weighted else ONES])


@lru_cache(maxsize=8)
def tensor_plan(d: int, n_projected: int = 0) -> Plan:
    """The distinct entries of Σ z̃⊗⁴, or of Σ (P z̃)⊗⁴ for a projection P with n_projected rows.

    Entry i ≤ j ≤ k ≤ m is the dot of pair (i, j) with pair (k, m). With pairs ordered by their larger
    index, those that go with (k, m) are the first C(k + 2, 2).
    """
    base, size = (d + 1, n_projected) if n_projected else (0, d + 1)
    table = StepTable(d + 1, n_projected)
    pairs = table.new_columns(n_pairs(size))
    # A pair is held before it is streamed, so the step that holds it can form it, if the plan is one part.
    form_first = 2 * math.comb(size + 3, 4) > PART_SUMS
    for m in range(size):
        table.multiply(base + m, range(base, base + (m + 1 if form_first else 1)), pairs[n_pairs(m)])
    runs = []
    for k in range(size):
        held, streamed = [pairs[n_pairs(m) + k] for m in range(k, size)], pairs[: n_pairs(k + 1)]
        if form_first or k == 0:
            runs.append(table.dots(held, streamed))
        else:
            runs.append(table.dots(range(base + k, base + size), streamed, base + k, held))
    return table.plan([runs[k][m - k] for m in range(size) for k in range(m + 1)])


@lru_cache(maxsize=8)
def weighted_tensor_plan(d: int) -> Plan:
    """The distinct entries of Σ w z̃⊗⁴. The weights follow the d columns, and go into the held pairs."""
    size, table = d + 1, StepTable(d + 2)
    pairs, weighted = table.new_columns(n_pairs(size)), table.new_columns(n_pairs(size))
    for m in range(size):
        table.multiply(m, range(m + 1), pairs[n_pairs(m)])
    table.multiply(d + 1, pairs, weighted[0])
    runs = [
        table.dots([weighted[n_pairs(m) + k] for m in range(k, size)], pairs[: n_pairs(k + 1)])
        for k in range(size)
    ]
    return table.plan([runs[k][m - k] for m in range(size) for k in range(m + 1)])


@lru_cache(maxsize=32)
def weighted_directional_plan(d: int, k: int) -> Plan:
    """`directional_plan` with each factor times the weights, which follow the d columns."""
    table, u = StepTable(d + 2, k), range(d + 2, d + 2 + k)
    linear = _products(table, [d + 1] * k, u)
    return _triangles(table, d, [d + 1, *linear, *_products(table, linear, u)])


@lru_cache(maxsize=32)
def directional_plan(d: int, k: int) -> Plan:
    """The triangles of Σ w z̃ z̃ᵀ for w = 1, then each of k projections u, then each u²."""
    table, u = StepTable(d + 1, k), range(d + 1, d + 1 + k)
    return _triangles(table, d, [ONES, *u, *_products(table, u, u)])


@lru_cache(maxsize=32)
def cross_plan(d: int, k: int) -> Plan:
    """Σ z̃, then Σ u z̃ for each of k projections u."""
    table = StepTable(d + 1, k)
    return table.plan(table.dots([ONES, *range(d + 1, d + 1 + k)], range(d + 1)), _STREAMING_BLOCK_ROWS)


@lru_cache(maxsize=32)
def weighted_plan(d: int, k: int, with_constant: bool) -> Plan:
    """The triangles of Σ u z̃ z̃ᵀ, or of Σ u z zᵀ, for each of k projections u."""
    return _triangles(StepTable(d + 1, k), d, range(d + 1, d + 1 + k), with_constant=with_constant)


@lru_cache(maxsize=32)
def power_plan(d: int, k: int) -> Plan:
    """Σ u² for each of k projections u, then Σ u⁴ for each."""
    table, u = StepTable(d + 1, k), range(d + 1, d + 1 + k)
    columns = [*u, *_products(table, u, u)]
    return table.plan([run for column in columns for run in table.dots([column], range(column, column + 1))])
