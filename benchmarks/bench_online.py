"""Follow the leader beside NumPy and Numba."""

import functools
import math

import numba
import numpy as np
import pytest

from instfast.online import FTL, Ball, Simplex

SIZES = pytest.mark.parametrize(("d", "exponent"), [(4, 7), (64, 6)])
CONTENDERS = pytest.mark.parametrize("contender", ["instfast", "cumsum", "Numba"])


@functools.lru_cache(maxsize=1)
def losses(d, n):
    return np.random.default_rng(0).normal(0.1, size=(n, d))


def ball_cumsum(F):
    sums = np.cumsum(F, axis=0)
    norms = np.sqrt(np.einsum("td,td->t", sums, sums))
    dots = np.einsum("td,td->t", sums[:-1], F[1:])
    return norms[-1] - np.divide(dots, norms[:-1], out=np.zeros_like(dots), where=norms[:-1] > 0).sum()


def simplex_cumsum(F):
    sums = np.cumsum(F, axis=0)
    leaders = sums[:-1].argmin(axis=1)
    return F[0].mean() + np.take_along_axis(F[1:], leaders[:, None], axis=1).sum() - sums[-1].min()


@numba.njit(fastmath=True, error_model="numpy")
def ball_loop(F):
    total, loss = np.zeros(F.shape[1]), 0.0
    for t in range(F.shape[0]):
        dot = square = 0.0
        for c in range(F.shape[1]):
            dot += total[c] * F[t, c]
            square += total[c] * total[c]
            total[c] += F[t, c]
        if square > 0:
            loss -= dot / math.sqrt(square)
    return loss + math.sqrt((total * total).sum())


@numba.njit(fastmath=True, error_model="numpy")
def simplex_loop(F):
    total, loss = F[0].copy(), F[0].mean()
    for t in range(1, F.shape[0]):
        leader, least = 0, total[0]
        for c in range(F.shape[1]):
            if total[c] < least:
                leader, least = c, total[c]
            total[c] += F[t, c]
        loss += F[t, leader]
    return loss - total.min()


def race_run(race, W, exponent, contender, peer, target):
    F = losses(W.dim, 10**exponent)
    case = f"FTL, {type(W).__name__.lower()}, d = {W.dim}, T = 1e{exponent}"
    if contender == "instfast":
        race(case, contender, lambda: FTL(W).run(F))
    else:
        peer(F[:10])  # compiles
        regret = race(case, contender, lambda: peer(F), target=target)
        assert FTL(W).run(F).regret == pytest.approx(regret, rel=1e-6)


@CONTENDERS
@SIZES
def test_ball(race, d, exponent, contender):
    peer, target = (ball_cumsum, 10) if contender == "cumsum" else (ball_loop, 1.5)
    race_run(race, Ball(d), exponent, contender, peer, target)


@CONTENDERS
@SIZES
def test_simplex(race, d, exponent, contender):
    peer, target = (simplex_cumsum, None) if contender == "cumsum" else (simplex_loop, 1)
    race_run(race, Simplex(d), exponent, contender, peer, target)


def our_rounds(rows):
    learner = FTL(Ball(len(rows[0])))
    for f in rows:
        learner.predict()
        learner.update(f)
    return learner.loss


def numpy_rounds(rows):
    total, loss = np.zeros(len(rows[0])), 0.0
    for f in rows:
        norm = math.sqrt(total.dot(total))
        w = total / -norm if norm > 0 else np.zeros_like(total)
        loss += w.dot(f)
        total += f
    return loss


@pytest.mark.parametrize("contender", ["instfast", "NumPy"])
@pytest.mark.parametrize("d", [4, 64])
def test_round_by_round(race, d, contender):
    rows = list(losses(d, 1000))
    case = f"predict + update, ball, d = {d}, 1000 rounds"
    if contender == "instfast":
        race(case, contender, lambda: our_rounds(rows))
    else:
        assert our_rounds(rows) == pytest.approx(race(case, contender, lambda: numpy_rounds(rows), target=1))
