"""Responses that may be any number."""

from dataclasses import dataclass
from typing import Any, Self

from ._family import Family
from ._loss import Loss


@dataclass(frozen=True)
class Gaussian(Family):
    name = "squared"
    method = "least squares"
    laplace = False


@dataclass(frozen=True)
class Huber(Family):
    epsilon: float
    corner: float = 0.0  # ε times the robust scale

    name = method = "huber"
    laplace = has_likelihood = False

    @classmethod
    def of(cls, settings: Any) -> Self:
        return cls(settings.epsilon)

    @property
    def loss(self) -> Loss:
        return Loss(self.name, (self.corner,))
