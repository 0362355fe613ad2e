"""Price insurance policies in two ways: as frequency times severity, and by one Tweedie model.

The terms are the right side of a formula. Both prices are for one unit of exposure, and are compared
on a fifth of the policies that the models have not seen.

    python price_policies.py policies.csv --exposure expo --claims nclaims --amount amount \\
        --terms "coverage + fuel + sex + s(ageph) + s(bm, k=8) + s(log(power)) + te(long, lat)"
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.metrics import d2_tweedie_score

from instfast import GPLMRegressor, plot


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
        print(f"Saved {path}.")


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", help="a CSV file with a header, and a row for each policy")
    parser.add_argument("--exposure", required=True, help="the column of the time insured")
    parser.add_argument("--claims", required=True, help="the column of the number of claims")
    parser.add_argument("--amount", required=True, help="the column of their total cost")
    parser.add_argument("--terms", required=True, help="the rating factors, as in a formula")
    parser.add_argument("--output", default="prices.csv", help="each policy's prices (prices.csv)")
    parser.add_argument("--plot", default="prices.png", help="the figure (prices.png)")
    args = parser.parse_args(argv)

    table, columns = pd.read_csv(args.table), (args.exposure, args.claims, args.amount)
    if wrong := [name for name in columns if name not in table or table[name].dtype.kind not in "fiu"]:
        parser.error(f"{wrong} must be columns of numbers; the file has {list(table)}")
    data = table[table[args.exposure] > 0].dropna(subset=list(columns))
    if len(data) < len(table):
        print(f"Left out {len(table) - len(data):,} policies with no exposure or a missing figure.")

    print("Fitting three models on four fifths of the policies, and then on all.", flush=True)
    try:
        is_held = np.random.default_rng(0).random(len(data)) < 0.2
        trial = prices(fit_models(data[~is_held], args.terms, *columns), data[is_held]).dropna()
        models = fit_models(data, args.terms, *columns)
    except ValueError as error:
        parser.error(str(error))
    for name, model in models.items():
        print(f"\n{name}\n{model.term_table().round(3).to_string()}")

    exposure, amount = (data.loc[trial.index, name] for name in (args.exposure, args.amount))
    power = models["Tweedie"].family_params_["power"]
    print(f"\nOn {len(trial):,} policies held out, with Tweedie's power at {power:.3f}:")
    for name, price in trial.items():
        explained = d2_tweedie_score(amount / exposure, price, sample_weight=exposure, power=power)
        print(
            f"  {name}: {explained:.1%} of the deviance explained, claims over prices "
            f"{amount.sum() / (price @ exposure):.2f}"
        )

    prices(models, data).to_csv(args.output, index_label="row")
    print(f"\nSaved {args.output}.")
    draw(models, args.plot)


if __name__ == "__main__":
    main()
