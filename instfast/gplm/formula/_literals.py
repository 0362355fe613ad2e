"""The values of options, which read no column."""

from typing import Any

import numpy as np

from ._functions import BINARY, UNARY
from ._syntax import CONSTANTS, Node, spelt

_WORDS = {"T": True, "F": False, "NULL": None, "None": None, "NA": None}
_LONGEST_RANGE = 10_000


def literal(node: Node, *, words: bool = True) -> Any:
    """A number, a string, a boolean or a tuple. With `words`, T, F and NULL are values and not columns."""
    if node.kind == "text":
        return node.value
    if node.kind == "constant":
        return CONSTANTS[node.value]
    if node.kind == "column" and words and node.value in _WORDS:
        return _WORDS[node.value]
    if node.is_call("c", "list"):
        values: list[Any] = []
        for arg in node.args:
            value = literal(arg, words=words)
            values += value if arg.is_operator(":") else [value]
        return tuple(values)
    if node.kind == "number":
        return _whole(node.value)
    if node.kind == "operator":
        operands = [literal(arg, words=words) for arg in node.args]
        function = (UNARY if len(operands) == 1 else BINARY).get(node.value)
        if function is not None and all(isinstance(operand, int | float) for operand in operands):
            with np.errstate(all="ignore"):
                return _whole(float(function(*map(float, operands))))
        if node.value == ":" and all(isinstance(operand, int) for operand in operands):
            if not 0 <= operands[1] - operands[0] < _LONGEST_RANGE:
                raise node.refuse(
                    f"a range must rise, by less than {_LONGEST_RANGE:,}; compare with its ends"
                )
            return tuple(range(operands[0], operands[1] + 1))
    raise node.refuse(
        f"expected a number, a quoted string or c(...) of those, but found {spelt(node)}. A formula cannot "
        "see the program's variables, so write the value in."
    )


def _whole(number: float) -> float:
    return int(number) if number.is_integer() and abs(number) <= 2**53 else number


def literals(node: Node) -> tuple[Any, ...]:
    """One value or a flat list of them."""
    values = literal(node, words=False)
    values = values if isinstance(values, tuple) else (values,)
    if not values or any(isinstance(value, tuple) for value in values):
        raise node.refuse(f"expected a flat list such as c(1, 2), but found {spelt(node)}")
    return values
