"""The state of a rule that weighs experts: one array, laid out as src_c/online/experts/experts.h says."""

import math
from typing import Any

import numpy as np

from .._core import FloatArray

RULES = ("hedge", "adahedge", "flipflop", "ftl", "mlpoly", "boa")
COSTS = ("squared", "absolute", "percentage", "pinball")

_SETTINGS = ("rule", "cost", "quantile", "linearize")
_TALLIES = (
    *("n_rounds", "loss", "eta", "hedge_gap", "leader_gap", "hedging", "returns"),
    *("open_loss", "open_gap", "largest", "total"),
)
_VECTORS = ("sums", "extra", "weights", "prior")
_PLACES = {name: place for place, name in enumerate(_SETTINGS + _TALLIES)}
_HEADER = len(_PLACES)


def new_book(
    rule: str,
    prior: FloatArray,
    *,
    eta: float = math.inf,
    cost: str = "squared",
    quantile: float = 0.5,
    linearize: bool = False,
) -> FloatArray:
    prior = prior / prior.max()
    book = np.concatenate([np.zeros(_HEADER + 2 * len(prior)), prior, prior])
    book[: len(_SETTINGS)] = RULES.index(rule), COSTS.index(cost), quantile, linearize
    book[_PLACES["eta"]], book[_PLACES["total"]] = eta, prior.sum()
    return book


def entry(book: FloatArray, name: str) -> float:
    return float(book[_PLACES[name]])


def vector(book: FloatArray, name: str) -> FloatArray:
    """A view."""
    d = (len(book) - _HEADER) // len(_VECTORS)
    start = _HEADER + _VECTORS.index(name) * d
    return book[start : start + d]


def saved_book(book: FloatArray) -> dict[str, Any]:
    """All but the settings, by name."""
    tallies = {name: entry(book, name) for name in _TALLIES}
    return tallies | {name: vector(book, name).copy() for name in _VECTORS}


def restored_book(fresh: FloatArray, saved: dict[str, Any]) -> FloatArray:
    """The settings of `fresh` with what `saved_book` gave."""
    tallies = [saved[name] for name in _TALLIES]
    book = np.concatenate([fresh[: len(_SETTINGS)], tallies, *(saved[name] for name in _VECTORS)])
    if book.shape != fresh.shape:
        raise ValueError("the saved rounds do not fit the number of experts")
    return book
