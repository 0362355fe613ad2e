"""The sums of each kind of plan, at sizes that take each family of kernels."""

import math

import numpy as np
import pytest

from instfast._core import isa_code
from instfast._moments._plans import directional_plan, gram_plan, n_pairs, tensor_plan, weighted_plan
from instfast._moments._steps import ONES, StepTable
from instfast._native import symmetric
from instfast._native.products import STEP_DOTS, STEP_MULTIPLY, STEP_TRIANGLE, Plan, has_single_kernels
from tests.support import LAYOUTS, assert_close


def with_constant(X, shift):
    return np.column_stack([np.ones(len(X)), X - shift])


def triangle(Z, weights=1.0):
    return (Z.T * weights @ Z)[np.tril_indices(Z.shape[1])]


@pytest.mark.sanitize
@pytest.mark.parametrize(("dtype", "order"), LAYOUTS)
def test_narrow_gramians_read_their_own_rows_and_columns_alone(isa, rng, dtype, order):
    for d in range(1, 10):
        for n in (1, 2, 3, 5, 64, 65, 515):
            for margin in (0, 1):
                frame = np.full((n + 2, d + 2 * margin), np.nan, dtype=dtype, order=order)
                X, shift = frame[1:-1, margin : margin + d], rng.normal(size=d)
                X[:] = rng.normal(size=X.shape)
                for rows in (X, X[::-1]):
                    sums = gram_plan(d, False).run((rows,), shift, None, isa_code(), 1)
                    assert_close(sums, triangle(with_constant(X, shift)))


@pytest.mark.sanitize
@pytest.mark.parametrize(("dtype", "order"), LAYOUTS)
@pytest.mark.parametrize("d", [94, 95, 96, 97, 98, 99, 195, 301])
def test_wide_gramians(isa, rng, dtype, order, d):
    X = np.asarray(rng.normal(size=(203, d)), dtype=dtype, order=order)
    shift, weights = rng.normal(size=d), rng.random(len(X))
    Z = with_constant(X, shift)
    assert_close(gram_plan(d, False).run((X,), shift, None, isa_code(), 1), triangle(Z))
    weighted = gram_plan(d, True).run((X, weights), np.append(shift, 0), None, isa_code(), 1)
    assert_close(weighted, triangle(Z, weights))


@pytest.mark.sanitize
@pytest.mark.parametrize("d", [1, 2, 3, 4, 5, 40, 99, 150])
def test_triangles_weighted_by_projections(isa, rng, d):
    X, shift, projection = rng.normal(size=(530, d)), rng.normal(size=d), rng.normal(size=(4, d + 1))
    Z = with_constant(X, shift)
    u, variances = projection @ Z.T, rng.random(4)
    for first in (0, 1):
        sums = weighted_plan(d, 4, not first).run((X,), shift, projection, isa_code(), 1, None, variances)
        assert_close(sums, np.concatenate([triangle(Z[:, first:], w) for w in u**2 - variances[:, None]]))
    sums = directional_plan(d, 4).run((X,), shift, projection, isa_code(), 1)
    assert_close(sums, np.concatenate([triangle(Z, w) for w in (1.0, *u, *u**2)]))


@pytest.mark.sanitize
@pytest.mark.parametrize("d", [1, 2, 3, 4, 5, 6, 8, 13, 27, 56, 72])
def test_tensors(isa, rng, d):
    X, shift = rng.normal(size=(19 if d > 32 else 203, d)), rng.normal(size=d)
    sums = tensor_plan(d).run((X,), shift, None, isa_code(), 1)
    assert len(sums) == math.comb(d + 4, 4)
    larger, smaller = np.tril_indices(d + 1)
    Z = with_constant(X, shift)
    pairs = Z[:, larger] * Z[:, smaller]
    for first in range(0, len(larger), 8 if d < 32 else 200):
        stop = min(first + 9, len(larger))
        assert_close(symmetric.unfold(sums, d + 1, first, stop), pairs[:, first:stop].T @ pairs)


@pytest.mark.qemu
@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("height", [1, 2, 3, 4])
def test_every_shape_of_tile_and_projection(isa, rng, dtype, height):
    single = dtype is np.float32 and has_single_kernels(isa_code())
    for width in range(1, 15):
        X, projection = rng.normal(size=(211, width)).astype(dtype), rng.normal(size=(height, width + 1))
        Z = with_constant(X, 0.0)
        table, held = StepTable(width + 1, height), range(width + 1, width + 1 + height)
        runs = table.dots(held, range(1, width + 1))
        runs += table.dots(held, range(1, width + 1), 1, table.new_columns(height))
        units = np.ones(held.stop) if single else None
        sums = table.plan(runs).run((X,), np.zeros(width), projection, isa_code(), 1, units)
        expected = [(projection @ Z.T * weights) @ Z[:, 1:] for weights in (Z[:, ONES], Z[:, 1])]
        assert_close(sums, np.ravel(expected), 2e-6 if single else 1e-12)


@pytest.mark.parametrize(
    ("step", "parts"),
    [
        ((STEP_DOTS, 2, 2, 0, 1), [(0, 0), (1, 8)]),
        ((STEP_DOTS, 0, 2, 4, 1), [(0, 0), (1, 8)]),
        ((STEP_DOTS, 0, 2, 0, 5), [(0, 0), (1, 8)]),
        ((STEP_DOTS, 0, 2, 0, 1), [(1, 0), (1, 8)]),
        ((STEP_DOTS, 0, 2, 0, 1), [(0, 0), (2, 8)]),
        ((STEP_TRIANGLE, 0, 2, 0, 1), [(0, 0), (1, 8)]),
        ((STEP_MULTIPLY, 0, 2, 2, 1), [(1, 0), (1, 8)]),
    ],
)
def test_a_plan_that_would_leave_its_memory_is_refused(step, parts):
    Plan([(STEP_DOTS, 0, 2, 0, 1, *[0] * 9)], [(0, 0), (1, 8)], [(0, 2)], 3, 0, 3, 8)
    with pytest.raises(ValueError, match=r"plan|triangle"):
        Plan([(*step, *[0] * 9)], parts, [(0, 2)], 3, 0, 3, 8)


def test_a_plan_in_several_parts_on_any_number_of_threads(rng):
    X, shift = rng.normal(size=(1000, 1700)), rng.normal(size=1700)
    one, three = (gram_plan(1700, False).run((X,), shift, None, isa_code(), n) for n in (1, 3))
    assert_close(one, triangle(with_constant(X, shift)))
    np.testing.assert_array_equal(one, three)


def test_the_widest_gramian_is_cut_only_between_finished_sums(rng):
    x = rng.normal(size=8192)
    sums = gram_plan(len(x), False).run((x[None],), np.zeros_like(x), None, isa_code(), 1)
    z = np.append(1.0, x)
    for j in range(0, len(z), 16):
        np.testing.assert_array_equal(sums[n_pairs(j) : n_pairs(j + 1)], z[j] * z[: j + 1])
