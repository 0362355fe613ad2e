"""Long series are drawn from few of their points, and look the same."""

import pickle

import numpy as np
import pytest
from matplotlib import pyplot

from instfast.plot._artists import N_BINS
from instfast.plot._axes import add_long_line, set_count_axis
from instfast.plot._decimation import outline

N = 300_000
T = np.arange(1.0, N + 1)


def drawn(y, scale="linear"):
    ax = pyplot.figure().add_subplot()
    set_count_axis(ax, scale, "t")
    return ax, add_long_line(ax, T, y)


def pixels(ax):
    ax.figure.canvas.draw()
    return np.asarray(ax.figure.canvas.buffer_rgba())[..., 0].astype(int)


@pytest.mark.parametrize(("scale", "spread"), [("linear", np.asarray), ("log", np.log), ("sqrt", np.sqrt)])
def test_every_spike_that_the_axis_can_separate_is_kept(scale, spread, rng):
    places = spread(T)
    spikes = np.unique(places.searchsorted(np.linspace(places[0], places[-1], N_BINS // 3)))
    y = rng.uniform(-1, 1, N)
    y[spikes] = rng.choice([-1, 1], len(spikes)) * rng.uniform(5, 9, len(spikes))
    x, values = drawn(y, scale)[1].get_data()
    assert len(x) <= 4 * N_BINS
    assert np.all(np.diff(x) > 0)
    assert np.isin(T[spikes], x).all()
    np.testing.assert_array_equal(values, y[x.astype(int) - 1])


@pytest.mark.parametrize("scale", ["linear", "log", "sqrt"])
def test_the_picture_is_that_of_all_the_points(scale, rng):
    y = rng.standard_t(3, N).cumsum()
    ours, line = drawn(y, scale)
    plain = pyplot.figure().add_subplot()
    set_count_axis(plain, scale, "t")
    plain.plot(T, y, color=line.get_color())
    ink = (pixels(plain) < 128).sum()
    assert (np.abs(pixels(ours) - pixels(plain)) > 128).sum() < 0.01 * ink


def test_zooming_and_a_new_scale_bring_back_the_detail(rng):
    ax, line = drawn(rng.normal(size=N))
    assert not np.isin(T[:100], line.get_xdata()).all()
    ax.set_xscale("log")
    pixels(ax)
    assert np.isin(T[:100], line.get_xdata()).all()
    for limits in [(200_000, 201_000), (101_000, 100_000)]:
        ax.set_xlim(limits)
        pixels(ax)
        assert np.isin(np.arange(min(limits) - 1, max(limits) + 2), line.get_xdata()).all()
    ax.set_xlim(2 * N, 3 * N)
    pixels(ax)
    assert line.get_xdata()[[0, -1]].tolist() == [1, N]


def test_a_gap_stays_a_gap_and_hides_no_spike():
    y = np.zeros(300)
    y[[10, 20, 30]] = np.nan, 5, -5
    y[100:200] = np.nan
    assert outline(y, np.array([0, 100, 200, 300])).tolist() == [0, 10, 20, 30, 99, 100, 199, 200, 299]


def test_a_figure_can_be_pickled(rng):
    ax, _ = drawn(rng.normal(size=N), "sqrt")
    np.testing.assert_array_equal(pixels(pickle.loads(pickle.dumps(ax))), pixels(ax))


def test_ticks_are_evenly_spaced_on_a_square_root_axis():
    ticks = drawn(T, "sqrt")[0].get_xticks()
    assert ticks[(ticks >= 0) & (ticks <= N)].tolist() == [0, 200**2, 400**2]
