"""Which terms the right side of a formula has. formulaic expands it, and sees only stand-ins for names."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from ._syntax import MAX_DEPTH, Node, operand, spelt
from ._tokens import Cursor, Misplaced, Token

MAX_TERMS = 5000
_MAX_PRODUCTS = 100_000  # in the whole expansion
_DOT = "dot"

Term = tuple[int, ...]  # the numbers of its variables


class Skeleton:
    """The right side as far as any |, with v0, v1, … for its variables: columns and calls."""

    def __init__(self, cursor: Cursor) -> None:
        self.variables: list[Node] = []
        self.position, self.has_intercept = cursor.peek().position, True
        self.dot_position = math.inf  # of the first `.`
        self._cursor, self._words = cursor, list[str]()
        self._sum(0)

    def _sign(self) -> str:
        signs = ""
        while self._cursor.peek().symbol in ("+", "-"):
            signs += self._cursor.take().text
        return "+-"[signs.count("-") % 2]

    def _sum(self, depth: int) -> None:
        """It starts from v, which is no term, so that every sign stands between two operands."""
        cursor = self._cursor
        self._words += ["(", "v"]
        while True:
            sign, token = self._sign(), cursor.peek()
            ends_term = cursor.peek(1).kind == "end" or cursor.peek(1).symbol in ("+", "-", "|", ")")
            if token.kind == "number" and token.text in ("0", "1") and ends_term:
                self.has_intercept = (cursor.take().text == "1") == (sign == "+")
            else:
                self._words.append(sign)
                self._product(depth)
            if cursor.peek().symbol not in ("+", "-"):
                break
        self._words.append(")")

    def _product(self, depth: int) -> None:
        self._power(depth)
        while self._cursor.peek().symbol in ("*", "/", ":"):
            self._words.append(self._cursor.take().text)
            self._power(depth)
        if (token := self._cursor.peek()).symbol == "%in%":
            raise Misplaced(
                "for a nested in b, write b/a; for a test, write I(a %in% c(1, 2))", token.position
            )

    def _power(self, depth: int) -> None:
        cursor = self._cursor
        variable = self._operand(depth)
        if cursor.peek().symbol not in ("^", "**"):
            return
        cursor.take()
        token = cursor.take()
        if variable is not None:
            raise variable.refuse(
                f"between terms ^ means crossing, which leaves {spelt(variable)} as it is; for its "
                f"power, write I({spelt(variable)}^{token.text if token.kind == 'number' else 2})"
            )
        if token.kind != "number" or not token.text.isdecimal() or not 1 <= float(token.text) < 1000:
            raise Misplaced(
                "the order of interactions must be a whole number, as in (a + b + c)^2", token.position
            )
        self._words += ["^", str(int(token.text))]

    def _operand(self, depth: int) -> Node | None:
        cursor = self._cursor
        token = cursor.peek()
        if cursor.skip("."):
            self._words.append(_DOT)
            self.dot_position = min(self.dot_position, token.position)
            return None
        if cursor.skip("("):
            if depth == MAX_DEPTH:
                raise Misplaced(f"brackets are nested more than {MAX_DEPTH} deep", token.position)
            self._sum(depth + 1)
            if not cursor.skip(")"):
                raise _unclosed(cursor, token)
            return None
        if token.kind in ("number", "text"):
            raise Misplaced(
                f"{token.text!r} is not a term. Arithmetic goes inside I(), as in I(2 * x), and a column's "
                f"name in back quotes, as in `{token.text}`.",
                token.position,
            )
        if token.kind not in ("name", "quoted"):
            raise cursor.unexpected("a term")
        self._words.append(f"v{len(self.variables)}")
        self.variables.append(operand(cursor))
        return self.variables[-1]

    def expand(self, numbers: Sequence[int], dot: Sequence[int]) -> list[Term]:
        """The terms by degree, given the number of each variable and those that `.` stands for."""
        from formulaic.parser import DefaultFormulaParser
        from formulaic.parser.types import Factor, OrderedSet
        from formulaic.parser.types import Term as Product

        def leaf(word: str) -> Any:
            if word.isdecimal():
                return int(word)
            own = dot if word == _DOT else [numbers[int(word[1:])]] if word[1:] else []
            return OrderedSet(Product([Factor(str(number), eval_method="lookup")]) for number in own)

        if len(self.variables) > MAX_TERMS or len(dot) > MAX_TERMS:
            raise _too_large(self.position)
        tree = DefaultFormulaParser(include_intercept=False).get_ast(" ".join(self._words))
        products = _Expansion(self.position).of(tree, leaf)
        return sorted((tuple(sorted(int(f.expr) for f in product.factors)) for product in products), key=len)


def _too_large(position: int) -> Misplaced:
    return Misplaced(
        f"the formula expands to too many terms (the limit is {MAX_TERMS:,}); lower the order of its "
        "interactions, or list those that matter",
        position,
    )


class _Expansion:
    """Applies formulaic's operators one at a time, so that none starts on more than it can finish."""

    def __init__(self, position: int) -> None:
        self._position, self._n_products = position, 0

    def of(self, tree: Any, leaf: Callable[[str], Any]) -> Any:
        """Without recursion, since a long sum is a deep tree."""
        order, waiting = [], [tree]
        while waiting:
            order.append(node := waiting.pop())
            waiting += getattr(node, "args", ())
        values: list[Any] = []
        for node in reversed(order):
            if hasattr(node, "args"):
                right, left = values.pop(), values.pop()
                values.append(self._applied(node.operator, left, right))
            else:
                values.append(leaf(node.token))
        return values[0]

    def _spend(self, left: Any, right: Any) -> None:
        self._n_products += len(left) * len(right)
        if self._n_products > _MAX_PRODUCTS:
            raise _too_large(self._position)

    def _bounded(self, terms: Any) -> Any:
        if len(terms) > MAX_TERMS:
            raise _too_large(self._position)
        return terms

    def _applied(self, operator: Any, left: Any, right: Any) -> Any:
        if operator.symbol == "^":
            return self._crossed(left, right)
        if operator.symbol in ("*", ":"):
            self._spend(left, right)
        if operator.symbol == "/" and not left:
            return right
        return self._bounded(operator.to_terms(left, right))

    def _crossed(self, base: Any, order: int) -> Any:
        """A factor at a time. formulaic's own power makes all nᵏ products before it drops the repeats."""
        terms = base
        for _ in range(order - 1):
            self._spend(terms, base)
            before, terms = terms, self._bounded(terms | type(base)(a * b for a in terms for b in base))
            if len(terms) == len(before):
                break
        return terms


def _unclosed(cursor: Cursor, opening: Token) -> Misplaced:
    if cursor.peek().symbol in ("|", "||"):
        return Misplaced(
            'lme4\'s notation is not available. For (1 | g) write s(g, bs="re"), and for a random slope '
            's(x, g, bs="re").',
            opening.position,
        )
    if cursor.peek().kind == "end":
        return Misplaced("this bracket is never closed", opening.position)
    return stray(cursor, "')'")


def stray(cursor: Cursor, wanted: str) -> Misplaced:
    """For a token that cannot follow a term."""
    token = cursor.peek()
    if token.symbol in ("<", "<=", ">", ">=", "==", "!=", "&", "&&", "%%", "%/%", "%", "//"):
        return Misplaced(
            f"{token.text} works only inside an expression, such as I(x {token.text} 2)", token.position
        )
    return cursor.unexpected(f"'+' or {wanted}")
