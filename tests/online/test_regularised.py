import pickle
import warnings
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import instfast
from instfast._core import isa_code, use_isa
from instfast._native.rounds import block_rounds
from instfast.online import FTL, FTRL, FTSL, AssumptionWarning, Ball, CustomSet, Ellipsoid, Polytope, Simplex
from tests.online.test_certificates import SETS
from tests.online.test_ftl import PATHS, fingerprint
from tests.reference import online as reference
from tests.support import LAYOUTS, assert_close

LEARNERS = {f"FTRL, {name}": (FTRL, make_set) for name, make_set in SETS.items()}
LEARNERS["FTSL"] = (FTSL, SETS["ball"])
FOR_EACH_LEARNER = pytest.mark.parametrize("name", LEARNERS)
TUNED = pytest.mark.parametrize("Learner", [FTRL, FTSL])


def make(name, d, **options):
    Learner, make_set = LEARNERS[name]
    return Learner(make_set(d), **options)


def unit_losses(rng, n, d, drift=0.0):
    return reference.ball_project(rng.normal(drift, size=(n, d)))


def check_against_reference(Learner, W, F, **options):
    if Learner is FTSL:
        expected = reference.shrunken_leaders(F, W.radius, **options)
    else:
        project = partial(reference.ball_project, radius=W.radius) if isinstance(W, Ball) else W.project
        expected = reference.regularised_leaders(F, project, **options)
    learner, unrecorded = Learner(W, **options), Learner(W, **options)
    result = learner.run(F, record=PATHS)
    assert_close(np.vstack([result.weights, learner.predict()]), expected, 1e-11)
    paid, best = (expected[:-1] * F).sum(axis=1), -W.support(-reference.earlier_sums(F)[1:])
    scale = np.abs(paid).sum() + np.abs(best).max()
    assert np.abs(result.regret_path - (paid.cumsum() - best)).max() <= 1e-12 * scale
    assert result.regret == result.regret_path[-1] == unrecorded.run(F).regret
    assert fingerprint(unrecorded) == fingerprint(learner)


@pytest.mark.sanitize(d=[4, 5], name=LEARNERS.keys() - {"FTRL, polytope"})
@pytest.mark.sanitize(d=[2], name=["FTRL, polytope"])
@FOR_EACH_LEARNER
@pytest.mark.parametrize("d", [1, 2, 4, 5, 13])
def test_every_width_and_layout(isa, rng, name, d):
    Learner, make_set = LEARNERS[name]
    for (dtype, order), drift in zip(LAYOUTS, [0, 0.02, 0.3, 0], strict=True):
        F = unit_losses(rng, 9 * block_rounds(d) + 37, d, drift).astype(dtype, order=order)
        check_against_reference(Learner, make_set(d), F, max_norm=1.25)


@pytest.mark.parametrize("horizon", [1, 2, 33, 512, 513, 4096])
def test_the_last_round_of_a_horizon(isa, rng, horizon):
    check_against_reference(FTSL, Ball(3), unit_losses(rng, horizon, 3), horizon=horizon)


@FOR_EACH_LEARNER
@pytest.mark.parametrize("scale", [1e-280, 1e-160, 1e160, 1e280])
def test_max_norm_sets_the_scale(isa, rng, name, scale):
    F = unit_losses(rng, 1100, 3)
    expected = make(name, 3).run(F, record="weights")
    scaled = make(name, 3, max_norm=scale).run(scale * F, record="weights")
    assert_close(scaled.weights, expected.weights, 1e-10)
    assert scaled.regret / scale == pytest.approx(expected.regret, rel=1e-9)
    assert scaled.certificate.bound / scale == pytest.approx(expected.certificate.bound, rel=1e-9)


@TUNED
def test_losses_far_beyond_the_scale_give_the_leader(isa, rng, Learner):
    F = 1e200 * rng.normal(size=(600, 3))
    with pytest.warns(AssumptionWarning):
        result = Learner(Ball(3), max_norm=1e-200).run(F, record="weights")
    expected = FTL(Ball(3)).run(F, record="weights")
    assert_array_equal(result.weights, expected.weights)
    assert result.regret == pytest.approx(expected.regret, rel=1e-12)


@pytest.mark.parametrize("name", [name for name in LEARNERS if LEARNERS[name][1] is not SETS["ball"]])
@pytest.mark.parametrize("F", [[[1e200, 0]], [[1e200, 0], [-1e200, 0]]])
def test_a_step_that_overflows_is_refused(isa, name, F):
    with pytest.raises(ValueError, match="overflow"):
        make(name, 2, max_norm=1e-200).run(F)


@FOR_EACH_LEARNER
@pytest.mark.parametrize("d", [1, 4, 9])
def test_round_by_round_gives_the_same_bits(isa, rng, name, d):
    F = rng.integers(-2, 3, size=(2 * block_rounds(d) + 50, d)) / 10
    whole, stepped = make(name, d), make(name, d)
    result = whole.run(F, record=PATHS)
    weights, regrets = zip(*((stepped.predict(), stepped.update(f).regret) for f in F), strict=True)
    assert_array_equal(weights, result.weights)
    assert_array_equal(regrets, result.regret_path)
    assert fingerprint(stepped) == fingerprint(whole)


@given(
    seed=st.integers(0, 2**16),
    name=st.sampled_from(list(LEARNERS)),
    cuts=st.lists(st.integers(0, 40_000), max_size=5),
    n_threads=st.integers(1, 4),
    isa_name=st.sampled_from(instfast.build_info()["available_isas"]),
)
def test_any_chunks_threads_and_pickles_give_the_same_bits(seed, name, cuts, n_threads, isa_name):
    F = np.random.default_rng(seed).integers(-2, 3, size=(40_000, 4)) / 10
    with use_isa("generic"):
        weights = make(name, 4).run(F, record="weights").weights
    with use_isa(isa_name):
        whole, resumed, parts = make(name, 4, n_threads=1), make(name, 4, n_threads=n_threads), []
        whole.run(F)
        for chunk in np.split(F, sorted(cuts)):
            parts.append(resumed.run(chunk, record="weights").weights)
            resumed = pickle.loads(pickle.dumps(resumed))
    assert_array_equal(np.concatenate(parts), weights)
    assert fingerprint(resumed) == fingerprint(whole)
    assert resumed.certificate == whole.certificate


@FOR_EACH_LEARNER
@pytest.mark.parametrize("t", [0, 31, 511, 512, 2100])
def test_no_decision_sees_its_own_loss(rng, name, t):
    F = unit_losses(rng, 2200, 3)
    changed = F.copy()
    changed[t] -= 2 * F[: t + 1].sum(axis=0)  # reverses the sum
    first, second = (make(name, 3, max_norm=500).run(rows, record="weights").weights for rows in (F, changed))
    assert_array_equal(first[: t + 1], second[: t + 1])
    assert (first[t + 1] != second[t + 1]).any()


@pytest.mark.parametrize(
    ("Learner", "set_name"), [(FTSL, "ball"), *((L, s) for L in (FTL, FTRL) for s in SETS)]
)
def test_the_loss_of_each_round_has_the_same_bits_in_any_chunks(isa, rng, Learner, set_name):
    F = unit_losses(rng, 40_000, 4, 0.01)
    learner = Learner(SETS[set_name](4))
    ledger, whole, parts = learner._state[1], np.empty(len(F)), np.empty(len(F))
    ledger.played(F, isa_code(), 2, losses=whole)
    cuts = [1, 2, 40, 512, 700, 9001]
    for rows, room in zip(np.split(F, cuts), np.split(parts, cuts), strict=True):
        ledger = ledger.played(rows, isa_code(), 1, np.empty_like(rows), None, room)
    assert_array_equal(parts, whole)
    assert_close(whole, (learner.run(F, record="weights").weights * F).sum(axis=1))


@pytest.mark.parametrize("by_rounds", [False, True])
@pytest.mark.parametrize(
    ("make_learner", "size", "match"),
    [
        (lambda: FTRL(Simplex(2), max_norm=2), 2.5, "norm 2.5, .* max_norm=2"),
        (lambda: FTSL(Ball(2), max_norm=2), 2.5, "norm 2.5, .* max_norm=2"),
        (lambda: FTSL(Ball(2), max_norm=2, horizon=3), 1, "4 rounds .* horizon=3"),
    ],
)
def test_a_broken_assumption_warns_once_and_withdraws_the_bounds(make_learner, size, match, by_rounds):
    learner, f = make_learner(), np.array([size, 0.0])
    assert learner.run([[2, 0], [0, 2], [1, 1]]).certificate.bounds
    with pytest.warns(AssumptionWarning, match=match) as caught:
        learner.update(f) if by_rounds else learner.run([f])
    assert len(caught) == 1
    learner = pickle.loads(pickle.dumps(learner))
    certificate = learner.update(f).run([f, f]).certificate  # a second warning would be an error here
    assert (learner.n_rounds, certificate.bounds, certificate.name) == (7, {}, None)
    assert "assume" in certificate.reason


@TUNED
def test_a_warning_raised_as_an_error_changes_nothing(Learner):
    learner = Learner(Ball(2)).update([1, 0])
    with warnings.catch_warnings(action="error"), pytest.raises(AssumptionWarning):
        learner.update(np.array([3.0, 0]))
    assert fingerprint(learner) == fingerprint(Learner(Ball(2)).update([1, 0]))


@TUNED
def test_rounded_unit_vectors_are_within_the_scale(rng, Learner):
    certificate = Learner(Ball(5)).run(unit_losses(rng, 1000, 5).astype(np.float32)).certificate
    assert certificate.max_norm > 1
    assert certificate.bounds


def test_bad_options_are_refused():
    with pytest.raises(TypeError, match="decision set"):
        FTRL(4)
    with pytest.raises(TypeError, match="only on a Ball, got Simplex"):
        FTSL(Simplex(2))
    with pytest.raises(TypeError, match=r"CustomSet .* FTL is the only learner"):
        FTRL(CustomSet(2, np.sign))
    with pytest.raises(TypeError, match=r"only on a Ball, got .*CustomSet"):
        FTSL(CustomSet(2, np.sign))
    for max_norm in (0, -1, np.inf, np.nan, 1e-320):
        with pytest.raises(ValueError, match="max_norm"):
            FTRL(Ball(2), max_norm=max_norm)
    with pytest.raises(ValueError, match="horizon"):
        FTSL(Ball(2), horizon=0)
    with pytest.raises(TypeError, match="horizon"):
        FTSL(Ball(2), horizon=2.5)


@pytest.mark.parametrize("size", [1e-80, 1e-3, 1, 1e3])
@pytest.mark.parametrize("axis_ratio", [1, 1e4])
def test_ellipsoids_of_any_size_and_shape(isa, rng, size, axis_ratio):
    rotation = np.linalg.qr(rng.normal(size=(5, 5))).Q
    Q = rotation * (size * np.geomspace(1, axis_ratio, 5)) ** -2 @ rotation.T
    check_against_reference(FTRL, Ellipsoid((Q + Q.T) / 2), unit_losses(rng, 2100, 5, 0.02))


def test_a_wide_simplex(isa, rng):
    check_against_reference(FTRL, Simplex(2100), unit_losses(rng, 150, 2100))


def test_blocks_of_dear_rows_are_played_in_slices_with_the_same_bits(isa, rng):
    """The interior points make the second set's rows dear enough to slice, and change no decision."""
    corners = np.vstack([np.eye(16), -np.eye(16)])
    F = rng.normal(size=(9 * block_rounds(16) + 50, 16))
    found = []
    for n_inside in (0, 512):
        learner = FTRL(Polytope(np.vstack([corners, np.zeros((n_inside, 16))])), max_norm=9, n_threads=2)
        results = [learner.run(rows, record=PATHS) for rows in np.split(F, [7])]
        found.append((results[1].weights, results[1].regret_path, learner._state[1].saved()))
    np.testing.assert_equal(*found)
