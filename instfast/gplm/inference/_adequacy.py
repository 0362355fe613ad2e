"""Whether each smooth can follow its column. Where it cannot, θ takes up what it misses.

The residuals are summed over many bins of the column. A score test then asks what a step function on those
bins would add to the model, and how far θ would move. On long data every flaw is significant, so it must
also be large to count.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.blas import dsyrk
from scipy.linalg.lapack import dpotrf
from scipy.special import chdtri, ndtri

from ..._core import FloatArray, cached_property
from ..._moments import inverse_of_triangle
from ..solve._basis import Basis, Placed
from ..solve._newton import Estimate
from ..solve._products import sparse_times
from ..solve._smoothing import Quadratic, estimated_terms
from ..terms._coefficients import INTERCEPT
from ..terms._splines import SplineTerm

_FALSE_ALARMS = 5e-4  # for each of the two tests on a column
_RIDGE = 1e-3  # for the steps that the model already holds
_LARGE_MOVE = 2.0  # in standard errors
# What is missed, as a share of the residual variance; and that share times its share of the curve's variance.
_LEAST_SHARE, _LEAST_PRODUCT = 2e-3, 1e-3


class Shortfall(NamedTuple):
    part: Placed
    column: int
    evidence: str
    penalty: float | None = (
        None  # a smaller one, if the basis would do and only the chosen penalty is at fault
    )


def _size_of_curve(basis: Basis, estimate: Estimate, part: Placed) -> float:
    """Σ c h², about its mean if the model has an intercept."""
    own = np.concatenate([other.coordinates for other in basis.parts if other.term is part.term])
    values = estimate.weighted[:, own] @ estimate.beta[own]
    if basis.owners[0] == INTERCEPT:
        constant = estimate.weighted[:, 0]
        values = values - constant * (constant @ values) / (constant @ constant)
    return float(values @ values)


def _least_scale(basis: Basis, estimate: Estimate, n_samples: int) -> float:
    """Residuals below this are the rounding of the sums."""
    varying = np.where(np.array(basis.owners) == INTERCEPT, 0, estimate.beta)
    sizes = np.linalg.norm(estimate.weighted @ np.column_stack([varying, estimate.beta]), axis=0)
    return float((sizes @ [1e-6, 1e-13]) ** 2 / n_samples + 1e-280)


def _root_of_rest(known: FloatArray) -> FloatArray:
    """Of the steps' Gramian, less the part that the model holds."""
    rest = dsyrk(-1.0, known.T, trans=1, lower=1)
    rest[np.diag_indices(len(rest))] += 1 + _RIDGE
    root, failed = dpotrf(rest, lower=True, overwrite_a=True, clean=False)
    if failed:
        raise np.linalg.LinAlgError("the steps' Gramian is not positive")
    return np.asarray(root)


def _solved(root: FloatArray, right: FloatArray, trans: Literal["N", "T"] = "N") -> FloatArray:
    return np.asarray(solve_triangular(root, right, trans, lower=True, check_finite=False))


class _Start(NamedTuple):
    """The fit with some penalties all but removed, in coordinates where its Hessian is the identity."""

    to_white: FloatArray  # from the raw design
    theta: FloatArray  # to θ
    step: FloatArray  # from the fit as it is


class ResidualCheck:
    """`inflation` multiplies the variance of a sum of scores, as dependence within groups does."""

    def __init__(
        self, basis: Basis, estimate: Estimate, n_samples: int, scale: float, inflation: float
    ) -> None:
        self.basis, self.estimate, self.n_samples, self.inflation = basis, estimate, n_samples, inflation
        self.scale = max(scale, _least_scale(basis, estimate, n_samples))
        self._is_theta = np.arange(len(basis.names)) % (len(basis.names) // basis.n_predictors) > 0

    @cached_property
    def _quadratic(self) -> Quadratic:
        return Quadratic(self.basis, self.estimate.weighted, np.zeros(len(self.estimate.weighted)))

    def _relaxed(self, relaxed: list[int]) -> FloatArray:
        lambdas, curvatures = self.estimate.lambdas.copy(), np.sum(self.estimate.weighted**2, axis=0)
        # Where the line can stand for a whole smooth, a smaller penalty would only magnify rounding.
        least = [1e-12 * np.median(curvatures[own > 0] / own[own > 0]) for own in self.basis.diagonals]
        faint = np.maximum(np.exp(self._quadratic.log_bounds[:, 0] + 5), least)
        lambdas[relaxed] = np.minimum(lambdas, faint)[relaxed]
        return lambdas

    def _start(self, relaxed: list[int]) -> _Start:
        basis, estimate = self.basis, self.estimate
        lambdas = self._relaxed(relaxed) if relaxed else estimate.lambdas
        is_fitted = not relaxed and estimate.fisher is None
        inverse = inverse_of_triangle(estimate.root if is_fitted else self._quadratic.solve(lambdas)[1])
        step = (basis.penalty(estimate.lambdas) - basis.penalty(lambdas)) * estimate.beta @ inverse
        theta = sparse_times(basis.to_reported[self._is_theta], inverse)
        return _Start(sparse_times(basis.to_raw, inverse), theta, step)

    def _evidence(self, start: _Start, bins: tuple[FloatArray, FloatArray], part: Placed) -> str | None:
        """What the bins of one column show against its smooth, if anything."""
        predictor = part.span.start // self.basis.design.size
        sums, masses = (own[predictor] for own in bins)
        sums, masses = sums[masses > 1e-12 * masses.max()], masses[masses > 1e-12 * masses.max()]
        lengths = np.sqrt(masses)
        known = sums[:, :-2] @ start.to_white / lengths[:, None]
        try:
            root = _root_of_rest(known)
        except np.linalg.LinAlgError:  # rounding has made the model seem to hold more than all of some steps
            left, roots, right = np.linalg.svd(known, full_matrices=False)
            root = _root_of_rest(known := left * np.minimum(roots, 1) @ right)
        news = _solved(root, sums[:, -2] / lengths - known @ start.step)
        # A bin's own squares allow for unequal variances, and the model's for a bin without events.
        variances = np.maximum(sums[:, -1] / masses, self.scale) * self.inflation
        missed = news @ news - self.scale * len(news)
        share = float(np.clip(missed / (self.scale * self.n_samples), 0, 1))

        errors, pull = np.linalg.norm(start.theta, axis=1), _solved(root, news, "T") @ known
        moves = np.abs(start.theta @ pull) / np.where(errors > 0, errors, 1)
        if len(moved := np.flatnonzero(moves > _LARGE_MOVE * np.sqrt(self.scale))):
            pulls = _solved(root, known @ start.theta[moved].T / errors[moved])
            # A missed pattern that has nothing to do with a column moves its coefficient as noise would.
            noise = np.sqrt(variances @ pulls**2 + share * self.scale * self.inflation)
            sure = moves[moved] > -ndtri(_FALSE_ALARMS / 2 / np.count_nonzero(errors)) * noise
            if sure.any():
                worst = moved[np.argmax(moves[moved] * sure)]
                name = np.array(self.basis.names)[self._is_theta][worst]
                move = f"about {moves[worst] / np.sqrt(self.scale):.1f} standard errors"
                return f"a finer curve would move the coefficient of {name} by {move}"
        large = share > _LEAST_SHARE and share * missed > _LEAST_PRODUCT * _size_of_curve(
            self.basis, self.estimate, part
        )
        if large and np.sum(news**2 / variances) > chdtri(len(news), _FALSE_ALARMS):
            return f"a finer curve would explain about {share:.1%} of the residual variance"
        return None

    def shortfalls(
        self, sums: dict[int, FloatArray], masses: dict[int, FloatArray] | None = None
    ) -> Iterator[Shortfall]:
        basis = self.basis
        # A penalty that the user chose is no fault of the basis, so the test starts from a fit without it.
        held = set(range(len(basis.penalties))) - set(estimated_terms(basis))
        start = self._start(given := sorted(i for i in held if basis.part_of(i).term.follows_its_columns))
        for column, own_sums in sums.items():
            constants = own_sums[:, :, : -2 : basis.design.size].diagonal(axis1=0, axis2=2).T
            bins = own_sums, constants if masses is None else masses[column]
            # Of several smooths of a column, blame the spline with the fewest columns.
            suspects = [p for p in basis.parts if p.term.follows_its_columns and column in p.term.columns]
            term = max(
                reversed(suspects), key=lambda p: (isinstance(p.term, SplineTerm), -len(p.term.inputs))
            ).term
            by_predictor = {p.span.start // basis.design.size: p for p in suspects if p.term is term}
            found = ((part, self._evidence(start, bins, part)) for part in by_predictor.values())
            if (first := next(((part, text) for part, text in found if text), None)) is None:
                continue
            (part, evidence), penalty = first, None
            own = [index for index in range(len(basis.penalties)) if basis.part_of(index).term is term]
            if isinstance(term, SplineTerm) and not self._evidence(self._start([*given, *own]), bins, part):
                roots = np.linalg.svd(self.estimate.weighted[:, part.block], compute_uv=False)
                penalty = float(np.median(roots) ** 2 / 10)
            yield Shortfall(part, column, evidence, penalty=penalty)
