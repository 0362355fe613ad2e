"""Simulate each family: how often 95% intervals cover, and how often a null smooth is rejected at 5%.

Usage: python -m tools.check_coverage [fits for each family] [seed] [families]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr, softmax

from instfast.gplm import GPLMClassifier, GPLMRegressor

N_ROWS, THETA = 1000, np.linspace(-0.3, 0.3, 4)
FORMULA = "~ a + b + c + d + s(u, k=10) + s(idle, k=10)"


def three_classes(rng, eta):
    """The log-odds of both later classes are η."""
    return np.sum(
        rng.random((len(eta), 1)) > softmax(np.c_[0 * eta, eta, eta], axis=1).cumsum(axis=1), axis=1
    )


# The options, and a response for given η. Binomial shares have five trials.
FAMILIES = {
    "squared": ({}, lambda rng, eta: rng.normal(eta)),
    "huber": ({"loss": "huber"}, lambda rng, eta: eta + rng.standard_t(3, len(eta))),
    "quantile": ({"loss": "quantile", "quantile": 0.75}, lambda rng, eta: rng.normal(eta)),
    "poisson": ({"loss": "poisson"}, lambda rng, eta: rng.poisson(np.exp(eta))),
    "quasipoisson": ({"loss": "quasipoisson"}, lambda rng, eta: rng.poisson(rng.gamma(2 * np.exp(eta), 2))),
    "negative_binomial": (
        {"loss": "negative_binomial"},
        lambda rng, eta: rng.poisson(rng.gamma(2, np.exp(eta))),
    ),
    "gamma": ({"loss": "gamma"}, lambda rng, eta: rng.gamma(2, np.exp(eta))),
    "tweedie": (
        {"loss": "tweedie"},
        lambda rng, eta: rng.gamma(rng.poisson(np.exp(eta / 2)), np.exp(eta / 2)),
    ),
    "binomial": ({"loss": "binomial"}, lambda rng, eta: rng.binomial(5, expit(eta)) / 5),
    "beta": ({"loss": "beta"}, lambda rng, eta: rng.beta(8 * expit(eta), 8 * expit(-eta))),
    "logistic": ({"loss": "logistic"}, lambda rng, eta: rng.random(len(eta)) < expit(eta)),
    "probit": ({"loss": "logistic", "link": "probit"}, lambda rng, eta: rng.random(len(eta)) < ndtr(eta)),
    "cloglog": ({"loss": "logistic", "link": "cloglog"}, lambda rng, eta: rng.poisson(np.exp(eta - 0.5)) > 0),
    "three classes": ({"loss": "logistic"}, three_classes),
}


def one_fit(name, rng):
    """Coverage of the default and the sandwich intervals and of the band; rejection; whether it warned."""
    options, draw = FAMILIES[name]
    u, idle = rng.uniform(-1, 1, (2, N_ROWS))
    X = rng.uniform(-1, 1, (N_ROWS, 4)) + u[:, None] ** 2 / 2
    data = pd.DataFrame(X, columns=list("abcd")).assign(u=u, idle=idle)
    model = (GPLMClassifier if options.get("loss") == "logistic" else GPLMRegressor)(
        formula=FORMULA, **options
    )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(
            data, draw(rng, X @ THETA + np.sin(3 * u)), np.full(N_ROWS, 5) if name == "binomial" else None
        )
        ends = [model.interval(kind=kind) for kind in ("bayesian", "sandwich")]
    grid = np.linspace(-0.98, 0.98, 50)
    truth, bands = np.sin(3 * grid) - np.sin(3 * u).mean(), model.effects("u", grid).values()
    return [
        *(np.mean((own[..., 0] < THETA) & (own[..., 1] > THETA)) for own in ends),
        np.mean([(band.lower < truth) & (truth < band.upper) for band in bands]),
        np.mean(model.term_table().p_value.filter(like="idle") < 0.05),
        bool(caught),
    ]


def main(count=1000, seed=0, names=FAMILIES):
    print("family: Bayesian, sandwich, band, null smooth rejected, fits that warned (percent)")
    is_sound = True
    for name in names:
        rng = np.random.default_rng(seed)
        rates = 100 * np.mean([one_fit(name, rng) for _ in range(count)], axis=0)
        print(f"{name}: {', '.join(f'{rate:.1f}' for rate in rates)}", flush=True)
        is_sound &= all(93 <= rate <= 97 for rate in rates[:2]) and 3 <= rates[3] <= 7
    return is_sound


if __name__ == "__main__":
    sys.exit(not main(*map(int, sys.argv[1:3]), *[sys.argv[3:]] * bool(sys.argv[3:])))
