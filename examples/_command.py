"""The examples' command line: their options, their output, and how they refuse."""

import argparse
import ast
import re
import sys

CSV_HELP = """options of DuckDB's read_csv, for what it cannot find by itself:
  skip=2                 lines above the header
  decimal_separator=,    numbers like 12,5
  thousands=,            numbers like 1,234.5; for 1.234,5 pass thousands=. decimal_separator=,
  dateformat=%%d/%%m/%%y    or timestampformat, if there is a time of day
  nullstr=-              the mark of a missing value, or a list: "['-', 'NA']"
  encoding=latin-1       or utf-16"""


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


def printable(text):
    """A terminal would obey the control characters in a name."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


def say(text):
    print(printable(str(text)), flush=True)


def warn(text):
    print(printable(f"Warning: {text}"), file=sys.stderr)
