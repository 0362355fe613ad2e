"""A plain array skips most of the work of opening a source, and must not differ from other input."""

import gc
import pickle

import numpy as np
import pytest

from instfast._core import _state
from instfast.online import FTL, Ball
from instfast.stream import Cumulants, Gramian, contract, monitor
from tests.support import assert_close, skewed_rows

CALLS = {
    "matrix": lambda X: Gramian().update(X).update(X).matrix,
    "response": lambda X: Gramian().update(X, np.arange(len(X), dtype=float)).solve(),
    "tensor": lambda X: Cumulants().update(X).tensor(),
    "contract": lambda X: contract(X, np.eye(3)),
    "monitor": lambda X: monitor(X).min_eigenvalue,
    "leader": lambda X: FTL(Ball(3)).run(X, record="weights").weights,
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_plain_array_gives_the_bits_and_errors_of_a_list(call, rng):
    X = skewed_rows(rng, 100, 3)
    np.testing.assert_array_equal(call(X), call(X.tolist()))
    X[41, 2] = np.nan
    for rows in (X, X.tolist()):
        with pytest.raises(ValueError, match="row 41, column 2"):
            call(rows)


@pytest.mark.parametrize("d", [1, 16, 17])
def test_both_ways_to_spread_out_the_tensor_agree_with_contractions(d, rng):
    X, direction = skewed_rows(rng, 100, d), rng.normal(size=d)
    assert_close(Cumulants().update(X).tensor() @ direction @ direction, contract(X, direction))


def test_a_state_unpickled_over_unaligned_read_only_bytes_works(rng):
    X, buffers = skewed_rows(rng, 100, 3), []
    state = Gramian().update(X)
    saved = pickle.dumps(state, protocol=5, buffer_callback=buffers.append)
    loaded = pickle.loads(saved, buffers=[memoryview(b"." + bytes(part.raw()))[1:] for part in buffers])
    assert not loaded._state.sums.centred.flags.aligned
    np.testing.assert_array_equal(loaded.matrix, state.matrix)
    np.testing.assert_array_equal(loaded.update(X).matrix, state.update(X).matrix)


def test_short_lived_states_leave_nothing_behind():
    gc.collect()
    before = len(_state._instances)
    for _ in range(100):
        Gramian()
    assert len(_state._instances) <= before
