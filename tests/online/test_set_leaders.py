"""FTL's lane kernel for each set."""

import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from instfast._core import use_isa
from instfast.online import FTL, Box, Polytope
from tests.reference import online as reference
from tests.reference import sets
from tests.support import assert_close

pytestmark = pytest.mark.usefixtures("isa")
ON_EACH_KIND = pytest.mark.parametrize("kind", sets.KINDS)
PATHS = ("weights", "regret_path")


def tally(learner):
    return learner._state[1].tally


def assert_follows_the_leader(W, F):
    expected = reference.follow_the_leader(F, lambda theta: sets.argmax(W, theta), W.diameter, W.curvature)
    learner = FTL(W)
    result = learner.run(F, record=PATHS)
    assert_close(result.weights, expected["weights"], 1e-9)
    size = np.abs(expected["weights"]).max() * np.abs(F).sum()
    assert np.abs(result.regret_path - expected["regret_path"]).max() <= 1e-12 * size
    assert tally(learner)["switches"] == (expected["switches"] if W._has_vertices else 0)
    assert FTL(W).run(F).regret == result.regret


@pytest.mark.sanitize
@ON_EACH_KIND
@pytest.mark.parametrize("d", [1, 2, 3, 4, 7, 13, 40])
def test_against_the_reference(rng, kind, d):
    assert_follows_the_leader(sets.random_set(kind, d, rng), rng.normal(size=(5001 if d < 9 else 701, d)))


@ON_EACH_KIND
@pytest.mark.parametrize("d", [3, 4])
@pytest.mark.parametrize("scale", [2.0**-900, 2.0**-301, 1, 2.0**299, 2.0**900])
def test_ties_and_returns_to_the_centre_at_any_scale(rng, kind, d, scale):
    sums = rng.integers(-1, 2, size=(2700, d))
    assert_follows_the_leader(sets.random_set(kind, d, rng), scale * np.diff(sums, axis=0, prepend=0))


@ON_EACH_KIND
@pytest.mark.parametrize("F", [[[1e80, 2e80], [1e290, -3e290]], [[1e-310, 2e-310], [1, -3]]])
def test_a_loss_that_dwarfs_the_sum(rng, kind, F):
    assert_follows_the_leader(sets.random_set(kind, 2, rng), np.array(F))


@ON_EACH_KIND
@pytest.mark.parametrize("d", [3, 4])
def test_the_same_bits_however_the_rounds_are_split(rng, kind, d):
    W, F = sets.random_set(kind, d, rng), rng.normal(size=(50_000, d))
    F[1], F[2] = -F[0], 0
    whole, threaded, pieces = FTL(W, n_threads=1), FTL(W, n_threads=3), FTL(W)
    expected = whole.run(F, record=PATHS)
    assert_array_equal(threaded.run(F, record=PATHS).weights, expected.weights)
    for f, w in zip(F[:40], expected.weights, strict=False):
        assert_array_equal(pieces.predict(), w)
        pieces.update(f)
    for start, stop in itertools.pairwise([40, 41, 511, 1030, 9000, len(F)]):
        pieces = pickle.loads(pickle.dumps(pieces))
        result = pieces.run(F[start:stop], record=PATHS)
        assert_array_equal(result.weights, expected.weights[start:stop])
        assert_array_equal(result.regret_path, expected.regret_path[start:stop])
    assert tally(whole) == tally(threaded) == tally(pieces)
    with use_isa("generic"):
        assert_array_equal(FTL(W).run(F, record="weights").weights, expected.weights)


@pytest.mark.parametrize("d", [3, 4])
def test_a_polytope_pays_for_the_vertex_that_it_plays_in_near_ties(rng, d):
    """Permutations tie along the diagonal but for rounding, which a fused multiply would change."""
    W = Polytope(list(itertools.permutations(rng.random(d))))
    sums = rng.integers(1, 1000, size=(3000, 1)) * np.ones(d)
    sums[::2] = rng.integers(-9, 9, size=(1500, d))
    F, learner = np.diff(sums, axis=0, prepend=0), FTL(W)
    played = np.vstack([learner.run(F, record="weights").weights, learner.predict()])
    assert learner.loss == pytest.approx((played[:-1] * F).sum(), rel=1e-11)
    assert tally(learner)["switches"] == (played[1:] != played[:-1]).any(axis=1).sum()


@pytest.mark.parametrize("W", [Box([1, 2], [1, 2]), Polytope([[0.1, 2]] * 3)], ids=repr)
def test_a_single_point_never_switches(rng, W):
    learner = FTL(W)
    learner.run(rng.normal(size=(50, 2)))
    assert tally(learner)["switches"] == 0


@ON_EACH_KIND
@pytest.mark.parametrize(("bad", "message"), [(np.nan, "NaN"), (np.inf, "infinity"), (1e308, "overflow")])
def test_bad_losses_change_nothing(rng, kind, bad, message):
    learner, F = FTL(sets.random_set(kind, 4, rng)), rng.normal(size=(5000, 4))
    learner.run(F)
    before = pickle.dumps(learner)
    F[3000:3002, 2] = bad
    with pytest.raises(ValueError, match=message):
        learner.run(F, record=PATHS)
    assert pickle.dumps(learner) == before
