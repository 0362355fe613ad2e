import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from instfast._core import isa_code
from instfast.online import AdaHedge, FlipFlop, Hedge
from tests.reference.experts import play
from tests.stateful.suite import SAVED, D, StatefulSuite
from tests.support import assert_close, run_python

ETA = 0.3
RULES = pytest.mark.parametrize("rule", ["hedge", "adahedge", "flipflop"])
PATHS = ("weights", "regret_path")


def make(rule, d, eta=ETA, **options):
    if rule == "hedge":
        return Hedge(d, eta, **options)
    return {"adahedge": AdaHedge, "flipflop": FlipFlop}[rule](d, **options)


def hard_for_the_leader(n):
    F = np.zeros((n, 2))
    F[0::2, 0] = F[1::2, 1] = 1
    F[0, 0] = 0.5
    return F


@pytest.mark.sanitize(d=[4, 5])
@RULES
@pytest.mark.parametrize("d", [1, 2, 3, 4, 5, 8, 9, 19])
def test_decisions_and_regrets_match_the_reference(rule, d, rng, isa):
    F = rng.normal(size=(150, d))
    learner = make(rule, d)
    result = learner.run(F, record=PATHS)
    expected = play(rule, F, ETA if rule == "hedge" else np.inf)
    assert_close(result.weights, expected, 1e-10)
    regrets = np.cumsum((expected * F).sum(axis=1)) - F.cumsum(axis=0).min(axis=1)
    np.testing.assert_allclose(result.regret_path, regrets, atol=1e-9)
    assert result.regret == result.regret_path[-1] == learner.regret


@pytest.mark.sanitize
@pytest.mark.parametrize("d", [3, 6])
def test_small_gaps_match_the_reference(d, rng, isa):
    F = rng.normal(size=(200, d)) * 10 ** rng.uniform(-2, 0.7, size=(200, 1))
    F[0] = 20 * np.arange(d)  # lowers the rate, so that rounds fall on both sides of the series' reach
    F[1] = -F[0]
    assert_close(AdaHedge(d).run(F, record="weights").weights, play("adahedge", F), 1e-12)


@pytest.mark.parametrize("rule", ["adahedge", "flipflop"])
def test_ties_and_changes_of_regime_match_the_reference(rule, rng):
    for F in (hard_for_the_leader(400), np.vstack([np.full((3, 3), 0.125), rng.integers(2, size=(400, 3))])):
        assert_close(make(rule, F.shape[1]).run(F, record="weights").weights, play(rule, F), 1e-10)


@pytest.mark.sanitize(d=[3], rule=["hedge"])
@RULES
@pytest.mark.parametrize("d", [3, 4, 11])
def test_every_way_of_playing_gives_the_same_bits(rule, d, rng, isa):
    F = rng.normal(size=(40_000, d))
    whole = make(rule, d, n_threads=3)
    expected = whole.run(F, record=PATHS)
    learner, weights, regrets = make(rule, d, n_threads=1), [], []
    for f in F[:600]:
        weights.append(learner.predict())
        regrets.append(learner.update(f).regret)
    for i, chunk in enumerate(np.split(F[600:], [1, 424, 936, 1500, 22_000])):
        learner = pickle.loads(pickle.dumps(learner))
        result = learner.run(chunk, record=PATHS, n_threads=1 + i % 2)
        weights.append(result.weights)
        regrets.append(result.regret_path)
    np.testing.assert_array_equal(np.vstack(weights), expected.weights)
    np.testing.assert_array_equal(np.hstack(regrets), expected.regret_path)
    np.testing.assert_array_equal(learner.predict(), whole.predict())
    assert learner.certificate == expected.certificate


@RULES
@pytest.mark.parametrize("t", [0, 511, 512, 9000])
def test_no_decision_sees_its_own_loss(rule, t, rng):
    F = rng.normal(size=(20_000, 4))
    before = make(rule, 4).run(F, record="weights").weights
    F[t, before[t + 1].argmax()] += 1000
    after = make(rule, 4).run(F, record="weights").weights
    np.testing.assert_array_equal(after[: t + 1], before[: t + 1])
    assert (after[t + 1] != before[t + 1]).any()


@RULES
def test_the_ledger_gives_each_rounds_loss(rule, rng):
    F = rng.normal(size=(20_000, 5))
    weights, losses = np.empty(F.shape), np.empty(len(F))
    ledger = make(rule, 5)._state[1]
    after = ledger.played(F, isa_code(), 2, weights, None, losses)
    assert_close(losses, (weights * F).sum(axis=1))
    assert after.loss == pytest.approx(losses.sum())
    assert ledger.n_rounds == 0


@RULES
@pytest.mark.parametrize("exponent", [-1060, -900, -40, 40, 1000])
def test_losses_of_any_scale(rule, exponent, rng, isa):
    F = rng.normal(size=(600, 3))
    result = make(rule, 3).run(np.ldexp(F, exponent), record="weights")
    assert_close(result.weights.sum(axis=1), np.ones(600))
    assert np.isfinite(result.regret)
    if rule != "hedge" and exponent > -1000:
        assert_close(result.weights, make(rule, 3).run(F, record="weights").weights, 1e-9)


@RULES
@given(
    seed=st.integers(0, 2**16),
    d=st.integers(1, 9),
    kind=st.sampled_from(["normal", "coins", "heavy", "growing", "alternating", "equal"]),
    eta=st.sampled_from([1e-3, 0.3, 50]),
)
def test_regret_never_exceeds_the_certificate(rule, seed, d, kind, eta):
    rng = np.random.default_rng(seed)
    F = {
        "normal": rng.normal(rng.normal(size=d) / 5, size=(200, d)),
        "coins": rng.integers(2, size=(200, d)) / 10,
        "heavy": rng.standard_cauchy(size=(200, d)),
        "growing": rng.normal(size=(200, d)) * 1.3 ** np.arange(200)[:, None],
        "alternating": hard_for_the_leader(200),
        "equal": rng.normal(size=(200, 1)).repeat(d, axis=1),
    }[kind]
    learner = make(rule, F.shape[1], eta)
    for f in F:
        assert learner.update(f).regret <= learner.certificate.bound < np.inf


def test_certificates_are_as_small_as_the_worst_case_theory():
    n, log_d = 10_000, np.log(2)
    F = hard_for_the_leader(n)
    assert Hedge(2, np.sqrt(8 * log_d / n)).run(F).certificate.bound <= np.sqrt(n * log_d / 2)
    adahedge = np.sqrt(n * log_d) + 4 / 3 * log_d + 2
    assert AdaHedge(2).run(F).certificate.bound <= adahedge
    assert FlipFlop(2).run(F).certificate.bound <= 5.64 * (adahedge / 2 + 1)


def test_hedge_takes_a_loss_near_the_largest_float():
    F = np.zeros((5, 3))
    F[0, 1] = 1.7e308
    assert Hedge(3, 0.1).run(F).regret == pytest.approx(1.7e308 / 3)


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="n_experts"):
        AdaHedge(0)
    with pytest.raises(TypeError, match="n_experts"):
        FlipFlop(2.5)
    for eta in (0, -1, np.inf, np.nan):
        with pytest.raises(ValueError, match="eta"):
            Hedge(3, eta)


@RULES
def test_a_bad_round_is_named_and_changes_nothing(rule):
    learner = make(rule, 3).update([1, 2, 3])
    before = pickle.dumps(learner)
    for f, match in [
        ([1, np.nan, 3], "NaN"),
        ([1, np.inf, 3], "infinity"),
        ([1, 2], "shape"),
        ([[1] * 3], "run"),
    ]:
        with pytest.raises(ValueError, match=match):
            learner.update(np.array(f, dtype=float))
    assert pickle.dumps(learner) == before


def test_importing_stays_light():
    heavy = "{'sklearn', 'pandas', 'scipy.optimize'}"
    result = run_python(f"import sys, instfast.online; print({heavy} & set(sys.modules))")
    assert result.stdout.strip() == "set()", result.stderr


class TestHedge(StatefulSuite):
    name = rule = "hedge"
    tolerance = 0

    def make(self, n_threads=None):
        return make(self.rule, D, 0.01, n_threads=n_threads)

    def feed(self, state, X):
        state.run(X)

    def read(self, state):
        return {
            "n_rounds": state.n_rounds,
            "decision": state.predict(),
            "loss": state.loss,
            "best_loss": state.best_loss,
            "bound": state.certificate.bound,
        }

    def saved_rows(self):
        """With a close race, so that the weights depend on all of the state."""
        rows = super().saved_rows()
        return rows - np.round(64 * rows.mean(axis=0)) / 64

    def state_to_save(self):
        return self.fed(*[self.saved_rows()] * 2)  # a finished block and an open one

    def test_every_saved_version_opens_and_resumes(self):
        rows = self.saved_rows()
        for version in range(1, self.make()._format_version + 1):
            state = pickle.loads((SAVED / f"{self.name}-{version}.pickle").read_bytes())
            state.run(rows)
            # The pickle may come from an instruction set that rounds otherwise.
            self.assert_same(state, self.fed(rows, rows, rows), tolerance=1e-11)


class TestAdaHedge(TestHedge):
    name = rule = "adahedge"


class TestFlipFlop(TestHedge):
    name = rule = "flipflop"
