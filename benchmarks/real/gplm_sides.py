"""A model of factors and P-splines, as each library fits it. An answer is the scored rows' mean."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import linalg, sparse
from scipy.interpolate import BSpline

from benchmarks.real.job import Python
from benchmarks.real.rscript import R
from instfast.gplm import GPLMClassifier, GPLMRegressor, Spline

N_BASIS = 20


@dataclass(frozen=True)
class Model:
    family: str  # as R names it
    response: str
    factors: list[str]
    splines: list[str]
    offset: str | None = None
    rows: pd.DataFrame | None = None
    scored: pd.DataFrame | None = None

    def on(self, rows, scored=None):
        """The model with its data, cut to the columns that it uses."""
        used = [self.response, *self.factors, *self.splines, *filter(None, [self.offset])]
        return replace(self, rows=rows[used], scored=(rows if scored is None else scored)[used])

    @property
    def y(self):
        return self.rows[self.response].to_numpy()

    def offsets(self, frame):
        return None if self.offset is None else frame[self.offset].to_numpy()


def fit_ours(model):
    smooth = [Spline(column, n_basis=N_BASIS) for column in model.splines]
    terms = {"smooth": smooth, "linear": model.factors, "offset": model.offset}
    if model.family == "binomial":
        estimator = GPLMClassifier(**terms)
    else:
        estimator = GPLMRegressor(loss={"gaussian": "squared"}.get(model.family, model.family), **terms)
    estimator.fit(model.rows, model.y).stderr()
    return estimator


def predict_ours(estimator, model):
    if model.family == "binomial":
        return estimator.predict_proba(model.scored)[:, 1]
    return estimator.predict(model.scored)


def r_formula(model):
    terms = [*model.factors, *(f"s({column}, bs = 'ps', k = {N_BASIS})" for column in model.splines)]
    return f"{model.response} ~ {' + '.join(terms)}" + (f" + offset({model.offset})" if model.offset else "")


def bam(threads):
    """Either mgcv or the BLAS gets the cores: with both threaded they would compete."""
    return R(
        f"bam, nthreads={threads}",
        frames=lambda model: {"rows": model.rows, "scored": model.scored},
        fit=lambda m: f"bam({r_formula(m)}, {m.family}, rows, discrete = TRUE, nthreads = {threads})",
        answer=lambda model: "predict(fitted, scored, type = 'response')",
        package="mgcv",
        note=f"discrete=TRUE, {'one BLAS thread' if threads > 1 else 'threaded BLAS'}; bins the covariates",
        environment={"OPENBLAS_NUM_THREADS": "1"} if threads > 1 else {},
    )


def _sparse_basis(column, fitted):
    """The B-splines but the first, on our knots, evaluated once for each distinct value."""
    codes, values = pd.factorize(column.to_numpy())
    low, high = fitted.min(), fitted.max()
    low, high = low - 1e-3 * (high - low), high + 1e-3 * (high - low)
    knots = low + (high - low) / (N_BASIS - 3) * np.arange(-3, N_BASIS + 1)
    return BSpline.design_matrix(values.clip(knots[3], knots[-4]), knots, 3)[:, 1:][codes]


def _glum_design(model, frame):
    """Categorical and sparse blocks, which glum fits faster than a dense basis or its own formula."""
    import tabmat

    factors = [tabmat.CategoricalMatrix(frame[column], drop_first=True) for column in model.factors]
    bases = sparse.hstack([_sparse_basis(frame[column], model.rows[column]) for column in model.splines])
    return tabmat.SplitMatrix([*factors, tabmat.SparseMatrix(bases.tocsc())])


def fit_glum(model):
    from glum import GeneralizedLinearRegressor

    X = _glum_design(model, model.rows)
    differences = np.diff(np.eye(N_BASIS), 2, axis=0)[:, 1:]
    n_levels = X.shape[1] - len(model.splines) * (N_BASIS - 1)
    penalty = differences.T @ differences + 1e-12 * np.eye(N_BASIS - 1)  # glum takes rounding for a negative
    blocks = np.zeros((n_levels, n_levels)), *[penalty] * len(model.splines)
    estimator = GeneralizedLinearRegressor(
        family=model.family, alpha=1 / X.shape[0], P2=linalg.block_diag(*blocks)
    )
    return estimator.fit(X, model.y, offset=model.offsets(model.rows))


def predict_glum(estimator, model):
    return estimator.predict(_glum_design(model, model.scored), offset=model.offsets(model.scored))


def fit_superglm(model):
    import superglm

    features = {column: superglm.Categorical() for column in model.factors}
    features |= {column: superglm.Spline("ps", k=N_BASIS) for column in model.splines}
    estimator = superglm.SuperGLM(model.family, features=features, discrete=True)
    return estimator.fit_reml(
        model.rows, model.y, offset=model.offsets(model.rows), runtime_validation="skip"
    )


def predict_superglm(estimator, model):
    return estimator.predict(model.scored, offset=model.offsets(model.scored))


SIDES = [
    Python("instfast", fit_ours, predict_ours),
    bam(1),
    bam(2),
    Python(
        "glum",
        fit_glum,
        predict_glum,
        "glum",
        "does less: the penalties are fixed at 1, not chosen, and there are no standard errors",
    ),
    Python(
        "superglm",
        fit_superglm,
        predict_superglm,
        "superglm",
        "fit_reml, discrete=True; bins the covariates to 256 values, and is not asked for standard errors",
    ),
]
