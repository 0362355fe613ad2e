"""Text that is probably not what it would be taken for: numbers, dates, and one level spelt in two ways."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import Any

from .._core import public
from ._key_tables import KeyTable, TextTable

_NUMBER = re.compile(r"[<>~]?\s*[-+−(]?[$€£]?\s*-?(\d[\d,.' \u00a0]*|[.,]\d+)([eE][-+]?\d+)?\s*[%$€£)]?")
_DATE = re.compile(r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d{4}|\d\d))([ T]\d\d?:\d\d.*)?")
_FEWEST_NUMBERS, _FEWEST_MEASUREMENTS = 4, 10
_FEWEST_REFUSED, _SAMPLE = 500, 64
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


def _joined(levels: Collection[Any]) -> str | None:
    """Each level before a zero, if all are text without one."""
    try:
        joined = levels.joined() if isinstance(levels, TextTable) else "\0".join([*levels, ""])
    except TypeError:
        return None
    return joined if joined.count("\0") == len(levels) else None


def _is_tidy(joined: str, *, in_case: bool) -> bool:
    """Whether no level is blank and no two can be one in two spellings, from a few scans of them all."""
    spaced = " " + joined.replace("\0", " ")
    if "  " in spaced or not spaced.isprintable() or not unicodedata.is_normalized("NFC", joined):
        return False
    if not in_case or (joined.isascii() and joined in (joined.upper(), joined.lower())):
        return True
    return len(set(folded := joined.casefold().split("\0"))) == len(folded)


def _may_be_disguised(joined: str) -> bool:
    """Whole numbers are no disguise. Nor are many levels, if few of an even sample are numbers or dates."""
    if joined.replace("\0", "").isdecimal():
        return False
    if len(joined) < 32 * _SAMPLE:
        return True
    ends = [joined.find("\0", at) for at in range(0, len(joined), len(joined) // _SAMPLE)]
    sample = [joined[joined.rfind("\0", 0, end) + 1 : end] for end in ends]
    return 8 * sum(bool(_NUMBER.fullmatch(text) or _DATE.fullmatch(text)) for text in sample) >= len(sample)


def _refuse_continuous(label: str, levels: list[Any], n_rows: int, found: tuple[str, str]) -> None:
    """With a coefficient for nearly every row, the fit would be slow and would mean nothing."""
    if len(levels) < max(_FEWEST_REFUSED, 0.8 * n_rows):
        return
    if sum(_is_number(str(level).strip()) for level in levels) >= 0.95 * len(levels):
        raise ValueError(
            f"{label} holds {found[0]}, so it would be a factor of {len(levels)} levels in {n_rows} "
            f"rows. {found[1]} {_AS_FACTOR}"
        )


def doubts_about_levels(
    label: str, levels: Collection[Any], *, is_guess: bool, in_case: bool = True, n_rows: int | None = None
) -> dict[str, str]:
    """A warning for each kind of doubt. `is_guess` says that only its being text made the column a factor.

    Given the number of all the rows, it refuses such a column of numbers that hardly repeat.
    """
    if isinstance(levels, KeyTable) and not isinstance(levels, TextTable):
        return {}
    joined = _joined(levels)
    if joined and _is_tidy(joined, in_case=in_case) and not (is_guess and _may_be_disguised(joined)):
        return {}
    levels, doubts = list(levels), {}
    if is_guess and (found := disguise(levels)):
        if n_rows is not None:
            _refuse_continuous(label, levels, n_rows, found)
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
            f'and pass missing="drop". {_AS_FACTOR}'
        )
    return doubts


def nearest_spelling(level: Any, known: Iterable[Any]) -> Any:
    """The known level that differs from this one in case or spaces alone, or None."""
    texts = (other for other in known if isinstance(other, str) and isinstance(level, str))
    return next((other for other in texts if _two_spellings([other, level], in_case=True)), None)
