"""The results of rolling statistics and of the monitor, over time."""

import itertools
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .._core import check_count
from ._axes import add_long_line, add_side_legend, check_axes, check_kind, column_styles, given_or_new
from ._time_axis import set_time_axis, times_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DEFAULTS = ("coef", "distance", "correlation", "min_eigenvalue")


def _lines(values: NDArray[Any], name: str, names: Any) -> dict[Any, NDArray[Any]]:
    if values.ndim == 1:
        return {name: values}
    names = names or [f"column {index}" for index in range(values.shape[1])]
    if values.ndim == 2:
        return dict(zip(names, values.T, strict=True))
    pairs = itertools.combinations_with_replacement(range(len(names)), 2)
    return {
        f"{names[i]}, {names[j]}": values[:, i, j]
        for i, j in pairs
        if i != j or name != "correlation" or len(names) == 1
    }


def _chosen_rows(result: Any, series: Any) -> Any:
    by, index = getattr(result, "by", None), result.index
    has_time = np.isfinite(index) if isinstance(index, np.ndarray) else None
    if by is None:
        if series is not None:
            raise ValueError("series is for a result that was made with by=")
        return slice(None) if has_time is None else np.flatnonzero(has_time)
    if series is None or not (chosen := by == series).any():
        known = list(dict.fromkeys(by[:10_000].tolist()))[:5]
        raise ValueError(f"series must name the label of by to show, such as one of {known}, got {series!r}")
    return np.flatnonzero(chosen if has_time is None else chosen & has_time)


def path(
    result: Any,
    name: str | None = None,
    *,
    series: Any = None,
    max_labels: int = 10,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot a rolling statistic or a monitor over time, which is the result's `index` if that ascends.

    Parameters
    ----------
    result : what `rolling.covariance`, `regression`, `mahalanobis` or `stream.monitor` returns
    name : str, optional
        Which of its arrays. The default is "correlation", "coef", "distance" or "min_eigenvalue".
        Coefficients with recorded errors get a band of two standard errors.
    series : optional
        The label to show, if the result was made with `by`.
    max_labels : int
        The first so many lines are named. The rest are grey.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    check_axes(ax)
    for member in ("state", "n_samples"):
        check_kind(result, member, "result must be what a rolling statistic or stream.monitor returns")
    name, limit = (
        name or next(n for n in _DEFAULTS if hasattr(result, n)),
        check_count(max_labels, "max_labels"),
    )
    if not isinstance(values := getattr(result, name, None), np.ndarray):
        if name in (getattr(result, "names", None) or ()):
            raise ValueError(f"{name!r} is a column, not a result; to draw it alone, plot it from to_frame()")
        raise ValueError(f"{name!r} is not among the results; some must be asked for with record=")
    chosen = _chosen_rows(result, series)
    if not np.isfinite(values := values[chosen]).any():
        raise ValueError(
            f"there is no {name} to plot: no window{'' if series is None else f' of {series!r}'} has enough "
            "rows"
        )
    rows = getattr(result, "rows", result.n_samples)
    rows = np.arange(len(rows)) if isinstance(rows, range) else rows
    lines = _lines(values, name, getattr(result, "names", None))
    errors: Any = result.stderr[chosen] if name == "coef" and result.stderr is not None else None

    ax = given_or_new(ax)
    x = set_time_axis(ax, *times_of(None if result.index is None else result.index[chosen], rows[chosen]))
    styles = column_styles(list(lines), np.arange(len(lines)), limit)
    for column, y in enumerate(lines.values()):
        line = add_long_line(ax, x, y.astype(np.float64, copy=False), **{"linewidth": 1, **styles[column]})
        for sign in () if errors is None or column >= limit else (-2, 2):
            add_long_line(
                ax, x, y + sign * errors[:, column], color=line.get_color(), linewidth=0.5, alpha=0.35
            )
    ax.set_ylabel(name.replace("_", " "))
    ax.margins(x=0)
    if len(lines) > 1:
        add_side_legend(ax)
    return ax
