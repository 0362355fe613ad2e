"""On real tables, the search finds the least REML score and the checks find what is wrong."""

import numpy as np
import pandas as pd
import pytest

from instfast.gplm import GPLMClassifier, GPLMRegressor, Kernel, SeparationWarning, Spline
from tests.real.subsamples import MODELS, fit, scorer, subsample
from tests.support import data_path


@pytest.mark.filterwarnings("ignore::instfast.gplm.BasisWarning", "ignore::instfast.gplm.InferenceWarning")
@pytest.mark.parametrize("name", MODELS)
def test_no_change_of_one_penalty_lowers_the_reference_score(rng, name):
    """`make check-reml` makes the comparison with mgcv itself, on more and larger subsamples."""
    for size in (400, 1000):
        rows = subsample(name, size, rng)
        score, logs = scorer(name, rows), np.log(list(fit(name, rows).penalties_.values()))
        others = [
            np.where(np.arange(len(logs)) == index, value, logs)
            for index, own in enumerate(logs)
            for value in [*range(-4, 13, 2), own - 0.3, own + 0.3]
        ]
        assert score(logs) < min(map(score, others)) + 0.01


def test_an_offset_leaves_no_curve_flat():
    data = pd.read_csv(data_path("models/bemtpl97.csv.gz"))
    model = GPLMRegressor(["ageph", "bm", "power"], linear=["coverage", "fuel", "sex"], loss="poisson")
    rate = model.fit(data, data.nclaims / data.expo, data.expo).term_edf_
    offset = model.set_params(offset="expo").fit(data.assign(expo=np.log(data.expo)), data.nclaims).term_edf_
    assert offset == pytest.approx(rate, abs=0.01)
    assert offset["s(power)"] == pytest.approx(6.15, abs=0.02)  # mgcv's


@pytest.mark.filterwarnings("ignore::instfast.gplm.BasisWarning")
@pytest.mark.parametrize("smooth", [[], ["visits"], ["income"], ["age", "school", "income", "visits"]])
def test_a_level_without_events_is_found_beside_smooths(smooth):
    data = pd.read_csv(data_path("models/nmes1988.csv"))
    with pytest.warns(SeparationWarning, match=r"by \['health\[excellent\]'\]"):
        model = GPLMClassifier(smooth, linear=["health", "gender"]).fit(data, data.hospital > 2)
    assert np.isnan(model.stderr("sandwich")).tolist() == [True, False, False]


@pytest.mark.filterwarnings("ignore::instfast.gplm.BasisWarning", "ignore::instfast.gplm.InferenceWarning")
def test_huge_overdispersed_counts_reach_their_tiny_penalty():
    data = pd.read_csv(data_path("models/trade.csv.gz")).sample(4000, random_state=0)
    model = GPLMRegressor("log_dist", linear=["year", "origin"], loss="poisson")
    assert model.fit(data, data.euros).edf_ == pytest.approx(34.0, abs=0.05)  # mgcv's
    given = model.set_params(smooth=Spline("log_dist", penalty=1e-3)).fit(data, data.euros)
    assert given.n_iter_ < 15


@pytest.mark.filterwarnings("ignore::instfast.gplm.BasisWarning")
def test_a_kernel_beside_a_far_row_converges():
    data = pd.read_csv(data_path("series/cookie_cats.csv.gz"))
    data = data[(data.sum_gamerounds > 40_000) | (data.index < 5000)]
    model = GPLMClassifier(Kernel("sum_gamerounds", penalty=1e-5), linear="retention_1")
    assert model.fit(data, data.retention_7).n_iter_ < model.max_iter // 4
