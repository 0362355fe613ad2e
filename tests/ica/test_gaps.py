import itertools

import numpy as np
import pytest
from scipy.integrate import quad

from instfast import datasets
from instfast.ica import eigenvalue_gap, eigenvalue_gap_bound

DELTAS = [0.01, 0.1, 0.3, 0.6, 0.9, 0.99]


def test_the_gap_is_that_of_the_ratio_of_two_contractions(rng):
    A, kurtosis = rng.normal(size=(5, 5)), np.array([3, -1.2, 1, -2, 0.5])
    phis, psis = rng.normal(size=(2, 4, 5))
    for phi, psi, batched in zip(phis, psis, eigenvalue_gap(A, phis, psis), strict=True):
        first, second = (A * kurtosis * (eta @ A) ** 2 @ A.T for eta in (phi, psi))
        eigenvalues = np.linalg.eigvals(first @ np.linalg.inv(second))
        expected = min(abs(a - b) for a, b in itertools.combinations(eigenvalues, 2))
        assert (eigenvalue_gap(A, phi, psi), batched) == pytest.approx((expected, expected), rel=1e-5)


def test_the_bound_is_the_printed_one():
    assert eigenvalue_gap_bound(6, 0.1) == pytest.approx(np.pi**2 * 0.01 / 216)


@pytest.mark.parametrize("d", [2, 3, 4, 6, 12, 40])
def test_the_bound_holds_in_simulation(rng, d):
    gaps = eigenvalue_gap(datasets.make_mixing(d, kind="R", random_state=0), *rng.normal(size=(2, 40_000, d)))
    for delta in DELTAS:
        assert np.mean(gaps < eigenvalue_gap_bound(d, delta)) <= delta


def test_the_bound_does_not_hold_for_a_coherent_mixing(rng):
    gaps = eigenvalue_gap(datasets.make_mixing(6, kind="A4", random_state=0), *rng.normal(size=(2, 4000, 6)))
    assert np.mean(gaps < eigenvalue_gap_bound(6, 0.1)) > 0.1


@pytest.mark.parametrize("d", [2, 3, 4, 5, 10, 100])
@pytest.mark.parametrize("delta", DELTAS)
def test_each_step_of_the_proof_in_the_manual(d, delta):
    t = eigenvalue_gap_bound(d, delta)

    def partners(log_a):
        a = np.exp(log_a)
        b = np.sqrt(a * a + t)
        return np.arctan(t / (a + b) / (1 + a * b)) * a / (1 + a * a)  # (arctan b − arctan a) d(arctan a)

    one_pair = 8 / np.pi**2 * quad(partners, -40, 20, points=[np.log(t) / 2, 0], epsabs=0)[0]
    relaxed = 4 * t / np.pi**2 * (np.arcsinh(2 / np.sqrt(t)) + 0.1)
    assert one_pair <= relaxed <= 0.92 * delta / (d * (d - 1) / 2)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (eigenvalue_gap, (np.ones((2, 1)), [1, 2], [1, 1]), "at least two columns"),
        (eigenvalue_gap, (np.eye(2), [1, 2, 3], [1, 1, 1]), "must both have shape"),
        (eigenvalue_gap, (np.eye(2), [1, 2], [[1, 1]]), "must both have shape"),
        (eigenvalue_gap, (np.eye(2), [1, 2], [1, 0]), "orthogonal to column 1"),
        (eigenvalue_gap_bound, (1, 0.1), "n_sources must be at least 2"),
        (eigenvalue_gap_bound, (3, 1), "delta must be in"),
    ],
)
def test_bad_input_is_named(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments)
