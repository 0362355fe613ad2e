"""Float32 products in the fourth-order passes, against float64 formulas on the same values."""

import numpy as np
import pytest

from instfast._core import isa_code
from instfast._moments._plans import cross_plan, tensor_plan, weighted_plan
from instfast._native.products import has_single_kernels
from instfast.stream import Cumulants, contract
from tests.reference import cumulants as reference
from tests.support import EDGE_LENGTHS, assert_close, skewed_rows

N, D = 131_101, 8
# Of an entry of Q, for columns of unit variance and a kurtosis of about 6.
BOUND = 3e-6


@pytest.fixture
def vectors(isa):
    if not has_single_kernels(isa_code()):
        pytest.skip("without vectors, products are float64")


def check_plans(rng, X):
    d = X.shape[1]
    shift, projection = rng.normal(size=d), rng.normal(size=(4, d + 1))
    for plan, matrix in [
        (tensor_plan(min(d, 9)), None),
        (tensor_plan(d, 4), projection),
        (cross_plan(d, 4), projection),
        (weighted_plan(d, 4, True), projection),
    ][d > 9 :]:
        units = 2.0 ** np.r_[0, rng.integers(-3, 4, d + (0 if matrix is None else 4))]
        arguments = (X,), shift, matrix, isa_code(), 2
        assert_close(plan.run(*arguments, units), plan.run(*arguments), 2e-6)
    variances = rng.random(4)
    assert_close(plan.run(*arguments, units, variances), plan.run(*arguments, None, variances), 2e-6)


@pytest.mark.sanitize
@pytest.mark.parametrize("order", "CF")
def test_every_width_and_the_edges_of_blocks(rng, vectors, order):
    for n, d in [*((403, d) for d in range(1, 20)), *((n, 5) for n in [*EDGE_LENGTHS, 15, 16, 17, 384])]:
        check_plans(rng, skewed_rows(rng, n, d).astype(np.float32, order=order))


def test_strided_rows(rng, vectors):
    X = skewed_rows(rng, 2000, 14).astype(np.float32)
    for view in (X[::-3, ::2], X[::2, 3:9], X[:, ::-1]):
        check_plans(rng, view)


def test_units_or_rows_that_do_not_fit_are_refused(vectors):
    for dtype, n_units in [(np.float64, 3), (np.float32, 2)]:
        with pytest.raises(ValueError, match="float32 products need"):
            tensor_plan(2).run((np.ones((5, 2), dtype),), np.ones(2), None, isa_code(), 1, np.ones(n_units))


def errors(X, directions):
    """Of the tensor and of `contract`, in the standard deviations of each entry's four factors."""
    Z = reference.centred(X)
    s, along = Z.std(axis=0), (Z @ directions.T).var(axis=0)
    pairs = np.outer(s, s)
    tensor = (Cumulants().update(X).tensor() - reference.tensor(Z)) / np.multiply.outer(pairs, pairs)
    contractions = (contract(X, directions) - reference.contract(Z, directions)) / np.multiply.outer(
        along, pairs
    )
    return np.abs(tensor).max(), np.abs(contractions).max()


@pytest.mark.parametrize(
    ("unit", "shift"),
    [(1, 0), (1e-13, 0), (1e-30, 0), (1e30, 0), (1e3, 1e9), (np.geomspace(1e-13, 1e6, D), 0)],
)
def test_units_and_shifts_cost_no_digits(rng, isa, unit, shift):
    X = (skewed_rows(rng, N, D) * unit + shift).astype(np.float32)
    for error in errors(X, rng.normal(size=(2, D)) / unit):
        assert error < BOUND
        assert (error > 1e-10) == has_single_kernels(isa_code())  # the fast path was taken


def test_the_mean_and_covariance_keep_float64_products(rng, isa):
    X = skewed_rows(rng, N, D).astype(np.float32)
    single, double = Cumulants().update(X), Cumulants().update(X.astype(np.float64))
    assert_close(single.mean, double.mean, 1e-14)
    assert_close(single.covariance, double.covariance, 1e-14)


@pytest.mark.parametrize(("gap", "bound"), [(0.4, 1e-5), (0.03, 1e-5), (2e-3, 1e-3)])
def test_a_direction_of_little_variance_keeps_its_digits(rng, isa, gap, bound):
    """The last bound is what a stored tensor keeps in float64."""
    X = rng.laplace(size=(N, D))
    X[:, 1] = X[:, 0] + gap * X[:, 1]
    X, direction = X.astype(np.float32), np.r_[1, -1, np.zeros(D - 2)]
    expected = direction @ reference.contract(X, [direction])[0] @ direction
    for H in (Cumulants().update(X).contract(direction), contract(X, direction)):
        assert direction @ H @ direction == pytest.approx(expected, rel=bound, abs=0)


def test_a_projection_that_cancels_is_left_to_float64(rng, isa):
    X = rng.laplace(size=(N, D))
    X[:, 1] = 0.7 * X[:, 0] + 1e-4 * X[:, 1]
    X, directions = X.astype(np.float32), np.r_[0.7, -1, np.zeros(D - 2)][None]
    assert_close(contract(X, directions), contract(X.astype(np.float64), directions))


@pytest.mark.parametrize("damage", ["spike", "sparse", "flat", "extreme"])
def test_values_that_a_sample_misses_or_float32_cannot_hold(rng, isa, damage):
    X, directions = skewed_rows(rng, N, D).astype(np.float32), rng.normal(size=(2, D))
    X[:, 2] = {"spike": X[:, 2], "sparse": 0, "flat": 0.1, "extreme": -3e38}[damage]
    X[5, 2] = {"spike": 1e15, "sparse": 1e-20, "flat": 0.1, "extreme": 3e38}[damage]
    assert_close(Cumulants().update(X).tensor()[2], reference.tensor(X)[2], 1e-6)
    assert_close(contract(X, directions)[:, 2, 2], reference.contract(X, directions)[:, 2, 2], 1e-6)


def test_a_bad_value_is_named(rng):
    X = skewed_rows(rng, N, D).astype(np.float32)
    for row, value in [(0, np.inf), (40_001, np.nan)]:
        bad = X.copy()
        bad[row, 3] = value
        with pytest.raises(ValueError, match=f"row {row}, column 3"):
            Cumulants().update(bad)
        with pytest.raises(ValueError, match=f"row {row}, column 3"):
            contract(bad, np.ones(D))


def test_short_chunks_and_kept_directions_have_float64_products(rng):
    X, directions = skewed_rows(rng, N, D).astype(np.float32), rng.normal(size=(2, D))
    assert_close(Cumulants().update(np.array_split(X, 2)).tensor(), reference.tensor(X))
    assert_close(Cumulants(directions).update(X).contract(), reference.contract(X, directions))


@pytest.mark.parametrize("common", [0, 10])
def test_the_bits_do_not_depend_on_the_threads(rng, isa, common):
    X = (rng.laplace(size=(N, D)) + common * rng.laplace(size=(N, 1))).astype(np.float32)
    one, *others = (
        (Cumulants(n_threads=n).update(X).tensor(), contract(X, np.ones(D), n_threads=n)) for n in (1, 2, 5)
    )
    for other in others:
        np.testing.assert_equal(other, one)
