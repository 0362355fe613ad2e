"""The fit of a quantile with its checks. Every covariance is a sandwich around the residuals' density."""

import operator
from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.linalg import cho_solve

from .._core import FloatArray
from ._bins import most_bins, sampled_edges
from ._rows import ModelRows
from ._settings import Settings
from .families._family import Family
from .families._loss import Loss
from .families._quantile import HeldLoss, Quantile
from .inference import _diagnostics as words
from .inference._adequacy import ResidualCheck
from .inference._bread import Bread
from .inference._clusters import support
from .inference._covariances import Uncertainty, listed, uncertainty
from .inference._residuals import read_residuals
from .solve._basis import Basis
from .solve._moments import Moments
from .solve._passes import GramianPasses, projected_blocks
from .solve._quantile import QuantileSolver
from .terms._design import Design

_MOST_TIED = 0.15  # of the rows that give the density
_TOO_FEW, _FEW = 2.5, 8.0  # rows near the quantile, on which an error rests
_BEYOND = 10  # the rows beyond the quantile in each bin of the basis check


def _near_rows(design: Design, raw: FloatArray, loss: Loss, rows: ModelRows, n_threads: int) -> FloatArray:
    """With v = c a² for each direction: Σ v and Σ v² within the band; Σ v; the rows fitted exactly."""
    total, (_, _, inner, _, outer, _) = np.zeros((4, len(raw) - 1)), loss.parameters
    for block, _, (curvature,), (products,) in projected_blocks(design, raw, loss, rows, n_threads):
        weights = np.ones(len(curvature)) if block.weight is None else block.weight.astype(np.float64)
        is_near, is_exact = ((curvature == weights * height) & (weights > 0) for height in (outer, inner))
        near = curvature[is_near, None] * products[is_near] ** 2
        total[:3] += (
            near.sum(axis=0),
            np.sum(near**2, axis=0),
            np.einsum("i,ij,ij->j", curvature, products, products),
        )
        total[3] += np.count_nonzero(is_exact)
    return total


class QuantileFit:
    separation = outcome = None

    def __init__(
        self,
        basis: Basis,
        moments: Moments,
        family: Family,
        settings: Settings,
        passes: GramianPasses | None,
    ) -> None:
        assert passes is not None
        assert isinstance(family, Quantile)
        self.n_samples = moments.factor.n_samples
        self._solver = QuantileSolver(passes, family, settings, self.n_samples)
        self.estimate, local = self._solver.estimate()
        self.passes, self._n_near = self._solver.passes, local.n_clipped
        self.basis, self._failure = self.passes.basis, ""
        bread = Bread(self.basis, self.estimate)
        self.residuals = read_residuals(self.passes, self.estimate, bread, {})
        self.uncertainty = self._checked(self._sandwiches(bread), bread)

    def _sandwiches(self, bread: Bread) -> Uncertainty:
        """A score has the variance τ (1 − τ) w² in every row, while the density differs, so the default too
        must be Powell's sandwich."""
        found = uncertainty(self.basis, self.estimate, self.n_samples, bread, self.residuals, None, {})
        assert found.posterior is not None
        middles, covariances = found.posterior.middles, found.covariances
        return found._replace(
            covariances={**covariances, "bayesian": covariances["sandwich"].copy()},
            posterior=found.posterior._replace(middles={**middles, "bayesian": middles["sandwich"]}),
        )

    def _checked(self, found: Uncertainty, bread: Bread) -> Uncertainty:
        """Blank the errors for which there is no density, and describe them and the shaky ones."""
        basis, estimate, posterior = self.basis, self.estimate, found.posterior
        assert posterior is not None
        raw = (basis.to_raw @ np.column_stack([estimate.beta, bread.inverse @ bread.unit.T])).T
        job = partial(_near_rows, basis.design, raw, estimate.family.loss)
        near, squares, whole, exact = self.passes.rows.reduce(job, operator.add, self.passes.n_threads)
        n_tied, n_near = exact[0] - len(estimate.beta), self._n_near - exact[0]
        if n_tied > max(_MOST_TIED * n_near, 2):
            self._failure = (
                f"{exact[0] / self.n_samples:.1%} of the responses are tied at the fitted quantile, so "
                "it has no density and the standard errors are NaN. If y is rounded, add uniform noise of "
                "one unit of the rounding to it; otherwise choose another quantile."
            )
        elif n_near < max(found.freedom.sum(), _TOO_FEW):
            self._failure = (
                f"only {n_near:.0f} rows lie near the fitted quantile, which is too few to estimate its "
                "density, so the standard errors are NaN. Use more rows, fewer terms or a quantile nearer "
                "to 0.5."
            )
        if self._failure:
            return found._replace(
                covariances={kind: matrix * np.nan for kind, matrix in found.covariances.items()},
                posterior=posterior._replace(scale=np.nan),
                doubts=dict.fromkeys(found.covariances, self._failure),
            )
        counts = np.where(near > 0.5 * whole, support(near, squares), 0)
        few = (counts < _FEW) & (bread.seen > 0.5)
        lost = few & (counts < _TOO_FEW)
        for matrix in found.covariances.values():
            matrix[lost] = matrix[:, lost] = np.nan
        parts = [
            f"the errors of {listed(np.array(basis.names)[which].tolist())} {verdict}"
            for which, verdict in [(lost, "are NaN"), (few & ~lost, "are unreliable")]
            if which.any()
        ]
        if not parts:
            return found
        doubt = (
            f"{', and '.join(parts)}, since too few of the rows that determine them lie near the quantile. "
            "Merge rare levels, or choose a quantile nearer to 0.5."
        )
        doubts = {kind: f"{doubt} {found.doubts.get(kind, '')}".strip() for kind in found.covariances}
        return found._replace(doubts=doubts)

    def in_the_residuals(self) -> Iterator[words.Finding]:
        """The bases are checked with one density for all rows, since that of a bin would be mostly noise."""
        if self._failure:
            yield words.Finding(self._failure, words.InferenceWarning)
            return
        basis, n, family = self.basis, self.n_samples, self.estimate.family
        assert isinstance(family, Quantile)
        most = most_bins(n, n * self._solver.exact.tail / _BEYOND)
        if not (edges := sampled_edges(basis.design.structure, self.passes.rows.noted.sample, most)):
            return
        loss = family.with_density(self.estimate.curvature / basis.weight)
        even, local = self._solver.expanded(self.estimate._replace(family=HeldLoss(loss)), loss)
        found = read_residuals(self.passes, even, Bread(basis, even), edges).sums
        # The check needs the scores to balance the penalty, but those of the rows that are fitted exactly are
        # not known. One step of the quadratic model restores the balance.
        penalty = basis.penalty_rows(even.lambdas)
        step = cho_solve((even.root, False), local.u @ local.R - (penalty @ even.beta) @ penalty)
        for sums in found.bins.values():
            sums[..., -2] -= sums[..., :-2] @ (basis.to_raw @ step)
        even = even._replace(beta=even.beta + step)
        check = ResidualCheck(basis, even, n, self.uncertainty.scale, self.residuals.clustering)
        for shortfall in check.shortfalls(found.bins):
            yield words.inadequate_basis(basis, shortfall, False)
