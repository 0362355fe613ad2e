"""Each table gives the result of the clean one, or a message whose advice works."""

import collections
import datetime
import decimal
import io
import pickle

import dask.array as da
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

from instfast import ICA, GPLMClassifier, GPLMRegressor, Gramian, Lasso
from instfast._data import RowSource
from instfast.gplm import Factor, Kernel, Spline
from instfast.lasso import LassoCV
from instfast.online import FTL, Ball, ForecastCombiner
from instfast.stream import DataWarning, contract
from tests.data.forms import rows_of, table
from tests.stateful.suite import SAVED
from tests.support import assert_close

LIBRARIES = pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])

# Text that is something else


@LIBRARIES
def test_one_question_mark_among_numbers(library, rng):
    power = rng.integers(60, 200, 400)
    y, text = 40 - 0.1 * power + rng.normal(size=400), {"power": ["?", *map(str, power[1:])]}
    said = r"column 'power' .*numbers as text, among them '\?'.*to_numeric"
    with pytest.warns(DataWarning, match=said):
        GPLMRegressor().fit(library(text), y)
    for model in (GPLMRegressor("power"), GPLMRegressor(offset="power"), Lasso()):
        with pytest.raises(ValueError, match=said):
            model.fit(library(text), y)
    for mended in (
        pd.DataFrame(text).apply(pd.to_numeric, errors="coerce"),
        pl.DataFrame(text).with_columns(pl.col("power").cast(float, strict=False)),
    ):
        assert_close(GPLMRegressor(missing="drop").fit(mended, y).coef_, np.polyfit(power[1:], y[1:], 1)[:1])
    for model, X in [
        (GPLMRegressor(linear=Factor("power")), library(text)),
        (GPLMRegressor(), pd.DataFrame(text).astype("category")),
        (GPLMRegressor(), pl.DataFrame(text).cast(pl.Categorical)),
    ]:
        assert len(model.fit(X, y).coef_) > 100  # and no warning


@pytest.mark.parametrize(
    ("spelling", "said"),
    [
        ("{},5", "numbers as text, such as '10,5'"),
        ("${}", r"numbers as text, such as '\$10'"),
        ("{}%", "numbers as text"),
        ("2020-01-{}", "dates as text, such as '2020-01-10'.*to_datetime"),
        ("{}/01/2020 08:00", "dates as text"),
        ("{}", None),
        ("0{}", None),
        ("A{}", None),
        ("{}-29", None),
    ],
)
def test_only_text_that_looks_like_measurements_draws_a_warning(rng, spelling, said):
    X, y = pd.DataFrame({"x": [spelling.format(10 + row % 15) for row in range(150)]}), rng.normal(size=150)
    if said is None:
        assert len(GPLMRegressor().fit(X, y).coef_) == 14
    else:
        with pytest.warns(DataWarning, match=said):
            GPLMRegressor().fit(X, y)


def test_too_many_levels_are_explained_by_the_text(rng):
    X = pd.DataFrame({"x": ["n/a", *map(str, rng.normal(size=5000))]})
    with pytest.raises(ValueError, match=r"more than 4096 levels.*'n/a'.*to_numeric"):
        GPLMRegressor().fit(X, np.zeros(5001))


@pytest.mark.parametrize("typed", ["Male", "male ", " male", "ma\u0301le"])
def test_one_level_in_two_spellings(rng, typed):
    usual = "m\u00e1le" if "\u0301" in typed else "male"
    X = pd.DataFrame({"g": rng.choice(["female", usual], 500)})
    y, stream = 0.2 * (X.g == usual) + 0.1 * rng.normal(size=500), GPLMRegressor()
    stream.partial_fit(X, y)
    with pytest.raises(ValueError, match=f"Is it '{usual}'"):
        stream.predict(pd.DataFrame({"g": [typed]}))
    X.loc[X.index[X.g == usual][:2], "g"] = typed
    for fit in (GPLMRegressor().fit, stream.partial_fit):
        with pytest.warns(DataWarning, match=f"column 'g' has both.*'{typed}'.*one spelling"):
            fit(X, y)
    stream.partial_fit(X.assign(g="other"), y)  # a stream says it once
    mended = X.assign(g=X.g.str.strip().str.lower().str.normalize("NFC"))
    assert GPLMRegressor().fit(mended, y).coef_ == pytest.approx([0.2], abs=0.03)


def test_blank_levels_and_padded_groups(rng):
    X, y = pd.DataFrame({"g": ["", "a", "b"] * 40}), rng.normal(size=120)
    with pytest.warns(DataWarning, match="blank level"):
        GPLMRegressor().fit(X, y)
    groups = [f"id{row % 30}" for row in range(120)]
    GPLMRegressor().fit(y[::-1, None], y, groups=["ID1", *groups[1:]])
    with pytest.warns(DataWarning, match="groups has both 'id1 ' and 'id1'"):
        GPLMRegressor().fit(y[::-1, None], y, groups=["id1 ", *groups[1:]])


@pytest.mark.parametrize("texts", [("1", "2"), ("01", "02"), ("1.5", "2.0"), ("False", "True")])
@pytest.mark.parametrize("step", [1, -1])
def test_a_level_that_a_reader_types_differently_in_each_chunk_is_one(rng, texts, step):
    data = pd.DataFrame({"g": [*texts] * 50 + [*texts, "x", texts[1]] * 25, "y": rng.normal(size=200)})
    chunks = list(pd.read_csv(io.StringIO(data.to_csv(index=False)), chunksize=100))[::step]
    model = GPLMRegressor(linear=Factor("g", baseline=texts[0])).fit(chunks, "y")
    assert_close(model.coef_, GPLMRegressor().fit(data, "y").coef_)
    assert_close(model.predict(chunks[::step]), GPLMRegressor().fit(data, "y").predict(data))


def test_groups_and_classes_in_two_types_are_one(rng):
    firms, X = np.arange(400) % 20, rng.normal(size=(400, 1))
    y = (X[:, 0] + rng.normal(size=400) > 0).astype(int)
    mixed = [pd.Series([*v[:200].tolist(), *map(str, v[200:])], dtype=object) for v in (y, firms)]
    found, expected = (GPLMClassifier().fit(X, v, groups=g) for v, g in (mixed, (y, firms)))
    assert_close(found.stderr("clustered"), expected.stderr("clustered"))
    with pytest.raises(ValueError, match="level 2, which could be '02' or '2'"):
        GPLMRegressor(linear=Factor("g")).fit(
            [pd.DataFrame({"g": g, "y": 1.0}) for g in (["02", "2"], [2])], "y"
        )


def test_arrows_categories_keep_their_type(rng):
    codes, y = rng.choice([2, 10, 33], 60), rng.normal(size=60)
    model = GPLMRegressor().fit(pa.table({"g": pa.array(codes).dictionary_encode()}), y)
    assert model.coef_names_ == ["g[10]", "g[33]"]
    assert_close(
        model.predict(pd.DataFrame({"g": codes})),
        GPLMRegressor(linear=Factor(0)).fit(codes[:, None], y).predict(codes[:, None]),
    )


def test_levels_that_the_release_saved_still_predict():
    """Dates as a factor, 2 beside "2", and Arrow's integer categories as text."""
    for model, columns, expected in pickle.loads((SAVED / "gplm" / "levels-2.pickle").read_bytes()):
        assert_close(model.predict(pd.DataFrame(columns)), expected)


# Numbers and times in other types

DAYS = [datetime.date(1969, 12, 31), None, datetime.date(2024, 2, 29)]
NOON = [datetime.datetime(1969, 12, 31, 12), None, datetime.datetime(2024, 2, 29, 6)]
SPANS = [datetime.timedelta(hours=-6), None, datetime.timedelta(days=2, hours=12)]
TIMES = [datetime.time(6), None, datetime.time(18)]
PRICES = [decimal.Decimal("1.25"), None, decimal.Decimal("-3.5")]
UNITS = ("s", "ms", "us", "ns")
COLUMNS = [
    *((column, [-1, 19782]) for column in (pd.Series(DAYS), pl.Series(DAYS), pa.array(DAYS))),
    (pa.array(DAYS, pa.date64()), [-1, 19782]),
    (np.array(DAYS, "M8[D]"), [-1, 19782]),
    (pd.PeriodIndex(DAYS, freq="D").to_series(), [-1, 19782]),
    *((pd.Series(NOON, dtype=f"M8[{unit}]"), [-0.5, 19782.25]) for unit in UNITS),
    *((pa.array(NOON, pa.timestamp(unit)), [-0.5, 19782.25]) for unit in UNITS),
    *((pl.Series(NOON, dtype=pl.Datetime(unit)), [-0.5, 19782.25]) for unit in UNITS[1:]),
    (pd.Series(NOON, dtype=object), [-0.5, 19782.25]),
    (pd.Series(NOON).dt.tz_localize("Etc/GMT-6"), [-0.75, 19782]),
    (pd.Series(NOON).dt.tz_localize("Etc/GMT-6").astype(object), [-0.75, 19782]),
    (pl.Series(NOON).dt.replace_time_zone("Etc/GMT-6"), [-0.75, 19782]),
    *((make(SPANS), [-0.25, 2.5]) for make in (pd.Series, pl.Series, pa.array)),
    *((make(TIMES), [0.25, 0.75]) for make in (pd.Series, pl.Series, pa.array)),
    *((make(PRICES), [1.25, -3.5]) for make in (pd.Series, pl.Series, pa.array)),
    *((make([True, None, False]), [1, 0]) for make in (pd.Series, pl.Series, pa.array)),
    *((make([None] * 3), [np.nan] * 2) for make in (pd.Series, pl.Series, pa.array)),
    (pl.Series([None] * 3, dtype=pl.String), [np.nan] * 2),
    (pa.array([1, None, 2**60]), [1, 2**60]),
]


@pytest.mark.parametrize(("column", "numbers"), COLUMNS)
def test_every_type_of_number_and_time(column, numbers):
    libraries = {pd.Series: pd.DataFrame, pl.Series: pl.DataFrame, np.ndarray: pd.DataFrame}
    frame = libraries.get(type(column), pa.table)({"x": column})
    np.testing.assert_array_equal(rows_of(RowSource(frame)).ravel(), [numbers[0], np.nan, numbers[1]])


def test_a_spline_takes_dates_and_gives_them_back():
    frame, (low, high) = table()[["day", "y"]], ("2021-01-01", "2022-02-05")
    numbers = frame.assign(day=frame.day.to_numpy().astype("M8[D]").astype(float))
    expected = GPLMRegressor(Spline("day", bounds=(18628, 19028))).fit(numbers, "y")
    for kind in (np.datetime64, pd.Timestamp, datetime.date.fromisoformat):
        model = GPLMRegressor(Spline("day", bounds=(kind(low), kind(high)))).partial_fit(frame, "y")
        assert_close(model.predict(frame.assign(day=frame.day.dt.date)), expected.predict(numbers), 1e-9)
    effect = model.effect("day")
    assert effect.grid[[0, -1]].tolist() == [datetime.datetime.fromisoformat(end) for end in (low, high)]
    assert_close(model.effect("day", effect.grid).value, expected.effect("day").value, 1e-9)
    assert_close(model.effect("day", frame[:5]).value, expected.effect("day", numbers.day[:5]).value, 1e-9)
    kernels = (
        Kernel("day", centers=X.day[:9], length_scale=s)
        for X, s in ((frame, pd.Timedelta(days=90)), (numbers, 90))
    )
    assert_close(
        *(GPLMRegressor(k).fit(X, "y").predict(X) for k, X in zip(kernels, (frame, numbers), strict=True))
    )


@pytest.mark.parametrize("model", [GPLMRegressor(), Lasso(0.01)])
def test_a_column_may_not_change_what_it_holds(model):
    frame = table()[["day", "a", "y"]]
    model = pickle.loads(pickle.dumps(model.fit(frame, "y")))
    for changed, said in [
        (frame.astype({"day": "int64"}), "'day' of X held dates, but now holds numbers"),
        (frame.assign(day=frame.day.dt.tz_localize("Asia/Tokyo")), "now holds dates with a time zone"),
        (frame.assign(a=frame.day), "'a' of X held numbers, but now holds dates"),
        (frame.astype({"day": str}), "dates as text"),
    ]:
        with pytest.raises(ValueError, match=said):
            model.predict(changed)


def test_a_date_is_no_channel_and_no_expert():
    frame = table()[["a", "day"]]
    for call in (ICA().fit, FTL(Ball(2)).run, ForecastCombiner().predict):
        with pytest.raises(ValueError, match=r"column 'day' .* holds dates, such as .*leave it out"):
            call(frame)


@pytest.mark.parametrize("column", [pd.Series([[1], [2]]), pl.Series([[1], [2]]), pl.Series([{"a": 1}] * 2)])
def test_nested_values_are_refused_by_name(column):
    frame = type(column.to_frame())({"x": column})
    for model in (Lasso(), GPLMRegressor()):
        with pytest.raises(ValueError, match="column 'x'"):
            model.fit(frame, [1.0, 2.0])


# Labels


@pytest.mark.parametrize("role", ["y", "sample_weight", "groups"])
def test_a_vector_whose_index_is_in_another_order(role):
    frame = table()
    X, given = frame[["a"]].sort_values("a"), {"y": frame.y, "sample_weight": frame.w, "groups": frame.firm}
    aligned = {name: vector.loc[X.index] for name, vector in given.items()}
    with pytest.warns(
        DataWarning, match=rf"X and {role} have the same index.*row 0.*{role}\.loc\[X\.index\]"
    ):
        GPLMRegressor().fit(X, **aligned | {role: given[role]})
    assert GPLMRegressor().fit(X, **aligned).coef_ == pytest.approx([1], abs=0.15)
    GPLMRegressor().fit(X, **aligned | {role: given[role].to_numpy()})
    GPLMRegressor().fit(frame[["a"]][:-1], frame.y[1:])  # a lag


def test_named_tuples_and_xarray_are_matched_by_name(rng):
    X = pd.DataFrame(rng.laplace(size=(900, 3)), columns=["a", "b b", "c"])
    y, swapped = X @ [1, 2, 3], X[["c", "a", "b b"]]
    labelled = xr.DataArray(swapped, dims=["time", "channel"])
    lasso, combiner = Lasso(1e-6).fit(X, y), ForecastCombiner().update(X, y)
    for rows in (list(swapped.itertuples(index=False)), labelled, list(labelled[:900])):
        assert_close(lasso.predict(rows), lasso.predict(X))
    for row in (next(swapped.itertuples(index=False)), labelled[0]):
        assert combiner.predict(row) == combiner.predict(X.iloc[0])
        assert_close(
            FTL(Ball(3)).update(X.iloc[1]).update(row).predict(),
            FTL(Ball(3)).update(X.iloc[1]).update(X.iloc[0]).predict(),
        )
        assert_close(contract(X, row), contract(X, X.iloc[0]))
    unrelated = collections.namedtuple("Point", "x y z")(*X.iloc[0])
    assert combiner.predict(unrelated) == combiner.predict(X.iloc[0])
    ica = ICA(method="jade").fit(X)
    assert_close(ica.remove(labelled, [0]), ica.remove(swapped, [0]).to_numpy())
    assert Gramian().update(labelled).names == ("c", "a", "b b")


def test_repeated_names_are_refused():
    with pytest.raises(ValueError, match="several columns named 'a'"):
        Gramian().update(pd.DataFrame(np.eye(3), columns=["a", "b", "a"]))


# What programs that passed labelled arrays count on


def labelled(values, coordinates):
    return xr.DataArray(values, dims=["t", "c"], coords={"c": coordinates})


def test_whole_numbers_in_terms_are_positions_in_xarray(rng):
    X, y = rng.normal(size=(300, 3)), rng.normal(size=300)
    model, expected = (
        GPLMRegressor(Spline(1)).fit(labelled(X, [1, 2, 3]), y),
        GPLMRegressor(Spline(1)).fit(X, y),
    )
    assert_close(model.coef_, expected.coef_)
    assert_close(model.effect("s(x1)").value, expected.effect("s(x1)").value)
    assert_close(model.predict(labelled(X[:, ::-1], [3, 2, 1])), expected.predict(X))


@pytest.mark.parametrize("make", [labelled, lambda X, names: pa.record_batch(list(X.T), names)])
def test_labelled_arrays_give_arrays_and_foreign_names_a_warning(rng, make):
    X = rng.laplace(size=(900, 2))
    ica = ICA(random_state=0).fit(make(X, ["a", "b"]))
    assert type(ica.remove(make(X, ["a", "b"]), [0])) is np.ndarray
    with pytest.warns(DataWarning, match="such as 'u'.*matched by position"):
        assert_close(ica.inverse_transform(make(ica.transform(X), ["u", "v"])), X)
    with pytest.raises(ValueError, match=r"missing \['b'\]"):
        ica.transform(make(X, ["v", "a"]))


def test_a_lazy_xarray_is_computed_once_a_pass(rng):
    X, y, computed = rng.normal(size=(400, 4)), rng.normal(size=400), []
    X[:, 3] = X[:, 3] > 0
    lazy = da.from_array(X, (100, 4)).map_blocks(lambda block: computed.append(1) or block, meta=X[:0])
    model = GPLMRegressor(linear=[2, 0, Factor(3)])
    assert_close(model.fit(labelled(lazy, list("abcd")), y).coef_, model.fit(X, y).coef_)
    assert len(computed) == 4


def test_a_splitter_sees_the_rows_that_are_in_memory():
    class BySign:
        def split(self, X, y, groups):
            yield np.flatnonzero(X.a > 0), np.flatnonzero(X.a < 0)

    frame, model = table()[["a", "b", "y"]], LassoCV(cv=BySign())
    expected = model.fit(X := frame[["a", "b"]], frame.y).mse_path_
    assert_close(model.fit({"X": X, "y": frame.y}).mse_path_, expected)
    assert_close(model.fit(frame, "y").mse_path_, expected)


def test_a_stored_index_that_was_a_feature_stays_one():
    frame = table()[["a", "y"]].sample(frac=1, random_state=0)
    with_index = pa.table(frame[["a"]])
    model = GPLMRegressor(linear=["a", "__index_level_0__"]).fit(with_index, frame.y)
    expected = GPLMRegressor().fit(X := np.c_[frame.a, frame.index], frame.y)
    assert_close(model.predict(with_index), expected.predict(X))


# Labels of every type

LABELS = {
    "nanoseconds": lambda codes: np.datetime64("2020", "ns") + np.timedelta64(250, "ns") * codes,
    "nanoseconds in Polars": lambda codes: pl.Series(
        np.datetime64("2020", "ns") + np.timedelta64(250, "ns") * codes
    ),
    "infinity": lambda codes: np.where(codes == 3, np.inf, codes),
    "lists": lambda codes: pl.Series([[code % 2, code // 2] for code in codes.tolist()]),
    "structs": lambda codes: pl.DataFrame({"a": codes % 2, "b": codes // 2}).to_struct(),
}


@pytest.mark.parametrize("kind", LABELS)
def test_groups_of_any_type_are_kept_apart(rng, kind):
    X, y, codes = rng.normal(size=(300, 2)), rng.normal(size=300), rng.integers(0, 20, 300)
    errors = [GPLMRegressor().fit(X, y, groups=g).stderr("clustered") for g in (LABELS[kind](codes), codes)]
    assert_close(*errors)


def test_periods_are_dates_or_levels():
    frame = table()[["y"]].assign(month=table().day.dt.to_period("M"))
    starts = frame.assign(month=frame.month.dt.start_time)
    assert_close(GPLMRegressor().fit(frame, "y").coef_, GPLMRegressor().fit(starts, "y").coef_)
    assert GPLMRegressor(linear=Factor("month")).fit(frame, "y").coef_names_[0] == "month[2021-02]"


def test_a_number_is_not_taken_for_two_texts():
    chunks = [pd.DataFrame({"g": levels, "y": [1.0, 2, 4]}) for levels in ([1, 2, 1], ["1", "01", "x"])]
    for ordered in (chunks, chunks[::-1]):
        with pytest.raises(ValueError, match="level 1, which could be '1' or '01'"):
            GPLMRegressor(linear=Factor("g")).fit(ordered, "y")


def test_a_single_float_is_the_text_that_it_prints_as():
    frame = pd.DataFrame({"g": ["0.1", "0.2"] * 5, "y": np.arange(10.0)})
    model = GPLMRegressor().fit(frame, "y")
    assert_close(model.predict(frame.astype({"g": np.float32})), model.predict(frame))


def test_infinity_in_a_factor_is_not_dropped():
    frame = pd.DataFrame({"g": [1, 2, np.inf] * 5, "y": np.arange(15.0)})
    with pytest.raises(ValueError, match=r"inf.* at row 2, column 'g'"):
        GPLMRegressor(linear=Factor("g"), missing="drop").fit(frame, "y")


def test_empty_first_chunks_do_not_decide_what_a_column_holds():
    frame = table()[["a", "g", "y"]].astype({"g": object})
    model = GPLMRegressor()
    assert_close(model.fit([frame[:0], frame[:0], frame], "y").coef_, model.fit(frame, "y").coef_)


def test_bounds_and_grids_may_be_dates_as_text():
    ends = ["2021-01-01", "2022-03-01"]
    fits = [
        GPLMRegressor(Spline("day", bounds=b), linear=[]).fit(table(), "y")
        for b in (ends, pd.to_datetime(ends))
    ]
    assert_close(fits[0].effect("day", ends).value, fits[1].effect("day", pd.to_datetime(ends)).value)


def test_what_is_no_table_or_no_response_is_named():
    frame = table()[["a", "y"]]
    with pytest.raises(ValueError, match="'a', which is a feature"):
        Lasso().partial_fit(frame[["a"]], frame.y).partial_fit(frame[["a"]], "a")
    with pytest.raises(ValueError, match="y is a query"):
        Lasso().fit(frame[["a"]], pl.LazyFrame({"y": frame.y}))
    with pytest.raises(ValueError, match="a DuckDBPyConnection is no table"):
        Gramian().update(duckdb.connect().execute("select 1"))
    with pytest.raises(ValueError, match="the text 'm' under 'g'"):
        GPLMRegressor().fit(list(table()[["a", "g"]].itertuples(index=False)), frame.y)
