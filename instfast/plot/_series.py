"""Plots with a point for each row."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .._core import check_count, check_number
from .._data import RowSource
from ._axes import (
    add_long_line,
    add_side_legend,
    check_axes,
    check_kind,
    check_scale,
    column_styles,
    given_or_new,
    literal,
    set_count_axis,
)
from ._time_axis import set_time_axis, times_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _chosen_components(components: Any, size: int) -> list[int]:
    if components is None:
        return list(range(size))
    indices = np.ravel(list(components) if np.iterable(components) else components)
    if not indices.size:
        raise ValueError("components is empty, so there is nothing to plot")
    if indices.dtype.kind not in "iu":
        raise TypeError(f"components must be integer indices, got {components!r}")
    if np.any((indices < -size) | (indices >= size)):
        raise ValueError(f"components must be indices of the {size} components, got {components!r}")
    return [int(index) % size for index in indices]


def sources(
    ica: Any, X: Any, *, components: Any = None, sampling_rate: float | None = None, ax: "Axes | None" = None
) -> "Axes":
    """Plot separated sources one below another, each scaled to fill its lane.

    Parameters
    ----------
    ica : fitted ICA
        If its channels have names, each lane names the one with the source's largest entry of `mixing_`.
    X : array or data frame of shape (n_samples, n_channels), or chunks of such rows
    components : int or sequence of int, optional
        Which to show, from the top. The default is all.
    sampling_rate : float, optional
        Rows per second. Without it, time is a pandas index of ascending numbers or dates, or else the row.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    check_axes(ax)
    from matplotlib.transforms import Affine2D

    check_kind(ica, "mixing_", "ica must be a fitted ICA")
    mixing = ica.mixing_
    chosen = _chosen_components(components, mixing.shape[1])
    if sampling_rate is not None:
        sampling_rate = check_number(sampling_rate, "sampling_rate", above=0)
    values = np.asarray(ica.transform(X))
    if not len(values):
        raise ValueError("X has no rows, so there is nothing to plot")

    ax = given_or_new(ax, height=min(max(3, 1 + 0.3 * len(chosen)), 30))
    if sampling_rate is None:
        x = set_time_axis(ax, *times_of(X.index if hasattr(X, "iloc") else None, len(values)))
    else:
        x = set_time_axis(ax, np.arange(len(values)) / sampling_rate, "time (s)")
    for lane, component in enumerate(chosen):
        line = add_long_line(ax, x, values[:, component], color=f"C{lane % 2}", linewidth=0.6)
        low, high = float(np.min(line.get_ydata())), float(np.max(line.get_ydata()))
        into_lane = Affine2D().translate(0, -(low + high) / 2).scale(1, 0.9 / (high - low or 1))
        line.set_transform(into_lane.translate(0, -lane) + ax.transData)

    labels, names = [str(component) for component in chosen], getattr(ica, "feature_names_in_", None)
    if names is not None:
        labels = [literal(f"{index} ({names[np.abs(mixing[:, index]).argmax()]})") for index in chosen]
    ax.set_yticks(-np.arange(len(chosen)), labels)
    ax.set_ylim(0.4 - len(chosen), 0.6)
    ax.set_ylabel("component" if names is None else "component (strongest channel)")
    ax.margins(x=0)
    return ax


def min_eigenvalue(
    result: Any, *, scale: str = "log", label: str | None = None, ax: "Axes | None" = None
) -> "Axes":
    """Plot the smallest positive eigenvalue of the running Gramian, and mark where its rank last changed.

    Parameters
    ----------
    result : MonitorResult
        From `stream.monitor`. Checkpoints at which every row was still zero are left blank.
    scale : {"log", "sqrt", "linear"}
        Of the axis of rows. That of the eigenvalue is logarithmic.
    label : str, optional
        The line's name in the legend.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    check_axes(ax)
    check_kind(result, "n_samples", "result must be what stream.monitor returns")
    check_kind(result, "state", "result must be what stream.monitor returns")
    check_scale(scale)
    rank, values = result.rank, result.min_eigenvalue
    if not len(values):
        raise ValueError("result has no checkpoint: monitor was given fewer rows than every")
    if not rank.any():
        raise ValueError("every row is zero, so there is no positive eigenvalue to plot")
    if not values.all():
        values = np.where(values > 0, values, np.nan)

    ax = given_or_new(ax)
    set_count_axis(ax, scale, "rows")
    ax.set_yscale("log")
    ax.set_ylabel("smallest positive eigenvalue of $X^T X / n$")
    line = add_long_line(ax, result.n_samples.astype(np.float64), values, label=label)
    changes = np.flatnonzero(rank != rank[-1])
    settled = result.n_samples[changes[-1] + 1 if changes.size else 0]
    size = getattr(result.state, "n_columns", None) or len(result.state.mean)
    note = f"rank {rank[-1]} of {size} from row {settled:,}"
    ax.axvline(settled, color=line.get_color(), linestyle=":", linewidth=1, label=note)
    ax.legend(fontsize="small")
    return ax


def weights(result: Any, *, max_labels: int = 10, ax: "Axes | None" = None) -> "Axes":
    """Plot each expert's weight over time.

    Time is the forecasts' pandas index if that holds ascending numbers or dates, and else the row.

    Parameters
    ----------
    result : CombinerResult or RunResult
        From the `run` of a `ForecastCombiner` or a learner, with "weights" recorded.
    max_labels : int
        This many experts, those of the largest mean absolute weight, are named. The rest are grey.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    check_axes(ax)
    is_run = hasattr(result, "predictions") or hasattr(result, "regret_path")
    if not (is_run and hasattr(result, "weights")):
        raise TypeError(
            f"result must be what a combiner's or learner's run returns, got {type(result).__name__}"
        )
    limit, table = check_count(max_labels, "max_labels"), result.weights
    if table is None:
        raise ValueError('the weights were not recorded; call run with record="weights"')
    values = np.asarray(table)
    if not len(values):
        raise ValueError("the run had no rows, so there is nothing to plot")
    columns = RowSource(table).columns
    names = (columns and columns.names) or [f"column {index}" for index in range(values.shape[1])]
    step = max(1, (1 << 16) // values.shape[1])  # blocks that stay in cache
    sizes = np.zeros(values.shape[1])
    for first in range(0, len(values), step):
        block = np.fmax(np.abs(values[first : first + step]), 0)  # NaN counts as 0
        sizes += np.ones(len(block)) @ block

    ax = given_or_new(ax)
    x = set_time_axis(ax, *times_of(table.index if hasattr(table, "iloc") else None, len(values)))
    for column, style in column_styles(names, np.argsort(-sizes, kind="stable"), limit).items():
        add_long_line(ax, x, values[:, column], **{"linewidth": 1.2, **style})
    ax.set_ylabel("weight")
    ax.margins(x=0)
    add_side_legend(ax)
    return ax
