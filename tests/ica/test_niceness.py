import pickle
from dataclasses import asdict

import numpy as np
import pytest
from scipy.optimize import minimize

from instfast import datasets
from instfast.ica import niceness
from tests.reference import niceness as reference
from tests.support import skewed_rows


def problem(rng, k=3, d=3, n=400):
    S, A = skewed_rows(rng, n, k), rng.normal(size=(d, k))
    return S, A, skewed_rows(rng, n, d) + 0.2 * S[:, :1] ** 2


@pytest.mark.parametrize("scale", [0.05, 1, 20])  # so that a different degree is the largest
@pytest.mark.parametrize(("k", "d"), [(1, 1), (2, 3), (4, 2), (5, 5)])
def test_the_terms_equal_their_definitions(rng, k, d, scale):
    S, A, E = problem(rng, k, d)
    S, E = scale * S, scale * E
    centred = S - S.mean(axis=0)
    expected = {
        "source_dependence": reference.source_dependence(S, centred),
        "noise_dependence": reference.noise_dependence(S @ A.T, E),
        "min_kurtosis": reference.min_kurtosis(centred),
        "source_mean": np.linalg.norm(S.mean(axis=0)),
        "noise_mean": np.linalg.norm(E.mean(axis=0)),
        "noise_moments": reference.noise_moments(E),
    }
    terms = niceness(S, A, E)
    assert {name: getattr(terms, name) for name in expected} == pytest.approx(expected, rel=1e-9, abs=0)
    summed = sum(expected[name] for name in expected.keys() - {"min_kurtosis", "noise_moments"})
    assert terms.total == pytest.approx(summed + terms.noise_cumulant_bound)
    assert pickle.loads(pickle.dumps(terms)) == terms


def test_a_product_measure_can_be_given(rng):
    S, mu = skewed_rows(rng, 300, 3), skewed_rows(rng, 50, 3)
    S, mu = S - S.mean(axis=0), mu - mu.mean(axis=0)
    terms = niceness(S, moments=np.column_stack([np.mean(mu**p, axis=0) for p in (2, 3, 4)]))
    assert terms.source_dependence == pytest.approx(reference.source_dependence(S, mu), rel=1e-10)
    assert terms.min_kurtosis == pytest.approx(reference.min_kurtosis(mu), rel=1e-10)


def test_a_full_grid_is_perfectly_nice():
    values = np.array([-1.0, -1.0, 2.0])
    grid = np.array(np.meshgrid(*[values] * 6)).reshape(6, -1).T
    terms = niceness(grid[:, :4], np.ones((2, 4)), grid[:, 4:], moments=[2, 2, 6])
    assert max(terms.source_dependence, terms.noise_dependence, terms.source_mean, terms.noise_mean) < 1e-11
    assert (terms.min_kurtosis, terms.noise_cumulant, terms.noise_cumulant_bound) == pytest.approx((6, 6, 6))


@pytest.mark.parametrize("d", [1, 2, 3, 5])
@pytest.mark.parametrize("gaussian", [False, True])
def test_the_noise_cumulant_is_bracketed(rng, d, gaussian):
    S, A, E = problem(rng, d=d)
    E = rng.normal(size=E.shape) if gaussian else E
    searched = max(
        -minimize(lambda eta: -reference.cumulant_norm(E, eta / np.linalg.norm(eta)), start).fun
        for start in rng.normal(size=(25, d))
    )
    terms = niceness(S, A, E)
    assert terms.noise_cumulant == pytest.approx(searched, rel=1e-6)
    assert terms.noise_cumulant <= terms.noise_cumulant_bound <= np.sqrt(d) * searched * (1 + 1e-9)


def test_tiny_units_do_not_underflow(rng):
    S, A, E = problem(rng)
    expected = 1e-200 * niceness(S, A, E).noise_cumulant
    assert niceness(S, A, 1e-50 * E).noise_cumulant == pytest.approx(expected, rel=1e-9, abs=0)


def test_no_noise_is_zero_noise(rng):
    S, A, E = problem(rng)
    assert asdict(niceness(S, A, 0 * E)) == pytest.approx(asdict(niceness(S)), abs=1e-10)


def test_chunks_of_any_lengths_are_read_once(rng):
    S, A, E = problem(rng)
    terms = niceness(iter(np.split(S, [1, 1, 250])), A, iter(np.split(E, [100, 250, 399, 400])))
    assert asdict(terms) == pytest.approx(asdict(niceness(S, A, E)), rel=1e-9)


@pytest.mark.parametrize("n", [1001, 30_001, 1_000_001])
def test_periodic_sources_grow_nice_as_one_over_t(n):
    """Remark 2.2.5, with the two limiting distributions."""
    terms = niceness(datasets.make_periodic_sources(n), moments=[[1 / 4, 0, 1 / 16], [1 / 2, 0, 3 / 8]])
    assert 0.5 <= n * terms.total < 4
    assert terms.min_kurtosis == 1 / 8


def test_bad_input_is_named(rng):
    S, A, E = problem(rng)
    spoiled = E.copy()
    spoiled[7, 1] = np.nan
    for arguments, message in [
        ((S, None, E), "needs mixing"),
        ((S, A[0], E), "must be a matrix"),
        ((S, A[:, :2]), "mixing has 2 columns, but sources has 3"),
        ((S, A, E[:, :2]), "mixing has 3 rows, but noise has 2 columns"),
        ((S, A, E[1:]), "fewer rows"),
        ((S[1:], A, E), "more rows"),
        ((S, A, [E, E]), "more rows"),
        ((S[:0],), "no rows"),
        ((S.T,), "may be transposed"),
        ((S, np.ones((65, 3)), E), "limit is 64"),
        ((S, A, spoiled), "in noise: X has NaN .* row 7, column 1"),
        ((1e100 * S,), "too large"),
    ]:
        with pytest.raises(ValueError, match=message):
            niceness(*arguments)
    for moments, message in [(np.ones((2, 3)), "must have shape"), ([1, 0, -1.2], "of a distribution")]:
        with pytest.raises(ValueError, match=message):
            niceness(S, moments=moments)
