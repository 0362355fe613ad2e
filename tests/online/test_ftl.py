import dataclasses
import pickle
import signal
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import instfast
from instfast._core import isa_code, use_isa
from instfast._native.rounds import block_rounds
from instfast.online import FTL, Ball, Simplex
from tests.reference import online as reference
from tests.support import LAYOUTS, assert_close, run_python

PATHS = ("weights", "regret_path")
SETS = [partial(Ball, radius=1.5), Simplex]
ON_EACH_SET = pytest.mark.parametrize("make_set", SETS, ids=["ball", "simplex"])


def tally(learner):
    return learner._state[1].tally


def expected_run(W, F):
    ball = isinstance(W, Ball)
    argmax = partial(reference.ball_argmax, radius=W.radius) if ball else reference.simplex_argmax
    return reference.follow_the_leader(F, argmax, W.diameter, W.curvature)


def check_against_reference(W, F, expected=None):
    expected = expected or expected_run(W, F)
    learner = FTL(W)
    result = learner.run(F, record=PATHS)
    assert learner.n_rounds == len(F)
    assert_close(result.weights, expected["weights"], 1e-11)
    assert_close(learner.predict(), expected["next"], 1e-11)
    # A regret is a difference, so its error is relative to the totals, not to itself.
    scale = np.abs(expected["regret_path"]).max() + abs(expected["loss"]) + abs(expected["best_loss"])
    assert np.abs(result.regret_path - expected["regret_path"]).max() <= 1e-12 * scale
    assert abs(learner.loss - expected["loss"]) <= 1e-12 * scale
    assert abs(learner.best_loss - expected["best_loss"]) <= 1e-12 * scale
    assert result.regret == result.regret_path[-1] == learner.regret == learner.loss - learner.best_loss
    unrecorded = FTL(W)  # may take a path that stores no sums
    unrecorded.run(F)
    assert fingerprint(unrecorded) == fingerprint(learner)
    found = tally(learner)
    for name in ("max_norm", "min_mean", "bound"):
        assert_close(found[name], expected[name], 1e-10)
    if isinstance(W, Simplex):
        assert found["switches"] == expected["switches"]


def fingerprint(learner):
    return learner.n_rounds, learner.predict().tobytes(), learner.best_loss, tally(learner)


@pytest.mark.sanitize(d=[4, 5, 8, 33, 64])
@ON_EACH_SET
@pytest.mark.parametrize("d", [*range(1, 34), 64, 131])
def test_every_width_and_layout(isa, rng, make_set, d):
    F = rng.normal(0.1, size=(9 * block_rounds(d) + 37, d)).astype(np.float32)
    expected = expected_run(make_set(d), F)
    for dtype, order in LAYOUTS:
        check_against_reference(make_set(d), F.astype(dtype, order=order), expected)


@pytest.mark.sanitize
@ON_EACH_SET
@pytest.mark.parametrize("d", [3, 20])
def test_lengths_around_block_edges(isa, rng, make_set, d):
    edges = [2, 8, 32, *(block_rounds(d) * np.array([1, 2, 4, 8]))]
    for n in np.add.outer(edges, [-1, 0, 1]).flat:
        check_against_reference(make_set(d), rng.normal(size=(n, d)))


@pytest.mark.sanitize(make_set=SETS[:1])
@ON_EACH_SET
def test_many_waves(isa, rng, make_set):
    check_against_reference(make_set(8), rng.normal(0.01, size=(100_003, 8)))


@ON_EACH_SET
@pytest.mark.parametrize("d", [1, 2, 5])
def test_ties_and_sums_that_return_to_zero(isa, rng, make_set, d):
    sums = rng.integers(-1, 2, size=(3000, d)).astype(float)
    sums[::7] = sums[1::14] = 0
    check_against_reference(make_set(d), np.diff(sums, axis=0, prepend=0))


@ON_EACH_SET
def test_rare_rounds_without_loss(isa, rng, make_set):
    F = rng.normal(size=(10_000, 6))
    F[::777] = 0
    check_against_reference(make_set(6), F)


def test_centre_then_lowest_index():
    F = [[0, 0, 0], [2, 1, 1], [-2, -1, -1], [3, 3, 3], [0, 0, 0]]
    centre = [1 / 3] * 3
    weights = FTL(Simplex(3)).run(F, record="weights").weights
    assert_array_equal(weights, [centre, centre, [0, 1, 0], centre, [1, 0, 0]])
    assert_array_equal(FTL(Ball(3)).run(F, record="weights").weights[[0, 1, 3]], 0)


def test_a_new_learner():
    learner = FTL(Ball(2))
    assert (learner.n_rounds, learner.loss, learner.best_loss, learner.regret) == (0, 0, 0, 0)
    result = learner.run(np.empty((0, 2)), record=PATHS)
    assert (result.regret, result.weights.shape, result.regret_path.shape) == (0, (0, 2), (0,))
    assert learner.run([[1, 2]]).weights is None


def test_the_worst_case_of_the_thesis():
    F = np.zeros((2500, 4))
    F[:, 0] = 2 * (np.arange(1, 2501) % 2) - 1
    F[0, 0] = 0.9
    assert FTL(Ball(4)).run(F).regret == pytest.approx(2499.1, abs=1e-9)


@ON_EACH_SET
@pytest.mark.parametrize("scale", [1e-300, 1e-200, 1e-160, 2.0**-302, 2.0**298, 1e160, 1e300])
def test_tiny_and_huge_losses(isa, rng, make_set, scale):
    check_against_reference(make_set(5), scale * rng.normal(size=(2200, 5)))


@ON_EACH_SET
def test_losses_that_grow_through_every_scale(isa, rng, make_set):
    F = rng.normal(size=(2500, 3)) * np.logspace(-300, 300, 2500)[:, None]
    check_against_reference(make_set(3), F)
    expected = expected_run(make_set(3), F)["regret_path"]
    assert np.abs(FTL(make_set(3)).run(F, record=PATHS).regret_path / expected - 1).max() < 1e-9


@pytest.mark.parametrize(
    ("W", "F"),
    [
        (Ball(2), [[1.5e308, 1.5e308], [-1.5e308, -1.5e308]]),
        (Ball(1, radius=1e300), [[1e10]]),
        (Simplex(2), [[0, 1e308]] + [[0, 0]] * 600 + [[0, 1e308], [0, -1e308]]),
    ],
)
def test_overflow_on_the_way_is_refused(isa, W, F):
    with pytest.raises(ValueError, match="overflow"):
        FTL(W).run(F)


@given(seed=st.integers(0, 2**16), d=st.integers(1, 8), drift=st.sampled_from([0, 0.1, 3]))
def test_regret_is_within_the_bounds_that_the_statistics_give(seed, d, drift):
    F = np.random.default_rng(seed).normal(drift, size=(700, d))
    ball, simplex = FTL(Ball(d, radius=3)), FTL(Simplex(d))
    assert ball.run(F).regret <= tally(ball)["bound"]
    regret, found = simplex.run(F).regret, tally(simplex)
    assert regret <= 2 * found["max_norm"] * Simplex(d).diameter * found["switches"] + 1e-10


@pytest.mark.usefixtures("isa")
class TestSameBits:
    @ON_EACH_SET
    @pytest.mark.parametrize("d", [1, 4, 7, 33, 130])
    @pytest.mark.parametrize("scale", [1, 2.0**-302])
    def test_round_by_round(self, rng, make_set, d, scale):
        F = scale * rng.integers(-2, 3, size=(2 * block_rounds(d) + 50, d)) / 10  # ties, up to rounding
        whole, stepped = FTL(make_set(d)), FTL(make_set(d))
        result = whole.run(F, record=PATHS)
        weights, regrets = zip(*((stepped.predict(), stepped.update(f).regret) for f in F), strict=True)
        assert_array_equal(weights, result.weights)
        assert_array_equal(regrets, result.regret_path)
        assert fingerprint(stepped) == fingerprint(whole)


@given(
    seed=st.integers(0, 2**16),
    make_set=st.sampled_from(SETS),
    d=st.sampled_from([2, 4, 9, 17, 40]),
    cuts=st.lists(st.floats(0, 1), max_size=5),
    n_threads=st.integers(1, 7),
    order=st.sampled_from("CF"),
    isa_name=st.sampled_from(instfast.build_info()["available_isas"]),
)
def test_any_chunks_threads_and_pickles_give_the_same_bits(
    seed, make_set, d, cuts, n_threads, order, isa_name
):
    F = np.random.default_rng(seed).integers(-2, 3, size=(700_000 // d, d)) / 10
    chunks = np.split(np.asarray(F, order=order), sorted(int(cut * len(F)) for cut in cuts))
    with use_isa(isa_name):
        whole, resumed, streamed = (FTL(make_set(d), n_threads=n) for n in (1, n_threads, n_threads))
        expected, parts = whole.run(F, record=PATHS), []
        for chunk in chunks:
            parts.append(resumed.run(chunk, record=PATHS))
            resumed = pickle.loads(pickle.dumps(resumed))
        unrecorded = FTL(make_set(d), n_threads=n_threads)
        unrecorded.run(chunks)
        regrets = streamed.run(iter(chunks), record="regret_path").regret_path
    assert_array_equal(np.concatenate([part.weights for part in parts]), expected.weights)
    assert_array_equal(np.concatenate([part.regret_path for part in parts]), expected.regret_path)
    assert_array_equal(regrets, expected.regret_path)
    assert fingerprint(resumed) == fingerprint(streamed) == fingerprint(unrecorded) == fingerprint(whole)


@ON_EACH_SET
def test_decisions_ignore_the_instruction_set(vector_isa, rng, make_set):
    F = rng.integers(-2, 3, size=(9000, 6)) / 10
    with use_isa("generic"):
        expected = FTL(make_set(6)).run(F, record="weights").weights
        learner = FTL(make_set(6))
        learner.run(F[:777])
    resumed = pickle.loads(pickle.dumps(learner))
    assert_array_equal(resumed.run(F[777:], record="weights").weights, expected[777:])


@pytest.mark.parametrize(
    "f",
    [
        [3, 1, 2],
        np.array([3, 1, 2]),
        np.array([3, 1, 2], dtype=np.float32),
        np.array([3, 1, 2], dtype=">f8"),
        np.array([2.0, 0, 1, 0, 3])[::-2],
        pd.Series([3.0, 1, 2]),
    ],
)
def test_update_takes_any_vector(f):
    assert fingerprint(FTL(Ball(3)).update(f)) == fingerprint(FTL(Ball(3)).update(np.array([3.0, 1, 2])))


def test_update_matches_a_series_by_name():
    learner = FTL(Simplex(3))
    learner.run(pd.DataFrame([[0.0, 1, 1]], columns=list("abc")))
    assert_array_equal(learner.update(pd.Series({"c": -5, "a": 0, "b": 0})).predict(), [0, 0, 1])


@pytest.mark.parametrize(
    ("f", "match"),
    [
        (np.array([0, np.nan, 0]), r"f has NaN at index \[1\]"),
        (np.array([0, 0, -np.inf]), "f has infinity"),
        (np.ma.masked_array([1.0, 2, 3], mask=[0, 1, 0]), "masked"),
        (np.zeros(2), r"shape \(3,\)"),
        (np.array(1.0), r"shape \(3,\)"),
        (np.zeros((3, 1)), "run plays many rounds"),
        (np.zeros(3, dtype=complex), "Complex"),
        (np.full(3, 1.7e308), "overflow"),
    ],
)
def test_a_bad_round_is_refused_and_changes_nothing(f, match):
    learner = FTL(Ball(3)).update([1, 2, 3])
    before = fingerprint(learner)
    with pytest.raises(ValueError, match=match):
        learner.update(f)
    assert fingerprint(learner) == before


def test_bad_options_are_refused():
    with pytest.raises(TypeError, match="decision set"):
        FTL(4)
    with pytest.raises(ValueError, match="n_threads"):
        FTL(Ball(2), n_threads=0)
    with pytest.raises(ValueError, match="cannot record 'weight'"):
        FTL(Ball(2)).run([[1, 2]], record=["weight"])
    with pytest.raises(TypeError, match="record must be"):
        FTL(Ball(2)).run([[1, 2]], record=True)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
def test_a_signal_stops_a_long_run_and_changes_nothing():
    endless = np.broadcast_to(np.ones(4), (10**13, 4))
    learner = FTL(Ball(4)).update([1, 2, 3, 4])
    before = fingerprint(learner)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        with pytest.raises(KeyboardInterrupt):
            learner.run(endless)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert fingerprint(learner) == before


def test_scikit_learn_is_not_imported():
    done = run_python("import sys, instfast.online; assert 'sklearn' not in sys.modules")
    assert done.returncode == 0, done.stderr


def test_rounding_does_not_grow_with_the_rounds():
    """The first round costs nothing and every other is the best there is, so the regret is ‖f‖ for ever."""
    losses = np.broadcast_to([0.3, 0.4], (2 * 10**7, 2))
    assert FTL(Ball(2)).run(losses).regret == pytest.approx(0.5, abs=2e-14 * len(losses))


@pytest.mark.parametrize("d", [2, 4, 5, 8, 19, 32, 35, 64, 131])
@pytest.mark.parametrize("pause", [False, True])
def test_layouts_give_the_same_bits_over_several_waves(isa, rng, d, pause):
    F = rng.normal(0.1, size=(700_001 // d, d)).astype(np.float32)
    if pause:  # a round without loss leaves the unpacked path in mid-block
        F[301::7001] = 0
    start = FTL(Ball(d, radius=1.7))._state[1]
    expected = start.played(np.repeat(F, 2, axis=1)[:, ::2], isa_code(), 1)
    for (dtype, order), n_threads in zip(LAYOUTS, [1, 2, 3, 2], strict=True):
        found = start.played(F.astype(dtype, order=order), isa_code(), n_threads)
        np.testing.assert_equal(found.saved(), expected.saved())


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("rate", [0, 2.0**-310, 2.0**285, 2.0**297, 2.0**510])
def test_four_columns_leave_the_safe_range_in_mid_block(isa, rng, order, rate):
    """At the larger rates each loss has a safe square, or a finite one, and their sum soon has not."""
    F = rng.normal(size=(9 * block_rounds(4), 4))
    F[3000:] = rate * rng.uniform(0.9, 1, size=F[3000:].shape)
    check_against_reference(Ball(4), np.asarray(F, order=order))


@pytest.mark.parametrize(("d", "order"), [(4, "C"), (40, "C"), (40, "F")])
def test_threads_that_fall_behind_change_no_bit(rng, d, order):
    """With more threads than cores, spans are totalled out of order and some are left to the wave's end."""
    F = np.asarray(np.tile(rng.normal(0.1, size=(1009, d)), (6000 // d, 1)), order=order)
    start = FTL(Ball(d))._state[1]
    expected = start.played(F, isa_code(), 1).saved()
    for n_threads in (2, 5, 13):
        np.testing.assert_equal(start.played(F, isa_code(), n_threads).saved(), expected)


def test_a_plain_array_gives_the_result_that_chunks_give(rng):
    F = rng.normal(size=(100, 3))
    plain, chunked = FTL(Ball(3)).run(F), FTL(Ball(3)).run([F])
    assert vars(plain) == vars(chunked) == vars(dataclasses.replace(plain))
    assert vars(plain.certificate) == vars(dataclasses.replace(plain.certificate))
    F[70, 2] = np.nan
    with pytest.raises(ValueError, match=r"F has NaN .* at row 70, column 2"):
        FTL(Ball(3)).run(F)
    with pytest.raises(ValueError, match="F has 3 columns, but 4 were expected"):
        FTL(Ball(4)).run(F)
