"""Against mgcv, R's glm and sandwich, and NIST's certified values."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest

from instfast.gplm import BasisWarning, GPLMClassifier, GPLMRegressor, InferenceWarning, Spline
from instfast.stream import Gramian
from tests.support import data_path

WAGES = ["education", "gender", "union", "region"]
MODELS = {
    "cps1985": ("squared", lambda data: np.log(data.wage), WAGES),
    "cps1985_gamma": ("gamma", lambda data: data.wage, WAGES),
    "cps1985_weighted": ("squared", lambda data: np.log(data.wage), WAGES),
    "cps1988": (
        "squared",
        lambda data: np.log(data.wage),
        ["education", "ethnicity", "smsa", "region", "parttime"],
    ),
    "swisslabor": (
        "logistic",
        lambda data: data.participation,
        ["income", "education", "youngkids", "oldkids", "foreign"],
    ),
    "chicago": ("poisson", lambda data: data.death, ["pm10median", "o3median", "so2median"]),
}


@pytest.fixture(scope="module")
def reference():
    return json.loads(data_path("regression/reference.json").read_text())


def load(name):
    return pd.read_csv(data_path(f"regression/{name}"))


def values(entries):
    return np.array(list(entries.values()))


def estimates(model):
    return np.append(model.intercept_, model.coef_)


def fit_like_mgcv(reference, name, fit, penalty=None, **parameters):
    loss, response, linear = MODELS[name]
    expected = reference["models"][name]["fits"][fit]
    data = load(reference["models"][name]["file"]).dropna(subset=[*linear, *expected["smooths"]])
    smooth = [Spline(column, penalty=penalty) for column in expected["smooths"]]
    model = (GPLMClassifier if loss == "logistic" else GPLMRegressor)(
        smooth, linear=linear, loss=loss, **parameters
    )
    model.fit(data, response(data), data.age / 40 if name == "cps1985_weighted" else None)
    assert model.n_samples_ == reference["models"][name]["n"]
    assert [name.replace("[", "").replace("]", "") for name in model.coef_names_] == list(expected["coef"])[
        1:
    ]
    return model, expected, data


def assert_matches(model, expected, data, *, in_errors, relative, edf):
    np.testing.assert_array_less(
        np.abs(estimates(model) - values(expected["coef"])), in_errors * values(expected["se"])
    )
    for kind, key in [("bayesian", "se"), ("frequentist", "se_frequentist"), ("sandwich", "se_sandwich")]:
        if key in expected:
            np.testing.assert_allclose(
                model.stderr(kind, with_intercept=True), values(expected[key]), rtol=relative
            )
    assert model.edf_ == pytest.approx(expected["edf_total"], abs=edf)
    assert model.deviance_ == pytest.approx(expected["deviance"], rel=relative)
    assert model.scale_ == pytest.approx(expected["scale"], rel=relative)
    fitted = (
        model.predict_proba(data[:5])[:, 1] if hasattr(model, "predict_proba") else model.predict(data[:5])
    )
    np.testing.assert_allclose(fitted, expected["fitted_first5"], rtol=relative)
    for column, smooth in expected["smooths"].items():
        effect = model.effect(column, smooth["grid"])
        np.testing.assert_array_less(np.abs(effect.value - smooth["h"]), in_errors * np.array(smooth["h_se"]))
        np.testing.assert_allclose(effect.stderr, smooth["h_se"], rtol=relative)
        assert model.term_edf_[f"s({column})"] == pytest.approx(smooth["edf"], abs=edf)
        assert model.penalties_[f"s({column})"] == pytest.approx(smooth["lambda"], rel=relative)


@pytest.mark.parametrize("name", MODELS)
def test_reml_fits(reference, engine, name):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = fit_like_mgcv(reference, name, "ps20_reml")
    # Twenty functions cannot follow Chicago's fourteen winters, which leaves its counts overdispersed.
    assert {w.category for w in caught} == ({BasisWarning, InferenceWarning} if name == "chicago" else set())
    assert_matches(*fit, in_errors=0.02, relative=0.01, edf=0.1)


@pytest.mark.parametrize("name", ["cps1985", "cps1988"])
def test_gcv_fits(reference, engine, name):
    assert_matches(
        *fit_like_mgcv(reference, name, "ps20_gcv", criterion="gcv"), in_errors=0.02, relative=0.01, edf=0.1
    )


@pytest.mark.parametrize("name", ["cps1985", "swisslabor"])
def test_fits_at_a_fixed_penalty(reference, engine, name):
    model, expected, data = fit_like_mgcv(reference, name, "ps20_fixed_lambda", penalty=10)
    assert_matches(model, expected, data, in_errors=1e-5, relative=1e-6, edf=1e-6)
    np.testing.assert_allclose(estimates(model), values(expected["coef"]), rtol=1e-6)


def test_poisson_with_an_offset(reference, engine):
    expected, data = reference["parametric"]["insurance_offset"], load("insurance.csv")
    X = data[["District", "Group", "Age"]].assign(exposure=np.log(data.Holders))
    model = GPLMRegressor(loss="poisson", offset="exposure").fit(X, data.Claims)
    np.testing.assert_allclose(estimates(model), values(expected["coef"]), rtol=1e-6)
    np.testing.assert_allclose(model.stderr(with_intercept=True), values(expected["se"]), rtol=1e-6)
    assert model.deviance_ == pytest.approx(expected["deviance"], rel=1e-6)
    assert model.predict(X).sum() == pytest.approx(data.Claims.sum())


def test_least_squares_with_robust_errors(reference, engine):
    expected, data = reference["parametric"]["cps1988_ols"], load("cps1988.csv")
    X = data[["education", "experience"]].assign(squared=data.experience**2, ethnicity=data.ethnicity)
    model = GPLMRegressor().fit(X, np.log(data.wage))
    np.testing.assert_allclose(estimates(model), values(expected["coef"]), rtol=1e-10)
    np.testing.assert_allclose(model.stderr(with_intercept=True), values(expected["se"]), rtol=1e-10)
    np.testing.assert_allclose(
        model.stderr("sandwich", with_intercept=True), values(expected["se_hc1"]), rtol=1e-10
    )
    assert model.min_eigenvalue_ * len(X) == pytest.approx(expected["gram_eigenvalues"][-1], rel=1e-8)


def test_a_stream_in_file_order_meets_its_regions_late(reference, engine):
    whole, _, data = fit_like_mgcv(reference, "cps1988", "ps20_reml")
    bounds = data.experience.min(), data.experience.max()
    streamed = GPLMRegressor(Spline("experience", bounds=bounds), linear=MODELS["cps1988"][2])
    for first in range(0, len(data), 2500):
        streamed.partial_fit(data[first : first + 2500], np.log(data.wage[first : first + 2500]))
        if first == 0:
            assert not any(name.startswith("region") for name in streamed.coef_names_)
    assert streamed.coef_names_ == whole.coef_names_
    np.testing.assert_allclose(estimates(streamed), estimates(whole), rtol=1e-6)
    np.testing.assert_allclose(streamed.stderr(), whole.stderr(), rtol=1e-6)


def nist_by_model(X, y, intercept):
    model = GPLMRegressor(fit_intercept=intercept).fit(X, y)
    return estimates(model) if intercept else model.coef_


def nist_by_stream(X, y, intercept):
    model = GPLMRegressor(fit_intercept=intercept)
    for rows in np.array_split(np.arange(len(X)), 4):
        model.partial_fit(X[rows], y[rows])
    return estimates(model) if intercept else model.coef_


def nist_by_gramian(X, y, intercept):
    return Gramian(precise=True).update(X, y).solve(fit_intercept=intercept)


@pytest.mark.filterwarnings("ignore::instfast.gplm.DesignWarning")  # several are nearly dependent on purpose
@pytest.mark.parametrize("solve", [nist_by_model, nist_by_stream, nist_by_gramian])
@pytest.mark.parametrize(
    ("name", "digits"),
    {"Filip": 6.5, "Wampler1": 8.5, "Longley": 10, "Pontius": 11, "Norris": 11, "NoInt1": 14}.items(),
)
def test_nist_certified_digits(reference, solve, name, digits):
    expected = reference["nist_strd"][name]
    data = load(expected["file"]).to_numpy(dtype=float)
    degree = expected["polynomial_degree"]
    X = data[:, 1:] ** np.arange(1, degree + 1) if degree else data[:, 1:]
    np.testing.assert_allclose(
        solve(X, data[:, 0], expected["intercept"]), expected["coef"], rtol=10**-digits
    )
