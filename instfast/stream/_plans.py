"""Plans for the native pass: which products of columns to form, and which to dot with which.

The pass sees z̃ = (1, x − shift). Every plan asks for a staircase: each *held* column is dotted with
the first few *streamed* columns. Four held columns share each read of a streamed one.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from .._native.products import N_HELD, STEP_DOTS, STEP_MULTIPLY, STEP_WEIGHTED_DOTS, Plan

# Long enough to hide the lane sums at the end of a tile, and short enough that four held columns stay in L1.
_BLOCK_ROWS = 192
# With almost no arithmetic, short blocks keep the processor's own prefetcher running.
_STREAMING_BLOCK_ROWS = 48
# Streamed columns that stay in L2 while every group of held columns passes over them.
_SPAN = 126

ONES = 0  # the constant column

Step = tuple[int, ...]


class Stair(NamedTuple):
    """Dot column `held`, times column `factor`, with `length` streamed columns."""

    held: int
    length: int
    factor: int = ONES


def n_pairs(size: int) -> int:
    return size * (size + 1) // 2


def _multiply(factor: int, first: int, count: int, target: int) -> Step:
    return (STEP_MULTIPLY, first, count, target, *[factor] * (2 * N_HELD))


def _staircase(
    stairs: Sequence[Stair],
    *,
    n_packed: int,
    n_projected: int = 0,
    products: Sequence[Step] = (),
    first_streamed: int = 0,
    block_rows: int = _BLOCK_ROWS,
) -> Plan:
    """The plan that forms `products` and returns the dots of each stair, one stair after another."""
    n_columns = n_packed + n_projected + sum(step[2] for step in products)
    order = sorted(range(len(stairs)), key=lambda index: -stairs[index].length)
    spans: list[list[Step]] = [[] for _ in range(0, stairs[order[0]].length, _SPAN)]
    outputs = [(0, 0)] * len(stairs)
    n_sums = 0
    for start in range(0, len(order), N_HELD):
        indices = order[start : start + N_HELD]
        for lane, index in enumerate(indices):
            outputs[index] = (n_sums + lane, stairs[index].length)
        group = [stairs[index] for index in indices + indices[-1:] * (N_HELD - len(indices))]
        held, (longest, *_), factors = zip(*group, strict=True)
        kind = STEP_DOTS if set(factors) == {ONES} else STEP_WEIGHTED_DOTS
        for steps, first in zip(spans, range(0, longest, _SPAN), strict=False):
            count = min(_SPAN, longest - first)
            steps.append((kind, first_streamed + first, count, n_sums + N_HELD * first, *held, *factors))
        n_sums += N_HELD * longest
    steps = [*products, *(step for part in spans for step in part)]
    return Plan(steps, outputs, n_packed, n_projected, n_columns, n_sums, block_rows)


def _triangle(size: int, factor: int, first: int = 0) -> list[Stair]:
    return [Stair(first + column, column + 1, factor) for column in range(size)]


@lru_cache(maxsize=32)
def gram_plan(d: int, weighted: bool) -> Plan:
    """The triangle of Σ w z̃ z̃ᵀ. The weights are one more input column, after the d others."""
    return _staircase(_triangle(d + 1, d + 1 if weighted else ONES), n_packed=d + 1 + weighted)


@lru_cache(maxsize=8)
def tensor_plan(d: int, n_projected: int = 0) -> Plan:
    """The distinct entries of Σ z̃⊗⁴, or of Σ (P z̃)⊗⁴ for a projection P with n_projected rows.

    Entry i ≤ j ≤ k ≤ l is the dot of pair (i, j) with pair (k, l). With pairs ordered by their larger
    index, those that go with (k, l) are the first C(k + 2, 2).
    """
    base, size = (d + 1, n_projected) if n_projected else (0, d + 1)
    pairs = base + size
    products = [_multiply(base + j, base, j + 1, pairs + n_pairs(j)) for j in range(size)]
    stairs = [Stair(pairs + n_pairs(m) + k, n_pairs(k + 1)) for m in range(size) for k in range(m + 1)]
    return _staircase(
        stairs, n_packed=d + 1, n_projected=n_projected, products=products, first_streamed=pairs
    )


@lru_cache(maxsize=32)
def directional_plan(d: int, k: int) -> Plan:
    """The triangles of Σ w z̃ z̃ᵀ for w = 1, then each of k projections u, then each u²."""
    u = d + 1
    products = [_multiply(u + i, u + i, 1, u + k + i) for i in range(k)]
    stairs = [stair for factor in (ONES, *range(u, u + 2 * k)) for stair in _triangle(d + 1, factor)]
    return _staircase(stairs, n_packed=d + 1, n_projected=k, products=products)


@lru_cache(maxsize=32)
def cross_plan(d: int, k: int) -> Plan:
    """Σ z̃, then Σ u z̃ for each of k projections u."""
    stairs = [Stair(held, d + 1) for held in (ONES, *range(d + 1, d + 1 + k))]
    return _staircase(stairs, n_packed=d + 1, n_projected=k, block_rows=_STREAMING_BLOCK_ROWS)


@lru_cache(maxsize=32)
def bilinear_plan(d: int, k: int, with_constant: bool) -> Plan:
    """The triangles of Σ u v z̃ z̃ᵀ, or of Σ u v z zᵀ, for k projections u and then k projections v."""
    u, first = d + 1, 0 if with_constant else 1
    products = [_multiply(u + i, u + k + i, 1, u + 2 * k + i) for i in range(k)]
    stairs = [stair for i in range(k) for stair in _triangle(d + 1 - first, u + 2 * k + i, first)]
    return _staircase(stairs, n_packed=d + 1, n_projected=2 * k, products=products, first_streamed=first)


@lru_cache(maxsize=32)
def power_plan(d: int, k: int) -> Plan:
    """Σ u² for each of k projections u, then Σ u⁴ for each."""
    u = d + 1
    products = [_multiply(u + i, u + i, 1, u + k + i) for i in range(k)]
    squares = range(u + k, u + 2 * k)
    stairs = [Stair(square, 1) for square in squares] + [Stair(square, 1, square) for square in squares]
    return _staircase(stairs, n_packed=d + 1, n_projected=k, products=products)
