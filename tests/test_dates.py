"""Dates in a pandas index that show rows to be mismatched, out of order, or given twice."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

from instfast import Lasso, rolling
from instfast.online import ForecastCombiner, QuantileTracker
from instfast.stream import DataWarning, monitor

DAYS = pd.bdate_range("2020-01-01", periods=60)
X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), DAYS, ["a", "b"])
Y = X.a - X.b + 0.1 * np.cos(np.arange(60))


def learned(state, rows, by):
    state.run(rows, np.ones(len(rows)), by=by)
    return state


def with_gaps(rows):
    return rows.assign(a=rows.a.mask(np.arange(len(rows)) % 7 == 3))


# Each maps the state, or None at the start, and more rows to the next state.
STEPS = {
    "rolling": lambda state, rows, by=None: rolling.covariance(rows, window=5, state=state, by=by).state,
    "dropping": lambda state, rows, by=None: (
        rolling.covariance(with_gaps(rows), halflife=5, missing="drop", state=state, by=by).state
    ),
    "combiner": lambda state, rows, by=None: learned(state or ForecastCombiner(guard=False), rows, by),
    "tracker": lambda state, rows, by=None: learned(state or QuantileTracker(0.5), rows.a, by),
}
every_step = pytest.mark.parametrize("step", STEPS.values(), ids=list(STEPS))


@every_step
@pytest.mark.parametrize("index", [DAYS, DAYS.as_unit("s").tz_localize("Asia/Tokyo"), DAYS.to_period("D")])
@pytest.mark.parametrize("first", [0, 25, 29])
def test_rows_that_are_given_again_are_noticed_after_a_pickle(step, index, first):
    rows = X.set_axis(index)
    saved = pickle.dumps(step(None, rows[:30]))
    step(step(pickle.loads(saved), rows[30:31]), rows[31:])
    with pytest.warns(DataWarning, match=f"row 0 has the date {DAYS[first]:%Y-%m-%d}.* already reached"):
        step(pickle.loads(saved), rows[first:])


@every_step
def test_dates_are_compared_whatever_their_unit_and_zone(step):
    state = step(None, X[:30].tz_localize("UTC"))
    later = X.set_axis(DAYS.as_unit("ms").tz_localize("UTC").tz_convert("America/Lima"))
    state = step(state, later[30:40])
    with pytest.warns(DataWarning, match="already reached"):
        step(state, X[39:].set_axis(DAYS[39:].as_unit("ns").tz_localize("UTC")))


@every_step
def test_a_call_may_end_among_the_rows_of_one_date(step):
    rows = X.set_axis(DAYS[np.arange(60) // 4])
    state = step(step(None, rows[:30]), rows[30:40])
    with pytest.warns(DataWarning, match="already reached"):
        step(state, rows[32:])


@every_step
def test_each_series_has_its_own_last_date(step):
    state = step(step(None, X[:30], ["p"] * 30), X[:20], ["q"] * 20)
    state = step(state, X.iloc[[20, 30, 21]], ["q", "p", "q"])
    with pytest.warns(DataWarning, match="row 1 has the date"):
        step(state, X.iloc[[22, 30]], ["q", "p"])


def test_a_selected_series_keeps_its_last_date():
    step = STEPS["combiner"]
    both = step(step(None, X[:30], ["p"] * 30), X[:20], ["q"] * 20)
    step(both.select("q"), X[20:])
    with pytest.warns(DataWarning, match="already reached"):
        step(both.select("p"), X[20:])


@pytest.mark.parametrize("options", [{"window": "7D"}, {"halflife": "7D"}, {"window": 5}])
@pytest.mark.parametrize("n_series", [1, 3])
def test_times_notice_the_last_day_given_again(options, n_series):
    def step(state, table, first, stop):
        rows = table[first * n_series : stop * n_series]
        return rolling.covariance(rows, times="day", by="firm", state=state, **options).state

    table = pl.DataFrame({"a": X.a.to_numpy(), "firm": np.arange(60) % n_series})
    daily, tied = (table.with_columns(day=DAYS[np.arange(60) // n_series // k].to_numpy()) for k in (1, 3))
    step(step(None, tied, 0, 10), tied, 10, 20)
    step(state := step(None, daily, 0, 10), daily, 10, 20)
    with pytest.warns(DataWarning, match="row 0 has the date 2020-01-14.* already reached"):
        step(state, daily, 9, 20)


@every_step
def test_every_overlap_is_noticed(step):
    state = step(None, X[:30])
    for rows in (X[29:39], X[38:50], X[10:20], X[20:50]):
        with pytest.warns(DataWarning, match="already reached"):
            state = step(state, rows)


@pytest.mark.parametrize("make", [ForecastCombiner, lambda: QuantileTracker(0.5)])
def test_a_row_may_come_again_with_the_outcome_that_it_lacked(make):
    state, rows = make(), X[["a"]]
    state.run(rows[:31], Y[:31].mask(np.arange(31) == 30))
    state.run(rows[30:32], Y[30:32])
    late, later = state.predict(rows[32:33]), state.predict(rows[33:34])
    state.update(rows[33:34], Y[33:34], later).update(rows[32:33], Y[32:33], late)
    with pytest.warns(DataWarning, match="already reached"):
        state.update(rows[33:34], Y[33:34], later)


def test_the_same_instants_in_two_zones_match():
    X_utc, Y_lima = X.tz_localize("UTC"), Y.tz_localize("UTC").tz_convert("America/Lima")
    np.testing.assert_array_equal(Lasso(0.01).fit(X_utc, Y_lima).coef_, Lasso(0.01).fit(X, Y).coef_)


@pytest.mark.parametrize("call", [rolling.covariance, rolling.mahalanobis, monitor])
def test_a_window_of_rows_notices_the_newest_first(call):
    with pytest.warns(DataWarning, match="goes back in time at row 1"):
        call(X[::-1], window=10)


@pytest.mark.parametrize(
    "call",
    [
        lambda X, y: rolling.regression(X, y, window=10).coef,
        lambda X, y: Lasso(0.01).fit(X, y).coef_,
        lambda X, y: ForecastCombiner(guard=False).run(X, y).predictions,
    ],
)
def test_a_response_of_other_dates_is_noticed(call):
    with pytest.warns(DataWarning, match="different dates.* row 0 .*2020-01-02.* in X and .*2020-01-01"):
        found = call(X[1:], Y[:-1])
    np.testing.assert_array_equal(found, call(X[1:], Y[:-1].to_numpy()))
    np.testing.assert_array_equal(found, call(X[1:], Y[:-1].reset_index(drop=True)))


@pytest.mark.parametrize("options", [{"window": 10}, {"halflife": 10}])
@pytest.mark.parametrize("form", ["polars", "parquet"])
def test_a_number_beside_dates_counts_rows(tmp_path, form, options):
    table = pl.from_pandas(X.assign(y=Y).rename_axis("day").reset_index())
    table.write_parquet(path := tmp_path / "table.parquet")
    found = rolling.regression(path if form == "parquet" else table, "y", times="day", **options)
    np.testing.assert_allclose(found.coef, rolling.regression(X, Y, **options).coef, 1e-12)
    np.testing.assert_array_equal(found.index, DAYS)
