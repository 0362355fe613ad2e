"""Rolling statistics of real series, against published values and those of other libraries."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from instfast import rolling
from instfast.stream import monitor
from tests.support import data_path


def daily(name):
    return pd.read_csv(data_path(f"series/{name}_daily.csv.gz"), index_col="date", parse_dates=True)


def test_the_share_of_the_industries_top_eigenvalue():
    result = monitor(daily("industry10"), window=250, center=True)
    share = pd.Series(result.max_eigenvalue, result.index) / result.trace
    expected = {"1987-12-31": 0.9153128743117, "2000-12-29": 0.4695285404343, "2008-12-31": 0.8459202028272}
    np.testing.assert_allclose([share[day] for day in expected], [*expected.values()], rtol=0, atol=1e-12)


def test_pandas_exponential_covariance():
    last = rolling.covariance(daily("industry10"), halflife=-1 / np.log2(0.94)).covariance[-1]
    np.testing.assert_allclose(last[0, :2], [1.53745651976591, 2.88936893458304], 1e-13)


def test_the_betas_of_statsmodels_and_their_hedge():
    factors = daily("ff5").join(daily("industry10").HiTec, how="inner")
    y = factors.pop("HiTec") - factors.pop("RF")
    result = rolling.regression(factors, y, window=250)
    day = factors.index.get_loc("2000-12-29")
    expected = [0.12693444, 0.95117766, 0.02223691, -0.30705459, -0.29536017, -1.25378668]
    np.testing.assert_allclose([result.intercept[day], *result.coef[day]], expected, rtol=0, atol=6e-9)
    expanding = rolling.regression(factors, y, min_rows=250)
    deviations = [
        np.nanstd(y[1:] - np.sum(factors.to_numpy()[1:] * fit.coef[:-1], 1)) for fit in (result, expanding)
    ]
    assert deviations == pytest.approx([0.48253, 0.56892], abs=6e-6)


def test_skabs_published_score_of_hotellings_chart():
    """Weights of zero freeze each run's window after its first 400 rows."""
    frame = pd.read_csv(data_path("series/skab.csv.gz"))
    truth, is_test = frame.pop("anomaly") > 0, frame.groupby("run").cumcount() >= 400
    distance = rolling.mahalanobis(frame, by="run", sample_weight=~is_test).distance * 399 / 400
    grid = np.linspace(0, 15, 10_000)  # on which SKAB's code looks the quantile up
    limit = 8 * 399 * 401 / (400 * 392) * grid[stats.f.cdf(grid, 8, 392) < 0.999][-1]
    smooth = pd.Series(distance)[is_test].groupby(frame.run).transform(lambda run: run.rolling(5).median())
    alarm, truth = smooth > 2 * limit, truth[is_test]
    f1 = 2 * (alarm & truth).sum() / (alarm.sum() + truth.sum())
    rates = [round(100 * alarm[~truth].mean(), 2), round(100 * (~alarm[truth]).mean(), 2)]
    assert [round(f1, 2), *rates] == [0.66, 19.21, 42.6]
