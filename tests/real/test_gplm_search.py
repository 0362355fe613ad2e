"""On real tables, the search finds the least REML score and the checks find what is wrong."""

import numpy as np
import pandas as pd
import pytest

from instfast.gplm import GPLMClassifier, GPLMRegressor, SeparationWarning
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
