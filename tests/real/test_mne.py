import mne
import numpy as np
import pytest

from instfast.ica import fit_mne
from tests.support import assert_close, data_path

CHANNELS = (
    "FPz EOG1 F3 Fz F4 EOG2 FC5 FC1 FC2 FC6 T7 C3 C4 Cz T8 CP5 CP1 CP2 CP6 P7 P3 Pz P4 P8 PO7 PO3 "
    "POz PO4 PO8 O1 Oz O2"
)


@pytest.fixture
def raw():
    names = CHANNELS.split()
    info = mne.create_info(names, 128.0, ["eog" if name.startswith("EOG") else "eeg" for name in names])
    with mne.use_log_level("warning"):
        volts = 1e-6 * np.load(data_path("ica/eeglab_continuous.npy")).T.astype(float)
        yield mne.io.RawArray(volts, info).filter(1, None, picks="all")


@pytest.mark.filterwarnings("ignore::instfast.ica.IdentifiabilityWarning")
@pytest.mark.parametrize(("n_components", "average_reference"), [(None, False), (15, False), (None, True)])
def test_removing_the_blink_component_removes_the_blinks(raw, n_components, average_reference, tmp_path):
    if average_reference:
        raw.set_eeg_reference(projection=True).apply_proj()
    fit_mne(raw, n_components=n_components, random_state=0).save(tmp_path / "eeg-ica.fif")
    ica = mne.preprocessing.read_ica(tmp_path / "eeg-ica.fif")
    assert ica.n_components_ == (n_components or 30 - average_reference)
    assert_close(ica.apply(raw.copy()).get_data(), raw.get_data(), 1e-7)

    blink = ica.find_bads_eog(raw, ch_name="FPz")[0][0]
    cleaned = ica.apply(raw.copy(), exclude=[blink])
    before, after = raw.get_data(["FPz", "Oz"]), cleaned.get_data(["FPz", "Oz"])
    blinking = before[0] > 150e-6
    assert blinking.sum() > 50
    assert np.abs(after[0, blinking]).mean() < 0.15 * before[0, blinking].mean()
    assert np.corrcoef(before[1], after[1])[0, 1] > 0.95
