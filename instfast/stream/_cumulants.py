"""Streaming fourth-order cumulants."""

from functools import partial
from typing import Any, Self

import numpy as np

from .._core import FloatArray, check_count, public, resolve_threads
from .._data import RowSource, has_labels
from .._moments import (
    SMALLEST_FACTOR,
    CoMoments,
    DirectionalMoments,
    TensorMoments,
    check_directions,
    column_spreads,
    contract_in_two_passes,
    finite_fourth_powers,
    full_moment,
    packed_moment,
    require_comoments_in_range,
    require_fourth_powers_in_range,
    require_matching,
    weighted_directional,
    weighted_tensor,
)
from .._native import products
from ._accumulator import Accumulator
from ._seen import Seen

_TINY_WEIGHTS = (
    "sample_weight is too small: the weighted fourth powers underflow float64. "
    "Divide the weights by the largest; their scale does not matter."
)


@public("instfast.stream")
class Cumulants(Accumulator[Any]):
    """The mean, covariance and fourth-order cumulant Q of a stream, in one pass.

    Q_ijkl = E[z_i z_j z_k z_l] − C_ij C_kl − C_ik C_jl − C_il C_jk, where z is a row minus the mean
    of all rows, and every average has divisor T, or the total weight.

    Parameters
    ----------
    directions : array of shape (d,) or (k, d), optional
        Keep only the contractions along these, in O(k d²) memory. None keeps the distinct entries
        of the whole tensor, which answer any later contraction, for up to 128 columns. They are
        taken by position, so a data frame or pandas Series is refused.
    halflife : float, optional
        Forget old rows: a row's weight is its own times 2^(−age / halflife), where age counts the rows
        after it. Rows of weight zero count towards an age, and dropped rows do not.
    missing : {"raise", "drop"}
        Whether a row with a missing value is an error, or is left out and counted in `n_dropped`.
    n_threads : int, optional
        The default for `update`. None takes OpenMP's limit. The result does not depend on it.
    """

    def __init__(
        self,
        directions: Any = None,
        *,
        halflife: float | None = None,
        missing: str = "raise",
        n_threads: int | None = None,
    ) -> None:
        super().__init__(n_threads, missing, halflife)
        if directions is not None and has_labels(directions):
            raise ValueError(
                "directions has labels, but there are no columns yet to match them to; "
                "pass an array in the order of the columns"
            )
        self._directions = None if directions is None else check_directions(directions)

    def update(
        self, X: Any, sample_weight: Any = None, *, n_threads: int | None = None, progress: bool = False
    ) -> Self:
        """Add rows, in place, and return self.

        Parameters
        ----------
        X : array or data frame of shape (n, d), or chunks of such rows
        sample_weight : array of shape (n,) or column name, optional
            Non-negative. A weight of 2 acts as the row given twice, and 0 as the row left out.
        n_threads : int, optional
        progress : bool
            Show a progress bar.
        """
        source = RowSource(
            X,
            None,
            sample_weight,
            columns=self._columns,
            missing=self._missing,
            roles=("sample_weight",),
            integers=True,
        )
        return self._read_source(source, n_threads, progress)

    def _read_source(self, source: RowSource, n_threads: int | None, progress: bool) -> Self:
        if self._directions is None:
            return self._read(source, weighted_tensor, n_threads, progress)
        if source.columns is not None:
            require_matching(self._directions, source.columns.size)
        return self._read(
            source,
            partial(weighted_directional, directions=np.atleast_2d(self._directions)),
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
        seen = columns, sums = self._seen()
        wanted = self._directions if directions is None else check_directions(directions, columns)
        if wanted is None:
            raise ValueError("contract needs directions, since these Cumulants keep the whole tensor")
        require_matching(wanted, columns.size)
        rows = np.atleast_2d(wanted)
        self._require_in_range(seen, rows)
        if isinstance(sums, TensorMoments):
            self._require_in_range(seen)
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
        """The whole cumulant tensor Q, shape (d, d, d, d). The co-kurtosis is `moment(4)`."""
        return self._whole().cumulants().dense(resolve_threads(self._n_threads))

    def moment(self, order: int, *, layout: str = "full") -> FloatArray:
        """A central moment: the covariance E[z_i z_j], co-skewness E[z_i z_j z_k] or co-kurtosis.

        None is standardised, and the co-kurtosis E[z_i z_j z_k z_l] keeps the terms that Q subtracts.

        Parameters
        ----------
        order : {2, 3, 4}
            Orders 3 and 4 need the whole tensor to be kept.
        layout : {"full", "flat", "packed"}
            "full" has `order` axes of length d. "flat" is the same entries as a d × d^(order − 1) matrix.
            "packed" is a vector of the distinct entries, i ≤ j ≤ k ≤ l, in lexicographic order.
        """
        if check_count(order, "order", minimum=2) > 4:
            raise ValueError(f"order must be 2, 3 or 4, got {order}")
        if not isinstance(layout, str) or layout not in ("full", "flat", "packed"):
            raise ValueError(f'layout must be "full", "flat" or "packed", got {layout!r}')
        if order == 2:
            covariance = self.covariance
            return covariance[np.triu_indices(len(covariance))] if layout == "packed" else covariance
        if layout == "packed":
            return packed_moment(self._whole(), order)
        full = full_moment(self._whole(), order, resolve_threads(self._n_threads))
        return full if layout == "full" else full.reshape(len(full), -1)

    def _whole(self) -> TensorMoments:
        if self._directions is not None:
            raise ValueError("these Cumulants keep only some directions; Cumulants() keeps the whole tensor")
        seen: Seen[TensorMoments] = self._seen()
        self._require_in_range(seen)
        return seen.sums

    def _seen_in_range(self, *, power: int = 2) -> Seen[Any]:
        seen = columns, sums = self._seen()
        if sums.weight < 1e-20 * sums.n_samples:  # which fading alone never brings about
            with np.errstate(under="ignore"):
                centred = sums.covariance * sums.weight
            second = CoMoments(sums.n_samples, sums.weight, sums.origin, sums.offset, centred)
            require_comoments_in_range(second, columns, power=power)
        return seen

    def _require_in_range(self, seen: Seen[Any], directions: FloatArray | None = None) -> None:
        """Raise if underflow has spoilt the fourth powers. A spread that has faded away is no fault."""
        columns, sums = seen
        weight = sums.weight / sums.n_samples
        if weight < SMALLEST_FACTOR:
            raise ValueError(_TINY_WEIGHTS)
        spreads = column_spreads(sums.origin, sums.offset, sums.covariance)
        if (sizeable := self._ages.sizeable) is not None:
            spreads[sizeable & (spreads < 1e-66)] = 0
        require_fourth_powers_in_range(spreads, columns, directions)
        if weight < 1e-20:
            try:
                require_fourth_powers_in_range(spreads * weight**0.25, columns, directions)
            except ValueError:
                raise ValueError(_TINY_WEIGHTS) from None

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
