"""Columns that are computed from others, from every kind of source."""

import pickle
from dataclasses import dataclass

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from instfast._data import ROLES, Columns, Encoding, Levels, RowSource, map_rows
from instfast._data._parquet_files import ParquetFiles
from instfast.stream import Chunks, Parquet
from tests.data.forms import FORMS, as_file, rows_of, table, thirds


@dataclass(frozen=True)
class Computed:
    name: str
    inputs: tuple
    function: object
    is_boolean: bool = False
    is_categorical = False
    declared = ()

    def evaluate(self, block):
        return self.function(*map(block.numbers, self.inputs))


@dataclass(frozen=True)
class Copied:
    name: str
    inputs: tuple
    is_categorical, is_boolean, declared = True, False, ()

    def evaluate(self, block):
        return block.levels(self.inputs[0])


def is_positive(values):
    return (values > 0).astype(float)


def log(name):
    return Computed(f"log({name})", (name,), np.log)


PRODUCT = Computed("a * k", ("a", "k"), np.multiply)
COPY = Copied("factor(g)", ("g",))
POSITIVE = Computed("y > 0", ("y",), is_positive, is_boolean=True)


def using(*names):
    def choose(schema):
        used = sorted(map(schema.columns.find, names))
        return Encoding(used, {c: Levels(schema.columns.label(c)) for c in used if schema.is_categorical(c)})

    return {"encoding": None, "choose_encoding": choose, "also_features": names, "roles": ROLES}


def again(fitted, X, derived, used, **options):
    encoding = Encoding([fitted.columns.find(name) for name in used], {})
    return RowSource(X, columns=fitted.columns, encoding=encoding, derived=derived, **options)


def joined(source, field):
    return np.concatenate([getattr(batch, field) for batch in source])


def decoded(levels, codes):
    return np.array(list(levels.codes), dtype=object)[codes.astype(int)].tolist()


def add_up(batch, _):
    return batch.X[:, -1].sum()


def last_column(batch, out, _):
    out[:] = batch.X[:, -1]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_rows(form, tmp_path):
    frame = table(300, gaps=True)
    source = RowSource(
        FORMS[form](frame, tmp_path),
        "y > 0",
        "log(w)",
        derived=[PRODUCT, POSITIVE, COPY, Computed("log(w)", ("w",), np.log1p)],
        labels=Levels("y"),
        missing="drop",
        **using("a * k", "factor(g)", "k"),
    )
    columns, batches = source.columns, list(source)
    assert columns.names[-2:] == ("a * k", "factor(g)")
    assert not {"y", "w"} & set(columns.names)
    complete = frame.dropna(subset=["a", "g", "y", "w"])
    X = np.concatenate([np.asarray(batch.X) for batch in batches])
    assert_allclose(X[:, -2], complete.a * complete.k)
    assert_allclose(joined(batches, "weight"), np.log1p(complete.w))
    assert decoded(source.levels[columns.size - 1], X[:, -1]) == complete.g.tolist()
    assert decoded(source.labels, joined(batches, "y")) == (complete.y > 0).tolist()
    assert {type(label) for label in source.labels.codes} == {bool}


ARRAYS = {
    "plain": lambda X: X,
    "single": lambda X: X.astype(np.float32),
    "integers": lambda X: X.astype(np.int16),
    "list": lambda X: X.tolist(),
    "dask": lambda X: da.from_array(X, chunks=(7, 2)),
    "chunks": lambda X: Chunks(lambda: np.array_split(X, 3)),
    "iterator": lambda X: iter(np.array_split(X, 3)),
}


@pytest.mark.parametrize("form", ARRAYS)
def test_the_columns_of_an_array_are_x0_x1_and_so_on(form):
    X = np.arange(1.0, 61).reshape(20, 3)
    derived = [log("x2"), log("x0"), Copied("factor(x1)", ("x1",))]
    source = RowSource(
        ARRAYS[form](X), "log(x2)", "x1", derived=derived, **using("x1", "log(x0)", "factor(x1)")
    )
    columns, batches = source.columns, list(source)
    assert (columns.size, columns.n_real, columns.names, columns.real_names) == (5, 3, None, None)
    assert (columns.label(1), columns.label(3), columns.reads(3), columns.reads(1)) == (
        "1",
        "'log(x0)'",
        [0],
        [1],
    )
    rows = np.concatenate([np.asarray(batch.X) for batch in batches])
    assert_allclose(rows[:, [1, 3]], np.c_[X[:, 1], np.log(X[:, 0])])
    assert decoded(source.levels[4], rows[:, 4]) == X[:, 1].tolist()
    assert_allclose(joined(batches, "y"), np.log(X[:, 2]))
    assert_array_equal(joined(batches, "weight"), X[:, 1])


def test_arrays_and_frames_stand_for_each_other_by_the_position_of_real_columns():
    X = np.arange(1.0, 9).reshape(4, 2)
    frame = pd.DataFrame(X, columns=["u", "v"])
    for first, later, name in ((X, frame, "x1"), (frame, X, "v")):
        options = [log(name)], [f"log({name})"]
        fitted = RowSource(first, derived=options[0], **using(*options[1]))
        assert_allclose(rows_of(again(fitted, later, *options))[:, 2], np.log(X[:, 1]))
        with pytest.raises(ValueError, match="has 3 features, but M is expecting 2"):
            again(fitted, np.ones((4, 3)), *options, estimator="M")


def test_a_label_that_is_not_text_is_found_by_its_text():
    frame = pd.DataFrame({2019: [1.0, 2], 2020: [3.0, 4], 2021: [5.0, 6]})
    for X in (frame, dd.from_pandas(frame, npartitions=2)):
        source = RowSource(X, "2021", derived=[log("2020")], **using("log(2020)"))
        assert source.columns.names == (2019, 2020, "log(2020)")
        assert_allclose(rows_of(source)[:, 2], np.log([3, 4]))
        assert_array_equal(joined(source, "y"), [5, 6])


def test_without_an_encoding_every_column_is_read():
    frame = pd.DataFrame({"a": [1.0, 2], "k": [3, 4]})
    assert_array_equal(rows_of(RowSource(frame, derived=[PRODUCT])), [[1, 3, 3], [2, 4, 8]])
    assert_allclose(rows_of(RowSource(np.ones((2, 1)), derived=[log("x0")])), [[1, 0], [1, 0]])


def test_the_inputs_of_the_response_are_set_aside_unless_a_term_uses_them():
    frame, derived = table(20)[["a", "k", "w"]], [PRODUCT, log("w")]
    for used, real in ((["log(w)"], ("w",)), (["k"], ("k", "w"))):
        source = RowSource(frame, "a * k", derived=derived, **using(*used))
        assert source.columns.real_names == real
        assert len(rows_of(again(source, frame[list(real)], derived, used))) == 20
    weighted = RowSource(frame, "a", "w", derived=[log("w")], **using("log(w)"))
    assert weighted.columns.names == ("k", "w", "log(w)")


def test_a_derived_column_hides_a_real_one_of_its_name():
    frame = pd.DataFrame({"log(a)": [7.0], "a": [1.0]})
    source = RowSource(frame, derived=[log("a")], **using("log(a)"))
    assert source.columns.names == ("a", "log(a)")
    assert rows_of(source)[0, 1] == 0


def test_only_the_inputs_are_read_from_a_file(tmp_path, monkeypatch):
    asked, read = [], ParquetFiles._batches
    monkeypatch.setattr(
        ParquetFiles,
        "_batches",
        lambda self, file, names, *a, **k: asked.append(names) or read(self, file, names, *a, **k),
    )
    path = as_file(table(30), tmp_path)
    for X in (path, Parquet(path, columns=["a", "b", "k"])):
        list(RowSource(X, "log(w)", derived=[PRODUCT, log("w"), log("b")], **using("a * k")))
    assert asked == [["a", "k", "w"]] * 2


@pytest.mark.parametrize("form", ["pandas", "row groups", "chunks", "dask", "duckdb"])
@pytest.mark.parametrize(("value", "problem"), [(0.0, "is infinite"), (-1.0, "is not a number")])
def test_an_undefined_result_names_its_row_even_when_rows_are_dropped(form, value, problem, tmp_path):
    frame = table(300)
    frame.loc[[5, 250], "w"] = np.nan, value
    source = RowSource(FORMS[form](frame, tmp_path), derived=[log("w")], missing="drop", **using("log(w)"))
    with pytest.raises(ValueError, match=rf"^log\(w\) {problem} at row 250, where w is {value}"):
        source.summarise(add_up, np.add, 1)


def test_a_missing_input_is_reported_under_the_derived_name():
    source = RowSource(
        pd.DataFrame({"y": [1, np.nan]}), derived=[POSITIVE], missing="raise", **using("y > 0")
    )
    with pytest.raises(ValueError, match=r"NaN .* at row 1, column 'y > 0'"):
        next(iter(source)).require_finite()


def test_integers_do_not_overflow():
    frame = pd.DataFrame({"a": np.array([100], np.int8), "k": np.array([2**62])})
    assert rows_of(RowSource(frame, derived=[PRODUCT]))[0, 2] == 100 * 2.0**62


def test_groups_may_be_derived_and_a_copy_keeps_the_declared_order():
    frame = pd.DataFrame({"g": pd.Categorical(["a", "z", "a"], ["z", "a"]), "y": [1, -1, 2]})
    source = RowSource(frame, None, None, "y > 0", derived=[COPY, POSITIVE], **using("factor(g)"))
    assert decoded(source.clusters, joined(source, "groups")) == [True, False, True]
    assert source.levels[1].ordered(["a", "z"]) == ["z", "a"]


def test_later_passes_use_the_kept_values():
    calls = []
    counted = Computed("f(a)", ("a",), lambda a: calls.append(len(a)) or a + 1)
    source = RowSource(table(50), derived=[counted], **using("f(a)"))
    source.keep(1e6)
    assert_array_equal(rows_of(source), rows_of(source))
    assert calls == [50]


def test_dask_reduces_and_maps_where_the_rows_are():
    frame = table(90, gaps=True)
    X = dd.from_pandas(frame, npartitions=3)
    source = RowSource(X, "log(w)", derived=[PRODUCT, log("w")], missing="drop", **using("a * k"))
    assert_allclose(source.summarise(add_up, np.add, 1), (frame.a * frame.k)[frame.w.notna()].sum())
    later = again(source, X[["k", "a"]], pickle.loads(pickle.dumps([PRODUCT])), ["a * k"], missing="drop")
    assert_allclose(map_rows(later, last_column, 1, "p", lazy=True).compute(), frame.a * frame.k)


def test_mistakes_name_the_column():
    frame = table(30)
    with pytest.raises(ValueError, match=r"log\(q\) reads the column 'q', which X lacks"):
        RowSource(frame, derived=[log("q")], **using("log(q)"))
    with pytest.raises(ValueError, match=r"log\(q\) reads the column 'q', which X lacks"):
        RowSource(frame, "log(q)", derived=[log("q")], **using("a"))
    with pytest.raises(ValueError, match=r"column 'g', which log\(g\) reads, must hold real numbers"):
        list(RowSource(frame, derived=[log("g")], **using("log(g)")))
    with pytest.raises(ValueError, match="which is derived too"):
        RowSource(frame, derived=[log("w"), log("log(w)")])
    fitted = RowSource(iter(thirds(frame)), derived=[log("day")], **using("log(day)"))
    with pytest.raises(ValueError, match="'day' of X held dates, but now holds numbers"):
        again(fitted, frame.assign(day=3), [log("day")], ["log(day)"])
    with pytest.raises(ValueError, match=r"derived column log\(day\), which is not given"):
        again(fitted, frame, None, ["log(day)"])


def test_columns_load_from_older_tuples_and_merge_only_with_the_same_derived():
    old = Columns(*(2, ("a", "b"), (), ("y",)))
    assert (old.n_real, old.real_names, old.derived) == (2, ("a", "b"), ())
    new = old.with_derived((("log(b)", ("b",)),))
    assert Columns(*tuple(new)).joined(new) == new
    with pytest.raises(ValueError, match="derived columns"):
        Columns(2).with_derived((("log(x0)", ("x0",)),)).joined(Columns(3))
