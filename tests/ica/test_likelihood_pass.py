import numpy as np
import pytest

from instfast._core import isa_code
from instfast._native.likelihood import score_sums
from tests.reference import likelihood as reference
from tests.support import EDGE_LENGTHS, LAYOUTS, assert_close, skewed_rows


def parameters(rng, d, k):
    coefficients = rng.normal(size=(k, 4))
    coefficients[1::2, 3] = 0  # even densities have a loop of their own
    coefficients[1::4, 1:] = 0  # and so has the peaked one
    return rng.normal(size=d), rng.normal(size=(k, d)) / np.sqrt(d), coefficients


def check_pass(rng, X, k):
    arguments = parameters(rng, X.shape[1], k)
    marginals, matrices = reference.score_sums(X, *arguments)
    for curvature in (False, True):
        actual = score_sums(X, *arguments, curvature, isa_code(), 2)
        np.testing.assert_allclose(actual[0], marginals, rtol=1e-11, atol=1e-14 * len(X))
        for matrix, expected in zip(actual[1], matrices[: 1 + curvature], strict=True):
            assert_close(matrix, expected)


@pytest.mark.sanitize(dtype=[np.float64], order=["C"])
@pytest.mark.sanitize(dtype=[np.float32], order=["F"])
@pytest.mark.parametrize(("dtype", "order"), LAYOUTS)
def test_every_width(rng, isa, dtype, order):
    for d in range(1, 34):
        X = skewed_rows(rng, 203, d).astype(dtype, order=order)
        for k in {d, (d + 1) // 2}:
            check_pass(rng, X, k)


@pytest.mark.parametrize(("dtype", "order"), LAYOUTS)
def test_lengths_around_the_edges_of_blocks(rng, isa, dtype, order):
    for n in EDGE_LENGTHS:
        check_pass(rng, skewed_rows(rng, n, 5).astype(dtype, order=order), 5)


def test_strided_and_wide_rows(rng, isa):
    check_pass(rng, skewed_rows(rng, 900, 14)[::-3, ::2], 6)
    check_pass(rng, skewed_rows(rng, 400, 306), 305)


def test_the_root_is_exact_to_rounding_at_any_size(isa):
    y = np.geomspace(1e-9, 1e15, 500)
    sums, _ = score_sums(np.tile(y, (8, 1)), 0 * y, np.eye(500), np.ones((500, 4)), False, isa_code(), 1)
    np.testing.assert_allclose(sums[1] / 8, 1 / np.hypot(1, y), rtol=1e-15)


def test_the_bits_do_not_depend_on_the_threads(rng, isa):
    X, arguments = skewed_rows(rng, 70_001, 7), parameters(rng, 7, 7)
    one, *others = (score_sums(X, *arguments, True, isa_code(), n) for n in (1, 2, 5))
    for other in others:
        np.testing.assert_equal(other, one)


@pytest.mark.parametrize(
    "shapes",
    [[2, (3, 3), (3, 4)], [3, (3, 2), (3, 4)], [3, (4, 3), (4, 4)], [3, (3, 3), (2, 4)], [3, (3, 3), (3, 3)]],
)
def test_shapes_that_do_not_fit_are_refused(shapes):
    with pytest.raises(ValueError, match=r"does not fit|four coefficients"):
        score_sums(np.ones((5, 3)), *map(np.ones, shapes), False, isa_code(), 1)
