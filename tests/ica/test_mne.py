import sys
import tracemalloc

import mne
import numpy as np
import pytest

from instfast import datasets, plot
from instfast.ica import ICA, _mne, _mne_samples, fit_mne
from instfast.stream import DataWarning
from tests.support import assert_close, run_python

TYPES = ["mag"] * 3 + ["grad"] * 3 + ["eeg"] * 4
UNITS = np.array([{"mag": 1e-13, "grad": 1e-11, "eeg": 1e-5}[kind] for kind in TYPES])
NAMES = [f"{kind}{index}" for index, kind in enumerate(TYPES)]
JADE = {"method": "jade"}


@pytest.fixture(autouse=True)
def quiet_and_in_many_chunks(monkeypatch):
    monkeypatch.setattr(_mne_samples, "_CHUNK_VALUES", 1)
    with mne.use_log_level("warning"):
        yield


def make_raw(n_samples=20_000):
    """Ten data channels, an EOG channel that shows source 1, and a stimulus channel."""
    sources = datasets.make_uniform_laplace_sources(n_samples, 10, random_state=0)
    X = (sources @ datasets.make_mixing(10, random_state=0).T + np.arange(10)) * UNITS
    info = mne.create_info([*NAMES, "EOG", "STI"], 100.0, [*TYPES, "eog", "stim"])
    with info._unlock():
        info["highpass"] = 1.0
    return mne.io.RawArray(np.vstack([X.T, 1e-4 * sources[:, 1], np.zeros(n_samples)]), info, first_samp=70)


def make_epochs(raw, **options):
    events = mne.make_fixed_length_events(raw, duration=2.0)
    return mne.Epochs(raw, events, tmin=0, tmax=1.99, baseline=None, **options)


def rows(inst, picks="data", **options):
    data = inst.copy().get_data(picks, **options)
    return (np.hstack(data) if data.ndim == 3 else data).T


def assert_same_channels(actual, expected, tolerance=1e-10):
    """Each channel on its own scale."""
    scale = np.abs(expected).max(axis=0) + 1e-300
    assert_close(actual / scale, expected / scale, tolerance)


def reloaded(ica, folder):
    ica.save(folder / "fit-ica.fif", overwrite=True)
    return mne.preprocessing.read_ica(folder / "fit-ica.fif")


def assert_acts_as(result, ours, inst, scales, tolerance=1e-7):
    """`ours` was fitted to the data channels over `scales`."""
    X = rows(inst, result.ch_names)
    sources = ours.transform(X / scales)
    assert result.pca_components_.shape == (len(scales),) * 2
    assert_close(rows(result.get_sources(inst), "all"), sources, tolerance)
    assert_close(result.get_components(), ours.mixing_, tolerance)
    assert_same_channels(rows(result.apply(inst.copy())), rows(inst), tolerance)
    cleaned = rows(result.apply(inst.copy(), exclude=[0]), result.ch_names)
    assert_same_channels(cleaned, X - np.outer(sources[:, 0], ours.mixing_[:, 0]) * scales, tolerance)


def type_scales(X):
    return np.array([X[:, np.array(TYPES) == kind].std() for kind in TYPES])


@pytest.mark.filterwarnings("ignore::instfast.ica.IdentifiabilityWarning")
@pytest.mark.parametrize("n_components", [None, np.int64(4), 1, 0.9])
@pytest.mark.parametrize("kind", ["raw", "epochs"])
@pytest.mark.parametrize("lost_rank", [False, True])
def test_the_result_acts_as_our_ica_also_after_saving(kind, n_components, lost_rank, tmp_path):
    raw = make_raw()
    if lost_rank:
        raw.set_eeg_reference()
        raw[0] = 0
    inst = raw if kind == "raw" else make_epochs(raw, preload=True)
    scales = type_scales(rows(inst))
    ours = ICA(n_components, **JADE).fit(rows(inst) / scales)
    result = fit_mne(inst, n_components=n_components, random_state=np.random.default_rng(0), **JADE)
    for ica in (result, reloaded(result, tmp_path)):
        assert (ica.current_fit, ica.ch_names, ica.n_samples_, ica.noise_cov) == (kind, NAMES, 20_000, None)
        assert f"{ours.n_components_} ICA components" in repr(ica)
        assert "instfast-jade" in ica._repr_html_()
        if lost_rank:  # the flat channel has no scale of its own to be judged on
            assert np.abs(rows(ica.apply(inst.copy()))[:, 0]).max() < 1e-10 * UNITS[0]
            assert_close(rows(ica.apply(inst.copy())) / scales, rows(inst) / scales, 1e-10)
            assert_close(rows(ica.get_sources(inst), "all"), ours.transform(rows(inst) / scales), 1e-7)
            assert_close(ica.get_components(), ours.mixing_, 1e-7)
        else:
            assert_acts_as(ica, ours, inst, scales)


class SlantedICA(ICA):
    """Keeps four of all the components, so that the mixing does not span a principal subspace."""

    n_components_ = 4
    mixing_ = property(lambda self: ICA.mixing_.fget(self)[:, :4])
    components_ = property(lambda self: ICA.components_.fget(self)[:4])

    def transform(self, X):
        return super().transform(X)[:, :4]


@pytest.mark.filterwarnings("ignore::instfast.ica.IdentifiabilityWarning")
@pytest.mark.parametrize("projected", [False, True])
def test_a_slanted_unmixing_is_kept_exactly(projected, monkeypatch, tmp_path):
    monkeypatch.setattr(_mne, "ICA", SlantedICA)
    unprojected = make_raw().set_eeg_reference(projection=True)
    raw = unprojected.copy().apply_proj() if projected else unprojected
    scales = type_scales(rows(raw))
    ours = SlantedICA(**JADE).fit(rows(raw) / scales)
    assert np.abs(np.linalg.pinv(ours.components_) - ours.mixing_).max() > 0.1
    with pytest.warns(DataWarning, match="ICLabel"):
        result = fit_mne(raw, **JADE)
    for ica in (result, reloaded(result, tmp_path)):
        assert_acts_as(ica, ours, raw, scales, 1e-6)
        assert_close(rows(ica.get_sources(unprojected), "all"), ours.transform(rows(raw) / scales), 1e-6)


@pytest.mark.filterwarnings("ignore::instfast.ica.IdentifiabilityWarning")
@pytest.mark.parametrize("projector", ["none", "inactive", "active"])
def test_channels_spans_and_projectors_are_treated_as_mne_treats_them(projector):
    raw = make_raw()
    if projector != "none":
        raw.set_eeg_reference(projection=True)
    if projector == "active":
        raw.apply_proj()
    raw.info["bads"] = ["grad4"]
    raw[4] = np.nan
    raw.set_annotations(mne.Annotations([35, 100, 150], [50, 1, 10], ["BAD_move", "bad", "task"]))
    raw[:, 3600:8400] = 1.0
    result = fit_mne(raw, **JADE)
    theirs = mne.preprocessing.ICA(method="infomax", max_iter=1).fit(raw)
    assert (result.ch_names, result.n_samples_) == (theirs.ch_names, theirs.n_samples_)
    assert result.n_samples_ == 14_900
    assert result.n_components_ == theirs.n_components_ == (8 if projector == "active" else 9)
    np.testing.assert_allclose(result.pre_whitener_, theirs.pre_whitener_, rtol=1e-10)
    assert_close(result.pca_mean_, theirs.pca_mean_, 1e-10)
    assert_close(result.pca_explained_variance_, theirs.pca_explained_variance_, 1e-4)
    assert_close(np.abs(result.pca_components_ @ theirs.pca_components_.T), np.eye(9), 1e-8)


@pytest.mark.filterwarnings("ignore::instfast.ica.IdentifiabilityWarning")
def test_an_active_projector_is_applied_to_data_that_left_its_range():
    raw = make_raw().set_eeg_reference(projection=True).apply_proj()
    expected = fit_mne(raw, **JADE).get_sources(raw).get_data()
    raw[6:10] = raw.get_data("eeg") + 1e-5 * np.sin(np.arange(raw.n_times))
    assert_close(fit_mne(raw, **JADE).get_sources(raw).get_data(), expected, 1e-6)


def test_bad_spans_can_be_kept():
    raw = make_raw().set_annotations(mne.Annotations([0], [200], ["BAD"]))
    assert fit_mne(raw, reject_by_annotation=False, **JADE).n_samples_ == 20_000
    with pytest.raises(ValueError, match="no samples are left"):
        fit_mne(raw)


@pytest.mark.filterwarnings("ignore::instfast.ica.IdentifiabilityWarning")
def test_picks_in_any_order_leave_the_other_channels_alone():
    raw = make_raw()
    result = fit_mne(raw, picks=["EOG", "eeg7", "mag0", "eeg6"], **JADE)
    assert result.ch_names == ["mag0", "eeg6", "eeg7", "EOG"]
    assert_same_channels(rows(result.apply(raw.copy())), rows(raw))
    assert np.array_equal(rows(result.apply(raw.copy(), exclude=[0]), "grad"), rows(raw, "grad"))


@pytest.mark.parametrize("kind", ["raw", "epochs", "saved epochs"])
def test_data_on_disk_give_the_same_fit_and_stay_as_they_were(kind, tmp_path):
    make_raw().set_annotations(mne.Annotations([35], [10], ["BAD"])).save(tmp_path / "a_raw.fif")
    inst = mne.io.read_raw_fif(tmp_path / "a_raw.fif")
    if kind != "raw":
        inst = make_epochs(inst, reject={"eog": 1e-3})
    if kind == "saved epochs":
        inst.save(tmp_path / "a-epo.fif")
        inst = mne.read_epochs(tmp_path / "a-epo.fif", preload=False)
    before = inst.copy()
    result, loaded = fit_mne(inst, **JADE), inst.copy().load_data()
    assert not inst.preload
    assert mne.utils.object_diff(inst.info, before.info) == ""
    if kind == "epochs":
        assert inst.drop_log == before.drop_log != loaded.drop_log
        assert reloaded(result, tmp_path).reject_ == {"eog": 1e-3}
    data = loaded.get_data().copy()
    expected = fit_mne(loaded, **JADE)
    assert np.array_equal(loaded.get_data(), data)
    assert result.n_samples_ == expected.n_samples_ < 20_000
    assert_close(result.get_components(), expected.get_components(), 1e-9)


@pytest.mark.parametrize("kind", ["raw", "epochs", "lazy epochs"])
def test_the_recording_is_not_copied(kind):
    raw = make_raw(200_000)
    inst = raw if kind == "raw" else make_epochs(raw, preload=kind == "epochs")
    fit_mne(make_raw(), **JADE)  # imports and plans
    tracemalloc.start()
    try:
        fit_mne(inst, **JADE)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < raw.get_data("data").nbytes / 4


def test_the_default_fit_serves_mnes_tools():
    raw = make_raw()
    result = fit_mne(raw, random_state=0, reliability=True)
    assert_close(result.reliability_, ICA().fit(rows(raw)).reliability(rows(raw), block_size=200), 1e-4)
    found, scores = result.find_bads_eog(raw, measure="correlation", threshold=0.5)
    assert len(found) == 1
    assert abs(scores[found[0]]) > 0.99
    assert result.get_explained_variance_ratio(raw) == pytest.approx({"mag": 1, "grad": 1, "eeg": 1})
    assert 0 < result.get_explained_variance_ratio(raw, components=found, ch_type="eeg")["eeg"] < 0.9


def test_bad_input_is_named():
    raw = make_raw()
    with pytest.raises(TypeError, match="Raw or Epochs, got ndarray"):
        fit_mne(raw.get_data())
    with pytest.raises(ValueError, match="Invalid channel type"):
        fit_mne(raw, picks="all")
    raw[7, 9000:9001] = np.nan
    with pytest.raises(ValueError, match="method must be one of"):
        fit_mne(raw, method="fastica")
    with pytest.raises(ValueError, match="channel 'eeg7' has NaN"):
        fit_mne(raw)


def test_the_habits_of_mnes_users_are_met_or_answered():
    result = fit_mne(raw := make_raw(), method="jade", max_iter="auto")
    assert result.max_iter == ICA().max_iter
    with pytest.raises(TypeError, match="fit_mne"):
        ICA().fit(raw)
    with pytest.raises(TypeError, match="ICA of MNE"):
        plot.sources(result, raw)


def test_mne_is_optional(monkeypatch):
    assert run_python("import sys, instfast.ica; print('mne' in sys.modules)").stdout == "False\n"
    monkeypatch.setitem(sys.modules, "mne", None)
    with pytest.raises(ImportError, match="pip install mne"):
        fit_mne(None)


def test_the_noisy_method_with_fewer_sources_survives_saving(tmp_path):
    raw = make_raw(100_000)
    sources = datasets.make_uniform_laplace_sources(100_000, 3, random_state=0)
    mixing = datasets.make_mixing(3, n_channels=10, random_state=0)
    raw[:10] = (datasets.make_observations(sources, mixing, noise=0.5, random_state=0) * UNITS).T
    with pytest.warns(DataWarning, match="ICLabel"):
        result = reloaded(fit_mne(raw, method="noisy", n_components=3), tmp_path)
    expected = ICA(3, method="noisy").fit_transform(rows(raw))
    assert_close(result.get_sources(raw).get_data().T, expected, 1e-5)
    assert_same_channels(rows(result.apply(raw.copy())), rows(raw), 1e-7)


@pytest.mark.filterwarnings("ignore::instfast.ica.IdentifiabilityWarning")
@pytest.mark.filterwarnings("ignore:a few rows are so much larger")
@pytest.mark.parametrize(
    "options",
    [
        {"decim": 3},
        {"start": 1234, "stop": 150.5},
        {"start": 10.0, "decim": 7, "reject": {"eeg": 1e-3, "eog": 1e-9}},
        {"flat": {"mag": 1e-20}, "reject": {"eeg": 1e-3}, "tstep": 0.73, "decim": 2},
    ],
)
def test_samples_are_chosen_as_mne_chooses_them(options):
    raw = make_raw().set_annotations(mne.Annotations([35], [10.01], ["BAD"]))
    raw[7, 9000:9020], raw[1, 12_000:12_500] = 1e-2, 0
    ours = fit_mne(raw, **options, **JADE)
    theirs = mne.preprocessing.ICA(method="infomax", max_iter=1).fit(raw, **options)
    assert (ours.n_samples_, ours.reject_) == (theirs.n_samples_, theirs.reject_)
    assert getattr(ours, "drop_inds_", None) == getattr(theirs, "drop_inds_", None)
    assert_close(ours.pca_mean_, theirs.pca_mean_, 1e-10)


@pytest.mark.filterwarnings("ignore::instfast.ica.IdentifiabilityWarning")
def test_it_warns_and_logs_as_mne_does(capsys):
    raw = make_raw()
    epochs = make_epochs(raw, preload=True)
    assert fit_mne(epochs, decim=3, **JADE).n_samples_ == 100 * 67
    with pytest.warns(RuntimeWarning, match="ignored for epochs: start, flat"):
        fit_mne(epochs, start=1, flat={"eeg": 1.0}, **JADE)
    with pytest.warns(RuntimeWarning, match="baseline-corrected"):
        fit_mne(epochs.apply_baseline((0, 1)), **JADE)
    capsys.readouterr()
    fit_mne(raw, verbose=True, **JADE)
    assert "Fitted 10 components to 20000 samples" in capsys.readouterr().out
    with raw.info._unlock():
        raw.info["highpass"] = 0.0
    with pytest.warns(RuntimeWarning, match="high-pass"):
        fit_mne(raw, **JADE)
    fit_mne(raw, verbose="error", **JADE)
    with pytest.raises(ValueError, match="all 100 segments are beyond"):
        fit_mne(raw, reject={"eeg": 1e-9}, verbose="error")
    with pytest.raises(ValueError, match="'EEG', which is not one of"):
        fit_mne(raw, reject={"EEG": 1.0})


@pytest.mark.parametrize("cache_size", [0, 100])
def test_a_rounded_average_reference_with_a_spike_needs_no_setting(cache_size):
    raw = make_raw().pick("eeg")
    sources = datasets.make_uniform_laplace_sources(20_000, 3, random_state=0)
    raw[:] = 1e-5 * datasets.make_mixing(3, n_channels=4, random_state=0) @ sources.T
    raw[:] = np.round(raw.set_eeg_reference().get_data(), 7)
    raw[:, 5000:5001] = np.array([[1], [-2], [0.5], [3]]) * 1e-2
    result = fit_mne(raw, cache_size=cache_size)
    assert (result.n_components_, result.n_samples_, result.noise_cov) == (3, 19_999, None)


@pytest.mark.parametrize("fault", ["dead channel", "rounded reference"])
def test_a_filter_does_not_hide_lost_rank(fault):
    raw = make_raw().pick("eeg")
    sources = datasets.make_uniform_laplace_sources(20_000, 3, random_state=0)
    raw[:] = 1e-4 * datasets.make_mixing(3, n_channels=4, random_state=0) @ sources.T
    if fault == "dead channel":
        raw[2] = 3e-5
    else:
        raw[:] = np.round(raw.set_eeg_reference().get_data(), 7)
    result = fit_mne(raw.filter(1, None))
    assert (result.n_components_, result.noise_cov) == (3, None)
    assert_close(result.apply(raw.copy()).get_data(), raw.get_data(), 1e-7)
