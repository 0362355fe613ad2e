"""The inverse Hessian, by way of white coordinates: those in which G + S is the identity."""

import numpy as np
from scipy.linalg import solve_triangular

from ..._core import FloatArray
from ..solve._basis import Basis
from ..solve._newton import Estimate


class Bread:
    def __init__(self, basis: Basis, estimate: Estimate, held: FloatArray | None = None) -> None:
        """`held` are rows for the part of the Hessian that the penalty on absorbed effects gives."""
        self.held = np.empty((0, len(estimate.root))) if held is None else held
        self.inverse = solve_triangular(estimate.root, np.eye(len(estimate.root)))  # from white coordinates
        self.half = basis.to_reported @ self.inverse
        lengths = np.linalg.norm(self.half, axis=1)
        self.unit = self.half / np.where(lengths > 0, lengths, 1)[:, None]  # which keeps sums in range
        # The share of each coefficient's variance that is due to the rows, and not to the penalties.
        directions = self.inverse @ self.unit.T
        self.seen = np.sum((estimate.weighted @ directions) ** 2, axis=0) - np.sum(
            (self.held @ directions) ** 2, axis=0
        )

    def variances(self, gramian: FloatArray) -> FloatArray:
        """Of the coefficients over their Bayesian ones, from a Gramian in white coordinates."""
        result: FloatArray = np.sum(self.unit @ gramian * self.unit, axis=1)
        return result
