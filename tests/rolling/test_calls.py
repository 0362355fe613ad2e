"""Sources, continuing, labels, outputs and bad input."""

import datetime
import itertools
import pickle
import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

from instfast import Gramian, rolling
from instfast.stream import monitor
from tests.rolling.test_statistics import KINDS, RECORD, rows
from tests.stateful.suite import SAVED

FIELDS = ("coef", "intercept", "stderr", "r2", "prediction", "rank", "n_samples")


def assert_same(actual, expected):
    np.testing.assert_allclose(actual, expected, 1e-9, 1e-10)


def part_of(options, part):
    return {name: v[part] if isinstance(v, np.ndarray) else v for name, v in options.items()}


@pytest.mark.parametrize("every", [1, 7])
@pytest.mark.parametrize("kind", KINDS)
def test_pickled_states_and_chunks_go_on_to_the_same_results(rng, kind, every):
    (X, y), options = rows(rng, 12_000, 3), KINDS[kind](rng, 12_000)
    options |= {"record": RECORD, "every": every, "min_rows": 10}
    whole, state, results, chunks = rolling.regression(X, y, **options), None, [], []
    for edges in itertools.pairwise([0, 0, 1, 2, 40, 40, 41, 500, 6000, 6003, 12_000]):
        own = part_of(options, part := slice(*edges))
        results.append(rolling.regression(X[part], y[part], state=state, **own))
        state = pickle.loads(pickle.dumps(results[-1].state))
        roles = {"groups": own.pop("by", None), **{n: own.pop(n, None) for n in ("times", "sample_weight")}}
        chunks.append({"X": X[part], "y": y[part], **roles})
    streamed = rolling.regression(iter(chunks), **own)
    assert state.n_samples == 12_000
    for name in FIELDS:
        assert_same(np.concatenate([getattr(result, name) for result in results]), getattr(whole, name))
        assert_same(getattr(streamed, name), getattr(whole, name))
    if every > 1:
        assert_same(whole.coef, rolling.regression(X, y, **options | {"every": 1}).coef[whole.rows])
        series = pd.Series(0, options.get("by", np.zeros(12_000)))
        assert list(whole.rows) == np.flatnonzero(series.groupby(level=0).cumcount() % 7 == 6).tolist()


@pytest.mark.parametrize("kind", KINDS)
def test_threads_change_no_bit_and_later_rows_nothing(rng, kind):
    (X, y), options = rows(rng, 20_000, 5), KINDS[kind](rng, 20_000)
    one, three = (rolling.regression(X, y, record=RECORD, min_rows=9, n_threads=n, **options) for n in (1, 3))
    X[15_001:] *= 1e9
    y[15_000:] += 1e9
    changed = rolling.regression(X, y, record=RECORD, min_rows=9, **options)
    for name in FIELDS:
        np.testing.assert_array_equal(getattr(one, name), getattr(three, name))
        np.testing.assert_array_equal(getattr(one, name)[:15_000], getattr(changed, name)[:15_000])
    assert one.prediction[15_000] == changed.prediction[15_000]


def panel(n=3000):
    rng = np.random.default_rng(0)
    X, y = rows(rng, n, 2)
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 3, n).cumsum(), "h")
    firm = rng.choice(["ab", "cd", "ef"], n)
    return pd.DataFrame({"day": day, "a": X[:, 0], "k": (5 * X[:, 1]).astype(int), "firm": firm, "y": y})


def by_firm(X, **options):
    return rolling.regression(X, "y", window="10D", times="day", by="firm", min_rows=9, **options)


@pytest.mark.parametrize("form", ["pandas", "polars", "file", "query", "dask"])
def test_any_table_with_gaps_gives_the_results_of_its_complete_rows(rng, form, tmp_path):
    frame = panel()
    for name in ("day", "a", "firm", "y"):
        frame.loc[rng.random(len(frame)) < 0.02, name] = None
    frame.loc[[0, len(frame) - 1], "a"] = None
    frame.to_parquet(path := tmp_path / "panel.parquet", row_group_size=700)
    forms = {"polars": pl.read_parquet(path), "file": path, "query": pl.scan_parquet(path)}
    source = (forms | {"pandas": frame, "dask": dd.from_pandas(frame, 4)})[form]
    result, complete = by_firm(source, missing="drop"), frame.notna().all(axis=1).to_numpy()
    assert np.isnan(result.coef[~complete]).all()
    assert (result.state.n_dropped, result.names) == (np.sum(~complete), ("a", "k"))
    for firm, own in frame[complete].groupby("firm"):
        alone = rolling.regression(
            own.set_index("day")[["a", "k"]], own.y.to_numpy(), window="10D", min_rows=9
        )
        assert_same(result.coef[own.index], alone.coef)
        pd.testing.assert_frame_equal(
            result.to_frame()[complete].loc[firm], alone.to_frame(), check_names=False, check_index_type=False
        )
    np.testing.assert_array_equal(result.index, frame.day)
    assert pd.Series(result.by).fillna("").tolist() == frame.firm.fillna("").tolist()
    sparse = by_firm(source, missing="drop", every=50)
    assert_same(sparse.coef, result.coef[sparse.rows])


@pytest.mark.parametrize("window", ["36h", "1.5D", datetime.timedelta(hours=36), np.timedelta64(36, "h"), 20])
def test_windows_are_those_of_pandas(window):
    frame = panel().set_index("day")[["a", "y"]].tz_localize("UTC")
    result = rolling.covariance(frame, window=window, ddof=1)
    expected = frame.rolling(window if isinstance(window, int) else "36h")
    assert result.index is frame.index
    assert_same(result.to_frame("mean"), expected.mean())
    assert_same(result.to_frame()["a", "y"], expected.cov().to_numpy()[::2, 1])


def test_fades_in_time_are_those_of_pandas():
    frame = panel()
    result = rolling.covariance(frame.a, halflife="7h", times=frame.day.to_numpy())
    assert_same(result.mean[:, 0], frame.a.ewm(halflife="7h", times=frame.day).mean())
    np.testing.assert_array_equal(result.index, frame.day)


@pytest.mark.parametrize("options", [{}, {"window": 30, "center": True}])
def test_a_monitor_goes_on_and_keeps_its_labels(options):
    frame = panel().set_index("day")[["a", "k", "y"]]
    frame.iloc[::11, 0] = None
    whole = monitor(frame.dropna(), every=8, **options)
    first = monitor(frame[:1003], every=8, missing="drop", **options)
    second = monitor(frame[1003:][["y", "a", "k"]], every=8, state=first.state)
    assert whole.index.equals(frame.dropna().index[7::8])
    assert first.index.append(second.index).equals(whole.index)
    for name in ("n_samples", "trace", "min_eigenvalue"):
        assert_same(np.r_[getattr(first, name), getattr(second, name)], getattr(whole, name))


def test_results_go_to_a_memory_map_and_little_else_is_held(rng, tmp_path):
    X = rng.normal(size=(1_500_000, 2))
    out = {
        name: np.lib.format.open_memmap(tmp_path / f"{name}.npy", "w+", dtype, (len(X), *shape))
        for name, dtype, shape in [
            ("covariance", "f8", (2, 2)),
            ("mean", "f8", (2,)),
            ("n_samples", "i8", ()),
        ]
    }
    tracemalloc.start()
    result = rolling.covariance(iter(np.array_split(X, 300)), window=50, out=out, n_threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6
    assert result.covariance is out["covariance"]
    assert_same(result.covariance[-1], np.cov(X[-50:].T, ddof=0))


def saved_states():
    frame = panel()[:300]
    fading = rolling.regression(frame, "y", halflife="2D", times="day", by="firm")
    return {"window": by_firm(frame).state, "halflife": fading.state}


@pytest.mark.parametrize("version", range(1, rolling.WindowState._format_version + 1))
def test_saved_states_go_on(version):
    for name, state in saved_states().items():
        saved = pickle.loads((SAVED / f"rolling-{name}-{version}.pickle").read_bytes())
        old, new = (
            rolling.regression(panel()[300:], "y", times="day", by="firm", state=s) for s in (saved, state)
        )
        assert_same(old.coef, new.coef)


X = np.random.default_rng(0).normal(size=(50, 2))
DAYS = np.datetime64("2020-01-01") + np.arange(50).astype("m8[D]")
STATE = rolling.covariance(X, window=5).state


def spoilt(values, value):
    return np.r_[values[:30], values[30:31] * 0 + value, values[31:]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 0}, "window must be"),
        ({"window": 2.5}, "window must be"),
        ({"halflife": -1}, "halflife must be"),
        ({"window": "1M", "times": DAYS}, "a duration such as"),
        ({"window": "3D"}, "needs dates"),
        ({"window": "3D", "times": np.arange(50)}, "needs dates"),
        ({"window": "3D", "halflife": 2, "times": DAYS}, "both be durations"),
        ({"window": 5, "min_rows": 6}, "never has"),
        ({"times": spoilt(np.arange(50), 3)}, "times goes back at row 30"),
        ({"times": spoilt(np.arange(50), 3), "by": np.arange(50) % 2}, "row 30; sort .* within each"),
        ({"times": spoilt(np.arange(50), np.nan)}, "times has NaN .* row 30"),
        ({"times": DAYS[1:]}, "times must have one value per row"),
        ({"by": spoilt(np.ones(50), np.nan)}, "by has a missing value at row 30"),
        ({"X": panel(), "by": ["firm", "desk"]}, "by names the column 'desk'"),
        ({"times": 17 * 10**17 + 100 * np.arange(50), "window": 1000}, "Subtract the first time"),
        ({"by": "firm"}, "by names the column 'firm'"),
        ({"sample_weight": spoilt(np.ones(50), -1)}, "negative at row 30"),
        ({"sample_weight": spoilt(np.ones(50), np.inf)}, "sample_weight has inf.* row 30"),
        ({"X": spoilt(X, np.nan), "every": 20, "window": 3}, "X has NaN .* row 30"),
        ({"X": iter([X[:9], spoilt(X, np.inf)])}, "X has inf.* row 39"),
        ({"X": X * 1e160}, "too large"),
        ({"X": X * 1e-160}, "too small"),
        ({"X": X * (np.arange(50) % 2)[:, None] * -1e-150}, "column 0 are too small"),
        ({"X": X * 1e-100, "sample_weight": np.full(50, 1e-100)}, "sample_weight are too small"),
        ({"X": np.ones((3, 257))}, "up to 256 columns"),
        ({"X": panel()[["day", "a"]]}, "column 'day' of X must hold real numbers"),
        ({"out": np.empty((49, 2, 2))}, r"of shape \(50, 2, 2\)"),
        ({"out": np.empty((50, 2, 2), "f4")}, "writable float64"),
        ({"X": iter([X]), "out": np.empty((49, 2, 2))}, "room for 49"),
        ({"out": {"mean": X}}, "shares memory"),
        ({"out": {"coef": X}}, "the results are"),
        ({"state": STATE, "window": 6}, "made with window=5 rows"),
        ({"state": STATE, "by": np.ones(50)}, "these rows have by"),
        ({"state": STATE, "X": X[:, :1]}, "1 columns, but 2"),
        ({"state": rolling.regression(X, X[:, 0]).state}, "the earlier rows had y"),
        ({"state": Gramian()}, "state must be"),
    ],
)
def test_bad_input_is_named(options, message):
    before = pickle.dumps(STATE)
    with pytest.raises((ValueError, TypeError), match=message):
        rolling.covariance(**{"X": X, **options})
    assert pickle.dumps(STATE) == before


def test_a_regression_needs_y_and_knows_its_records():
    for options, message in [
        ({}, "needs y"),
        ({"y": X[:, 0], "record": "tvalues"}, "record takes"),
        ({"y": X[:, 0], "record": "stderr", "ridge": 1}, "a ridge biases"),
    ]:
        with pytest.raises(ValueError, match=message):
            rolling.regression(X, **options)


def test_a_monitor_refuses_a_gramian_that_it_would_misread():
    with pytest.raises(ValueError, match="Gramian with a halflife"):
        monitor(X, state=Gramian(halflife=5).update(X))
    with pytest.raises(ValueError, match="a Gramian cannot go on with window"):
        monitor(X, state=Gramian().update(X), window=5)


def test_a_window_whose_weight_has_faded_away_has_no_result(rng):
    X, y = rows(rng, 3000, 2)
    options = {"halflife": 2, "sample_weight": np.arange(3000) < 100}
    coef, distance = rolling.regression(X, y, **options).coef[99:], rolling.mahalanobis(X, **options).distance
    known = ~np.isnan(coef[:, 0])
    assert known[:800].all()
    assert_same(coef[known], np.tile(coef[0], (known.sum(), 1)))
    assert np.nanmin(distance) > 0


def test_a_full_window_may_hold_rows_of_no_weight():
    result = rolling.covariance(X, window=10, sample_weight=np.arange(50) != 20)
    assert np.flatnonzero(np.isnan(result.mean[:, 0])).tolist() == list(range(9))
    assert_same(result.mean[25], X[[16, 17, 18, 19, 21, 22, 23, 24, 25]].mean(axis=0))


@pytest.mark.parametrize(
    ("times", "window"), [(np.arange(900) / 100, 0.1), (4 * 10**15 + np.arange(900), 10)]
)
def test_regular_times_give_equal_windows(times, window):
    assert set(rolling.covariance(np.ones(900), times=times, window=window).n_samples[9:]) == {10}


def test_times_in_a_zone_give_an_index_that_joins_them():
    times = pd.date_range("2020-03-28", periods=50, freq="h", tz="Europe/Berlin")
    assert (rolling.covariance(X, times=times, window="5h").to_frame("mean").index == times).all()


def test_a_series_may_decay_to_nothing():
    x = -np.exp(-np.arange(600.0))
    second = rolling.covariance(x[300:], state=rolling.covariance(x[:300], window=5).state)
    np.testing.assert_allclose(second.mean, rolling.covariance(x, window=5).mean[300:], 1e-14)


@pytest.mark.parametrize("year", ["1700", "1875", "2058", "2200"])
def test_dates_of_any_century_give_equal_windows(year):
    times = np.datetime64(year, "s") + np.arange(900).astype("m8[s]")
    assert set(rolling.covariance(np.ones(900), times=times, window="10s").n_samples[9:]) == {10}


def test_a_monitor_ignores_a_chunks_groups():
    result = monitor([{"X": X, "groups": np.arange(50) % 2}], window=4, every=2)
    np.testing.assert_array_equal(result.trace, monitor(X, window=4, every=2).trace)


@pytest.mark.parametrize("library", [pd, pl])
def test_several_columns_label_a_series_whichever_others_there_are(rng, library):
    store, item, x = (
        np.r_[rng.choice(["b", "c"], 40), ["a", "b"] * 10],
        np.arange(60) % 3,
        rng.normal(size=60),
    )
    frame = library.DataFrame({"store": store, "x": x, "item": item})
    first = rolling.covariance(frame[:40], window=3, by=["store", "item"])
    state = pickle.loads(pickle.dumps(first.state))
    later = rolling.covariance(frame[40:], window=3, by=["store", "item"], state=state)
    expected = pd.Series(x).groupby([store, item]).rolling(3).mean().droplevel([0, 1]).sort_index()
    assert_same(np.r_[first.mean, later.mean].ravel(), expected)
    assert later.by[0] == ("a", 1)
    assert len(later.to_frame("mean")) == 20


def test_a_slip_in_the_shapes_gets_the_hint_that_fits():
    with pytest.raises(ValueError, match="one column at a time"):
        rolling.regression(X, X, window=5)
    with pytest.raises(ValueError, match=r"got \(49,\)\.$"):
        rolling.regression(X, X[1:, 0], window=5)
    with pytest.raises(ValueError, match="A vector is one column"):
        rolling.covariance(X[-1], state=STATE)
