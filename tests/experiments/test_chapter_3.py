"""Example 3.3.1: its batched formulas are the estimator's, and its quick run shows what the docs say."""

import numpy as np
import pytest

from experiments import example_3_3_1 as example
from instfast.gplm import GPLMRegressor


@pytest.mark.filterwarnings("ignore::instfast.gplm.DesignWarning")
def test_the_batched_risks_are_those_of_the_estimator():
    features, y = example.draw_samples(6, 2000)
    risks, n_left = example.simulate(6, 2000).risks, features[..., 0].sum(axis=1)
    chosen = [*np.unique(n_left, return_index=True)[1], *np.argsort(risks[example.PLAIN])[-3:]]
    assert set(n_left[chosen]) == set(range(7))
    x = (np.arange(20_000) + 0.5) / 20_000
    grid = np.column_stack([x <= 0.5, x * (x <= 0.5), x > 0.5])
    options = [{}, {"prediction_range": (-1, 1)}, {"safeguard": "clip"}, {"safeguard": "ridge"}]
    for risk, option in zip(risks.values(), options, strict=True):
        for index in chosen:
            model = GPLMRegressor(fit_intercept=False, **option).fit(features[index], y[index])
            # The grid can miss a clipped line's whole rise, which is at most one cell of 20,000.
            assert np.mean(model.predict(grid) ** 2) == pytest.approx(risk[index], rel=1e-6, abs=5e-5)


def test_only_least_squares_has_a_heavy_tail(tmp_path):
    outcomes = example.main(["--quick", "--out", str(tmp_path)])
    assert [path.name for path in tmp_path.iterdir()] == ["example_3_3_1_quick.png"]
    for n, (risks, in_sample, _) in outcomes.items():
        assert n * in_sample.mean() == pytest.approx(3, rel=0.1)
        assert all(risk.max() < 1.1 for name, risk in risks.items() if name != example.PLAIN)
    risks, _, eigenvalues = outcomes[6]
    assert np.mean(risks[example.PLAIN] > 100) == pytest.approx(example.tail_constant(6) / 10, rel=0.3)
    assert np.mean(eigenvalues < 0.1) / np.mean(eigenvalues < 0.001) == pytest.approx(10, rel=0.3)
