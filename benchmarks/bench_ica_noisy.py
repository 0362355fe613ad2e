"""The accuracy of "noisy" under Gaussian noise of a random covariance, and its cost, beside FastICA."""

import numpy as np
import pytest
from sklearn.decomposition import FastICA

from instfast.datasets import make_bpsk_sources, make_mixing, make_observations, make_uniform_laplace_sources
from instfast.ica import ICA
from tests.ica.support import worst_sine
from tests.support import data_path

# Some random mixtures bury a source in the noise. Those seeds count like any other.
pytestmark = pytest.mark.filterwarnings(
    "ignore::instfast.ica.IdentifiabilityWarning", "ignore::sklearn.exceptions.ConvergenceWarning"
)

SEEDS = range(60)


def bpsk(seed):
    return make_bpsk_sources(20_000, 6, random_state=seed)


def mixed(seed):
    return make_uniform_laplace_sources(500_000, 6, random_state=seed)


def three_of_six(seed):
    return make_uniform_laplace_sources(50_000, 3, random_state=seed)


def sounds(seed):
    sources = np.load(data_path("ica/audio_sources.npy")).astype(np.float64)
    return (sources - sources.mean(axis=0)) / sources.std(axis=0)


def recording(sources, n_channels, noise, seed):
    mixing = make_mixing(sources.shape[1], n_channels=n_channels, random_state=seed)
    return make_observations(sources, mixing, noise=noise, random_state=seed), mixing


@pytest.mark.parametrize(
    ("case", "sources", "n_channels", "noise", "target"),
    [
        pytest.param("BPSK, d = 6, T = 2e4", bpsk, 6, 0.3, 4, id="bpsk"),
        pytest.param("mixed, d = 6, T = 5e5", mixed, 6, 0.3, 6, id="mixed"),
        pytest.param("3 mixed in 6 channels, T = 5e4", three_of_six, 6, 1.0, None, id="fewer"),
        pytest.param("three real sounds", sounds, 3, 0.0, None, id="sounds-clean"),
        pytest.param("three real sounds", sounds, 3, 0.6, None, id="sounds-noisy"),
    ],
)
def test_error(report, case, sources, n_channels, noise, target):
    errors = []
    for seed in SEEDS:
        X, mixing = recording(sources(seed), n_channels, noise, seed)
        k = mixing.shape[1]
        contenders = ICA(k, method="noisy"), FastICA(k, random_state=seed)
        errors.append([worst_sine(ica.fit(X).mixing_, mixing) for ica in contenders])
    ours, peer = np.median(errors, axis=0)
    verdict = "" if target is None else f"  target {target}×{'' if peer >= target * ours else '  MISSED'}"
    report(
        f'median error, {case}, c = {noise}: "noisy" {ours:.4f}, FastICA {peer:.4f}, '
        f"{peer / ours:.2f}×{verdict}"
    )


@pytest.mark.parametrize("contender", ["instfast", "FastICA"])
def test_speed(race, contender):
    X = recording(mixed(0), 6, 0.3, 0)[0]
    ica = ICA(method="noisy") if contender == "instfast" else FastICA(random_state=0)
    race('ICA "noisy", mixed, d = 6, T = 5e5, c = 0.3', contender, lambda: ica.fit(X))
