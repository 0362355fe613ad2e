"""What the regressor and the classifier share."""

from collections.abc import Callable, Collection, Hashable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from .._core import FloatArray, resolve_threads, warn
from .._data import ROLES, SUPERVISED, Batch, DataWarning, Levels, RowSource, check_cache_size, map_rows
from .._estimators import Estimator
from ._fitting import Fit, new_fit
from ._rows import doubts_about_factors, new_rows, no_rows, require_response, rows_like_fitted
from ._settings import check_choice, check_settings
from ._solution import Solution
from .families._labels import Labels
from .inference import _reporting
from .inference._reporting import Effect
from .terms._design import Design
from .terms._structure import Structure, Terms

_UNSEEN = ("raise", "nan")
_STEP = 1 << 17

Finish = Callable[[FloatArray], NDArray[Any]]  # it may change its argument


def _linear_predictor(
    design: Design, raw: FloatArray, batch: Batch, n_threads: int, out: FloatArray | None = None
) -> FloatArray:
    return design.multiply(batch, raw, n_threads, out=out)[:, 0]


def _fill(
    predict: Callable[..., FloatArray], finish: Finish, batch: Batch, out: NDArray[Any], n_threads: int
) -> None:
    if out.ndim == 1 and out.dtype == np.float64:
        predict(batch, n_threads, out[:, None])
        for first in range(0, len(out), _STEP):
            out[first : first + _STEP] = finish(out[first : first + _STEP])
        return
    for block in batch.parts():
        out[block.first_row - batch.first_row :][: len(block.X)] = finish(predict(block, n_threads))


class PartiallyLinearModel(Estimator[Fit]):
    _format_version = 3
    _classifies: ClassVar[bool]
    smooth: Any
    linear: Any
    offset: Hashable | None
    loss: str
    unseen: str
    cache_size: float
    n_threads: int | None
    progress: bool

    @property
    def _terms(self) -> Terms:
        return Terms(self.smooth, self.linear, self.offset)

    def _new_rows(
        self, roles: Collection[str], X: Any, y: Any, *others: Any
    ) -> tuple[RowSource, Structure | None]:
        labels = Labels("y") if self._classifies else None
        source, structure = new_rows(
            self._terms, X, y, *others, roles=roles, labels=labels, **self._reading()
        )
        require_response(source, y, type(self).__name__)
        return source, structure

    def _review_levels(self, source: RowSource, before: dict[int, Levels]) -> None:
        """Warn of what the source's levels show and those from `before` did not."""
        assert source.columns is not None
        n_levels = [sum(len(known.codes) for known in levels.values()) for levels in (before, source.levels)]
        if n_levels[0] == n_levels[1] and source.clusters is None:
            return
        chosen = self._terms.factors(source.columns)
        earlier = doubts_about_factors(source, before, chosen) if before else {}
        for key, message in doubts_about_factors(source, source.levels, chosen).items():
            if key not in earlier:
                warn(message, DataWarning)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the model, forgetting any earlier fit.

        Parameters
        ----------
        X : array, data frame, file or query of shape (n, d), or chunks
            Chunks are dicts that carry their own "y", "sample_weight" and "groups", or frames in which
            these name columns. A column that is named so is no feature, unless a term names it too.
        y : array of shape (n,) or column name
        sample_weight : array of shape (n,) or column name, optional
            Precision weights: a row's variance is the scale over its weight. n counts the rows of
            positive weight.
        groups : array of shape (n,) or column name, optional
            Cluster labels, for the "clustered" covariance. With chunks, an array is for all their rows.
        """
        settings = check_settings(self.__dict__, classifies=self._classifies)
        n_threads, cache_bytes = resolve_threads(self.n_threads), check_cache_size(self.cache_size)
        check_choice(self.unseen, "unseen", _UNSEEN)
        source, structure = self._new_rows(ROLES, X, y, sample_weight, groups)
        if structure is None:
            raise no_rows(source)
        with source.showing(self.progress):
            fit = new_fit(
                source, structure, settings, n_threads, cache_bytes, partial(self._review_levels, source, {})
            )
        self._advance_counting(lambda _: (fit, source.n_dropped), anew=True)
        return self

    def _predictor(
        self, fit: Fit, X: Any, *vectors: Any, labels: Labels | None = None
    ) -> tuple[RowSource, Callable[..., FloatArray]]:
        """The rows, and the function from a batch of them to its linear predictor."""
        solution, unseen = fit.solution(), check_choice(self.unseen, "unseen", _UNSEEN)
        levels = {
            column: Levels(fit.levels[column].label, codes, closed=True, unseen=unseen)
            for column, codes in solution.levels.items()
        }
        roles = SUPERVISED if vectors else ()
        source = rows_like_fitted(
            fit.structure, levels, X, *vectors, roles=roles, labels=labels, **self._reading()
        )
        design = Design(fit.structure, solution.n_levels, solution.shift)
        return source, partial(_linear_predictor, design, solution.raw[None])

    def _map(self, fit: Fit, X: Any, finish: Finish, names: Any, lazy: bool, classes: Any = None) -> Any:
        """finish(linear predictor) for each row."""
        source, predict = self._predictor(fit, X)
        fill = partial(_fill, predict, finish)
        return map_rows(source, fill, resolve_threads(self.n_threads), names, classes=classes, lazy=lazy)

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
