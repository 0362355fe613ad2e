"""The ICA estimator."""

import copy
from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError

from .._core import FloatArray, offered_unless, public, resolve_threads
from .._data import CACHE_SIZE, Columns, RowSource, check_cache_size, map_rows, require_rereadable
from .._estimators import Estimator
from ._affine import Affine
from ._diagnostics import Diagnostics
from ._fitting import Fit, continue_fit, merged_fits, new_fit
from ._reliability import expected_errors
from ._settings import Settings, check_settings
from ._solution import Solution
from ._whitening import NoVariationError


def _why_no_partial_fit(ica: "ICA") -> str | None:
    fit = ica._state
    if ica.method == "likelihood":
        return '"likelihood" reads the data many times. Pass Chunks to fit, or use method="jade".'
    if fit is not None and fit.stream is None:
        return (
            f'this "{fit.settings.method}" fit kept no moments to continue from. '
            "Fit again on all the data, or call partial_fit on a new ICA."
        )
    return None


def _component_indices(components: Any, size: int) -> list[int]:
    indices = np.ravel(list(components) if np.iterable(components) else components)
    if indices.dtype == bool and indices.size == size and np.ndim(components):
        indices = np.flatnonzero(indices)
    if indices.size and indices.dtype.kind not in "iu":
        raise TypeError(f"components must be integer indices, or a mask of length {size}, got {components!r}")
    if np.any((indices < -size) | (indices >= size)):
        raise ValueError(f"components must be indices of the {size} components, got {components!r}")
    return sorted({int(index) % size for index in indices})


@public("instfast.ica")
class ICA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator[Fit]):  # type: ignore[misc]
    """Independent component analysis, x = mixing_ @ s + mean_, in memory that does not grow with T.

    Components have unit variance. They are ordered by how much of the standardised channels'
    variance they explain, and signed so that their largest standardised loading is positive.

    Parameters
    ----------
    n_components : int, float or None
        How many principal components to separate: a count, a share of the variance in (0, 1), or
        None for the rank of the data. "noisy" finds that many sources among all the channels.
    method : str
        "likelihood" is the most accurate on clean recordings, and reads them many times. "jade"
        takes one pass. So does "noisy", which Gaussian sensor noise does not bias, and "sobi", which
        parts sources that differ in spectrum, even Gaussian ones. "hkica", "dica", "mdica" and their
        recursive versions "hkica-r", "dica-r" and "mdica-r" are the spectral algorithms of the thesis.
        "auto" is "sobi" if `lags` is given, "likelihood" if the rows can be read again and there is no
        `halflife`, and else "jade".
    density : {"learned", "fixed"}
        Whether "likelihood" fits a density to each source, or chooses one of five fixed shapes.
    reject : "auto" or None
        Whether "likelihood" leaves out dropouts, and spikes or bursts that no source explains. Blinks,
        heartbeats and heavy tails are kept. The methods of one pass keep every row.
    lags : int or sequence of int, optional
        The lags of "sobi", in rows. A number n means 1 to n, and None means 12.
    halflife : float, optional
        For the methods of one pass, the number of later rows after which a row's weight has halved. With it,
        `partial_fit` follows a mixture that changes.
    warm_start : bool
        Start from the last solution that was computed, and keep its order and signs.
    n_trials : int
        Draws of a spectral method. The one that best explains the cumulant is kept.
    max_iter : int
        The most iterations or sweeps.
    tol : float, optional
        The stopping tolerance, which docs/ica-methods.md defines for each method. By default "likelihood",
        "jade" and "sobi" stop well within the sampling error.
    random_state : int, numpy.random.Generator or RandomState, optional
    missing : {"raise", "drop"}
        Whether a row with a missing value is an error, or is left out. A fit counts such rows in
        `n_dropped_`, and their sources are NaN.
    cache_size : float
        The megabytes in which a fit of several passes may keep rows that it had to decode or convert.
        Beyond that it reads them again for each pass.
    n_threads : int, optional
        None takes OpenMP's limit. The result does not depend on it.
    progress : bool
        Show a progress bar while rows are read.

    Attributes
    ----------
    mixing_ : array of shape (n_channels, n_components_)
    components_ : array of shape (n_components_, n_channels)
        The unmixing matrix; ``components_ @ mixing_`` is the identity.
    mean_ : array of shape (n_channels,)
    kurtosis_ : array of shape (n_components_,)
        Excess kurtosis.
    n_components_ : int
    method_ : str
        The method that was used.
    n_iter_ : int
    n_rejected_ : int
    rejected_spans_ : array of shape (n_spans, 2)
    diagnostics_ : Diagnostics
    """

    _format_version = 3

    def __init__(
        self,
        n_components: int | float | None = None,
        *,
        method: str = "auto",
        density: str = "learned",
        reject: str | None = "auto",
        lags: int | Sequence[int] | None = None,
        halflife: float | None = None,
        warm_start: bool = False,
        n_trials: int = 20,
        max_iter: int = 1000,
        tol: float | None = None,
        random_state: Any = None,
        missing: str = "raise",
        cache_size: float = CACHE_SIZE,
        n_threads: int | None = None,
        progress: bool = False,
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.density = density
        self.reject = reject
        self.lags = lags
        self.halflife = halflife
        self.warm_start = warm_start
        self.n_trials = n_trials
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.missing = missing
        self.cache_size = cache_size
        self.n_threads = n_threads
        self.progress = progress

    def fit(self, X: Any, y: Any = None) -> Self:
        """Separate a recording, forgetting any earlier rows.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_channels), or chunks of such rows
        y : ignored
        """
        settings, n_threads = check_settings(self.__dict__), resolve_threads(self.n_threads)
        cache_bytes, before = check_cache_size(self.cache_size), self._state if self.warm_start else None
        source = self._open(X, None if before is None else before.columns)
        with source.showing(self.progress):
            fit = new_fit(source, settings, self._earlier(before), n_threads, cache_bytes)
        self._advance_counting(lambda _: (fit, source.n_dropped), anew=True)
        return self

    @offered_unless(_why_no_partial_fit)
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add rows. The solution is computed when it is next read, and equals that of one `fit`.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_channels), or chunks of such rows
        y : ignored
        """
        settings, n_threads = check_settings(self.__dict__), resolve_threads(self.n_threads)

        def add(fit: Fit | None) -> tuple[Fit | None, int]:
            source = self._open(X, None if fit is None else fit.columns)
            with source.showing(self.progress):
                after = continue_fit(
                    fit, source, self._continuing(settings, fit), self._earlier(fit), n_threads
                )
            return after, source.n_dropped

        self._advance_counting(add)
        return self

    @offered_unless(_why_no_partial_fit)
    def merge(self, other: "ICA") -> Self:
        """Add the rows that another ICA has seen, as `partial_fit` would, and return self.

        Parameters
        ----------
        other : ICA
            Of the same channels, and given its rows by `partial_fit`. It does not change.
        """
        settings = check_settings(self.__dict__)
        return self._merge(
            other,
            lambda fit, later: merged_fits(fit, later, self._continuing(settings, fit), self._earlier(fit)),
        )

    def _continuing(self, settings: Settings, fit: Fit | None) -> Settings:
        """A generator's first draw stands, so that the chunking does not matter."""
        is_fixed = isinstance(self.random_state, Integral)
        return settings if fit is None or is_fixed else settings._replace(seed=fit.settings.seed)

    def _earlier(self, fit: Fit | None) -> FloatArray | None:
        return fit.latest if self.warm_start and fit is not None else None

    def _open(self, X: Any, columns: Columns | None) -> RowSource:
        if hasattr(X, "info") and hasattr(X, "get_data"):
            raise TypeError(
                f"X is MNE's {type(X).__name__}; fit it with instfast.ica.fit_mne, or pass its samples"
            )
        return RowSource(X, columns=columns, integers=True, times=False, **self._reading())

    def fit_transform(self, X: Any, y: Any = None) -> NDArray[Any]:
        """Fit, and return the sources of the same rows, which are therefore read twice.

        Parameters
        ----------
        X, y
            As for `fit`.
        """
        require_rereadable(X)
        sources: NDArray[Any] = self.fit(X).transform(X)
        return sources

    def transform(self, X: Any, *, lazy: bool = False) -> Any:
        """The sources, shape (n_samples, n_components_): float32 for float32 input, else float64.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_channels), or chunks of such rows
        lazy : bool
            For a Dask array or DataFrame, return another that stays on the workers.
        """
        solution = self._solution()
        return self._sources(X, Affine(solution.unmixing, before=solution.mean), lazy)

    def inverse_transform(self, X: Any, *, lazy: bool = False) -> Any:
        """The channels that the sources X mix to, shape (n_samples, n_channels).

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_components_), or chunks of such rows
            Columns are matched by their labels ica0, ica1, …. A single pandas, Polars or Dask DataFrame
            may instead have the numbers that its library gives to the columns of an array.
        lazy : bool
            For a Dask array or DataFrame, return another that stays on the workers.
        """
        from narwhals.dependencies import is_dask_dataframe, is_pandas_dataframe, is_polars_dataframe

        solution, names = self._solution(), tuple(self.get_feature_names_out())
        if is_pandas_dataframe(X) or is_polars_dataframe(X) or is_dask_dataframe(X):
            spellings = (tuple(map(spell, range(len(names)))) for spell in (int, str, "column_{}".format))
            names = next((labels for labels in spellings if {*labels} & {*X.columns}), names)
        sources = self._open(X, Columns(len(names), names))
        return self._mapped(sources, Affine(solution.mixing, after=solution.mean), self._channels(), lazy)

    def denoised_sources(self, X: Any, *, lazy: bool = False) -> Any:
        """The linear estimate of the sources that is best under noise, Aᵀ C⁻¹ (x − mean), at unit variance.

        `transform` cancels the other sources exactly, whatever noise that lets in. This accepts a little
        of them for less noise. The two differ only where the mixing is not orthogonal after whitening.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_channels), or chunks of such rows
        lazy : bool
            For a Dask array or DataFrame, return another that stays on the workers.
        """
        solution = self._solution()
        return self._sources(X, Affine(solution.denoising, before=solution.mean), lazy)

    def remove(self, X: Any, components: Any, *, lazy: bool = False) -> Any:
        """The rows X without the given components, and with everything else, even what no component explains.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_channels), or chunks of such rows
        components : int, sequence of int, or array of bool
            The indices of components, or a mask with an entry for each.
        lazy : bool
            For a Dask array or DataFrame, return another that stays on the workers.

        Returns
        -------
        array of shape (n_samples, n_channels), or for a frame, a frame with the same labels
        """
        solution = self._solution()
        chosen = _component_indices(components, len(solution.unmixing))
        keep = np.eye(len(solution.mean)) - solution.mixing[:, chosen] @ solution.unmixing[chosen]
        source, cleaning = (
            self._open(X, self._fitted().columns),
            Affine(keep, before=solution.mean, after=solution.mean),
        )
        cleaned = self._mapped(
            source, cleaning, (source.columns and source.columns.names) or self._channels(), lazy
        )
        return cleaned if lazy else source.labelled(cleaned)

    def reliability(self, X: Any, *, block_size: int | None = None) -> FloatArray:
        """Each component's expected error, as the sine of its angle to the source that it estimates.

        An error e means a correlation of √(1 − e²) with that source. Below 0.2 these rows determine a
        component well, and from 0.5 on they hardly do. It is the error of sampling alone: if the sources
        change between recordings, those differ by more.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_channels), or chunks of such rows
            The recording that was fitted, in the order of time. It is read several times.
        block_size : int, optional
            A number of rows beyond which they hardly depend on one another, such as two seconds of EEG. By
            default √(2 n_samples), or a 256th of the rows if that is more.

        Returns
        -------
        array of shape (n_components_,)
        """
        self._solution()
        fit, n_threads = self._fitted(), resolve_threads(self.n_threads)
        cache_bytes, source = check_cache_size(self.cache_size), self._open(X, fit.columns)
        with source.showing(self.progress):
            return expected_errors(source, fit, block_size, n_threads, cache_bytes)

    def _channels(self) -> tuple[Any, ...]:
        columns = self._fitted().columns
        return columns.names or tuple(range(columns.size))

    def _sources(self, X: Any, unmixing: Affine, lazy: bool) -> Any:
        names = tuple(f"{type(self).__name__.lower()}{index}" for index in range(unmixing.n_outputs))
        return self._mapped(self._open(X, self._fitted().columns), unmixing, names, lazy)

    def _mapped(self, source: RowSource, affine: Affine, names: tuple[Any, ...], lazy: bool) -> Any:
        with source.showing(self.progress):
            return map_rows(source, affine, resolve_threads(self.n_threads), names, dtype=None, lazy=lazy)

    def _solution(self) -> Solution:
        try:
            return self._fitted().solution()
        except NoVariationError as error:  # as an AttributeError, it lets hasattr, dir and notebooks work
            raise NotFittedError(f"This ICA has no components yet, since {error}. Add more rows.") from None

    @property
    def mixing_(self) -> FloatArray:
        """A, with a column for each component."""
        return self._solution().mixing.copy()

    @property
    def components_(self) -> FloatArray:
        """The unmixing matrix, with a row for each component."""
        return self._solution().unmixing.copy()

    @property
    def mean_(self) -> FloatArray:
        """The mean of each channel."""
        return self._solution().mean.copy()

    @property
    def diagnostics_(self) -> Diagnostics:
        """What tells whether to trust the fit."""
        return copy.deepcopy(self._solution().diagnostics)

    @property
    def kurtosis_(self) -> FloatArray:
        """The excess kurtosis of each component."""
        return self.diagnostics_.kurtosis

    @property
    def n_iter_(self) -> int:
        """The number of iterations that the method took."""
        return self._solution().diagnostics.n_iter

    @property
    def n_rejected_(self) -> int:
        """The number of rows that `reject` left out of the fit."""
        return self._solution().diagnostics.n_rejected

    @property
    def rejected_spans_(self) -> NDArray[np.intp]:
        """Those rows: the number of the first in each span, and of the row after its last."""
        return self._solution().rejected.copy()

    @property
    def n_components_(self) -> int:
        """The number of components found, which lost rank lowers."""
        return len(self._solution().unmixing)

    @property
    def method_(self) -> str:
        """The method that was used, with "auto" resolved."""
        return self._fitted().settings.method

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _load_state(self, saved: dict[str, Any]) -> Fit:
        return Fit.load(saved)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
