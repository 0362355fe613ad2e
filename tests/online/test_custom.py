import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from instfast.online import FTL, FTRL, Ball, CustomSet, Simplex
from tests.reference import sets
from tests.stateful.suite import SAVED
from tests.support import assert_close

PATHS = ("weights", "regret_path")
EITHER_WAY = pytest.mark.parametrize("vectorized", [False, True])


def imitation(W, vectorized=True):
    geometry = {"center": W.argmax(np.zeros(W.dim)), "diameter": W.diameter, "curvature": W.curvature}
    return CustomSet(W.dim, W.argmax, vectorized=vectorized, **geometry)


def tally(learner):
    return learner._state[1].tally


@pytest.mark.parametrize("kind", sets.KINDS)
@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_it_plays_as_the_compiled_set_does(rng, kind, scale):
    W, F = sets.random_set(kind, 4, rng), scale * rng.normal(size=(20_000, 4))
    F[1], F[2] = -F[0], 0
    native, custom = FTL(W), FTL(imitation(W))
    expected, result = native.run(F, record=PATHS), custom.run(F, record=PATHS)
    assert_array_equal(result.weights, expected.weights)
    assert_close(result.regret_path, expected.regret_path, 1e-11)
    assert tally(custom) == pytest.approx(tally(native) | {"switches": 0}, rel=1e-10, abs=0)
    assert result.regret == result.regret_path[-1]


@EITHER_WAY
def test_the_same_bits_however_the_rounds_are_split(rng, vectorized):
    W, F = imitation(Ball(9), vectorized), rng.normal(size=(400, 9))
    whole, pieces = FTL(W), FTL(W)
    expected = whole.run(F, record=PATHS)
    for f, w in zip(F[:20], expected.weights, strict=False):
        assert_array_equal(pieces.predict(), w)
        pieces.update(f)
    for start, stop in itertools.pairwise([20, 20, 128, 129, 400]):
        pieces = pickle.loads(pickle.dumps(pieces))
        result = pieces.run(np.asfortranarray(F[start:stop]), record=PATHS)
        assert_array_equal(result.regret_path, expected.regret_path[start:stop])
    assert tally(pieces) == tally(whole)


def test_the_ledger_reports_each_loss(rng):
    F, weights, losses = rng.normal(size=(30, 3)), np.empty((30, 3)), np.empty(30)
    imitation(Simplex(3))._leader_ledger().played(F, 0, 1, weights, None, losses)
    assert_close(losses, (weights * F).sum(axis=1))


def test_certificates_follow_what_is_stated(rng):
    F = rng.normal(0.5, size=(500, 3))
    assert FTL(imitation(Ball(3))).run(F).certificate.bound == pytest.approx(
        FTL(Ball(3)).run(F).certificate.bound
    )
    assert FTL(CustomSet(3, np.sign)).run(F).certificate.bounds == {}


def test_a_zero_theta_gives_the_centre_without_a_call():
    W = CustomSet(2, lambda theta: [1, 2] + theta / np.linalg.norm(theta))
    assert_close(W.argmax([[0, 0], [3, 4]]), [[1, 2], [1.6, 2.8]])
    assert W.support([3, 4]) == pytest.approx(16)
    assert (W.dim, W.diameter, W.curvature) == (2, np.inf, 0)
    assert FTL(W).update([1, 1]).update([-1, -1]).predict().tolist() == [1, 2]


def test_the_function_may_overwrite_its_input_and_reuse_its_output(rng):
    F, output = rng.normal(size=(50, 3)), np.empty(3)

    def untidy(theta):
        np.sign(theta, out=output)
        theta[:] = np.nan
        return output

    assert FTL(CustomSet(3, untidy)).run(F).regret == FTL(CustomSet(3, np.sign)).run(F).regret


@EITHER_WAY
@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        (lambda theta: theta * np.nan, ValueError, "result of argmax has NaN"),
        (lambda theta: theta[..., :1], ValueError, "result of argmax must have shape"),
        (lambda theta: None, ValueError, "got None"),
        (lambda theta: theta * 1j, ValueError, "Complex"),
        (lambda theta: 1 / 0, ZeroDivisionError, "zero"),
    ],
)
def test_a_failing_function_changes_nothing(vectorized, fault, error, message):
    def argmax(theta):
        return np.sign(theta) if np.abs(theta).max() < 10 else fault(theta)

    learner = FTL(CustomSet(2, argmax, vectorized=vectorized)).update([1, -1])
    with pytest.raises(error, match=message):
        learner.run(iter([np.ones((3, 2)), np.ones((30, 2))]))
    assert (learner.n_rounds, learner.regret, learner.predict().tolist()) == (1, 2, [-1, 1])


@pytest.mark.parametrize(("bad", "message"), [(np.nan, "NaN"), (np.inf, "infinity"), (1e308, "overflow")])
def test_bad_losses_change_nothing(bad, message):
    learner = FTL(CustomSet(2, np.sign))
    with pytest.raises(ValueError, match=message):
        learner.run([[1, 1], [bad, 0], [bad, 0]])
    assert learner.n_rounds == 0


def test_bad_uses_are_refused():
    for options in {"diameter": -1}, {"curvature": -1}, {"curvature": np.nan}, {"center": [0]}:
        with pytest.raises(ValueError, match=next(iter(options))):
            CustomSet(2, np.sign, **options)
    with pytest.raises(TypeError, match="argmax must be a function"):
        CustomSet(2, [1, 2])
    with pytest.raises(TypeError, match="vectorized"):
        CustomSet(2, np.sign, vectorized="no")
    with pytest.raises(TypeError, match="no projection"):
        CustomSet(2, np.sign).project([1, 2])
    with pytest.raises(TypeError, match=r"FTL|projection"):
        FTRL(CustomSet(2, np.sign))
    with pytest.raises(ValueError, match=r"NaN.* at row 0"):
        CustomSet(2, np.sign).argmax([[np.nan, 1]])


@pytest.mark.parametrize("version", [1, 2])
def test_the_saved_set_and_learner_open(version):
    W = pickle.loads((SAVED / "set-customset-1.pickle").read_bytes())
    assert len({W, CustomSet(2, np.sign, diameter=3), CustomSet(2, np.sign), Ball(2)}) == 3
    assert CustomSet(2, np.sign, diameter=3) == W
    learner = pickle.loads((SAVED / f"ftl-customset-{version}.pickle").read_bytes()).update([-3, 1])
    assert tally(learner) == tally(FTL(W).update([1, -2]).update([-3, 1]))
