"""The cross-validated lasso, from an array to the refitted coefficients. All sides share a grid and folds."""

import functools
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn import linear_model

from benchmarks.real import data
from benchmarks.real.job import Job, Python, entries
from benchmarks.real.quality import lasso_objective, rmse
from benchmarks.real.rscript import R
from instfast.lasso import LassoCV

FOLDS = 5


class Regression(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    alphas: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


@functools.lru_cache(1)
def flights(seed):
    """Shuffled, with columns of unit variance, and a tenth held out. Zeros stay zeros, for a sparse peer."""
    frame = data.flights().sample(frac=1, random_state=seed)
    columns = frame[["dep_delay", "distance", "carrier", "origin", "dest", "weekday"]].assign(
        hour=pd.Categorical(frame.sched_min // 60), week=pd.Categorical((frame.doy - 1) // 7)
    )
    X = np.ascontiguousarray(pd.get_dummies(columns, drop_first=True).to_numpy(float))
    X /= X.std(axis=0)
    y, n = frame.arr_delay.to_numpy(), len(X) * 9 // 10
    largest = np.abs((y[:n] - y[:n].mean()) @ X[:n]).max() / n
    return Regression(X[:n], y[:n], largest * np.geomspace(1, 1e-4, 100), X[n:], y[n:])


def quality(problem, answer):
    alpha, intercept, coef = answer[0], answer[1], answer[2:]
    return {
        "alpha": alpha,
        "objective there": lasso_objective(problem.X, problem.y, alpha, intercept, coef),
        "held-out RMSE": rmse(problem.y_test, problem.X_test @ coef + intercept),
    }


def coefficients(model, problem):
    return np.r_[model.alpha_, model.intercept_, model.coef_]


def fit_ours(problem):
    return LassoCV(FOLDS, alphas=problem.alphas).fit(problem.X, problem.y)


def fit_sklearn(problem):
    return linear_model.LassoCV(cv=FOLDS, alphas=problem.alphas, precompute=True).fit(problem.X, problem.y)


def glmnet_frames(problem):
    rows, columns = problem.X.nonzero()
    sizes = [len(fold) for fold in np.array_split(problem.y, FOLDS)]
    return {
        "cells": pd.DataFrame({"i": rows + 1, "j": columns + 1, "x": problem.X[rows, columns]}),
        "rows": pd.DataFrame({"y": problem.y, "fold": np.repeat(np.arange(FOLDS) + 1, sizes)}),
        "grid": pd.DataFrame({"alpha": problem.alphas}),
    }


SIDES = [
    Python("instfast", fit_ours, coefficients),
    Python("LassoCV", fit_sklearn, coefficients, "sklearn", "precompute=True, on the dense array"),
    R(
        "cv.glmnet",
        glmnet_frames,
        setup="X <- with(cells, sparseMatrix(i, j, x = x, dims = c(nrow(rows), max(j))))",
        fit=lambda problem: (
            "cv.glmnet(X, rows$y, lambda = grid$alpha, foldid = rows$fold, standardize = FALSE, "
            "type.gaussian = 'covariance')"
        ),
        answer=lambda problem: "c(fitted$lambda.min, as.vector(coef(fitted, s = 'lambda.min')))",
        package="glmnet",
        note="covariance updates, on a sparse matrix that is built before the clock starts",
    ),
]

JOBS = [
    Job(
        "lasso_flights",
        "Lasso, 5 folds and 100 penalties: 294,445 flights, arr_delay on two numbers and 186 dummies",
        flights,
        quality,
        SIDES,
    )
]


@entries(JOBS)
def test_lasso(compete, job, side, seed):
    compete(job, side, seed)
