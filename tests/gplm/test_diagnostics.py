"""Warnings, aliasing, degenerate data and the summary."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from instfast.gplm import DesignWarning, GPLMClassifier, GPLMRegressor, Kernel, SeparationWarning, Spline
from tests.gplm.test_losses import FAMILIES, estimator

pytestmark = pytest.mark.usefixtures("engine")

CLASSIFYING = ["logistic", "exponential", "hinge"]
LOSSES = ["squared", "huber", "poisson", "gamma", *CLASSIFYING]


@pytest.fixture
def X(rng):
    return pd.DataFrame(rng.uniform(-1, 1, (300, 3)), columns=["a", "b", "c"])


def draw(rng, loss, eta):
    return FAMILIES[{"huber": "squared", "hinge": "logistic"}.get(loss, loss)][0](rng, np.asarray(eta))


@pytest.mark.parametrize("units", [[1, 1, 1], [1e-8, 1e6, 1e8]])
def test_the_weak_gramian_warning_names_columns_and_ignores_units(rng, X, units):
    y = rng.normal(size=300)
    GPLMRegressor().fit((X + 1000) * units, y)
    weak = X.assign(c=X.a + 0.01 * X.c) * units
    with pytest.warns(DesignWarning, match=r"\['a', 'c'\] are too nearly dependent for 300 rows"):
        GPLMRegressor().fit(weak, y)
    GPLMRegressor(safeguard="clip").fit(weak, y)


@pytest.mark.parametrize("loss", CLASSIFYING)
@pytest.mark.parametrize("smooth", [(), "c"])
def test_perfect_separation_names_the_column(X, loss, smooth):
    with pytest.warns(SeparationWarning, match=r"by \['b'\]"):
        model = GPLMClassifier(smooth, loss=loss).fit(X, X.b > 0.2)
    assert model.score(X, X.b > 0.2) == 1
    assert GPLMClassifier(smooth, loss=loss, safeguard="ridge").fit(X, X.b > 0.2).score(X, X.b > 0.2) > 0.95


@pytest.mark.parametrize("loss", [*CLASSIFYING, "poisson"])
@pytest.mark.parametrize("smooth", [[], [Spline("c", bounds=(-1, 1))]])
def test_a_level_without_events_is_named(rng, X, loss, smooth):
    X["g"] = rng.choice(["p", "q", "r"], 300)
    y = np.where(X.g == "q", 0, np.maximum(draw(rng, loss, X.a), 0))
    with pytest.warns(SeparationWarning, match=r"by \['g\[q\]'\]"):
        model = estimator(loss, *smooth).fit(X, y)
    smooth = [Spline("c", bounds=(-1, 1), penalty=penalty) for penalty in model.penalties_.values()]
    rest = estimator(loss, *smooth).fit(X[X.g != "q"], y[X.g != "q"])
    np.testing.assert_allclose(model.coef_[:2], rest.coef_[:2], atol=1e-5)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("weight", [1e-9, 1, 1e9])
def test_ordinary_data_draw_no_warning(rng, X, loss, weight):
    X["g"] = rng.choice(["p", "q", "r"], 300)
    for _ in range(4):
        y = draw(rng, loss, X.a + np.sin(3 * X.c))
        model = estimator(loss, Spline("c", penalty=None if weight == 1 else weight))
        assert 0.3 < model.fit(X, y, np.full(300, weight)).coef_[0] < 2


@pytest.mark.parametrize("loss", LOSSES)
def test_aliased_columns_are_reported_and_change_nothing(rng, X, loss):
    y = draw(rng, loss, X.a)
    with pytest.warns(DesignWarning, match=r"\['total', 'constant'\] depend"):
        model = estimator(loss).fit(X.assign(total=X.a + X.b, constant=0.1), y)
    assert model.aliased_ == ["total", "constant"]
    np.testing.assert_allclose(model.coef_, [*estimator(loss).fit(X, y).coef_, 0, 0], atol=1e-6)
    if loss != "hinge":
        assert np.isnan(model.stderr("sandwich")).tolist() == [False] * 3 + [True] * 2
    assert ["total", "aliased"] in [line.split() for line in model.summary().splitlines()]


def test_a_column_in_both_parts_keeps_its_trend(rng, X):
    y = rng.normal(2 * X.a + X.a**2, 0.1)
    both, alone = (GPLMRegressor("a", linear=linear).fit(X, y) for linear in (["a"], []))
    assert both.aliased_ == ["the line in s(a)"]
    assert both.coef_[0] == pytest.approx(np.polyfit(X.a, y, 1)[0])
    np.testing.assert_allclose(both.predict(X), alone.predict(X), atol=1e-5)


def test_without_an_intercept(rng, X):
    X, y = X + 3, rng.normal(size=300)
    model = GPLMRegressor(fit_intercept=False).fit(X, y)
    theta, residual = np.linalg.lstsq(X, y, rcond=None)[:2]
    np.testing.assert_allclose(model.coef_, theta)
    np.testing.assert_allclose(model.covariance(), residual / 297 * np.linalg.inv(X.T @ X))
    assert model.intercept_ == 0
    assert "intercept" not in model.summary()


def test_more_columns_than_rows(rng):
    X, y = rng.normal(size=(5, 9)), rng.normal(size=5)
    with pytest.warns(DesignWarning) as caught:
        model = GPLMRegressor().fit(X, y)
    assert "transposed" in str(caught[0].message)
    np.testing.assert_allclose(model.predict(X), y)
    assert len(model.aliased_) == 5
    assert np.isnan(model.stderr()).all()


@pytest.mark.parametrize(
    ("loss", "value"),
    [("squared", 0), ("squared", 3.3), ("huber", 0), ("huber", 3.3), ("poisson", 3), ("gamma", 3.3)],
)
def test_a_constant_response(X, loss, value):
    model = GPLMRegressor("c", loss=loss).fit(X, np.full(300, value))
    np.testing.assert_allclose(model.predict(X), value, atol=1e-7)
    assert np.isfinite(model.stderr()).all()


@pytest.mark.parametrize("loss", ["squared", "huber", "gamma"])
@pytest.mark.parametrize("criterion", ["reml", "gcv"])
@pytest.mark.parametrize("term", [Spline("c"), Kernel("c", centers=30)], ids=["spline", "kernel"])
def test_a_noiseless_smooth_response(X, loss, criterion, term, engine):
    y = X.a + np.sin(3 * X.c)
    y = np.exp(y) if loss == "gamma" else y
    fitted = GPLMRegressor(term, loss=loss, criterion=criterion).fit(X, y).predict(X)
    # A Gramian resolves only the leading functions of an RBF kernel.
    tolerance = 3e-3 if engine == "gramian" and isinstance(term, Kernel) else 1e-3
    np.testing.assert_allclose(fitted, y, atol=tolerance)


@pytest.mark.parametrize("loss", ["squared", "huber", "poisson", "gamma", "logistic"])
def test_a_smooth_that_is_truly_linear_mostly_shrinks_to_its_line(rng, X, loss):
    fits = [estimator(loss, "c").fit(X, draw(rng, loss, X.a + X.c)) for _ in range(15)]
    assert 1 <= np.median([model.term_edf_["s(c)"] for model in fits]) < 1.5


@pytest.mark.parametrize("loss", LOSSES)
def test_the_summary_shows_the_fit(rng, X, loss):
    model = estimator(loss, "c").fit(X, draw(rng, loss, X.a + np.sin(3 * X.c)))
    text = model.summary()
    rows = {line.split()[0]: line.split()[1:] for line in text.splitlines() if line}
    assert f"{loss} loss, 300 rows" in text
    assert "nan" not in text
    assert "np." not in text
    assert "s(c)" in rows
    expected = [model.coef_[1]]
    if loss != "hinge":
        kind = "sandwich" if loss == "exponential" else "bayesian"
        error = model.stderr(kind)[1]
        ratio = model.coef_[1] / error
        expected += [error, ratio, 2 * stats.norm.sf(abs(ratio)), *model.interval(kind=kind)[1]]
    np.testing.assert_allclose(np.array(rows["b"], dtype=float), expected, rtol=0.01, atol=0.006)


@pytest.mark.parametrize("n_rows", [700, 63_000])  # by Householder's method, and by way of a Gramian
@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_a_smooth_that_a_factor_spans_changes_nothing(rng, n_rows, loss):
    X = pd.DataFrame({"x": rng.random(n_rows), "t": np.arange(n_rows) % 7.0})
    X["year"], X["y"] = X.t.astype("category"), draw(rng, loss, X.x + X.t / 10)
    plain = GPLMRegressor(formula="y ~ year + s(x)", loss=loss).fit(X)
    with pytest.warns(DesignWarning, match=r"can fit all that \[.s\(t\).\] could"):
        model = GPLMRegressor(formula="y ~ year + s(x) + s(t, k=5)", loss=loss).fit(X)
    np.testing.assert_allclose([model.coef_, model.stderr()], [plain.coef_, plain.stderr()], rtol=1e-3)
    assert np.isnan(model.term_table().p_value["s(t)"])


@pytest.mark.filterwarnings("ignore::instfast.gplm.BasisWarning")
@pytest.mark.parametrize(("n_rows", "far"), [(2000, 1e12), (100_000, 1e9)])
def test_one_far_value_does_not_make_a_smooth_look_spanned(rng, n_rows, far):
    x = rng.random(n_rows)
    y, x[0] = rng.normal(np.sin(6 * x), 0.3), far
    model = GPLMRegressor(Spline(0, knots="quantile")).fit(x[:, None], y)
    assert np.std(model.predict(x[1:, None]) - np.sin(6 * x[1:])) < 0.15
