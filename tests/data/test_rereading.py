"""A fit of many passes reads its rows once if they fit, and otherwise checks that they stay the same."""

import itertools
import tracemalloc

import duckdb
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold

from instfast import ICA, GPLMClassifier, GPLMRegressor
from instfast._data._levels import Coded
from instfast.gplm import Spline
from instfast.lasso import LassoCV
from instfast.stream import Chunks
from tests.data.forms import as_file, table, thirds
from tests.support import assert_close

FRAME = table()[["a", "b", "g", "y"]].assign(y=lambda frame: frame.y > 0.5)


def dealing(*passes):
    """The last goes on for ever. Returns the source, and a list that grows with each pass."""
    frames, calls = itertools.chain(passes, itertools.repeat(passes[-1])), []
    return Chunks(lambda: calls.append(1) or thirds(next(frames))), calls


@pytest.mark.parametrize("form", ["frame", "file", "chunks"])
def test_text_is_encoded_once_within_the_budget_and_on_each_pass_beyond_it(form, monkeypatch, tmp_path):
    source = {"frame": FRAME, "file": as_file(FRAME, tmp_path), "chunks": dealing(FRAME)[0]}[form]
    encoded, read = [], Coded.read
    monkeypatch.setattr(
        Coded, "read", lambda self, first, stop: encoded.append(stop - first) or read(self, first, stop)
    )
    kept = GPLMClassifier(Spline("a")).fit(source, "y")
    assert sum(encoded) == 2 * len(FRAME)  # g and y
    reread = GPLMClassifier(Spline("a"), cache_size=0.002).fit(source, "y")
    assert sum(encoded) >= 8 * len(FRAME)
    np.testing.assert_array_equal(kept.coef_, reread.coef_)


def test_a_buffer_that_is_filled_again_is_copied(rng):
    X, buffer = rng.laplace(size=(4000, 3)), np.empty((1000, 3))

    def refilled():
        for part in np.split(X, 4):
            buffer[:] = part
            yield pd.DataFrame(buffer, copy=False)

    assert_close(ICA().fit(Chunks(refilled)).components_, ICA().fit(np.split(X, 4)).components_, 1e-9)


def test_what_is_kept_stays_within_the_budget():
    frame = table(20_000)[["a", "b", "g", "y"]]

    def peak(n_chunks):
        tracemalloc.start()
        try:
            GPLMRegressor(cache_size=2).fit(Chunks(lambda: [frame] * n_chunks), "y")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)
    assert peak(40) < peak(1) + 2.5e6  # all would take 17 MB


@pytest.mark.parametrize("cache_size", [0, 0.01])  # the second is outgrown in the middle of the first pass
@pytest.mark.parametrize("n_sound", [1, 3])
@pytest.mark.parametrize(
    ("changed", "said"),
    [
        (FRAME.assign(a=FRAME.a + 1e-6), "column 'a' has other values"),
        (FRAME.assign(g=FRAME.g.mask(FRAME.index == 5, "z")), "column 'g' has other values"),
        (FRAME.assign(g=FRAME.g.mask(FRAME.index == 5, "new")), "level 'new'"),
        (FRAME.assign(y=FRAME.y ^ (FRAME.index == 5)), "y has other values"),
    ],
)
def test_rows_that_change_are_refused(cache_size, n_sound, changed, said, monkeypatch):
    monkeypatch.setattr(
        "instfast.gplm.solve._moments._ALWAYS_PRECISE", 0
    )  # or so small a design is read only twice
    with pytest.raises(ValueError, match=f"changed between passes: .*{said}"):
        GPLMClassifier(cache_size=cache_size).fit(dealing(*[FRAME] * n_sound, changed)[0], "y")


def test_ica_refuses_rows_that_are_drawn_anew(rng):
    with pytest.raises(ValueError, match="changed between passes: column 0"):
        ICA().fit(Chunks(lambda: [rng.laplace(size=(2000, 2))]))


@pytest.mark.parametrize(
    ("loss", "groups", "matters"),
    [
        ("logistic", None, False),
        ("logistic", "k", False),
        ("logistic", "beside", True),
        ("hinge", None, True),
    ],
)
def test_another_order_is_refused_only_where_it_matters(loss, groups, matters):
    frame = FRAME.assign(k=np.arange(900) % 30)
    groups, passes = (
        frame.k.to_numpy() if groups == "beside" else groups,
        (frame, frame.sample(frac=1, random_state=0)),
    )
    model = GPLMClassifier(linear=["a", "g"], loss=loss)
    expected = model.fit(frame, "y", groups=groups).coef_
    source, calls = dealing(*passes)
    assert_close(model.fit(source, "y", groups=groups).coef_, expected, 1e-6)
    assert len(calls) == 1
    model.set_params(cache_size=0)
    if matters:
        with pytest.raises(ValueError, match="another order"):
            model.fit(dealing(*passes)[0], "y", groups=groups)
    else:
        assert_close(model.fit(dealing(*passes)[0], "y", groups=groups).coef_, expected, 1e-9)


@pytest.mark.parametrize("size", [-1, np.nan, "1GB"])
def test_the_budget_is_checked(size):
    with pytest.raises((ValueError, TypeError), match="cache_size"):
        GPLMClassifier(cache_size=size).fit(FRAME, "y")


def test_rows_that_are_shuffled_without_their_y_are_refused(rng):
    X = rng.normal(size=(900, 3))
    y, orders = X.sum(axis=1) + rng.normal(size=900) > 0, iter([np.arange(900), *[rng.permutation(900)] * 99])
    with pytest.raises(ValueError, match="y and the columns before it were not shuffled together"):
        GPLMClassifier().fit(Chunks(lambda: [{"X": X[next(orders)], "y": y}]))


def test_a_splitter_refuses_a_query_that_changes_its_order():
    query = duckdb.from_df(table()[["a", "firm", "y"]]).order("random()")
    with pytest.raises(ValueError, match="another order"):
        LassoCV(cv=GroupKFold(3)).fit(query, "y", groups="firm")
