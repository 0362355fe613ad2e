"""Dask DataFrames, on a cluster of two processes."""

import collections
import os
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from instfast import ICA, GPLMClassifier, GPLMRegressor, Gramian, Lasso
from instfast.gplm import Spline
from instfast.online import ForecastCombiner
from instfast.stream import DataWarning
from tests.data.forms import table
from tests.large.blocks import blocked, fatal_partition, logged_partition, of_unknown_length, read_log
from tests.support import assert_close

pytestmark = pytest.mark.filterwarnings("ignore:Running on a single-machine scheduler")  # older Dask

FRAME = table(4000, gaps=True).assign(y=lambda frame: frame.y.gt(0.5).map({True: "yes", False: "no"}))
MODEL = GPLMClassifier(Spline("day", n_basis=8), missing="drop")

GIVEN_PENALTY = Spline("day", n_basis=8, penalty=1.0)  # choosing one takes dozens of passes more


def partitioned(frame=FRAME):
    return dd.from_pandas(frame, npartitions=7)


def fitted(X, **options):
    return clone(MODEL).set_params(**options).fit(X, "y", "w", "firm")


def results(model):
    return np.r_[model.coef_, model.stderr("clustered"), model.n_dropped_ / 1000]


@pytest.mark.parametrize(
    ("cache_size", "smooth"), [(0, GIVEN_PENALTY), (512, MODEL.smooth)], ids=["0", "512"]
)
def test_a_killed_worker_changes_no_bit(cluster, tmp_path, cache_size, smooth):
    with dask.config.set(scheduler="synchronous"):
        expected = results(fitted(partitioned(), smooth=smooth))
    before = set(cluster.run(os.getpid).values())
    X = partitioned().map_partitions(
        fatal_partition, str(tmp_path / "died"), os.getpid(), meta=partitioned()._meta
    )
    found = results(fitted(X, cache_size=cache_size, smooth=smooth))
    cluster.wait_for_workers(2, timeout=60)
    assert Path(tmp_path / "died").exists()
    assert len(before - set(cluster.run(os.getpid).values())) == 1
    np.testing.assert_array_equal(found, expected)
    assert_close(found, results(fitted(FRAME, smooth=smooth)), 1e-6)


def test_partitions_are_encoded_once_within_the_budget(cluster, tmp_path):
    for cache_size in (512, 0):
        log = tmp_path / f"log {cache_size}"
        fitted(
            partitioned().map_partitions(logged_partition, str(log), meta=partitioned()._meta),
            cache_size=cache_size,
            smooth=GIVEN_PENALTY,
        )
        (count,) = set(collections.Counter(read_log(log)).values())
        assert count == 2 if cache_size else count > 4  # once more to find the levels


def test_no_rows_reach_the_client_and_lazy_results_stay_away(received):
    frame = table(60_000)[["a", "g", "firm", "y"]].set_axis(np.arange(60_000) * 3)
    model = GPLMRegressor().fit(partitioned(frame), "y", groups="firm")
    lazy = model.predict(partitioned(frame), lazy=True)
    assert lazy.mean().compute() == pytest.approx(frame.y.mean())
    assert 0 < sum(received) < 20_000
    pd.testing.assert_series_equal(
        lazy.compute(), pd.Series(model.predict(frame), frame.index, name="prediction")
    )


def test_every_lazy_result_is_the_eager_one(cluster, rng):
    model = fitted(FRAME)
    for method in (model.predict, model.predict_proba, model.decision_function):
        lazy = method(partitioned(), lazy=True)
        pd.testing.assert_frame_equal(pd.DataFrame(lazy.compute().to_numpy()), pd.DataFrame(method(FRAME)))
    assert list(model.predict_proba(partitioned(), lazy=True).columns) == ["no", "yes"]
    X = rng.laplace(size=(1500, 3)).astype(np.float32)
    frame = pd.DataFrame(X, columns=["p", "q", "r"])
    ica, lasso = ICA(method="jade").fit(frame), Lasso(0.1).fit(X, X[:, 0])
    for method in (ica.transform, ica.denoised_sources, ica.inverse_transform, lasso.predict):
        for rows in (blocked(X), of_unknown_length(X)):
            lazy = method(rows, lazy=True)
            assert lazy.dtype == method(X).dtype
            assert_close(lazy.compute(), method(X), 1e-6)
    sources = ica.transform(partitioned(frame), lazy=True)
    assert list(sources.columns) == ica.get_feature_names_out().tolist()
    pd.testing.assert_frame_equal(ica.inverse_transform(sources, lazy=True).compute(), frame, atol=1e-4)
    pd.testing.assert_frame_equal(
        ica.remove(partitioned(frame), [0], lazy=True).compute(), ica.remove(frame, [0])
    )
    with pytest.raises(ValueError, match="must be a Dask array or DataFrame"):
        lasso.predict(X, lazy=True)


def test_vectors_may_be_series_of_any_kind(cluster):
    frame = table()
    remote, frame = partitioned(frame).query("k > -4"), frame[frame.k > -4]
    expected = GPLMRegressor().fit(frame[["a", "g"]], frame.y, frame.w, frame.firm).stderr("clustered")
    for X in (remote[["a", "g"]], frame[["a", "g"]]):
        for vectors in (remote, frame):
            found = GPLMRegressor().fit(X, vectors.y, vectors.w, vectors.firm)
            assert_close(found.stderr("clustered"), expected, 1e-9)
    other = remote.y.repartition(npartitions=2)
    with pytest.raises(ValueError, match=r"y\.to_dask_array\(lengths=True\)"):
        Gramian().update(remote[["a"]], other)
    state = Gramian().update(remote[["a"]], other.to_dask_array(lengths=True))
    assert_close(state.solve(), Gramian().update(frame[["a"]], frame.y).solve())


def test_ordered_reads_keep_the_index_of_persisted_and_shuffled_frames(cluster):
    frame = table()[["a", "b", "w", "y"]]
    for X in (partitioned(frame).persist(), partitioned(frame).set_index("w")):
        found, expected = (ForecastCombiner().run(rows, "y").predictions for rows in (X, X.compute()))
        pd.testing.assert_series_equal(found, expected)


def test_unknown_categories_and_objects(cluster):
    frame = table()[["a", "g", "day", "y"]]
    with dask.config.set({"dataframe.convert-string": False}):
        objects = partitioned(frame.assign(day=frame.day.dt.date).astype({"g": object}))
        for X in (objects, partitioned(frame).astype({"g": "category"})):
            assert_close(
                GPLMRegressor().fit(X, "y").predict(frame),
                GPLMRegressor().fit(frame, "y").predict(frame),
                1e-9,
            )


def test_a_y_in_another_order_is_noticed(cluster):
    frame = table()[["a", "y"]]
    X, y, expected = partitioned(frame[["a"]]), frame.y.sort_values(), Lasso(0.01).fit(frame, "y").coef_
    with pytest.warns(DataWarning, match=r"Pass y.loc\[X.index.compute\(\)\]"):
        Lasso().fit(X, y)
    assert_close(Lasso(0.01).fit(X, y.loc[X.index.compute()]).coef_, expected)
    backwards = partitioned(frame).y.map_partitions(lambda part: part[::-1])
    with pytest.raises(ValueError, match="different indexes in a partition"):
        Lasso().fit(X, backwards)
    assert_close(Lasso(0.01).fit(X.assign(y=backwards), "y").coef_, expected)
    assert abs(Lasso(0.01).fit(X, backwards.values).coef_[0]) < 0.2


def test_a_series_need_not_have_the_blocks_of_an_array():
    frame = table()[["a", "y"]]
    model = Lasso(0.01).fit(blocked(frame[["a"]].to_numpy()), partitioned(frame).y)
    assert_close(model.coef_, Lasso(0.01).fit(frame, "y").coef_)


@pytest.mark.parametrize("classes", [("no", "yes"), (False, True)])
def test_lazy_classes_can_be_saved(tmp_path, classes):
    model = GPLMClassifier(linear=["a"], missing="drop")
    model.fit(FRAME[["a"]], np.where(FRAME.y == "yes", classes[1], classes[0]))
    model.predict(partitioned(), lazy=True).to_frame().to_parquet(tmp_path)
    saved, expected = pd.read_parquet(tmp_path).prediction, pd.Series(model.predict(FRAME))
    assert saved.dropna().to_dict() == expected.dropna().to_dict()
