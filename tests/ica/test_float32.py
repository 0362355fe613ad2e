"""Float32 products in ICA's passes, against float64 on the same values."""

import numpy as np
import pytest

from instfast._core import isa_code
from instfast._native.likelihood import score_sums
from instfast._native.products import has_single_kernels
from instfast.ica import ICA, md_index
from instfast.ica._spans import NO_SPANS
from instfast.ica.likelihood import _pass
from tests.ica.test_likelihood_pass import check_pass, parameters
from tests.support import EDGE_LENGTHS, assert_close, skewed_rows


@pytest.fixture
def vectors(isa):
    if not has_single_kernels(isa_code()):
        pytest.skip("without vectors, products are float64")


@pytest.mark.qemu
@pytest.mark.sanitize
@pytest.mark.parametrize(("dtype", "order"), [(np.float32, "C"), (np.float64, "F")])
def test_every_width_and_the_edges_of_blocks(rng, vectors, dtype, order):
    for n, d in [*((403, d) for d in range(1, 34)), *((n, 5) for n in [*EDGE_LENGTHS, 15, 16, 17, 384])]:
        X = skewed_rows(rng, n, d).astype(dtype, order=order)
        for k in {d, (d + 1) // 2}:
            check_pass(rng, X, k, scale=rng.uniform(4, 16, d))


def test_the_bits_do_not_depend_on_the_threads(rng, vectors):
    X, arguments = skewed_rows(rng, 70_001, 7).astype(np.float32), parameters(rng, 7, 7)
    one, *others = (score_sums(X, NO_SPANS, *arguments, 1, isa_code(), n, np.ones(7)) for n in (1, 2, 5))
    for other in others:
        np.testing.assert_equal(other, one)


def recording(rng, condition, unit=1.0, shift=0.0, n=84_000, d=10):
    sources = np.column_stack([rng.laplace(size=(n, d - 4)), rng.uniform(-2, 2, (n, 4))])
    left, _, right = np.linalg.svd(rng.normal(size=(d, d)))
    mixing = unit * left * np.geomspace(1, 1 / condition, d) @ right
    return (sources @ mixing.T + shift).astype(np.float32), mixing


@pytest.mark.parametrize("method", ["likelihood", "jade"])
@pytest.mark.parametrize(
    ("condition", "unit", "shift"),
    [(3, 1, 0), (3, 1e-13, 0), (3, 1e6, 1e9), (300, 1, 0), (3e3, 1, 0), (1e5, 1, 0)],
)
def test_a_fit_converges_to_that_of_float64(rng, isa, method, condition, unit, shift):
    X, mixing = recording(rng, condition, unit, shift)
    single, double = (ICA(method=method).fit(rows) for rows in (X, X.astype(np.float64)))
    assert single.diagnostics_.converged
    assert single.n_iter_ <= double.n_iter_ + 1
    assert_close(single.components_ @ double.mixing_, np.eye(10), 3e-5)
    assert md_index(single.components_, mixing) < 1.001 * md_index(double.components_, mixing)


@pytest.mark.parametrize("condition", [3, 300, 1e5])
def test_the_default_fit_errs_by_far_less_than_sampling(rng, monkeypatch, condition):
    X = recording(rng, condition)[0].astype(np.float64)
    default = ICA().fit(X)
    monkeypatch.setattr(_pass, "_MAX_ROUNDING", 0)
    assert_close(default.components_ @ ICA().fit(X).mixing_, np.eye(10), 0.02 / np.sqrt(len(X)))


def test_a_tolerance_below_float32_is_reached(rng, isa):
    X, _ = recording(rng, 30)
    single, double = (ICA(tol=1e-12).fit(rows) for rows in (X, X.astype(np.float64)))
    assert single.diagnostics_.converged
    assert_close(single.components_, double.components_, 1e-10)


@pytest.mark.parametrize("method", ["likelihood", "jade"])
def test_lost_rank_is_found(rng, method):
    X, _ = recording(rng, 3)
    X = np.column_stack([X, X.sum(axis=1), np.full(len(X), 7, np.float32)])
    single, double = (ICA(method=method).fit(rows) for rows in (X, X.astype(np.float64)))
    assert single.n_components_ == 10
    assert_close(single.components_ @ double.mixing_, np.eye(10), 3e-5)
