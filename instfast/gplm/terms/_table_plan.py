"""Which tables a pass fills, so that the sums that are needed follow from them at the least cost.

A need is Σ weight · (the outer product of some axes) over the rows. An axis that is a function of a column
with few values can be left out of the table if that column's value is a key: the axis then multiplies each
cell, and not each row. Needs with the same valued axes can share a table that has the keys of all. Costs are
cycles for a row, roughly.
"""

import math
from functools import lru_cache
from typing import NamedTuple

from ._layout import subsets

DENSE = -1  # the axis of the dense columns
_GROUP_TABLES = 4
_NEIGHBOURS = 24  # the latest tables that a need may join, which keeps planning linear in the needs
_MOST_KEYED = 4


class Axis(NamedTuple):
    size: int
    width: int  # the entries in a row; a key has none
    source: int | None = None  # the axis of the values at which it can be looked up


class Need(NamedTuple):
    weight: int
    axes: tuple[int, ...]


class Table(NamedTuple):
    weight: int
    valued: tuple[int, ...]
    keys: tuple[int, ...]


class Plan(NamedTuple):
    tables: list[Table]
    served: list[tuple[int, tuple[int, ...]]]  # for each need, its table and the axes of values that it uses
    cost: float
    n_cells: int


def update_cost(widths: list[int]) -> float:
    """Of adding an outer product to one table. The last axis runs along vectors."""
    return 2 + math.prod(widths[:-1]) * (2 + (widths[-1] / 2 if widths else 0))


class _Option(NamedTuple):
    """One way to meet a need."""

    keyed: tuple[int, ...]
    valued: tuple[int, ...]
    keys: frozenset[int]
    n_cells: int
    update: float
    spread: float  # for each cell
    cost: float  # in a table of its own


class _Growing:
    def __init__(self, weight: int, option: _Option) -> None:
        self.weight, self.valued, self.keys, self.n_cells = weight, option.valued, option.keys, option.n_cells
        self.spread = 0.0


def _options(need: Need, axes: tuple[Axis, ...], n_rows: int, price: float) -> list[_Option]:
    sources = sorted({source for a in need.axes if (source := axes[a].source) is not None})
    found = []
    for keyed in subsets(sources[:_MOST_KEYED]):
        kept = [a for a in need.axes if axes[a].source not in keyed]
        valued = tuple(
            sorted((a for a in kept if axes[a].width), key=lambda a: (a == DENSE, axes[a].width, a))
        )
        keys = frozenset((*keyed, *(a for a in kept if not axes[a].width)))
        n_cells = math.prod(axes[a].size for a in (*keys, *valued))
        update = update_cost([axes[a].width for a in valued])
        spread = 3 * math.prod(axes[a].width or 1 for a in need.axes if a not in kept) / n_rows
        found.append(
            _Option(keyed, valued, keys, n_cells, update, spread, update + n_cells * (price + spread))
        )
    return found


@lru_cache(8)
def plan_tables(axes: tuple[Axis, ...], needs: tuple[Need, ...], n_rows: int) -> Plan:
    """Greedily, from the largest need down. The last of the axes is the dense one."""
    # A cell is zeroed and folded in each segment, and the more tables there are, the less cache each one has.
    price = max(len(needs), 32) / 2**16 + 8 / n_rows
    options = [_options(need, axes, n_rows, price) for need in needs]
    alone = [min(own, key=lambda option: option.cost) for own in options]
    alike: dict[tuple[int, tuple[int, ...]], list[_Growing]] = {}
    chosen: dict[int, tuple[_Growing, tuple[int, ...]]] = {}
    total = 0.0
    for index in sorted(range(len(needs)), key=lambda index: -alone[index].n_cells):
        weight, best, joined = needs[index].weight, alone[index], None
        least, n_cells = best.cost, best.n_cells
        for option in options[index]:
            for table in alike.get((weight, option.valued), [])[-_NEIGHBOURS:]:
                grown = table.n_cells
                for key in option.keys - table.keys:
                    grown *= axes[key].size
                if (cost := (grown - table.n_cells) * (price + table.spread) + grown * option.spread) < least:
                    least, best, joined, n_cells = cost, option, table, grown
        if joined is None:
            alike.setdefault((weight, best.valued), []).append(joined := _Growing(weight, best))
        joined.keys, joined.n_cells, joined.spread = (
            joined.keys | best.keys,
            n_cells,
            joined.spread + best.spread,
        )
        chosen[index], total = (joined, best.keyed), total + least
    places = {table: place for place, table in enumerate(table for own in alike.values() for table in own)}
    return Plan(
        [Table(table.weight, table.valued, tuple(sorted(table.keys))) for table in places],
        [(places[table], keyed) for _, (table, keyed) in sorted(chosen.items())],
        total,
        sum(table.n_cells for table in places),
    )


def grouped(tables: list[Table]) -> list[tuple[int, tuple[int, ...], list[tuple[int, ...]]]]:
    """Successive tables that differ only in their keys, a few at a time."""
    groups: list[tuple[int, tuple[int, ...], list[tuple[int, ...]]]] = []
    for weight, valued, keys in tables:
        if not groups or groups[-1][:2] != (weight, valued) or len(groups[-1][2]) == _GROUP_TABLES:
            groups.append((weight, valued, []))
        groups[-1][2].append(keys)
    return groups
