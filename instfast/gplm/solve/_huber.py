"""Huber's loss, whose scale is estimated beside the coefficients."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from ..._core import FloatArray
from ..families._real import Huber
from ._newton import Estimate, Newton, Revision, effective_freedom
from ._passes import Local
from ._smoothing import Quadratic


def _corner(corner: float, local: Local, epsilon: float, dof: float) -> float:
    """ε σ, where σ solves Huber's "proposal 2": Σ ψ² = dof · σ² E ψ(Z)², holding the clipped rows fixed."""
    tail, density = 2 * ndtr(-epsilon), np.exp(-(epsilon**2) / 2) / np.sqrt(2 * np.pi)
    target = dof * (1 - tail - 2 * epsilon * density + epsilon**2 * tail)
    inside, left = local.pearson - corner**2 * local.n_clipped, target - epsilon**2 * local.n_clipped
    return float(
        epsilon * np.sqrt(inside / left if inside > 0 and left > 0.05 * target else local.pearson / target)
    )


class HuberNewton(Newton):
    family: Huber

    def _chooser(self, beta: FloatArray, local: Local, quadratic: Quadratic) -> Quadratic:
        """Where every row is clipped there is no curvature, and a smooth would chase the
        outliers, so half of it is replaced by its expectation. The deviance grows with the outliers, and
        would make GCV smooth everything away, so Σ ψ² stands for it."""
        inside, misfit = max(1 - local.n_clipped / self.n_samples, 0.1), self._pearson(local)
        # A row of tiny curvature has a huge u, whose rounding would spread if that row were a pivot.
        R = np.concatenate([np.sqrt(inside) * self.basis.R, local.R]) / np.sqrt(2)
        u = np.pad(np.sqrt(2) * local.u, (len(self.basis.R), 0))
        return Quadratic(self.basis, R, R @ beta + u, misfit - float(u @ u), least_rest=misfit / 2)

    def _pearson(self, local: Local) -> float:
        """Over the share of rows that have curvature, as Huber's variance formula has it."""
        return local.pearson / max(1 - local.n_clipped / self.n_samples, 1 / self.n_samples)

    def _least_corner(self, beta: FloatArray) -> float:
        """Residuals below this are rounding. It follows the fitted values, which outliers do not inflate."""
        fitted, response = np.linalg.norm(self.basis.R @ beta), np.linalg.norm(self.basis.response)
        return float((1e-13 * fitted + 1e-26 * response) / np.sqrt(self.n_samples) + 1e-140)

    def begin(self, start: Estimate) -> tuple[FloatArray, Local]:
        corner = max(self.family.epsilon * np.sqrt(start.deviance / self.dof), self._least_corner(start.beta))
        self.family = replace(self.family, corner=corner)
        return super().begin(start)

    def _revise(self, beta: FloatArray, local: Local, root: FloatArray, penalty: FloatArray) -> Revision:
        self.dof = max(self.n_samples - self.basis.n_absorbed - effective_freedom(root, penalty).sum(), 1.0)
        least, before = self._least_corner(beta), self.family.corner
        corner = max(_corner(before, local, self.family.epsilon, self.dof), least)
        if abs(corner - before) <= 1e-6 * before + least:
            return Revision.NONE
        self.family = replace(self.family, corner=corner)
        return Revision.LARGE if corner < 0.8 * before else Revision.SMALL  # outliers still inflate the scale

    def _n_off_exact_fit(self, beta: FloatArray, local: Local) -> int:
        return int(local.n_clipped) if self.family.corner < 100 * self._least_corner(beta) else 0
