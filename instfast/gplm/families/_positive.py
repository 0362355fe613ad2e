"""Counts and amounts, with the log link."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._core import FloatArray
from ..._data import Batch
from ._family import Family
from ._links import LOG, Link


@dataclass(frozen=True)
class Poisson(Family):
    name = "poisson"
    known_scale = True
    separates = "zeros"
    domain = "y ≥ 0"

    @property
    def link(self) -> Link:
        return LOG

    def is_outside(self, y: NDArray[Any]) -> NDArray[np.bool_]:
        return y < 0

    def on_link_scale(self, block: Batch) -> FloatArray:
        assert block.y is not None
        result: FloatArray = np.log(block.y + 0.5, dtype=np.float64)
        return result


@dataclass(frozen=True)
class Gamma(Family):
    name = "gamma"
    domain = "y > 0"

    @property
    def link(self) -> Link:
        return LOG

    @property
    def is_canonical(self) -> bool:
        return False

    def is_outside(self, y: NDArray[Any]) -> NDArray[np.bool_]:
        return y <= 0

    def on_link_scale(self, block: Batch) -> FloatArray:
        assert block.y is not None
        result: FloatArray = np.log(block.y, dtype=np.float64)
        return result
