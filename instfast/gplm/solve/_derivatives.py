"""The gradients and Hessians of the parts of REML and GCV in ρ = log λ, and Newton's step from them.

The coordinates are z = √S γ, in which the whole penalty is the identity and penalty j is the diagonal aⱼ.
With B the inverse Hessian there, dz/dρⱼ = −B aⱼ z and dB/dρⱼ = −B aⱼ B.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..._core import FloatArray

_LONGEST = 3.0  # step in any ρ
_STRETCH = 4.0
_HALVINGS = 12


@dataclass(frozen=True)
class Derivatives:
    gradient: FloatArray
    hessian: FloatArray

    @classmethod
    def of(cls, gradient: FloatArray, cross: FloatArray) -> "Derivatives":
        """λ is its own derivative in ρ, which repeats the gradient on the diagonal."""
        return cls(gradient, np.diag(gradient) + cross)

    def __add__(self, other: "Derivatives") -> "Derivatives":
        return Derivatives(self.gradient + other.gradient, self.hessian + other.hessian)

    def over(self, divisor: float) -> "Derivatives":
        return Derivatives(self.gradient / divisor, self.hessian / divisor)

    def logged(self, value: float, multiple: float) -> "Derivatives":
        """Of a multiple of the logarithm of a function that has this value."""
        slopes = self.gradient / value
        return Derivatives(multiple * slopes, multiple * (self.hessian / value - np.outer(slopes, slopes)))


class Sensitivity:
    """`shares` are the rows aⱼ, and B = half halfᵀ."""

    def __init__(self, shares: FloatArray, half: FloatArray, z: FloatArray) -> None:
        self.shares, self.z, self.inverse = shares, z, half @ half.T
        self.moves = -(shares * z) @ self.inverse

    def linear(self, c: FloatArray) -> Derivatives:
        """cᵀz, for constant c in these coordinates."""
        cross = (self.shares * (self.inverse @ c)) @ self.moves.T
        return Derivatives.of(self.moves @ c, -cross - cross.T)

    def deviance(self) -> Derivatives:
        """The misfit plus the penalty, which is stationary in z."""
        return Derivatives.of(self.shares @ self.z**2, 2 * (self.shares * self.z) @ self.moves.T)

    def misfit(self) -> Derivatives:
        """Its gradient in z is −2z, and its Hessian 2 (B⁻¹ − I)."""
        first = self.linear(-2 * self.z)
        return Derivatives(
            first.gradient, first.hessian - 2 * (self.shares * self.z + self.moves) @ self.moves.T
        )

    def volume(self) -> Derivatives:
        """½ log|RᵀR + S| − ½ log|S|."""
        shares = self.shares
        return Derivatives.of(
            shares @ (self.inverse.diagonal() - 1), (shares - shares @ self.inverse**2) @ shares.T
        ).over(2)

    def shrinkage(self) -> Derivatives:
        """tr B."""
        gap = self.inverse - self.inverse @ self.inverse
        return Derivatives.of(
            self.shares @ gap.diagonal(), -2 * self.shares @ (self.inverse * gap) @ self.shares.T
        )


def newton_step(gradient: FloatArray, hessian: FloatArray, moving: NDArray[np.bool_]) -> FloatArray:
    """With the curvatures made positive, and raised where a direction would otherwise go too far."""
    values, vectors = np.linalg.eigh(hessian[np.ix_(moving, moving)])
    slopes, step = gradient[moving] @ vectors, np.zeros(len(gradient))
    step[moving] = -vectors @ (slopes / np.maximum(np.abs(values), np.abs(slopes) / _LONGEST + 1e-300))
    return step * min(1.0, _LONGEST / (np.abs(step).max() + 1e-300))


def trial_steps(step: FloatArray, last: FloatArray) -> Iterator[FloatArray]:
    """On a tail like exp(∓ρ) every step of Newton's is ±1, so after two a longer one is tried first."""
    if (on_tail := (np.abs(step * last - 1) < 0.2) & (np.abs(step - last) < 0.2)).any():
        yield np.where(on_tail, _STRETCH * step, step)
    yield from (step / 2**count for count in range(_HALVINGS))
