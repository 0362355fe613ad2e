import numpy as np
import pytest

from instfast._core import isa_code
from instfast._native.likelihood import score_sums
from instfast._native.products import has_single_kernels
from instfast.ica._spans import NO_SPANS, spans_where
from tests.reference import likelihood as reference
from tests.support import EDGE_LENGTHS, LAYOUTS, assert_close, skewed_rows


def parameters(rng, d, k, learned=False):
    coefficients = rng.normal(size=(k, 4))
    coefficients[1::2, 3] = 0  # even densities have a loop of their own
    coefficients[1::4, 1:] = 0  # and so has the peaked one
    if learned:
        coefficients = np.hstack([rng.normal(size=(k, 11)), rng.uniform(0.5, 2, (k, 5))])
    return rng.normal(size=d), rng.normal(size=(k, d)) / np.sqrt(d), coefficients


def check_pass(rng, X, k, skipped=NO_SPANS, scale=None):
    """Both families in turn, and the Hessian where it is small. With `scale`, in float32."""
    mean, unmixing, coefficients = parameters(rng, X.shape[1], k, learned=(len(X) + k) % 2)
    kept = np.delete(X, [row for span in skipped for row in range(*span)], axis=0)
    marginals, products, *second = reference.score_sums(kept, mean, unmixing, coefficients, hessian=k < 14)
    matrix, tolerance, floor = (unmixing, 1e-11, 1e-14) if scale is None else (unmixing / scale, 3e-6, 3e-6)
    for depth, expected in enumerate([None, *second]):
        actual = score_sums(X, skipped, mean, matrix, coefficients, depth, isa_code(), 2, scale)
        np.testing.assert_allclose(actual[0], marginals, rtol=tolerance, atol=floor * len(X))
        assert_close(actual[1], products, *([] if scale is None else [tolerance]))
        if depth:
            assert_close(actual[2], expected, *([] if scale is None else [tolerance]))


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


@pytest.mark.sanitize
@pytest.mark.parametrize("share", [0.001, 0.5, 0.99])
def test_skipped_rows_count_for_nothing(rng, isa, share):
    X, chosen = skewed_rows(rng, 3001, 6), rng.random(3001) < share
    chosen[:2] = chosen[700:1500] = chosen[-1] = True
    X[chosen] = 1e300
    for k in (5, 6):
        check_pass(rng, X, k, spans_where(chosen))
        if has_single_kernels(isa_code()):
            check_pass(rng, X, k, spans_where(chosen), np.ones(6))


@pytest.mark.qemu
def test_strided_and_wide_rows(rng, isa):
    check_pass(rng, skewed_rows(rng, 900, 14)[::-3, ::2], 6)
    check_pass(rng, skewed_rows(rng, 400, 306), 305)


def test_the_root_is_exact_to_rounding_at_any_size(isa):
    y = np.geomspace(1e-9, 1e15, 500)
    sums = score_sums(np.tile(y, (8, 1)), NO_SPANS, 0 * y, np.eye(500), np.ones((500, 4)), 0, isa_code(), 1)[
        0
    ]
    np.testing.assert_allclose(sums[1] / 8, 1 / np.hypot(1, y), rtol=1e-15)


def test_the_bits_do_not_depend_on_the_threads(rng, isa):
    X, arguments = skewed_rows(rng, 70_001, 7), parameters(rng, 7, 7, learned=True)
    one, *others = (score_sums(X, NO_SPANS, *arguments, 1, isa_code(), n) for n in (1, 2, 5))
    for other in others:
        np.testing.assert_equal(other, one)


@pytest.mark.parametrize(
    "shapes",
    [[2, (3, 3), (3, 4)], [3, (3, 2), (3, 4)], [3, (4, 3), (4, 4)], [3, (3, 3), (2, 4)], [3, (3, 3), (3, 3)]],
)
def test_shapes_that_do_not_fit_are_refused(shapes):
    with pytest.raises(ValueError, match=r"does not fit|one family"):
        score_sums(np.ones((5, 3)), NO_SPANS, *map(np.ones, shapes), 0, isa_code(), 1)
