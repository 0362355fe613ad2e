"""Identifiers give each row the level that it has, as a dict would, and groups may come in two ways."""

import pickle
from types import SimpleNamespace

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from instfast._data import ROLES, Batch, Columns, Encoding, Identifiers, RowSource, doubts_about_levels
from instfast._data import _key_tables as tables
from instfast._data import _suspects as suspects
from instfast.gplm.formula._expressions import COMBINATION, Expression
from instfast.gplm.formula._syntax import Node, branch
from instfast.stream import Chunks
from tests.data.forms import FORMS, table, thirds


def crossed(*names):
    return Expression.of(
        "^".join(names), branch(COMBINATION, "^", [Node("column", n, (), 0) for n in names], 0)
    )


def opened(X, names=(), groups=None, levels=None, **options):
    """The named columns are identifiers, and the only ones that are used."""

    def choose(schema):
        places = [schema.columns.keys.index(name) for name in names]
        return Encoding(places, {place: levels or Identifiers(f"column {place}") for place in places})

    options = {"roles": ROLES, "two_way": True, "also_features": names, **options}
    return RowSource(X, groups=groups, encoding=None, choose_encoding=choose, **options)


def decoded(source):
    """Each row's levels: those of the features, and then of the groups."""

    def of_batch(batch, _):
        ways = [codes for codes in (batch.groups, batch.second_groups) if codes is not None]
        found = [*map(batch.codes, source.levels), *ways]
        assert all(codes.dtype == np.int32 for codes in found)
        return np.array(found)

    codes = source.summarise(of_batch, lambda a, b: np.hstack([a, b]), 1)
    every = filter(None, [*source.levels.values(), source.clusters, source.second_clusters])
    known = [list(levels.codes) for levels in every]
    assert all(len(set(levels)) == len(levels) for levels in known)
    return [[levels[code] for code in own] for levels, own in zip(known, codes.tolist(), strict=True)]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_with_gaps(form, tmp_path):
    frame = table(300, gaps=True)[["a", "firm", "g", "k"]].assign(n=lambda t: (t.k**2).where(t.a < 1))
    X, clean = FORMS[form](frame, tmp_path), frame.dropna(subset=["firm", "g", "n"])
    source = opened(X, ["firm", "k", "g^n"], ["firm", "n"], missing="drop", derived=[crossed("g", "n")])
    firm, k, g, n = (clean[name].tolist() for name in ("firm", "k", "g", "n"))
    assert decoded(source) == [firm, k, list(zip(g, n, strict=True)), firm, n]
    assert source.clusters is next(iter(source.levels.values()))


LABELS = {
    "integers": lambda ids: (ids - 9) * 2**40,
    "floats": lambda ids: ids / 1,
    "halves": lambda ids: ids / 2,
    "huge": lambda ids: ids.astype(np.uint64) + 2**63,
    "text": lambda ids: np.array([f"{'é' * (i % 23)}{i or ''}" for i in ids], object),
    "zeros": lambda ids: np.array([f"{i // 3}" + "\0x" * (i % 3) for i in ids], object),
    "flags": lambda ids: ids % 2 == 0,
}
KINDS = {
    "array": lambda values: values,
    "arrow": lambda values: pa.array(np.r_[values, values])[len(values) :],
    "dictionary": lambda values: pa.array(values).dictionary_encode(),
    "polars": lambda values: pl.Series(values.tolist() if values.dtype == object else values),
    "categories": lambda values: pd.Series(pa.array(values).dictionary_encode().to_pandas()),
}


@pytest.mark.sanitize
@pytest.mark.parametrize("label", LABELS)
def test_more_levels_than_a_factor_may_have(label, rng):
    values = LABELS[label](rng.integers(0, 6000, 9000))
    for kind in KINDS.values():
        source = opened(np.ones((9000, 1)), groups=kind(values))
        assert decoded(source) == [values.tolist()]
    known = source.clusters
    for twin in (known.copy(), pickle.loads(pickle.dumps(known)), Identifiers("", dict(known.codes.items()))):
        assert dict(twin.codes.items()) == dict(known.codes.items())
        np.testing.assert_array_equal(twin.lookup(list(known.codes))[:-1], range(len(known.codes)))


@pytest.mark.sanitize
def test_texts_with_one_hash_stay_apart(monkeypatch):
    monkeypatch.setattr(tables, "hash_texts", lambda *given: given[-1].fill(7))
    assert Identifiers("").lookup(["a", "", "ab", "b", "ab", ""])[:-1].tolist() == [0, 1, 2, 3, 2, 1]


@pytest.mark.parametrize("levels", [[5, 3, 8], ["e", "c", "h"], [(1, "a", 2), (1, "b", 2), (2, "a", 2)]])
def test_absorbing_and_closing(levels):
    first, later = (
        Identifiers("id", dict(zip(own, (0, 1), strict=True))) for own in (levels[:2], levels[:0:-1])
    )
    assert list(first.copy().absorb(later).codes) == levels
    assert (len(first.codes), first.codes[levels[1]], levels[2] in first.codes) == (2, 1, False)
    skipping = Identifiers(**first.save(), closed=True, unseen="nan")
    assert skipping.lookup(levels[::-1])[:-1].tolist() == [-1, 1, 0]
    with pytest.raises(ValueError, match="did not see") as error:
        Identifiers("id", first.codes, closed=True, unseen="raise").lookup(levels)
    assert f"the level {levels[2]!r}" in str(error.value)


def test_a_number_and_its_text_are_one_level():
    chunks = [pd.DataFrame({"id": ids}) for ids in ([7, 2], ["2", "x"], [2.0, 2.5])]
    assert decoded(opened(chunks, ["id"])) == [[7, 2, 2, "x", 2, 2.5]]
    closed = Identifiers("id", {7: 0, 2: 1}, closed=True, unseen="nan")
    assert decoded(opened(chunks, ["id"], levels=closed)) == [[7, 2, 2, 2]]


def test_codes_of_a_batch():
    X = np.array([[0.0, 4], [0, 9], [0, np.nan]])
    batch = next(iter(opened(X[:2], ["x1"])))
    assert batch.codes(1) is batch.X.arrays[1]
    with pytest.raises(ValueError, match=r"NaN .* at row 2, column 1"):
        decoded(opened(X, ["x1"]))
    assert Batch(np.array([[2.0**24 + 1]]), None, None, 0, Columns(1)).codes(0) == 2**24 + 1


def test_two_ways_as_values_and_in_chunks(tmp_path):
    frame = table(60)
    X, both, expected = frame[["a"]], frame[["firm", "k"]], [frame.firm.tolist(), frame.k.tolist()]
    for groups in (both, pl.from_pandas(both), pa.table(both), both.to_numpy(), both.to_numpy().tolist()):
        for rows in (X, iter(thirds(X)), FORMS["path"](X, tmp_path), dd.from_pandas(X, 2)):
            assert decoded(opened(rows, groups=groups)) == expected
    whole = dd.from_pandas(frame, 2)
    assert decoded(opened(whole[["a"]], groups=whole[["firm", "k"]])) == expected
    pairs = da.from_array(np.c_[frame.k, -frame.k], 25)
    assert decoded(opened(da.ones((60, 1), chunks=20), groups=pairs)) == [[*frame.k], [*-frame.k]]
    parts = [frame[:2], frame[2:59], frame[59:]]
    for own in (lambda part: part[["firm", "k"]], lambda _: ("firm", "k")):
        assert decoded(opened({"X": part, "groups": own(part)} for part in parts)) == expected
    source = opened(iter(parts), groups=["firm", "k"])
    assert decoded(source) == expected
    assert {"firm", "k"} == set(source.columns.aside)
    assert decoded(opened(frame, groups=["g^k"], derived=[crossed("g", "k")])) == [
        list(zip(frame.g, frame.k, strict=True))
    ]


@pytest.mark.parametrize("labels", [["u"], ["u", "v"], ["u", "v", "u"]])
def test_a_label_for_each_row_is_no_name(labels, tmp_path):
    frame = table(len(labels))[["a", "k"]]
    for X in (
        frame,
        frame.to_numpy(),
        [frame],
        *(FORMS[f](frame, tmp_path) for f in ("path", "duckdb", "dask")),
    ):
        assert decoded(opened(X, groups=labels)) == [labels]
    assert decoded(opened(frame.rename(columns={"a": "u", "k": "v"}), groups=labels)) == [labels]


def test_what_two_ways_refuse():
    frame = table(30)
    for X, groups, said in [
        (frame, ["firm", "k", "g"], "one or two ways"),
        (iter([frame]), ["firm", "k", "g"], "one or two ways"),
        (frame, np.ones((30, 3)), "one or two ways"),
        (frame, ["firm", "yaer"], "groups names the column 'yaer'"),
        (frame, np.c_[frame.k, frame.k.where(frame.index != 4)], "missing value at row 4 of its second"),
        ([{"X": frame, "groups": own} for own in (["g", "k"], "g")], None, "two columns in some chunks"),
    ]:
        with pytest.raises(ValueError, match=said):
            decoded(opened(X, groups=groups))
    with pytest.raises(ValueError, match="one label per row"):
        opened(frame, groups=["firm", "k"], two_way=False)


@pytest.mark.parametrize("budget", [0, 1e9])
def test_the_second_way_is_kept_or_checked(budget):
    frame, state = table(30), SimpleNamespace(passes=0)

    def chunks():
        state.passes += 1
        yield frame.assign(k=frame.k if state.passes == 1 else frame.k[0])

    (source := opened(Chunks(chunks), groups=["g", "k"])).keep(budget)
    first = decoded(source)
    if budget:
        assert decoded(source) == first
    else:
        with pytest.raises(ValueError, match="second column of groups has other values"):
            decoded(source)


@pytest.mark.parametrize("form", ["N{}", "Firm {}", "{}", "{}.5", "2020-01-01 00:00:{}"])
def test_the_quick_review_finds_what_the_slow_one_does(form, monkeypatch):
    plain = [form.format(number) for number in range(600)]
    odd = ["?", "", " ", plain[7].swapcase(), plain[7] + " ", "\t" + plain[7], "a\0"]
    cases = [plain, [*plain, "é", "e\u0301"], *(list(dict.fromkeys([*plain, one])) for one in odd)]
    known = [Identifiers("", dict(zip(own, range(999), strict=False))).codes for own in cases]
    quick = [doubts_about_levels("x", own, is_guess=True) for own in known]
    monkeypatch.setattr(suspects, "_joined", lambda _: None)
    assert quick == [doubts_about_levels("x", own, is_guess=True) for own in cases]


def test_numbers_as_text_that_hardly_repeat_are_refused(rng):
    levels = ["?", *map(str, rng.normal(size=600))]
    with pytest.raises(ValueError, match=r"among them '\?'.* 601 levels in 620 rows.*to_numeric"):
        doubts_about_levels("x", levels, is_guess=True, n_rows=620)
    assert "type" in doubts_about_levels("x", levels, is_guess=True, n_rows=6000)
    assert not doubts_about_levels("x", levels, is_guess=False, n_rows=620)
