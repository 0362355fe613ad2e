"""The experiments of section 4.5, against the regrets of an independent NumPy prototype."""

import numpy as np
import pytest

from instfast import datasets
from instfast.online import (
    FTL,
    FTRL,
    FTSL,
    Ball,
    Ellipsoid,
    Simplex,
    expected_regret_bound,
    regret_lower_rate,
)

N = 2500
ELLIPSOID = Ellipsoid(datasets.make_ellipsoid_matrix())


@pytest.mark.parametrize(
    ("make_learner", "regret"),
    [
        (lambda: FTL(Ball(4)), "2499.1"),
        (lambda: FTRL(Ball(4)), "49.610782"),
        (lambda: FTSL(Ball(4), horizon=N), "48.173904"),
        (lambda: FTL(ELLIPSOID), "3334.941"),
        (lambda: FTRL(ELLIPSOID), "49.453"),
    ],
)
def test_the_worst_case(isa, make_learner, regret):
    result = make_learner().run(datasets.make_worst_case_losses(N))
    assert f"{result.regret:.{len(regret.split('.')[1])}f}" == regret
    assert result.regret <= result.certificate.bound < np.inf


# The stochastic losses reach norm 1.1, and the thesis tunes FTRL for 1.
@pytest.mark.filterwarnings("ignore::instfast.online.AssumptionWarning")
@pytest.mark.parametrize(
    ("make", "drift", "expected"),
    [
        (datasets.make_stochastic_losses, 0.1, {FTL: (25.6, 6.6), FTRL: (48.9, 7.7)}),
        (datasets.make_stochastic_losses, 0, {FTL: (66, 18), FTRL: (63, 13)}),
        (datasets.make_half_adversarial_losses, 0.1, {FTL: (30.0, 5.3), FTRL: (51.3, 7.6)}),
    ],
)
def test_random_losses_on_the_ellipsoid(make, drift, expected):
    runs = [make(N, drift=drift, random_state=seed) for seed in range(100)]
    for Learner, (mean, spread) in expected.items():
        regrets = [Learner(ELLIPSOID).run(F).regret for F in runs]
        assert np.mean(regrets) == pytest.approx(mean, abs=spread / 2)
        assert np.std(regrets) == pytest.approx(spread, rel=0.4)


def test_shrinking_adapts_to_easy_losses_on_the_ball():
    F = datasets.make_clipped_normal_losses(200_000, random_state=0)
    certificate = FTSL(Ball(4), max_norm=1.1).run(F).certificate
    assert certificate.name == "mean away from zero"


def test_the_expected_regret_on_a_polytope(rng):
    assert expected_regret_bound(dim=3, max_entry=2, l1_diameter=2, margin=0.5) == 16 * (1 + 12 * 16)
    means = np.array([-0.5, 0, 0.2])
    regrets = [FTL(Simplex(3)).run(means + rng.uniform(-0.5, 0.5, (N, 3))).regret for _ in range(50)]
    assert 0 < np.mean(regrets) < expected_regret_bound(dim=3, max_entry=1, l1_diameter=2, margin=0.24)
    with pytest.raises(ValueError, match="margin"):
        expected_regret_bound(dim=3, max_entry=1, l1_diameter=2, margin=0)


def test_regret_on_the_lower_bound_sequence_grows_between_the_two_rates():
    problem, W = {"curvature": 0.5, "min_mean_norm": 0.4}, Ellipsoid(np.diag([1, 4]))
    assert regret_lower_rate(**problem) == pytest.approx(5 / (84 * 2**0.5))
    runs = [datasets.make_lower_bound_losses(10_000, **problem, random_state=seed) for seed in range(100)]
    paths = np.array([FTL(W).run(F, record="regret_path").regret_path for F in runs])
    rate = (paths[:, -1] - paths[:, 99]).mean() / np.log(100)
    assert regret_lower_rate(**problem) < rate < 2 * (1 + 0.4**2) / (0.5 * 0.4)
    with pytest.raises(ValueError, match="curvature must be below 1"):
        regret_lower_rate(curvature=1, min_mean_norm=0.5)
