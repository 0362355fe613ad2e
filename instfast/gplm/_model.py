"""What the regressor and the classifier share."""

from collections.abc import Collection
from functools import partial
from typing import Any, ClassVar, Self

from .._core import FloatArray, resolve_threads, warn
from .._data import ROLES, SUPERVISED, DataWarning, Levels, RowSource, check_cache_size, map_rows
from ._fitting import Fit, new_fit
from ._migration import migrated
from ._nested import nested_parameters, with_changed_terms
from ._pearson import fill_residuals
from ._predicting import Finish, Predictor, Slopes, fitted_levels
from ._results import Results
from ._rows import doubts_about_factors, new_rows, no_rows, require_response, rows_like_fitted
from ._settings import Settings, check_choice, check_settings
from ._specification import Specification, response_and_weights
from .families._labels import Labels, ScoredLabels
from .inference._errors import default_kind
from .terms._public import as_list, check_flag
from .terms._structure import Structure

_UNSEEN = ("raise", "nan")


class PartiallyLinearModel(Results):
    _format_version = 4
    _classifies: ClassVar[bool]
    formula: str | None
    loss: str
    unseen: str
    cache_size: float
    n_threads: int | None
    progress: bool

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters, by name.

        Parameters
        ----------
        deep : bool
            Add those of the terms: "smooth__n_basis" for a single one, and in a list "smooth__0__n_basis" by
            its place or "smooth__age__n_basis" by its column.
        """
        parameters: dict[str, Any] = super().get_params(deep)
        return parameters | nested_parameters(parameters) if deep else parameters

    def set_params(self, **params: Any) -> Self:
        """Change some parameters, and return self. A term is replaced by a changed copy.

        Parameters
        ----------
        **params
            The new values, by the names that `get_params` gives.
        """
        super().set_params(**with_changed_terms(self.__dict__, params))
        return self

    @property
    def _specification(self) -> Specification:
        return Specification.of(vars(self))

    def _settings(self) -> Settings:
        terms, _, has_intercept = self._specification
        absorbs = terms.absorb is not None and bool(as_list(terms.absorb))
        return check_settings(
            self.__dict__, classifies=self._classifies, has_intercept=has_intercept, absorbs=absorbs
        )

    def _new_rows(
        self, roles: Collection[str], X: Any, y: Any, sample_weight: Any, *others: Any
    ) -> tuple[RowSource, Structure | None]:
        options = {
            "roles": roles,
            "labels": Labels("y") if self._classifies else None,
            "two_way": True,
            **self._reading(),
        }
        y, sample_weight = response_and_weights(self.formula, self.loss, y, sample_weight)
        source, structure = new_rows(self._specification, X, y, sample_weight, *others, **options)
        require_response(source, y, type(self).__name__)
        return source, structure

    def _review_levels(self, source: RowSource, before: dict[int, Levels], *, is_whole: bool = False) -> None:
        """Warn of what the source's levels show and those from `before` did not."""
        assert source.columns is not None
        n_levels = [sum(len(known.codes) for known in levels.values()) for levels in (before, source.levels)]
        if n_levels[0] == n_levels[1] and source.clusters is None:
            return
        chosen = self._specification.terms.factors(source.columns)
        earlier = doubts_about_factors(source, before, chosen) if before else {}
        for key, message in doubts_about_factors(
            source, source.levels, chosen, source.n_rows if is_whole else None
        ).items():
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
            Leave it out if a formula names the response.
        sample_weight : array of shape (n,) or column name, optional
            Precision weights: a row's variance is the scale over its weight. n counts the rows of
            positive weight.
        groups : array of shape (n,) or (n, 2), or one or two column names, optional
            Cluster labels in one way or two, for the "clustered" covariance. With chunks, an array is for
            all their rows.
        """
        settings = self._settings()
        n_threads, cache_bytes = resolve_threads(self.n_threads), check_cache_size(self.cache_size)
        check_choice(self.unseen, "unseen", _UNSEEN)
        source, structure = self._new_rows(ROLES, X, y, sample_weight, groups)
        if structure is None:
            raise no_rows(source)
        with source.showing(self.progress):
            fit = new_fit(
                source,
                structure,
                settings,
                n_threads,
                cache_bytes,
                partial(self._review_levels, source, {}, is_whole=True),
            )
        self._advance_counting(lambda _: (fit, source.n_dropped), anew=True)
        return self

    def _fitted_rows(self, fit: Fit, X: Any, *vectors: Any) -> RowSource:
        """With `vectors`, which are y and the weights, the rows have a response."""
        levels = fitted_levels(fit, check_choice(self.unseen, "unseen", _UNSEEN))
        if vectors:
            vectors = response_and_weights(fit.structure.formula, fit.settings.loss, *vectors)
        labels = fit.classes and ScoredLabels("y", {level: code for code, level in enumerate(fit.classes)})
        options = {"roles": SUPERVISED, "labels": labels} if vectors else {}
        return rows_like_fitted(fit.structure, levels, X, *vectors, **options, **self._reading())

    def residuals(self, X: Any, y: Any = None, sample_weight: Any = None) -> FloatArray:
        """Pearson's residuals, √weight · (y − mean) / √(variance function), whose variance is `scale_`.

        For two classes, y is whether a row has the second. For more, there is a column for each class.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`. The rows are read once.
        """
        fit = self._fitted()
        if not fit.family.covariances:
            raise ValueError(f'the "{fit.settings.loss}" loss estimates no mean, so it has no residuals')
        fill = partial(fill_residuals, Predictor(fit, skips=self.unseen == "nan"), fit.family)
        names = "residual" if fit.family.n_predictors == 1 else tuple(fit.classes or ())
        source = self._fitted_rows(fit, X, y, sample_weight)
        result: FloatArray = map_rows(source, fill, resolve_threads(self.n_threads), names)
        return result

    def _map(self, fit: Fit, X: Any, finish: Finish, names: Any, lazy: bool, classes: Any = None) -> Any:
        """finish(linear predictors) for each row."""
        fill = partial(Predictor(fit, skips=self.unseen == "nan" and classes is None).fill, finish)
        n_threads = resolve_threads(self.n_threads)
        return map_rows(self._fitted_rows(fit, X), fill, n_threads, names, classes=classes, lazy=lazy)

    def _predict(
        self,
        X: Any,
        finish: Finish,
        slopes: Slopes,
        names: Any,
        lazy: bool,
        return_std: bool,
        kind: str | None,
    ) -> Any:
        """The same for numbers, perhaps with their standard errors."""
        fit = self._fitted()
        if not check_flag(return_std, "return_std"):
            return self._map(fit, X, finish, names, lazy)
        predictor = Predictor(
            fit,
            default_kind(fit, kind) or "bayesian",
            skips=self.unseen == "nan",
        )
        own = (names,) if isinstance(names, str) else names
        both, fill = (
            (*own, *(f"std of {name}" for name in own)),
            partial(predictor.fill_with_errors, finish, slopes),
        )
        result = map_rows(self._fitted_rows(fit, X), fill, resolve_threads(self.n_threads), both, lazy=lazy)
        table = getattr(result, "iloc", result)
        return (
            (table[:, 0], table[:, 1])
            if isinstance(names, str)
            else (table[:, : len(own)], table[:, len(own) :])
        )

    @classmethod
    def _migrate(cls, version: int, saved: dict[str, Any]) -> dict[str, Any]:
        saved = super()._migrate(version, saved)
        return {**saved, "state": saved["state"] and migrated(version, saved["state"])}

    def _load_state(self, saved: dict[str, Any]) -> Fit:
        return Fit.load(saved)
