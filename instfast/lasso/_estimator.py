"""The Lasso estimator, and what it shares with its cross-validated and constrained forms."""

from abc import abstractmethod
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.exceptions import NotFittedError

from .._core import FloatArray, public, resolve_threads
from .._data import SUPERVISED, Batch, RowSource, map_rows
from .._estimators import Estimator, r_squared
from .._moments import CoMoments, require_comoments_in_range
from ._cells import Partition, Whole
from ._problem import Problem, warn_unless_converged
from ._reading import CellSums, open_rows, read, require_rows
from ._settings import Settings, check_non_negative, check_settings
from ._state import Fit, Solution, TooFewRowsError


def problem_of(fit: Fit, sums: CoMoments) -> Problem:
    require_comoments_in_range(sums, fit.columns)
    return Problem(sums, fit.settings)


def _predictions(solution: Solution, block: Batch) -> FloatArray:
    with np.errstate(all="ignore"):
        values: FloatArray = np.asarray(block.X) @ solution.coef + solution.intercept
    if not np.isfinite(values).all():
        block.explain_nonfinite_sums("predictions")
    return values


def _fill_predictions(solution: Solution, batch: Batch, out: FloatArray, _: int) -> None:
    for block in batch.parts():
        out[block.first_row - batch.first_row :][: len(block.X)] = _predictions(solution, block)


class BaseLasso(RegressorMixin, Estimator[Fit]):  # type: ignore[misc]
    _format_version = 2
    fit_intercept: bool
    tol: float
    max_iter: int
    n_threads: int | None
    progress: bool

    @abstractmethod
    def _options(self) -> dict[str, Any]:
        """The subclass's own parameters, checked, as plain values."""

    @abstractmethod
    def _solve(self, fit: Fit) -> Solution: ...

    def _partition(self, options: dict[str, Any], before: Fit | None, source: RowSource) -> Partition:
        """The cells for rows that follow those of `before`."""
        return Whole()

    def _checked(self) -> tuple[Settings, dict[str, Any], int]:
        settings = check_settings(self.fit_intercept, self.tol, self.max_iter)
        return settings, self._options(), resolve_threads(self.n_threads)

    def _read_anew(self, source: RowSource, partition: Partition) -> Fit:
        settings, options, n_threads = self._checked()
        summary = read(source, partition, n_threads, self.progress)
        require_rows(summary, source)
        assert source.columns is not None
        return Fit(source.columns, summary, settings, options)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Read the rows once and solve, forgetting any earlier rows.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_features), or chunks of such rows
        y : array of shape (n_samples,) or column name
            Chunks carry their own, and their weights.
        sample_weight : array of shape (n_samples,) or column name, optional
            Non-negative. A weight of 2 acts as the row given twice, and 0 as the row left out.
        """
        source = open_rows(X, y, sample_weight, **self._reading())
        fit = self._read_anew(source, Whole())
        fit.solution = self._solve(fit)
        self._advance_counting(lambda _: (fit, source.n_dropped), anew=True)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add rows. The solution is computed when it is next read, and equals that of one `fit`.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.
        """
        settings, options, n_threads = self._checked()

        def add(before: Fit | None) -> tuple[Fit | None, int]:
            source = open_rows(
                X, y, sample_weight, columns=before.columns if before else None, **self._reading()
            )
            summary = read(source, self._partition(options, before, source), n_threads, self.progress)
            if before is not None:
                summary = before.summary.merged(summary)
            if source.columns is None or not summary.n_rows:
                return None, source.n_dropped
            return Fit(source.columns, summary, settings, options), source.n_dropped

        self._advance_counting(add)
        return self

    def merge(self, other: Self) -> Self:
        """Add the rows that another estimator has seen, as `partial_fit` would, and return self.

        Parameters
        ----------
        other : estimator
            Of the same class and columns. It does not change, and its parameters do not count.
        """
        settings, options, _ = self._checked()

        def merged(before: Fit | None, later: Fit) -> Fit:
            columns = later.columns if before is None else before.columns.joined(later.columns)
            summary = self._following(options, before, later)
            return Fit(
                columns, summary if before is None else before.summary.merged(summary), settings, options
            )

        return self._merge(other, merged)

    def _following(self, options: dict[str, Any], before: Fit | None, later: Fit) -> CellSums:
        """The sums of `later`, in the cells that its rows would have after those of `before`."""
        return later.summary

    def _solved(self, fit: Fit) -> Solution:
        if fit.solution is None:
            try:
                if not fit.summary.cells:
                    raise TooFewRowsError("every sample_weight is zero")
                fit.solution = self._solve(fit)
            except TooFewRowsError as error:  # as an AttributeError, it lets hasattr and notebooks work
                raise NotFittedError(f"This {type(self).__name__} has no solution yet: {error}") from None
        return fit.solution

    def _solution(self) -> Solution:
        return self._solved(self._fitted())

    def predict(self, X: Any, *, lazy: bool = False) -> Any:
        """``X @ coef_ + intercept_``, shape (n_samples,).

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_features), or chunks of such rows
        lazy : bool
            For a Dask array or DataFrame, return another that stays on the workers.
        """
        source = RowSource(X, columns=self._fitted().columns, **self._reading())
        return map_rows(source, partial(_fill_predictions, self._solution()), 1, "prediction", lazy=lazy)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R² of the predictions, as scikit-learn defines it.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`. The rows are read once.
        """
        fit = self._fitted()
        source = RowSource(X, y, sample_weight, columns=fit.columns, roles=SUPERVISED, **self._reading())
        return r_squared(source, partial(_predictions, self._solved(fit)))

    @property
    def coef_(self) -> FloatArray:
        """The coefficient of each column."""
        return self._solution().coef.copy()

    @property
    def intercept_(self) -> float:
        """The constant term, which is not penalised."""
        return self._solution().intercept

    @property
    def dual_gap_(self) -> float:
        """How far the objective may be above its minimum."""
        return self._solution().dual_gap

    @property
    def n_iter_(self) -> int:
        """The number of sweeps that the descent took."""
        return self._solution().n_iter

    def _load_state(self, saved: dict[str, Any]) -> Fit:
        return Fit.load(saved)


@public("instfast.lasso")
class Lasso(BaseLasso):
    """Minimise ‖y − Xw − b‖² / (2n) + alpha ‖w‖₁, from one pass over the rows.

    Memory is O(p²) whatever n, so this is for many more rows than columns. For wide or sparse data use
    scikit-learn's Lasso, celer or glmnet.

    Parameters
    ----------
    alpha : float
        The penalty. Columns are not standardised. 0 gives the least-squares solution of least norm.
    fit_intercept : bool
    tol : float
        Stop once the duality gap is at most tol times the variance of y (without an intercept, its mean
        square), as in scikit-learn, and also at most 10 tol times the objective.
    max_iter : int
        The most sweeps over the coefficients.
    missing : {"raise", "drop"}
        Whether a row with a missing value is an error, or is left out. A fit counts such rows in
        `n_dropped_`, and their predictions are NaN.
    n_threads : int, optional
        None takes OpenMP's limit. The result does not depend on it.
    progress : bool
        Show a progress bar while a fit reads its rows.

    Attributes
    ----------
    coef_ : array of shape (n_features,)
    intercept_ : float
    dual_gap_ : float
        How far the objective may be above its minimum. Never less than rounding can resolve.
    n_iter_ : int
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        tol: float = 1e-4,
        max_iter: int = 1000,
        missing: str = "raise",
        n_threads: int | None = None,
        progress: bool = False,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.missing = missing
        self.n_threads = n_threads
        self.progress = progress

    def _options(self) -> dict[str, Any]:
        return {"alpha": check_non_negative(self.alpha, "alpha")}

    def _solve(self, fit: Fit) -> Solution:
        problem = problem_of(fit, fit.summary.cells[0])
        point = problem.solve(fit.options["alpha"])
        warn_unless_converged([point])
        return Solution.at(point, problem)
