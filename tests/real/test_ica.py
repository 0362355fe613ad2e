import numpy as np
import pytest

from instfast.ica import ICA, md_index
from tests.support import data_path


def foetal_correlation(**parameters):
    """How well the best component follows the published foetal heartbeat."""
    X = np.load(data_path("ica/foetal_ecg.npy"))
    row = np.loadtxt(data_path("ica/foetal_ecg_jade_row4_published.csv"), delimiter=",", skiprows=1)[:, 0]
    published = (X - X.mean(axis=0)) / X.std(axis=0) @ row
    return np.abs(np.corrcoef(published, ICA(**parameters).fit_transform(X).T)[0, 1:]).max()


@pytest.mark.filterwarnings("ignore::instfast.ica.IdentifiabilityWarning")
def test_jade_finds_the_foetal_heartbeat():
    assert foetal_correlation(method="jade") >= 0.999


def test_jade_has_the_published_index_on_the_audio_mixture():
    X = np.load(data_path("ica/audio_mixtures_rebuilt.npy"))
    mixing = np.loadtxt(data_path("ica/cpp_mixing_published.csv"), delimiter=",")
    assert md_index(ICA(method="jade").fit(X).components_, mixing) == pytest.approx(0.075, abs=0.002)


def test_a_recording_of_rank_two_is_rebuilt_from_two_components():
    X = np.load(data_path("ica/cppdata_rank2.npy"))
    ica = ICA().fit(X)
    assert ica.n_components_ == ica.diagnostics_.rank == 2
    np.testing.assert_allclose(
        ica.inverse_transform(ica.transform(X)), X, rtol=0, atol=1e-9 * np.abs(X).max()
    )
