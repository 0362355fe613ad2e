"""(A,B)-prod over FTRL and FTL on the ball, beside Numba and NumPy."""

import functools
import math

import numba
import numpy as np
import pytest

from instfast.online import FTL, FTRL, ABProd, Ball

T = 10**7


@functools.cache
def losses():
    return np.random.default_rng(0).uniform(-0.45, 0.5, size=(T, 4))


def learner(horizon):
    return ABProd(FTRL(Ball(4)), FTL(Ball(4)), horizon=horizon)


@numba.njit(fastmath=True, error_model="numpy")
def prod_loop(F, horizon):
    total, loss, squares = np.zeros(F.shape[1]), 0.0, 0.0
    eta = 0.5 * math.sqrt(math.log(horizon) / horizon) if horizon else 0.5
    log_weight = math.log(eta)
    for t in range(F.shape[0]):
        dot = square = 0.0
        for c in range(F.shape[1]):
            dot += total[c] * F[t, c]
            square += total[c] * total[c]
            total[c] += F[t, c]
        a = b = 0.0
        if square > 0:
            a, b = -dot / math.sqrt(max(square, t)), -dot / math.sqrt(square)
        weight, delta = math.exp(min(log_weight, 300.0)), (b - a) / 2
        loss += b + (a - b) * weight / (weight + (1 - eta if horizon else 0.25 / eta))
        log_weight += math.log(1 + eta * delta)
        if not horizon:
            squares += delta * delta
            following = min(0.5, 1 / math.sqrt(1 + squares))
            log_weight, eta = log_weight * following / eta, following
    return loss + math.sqrt((total * total).sum())


@pytest.mark.parametrize("contender", ["instfast", "Numba"])
@pytest.mark.parametrize("horizon", [T, None])
def test_run(race, horizon, contender):
    F, case = losses(), f"ABProd, ball, {'a' if horizon else 'no'} horizon, d = 4, T = 1e7"
    if contender == "instfast":
        race(case, contender, lambda: learner(horizon).run(F))
    else:
        prod_loop(F[:10], 0)  # compiles
        regret = race(case, contender, lambda: prod_loop(F, horizon or 0), target=1)
        assert learner(horizon).run(F).regret == pytest.approx(regret, rel=1e-5)


def our_rounds(rows):
    mixture = learner(T)
    for f in rows:
        mixture.predict()
        mixture.update(f)
    return mixture.loss


def numpy_rounds(rows):
    eta = 0.5 * math.sqrt(math.log(T) / T)
    total, loss, weight = np.zeros(4), 0.0, eta
    for t, f in enumerate(rows):
        norm = math.sqrt(total.dot(total))
        a, b = (total / -max(norm, math.sqrt(t)), total / -norm) if norm else (total, total)
        w = b + weight / (weight + 1 - eta) * (a - b)
        loss += w.dot(f)
        weight *= 1 + eta * (b.dot(f) - a.dot(f)) / 2
        total = total + f
    return loss


@pytest.mark.parametrize("contender", ["instfast", "NumPy"])
def test_round_by_round(race, contender):
    rows, case = list(losses()[:1000]), "predict + update, ABProd, d = 4, 1000 rounds"
    if contender == "instfast":
        race(case, contender, lambda: our_rounds(rows))
    else:
        assert our_rounds(rows) == pytest.approx(race(case, contender, lambda: numpy_rounds(rows), target=1))
