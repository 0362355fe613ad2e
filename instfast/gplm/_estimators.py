"""The regressor and the classifier."""

from collections.abc import Hashable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.base import ClassifierMixin, RegressorMixin

from .._core import FloatArray, public, resolve_threads
from .._core._conditional import offered_unless
from .._core._estimator import map_blocks
from .._core._scores import accuracy, r_squared
from ._fitting import Fit, continue_fit
from ._levels import ScoredLabels
from ._model import PartiallyLinearModel
from ._rows import ModelRows
from ._settings import LOSSES, check_settings


def _clipped(values: FloatArray, fit: Fit) -> FloatArray:
    limits = fit.settings.prediction_range
    return values if limits is None else np.clip(values, *limits, out=values)


def _expected_response(values: FloatArray, fit: Fit) -> FloatArray:
    if LOSSES[fit.settings.loss].link == "log":
        with np.errstate(over="ignore"):
            np.exp(values, out=values)
    return _clipped(values, fit)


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

        def add(fit: Fit | None) -> Fit | None:
            if fit is None:
                rows = self._new_rows(X, y, sample_weight)
            else:
                levels, name = (
                    {column: known.copy() for column, known in fit.levels.items()},
                    type(self).__name__,
                )
                rows = ModelRows(
                    X, y, sample_weight, fit.formula, estimator=name, loss=self.loss, levels=levels
                )
            with rows.source.showing(self.progress):
                return continue_fit(fit, rows, settings, n_threads)

        self._advance(add)
        return self

    def predict(self, X: Any) -> FloatArray:
        """The expected response of each row.

        Parameters
        ----------
        X : array, data frame or Dask array of shape (n, d), or chunks
            It needs the columns that the model uses.
        """
        fit = self._fitted()
        return _expected_response(self._linear_predictor(fit, X), fit)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R² of the predictions, as scikit-learn defines it.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`. The rows are read once.
        """
        fit = self._fitted()
        source, predict = self._predictor(fit, X, y, sample_weight)
        return r_squared(source, lambda block: _expected_response(predict(block), fit))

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
    smooth, linear, offset, criterion, safeguard, fit_intercept, max_iter, n_threads, progress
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
        self.n_threads = n_threads
        self.progress = progress

    @property
    def classes_(self) -> NDArray[Any]:
        """The two classes, in sort order."""
        return np.array(self._fitted().classes)

    def decision_function(self, X: Any) -> FloatArray:
        """The linear predictor of each row: for the logistic loss, the log-odds of the second class.

        Parameters
        ----------
        X : array, data frame or Dask array of shape (n, d), or chunks
            It needs the columns that the model uses.
        """
        fit = self._fitted()
        return _clipped(self._linear_predictor(fit, X), fit)

    def predict(self, X: Any) -> NDArray[Any]:
        """The likelier class of each row.

        Parameters
        ----------
        X : array, data frame or Dask array of shape (n, d), or chunks
            It needs the columns that the model uses.
        """
        fit, classes = self._fitted(), self.classes_
        source, predict = self._predictor(fit, X)
        return map_blocks(
            source, lambda block: classes[(_clipped(predict(block), fit) > 0).view(np.uint8)], classes.dtype
        )

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The weighted share of rows that are classified right. A class that the fit did not see is wrong.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`. The rows are read once.
        """
        fit = self._fitted()
        labels = ScoredLabels("y", {level: code for code, level in enumerate(fit.classes or ())})
        source, predict = self._predictor(fit, X, y, sample_weight, labels)
        return accuracy(source, lambda block: _clipped(predict(block), fit) > 0)

    @offered_unless(_has_no_probabilities)
    def predict_proba(self, X: Any) -> FloatArray:
        """The probability of each class, shape (n, 2).

        Parameters
        ----------
        X : array, data frame or Dask array of shape (n, d), or chunks
            It needs the columns that the model uses.
        """
        multiple = 2 if self._fitted().settings.loss == "exponential" else 1  # it estimates half the log-odds
        fit = self._fitted()
        source, predict = self._predictor(fit, X)
        return map_blocks(
            source,
            lambda block: expit(np.outer(_clipped(predict(block), fit), [-multiple, multiple])),
            (np.float64, (2,)),
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
