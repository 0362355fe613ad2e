"""Models that are written as formulas: Tweedie, tensor products, fixed effects and random effects."""

import functools

import numpy as np
import pandas as pd

from benchmarks.real import data
from benchmarks.real.job import Job, Python, entries
from benchmarks.real.quality import mean_deviance
from benchmarks.real.rscript import R
from instfast import GPLMRegressor
from tests.support import data_path

FACTORS = "carrier + origin + dest + weekday"
FIRST = f"{FACTORS} + s(sched_min, bs='ps', k=20) + s(doy, bs='ps', k=20)"


def ours(formula, answer, groups=None, name="instfast", **options):
    def fit(rows):
        model = GPLMRegressor(formula=formula, **options).fit(rows, groups=groups)
        model.stderr("clustered" if groups else "bayesian")
        return model

    return Python(name, fit, answer)


def means(model, rows):
    return model.predict(rows)


def in_r(name, call, answer, package, **options):
    return R(name, lambda rows: {"rows": rows}, lambda _: call, lambda _: answer, package, **options)


def bams(formula, family="gaussian", more=""):
    """Either mgcv or the BLAS gets the cores: with both threaded they would compete."""
    return [
        in_r(
            f"bam, nthreads={threads}",
            f"bam({formula}, {family}, rows, discrete = TRUE, nthreads = {threads}{more})",
            "fitted$fitted.values",
            "mgcv",
            environment={"OPENBLAS_NUM_THREADS": "1"} if threads > 1 else {},
        )
        for threads in (1, 2)
    ]


def smooth_job(key, title, response, sides, family="gaussian", target=None, table=data.flights, rounds=3):
    def deviance(rows, mean):
        return {"deviance per row": mean_deviance(family, rows[response], mean)}

    targets = {side.name: target for side in sides[1:] if target}
    return Job(key, title, lambda seed: table(), deviance, sides, rounds=rounds, targets=targets)


def tensor_terms(day="", year="", both=""):
    return (
        f"arr_delay ~ {FACTORS} + s(sched_min, by=origin, bs='cp', k=20{day}) + s(doy, bs='cp', k=20{year})"
        f" + ti(sched_min, doy, bs='cp', k=c(8, 8), np=FALSE{both})"
    )


def first_coefficient(model, rows):
    return [model.coef_[0], model.stderr("clustered")[0]]


def fixed_job(key, title, table, formula, groups, target, *, counts=False, others=(), rounds=5):
    """Singletons stay in the fit on every side."""
    call = (
        f"{'fepois' if counts else 'feols'}({formula}, rows, cluster = ~{' + '.join(groups)}, notes = FALSE"
    )
    sides = [
        ours(formula, first_coefficient, groups, loss="poisson" if counts else "squared"),
        *(
            in_r(
                f"fixest, nthreads={threads}",
                f"{call}, fixef.rm = '{'infinite_coef' if counts else 'none'}', nthreads = {threads})",
                "c(coef(fitted)[1], se(fitted)[1])",
                "fixest",
            )
            for threads in (1, 2)[-1 if rounds == 1 else 0 :]
        ),
        *others,
    ]

    def quality(rows, answer):
        return {"1000 × coefficient": 1e3 * answer[0], "1000 × its error": 1e3 * answer[1]}

    targets = {side.name: target for side in sides[1:]}
    return Job(key, title, lambda seed: table(), quality, sides, rounds=rounds, targets=targets)


@functools.lru_cache(1)
def panel(n_rows):
    """Ten years of each worker, and ten workers to a firm. One worker in five moves, once."""
    rng, n_workers, n_firms = np.random.default_rng(0), n_rows // 10, n_rows // 100
    worker, year = np.divmod(np.arange(n_rows), 10)
    firms = rng.integers(n_firms, size=(2, n_workers))
    has_moved = (rng.random(n_workers) < 0.2)[worker] & (year >= rng.integers(1, 10, n_workers)[worker])
    firm = firms[has_moved.astype(int), worker]
    effects = rng.normal(size=n_workers)[worker] + rng.normal(size=n_firms)[firm]
    x = rng.normal(size=n_rows) + effects / 2
    return pd.DataFrame({"y": x + effects + rng.normal(size=n_rows), "x": x, "worker": worker, "firm": firm})


def fit_pyfixest(rows):
    import pyfixest

    return pyfixest.feols(
        "y ~ x | worker + firm", rows, {"CRV1": "worker"}, fixef_rm="none", copy_data=False, lean=True
    )


PYFIXEST = Python(
    "pyfixest", fit_pyfixest, lambda fit, rows: [fit.coef().iloc[0], fit.se().iloc[0]], "pyfixest"
)


@functools.cache
def ratings():
    return pd.read_csv(
        data_path("models/insteval.csv.gz"), dtype=dict.fromkeys(["student", "lecturer", "dept"], "category")
    )


JOBS = [
    smooth_job(
        "flights_tweedie",
        "GPLM, Tweedie with power 1.5: 327,162 flights, late_min on four factors and two splines",
        "late_min",
        [
            ours(f"late_min ~ {FIRST}", means, loss="tweedie", power=1.5),
            *bams(f"late_min ~ {FIRST}", "Tweedie(1.5)"),
        ],
        "Tweedie(1.5)",
        15,
    ),
    smooth_job(
        "flights_tensor",
        "GPLM: the four factors, cyclic sched_min by origin, cyclic doy, and their interaction",
        "arr_delay",
        [
            ours(
                tensor_terms(", bounds=c(0, 1440)", ", bounds=c(0, 365)", ", bounds=((0, 1440), (0, 365))"),
                means,
            ),
            *bams(tensor_terms(), more=", knots = list(sched_min = c(0, 1440), doy = c(0, 365))"),
        ],
        target=10,
    ),
    smooth_job(
        "flights_random",
        "GPLM: the four factors, two splines, and a random effect of 4,037 aircraft",
        "arr_delay",
        [
            ours(f"arr_delay ~ {FIRST} + s(tailnum, bs='re')", means),
            ours(f"arr_delay ~ {FIRST}", means, name="itself without the aircraft"),
        ],
        target=0.25,
    ),
    smooth_job(
        "ratings_random",
        "Crossed random effects: 73,421 ratings by 2,972 students of 1,128 lecturers",
        "y",
        [
            ours("y ~ service + lectage + s(student, bs='re') + s(lecturer, bs='re')", means),
            in_r(
                "lme4",
                "lmer(y ~ service + lectage + (1|student) + (1|lecturer), rows)",
                "predict(fitted)",
                "lme4",
            ),
        ],
        table=ratings,
        rounds=1,
    ),
    fixed_job(
        "fixed_one",
        "Fixed effects: the flights' aircraft",
        data.flights,
        "arr_delay ~ hour + log(distance) | tailnum",
        ["tailnum"],
        3,
    ),
    fixed_job(
        "fixed_three",
        "Fixed effects: aircraft, destination and day, with two-way clusters",
        data.flights,
        "arr_delay ~ hour + dep_delay | tailnum + dest + doy",
        ["tailnum", "doy"],
        3,
    ),
    fixed_job(
        "fixed_poisson",
        "Fixed effects: the same three, Poisson",
        data.flights,
        "late_min ~ hour | tailnum + dest + doy",
        ["tailnum"],
        3,
        counts=True,
    ),
    *(
        fixed_job(
            f"panel_{power}",
            f"Fixed effects, generated: 1e{power} rows, with a tenth as many workers and a hundredth as many "
            "firms",
            functools.partial(panel, 10**power),
            "y ~ x | worker + firm",
            ["worker"],
            1,
            others=[PYFIXEST] * (power == 6),  # it takes a minute on those
            rounds=2 if power == 6 else 1,
        )
        for power in (6, 7)
    ),
]


@entries(JOBS)
def test_formulas(compete, job, side, seed):
    compete(job, side, seed)
