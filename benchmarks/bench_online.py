"""FTL, FTRL and FTSL beside NumPy and Numba."""

import functools
import math

import numba
import numpy as np
import pytest

from instfast.datasets import make_ellipsoid_matrix
from instfast.online import FTL, FTRL, FTSL, Ball, Box, Ellipsoid, Simplex

SIZES = pytest.mark.parametrize(("d", "exponent"), [(4, 7), (64, 6)])
CONTENDERS = pytest.mark.parametrize("contender", ["instfast", "cumsum", "Numba"])
MAX_NORM = 8.0  # of `losses` with d = 4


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
    peer, target = (ball_cumsum, 10) if contender == "cumsum" else (ball_loop, 3 if d == 4 else 1.5)
    race_run(race, Ball(d), exponent, contender, peer, target)


@pytest.mark.parametrize("contender", ["instfast", "C order"])
@SIZES
def test_ball_in_fortran_order(race, d, exponent, contender):
    F = np.asarray(losses(d, 10**exponent), order="F" if contender == "instfast" else "C")
    case = f"FTL, ball, d = {d}, Fortran order"
    race(case, contender, lambda: FTL(Ball(d)).run(F), target=1 / 1.2)


@CONTENDERS
@SIZES
def test_simplex(race, d, exponent, contender):
    peer, target = (simplex_cumsum, None) if contender == "cumsum" else (simplex_loop, 1)
    race_run(race, Simplex(d), exponent, contender, peer, target)


def regularised_cumsum(F):
    sums = np.cumsum(F, axis=0)
    squares, dots = np.einsum("td,td->t", sums, sums), np.einsum("td,td->t", sums[:-1], F[1:])
    dots /= np.sqrt(np.maximum(squares[:-1], MAX_NORM**2 * np.arange(1.0, len(F))))
    return math.sqrt(squares[-1]) - dots.sum()


def shrunken_cumsum(F):
    sums = np.cumsum(F, axis=0)
    squares, dots = np.einsum("td,td->t", sums, sums), np.einsum("td,td->t", sums[:-1], F[1:])
    dots /= np.sqrt(squares[:-1] + MAX_NORM**2 * np.arange(4.0, len(F) + 3))
    return math.sqrt(squares[-1]) - dots.sum()


def tuned_ball_loop(shrunken):
    @numba.njit(fastmath=True, error_model="numpy")
    def loop(F):
        total, loss = F[0].copy(), 0.0
        for t in range(1, F.shape[0]):
            dot = square = 0.0
            for c in range(F.shape[1]):
                dot += total[c] * F[t, c]
                square += total[c] * total[c]
                total[c] += F[t, c]
            loss -= dot / math.sqrt(
                square + MAX_NORM**2 * (t + 3) if shrunken else max(square, MAX_NORM**2 * t)
            )
        return loss + math.sqrt((total * total).sum())

    return loop


TUNED_PEERS = {
    FTRL: {"cumsum": regularised_cumsum, "Numba": tuned_ball_loop(False)},
    FTSL: {"cumsum": shrunken_cumsum, "Numba": tuned_ball_loop(True)},
}


@CONTENDERS
@pytest.mark.parametrize("Learner", TUNED_PEERS)
def test_tuned_on_the_ball(race, Learner, contender):
    F, case = losses(4, 10**7), f"{Learner.__name__}, ball, d = 4, T = 1e7"

    def ours():
        return Learner(Ball(4), max_norm=MAX_NORM).run(F).regret

    if contender == "instfast":
        race(case, contender, ours)
    else:
        peer = TUNED_PEERS[Learner][contender]
        peer(F[:10])
        regret = race(case, contender, lambda: peer(F), target=10 if contender == "cumsum" else 1.5)
        assert ours() == pytest.approx(regret, rel=1e-6)


@numba.njit(fastmath=True, error_model="numpy")
def clipping_loop(F, lower, upper):
    total, loss = np.zeros(F.shape[1]), 0.0
    for t in range(F.shape[0]):
        pace = -1 / (MAX_NORM * math.sqrt(max(t, 1)))
        for c in range(F.shape[1]):
            loss += min(max(total[c] * pace, lower[c]), upper[c]) * F[t, c]
            total[c] += F[t, c]
    return loss


@numba.njit(fastmath=True, error_model="numpy")
def michelot_loop(F):
    d = F.shape[1]
    total, heights, loss = np.zeros(d), np.zeros(d), 0.0
    for t in range(F.shape[0]):
        pace, least = -1 / (MAX_NORM * math.sqrt(max(t, 1))), total[0]
        for c in range(1, d):
            least = min(least, total[c])
        for c in range(d):
            heights[c] = (total[c] - least) * pace
        level, before = -1.0, d + 1
        while True:
            mass, above = -1.0, 0
            for c in range(d):
                if heights[c] > level:
                    mass += heights[c]
                    above += 1
            if above >= before:
                break
            level, before = mass / above, above
        for c in range(d):
            loss += max(heights[c] - level, 0.0) * F[t, c]
            total[c] += F[t, c]
    return loss


@numba.njit(fastmath=True, error_model="numpy")
def newton_loop(F, axes, radii):
    """Works along the axes, and starts each search from the last round's multiplier."""
    d = F.shape[1]
    total, f, loss, multiplier = np.zeros(d), np.zeros(d), 0.0, 0.0
    for t in range(F.shape[0]):
        pace, gauge, price = -1 / (MAX_NORM * math.sqrt(max(t, 1))), 0.0, 0.0
        for i in range(d):
            along = 0.0
            for c in range(d):
                along += axes[i, c] * F[t, c]
            f[i] = along
            gauge += (total[i] * pace / radii[i]) ** 2
            price += total[i] * pace * along
        while gauge > 1:
            square = slope = price = price_slope = inverse = 0.0
            for i in range(d):
                inverse = 1 / (radii[i] ** 2 + multiplier)
                r = radii[i] * total[i] * pace * inverse
                square += r * r
                slope += r * r * inverse
                price += r * radii[i] * f[i]
                price_slope += r * radii[i] * f[i] * inverse
            rise = (math.sqrt(square) - 1) * square / slope
            multiplier = max(multiplier + rise, 0.0)
            if abs(rise) * inverse < 1e-8:
                price -= rise * price_slope
                break
        loss += price
        for i in range(d):
            total[i] += f[i]
    return loss


def set_and_loop(name):
    if name == "simplex":
        return Simplex(4), michelot_loop
    if name == "box":
        lower, upper = -np.ones(4), np.ones(4)
        return Box(lower, upper), lambda F: clipping_loop(F, lower, upper)
    values, vectors = np.linalg.eigh(make_ellipsoid_matrix())
    return Ellipsoid(make_ellipsoid_matrix()), lambda F: newton_loop(F, vectors.T.copy(), values**-0.5)


@pytest.mark.parametrize("contender", ["instfast", "Numba"])
@pytest.mark.parametrize("name", ["simplex", "box", "ellipsoid"])
def test_regularised_projections(race, name, contender):
    F, (W, loop), case = losses(4, 10**7), set_and_loop(name), f"FTRL, {name}, d = 4, T = 1e7"

    def ours():
        learner = FTRL(W, max_norm=MAX_NORM)
        learner.run(F)
        return learner.loss

    if contender == "instfast":
        race(case, contender, ours)
    else:
        loop(F[:10])
        assert ours() == pytest.approx(race(case, contender, lambda: loop(F), target=1), rel=1e-9)


def our_rounds(learner, rows):
    for f in rows:
        learner.predict()
        learner.update(f)
    return learner.loss


def leader_rounds(rows, _):
    total, loss = np.zeros(len(rows[0])), 0.0
    for f in rows:
        norm = math.sqrt(total.dot(total))
        w = total / -norm if norm > 0 else np.zeros_like(total)
        loss += w.dot(f)
        total += f
    return loss


def regularised_rounds(rows, square_scale):
    total, loss = np.zeros(len(rows[0])), 0.0
    for t, f in enumerate(rows):
        w = total / -math.sqrt(max(total.dot(total), square_scale * (t or 1)))
        loss += w.dot(f)
        total += f
    return loss


def shrunken_rounds(rows, square_scale):
    total, loss = np.zeros(len(rows[0])), 0.0
    for t, f in enumerate(rows, 3):
        w = total / -math.sqrt(total.dot(total) + square_scale * t)
        loss += w.dot(f)
        total += f
    return loss


NUMPY_ROUNDS = {FTL: leader_rounds, FTRL: regularised_rounds, FTSL: shrunken_rounds}


@pytest.mark.parametrize("contender", ["instfast", "NumPy"])
@pytest.mark.parametrize(("Learner", "d"), [(FTL, 4), (FTL, 64), (FTRL, 4), (FTSL, 4)])
def test_round_by_round(race, Learner, d, contender):
    rows, options = list(losses(d, 1000)), {} if Learner is FTL else {"max_norm": MAX_NORM}
    case = f"{Learner.__name__}, predict + update, d = {d}, 1000 rounds"

    def ours():
        return our_rounds(Learner(Ball(d), **options), rows)

    if contender == "instfast":
        race(case, contender, ours)
    else:
        loss = race(case, contender, lambda: NUMPY_ROUNDS[Learner](rows, MAX_NORM**2), target=1)
        assert ours() == pytest.approx(loss)
