"""Plans for the native pass: which products of columns to form, and which to dot with which.

The pass sees z̃ = (1, x − shift). Every plan asks for a staircase: each *held* column is dotted with
the first few *streamed* columns. Four held columns share each read of a streamed one.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from .._native.products import (
    N_HELD,
    ROUTE_DOTS,
    ROUTE_OUTER_PRODUCTS,
    STEP_DOTS,
    STEP_MULTIPLY,
    STEP_WEIGHTED_DOTS,
    Plan,
)

# Long enough to hide the end of a tile, and short enough that a slab, or four held columns, stay in L1.
_BLOCK_ROWS = 192
# With almost no arithmetic, short blocks keep the processor's own prefetcher running.
_STREAMING_BLOCK_ROWS = 48
# Columns that stay in L2 while the others pass over them. Whole slabs, at every vector width.
_SPAN = 144
# The side of a triangle from which its tiles repay the transposition into slabs.
_MIN_OUTER_SIDE = 96
_MIN_OUTER_TENSOR_SIDE = 23

ONES = 0  # the constant column

Step = tuple[int, ...]
Run = tuple[int, int]  # the first sum of a stair, and its length


class Stair(NamedTuple):
    """Dot column `held`, times column `factor`, with `length` streamed columns."""

    held: int
    length: int
    factor: int = ONES


def n_pairs(size: int) -> int:
    return size * (size + 1) // 2


def _multiply(factor: int, first: int, count: int, target: int) -> Step:
    return (STEP_MULTIPLY, first, count, target, *[factor] * (2 * N_HELD), 0)


class _Table:
    """The steps of a plan, as they are added."""

    def __init__(self, n_packed: int, n_projected: int = 0, products: Sequence[Step] = ()) -> None:
        self.shape = (n_packed, n_projected, n_packed + n_projected + sum(step[2] for step in products))
        self.steps = list(products)
        self.n_sums = 0

    def add(self, stairs: Sequence[Stair], first_streamed: int = 0, *, totals: bool = False) -> list[Run]:
        """Dot each stair, and say where. With `totals`, the first holds ONES, in a step of its own."""
        order = sorted(range(totals, len(stairs)), key=lambda index: -stairs[index].length)
        groups = [[0]] * totals + [order[start : start + N_HELD] for start in range(0, len(order), N_HELD)]
        runs = [(0, 0)] * len(stairs)
        squares: dict[tuple[int, int], list[Step]] = {}
        for number, indices in enumerate(groups):
            for lane, index in enumerate(indices):
                runs[index] = (self.n_sums + lane, stairs[index].length)
            group = [stairs[index] for index in indices + indices[-1:] * (N_HELD - len(indices))]
            held, lengths, factors = zip(*group, strict=True)
            kind = STEP_WEIGHTED_DOTS if any(factors) else STEP_DOTS
            short = lengths[2] if len(indices) > 2 else 0
            band = max(number - totals, 0) * N_HELD // _SPAN
            for first in range(0, lengths[0], _SPAN):
                place = (first_streamed + first, min(_SPAN, lengths[0] - first), self.n_sums + N_HELD * first)
                step = (kind, *place, *held, *factors, min(_SPAN, max(short - first, 0)))
                squares.setdefault((band, first), []).append(step)
            self.n_sums += N_HELD * lengths[0]
        self.steps += [step for square in squares.values() for step in square]
        return runs

    def plan(self, runs: Sequence[Run], route: int = ROUTE_DOTS, block_rows: int = _BLOCK_ROWS) -> Plan:
        """The plan that returns `runs`. Outer products need each `add` to have had a single factor."""
        return Plan(self.steps, runs, *self.shape, self.n_sums, block_rows, route)


def _triangles(table: _Table, d: int, factors: Sequence[int], *, with_constant: bool = True) -> Plan:
    """The triangle of Σ w z̃ z̃ᵀ, or of Σ w z zᵀ, for each column w of `factors`."""
    if d < _MIN_OUTER_SIDE:
        first = 0 if with_constant else 1
        stairs = [Stair(j, j + 1 - first, w) for w in factors for j in range(first, d + 1)]
        return table.plan(table.add(stairs, first))
    runs = []
    for w in factors:
        stairs = [Stair(j, j, w) for j in range(1, d + 1)]
        if not with_constant:
            runs += table.add(stairs, 1)
            continue
        # The constant would add a vector to every row of tiles. Its dots come free as the slabs' totals.
        runs += table.add([Stair(ONES, 1, w)])
        (totals, _), *rows = table.add([Stair(ONES, d, w), *stairs], 1, totals=True)
        runs += [run for j, row in enumerate(rows) for run in ((totals + N_HELD * j, 1), row)]
    return table.plan(runs, ROUTE_OUTER_PRODUCTS)


@lru_cache(maxsize=32)
def gram_plan(d: int, weighted: bool) -> Plan:
    """The triangle of Σ w z̃ z̃ᵀ. The weights are one more input column, after the d others."""
    return _triangles(_Table(d + 1 + weighted), d, [d + 1 if weighted else ONES])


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
    table = _Table(d + 1, n_projected, products)
    route = ROUTE_OUTER_PRODUCTS if size >= _MIN_OUTER_TENSOR_SIDE else ROUTE_DOTS
    return table.plan(table.add(stairs, pairs), route)


@lru_cache(maxsize=32)
def directional_plan(d: int, k: int) -> Plan:
    """The triangles of Σ w z̃ z̃ᵀ for w = 1, then each of k projections u, then each u²."""
    u = d + 1
    products = [_multiply(u + i, u + i, 1, u + k + i) for i in range(k)]
    return _triangles(_Table(d + 1, k, products), d, [ONES, *range(u, u + 2 * k)])


@lru_cache(maxsize=32)
def cross_plan(d: int, k: int) -> Plan:
    """Σ z̃, then Σ u z̃ for each of k projections u."""
    stairs = [Stair(held, d + 1) for held in (ONES, *range(d + 1, d + 1 + k))]
    table = _Table(d + 1, k)
    return table.plan(table.add(stairs), block_rows=_STREAMING_BLOCK_ROWS)


@lru_cache(maxsize=32)
def bilinear_plan(d: int, k: int, with_constant: bool) -> Plan:
    """The triangles of Σ u v z̃ z̃ᵀ, or of Σ u v z zᵀ, for k projections u and then k projections v."""
    u = d + 1
    products = [_multiply(u + i, u + k + i, 1, u + 2 * k + i) for i in range(k)]
    table = _Table(d + 1, 2 * k, products)
    return _triangles(table, d, range(u + 2 * k, u + 3 * k), with_constant=with_constant)


@lru_cache(maxsize=32)
def power_plan(d: int, k: int) -> Plan:
    """Σ u² for each of k projections u, then Σ u⁴ for each."""
    u = d + 1
    products = [_multiply(u + i, u + i, 1, u + k + i) for i in range(k)]
    squares = range(u + k, u + 2 * k)
    stairs = [Stair(square, 1) for square in squares] + [Stair(square, 1, square) for square in squares]
    table = _Table(d + 1, k, products)
    return table.plan(table.add(stairs))
