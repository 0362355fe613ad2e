"""Combine several forecasts of electric load, or of anything else, and compare the errors.

Each row is predicted from earlier outcomes only. An empty forecast is an absent expert. Rows whose
outcome is still empty are predicted too, so put tomorrow's forecasts at the end of the file.

    python combine_forecasts.py load.csv --target load --date day
"""

import argparse

import matplotlib.pyplot as plt
import pandas as pd

from instfast import plot
from instfast.online import ForecastCombiner, best_convex_combination, best_expert


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", help="a CSV file with a header, and a row for each period")
    parser.add_argument("--target", required=True, help="the column of outcomes")
    parser.add_argument(
        "--date", help="a column of dates like 2020-01-31; without it, the file's order is used"
    )
    parser.add_argument("--experts", nargs="+", help="the columns of forecasts (all other numeric ones)")
    parser.add_argument("--ignore", nargs="+", default=[], help="columns that are not forecasts")
    parser.add_argument(
        "--horizon", type=int, default=1, help="how many rows ahead the forecasts are made (1)"
    )
    parser.add_argument("--output", default="combined.csv", help="predictions and weights (combined.csv)")
    parser.add_argument("--plot", default="weights.png", help="the figure (weights.png)")
    args = parser.parse_args(argv)

    data = pd.read_csv(args.table)
    named = [args.target, *(args.experts or []), *args.ignore, *([args.date] if args.date else [])]
    if missing := [name for name in named if name not in data]:
        parser.error(f"no column {missing}; the file has {list(data)}")
    if args.horizon < 1:
        parser.error("--horizon must be at least 1")
    if args.date:
        data = data.set_index(pd.to_datetime(data.pop(args.date), format="ISO8601")).sort_index(kind="stable")
    y, others = data[args.target], data.drop(columns=[args.target, *args.ignore])
    forecasts = others[args.experts] if args.experts else others.select_dtypes("number")

    result = ForecastCombiner().run(forecasts, y, delay=args.horizon - 1)
    result.weights.add_prefix("weight ").assign(combined=result.predictions).to_csv(args.output)
    figure = plot.weights(result).figure
    figure.savefig(args.plot)
    plt.close(figure)

    # All are judged on the same rows, which must be complete for the fixed weights to apply.
    complete = forecasts.notna().all(axis=1) & y.notna()
    print(f"{forecasts.shape[1]} experts. Root mean squared error on the {complete.sum():,} complete rows:")
    if complete.any():
        expert, mixture = best_expert(forecasts, y), best_convex_combination(forecasts, y)
        squared_errors = {
            "combined": ((result.predictions - y)[complete] ** 2).mean(),
            "plain average": ((forecasts.mean(axis=1) - y)[complete] ** 2).mean(),
            f"best expert in hindsight ({expert.names[expert.weights.argmax()]})": expert.mean_loss,
            "best fixed weights in hindsight": mixture.mean_loss,
        }
        print((pd.Series(squared_errors) ** 0.5).to_string(float_format="{:.5g}".format))
    print(f"\nThe last row's combined forecast is {result.predictions.iloc[-1]:.6g}.")
    print(f"Saved {args.output} and {args.plot}.")


if __name__ == "__main__":
    main()
