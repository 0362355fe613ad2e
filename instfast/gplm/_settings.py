"""The checked parameters of one fit."""

import math
from typing import Any, NamedTuple

from .._core import check_count, check_number
from .families._classes import Classes
from .families._table import FAMILIES, family_of
from .terms._public import check_flag, check_interval


class Settings(NamedTuple):
    loss: str
    criterion: str
    safeguard: str | None
    prediction_range: tuple[float, float] | None
    fit_intercept: bool
    epsilon: float
    max_iter: int
    select: bool = False
    link: str | None = None
    power: float | None = None
    theta: float | None = None
    quantile: float = 0.5


def check_choice(value: Any, name: str, choices: tuple[Any, ...]) -> Any:
    if not isinstance(value, str | None) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")
    return value


def _check_link(link: Any, loss: str) -> str | None:
    links = FAMILIES[loss].links
    if link is not None and not (isinstance(link, str) and link in links):
        own = f"takes {' or '.join(map(repr, links))}" if links else "takes none"
        raise ValueError(f'the "{loss}" loss has no link {link!r}; it {own}. Leave link out for the default.')
    return link


def _check_option(parameters: dict[str, Any], name: str, low: float, high: float) -> float | None:
    if (value := parameters.get(name)) is None:
        return None
    if name not in FAMILIES[loss := parameters["loss"]].options:
        owner = next(key for key, family in FAMILIES.items() if name in family.options)
        raise ValueError(f'the "{loss}" loss has no {name}; leave it out, or use loss="{owner}"')
    if (number := check_number(value, name, above=low)) >= high:
        raise ValueError(f"{name} must be above {low:g} and below {high:g}, got {value}")
    return number


def check_settings(
    parameters: dict[str, Any], *, classifies: bool, has_intercept: bool, absorbs: bool
) -> Settings:
    losses = tuple(name for name, family in FAMILIES.items() if issubclass(family, Classes) == classifies)
    if isinstance(name := parameters["loss"], str) and name in FAMILIES and name not in losses:
        other = "GPLMRegressor" if classifies else "GPLMClassifier"
        raise ValueError(
            f"loss must be one of {', '.join(map(repr, losses))}; got {name!r}, which {other} has"
        )
    limits = parameters["prediction_range"]
    settings = Settings(
        check_choice(parameters["loss"], "loss", losses),
        check_choice(parameters["criterion"], "criterion", ("reml", "gcv")),
        check_choice(parameters["safeguard"], "safeguard", (None, "clip", "ridge")),
        None if limits is None else check_interval(limits, "prediction_range"),
        (check_flag(parameters["fit_intercept"], "fit_intercept") and has_intercept) or absorbs,
        check_number(parameters.get("epsilon", 1.0), "epsilon", above=0),
        check_count(parameters["max_iter"], "max_iter"),
        check_flag(parameters["select"], "select"),
        link=_check_link(parameters["link"], parameters["loss"]),
        power=_check_option(parameters, "power", 1, 2),
        theta=_check_option(parameters, "theta", 0, math.inf),
        quantile=check_number(parameters.get("quantile", 0.5), "quantile", above=0),
    )
    if settings.quantile != 0.5 and settings.loss != "quantile":
        raise ValueError(f'quantile belongs to loss="quantile", but the loss is "{settings.loss}"')
    if absorbs and not family_of(settings).absorbs:
        raise ValueError(
            f'the "{settings.loss}" loss has no curvature to absorb effects by; use Factor terms'
        )
    family_of(settings)  # which checks its own options
    return settings
