"""The plot of a partially linear model's residuals."""

import copy
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core import as_float64, check_count
from ._axes import check_axes, check_kind, given_or_new, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_DOTS = 4000


def _places(model: Any, X: Any, against: Any) -> tuple[Any, str]:
    if against is None:
        model = copy.copy(model).set_params(unseen="nan")  # a row without a response may have any level
        if hasattr(model, "classes_"):
            return model.predict_proba(X)[:, 1], f"probability of {literal(model.classes_[1])}"
        return model.predict(X), "fitted mean"
    if not isinstance(against, str):
        return np.asarray(against), literal(getattr(against, "name", None) or "")
    if against not in getattr(X, "column_names", getattr(X, "columns", ())):
        raise ValueError(f"against={against!r} must name a column of a data frame; otherwise pass its values")
    return np.asarray(X[against]), literal(against)


def residuals(
    model: Any,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    against: Any = None,
    n_bins: int = 40,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot Pearson's residuals: a sample of them as dots, and their means in bins, which should be near zero.

    Parameters
    ----------
    model : fitted GPLMRegressor, or GPLMClassifier of two classes
    X, y, sample_weight
        As for the model's `fit`. The rows may be read twice.
    against : column name or array of shape (n,), optional
        Numbers for the horizontal axis. By default, the fitted means.
    n_bins : int
        Each holds about as many rows, and its bar spans two standard errors either way.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    check_axes(ax)
    check_kind(model, "residuals", "model must be a fitted GPLMRegressor or GPLMClassifier")
    count, values = check_count(n_bins, "n_bins"), model.residuals(X, y, sample_weight)
    if values.ndim > 1:
        raise ValueError(
            "a model of more than two classes has residuals for each; plot model.residuals yourself"
        )
    x, label = _places(model, X, against)
    if (x := as_float64(x, "against")).shape != values.shape:
        raise ValueError(
            f"against must have one value for each of the {len(values)} rows, got shape {x.shape}"
        )
    kept = np.isfinite(x) & np.isfinite(values)
    if not kept.any():
        raise ValueError("no row has both a residual and a place on the axis")
    x, values = x[kept], values[kept]
    drawn = np.random.default_rng(0).choice(len(x), min(len(x), _MOST_DOTS), replace=False)
    bins = np.searchsorted(np.unique(np.quantile(x[drawn], np.arange(1, count) / count)), x)
    sums = np.array([np.bincount(bins, weights) for weights in (None, x, values, values**2)])
    sizes, (centres, means, squares) = sums[0, sums[0] > 0], sums[1:, sums[0] > 0] / sums[0, sums[0] > 0]
    errors = np.sqrt(np.maximum(squares - means**2, 0) / np.maximum(sizes - 1, 1))

    ax = given_or_new(ax)
    ax.plot(
        x[drawn], values[drawn], ".", color="0.7", markersize=2, label=f"{len(drawn):,} of {len(x):,} rows"
    )
    ax.errorbar(centres, means, 2 * errors, fmt="o", markersize=3, label="mean ± 2 standard errors")
    ax.axhline(0, color="0.3", linewidth=1)
    ax.set_xlabel(label)
    ax.set_ylabel("Pearson residual")
    ax.legend(fontsize="small")
    return ax
