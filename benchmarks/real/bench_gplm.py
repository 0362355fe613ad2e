"""Models of real tables, from a data frame to a fit with its penalties chosen and its standard errors."""

import numpy as np
import pandas as pd

from benchmarks.real import data
from benchmarks.real.gplm_sides import SIDES, Model, fit_glum, predict_glum, predict_ours
from benchmarks.real.job import Job, Python, entries
from benchmarks.real.quality import mean_deviance
from instfast import GPLMRegressor
from instfast.gplm import Factor
from tests.support import data_path


def deviance(model, mean):
    return {"deviance per row": mean_deviance(model.family, model.scored[model.response], mean)}


def halves(model):
    """Fitted on a random half of the rows, and scored on the other. The timed fit takes them all."""
    fitted = np.random.default_rng(0).random(len(model.rows)) < 0.5
    return model.on(model.rows[fitted], model.rows[~fitted])


def model_job(key, title, table, model, sides=SIDES, **options):
    return Job(
        key, title, lambda seed: model.on(table()), deviance, sides, rounds=2, hold_out=halves, **options
    )


def flights(family, response):
    return model_job(
        f"flights_{family}",
        f"GPLM, {family}: 327,162 flights, {response} on four factors and two splines",
        data.flights,
        Model(family, response, ["carrier", "origin", "dest", "weekday"], ["sched_min", "doy"]),
        targets={"bam, nthreads=1": 15, "bam, nthreads=2": 15},
    )


def complete_flights(model):
    columns = [model.response, *model.factors, *model.splines]
    rows = pd.read_parquet(data_path("models/flights.parquet"), columns=columns).dropna()
    factors = {name: rows[name].astype("category").cat.remove_unused_categories() for name in model.factors}
    return model.on(rows.assign(**factors).astype(dict.fromkeys([model.response, *model.splines], float)))


def fit_file(model):
    estimator = GPLMRegressor(model.splines, linear=[Factor(name) for name in model.factors], missing="drop")
    estimator.fit(data_path("models/flights.parquet"), model.response).stderr()
    return estimator


FILE_MODEL = Model("gaussian", "arr_delay", ["carrier", "origin", "dest", "weekday"], ["sched_min", "doy"])
FILE_SIDES = [
    Python("instfast", fit_file, predict_ours),
    Python(
        "pandas, then glum",
        lambda model: fit_glum(complete_flights(model)),
        predict_glum,
        "glum",
        "reads only the columns in use; the penalties are fixed, and there are no standard errors",
    ),
]

JOBS = [
    flights("gaussian", "arr_delay"),
    flights("binomial", "late"),
    flights("poisson", "late_min"),
    Job(
        "flights_file",
        "GPLM, gaussian: the same model from the Parquet file of 336,776 flights, with its gaps",
        lambda seed: complete_flights(FILE_MODEL),
        deviance,
        FILE_SIDES,
        rounds=3,
    ),
    model_job(
        "policies",
        "GPLM, poisson: 163,212 Belgian policies, claims on three factors and three splines, with exposure",
        data.policies,
        Model("poisson", "nclaims", ["coverage", "fuel", "sex"], ["ageph", "bm", "power"], "log_expo"),
    ),
]


@entries(JOBS)
def test_gplm(compete, job, side, seed):
    compete(job, side, seed)
