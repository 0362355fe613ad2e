import numpy as np
import pytest

from instfast.ica import ICA
from tests.reference.likelihood import information_reduction
from tests.support import data_path


@pytest.mark.parametrize("order", range(4))
def test_the_eeg_recording_loses_as_much_mutual_information_as_with_infomax(order):
    """The likelihood has many local maxima here, and the order of the channels decides the start."""
    X = np.roll(np.load(data_path("ica/eeglab_continuous.npy")), 8 * order, axis=1)
    ica = ICA(method="likelihood").fit(X)
    assert ica.diagnostics_.converged
    assert information_reduction(X, ica.components_) >= 35.30
