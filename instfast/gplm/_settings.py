"""The losses, and the checked parameters of one fit."""

from typing import Any, NamedTuple

import numpy as np

from .._core import check_count, check_number
from .terms._public import check_interval

COVARIANCES = ("bayesian", "frequentist", "sandwich", "clustered")


class Loss(NamedTuple):
    link: str  # "identity", "log" or "sign"
    known_scale: bool
    covariances: tuple[str, ...] = COVARIANCES
    laplace: bool = False  # whether REML must follow the curvature as it changes with the coefficients


LOSSES = {
    "squared": Loss("identity", known_scale=False),
    "huber": Loss("identity", known_scale=False),
    "poisson": Loss("log", known_scale=True, laplace=True),
    "gamma": Loss("log", known_scale=False, laplace=True),
    "logistic": Loss("sign", known_scale=True, laplace=True),
    # These two are not likelihoods, and the hinge has no curvature at all.
    "exponential": Loss("sign", known_scale=True, covariances=("sandwich", "clustered")),
    "hinge": Loss("sign", known_scale=True, covariances=()),
}


class Settings(NamedTuple):
    loss: str
    criterion: str
    safeguard: str | None
    prediction_range: tuple[float, float] | None
    fit_intercept: bool
    epsilon: float
    max_iter: int


def check_choice(value: Any, name: str, choices: tuple[Any, ...]) -> Any:
    if not isinstance(value, str | None) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")
    return value


def check_settings(parameters: dict[str, Any], *, classifies: bool) -> Settings:
    losses = tuple(name for name, loss in LOSSES.items() if (loss.link == "sign") == classifies)
    limits = parameters["prediction_range"]
    if not isinstance(intercept := parameters["fit_intercept"], bool | np.bool_):
        raise ValueError(f"fit_intercept must be True or False, got {intercept!r}")
    return Settings(
        check_choice(parameters["loss"], "loss", losses),
        check_choice(parameters["criterion"], "criterion", ("reml", "gcv")),
        check_choice(parameters["safeguard"], "safeguard", (None, "clip", "ridge")),
        None if limits is None else check_interval(limits, "prediction_range"),
        bool(intercept),
        check_number(parameters.get("epsilon", 1.0), "epsilon", above=0),
        check_count(parameters["max_iter"], "max_iter"),
    )
