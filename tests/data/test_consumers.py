"""What each family makes of names, gaps and unseen levels, on a few forms."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, KFold, cross_val_score

from instfast import ICA, Cumulants, GPLMClassifier, GPLMRegressor, Gramian, Lasso, bounds, online
from instfast.gplm import Kernel, Spline
from instfast.lasso import ConstrainedLasso, LassoCV, lasso_path
from instfast.stream import Chunks, monitor
from tests.data.forms import FORMS, table, thirds
from tests.support import assert_close

a_few_forms = pytest.mark.parametrize("form", ["polars", "folder", "dask"])
GAPS = table(gaps=True)


@pytest.fixture
def given(form, tmp_path):
    return lambda frame: FORMS[form](frame, tmp_path)


def assert_fills(values, clean, expected, tolerance=1e-9):
    assert len(values) == len(GAPS)
    assert_close(values[clean.index], expected, tolerance)
    assert np.isnan(np.delete(values, clean.index, axis=0)).all()


@a_few_forms
@pytest.mark.parametrize("make", [Gramian, lambda **named: Gramian(precise=True, **named), Cumulants])
def test_accumulators_drop_and_count(given, make):
    frame = GAPS[["a", "b", "w"]]
    clean, state = frame.dropna(), make(missing="drop").update(frame[frame.a.isna()])
    assert (state.n_samples, state.n_dropped) == (0, frame.a.isna().sum())
    state = pickle.loads(pickle.dumps(state)).merge(make(missing="drop").update(given(frame)))
    assert_close(state.covariance, np.cov(clean.T.astype(float), bias=True))
    assert (state.names, state.n_dropped) == (("a", "b", "w"), frame.a.isna().sum() + len(frame) - len(clean))
    with pytest.raises(ValueError, match="infinity at row 800, column 'b'"):
        state.update(given(frame.assign(b=frame.b.mask(frame.index == 800, np.inf))))
    assert state.n_dropped == frame.a.isna().sum() + len(frame) - len(clean)


@a_few_forms
def test_monitor_and_learners_skip_incomplete_rows(given):
    frame = GAPS[["a", "b", "w"]]
    clean = frame.dropna()
    found, expected = monitor(given(frame), every=50, missing="drop"), monitor(clean, every=50)
    assert_close(found.min_eigenvalue, expected.min_eigenvalue, 1e-9)
    assert monitor(frame, state=found.state).state.n_dropped == 2 * (len(frame) - len(clean))
    for make in (lambda: online.FTL(online.Ball(3)), lambda: online.AdaHedge(3)):
        found, expected = (
            make().run(given(frame), record="weights", missing="drop"),
            make().run(clean, record="weights"),
        )
        assert (found.regret, found.n_dropped) == (expected.regret, len(frame) - len(clean))
        assert_fills(found.weights, clean, expected.weights)


@a_few_forms
def test_the_combiner_takes_its_target_by_name_and_bounds_take_any_table(given):
    frame = GAPS[["a", "y", "w"]]
    combiner, expected = online.ForecastCombiner(), online.ForecastCombiner().run(frame[["a", "w"]], frame.y)
    result = combiner.run(given(frame), "y")
    np.testing.assert_array_equal(np.asarray(result.predictions), expected.predictions)
    np.testing.assert_array_equal(np.asarray(result.weights["w"]), expected.weights.w)
    assert len(pickle.loads(pickle.dumps(combiner)).predict(frame)) == len(frame)
    assert online.best_expert(given(frame), "y").names == ("a", "w")
    interval = bounds.hoeffding_interval(given(frame.dropna()), 0.1, bounds=(-9, 9))
    assert_close(interval.estimate, frame.dropna().mean())


@a_few_forms
@pytest.mark.parametrize(
    "model", [Lasso(0.01), ConstrainedLasso(0.5), LassoCV(3), LassoCV(KFold(3))], ids=repr
)
def test_the_lasso_is_that_of_the_clean_table(given, model):
    frame = GAPS[["a", "w", "b", "y", "k"]]
    clean, features = frame.dropna(), ["a", "b", "k"]
    expected = clone(model).fit(clean[features], clean.y, clean.w)
    found = clone(model).set_params(missing="drop").fit(given(frame), "y", "w")
    assert_close(found.coef_, expected.coef_, 1e-8)
    assert (found.feature_names_in_.tolist(), found.n_dropped_) == (features, len(frame) - len(clean))
    complete = frame[features].dropna()
    assert_fills(found.predict(given(frame)), complete, expected.predict(complete), 1e-8)
    assert found.score(given(frame), "y", "w") == pytest.approx(
        expected.score(clean[features], clean.y, clean.w)
    )
    assert found.fit(clean, "y", "w").n_dropped_ == 0


@a_few_forms
def test_the_lassos_splits_follow_groups_by_name_and_rows_by_number(given):
    frame = GAPS[["a", "b", "firm", "y"]]
    clean, model = frame.dropna(), LassoCV(GroupKFold(3), missing="drop")
    expected = clone(model).fit(clean[["a", "b"]], clean.y, groups=clean.firm).mse_path_
    assert_close(model.fit(given(frame), "y", groups="firm").mse_path_, expected, 1e-9)
    frame = frame.drop(columns="firm")
    clean, early = frame.dropna(), np.arange(900) < 500
    expected = LassoCV([(early[clean.index], ~early[clean.index])]).fit(clean, "y").mse_path_
    assert_close(LassoCV([(early, ~early)], missing="drop").fit(given(frame), "y").mse_path_, expected, 1e-9)
    assert lasso_path(given(frame), "y", missing="drop").n_dropped == len(frame) - len(clean)


@a_few_forms
@pytest.mark.parametrize("method", ["jade", "likelihood"])
def test_ica_is_that_of_the_clean_recording(given, method, rng):
    frame = pd.DataFrame(rng.laplace(size=(900, 3)) @ rng.normal(size=(3, 3)), columns=["p", "q", "r"])
    frame["q"] = frame.q.mask(GAPS.a.isna())
    clean, settings = frame.dropna(), {"method": method, "tol": 1e-10}
    found, expected = ICA(missing="drop", **settings).fit(given(frame)), ICA(**settings).fit(clean)
    assert found.n_dropped_ == len(frame) - len(clean)
    assert_fills(found.transform(given(frame)), clean, expected.transform(clean), 1e-6)


@a_few_forms
@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_a_classifier_predicts_nan_for_gaps_and_on_request_for_unseen_levels(given, loss):
    frame = GAPS[["a", "g"]].assign(y=np.where(GAPS.y.isna(), None, np.where(GAPS.y > 0.5, "yes", "no")))
    model = GPLMClassifier(loss=loss, missing="drop").fit(given(frame[frame.g != "c"]), "y")
    known, complete = frame[frame.g != "c"].dropna(), frame[frame.g != "c"][["a", "g"]].dropna()
    expected = GPLMClassifier(loss=loss).fit(known[["a", "g"]], known.y)
    with pytest.raises(ValueError, match=r"""level 'c'.*set_params\(unseen="nan"\)"""):
        model.predict(given(frame))
    model.set_params(unseen="nan")
    assert_fills(model.decision_function(given(frame)), complete, expected.decision_function(complete), 1e-6)
    classes = model.predict(given(frame))
    assert classes[complete.index].tolist() == expected.predict(complete).tolist()
    assert pd.isna(classes).sum() == len(frame) - len(complete)
    assert model.score(given(frame), "y") == expected.score(known, "y")
    with pytest.raises(ValueError, match="NaN"):
        model.set_params(missing="raise").predict(given(frame))


def test_a_column_of_groups_or_weights_is_a_feature_only_if_a_term_names_it():
    frame = table()[["a", "g", "w", "y"]]
    assert GPLMRegressor().fit(frame, "y", "w", "g").coef_names_ == ["a"]
    found = GPLMRegressor(linear=["a", "w"], offset="w").fit(frame, "y", "w")
    assert_close(found.coef_, GPLMRegressor(linear=["a", "w"], offset="w").fit(frame, frame.y, frame.w).coef_)
    with pytest.raises(ValueError, match="'y' is not a column"):
        GPLMRegressor(linear=["a", "y"]).fit(frame, "y")


def test_groups_come_in_chunks():
    frame = table()
    chunks = [{"X": part[["a"]].to_numpy(), "y": part.y, "groups": part.firm} for part in thirds(frame)]
    expected = GPLMRegressor().fit(frame[["a"]], frame.y, groups=frame.firm).stderr("clustered")
    assert_close(GPLMRegressor().fit(Chunks(lambda: chunks)).stderr("clustered"), expected)
    with pytest.raises(ValueError, match="given twice"):
        GPLMRegressor().fit(chunks, groups=frame.firm)
    del chunks[2]["groups"]
    with pytest.raises(ValueError, match="some chunks have groups"):
        GPLMRegressor().fit(chunks)


def test_errors_count_rows_as_the_input_does():
    frame = GAPS[["a", "w", "y"]].assign(y=1.0)
    for changed, said in [({"y": -1}, r"y is -1\.0 at row 801"), ({"w": -1}, "negative at row 801")]:
        bad = frame.copy()
        bad.loc[801, list(changed)] = -1
        with pytest.raises(ValueError, match=said):
            GPLMRegressor(loss="poisson", missing="drop").fit(bad, "y", "w")


@pytest.mark.parametrize("model", [GPLMRegressor(), Lasso(), LassoCV(), ICA()], ids=repr)
def test_a_table_with_no_complete_row_and_a_wrong_option_are_explained(model):
    frame = table()[["a", "y"]].assign(empty=np.nan)
    with pytest.raises(ValueError, match="Each of its 900 rows has a missing value"):
        clone(model).set_params(missing="drop").fit(frame, "y")
    with pytest.raises(ValueError, match='missing must be "raise" or "drop"'):
        clone(model).set_params(missing="omit").fit(frame, "y")


def test_scikit_learns_tools_take_gaps():
    frame = GAPS[["a", "b", "g", "y"]].dropna(subset="y")
    assert cross_val_score(GPLMRegressor(missing="drop"), frame[["a", "b", "g"]], frame.y).min() > 0.2


# Merging


def test_merged_models_may_have_seen_other_levels_in_another_order():
    frame = GAPS[["a", "b", "g", "firm", "y"]]
    terms = [Spline("a", bounds=(-4, 4)), Kernel("b", centers=[0.0, 1.0, 3.0])]
    parts = [GPLMRegressor(terms, missing="drop").partial_fit(part[::-1], "y") for part in thirds(frame)]
    merged, whole = GPLMRegressor(terms, missing="drop"), GPLMRegressor(terms, missing="drop").fit(frame, "y")
    for part in parts:
        merged.merge(part)
    assert (merged.coef_names_, merged.n_dropped_) == (whole.coef_names_, whole.n_dropped_)
    assert_close(merged.coef_, whole.coef_, 1e-6)
    assert_close(merged.stderr(), whole.stderr(), 1e-6)
    streamed = GPLMRegressor(terms, missing="drop").partial_fit(frame, "y")._state
    assert_close(merged._state.moments.tallies.bins[:, :5], streamed.moments.tallies.bins[:, :5])


def test_models_that_cannot_merge_say_why():
    frame = table()[["a", "b", "y"]]
    model = GPLMRegressor(Spline("a", bounds=(-4, 4))).partial_fit(frame, "y")
    for other, said in [
        (GPLMRegressor(Spline("a", bounds=(-5, 5))), "differ in their splines"),
        (GPLMRegressor(Spline("a")), "bounds"),
        (GPLMRegressor(model.smooth, linear=[]), "differ in their linear columns"),
        (GPLMRegressor(model.smooth, loss="huber"), '"huber" loss'),
    ]:
        for target in (model, clone(model)):
            with pytest.raises(ValueError, match=said):
                target.merge(other.fit(frame, "y"))
    assert model.n_samples_ == 900
    assert not any(hasattr(one, "merge") for one in (other, ICA(method="likelihood"), LassoCV(KFold())))
    with pytest.raises(ValueError, match="4 folds into 3"):
        LassoCV(3).merge(LassoCV(4).fit(frame, "y"))
    with pytest.raises(ValueError, match="kept no moments"):
        ICA().merge(ICA().fit(frame[["b", "a"]] ** 3))


def test_merged_folds_are_those_of_one_stream():
    frame = table(902)[["a", "b", "y"]]
    merged = LassoCV().partial_fit(frame[:333], "y").merge(LassoCV().partial_fit(frame[333:], "y"))
    assert_close(merged.mse_path_, LassoCV().partial_fit(frame, "y").mse_path_, 1e-9)
