"""What the one-pass methods keep: second-order moments, and the fourth-order tensor in a white basis."""

from typing import Any, NamedTuple

import numpy as np

from .._core import Batch, FloatArray, RowSource
from ..stream._comoments import CoMoments, batch_comoments
from ..stream._tensor import SymmetricTensor, TensorMoments, projected_tensor, require_tensor_fits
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


def _add_batch(before: StreamMoments | None, batch: Batch, n_threads: int) -> StreamMoments:
    require_tensor_fits(
        batch.columns.size, 'Use "likelihood", or "jade" on an array with fewer n_components.'
    )
    part = batch_comoments(batch, n_threads)
    assert part is not None
    second = part if before is None else before.second.merged(part)
    scale, values, vectors = correlation_spectrum(second)
    root = np.sqrt(np.maximum(values, LOST_RANK))
    centre = second.mean
    basis = (vectors / root).T / scale
    inverse = scale[:, None] * vectors * root
    if before is None:
        return StreamMoments(
            second, centre, basis, inverse, projected_tensor(batch, centre, basis, n_threads)
        )

    change, moved = basis @ before.inverse, basis @ (before.centre - centre)
    stretch = np.linalg.eigvalsh(change @ change.T)  # holds a zero if a flat channel has begun to vary
    if np.all((stretch > 1 / _MAX_DRIFT) & (stretch < _MAX_DRIFT)) and moved @ moved < 1:
        _, centre, basis, inverse, earlier = before
    else:
        earlier = before.fourth.mapped(change, moved)
    fourth = earlier.merged(projected_tensor(batch, centre, basis, n_threads))
    return StreamMoments(second, centre, basis, inverse, fourth)


def add_rows(moments: StreamMoments | None, source: RowSource, n_threads: int) -> StreamMoments | None:
    """The moments after one pass over the source."""
    for batch in source:
        moments = _add_batch(moments, batch, n_threads)
    return moments
