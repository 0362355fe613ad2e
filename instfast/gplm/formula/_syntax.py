"""Expressions as trees, with R's precedence, and the text that names them.

Python's own parser would bind &, |, !, ^ and %% otherwise, and has no back quotes.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from ._tokens import Cursor, Misplaced, is_plain_name, quoted

MAX_DEPTH = 64
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
CONSTANTS = {
    **dict.fromkeys(("pi", "np.pi"), math.pi),
    **dict.fromkeys(("Inf", "np.inf"), math.inf),
    **dict.fromkeys(("TRUE", "True"), True),
    **dict.fromkeys(("FALSE", "False"), False),
}
_BINARY = {
    "|": 1,
    "&": 2,
    **dict.fromkeys(COMPARISONS, 4),
    **dict.fromkeys("+-", 5),
    **dict.fromkeys(("*", "/", "%", "//"), 6),
    **dict.fromkeys(("%%", "%/%", "%in%"), 7),
    ":": 8,
    "^": 10,
}
_UNARY = {"!": 3, "-": 9, "+": 9}
_SPELLINGS = {"**": "^", "&&": "&", "||": "|"}
_TIGHTEST = 11


class Node(NamedTuple):
    kind: str  # "column", "constant", "number", "text", "operator", "call" or "keyword"
    value: Any  # the name, number, text or symbol
    args: tuple["Node", ...] = ()
    position: int = 0
    depth: int = 1

    def is_call(self, *names: str) -> bool:
        return self.kind == "call" and self.value in names

    def is_operator(self, *symbols: str) -> bool:
        return self.kind == "operator" and self.value in symbols

    def walk(self) -> Iterator["Node"]:
        yield self
        for arg in self.args:
            yield from arg.walk()

    def inputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(node.value for node in self.walk() if node.kind == "column"))

    def refuse(self, problem: str) -> Misplaced:
        return Misplaced(problem, self.position)

    def bind(self, *names: str, required: int = 1) -> dict[str, "Node"]:
        """A call's arguments by name, as far as they are given."""
        bound = {arg.value: arg.args[0] for arg in self.args if arg.kind == "keyword"}
        plain, free = (
            [arg for arg in self.args if arg.kind != "keyword"],
            [n for n in names if n not in bound],
        )
        bound |= dict(zip(free, plain, strict=False))
        if len(plain) > len(free) or not set(names[:required]) <= set(bound) <= set(names):
            usage = ", ".join([*names[:required], *(f"{name}=" for name in names[required:])])
            raise self.refuse(f"{spelt(self)} has the wrong arguments; write {self.value}({usage})")
        return bound


def _too_deep(position: int) -> Misplaced:
    return Misplaced(
        f"an expression is more than {MAX_DEPTH} operations deep; compute it as a column of the data",
        position,
    )


def branch(kind: str, value: str, args: list[Node], position: int) -> Node:
    if (depth := 1 + max((arg.depth for arg in args), default=0)) > MAX_DEPTH:
        raise _too_deep(position)
    return Node(kind, value, tuple(args), position, depth)


def _arguments(cursor: Cursor, closer: str, depth: int) -> list[Node]:
    args: list[Node] = []
    while not cursor.skip(closer):
        if (token := cursor.peek()).kind == "name" and cursor.peek(1).symbol == "=":
            if any(arg.kind == "keyword" and arg.value == token.text for arg in args):
                raise Misplaced(f"{token.text} is given twice", token.position)
            cursor.take()
            cursor.take()
            args.append(branch("keyword", token.text, [expression(cursor, 0, depth)], token.position))
        else:
            args.append(expression(cursor, 0, depth))
        if cursor.peek().symbol != closer and not cursor.skip(","):
            raise cursor.unexpected(f"',' or {closer!r}")
    return args


def operand(cursor: Cursor, depth: int = 0) -> Node:
    """A name, a literal, a call, or something in brackets."""
    kind, text, position = token = cursor.peek()
    if kind == "end" or (kind == "symbol" and text not in ("(", "[")):
        raise cursor.unexpected("a column, a number or a function")
    cursor.take()
    if kind == "number":
        return Node(kind, float(text.rstrip("L")), (), position)
    if kind == "symbol":
        args = _arguments(cursor, ")" if text == "(" else "]", depth + 1)
        is_group = token.symbol == "(" and len(args) == 1 and args[0].kind != "keyword"
        return args[0] if is_group else branch("call", "c", args, position)
    if kind == "name" and cursor.skip("("):
        args = _arguments(cursor, ")", depth + 1)
        if text == "Q" and [arg.kind for arg in args] == ["text"]:  # patsy's way to quote a name
            return Node("column", args[0].value, (), position)
        return branch("call", text, args, position)
    if kind == "text":
        return Node(kind, text, (), position)
    return Node("constant" if kind == "name" and text in CONSTANTS else "column", text, (), position)


def expression(cursor: Cursor, loosest: int = 0, depth: int = 0) -> Node:
    """As far as its operators bind at least as tightly as `loosest`."""
    if depth > MAX_DEPTH:
        raise _too_deep(cursor.peek().position)
    if (token := cursor.peek()).symbol in _UNARY:
        cursor.take()
        arg = expression(cursor, _UNARY[token.text], depth + 1)
        left = branch("operator", token.text, [arg], token.position)
    else:
        left = operand(cursor, depth)
    has_compared = False
    while (power := _BINARY.get(symbol := _SPELLINGS.get(s := cursor.peek().symbol, s), -1)) >= loosest:
        token = cursor.take()
        if has_compared and symbol in COMPARISONS:
            raise Misplaced("comparisons cannot be chained; write a < x & x < b", token.position)
        has_compared = symbol in COMPARISONS
        right = expression(cursor, power + (symbol != "^"), depth + 1)
        left = branch("operator", symbol, [left, right], left.position)
    return left


def summand(cursor: Cursor) -> Node:
    """An expression up to the next + or −."""
    return expression(cursor, _BINARY["*"])


def response(cursor: Cursor) -> Node:
    node = expression(cursor)
    if node.is_operator("+") and len(node.args) == 2:
        raise node.refuse(f"a model has one response; for the sum, write I({spelt(node)})")
    return node


def _power(node: Node) -> int:
    if node.kind != "operator":
        return _TIGHTEST
    return (_BINARY if len(node.args) == 2 else _UNARY)[node.value]


def _within(node: Node, power: int) -> str:
    return spelt(node) if _power(node) >= power else f"({spelt(node)})"


def spelt(node: Node) -> str:
    """The same for any spacing, quotes and spare brackets. Saved models find their columns by it."""
    kind, value, args = node[:3]
    if kind == "column":
        return str(value) if is_plain_name(value) and value not in CONSTANTS else quoted(value, "`")
    if kind == "number":
        return repr(value).removesuffix(".0")
    if kind == "text":
        return quoted(value, '"')
    if kind == "keyword":
        return f"{value}={spelt(args[0])}"
    if kind == "call":
        return f"{value}({', '.join(map(spelt, args))})"
    if kind == "constant":
        return str(value)
    power = _power(node)
    if len(args) == 1:
        return f"{value}{_within(args[0], _TIGHTEST - 1)}"
    left = _within(args[0], power + (value == "^" or value in COMPARISONS))
    space = "" if value in ("^", "/", ":") else " "
    return f"{left}{space}{value}{space}{_within(args[1], power + (value != '^'))}"
