"""Labels, masks and byte order in vectors and directions, and what errors call them."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

from instfast.online import FTL, Ball
from instfast.stream import Cumulants, Gramian, contract
from tests.stateful.suite import explicit_order
from tests.support import assert_close, skewed_rows


@pytest.mark.parametrize(
    "directions",
    [
        pd.Series({"b": 1, "a": 0}),
        [pd.Series({"b": 1, "a": 0})],
        pd.DataFrame({"b": [1], "a": [0]}),
        pl.DataFrame({"b": [1], "a": [0]}),
    ],
)
def test_labelled_directions_are_matched_by_name(rng, directions):
    frame = pd.DataFrame(skewed_rows(rng, 200, 2), columns=["a", "b"])
    expected = contract(frame, np.reshape([0, 1], np.shape(directions)))
    assert_close(contract(frame, directions), expected)
    assert_close(contract(iter([frame]), directions), expected)
    assert_close(Cumulants().update(frame).contract(directions), expected)
    with pytest.raises(ValueError, match="unexpected"):
        contract(frame.rename(columns={"a": "c"}), directions)
    with pytest.raises(ValueError, match="has labels"):
        Cumulants(directions)


@pytest.mark.parametrize(
    ("columns", "decision"), [([2, 1, 0], [0, 0, 1]), ([0, 1, 2], [1, 0, 0]), (list("abc"), [1, 0, 0])]
)
def test_default_labels_are_names_beside_numbered_columns(columns, decision):
    learner = FTL(Ball(3))
    learner.run(pd.DataFrame(np.zeros((2, 3)), columns=columns))
    assert learner.update(pd.Series([-1.0, 0, 0])).predict().tolist() == decision


def test_lists_of_masked_rows_keep_their_masks():
    rows = list(np.ma.masked_equal([[1.0, 2], [3, 4]], 3))
    for call in (Ball(2).support, Cumulants, lambda rows: Ball(2).project(list(rows[1]))):
        with pytest.raises(ValueError, match="masked"):
            call(rows)


def test_small_arguments_may_spell_out_their_byte_order(rng):
    X, y, weights = skewed_rows(rng, 50, 2), rng.normal(size=50), rng.uniform(size=50)
    for call in (
        lambda X, y, weights: Gramian().update(X, y, weights).solve(),
        lambda X, *_: contract(X, X[:2]),
        lambda X, *_: FTL(Ball(2)).update(X[0]).predict(),
        lambda X, *_: Ball(2).project(X),
    ):
        assert_close(call(*map(explicit_order, (X, y, weights))), call(X, y, weights), 0)


@pytest.mark.parametrize("rows", [np.ones((2, 3)), np.full((2, 2), np.nan), np.ones((2, 2, 2))])
def test_errors_name_the_argument(rows):
    for name, call in {"F": FTL(Ball(2)).run, "w": Ball(2).project, "theta": Ball(2).argmax}.items():
        with pytest.raises(ValueError, match=f"^{name} "):
            call(rows)


def test_a_thread_count_is_saved_as_a_plain_integer():
    assert b"numpy" not in pickle.dumps(Gramian(n_threads=np.int64(2)))


def test_a_dict_is_not_a_vector():
    with pytest.raises(TypeError, match="f must be an array, not a dict"):
        FTL(Ball(2)).update({"a": 1.0, "b": 2.0})
