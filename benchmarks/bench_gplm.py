"""Partially linear models beside scikit-learn pipelines and R's mgcv::bam."""

import functools
import shutil
import subprocess

import numpy as np
import pytest
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer

from instfast.gplm import GPLMClassifier, GPLMRegressor, Kernel, Spline

N = 10**6
SPLINES = [Spline(10), Spline(11)]

# Prints the best time over bam's fast settings, then the first linear coefficient.
BAM = """
suppressMessages(library(mgcv))
arguments <- commandArgs(TRUE)
data <- as.data.frame(matrix(readBin(arguments[1], "double", 13e6), ncol = 13, byrow = TRUE))
formula <- reformulate(c(paste0("V", 1:10), "s(V11, bs='ps', k=20)", "s(V12, bs='ps', k=20)"), "V13")
best <- Inf
for (setting in strsplit(arguments[3], ",")[[1]]) {
  discrete <- setting != "plain"
  threads <- if (setting == "threads") 2 else 1
  seconds <- system.time(fit <- bam(formula, arguments[2], data, discrete = discrete, nthreads = threads))
  best <- min(best, seconds[["elapsed"]])
}
cat(best, coef(fit)[["V1"]])
"""


@functools.cache
def problem():
    """Ten linear columns and two smooth ones, with a Gaussian and a binary response."""
    rng = np.random.default_rng(0)
    X = np.hstack([rng.normal(size=(N, 10)), rng.uniform(size=(N, 2))])
    eta = X[:, :10] @ np.linspace(-0.5, 0.5, 10) + np.sin(6 * X[:, 10]) + 4 * (X[:, 11] - 0.5) ** 2
    return X, {
        "squared": eta + rng.normal(size=N),
        "logistic": (rng.uniform(size=N) < expit(eta)).astype(float),
    }


def ours(loss):
    X, responses = problem()
    return (GPLMRegressor if loss == "squared" else GPLMClassifier)(SPLINES).fit(X, responses[loss])


def pipeline(features, model):
    return make_pipeline(make_column_transformer((features, [10, 11]), remainder="passthrough"), model)


def case(loss):
    return f"GPLM {loss}, 10 linear + 2 splines, n = 1e6"


@pytest.mark.parametrize("contender", ["instfast", "scikit-learn"])
@pytest.mark.parametrize(("loss", "target"), [("squared", 10), ("logistic", 4)])
def test_splines(race, loss, target, contender):
    X, responses = problem()
    if contender == "instfast":
        race(case(loss), contender, lambda: ours(loss))
    else:
        model = Ridge(copy_X=False) if loss == "squared" else LogisticRegression()
        peer = pipeline(SplineTransformer(n_knots=18), model)
        race(
            case(loss),
            f"splines + {type(model).__name__}",
            lambda: peer.fit(X, responses[loss]),
            target=target,
            rounds=1,
        )
        np.testing.assert_allclose(ours(loss).coef_, model.coef_.ravel()[-10:], atol=2e-3)


@pytest.mark.parametrize(
    ("loss", "family", "settings", "target"),
    [("squared", "gaussian", "plain,discrete,threads", 25), ("logistic", "binomial", "discrete,threads", 20)],
)
def test_mgcv(timed_elsewhere, tmp_path, loss, family, settings, target):
    if (
        not shutil.which("Rscript")
        or subprocess.run(["Rscript", "-e", "library(mgcv)"], capture_output=True).returncode
    ):
        pytest.skip("needs R with mgcv")
    X, responses = problem()
    np.column_stack([X, responses[loss]]).tofile(tmp_path / "rows")
    (tmp_path / "bam.R").write_text(BAM)
    command = ["Rscript", tmp_path / "bam.R", tmp_path / "rows", family, settings]
    seconds, first = map(float, subprocess.run(command, capture_output=True, check=True).stdout.split())
    timed_elsewhere(case(loss), "mgcv::bam", seconds, target=target)
    assert ours(loss).coef_[0] == pytest.approx(first, abs=1e-4)


@pytest.mark.parametrize("contender", ["instfast", "scikit-learn"])
def test_kernel(race, contender):
    X, responses = problem()
    name = "GPLM squared, 10 linear + 256 centres, n = 1e6"
    if contender == "instfast":
        model = GPLMRegressor(Kernel([10, 11], length_scale=0.1, centers=256))
        race(name, contender, lambda: model.fit(X, responses["squared"]))
    else:
        peer = pipeline(Nystroem(gamma=50, n_components=256, random_state=0), Ridge(copy_X=False))
        race(name, "Nystroem + Ridge", lambda: peer.fit(X, responses["squared"]), target=3, rounds=1)
