from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from instfast import datasets

RANDOM = [
    datasets.make_stochastic_losses,
    datasets.make_clipped_normal_losses,
    datasets.make_half_adversarial_losses,
    partial(datasets.make_lower_bound_losses, curvature=0.5, min_mean_norm=0.5),
]


def test_the_ellipsoid_has_the_volume_of_the_unit_ball():
    Q = datasets.make_ellipsoid_matrix()
    assert_array_equal(Q, Q.T)
    assert np.linalg.eigvalsh(Q)[0] > 0
    assert np.linalg.det(Q) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("make", RANDOM)
def test_a_seed_fixes_the_losses(make):
    assert_array_equal(make(50, random_state=1), make(50, random_state=1))
    assert (make(50, random_state=1) != make(50, random_state=2)).any()


def test_stochastic_losses_are_uniform_on_a_shifted_sphere():
    noise = datasets.make_stochastic_losses(40_000, dim=3, drift=0.3, random_state=0) - [0.3, 0, 0]
    assert_allclose(np.linalg.norm(noise, axis=1), 1)
    assert_allclose(noise.mean(axis=0), 0, atol=0.015)
    assert_allclose(np.cov(noise.T), np.eye(3) / 3, atol=0.01)


def test_clipped_normal_losses_are_cut_only_outside_the_ball():
    noise = datasets.make_clipped_normal_losses(100_000, random_state=0) - [0.1, 0, 0, 0]
    norms = np.linalg.norm(noise, axis=1)
    assert norms.max() == pytest.approx(1)
    assert np.mean(norms > 1 - 1e-12) == pytest.approx(9 * np.exp(-8), rel=0.25)  # P(χ²₄ > 16)
    assert_allclose(noise.var(axis=0), 1 / 16, rtol=0.03)


@pytest.mark.parametrize("dim", [3, 4, 9])
def test_half_adversarial_losses_turn_at_right_angles(dim):
    F = datasets.make_half_adversarial_losses(2000, dim=dim, drift=0.6, random_state=0)
    assert_array_equal(F[:, 0], 0.6)
    assert_allclose(np.linalg.norm(F, axis=1), 1)
    assert_allclose((F[1:, 1:] * F[:-1, 1:].cumsum(axis=0)).sum(axis=1), 0, atol=1e-8)


def test_worst_case_losses():
    assert datasets.make_worst_case_losses(4, dim=2).tolist() == [[0.9, 0], [-1, 0], [1, 0], [-1, 0]]
    assert datasets.make_worst_case_losses(1, dim=1).tolist() == [[0.9]]


def test_lower_bound_losses_share_one_bias():
    runs = np.array([RANDOM[-1](400, random_state=seed) for seed in range(500)])
    assert set(runs[..., 0].flat) == {-1, 1}
    assert_array_equal(runs[..., 1], -0.5)
    bias = 1 / (2 * 18 + 1)  # the variance of 2P − 1 for K = 18
    assert np.mean(runs[..., 0].mean(axis=1) ** 2) == pytest.approx(bias + (1 - bias) / 400, rel=0.25)


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (datasets.make_worst_case_losses, {"dim": 0}),
        (datasets.make_stochastic_losses, {"drift": np.nan}),
        (datasets.make_half_adversarial_losses, {"dim": 2}),
        (datasets.make_half_adversarial_losses, {"drift": 1.5}),
        (RANDOM[-1], {"curvature": 1}),
        (RANDOM[-1], {"min_mean_norm": 0}),
    ],
)
def test_bad_options_are_named(make, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        make(10, **options)
