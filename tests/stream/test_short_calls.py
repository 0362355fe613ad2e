"""A plain array skips most of the work of opening a source, and must not differ from other input."""

import gc
import pickle

import numpy as np
import pytest

from instfast._core import _state
from instfast.online import FTL, Ball
from instfast.stream import Cumulants, Gramian, contract, monitor
from tests.support import LAYOUTS, assert_close, skewed_rows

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


def outcome(state, X, y, **options):
    """What the state holds after an update, and the error if there was one."""
    error = None
    try:
        state.update(X, y, **options)
    except ValueError as refusal:
        error = str(refusal)
    return error, state.__getstate__()


@pytest.mark.parametrize(("dtype", "order"), LAYOUTS)
@pytest.mark.parametrize("with_y", [False, True])
def test_short_updates_of_a_gramian_equal_those_by_the_general_route(rng, dtype, order, with_y):
    short, general = Gramian(), Gramian()
    outlying = np.zeros((8000, 2))
    outlying[0] = 1e6  # spoils the guess of the mean
    chunks = [skewed_rows(rng, n, 2) + 1e3 for n in (5, 100, 1, 61, 400)]
    chunks += [outlying, np.full((3, 2), np.inf), np.ones((4, 3)), np.ones((0, 2)), np.ones(2)]
    for rows in [*chunks, *chunks]:
        X = np.asarray(rows, dtype, order)
        for y in (rng.normal(size=len(X)) if with_y else None, None if with_y else np.ones(len(X))):
            np.testing.assert_equal(outcome(short, X, y), outcome(general, X, y, n_threads=1))
    assert short.n_samples == 2 * 8567


def test_short_updates_that_overflow_only_together_are_refused():
    state = Gramian().update(np.full((1, 1), 1.2e154))
    with pytest.raises(ValueError, match="overflow"):
        state.update(np.full((1, 1), -1.2e154))
    assert state.n_samples == 1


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
