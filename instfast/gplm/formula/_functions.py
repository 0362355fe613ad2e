"""The functions and operators that expressions may use, and what is said of the others."""

import difflib
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from ._syntax import Node
from ._tokens import Misplaced


def _truth(test: Callable[..., Any]) -> Callable[..., Any]:
    """As 0 or 1, and NaN where an operand is, so that a comparison cannot hide log(−1)."""

    def tested(*operands: Any) -> Any:
        result, gaps = np.asarray(test(*operands), np.float64), reduce(np.logical_or, map(np.isnan, operands))
        return np.where(gaps, np.nan, result) if np.any(gaps) else result

    return tested


def _log(x: Any, base: Any = None) -> Any:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def _round(x: Any, digits: Any = None) -> Any:
    if digits is None:
        return np.rint(x)
    scale = 10.0 ** np.abs(digits)
    return np.where(digits < 0, np.rint(x / scale) * scale, np.rint(x * scale) / scale)


def _power(x: Any, exponent: Any) -> Any:
    return np.square(x) if np.ndim(exponent) == 0 and exponent == 2 else np.power(x, exponent)


def _ifelse(test: Any, yes: Any, no: Any) -> Any:
    return np.where(np.isnan(test), np.nan, np.where(test != 0, yes, no))


def share(successes: Any, failures: Any) -> Any:
    """A row with no trials has no weight, so any share will do."""
    total = successes + failures
    return np.where((successes < 0) | (failures < 0), np.nan, np.where(total == 0, 0.0, successes / total))


UNARY: dict[str, Callable[..., Any]] = {"-": np.negative, "+": np.positive, "!": _truth(np.logical_not)}
BINARY: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": _power,
    **dict.fromkeys(("%%", "%"), np.mod),
    **dict.fromkeys(("%/%", "//"), np.floor_divide),
    "<": _truth(np.less),
    "<=": _truth(np.less_equal),
    ">": _truth(np.greater),
    ">=": _truth(np.greater_equal),
    "==": _truth(np.equal),
    "!=": _truth(np.not_equal),
    "&": _truth(np.logical_and),
    "|": _truth(np.logical_or),
}

_OF_ONE = "log1p log2 log10 exp expm1 sqrt abs sign sin cos tan tanh floor ceil trunc"
_Signature = tuple[Callable[..., Any], tuple[str, ...], int]  # with its parameters, and how many it needs
FUNCTIONS: dict[str, _Signature] = {
    **{name: (getattr(np, name), ("x",), 1) for name in _OF_ONE.split()},
    "log": (_log, ("x", "base"), 1),
    "round": (_round, ("x", "digits"), 1),
    "ifelse": (_ifelse, ("test", "yes", "no"), 3),
    "as.integer": (np.trunc, ("x",), 1),
    "as.numeric": (np.positive, ("x",), 1),
    "I": (np.positive, ("x",), 1),
}
EXTREMES = {"pmin": np.minimum, "pmax": np.maximum}
FACTORS = ("factor", "as.factor", "C")
_SPELLINGS = {
    "ceiling": "ceil",
    "where": "ifelse",
    "minimum": "pmin",
    "maximum": "pmax",
    "absolute": "abs",
    "as.double": "as.numeric",
}

_BEFOREHAND = "Compute it as a column of the data first"
_NOT_BY_ROW = {
    "scale center standardize": "Write the numbers in, as in I((x - 40)/12)",
    "mean median sd std var sum quantile length nrow": "Write the number in, as in I(x - 40)",
    "min max": "For the smaller or larger of two values in a row, write pmin(a, b) or pmax(a, b)",
    "poly": "Write x + I(x^2) + I(x^3), or s(x) for a smooth curve",
    "bs ns cr cc cs rcs lo": "Write s(x) for a penalised spline, or s(x, k=6, sp=0) for one with no penalty",
    "lag lead l f d diff shift cumsum cumprod cummax cummin rank order sort rev ave ntile qcut": _BEFOREHAND,
}
_TERMS = ("s", "te", "ti", "offset", "i", "relevel", "cbind")


def function_of(call: Node) -> str:
    """The name under which the tables have it."""
    name = str(call.value).removeprefix("np.").removeprefix("numpy.")
    return _SPELLINGS.get(name, name)


def not_by_row(call: Node, what: str, remedy: str) -> Misplaced:
    return call.refuse(
        f"{what} depends on other rows, so it would change from chunk to chunk and at prediction. {remedy}."
    )


def unknown_function(call: Node) -> Misplaced:
    name = function_of(call)
    for names, remedy in _NOT_BY_ROW.items():
        if name in names.split():
            return not_by_row(call, f"{call.value}()", remedy)
    if name in _TERMS:
        place = "is the whole left side of ~" if name == "cbind" else "is a term of its own, right of ~"
        return call.refuse(f"{name}() {place}, and cannot stand here")
    if name == "c":
        return call.refuse("a list of values can only follow %in%, or be the value of an option")
    if name in ("is.na", "isnan", "coalesce"):
        return call.refuse(
            f"a missing input always gives a missing result, so {name}() cannot work. {_BEFOREHAND}."
        )
    if name == "t2":
        return call.refuse("t2() is not available; write te()")
    known = sorted([*FUNCTIONS, *EXTREMES, "ceiling", "cut", "factor"])
    near = difflib.get_close_matches(name, [*known, *_TERMS], 1)
    return call.refuse(
        f"{call.value}() is not a function that formulas have. {f'Is it {near[0]}()? ' if near else ''}"
        f"They have {', '.join(known)}. Compute anything else as a column of the data."
    )
