"""Models of real tables, from a data frame to a fit with its penalties chosen and its standard errors."""

import numpy as np

from benchmarks.real import data
from benchmarks.real.gplm_sides import SIDES, Model
from benchmarks.real.job import Job, entries
from benchmarks.real.quality import mean_deviance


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
    )


JOBS = [
    flights("gaussian", "arr_delay"),
    flights("binomial", "late"),
    flights("poisson", "late_min"),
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
