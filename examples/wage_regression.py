"""Regress log wages on some columns, while controlling flexibly for others.

Text columns and those in --factors become factors. Standard errors allow for unequal variances, or for
clusters, and so do the bands of the curves.

    python wage_regression.py wages.csv --wage wage --linear education region --smooth experience
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from _columns import numbers, report_left_out, require_numbers_or_levels, warn_of_lone_levels
from _command import make_parser, run, say
from _files import read_table, write_table

from instfast import GPLMRegressor, plot


def arguments():
    parser = make_parser(__doc__)
    parser.add_argument("table", help="a CSV file with a header, and a row for each worker")
    parser.add_argument("--wage", required=True, help="the column of wages, not their logarithms")
    parser.add_argument("--linear", nargs="+", required=True, help="columns that get coefficients")
    parser.add_argument(
        "--factors", nargs="+", default=[], help="more of those, whose numbers are only labels"
    )
    parser.add_argument("--smooth", nargs="+", required=True, help="numeric columns that get a spline each")
    parser.add_argument("--cluster", help="a column of clusters, such as firms")
    parser.add_argument("--output", default="coefficients.csv", help="the estimates (coefficients.csv)")
    parser.add_argument("--plot", default="wages.png", help="the figure (wages.png)")
    return parser


def main(args):
    linear = list(dict.fromkeys([*args.linear, *args.factors]))
    used = [args.wage, *linear, *args.smooth, *([args.cluster] if args.cluster else [])]
    table, figures = read_table(args.table, args.csv, used, text=args.factors), [args.wage, *args.smooth]
    table[figures] = numbers(table, figures)
    undeclared = [name for name in linear if name not in args.factors]
    require_numbers_or_levels(table, undeclared, "If its cells are labels, pass it to --factors.")
    data = table[table[args.wage] > 0].dropna(subset=used)
    report_left_out(table, data, used, "rows with a missing value or no positive wage")
    warn_of_lone_levels(data[linear])

    groups, kind = (data[args.cluster], "clustered") if args.cluster else (None, "sandwich")
    model = GPLMRegressor(args.smooth, linear=linear).fit(data, np.log(data[args.wage]), groups=groups)
    say(model.summary(kind))

    estimates = pd.DataFrame({"estimate": model.coef_, "stderr": model.stderr(kind)}, index=model.coef_names_)
    estimates.loc[model.aliased_, "estimate"] = np.nan
    estimates["percent"] = 100 * np.expm1(estimates["estimate"])
    estimates[["percent_low", "percent_high"]] = 100 * np.expm1(model.interval(kind=kind))
    write_table(estimates.rename_axis("term"), args.output)
    say("\nDifference in wage, per unit or against the baseline level, with its 95% interval:")
    say(estimates.filter(like="percent").round(1).to_string())

    size = 5 * len(args.smooth), 4
    figure, axes = plt.subplots(1, len(args.smooth), figsize=size, squeeze=False, layout="constrained")
    for column, ax in zip(args.smooth, axes.flat, strict=True):
        plot.smooth(model, column, kind=kind, ax=ax)
        ax.set_ylabel(f"effect on log {args.wage}", parse_math=False)
    figure.savefig(args.plot)
    plt.close(figure)
    say(f"\nSaved {args.output} and {args.plot}.")


if __name__ == "__main__":
    run(main, arguments())
