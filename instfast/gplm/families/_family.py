"""The seam for losses. A new one is a subclass of `Family`, listed in `_table.FAMILIES`, and its kernel."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..._core import FloatArray
from ..._data import Batch
from ._links import IDENTITY, Link
from ._loss import Loss
from ._responses import Responses
from ._saturated import Saturated

COVARIANCES = ("bayesian", "frequentist", "sandwich", "clustered")


class Extra(NamedTuple):
    """A parameter that REML estimates, in a coordinate in which the score is roughly quadratic."""

    place: float
    low: float
    high: float
    stride: float  # the longest step to trust
    family_at: Callable[[float], "Family"]


@dataclass(frozen=True)
class Family:
    """Its fields are what the kernel needs beside the rows. A fit replaces those that it estimates."""

    name: ClassVar[str]
    method: ClassVar[str] = "newton"  # which of `solve/_estimating.METHODS` fits it
    known_scale: ClassVar[bool] = False
    covariances: ClassVar[tuple[str, ...]] = COVARIANCES
    laplace: ClassVar[bool] = (
        True  # whether REML must follow the curvature as it changes with the coefficients
    )
    # What some coefficients could predict exactly by growing without bound: "zeros", "classes" or nothing.
    separates: ClassVar[str | None] = None
    has_likelihood: ClassVar[bool] = True
    domain: ClassVar[str | None] = None  # of y, in words, unless that is any number
    links: ClassVar[tuple[str, ...]] = ("identity",)  # those that users may name
    options: ClassVar[tuple[str, ...]] = ()  # which of "power" and "theta" they may give

    @classmethod
    def of(cls, settings: Any) -> Self:
        return cls()

    @property
    def link(self) -> Link:
        return IDENTITY

    @property
    def n_predictors(self) -> int:
        return 1

    @property
    def loss(self) -> Loss:
        return Loss(self.name)

    @property
    def observed_loss(self) -> Loss:
        """For Newton's method and REML."""
        return self.loss

    @property
    def scale_estimate(self) -> str:
        """For the covariances, unless the scale is known: "pearson", "fletcher" or "reml"."""
        return "pearson"

    @property
    def absorbs(self) -> bool:
        """Whether effects can be eliminated from its passes."""
        return self.method in ("least squares", "newton", "huber")

    @property
    def rises_with_code(self) -> int:
        """−1 if a larger y, which is then the code of a class, means a smaller linear predictor."""
        return 1

    @property
    def is_canonical(self) -> bool:
        """Whether the covariances can take the curvature for Fisher's weight."""
        return True

    @property
    def parameters(self) -> dict[str, float]:
        """Those that users may read."""
        return {}

    def is_outside(self, y: NDArray[Any]) -> NDArray[np.bool_]:
        """Which responses lie outside the `domain`. NaN does not, since it is named elsewhere."""
        raise NotImplementedError

    def require_domain(self, block: Batch) -> None:
        assert block.y is not None
        if self.domain is not None and (bad := self.is_outside(block.y)).any():
            row = int(np.argmax(bad))
            raise ValueError(
                f'the "{self.name}" loss needs {self.domain}, but y is {block.y[row]} at row {block.row(row)}'
            )

    def on_link_scale(self, block: Batch) -> FloatArray | None:
        """y carried roughly there, for a start by least squares. None if it is there already."""
        return None

    def summarise(self, block: Batch) -> Responses:
        """What `saturated` needs of these rows. The first pass takes it."""
        return Responses()

    def carried(self, responses: Responses, earlier: Self) -> Responses | None:
        """The summary for this family from that for an `earlier` one, or None if the rows must be read."""
        return responses

    def saturated(self, responses: Responses, total: float) -> Saturated:
        """`total` is the third of the kernel's totals."""
        return Saturated(responses.constant)

    def extra(self, responses: Responses) -> Extra | None:
        return None

    def doubts(self, responses: Responses) -> list[str]:
        """Warnings about the estimate of that parameter."""
        return []

    def start(self, beta: FloatArray, *, has_offset: bool) -> FloatArray:
        """From the coefficients of that least-squares fit."""
        return beta

    def predicts(self, eta: FloatArray, y: NDArray[Any]) -> NDArray[np.bool_]:
        """If it separates classes: the rows that a growing multiple of η would fit exactly."""
        raise NotImplementedError

    def most_bins(self, information: float) -> float:
        """For the check of the bases, given Σ curvature over the mean weight."""
        return np.inf
