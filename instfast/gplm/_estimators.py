"""The regressor and the classifier."""

from collections.abc import Hashable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin

from .._core import FloatArray, offered_unless, public, resolve_threads
from .._data import CACHE_SIZE, SUPERVISED
from .._estimators import accuracy, r_squared
from ._fitting import Fit, continue_fit
from ._merging import merged_fits, require_same_terms
from ._model import PartiallyLinearModel
from ._predicting import Predictor
from ._rows import ModelRows, require_response, rows_like_fitted
from ._settings import Settings
from ._specification import response_and_weights
from .families._classes import Classes
from .families._family import Family
from .families._links import Link
from .families._table import FAMILIES, family_of


def _clipped(settings: Settings, values: FloatArray) -> FloatArray:
    limits = settings.prediction_range
    return values if limits is None else np.clip(values, *limits, out=values)


def _expected_response(settings: Settings, link: Link, eta: FloatArray) -> FloatArray:
    return _clipped(settings, link.mean(eta[:, 0]))


def _mean_slopes(link: Link, eta: FloatArray) -> FloatArray:
    return link.slope(eta)[:, None]


def _decisions(settings: Settings, eta: FloatArray) -> FloatArray:
    return (
        _clipped(settings, eta[:, 0])
        if eta.shape[1] == 1
        else np.pad(_clipped(settings, eta), [(0, 0), (1, 0)])
    )


def _decision_slopes(eta: FloatArray) -> FloatArray:
    slopes = np.eye(1) if eta.shape[1] == 1 else np.eye(eta.shape[1] + 1)[:, 1:]
    return np.broadcast_to(slopes, (len(eta), *slopes.shape))


def _likeliest(settings: Settings, family: Classes, eta: FloatArray) -> NDArray[Any]:
    """The place of each row's class."""
    values = _decisions(settings, eta)
    return (values > family.threshold).view(np.uint8) if values.ndim == 1 else values.argmax(axis=1)


def _likeliest_class(
    settings: Settings, family: Classes, classes: NDArray[Any], eta: FloatArray
) -> NDArray[Any]:
    return classes.take(_likeliest(settings, family, eta))


def _probabilities(settings: Settings, family: Classes, eta: FloatArray) -> FloatArray:
    return family.probabilities(_clipped(settings, eta))


def _takes_several_passes(model: "GPLMRegressor") -> str | None:
    is_one_pass = isinstance(model.loss, str) and FAMILIES.get(model.loss, Family).method == "least squares"
    return None if is_one_pass else f'the "{model.loss}" loss takes several passes; pass Chunks to fit'


def _has_no_probabilities(model: "GPLMClassifier") -> str | None:
    loss = model.loss if model._state is None else model._state.settings.loss
    return 'the "hinge" loss does not estimate probabilities; use "logistic"' if loss == "hinge" else None


@public("instfast.gplm")
class GPLMRegressor(RegressorMixin, PartiallyLinearModel):  # type: ignore[misc]
    """A generalized partially linear model, link(E y) = φ(x)ᵀθ + h(x) + offset, with θ unpenalised.

    Parameters
    ----------
    smooth : Spline, TensorSpline, Kernel, Random, column name or index, or a list of them
        The terms of h. A bare column means `Spline(column)`.
    linear : column name, index, Factor or Interaction, or a list of them, optional
        The columns of φ. By default, every column that is not otherwise used, and any `by` factor.
    absorb : column name or index, or a list of them
        Fixed effects, for factors of up to millions of levels. They get no standard errors, and are read
        from `fixed_effects_`.
    formula : str, optional
        The response and all the terms, in place of `smooth`, `linear`, `absorb` and `offset`:
        "log(y) ~ a*b + s(x, by=g) + te(u, v) | firm + year", in the notation of mgcv and fixest.
    loss : str
        "squared", "huber" or "quantile" for any number. With the log link: "poisson", "quasipoisson" or
        "negative_binomial" for counts, "gamma" for positive amounts, and "tweedie" for amounts with zeros.
        "binomial" for shares, with the numbers of trials as weights, and "beta" for 0 < y < 1.
    link : {"logit", "probit", "cloglog"}, optional
        For "binomial" and "beta", whose default is "logit".
    power : float, optional
        For "tweedie", whose variance is scale · μ^power, with 1 < power < 2. By default it is estimated.
    theta : float, optional
        For "negative_binomial", whose variance is μ + μ² / theta. By default it is estimated.
    offset : column name or index, optional
        Added to the linear predictor, in `predict` too. For an exposure, give its logarithm.
    criterion : {"reml", "gcv"}
        How the penalties that the terms leave open are chosen.
    select : bool
        Give the line in each spline a penalty too, so that a spline can vanish altogether.
    safeguard : {"clip", "ridge"}, optional
        Raise the eigenvalues of θ's unscaled Gramian to 1/n, or add 1/n to them. The intercept is spared.
    prediction_range : (low, high), optional
        Clip predictions to it.
    fit_intercept : bool
    epsilon : float
        Where Huber's loss turns linear, in units of a robust scale that is estimated with the fit.
    quantile : float
        Which quantile of the response the "quantile" loss fits, between 0 and 1.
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
    deviance_, scale_, reml_, aic_ : float
    family_params_ : dict
    feature_importances_ : array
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
        absorb: Any = (),
        formula: str | None = None,
        loss: str = "squared",
        link: str | None = None,
        power: float | None = None,
        theta: float | None = None,
        offset: Hashable | None = None,
        criterion: str = "reml",
        select: bool = False,
        safeguard: str | None = None,
        prediction_range: tuple[float, float] | None = None,
        fit_intercept: bool = True,
        epsilon: float = 1.345,
        quantile: float = 0.5,
        max_iter: int = 100,
        missing: str = "raise",
        unseen: str = "raise",
        cache_size: float = CACHE_SIZE,
        n_threads: int | None = None,
        progress: bool = False,
    ) -> None:
        self.smooth = smooth
        self.linear = linear
        self.absorb = absorb
        self.formula = formula
        self.loss = loss
        self.link = link
        self.power = power
        self.theta = theta
        self.offset = offset
        self.criterion = criterion
        self.select = select
        self.safeguard = safeguard
        self.prediction_range = prediction_range
        self.fit_intercept = fit_intercept
        self.epsilon = epsilon
        self.quantile = quantile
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
        settings, n_threads = self._settings(), resolve_threads(self.n_threads)

        def add(fit: Fit | None) -> tuple[Fit | None, int]:
            if fit is None:
                source, structure = self._new_rows(SUPERVISED, X, y, sample_weight)
            else:
                structure, levels = (
                    fit.structure,
                    {column: known.copy() for column, known in fit.levels.items()},
                )
                vectors = response_and_weights(structure.formula, self.loss, y, sample_weight)
                source = rows_like_fitted(structure, levels, X, *vectors, roles=SUPERVISED, **self._reading())
                require_response(source, y, type(self).__name__)
            if structure is None:
                return None, 0
            with source.showing(self.progress):
                after = continue_fit(
                    fit, ModelRows(source, structure, family_of(settings)), settings, n_threads
                )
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
        settings = self._settings()

        def merged(fit: Fit | None, later: Fit) -> Fit:
            if fit is None:
                is_factor = later.structure.factors.__contains__
                require_same_terms(
                    self._specification.resolve(later.columns, is_factor, lambda _: "levels."), later.given
                )
            return merged_fits(fit, later, settings)

        return self._merge(other, merged)

    def predict(
        self, X: Any, *, return_std: bool = False, kind: str | None = None, lazy: bool = False
    ) -> Any:
        """The expected response of each row.

        Parameters
        ----------
        X : array, data frame, file or query of shape (n, d), or chunks
            It needs the columns that the model uses.
        lazy : bool
            For a Dask array or DataFrame, return another that stays on the workers.
        return_std : bool
            Return the standard errors too, which describe the expected response and not a new response.
        kind : str, optional
            Their covariance, as for `summary`.
        """
        settings, link = self._fitted().settings, self._fitted().family.link
        finish, slopes = partial(_expected_response, settings, link), partial(_mean_slopes, link)
        return self._predict(X, finish, slopes, "prediction", lazy, return_std, kind)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R² of the predictions, as scikit-learn defines it.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`. The rows are read once.
        """
        fit = self._fitted()
        source, predict = self._fitted_rows(fit, X, y, sample_weight), Predictor(fit)
        finish, n_threads = (
            partial(_expected_response, fit.settings, fit.family.link),
            resolve_threads(self.n_threads),
        )
        return r_squared(source, lambda block: finish(predict(block, n_threads)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = isinstance(self.loss, str) and bool(
            FAMILIES.get(self.loss, Family).domain
        )
        return tags


@public("instfast.gplm")
class GPLMClassifier(ClassifierMixin, PartiallyLinearModel):  # type: ignore[misc]
    """A partially linear model of classes, with decision function φ(x)ᵀθ + h(x) + offset.

    Parameters
    ----------
    loss : {"logistic", "exponential", "hinge"}
        "logistic" takes more than two classes, and then has a decision function for each but the first.
        "hinge" is the support vector machine with θ as its unpenalised offset; a `penalty` of λ is
        scikit-learn's C = 1/λ. It has no covariances, probabilities or degrees of freedom.
        "exponential" has the sandwich and clustered covariances only.
    link : {"logit", "probit", "cloglog"}, optional
        For "logistic" with two classes. With "cloglog" they are equally likely at a decision function of
        log log 2, not 0.
    prediction_range : (low, high), optional
        Clip the decision function to it.
    smooth, linear, formula, offset, criterion, select, safeguard, fit_intercept, max_iter, missing, unseen
        As for `GPLMRegressor`.
    absorb, cache_size, n_threads, progress
        As for `GPLMRegressor`.

    Attributes
    ----------
    classes_ : array
        In sort order. A positive decision function favours the second. The other attributes are
        those of `GPLMRegressor`.
    """

    _classifies = True

    def __init__(
        self,
        smooth: Any = (),
        *,
        linear: Any = None,
        absorb: Any = (),
        formula: str | None = None,
        loss: str = "logistic",
        link: str | None = None,
        offset: Hashable | None = None,
        criterion: str = "reml",
        select: bool = False,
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
        self.absorb = absorb
        self.formula = formula
        self.loss = loss
        self.link = link
        self.offset = offset
        self.criterion = criterion
        self.select = select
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
    def _family(self) -> Classes:
        family = self._fitted().family
        assert isinstance(family, Classes)
        return family

    @property
    def classes_(self) -> NDArray[Any]:
        """The classes, in sort order."""
        return np.array(self._fitted().classes)

    def decision_function(
        self, X: Any, *, return_std: bool = False, kind: str | None = None, lazy: bool = False
    ) -> Any:
        """The linear predictor of each row: for the logistic loss, the log-odds of the second class.

        With more than two classes, there is a column for each: its log-odds against the first.

        Parameters
        ----------
        X : array, data frame, file or query of shape (n, d), or chunks
            It needs the columns that the model uses.
        lazy : bool
            For a Dask array or DataFrame, return another that stays on the workers.
        return_std : bool
            Return the standard errors too, which describe the linear predictor and not a new response.
        kind : str, optional
            Their covariance, as for `summary`.
        """
        fit = self._fitted()
        names = "decision" if fit.family.n_predictors == 1 else tuple(fit.classes or ())
        return self._predict(
            X, partial(_decisions, fit.settings), _decision_slopes, names, lazy, return_std, kind
        )

    def predict(self, X: Any, *, lazy: bool = False) -> Any:
        """The likeliest class of each row. If a row is left out, the array's type widens to hold NaN.

        Parameters
        ----------
        X : array, data frame, file or query of shape (n, d), or chunks
            It needs the columns that the model uses.
        lazy : bool
            For a Dask array or DataFrame, return another that stays on the workers.
        """
        fit, classes = self._fitted(), self.classes_
        finish = partial(_likeliest_class, fit.settings, self._family, classes)
        return self._map(fit, X, finish, "prediction", lazy, classes)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The weighted share of rows that are classified right. A class that the fit did not see is wrong.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`. The rows are read once.
        """
        fit = self._fitted()
        source, predict = self._fitted_rows(fit, X, y, sample_weight), Predictor(fit)
        finish, n_threads = partial(_likeliest, fit.settings, self._family), resolve_threads(self.n_threads)
        return accuracy(source, lambda block: finish(predict(block, n_threads)))

    @offered_unless(_has_no_probabilities)
    def predict_proba(
        self, X: Any, *, return_std: bool = False, kind: str | None = None, lazy: bool = False
    ) -> Any:
        """The probability of each class, shape (n, classes).

        Parameters
        ----------
        X : array, data frame, file or query of shape (n, d), or chunks
            It needs the columns that the model uses.
        lazy : bool
            For a Dask array or DataFrame, return another that stays on the workers.
        return_std : bool
            Return the standard errors too, which describe the probabilities and not a new response.
        kind : str, optional
            Their covariance, as for `summary`.
        """
        fit, family = self._fitted(), self._family
        finish, names = partial(_probabilities, fit.settings, family), tuple(fit.classes or ())
        return self._predict(X, finish, family.probability_slopes, names, lazy, return_std, kind)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.loss == "logistic" and self.link in (None, "logit")
        return tags
