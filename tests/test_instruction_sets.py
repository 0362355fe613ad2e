"""Each family of kernels beside its plain C build, on inputs short enough for an emulator."""

import numpy as np
import pytest

from instfast import GPLMRegressor, bounds, online, rolling, stream
from instfast._core import isa_code, use_isa
from instfast._moments._plans import weighted_plan
from instfast._native.products import has_single_kernels
from instfast.gplm import Spline
from instfast.gplm.terms._design import Design
from tests.support import LAYOUTS, assert_close, skewed_rows


def single_products(X):
    d = X.shape[1]
    units = [np.ones(d + 3)] if X.itemsize == 4 and has_single_kernels(isa_code()) else []
    return weighted_plan(d, 2, True).run((X,), np.ones(d), np.ones((2, d + 1)), isa_code(), 1, *units)


def regrets(learner, X):
    return learner.run(X, record="regret_path").regret_path


def on_the_ball(learner):
    return lambda X: regrets(learner(online.Ball(X.shape[1])), X / 1000)


def hedged(W):
    return online.ABProd(online.FTRL(W), online.FTL(W), loss_range=2)


def on_each_set(learner):
    def call(X):
        d = X.shape[1]
        sets = [online.L1Ball(d), online.Simplex(d), online.LpBall(d, 1.5), online.Ellipsoid(np.eye(d) + 0.3)]
        sets += [
            online.Box(-np.ones(d), np.arange(d)),
            online.Polytope(np.sin(np.arange(7 * d)).reshape(7, d)),
        ]
        return [regrets(learner(W), X[:300] / 1000) for W in sets]

    return call


def absorbed(X):
    rows = np.c_[X[:, :2], np.arange(len(X)) % 37, np.arange(len(X)) % 11]
    return GPLMRegressor(absorb=[2, 3]).fit(rows, X[:, 2]).coef_


def tabulated(X):
    """Enough rows, with few enough values, for the pass by way of tables."""
    rows = np.tile(np.round(8 * np.sin(9 * X[:, :2])), (24, 1))
    y = rows.sum(axis=1) + np.random.default_rng(0).normal(size=len(rows))
    return GPLMRegressor(Spline(0, n_basis=6, penalty=1.0)).fit(rows, y).coef_


CALLS = {
    "gramian": lambda X: stream.Gramian().update(X, sample_weight=X[:, 0] ** 2).matrix,
    "tensor": lambda X: stream.Cumulants().update(X).tensor(),
    "contract": lambda X: stream.contract(X, np.ones(X.shape[1])),
    "single": single_products,
    "monitor": lambda X: stream.monitor(X, every=7).min_eigenvalue,
    "ball": lambda X: regrets(online.FTL(online.Ball(X.shape[1])), X),
    "regularised": on_the_ball(online.FTRL),
    "shrunken": on_the_ball(online.FTSL),
    "prod": on_the_ball(hedged),
    "sets": on_each_set(online.FTL),
    "projections": on_each_set(online.FTRL),
    "hedge": lambda X: regrets(online.Hedge(X.shape[1], eta=0.1), X),
    "adahedge": lambda X: regrets(online.AdaHedge(X.shape[1]), X),
    "flipflop": lambda X: regrets(online.FlipFlop(X.shape[1]), X),
    "boa": lambda X: online.ForecastCombiner("boa").run(X[:, 1:], X[:, 0]).predictions,
    "combiner": lambda X: online.ForecastCombiner().run(X[:, 1:], X[:, 0]).predictions,
    "fixed share": lambda X: online.ForecastCombiner("fixed_share").run(X[:60, 1:], X[:60, 0]).predictions,
    "tracker": lambda X: online.QuantileTracker([0.1, 0.5, 0.9]).run(X[:, 1], X[:, 0]).quantiles[5:],
    "rolling": lambda X: rolling.regression(X[:, 1:], X[:, 0], window=100).coef[99:],
    "betting": lambda X: bounds.betting_interval(X, 0.05, bounds=(-50, 50)).lower,
    "sequence": lambda X: bounds.confidence_sequence(X, 0.05, bounds=(-50, 50)).lower,
    "absorbed": absorbed,
    "tabulated": tabulated,
}


@pytest.mark.qemu
@pytest.mark.sanitize
@pytest.mark.parametrize("name", CALLS)
def test_kernels_agree_with_plain_c(vector_isa, rng, name):
    for d, (dtype, order) in zip((3, 4, 9, 6), LAYOUTS, strict=True):
        X = skewed_rows(rng, 1101, d).astype(dtype, order=order)
        with use_isa("generic"):
            expected = CALLS[name](X)
        assert_close(CALLS[name](X), expected, 2e-6 if name == "single" else 1e-9)


@pytest.mark.qemu
@pytest.mark.sanitize
@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_a_partially_linear_fit_agrees_with_plain_c(vector_isa, engine, rng, monkeypatch, loss):
    gramians = set()

    def sums(*arguments, original=Design.sums, **options):
        if options.get("with_gramian", True):
            gramians.add(isa_code())
        return original(*arguments, **options)

    def predictions():
        return GPLMRegressor(smooth=[0], loss=loss).fit(X, y).predict(X)

    monkeypatch.setattr(Design, "sums", sums)
    X = rng.uniform(size=(301, 3))
    y = rng.poisson(np.exp(1 + np.sin(3 * X[:, 0]) + X[:, 1]))
    with use_isa("generic"):
        expected = predictions()
    assert_close(predictions(), expected, 1e-6)
    if engine == "gramian":  # the other factors the rows themselves
        assert len(gramians) == 2
