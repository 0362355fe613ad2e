"""Derived columns that walk an expression's tree. Nothing is ever handed to Python's `eval`."""

import itertools
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ..._core import FloatArray
from ..._data import DATES, ZONED_DATES, Block, Factorised, levels_of_numbers
from . import _labels
from ._functions import (
    BINARY,
    EXTREMES,
    FACTORS,
    FUNCTIONS,
    UNARY,
    function_of,
    not_by_row,
    share,
    unknown_function,
)
from ._literals import literal, literals
from ._syntax import COMPARISONS, CONSTANTS, Node, spelt

# Kinds of node that only the formula's own notation makes.
SHARE, COMBINATION = "share", "combination"


class _Cut(NamedTuple):
    x: Node
    breaks: tuple[float, ...]
    labels: tuple[Any, ...]
    ends: dict[str, bool]


def _cut(call: Node) -> _Cut:
    args = call.bind("x", "breaks", "labels", "include.lowest", "right", required=2)
    if len(breaks := literals(args["breaks"])) == 1:
        raise not_by_row(call, "cut() with a count", "List the breaks, as in cut(x, c(0, 18, 65, Inf))")
    if any(isinstance(end, str) for end in breaks) or not all(a < b for a, b in itertools.pairwise(breaks)):
        raise args["breaks"].refuse("the breaks of cut() must be numbers that increase")
    options = {"right": ("right", True), "closed": ("include.lowest", False)}
    ends = {
        key: bool(literal(args[name])) if name in args else usual for key, (name, usual) in options.items()
    }
    labels = literals(args["labels"]) if "labels" in args else _labels.interval_labels(breaks, **ends)
    if not len(labels) == len(set(labels)) == len(breaks) - 1:
        raise call.refuse(f"cut() needs {len(breaks) - 1} different labels, one for each interval")
    return _Cut(args["x"], breaks, labels, ends)


def _operands(call: Node) -> list[Node]:
    """In the order of the function's parameters."""
    name = function_of(call)
    if name in EXTREMES:
        if len(call.args) < 2 or any(arg.kind == "keyword" for arg in call.args):
            raise call.refuse(f"{call.value}() takes two or more values, and no options")
        return list(call.args)
    if name == "cut":
        return [_cut(call).x]
    if name in FACTORS:
        return [call.bind("x")["x"]]
    if name not in FUNCTIONS:
        raise unknown_function(call)
    _, parameters, required = FUNCTIONS[name]
    bound = call.bind(*parameters, required=required)
    return [bound[parameter] for parameter in parameters if parameter in bound]


def _function(node: Node) -> str:
    return function_of(node) if node.kind == "call" else ""


def _choices(node: Node) -> list[Node]:
    """The operands whose value a node passes on as it is."""
    name = _function(node)
    return _operands(node)[name == "ifelse" :] if name in ("I", "ifelse") else []


def gives_labels(node: Node) -> bool:
    is_own = node.kind in ("text", COMBINATION) or _function(node) in (*FACTORS, "cut")
    return is_own or any(map(gives_labels, _choices(node)))


def _is_boolean(node: Node) -> bool:
    if choices := _choices(node):
        return all(map(_is_boolean, choices))
    if node.kind == "constant":
        return isinstance(CONSTANTS[node.value], bool)
    return node.is_operator(*COMPARISONS, "&", "|", "!", "%in%")


def _is_date(node: Node) -> bool:
    return node.kind == "text" and _labels.date_in_days(node.value) is not None


def check(node: Node) -> None:
    """Refuse all that can be refused without the data."""
    if node.is_operator(":"):
        raise node.refuse("a range such as 6:8 can only follow %in%; for a product, write a * b")
    operands = _operands(node) if node.kind == "call" else list(node.args)
    if node.is_operator("%in%"):
        literals(operands.pop())
    if node.is_operator(*COMPARISONS, "%in%") and not node.inputs():
        raise node.refuse(f"{spelt(node)} reads no column; a column's name goes in back quotes")
    takes_labels = (
        node.kind == COMBINATION or node.is_operator("==", "!=", "%in%") or _function(node) in ("I", *FACTORS)
    )
    for place, operand in enumerate(operands):
        check(operand)
        is_branch = _function(node) == "ifelse" and place > 0
        is_date = node.is_operator(*COMPARISONS) and _is_date(operand)
        if gives_labels(operand) and not (takes_labels or is_branch or is_date):
            raise operand.refuse(
                f"{spelt(operand)} is not a number. Text and factors can be compared with ==, != and %in%, "
                'and dates with text such as "2024-03-01". A column\'s name goes in back quotes.'
            )


class _Evaluation:
    def __init__(self, block: Block) -> None:
        self._block = block

    def numbers(self, node: Node) -> Any:
        """A vector, or a scalar if the node reads no column."""
        if node.kind == "column":
            return self._block.numbers(node.value)
        if node.kind in ("number", "constant"):
            return np.float64(node.value if node.kind == "number" else CONSTANTS[node.value])
        if node.kind == SHARE:
            return share(*map(self.numbers, node.args))
        if node.kind == "call":
            name, operands = function_of(node), [*map(self.numbers, _operands(node))]
            return reduce(EXTREMES[name], operands) if name in EXTREMES else FUNCTIONS[name][0](*operands)
        if node.value == "%in%":
            return self._is_among(node.args[0], literals(node.args[1]))
        if node.value in COMPARISONS:
            return self._compared(node.value, *node.args)
        return (UNARY if len(node.args) == 1 else BINARY)[node.value](*map(self.numbers, node.args))

    def column(self, node: Node) -> FloatArray:
        values: FloatArray = self.numbers(node)
        return values if np.ndim(values) else np.full(self._block.n_rows, values)

    def labels(self, node: Node) -> Factorised:
        name = _function(node)
        if node.kind == "column":
            return self._block.levels(node.value)
        if node.kind == "text":
            return [node.value], np.zeros(self._block.n_rows, np.int8)
        if node.kind == COMBINATION:
            return _labels.combined([*map(self.labels, node.args)])
        if name in ("I", *FACTORS):
            return self.labels(_operands(node)[0])
        if name == "cut":
            cut = _cut(node)
            return list(cut.labels), _labels.intervals(self.column(cut.x), cut.breaks, **cut.ends)
        if name == "ifelse" and self._holds_labels(node):
            test, *branches = _operands(node)
            levels, yes, no = _labels.on_shared_levels(*map(self.labels, branches))
            chosen = self.column(test)
            return levels, np.where(np.isnan(chosen), -1, np.where(chosen != 0, yes, no))
        values = self.column(node)
        return levels_of_numbers(np.where(np.isinf(values), np.nan, values), is_boolean=_is_boolean(node))

    def _holds_labels(self, node: Node) -> bool:
        if node.kind == "column":
            return self._block.is_categorical(node.value)
        return gives_labels(node) or any(map(self._holds_labels, _choices(node)))

    def _holds_dates(self, node: Node) -> bool:
        return any(self._block.kind(name) in (DATES, ZONED_DATES) for name in node.inputs())

    def _is_among(self, node: Node, values: tuple[Any, ...]) -> Any:
        if self._holds_dates(node) and not gives_labels(node):
            days = [_labels.date_in_days(value) if isinstance(value, str) else value for value in values]
            if None in days:
                raise ValueError(
                    f'{spelt(node)} holds dates; write {values[days.index(None)]!r} as "2024-03-01"'
                )
            values = tuple(days)
        if self._holds_labels(node) or any(isinstance(value, str) for value in values):
            return _labels.is_among(self.labels(node), values, spelt(node))
        numbers = self.numbers(node)
        return np.where(np.isnan(numbers), np.nan, np.isin(numbers, values))

    def _compared(self, symbol: str, left: Node, right: Node) -> Any:
        if symbol not in ("==", "!="):
            return BINARY[symbol](self._ordered(left, right), self._ordered(right, left))
        if not left.inputs():
            left, right = right, left
        if right.kind == "text":
            same = self._is_among(left, (right.value,))
        elif not (self._holds_labels(left) or self._holds_labels(right)):
            return BINARY[symbol](self.numbers(left), self.numbers(right))
        elif not (right.inputs() or gives_labels(right)):
            same = self._is_among(left, (float(self.numbers(right)),))
        else:
            _, one, other = _labels.on_shared_levels(self.labels(left), self.labels(right))
            same = np.where((one < 0) | (other < 0), np.nan, one == other)
        return same if symbol == "==" else 1 - same

    def _ordered(self, node: Node, other: Node) -> Any:
        """Text stands for a date."""
        if node.kind != "text":
            return self.numbers(node)
        if not self._holds_dates(other) and np.isfinite(self.numbers(other)).any():
            raise ValueError(f"{spelt(other)} is compared with the date {node.value!r}, but holds no dates")
        return _labels.date_in_days(node.value)


def _declared(node: Node) -> tuple[Any, ...]:
    if (name := _function(node)) in ("I", *FACTORS):
        return _declared(_operands(node)[0])
    return _cut(node).labels if name == "cut" else ()


class Expression(NamedTuple):
    """A `Derived` column."""

    name: str
    inputs: tuple[str, ...]
    is_categorical: bool
    is_boolean: bool
    declared: tuple[Any, ...]
    tree: Node

    @classmethod
    def of(cls, name: str, tree: Node) -> "Expression":
        check(tree)
        if not (inputs := tree.inputs()):
            raise tree.refuse(
                f"{name} reads no column. A column's name goes in back quotes if it looks like a number or "
                "a constant, as in `2020` or `pi`."
            )
        return cls(name, inputs, gives_labels(tree), _is_boolean(tree), _declared(tree), tree)

    @property
    def combines(self) -> tuple[str, ...]:
        """The columns of a^b, if they are real."""
        parts = self.tree.args if self.tree.kind == COMBINATION else ()
        return tuple(part.value for part in parts) if all(part.kind == "column" for part in parts) else ()

    def evaluate(self, block: Block) -> FloatArray | Factorised:
        evaluation = _Evaluation(block)
        return evaluation.labels(self.tree) if self.is_categorical else evaluation.column(self.tree)

    def __repr__(self) -> str:
        return f"Expression({self.name!r})"
