"""The regressor and the classifier."""

from collections.abc import Hashable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.base import ClassifierMixin, RegressorMixin

from .._core import FloatArray, offered_unless, public, resolve_threads
from .._data import CACHE_SIZE, SUPERVISED
from .._estimators import accuracy, r_squared
from ._fitting import Fit, continue_fit
from ._merging import merged_fits, require_same_terms
from ._model import PartiallyLinearModel
from ._rows import ModelRows, require_response, rows_like_fitted
from ._settings import LOSSES, Settings, check_settings
from .families._labels import ScoredLabels


def _clipped(settings: Settings, values: FloatArray) -> FloatArray:
    limits = settings.prediction_range
    return values if limits is None else np.clip(values, *limits, out=values)


def _expected_response(settings: Settings, values: FloatArray) -> FloatArray:
    if LOSSES[settings.loss].link == "log":
        with np.errstate(over="ignore"):
            np.exp(values, out=values)
    return _clipped(settings, values)


def _likelier_class(settings: Settings, classes: NDArray[Any], values: FloatArray) -> NDArray[Any]:
    return classes.take((_clipped(settings, values) > 0).view(np.uint8))


def _probabilities(settings: Settings, values: FloatArray) -> FloatArray:
    multiple = 2 if settings.loss == "exponential" else 1  # it estimates half the log-odds
    result: FloatArray = expit(np.outer(_clipped(settings, values), [-multiple, multiple]))
    return result


def _takes_several_passes(model: "GPLMRegressor") -> str | None:
    return (
        None
        if model.loss == "squared"
        else f'the "{model.loss}" loss takes several passes; pass Chunks to fit'
    )


def _has_no_probabilities(model: "GPLMClassifier") -> str | None:
    loss = model.loss if model._state is None else model._state.settings.loss
    return 'the "hinge" loss does not estimate probabilities; use "logistic"' if loss == "hinge" else None


@public("instfast.gplm")
class GPLMRegressor(RegressorMixin, PartiallyLinearModel):  # type: ignore[misc]
    """A generalized partially linear model, link(E y) = φ(x)ᵀθ + h(x) + offset, with θ unpenalised.

    Parameters
    ----------
    smooth : Spline, Kernel, column name or index, or a list of them
        The terms of h. A bare column means `Spline(column)`.
    linear : column name, index or Factor, or a list of them, optional
        The columns of φ. By default, every column that is not otherwise used.
    loss : {"squared", "poisson", "gamma", "huber"}
        "poisson" and "gamma" have the log link.
    offset : column name or index, optional
        Added to the linear predictor, in `predict` too. For an exposure, give its logarithm.
    criterion : {"reml", "gcv"}
        How the penalties that the terms leave open are chosen.
    safeguard : {"clip", "ridge"}, optional
        Raise the eigenvalues of θ's unscaled Gramian to 1/n, or add 1/n to them. The intercept is spared.
    prediction_range : (low, high), optional
        Clip predictions to it.
    fit_intercept : bool
    epsilon : float
        Where Huber's loss turns linear, in units of a robust scale that is estimated with the fit.
    max_iter : int
    missing : {"raise", "drop"}
        Whether a row with a missing value is an error, or is left out. A fit counts such rows in
        `n_dropped_`, and their predictions are NaN.
    unseen : {"raise", "nan"}
        Whether a level that the fit did not see is an error, or is predicted as NaN and left out of `score`.
    cache_size : float
        The megabytes in which a fit of several passes may keep rows that it had to decode or convert.
        Beyond that it reads them again for each pass.
    n_threads : int, optional
        None takes OpenMP's limit. The result does not depend on it.
    progress : bool
        Show a progress bar while a fit reads its rows.

    Attributes
    ----------
    coef_, coef_names_ : θ, and names such as "education" and "region[south]"
    intercept_ : float
    aliased_ : list of str
        Columns that depend on earlier ones. Their coefficient is 0 and their standard error NaN.
    edf_, term_edf_ : the effective degrees of freedom of the model, and of each smooth by its label
    penalties_ : dict
        λ for each smooth.
    deviance_, scale_ : float
    min_eigenvalue_ : float
        The smallest positive eigenvalue of ΦᵀΦ / n, where Φ includes the intercept's column.
    n_samples_, n_iter_ : int
    """

    _classifies = False

    def __init__(
        self,
        smooth: Any = (),
        *,
        linear: Any = None,
        loss: str = "squared",
        offset: Hashable | None = None,
        criterion: str = "reml",
        safeguard: str | None = None,
        prediction_range: tuple[float, float] | None = None,
        fit_intercept: bool = True,
        epsilon: float = 1.345,
        max_iter: int = 100,
        missing: str = "raise",
        unseen: str = "raise",
        cache_size: float = CACHE_SIZE,
        n_threads: int | None = None,
        progress: bool = False,
    ) -> None:
        self.smooth = smooth
        self.linear = linear
        self.loss = loss
        self.offset = offset
        self.criterion = criterion
        self.safeguard = safeguard
        self.prediction_range = prediction_range
        self.fit_intercept = fit_intercept
        self.epsilon = epsilon
        self.max_iter = max_iter
        self.missing = missing
        self.unseen = unseen
        self.cache_size = cache_size
        self.n_threads = n_threads
        self.progress = progress

    @offered_unless(_takes_several_passes)
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add rows. The solution is computed when it is next read, and equals that of one `fit`.

        For squared loss only. Splines need `bounds`, and kernels an array of `centers`. The first call
        fixes the terms; levels may appear at any time.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.
        """
        settings, n_threads = check_settings(self.__dict__, classifies=False), resolve_threads(self.n_threads)

        def add(fit: Fit | None) -> tuple[Fit | None, int]:
            if fit is None:
                source, structure = self._new_rows(SUPERVISED, X, y, sample_weight)
            else:
                structure, levels = (
                    fit.structure,
                    {column: known.copy() for column, known in fit.levels.items()},
                )
                source = rows_like_fitted(
                    structure, levels, X, y, sample_weight, roles=SUPERVISED, **self._reading()
                )
                require_response(source, y, type(self).__name__)
            if structure is None:
                return None, 0
            with source.showing(self.progress):
                after = continue_fit(fit, ModelRows(source, structure, self.loss), settings, n_threads)
            self._review_levels(source, fit.levels if fit else {})
            return after, source.n_dropped

        self._advance_counting(add)
        return self

    @offered_unless(_takes_several_passes)
    def merge(self, other: "GPLMRegressor") -> Self:
        """Add the rows that another model has seen, as `partial_fit` would, and return self.

        Parameters
        ----------
        other : GPLMRegressor
            With the same columns and terms, which must suit `partial_fit`. It does not change, and may have
            seen other levels.
        """
        settings = check_settings(self.__dict__, classifies=False)

        def merged(fit: Fit | None, later: Fit) -> Fit:
            if fit is None:
                is_factor = later.structure.baselines.__contains__
                require_same_terms(
                    self._terms.resolve(later.columns, is_factor, lambda _: "levels."), later.given
                )
            return merged_fits(fit, later, settings)

        return self._merge(other, merged)

    def predict(self, X: Any, *, lazy: bool = False) -> Any:
        """The expected response of each row.

        Parameters
        ----------
        X : array, data frame, file or query of shape (n, d), or chunks
            It needs the columns that the model uses.
        lazy : bool
            For a Dask array or DataFrame, return another that stays on the workers.
        """
        fit = self._fitted()
        return self._map(fit, X, partial(_expected_response, fit.settings), "prediction", lazy)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R² of the predictions, as scikit-learn defines it.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`. The rows are read once.
        """
        fit = self._fitted()
        source, predict = self._predictor(fit, X, y, sample_weight)
        n_threads = resolve_threads(self.n_threads)
        return r_squared(source, lambda block: _expected_response(fit.settings, predict(block, n_threads)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss in ("poisson", "gamma")
        return tags


@public("instfast.gplm")
class GPLMClassifier(ClassifierMixin, PartiallyLinearModel):  # type: ignore[misc]
    """A partially linear model of two classes, with decision function φ(x)ᵀθ + h(x) + offset.

    Parameters
    ----------
    loss : {"logistic", "exponential", "hinge"}
        "hinge" is the support vector machine with θ as its unpenalised offset; a `penalty` of λ is
        scikit-learn's C = 1/λ. It has no covariances, probabilities or degrees of freedom.
        "exponential" has the sandwich and clustered covariances only.
    prediction_range : (low, high), optional
        Clip the decision function to it.
    smooth, linear, offset, criterion, safeguard, fit_intercept, max_iter, missing, unseen, cache_size
        As for `GPLMRegressor`.
    n_threads, progress
        As for `GPLMRegressor`.

    Attributes
    ----------
    classes_ : array of shape (2,)
        In sort order. A positive decision function favours the second. The other attributes are
        those of `GPLMRegressor`.
    """

    _classifies = True

    def __init__(
        self,
        smooth: Any = (),
        *,
        linear: Any = None,
        loss: str = "logistic",
        offset: Hashable | None = None,
        criterion: str = "reml",
        safeguard: str | None = None,
        prediction_range: tuple[float, float] | None = None,
        fit_intercept: bool = True,
        max_iter: int = 100,
        missing: str = "raise",
        unseen: str = "raise",
        cache_size: float = CACHE_SIZE,
        n_threads: int | None = None,
        progress: bool = False,
    ) -> None:
        self.smooth = smooth
        self.linear = linear
        self.loss = loss
        self.offset = offset
        self.criterion = criterion
        self.safeguard = safeguard
        self.prediction_range = prediction_range
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.missing = missing
        self.unseen = unseen
        self.cache_size = cache_size
        self.n_threads = n_threads
        self.progress = progress

    @property
    def classes_(self) -> NDArray[Any]:
        """The two classes, in sort order."""
        return np.array(self._fitted().classes)

    def decision_function(self, X: Any, *, lazy: bool = False) -> Any:
        """The linear predictor of each row: for the logistic loss, the log-odds of the second class.

        Parameters
        ----------
        X : array, data frame, file or query of shape (n, d), or chunks
            It needs the columns that the model uses.
        lazy : bool
            For a Dask array or DataFrame, return another that stays on the workers.
        """
        fit = self._fitted()
        return self._map(fit, X, partial(_clipped, fit.settings), "decision", lazy)

    def predict(self, X: Any, *, lazy: bool = False) -> Any:
        """The likelier class of each row. If a row is left out, the array's type widens to hold NaN.

        Parameters
        ----------
        X : array, data frame, file or query of shape (n, d), or chunks
            It needs the columns that the model uses.
        lazy : bool
            For a Dask array or DataFrame, return another that stays on the workers.
        """
        fit, classes = self._fitted(), self.classes_
        return self._map(fit, X, partial(_likelier_class, fit.settings, classes), "prediction", lazy, classes)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The weighted share of rows that are classified right. A class that the fit did not see is wrong.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`. The rows are read once.
        """
        fit = self._fitted()
        labels = ScoredLabels("y", {level: code for code, level in enumerate(fit.classes or ())})
        source, predict = self._predictor(fit, X, y, sample_weight, labels=labels)
        n_threads = resolve_threads(self.n_threads)
        return accuracy(source, lambda block: _clipped(fit.settings, predict(block, n_threads)) > 0)

    @offered_unless(_has_no_probabilities)
    def predict_proba(self, X: Any, *, lazy: bool = False) -> Any:
        """The probability of each class, shape (n, 2).

        Parameters
        ----------
        X : array, data frame, file or query of shape (n, d), or chunks
            It needs the columns that the model uses.
        lazy : bool
            For a Dask array or DataFrame, return another that stays on the workers.
        """
        fit = self._fitted()
        return self._map(fit, X, partial(_probabilities, fit.settings), tuple(fit.classes or ()), lazy)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
