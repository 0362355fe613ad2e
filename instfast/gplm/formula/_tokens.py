"""A formula's text as tokens, and errors that point at a place in it."""

import re
from typing import NamedTuple

_PATTERN = re.compile(
    r"""
      (?P<space>\s+)
    | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?(?![\w.]))
    | (?P<name>[^\W\d][\w.]*|\.[\w.]+)
    | (?P<quoted>`(?:[^`\\]|\\.)*`)
    | (?P<text>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    | (?P<symbol>%(?:/|in)?%|\*\*|//|&&|\|\||[<>=!]=|[-+*/^:~|&!<>=%(),.\[\]])
    """,
    re.VERBOSE | re.DOTALL,
)
_PLAIN_NAME = re.compile(r"[^\W\d][\w.]*")
_AROUND = 40  # characters that an error shows on either side


class Misplaced(ValueError):
    """What is wrong at a position in a formula."""

    def __init__(self, problem: str, position: int) -> None:
        super().__init__(problem, position)

    def shown_in(self, text: str) -> ValueError:
        problem, position = self.args
        before, after = text[:position], text[position:]
        before = "…" * (len(before) > _AROUND) + before[-_AROUND:]
        line = re.sub(r"\s", " ", before + after[:_AROUND] + "…" * (len(after) > _AROUND))
        return ValueError(
            f"{problem}\nAt character {position + 1} of the formula:\n    {line}\n    {' ' * len(before)}^"
        )


class Token(NamedTuple):
    kind: str  # a group of the pattern, or "end"
    text: str  # without its quotes
    position: int

    @property
    def symbol(self) -> str:
        return self.text if self.kind == "symbol" else ""


def _unreadable(text: str, position: int) -> Misplaced:
    if (character := text[position]) in "`'\"":
        return Misplaced(f"the quote {character} is never closed", position)
    return Misplaced(
        f"{character!r} cannot stand here. If it is part of a column's name, put the name in back quotes, "
        "as in `2020 price ($)`.",
        position,
    )


def tokenize(text: str) -> list[Token]:
    """The last is of the kind "end"."""
    tokens, position = [], 0
    while position < len(text):
        if (match := _PATTERN.match(text, position)) is None:
            raise _unreadable(text, position)
        kind, word = str(match.lastgroup), match.group()
        if kind in ("quoted", "text"):
            word = re.sub(rf"\\([\\{word[0]}])", r"\1", word[1:-1])
        if kind != "space":
            tokens.append(Token(kind, word, position))
        position = match.end()
    return [*tokens, Token("end", "", len(text))]


def is_plain_name(name: str) -> bool:
    return _PLAIN_NAME.fullmatch(name) is not None


def quoted(word: str, quote: str) -> str:
    return quote + word.replace("\\", "\\\\").replace(quote, "\\" + quote) + quote


class Cursor:
    """Tokens that are taken one by one. The end stays."""

    def __init__(self, tokens: list[Token]) -> None:
        self._tokens, self._place = tokens, 0

    def peek(self, ahead: int = 0) -> Token:
        return self._tokens[min(self._place + ahead, len(self._tokens) - 1)]

    def take(self) -> Token:
        token = self.peek()
        self._place += 1
        return token

    def skip(self, symbol: str) -> bool:
        """Take the next token if it is that symbol."""
        is_there = self.peek().symbol == symbol
        self._place += is_there
        return is_there

    def unexpected(self, wanted: str) -> Misplaced:
        token = self.peek()
        found = "the formula ends" if token.kind == "end" else f"found {token.text!r}"
        is_word = token.kind in ("name", "number")
        hint = " A column's name with spaces or symbols goes in back quotes, as in `unit price`." * is_word
        return Misplaced(f"expected {wanted}, but {found}.{hint}", token.position)
