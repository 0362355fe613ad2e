"""Tests that a term is zero, in coordinates where the penalty S is diagonal. G = XᵀWX and B = (G + S)⁻¹.

The tests of smooths are those of Simon Wood's "On p-values for smooth components of an extended generalized
additive model" and "A simple test for random effects in regression models" (both 2013).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dtpqrt, dtrtri
from scipy.special import chdtrc, fdtrc

from ..._core import FloatArray
from ..._moments import triangular
from ._quadratic_forms import upper_tail

Indices = NDArray[np.intp]

_RESOLUTION = 3e-13  # an eigenvalue below this share of the largest counts as zero


class Significance(NamedTuple):
    """The statistic is a chi-square if the denominator has infinite degrees of freedom, and otherwise F."""

    df: float
    statistic: float
    p_value: float


_UNTESTABLE = Significance(0.0, math.nan, math.nan)


@dataclass(frozen=True, eq=False)
class PenalisedFit:
    """A fit's quadratic model. It keeps the products that cost p³, so that all terms share them."""

    beta: FloatArray
    weighted: FloatArray  # rows R with RᵀR = G
    root: FloatArray  # upper triangular, with rootᵀ root = G + S
    diagonals: FloatArray  # S = diag(lambdas @ diagonals)
    lambdas: FloatArray
    scale: float
    residual_df: float  # of the scale's estimate: infinite if the scale is known

    @cached_property
    def penalty(self) -> FloatArray:
        return self.lambdas @ self.diagonals

    @cached_property
    def half(self) -> FloatArray:
        """B = half halfᵀ."""
        return _inverted(self.root)

    @cached_property
    def inverse(self) -> FloatArray:
        return self.half @ self.half.T

    @cached_property
    def response(self) -> FloatArray:
        """R B, which takes noise in the rows to β: its Gramian is B G B."""
        return self.weighted @ self.half @ self.half.T

    @cached_property
    def reference_df(self) -> FloatArray:
        """The diagonal of 2F − F² = I − (B S)², where F = B G."""
        roots = np.sqrt(self.penalty)
        result: FloatArray = 1 - np.sum((roots[:, None] * self.inverse * roots) ** 2, axis=1)
        return result


def _inverted(upper: FloatArray) -> FloatArray:
    result: FloatArray = dtrtri(np.triu(upper))[0]
    return result


def _rank(values: FloatArray) -> int:
    return int(np.sum(values > _RESOLUTION * values.max(initial=0)))


def _reported(df: float, form: float, p_value: float, denominator_df: float) -> Significance:
    return Significance(float(df), float(form if math.isinf(denominator_df) else form / df), float(p_value))


def _whole_rank_test(z: FloatArray, denominator_df: float) -> Significance:
    df, form = len(z), float(z @ z)
    p_value = chdtrc(df, form) if math.isinf(denominator_df) else fdtrc(df, denominator_df, form / df)
    return _reported(df, form, float(p_value), denominator_df)


def _standardised(values: FloatArray, covariance: FloatArray) -> FloatArray:
    """The principal components of positive variance, from the largest down, over their standard errors."""
    if not np.isfinite(covariance).all():
        return np.zeros(0)
    variances, directions = np.linalg.eigh((covariance + covariance.T) / 2)
    kept = slice(-1, -1 - _rank(variances), -1)
    result: FloatArray = values @ directions[:, kept] / np.sqrt(variances[kept])
    return result


def wald_test(beta: FloatArray, covariance: FloatArray, denominator_df: float = math.inf) -> Significance:
    """Test β = 0 in the directions in which it varies. Their number does not depend on β's units."""
    varies = covariance.diagonal() > 0
    errors = np.sqrt(covariance.diagonal()[varies])
    z = _standardised(beta[varies] / errors, covariance[np.ix_(varies, varies)] / errors / errors[:, None])
    return _whole_rank_test(z, denominator_df) if len(z) else _UNTESTABLE


def curve_test(
    fit: PenalisedFit, term: Indices, covariance: FloatArray, denominator_df: float = math.inf
) -> Significance:
    """Test the term's values at the rows, given the covariance of its coefficients.

    For a reference df of k + ν, the form sums z² over the first k − 1 principal components of those values,
    and adds a² + ν b² ± √(2ν(1 − ν)) a b for the next two: its mean and variance are then those of a χ² on
    k + ν. The sign is an arbitrary eigenvector's, so the statistic and p are means over both.
    """
    metric = triangular(fit.weighted[:, term])
    z = _standardised(metric @ fit.beta[term], metric @ covariance @ metric.T)
    if len(z) == 0:
        return _UNTESTABLE
    df = min(max(float(fit.reference_df[term].sum()), 1.0), len(z))
    k, nu = int(df), df % 1
    if nu == 0:
        return _whole_rank_test(z[:k], denominator_df)
    form, cross = z[:k] @ z[:k] + nu * z[k] ** 2, math.sqrt(2 * nu * (1 - nu)) * z[k - 1] * z[k]
    gap = math.sqrt(1 - nu**2)
    weights = np.append(np.ones(k - 1), [(1 + nu + gap) / 2, (1 + nu - gap) / 2])
    p_value = sum(upper_tail(form + sign * cross, weights, denominator_df) for sign in (-1, 1)) / 2
    return _reported(df, form, p_value, denominator_df)


class _VarianceTests:
    """Tests of fully penalised terms. Under the null hypothesis the other random effects, r, still vary.

    They raise the covariance of the rows to φ (I + Rᵣ Sᵣ⁻¹ Rᵣᵀ), and so that of the term's β to
    φ (B G B + B Sᵣ B). The form is βᵀ M β / φ, where M is what the rest of the coordinates outside r leave of
    the term's block of G + S + Gᵣᵀ Sᵣ⁻¹ Gᵣ.
    """

    def __init__(self, fit: PenalisedFit, random: NDArray[np.bool_]) -> None:
        self.fit, self.fixed, self.random = fit, np.flatnonzero(~random), np.flatnonzero(random)
        self._spread = fit.weighted[:, random].T @ fit.weighted / np.sqrt(fit.penalty[random])[:, None]

    @cached_property
    def _ordered(self) -> FloatArray:
        """A triangular root of G + S with the random effects last."""
        order = np.append(self.fixed, self.random)
        return np.triu(self.fit.root) if (np.diff(order) > 0).all() else triangular(self.fit.root[:, order])

    def _root(self, own: NDArray[np.bool_]) -> FloatArray:
        """Of G + S + Gᵣᵀ Sᵣ⁻¹ Gᵣ on the fixed coordinates, followed by the random ones that are `own`."""
        n, size = len(self.fixed), len(self.fixed) + int(own.sum())
        columns = self._ordered[:, np.append(np.ones(n, dtype=bool), own)]
        upper = np.pad(columns[:n], [(0, size - n), (0, 0)])
        if own.any():
            upper[n:, n:] = triangular(columns[n:, n:])
        if own.all():
            return upper
        rows = self._spread[np.ix_(~own, np.append(self.fixed, self.random[own]))]
        result: FloatArray = dtpqrt(0, min(size, 32), upper, rows)[0]
        return result

    @cached_property
    def _fixed_half(self) -> FloatArray:
        if len(self.random) == 0:
            return self.fit.half
        return _inverted(self._root(np.zeros(len(self.random), dtype=bool)))

    def __call__(self, term: Indices) -> Significance:
        fit, term = self.fit, np.sort(term)
        own = np.isin(self.random, term)
        others = self.random[~own]
        noise = np.sqrt(fit.penalty[others])[:, None] * fit.inverse[np.ix_(others, term)]
        rows = np.concatenate([fit.beta[None, term], fit.response[:, term], noise])
        if own.any():
            rows = rows @ self._root(own)[-len(term) :, -len(term) :].T
        else:  # M⁻¹ is a block of one inverse, which serves every such term
            upper = triangular(self._fixed_half[np.searchsorted(self.fixed, term)].T)
            rows = solve_triangular(upper, rows.T, trans="T", check_finite=False).T
        weights = np.linalg.eigvalsh(rows[1:].T @ rows[1:])
        if (df := _rank(weights)) == 0:
            return _UNTESTABLE
        form = float(rows[0] @ rows[0]) / fit.scale
        return _reported(df, form, upper_tail(form, weights[-df:], fit.residual_df), fit.residual_df)


def smooth_tests(
    fit: PenalisedFit, terms: Sequence[Indices], random: NDArray[np.bool_] | None = None
) -> list[Significance]:
    """A test for each term. `random` marks the coordinates of those terms that are random effects."""
    if not (0 < fit.scale < math.inf and fit.residual_df > 0):
        return [_UNTESTABLE] * len(terms)
    penalised = fit.penalty > 0
    variance_test = _VarianceTests(fit, penalised & (False if random is None else random))
    return [
        variance_test(term)
        if len(term) and penalised[term].all()
        else curve_test(fit, term, fit.scale * fit.inverse[np.ix_(term, term)], fit.residual_df)
        for term in terms
    ]
