"""What can be read from a fitted model."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .._core import FloatArray
from .._estimators import Estimator
from . import _reporting
from ._fitting import Fit
from ._solution import Solution
from .inference import _errors, _tables
from .inference._effects import Effect, effects, find_curves
from .inference._errors import UNSTATED_KIND

if TYPE_CHECKING:
    import pandas


def _frame(table: _tables.Table, name: str) -> "pandas.DataFrame":
    import pandas

    return pandas.DataFrame(table.columns, pandas.Index(table.labels, name=name))


class Results(Estimator[Fit]):
    def _shown(self, with_intercept: bool) -> Any:
        return with_intercept | ~_tables.is_intercept(self._fitted())

    def _fit_for(self, kind: str) -> Fit:
        _errors.warn_if_groups_are_ignored(fit := self._fitted(), kind)
        return fit

    def _by_class(self, values: FloatArray) -> FloatArray:
        count = self._fitted().family.n_predictors
        return values if count == 1 else values.reshape(count, -1, *values.shape[1:])

    def covariance(self, kind: str = UNSTATED_KIND, *, with_intercept: bool = False) -> FloatArray:
        """The covariance of `coef_`, NaN where the data cannot give it.

        That is so for aliased and separating columns, and for a robust error that rests on one or two rows or
        clusters. The last draws an `InferenceWarning`. With several classes, `coef_` is read row by row.

        Parameters
        ----------
        kind : {"bayesian", "frequentist", "sandwich", "clustered"}
            "bayesian" allows for the bias of smoothing, and "frequentist" does not. "sandwich" also
            survives a wrong variance function, and "clustered" dependence within `groups`. If the fit had
            groups and you name no kind, an `InferenceWarning` says that the default ignores them.
        with_intercept : bool
            Put the intercept first.
        """
        shown = self._shown(with_intercept)
        return _errors.covariance(self._fit_for(kind), kind)[shown][:, shown]  # type: ignore[no-any-return]

    def stderr(self, kind: str = UNSTATED_KIND, *, with_intercept: bool = False) -> FloatArray:
        """The standard errors of `coef_`.

        Parameters
        ----------
        kind, with_intercept
            As for `covariance`.
        """
        errors = _errors.standard_errors(self._fit_for(kind), kind)
        return self._by_class(errors[self._shown(with_intercept)])

    def interval(
        self, level: float = 0.95, *, kind: str = UNSTATED_KIND, with_intercept: bool = False
    ) -> FloatArray:
        """Confidence intervals for `coef_`, one row (low, high) each.

        Parameters
        ----------
        level : float
            The chance that each interval covers its coefficient.
        kind, with_intercept
            As for `covariance`.
        """
        fit = self._fit_for(kind)
        widths = _errors.standard_errors(fit, kind) * _errors.half_width(fit, kind, level)
        ends = fit.solution().coefficients[:, None] + np.outer(widths, [-1, 1])
        return self._by_class(ends[self._shown(with_intercept)])

    def effect(
        self,
        term: Any,
        grid: Any = None,
        *,
        level: float = 0.95,
        kind: str = UNSTATED_KIND,
        n_points: int | None = None,
    ) -> Effect:
        """One smooth with its pointwise band, on the scale of the linear predictor.

        Parameters
        ----------
        term : a smooth term, its column or columns, or a label such as "s(age)" or "s(age):region[west]"
        grid : array of shape (m,) or (m, columns), optional
            For a random effect, some of its levels. A numeric `by` column or slope is taken as 1.
        level : float
        kind : str
            As for `covariance`.
        n_points : int, optional
            Without a grid, so many points across the range of each column, with the last column varying
            fastest. For one column the default is 100.
        """
        fit = self._fit_for(kind)
        if len(labels := find_curves(fit, term)) > 1:
            raise ValueError(
                f"{term!r} has the parts {labels}; name one of them, or call effects for them all"
            )
        return effects(fit, labels, grid, n_points, level, kind)[labels[0]]

    def effects(
        self,
        term: Any = None,
        grid: Any = None,
        *,
        level: float = 0.95,
        kind: str = UNSTATED_KIND,
        n_points: int | None = None,
    ) -> dict[str, Effect]:
        """The same for each part of a term, by its label: each level of a `by` factor, and each class.

        Parameters
        ----------
        term, grid, level, kind, n_points
            As for `effect`. A model with one smooth term needs no `term`.
        """
        fit = self._fit_for(kind)
        return effects(fit, find_curves(fit, term), grid, n_points, level, kind)

    def coef_table(self, kind: str | None = None, *, level: float = 0.95) -> "pandas.DataFrame":
        """Each coefficient's "estimate", "stderr", "lower", "upper", "statistic" and "p_value".

        Parameters
        ----------
        kind, level
            As for `summary`. A loss without a covariance gives the estimates alone.
        """
        fit = self._fitted()
        return _frame(_tables.coefficient_table(fit, _errors.default_kind(fit, kind), level), "coefficient")

    def term_table(self, kind: str | None = None) -> "pandas.DataFrame":
        """Each term's "edf", and the "df", "statistic" and "p_value" of the test that it is zero.

        The statistic is F where intervals use Student's t, and otherwise chi-square.

        Parameters
        ----------
        kind : str, optional
            As for `summary`.
        """
        fit = self._fitted()
        return _frame(_tables.term_table(fit, _errors.default_kind(fit, kind) or "bayesian"), "term")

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
        """θ, without the intercept. With more than two classes, it has a row for each but the first."""
        return self._by_class(self._solution().coefficients[self._shown(False)])

    @property
    def coef_names_(self) -> list[str]:
        """The name of each entry of `coef_`, or of each of its columns."""
        names, terms = self._solution().names, self._solution().terms
        prefix = len(names[0]) - len(terms[0])  # which names the class
        return [name[prefix:] for name in names[1 : len(names) // self._fitted().family.n_predictors]]

    @property
    def intercept_(self) -> Any:
        """The constant term, or an array of them for more than two classes."""
        values = self._solution().coefficients[~self._shown(False)]
        return float(values[0]) if len(values) == 1 else values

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
        return {label: curve.edf for label, curve in self._solution().curves.items()}

    @property
    def penalties_(self) -> dict[str, Any]:
        """λ for each smooth, by its label: a tuple if it has one for each column, or one from `select`."""
        found = {label: curve.penalties for label, curve in self._solution().curves.items()}
        return {label: values[0] if len(values) == 1 else values for label, values in found.items()}

    @property
    def deviance_(self) -> float:
        """The deviance of the fitted rows, without the penalties."""
        return self._solution().deviance

    @property
    def scale_(self) -> float:
        """The dispersion φ: for squared loss, the variance of a row of weight 1."""
        return self._solution().scale

    @property
    def fixed_effects_(self) -> dict[str, "pandas.Series"]:
        """For each absorbed factor, its levels' effects on the linear predictor, which average zero."""
        import pandas

        fit, outcome, found = self._fitted(), self._solution().absorbed, {}
        for index in fit.stack.fixed if outcome else ():
            assert outcome is not None
            term, effects = fit.structure.absorbed[index], outcome.with_infinite()[fit.stack.spans[index]]
            levels = pandas.Index(list(fit.levels[term.column].codes), name=term.label, tupleize_cols=False)
            found[term.label] = pandas.Series(effects[:-1], levels, copy=True).dropna()
        return found

    @property
    def absorbed_(self) -> dict[str, dict[str, int]]:
        """For each absorbed factor: its "levels" in the fit, the "singletons" among them, the "exact_levels"
        that were left out for predicting their responses exactly, and the "connected_sets"."""
        outcome, names = self._solution().absorbed, ("levels", "singletons", "exact_levels", "connected_sets")
        terms = zip(self._fitted().structure.absorbed, outcome.counts if outcome else (), strict=True)
        return {
            term.label: dict(zip(names, own[:4], strict=True)) for term, own in terms if not term.is_random
        }

    @property
    def n_exact_(self) -> int:
        """The number of rows that were left out with the levels that predict them exactly."""
        outcome = self._solution().absorbed
        return outcome.n_exact_rows if outcome else 0

    @property
    def family_params_(self) -> dict[str, float]:
        """The "theta", "power" or "phi" of a loss that has one, whether given or estimated."""
        return self._fitted().family.parameters

    def _require_likelihood(self, value: float, name: str) -> None:
        if np.isnan(value):
            loss, has_one = self._fitted().settings.loss, self._fitted().family.has_likelihood
            raise AttributeError(
                _errors.saved_too_early(name)
                if has_one
                else f'{name} needs a likelihood, which the "{loss}" loss is not'
            )

    @property
    def reml_(self) -> float:
        """Minus the restricted log-likelihood. It compares only models with the same unpenalised columns."""
        if len(self.absorbed_) > 1:
            raise AttributeError("reml_ needs a determinant that is not known for several absorbed factors")
        self._require_likelihood(score := self._solution().reml, "reml_")
        return score

    @property
    def aic_(self) -> float:
        """Akaike's criterion, with degrees of freedom that allow for the choice of the penalties."""
        self._require_likelihood(self._solution().log_likelihood, "aic_")
        return _tables.information_criterion(self._fitted())

    @property
    def feature_importances_(self) -> FloatArray:
        """For each column of X in order, how much the fit would lose without its terms. They sum to one."""
        if self._solution().posterior is None:
            raise AttributeError(
                "feature_importances_ needs a fit of this release, with a loss that has a covariance"
            )
        return _tables.importances(self._fitted())

    @property
    def min_eigenvalue_(self) -> float:
        """The smallest positive eigenvalue of ΦᵀΦ / n."""
        return self._solution().least_eigenvalue()

    @property
    def n_samples_(self) -> int:
        """The number of rows of positive weight."""
        return self._fitted().moments.factor.n_samples

    @property
    def n_iter_(self) -> int:
        """The number of iterations that the solver took."""
        return self._solution().n_iter
