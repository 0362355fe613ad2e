import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import kurtosis
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from instfast.ica import ICA, IdentifiabilityWarning, md_index
from instfast.ica._settings import METHODS
from instfast.stream import Chunks
from tests.ica.support import mixture
from tests.support import assert_close

EXPLICIT = [method for method in METHODS if method not in ("auto", "sobi")]  # which needs other sources
EVERY_METHOD = pytest.mark.parametrize("method", EXPLICIT)
ONE_PASS = pytest.mark.parametrize("method", [method for method in EXPLICIT if method != "likelihood"])


@pytest.fixture(scope="module")
def recording():
    return mixture(np.random.default_rng(0), 30_000, 4)


# The checks fit a few dozen Gaussian or uniform rows, which rightly draws warnings.
@pytest.mark.filterwarnings("ignore::instfast.ica.IdentifiabilityWarning")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([ICA(method=method, n_trials=2) for method in METHODS])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@EVERY_METHOD
def test_sources_are_separated_and_standardised(recording, method):
    X, mixing = recording
    ica = ICA(method=method, random_state=0)
    sources = ica.fit_transform(X)
    assert ica.method_ == method
    assert md_index(ica.components_, mixing) < 0.1
    assert_close(ica.components_ @ ica.mixing_, np.eye(4))
    assert_close(sources.std(axis=0), np.ones(4), 1e-10)
    assert_close(ica.kurtosis_, kurtosis(sources), 1e-9)
    assert_close(ica.inverse_transform(sources), X)
    loadings = ica.mixing_ / X.std(axis=0)[:, None]
    assert np.all(np.diff(np.sum(loadings**2, axis=0)) <= 0)
    np.testing.assert_array_equal(loadings.max(axis=0), np.abs(loadings).max(axis=0))
    assert ica.diagnostics_.converged
    assert ica.diagnostics_.unidentifiable == ()


@EVERY_METHOD
@pytest.mark.parametrize(
    ("units", "shift"), [(1e-6, 0), (1e-100, 0), ([1e6, 1, 1e-6, 1], 0), (1, [1e9, 0, -1e9, 0])]
)
def test_units_and_offsets_do_not_change_the_sources(recording, method, units, shift):
    X = np.round(1024 * recording[0]) / 1024
    ica = ICA(method=method, random_state=0)
    assert_close(ica.fit_transform(X * units + shift), ica.fit_transform(X), 1e-6)


@ONE_PASS
@pytest.mark.parametrize("n_components", [None, 4])
def test_partial_fit_equals_fit(rng, method, n_components):
    X = mixture(rng, 20_000, 4, n_channels=6)[0] + 0.01 * rng.laplace(size=(20_000, 6)) * (n_components == 4)
    whole = ICA(n_components, method=method, random_state=0).fit(X)
    streamed = ICA(n_components, method=method, random_state=0)
    for chunk in np.split(X, [1, 2, 5, 40, 41, 9000]):
        streamed.partial_fit(chunk)
    assert_close(streamed.components_, whole.components_, 1e-6)


def test_auto_is_likelihood_only_where_the_rows_can_be_read_again(recording):
    X = recording[0]
    for source in (X, [X], Chunks(lambda: [X])):
        assert ICA().fit(source).method_ == "likelihood"
    assert ICA().fit(iter([X])).method_ == ICA().partial_fit(X).method_ == "jade"
    chunks = iter([X, X])
    with pytest.raises(ValueError, match="only once"):
        ICA(method="likelihood").fit(chunks)
    assert next(chunks) is X  # refused before a pass was spent


def test_partial_fit_never_replaces_a_likelihood_fit(recording):
    assert not hasattr(ICA(method="likelihood"), "partial_fit")
    ica = ICA().fit(recording[0])
    with pytest.raises(AttributeError):
        ica.partial_fit(recording[0])
    assert ica.method_ == "likelihood"


def test_an_estimator_with_one_row_can_be_inspected_and_continued(recording):
    ica = ICA().partial_fit(recording[0][:1])
    assert not hasattr(ica, "mixing_")
    assert "partial_fit" in dir(ica)
    assert "ICA" in ica._repr_html_()
    with pytest.raises(NotFittedError, match="no components yet, since the data do not vary"):
        ica.transform(recording[0])
    assert ica.partial_fit(recording[0][1:]).n_components_ == 4


def test_the_parameters_of_the_last_partial_fit_hold(recording):
    X, parameters = recording[0], {"method": "dica", "n_components": 3, "random_state": 1}
    ica = ICA(random_state=0).partial_fit(X[:9000]).set_params(**parameters).partial_fit(X[9000:])
    assert_close(ica.mixing_, ICA(**parameters).fit(X).mixing_, 1e-6)


def test_diagnostics_can_be_compared(recording):
    ica = ICA().fit(recording[0])
    assert ica.diagnostics_ == pickle.loads(pickle.dumps(ica)).diagnostics_
    assert ica.diagnostics_ != ICA().fit(recording[0] ** 3).diagnostics_


def test_a_channel_may_wake_up_late(recording):
    X = 1e-13 * recording[0]
    X[:5000, 2] = 0
    assert_close(
        ICA().fit(iter(np.split(X, [1, 2000, 5000]))).mixing_, ICA(method="jade").fit(X).mixing_, 1e-7
    )


def test_partial_fit_continues_a_one_pass_fit_and_no_other(recording):
    X = recording[0]
    assert_close(
        ICA(method="jade").fit(X[:9000]).partial_fit(X[9000:]).mixing_,
        ICA(method="jade").fit(X).mixing_,
        1e-7,
    )
    reduced = ICA(2, method="jade").fit(X)
    assert not hasattr(reduced, "partial_fit")
    with pytest.raises(AttributeError, match='partial_fit is not available: this "jade" fit kept no moments'):
        reduced.partial_fit(X)
    with pytest.raises(AttributeError, match="kept no moments"):
        ICA.partial_fit(reduced, X)


@pytest.mark.parametrize("cuts", [[], [3, 10, 5000]])
def test_an_ill_conditioned_mixture_separates_as_well_as_any(rng, cuts):
    X, mixing = mixture(rng, 20_000, 4)
    squeeze = np.ones((4, 4)) + 1e-3 * np.eye(4)
    plain = ICA(method="jade").fit(X)
    squeezed = ICA(method="jade").fit(iter(np.split(X @ squeeze, cuts)))
    assert (
        md_index(squeezed.components_, squeeze @ plain.mixing_) < 1e-5 < md_index(plain.components_, mixing)
    )


def average_reference(X):
    return X - X.mean(axis=1, keepdims=True)


LOST_RANK = {
    "average reference": average_reference,
    "interpolated channel": lambda X: np.column_stack([X[:, :4], X[:, :3] @ [0.2, 0.5, 0.3]]),
    "flat channel": lambda X: np.column_stack([X[:, :2], np.full(len(X), 0.1), X[:, 2:4]]),
    "offsets": lambda X: average_reference(X) + np.array([3e3, -1e3, 2e3, 500, -4e3]),
}


@pytest.mark.parametrize("method", ["auto", "jade"])
@pytest.mark.parametrize("stored_as", [np.float64, np.float32])
@pytest.mark.parametrize("damage", LOST_RANK.values(), ids=LOST_RANK)
def test_lost_rank_is_found_and_the_round_trip_is_exact(rng, damage, stored_as, method):
    X = 1e-6 * damage(mixture(rng, 20_000, 4, n_channels=5)[0]).astype(stored_as).astype(np.float64)
    ica = ICA(method=method).fit(X)
    assert ica.n_components_ == ica.diagnostics_.rank == 4
    assert_close(
        ica.inverse_transform(ica.transform(X)),
        X,
        1e3 * np.finfo(np.float64).eps + 2 * np.finfo(stored_as).eps,
    )
    with pytest.warns(IdentifiabilityWarning, match="n_components is 5, but the data have rank 4"):
        ICA(5, method=method).fit(X)


@pytest.mark.parametrize(("n_components", "expected"), [(2, 2), (0.5, 1), (0.9, 2), (0.999, 4)])
def test_components_span_the_principal_subspace(rng, n_components, expected):
    X = rng.laplace(size=(20_000, 4)) * np.sqrt([70, 25, 4, 1]) @ np.linalg.qr(rng.normal(size=(4, 4)))[0]
    ica = ICA(n_components).fit(X)
    axes = np.linalg.eigh(np.cov(X.T))[1][:, -expected:]
    assert_close(ica.mixing_ @ ica.components_, axes @ axes.T, 1e-10)


@pytest.mark.parametrize("method", ["auto", "jade"])
def test_two_gaussian_sources_are_named_and_one_is_allowed(rng, method):
    sources = np.column_stack([rng.laplace(size=(20_000, 2)), rng.normal(size=(20_000, 2))])
    X = sources @ rng.normal(size=(4, 4))
    with pytest.warns(IdentifiabilityWarning, match="cannot be told from Gaussian") as caught:
        ica = ICA(method=method).fit(X)
    assert caught[0].filename == __file__
    gaussian = np.abs(np.corrcoef(ica.transform(X).T, sources.T)[:4, 4:6]).max(axis=1) < 0.5
    assert ica.diagnostics_.unidentifiable == tuple(np.flatnonzero(gaussian))
    assert ICA(method=method).fit(sources[:, :3]).diagnostics_.unidentifiable == ()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_too_few_samples_are_reported(recording):
    with pytest.warns(IdentifiabilityWarning, match="60 samples are too few for 4 components"):
        ICA().fit(recording[0][:60])
    with pytest.warns(IdentifiabilityWarning, match="may be transposed"):
        ICA().fit(recording[0][:20].T)


def test_frames_keep_their_labels_through_a_pipeline(recording):
    frame = pd.DataFrame(recording[0], columns=list("wxyz"), index=np.arange(30_000) + 5)
    ica = ICA().set_output(transform="pandas").fit(frame)
    sources = pickle.loads(pickle.dumps(ica)).transform(frame[list("zyxw")])
    assert (list(sources.columns), sources.index[0]) == (["ica0", "ica1", "ica2", "ica3"], 5)
    assert list(ica.feature_names_in_) == list("wxyz")
    assert_close(ica.inverse_transform(sources[sources.columns[::-1]]), frame.to_numpy())
    pipeline = make_pipeline(StandardScaler(), ICA(), LinearRegression()).fit(frame, frame.x)
    assert pipeline.score(frame, frame.x) == pytest.approx(1)


@pytest.mark.parametrize("n_components", [None, 3])
def test_remove_takes_out_the_chosen_components_and_nothing_else(recording, n_components):
    X = recording[0]
    ica = ICA(n_components).fit(X)
    sources = ica.transform(X)
    assert_close(ica.remove(X, []), X)
    assert_close(ica.remove(X, 1), X - np.outer(sources[:, 1], ica.mixing_[:, 1]))
    assert_close(ica.remove(X, {0, 2}), X - sources[:, [0, 2]] @ ica.mixing_[:, [0, 2]].T)
    assert_close(ica.remove(X, [-1, ica.n_components_ - 1]), ica.remove(X, np.int64(-1)))
    with pytest.raises(ValueError, match="indices of the"):
        ica.remove(X, [4])
    assert_close(ica.remove(X, np.array(1)), ica.remove(X, 1))
    assert_close(ica.remove(X, np.arange(ica.n_components_) % 2 == 0), ica.remove(X, {0, 2}))
    for wrong in ([True, False], True, None, "ica0"):
        with pytest.raises(TypeError, match="integer indices"):
            ica.remove(X, wrong)


def test_remove_returns_a_frame_like_its_input(recording):
    X = recording[0]
    frame = pd.DataFrame(X, columns=list("wxyz"), index=np.arange(len(X)) + 5)
    ica = ICA().fit(frame)
    expected = pd.DataFrame(ica.remove(X, 0), columns=frame.columns, index=frame.index)[list("zwyx")]
    pd.testing.assert_frame_equal(ica.remove(frame[list("zwyx")], 0), expected)
    cleaned = ica.remove(pl.from_numpy(X, schema=list("wxyz"))[list("zwyx")], 0)
    assert cleaned.columns == list("zwyx")
    assert_close(cleaned.to_numpy(), expected.to_numpy())


def test_chunks_are_fitted_and_transformed_as_an_array_is(recording):
    X = recording[0]
    assert_close(ICA().fit_transform(Chunks(lambda: np.array_split(X, 7))), ICA().fit_transform(X), 1e-5)
    with pytest.raises(ValueError, match="only once"):
        ICA().fit_transform(iter([X]))


@pytest.mark.parametrize(
    ("parameters", "error", "message"),
    [
        ({"method": "fastica"}, ValueError, "method must be one of"),
        ({"n_components": 5}, ValueError, "only 4 feature"),
        ({"n_components": 1.5}, ValueError, "share of the variance"),
        ({"n_components": "all"}, TypeError, "n_components"),
        ({"n_trials": 0}, ValueError, "n_trials"),
        ({"density": "free"}, ValueError, "density"),
        ({"reject": {"eeg": 1e-4}}, ValueError, "fit_mne takes limits"),
        ({"reject": True}, ValueError, '"auto" or None'),
        ({"lags": 0}, ValueError, "lags"),
        ({"lags": []}, ValueError, "at least one lag"),
        ({"lags": [1, 2.5]}, TypeError, "each of lags"),
        ({"lags": 10**12}, ValueError, "none above"),
        ({"halflife": 0.1}, ValueError, "halflife is in rows"),
        ({"halflife": 100, "method": "likelihood"}, ValueError, "method of one pass"),
        ({"warm_start": "yes"}, TypeError, "warm_start"),
        ({"tol": 0}, ValueError, "tol"),
        ({"random_state": "seed"}, TypeError, "random_state"),
    ],
)
def test_a_fit_with_bad_parameters_keeps_the_last_one(recording, parameters, error, message):
    ica = ICA(method="jade").fit(recording[0])
    before = ica.mixing_
    with pytest.raises(error, match=message):
        ica.set_params(**parameters).fit(recording[0])
    np.testing.assert_array_equal(ica.mixing_, before)


def test_data_that_cannot_be_fitted_or_transformed(recording):
    X = recording[0].copy()
    with pytest.raises(NotFittedError):
        ICA().transform(X)
    for empty in (X[:0], iter([])):
        with pytest.raises(ValueError, match="0 sample"):
            ICA().fit(empty)
    with pytest.raises(ValueError, match="do not vary"):
        ICA().fit(np.ones((100, 3)))
    ica = ICA().fit(X)
    X[20_000, 2] = np.inf
    with pytest.raises(ValueError, match="infinity at row 20000, column 2"):
        ica.transform(X)
