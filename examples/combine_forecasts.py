"""Combine several forecasts of electric load, or of anything else, and compare the errors.

Each row is predicted from earlier outcomes only. An empty forecast is an absent expert. Rows whose
outcome is still empty are predicted too, so put tomorrow's forecasts at the end of the file.

    python combine_forecasts.py load.csv --target load --date day
"""

import matplotlib.pyplot as plt
import pandas as pd
from _columns import is_unnamed, moves_one_way, numbers
from _command import make_parser, run, say
from _files import read_table, write_table

from instfast import plot
from instfast.online import ForecastCombiner, best_convex_combination, best_expert


def find_experts(others, y):
    """The columns of figures. One with a bad cell is among them, so that it is refused and not lost."""
    experts = []
    for name, column in others.items():
        cells, is_numeric = column.dropna(), column.dtype.kind in "fiu"
        if is_numeric and (is_unnamed(name) or (moves_one_way(column) and not moves_one_way(y))):
            raise ValueError(
                f"column {name!r} looks like an index or a time. Pass it to --ignore, or list the --experts."
            )
        if len(cells) and column.dtype.kind != "M" and cells.astype(str).str.contains(r"\d").mean() > 0.25:
            experts.append(name)
        else:
            say(f"Column {name!r} holds no forecasts, and is left out.")
    return experts


def read_forecasts(args):
    named = [args.target, *(args.experts or []), *args.ignore]
    table = read_table(args.table, args.csv, named, date=args.date)
    y = numbers(table, [args.target])[args.target]
    others = table.drop(columns=[args.target, *args.ignore, *([args.date] if args.date else [])])
    if not (experts := args.experts or find_experts(others, y)):
        raise ValueError("the file has no column of forecasts")
    forecasts = numbers(table, experts, "If it is not a forecast, pass it to --ignore.")
    if args.date:
        dates = pd.Index(table[args.date])
        return (part.set_axis(dates).sort_index(kind="stable") for part in (forecasts, y))
    for name, column in others.items():
        if column.dtype.kind == "M" and not column.dropna().is_monotonic_increasing:
            raise ValueError(f"the rows are not in the order of {name!r}. Pass it to --date or --ignore.")
    return forecasts, y


def arguments():
    parser = make_parser(__doc__)
    parser.add_argument("table", help="a CSV file with a header, and a row for each period")
    parser.add_argument("--target", required=True, help="the column of outcomes")
    parser.add_argument("--date", help="a column of dates; without it, the file's order is used")
    parser.add_argument("--experts", nargs="+", help="the columns of forecasts (all other numeric ones)")
    parser.add_argument("--ignore", nargs="+", default=[], help="columns that are not forecasts")
    parser.add_argument(
        "--horizon", type=int, default=1, help="how many rows ahead the forecasts are made (1)"
    )
    parser.add_argument("--output", default="combined.csv", help="predictions and weights (combined.csv)")
    parser.add_argument("--plot", default="weights.png", help="the figure (weights.png)")
    return parser


def main(args):
    if args.horizon < 1:
        raise ValueError("--horizon must be at least 1")
    forecasts, y = read_forecasts(args)

    result = ForecastCombiner().run(forecasts, y, delay=args.horizon - 1)
    write_table(result.weights.add_prefix("weight ").assign(combined=result.predictions), args.output)
    figure = plot.weights(result).figure
    figure.savefig(args.plot)
    plt.close(figure)

    # All are judged on the same rows, which must be complete for the fixed weights to apply.
    complete = forecasts.notna().all(axis=1) & y.notna()
    say(f"{forecasts.shape[1]} experts: {list(forecasts)}")
    say(f"Root mean squared error on the {complete.sum():,} complete rows:")
    if complete.any():
        expert, mixture = best_expert(forecasts, y), best_convex_combination(forecasts, y)
        squared_errors = {
            "combined": ((result.predictions - y)[complete] ** 2).mean(),
            "plain average": ((forecasts.mean(axis=1) - y)[complete] ** 2).mean(),
            f"best expert in hindsight ({expert.names[expert.weights.argmax()]})": expert.mean_loss,
            "best fixed weights in hindsight": mixture.mean_loss,
        }
        say((pd.Series(squared_errors) ** 0.5).to_string(float_format="{:.5g}".format))
    say(f"\nThe last row's combined forecast is {result.predictions.iloc[-1]:.6g}.")
    say(f"Saved {args.output} and {args.plot}.")


if __name__ == "__main__":
    run(main, arguments())
