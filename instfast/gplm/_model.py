"""What the regressor and the classifier share."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from .._core import Batch, FloatArray, RowSource, resolve_threads
from .._core._estimator import Estimator
from . import _reporting
from ._design import Design
from ._fitting import Fit, new_fit
from ._formula import resolve
from ._levels import Labels, Levels
from ._reporting import Effect
from ._rows import ModelRows
from ._settings import check_settings
from ._solution import Solution


class PartiallyLinearModel(Estimator[Fit]):
    _format_version = 2
    _classifies: ClassVar[bool]
    smooth: Any
    linear: Any
    offset: Hashable | None
    loss: str
    n_threads: int | None
    progress: bool

    def _new_rows(self, X: Any, y: Any, sample_weight: Any) -> ModelRows:
        formula = partial(resolve, smooth=self.smooth, linear=self.linear, offset=self.offset)
        labels = Labels("y") if self._classifies else None
        return ModelRows(
            X, y, sample_weight, formula, estimator=type(self).__name__, loss=self.loss, labels=labels
        )

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the model, forgetting any earlier fit.

        Parameters
        ----------
        X : array, data frame or Dask array of shape (n, d), or chunks
            Chunks are dicts that carry their own "y" and "sample_weight".
        y : array of shape (n,)
        sample_weight : array of shape (n,), optional
            Precision weights: a row's variance is the scale over its weight. n counts the rows of
            positive weight.
        groups : array of shape (n,), optional
            Cluster labels, for the "clustered" covariance. With chunks, one array for all their rows.
        """
        settings = check_settings(self.__dict__, classifies=self._classifies)
        n_threads = resolve_threads(self.n_threads)
        rows = self._new_rows(X, y, sample_weight)
        with rows.source.showing(self.progress):
            fit = new_fit(rows, groups, settings, n_threads)
        self._advance(lambda _: fit)
        return self

    def _predictor(
        self, fit: Fit, X: Any, y: Any = None, sample_weight: Any = None, labels: Labels | None = None
    ) -> tuple[RowSource, Callable[..., FloatArray]]:
        """The rows, and the function from a batch of them to its linear predictor."""
        solution, n_threads = fit.solution(), resolve_threads(self.n_threads)
        levels = {
            column: Levels(fit.levels[column].label, codes, closed=True)
            for column, codes in solution.levels.items()
        }
        name = type(self).__name__
        rows = ModelRows(
            X, y, sample_weight, fit.formula, estimator=name, loss=None, levels=levels, labels=labels
        )
        design, raw = Design(fit.formula, solution.n_levels, solution.shift), solution.raw[None]

        def predict(batch: Batch, out: FloatArray | None = None) -> FloatArray:
            return design.multiply(batch._replace(y=None, weight=None), raw, n_threads, out=out)[:, 0]

        return rows.source, predict

    def _linear_predictor(self, fit: Fit, X: Any) -> FloatArray:
        source, predict = self._predictor(fit, X)
        if source.n_rows is None:
            return np.concatenate([np.empty(0), *map(predict, source)])
        result = np.empty(source.n_rows)
        for batch in source:
            predict(batch, result[batch.first_row :][: len(batch.X), None])
        return result

    def covariance(self, kind: str = "bayesian", *, with_intercept: bool = False) -> FloatArray:
        """The covariance of `coef_`, NaN where the data cannot give it.

        That is so for aliased and separating columns, and for a robust error that rests on one or two rows or
        clusters. The last draws an `InferenceWarning`.

        Parameters
        ----------
        kind : {"bayesian", "frequentist", "sandwich", "clustered"}
            "bayesian" allows for the bias of smoothing, and "frequentist" does not. "sandwich" also
            survives a wrong variance function, and "clustered" dependence within `groups`.
        with_intercept : bool
            Put the intercept first.
        """
        first = int(not with_intercept)
        return _reporting.covariance(self._fitted(), kind)[first:, first:].copy()

    def stderr(self, kind: str = "bayesian", *, with_intercept: bool = False) -> FloatArray:
        """The standard errors of `coef_`.

        Parameters
        ----------
        kind, with_intercept
            As for `covariance`.
        """
        return _reporting.standard_errors(self._fitted(), kind)[int(not with_intercept) :]

    def interval(
        self, level: float = 0.95, *, kind: str = "bayesian", with_intercept: bool = False
    ) -> FloatArray:
        """Confidence intervals for `coef_`, one row (low, high) each.

        Parameters
        ----------
        level : float
            The chance that each interval covers its coefficient.
        kind, with_intercept
            As for `covariance`.
        """
        fit = self._fitted()
        widths = _reporting.standard_errors(fit, kind) * _reporting.half_width(fit, kind, level)
        return (fit.solution().coefficients[:, None] + np.outer(widths, [-1, 1]))[int(not with_intercept) :]

    def effect(self, term: Any, grid: Any = None, *, level: float = 0.95) -> Effect:
        """One smooth term with its pointwise band, on the scale of the linear predictor.

        Parameters
        ----------
        term : Spline, Kernel, its column or columns, or its label such as "s(age)"
        grid : array of shape (m,) or (m, columns), optional
            For a term of one column, the default is 100 points across its range.
        level : float
        """
        return _reporting.effect(self._fitted(), term, grid, level)

    def summary(self, kind: str | None = None, *, level: float = 0.95) -> str:
        """A table of the coefficients and smooths.

        Parameters
        ----------
        kind : str, optional
            As for `covariance`. By default "clustered" if the fit had groups, else the loss's first.
        level : float
        """
        return _reporting.summary(self._fitted(), type(self).__name__, kind, level)

    def _solution(self) -> Solution:
        return self._fitted().solution()

    @property
    def coef_(self) -> FloatArray:
        """θ, without the intercept."""
        return self._solution().coefficients[1:].copy()

    @property
    def coef_names_(self) -> list[str]:
        """The name of each entry of `coef_`."""
        return list(self._solution().names)

    @property
    def intercept_(self) -> float:
        """The constant term."""
        return float(self._solution().coefficients[0])

    @property
    def aliased_(self) -> list[str]:
        """The columns that depend on earlier ones."""
        return list(self._solution().aliased)

    @property
    def edf_(self) -> float:
        """The effective degrees of freedom of the whole model."""
        return self._solution().edf

    @property
    def term_edf_(self) -> dict[str, float]:
        """The effective degrees of freedom of each smooth, by its label."""
        return dict(self._solution().term_edf)

    @property
    def penalties_(self) -> dict[str, float]:
        """λ for each smooth, by its label."""
        return dict(self._solution().penalties)

    @property
    def deviance_(self) -> float:
        """The deviance of the fitted rows, without the penalties."""
        return self._solution().deviance

    @property
    def scale_(self) -> float:
        """The dispersion φ: for squared loss, the variance of a row of weight 1."""
        return self._solution().scale

    @property
    def min_eigenvalue_(self) -> float:
        """The smallest positive eigenvalue of ΦᵀΦ / n."""
        return self._solution().min_eigenvalue

    @property
    def n_samples_(self) -> int:
        """The number of rows of positive weight."""
        return self._fitted().moments.factor.n_samples

    @property
    def n_iter_(self) -> int:
        """The number of iterations that the solver took."""
        return self._solution().n_iter

    @classmethod
    def _migrate(cls, version: int, saved: dict[str, Any]) -> dict[str, Any]:
        """Version 1 had only even knots, which are the default, and kept no bins and no warnings."""
        if version != 1:
            return super()._migrate(version, saved)
        if (state := saved["state"]) is None:
            return saved
        solution = state["solution"] and {**state["solution"], "doubts": {}, "notes": {}}
        return {
            **saved,
            "state": {
                **state,
                "moments": {**state["moments"], "bins": None},
                "solution": solution,
                "standing": [],
            },
        }

    def _load_state(self, saved: dict[str, Any]) -> Fit:
        return Fit.load(saved)
