"""Regress a return on some factors over a moving window, and save and plot the betas.

Rows with an empty cell are skipped. The hedge of each row uses the betas of the row before.

    python rolling_betas.py returns.csv --date date --target fund --factors market size --window 250
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from _columns import numbers, report_left_out
from _command import make_parser, run, say
from _files import read_table, write_table

from instfast import plot, rolling


def arguments():
    parser = make_parser(__doc__)
    parser.add_argument("table", help="a CSV file with a header, and a row for each period")
    parser.add_argument("--date", required=True, help="a column of dates")
    parser.add_argument("--target", required=True, help="the column of returns to explain")
    parser.add_argument("--factors", nargs="+", required=True, help="the columns that explain them")
    parser.add_argument("--window", default="250", help="a number of rows, or a duration such as 365D (250)")
    parser.add_argument("--output", default="betas.csv", help="the betas and their errors (betas.csv)")
    parser.add_argument("--plot", default="betas.png", help="the figure (betas.png)")
    return parser


def main(args):
    used = [args.target, *args.factors]
    table = read_table(args.table, args.csv, used, date=args.date)
    data = numbers(table, used).set_index(table[args.date]).sort_index(kind="stable")
    report_left_out(data, data.dropna(), used, "rows with a missing value")
    y, window = data[args.target], int(args.window) if args.window.isdecimal() else args.window
    fit = rolling.regression(
        data[args.factors], y, window=window, record=("stderr", "prediction"), missing="drop"
    )
    betas = fit.to_frame()
    if betas.dropna().empty:
        raise ValueError(f"no --window of {window} can be fitted to {len(data.dropna())} complete rows")
    figure = plot.path(fit).figure
    figure.savefig(args.plot)
    plt.close(figure)
    write_table(pd.concat([betas, fit.to_frame("stderr").add_prefix("stderr ")], axis=1), args.output)

    residuals = (y - fit.prediction).dropna()
    say("The last betas:\n" + betas.dropna().iloc[-1].to_string(float_format="{:.4f}".format))
    say(
        f"\nOver {len(residuals):,} rows the return's deviation is "
        f"{y[np.isfinite(fit.prediction)].std():.4g},"
    )
    say(f"and {residuals.std():.4g} when hedged. Saved {args.output} and {args.plot}.")


if __name__ == "__main__":
    run(main, arguments())
