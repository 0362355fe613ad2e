from functools import partial

import numpy as np
import pytest
from scipy import stats

from instfast import datasets
from instfast.ica import ICA, md_index
from tests.support import assert_close, run_python

RANDOM = [
    datasets.make_waveform_sources,
    datasets.make_bpsk_sources,
    partial(datasets.make_markov_sources, 50, 3),
    partial(datasets.make_uniform_laplace_sources, 50, 3),
    partial(datasets.make_mixing, 3),
    partial(datasets.make_observations, np.ones((5, 2)), np.eye(2), noise=1),
]


@pytest.mark.parametrize("make", RANDOM)
@pytest.mark.parametrize("state", [int, np.random.default_rng, np.random.RandomState])
def test_the_seed_decides_the_data(make, state):
    assert np.array_equal(make(random_state=state(1)), make(random_state=state(1)))
    assert not np.array_equal(make(random_state=state(1)), make(random_state=state(2)))


def test_one_seed_does_not_tie_the_noise_to_the_mixing():
    A = datasets.make_mixing(8, random_state=0)
    noise = datasets.make_observations(np.zeros((20_000, 8)), A, noise=1, random_state=0)
    assert np.abs(np.cov(noise.T) - A.T @ A / 8).max() > 0.5


def test_bpsk_sources_share_one_sign():
    S = datasets.make_bpsk_sources(1000, 8, random_state=0)
    carriers = np.sin(np.outer(np.arange(1, 1001), np.sqrt([2, 5, 7, 11, 13, 19, 23, 29])))
    signs = np.sign(S[:, :1] * carriers[:, :1])
    assert_close(S, signs * carriers)
    assert abs(signs.mean()) < 0.15


def test_periodic_sources_start_with_those_of_the_thesis():
    t = np.arange(1, 21)
    expected = np.column_stack([0.5 * (-1.0) ** t, np.cos(t), np.cos(np.sqrt(2) * t), np.cos(np.sqrt(3) * t)])
    for d in range(1, 5):
        assert_close(datasets.make_periodic_sources(20, d), expected[:, :d])


@pytest.mark.parametrize(
    ("make", "persistence"),
    [
        (datasets.make_uniform_laplace_sources, 0),
        (partial(datasets.make_markov_sources, persistence=0.6), 0.6),
    ],
)
def test_moments_and_autocorrelation(make, persistence):
    S = make(400_000, 3, random_state=0)
    np.testing.assert_allclose(S.T @ S / len(S), np.eye(3), atol=0.03)
    np.testing.assert_allclose(stats.kurtosis(S), [-1.2, 3, -1.2], rtol=0.15)
    for lag in (1, 3):
        np.testing.assert_allclose(S[lag:].T @ S[:-lag] / len(S), persistence**lag * np.eye(3), atol=0.03)


def test_mixing_kinds_share_their_draws():
    P, A2, A3, A4, R = (
        datasets.make_mixing(4, kind=kind, n_channels=6, random_state=0)
        for kind in ("A1", "A2", "A3", "A4", "R")
    )
    common = np.tile((A2 - 0.3 * P)[:, :1], 4)
    for A, spread in ((A2, 0.3), (A3, 0.05), (A4, 0.005)):
        assert_close(A, common + spread * P)
    assert_close(R.T @ R, np.eye(4))
    assert_close(R @ R.T @ P, P)


def test_noise_is_coloured_and_has_the_stated_size():
    S, A = datasets.make_periodic_sources(5000, 3), datasets.make_mixing(3, n_channels=40, random_state=0)
    assert_close(datasets.make_observations(S, A), S @ A.T)
    noise = datasets.make_observations(S, A, noise=0.3, random_state=0) - S @ A.T
    assert noise.std() == pytest.approx(0.3, rel=0.07)
    assert np.linalg.cond(np.cov(noise.T)) > 100


@pytest.mark.parametrize(
    "make",
    [
        partial(datasets.make_waveform_sources, random_state=0),
        partial(datasets.make_bpsk_sources, random_state=0),
        partial(datasets.make_periodic_sources, 5000, 6),
        partial(datasets.make_markov_sources, 200_000, 4, random_state=0),
    ],
)
def test_the_sources_can_be_separated(make):
    S = make()
    A = datasets.make_mixing(S.shape[1], random_state=0)
    assert md_index(ICA(method="jade").fit(datasets.make_observations(S, A)).components_, A) < 0.1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (partial(datasets.make_bpsk_sources, 0), "n_samples must be at least 1"),
        (partial(datasets.make_periodic_sources, 5, 0), "n_sources must be at least 1"),
        (partial(datasets.make_markov_sources, 5, 2, persistence=1), "persistence must be in"),
        (partial(datasets.make_mixing, 3, kind="A5"), "kind must be one of"),
        (partial(datasets.make_mixing, 3, n_channels=2), "n_channels must be at least 3"),
        (partial(datasets.make_mixing, 3, random_state=-1), "random_state must be at least 0"),
        (partial(datasets.make_observations, np.ones((2, 5)), np.eye(2)), "sources must be"),
        (partial(datasets.make_observations, np.ones((5, 2)), np.eye(2), noise=-1), "noise must be at least"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_scikit_learn_is_not_imported():
    code = "import sys, instfast; instfast.datasets.make_mixing(2); print('sklearn' in sys.modules)"
    assert run_python(code).stdout == "False\n"
