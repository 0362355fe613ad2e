"""What the plots share: checks, axes, long lines and legends."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .._core import FloatArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

_SCALES = ("log", "sqrt", "linear")


def check_axes(ax: object) -> None:
    """Every plot starts here, and opens a figure only once its input has passed."""
    try:
        from matplotlib.axes import Axes
    except ImportError as error:
        raise ImportError("instfast.plot needs matplotlib: pip install matplotlib") from error
    if ax is not None and not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, got {type(ax).__name__}")


def check_kind(value: object, member: str, expectation: str) -> None:
    """Judge by a member, so that no family has to be imported. A property is not evaluated."""
    if isinstance(value, type):
        raise TypeError(f"{expectation}, got the class {value.__name__} itself")
    if not (hasattr(type(value), member) or hasattr(value, member)):
        origin = " of MNE, which has plots of its own" * type(value).__module__.startswith("mne.")
        raise TypeError(f"{expectation}, got {type(value).__name__}{origin}")


def check_scale(scale: object) -> None:
    if not isinstance(scale, str) or scale not in _SCALES:
        raise ValueError(f"scale must be one of {_SCALES}, got {scale!r}")


def given_or_new(ax: "Axes | None", height: float = 4.5) -> "Axes":
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.figure(figsize=(8, height), layout="constrained").add_subplot()


def literal(name: Hashable) -> str:
    """matplotlib reads text between dollars as a formula, and hides a label that starts with "_"."""
    text = str(name).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def set_count_axis(ax: "Axes", scale: str, label: str) -> None:
    from ._artists import SquareLocator, signed_root, signed_square

    if scale == "sqrt":
        ax.set_xscale("function", functions=(signed_root, signed_square))
        ax.xaxis.set_major_locator(SquareLocator(6, steps=[1, 2, 5, 10]))
        ax.xaxis.set_major_formatter("{x:,.12g}")
    else:
        ax.set_xscale(scale)
    ax.set_xlabel(f"{label} (square-root scale)" if scale == "sqrt" else label)


def add_long_line(ax: "Axes", x: FloatArray, y: NDArray[Any], **style: Any) -> "Line2D":
    from ._artists import LongLine

    if "color" not in style:
        (placeholder,) = ax.plot([], [])  # the public way to take the next colour of the cycle
        style["color"] = placeholder.get_color()
        placeholder.remove()
    line = ax.add_line(LongLine(ax, x, y, marker="." if len(x) == 1 else "", **style))
    ax.autoscale_view()
    return line


def column_styles(names: Sequence[Hashable], ranking: NDArray[np.intp], limit: int) -> dict[int, Any]:
    """By column, in the legend's order: the first `limit` of the ranking are named, and the rest grey."""
    styles: dict[int, Any] = {int(column): {"label": literal(names[column])} for column in ranking[:limit]}
    rest = ranking[limit:].tolist()
    styles |= {column: {"color": "0.8", "linewidth": 0.7, "zorder": 1.5} for column in rest}
    if rest:
        styles[rest[0]]["label"] = f"{len(rest)} other" + "s" * (len(rest) > 1)
    return styles


def add_side_legend(ax: "Axes") -> None:
    """Beside the Axes if the figure will make room for it."""
    figure: Any = ax.figure
    if figure.figure.get_layout_engine() is None:  # a subfigure has no engine of its own
        ax.legend(fontsize="small")
    else:
        ax.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
