"""The checked parameters of one fit."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from .._core import check_count, check_number

SPECTRAL = ("hkica", "dica", "mdica", "hkica-r", "dica-r", "mdica-r")
METHODS = ("auto", "likelihood", "jade", "noisy", *SPECTRAL)


class Settings(NamedTuple):
    method: str
    n_components: int | float | None
    n_trials: int
    max_iter: int
    tol: float | None  # None is the method's own default
    seed: int  # drawn once, so that a solution computed later, or after pickling, is the same

    def generator(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)


def _check_n_components(value: Any) -> int | float | None:
    if value is None:
        return None
    if isinstance(value, Integral):
        return check_count(value, "n_components")
    if not 0 < (share := check_number(value, "n_components")) < 1:
        raise ValueError(f"n_components must be a count, or a share of the variance in (0, 1), got {value}")
    return share


def _draw_seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    if random_state is not None and not isinstance(random_state, np.random.Generator):
        random_state = check_count(random_state, "random_state", minimum=0)
    return int(np.random.default_rng(random_state).integers(2**63))


def check_settings(parameters: dict[str, Any]) -> Settings:
    if parameters["method"] not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}; got {parameters['method']!r}")
    return Settings(
        parameters["method"],
        _check_n_components(parameters["n_components"]),
        check_count(parameters["n_trials"], "n_trials"),
        check_count(parameters["max_iter"], "max_iter"),
        None if parameters["tol"] is None else check_number(parameters["tol"], "tol", above=0),
        _draw_seed(parameters["random_state"]),
    )
