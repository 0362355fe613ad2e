"""Hedge, AdaHedge, FlipFlop and the forecast combiner beside Numba loops, and round by round beside NumPy."""

import functools
import math

import numba
import numpy as np
import pytest

from instfast.online import AdaHedge, FlipFlop, ForecastCombiner, Hedge

D, T, ETA = 4, 10**7, 1e-3
PHI, ALPHA = 2.37, 1.243
LEARNERS = {"Hedge": lambda: Hedge(D, ETA), "AdaHedge": lambda: AdaHedge(D), "FlipFlop": lambda: FlipFlop(D)}

# Every fast-math flag but the two that rule out NaN and infinity, which these algorithms use.
compiled = functools.partial(
    numba.njit, fastmath={"nsz", "arcp", "contract", "afn", "reassoc"}, error_model="numpy"
)


@functools.lru_cache(maxsize=1)
def data(n):
    """Forecasts of equal merit, which also serve as losses, and their targets."""
    rng = np.random.default_rng(0)
    y = rng.normal(size=n)
    return y[:, None] + rng.normal(size=(n, D)), y


@compiled(inline="always")
def mix(sums, eta, w):
    """Fills w with exponential weights; returns their total and the least sum."""
    least, total = sums[0], 0.0
    for k in range(1, D):
        least = min(least, sums[k])
    for k in range(D):
        w[k] = math.exp(eta * (least - sums[k])) if eta < np.inf else 1.0 * (sums[k] == least)
        total += w[k]
    return total, least


@compiled(inline="always")
def mean(w, total, values, t):
    dot = 0.0
    for k in range(D):
        dot += w[k] * values[t, k]
    return dot / total


@compiled
def hedge_loop(F):
    sums, w, loss = np.zeros(D), np.empty(D), 0.0
    for t in range(len(F)):
        total, _ = mix(sums, ETA, w)
        loss += mean(w, total, F, t)
        for k in range(D):
            sums[k] += F[t, k]
    return loss


def adaptive_loop(rule, forecasting):
    """AdaHedge, FlipFlop or FTL, on losses or on the linearised squared loss of forecasts."""
    flips, follows = rule == "flipflop", rule == "ftl"

    @compiled
    def loop(X, y):
        sums, w, loss = np.zeros(D), np.empty(D), 0.0
        hedge_gap, leader_gap, hedging = 0.0, 0.0, not (flips or follows)
        for t in range(len(X)):
            eta = math.log(D) / hedge_gap if hedging and hedge_gap > 0 else np.inf
            total, least = mix(sums, eta, w)
            h = mean(w, total, X, t)
            for k in range(D):
                sums[k] += 2 * (h - y[t]) * (X[t, k] - h) if forecasting else X[t, k]
            loss += (h - y[t]) ** 2 if forecasting else h
            if follows:
                continue
            new_total, new_least = mix(sums, eta, w)
            gap = (0.0 if forecasting else h) - (new_least - least)
            gap = max(gap + math.log(new_total / total) / eta if eta < np.inf else gap, 0.0)
            if hedging:
                hedge_gap += gap
                hedging = not flips or hedge_gap <= ALPHA * leader_gap
            else:
                leader_gap += gap
                hedging = leader_gap > PHI / ALPHA * hedge_gap
        return loss

    return loop


@compiled
def mlpoly_loop(X, y):
    regrets, squares, w, largest, loss = np.zeros(D), np.zeros(D), np.empty(D), 1e-300, 0.0
    for t in range(len(X)):
        total = 0.0
        for k in range(D):
            w[k] = max(regrets[k], 0.0) / (squares[k] + largest)
            total += w[k]
        if total == 0:
            w[:], total = 1.0, D
        p = mean(w, total, X, t)
        loss += (p - y[t]) ** 2
        for k in range(D):
            r = 2 * (p - y[t]) * (p - X[t, k])
            regrets[k] += r
            squares[k] += r * r
            largest = max(largest, r * r)
    return loss


@compiled
def boa_loop(X, y):
    regrets, squares, eta, w, loss = np.zeros(D), np.zeros(D), np.ones(D), np.empty(D), 0.0
    for t in range(len(X)):
        top, total = eta[0] * regrets[0], 0.0
        for k in range(1, D):
            top = max(top, eta[k] * regrets[k])
        for k in range(D):
            w[k] = eta[k] * math.exp(eta[k] * regrets[k] - top)
            total += w[k]
        p = mean(w, total, X, t)
        loss += (p - y[t]) ** 2
        for k in range(D):
            r = 2 * (p - y[t]) * (p - X[t, k])
            squares[k] += r * r
            eta[k] = 1 / math.sqrt(2.2 * squares[k])
            regrets[k] += r - eta[k] * r * r
    return loss


@pytest.mark.parametrize("contender", ["instfast", "Numba"])
@pytest.mark.parametrize("name", LEARNERS)
def test_learners(race, name, contender):
    F, y = data(T)
    case = f"{name}, d = {D}, T = 1e7"
    if contender == "instfast":
        race(case, contender, lambda: LEARNERS[name]().run(F), rounds=2)
        return
    loop = hedge_loop if name == "Hedge" else functools.partial(adaptive_loop(name.lower(), False), y=y)
    learner = LEARNERS[name]()
    learner.run(F[:100_000])
    assert loop(F[:100_000]) == pytest.approx(learner.loss, rel=1e-6)
    race(case, contender, lambda: loop(F), target=1, rounds=2)


@pytest.mark.parametrize("contender", ["instfast", "Numba"])
@pytest.mark.parametrize("rule", ["mlpoly", "boa", "adahedge", "flipflop", "ftl"])
def test_combiner(race, rule, contender):
    X, y = data(T)
    case = f"combiner, {rule}, d = {D}, T = 1e7"
    if contender == "instfast":
        race(case, contender, lambda: ForecastCombiner(rule).run(X, y, record=()), rounds=2)
        return
    loop = {"mlpoly": mlpoly_loop, "boa": boa_loop}.get(rule) or adaptive_loop(rule, True)
    head = X[:1000], y[:1000]
    assert loop(*head) / 1000 == pytest.approx(ForecastCombiner(rule).update(*head).mean_loss, rel=1e-6)
    race(case, contender, lambda: loop(X, y), target=1.3 if rule in ("ftl", "mlpoly") else 1, rounds=2)


def our_rounds(name, rows):
    learner = LEARNERS[name]()
    for f, _ in rows:
        learner.predict()
        learner.update(f)
    return learner.loss


def numpy_hedge(rows):
    """The cheapest of the three learners in NumPy, so it is the peer of all."""
    sums, loss = np.zeros(D), 0.0
    for f, _ in rows:
        w = np.exp(ETA * (sums.min() - sums))
        w /= w.sum()
        loss += w.dot(f)
        sums += f
    return loss


def our_forecasts(rows):
    combiner = ForecastCombiner()
    for x, y in rows:
        combiner.predict(x)
        combiner.update(x, y)
    return combiner.mean_loss


def numpy_mlpoly(rows):
    regrets, squares, largest, loss = np.zeros(D), np.zeros(D), 1e-300, 0.0
    for x, y in rows:
        w = np.maximum(regrets, 0) / (squares + largest)
        total = w.sum()
        p = w.dot(x) / total if total > 0 else x.mean()
        r = 2 * (p - y) * (p - x)
        square = r * r
        regrets += r
        squares += square
        largest = max(largest, square.max())
        loss += (p - y) ** 2
    return loss / len(rows)


@pytest.mark.parametrize("contender", ["instfast", "NumPy"])
@pytest.mark.parametrize("name", [*LEARNERS, "combiner"])
def test_round_by_round(race, name, contender):
    rows = list(zip(*data(1000), strict=True))
    case = f"predict + update, {name}, 1000 rounds"
    ours = our_forecasts if name == "combiner" else functools.partial(our_rounds, name)
    if contender == "instfast":
        race(case, contender, lambda: ours(rows), rounds=20)
        return
    peer = numpy_mlpoly if name == "combiner" else numpy_hedge
    loss = race(case, contender, lambda: peer(rows), target=1, rounds=20)
    if name in ("Hedge", "combiner"):
        assert ours(rows) == pytest.approx(loss)
