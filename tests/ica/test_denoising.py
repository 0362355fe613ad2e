import numpy as np
import pytest

from instfast.datasets import make_mixing, make_observations, make_uniform_laplace_sources
from instfast.ica import ICA
from tests.ica.support import worst_sine
from tests.support import assert_close


def correlations(sources, estimates):
    k = sources.shape[1]
    return np.abs(np.corrcoef(sources.T, estimates.T)[:k, k:]).max(axis=1)


@pytest.mark.parametrize("n_channels", [4, 6])
def test_denoised_sources_are_as_good_as_a_regression_on_the_truth(n_channels):
    sources = make_uniform_laplace_sources(400_000, 4, random_state=0)
    mixing = make_mixing(4, n_channels=n_channels, random_state=0)
    X = make_observations(sources, mixing, noise=0.3, random_state=0)
    ica = ICA(4, method="noisy").fit(X)
    assert worst_sine(ica.mixing_, mixing) < 0.05
    assert_close(ica.components_ @ ica.mixing_, np.eye(4))

    denoised = ica.denoised_sources(X)
    best = correlations(sources, X @ np.linalg.lstsq(X - X.mean(axis=0), sources, rcond=None)[0])
    assert_close(denoised.std(axis=0), np.ones(4))
    assert_close(correlations(sources, denoised), best, 2e-3)
    assert correlations(sources, ica.transform(X)).sum() < correlations(sources, denoised).sum()


def test_an_orthogonal_method_has_nothing_to_denoise():
    X = make_uniform_laplace_sources(20_000, 3, random_state=0) @ make_mixing(3, random_state=0).T
    ica = ICA(method="jade").fit(X)
    assert_close(ica.denoised_sources(X), ica.transform(X))
