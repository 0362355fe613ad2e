"""The inverse Hessian, by way of white coordinates: those in which G + S is the identity."""

import numpy as np

from ..._core import FloatArray
from ..._moments import inverse_of_triangle
from ..solve._basis import Basis
from ..solve._newton import Estimate
from ..solve._products import sparse_times


class Bread:
    def __init__(self, basis: Basis, estimate: Estimate, held: FloatArray | None = None) -> None:
        """`held` are rows for the part of the Hessian that the penalty on absorbed effects gives."""
        self.held = np.empty((0, len(estimate.root))) if held is None else held
        self.inverse = inverse_of_triangle(estimate.root)  # from white coordinates
        self.half = sparse_times(basis.to_reported, self.inverse)
        lengths = np.linalg.norm(self.half, axis=1)
        self.unit = self.half / np.where(lengths > 0, lengths, 1)[:, None]  # which keeps sums in range
        # The share of each coefficient's variance that is due to the rows, and not to the penalties.
        if estimate.fisher is None:  # the two shares then add to one, and the penalties have fewer rows
            rows = np.vstack([basis.penalty_rows(estimate.lambdas), self.held])
            self.seen = np.maximum(
                (lengths > 0) - np.sum((rows @ self.inverse @ self.unit.T) ** 2, axis=0), 0
            )
        else:
            directions = self.inverse @ self.unit.T
            whole, own = (np.sum((rows @ directions) ** 2, axis=0) for rows in (estimate.weighted, self.held))
            self.seen = whole - own

    def variances(self, gramian: FloatArray) -> FloatArray:
        """Of the coefficients over their Bayesian ones, from a Gramian in white coordinates."""
        result: FloatArray = np.sum(self.unit @ gramian * self.unit, axis=1)
        return result
