"""Streaming fourth-order cumulants."""

from functools import partial
from typing import Any, Self

import numpy as np

from .._core import FloatArray, public, resolve_threads
from .._data import RowSource, has_labels
from .._moments import (
    DirectionalMoments,
    TensorMoments,
    batch_directional,
    batch_tensor,
    check_directions,
    column_spreads,
    contract_in_two_passes,
    finite_fourth_powers,
    require_fourth_powers_in_range,
    require_matching,
)
from .._native import products
from ._accumulator import Accumulator


@public("instfast.stream")
class Cumulants(Accumulator[Any]):
    """The mean, covariance and fourth-order cumulant Q of a stream, in one pass.

    Q_ijkl = E[z_i z_j z_k z_l] − C_ij C_kl − C_ik C_jl − C_il C_jk, where z is a row minus the mean
    of all rows, and every average has divisor T.

    Parameters
    ----------
    directions : array of shape (d,) or (k, d), optional
        Keep only the contractions along these, in O(k d²) memory. None keeps the distinct entries
        of the whole tensor, which answer any later contraction, for up to 128 columns. They are
        taken by position, so a data frame or pandas Series is refused.
    missing : {"raise", "drop"}
        Whether a row with a missing value is an error, or is left out and counted in `n_dropped`.
    n_threads : int, optional
        The default for `update`. None takes OpenMP's limit. The result does not depend on it.
    """

    def __init__(
        self, directions: Any = None, *, missing: str = "raise", n_threads: int | None = None
    ) -> None:
        super().__init__(n_threads, missing)
        if directions is not None and has_labels(directions):
            raise ValueError(
                "directions has labels, but there are no columns yet to match them to; "
                "pass an array in the order of the columns"
            )
        self._directions = None if directions is None else check_directions(directions)

    def update(self, X: Any, *, n_threads: int | None = None, progress: bool = False) -> Self:
        """Add rows, in place, and return self.

        Parameters
        ----------
        X : array or data frame of shape (n, d), or chunks of such rows
        n_threads : int, optional
        progress : bool
            Show a progress bar.
        """
        source = RowSource(X, columns=self._columns, missing=self._missing, integers=True)
        return self._read_source(source, n_threads, progress)

    def _read_source(self, source: RowSource, n_threads: int | None, progress: bool) -> Self:
        if self._directions is None:
            return self._read(source, batch_tensor, n_threads, progress)
        if source.columns is not None:
            require_matching(self._directions, source.columns.size)
        return self._read(
            source,
            partial(batch_directional, directions=np.atleast_2d(self._directions)),
            n_threads,
            progress,
        )

    def _check_mergeable(self, other: object) -> None:
        if not isinstance(other, Cumulants):
            raise TypeError(f"Cumulants merge with Cumulants, not with a {type(other).__name__}")
        mine, theirs = (
            None if kept is None else np.atleast_2d(kept).tolist()
            for kept in (self._directions, other._directions)
        )
        if mine != theirs:
            raise ValueError("cannot merge Cumulants that keep different directions")

    def contract(self, directions: Any = None) -> FloatArray:
        """The contractions H(η) = Q(η, η, ·, ·).

        Parameters
        ----------
        directions : array of shape (d,) or (k, d), optional
            Any directions, if the whole tensor is kept. Otherwise some of those given at the
            start; None means all of them.

        Returns
        -------
        array of shape (d, d) or (k, d, d)
        """
        columns, sums = self._seen()
        wanted = self._directions if directions is None else check_directions(directions, columns)
        if wanted is None:
            raise ValueError("contract needs directions, since these Cumulants keep the whole tensor")
        require_matching(wanted, columns.size)
        rows = np.atleast_2d(wanted)
        spreads = column_spreads(sums.origin, sums.offset, sums.covariance)
        require_fourth_powers_in_range(spreads, columns, rows)
        if isinstance(sums, TensorMoments):
            require_fourth_powers_in_range(spreads, columns)
            with np.errstate(all="ignore"):
                result = finite_fourth_powers(sums.cumulants().contract(rows))
        else:
            kept = {tuple(direction): index for index, direction in enumerate(sums.directions.tolist())}
            indices = [kept.get(tuple(direction)) for direction in rows.tolist()]
            if None in indices:
                raise ValueError(
                    f"direction {indices.index(None)} is not among those that these Cumulants keep; "
                    "Cumulants() keeps the whole tensor, which answers any direction"
                )
            result = sums.contractions()[indices]
        return result if wanted.ndim == 2 else result[0]

    def tensor(self) -> FloatArray:
        """The whole tensor Q, shape (d, d, d, d)."""
        if self._directions is not None:
            raise ValueError("these Cumulants keep only some directions; Cumulants() keeps the whole tensor")
        columns, sums = self._seen()
        require_fourth_powers_in_range(column_spreads(sums.origin, sums.offset, sums.covariance), columns)
        result: FloatArray = sums.cumulants().dense(resolve_threads(self._n_threads))
        return result

    def _save(self) -> dict[str, Any]:
        return {**super()._save(), "directions": self._directions}

    def _load(self, saved: dict[str, Any]) -> None:
        self._directions = saved["directions"]
        self._load_as(TensorMoments if self._directions is None else DirectionalMoments, saved)


def contract(X: Any, directions: Any, *, n_threads: int | None = None, progress: bool = False) -> FloatArray:
    """Contract the fourth-order cumulant of the rows along each direction η.

    H(η) = E[(ηᵀz)² z zᵀ] − (ηᵀCη) C − 2 (Cη)(Cη)ᵀ, where z is a row minus the mean, C is the
    covariance, and every average has divisor T.

    Parameters
    ----------
    X : array or data frame of shape (T, d), or chunks of such rows
        An array or frame is read twice, which takes less than half the arithmetic. Any other input
        is read once, and so is anything given to `Cumulants(directions)`.
    directions : array of shape (d,) or (k, d)
        A data frame or pandas Series is matched by name to the columns of a frame.
    n_threads : int, optional
    progress : bool
        Show a progress bar.

    Returns
    -------
    array of shape (d, d) or (k, d, d)
    """
    wanted = check_directions(directions)  # before an iterator loses a chunk
    threads = resolve_threads(n_threads)
    source = RowSource(X, integers=True)
    if source.columns is not None:
        if source.columns.names:
            wanted = check_directions(directions, source.columns)
        require_matching(wanted, source.columns.size)
    if source.n_rows and source.is_held:
        guess = products.guess_mean(next(iter(source)).X)
        with source.showing(progress):
            result = contract_in_two_passes(
                source, guess, wanted.reshape(-1, len(guess)), threads, single=True
            )
        return result if wanted.ndim == 2 else result[0]
    cumulants = Cumulants(wanted)._read_source(source, threads, progress)
    if not cumulants.n_samples:
        raise ValueError("X has no rows")
    return cumulants.contract()
