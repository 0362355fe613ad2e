"""A smooth that cannot follow its column draws a warning whose remedy works."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest

from instfast.gplm import (
    BasisWarning,
    Factor,
    GPLMClassifier,
    GPLMRegressor,
    InferenceWarning,
    Kernel,
    Spline,
)
from tests.gplm.test_diagnostics import LOSSES, draw
from tests.gplm.test_losses import estimator


def confounded(rng, t, curve, loss="squared"):
    """θ is 0.5."""
    X = pd.DataFrame({"t": t, "x": curve + 0.7 * rng.normal(size=len(t))})
    return X, draw(rng, loss, 0.5 * X.x + 0.7 * curve)


def seasons(rng, n_years=14, loss="squared", n=5000):
    years = np.linspace(0, n_years, n)
    return confounded(rng, years, np.cos(2 * np.pi * years), loss)


def assert_unbiased(model):
    assert abs(model.coef_[0] - 0.5) < 4 * model.stderr("sandwich")[0]


@pytest.mark.filterwarnings("ignore::instfast.gplm.InferenceWarning")  # a missed curve is overdispersion
@pytest.mark.parametrize("loss", LOSSES)
def test_too_few_functions_under_every_loss(engine, rng, loss):
    X, y = seasons(rng, loss=loss)
    with pytest.warns(BasisWarning, match=r"s\(t\) may not follow column 't'.* of x .*n_basis=80"):
        model = estimator(loss, "t").fit(X, y)
    assert "Warning: s(t) may not follow" in model.summary()
    penalty = None
    if loss in ("logistic", "hinge"):  # x stands in for the seasons so well that REML is least without them
        with pytest.warns(BasisWarning, match="Its basis would do") as caught:
            estimator(loss, Spline("t", n_basis=80)).fit(X, y)
        penalty = float(str(caught[0].message).split("=")[-1][:-1])
    model = estimator(loss, Spline("t", n_basis=80, penalty=penalty)).fit(X, y)
    assert "Warning" not in model.summary()
    if loss != "hinge":
        assert_unbiased(model)


@pytest.mark.parametrize("n_years", [14, 50])
def test_the_warning_tells_how_far_theta_is_off(engine, rng, n_years):
    """At 50 years the spline sees nothing, and its edf gives no hint. The bins catch only a part."""
    X, y = seasons(rng, n_years)
    with pytest.warns(BasisWarning) as caught:
        model = GPLMRegressor("t").fit(X, y)
    said = float(re.search(r"about ([\d.]+) standard errors", str(caught[0].message))[1])
    assert (0.8 if n_years == 14 else 0.5) < said / ((model.coef_[0] - 0.5) / model.stderr()[0]) < 1.2


def crowded(rng, kind):
    t = rng.uniform(18, 65, 3000) if kind == "far" else rng.lognormal(10, 1.2, 3000)
    X, y = confounded(rng, t, np.sin(t / 6) if kind == "far" else np.log(t))
    X.loc[0, "t"] = 999 if kind == "far" else 1e7
    return X, y


@pytest.mark.parametrize("kind", ["far", "skewed"])
def test_knots_without_rows(engine, rng, kind):
    X, y = crowded(rng, kind)
    with pytest.warns(BasisWarning, match="column 't'.*knots=\"quantile\""):
        GPLMRegressor("t").fit(X, y)
    assert_unbiased(GPLMRegressor(Spline("t", knots="quantile")).fit(X, y))


@pytest.mark.parametrize("far", [1e5, 1e7, 1e9])
def test_a_value_so_far_that_the_sums_lose_the_curve(engine, rng, far):
    """θ then lies between the truth and what no control at all would give."""
    X, y = crowded(rng, "far")
    X.loc[0, "t"] = far
    with pytest.warns(BasisWarning, match='knots="quantile"'):
        model = GPLMRegressor("t").fit(X, y)
    assert 0.5 < model.coef_[0] < GPLMRegressor(linear="x").fit(X, y).coef_[0] + 0.01


def test_only_the_smooth_at_fault_is_named_even_without_coefficients(engine, rng):
    X = pd.DataFrame({"fine": rng.random(4000), "rough": rng.random(4000)})
    with pytest.warns(BasisWarning, match="'rough'.* residual variance") as caught:
        GPLMRegressor(["fine", "rough"]).fit(X, rng.normal(np.sin(5 * X.fine) + np.sin(100 * X.rough)))
    assert len(caught) == 1


def test_bounds_that_leave_rows_out(engine, rng):
    X, y = seasons(rng, 2)
    for term in Spline("t", bounds=(0, 0.8)), Spline("t", knots=[5, 6, 7]):
        with pytest.warns(BasisWarning, match="beyond its bounds or knots"):
            GPLMRegressor(term).fit(X, y)


def test_a_missing_intercept(engine, rng):
    X, y = seasons(rng, 2)
    with pytest.warns(BasisWarning, match="fit_intercept=True"):
        GPLMRegressor("t", fit_intercept=False).fit(X, y + 3)


def test_rows_added_to_a_fit_do_not_erase_its_warning(rng):
    X, y = seasons(rng)
    with pytest.warns(BasisWarning):
        model = GPLMRegressor(Spline("t", bounds=(0, 14))).fit(X, y)
    for _ in range(2):
        model = pickle.loads(pickle.dumps(model.partial_fit(X[:1], y[:1]).partial_fit(X[:1], y[:1])))
        with pytest.warns(BasisWarning):
            assert model.summary().count("may not follow") == 1


def test_a_kernel_that_is_too_smooth(engine, rng):
    X, y = seasons(rng)
    with pytest.warns(BasisWarning, match=r"k\(t\).*length_scale"):
        GPLMRegressor(Kernel("t", centers=80)).fit(X, y)
    assert_unbiased(GPLMRegressor(Kernel("t", length_scale=0.3, centers=80)).fit(X, y))


def test_weights_that_flatten_the_curve(engine, rng):
    X, y = seasons(rng, 2, "logistic")
    with pytest.warns(InferenceWarning, match="multiply sample_weight") as caught:
        GPLMClassifier("t").fit(X, y, np.full(5000, 1 / 5000))
    factor = float(str(caught[0].message).split()[-1][:-1])
    assert_unbiased(GPLMClassifier("t").fit(X, y, np.full(5000, factor / 5000)))


def test_a_penalty_of_the_users_own_is_no_fault_of_the_basis(engine, rng):
    X, y = seasons(rng, 2)
    assert GPLMRegressor(Spline("t", penalty=1e9)).fit(X, y).term_edf_["s(t)"] < 1.1
    with pytest.warns(BasisWarning):
        GPLMRegressor(Spline("t", penalty=1e9)).fit(*seasons(rng))


def test_cluster_effects_are_no_fault_of_the_basis(engine, rng):
    groups = rng.integers(100, size=5000)
    t, effect = rng.random((2, 100))[:, groups]
    X, y = np.c_[t, rng.normal(size=5000)], np.sin(5 * t) + 3 * effect + rng.normal(size=5000)
    assert "Warning" not in GPLMRegressor(0).fit(X, y, groups=groups).summary()
    with pytest.warns(BasisWarning):
        GPLMRegressor(0).fit(X, y)


def test_a_flaw_that_is_significant_but_tiny_passes(rng):
    t = rng.random(400_000)
    X, y = confounded(rng, t, np.sin(5 * t))
    assert_unbiased(GPLMRegressor("t").fit(X, y + 0.05 * np.sin(200 * t)))


@pytest.mark.parametrize("kind", ["far", "very far", "skewed", "seasons", "kernel"])
def test_a_stream_is_checked_too(engine, rng, kind):
    """Its levels appear late, a column has a huge mean, and it is saved half way."""
    X, y = seasons(rng) if kind in ("seasons", "kernel") else crowded(rng, kind.split()[-1])
    X = X.assign(x=X.x + 1e9, g=np.arange(len(X)) // 1000 % 3, h=rng.choice(["a", "b"], len(X)))
    ends = X.t.min(), 1e7 if kind == "very far" else X.t.max()

    def streamed(term):
        model = GPLMRegressor(term, linear=["x", Factor("g"), "h"]).partial_fit(X[:900], y[:900])
        return pickle.loads(pickle.dumps(model)).partial_fit(X[900:], y[900:])

    term = Kernel("t", centers=np.linspace(*ends, 17)) if kind == "kernel" else Spline("t", bounds=ends)
    with pytest.warns(BasisWarning, match="column 't'"):
        streamed(term).predict(X)
    model = streamed(Spline("t", knots=np.quantile(X.t, np.linspace(0, 1, 80))))
    assert abs(model.coef_[0] - 0.5) < 4 * model.stderr()[0]
