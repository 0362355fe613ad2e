"""Well-posed fits of many kinds draw almost no warning."""

import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

from instfast.gplm import GPLMRegressor, Kernel, Spline
from tests.gplm.test_diagnostics import LOSSES
from tests.gplm.test_losses import estimator


def response(rng, loss, eta, z, weight):
    n = len(eta)
    if loss == "squared":
        noise = rng.choice([rng.normal(size=n), rng.standard_t(3, n), rng.normal(size=n) * np.exp(z)])
        return eta + rng.choice([0.1, 1]) * noise / np.sqrt(weight)
    if loss == "huber":
        return eta + rng.choice([0.1, 1]) * rng.standard_t(2, n)
    if loss == "poisson":
        return rng.poisson(weight * np.exp(eta + rng.choice([-1, 0, 3]))) / weight
    if loss == "gamma":
        shape = rng.choice([1, 5]) * weight
        return rng.gamma(shape, np.exp(eta) / shape)
    return rng.random(n) < expit(eta - rng.choice([0, 1]))


def warnings_of_a_fit(rng, loss):
    n = int(np.exp(rng.uniform(np.log(150), np.log(1500 if loss == "hinge" else 10_000))))
    z = rng.choice(
        [rng.uniform(-1, 1, n), rng.normal(size=n) / 2, rng.integers(-6, 7, n) / 6, 3 * rng.beta(2, 5, n) - 1]
    )
    curve = rng.uniform(0.3, 1) * rng.choice(
        [np.sin(3 * z), z**2, 0 * z, z, np.exp(-4 * z**2), np.tanh(3 * z)]
    )
    X = pd.DataFrame(
        {"z": z, "u": rng.uniform(-1, 1, n), "x": rng.random() * curve + 0.7 * rng.normal(size=n)}
    )
    X["g"] = rng.choice(list("abcd"), n, p=[0.4, 0.3, 0.2, 0.1])
    even = Spline("z", bounds=(z.min(), z.max()))
    smooth = [rng.choice([Kernel("z", centers=20), Spline("z", knots="quantile"), even, even, even])]
    eta = curve + 0.4 * X.x + 0.3 * (X.g == "b")
    if rng.random() < 0.4:
        smooth, eta = [*smooth, Spline("u", bounds=(-1, 1))], eta + 0.5 * np.cos(2 * X.u)
    weight = rng.uniform(0.5, 2, n) if rng.random() < 0.3 else np.ones(n)
    y, groups = response(rng, loss, eta, z, weight), rng.integers(40, size=n) if rng.random() < 0.3 else None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = estimator(loss, *smooth, linear=["x", "g"]).fit(X, y, weight, groups)
        model.summary()
        model.summary(None if loss == "hinge" else "sandwich")
        if loss == "squared" and smooth[0] is even:
            GPLMRegressor(smooth, linear=["x", "g"]).partial_fit(X, y, weight).summary()
    return [str(warning.message) for warning in caught]


def test_at_most_two_in_a_hundred_fits_draw_a_warning(rng):
    alarms = list(filter(None, (warnings_of_a_fit(rng, loss) for loss in LOSSES * 30)))
    assert len(alarms) <= 4, alarms
