"""Weights in Cumulants, and its central moments."""

import itertools

import numpy as np
import pandas as pd
import pytest

from instfast import Cumulants
from tests.reference import weighted as reference
from tests.support import LAYOUTS, assert_close, skewed_rows


@pytest.mark.parametrize("order", [2, 3, 4])
@pytest.mark.parametrize("d", [1, 2, 5])
@pytest.mark.parametrize("mean", [0, 1e9])
def test_every_layout_matches_the_definition(rng, order, d, mean):
    X = skewed_rows(rng, 500, d) + mean
    state, expected = Cumulants().update(np.split(X, [100])), reference.moment(X, np.ones(500), order)
    assert_close(state.moment(order), expected)
    assert_close(state.moment(order, layout="flat"), expected.reshape(d, -1))
    distinct = itertools.combinations_with_replacement(range(d), order)
    assert_close(state.moment(order, layout="packed"), [expected[index] for index in distinct])


def test_moments_that_cannot_be_given_are_refused(rng):
    X = skewed_rows(rng, 50, 2)
    state, partial = Cumulants().update(X), Cumulants([1, 1]).update(X)
    assert_close(partial.moment(2), state.covariance)
    for call, match in [
        (lambda: state.moment(1), "order"),
        (lambda: state.moment(5), "order"),
        (lambda: state.moment(3, layout="square"), "layout"),
        (lambda: partial.moment(3), "only some directions"),
        (lambda: Cumulants().moment(4), "no rows"),
        (lambda: Cumulants().update(X * 1e-90).moment(4), "underflow"),
    ]:
        with pytest.raises(ValueError, match=match):
            call()


@pytest.mark.parametrize(("dtype", "order"), LAYOUTS)
@pytest.mark.parametrize(("n", "d"), [(2, 1), (193, 3), (1000, 7), (300, 15), (140_000, 2)])
def test_weights_match_the_definition(rng, isa, dtype, order, n, d):
    X, directions = np.array(skewed_rows(rng, n, d), dtype, order=order), rng.normal(size=(3, d))
    given = rng.exponential(size=n).astype(dtype)
    given[2::5] = 0
    weights, state = given.astype(float), Cumulants().update(X, given)
    assert state.n_samples == np.count_nonzero(weights)
    assert_close(state.total_weight, weights.sum())
    assert_close(state.mean, np.average(X, axis=0, weights=weights))
    assert_close(state.moment(3), reference.moment(X, weights, 3))
    assert_close(state.tensor(), reference.tensor(X, weights))
    expected = reference.contract(X, weights, directions)
    assert_close(Cumulants(directions).update(X, given).contract(), expected)


def test_a_wide_tensor_takes_whole_weights_as_repeats(rng):
    X, counts = skewed_rows(rng, 60, 72), rng.integers(0, 4, 60)
    expected = Cumulants().update(np.repeat(X, counts, axis=0)).moment(4, layout="packed")
    assert_close(Cumulants().update(X, counts).moment(4, layout="packed"), expected)


def test_weights_come_by_name_or_in_chunks_and_mix_with_plain_rows(rng):
    X, weights = skewed_rows(rng, 600, 3) + 1e9, np.r_[np.ones(200), rng.random(400)]
    frame = pd.DataFrame(X, columns=list("abc")).assign(w=weights)
    chunks = [X[:200], {"X": X[200:], "sample_weight": weights[200:]}]
    for state in (Cumulants().update(frame, "w"), Cumulants().update(chunks)):
        assert_close(state.tensor(), reference.tensor(X, weights))


def test_rows_of_no_weight_leave_no_trace_but_must_be_finite(rng):
    X, weights = skewed_rows(rng, 500, 3) * [1, 1, 0], rng.random(500) * (rng.random(500) < 0.3)
    filled = np.where(weights[:, None] > 0, X, 1e100)
    assert_close(Cumulants().update(filled, weights).tensor(), reference.tensor(X, weights))
    assert Cumulants().update(X, np.zeros(500)).n_samples == 0
    X[7, 1], weights[7] = np.nan, 0
    for given in (weights, np.zeros(500)):
        with pytest.raises(ValueError, match=r"NaN.* row 7, column 1"):
            Cumulants().update(X, given)


@pytest.mark.parametrize("halflife", [None, 0.01])
@pytest.mark.parametrize(("value", "word"), [(-1, "negative"), (np.nan, "NaN"), (np.inf, "infinity")])
@pytest.mark.parametrize("row", [3, 45, 49])
def test_bad_weights_are_named(rng, halflife, value, word, row):
    weights = np.where(np.arange(50) == row, value, 1.0)
    with pytest.raises(ValueError, match=f"sample_weight .*{word}.* row {row}"):
        Cumulants(halflife=halflife).update(skewed_rows(rng, 50, 2), weights)


def test_the_scale_of_the_weights_does_not_matter_until_it_is_refused(rng):
    X, weights = skewed_rows(rng, 200, 2), rng.random(200)
    for scale in (1e-100, 1e200):
        assert_close(Cumulants().update(X, weights * scale).tensor(), reference.tensor(X, weights))
    for unit, scale, word in [(1, 1e-320, "small"), (1e-60, 1e-100, "small"), (1, 1e308, "large")]:
        with pytest.raises(ValueError, match=f"sample_weight is too {word}"):
            Cumulants().update(X * unit, weights * scale).tensor()
    with pytest.raises(ValueError, match="sample_weight is too small"):
        Cumulants().update(X, weights * 1e-320).moment(2)
