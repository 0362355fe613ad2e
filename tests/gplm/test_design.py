"""The native passes against the plain reference."""

import ctypes
import mmap
import sys

import numpy as np
import pytest

from instfast._data import Batch, Columns
from instfast.gplm.families._loss import Loss
from instfast.gplm.terms._design import Design
from instfast.gplm.terms._kernels import KernelTerm
from instfast.gplm.terms._margins import BSplines, Indicators, KernelFeatures, Number
from instfast.gplm.terms._parametric import Parametric
from instfast.gplm.terms._splines import SplineTerm
from instfast.gplm.terms._structure import Structure
from tests.reference.gplm import design_rows, loss_terms, multinomial_terms
from tests.support import LAYOUTS, assert_close

LOSSES = ["squared", "poisson", "gamma", "huber", "logistic", "exponential", "given"]


def kernel(loss):
    """Huber's corner is 0.8, and the positive class has the code 1."""
    return Loss(loss, (0.8 if loss == "huber" else 1,))


def uneven(rng, n_basis):
    return tuple(np.cumsum(rng.uniform(1, 4, n_basis - 2)) / (n_basis - 2) - 1)


def problem(
    rng, n, n_linear=3, kernels=((0, 7),), splines=(4, 11), factors=(3, 1), offset=True, products=False
):
    """A design, and rows that reach well beyond its splines' bounds. Kernels are (kind, centres).

    Every second spline has uneven knots. With an offset, the rows are also summed by bins.
    """
    d = n_linear + 3 + len(factors)
    X = rng.normal(size=(n, d))
    coded = range(n_linear + 3, d)
    for column, size in zip(coded, factors, strict=True):
        X[:, column] = rng.integers(size, size=n)
    features = [
        KernelFeatures((n_linear + 1, 0), k, np.array([0.7, 2]), rng.normal(size=(m, 2))) for k, m in kernels
    ]
    margins = [
        BSplines(i % 3, size, (-1.0, 1.5), uneven(rng, size) if i % 2 else "even")
        for i, size in enumerate(splines)
    ]
    smooths = [KernelTerm("k", (own,), (None,), None) for own in features]
    smooths += [SplineTerm("s", (margin,), (None,)) for margin in margins]
    parametric = [Parametric("x", (c,), (c,) * (c in coded)) for c in (*range(n_linear), *coded)]
    if products:
        cycles = BSplines(1, 5, (-1.0, 0.5), cyclic=True), BSplines(2, 4, None, uneven(rng, 7), cyclic=True)
        smooths += [
            SplineTerm("s", cycles[:1], (None,), Indicators(coded[0])),
            SplineTerm("te", (margins[1], cycles[1]), (None, None), Number(0)),
            SplineTerm("te", (cycles[1], margins[0], margins[0]), (None,) * 3),
        ]
        parametric += [Parametric("x:g", (0, 1, *coded), tuple(coded))]
    structure = Structure(
        Columns(d), tuple(parametric), tuple(smooths), dict.fromkeys(coded), n_linear + 2 if offset else None
    )
    layout = structure.layout(dict(zip(coded, factors, strict=True)), {0: 0.3, 1: -2.0})
    bins = {
        column: np.sort(rng.choice(X[:, column], size)) for column, size in enumerate([1, 13, 64] * offset)
    }
    return Design(structure, layout, rng.normal(size=n_linear), bins), X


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
    rows = design_rows(X, structure, design.layout, design.shift)
    assert_close(design.rows(X, 2), rows)

    coefficients = rng.normal(size=(rng.choice([5, 9, 70]), design.size)) / design.size
    products = rows @ coefficients.T
    assert_close(design.multiply(batch, coefficients, 2, with_offset=False), products)
    if structure.offset is not None:
        products[:, 0] += X[:, structure.offset]
    assert_close(design.multiply(batch, coefficients, 2), products)

    score, curvature, totals = loss_terms(loss, products[:, 0], y.astype(float), w, 0.8)
    for squared_scores in (False, True):
        sums = design.sums(batch, coefficients[0], kernel(loss), 2, squared_scores=squared_scores)
        assert_close(sums.gramian, rows.T * (score**2 if squared_scores else curvature) @ rows)
        assert_close(sums.score, score @ rows, 1e-11)
        assert_close(sums.counts, rows[w > 0, design.layout.n_dense :].sum(axis=0))
        np.testing.assert_allclose(sums.totals, totals, rtol=1e-11)
    summed, places = np.column_stack([curvature[:, None] * rows, score, score**2]), X.astype(float).T
    members = [
        np.arange(len(edges))[:, None] == np.searchsorted(edges[1:], places[column], "right")
        for column, edges in design.bins.items()
    ]
    alone = design.sums(batch, coefficients[0], kernel(loss), 2, with_gramian=False)
    for bins in sums.bins, alone.bins:
        assert_close(bins[0], np.vstack([np.empty((0, n)), *members]) @ summed, 1e-11)
    check_clusters(
        rng, design, batch, coefficients, kernel(loss), rows, score[:, None], curvature[:, None, None]
    )


def check_clusters(rng, design, batch, coefficients, loss, rows, score, curvature):
    """The first of the coefficients are the fit's, and the others are directions."""
    groups, count = rng.integers(-1, 8, size=len(rows), dtype=np.int32), len(coefficients) - 1
    sums = np.zeros((7, coefficients.shape[1] + 1)), np.zeros((7, -(-count // 8) * 8))
    scores, curvatures, _ = design.evaluate(batch, coefficients[0], loss, 2)
    directions = np.pad(coefficients[1:], [(0, -count % 8), (0, 0)]).T.copy()
    design.add_by_code(batch, groups, scores, scores[:1], sums[0], 2, (curvatures, directions, sums[1]))
    members, products = np.eye(9)[groups].T[:7], coefficients[1:].reshape(count, -1, design.size) @ rows.T
    assert_close(
        sums[0], np.hstack([*(members * own @ rows for own in score.T), members @ score[:, :1]]), 1e-11
    )
    assert_close(
        sums[1][:, :count], members @ np.einsum("kan,nab,kbn->nk", products, curvature, products), 1e-11
    )


@pytest.mark.sanitize
@pytest.mark.parametrize("n_classes", [3, 6])
def test_every_mix_of_splines_with_several_predictors(isa, rng, n_classes):
    (design, X), m = problem(rng, 401, offset=False), n_classes - 1
    design = Design(design.structure, design.layout, design.shift, {1: np.array([-9.0, 0])})
    rows, codes = design_rows(X, design.structure, design.layout, design.shift), rng.permutation(n_classes)
    y, w = rng.integers(n_classes, size=401), rng.exponential(size=401) * (np.arange(401) % 5 > 0)
    batch, loss = Batch(X, codes[y], w, 0, design.structure.columns), Loss("multinomial", tuple(codes[1:]))
    coefficients = rng.normal(size=(4, m * design.size))
    score, curvature, deviance = multinomial_terms(rows @ coefficients[0].reshape(m, -1).T, y, w)
    for squared, weights in (False, curvature), (True, score[:, :, None] * score[:, None]):
        sums = design.sums(batch, coefficients[0], loss, 2, squared_scores=squared)
        assert_close(sums.gramian, np.block([[rows.T * c @ rows for c in own] for own in weights.T]))
        assert_close(sums.score, (score.T @ rows).ravel(), 1e-11)
        assert_close(sums.totals[0], deviance)
    for a, bins in enumerate(sums.bins):
        summed = np.hstack([*(c[:, None] * rows for c in curvature[:, a].T), score[:, [a]] ** [1, 2]])
        assert_close(bins, np.array([X[:, 1] < 0, X[:, 1] >= 0]) @ summed, 1e-11)
    check_clusters(rng, design, batch, coefficients, loss, rows, score, curvature)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("weighted", [False, True])
def test_every_loss_in_every_layout(isa, rng, loss, weighted):
    for dtype, order in LAYOUTS:
        design, X = problem(rng, 401)
        check(rng, design, X.astype(dtype, order=order), loss, weighted)


@pytest.mark.sanitize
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


@pytest.mark.sanitize
@pytest.mark.parametrize(
    "terms",
    [
        {"n_linear": 0, "kernels": (), "splines": (), "factors": (), "offset": False},
        {"kernels": (), "splines": ()},
        {"products": True, "factors": (3, 2), "splines": (4, 6)},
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
        actual = kernel(loss).evaluate(eta, Batch(None, y, None, 0, Columns(1)))
        for value, expected in zip(actual, loss_terms(loss, eta, y, np.ones(1)), strict=True):
            np.testing.assert_allclose(value.ravel(), expected, rtol=1e-13)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_no_term_swallows_a_value_that_is_not_finite(isa, rng, value):
    design, clean = problem(rng, 200, products=True)
    for column in design.structure.used:
        X = clean.copy()
        X[195, column] = value
        for loss in LOSSES[:-1]:
            batch = Batch(X, np.ones(200), None, 0, design.structure.columns)
            assert not design.sums(batch, np.full(design.size, 0.1), kernel(loss), 1).is_finite() or (
                column == design.structure.offset and loss in ("logistic", "exponential") and value > 0
            )
        with pytest.raises(ValueError, match=f"row 195, column {column}"):
            design.multiply(batch, np.zeros((1, design.size)), 1)


def test_any_thread_count_gives_the_same_bits(isa, rng):
    design, X = problem(rng, 70_001)
    batch = Batch(X, response(rng, "logistic", len(X)), rng.random(len(X)), 0, design.structure.columns)
    beta = rng.normal(size=(2, design.size))

    def results(n_threads):
        loss, clusters = kernel("logistic"), np.zeros((3000, design.size + 1))
        score, curvature, _ = design.evaluate(batch, beta[0], loss, n_threads)
        design.add_by_code(
            batch, np.arange(70_001, dtype=np.int32) % 3000, score, curvature, clusters, n_threads
        )
        return [
            *design.sums(batch, beta[0], loss, n_threads),
            design.multiply(batch, beta, n_threads),
            clusters,
        ]

    expected = results(1)
    for n_threads in (2, 3, 8):
        for actual, value in zip(results(n_threads), expected, strict=True):
            np.testing.assert_array_equal(actual, value)


@pytest.mark.sanitize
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
