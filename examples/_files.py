"""How the examples read a table and write one.

DuckDB's `read_csv` finds the separator, the quoting and the types. Nothing here parses a file: the checks
only stop at a column that is not what the script needs, and say which option of DuckDB would help.
"""

import glob
import re
from pathlib import Path

import duckdb
import numpy as np
from _columns import first, is_unnamed
from _command import warn

MISSING = ["NA", "N/A", "n/a", "#N/A", "NULL", "null"]
DEFAULTS = {
    "header": True,
    "sample_size": -1,  # types are chosen from every row
    "comment": "",  # or a row that begins with #N/A could be taken for a comment
    "hive_partitioning": False,  # or a folder named year=2020 would add a column
    "auto_type_candidates": ["BIGINT", "DOUBLE", "DATE", "TIMESTAMP", "TIMESTAMPTZ"],  # yes and no stay text
}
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
                table.attrs["unclear"] = unclear_points(
                    table, lambda: connection.sql(query, params=values).df()
                )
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


def unclear_points(table, read_text):
    """Why `numbers` must refuse a column: 1.234 beside 987 may be whole. Only text tells 1.250 from 1.25."""
    figures = table.select_dtypes(float).dropna(axis=1, how="all")
    suspects = [
        name
        for name, size in figures.abs().items()
        if not (size.ge(1000) | size.between(0, 1, "neither")).any()
    ]
    text, doubts, mixed = read_text() if suspects else None, [], {}
    for name in suspects:
        cells = text.loc[figures[name].dropna().index, name].astype(str)
        dotted = cells[cells.str.contains(".", regex=False)]
        if len(dotted) and cells.str.fullmatch(r"\s*[+-]?(?:0|[1-9]\d{0,2}(?:\.\d{3})?)\s*").all():
            doubts.append(
                f"{first(dotted)}, whose point may mark thousands or decimals. Pass --csv thousands=. "
                "decimal_separator=, for thousands, or --csv decimal_separator=. for decimals."
            )
            if len(dotted) < len(cells):
                mixed[name] = doubts[-1]
    # Three decimals in every cell are ordinary, and any other column with decimals settles it.
    if doubts and not mixed and len(doubts) == figures.shape[1]:
        warn(f"{doubts[0]} It is read as decimals.")
    return mixed


def require_no_totals(table):
    figures = table.select_dtypes("number").astype(float)
    last, sums = figures.iloc[-1], figures.iloc[:-1].sum()
    totals = last.index[np.isclose(last, sums, rtol=1e-4, atol=0) & (figures.iloc[:-1].abs().gt(0).sum() > 2)]
    if len(totals) > 1:
        raise ValueError(f"the last row holds the totals of {list(totals)}. Remove it.")


def as_text(cell):
    """A spreadsheet would run text that begins like a formula, unless an apostrophe comes first."""
    is_formula = isinstance(cell, str) and re.match(r"\s*[=+@-].", cell, re.DOTALL)
    return f"'{cell}" if is_formula and not re.fullmatch(r"\s*[+-][\d.,]+([eE][+-]?\d+)?\s*", cell) else cell


def write_table(table, path, index=True):
    table = table.apply(lambda column: column.map(as_text) if column.dtype.kind == "O" else column)
    if index and table.index.dtype.kind == "O":
        table = table.rename(index=as_text)
    table.rename(columns=as_text).rename_axis(as_text(table.index.name)).to_csv(path, index=index)
