"""The quick modes of figures 2.2, 2.4 and 2.5, and the fairness of their baselines."""

import numpy as np
import pytest
from sklearn.decomposition import FastICA

from experiments import figure_2_2, figure_2_4, figure_2_5
from experiments._fourier_pca import _reweighted_covariance
from experiments._ica_methods import OURS, UNWHITENED, Recording
from experiments._ica_report import standard_error
from experiments._ica_study import errors_on_one_recording
from instfast import datasets
from instfast.ica import ICA, eigenvalue_gap_bound, reconstruction_error
from instfast.ica._settings import SPECTRAL


def run_quickly(command, folder):
    result = command.main(["--quick", "--out", str(folder)])
    (picture,) = folder.iterdir()
    assert picture.read_bytes().startswith(b"\x89PNG")
    return result


def mixture(sources):
    A = datasets.make_mixing(sources.shape[1], random_state=0)
    return sources @ A.T, A / np.linalg.norm(A, axis=0)


def test_gaps_shrink_only_at_high_coherence(tmp_path):
    gaps = run_quickly(figure_2_2, tmp_path)
    mean = {kind: np.mean(1 / values.max(axis=1)) for kind, values in gaps.items()}
    assert 1 / 3 < mean["A1"] / mean["R"] < 3
    assert mean["A2"] < mean["A3"] < mean["A4"]
    assert mean["A4"] > 10 * mean["R"]
    assert np.mean(gaps["R"] < eigenvalue_gap_bound(6, 0.1)) < 0.1


def test_error_against_noise_and_coherence(tmp_path):
    study = run_quickly(figure_2_4, tmp_path)

    def mean(method, kind, noise):
        return study.at(method, kind, noise).mean()

    for method in ("FastICA", "Fourier PCA", *OURS):
        assert mean(method, "A1", 0) < min(0.01, *(mean(other, "A1", 0) for other in UNWHITENED))
    assert 5 * mean("FastICA", "A1", 0) < mean("FastICA", "A1", 0.1) < mean("FastICA", "A4", 0.1)
    assert mean("mdica unwhitened", "A4", 0.1) < mean("FastICA", "A4", 0.1)
    assert mean("noisy", "A4", 0.1) < mean("FastICA", "A4", 0.1)
    assert abs(mean("random", "A1", 0) - 0.9) < 0.1
    # Nearly parallel columns earn a small error without any separation.
    assert mean("random rotation", "A4", 0) < 0.1 < 0.5 < mean("random rotation", "A1", 0)


def test_recursion_does_not_help_at_low_coherence(tmp_path):
    study = run_quickly(figure_2_5, tmp_path)
    for suffix in ("", " unwhitened"):
        direct, recursive = (
            np.mean([study.at(name + ending + suffix, "A1", 0.1) for name in ("hkica", "dica", "mdica")])
            for ending in ("", "-r")
        )
        assert direct < recursive
    for method in study.errors:
        assert study.at(method, "A4", 0).mean() < study.at(method, "A4", 0.1).mean()


def test_a_methods_draws_do_not_depend_on_its_company():
    alone = errors_on_one_recording(["dica"], 0, "A2", 0.1)
    assert errors_on_one_recording(["hkica", "dica"], 0, "A2", 0.1)[1:] == alone


def test_only_the_thesis_methods_get_three_draws():
    recording = Recording(mixture(datasets.make_bpsk_sources(2000, 3, random_state=0))[0])
    counts = {name: len(recording.estimates(name, np.random.default_rng(0))) for name in ("dica", *OURS)}
    assert counts == {"dica": 3, "likelihood": 1, "jade": 1, "noisy": 1}


@pytest.mark.parametrize("method", SPECTRAL)
def test_a_draw_from_the_shared_tensor_is_a_fit_of_one_trial(method):
    X, _ = mixture(datasets.make_bpsk_sources(5000, 3, random_state=0))
    fitted = ICA(method=method, n_trials=1, random_state=1).fit(X)
    assert reconstruction_error(Recording(X).estimate(method, 1), fitted.mixing_) < 1e-8


def test_unwhitened_hkica_is_algorithm_1():
    X, _ = mixture(datasets.make_bpsk_sources(5000, 3, random_state=0))
    centred, C = X - X.mean(axis=0), np.cov(X.T, bias=True)

    def hessian(eta):
        fourth = centred.T * (centred @ eta) ** 2 @ centred / len(X)
        return fourth - eta @ C @ eta * C - 2 * np.outer(C @ eta, C @ eta)

    phi, psi = np.random.default_rng(np.random.default_rng(1).integers(2**63)).standard_normal((2, 3))
    expected = np.linalg.eig(hessian(phi) @ np.linalg.inv(hessian(psi)))[1]
    assert reconstruction_error(Recording(X).estimate("hkica unwhitened", 1), expected.real) < 1e-8


def test_fastica_loses_nothing_in_float32():
    X, A = mixture(datasets.make_bpsk_sources(random_state=0))
    plain = reconstruction_error(FastICA(random_state=0).fit(X).mixing_, A)
    assert reconstruction_error(Recording(X).estimate("FastICA", 0), A) < 2 * plain


def test_reweighted_covariance_matches_complex_arithmetic():
    Y, u = np.random.default_rng(0).exponential(size=(3, 500)), np.array([0.3, -0.8, 0.5])
    weights = np.exp(1j * u @ Y) / np.exp(1j * u @ Y).sum()
    centred = Y - (Y @ weights)[:, None]
    np.testing.assert_allclose(_reweighted_covariance(Y, u), (centred * weights @ centred.T).real, atol=1e-12)


@pytest.mark.parametrize(
    ("make", "limit"), [(datasets.make_bpsk_sources, 0.01), (datasets.make_uniform_laplace_sources, 0.15)]
)
def test_fourier_pca_recovers_clean_mixtures(make, limit):
    X, A = mixture(make(50_000, 6, random_state=0))
    draws = Recording(X).estimates("Fourier PCA", np.random.default_rng(0))
    assert min(reconstruction_error(draw, A) for draw in draws) < limit


def test_standard_error():
    assert standard_error(np.array([[1.0], [3.0]])) == pytest.approx([1])
    assert np.isnan(standard_error(np.ones((1, 2)))).all()
