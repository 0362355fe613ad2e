"""Regress a return on some factors over a moving window, and save and plot the betas.

Rows with an empty cell are skipped. The hedge of each row uses the betas of the row before.

    python rolling_betas.py returns.csv --date date --target fund --factors market size --window 250
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from instfast import plot, rolling


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", help="a CSV file with a header, and a row for each period")
    parser.add_argument("--date", required=True, help="a column of dates like 2020-01-31")
    parser.add_argument("--target", required=True, help="the column of returns to explain")
    parser.add_argument("--factors", nargs="+", required=True, help="the columns that explain them")
    parser.add_argument("--window", default="250", help="a number of rows, or a duration such as 365D (250)")
    parser.add_argument("--output", default="betas.csv", help="the betas and their errors (betas.csv)")
    parser.add_argument("--plot", default="betas.png", help="the figure (betas.png)")
    args = parser.parse_args(argv)

    data = pd.read_csv(args.table)
    if missing := [name for name in (args.date, args.target, *args.factors) if name not in data]:
        parser.error(f"no column {missing}; the file has {list(data)}")
    data = data.set_index(pd.to_datetime(data.pop(args.date), format="ISO8601")).sort_index(kind="stable")
    y, window = data[args.target], int(args.window) if args.window.isdecimal() else args.window
    try:
        fit = rolling.regression(
            data[args.factors], y, window=window, record=("stderr", "prediction"), missing="drop"
        )
        figure = plot.path(fit).figure
    except ValueError as error:
        parser.error(str(error))
    figure.savefig(args.plot)
    plt.close(figure)
    betas = fit.to_frame()
    pd.concat([betas, fit.to_frame("stderr").add_prefix("stderr ")], axis=1).to_csv(args.output)

    residuals = (y - fit.prediction).dropna()
    print("The last betas:", betas.dropna().iloc[-1].to_string(float_format="{:.4f}".format), sep="\n")
    print(
        f"\nOver {len(residuals):,} rows the return's deviation is "
        f"{y[np.isfinite(fit.prediction)].std():.4g},"
    )
    print(f"and {residuals.std():.4g} when hedged. Saved {args.output} and {args.plot}.")


if __name__ == "__main__":
    main()
