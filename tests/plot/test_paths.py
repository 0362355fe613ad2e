"""Plots of rolling statistics."""

import numpy as np
import pytest
from matplotlib import dates

from instfast import plot, rolling
from instfast.stream import monitor
from tests.plot.test_plots import legend
from tests.rolling.test_calls import by_firm, panel

FRAME = panel(600).set_index("day")[["a", "k", "y"]]


def test_coefficients_have_their_names_dates_and_bands():
    result = rolling.regression(FRAME, "y", window=50, record="stderr")
    ax = plot.path(result)
    line, lower, *_ = ax.lines
    assert legend(ax) == ["a", "k"]
    assert tuple(line.get_xydata()[-1]) == (dates.date2num(FRAME.index[-1]), result.coef[-1, 0])
    assert lower.get_ydata()[-1] == result.coef[-1, 0] - 2 * result.stderr[-1, 0]


def test_a_matrix_has_a_line_for_each_pair():
    result = rolling.covariance(FRAME.to_numpy()[:, :2], halflife=20, every=10)
    (line,) = plot.path(result).lines
    assert tuple(line.get_xydata()[-1]) == (599, result.correlation[-1, 0, 1])
    assert legend(plot.path(rolling.covariance(FRAME[["a", "y"]]), "covariance")) == ["a, a", "a, y", "y, y"]


def test_one_series_of_many():
    result = by_firm(frame := panel(600))
    last = np.flatnonzero(frame.firm == "cd")[-1]
    line = plot.path(result, "intercept", series="cd").lines[0]
    assert tuple(line.get_xydata()[-1]) == (dates.date2num(frame.day[last]), result.intercept[last])
    for options, message in [
        ({}, "series must name"),
        ({"series": "zz"}, "such as one of .*'cd'.*got 'zz'"),
        ({"name": "r2"}, "record="),
    ]:
        with pytest.raises(ValueError, match=message):
            plot.path(result, **options)


def test_a_monitor_with_a_window():
    result = monitor(FRAME, window=50, center=True)
    assert plot.path(result, "trace").lines[0].get_ydata()[-1] == result.trace[-1]
    assert legend(plot.min_eigenvalue(result)) == ["rank 3 of 3 from row 4"]
