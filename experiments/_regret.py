"""Section 4.5's learners, their regret over repeated runs, and how it is drawn and printed."""

import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator
from numpy.typing import NDArray

from instfast.datasets import make_ellipsoid_matrix, make_worst_case_losses
from instfast.online import FTL, FTRL, FTSL, ABProd, AssumptionWarning, Ball, Ellipsoid

from ._command import Options

Floats = NDArray[np.float64]
Paths = dict[str, Floats]  # for each learner, the regret with a row per run and a column per round
Losses = Callable[..., Floats]

ELLIPSOID, BALL = Ellipsoid(make_ellipsoid_matrix()), Ball(4)
HORIZON = 2500
DRIFTS = (0.1, 0.0)
REPETITIONS = (100, 10)

# Dashes keep curves that coincide apart.
_STYLES: dict[str, dict[str, Any]] = {
    "FTL": {"color": "#0072b2", "linestyle": "-"},
    "FTRL": {"color": "#d55e00", "linestyle": "-"},
    "FTSL": {"color": "#009e73", "linestyle": "-."},
    "AB": {"color": "black", "linestyle": "--"},
    "AB, no horizon": {"color": "#cc79a7", "linestyle": ":"},
}


def play(W: Ball | Ellipsoid, runs: Iterable[Floats], loss_range: float, *, anytime: bool = False) -> Paths:
    """The regret of each learner on each sequence of losses. FTSL plays only on the ball."""
    paths: dict[str, list[Any]] = {}
    for F in runs:
        learners: dict[str, FTL | FTRL | FTSL | ABProd] = {"FTL": FTL(W), "FTRL": FTRL(W)}
        if isinstance(W, Ball):
            learners["FTSL"] = FTSL(W, horizon=len(F))
        learners["AB"] = ABProd(FTRL(W), FTL(W), horizon=len(F), loss_range=loss_range)
        if anytime:
            learners["AB, no horizon"] = ABProd(FTRL(W), FTL(W), loss_range=loss_range)
        with warnings.catch_warnings():
            # The thesis tunes for losses of norm 1, though a drift takes them to 1.1.
            warnings.filterwarnings("ignore", ".*max_norm", AssumptionWarning)
            for name, learner in learners.items():
                paths.setdefault(name, []).append(learner.run(F, record="regret_path").regret_path)
    return {name: np.array(rows) for name, rows in paths.items()}


def play_random(W: Ball | Ellipsoid, losses: Losses, drift: float, n_rounds: int, n_runs: int) -> Paths:
    runs = (losses(n_rounds, drift=drift, random_state=seed) for seed in range(n_runs))
    return play(W, runs, W.diameter * (1 + drift))


def play_worst_case(W: Ball | Ellipsoid, n_rounds: int) -> Paths:
    """These losses lie along the first axis, so AB's range is the set's width along it."""
    return play(W, [make_worst_case_losses(n_rounds)], 2 * float(W.support([1, 0, 0, 0])), anytime=True)


def growth(paths: Floats) -> float:
    """The mean regret gained from round n/4 to n, over that gained from n/16 to n/4.

    It is 1 for a + b ln t, 2 for a + b √t and 4 for a + b t.
    """
    n = paths.shape[1]
    # Even rounds only, since regret in the worst case alternates.
    early, middle, late = paths[:, [2 * (n // part) - 1 for part in (32, 8, 2)]].mean(axis=0)
    return float((late - middle) / (middle - early))


def report(title: str, paths: Paths) -> None:
    n_runs, n_rounds = paths["FTL"].shape
    print(f"{title}: {n_runs} run(s) of {n_rounds} rounds")
    for name, path in paths.items():
        line = f"  {name:14}  regret {path[:, -1].mean():9.1f}  growth {growth(path):5.2f}"
        if n_runs > 1:
            excess = path[:, -1] - paths["FTL"][:, -1]
            line += f"  deviation {path[:, -1].std(ddof=1):5.1f}  above FTL {excess.mean():6.2f}"
            line += f" (standard error {excess.std(ddof=1) / np.sqrt(n_runs):.2f})"
        print(line)


def draw(axes: Axes, paths: Paths, scale: str) -> None:
    """Mean regret, with a band of one standard deviation, on a "log", "root" or "linear" axis of rounds."""
    n_runs, n = paths["FTL"].shape
    rounds = 2 * np.unique(np.geomspace(1, n // 2, 300).round().astype(int))
    for name, path in paths.items():
        shown, style = path[:, rounds - 1], _STYLES[name]
        mean = shown.mean(axis=0)
        axes.plot(rounds, mean, label=name, linewidth=1.6, **style)
        if n_runs > 1 and name in ("FTL", "FTRL"):
            spread = shown.std(axis=0, ddof=1)
            axes.fill_between(rounds, mean - spread, mean + spread, color=style["color"], alpha=0.15, lw=0)
    if scale == "log":
        axes.set_xscale("log")
        ticks = 10 ** np.arange(1, len(str(n)))
        axes.set_xticks(ticks, map(str, ticks))
        axes.xaxis.set_minor_locator(NullLocator())
    elif scale == "root":
        axes.set_xscale("function", functions=(lambda t: np.sqrt(np.abs(t)), np.square))
        axes.set_xticks(n * np.linspace(0, 1, 6) ** 2)
    axes.set_xlim(2 if scale == "log" else 0, n)
    axes.set_xlabel(
        {"log": "round t, on a log scale", "root": "round t, on a √t scale"}.get(scale, "round t")
    )
    axes.set_ylabel("regret")
    axes.grid(alpha=0.3)


def random_experiment(
    title: str, W: Ball | Ellipsoid, losses: Losses, n_rounds: int, options: Options
) -> tuple[Figure, dict[float, Paths]]:
    """A row of plots for each drift, on which ln t (left) or √t (right) is a straight line."""
    results = {drift: play_random(W, losses, drift, n_rounds, options.repetitions) for drift in DRIFTS}
    figure = Figure(figsize=(9, 6.4))
    figure.suptitle(f"{title}: mean of {options.repetitions} runs, ± one standard deviation")
    margins = {"left": 0.07, "right": 0.97, "bottom": 0.08, "top": 0.89, "hspace": 0.38}
    for row, (drift, paths) in zip(figure.subplots(2, 2, gridspec_kw=margins), results.items(), strict=True):
        report(f"L = {drift:g}", paths)
        for axes, scale in zip(row, ("log", "root"), strict=True):
            draw(axes, paths, scale)
            axes.set_title(f"L = {drift:g}")
    figure.axes[0].legend(loc="upper left")
    return figure, results


def report_long_runs(losses: Losses, options: Options) -> None:
    """Check that the growth lasts beyond the thesis's horizon."""
    if not options.quick:
        n_runs = max(options.repetitions // 10, 2)
        report("L = 0.1", play_random(ELLIPSOID, losses, 0.1, 64 * HORIZON, n_runs))


def worst_case_experiment(
    title: str, W: Ball | Ellipsoid, n_rounds: int, options: Options
) -> tuple[Figure, Paths]:
    paths = play_worst_case(W, n_rounds)
    report("worst case", paths)
    if not options.quick:
        report("worst case", play_worst_case(W, 64 * n_rounds))
    figure = Figure(figsize=(9, 3.6))
    figure.suptitle(f"{title}: regret after even rounds")
    margins = {"left": 0.08, "right": 0.97, "bottom": 0.14, "top": 0.83, "wspace": 0.22}
    whole, detail = figure.subplots(1, 2, gridspec_kw=margins)
    draw(whole, paths, "linear")
    draw(detail, paths, "root")
    whole.set_title("All of it")
    whole.legend(loc="upper left")
    detail.set(title="Detail", ylim=(0, 1.15 * paths["AB"].max()))
    return figure, paths
