"""How the examples read a table, write one, and refuse.

DuckDB's `read_csv` finds the separator, the quoting and the types. Nothing here parses a file: the checks
only stop at a column that is not what the script needs, and say which option of DuckDB would help.
"""

import argparse
import ast
import glob
import re
import sys
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

MISSING = ["NA", "N/A", "n/a", "#N/A", "NULL", "null"]
DEFAULTS = {
    "header": True,
    "sample_size": -1,  # types are chosen from every row
    "comment": "",  # or a row that begins with #N/A could be taken for a comment
    "hive_partitioning": False,  # or a folder named year=2020 would add a column
    "auto_type_candidates": ["BIGINT", "DOUBLE", "DATE", "TIMESTAMP", "TIMESTAMPTZ"],  # yes and no stay text
}
CSV_HELP = """options of DuckDB's read_csv, for what it cannot find by itself:
  skip=2                 lines above the header
  decimal_separator=,    numbers like 12,5
  thousands=,            numbers like 1,234.5; for 1.234,5 pass thousands=. decimal_separator=,
  dateformat=%%d/%%m/%%y    or timestampformat, if there is a time of day
  nullstr=-              the mark of a missing value, or a list: "['-', 'NA']"
  encoding=latin-1       or utf-16"""
HEADER_ADVICE = (
    "Check the names and their case. If the header was not found, pass --csv skip=2 for two lines above it, "
    "--csv 'delim=;' decimal_separator=, for decimal commas, or --csv null_padding=true for rows that are "
    "cut short. Remove any other line that is not a row, such as a line of spaces."
)
DATE_ADVICE = (
    "Give their format: --csv dateformat=%Y%m%d for 20200131, dateformat=%Y-%m for 2020-01, dateformat=%Y%m "
    "for 202001, dateformat=%Y for 2020, 'dateformat=%d %b %Y' for 31 Jan 2020, or "
    "'timestampformat=%d/%m/%Y %H:%M' for 31/01/2020 09:30. "
    "A spreadsheet's serial numbers must be saved as dates."
)
NOTATION_ADVICE = (
    "Pass --csv decimal_separator=, for 12,5, thousands=, for 1,234.5, or thousands=. decimal_separator=, "
    "for 1.234,5. Otherwise save the column as plain numbers like -1234.5, without spaces, units or leading "
    "zeros."
)


def option(text):
    name, equals, value = text.partition("=")
    if not (equals and name.isidentifier()):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    try:
        return name, ast.literal_eval(value) if value.startswith(("[", "{")) else value
    except SyntaxError:
        raise argparse.ArgumentTypeError(f"{value!r} is not a list like ['-', 'NA']") from None


def make_parser(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--csv", nargs="+", action="extend", type=option, default=[], metavar="NAME=VALUE", help=CSV_HELP
    )
    return parser


def run(main, parser):
    """Call `main` with the arguments. Bad input ends in its message, and status 2."""
    sys.stdout.reconfigure(errors="backslashreplace")
    try:
        main(parser.parse_args())
    except (ValueError, TypeError, OSError) as error:
        parser.exit(2, printable(f"{parser.prog}: error: {error}\n"))


def read_table(path, options, columns, *, date=None, text=(), missing=MISSING):
    """The rows that are not empty. They must have the `columns`, and those in `text` are left unparsed."""
    if not Path(path).is_file():
        raise ValueError(f"there is no file {str(path)!r}")
    if not Path(path).stat().st_size:
        raise ValueError("the file is empty")
    options = {**DEFAULTS, "nullstr": missing, **dict(options)}
    marks = options["nullstr"]
    options["nullstr"] = ["", *([marks] if isinstance(marks, str) else marks)]
    types = dict.fromkeys(text, "VARCHAR")
    if date and (is_format_given := options.keys() & {"dateformat", "timestampformat"}):
        types[date] = "DATE" if "dateformat" in options else "TIMESTAMP"
        options["auto_type_candidates"] = ["BIGINT", "DOUBLE"]  # or %Y would make dates of whole numbers
    if types:
        options.setdefault("types", types)
    arguments = ", ".join(["$path", *(f'"{name}" = ${name}' for name in options)])
    values = {**options, "path": glob.escape(str(Path(path).resolve()))}
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        try:
            connection.execute("set TimeZone = 'UTC'")
            table = connection.sql(f"from read_csv({arguments})", params=values).df().dropna(how="all")
            require_columns(table, [*columns, *text, *([date] if date else [])])
            if not options.keys() & {"decimal_separator", "thousands"}:
                query = f"from read_csv({arguments}, all_varchar = true)"
                require_clear_points(table, lambda: connection.sql(query, params=values).df())
            if date:
                require_dates(table[date])
            if date and not is_format_given:
                query = f"select DateFormat, TimestampFormat from sniff_csv({arguments})"
                require_one_reading(table[date], connection.sql(query, params=values).fetchall()[0])
        except duckdb.Error as error:
            raise ValueError(explain(error)) from None
    require_no_totals(table)
    return table.drop(columns=[name for name in table if is_unnamed(name) and table[name].isna().all()])


def explain(error):
    """DuckDB's cause, without its lists of all that it tried."""
    cause = re.split(r"\n\s*(?:The search space|Possible|file =|LINE \d)", str(error))[0]
    cause = " ".join(cause.split()).rstrip(".").removeprefix("Binder Error: ")
    if cause.startswith("COLUMN_TYPES error: "):
        return f"{cause.removeprefix('COLUMN_TYPES error: ')}. {HEADER_ADVICE}"
    if found := re.search(r"(Line: \d+).*(Could not convert string .* to '(?:DATE|TIMESTAMP)')", cause):
        return (
            f"{found[1]}. {found[2]}. Correct or remove that row, unless all dates are like it. {DATE_ADVICE}"
        )
    return (
        f"{cause}. DuckDB's options go to --csv, such as encoding=latin-1 or encoding=utf-16 for a file that "
        "is not UTF-8, or strict_mode=false for mixed line ends or rows of unequal length."
    )


def require_columns(table, names):
    if table.empty:
        raise ValueError("the file has no rows of data")
    if absent := [name for name in names if name not in table]:
        raise ValueError(f"no column {absent}; the file has {list(table)}. {HEADER_ADVICE}")


def first(cells):
    return f"column {cells.name!r} has {cells.tolist()[0]!r} in data row {cells.index[0] + 1}"


def require_dates(column):
    if column.isna().any():
        row = column.isna().idxmax() + 1
        raise ValueError(f"column {column.name!r} has no date in data row {row}. Correct or remove that row.")
    if column.dtype.kind != "M":
        undated = column[~column.astype(str).str.contains(r"\d")]
        if len(undated):
            raise ValueError(f"{first(undated)}, which is not a date. Correct or remove that row.")
        raise ValueError(f"{first(column)}, and not all its cells were recognised as dates. {DATE_ADVICE}")


def require_one_reading(dates, formats):
    """Where several formats fit every row, DuckDB takes the first."""
    may_swap = (dates.dt.day <= 12).all() and (dates.dt.day != dates.dt.month).any()
    for name, found in zip(("dateformat", "timestampformat"), formats, strict=True):
        if found and ("%y" in found or (may_swap and not found.startswith("%Y"))):
            raise ValueError(
                f"the order of day, month and year in column {dates.name!r} is ambiguous. "
                f"Pass --csv '{name}={found}' if that is right, or else the format that is."
            )


def require_clear_points(table, read_text):
    """1.234 beside 987 may be a whole number. Only the text tells 1.250 from 1.25."""
    figures = table.select_dtypes(float).dropna(axis=1, how="all")
    suspects = [
        name
        for name, size in figures.abs().items()
        if not (size.ge(1000) | size.between(0, 1, "neither")).any()
    ]
    text, doubts = read_text() if suspects else None, []
    for name in suspects:
        cells = text.loc[figures[name].dropna().index, name].astype(str)
        dotted = cells[cells.str.contains(".", regex=False)]
        if len(dotted) and cells.str.fullmatch(r"\s*[+-]?(?:0|[1-9]\d{0,2}(?:\.\d{3})?)\s*").all():
            doubts.append(
                f"{first(dotted)}, whose point may mark thousands or decimals. Pass --csv thousands=. "
                "decimal_separator=, for thousands, or --csv decimal_separator=. for decimals."
            )
            if len(dotted) < len(cells):
                raise ValueError(doubts[-1])
    # Three decimals in every cell are ordinary, and any other column with decimals settles it.
    if doubts and len(doubts) == figures.shape[1]:
        warn(f"{doubts[0]} It is read as decimals.")


def require_no_totals(table):
    figures = table.select_dtypes("number").astype(float)
    last, sums = figures.iloc[-1], figures.iloc[:-1].sum()
    totals = last.index[np.isclose(last, sums, rtol=1e-4, atol=0) & (figures.iloc[:-1].abs().gt(0).sum() > 2)]
    if len(totals) > 1:
        raise ValueError(f"the last row holds the totals of {list(totals)}. Remove it.")


def looks_numeric(cells):
    """In any notation, such as 1.234,5 or ($12). Bands such as 18-25 and 65+ do not."""
    pattern = re.compile(r"[-+\u2212($€£\s]*[.,]?\d[\d.,\s]*([eE][-+]?\d+)?[-)%€\s]*")
    return np.array([bool(pattern.fullmatch(str(cell))) for cell in cells], bool)


def numbers(table, names, advice=""):
    """The columns as floats, with NaN for an empty cell."""
    for name in names:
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
        if looks_numeric(cells := table[name].dropna()).sum() > len(cells) / 2:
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


def printable(text):
    """A terminal would obey the control characters in a name."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


def say(text):
    print(printable(str(text)), flush=True)


def warn(text):
    print(printable(f"Warning: {text}"), file=sys.stderr)


def as_text(cell):
    """A spreadsheet would run text that begins like a formula, unless an apostrophe comes first."""
    is_formula = isinstance(cell, str) and re.match(r"\s*[=+@-].", cell, re.DOTALL)
    return f"'{cell}" if is_formula and not re.fullmatch(r"\s*[+-][\d.,]+([eE][+-]?\d+)?\s*", cell) else cell


def write_table(table, path, index=True):
    table = table.apply(lambda column: column.map(as_text) if column.dtype.kind == "O" else column)
    if index and table.index.dtype.kind == "O":
        table = table.rename(index=as_text)
    table.rename(columns=as_text).rename_axis(as_text(table.index.name)).to_csv(path, index=index)
