"""Responses that are classes. The kernels read their codes, which follow the order of appearance."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from ..._core import FloatArray
from ..._data import Batch
from ._family import Family
from ._links import CHANCES, LOGIT, Link
from ._loss import Loss


@dataclass(frozen=True)
class Classes(Family):
    codes: tuple[int, ...] = (0, 1)  # of the classes in sort order; the first is the baseline

    known_scale = True
    separates = "classes"
    odds_multiple: ClassVar[float] = 1  # the log-odds over η
    links: ClassVar[tuple[str, ...]] = ()

    @property
    def threshold(self) -> float:
        """The η at which two classes are equally likely."""
        return float(CHANCES[self.link.name].predictor(np.array(0.5)))

    @property
    def link(self) -> Link:
        return LOGIT

    @property
    def loss(self) -> Loss:
        return Loss(self.name, self.codes[1:])

    def with_classes(self, codes: tuple[int, ...], classes: list[Any]) -> "Classes":
        if len(codes) > 2:
            raise ValueError(
                f'Only binary classification is supported by the "{self.name}" loss, and y has the classes '
                f'{classes}. Use loss="logistic" with the logit link.'
            )
        return replace(self, codes=codes)

    @property
    def rises_with_code(self) -> int:
        return 1 if self.codes[1] > self.codes[0] else -1

    def signs(self, y: NDArray[Any]) -> FloatArray:
        return np.where(y == self.codes[1], 1.0, -1.0)

    def on_link_scale(self, block: Batch) -> FloatArray:
        """The order of the classes is not known yet."""
        assert block.y is not None
        signs = np.where(block.y == 0, -1.0, 1.0)
        return signs if block.y.dtype.kind != "f" else np.where(np.isfinite(block.y), signs, block.y)

    def start(self, beta: FloatArray, *, has_offset: bool) -> FloatArray:
        """Least squares on ±1 is half of the logistic loss's first Newton step from zero."""
        sign = {(0, 1): 1, (1, 0): -1}.get(self.codes, 0)  # type: ignore[arg-type]
        return beta * (0 if has_offset else 2 * sign / self.odds_multiple)

    def predicts(self, eta: FloatArray, y: NDArray[Any]) -> NDArray[np.bool_]:
        return eta[0] * self.signs(y) > 0  # type: ignore[no-any-return]

    def probabilities(self, eta: FloatArray) -> FloatArray:
        """With a row for each of those of `eta`."""
        eta = self.odds_multiple * eta
        return np.hstack([CHANCES[self.link.name].complement(eta), self.link.mean(eta)])

    def probability_slopes(self, eta: FloatArray) -> FloatArray:
        """For each row, class and predictor."""
        slope = self.odds_multiple * self.link.slope(self.odds_multiple * eta)
        return np.stack([-slope, slope], axis=1)


@dataclass(frozen=True)
class Logistic(Classes):
    link_name: str = "logit"

    name = "logistic"
    links = tuple(CHANCES)

    @classmethod
    def of(cls, settings: Any) -> Self:
        return cls(link_name=settings.link or "logit")

    @property
    def link(self) -> Link:
        return CHANCES[self.link_name].link

    @property
    def loss(self) -> Loss:
        return (
            super().loss
            if self.is_canonical
            else Loss("binary", (CHANCES[self.link_name].code, self.codes[1]))
        )

    @property
    def is_canonical(self) -> bool:
        return self.link_name == "logit"

    def start(self, beta: FloatArray, *, has_offset: bool) -> FloatArray:
        """The logit's slope at ½ is ¼."""
        return super().start(beta, has_offset=has_offset) / (4 * self.link.slope(np.array(self.threshold)))

    def with_classes(self, codes: tuple[int, ...], classes: list[Any]) -> Classes:
        if len(codes) > 2 and not self.is_canonical:
            raise ValueError(
                f'Only binary classification is supported by the "{self.link_name}" link, and y has the '
                f"classes {classes}. Leave link out."
            )
        return Multinomial(codes) if len(codes) > 2 else replace(self, codes=codes)


@dataclass(frozen=True)
class Multinomial(Classes):
    """The logistic loss for more than two classes. Each predictor is a log-odds against the first class."""

    name = "logistic"

    @property
    def n_predictors(self) -> int:
        return len(self.codes) - 1

    @property
    def loss(self) -> Loss:
        return Loss("multinomial", self.codes[1:])

    def predicts(self, eta: FloatArray, y: NDArray[Any]) -> NDArray[np.bool_]:
        return np.take(self.codes, np.pad(eta, [(1, 0), (0, 0)]).argmax(axis=0)) == y  # type: ignore[no-any-return]

    def probabilities(self, eta: FloatArray) -> FloatArray:
        result: FloatArray = softmax(np.pad(eta, [(0, 0), (1, 0)]), axis=1)
        return result

    def probability_slopes(self, eta: FloatArray) -> FloatArray:
        p = self.probabilities(eta)
        result: FloatArray = p[:, :, None] * (np.eye(len(self.codes))[:, 1:] - p[:, None, 1:])
        return result


@dataclass(frozen=True)
class Exponential(Classes):
    """It is not a likelihood."""

    name = "exponential"
    covariances = ("sandwich", "clustered")
    laplace = has_likelihood = False
    odds_multiple = 2

    def most_bins(self, information: float) -> float:
        """The curvature is the size of the score, so steps on b bins inflate θ by about b / √information
        standard errors."""
        return float(1.5 * np.sqrt(information))


@dataclass(frozen=True)
class Hinge(Classes):
    """It has no curvature at all."""

    name = method = "hinge"
    covariances = ()
    laplace = has_likelihood = False
