"""Text that is probably not what it would be taken for: numbers, dates, and one level spelt in two ways."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from .._core import public

_NUMBER = re.compile(r"[<>~]?\s*[-+−(]?[$€£]?\s*-?(\d[\d,.' \u00a0]*|[.,]\d+)([eE][-+]?\d+)?\s*[%$€£)]?")
_DATE = re.compile(r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d{4}|\d\d))([ T]\d\d?:\d\d.*)?")
_FEWEST_NUMBERS, _FEWEST_MEASUREMENTS = 4, 10
_AS_FACTOR = "If it is a factor, give it a categorical type or name it in a Factor."


@public("instfast.stream")
class DataWarning(UserWarning):
    """A table is read in a way that may not be what was meant. The message says how to settle it."""


def _is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text)) and not re.match(r"0\d", text)  # zeros in front mark a code


def disguise(levels: Iterable[Any]) -> tuple[str, str] | None:
    """What text holds instead, with an example, and the remedy. None if it looks like a factor."""
    texts = {str(level).strip(): level for level in levels}
    dates = [text for text in texts if _DATE.fullmatch(text)]
    if len(dates) >= _FEWEST_MEASUREMENTS and 3 * len(dates) >= 2 * len(texts):
        return (
            f"dates as text, such as {dates[0]!r}",
            'Convert it, as with pandas.to_datetime(column, errors="coerce") or Polars\' str.to_datetime.',
        )
    numbers = [text for text in texts if _is_number(text)]
    if len(numbers) < _FEWEST_NUMBERS or 3 * len(numbers) < 2 * len(texts):
        return None
    if others := [level for text, level in texts.items() if not _is_number(text)]:
        if all(re.fullmatch(r"0\d+", str(level)) for level in others):
            return None
        return (
            f"numbers as text, among them {others[0]!r}, which is no number",
            "If that marks a missing value, convert the column with pandas.to_numeric(column, "
            'errors="coerce") or Polars\' cast(float, strict=False), and pass missing="drop".',
        )
    measured = [text for text in numbers if not text.isdecimal()]
    if len(numbers) < _FEWEST_MEASUREMENTS or not measured:
        return None
    return f"numbers as text, such as {measured[0]!r}", "Convert it to numbers, without units or separators."


def _two_spellings(levels: list[str], *, in_case: bool) -> tuple[str, str] | None:
    seen: dict[str, str] = {}
    for level in levels:
        plain = " ".join(unicodedata.normalize("NFC", level).split())
        if (earlier := seen.setdefault(plain.casefold() if in_case else plain, level)) != level:
            return earlier, level
    return None


def doubts_about_levels(
    label: str, levels: Iterable[Any], *, is_guess: bool, in_case: bool = True
) -> dict[str, str]:
    """A warning for each kind of doubt. `is_guess` says that only its being text made the column a factor."""
    levels, doubts = list(levels), {}
    if is_guess and (found := disguise(levels)):
        doubts["type"] = (
            f"{label} holds {found[0]}, so it became a factor of {len(levels)} levels. {found[1]} "
            f"{_AS_FACTOR}"
        )
    texts = [level for level in levels if isinstance(level, str)]
    if pair := _two_spellings(texts, in_case=in_case):
        doubts["spelling"] = (
            f"{label} has both {pair[0]!r} and {pair[1]!r}, which count as different. If they are the same, "
            "give them one spelling, as with pandas' str.strip().str.lower() or Polars' "
            "str.strip_chars().str.to_lowercase()."
        )
    if is_guess and "type" not in doubts and (blank := [text for text in texts if not text.strip()]):
        doubts["blank"] = (
            f"{label} has the blank level {blank[0]!r}. If that marks a missing value, replace it by None "
            "and "
            f'pass missing="drop". {_AS_FACTOR}'
        )
    return doubts


def nearest_spelling(level: Any, known: Iterable[Any]) -> Any:
    """The known level that differs from this one in case or spaces alone, or None."""
    texts = (other for other in known if isinstance(other, str) and isinstance(level, str))
    return next((other for other in texts if _two_spellings([other, level], in_case=True)), None)
