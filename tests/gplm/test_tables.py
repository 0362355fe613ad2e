"""Tables, importances and residuals, and formulas from end to end."""

import pickle

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.feature_selection import RFE

from instfast.gplm import GPLMClassifier, GPLMRegressor, Interaction, Random, Spline
from tests.gplm.test_terms import DATA, Y
from tests.support import assert_close


def test_the_tables_agree_with_nested_models():
    model, smaller = (GPLMRegressor(formula=f"~ {terms}").fit(DATA, Y) for terms in ("a*g", "a + g"))
    statistic = (smaller.deviance_ - model.deviance_) / 2 / model.scale_
    assert_close(model.term_table().loc["a:g"], [2, 2, statistic, stats.f.sf(statistic, 2, 894)], 1e-9)
    table = model.coef_table("sandwich", level=0.9).iloc[1:]
    assert list(table.index) == model.coef_names_
    assert_close(table[["lower", "upper"]], model.interval(0.9, kind="sandwich"))
    assert_close(table.p_value, 2 * stats.t.sf(np.abs(model.coef_ / model.stderr("sandwich")), 894))


def test_importances_follow_the_input_and_let_rfe_drop_the_idle_column(rng):
    X = rng.uniform(-1, 1, (2000, 4))
    y = np.cos(4 * X[:, 0]) + X[:, 1] + 0.3 * X[:, 3] + 0.3 * rng.normal(size=2000)
    assert GPLMRegressor(0).fit(X, y).feature_importances_.argsort().tolist() == [2, 3, 1, 0]
    chosen = RFE(GPLMRegressor(0), n_features_to_select=3, importance_getter="feature_importances_").fit(X, y)
    assert chosen.support_.tolist() == [True, True, False, True]
    whole = GPLMRegressor().fit(X, y)
    rises = [
        GPLMRegressor().fit(np.delete(X, column, 1), y).deviance_ - whole.deviance_ for column in range(4)
    ]
    assert_close(whole.feature_importances_, rises / np.sum(rises), 1e-9)


def test_residuals_are_pearsons(rng):
    counts, w = rng.poisson(np.exp(DATA.a)), rng.uniform(0.5, 1, 900)
    mean = (model := GPLMRegressor(linear=["a"], loss="poisson").fit(DATA, counts, w)).predict(DATA)
    assert_close(model.residuals(DATA, counts, w), np.sqrt(w / mean) * (counts - mean))
    p = (model := GPLMClassifier(linear=["a"]).fit(DATA, counts > 1)).predict_proba(DATA)[:, 1]
    assert_close(model.residuals(DATA, counts > 1), ((counts > 1) - p) / np.sqrt(p * (1 - p)))


@pytest.mark.parametrize("source", ["pandas", "polars", "parquet", "dask"])
def test_a_formula_gives_the_fit_of_its_terms_from_any_source(source, tmp_path):
    data = DATA.assign(**{"pay (€)": np.exp(Y), "x": np.log(DATA.a)})
    terms = [Spline("u", knots="quantile", by="h", n_basis=8), Random("id")]
    expected = GPLMRegressor(terms, linear=["x", "g", "h", Interaction("x", "g")], offset="b").fit(data, Y)
    data.drop(columns="x").to_parquet(path := tmp_path / "rows.parquet")
    rows = {
        "pandas": data,
        "polars": pl.read_parquet(path),
        "parquet": path,
        "dask": dd.from_pandas(data, npartitions=3),
    }[source]
    model = GPLMRegressor(
        formula="log(`pay (€)`) ~ log(a)*g + h + s(u, by=h, k=8) + s(id, bs='re') + offset(b)"
    )
    model = pickle.loads(pickle.dumps(model.fit(rows))).set_params(formula="~ v")
    assert model.coef_names_[-1] == "log(a):g[r]"
    assert_close(model.term_table(), expected.term_table(), 1e-5)
    assert_close(model.predict(DATA, return_std=True), expected.predict(data, return_std=True), 1e-6)
    assert_close(model.score(rows), expected.score(data, Y), 1e-6)
    if source == "dask":
        lazy = model.predict(rows, return_std=True, lazy=True)
        assert_close([part.compute() for part in lazy], model.predict(DATA, return_std=True))
