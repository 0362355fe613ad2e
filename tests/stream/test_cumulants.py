import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from instfast._data import RowSource
from instfast._moments._tensor import projected_tensor
from instfast.stream import Cumulants, contract
from tests.reference import cumulants as reference
from tests.support import EDGE_LENGTHS, LAYOUTS, assert_close, skewed_rows

ROUTES = {
    "two passes": contract,
    "directions": lambda X, directions: Cumulants(directions).update(X).contract(),
    "tensor": lambda X, directions: Cumulants().update(X).contract(directions),
    "chunks": lambda X, directions: contract(iter(np.array_split(X, 3)), directions),
}
EVERY_ROUTE = pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)


@pytest.mark.parametrize(("dtype", "order"), LAYOUTS)
def test_the_tensor_matches_numpy_at_every_width(isa, rng, dtype, order):
    for d in range(1, 34):
        X = skewed_rows(rng, 203, d).astype(dtype, order=order)
        state = Cumulants().update(X)
        assert_close(state.tensor(), reference.tensor(X))
        assert_close(state.mean, X.mean(axis=0, dtype=np.float64))
        assert_close(state.covariance, np.atleast_2d(np.cov(X.T, bias=True, dtype=np.float64)))


@pytest.mark.parametrize(("dtype", "order"), LAYOUTS)
def test_contractions_match_numpy_at_every_width(isa, rng, dtype, order):
    for d in [*range(1, 34), 140]:
        X = skewed_rows(rng, 413, d).astype(dtype, order=order)
        directions = rng.normal(size=(1 + d % 7, d))
        for route in ("two passes", "directions"):
            assert_close(ROUTES[route](X, directions), reference.contract(X, directions))


@pytest.mark.parametrize(("dtype", "order"), LAYOUTS)
@pytest.mark.parametrize("d", [3, 14])
def test_lengths_around_block_edges_match_numpy(isa, rng, dtype, order, d):
    for n in EDGE_LENGTHS:
        X, directions = skewed_rows(rng, n, d).astype(dtype, order=order), rng.normal(size=(2, d))
        expected = reference.contract(X, directions)
        for route in ROUTES.values():
            assert_close(route(X, directions), expected)


@EVERY_ROUTE
def test_independent_sources_give_the_closed_form(route, rng):
    # Every combination of the values appears once, so the sample is exactly independent.
    values = [np.array([-1.0, 1.0]), np.array([-3.0, 0, 0, 0, 0, 0, 0, 3.0]), np.array([-1.0, -1.0, 2.0])]
    sources = np.stack(np.meshgrid(*values), axis=-1).reshape(-1, 3)
    kappa = np.array([np.mean(v**4) - 3 * np.mean(v**2) ** 2 for v in values])
    mixing, eta = rng.normal(size=(3, 3)), rng.normal(size=3)
    assert_close(route(sources @ mixing.T + 5, eta), mixing * kappa * (eta @ mixing) ** 2 @ mixing.T)


@EVERY_ROUTE
def test_shifts_and_units_change_nothing(route, rng):
    X, directions = np.round(16 * skewed_rows(rng, 3000, 3)), rng.normal(size=(2, 3))
    expected, units = reference.contract(X, directions), np.array([1e-6, 1, 1e6])
    assert_close(route(X + np.array([1e9, -1e9, 0]), directions), expected)
    assert_close(route(X * units, directions / units) / units / units[:, None], expected)


@EVERY_ROUTE
def test_a_poor_first_guess_of_the_mean_is_repaired(route, rng, monkeypatch):
    monkeypatch.setattr("instfast._native.products.guess_mean", lambda X: np.full(X.shape[1], 1e5))
    X, directions = skewed_rows(rng, 1000, 3), rng.normal(size=(2, 3))
    assert_close(route(X, directions), reference.contract(X, directions))


@EVERY_ROUTE
def test_overflow_and_nan_are_named(route, rng):
    X = skewed_rows(rng, 100, 2)
    with pytest.raises(ValueError, match="fourth powers overflow"):
        route(1e80 * X, [1, 1])
    X[71, 1] = np.nan
    with pytest.raises(ValueError, match=r"NaN.* row 71, column 1"):
        route(X, [1, 0])


@given(n=st.integers(1, 100_000), d=st.integers(1, 9), n_threads=st.integers(2, 9))
def test_contract_gives_the_same_bits_on_any_number_of_threads(n, d, n_threads):
    rng = np.random.default_rng(n)
    X, directions = skewed_rows(rng, n, d), rng.normal(size=(2, d))
    np.testing.assert_array_equal(
        contract(X, directions, n_threads=n_threads), contract(X, directions, n_threads=1)
    )


def test_contract_reads_converted_input_in_several_blocks(rng):
    X = (100 * skewed_rows(rng, 400_000, 3) + np.linspace(0, 1e4, 400_000)[:, None]).astype(np.int16)
    directions = rng.normal(size=(2, 3))
    assert_close(contract(pd.DataFrame(X), directions), reference.contract(X, directions))


def test_projected_rows_give_the_tensor_of_the_projection(isa, rng):
    for d, k in [(1, 1), (5, 2), (9, 9), (40, 6)]:
        X, basis = skewed_rows(rng, 500, d), rng.normal(size=(k, d))
        moments = projected_tensor(next(iter(RowSource(X))), X[:50].mean(axis=0), basis, 2)
        assert_close(moments.cumulants().dense(2), reference.tensor(X @ basis.T))


def test_kept_directions_answer_for_any_of_themselves(rng):
    X, directions = skewed_rows(rng, 200, 3), rng.normal(size=(3, 3))
    state, expected = Cumulants(directions).update(X), reference.contract(X, directions)
    assert_close(state.contract(directions[[2, 0]]), expected[[2, 0]])
    assert_close(state.contract(directions[1]), expected[1])
    with pytest.raises(ValueError, match="direction 1 is not among"):
        state.contract([directions[0], [1, 2, 3]])
    with pytest.raises(ValueError, match="only some directions"):
        state.tensor()
    for other in (Cumulants(), Cumulants(2 * directions)):
        with pytest.raises(ValueError, match="different directions"):
            state.merge(other)


@pytest.mark.parametrize(
    ("directions", "message"),
    [
        ([1, 2], "3 columns, but the directions have 2"),
        ([[1, np.nan, 0]], r"NaN at index \[0, 1\]"),
        (np.ones((1, 1, 3)), "shape"),
        (np.ones((0, 3)), "shape"),
        ([1j, 0, 0], "Complex"),
    ],
)
@EVERY_ROUTE
def test_bad_directions_are_named(route, directions, message):
    with pytest.raises(ValueError, match=message):
        route(np.eye(3), directions)


@pytest.mark.parametrize("X", [np.empty((0, 2)), iter([])])
def test_contract_needs_rows(X):
    with pytest.raises(ValueError, match="no rows"):
        contract(X, [1, 0])


def test_work_that_cannot_fit_is_refused_with_its_size_and_the_alternative():
    with pytest.raises(ValueError, match=r"21\.25 GB.*Cumulants\(directions\).*transposed"):
        Cumulants().update(np.zeros((10, 500)))
    with pytest.raises(ValueError, match="fewer directions"):
        Cumulants(np.ones((1000, 1000)))
