"""Models of the real tables across losses, offsets and weights, and random subsamples of their rows."""

import functools
from typing import NamedTuple

import numpy as np
import pandas as pd

from instfast.gplm import GPLMClassifier, GPLMRegressor
from tests.reference.gplm import additive_design, reml_score
from tests.support import data_path


class Model(NamedTuple):
    """The response, weight, offset and filter are expressions in the file's columns."""

    file: str
    loss: str
    response: str
    smooth: list[str]
    linear: list[str]
    weight: str = ""
    offset: str = ""
    rows: str = ""


BELGIAN, CARS = "models/bemtpl97_30k.csv.gz", "models/datacar.csv.gz"
NMES, FLIGHTS = "models/nmes1988.csv", "models/flights_january.csv.gz"
MODELS = {
    "claims": Model(
        BELGIAN, "poisson", "nclaims", ["ageph", "bm", "power"], ["coverage", "sex"], offset="expo"
    ),
    "car claims": Model(CARS, "poisson", "numclaims", ["veh_value"], ["gender", "agecat"], offset="exposure"),
    "places": Model(BELGIAN, "poisson", "nclaims", ["long", "lat", "ageph"], ["fuel"], offset="expo"),
    "visits": Model(NMES, "poisson", "hospital", ["age", "school", "income"], ["health", "gender"]),
    "deaths": Model("regression/chicago.csv", "poisson", "death", ["time", "tmpd", "o3median"], []),
    "severity": Model(
        BELGIAN,
        "gamma",
        "amount / nclaims",
        ["ageph", "bm", "power"],
        ["coverage"],
        "nclaims",
        rows="amount > 0",
    ),
    "car costs": Model(
        CARS, "gamma", "cost / numclaims", ["veh_value", "exposure"], ["area"], "numclaims", rows="cost > 0"
    ),
    "pay": Model("regression/cps1988.csv", "gamma", "wage", ["experience", "education"], ["region"]),
    "any claim": Model(CARS, "logistic", "claim", ["veh_value"], ["gender"], offset="exposure"),
    "insured": Model(NMES, "logistic", "visits > 4", ["age", "school", "income"], ["health"], "1 + chronic"),
    "late": Model(FLIGHTS, "logistic", "arr_delay > 15", ["sched_min", "distance"], []),
    "retinopathy": Model("models/wesdr.csv", "logistic", "ret", ["dur", "gly", "bmi"], []),
    "work": Model(
        "regression/swisslabor.csv", "logistic", "participation == 'yes'", ["age", "income"], ["foreign"]
    ),
    "wages": Model(
        "regression/cps1985.csv", "squared", "log(wage)", ["age", "experience"], ["gender"], "age / 40"
    ),
    "delays": Model(FLIGHTS, "squared", "arr_delay", ["sched_min", "distance", "dep_delay"], []),
    "panel": Model("models/psid7682.csv", "squared", "log(wage)", ["experience", "weeks"], ["union", "year"]),
    "diabetes": Model("regression/diabetes.csv", "squared", "y", ["bmi", "bp", "s1", "s2", "s5"], ["sex"]),
}


@functools.cache
def table(name):
    model = MODELS[name]
    data = pd.read_csv(data_path(model.file))
    data = data.query(model.rows) if model.rows else data
    return (
        data[model.smooth + model.linear]
        .assign(
            response=1.0 * data.eval(model.response),
            weight=1.0 * data.eval(model.weight) if model.weight else 1.0,
            log_exposure=np.log(data[model.offset]) if model.offset else 0.0,
        )
        .dropna()
    )


def subsample(name, size, rng):
    rows = table(name)
    return rows.iloc[rng.choice(len(rows), min(size, 4 * len(rows) // 5), replace=False)]


def fit(name, rows, as_rate=False):
    model = MODELS[name]
    kind = GPLMClassifier if model.loss == "logistic" else GPLMRegressor
    estimator = kind(model.smooth, linear=model.linear, loss=model.loss)
    if as_rate:
        exposure = np.exp(rows.log_exposure)
        return estimator.fit(rows, rows.response / exposure, rows.weight * exposure)
    return estimator.set_params(offset="log_exposure").fit(rows, rows.response, rows.weight)


def scorer(name, rows):
    """The reference's REML score as a function of log λ."""
    model = MODELS[name]
    linear = pd.get_dummies(rows[model.linear].assign(none=0), drop_first=True).drop(columns="none")
    design, penalties = additive_design(linear.to_numpy(float), rows[model.smooth].to_numpy(float))
    y, weight, offset = rows[["response", "weight", "log_exposure"]].to_numpy().T
    y = 2 * y - 1 if model.loss == "logistic" else y
    return lambda logs: reml_score(model.loss, design, penalties, np.exp(logs), y, weight, offset)
