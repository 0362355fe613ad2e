"""From the linear predictor to the mean."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ..._core import FloatArray


class Link(NamedTuple):
    name: str
    mean: Callable[[FloatArray], FloatArray]  # it may overwrite its argument
    slope: Callable[[FloatArray], FloatArray]  # of the mean


def _same(eta: FloatArray) -> FloatArray:
    return eta


def _exp_in_place(eta: FloatArray) -> FloatArray:
    with np.errstate(over="ignore"):
        return np.exp(eta, out=eta)


def _exp(eta: FloatArray) -> FloatArray:
    return _exp_in_place(eta.copy())


def _logistic_density(eta: FloatArray) -> FloatArray:
    result: FloatArray = expit(eta) * expit(-eta)
    return result


IDENTITY = Link("identity", _same, np.ones_like)
LOG = Link("log", _exp_in_place, _exp)
LOGIT = Link("logit", expit, _logistic_density)
