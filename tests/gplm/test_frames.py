"""Data frames, levels and labels."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from instfast.gplm import Factor, GPLMClassifier, GPLMRegressor, Spline
from instfast.stream import Chunks
from tests.support import assert_close

N = 600
LIBRARIES = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])


@pytest.fixture
def data(rng):
    g = ["c", *rng.choice(["a", "b", "c"], N - 1).tolist()]
    x = rng.normal(size=N)
    return {"x": x, "g": g}, x + (np.array(g) == "b") + rng.normal(size=N)


def dummy_fit(columns, y, levels):
    rows = np.column_stack([np.ones(N), columns["x"], *(np.array(columns["g"]) == one for one in levels)])
    return np.linalg.lstsq(rows, y, rcond=None)[0][1:]


DECLARED = ["unused", "b", "c", "a"]
KINDS = {
    "pandas strings": (pd.DataFrame, "bc"),
    "pandas objects": (lambda c: pd.DataFrame(c).astype({"g": object}), "bc"),
    "pandas categorical": (lambda c: pd.DataFrame(c).astype({"g": pd.CategoricalDtype(DECLARED)}), "ca"),
    "polars strings": (pl.DataFrame, "bc"),
    "polars categorical": (lambda c: pl.DataFrame(c).cast({"g": pl.Categorical}), "bc"),
    "polars enum": (lambda c: pl.DataFrame(c).cast({"g": pl.Enum(DECLARED)}), "ca"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_baseline_is_the_first_declared_level_or_else_the_first_sorted(engine, data, kind):
    (columns, y), (frame, levels) = data, KINDS[kind]
    X = frame(columns)
    model = GPLMRegressor().partial_fit(X[:0], y[:0]).partial_fit(X, y).partial_fit(X[:0], y[:0])
    assert model.coef_names_ == ["x", *(f"g[{level}]" for level in levels)]
    assert_close(model.coef_, dummy_fit(columns, y, levels), 1e-10)
    for other, _ in KINDS.values():
        assert_close(model.predict(other(columns)[["g", "x"]][5:9]), model.predict(X)[5:9])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, None])
def test_integer_codes_and_a_chosen_baseline(engine, data, frame):
    columns, y = data
    codes = np.array([{"a": 10, "b": -2, "c": 7}[level] for level in columns["g"]])
    X = frame({"x0": columns["x"], "x1": codes}) if frame else np.column_stack([columns["x"], codes])
    for baseline, names, levels in [(None, ["x1[7]", "x1[10]"], "ca"), (7, ["x1[-2]", "x1[10]"], "ba")]:
        model = GPLMRegressor(linear=[0, Factor(1, baseline=baseline)]).fit(X, y)
        assert model.coef_names_[1:] == names
        assert_close(model.coef_, dummy_fit(columns, y, levels), 1e-10)
    with pytest.raises(ValueError, match="has the level 3"):
        model.predict([[0, 3]])
    with pytest.raises(ValueError, match="baseline 5 is not among"):
        GPLMRegressor(linear=Factor(1, baseline=5)).fit(X, y)


@LIBRARIES
def test_unused_columns_are_ignored(engine, data, frame):
    columns, y = data
    X = frame({"gap": np.full(N, np.nan), **columns, "id": [f"row {i}" for i in range(N)]})
    model = GPLMRegressor(linear=["x", "g"]).fit(X, y)
    assert_close(model.coef_, dummy_fit(columns, y, "bc"), 1e-10)
    assert_close(model.predict(frame(columns)), model.predict(X), 0)
    array = np.column_stack([np.full(N, np.nan), columns["x"]])
    assert_close(GPLMRegressor(linear=1).fit(array, y).coef_, dummy_fit(columns, y, ""), 1e-10)


@LIBRARIES
def test_unseen_and_weightless_levels_are_named_at_prediction(engine, data, frame):
    columns, y = data
    model = GPLMRegressor().fit(frame(columns), y, sample_weight=np.array(columns["g"]) != "a")
    assert model.coef_names_ == ["x", "g[c]"]
    for level in ("a", "z"):
        with pytest.raises(ValueError, match=f"column 'g' has the level '{level}'"):
            model.predict(frame({"x": [0.0], "g": [level]}))


@LIBRARIES
def test_levels_may_appear_late(engine, rng, frame):
    columns = {
        "x": rng.random(N),
        "g": np.repeat(["m", "z", "a"], N // 3).tolist(),
        "h": [str(rng.integers(1 + row // 130)) for row in range(N)],
    }
    X, y, weight = frame(columns), rng.poisson(3, N), rng.random(N) * (np.arange(N) // 100 != 2)
    chunks = [
        {"X": X[i : i + 100], "y": y[i : i + 100], "sample_weight": weight[i : i + 100]}
        for i in range(0, N, 100)
    ]
    smooth = Spline("x", n_basis=6, bounds=(0, 1), penalty=1.0)
    stream = GPLMRegressor(smooth)
    for chunk in chunks:
        assert np.isfinite(stream.partial_fit(**chunk).coef_).all()
    for loss, model in [
        ("squared", stream),
        ("squared", GPLMRegressor(smooth).fit(iter(chunks))),
        ("poisson", GPLMRegressor(smooth, loss="poisson").fit(Chunks(lambda: chunks))),
    ]:
        whole = GPLMRegressor(smooth, loss=loss).fit(X, y, weight)
        assert model.coef_names_ == whole.coef_names_
        assert_close(model.predict(X), whole.predict(X), 1e-7)
        assert_close(model.stderr(), whole.stderr(), 1e-6)


@LIBRARIES
@pytest.mark.parametrize("name", ["x", "g"])
def test_a_missing_value_is_named(engine, data, frame, name):
    columns, y = data
    model = GPLMRegressor().fit(frame(columns), y)
    X = frame({**columns, name: [None if row == 77 else value for row, value in enumerate(columns[name])]})
    for call in (model.predict, lambda X: model.fit(X, y)):
        with pytest.raises(ValueError, match=f"missing.* row 77, column '{name}'"):
            call(X)


def test_numbers_stored_as_objects_do_not_become_levels(data):
    X = pd.DataFrame(data[0]).astype({"x": object})
    assert_close(GPLMRegressor().fit(X, data[1]).coef_, dummy_fit(*data, "bc"), 1e-10)


def test_rows_given_as_series_are_matched_by_name(rng):
    X, y = pd.DataFrame({"x": rng.normal(size=30), "g": np.arange(30) % 3}), rng.normal(size=30)
    model = GPLMRegressor(linear=["x", Factor("g")]).fit([row for _, row in X.iterrows()], y)
    assert_close(model.predict([row[::-1] for _, row in X.iterrows()]), model.predict(X))


@pytest.mark.parametrize("wrap", [list, np.array, pd.Series, pd.Categorical, pl.Series])
@pytest.mark.parametrize("classes", [("no", "yes"), (False, True), (-1, 7)])
def test_labels_of_any_kind(data, wrap, classes):
    X = pd.DataFrame(data[0])
    for second in (data[1] > 0, data[1] <= 0):  # either class comes first
        model = GPLMClassifier().fit(X, wrap([classes[int(one)] for one in second]))
        plain = GPLMClassifier().fit(X, second.astype(float))
        assert model.classes_.tolist() == list(classes)
        assert (model.coef_[0] > 0) == (second[np.argmax(data[1])])
        assert_close(model.coef_, plain.coef_, 1e-9)
        assert model.predict(X).tolist() == [classes[int(one)] for one in plain.predict(X)]


@pytest.mark.parametrize(
    "y",
    [
        ["a", "b", np.nan, "a"],
        ["a", "b", None, "a"],
        np.array(["a", "b", pd.NA, "a"], dtype=object),
        np.ma.masked_array([0, 1, 1, 0], [0, 0, 1, 0]),
        [0, 1, np.nan, 0],
        pd.Series([True, False, None, True], dtype="boolean"),
        pl.Series(["a", "b", None, "a"]),
    ],
)
def test_a_missing_label_is_named(y):
    with pytest.raises(ValueError, match=r"y has NaN.* row 2"):
        GPLMClassifier().fit(np.arange(4.0)[:, None], y)


@pytest.mark.parametrize("kept", ["no", "yes"])
def test_a_class_without_weight_does_not_count(data, kept):
    y = np.where(data[1] > 0, "yes", "no")
    with pytest.raises(ValueError, match=f"only one class of positive weight, '{kept}'"):
        GPLMClassifier().fit(pd.DataFrame(data[0]), y, sample_weight=y == kept)


def test_the_summary_names_baselines_and_a_series_is_no_frame(rng):
    X = pd.DataFrame({"x": rng.normal(size=60), "g": ["b", "a", "c"] * 20, "k": [2, 1] * 30})
    model = GPLMRegressor(linear=["x", "g", Factor("k", baseline=2)]).fit(X, rng.normal(size=60))
    assert "baseline levels: g[a], k[2]" in model.summary().splitlines()
    with pytest.raises(ValueError, match=r"two-dimensional.*iloc\[\[i\]\]"):
        model.predict(X.iloc[0])
