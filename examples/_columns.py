"""Checks that a column of a table is what an example takes it for."""

import re

import numpy as np
import pandas as pd
from _command import say, warn

NOTATION_ADVICE = (
    "Pass --csv decimal_separator=, for 12,5, thousands=, for 1,234.5, or thousands=. decimal_separator=, "
    "for 1.234,5. Otherwise save the column as plain numbers like -1234.5, without spaces, units or leading "
    "zeros."
)


def first(cells):
    return f"column {cells.name!r} has {cells.tolist()[0]!r} in data row {cells.index[0] + 1}"


def looks_numeric(cells):
    """In any notation, such as 1.234,5 or ($12). Bands such as 18-25 and 65+ do not."""
    pattern = re.compile(r"[-+\u2212($€£\s]*[.,]?\d[\d.,\s]*([eE][-+]?\d+)?[-)%€\s]*")
    return np.array([bool(pattern.fullmatch(str(cell))) for cell in cells], bool)


def numbers(table, names, advice=""):
    """The columns as floats, with NaN for an empty cell."""
    for name in names:
        if doubt := table.attrs.get("unclear", {}).get(name):
            raise ValueError(doubt)
        cells = table[name].dropna()
        if len(cells) and cells.dtype.kind not in "fiu":
            values = pd.to_numeric(cells.astype(str), errors="coerce")
            unread = cells[~np.isfinite(values)]
            # One bad cell leaves the whole column as text, so 12,5 may be innocent.
            if len(wrong := unread[~looks_numeric(unread)]):
                remedy = (
                    "Correct it, remove that row, or pass --csv nullstr=TEXT if it marks a missing value."
                )
            else:
                wrong, remedy = unread if len(unread) else cells, NOTATION_ADVICE
            raise ValueError(
                f"{first(wrong)}, which was not read as a finite number. {remedy} {advice}".strip()
            )
        if len(infinite := cells[np.isinf(cells.astype(float))]):
            raise ValueError(f"{first(infinite)}, which is not finite")
    return table[list(dict.fromkeys(names))].astype(float)


def require_numbers_or_levels(table, names, advice):
    """One bad cell makes a column of numbers text, and a model would give each number a level."""
    for name in names:
        cells = table[name].dropna()
        if cells.dtype.kind in "fiu" or looks_numeric(cells).sum() > len(cells) / 2:
            numbers(table, [name], advice)


def is_unnamed(name):
    """As DuckDB and pandas call a column with an empty header."""
    return bool(re.fullmatch(r"column\d+|Unnamed: \d+", name))


def moves_one_way(column):
    """As a time, a counter or a rare marker does, and no measurement."""
    steps = np.diff(column.dropna())
    return len(steps) >= 10 and steps.any() and min((steps > 0).mean(), (steps < 0).mean()) < 0.02


def report_left_out(table, kept, names, reason):
    gaps = {name: int(count) for name, count in table[names].isna().sum().items() if count}
    cells = f" Cells that are empty or marked as missing, such as by NA: {gaps}." if gaps else ""
    if kept.empty:
        raise ValueError(f"the file has only {reason}.{cells}")
    if len(kept) < len(table):
        say(f"Left out {len(table) - len(kept):,} {reason}.{cells}\n")


def warn_of_lone_levels(table):
    """A slip in one cell of a factor makes a level, whose coefficient then rests on that row."""
    for _, column in table.items():
        if column.dtype.kind == "O" and len(lone := column[~column.duplicated(keep=False)]):
            warn(f"{first(lone)} and in no other. It is fitted as a level; is it misspelt?")
