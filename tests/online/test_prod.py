import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from instfast import datasets
from instfast.online import (
    FTL,
    FTRL,
    FTSL,
    ABProd,
    AdaHedge,
    AssumptionWarning,
    Ball,
    CustomSet,
    Ellipsoid,
    Hedge,
    Simplex,
)
from tests.reference.prod import shares
from tests.stateful.suite import D, StatefulSuite
from tests.support import assert_close

PAIRS = {
    "ball": lambda: (FTRL(Ball(3)), FTL(Ball(3))),
    "experts": lambda: (AdaHedge(3), FTL(Simplex(3))),
    "nested": lambda: (ABProd(Hedge(3, 0.1), AdaHedge(3)), FTL(Simplex(3))),
}
EVERY_PAIR = pytest.mark.parametrize("pair", PAIRS.values(), ids=PAIRS)


def losses(seed, n):
    """In [0, 1/√3]³, so of norm at most 1. Spells in which the leader flips alternate with easy ones."""
    rng = np.random.default_rng(seed)
    hard = np.sin(np.arange(n) / rng.uniform(20, 2000))[:, None] > rng.uniform(-1, 1)
    flips = np.eye(3)[np.arange(n) % 3]
    return np.where(hard, flips, rng.uniform(size=(n, 3)) * rng.uniform(0.8, 1, size=3)) / math.sqrt(3)


@pytest.mark.sanitize
@EVERY_PAIR
@pytest.mark.parametrize("horizon", [None, 5000])
@pytest.mark.parametrize("n", [1, 254, 255, 256, 2000])
def test_it_matches_the_formulas(isa, pair, horizon, n):
    F = losses(n, n)
    a, b = (learner.run(F, record="weights").weights for learner in pair())
    share = shares(np.sum(a * F, axis=1), np.sum(b * F, axis=1), 1.5, horizon)[:, None]
    expected = share * a + (1 - share) * b
    learner = ABProd(*pair(), horizon=horizon, loss_range=1.5)
    result = learner.run(F, record=("weights", "regret_path"))
    assert_close(result.weights, expected)
    best = -learner._set.support(-np.cumsum(F, axis=0))
    assert_close(result.regret_path + best, np.cumsum(np.sum(expected * F, axis=1)))
    assert result.regret == pytest.approx(result.regret_path[-1], abs=1e-10)


@EVERY_PAIR
@pytest.mark.parametrize("horizon", [None, 700])
def test_rounds_chunks_and_pickles_give_the_same_decisions(pair, horizon):
    F = losses(0, 700)
    whole = ABProd(*pair(), horizon=horizon)
    expected = whole.run(F, record="weights").weights
    learner, decisions = ABProd(*pair(), horizon=horizon), []
    for f in F[:300]:
        decisions.append(learner.predict())
        learner.update(f)
    for chunk in np.split(F[300:], [1, 260]):
        learner = pickle.loads(pickle.dumps(learner))
        decisions += list(learner.run(chunk, record="weights").weights)
    np.testing.assert_array_equal(decisions, expected)
    assert learner.regret == whole.regret


@EVERY_PAIR
@given(seed=st.integers(0, 2**16), n=st.integers(2, 20_000), swap=st.booleans())
def test_both_guarantees_and_the_certificate_hold(pair, seed, n, swap):
    learner = ABProd(*pair()[:: -1 if swap else 1], horizon=n)
    width = 2 if isinstance(learner._set, Ball) else 1
    result = learner.run(losses(seed, n) - 0.3 * (width == 2))
    a, b = learner.learners
    assert learner.loss <= b.loss + width * 2 * math.log(2)
    assert learner.loss <= a.loss + width * 2 * math.sqrt(n * math.log(n))
    assert result.regret <= result.certificate.bound < math.inf


def test_the_guarantees_hold_when_one_learner_loses_every_round():
    n = 10_000
    corners = [FTL(Simplex(2)), Hedge(2, 1e-9)]  # FTL loses 1 a round here, and near-uniform play 1/2
    F = np.eye(2)[np.arange(n) % 2]
    F[0] /= 2
    for pair, slack in ((corners, 2 * math.log(2)), (corners[::-1], 2 * math.sqrt(n * math.log(n)))):
        learner = ABProd(*pair, horizon=n, loss_range=0.51)
        learner.run(F)
        assert sorted(inner.loss / n for inner in learner.learners) == pytest.approx([0.5, 1], abs=1e-3)
        assert learner.loss <= min(inner.loss for inner in learner.learners) + 0.51 * slack


def test_a_broken_scale_or_horizon_warns_once_and_withdraws_the_bound():
    F = losses(1, 50)
    for options, rows, message in [
        ({"loss_range": 1e-3}, F, "loss_range"),
        ({}, np.vstack([F, F]), "horizon"),
    ]:
        learner = ABProd(*PAIRS["ball"](), horizon=60, **options)
        with pytest.warns(AssumptionWarning, match=message) as caught:
            list(map(learner.update, rows))
        assert len(caught) == 1
        assert learner.certificate.name is None
        assert message in learner.certificate.reason
        assert np.isfinite(learner.predict()).all()
    assert "no horizon" in ABProd(*PAIRS["ball"]()).run(F).certificate.reason


@pytest.mark.parametrize("one_call", [False, True])
@pytest.mark.parametrize("nested", [False, True])
def test_each_inner_learner_warns_once_of_its_own_assumption(one_call, nested):
    W, F = Ball(2), np.array([[0.5, 0], [0, 2], [2, 0], [0, 1], [1, 0], [0, 3]])
    learner = ABProd(FTRL(W), FTSL(W, max_norm=5, horizon=4), loss_range=10)
    if nested:
        learner = ABProd(learner, FTL(W), horizon=6, loss_range=10)
    learner = pickle.loads(pickle.dumps(learner))
    with pytest.warns(AssumptionWarning) as caught:
        list(map(learner.run, [F]) if one_call else map(learner.update, F))
    first, second = (str(warning.message) for warning in caught)
    assert "max_norm=1" in first
    assert "horizon=4" in second
    assert bool(learner.certificate.bounds) == nested


@pytest.mark.parametrize("W", [Ball(2), CustomSet(2, np.sign)])
@pytest.mark.parametrize(("f", "message"), [(np.array([1, 1j]), "Complex"), (np.ones(0), r"shape \(2,\)")])
def test_one_round_is_checked_whatever_plays_inside(W, f, message):
    learner = ABProd(ABProd(FTL(W), FTL(W), loss_range=9), FTL(W), loss_range=9)
    with pytest.raises(ValueError, match=message):
        learner.update(f)
    assert learner.n_rounds == 0


def test_a_long_lead_does_not_overflow_the_weight():
    F = np.tile([[1.0, 0.0], [0.0, 1.0]], (10**6, 1))
    F[0] /= 2
    learner = ABProd(Hedge(2, 1e-9), FTL(Simplex(2)), horizon=len(F), loss_range=0.51)
    assert learner.run(F).regret < 3000


def test_a_set_defined_in_python():
    W = CustomSet(3, lambda theta: theta / np.linalg.norm(theta))
    with pytest.raises(ValueError, match="give loss_range"):
        ABProd(FTL(W), FTL(W))
    F = losses(2, 50)
    assert ABProd(FTL(W), FTL(W), loss_range=2).run(F).regret == pytest.approx(FTL(Ball(3)).run(F).regret)


def test_the_learners_given_do_not_change_and_bad_ones_are_refused():
    a, b = PAIRS["ball"]()
    ABProd(a, b).run(losses(0, 10))
    assert a.n_rounds == b.n_rounds == 0
    with pytest.raises(ValueError, match="same set"):
        ABProd(a, FTL(Ball(3, radius=2)))
    with pytest.raises(TypeError, match="b must be a learner"):
        ABProd(a, Ball(3))
    with pytest.raises(ValueError, match="horizon must be at least 2"):
        ABProd(a, b, horizon=1)
    with pytest.raises(ValueError, match=r"shape \(3,\)"):
        ABProd(a, b).update(np.ones(4))
    with pytest.raises(ValueError, match="already played 1"):
        ABProd(a.update(np.zeros(3)), b)


# The shared suite's rows have no bound on their norm.
@pytest.mark.filterwarnings("ignore::instfast.online.AssumptionWarning")
class TestState(StatefulSuite):
    name = "abprod"

    def make(self, n_threads=None):
        return ABProd(FTRL(Ball(D)), FTL(Ball(D)), horizon=10**7, loss_range=50, n_threads=n_threads)

    def feed(self, state, X):
        state.run(X)

    def read(self, state):
        return {"n": state.n_rounds, "decision": state.predict(), "loss": state.loss, "best": state.best_loss}


def thesis_regret(F, loss_range):
    W = Ellipsoid(datasets.make_ellipsoid_matrix())
    return ABProd(FTRL(W), FTL(W), horizon=2500, loss_range=loss_range).run(F).regret


def test_the_worst_case_of_the_thesis():
    assert thesis_regret(datasets.make_worst_case_losses(2500), 2.668913) == pytest.approx(393.63, abs=0.005)


# The stochastic losses reach norm 1.1, and the thesis tunes FTRL for 1.
@pytest.mark.filterwarnings("ignore:a loss vector has norm:instfast.online.AssumptionWarning")
@pytest.mark.parametrize(
    ("make", "mean", "regret", "spread"),
    [
        (datasets.make_stochastic_losses, 0.1, 26.2, 6.6),
        (datasets.make_stochastic_losses, 0, 66, 18),
        (datasets.make_half_adversarial_losses, 0.1, 30.5, 5.2),
    ],
)
def test_the_random_cases_of_the_thesis(make, mean, regret, spread):
    width = 1.1 * Ellipsoid(datasets.make_ellipsoid_matrix()).diameter
    regrets = [thesis_regret(make(2500, drift=mean, random_state=seed), width) for seed in range(30)]
    assert np.mean(regrets) == pytest.approx(regret, abs=spread)
