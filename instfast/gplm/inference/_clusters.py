"""The scores summed by cluster, in one way or two, for the clustered covariance."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._core import FloatArray
from ..._data import Batch
from ..._native import places as native
from .._rows import ModelRows, all_codes
from ..families._loss import Loss
from ..solve._newton import Estimate
from ..solve._passes import GramianPasses
from ..terms._design import Design

_AT_ONCE = 1 << 14  # clusters in a product
_VALUES_IN_A_PASS = 1 << 26


class Spread(NamedTuple):
    """Over rows or clusters, for the influences s a of the scores s."""

    gramian: FloatArray  # of their totals, on the white coordinates
    squares: float  # the same for the scores themselves
    support: FloatArray  # for each coefficient (Σ v)² / Σ v², with v = Σ c a²: the number that it rests on
    n_occupied: int
    nested: frozenset[int] = frozenset()  # the absorbed columns whose every level lies in one cluster
    is_difference: bool = False  # as with two ways, so that a variance may be negative


def support(variances: FloatArray, squares: FloatArray) -> FloatArray:
    with np.errstate(all="ignore"):
        result: FloatArray = variances**2 / squares
    return result


class _Lot(NamedTuple):
    """Some clusters of the first way, the second way, or their intersections."""

    way: int
    first: int
    size: int


class _Totals(NamedTuple):
    codes: NDArray[Any]  # of the clusters in which these rows have weight
    sums: FloatArray  # for each of those: Σ s x, Σ s and the rows
    variances: FloatArray  # and Σ c a²
    owners: dict[int, NDArray[np.int32]]  # for each column that is nested so far, each level's cluster

    def merged(self, later: "_Totals") -> "_Totals":
        codes = np.union1d(self.codes, later.codes)
        sums = [np.zeros((len(codes), own.shape[1])) for own in self[1:3]]
        for part in (self, later):
            for total, own in zip(sums, part[1:3], strict=True):
                total[np.searchsorted(codes, part.codes)] += own
        pairs = {
            column: (own, later.owners[column])
            for column, own in self.owners.items()
            if column in later.owners
        }
        owners = {
            c: np.maximum(a, b) for c, (a, b) in pairs.items() if np.all((a == b) | (np.minimum(a, b) < 0))
        }
        return _Totals(codes, sums[0], sums[1], owners)


def _groups(batch: Batch) -> list[Any]:
    if batch.groups is None:
        raise ValueError("some chunks have groups and others have none; give them with all or with none")
    return [batch.groups, batch.second_groups]


def _totals(
    design: Design,
    raw: FloatArray,
    loss: Loss,
    directions: FloatArray,
    lots: list[_Lot],
    rows: ModelRows,
    n_threads: int,
    intersections: NDArray[np.int32] | None = None,
) -> list[_Totals]:
    fixed = [term.column for term in design.structure.absorbed if not term.is_random]
    found = [
        _Totals(
            np.empty(0),
            np.zeros((lot.size, len(raw) + 2)),
            np.zeros((lot.size, directions.shape[1] * (lot.way < 2))),
            {c: np.full(len(rows.source.levels[c].codes), -1, np.int32) for c in fixed if lot.way < 2},
        )
        for lot in lots
    ]
    step = min((1 << 25) // (directions.shape[1] + len(raw)), 1 << 18)
    for block in rows.blocks(step):
        score, curvature, _ = design.evaluate(block, raw, loss, n_threads)
        extras = np.vstack([score[0], np.ones(len(block.X))])
        ways: list[Any] = [
            *_groups(block),
            None if intersections is None else intersections[rows.span(block)],
        ]
        for lot, (_, sums, variances, owners) in zip(lots, found, strict=True):
            codes = np.ascontiguousarray(
                ways[lot.way] if block.weight is None else np.where(block.weight > 0, ways[lot.way], -1),
                np.int32,
            )
            for column in [
                c for c, own in owners.items() if not native.note_owners(block.codes(c), codes, own)
            ]:
                del owners[column]
            spread = (curvature, directions, variances) if lot.way < 2 else None
            design.add_by_code(
                block, codes - lot.first if lot.first else codes, score, extras, sums, n_threads, spread
            )
    kept = [np.flatnonzero(totals.sums[:, -1]) for totals in found]
    return [
        totals._replace(codes=own)
        if len(own) == len(totals.sums)
        else _Totals(own, totals.sums[own], totals.variances[own], totals.owners)
        for totals, own in zip(found, kept, strict=True)
    ]


def _merged(first: list[_Totals], later: list[_Totals]) -> list[_Totals]:
    return list(map(_Totals.merged, first, later))


def _squared(white: FloatArray, found: list[_Totals], _: int) -> list[tuple[Any, ...]]:
    """For each lot, what adds up over the lots, and then the nested columns."""
    result = []
    for _codes, sums, variances, owners in found:
        gramian = np.zeros((len(white), len(white)))
        for first in range(0, len(sums), _AT_ONCE):
            influences = sums[first : first + _AT_ONCE, :-2] @ white.T
            gramian += influences.T @ influences
        powers = np.array([variances.sum(axis=0), np.einsum("ij,ij->j", variances, variances)])
        result.append((gramian, sums[:, -2] @ sums[:, -2], powers, len(sums), frozenset(owners)))
    return result


def _passes_of_lots(counts: list[int], width: int) -> Iterator[list[_Lot]]:
    most, lots = max(_VALUES_IN_A_PASS // width, 1), list[_Lot]()
    for way, count in enumerate(counts):
        for first in range(0, count, most):
            lot = _Lot(way, first, min(most, count - first))
            if sum(own.size for own in lots) + lot.size > most:
                yield lots
                lots = []
            lots.append(lot)
    yield lots


def spread_of_clusters(
    passes: GramianPasses, estimate: Estimate, white: FloatArray, reported: FloatArray
) -> Spread | None:
    """`white` and `reported` hold raw directions: those of the Gramian, and those of the support.

    Two ways add their own Gramians, and subtract that of their intersections.
    """
    rows, basis = passes.rows, passes.basis
    ways = (rows.source.clusters, rows.source.second_clusters)
    if not (counts := [len(levels.codes) for levels in ways if levels is not None]):
        return None
    per_row = []
    if len(counts) == 2:
        first, second = all_codes(rows, _groups)
        intersections, pairs = native.find_pairs(first, counts[0], second, counts[1])
        per_row, counts = [intersections], [*counts, pairs.shape[1]]
    directions = np.ascontiguousarray(np.pad(reported, [(0, -len(reported) % 8), (0, 0)]).T)
    job = partial(_totals, basis.design, basis.to_raw @ estimate.beta, estimate.family.loss, directions)
    found: list[list[tuple[Any, ...]]] = [[] for _ in counts]
    for lots in _passes_of_lots(counts, sum(directions.shape)):
        options = {"per_row": per_row, "finish": partial(_squared, white)}
        for lot, own in zip(
            lots, rows.reduce(partial(job, lots), _merged, passes.n_threads, **options), strict=True
        ):
            found[lot.way].append(own)
    gramians, squares, powers, occupied = zip(
        *(map(sum, list(zip(*own, strict=True))[:4]) for own in found), strict=True
    )
    return Spread(
        np.asarray(sum(gramians[:2]) - sum(gramians[2:])),
        sum(squares[:2]) - sum(squares[2:]),
        np.fmin.reduce([support(*own) for own in powers[:2]])[: len(reported)],
        min(occupied[:2]),
        frozenset().union(*(own[0][4] for own in found)),
        len(counts) > 1,
    )
