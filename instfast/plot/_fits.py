"""Plots of fitted regressions."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .._core import check_count, check_number
from ._axes import add_side_legend, check_axes, check_kind, column_styles, given_or_new, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _effect(model: Any, term: Any, level: float | None) -> tuple[Any, str]:
    """The effect, and what to call its band."""
    if hasattr(model, "grid") and hasattr(model, "term"):
        if term is not None or level is not None:
            raise ValueError("an Effect has its term and level already; give them to the model's effect")
        return model, "pointwise band"
    check_kind(model, "effect", "model must be a fitted GPLMRegressor or GPLMClassifier, or an Effect")
    if term is None:
        terms = list(model.term_edf_)
        if len(terms) != 1:
            raise ValueError(f"term must choose one of {terms}" if terms else "the model has no smooth term")
        term = terms[0]
    level = 0.95 if level is None else level
    return model.effect(term, level=level), f"{100 * level:g}% pointwise band"


def smooth(model: Any, term: Any = None, *, level: float | None = None, ax: "Axes | None" = None) -> "Axes":
    """Plot a smooth term of one column with its pointwise band, on the scale of the linear predictor.

    Parameters
    ----------
    model : fitted GPLMRegressor or GPLMClassifier, or an Effect
        For a grid of your own, pass ``model.effect(term, grid)``.
        A loss that is not a likelihood has no band.
    term : Spline, Kernel, its column, or its label such as "s(age)", optional
        Needed if the model has several.
    level : float, optional
        Of the band, by default 0.95.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    check_axes(ax)
    effect, band = _effect(model, term, level)
    if effect.grid.size != len(effect.value):
        raise ValueError(f"{effect.term} has several columns, and only a term of one can be drawn as a curve")
    order = np.argsort(effect.grid.ravel())
    grid, term_label = effect.grid.ravel()[order], literal(effect.term)

    ax = given_or_new(ax)
    label = f"{term_label} (this loss has no band)" if effect.lower is None else term_label
    (line,) = ax.plot(grid, effect.value[order], label=label)
    if effect.lower is not None:
        ends = effect.lower[order], effect.upper[order]
        ax.fill_between(grid, *ends, color=line.get_color(), alpha=0.25, linewidth=0, label=band)
    ax.set_xlabel(term_label[2:-1])  # the column in "s(column)" or "k(column)"
    ax.set_ylabel("effect on the linear predictor")
    ax.legend(fontsize="small")
    return ax


def lasso_path(
    path: Any, *, alpha: float | None = None, max_labels: int = 10, ax: "Axes | None" = None
) -> "Axes":
    """Plot the lasso's coefficients against the penalty, which falls from left to right.

    Parameters
    ----------
    path : LassoPath
        From `lasso.lasso_path`. The axis is logarithmic; if a penalty is zero, it is linear below the next.
    alpha : float, optional
        A penalty to mark, such as `LassoCV`'s ``alpha_``.
    max_labels : int
        This many columns, the first to enter, are named in that order. The rest are grey.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    check_axes(ax)
    check_kind(path, "coefs", "path must be what lasso.lasso_path returns")
    limit = check_count(max_labels, "max_labels")
    if alpha is not None and (alpha := check_number(alpha, "alpha")) < 0:
        raise ValueError(f"alpha must be at least 0, got {alpha}")
    alphas, coefs = path.alphas, path.coefs
    names = path.names or [f"column {index}" for index in range(len(coefs))]
    entries = np.where(coefs.any(axis=1), (coefs != 0).argmax(axis=1), len(alphas))

    ax = given_or_new(ax)
    if alphas.all() and alpha != 0:
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=min(alphas[alphas > 0], default=1))
    for column, style in column_styles(names, np.argsort(entries, kind="stable"), limit).items():
        ax.plot(alphas, coefs[column], marker="." if len(alphas) == 1 else "", **style)
    if alpha is not None:
        ax.axvline(alpha, color="0.3", linestyle="--", linewidth=1, label=f"α = {alpha:.3g}")
    ax.xaxis.set_inverted(True)
    ax.set_xlabel("penalty α")
    ax.set_ylabel("coefficient")
    add_side_legend(ax)
    return ax
