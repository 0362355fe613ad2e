"""The native passes against the plain reference."""

import ctypes
import mmap
import sys

import numpy as np
import pytest

from instfast._core import isa_code
from instfast._data import Batch, Columns
from instfast._native import design as native
from instfast.gplm.terms._design import Design
from instfast.gplm.terms._structure import KernelTerm, SplineTerm, Structure
from tests.reference.gplm import design_rows, loss_terms
from tests.support import LAYOUTS, assert_close

LOSSES = list(native.LOSSES)


def uneven(rng, n_basis):
    return np.cumsum(rng.uniform(1, 4, n_basis - 2)) / (n_basis - 2) - 1


def problem(rng, n, n_linear=3, kernels=((0, 7),), splines=(4, 11), factors=(3, 1), offset=True):
    """A design, and rows that reach well beyond its splines' bounds. Kernels are (kind, centres).

    Every second spline has uneven knots. With an offset, the rows are also summed by bins.
    """
    d = n_linear + 3 + len(factors)
    X = rng.normal(size=(n, d))
    coded = range(n_linear + 3, d)
    for column, size in zip(coded, factors, strict=True):
        X[:, column] = rng.integers(size, size=n)
    structure = Structure(
        Columns(d),
        (*range(n_linear), *coded),
        dict.fromkeys(coded),
        tuple(
            KernelTerm("k", (n_linear + 1, 0), None, None, kind, np.array([0.7, 2]), rng.normal(size=(m, 2)))
            for kind, m in kernels
        ),
        tuple(
            SplineTerm("s", (i % 3,), None, size, (-1.0, 1.5), uneven(rng, size) if i % 2 else "even")
            for i, size in enumerate(splines)
        ),
        n_linear + 2 if offset else None,
    )
    bins = {
        column: np.sort(rng.choice(X[:, column], size)) for column, size in enumerate([1, 13, 64] * offset)
    }
    return Design(structure, factors, rng.normal(size=n_linear), bins), X


def response(rng, loss, n):
    if loss in ("logistic", "exponential"):
        return rng.choice([-1.0, 1.0], n)
    return rng.poisson(2, n).astype(float) if loss == "poisson" else rng.gamma(2, size=n)


def check(rng, design, X, loss="poisson", weighted=True):
    n, structure = len(X), design.structure
    y = response(rng, loss, n).astype(X.dtype)
    weight = (rng.exponential(size=n) * (np.arange(n) % 5 != 3)).astype(X.dtype) if weighted else None
    w = weight.astype(float) if weighted else np.ones(n)
    batch = Batch(X, y, weight, 0, structure.columns)
    rows = design_rows(X, structure, design.n_levels, design.shift)
    assert_close(design.rows(X, 2), rows)

    coefficients = rng.normal(size=(5, design.size)) / design.size
    products = rows @ coefficients.T
    assert_close(design.multiply(batch, coefficients, 2, with_offset=False), products)
    if structure.offset is not None:
        products[:, 0] += X[:, structure.offset]
    assert_close(design.multiply(batch, coefficients, 2), products)

    score, curvature, totals = loss_terms(loss, products[:, 0], y.astype(float), w, 0.8)
    for squared_scores in (False, True):
        sums = design.sums(batch, coefficients[0], loss, 2, corner=0.8, squared_scores=squared_scores)
        assert_close(sums.gramian, rows.T * (score**2 if squared_scores else curvature) @ rows)
        assert_close(sums.score, score @ rows, 1e-11)
        assert_close(sums.counts, rows[w > 0, design.n_dense :].sum(axis=0))
        np.testing.assert_allclose(sums.totals, totals, rtol=1e-11)
    summed, places = np.column_stack([curvature[:, None] * rows, score, score**2]), X.astype(float).T
    members = [
        np.arange(len(edges))[:, None] == np.searchsorted(edges[1:], places[column], "right")
        for column, edges in design.bins.items()
    ]
    alone = design.sums(batch, coefficients[0], loss, 2, corner=0.8, with_gramian=False)
    for bins in sums.bins, alone.bins:
        assert_close(bins, np.vstack([np.empty((0, n)), *members]) @ summed, 1e-11)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("weighted", [False, True])
def test_every_loss_in_every_layout(isa, rng, loss, weighted):
    for dtype, order in LAYOUTS:
        design, X = problem(rng, 401)
        check(rng, design, X.astype(dtype, order=order), loss, weighted)


@pytest.mark.parametrize(("dtype", "order"), LAYOUTS)
def test_every_number_of_linear_columns(isa, rng, dtype, order):
    for n_linear in range(34):
        design, X = problem(rng, 203, n_linear, kernels=(), offset=n_linear % 2 == 0)
        check(rng, design, X.astype(dtype, order=order))


@pytest.mark.parametrize("n", [1, 2, 7, 8, 9, 191, 192, 193, 383, 384, 385, 1921, 16321])
def test_lengths_around_the_blocks(isa, rng, n):
    design, X = problem(rng, n)
    for loss in ("gamma", "logistic", "huber"):
        check(rng, design, X, loss, weighted=loss == "huber")


@pytest.mark.parametrize(
    "terms",
    [
        {"n_linear": 0, "kernels": (), "splines": (), "factors": (), "offset": False},
        {"kernels": (), "splines": ()},
        {"kernels": (), "factors": ()},
        {"splines": (20, 4, 5, 37), "factors": (2, 60, 7)},
        {"kernels": ((0, 1), (1, 5), (2, 9), (3, 6)), "splines": (), "factors": ()},
        *({"kernels": ((m % 4, m),)} for m in (121, 122, 123, 247, 248, 249, 390)),
    ],
    ids=str,
)
def test_every_mix_of_terms(isa, rng, terms):
    design, X = problem(rng, 300, **terms)
    check(rng, design, X)
    check(rng, design, X[::-2], "squared", weighted=False)


@pytest.mark.parametrize("loss", ["poisson", "gamma", "logistic", "exponential"])
def test_each_row_is_accurate_far_from_zero(isa, rng, loss):
    for eta in np.linspace(-300, 300, 61) + rng.random(61):
        eta, y = np.array([eta]), response(rng, loss, 1) * 10.0 ** (rng.integers(-9, 9) * (loss == "gamma"))
        actual = native.evaluate_loss(native.LOSSES[loss], 0, eta, y, None, isa_code())
        for value, expected in zip(actual, loss_terms(loss, eta, y, np.ones(1)), strict=True):
            np.testing.assert_allclose(value, expected, rtol=1e-13)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_no_term_swallows_a_value_that_is_not_finite(isa, rng, value):
    design, clean = problem(rng, 200)
    for column in design.structure.used:
        X = clean.copy()
        X[195, column] = value
        for loss in LOSSES[:-1]:
            batch = Batch(X, np.ones(200), None, 0, design.structure.columns)
            assert not design.sums(batch, np.full(design.size, 0.1), loss, 1, corner=1).is_finite() or (
                column == design.structure.offset and loss in ("logistic", "exponential") and value > 0
            )
        with pytest.raises(ValueError, match=f"row 195, column {column}"):
            design.multiply(batch, np.zeros((1, design.size)), 1)


def test_any_thread_count_gives_the_same_bits(isa, rng):
    design, X = problem(rng, 70_001)
    batch = Batch(X, response(rng, "logistic", len(X)), rng.random(len(X)), 0, design.structure.columns)
    beta = rng.normal(size=(2, design.size))

    def results(n_threads):
        return [*design.sums(batch, beta[0], "logistic", n_threads), design.multiply(batch, beta, n_threads)]

    expected = results(1)
    for n_threads in (2, 3, 8):
        for actual, value in zip(results(n_threads), expected, strict=True):
            np.testing.assert_array_equal(actual, value)


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize(("dtype", "order"), LAYOUTS)
def test_looking_ahead_neither_writes_nor_reads_past_the_rows(isa, rng, dtype, order):
    """X is read-only memory that touches an inaccessible page, first at its start and then at its end."""
    protect = ctypes.CDLL(None).mprotect
    protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    page, size = mmap.PAGESIZE, 1 << 18
    for n, n_linear in [(384, 0), (385, 4), (576, 33), (575, 8)]:
        design, X = problem(rng, n, n_linear)
        X = X.astype(dtype)
        for start in (page, page + size - X.nbytes):
            memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
            guarded = np.ndarray(X.shape, dtype, memory, start, order=order)
            guarded[:] = X
            assert protect(memory.ctypes.data, len(memory), 0) == 0
            assert protect(memory.ctypes.data + page, size, mmap.PROT_READ) == 0
            check(rng, design, guarded)
