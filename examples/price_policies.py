"""Price insurance policies in two ways: as frequency times severity, and by one Tweedie model.

The terms are the right side of a formula. Both prices are for one unit of exposure, and are compared
on a fifth of the policies that the models have not seen.

    python price_policies.py policies.csv --exposure expo --claims nclaims --amount amount \\
        --terms "coverage + fuel + sex + s(ageph) + s(bm, k=8) + s(log(power)) + te(long, lat)"
"""

import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from _columns import numbers, report_left_out, require_numbers_or_levels, warn_of_lone_levels
from _command import make_parser, run, say
from _files import read_table, write_table
from sklearn.metrics import d2_tweedie_score

from instfast import GPLMRegressor, plot

DECLARES_LEVELS = r"""\b(?:factor|C|i|relevel)\([^,)]*|[^(,]*,\s*bs\s*=\s*['"]re['"]|\|.*"""


def mentioned(names, terms):
    """A name before ( or = is a function or an option."""
    return [name for name in names if re.search(rf"(?<!\w){re.escape(name)}(?!\w|\s*[(=])", terms)]


def fit_models(data, terms, exposure, claims, amount):
    """Each response is an average, and its weight is what it averages over."""
    claimed = data[(data[claims] > 0) & (data[amount] > 0)]
    jobs = {
        "frequency": ("poisson", data, data[claims], data[exposure]),
        "severity": ("gamma", claimed, claimed[amount], claimed[claims]),
        "Tweedie": ("tweedie", data, data[amount], data[exposure]),
    }
    return {
        name: GPLMRegressor(formula=f"~ {terms}", loss=loss, unseen="nan").fit(rows, total / size, size)
        for name, (loss, rows, total, size) in jobs.items()
    }


def prices(models, data):
    frequency, severity, tweedie = (model.predict(data) for model in models.values())
    return pd.DataFrame({"frequency × severity": frequency * severity, "Tweedie": tweedie}, index=data.index)


def draw(models, path):
    """The curves of one column, with a row for each model."""
    model = models["Tweedie"]
    labels = [label for label in model.term_edf_ if len(model.effect(label, n_points=2).columns) == 1]
    if labels:
        size = 4 * len(labels), 3 * len(models)
        figure, axes = plt.subplots(
            len(models), len(labels), figsize=size, squeeze=False, layout="constrained"
        )
        for (name, model), row in zip(models.items(), axes, strict=True):
            for label, ax in zip(labels, row, strict=True):
                plot.smooth(model, label, ax=ax).set_ylabel(f"{name}: effect on the logarithm")
        figure.savefig(path)
        plt.close(figure)
        say(f"Saved {path}.")


def arguments():
    parser = make_parser(__doc__)
    parser.add_argument("table", help="a CSV file with a header, and a row for each policy")
    parser.add_argument("--exposure", required=True, help="the column of the time insured")
    parser.add_argument("--claims", required=True, help="the column of the number of claims")
    parser.add_argument("--amount", required=True, help="the column of their total cost")
    parser.add_argument("--terms", required=True, help="the rating factors, as in a formula")
    parser.add_argument("--output", default="prices.csv", help="each policy's prices (prices.csv)")
    parser.add_argument("--plot", default="prices.png", help="the figure (prices.png)")
    return parser


def main(args):
    columns = [args.exposure, args.claims, args.amount]
    table = read_table(args.table, args.csv, columns)
    table[columns] = numbers(table, columns)
    factors = mentioned(table, args.terms)
    declared = mentioned(factors, " ".join(re.findall(DECLARES_LEVELS, args.terms)))
    undeclared = [name for name in factors if name not in declared]
    require_numbers_or_levels(table, undeclared, "If its cells are labels, write factor(NAME) in --terms.")
    used = list(dict.fromkeys([*columns, *factors]))
    data = table[table[args.exposure] > 0].dropna(subset=used)
    report_left_out(table, data, used, "policies with no exposure or a missing value")
    warn_of_lone_levels(data[factors])

    say("Fitting three models on four fifths of the policies, and then on all.")
    is_held = np.random.default_rng(0).random(len(data)) < 0.2
    trial = prices(fit_models(data[~is_held], args.terms, *columns), data[is_held]).dropna()
    models = fit_models(data, args.terms, *columns)
    for name, model in models.items():
        say(f"\n{name}\n{model.term_table().round(3).to_string()}")

    exposure, amount = (data.loc[trial.index, name] for name in (args.exposure, args.amount))
    power = models["Tweedie"].family_params_["power"]
    say(f"\nOn {len(trial):,} policies held out, with Tweedie's power at {power:.3f}:")
    for name, price in trial.items():
        explained = d2_tweedie_score(amount / exposure, price, sample_weight=exposure, power=power)
        say(
            f"  {name}: {explained:.1%} of the deviance explained, claims over prices "
            f"{amount.sum() / (price @ exposure):.2f}"
        )

    write_table(prices(models, data).rename_axis("row"), args.output)
    say(f"\nSaved {args.output}.")
    draw(models, args.plot)


if __name__ == "__main__":
    run(main, arguments())
