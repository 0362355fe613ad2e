"""Each model that mgcv or fixest fitted for the reference file, from its formula."""

import json
import re
import warnings

import numpy as np
import pandas as pd
import pytest

from instfast.gplm import BasisWarning, GPLMClassifier, GPLMRegressor, InferenceWarning
from tests.support import data_path

OPTIONS = {
    "cps1988_interactions": {},
    "cps1988_factor_by": {},
    "cps1988_numeric_by": {},
    "cps1988_ti": {},
    "chicago_te": {"loss": "poisson", "missing": "drop"},
    "cairo_cyclic": {},
    "sleepstudy_re": {},
    "diabetes_pvalues": {},
    "diabetes_select": {"select": True},
    "nmes_multinomial": {"loss": "logistic"},
    "cbpp_trials_re": {"loss": "binomial"},
    "insurance_trials": {"loss": "binomial"},
    "nmes_nb": {"loss": "negative_binomial"},
    "nmes_quasipoisson": {"loss": "quasipoisson"},
    "maschools_betar": {"loss": "beta"},
    "swisslabor_probit": {"loss": "logistic", "link": "probit"},
    "datacar_cloglog": {"loss": "binomial", "link": "cloglog"},
    "datacar_tw": {"loss": "tweedie"},
    "datacar_tweedie_weights": {"loss": "tweedie", "power": 1.5},
}


def reference(name):
    return json.loads(data_path("models/reference.json").read_text(encoding="utf-8"))["models"][name]


def table_of(known):
    folder = "models" if (data_path("models") / known["file"]).exists() else "regression"
    return pd.read_csv(data_path(f"{folder}/{known['file']}"))


def formula_of(known):
    """R's own, with the derived columns written out, and the period that R was given beside it."""
    text = (
        np.atleast_1d(known["r_formula"])[0]
        .replace("class ~", "health ~")
        .replace("'cp'", "'cp',bounds=c(0,366)")
    )
    response, terms = text.split("~")
    for name, expression in known.get("derived", {}).items():
        response, terms = response.replace(name, expression), terms.replace(name, expression)
    return f"{response}~{terms}"


def in_r(label, known):
    """mgcv's name for a coefficient, term or smooth."""
    for name, expression in known.get("derived", {}).items():
        label = label.replace(expression, name)
    class_name, _, label = label.rpartition(": ")
    label = re.sub(r"[][ ]", "", label).replace("intercept", "(Intercept)")
    return label if class_name != "poor" else label.replace("s(", "s.1(") if "s(" in label else f"{label}.1"


def fitted(name, known, data):
    kind = GPLMClassifier if OPTIONS[name].get("loss") == "logistic" else GPLMRegressor
    with (
        warnings.catch_warnings()
    ):  # some of the reference's bases are too small, and some counts overdispersed
        warnings.simplefilter("ignore", BasisWarning)
        warnings.simplefilter("ignore", InferenceWarning)
        return kind(formula=formula_of(known), **OPTIONS[name]).fit(data, sample_weight=known.get("weights"))


def assert_estimates(values, errors, expected, expected_errors):
    assert np.max(np.abs(np.ravel(values) - np.ravel(expected)) / np.ravel(expected_errors)) < 0.02
    np.testing.assert_allclose(np.ravel(errors), np.ravel(expected_errors), rtol=5e-3)


@pytest.mark.parametrize("name", OPTIONS)
def test_a_model_matches_mgcv(name):
    data = table_of(known := reference(name))
    model = fitted(name, known, data)

    table = model.coef_table().rename(index=lambda label: in_r(label, known))
    assert sorted(table.index) == sorted(known["coef"])
    table = table.loc[list(known["coef"])]
    assert_estimates(table.estimate, table.stderr, list(known["coef"].values()), list(known["se"].values()))
    assert model.family_params_ == pytest.approx(known.get("extra", model.family_params_), rel=1e-3)
    assert model.edf_ == pytest.approx(known["edf_total"], abs=0.1)

    rows = data.iloc[known["rows"]]
    if isinstance(model, GPLMRegressor):
        assert_estimates(*model.predict(rows, return_std=True), known["fitted"], known["fitted_se"])
    else:
        eta, errors = (
            np.reshape(part, (10, -1))[:, -len(model.classes_) + 1 :]
            for part in model.decision_function(rows, return_std=True)
        )
        assert_estimates(eta, errors, known["eta"], known["eta_se"])

    terms = model.term_table().rename(index=lambda label: in_r(label, known))
    tests = {} if name == "nmes_multinomial" else known.get("parametric_terms") or {}
    for label, expected in {**tests, **(known["smooths"] or {})}.items():
        # A term that has vanished is tested along directions that the ratio of two infinite penalties picks.
        assert expected.get("edf", 1) < 0.01 or terms.p_value[label] == pytest.approx(
            expected["p_value"], rel=0.05, abs=0.005
        ), label
        assert terms.edf[label] == pytest.approx(expected.get("edf", expected.get("df")), abs=0.05), label
    for label in model.term_edf_:
        expected = known["smooths"][in_r(label, known)]
        if expected["edf"] > 0.01:
            effect = model.effect(label, expected.get("grid"))
            known_errors = np.array(expected["h_se"])
            count, shown = (
                len(known_errors),
                known_errors > 0.05 * known_errors.max(),
            )  # a line is pinned at its mean
            assert_estimates(
                effect.value[:count][shown],
                effect.stderr[:count][shown],
                np.array(expected["h"])[shown],
                known_errors[shown],
            )

    # mgcv's multinomial log-likelihood is off by a constant: it is positive.
    if "reml_score" in known:
        shift = known["loglik"] + known["deviance"] / 2 if name == "nmes_multinomial" else 0
        assert model.reml_ == pytest.approx(known["reml_score"] + shift, abs=0.01)
        if known["aic"] is not None and name != "datacar_tw":
            # mgcv's allowance for the choice of λ depends on its own coordinates.
            assert model.aic_ == pytest.approx(known["aic"] + 2 * shift, abs=1)


FIXED_EFFECTS = {
    "insteval_fe1": "y ~ service + lectage | student",
    "insteval_fe2": "y ~ service + lectage | student + lecturer",
    "flights_poisson_fe1": "late_min ~ I(sched_min/60) + log(distance) | tailnum",
    "trade_poisson_fe2": "I(euros/1e6) ~ log_dist | origin^product^year + destination^product^year",
}


@pytest.mark.filterwarnings("ignore:the counts are overdispersed")
@pytest.mark.parametrize("name", FIXED_EFFECTS)
def test_a_model_matches_fixest(name):
    data = table_of(known := reference(name))
    if name.startswith("trade"):
        data["pair"] = data.origin + data.destination
    is_linear = known["family"] == "gaussian"
    for clusters, expected in known["clustered"].items():
        model = GPLMRegressor(formula=FIXED_EFFECTS[name], loss="squared" if is_linear else "poisson")
        model.fit(data, groups=clusters.split("+"))
        np.testing.assert_allclose(model.stderr("clustered"), list(expected["se"].values()), rtol=1e-6)
    assert (model.n_samples_, model.n_exact_) == (known["n"], known["n_dropped"])
    assert [own["levels"] for own in model.absorbed_.values()] == list(known["levels"].values())
    # fixest multiplies the Poisson covariance by (n − 1) / (n − K), as if its scale were estimated.
    for values, expected in [
        (model.coef_, known["coef"].values()),
        (model.stderr("bayesian"), known["iid"]["se" if is_linear else "se_unadjusted"].values()),
        (model.stderr("sandwich"), known["hetero"]["se"].values()),
        (model.predict(data.iloc[known["rows"]]), known["fitted"]),
        ([model.deviance_, model.edf_], [known["deviance"], known["iid"]["K"]]),
    ]:
        np.testing.assert_allclose(values, list(expected), rtol=1e-6)


def test_crossed_random_effects_match_lme4():
    """The figures are of `lmer(y ~ service + lectage + (1|student) + (1|lecturer))` in lme4 2.0.6."""
    data = pd.read_csv(data_path("models/insteval.csv.gz"))
    model = GPLMRegressor(formula="y ~ service + lectage + s(student, bs='re') + s(lecturer, bs='re')")
    model.fit(data)
    variances = [model.scale_ / penalty for penalty in [*model.penalties_.values(), 1]]
    for values, expected in [
        (model.coef_, [-0.0754124518, -0.0379847203]),
        (model.stderr(), [0.0133304329, 0.0033857891]),
        (variances, [0.107057928, 0.267841039, 1.383964714]),
        (model.predict(data.iloc[[0, 1000, 50000]]), [3.202099887, 3.853369749, 2.425929960]),
    ]:
        np.testing.assert_allclose(values, expected, rtol=1e-4)
    assert model.reml_ == pytest.approx(118813.773931, abs=1e-4)
