"""Plots of the smooth terms of a partially linear model."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ._axes import add_side_legend, check_axes, check_kind, column_styles, given_or_new, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMED = 10


def _effects(model: Any, term: Any, **options: Any) -> list[Any]:
    """Those that are given, or those of each part of a model's term."""
    options = {name: value for name, value in options.items() if value is not None}
    given = list(model.values()) if isinstance(model, dict) else [model]
    if given and all(hasattr(effect, "grid") and hasattr(effect, "term") for effect in given):
        if term is not None or options:
            raise ValueError("an Effect has its term and level already; give them to the model's effect")
        return given
    check_kind(model, "effect", "model must be a fitted GPLMRegressor or GPLMClassifier, or an Effect")
    return list(model.effects(term, **options).values())


def _columns(effect: Any) -> list[str]:
    """An Effect that was saved without them has them in its label."""
    return [literal(name) for name in effect.columns or effect.term[2:-1].split(", ")]


def _draw_curve(ax: "Axes", effect: Any, style: dict[str, Any], band: str | None) -> None:
    order = np.argsort(effect.grid.ravel())
    grid = effect.grid.ravel()[order]
    (line,) = ax.plot(grid, effect.value[order], **style)
    if effect.lower is not None and "color" not in style:
        ends = effect.lower[order], effect.upper[order]
        ax.fill_between(grid, *ends, color=line.get_color(), alpha=0.25, linewidth=0, label=band)


def _draw_levels(ax: "Axes", effect: Any, style: dict[str, Any], band: str | None) -> None:
    """Effects that follow a normal law lie on a line."""
    from scipy.special import ndtri

    order = np.argsort(effect.value)
    places = ndtri((np.arange(len(order)) + 0.5) / len(order))
    (line,) = ax.plot(places, effect.value[order], ".", **style)
    if effect.lower is not None:
        ax.vlines(
            places,
            effect.lower[order],
            effect.upper[order],
            line.get_color(),
            alpha=min(0.25, 25 / len(order) + 0.02),
            zorder=1,
            label=band or "",
        )


def smooth(
    model: Any,
    term: Any = None,
    *,
    level: float | None = None,
    kind: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot a smooth term of one column with its pointwise band, on the scale of the linear predictor.

    A term with a `by` factor, or of several classes, gets a curve for each. Random effects are drawn
    in order, against the quantiles of a normal law.

    Parameters
    ----------
    model : fitted GPLMRegressor or GPLMClassifier, an Effect, or a dict of them
        For a grid of your own, pass ``model.effect(term, grid)``.
        A loss that is not a likelihood has no band.
    term : a smooth term, its column, or its label such as "s(age)", optional
        Needed if the model has several.
    level : float, optional
        Of the band, by default 0.95.
    kind : str, optional
        The covariance behind the band, by default "bayesian".
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    check_axes(ax)
    effects = _effects(model, term, level=level, kind=kind)
    if any(effect.grid.size != len(effect.value) for effect in effects):
        raise ValueError(
            f"{effects[0].term} has several columns, and only a term of one can be drawn as a curve; "
            "plot.surface draws two"
        )
    band = f"{100 * (level or 0.95):g}% pointwise band" if hasattr(model, "effects") else "pointwise band"
    names = [f"{e.term} (this loss has no band)" if e.lower is None else e.term for e in effects]
    has_levels = effects[0].grid.dtype == object

    ax = given_or_new(ax)
    for place, style in column_styles(names, np.arange(len(names)), _MOST_NAMED).items():
        last = place == min(len(names), _MOST_NAMED) - 1
        (_draw_levels if has_levels else _draw_curve)(ax, effects[place], style, band if last else None)
    column = _columns(effects[0])[0]
    ax.set_xlabel(f"levels of {column}, at the quantiles of a normal law" if has_levels else column)
    ax.set_ylabel("effect on the linear predictor")
    if len(effects) > 1:
        add_side_legend(ax)
    else:
        ax.legend(fontsize="small")
    return ax


def surface(model: Any, term: Any = None, *, kind: str | None = None, ax: "Axes | None" = None) -> "Axes":
    """Plot a smooth term of two columns as filled contours, on the scale of the linear predictor.

    Where its standard error is over three times the median one, as far from the rows, it is left blank.

    Parameters
    ----------
    model : fitted GPLMRegressor or GPLMClassifier
    term : a smooth term, its columns, or its label such as "te(lon, lat)", optional
        Needed if the model has several. With a `by` factor or several classes, name one part.
    kind : str, optional
        The covariance behind those errors, by default "bayesian".
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    check_axes(ax)
    check_kind(model, "effect", "model must be a fitted GPLMRegressor or GPLMClassifier")
    kind = "bayesian" if kind is None else kind  # named, since no band is drawn that could mislead
    effect, *others = _effects(model, term, n_points=2, kind="bayesian")
    if others:
        raise ValueError(f"term must choose one of {[part.term for part in (effect, *others)]}")
    if len(effect.columns) != 2:
        raise ValueError(
            f"a surface needs a term of two columns, but {effect.term} has {len(effect.columns)}"
        )
    (effect,) = _effects(model, effect.term, n_points=(size := 61), kind=kind)
    values = effect.value
    if effect.stderr is not None:
        values = np.ma.masked_where(effect.stderr > 3 * np.median(effect.stderr), values)
    reach = np.abs(values).max() or 1

    ax = given_or_new(ax)
    x, y = effect.grid.T.reshape(2, size, size)
    filled = ax.contourf(x, y, values.reshape(size, size), 14, cmap="RdBu_r", vmin=-reach, vmax=reach)
    ax.figure.colorbar(filled, ax=ax, label=f"{literal(effect.term)} on the linear predictor")
    ax.set(**dict(zip(("xlabel", "ylabel"), _columns(effect), strict=True)))
    return ax
