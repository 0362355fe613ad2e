"""Ten million points, from the result to the pixels, beside matplotlib's own line on the same axes."""

import functools

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from instfast import datasets, plot
from instfast.online import FTL, Ball, ForecastCombiner
from instfast.stream import monitor

T = 10**7


@functools.lru_cache(maxsize=1)
def data(kind):
    rng = np.random.default_rng(0)
    if kind == "eigenvalue":
        return monitor(rng.normal(size=(T, 2)))
    if kind == "regret":
        return datasets.make_stochastic_losses(T, random_state=0)
    y = rng.normal(size=T // 4)
    return ForecastCombiner().run(y[:, None] + rng.normal(size=(T // 4, 4)), y, record="weights")


def rendered(draw):
    def render():
        canvas = FigureCanvasAgg(Figure(figsize=(8, 4.5)))
        draw(canvas.figure.add_subplot())
        canvas.draw()

    return render


@pytest.mark.parametrize("contender", ["instfast", "matplotlib"])
def test_eigenvalue_on_a_log_axis(race, contender):
    result = data("eigenvalue")
    draw = {
        "instfast": lambda ax: plot.min_eigenvalue(result, ax=ax),
        "matplotlib": lambda ax: ax.loglog(result.n_samples, result.min_eigenvalue),
    }
    race("plot eigenvalue, log t, 1e7 points", contender, rendered(draw[contender]), rounds=2)


@pytest.mark.parametrize("contender", ["instfast", "matplotlib"])
def test_regret_on_a_square_root_axis(race, contender):
    """Both play the rounds. The peer draws no bound."""
    F = data("regret")

    def plain(ax):
        ax.set_xscale("function", functions=(np.sqrt, np.square))
        ax.set_xlim(0, T)
        ax.plot(np.arange(1, T + 1), FTL(Ball(4)).run(F, record="regret_path").regret_path)

    draw = {"instfast": lambda ax: plot.regret(FTL(Ball(4)), F, scale="sqrt", ax=ax), "matplotlib": plain}
    race("play and plot regret, √t, 1e7 points", contender, rendered(draw[contender]), rounds=2)


@pytest.mark.parametrize("contender", ["instfast", "matplotlib"])
def test_weights(race, contender):
    result = data("weights")
    draw = {
        "instfast": lambda ax: plot.weights(result, ax=ax),
        "matplotlib": lambda ax: ax.plot(result.weights),
    }
    race("plot weights, 4 experts, 1e7 points", contender, rendered(draw[contender]), rounds=2)
