"""From the linear predictor to the mean."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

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


def _normal_density(eta: FloatArray) -> FloatArray:
    result: FloatArray = np.exp(-(np.minimum(np.abs(eta), 40) ** 2) / 2) / np.sqrt(2 * np.pi)
    return result


def _cloglog_mean(eta: FloatArray) -> FloatArray:
    return -np.expm1(-_exp(eta))


def _cloglog_slope(eta: FloatArray) -> FloatArray:
    return np.exp(np.minimum(eta, 700) - _exp(eta))


IDENTITY = Link("identity", _same, np.ones_like)
LOG = Link("log", _exp_in_place, _exp)
LOGIT = Link("logit", expit, _logistic_density)


class Chance(NamedTuple):
    """A link for a probability."""

    link: Link
    code: int  # in gplm/links.h
    complement: Callable[[FloatArray], FloatArray]  # 1 − mean, to full precision
    predictor: Callable[[FloatArray], FloatArray]  # from the mean


CHANCES = {
    "logit": Chance(LOGIT, 0, lambda eta: expit(-eta), logit),
    "probit": Chance(Link("probit", ndtr, _normal_density), 1, lambda eta: ndtr(-eta), ndtri),
    "cloglog": Chance(
        Link("cloglog", _cloglog_mean, _cloglog_slope),
        2,
        lambda eta: np.exp(-_exp(eta)),
        lambda mean: np.log(-np.log1p(-mean)),
    ),
}
