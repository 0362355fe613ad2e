"""Absorbed effects against the same models with a column for each level."""

import pickle
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import expit

from instfast._native import places
from instfast.gplm import (
    DesignWarning,
    Factor,
    GPLMClassifier,
    GPLMRegressor,
    InferenceWarning,
    Random,
    Spline,
)
from instfast.stream import Chunks
from tests.support import assert_close

pytestmark = pytest.mark.filterwarnings("ignore:the (sandwich|clustered) errors of")
CURVE = Spline("u", n_basis=7, bounds=(0, 1))
LOSSES = {
    "squared": lambda rng, eta: eta + rng.normal(size=len(eta)),
    "huber": lambda rng, eta: eta + rng.standard_t(3, size=len(eta)),
    "poisson": lambda rng, eta: rng.poisson(np.exp(1 + eta)),
    "quasipoisson": lambda rng, eta: 3 * rng.poisson(np.exp(1 + eta)),
    "negative_binomial": lambda rng, eta: rng.poisson(rng.gamma(3, np.exp(1 + eta) / 3)),
    "gamma": lambda rng, eta: rng.gamma(3, np.exp(eta) / 3),
    "tweedie": lambda rng, eta: rng.gamma(rng.poisson(np.exp(1 + eta / 2)), np.exp(eta / 2)),
    "beta": lambda rng, eta: rng.beta(30 * expit(eta), 30 * expit(-eta)),
    "logistic": lambda rng, eta: np.where(rng.random(len(eta)) < expit(eta), "yes", "no"),
    "exponential": lambda rng, eta: rng.random(len(eta)) < expit(eta),
}


def panel(loss="squared", n=1500, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {name: rng.integers(size, size=n) for name, size in {"i": 30, "j": 12, "k": 5}.items()}
    )
    data = data.assign(u=rng.random(n), x=rng.normal(size=n) + np.sin(data.i), z=rng.normal(size=n))
    eta = (
        0.3 * data.x
        + np.sin(5 * data.u) / 2
        + (np.cos(data.i) + np.sin(data.j) + data.z * np.sin(2 * data.i)) / 3
    )
    return data.assign(y=LOSSES[loss](rng, eta.to_numpy()), w=rng.uniform(0.5, 1.5, n), g=np.arange(n) % 50)


def estimator(loss, *given, **options):
    return (GPLMClassifier if loss in ("logistic", "exponential") else GPLMRegressor)(
        *given, loss=loss, **options
    )


def predictor(model):
    return getattr(model, "decision_function", model.predict)


@pytest.fixture(params=["factored", "iterated"])
def solver(request, monkeypatch):
    if request.param == "iterated":
        monkeypatch.setattr("instfast.gplm.absorbed._system.MOST_FACTORED", 0)


@pytest.fixture
def absorb_random(monkeypatch):
    def switch():
        for name in "_FEW_RANDOM_COLUMNS", "_MOST_RANDOM_COLUMNS":
            monkeypatch.setattr(f"instfast.gplm.terms._structure.{name}", 0)

    return switch


def quietly(model, data, **options):
    with warnings.catch_warnings():  # the slopes of z overdisperse the counts
        warnings.simplefilter("ignore", InferenceWarning)
        return model.fit(data, "y", "w", **options)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("factors", ["i", "jik"])
def test_fixed_effects_are_their_dummies(solver, loss, factors):
    data = panel(loss)
    # The determinant of several factors is left out of REML, so then only given parameters compare exactly.
    curve = (
        CURVE if factors == "i" and loss not in ("beta", "exponential") else Spline("u", n_basis=7, penalty=2)
    )
    options = (
        {"tweedie": {"power": 1.4}, "negative_binomial": {"theta": 3}}.get(loss, {})
        if len(factors) > 1
        else {}
    )
    model = quietly(estimator(loss, curve, linear=["x"], absorb=list(factors), **options), data, groups="g")
    dense = quietly(estimator(loss, curve, linear=["x", *map(Factor, factors)], **options), data, groups="g")
    tolerance = 1e-3 if loss == "beta" else 1e-4 if curve is CURVE or loss == "huber" else 1e-6
    assert_close(predictor(model)(data), predictor(dense)(data), tolerance)
    for kind in "sandwich", "clustered", *["bayesian"] * (loss != "exponential"):
        assert_close(model.coef_table(kind).loc["x"], dense.coef_table(kind).loc["x"], 10 * tolerance)
        assert_close(model.effect("u", kind=kind).stderr, dense.effect("u", kind=kind).stderr, 10 * tolerance)
    assert_close(model.edf_, dense.edf_, tolerance)
    assert loss == "beta" or model.deviance_ == pytest.approx(
        dense.deviance_, rel=tolerance
    )  # phi cannot be given
    if curve is CURVE and loss != "huber":
        assert model.reml_ == pytest.approx(dense.reml_, abs=1e-4)
        assert getattr(model, "aic_", 0) == pytest.approx(getattr(dense, "aic_", 0), abs=1e-2)
        assert_close(
            *(predictor(own)(data, return_std=True, kind="bayesian")[1] for own in (model, dense)), 1e-3
        )
    assert "i[" not in model.summary()


@pytest.mark.parametrize("loss", ["squared", "poisson", "gamma", "logistic", "negative_binomial"])
@pytest.mark.parametrize("terms", ["one", "slopes and crossed", "beside fixed"])
def test_absorbed_random_effects_are_their_columns(absorb_random, loss, terms):
    data = panel(loss).assign(x=lambda rows: np.sin(rows.j) + rows.x / 9)  # whose error the penalty sets
    smooth = {
        "one": [CURVE, Random("i")],
        "slopes and crossed": [
            Random("i"),
            Random("j"),
            Random("i", slope="z"),
            Random("k", slope="z", penalty=50),
        ],
        "beside fixed": [Random("j")],
    }[terms]
    dense = quietly(
        estimator(loss, smooth, linear=["x", *[Factor("i")] * (terms == "beside fixed")]), data, groups="g"
    )
    absorb_random()
    model = quietly(
        estimator(loss, smooth, linear=["x"], absorb=["i"] * (terms == "beside fixed")), data, groups="g"
    )
    assert model._state.structure.absorbed
    assert model.reml_ == pytest.approx(dense.reml_, abs=1e-3)
    assert model.term_edf_ == pytest.approx(dense.term_edf_, abs=0.05)
    assert_close([model.deviance_, model.edf_], [dense.deviance_, dense.edf_], 1e-4)
    for kind in "bayesian", "frequentist", "sandwich", "clustered":
        assert_close(model.stderr(kind)[0], dense.stderr(kind)[0], 3e-3)
    new = data[:50].assign(j=np.r_[99, data.j[1:50]])
    for values in zip(
        *(predictor(own)(new, return_std=True, kind="bayesian") for own in (model, dense)), strict=True
    ):
        assert_close(*values, 3e-3)
    label = list(model.term_edf_)[-1]
    effect, expected = model.effect(label, kind="bayesian"), dense.effect(label, kind="bayesian")
    np.testing.assert_array_equal(effect.grid, expected.grid)
    np.testing.assert_allclose(
        [effect.value, effect.stderr] / expected.stderr,
        [expected.value, expected.stderr] / expected.stderr,
        atol=0.02,
    )


def test_two_way_clusters_follow_the_formula_and_nested_effects_cost_nothing(monkeypatch):
    data = panel()
    dummies = pd.get_dummies(data[["i", "k"]].astype(str)).to_numpy(float)
    within = (
        data[["x", "y"]].to_numpy() - dummies @ np.linalg.lstsq(dummies, data[["x", "y"]], rcond=1e-10)[0]
    )
    x, y = within.T
    influence = pd.Series(x * (y - x * (x @ y) / (x @ x)) / (x @ x))
    a, b, both = (
        (influence.groupby(list(data[keys].T.to_numpy())).sum() ** 2).sum()
        for keys in (["i"], ["j"], ["i", "j"])
    )
    for values in 1 << 26, 100:  # the second takes several passes
        monkeypatch.setattr("instfast.gplm.inference._clusters._VALUES_IN_A_PASS", values)
        model = GPLMRegressor(formula="y ~ x | i + k").fit(data, groups=["i", "j"])
        assert_close(model.stderr("clustered") ** 2, [(a + b - both) * 12 / 11 * 1499 / (1500 - 2 - 4)], 1e-9)
    dense = GPLMRegressor(formula="y ~ x + factor(i) + factor(k)").fit(data, groups=data[["i", "j"]])
    with pytest.warns(InferenceWarning, match="rests on one or two clusters"):
        assert_close(dense.stderr("clustered")[0] ** 2, (a + b - both) * 12 / 11 * 1499 / (1500 - 35), 1e-9)


def test_one_factor_streams_and_merges_exactly(engine):
    data = (
        panel()
        .sort_values("i", ascending=False)
        .assign(x=lambda rows: np.round(8 * rows.x) + 1e9, h=lambda rows: "h" + rows.k.astype(str))
    )

    def make():
        return GPLMRegressor(formula="y ~ x*h + s(u, bs='ps', k=6, bounds=(0, 1)) + offset(z) | i")

    whole, parts = make().fit(data, sample_weight="w"), [data[:2], data[2:700], data[700:]]
    stream, merged = make(), make()
    for part in parts:
        stream = pickle.loads(pickle.dumps(stream.partial_fit(part, sample_weight="w")))
        merged.merge(make().partial_fit(part[::-1], sample_weight="w"))
    for model in (
        stream,
        merged,
        make().fit(iter(parts), sample_weight="w"),
        make().fit(parts[1], sample_weight="w").partial_fit(pd.concat(parts[::2]), sample_weight="w"),
    ):
        assert_close(model.predict(data, return_std=True), whole.predict(data, return_std=True), 1e-6)
        assert_close(model.fixed_effects_["i"].sort_index(), whole.fixed_effects_["i"].sort_index(), 1e-6)
    with pytest.raises(ValueError, match="one pass can absorb the fixed effects of one factor"):
        GPLMRegressor(formula="y ~ x | i + j").partial_fit(data)


@pytest.mark.parametrize("source", ["chunks", "parquet", "dask", "array"])
def test_crossed_effects_from_any_source(source, tmp_path):
    data = panel("poisson").assign(
        y=lambda rows: rows.y * (rows.i != 7), x=lambda rows: rows.x.mask(rows.g == 3)
    )
    options = {"linear": ["x"], "absorb": ["i", "j"], "loss": "poisson", "missing": "drop"}
    expected = quietly(GPLMRegressor(CURVE, **options), data, groups=["g", "j"])
    data.to_parquet(path := tmp_path / "rows.parquet", row_group_size=400)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", InferenceWarning)
        if source == "array":
            model = GPLMRegressor(
                Spline(0, n_basis=7, bounds=(0, 1)), absorb=[2, 3], loss="poisson", missing="drop"
            )
            model.fit(data[["u", "x", "i", "j"]].to_numpy(), data.y, data.w, data[["g", "j"]].to_numpy())
        else:
            rows = {
                "chunks": Chunks(lambda: (data[first : first + 400] for first in range(0, 1500, 400))),
                "parquet": path,
                "dask": dd.from_pandas(data, npartitions=2),
            }[source]
            model = GPLMRegressor(CURVE, **options, cache_size=0).fit(rows, "y", "w", ["g", "j"])
    assert_close(model.coef_table(), expected.coef_table(), 1e-5)
    assert model.n_exact_ == np.sum((data.i == 7) & (data.g != 3))


def test_exact_levels_are_left_out_until_none_remains_and_then_predicted():
    data = panel("logistic")
    data.loc[data.i == 3, "y"], data.loc[data.j == 5, "y"] = "no", "yes"
    data.loc[data.i == 4, "y"] = np.where(data.j[data.i == 4] == 5, "yes", "no")  # exact once j = 5 has gone
    rest = data[~data.i.isin([3, 4]) & (data.j != 5)]
    for rows in data, data.sort_values("y", ascending=False):
        model = GPLMClassifier(formula="y ~ x | i + j").fit(rows)
        assert (model.n_samples_, model.n_exact_) == (len(rest), 1500 - len(rest))
        assert [own["exact_levels"] for own in model.absorbed_.values()] == [2, 1]
        assert_close(model.coef_table(), GPLMClassifier(formula="y ~ x | i + j").fit(rest).coef_table(), 1e-7)
        assert model.score(rows.drop(rest.index)) == 1
        assert model.predict_proba(pd.DataFrame({"x": 0.0, "i": [3, 0], "j": [0, 5]}))[:, 1].tolist() == [
            0,
            1,
        ]
    with pytest.raises(ValueError, match="predict every response exactly"):
        GPLMClassifier(formula="y ~ x | i").fit(data.assign(y=data.i % 2))


def test_singletons_sets_and_absorbed_columns_are_reported(solver):
    data = panel().assign(
        j=lambda rows: rows.j + 12 * (rows.i >= 15), i=lambda rows: np.r_[100, 101, rows.i[2:]]
    )
    data = data.assign(fixed=np.sin(data.i) - data.j, twin=data.x + np.cos(data.j))
    with pytest.warns(DesignWarning, match=r"\['fixed', 'twin'\] depend on the absorbed effects"):
        model = GPLMRegressor(formula="y ~ fixed + x + twin | i + j").fit(data)
    plain = GPLMRegressor(formula="y ~ x | i + j").fit(data)
    assert_close(model.coef_, [0, plain.coef_[0], 0], 1e-7)
    assert model.absorbed_["i"] == {"levels": 32, "singletons": 2, "exact_levels": 0, "connected_sets": 1}
    assert "absorbed j: 24 levels, 2 sets that i does not connect" in model.summary()
    effects = plain.fixed_effects_
    by_hand = plain.intercept_ + plain.coef_ * data.x + data.i.map(effects["i"]) + data.j.map(effects["j"])
    assert_close(plain.predict(data), by_hand)
    new = pd.DataFrame({"x": 0.0, "i": [0, 0, 77], "j": [0, 20, 0]})
    with pytest.raises(ValueError, match="row 1 joins levels of i and j that no rows"):
        plain.predict(new[:2])
    with pytest.raises(ValueError, match="level 77, which the fit did not see"):
        plain.predict(new[2:])
    assert np.isnan(plain.set_params(unseen="nan").predict(new)).tolist() == [False, True, True]
    with pytest.raises(ValueError, match="no standard errors"):
        plain.predict(new, return_std=True)


def test_a_curve_that_misses_is_noticed_beside_effects_and_wide_designs_have_their_sandwich(absorb_random):
    data = panel(n=6000).assign(y=lambda rows: rows.y + np.sin(40 * rows.u))
    absorb_random()
    for terms in "| i + j", "+ s(i, bs='re')":
        with pytest.warns(UserWarning, match=r"s\(u\) may not follow"):
            GPLMRegressor(formula=f"y ~ x + s(u, k=6) {terms}").fit(data)
    model, dense = (
        GPLMRegressor(formula=f"y ~ x + s(u, k=40, sp=1) {terms}").fit(data)
        for terms in ("| i + j", "+ factor(i) + factor(j)")
    )
    assert_close(model.effect("u", kind="sandwich").stderr, dense.effect("u", kind="sandwich").stderr, 1e-7)


def test_a_short_panel_of_classes_is_biased_and_says_so():
    with pytest.warns(InferenceWarning, match="only .* trials each"):
        GPLMClassifier(formula="y ~ x | pair").fit(panel("logistic").assign(pair=np.arange(1500) // 3))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (GPLMRegressor(absorb="i", loss="quantile"), "no curvature"),
        (GPLMClassifier(absorb="i", loss="hinge"), "no curvature"),
        (GPLMClassifier(absorb="i"), "need two classes"),
        (GPLMRegressor(absorb=["i", "i"]), "twice"),
        (GPLMRegressor("i", absorb="i"), "both a Factor and a number"),
    ],
)
def test_what_cannot_be_absorbed_says_so(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(panel().drop(columns="y"), "k")


@pytest.mark.sanitize
@pytest.mark.parametrize("n", [0, 1, 40_000])
def test_the_native_loops_over_places(rng, n):
    first, second = (
        rng.integers(9000, size=n, dtype=np.int32),
        rng.integers(30_000, size=n, dtype=np.int32) // 3,
    )
    pairs, codes = places.find_pairs(first, 9000, second, 10_000)
    np.testing.assert_array_equal(codes[:, pairs], [first, second])
    assert codes.shape[1] == len(set(zip(first, second, strict=True)))
    assert np.all(np.diff(codes[0]) >= 0)
    edges = coo_array((np.ones(n // 4), (first[: n // 4], 9000 + second[: n // 4])), shape=(19_000, 19_000))
    labels = places.find_sets(first[: n // 4], 9000, second[: n // 4], 10_000)
    np.testing.assert_array_equal(np.unique(labels, return_inverse=True)[1], connected_components(edges)[1])
    for width, multipliers in (1, None), (3, rng.normal(size=(2, n))):
        table, out = rng.normal(size=(10_000, width)), np.zeros((n, width))
        places.add_looked_up(both := np.array([first, second]), multipliers, table, out, 2)
        assert_close(
            out, np.sum(table[both] * (1 if multipliers is None else multipliers[..., None]), axis=0)
        )
    places.add_by_place(first, out[:, 0].copy(), sums := np.zeros(9000))
    assert_close(sums, np.bincount(first, out[:, 0], 9000))
    assert places.note_owners(first, first // 7, np.full(9000, -1, np.int32))
    assert places.note_owners(first, second, np.full(9000, -1, np.int32)) == (n < 2)
    with pytest.raises(ValueError, match="do not fit"):
        places.add_by_place(np.array([-1], np.int32), np.ones(1), sums)


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_a_line_that_two_factors_explain_leaves_the_bends(solver, loss):
    data = panel(loss).assign(u=lambda rows: rows.i % 7 + rows.j)
    formulas = (f"y ~ x + s(u, k=7, sp=1) {terms}" for terms in ("| i + j", "+ factor(i) + factor(j)"))
    with pytest.warns(DesignWarning, match=r"straight line in \['s\(u\)'\]"):
        model, dense = (quietly(GPLMRegressor(formula=formula, loss=loss), data) for formula in formulas)
    assert_close(model.coef_table().loc["x"], dense.coef_table().loc["x"], 1e-7)
    assert_close(model.effect("u").value, dense.effect("u").value, 1e-6)


@pytest.mark.parametrize("change", ["one row", "effects", "slope"])
def test_residuals_keep_their_digits_beside_huge_effects(change):
    data = panel().assign(i=lambda rows: np.r_[99, rows.i[1:]])
    far = data.assign(
        y=data.y + {"one row": 1e8 * (data.i == 99), "effects": 1e7 * data.i, "slope": 1e7 * data.z}[change]
    )
    for terms in "| i", "| i + j":
        model, near = (GPLMRegressor(formula=f"y ~ x + z {terms}").fit(rows) for rows in (far, data))
        assert_close(model.coef_table().loc["x"], near.coef_table().loc["x"], 1e-6)
        assert_close(model.aic_, near.aic_, 1e-7)
    with pytest.warns(InferenceWarning, match="cannot tell the residuals from rounding"):
        assert np.isnan(GPLMRegressor(formula="y ~ x + z | i").partial_fit(far).stderr()).all()


@pytest.mark.parametrize("loss", ["poisson", "gamma", "huber", "squared"])
def test_effects_that_fit_every_row_are_found(loss):
    data = pd.DataFrame({"i": [0, 0, 1, 1, 2, 3], "y": [3, 3, 5, 5, 1, 2.0]})
    with warnings.catch_warnings(action="ignore", category=InferenceWarning):
        assert_close(GPLMRegressor(formula="y ~ 1 | i", loss=loss).fit(data).predict(data), data.y, 1e-7)


def test_any_two_factors_must_be_connected_and_lost_errors_reach_predictions():
    data = panel().assign(sector=lambda rows: rows.j // 4)
    with pytest.raises(ValueError, match="joins levels of j and sector"):
        GPLMRegressor(formula="y ~ x | i + j + sector").fit(data).predict(data[:1].assign(j=0, sector=1))
    with pytest.raises(ValueError, match="no clustered errors"):
        GPLMRegressor(formula="y ~ x | i").fit(data, groups="j").predict(data, return_std=True)
    model = GPLMRegressor(formula="y ~ x + I(j == 3)").fit(data, groups="j")
    np.testing.assert_array_equal(np.isnan(model.predict(data, return_std=True)[1]), data.j == 3)


def test_an_event_study_drops_its_reference_and_a_slope_finds_its_factor():
    data = panel().assign(treated=lambda rows: rows.i % 2)
    with pytest.warns(DesignWarning, match=r"\['k\[2\]:treated'\]"):
        GPLMRegressor(formula="y ~ i(k, ref=2):treated | i + k").fit(data)
    assert list(GPLMRegressor(formula="y ~ s(i, bs='re') + s(i, z, bs='re')").fit(data).term_edf_) == [
        "s(i)",
        "s(z, i)",
    ]
