"""JADE and the spectral methods beside FastICA, and the memory of every kind of fit."""

import functools
import tracemalloc

import numpy as np
import pytest
from sklearn.decomposition import FastICA

from instfast.datasets import make_bpsk_sources, make_mixing
from instfast.ica import ICA
from instfast.ica._settings import SPECTRAL
from tests.ica.support import mixture, worst_sine


@functools.lru_cache(maxsize=1)
def mixed(n, d):
    return mixture(np.random.default_rng(0), n, d)[0]


@pytest.mark.parametrize("contender", ["instfast", "FastICA"])
@pytest.mark.parametrize(("d", "n", "target"), [(8, 2 * 10**6, 25), (16, 10**6, 12)])
def test_jade(race, d, n, target, contender):
    X, case = mixed(n, d), f"ICA jade, mixed, d = {d}, T = {n:.0e}"
    if contender == "instfast":
        race(case, contender, lambda: ICA(method="jade").fit(X))
    else:
        race(case, contender, lambda: FastICA(random_state=0).fit(X), target=target, rounds=1)


@pytest.mark.filterwarnings("ignore::instfast.ica.IdentifiabilityWarning")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("method", SPECTRAL)
def test_spectral_error(report, method):
    errors = []
    for seed in range(60):
        mixing = make_mixing(6, random_state=seed)
        X = make_bpsk_sources(random_state=seed) @ mixing.T
        errors.append(worst_sine(ICA(method=method, n_trials=20, random_state=seed).fit(X).mixing_, mixing))
    report(f"ICA {method}, 20 draws, clean BPSK, d = 6, 60 seeds: median error {np.median(errors):.3f}")


def peak_megabytes(estimator, X):
    """What Python and NumPy allocate. The kernels' scratch memory has a size that ignores T."""
    tracemalloc.start()
    try:
        estimator.fit(X)
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("method", ["likelihood", "jade", "noisy", "hkica", "FastICA"])
def test_memory(report, method):
    X = mixed(4 * 10**6, 8)
    estimator = FastICA(random_state=0) if method == "FastICA" else ICA(method=method, random_state=0)
    estimator.fit(X[:20_000])  # imports
    small, large = peak_megabytes(estimator, X[: 10**6]), peak_megabytes(estimator, X)
    report(
        f"ICA {method}, d = 8: extra memory {small:.1f} MB at T = 1e6 (64 MB of data), {large:.1f} MB at 4e6"
    )


@pytest.mark.parametrize("contender", ["instfast", "NumPy"])
def test_transform(race, contender):
    X, case = mixed(2 * 10**6, 16), "ICA.transform, d = 16, T = 2e6"
    ica = ICA(method="jade").fit(X[:100_000])
    mean, unmixing = ica.mean_, ica.components_
    if contender == "instfast":
        race(case, contender, lambda: ica.transform(X))
    else:
        race(case, contender, lambda: (X - mean) @ unmixing.T, target=2)
