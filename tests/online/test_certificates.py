from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from instfast.datasets import make_worst_case_losses
from instfast.online import (
    FTL,
    FTRL,
    FTSL,
    Ball,
    Box,
    CustomSet,
    Ellipsoid,
    L1Ball,
    LpBall,
    Polytope,
    Simplex,
)
from tests.online.test_ftl import PATHS
from tests.reference import online as reference

SETS = {
    "ball": partial(Ball, radius=1.5),
    "simplex": Simplex,
    "ellipsoid": lambda d: Ellipsoid(np.diag(np.geomspace(0.3, 20, d)) + 0.5),
    "box": lambda d: Box(np.linspace(-1, 0.25, d), np.linspace(0.5, 2, d)),
    "L1 ball": partial(L1Ball, radius=2),
    "Lp ball": partial(LpBall, p=1.5),
    "polytope": lambda d: Polytope(np.random.default_rng(d).normal(0.3, size=(d + 3, d))),
}
SEEDS, DIMS, LENGTHS = st.integers(0, 2**16), st.integers(1, 5), st.sampled_from([1, 2, 3, 10, 150])


def unit(f):
    return f / max(np.linalg.norm(f), 1e-100)


def sideways(rng, w, total):
    f = rng.normal(size=len(w))
    return f - unit(total) * (f @ unit(total))


# From the next decision and the summed loss to a loss, which is then cut to norm 1.
ADVERSARIES = {
    "random": lambda rng, w, total: rng.normal(size=len(w)),
    "drifting": lambda rng, w, total: rng.normal(0.3, 0.3, size=len(w)),
    "constant": lambda rng, w, total: np.eye(len(w))[0],
    "ties": lambda rng, w, total: rng.integers(-1, 2, size=len(w)) / 4,
    "wild sizes": lambda rng, w, total: rng.normal(size=len(w)) * 10.0 ** rng.integers(-6, 1),
    "against the decision": lambda rng, w, total: unit(w + rng.normal(0, 1e-3, size=len(w))),
    "against the sum": lambda rng, w, total: unit(rng.normal(0, 1e-3, size=len(w)) - total),
    "back to zero": lambda rng, w, total: -total if total.any() else rng.normal(size=len(w)),
    "sideways": lambda rng, w, total: unit(sideways(rng, w, total)),
}


def rounds_against(learner, adversary, seed, n, scale=1.0):
    rng, total = np.random.default_rng(seed), np.zeros_like(learner.predict())
    for _ in range(n):
        f = reference.ball_project(ADVERSARIES[adversary](rng, learner.predict(), total)[None])[0]
        total += f
        learner.update(scale * f)
        yield scale * f


def check_every_round(learner, adversary, seed, n, scale):
    for _ in rounds_against(learner, adversary, seed, n, scale):
        rounding = 1e-12 * (scale + abs(learner.loss))
        assert learner.regret <= learner.certificate.bound + rounding < np.inf


@pytest.mark.parametrize("adversary", ADVERSARIES)
class TestRegretIsWithinEveryBound:
    @pytest.mark.parametrize("Learner", [FTL, FTRL])
    @pytest.mark.parametrize("set_name", SETS)
    def test_on_every_set(self, adversary, Learner, set_name):
        for seed, (d, scale) in enumerate([(1, 1), (2, 30), (3, 1), (5, 0.01)]):
            options = {"max_norm": scale} if Learner is FTRL else {}
            check_every_round(Learner(SETS[set_name](d), **options), adversary, seed, 80, scale)

    @given(seed=SEEDS, d=DIMS, n=LENGTHS, known=st.booleans(), radius=st.sampled_from([0.1, 1, 7]))
    def test_shrunken(self, adversary, seed, d, n, known, radius):
        learner = FTSL(Ball(d, radius=radius), horizon=n if known else None, max_norm=3)
        check_every_round(learner, adversary, seed, n, 3)


@given(
    seed=SEEDS, d=DIMS, n=LENGTHS, name=st.sampled_from(list(SETS)), foe=st.sampled_from(list(ADVERSARIES))
)
def test_the_two_identities_for_the_regret_of_the_leader(seed, d, n, name, foe):
    W = SETS[name](d)
    F = np.array(list(rounds_against(FTL(W), foe, seed, n)))
    learner, t = FTL(W), np.arange(1, n + 1)
    w = np.vstack([learner.run(F, record=PATHS).weights, learner.predict()])
    theta = -reference.earlier_sums(F) / np.maximum(np.arange(n + 1), 1)[:, None]
    moves = (np.diff(w, axis=0) * theta[1:]).sum(axis=1)
    divergences = np.diff(W.support(theta)) - (w[:-1] * np.diff(theta, axis=0)).sum(axis=1)
    assert t @ moves == pytest.approx(learner.regret, abs=1e-9)  # proposition 4.3.1
    assert t @ divergences == pytest.approx(learner.regret, abs=1e-9)  # proposition 4.3.2


def test_the_curvature_bounds():
    result = FTL(Ball(2, radius=2)).run([[3, 4], [-3, 0]])
    found = result.certificate
    assert (found.max_norm, found.min_mean_norm, found.n_switches) == pytest.approx((5, 2, None))
    assert found.bounds == pytest.approx({"curvature": 50 * (1 + np.log(2)), "curvature, refined": 20 + 9})
    assert (found.name, found.reason) == ("curvature, refined", "")


def test_a_mean_of_zero_leaves_the_bounds_that_do_not_need_it():
    F = [[1, 0], [-1, 0]]
    for learner, name in ((FTL(Ball(2)), "curvature, refined"), (FTSL(Ball(2)), "worst case")):
        found = learner.run(F).certificate
        assert (list(found.bounds), found.min_mean_norm) == ([name], 0)
        assert "reached zero" in found.reason


def test_switches_count_the_move_from_the_centre_and_the_one_after_the_last_round():
    found = FTL(Simplex(2)).run([[0, 1], [0, 1], [3, 0]]).certificate
    assert found.n_switches == 2
    assert found.bounds == pytest.approx({"polytope": 12 * 2**0.5, "polytope, refined": 6 * 2**0.5})


def test_the_bounds_of_the_tuned_learners():
    F, worst = np.tile([0.6, 0.8], (100, 1)), 102**0.5 + 101**0.5 - 2**0.5
    assert FTRL(Ball(2)).run(F).certificate.bounds == pytest.approx({"worst case": 15})
    assert FTSL(Ball(2)).run(F).certificate.bounds == pytest.approx(
        {"worst case": worst, "mean away from zero": 3**0.5 + 1 + np.log(99)}
    )


def test_the_refined_bound_is_close_on_the_worst_case():
    result = FTL(Ball(4)).run(make_worst_case_losses(2500))
    assert result.regret <= result.certificate.bound <= 1.01 * result.regret


@pytest.mark.parametrize("Learner", [FTL, FTRL, FTSL])
def test_before_the_first_round(Learner):
    found = Learner(Ball(2)).certificate
    assert (found.bound, found.max_norm, found.min_mean_norm) == (0, 0, None)


def test_no_bound_applies_to_a_set_that_is_neither_curved_nor_a_polytope():
    found = FTL(LpBall(2, 3)).run([[3, 4]]).certificate
    assert (found.bounds, found.name, found.bound, found.n_switches) == ({}, None, np.inf, None)
    assert str(found).startswith("no bound applies: the set is known neither")


def test_a_custom_set_gets_the_bounds_of_what_it_states(rng):
    F, ball = rng.normal(0.1, size=(300, 3)), FTL(Ball(3))
    expected = ball.run(F).certificate.bounds

    def bounds(F, **stated):
        return FTL(CustomSet(3, unit, **stated)).run(F).certificate.bounds

    assert bounds(F) == bounds(F, diameter=2) == {}
    assert bounds(F, diameter=2, curvature=1) == pytest.approx(expected)
    assert bounds(F, curvature=1)["curvature"] == pytest.approx(expected["curvature"])
    back_to_zero = [[1, 0, 0], [-1, 0, 0]]
    assert min(bounds(back_to_zero, curvature=1).values(), default=np.inf) >= 1  # the regret
