"""Fits of every loss and term that earlier releases saved, beside what they then reported.

`python -m tests.gplm.test_saved_fits` adds the file of the present format. Old ones are never rewritten.
"""

import pickle
import warnings

import numpy as np
import pytest

from instfast.gplm import GPLMClassifier, GPLMRegressor, Kernel, Spline
from tests.gplm.test_losses import estimator
from tests.gplm.test_state import TERMS, fixed_table
from tests.stateful.suite import SAVED
from tests.support import assert_close

VERSIONS = range(1, GPLMRegressor._format_version + 1)


# Between them, every term, family, link and kind of absorbed effect of format 4.
FORMULAS = [
    ("y ~ s(a, k=5, by=g) + g * b + log(c^2 + 1) + s(d, k=5, bs='cp')", {"select": True}),
    ("y ~ te(a, b, k=4) + ti(c, d, k=4) + s(c, k=5, by=b) + g", {"loss": "quantile", "quantile": 0.7}),
    ("count ~ s(a, k=5) + b + s(g, bs='re') + s(c, g, bs='re')", {"loss": "negative_binomial"}),
    ("count ~ s(a, k=5) + b + offset(c / 100)", {"loss": "quasipoisson"}),
    ("count ~ s(a, k=5) + b", {"loss": "tweedie"}),
    ("share ~ s(a, k=5) + b", {"loss": "beta"}),
    ("share ~ s(a, k=5) + b", {"loss": "binomial", "link": "cloglog"}),
    ("y > 0 ~ s(a, k=5) + b", {"loss": "logistic", "link": "probit"}),
    ("grade ~ s(a, k=5) + b", {"loss": "logistic"}),
    ("y ~ s(a, k=5) + b | firm", {}),
    ("count ~ s(a, k=5) + b | firm + g", {"loss": "poisson"}),
    ("y ~ s(a, k=5) + b + s(pair, bs='re')", {}),
]
STREAMED = [
    "y ~ s(a, k=5, by=g, bs='ps', bounds=c(-25, 5)) + g * b",
    "y ~ te(c, d, k=4, bs='ps', bounds=((-25, 25), (-25, 25)))",
    "y ~ s(a, k=5, bs='ps', bounds=c(-25, 5)) + log(c^2 + 1) | firm",
    "y ~ s(a, k=5, bs='ps', bounds=c(-25, 5)) + b + s(firm, bs='re')",
]


def wide_table():
    X, y = fixed_table()
    t = np.arange(400)
    return X.assign(
        y=y,
        count=np.floor(np.exp(y)),
        share=1 / (1 + np.exp(-y)),
        grade=np.digitize(y, [-1, 1]),
        firm=(t % 23).astype(str),
        pair=(t % 331).astype(str),
    )


def report(model):
    X = (wide_table() if model.formula else fixed_table()[0])[:40]
    predict = model.decision_function if hasattr(model, "classes_") else model.predict
    curve = model.effect(next(name for name in model.term_edf_ if "s(" in name), kind="bayesian")
    result = {"fitted": predict(X), "coef": model.coef_, "curve": curve.value}
    return result if model.loss == "hinge" else result | {"errors": model.stderr("clustered")}


def streams(version):
    uneven = [Spline("a", knots=[-25, -9, -4, -1, 5])] if version > 1 else [Spline("a", bounds=(-25, 5))]
    return [GPLMRegressor(TERMS), GPLMRegressor(uneven, criterion="gcv", safeguard="clip")]


def make_all(version):
    X, y = fixed_table()
    responses = {"squared": y, "huber": y, "poisson": np.floor(np.exp(y / 3)), "gamma": np.exp(y / 3)}
    spline = Spline("a", n_basis=6, **({"knots": "quantile"} if version > 1 else {}))
    kernels = [Kernel("b", centers=4), Kernel(["b", "c"], kernel="matern", centers=4, radius=0.5)]
    fits = [
        estimator(loss, spline, kernels[index % 2], linear="g", offset="d" if index == 0 else None).fit(
            X, responses.get(loss, y > 0), groups=np.arange(400) % 40
        )
        for index, loss in enumerate([*responses, "logistic", "exponential", "hinge"])
    ]
    halves = [model.partial_fit(X[:250], y[:250]) for model in streams(version)]
    data = wide_table()
    for formula, options in FORMULAS:
        kind = GPLMClassifier if options.get("loss") == "logistic" else GPLMRegressor
        fits.append(kind(formula=formula, **options).fit(data, groups=np.arange(400) % 40))
    written = [GPLMRegressor(formula=formula).partial_fit(data[:250]) for formula in STREAMED]
    return {"fits": [(model, report(model)) for model in fits], "halves": halves, "written": written}


def load(version):
    return pickle.loads((SAVED / "gplm" / f"format-{version}.pickle").read_bytes())


@pytest.mark.parametrize("version", VERSIONS)
def test_a_saved_fit_reports_what_it_did_and_can_be_fitted_again(version):
    X, y = fixed_table()
    for model, reported in load(version)["fits"]:
        for name, value in report(pickle.loads(pickle.dumps(model))).items():
            assert_close(value, reported[name], 1e-9)
        assert f"{model.loss} loss, 400 rows" in model.summary()
        if model.loss == "huber":
            assert_close(model.fit(X, y).coef_, reported["coef"], 1e-4)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_half_streamed_fit_resumes(version):
    X, y = fixed_table()
    for half, whole in zip(load(version)["halves"], streams(version), strict=True):
        assert_close(half.partial_fit(X[250:], y[250:]).predict(X), whole.fit(X, y).predict(X), 1e-5)


@pytest.mark.filterwarnings("ignore::instfast.gplm.BasisWarning")  # five functions cannot follow these rows
@pytest.mark.parametrize("version", VERSIONS[3:])
def test_a_half_streamed_formula_resumes(version):
    data = wide_table()
    for half in load(version)["written"]:
        whole = GPLMRegressor(formula=half.formula).fit(data)
        assert_close(half.partial_fit(data[250:]).predict(data), whole.predict(data), 1e-4)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    path = SAVED / "gplm" / f"format-{VERSIONS[-1]}.pickle"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(pickle.dumps(make_all(VERSIONS[-1]), protocol=4))
