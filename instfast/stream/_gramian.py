"""The streaming Gramian."""

from typing import Any, Self

import numpy as np

from .._core import FloatArray, RowSource, public
from ._accumulator import Accumulator, Seen
from ._comoments import CoMoments, batch_comoments
from ._spectrum import Equilibrated, equilibrate, positive_eigenvalues
from ._underflow import require_comoments_in_range


@public("instfast.stream")
class Gramian(Accumulator[CoMoments]):
    """The running matrix XᵀX / n, with its spectrum, rank and least-squares solution.

    The state is the total weight, the mean and the centred co-moments, so a large mean costs no
    accuracy. Rank is judged independently of the columns' units; docs/stream.md gives the threshold.

    Parameters
    ----------
    n_threads : int, optional
        The default for `update`. None takes OpenMP's limit. The result does not depend on it.
    """

    def __init__(self, *, n_threads: int | None = None) -> None:
        super().__init__(n_threads)

    def update(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, n_threads: int | None = None
    ) -> Self:
        """Add rows, in place, and return self.

        Parameters
        ----------
        X : array or data frame of shape (n, d), or chunks of such rows
        y : array of shape (n,), optional
            The response, for `solve`. Give it with every update or with none.
        sample_weight : array of shape (n,), optional
            Non-negative. A weight of 2 acts as the row given twice, and 0 as the row left out.
        n_threads : int, optional
        """
        source = RowSource(X, y, sample_weight, columns=self._columns, supervised=True)
        return self._read(source, batch_comoments, n_threads)

    def _check_mergeable(self, other: object) -> None:
        if not isinstance(other, Gramian):
            raise TypeError(f"a Gramian merges with a Gramian, not a {type(other).__name__}")

    def _joined(
        self, first: Seen[CoMoments] | None, second: Seen[CoMoments] | None
    ) -> Seen[CoMoments] | None:
        if first and second and _has_response(first) != _has_response(second):
            raise ValueError("some rows have a response y and others have none; give y with all or with none")
        return super()._joined(first, second)

    def _seen_in_range(self, *, power: int = 2) -> Seen[CoMoments]:
        columns, sums = self._seen()
        features = sums.leading(columns.size)
        require_comoments_in_range(features, columns, power=power)
        return Seen(columns, features)

    def _features(self) -> CoMoments:
        return self._seen_in_range().sums

    def _equilibrated(self) -> Equilibrated:
        features = self._features()
        return equilibrate(features.mean, features.covariance)

    @property
    def total_weight(self) -> float:
        """The sum of the weights; without weights, the number of rows."""
        state = self._state
        return 0.0 if state is None else state.sums.weight

    @property
    def matrix(self) -> FloatArray:
        """XᵀX / n, uncentred, shape (d, d). With weights, XᵀWX / Σw."""
        features = self._features()
        return features.covariance + np.outer(features.mean, features.mean)

    @property
    def rank(self) -> int:
        """The numerical rank of `matrix`, judged with its columns equilibrated."""
        return self._equilibrated().rank

    @property
    def eigenvalues(self) -> FloatArray:
        """The eigenvalues of `matrix`, ascending. All but the last `rank` are exactly zero."""
        system = self._equilibrated()
        return np.concatenate([np.zeros(len(system.values) - system.rank), positive_eigenvalues(system)])

    @property
    def min_eigenvalue(self) -> float:
        """The smallest positive eigenvalue of `matrix`, or 0 if every row is zero."""
        positive = positive_eigenvalues(self._equilibrated())
        return float(positive[0]) if len(positive) else 0.0

    def solve(self, *, fit_intercept: bool = False) -> FloatArray:
        """The weighted least-squares coefficients of y on X.

        Where columns are dependent, the coefficients are those of least Euclidean norm.

        Parameters
        ----------
        fit_intercept : bool
            Add a constant term, which does not count towards that norm.

        Returns
        -------
        array of shape (d,), or (d + 1,) with the intercept first
        """
        seen = self._seen()
        if not _has_response(seen):
            raise ValueError("solve needs a response: pass y to update")
        require_comoments_in_range(seen.sums, seen.columns)
        mean, covariance = seen.sums.mean, seen.sums.covariance
        system = equilibrate(mean[:-1], covariance[:-1, :-1], centred=fit_intercept)
        if not fit_intercept:
            return system.solve(covariance[-1, :-1], mean[-1])
        coefficients = system.solve(covariance[-1, :-1], 0.0)
        return np.concatenate([[mean[-1] - mean[:-1] @ coefficients], coefficients])

    def _load(self, saved: dict[str, Any]) -> None:
        self._load_as(CoMoments, saved)


def _has_response(seen: Seen[CoMoments]) -> bool:
    return len(seen.sums.origin) > seen.columns.size
