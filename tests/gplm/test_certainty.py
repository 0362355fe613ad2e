"""Where the data cannot give an error it is NaN, or comes with a warning. Other warnings are errors here."""

import itertools
import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from instfast.gplm import GPLMRegressor, InferenceWarning, Kernel, SeparationWarning, Spline
from tests.gplm.test_diagnostics import CLASSIFYING, draw
from tests.gplm.test_losses import estimator
from tests.support import assert_close

pytestmark = pytest.mark.usefixtures("engine")


def blank(model, kind, match):
    """The names of the coefficients whose error is NaN."""
    with pytest.warns(InferenceWarning, match=match):
        return np.array(model.coef_names_)[np.isnan(model.stderr(kind))].tolist()


@pytest.mark.parametrize("loss", ["squared", "huber", "poisson", "gamma", "logistic", "exponential"])
@pytest.mark.parametrize("n_groups", [2, 6])
def test_clusters_that_are_also_a_factor(rng, loss, n_groups):
    X = pd.DataFrame({"x": rng.normal(size=900), "g": rng.choice(list("abcdef")[:n_groups], 900)})
    model = estimator(loss).fit(X, draw(rng, loss, 0.3 * X.x), groups=X.g)
    lost = blank(model, "clustered", "NaN.*also a factor")
    assert set(model.coef_names_[1:]) <= set(lost)
    assert n_groups == 2 or "x" not in lost
    assert np.isfinite(model.stderr("sandwich")).all()
    with pytest.warns(InferenceWarning):
        assert "also a factor" in " ".join(model.summary().split())


@pytest.mark.parametrize("n_treated", [1, 3, 15])
def test_few_treated_clusters(rng, n_treated):
    groups = np.arange(3000) // 100
    X = pd.DataFrame({"x": rng.normal(size=3000), "treated": groups < n_treated})
    model = GPLMRegressor().fit(X, rng.normal(3 * rng.normal(size=30)[groups]), groups=groups)
    if n_treated == 15:
        assert np.isfinite(model.stderr("clustered")).all()
    else:
        assert blank(model, "clustered", r"\['treated'\]") == ["treated"] * (n_treated == 1)


@pytest.mark.parametrize("loss", ["squared", "huber", "poisson", "gamma"])
@pytest.mark.parametrize("kind", ["level", "dummy", "far"])
def test_a_coefficient_that_rests_on_one_row(rng, loss, kind):
    last = np.arange(300) == 299
    rare = {"level": np.where(last, "c", "a"), "dummy": 1.0 * last, "far": rng.normal(size=300) + 1e3 * last}
    X = pd.DataFrame({"x": rng.normal(size=300), "rare": rare[kind]})
    model = estimator(loss).fit(X, np.where(last, 2, draw(rng, loss, 0.3 * X.x)))
    assert blank(model, "sandwich", "one or two rows") == model.coef_names_[1:]
    assert np.isfinite(model.stderr()).all()


def test_a_quiet_level_of_many_rows_keeps_its_small_error(rng):
    g = np.repeat(["a", "b", "c"], 100)
    model = GPLMRegressor().fit(pd.DataFrame({"g": g}), rng.normal(size=300) * np.where(g == "c", 1, 0.01))
    assert model.stderr("sandwich")[0] == pytest.approx(0.01 * np.sqrt(2 / 100), rel=0.2)


@pytest.mark.parametrize(
    ("loss", "far"),
    [*itertools.product(CLASSIFYING, [1e3, 9_999_999]), ("logistic", 1e9), ("exponential", 1e9)],
)
def test_one_far_row_on_the_right_side_changes_nothing(rng, loss, far):
    x = rng.normal(size=(2000, 1))
    y = rng.random(2000) < expit(x[:, 0])
    model, rest = estimator(loss).fit(np.r_[[[far]], x], np.r_[True, y]), estimator(loss).fit(x, y)
    assert_close(model.coef_, rest.coef_, 1e-3)
    if loss != "hinge":
        assert_close(model.stderr("sandwich"), rest.stderr("sandwich"), 0.01)


def test_a_support_vector_machine_may_part_the_classes(rng):
    X = rng.normal(size=(300, 3))
    y = X[:, 1] ** 2 + X[:, 2] ** 2 > 1.2
    assert estimator("hinge", Kernel([1, 2], centers=30)).fit(X, y).score(X, y) > 0.99


def test_tiny_positive_responses_are_not_separated(rng):
    rare = np.arange(2000) < 50
    y = rng.gamma(5, 0.2, 2000) * np.where(rare, 1e-5, 1)
    model = GPLMRegressor(loss="poisson").fit(rare[:, None], y)
    assert model.coef_[0] == pytest.approx(np.log(y[rare].mean() / y[~rare].mean()), abs=1e-3)
    assert model.stderr("sandwich")[0] == pytest.approx(np.sqrt(0.2 / 50), rel=0.3)


@pytest.mark.parametrize("loss", ["logistic", "exponential"])
@pytest.mark.parametrize("penalty", [None, 0])
def test_separation_by_a_smooth(rng, loss, penalty):
    X = rng.normal(size=(1000, 2))
    with pytest.warns(SeparationWarning, match=r"by \['s\(x1\)'\].*larger penalty"):
        estimator(loss, Spline(1, penalty=penalty)).fit(X, np.abs(X[:, 1]) < 1)
    mended = estimator(loss, Spline(1, penalty=1), safeguard="ridge").fit(X, np.abs(X[:, 1]) < 1)
    assert mended.score(X, np.abs(X[:, 1]) < 1) > 0.95


def test_counts_that_are_all_zero(rng):
    with pytest.warns(SeparationWarning, match="never varies"):
        GPLMRegressor(1, loss="poisson").fit(rng.normal(size=(500, 2)), np.zeros(500))


@pytest.mark.parametrize("loss", ["logistic", "exponential", "poisson"])
@pytest.mark.parametrize("weight", [1e-12, 1, 1e9])
@pytest.mark.parametrize("level", ["a", "c"])
def test_a_separated_level_has_no_error_and_the_others_keep_theirs(rng, loss, weight, level):
    X = pd.DataFrame({"x": rng.normal(size=900), "g": rng.choice(list("abc"), 900)})
    y, kept = np.maximum(draw(rng, loss, X.x / 2), 0) * (X.g != level), X.g != level
    with pytest.warns(SeparationWarning):
        errors = estimator(loss).fit(X, y, np.full(900, weight)).stderr("sandwich")
    assert np.isnan(errors).tolist() == [False, level == "a", True]
    assert errors[0] == pytest.approx(estimator(loss).fit(X[kept], y[kept]).stderr("sandwich")[0], rel=0.01)


def test_a_level_with_a_tiny_rate_is_not_separated(rng):
    g = np.repeat(["a", "b"], 500)
    y = np.r_[rng.poisson(1e9, 500), 1, np.zeros(499)]
    model = GPLMRegressor(loss="poisson").fit(pd.DataFrame({"g": g}), y)
    assert (model.coef_[0], model.stderr()[0]) == pytest.approx((-np.log(500e9), 1), rel=1e-4)


@pytest.mark.parametrize("as_rate", [False, True])
def test_overdispersed_counts_and_the_remedy(rng, as_rate):
    X, exposure = rng.uniform(-1, 1, (3000, 2)), rng.uniform(5, 50, 3000)
    mean = exposure * np.exp(X[:, 0] / 2 + np.sin(2 * X[:, 1]) - 2)
    counts = rng.poisson(rng.gamma(mean / 4, 4))  # of variance 5 × mean
    X = np.c_[X, np.log(exposure) * (not as_rate)]
    y, weight = (counts / exposure, exposure) if as_rate else (counts, np.ones(3000))
    model = GPLMRegressor(1, loss="poisson", offset=2)
    with pytest.warns(InferenceWarning, match="overdispersed.*smooths follow noise") as caught:
        model.fit(X, y, weight)
    ratio = float(re.search(r"variance is ([\d.]+)", str(caught[0].message))[1])
    assert ratio == pytest.approx(5, rel=0.1)
    model.fit(X, y, weight / ratio)
    assert model.stderr()[0] == pytest.approx(model.stderr("sandwich")[0], rel=0.1)


def test_rare_events_and_counted_rows_are_not_overdispersed(rng):
    x = rng.normal(size=(5000, 1))
    y = rng.poisson(np.exp(2 * x[:, 0] - 4))
    y[np.argmin(x)] = 1  # which alone puts Pearson's statistic far above n
    plain = GPLMRegressor(loss="poisson").fit(x.round(1), y)
    rows, copies = np.unique(np.c_[x.round(1), y], axis=0, return_counts=True)
    assert_close(
        GPLMRegressor(loss="poisson").fit(rows[:, :1], rows[:, 1], copies).stderr(), plain.stderr(), 1e-6
    )


@pytest.mark.parametrize("smooth", [(), 1])
@pytest.mark.parametrize("tied", [0, 7.3])
def test_hubers_scale_collapses_on_ties(rng, smooth, tied):
    X = rng.normal(size=(2000, 2))
    y = tied + (5 + X[:, 0] + rng.normal(size=2000)) * (rng.random(2000) > 0.8)
    with pytest.warns(InferenceWarning, match="responses are tied"):
        model = GPLMRegressor(smooth, loss="huber").fit(X, y)
    assert blank(model, "bayesian", "scale is zero") == model.coef_names_


def test_an_exact_huber_fit_beside_outliers_has_no_errors(rng):
    X = rng.normal(size=(200, 2))
    model = GPLMRegressor(loss="huber").fit(X, X @ [2, -1] + 100 * (np.arange(200) < 10))
    assert blank(model, "sandwich", "scale is zero") == model.coef_names_
