import dask
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.exceptions import DataConversionWarning

from instfast.gplm import Kernel, Spline
from tests.large.blocks import blocked, of_unknown_length
from tests.large.cases import LOSSES, assert_same, gplm, read_gplm, table
from tests.support import assert_close


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.filterwarnings("ignore::instfast.gplm.InferenceWarning")  # the baseline is in four clusters
def test_both_engines_with_groups(loss, engine):
    (X, y, weight), groups = table(loss), np.arange(1500) // 40 % 25
    weight[groups == 3] = 0
    actual = gplm(loss).fit(blocked(X), y, blocked(weight), groups=blocked(groups))
    expected = gplm(loss).fit(X, y, weight, groups=groups)
    assert actual._state.moments.precise == (engine == "householder")
    assert actual.coef_names_ == expected.coef_names_
    assert_same(read_gplm(actual), read_gplm(expected), 1e-6)
    if loss != "hinge":
        assert_close(actual.interval(kind="clustered"), expected.interval(kind="clustered"), 1e-6)


@pytest.mark.parametrize("layout", [blocked, of_unknown_length])
@pytest.mark.parametrize("n_rows", [900, 2731, 30_000])
def test_the_centres_are_the_local_ones(layout, n_rows):
    arrays, kernel = table(n_rows=n_rows), Kernel([0, 1], centers=40)
    actual, expected = gplm(smooth=kernel).fit(*map(layout, arrays)), gplm(smooth=kernel).fit(*arrays)
    np.testing.assert_array_equal(*(m._state.structure.margins[0].centres for m in (actual, expected)))
    assert_same(read_gplm(actual), read_gplm(expected), 1e-6)


@pytest.mark.parametrize(
    "form",
    [
        list,
        blocked,
        pl.Series,
        lambda y: blocked(y.astype(object)),
        lambda y: blocked(y == "yes"),
        lambda y: blocked(np.where(y == "yes", 7, -2)),
        lambda y: pd.Series(y, index=np.arange(len(y))[::-1], dtype="category"),
    ],
)
def test_labels_of_any_type(form):
    X, y, _ = table("logistic")
    actual, expected = gplm("logistic").fit(blocked(X), form(y)), gplm("logistic").fit(X, y)
    assert actual.classes_.tolist() == sorted(set(np.asarray(form(y)).tolist()))
    assert_same(read_gplm(actual), read_gplm(expected), 1e-6)


def test_partial_fit_meets_new_levels(engine):
    arrays, spline = table(), Spline(0, n_basis=6, bounds=(-1, 1))
    model = gplm(smooth=spline)
    for rows in (slice(0, 0), slice(0, 700), slice(0, 0), slice(700, None)):
        model.partial_fit(
            *(blocked(A[rows]) if len(A[rows]) else dask.array.asarray(A[rows]) for A in arrays)
        )
    expected = gplm(smooth=spline).fit(*arrays)
    assert model.coef_names_ == expected.coef_names_
    assert_close(model.coef_, expected.coef_, 1e-7)


def test_a_column_of_responses_warns_once():
    X, y, _ = table()
    with pytest.warns(DataConversionWarning) as caught:
        gplm().fit(blocked(X), blocked(y[:, None]))
    assert len(caught) == 1


def test_bad_input_is_explained():
    X, y, weight = table("logistic")
    rows, model = of_unknown_length(X), gplm("logistic")
    for given, message in [
        (
            (np.where(np.arange(1500) < 301, "maybe", y),),
            "an offset needs a single linear predictor, but y has 3",
        ),
        ((np.full(1500, "yes"),), "only one class"),
        ((y, 1.0 * (y == "no")), "one class of positive weight, 'no'"),
        (([np.nan, *y[1:].tolist()],), "y has NaN.* row 0"),
        ((y, 0 * weight), "0 sample"),
        ((y, weight, np.arange(1499)), "one label per row"),
        ((), "requires y"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(rows, *given)
    with pytest.raises(ValueError, match="0 sample"):
        model.fit(blocked(X)[:0], y[:0])
    with pytest.raises(ValueError, match=r"y is -1\.0 at row 1400"):
        gplm("poisson").fit(rows, np.where(np.arange(1500) == 1400, -1.0, 1))
    X[1234, 3] = np.nan
    with pytest.raises(ValueError, match=r"NaN.* row 1234, column 3"):
        model.fit(of_unknown_length(X), y)
