"""Every class with state, and every other call that reads rows."""

import warnings

import numpy as np

from instfast.gplm import Factor, GPLMClassifier, GPLMRegressor, Kernel, Spline
from instfast.ica import ICA, IdentifiabilityWarning
from instfast.ica._settings import METHODS
from instfast.lasso import ConstrainedLasso, Lasso, LassoCV, lasso_path
from instfast.stream import Cumulants, Gramian, accumulate, contract, monitor
from tests.stateful.suite import StatefulSuite
from tests.support import assert_close

N_ROWS = 1500
DIRECTIONS = np.array([[1.0, 0, 2, -1], [0, 1, 1, 0.5]])
SPLINE = Spline(0, n_basis=6)
CLASSIFYING = ("logistic", "exponential", "hinge")
LOSSES = ("squared", "poisson", "gamma", "huber", *CLASSIFYING)


def stateful_suites():
    from tests.stateful.save import suites

    found = {suite.name: suite for suite in suites() if isinstance(suite, StatefulSuite)}
    return dict(sorted(found.items()))


def sources(n_rows=N_ROWS):
    """Mixed independent sources, a response and weights, some of them zero."""
    rng = np.random.default_rng(0)
    S = np.column_stack([rng.laplace(size=(n_rows, 2)), rng.uniform(-2, 2, (n_rows, 2))])
    X = S @ (np.eye(4) + np.tri(4) / 3) + 1
    return X, X @ [1, 0, -2, 0.1] + rng.normal(size=n_rows), rng.integers(0, 4, n_rows) / 2


def table(loss="squared", n_rows=N_ROWS):
    """Two smooth columns, a linear one, a factor whose lowest level comes late, and an offset."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (n_rows, 5))
    X[:, 3] = rng.integers(1, 4, n_rows)
    X[-n_rows // 10 :, 3] = 0
    eta = np.sin(3 * X[:, 0]) + X[:, 1] ** 2 + X[:, 2] + X[:, 3] / 4 + X[:, 4] - 0.5
    if loss in CLASSIFYING:
        y = np.where(eta + rng.logistic(size=n_rows) > 0, "yes", "no")
        y[: n_rows // 5 + 1] = "yes"  # the first blocks hold one class, which is not the first in order
    elif loss == "poisson":
        y = rng.poisson(np.exp(eta))
    else:
        y = rng.gamma(3, np.exp(eta) / 3) if loss == "gamma" else eta + rng.standard_t(4, n_rows)
    return X, y, rng.integers(0, 4, n_rows) / 2


def gplm(loss="squared", smooth=None, **options):
    smooth = smooth or (Spline(0, n_basis=6, penalty=1.0) if loss == "hinge" else SPLINE)
    kind = GPLMClassifier if loss in CLASSIFYING else GPLMRegressor
    return kind(smooth, linear=[2, Factor(3)], offset=4, loss=loss, **options)


def read_gplm(model):
    result = {name: getattr(model, name) for name in ("coef_", "intercept_", "deviance_", "n_samples_")}
    X = table(n_rows=50)[0]
    result["fitted"] = model.decision_function(X) if model.loss in CLASSIFYING else model.predict(X)
    return result if model.loss == "hinge" else {**result, "sandwich": model.covariance("sandwich")}


def _gplm_case(loss, smooth=None):
    def call(form, n_rows=N_ROWS, **options):
        return read_gplm(gplm(loss, smooth, **options).fit(*map(form, table(loss, n_rows))))

    return call


def _ica_case(method):
    def call(form, n_rows=N_ROWS, **options):
        with warnings.catch_warnings():  # the rows are few for the recursive methods
            warnings.simplefilter("ignore", IdentifiabilityWarning)
            ica = ICA(method=method, random_state=0, n_trials=3, **options).fit(form(sources(n_rows)[0]))
        return {"mixing": ica.mixing_, "mean": ica.mean_, "kurtosis": ica.kurtosis_}

    return call


def _lasso_case(kind, *arguments, **fixed):
    def call(form, n_rows=N_ROWS, **options):
        model = kind(*arguments, tol=1e-12, **fixed, **options).fit(*map(form, sources(n_rows)))
        return {"coef": model.coef_, "intercept": model.intercept_, "errors": getattr(model, "mse_path_", 0)}

    return call


def _lasso_path(form, n_rows=N_ROWS, **options):
    X, y, weight = map(form, sources(n_rows))
    return {"coefs": lasso_path(X, y, sample_weight=weight, alphas=5, tol=1e-12, **options).coefs}


def _gramian(form, n_rows=N_ROWS, **options):
    return {"solution": Gramian().update(*map(form, sources(n_rows)), **options).solve()}


def _accumulate(form, n_rows=N_ROWS, **options):
    return {"tensor": accumulate(Cumulants(), form(sources(n_rows)[0]), **options).tensor()}


def _contract(form, n_rows=N_ROWS, **options):
    return {"contractions": contract(form(sources(n_rows)[0]), DIRECTIONS, **options)}


# call(form, n_rows, **options) passes each array through `form`, and returns a dict of results.
REDUCTIONS = {
    "gramian": _gramian,
    "accumulate": _accumulate,
    "contract": _contract,
    **{f"ica {method}": _ica_case(method) for method in METHODS if method != "auto"},
    **{f"gplm {loss}": _gplm_case(loss) for loss in LOSSES},
    "gplm kernel": _gplm_case("squared", [SPLINE, Kernel([1], centers=6)]),
    "lasso": _lasso_case(Lasso, 0.05),
    "constrained lasso": _lasso_case(ConstrainedLasso, 0.01),
    "lasso cv": _lasso_case(LassoCV, 3, alphas=5),
    "lasso path": _lasso_path,
}


def assert_same(actual, expected, tolerance):
    assert actual.keys() == expected.keys()
    for key, value in expected.items():
        assert_close(actual[key], value, tolerance)


def read_monitor(X, **options):
    result = monitor(X, every=50, **options)
    return {"n": result.n_samples, "smallest": result.min_eigenvalue, "rank": result.rank}
