"""Near the ends of float64, a result is right or the error names the cause."""

import numpy as np
import pytest

from instfast.stream import Cumulants, Gramian, contract, monitor
from tests.support import assert_close, skewed_rows


@pytest.fixture
def X(rng):
    return skewed_rows(rng, 500, 3)


@pytest.mark.parametrize(("weight", "unit"), [(1e-250, 1e-12), (1e250, 1e12), (1e-290, 1), (1, 1e-140)])
def test_the_scale_of_weights_does_not_matter_within_range(X, rng, weight, unit):
    state = Gramian().update(X * unit, X @ [1, 2, 3] * unit, weight * rng.uniform(size=500))
    assert_close(state.solve(), [1, 2, 3])


@pytest.mark.parametrize("unit", [1e-12, 1e-40])
def test_tiny_weights_are_blamed_until_larger_ones_join_them(X, unit):
    X = X * unit
    state = Gramian().update(X, X[:, 0], np.full(500, np.exp(-700)))
    for read in (state.solve, lambda: state.rank, lambda: state.mean, lambda: state.covariance):
        with pytest.raises(ValueError, match="sample_weight is too small"):
            read()
    assert_close(state.update(X, X @ [1, 2, 3]).solve(), [1, 2, 3])


@pytest.mark.parametrize("n_chunks", [1, 500])
def test_huge_weights_are_blamed(X, n_chunks):
    chunks = [{"X": part, "sample_weight": np.full(len(part), 1e306)} for part in np.split(X, n_chunks)]
    with pytest.raises(ValueError, match="sample_weight is too large"):
        Gramian().update(chunks)


@pytest.mark.parametrize("unit", [1e-155, 1e-170, 1e-250])
def test_a_tiny_column_is_named(X, unit):
    X[:, 1] *= unit
    for read in (lambda: Gramian().update(X).rank, lambda: monitor(X)):
        with pytest.raises(ValueError, match=r"column 1 .* underflow"):
            read()
    assert_close(Gramian().update(X).mean[1], X[:, 1].mean())


@pytest.mark.parametrize(
    "call",
    [
        contract,
        lambda X, direction: contract([X], direction),
        lambda X, direction: Cumulants().update(X).contract(direction),
    ],
)
def test_fourth_powers_are_right_or_refused(X, call):
    X, direction = np.column_stack([X, np.zeros(500), np.ones(500)]), np.ones(5)
    assert_close(call(X * 1e-70, direction) * 1e280, call(X, direction))
    assert not call(X, np.eye(5)[4]).any()
    for unit, length in [(1e-82, 1), (1e-200, 1), (1, 1e-170), ([1, 1e-170, 1, 1, 1], 1)]:
        with pytest.raises(ValueError, match="underflow"):
            call(X * unit, direction * length)


def test_a_tiny_tensor_is_refused(X):
    with pytest.raises(ValueError, match="underflow"):
        Cumulants().update(X * 1e-82).tensor()
