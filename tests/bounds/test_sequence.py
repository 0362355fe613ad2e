"""`confidence_sequence`: that it holds at every row, and goes on from its state."""

import itertools
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

from instfast._core import use_isa
from instfast.bounds import SequenceState, confidence_sequence
from instfast.stream import Chunks, DataWarning
from tests.bounds.test_betting import DRAWS, UNIT, ends, fields
from tests.reference import betting as reference
from tests.stateful.suite import SAVED, SavedSuite
from tests.support import assert_close

watch = partial(confidence_sequence, delta=0.05, bounds=UNIT)


def test_the_weights_sum_to_at_most_one():
    assert 0.9 < reference.PAIR_WEIGHTS.sum() < reference.WEIGHTS.sum() < 1


@pytest.mark.parametrize("kind", DRAWS)
def test_one_mean_is_just_outside_the_exact_mixture(rng, kind):
    x = DRAWS[kind](rng, 5000)
    found = ends(watch(x))
    for n in (1, 20, 151, 1000, 5000):
        lower, upper = reference.two_sided(reference.mixture_least, [x[:n]], 0.05)
        assert found[0, n - 1] <= lower + 1e-13 < upper - 1e-13 <= found[1, n - 1]
        assert_close(found[:, n - 1], reference.two_sided(reference.three_bets_least, [x[:n]], 0.05), 1e-9)


@pytest.mark.parametrize(
    ("first", "second", "sizes"),
    [
        ("coin", "coin", (500, 500)),
        ("coin", "uniform", (40, 3000)),
        ("rare", "zeros", (2000, 900)),
        ("skewed", "skewed", (3000, 2000)),
        ("narrow", "ones", (300, 300)),
    ],
)
def test_a_difference_is_just_outside_the_exact_mixture(rng, first, second, sizes):
    a, b = DRAWS[first](rng, sizes[0]), DRAWS[second](rng, sizes[1])
    lower, upper = reference.two_sided(reference.mixture_least, [a, b], 0.05)
    found = watch(a, minus=b).state.interval
    assert found.lower <= lower < upper <= found.upper
    assert_close(ends(found), reference.two_sided(reference.three_bets_least, [a, b], 0.05), 1e-8)


@pytest.mark.sanitize
@pytest.mark.parametrize("n", [1, 9, 127, 128, 129, 700])
def test_every_instruction_set_agrees_with_plain_c(vector_isa, rng, n):
    X = np.column_stack([draw(rng, n) for draw in DRAWS.values()])
    for options in ({}, {"arm": rng.random(n) < 0.3}, {"minus": X[::-3], "every": 2}):
        with use_isa("generic"):
            expected = ends(watch(X, **options))
        assert_close(ends(watch(X, **options)), expected, 1e-10)


@pytest.mark.filterwarnings("ignore::instfast.stream.DataWarning")
def test_the_exact_chance_that_coins_ever_leave_is_at_most_delta():
    """An interval depends on the count alone, so a column that starts with k ones gives all those of k."""
    n = 300
    found = watch(np.arange(n)[:, None] < np.arange(n + 1), delta=0.2)
    means = np.r_[0.002, 0.01, np.linspace(0.03, 0.97, 48)][:, None]
    inside = binom.pmf(np.arange(n + 1), 0, means)  # by mean and count
    for lower, upper in zip(found.lower, found.upper, strict=True):
        inside = (
            (inside * (1 - means) + np.roll(inside, 1, axis=1) * means) * (lower <= means) * (means <= upper)
        )
    assert 0.02 < np.max(1 - inside.sum(axis=1)) <= 0.2


@pytest.mark.parametrize("order", ["random", "one after the other"])
def test_a_watched_difference_holds(rng, order):
    arm = rng.random(1000) < 0.3
    arm = np.sort(arm) if order != "random" else arm
    found = watch(rng.random((1000, 300)) < np.where(arm, 0.3, 0.1)[:, None], delta=0.3, arm=arm)
    assert np.mean(((found.lower > 0.2) | (found.upper < 0.2)).any(axis=0)) <= 0.3
    assert np.mean(found.lower[-1] > 0) > 0.95


def test_the_estimate_follows_the_rows(rng):
    x, y = rng.random(700), rng.random(300)
    means = np.cumsum(x) / np.arange(1, 701)
    assert_close(watch(x).estimate, means)
    others = (np.cumsum(y) / np.arange(1, 301))[np.minimum(np.arange(700), 299)]
    assert_close(watch(x, minus=y).estimate, means - others)
    assert_close(watch(y, minus=x).estimate, others - means)


def test_until_both_arms_have_a_row_nothing_is_known():
    found = watch([3, 4, 5, 4], bounds=(2, 5), arm=[1, 1, 1, 0])
    np.testing.assert_equal(fields(found)[:, :3], [[np.nan] * 3, [-3] * 3, [3] * 3])
    assert found.estimate[3] == pytest.approx(0)


def test_rounding_does_not_grow_with_the_rows():
    found = watch(np.r_[0, np.full(2_000_000, 0.1)], every=10**6).state.interval
    assert found.estimate == pytest.approx(0.1 * 2_000_000 / 2_000_001, rel=1e-14, abs=0)
    assert found.lower < 0.1 < found.upper < 0.1 + 1e-5


def ab_table(n=600):
    steps = np.arange(n)
    version = np.where(steps * 0.7548776662 % 1 < 0.3, "new", "old")
    return pd.DataFrame({"spent": steps * 0.6180339887 % 1, "version": version, "kept": steps % 7 == 0})


watch_table = partial(watch, arm="version", baseline="old")


@pytest.mark.parametrize("every", [1, 7, 1000])
def test_calls_chunks_and_pickles_change_no_bit(every):
    table, cuts = ab_table(), [0, 0, 1, 2, 255, 257, 257, 600]
    whole, state, parts, rows = watch_table(table), None, [], []
    chunks = [table[first:stop] for first, stop in itertools.pairwise(cuts)]
    for first, chunk in zip(cuts, chunks, strict=False):
        part = watch_table(chunk.iloc[:, ::-1] if first else chunk, every=every, state=state)
        state = pickle.loads(pickle.dumps(part.state))
        parts.append(fields(part))
        rows += [first + row for row in part.rows]
    assert rows == list(range(every - 1, 600, every))
    np.testing.assert_array_equal(np.concatenate(parts, axis=1), fields(whole)[:, rows])
    np.testing.assert_array_equal(fields(watch_table(iter(chunks), every=every)), fields(whole)[:, rows])
    np.testing.assert_array_equal(fields(state.interval), fields(whole)[:, -1])
    assert state.n_samples == state.interval.n_samples == 600


def test_two_samples_go_on_with_any_numbers_of_new_rows(rng):
    x, y = rng.random((2, 300))
    state = watch(x[:0], minus=y[:40]).state
    state = watch(x[:200], minus=[], state=state).state
    state = watch([], minus=y[40:50], state=state).state
    state = watch(x[200:], minus=y[50:], state=state).state
    assert_close(fields(state.interval), fields(watch(x, minus=y).state.interval))


def test_no_rows_leave_the_state_as_it_was(rng):
    state = watch(rng.random((50, 2))).state
    for empty in (np.empty((0, 2)), Chunks(list)):
        found = watch(empty, state=state)
        assert found.lower.shape == (0, 2)
        np.testing.assert_array_equal(fields(found.state.interval), fields(state.interval))
    with pytest.raises(ValueError, match="no rows yet"):
        _ = watch([]).state.interval


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"delta": 0.1}, "delta must stay.*has 0.05, got 0.1"),
        ({"delta": [0.05] * 3}, "one for each of the 2 columns"),
        ({"bounds": (0, 2)}, "bounds must stay.*has 1.0, got 2.0"),
        ({"baseline": "new"}, "the state has the baseline 'old'"),
        ({"arm": None, "baseline": None}, "pass arm or minus again"),
        ({"X": [ab_table(), ab_table().assign(version="third")]}, "label 'third' at row 600"),
        ({"X": [ab_table(), ab_table().assign(spent=2)]}, "row 600, column 'spent', outside"),
        ({"X": ab_table().rename(columns={"kept": "left"})}, r"missing \['kept'\]"),
        ({"every": 0}, "every must be at least 1"),
    ],
)
def test_a_call_that_fails_says_why_and_loses_no_state(change, message):
    state = watch_table(ab_table()).state
    before = pickle.dumps(state)
    with pytest.raises(ValueError, match=message):
        watch_table(**{"X": ab_table(), "state": state} | change)
    watch_table(ab_table(), state=state)
    assert pickle.dumps(state) == before


def test_a_state_of_another_kind_is_refused():
    with pytest.raises(ValueError, match="that of one mean"):
        watch([0.5], minus=[0.5], state=watch([0.5]).state)
    with pytest.raises(TypeError, match="got ConfidenceSequence"):
        watch([0.5], state=watch([0.5]))


@pytest.mark.parametrize("keys", [["x"], ["arm", "x"], ["group"]])
@pytest.mark.parametrize("ascending", [True, False])
def test_a_sorted_table_draws_a_warning_and_ends_at_the_same_interval(rng, keys, ascending):
    group = rng.random(2000) < 0.5
    frame = pd.DataFrame({"x": rng.random(2000) < 0.1 + 0.4 * group, "arm": rng.random(2000) < 0.4})
    ordered = frame.assign(group=group).sort_values(keys, ascending=ascending)
    for split in (lambda table: {}, lambda table: {"arm": table.arm}):
        with pytest.warns(DataWarning, match="sorted or grouped"):
            found = watch(ordered.x, every=5000, **split(ordered))
        assert_close(fields(found.state.interval), fields(watch(frame.x, **split(frame)).state.interval))


def test_a_few_events_sorted_to_the_very_end_draw_the_warning():
    with pytest.warns(DataWarning, match="sorted or grouped"):
        watch(np.arange(100_000) >= 99_950, every=10**6)


class TestSaved(SavedSuite):
    name = "sequence"

    def make(self):
        return SequenceState()

    def state_to_save(self):
        return watch_table(ab_table()[:300]).state

    def test_a_saved_state_goes_on(self):
        saved = pickle.loads((SAVED / "sequence-1.pickle").read_bytes())
        found = watch(ab_table()[300:], arm="version", state=saved)
        assert_close(fields(found), fields(watch_table(ab_table()))[:, 300:], 1e-10)
