"""What the one-pass methods keep: second-order moments, and the fourth-order tensor in a white basis."""

from typing import Any, NamedTuple

import numpy as np

from .._core import FloatArray
from .._data import Batch, Rows
from .._moments import (
    CoMoments,
    SymmetricTensor,
    TensorMoments,
    batch_comoments,
    projected_tensor,
    require_tensor_fits,
)
from ._whitening import LOST_RANK, Whitening, correlation_spectrum

# The basis is renewed once a variance in it strays this far from 1. Whitening loses at most its fourth power.
_MAX_DRIFT = 4.0


class StreamMoments(NamedTuple):
    """`fourth` holds the moments of basis @ (x − centre).

    The basis follows the data, since the tensor of ill-conditioned rows cannot be whitened afterwards.
    Renewing it is stable: the earlier rows are among those that the new basis whitens.
    """

    second: CoMoments
    centre: FloatArray
    basis: FloatArray
    inverse: FloatArray
    fourth: TensorMoments

    def cumulants(self, whitening: Whitening) -> SymmetricTensor:
        return self.fourth.cumulants().transformed(whitening.forward @ self.inverse)

    def save(self) -> dict[str, Any]:
        return {**self._asdict(), "second": self.second._asdict(), "fourth": self.fourth._asdict()}

    @classmethod
    def load(cls, saved: dict[str, Any]) -> "StreamMoments":
        parts = {"second": CoMoments(**saved["second"]), "fourth": TensorMoments(**saved["fourth"])}
        return cls(**{**saved, **parts})


def _white_basis(second: CoMoments) -> tuple[FloatArray, FloatArray, FloatArray]:
    """A centre, a basis and its inverse."""
    scale, values, vectors = correlation_spectrum(second)
    root = np.sqrt(np.maximum(values, LOST_RANK))
    return second.mean, (vectors / root).T / scale, scale[:, None] * vectors * root


def _fourth_in(moments: StreamMoments, centre: FloatArray, basis: FloatArray) -> TensorMoments:
    return moments.fourth.mapped(basis @ moments.inverse, basis @ (moments.centre - centre))


def _suiting(before: StreamMoments, second: CoMoments) -> StreamMoments:
    """The earlier tensor beside `second`, which holds more rows, in a basis that suits them all."""
    centre, basis, inverse = _white_basis(second)
    change, moved = basis @ before.inverse, basis @ (before.centre - centre)
    stretch = np.linalg.eigvalsh(change @ change.T)  # holds a zero if a flat channel has begun to vary
    if np.all((stretch > 1 / _MAX_DRIFT) & (stretch < _MAX_DRIFT)) and moved @ moved < 1:
        return before._replace(second=second)
    return StreamMoments(second, centre, basis, inverse, _fourth_in(before, centre, basis))


def merged_moments(before: StreamMoments, later: StreamMoments) -> StreamMoments:
    total = _suiting(before, before.second.merged(later.second))
    return total._replace(fourth=total.fourth.merged(_fourth_in(later, total.centre, total.basis)))


def _add_batch(before: StreamMoments | None, batch: Batch, n_threads: int) -> StreamMoments:
    part = batch_comoments(batch, n_threads)
    assert part is not None
    if before is None:
        centre, basis, inverse = _white_basis(part)
        return StreamMoments(part, centre, basis, inverse, projected_tensor(batch, centre, basis, n_threads))
    total = _suiting(before, before.second.merged(part))
    fourth = projected_tensor(batch, total.centre, total.basis, n_threads)
    return total._replace(fourth=total.fourth.merged(fourth))


def _add_batches(rows: Rows, n_threads: int, onto: StreamMoments | None = None) -> StreamMoments | None:
    for batch in rows:
        onto = _add_batch(onto, batch, n_threads)
    return onto


def add_rows(moments: StreamMoments | None, source: Rows, n_threads: int) -> StreamMoments | None:
    """The moments after one pass over the source."""
    if source.columns is not None:
        require_tensor_fits(
            source.columns.size, 'Use "likelihood", or "jade" on an array with fewer n_components.'
        )
    total: StreamMoments | None = source.reduce(_add_batches, merged_moments, n_threads, onto=moments)
    return total
