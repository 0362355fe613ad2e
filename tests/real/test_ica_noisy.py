import numpy as np
import pytest

from instfast.datasets import make_mixing, make_observations
from instfast.ica import ICA
from tests.ica.support import worst_sine
from tests.real.test_ica import foetal_correlation
from tests.support import data_path

# Each recording has some components that are nearly Gaussian.
pytestmark = pytest.mark.filterwarnings("ignore::instfast.ica.IdentifiabilityWarning")


def test_the_foetal_heartbeat_survives():
    assert foetal_correlation(method="noisy") >= 0.95


def test_the_blink_survives():
    X = np.load(data_path("ica/eeglab_continuous.npy"))
    by_jade = ICA(method="jade").fit_transform(X)
    blink = by_jade[:, np.argmax(np.abs(np.corrcoef(X[:, 0], by_jade.T)[0, 1:]))]  # channel 0 is frontal
    assert np.mean(blink**4) > 30
    assert np.abs(np.corrcoef(blink, ICA(method="noisy").fit_transform(X).T)[0, 1:]).max() >= 0.95


def test_sounds_in_noise_are_located_better_than_by_jade():
    sounds = np.load(data_path("ica/audio_sources.npy")).astype(np.float64)
    errors = []
    for seed in range(20):
        mixing = make_mixing(3, random_state=seed)
        X = make_observations(sounds / sounds.std(axis=0), mixing, noise=0.6, random_state=seed)
        errors.append([worst_sine(ICA(method=method).fit(X).mixing_, mixing) for method in ("noisy", "jade")])
    noisy, jade = np.median(errors, axis=0)
    assert noisy < jade
