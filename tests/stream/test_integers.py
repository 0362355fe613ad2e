"""Arrays of integers, which the kernels convert while they pack."""

import numpy as np
import pytest

from instfast import ICA
from instfast._data import RowSource
from instfast.lasso import Lasso
from instfast.stream import Cumulants, Gramian, contract
from tests.support import assert_close

DTYPES = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "bool"]
LAYOUTS = {
    "C": lambda X: X,
    "F": np.asfortranarray,
    "some columns": lambda X: np.hstack([X, X])[:, : X.shape[1]],
    "strided": lambda X: X.repeat(2, axis=1)[::-1, ::2],
}


def whole_range(rng, dtype, shape):
    if dtype == "bool":
        return rng.random(shape) < 0.3
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


@pytest.mark.sanitize(dtype=["int16", "uint16", "uint64"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_type_and_width_gives_the_gramian_of_its_floats(isa, rng, dtype, layout):
    for n, d in (1, 1), (601, 1), (700, 2), (403, 3), (250, 9), (129, 64), (37, 129), (21, 259):
        X = LAYOUTS[layout](whole_range(rng, dtype, (n, d)))
        assert_close(Gramian().update(X).matrix, X.T.astype(float) @ X.astype(float) / n, 1e-13)


@pytest.mark.parametrize("dtype", ["int16", "int32", "uint8"])
def test_long_recordings_give_the_results_of_their_floats_on_any_threads(rng, dtype):
    """They are long enough for float32 products, which 32-bit integers must not be taken for."""
    X = np.clip(128 + 6 * rng.laplace(size=(70_000, 12)) @ rng.uniform(-1, 1, (12, 12)), 0, 255).astype(dtype)
    y, weight, directions = X[:, 0] + rng.normal(size=len(X)), rng.random(len(X)), rng.normal(size=(2, 12))
    calls = [
        lambda X, t: Gramian(n_threads=t).update(X, y, weight).solve(),
        lambda X, t: Gramian(precise=True, n_threads=t).update(X).matrix,
        lambda X, t: Cumulants(n_threads=t).update(X).tensor(),
        lambda X, t: Cumulants(directions, n_threads=t).update(X).contract(),
        lambda X, t: contract(X, directions, n_threads=t),
        lambda X, t: Lasso(0.1, n_threads=t).fit(X, y).predict(X),
        lambda X, t: ICA(n_threads=t).fit_transform(X),
    ]
    for call in calls:
        found = call(X, 1)
        assert found.dtype == np.float64
        assert_close(found, call(X.astype(float), 1), 1e-9)
        np.testing.assert_array_equal(found, call(X, 5))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_byte_but_zero_is_true(isa, rng, layout):
    """Pillow's one-bit images hold 255."""
    X = LAYOUTS[layout](rng.choice(np.array([0, 0, 1, 2, 255], np.uint8), (500, 9))).view(bool)
    floats = X.astype(float)
    assert_close(Gramian().update(X).matrix, floats.T @ floats / len(X), 1e-13)
    assert_close(Cumulants().update(X).tensor(), Cumulants().update(floats).tensor(), 1e-12)
    ica = ICA().fit(rng.laplace(size=(5000, 9)))
    assert_close(ica.transform(X), ica.transform(floats), 1e-12)


def test_a_converted_response_does_not_cut_the_rows_into_short_batches():
    X, y = np.zeros((300_000, 32), np.int16), np.zeros(300_000, np.int8)
    (batch,) = RowSource(X, y, roles=["y"], integers=True)
    assert np.shares_memory(batch.X, X)
    assert batch.y.dtype == np.float64
