"""A formula's text as its three parts: response ~ terms | absorbed factors."""

from typing import NamedTuple

from ._algebra import Skeleton, stray
from ._syntax import Node, response, summand
from ._tokens import Cursor, Misplaced, Token, tokenize

_INSTRUMENTS = (
    "a formula has one ~ and at most one |. Instrumental variables are not available; fit the two stages "
    "as separate models, though the errors of the second are then wrong."
)


class Parts(NamedTuple):
    response: Node | None
    terms: Skeleton
    absorbed: list[Node]

    def mentioned(self) -> set[str]:
        """Every word that may be the name of a real column."""
        nodes = [*self.terms.variables, *self.absorbed, *([self.response] if self.response else [])]
        return {name for node in nodes for name in node.inputs()}


def _absorbed(cursor: Cursor) -> list[Node]:
    nodes = [summand(cursor)]
    while cursor.skip("+"):
        nodes.append(summand(cursor))
    if cursor.peek().symbol == "[":
        raise Misplaced(
            "varying slopes are not absorbed. For g[x], write factor(g):x among the terms and absorb g, or "
            'write s(x, g, bs="re") for random slopes.',
            cursor.peek().position,
        )
    return [node for node in nodes if (node.kind, node.value) != ("number", 0)]  # fixest's way to say none


def _require_tilde(tokens: list[Token]) -> None:
    if not any(token.symbol == "~" for token in tokens):
        raise Misplaced('a formula needs a ~, as in "y ~ a + b", or "~ a + b" if y is passed apart', 0)


def split(text: str) -> Parts:
    _require_tilde(tokens := tokenize(text))
    cursor = Cursor(tokens)
    left = None if cursor.peek().symbol == "~" else response(cursor)
    if not cursor.skip("~"):
        raise cursor.unexpected("'~'")
    terms = Skeleton(cursor)
    absorbed = _absorbed(cursor) if cursor.skip("|") else []
    if (token := cursor.peek()).symbol in ("~", "|"):
        raise Misplaced(_INSTRUMENTS, token.position)
    if token.kind != "end":
        raise stray(cursor, "the end")
    return Parts(left, terms, absorbed)
