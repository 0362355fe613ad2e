"""Follow the leader on each set, beside NumPy and Numba."""

import functools
import math

import numba
import numpy as np
import pytest

from instfast.online import FTL, Box, Ellipsoid, L1Ball, LpBall, Polytope, Simplex

from .bench_online import losses, simplex_loop

D, T = 4, 10**7
_rng = np.random.default_rng(1)
Q = np.cov(_rng.normal(size=(D, 8)))
LOWER, UPPER = -_rng.random(D), _rng.random(D)
VERTICES = _rng.normal(size=(16, D))

compiled = numba.njit(fastmath=True, error_model="numpy")


def ellipsoid_cumsum(F, inverse):
    sums = np.cumsum(F, axis=0)
    mapped = sums @ inverse
    norms = np.sqrt(np.einsum("td,td->t", sums, mapped))
    dots = np.einsum("td,td->t", mapped[:-1], F[1:])
    return norms[-1] - np.divide(dots, norms[:-1], out=np.zeros_like(dots), where=norms[:-1] > 0).sum()


@compiled
def ellipsoid_loop(F, inverse):
    total, loss = np.zeros(F.shape[1]), 0.0
    for t in range(F.shape[0]):
        dot = square = 0.0
        for i in range(F.shape[1]):
            mapped = 0.0
            for c in range(F.shape[1]):
                mapped += inverse[i, c] * total[c]
            dot += mapped * F[t, i]
            square += mapped * total[i]
        if square > 0:
            loss -= dot / math.sqrt(square)
        for c in range(F.shape[1]):
            total[c] += F[t, c]
    return loss + math.sqrt((inverse * np.outer(total, total)).sum())


@compiled
def box_loop(F, lower, upper):
    total, loss = F[0].copy(), (F[0] * (lower + upper) / 2).sum()
    for t in range(1, F.shape[0]):
        paid = 0.0
        for c in range(F.shape[1]):
            paid += F[t, c] * (upper[c] if total[c] < 0 else lower[c])
            total[c] += F[t, c]
        loss += paid
    return loss - np.minimum(total * lower, total * upper).sum()


@compiled
def l1_ball_loop(F):
    total, loss = F[0].copy(), 0.0
    for t in range(1, F.shape[0]):
        leader, leading = 0, total[0]
        for c in range(F.shape[1]):
            if abs(total[c]) > abs(leading):
                leader, leading = c, total[c]
            total[c] += F[t, c]
        loss += F[t, leader] if leading < 0 else -F[t, leader]
    return loss + np.abs(total).max()


@compiled
def lp_ball_loop(F, p):
    total, loss, q = F[0].copy(), 0.0, p / (p - 1)
    for t in range(1, F.shape[0]):
        dot = powers = 0.0
        for c in range(F.shape[1]):
            entry = math.copysign(abs(total[c]) ** (q - 1), total[c])
            dot += entry * F[t, c]
            powers += entry * total[c]
            total[c] += F[t, c]
        loss -= dot / powers ** (1 / p)
    return loss + (np.abs(total) ** q).sum() ** (1 / q)


@compiled
def polytope_loop(F, vertices):
    total, loss = F[0].copy(), (vertices * F[0]).sum() / len(vertices)
    for t in range(1, F.shape[0]):
        leader, least = 0, 1e300
        for v in range(len(vertices)):
            dot = 0.0
            for c in range(F.shape[1]):
                dot += vertices[v, c] * total[c]
            if dot < least:
                leader, least = v, dot
        for c in range(F.shape[1]):
            loss += vertices[leader, c] * F[t, c]
            total[c] += F[t, c]
    return loss - (vertices * total).sum(axis=1).min()


SETS = {
    "ellipsoid": Ellipsoid(Q),
    "simplex": Simplex(D),
    "box": Box(LOWER, UPPER),
    "L1 ball": L1Ball(D),
    "Lp ball": LpBall(D, 1.7),
    "polytope": Polytope(VERTICES),
}
PEERS = {  # the function and its target
    ("ellipsoid", "cumsum"): (functools.partial(ellipsoid_cumsum, inverse=np.linalg.inv(Q)), 10),
    ("ellipsoid", "Numba"): (functools.partial(ellipsoid_loop, inverse=np.linalg.inv(Q)), 1.5),
    ("simplex", "Numba"): (simplex_loop, 1),
    ("box", "Numba"): (functools.partial(box_loop, lower=LOWER, upper=UPPER), 1),
    ("L1 ball", "Numba"): (l1_ball_loop, 1),
    ("Lp ball", "Numba"): (functools.partial(lp_ball_loop, p=1.7), 1),
    ("polytope", "Numba"): (functools.partial(polytope_loop, vertices=VERTICES), 1),
}


@pytest.mark.parametrize(("name", "contender"), sorted([*PEERS, *((name, "instfast") for name in SETS)]))
def test_follow_the_leader(race, name, contender):
    F, W, case = losses(D, T), SETS[name], f"FTL on the {name}, d = {D}, T = 1e7"
    if contender == "instfast":
        race(case, contender, lambda: FTL(W).run(F))
    else:
        peer, target = PEERS[name, contender]
        peer(F[:10])  # compiles
        regret = race(case, contender, lambda: peer(F), target=target)
        assert FTL(W).run(F).regret == pytest.approx(regret, rel=1e-6)
