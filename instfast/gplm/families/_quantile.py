"""A quantile τ of the response. The deviance is 2 Σ w ρ(r), for the check loss ρ(r) = r (τ − [r < 0])."""

from dataclasses import dataclass
from typing import Any, Self

from ._family import Family
from ._loss import Loss

_FAINT = 1e-4  # of a curvature that only keeps the Hessian regular


@dataclass(frozen=True)
class Quantile(Family):
    quantile: float
    zero: float = 0.0  # a row with a smaller residual is fitted exactly
    band: float = 0.0  # the rows with smaller residuals give the density

    name = method = "quantile"
    laplace = has_likelihood = False
    covariances = ("bayesian", "sandwich", "clustered")

    @classmethod
    def of(cls, settings: Any) -> Self:
        if settings.quantile >= 1:
            raise ValueError(f"quantile must be below 1, as 0.9 is for 90%; got {settings.quantile}")
        return cls(settings.quantile)

    @property
    def loss(self) -> Loss:
        """Its curvature is Powell's estimate of the density. The fit has put some residuals at zero, so
        those say nothing about it."""
        height = 0.5 / self.band
        curvature = _FAINT * height, self.band, height, _FAINT
        return Loss(self.name, (self.quantile, self.zero, *curvature))

    def rounded(self, width: float, trace: float) -> Loss:
        """With a parabola within `width`, and a `trace` of the curvature 1 / 2|r| that bounds it beyond."""
        height = 0.5 / width
        return Loss(self.name, (self.quantile, width, height, width, height, trace / 2))

    def with_density(self, density: float) -> Loss:
        """With the same one for every row."""
        return Loss(self.name, (self.quantile, self.zero, density, float("inf"), density, 0.0))


@dataclass(frozen=True)
class HeldLoss(Family):
    """One of those losses, for code that asks a family for it."""

    held: Loss

    name = "quantile"
    laplace = has_likelihood = False

    @property
    def loss(self) -> Loss:
        return self.held
