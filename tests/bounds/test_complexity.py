"""Rademacher complexity, covers and Dudley's integral against enumeration."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from instfast import bounds


def all_suprema(X, kind="finite", absolute=True):
    means = np.array(list(itertools.product([-1, 1], repeat=len(X)))) @ X / len(X)
    if kind == "l2":
        return np.linalg.norm(means, axis=1)
    return (np.abs(means) if absolute or kind == "l1" else means).max(axis=1)


@pytest.mark.parametrize("absolute", [True, False])
@pytest.mark.parametrize(("kind", "radius"), [("finite", 1), ("l1", 3), ("l2", 0.5)])
def test_monte_carlo_and_its_error_match_enumeration(kind, radius, absolute):
    X = np.random.default_rng(0).exponential(size=(11, 4))
    exact = radius * all_suprema(X, kind, absolute).mean()
    options = {"kind": kind, "radius": radius, "absolute": absolute}
    runs = [bounds.rademacher_complexity(X, n_draws=500, random_state=seed, **options) for seed in range(300)]
    scores = np.array([(run.estimate - exact) / run.stderr for run in runs])
    assert abs(scores.mean()) < 4 / math.sqrt(300)
    assert 0.85 < scores.std() < 1.15


def test_signs_of_different_blocks_are_independent():
    n = 200_000
    found = bounds.rademacher_complexity(np.ones((n, 1)), random_state=1)
    assert abs(found.estimate - math.sqrt(2 / math.pi / n)) < 4 * found.stderr
    assert (found.n_samples, found.n_draws) == (n, 256)


@pytest.mark.parametrize("n_draws", [1, 63, 64, 65, 1000])
@pytest.mark.parametrize("seed", [int, np.random.default_rng, np.random.RandomState])
def test_signs_ignore_the_chunking(n_draws, seed):
    X = np.random.default_rng(2).integers(-9, 9, (700, 3))  # whole numbers add exactly in any order
    whole, parts, other = (
        bounds.rademacher_complexity(source, kind="l2", n_draws=n_draws, random_state=seed(number))
        for source, number in ((X, 5), (iter(np.split(X, [1, 4, 4, 333])), 5), (X, 6))
    )
    assert whole.estimate == parts.estimate != other.estimate
    assert math.isinf(whole.stderr) == (n_draws == 1)


def test_shift_and_scale():
    X = np.random.default_rng(3).integers(0, 9, (500, 5)).astype(float)

    def measures(X, **options):
        found = bounds.rademacher_complexity(X, random_state=0, **options)
        return np.array([found.estimate, found.stderr, bounds.dudley_bound(X, absolute=False)])

    assert_allclose(measures(X + 1e9, absolute=False), measures(X, absolute=False), rtol=1e-6)
    for unit in (0, 1e-250, 1e250):
        assert_allclose(measures(X * unit, kind="l2"), unit * measures(X, kind="l2"), rtol=1e-12)
    assert_array_equal(measures(X[:, :1], absolute=False), 0)


@pytest.mark.parametrize("norm", [1, 2, np.inf])
@pytest.mark.parametrize("seed", range(5))
def test_greedy_numbers_lie_between_the_exact_ones(norm, seed):
    X = np.random.default_rng(seed).random((3, 9))
    distances = np.linalg.norm(X[:, :, None] - X[:, None], ord=norm, axis=0) / 3 ** (1 / norm)
    subsets = [list(subset) for size in range(1, 10) for subset in itertools.combinations(range(9), size)]
    reach = np.array([distances[subset].min(axis=0).max() for subset in subsets])
    apart = np.array([(distances + 9 * np.eye(9))[np.ix_(subset, subset)].min() for subset in subsets])
    sizes, scales = np.array([len(subset) for subset in subsets]), np.linspace(0, 1, 21)
    covers = bounds.greedy_covering_number(X, scales, norm=norm)
    packings = bounds.greedy_packing_number(X, scales, norm=norm)
    for epsilon, cover, packing in zip(scales, covers, packings, strict=True):
        assert sizes[reach <= epsilon].min() <= cover <= packing <= sizes[apart > epsilon].max()
        assert bounds.greedy_packing_number(X, 2 * epsilon, norm=norm) <= sizes[reach <= epsilon].min()


def test_balls_are_closed_and_duplicates_count_once():
    line = np.tile(np.arange(9.0), (4, 2))
    assert_array_equal(bounds.greedy_covering_number(line, [0, 1, 4]), [9, 3, 1])
    assert_array_equal(bounds.greedy_packing_number(line, [0, 1, 4, 8]), [9, 5, 2, 1])


@pytest.mark.parametrize("absolute", [True, False])
@pytest.mark.parametrize("d", [1, 2, 40])
def test_dudleys_bound_holds(absolute, d):
    X = 5 + np.random.default_rng(d).normal(size=(10, d))
    assert all_suprema(X, absolute=absolute).mean() <= bounds.dudley_bound(X, absolute=absolute) + 1e-12


def test_dudleys_bound_on_three_points():
    # From the middle point, one ball reaches 3, two reach 1 and three reach 0.
    expected = 12 / 2 * (2 * math.sqrt(math.log(2)) + math.sqrt(math.log(3)))
    assert bounds.dudley_bound(np.tile([0, 1, 4], (4, 1)), absolute=False) == pytest.approx(expected)


def test_dudleys_integral_errs_upwards_by_little():
    n, radius = np.array([[100], [10_000]]), np.array([0.5, 7, 0.5])
    for found, exact in [
        (bounds.dudley_integral(n, lambda u: 1 / u, radius=radius), 24 * np.sqrt(radius / n)),
        (bounds.dudley_integral(n, 9, radius=radius), 36 * radius / np.sqrt(n)),
        (bounds.dudley_integral(100, lambda u: -np.log(u), radius=1), 1.2 * math.sqrt(math.pi) / 2),
        (bounds.dudley_integral(100, lambda u: u**-2, radius=1, cutoff=0.1), 0.4 + 1.2 * math.log(10)),
    ]:
        assert np.all((exact * (1 - 1e-12) <= found) & (found <= exact * 1.002))
    assert bounds.dudley_integral(5, np.inf, radius=1) == np.inf
    assert bounds.dudley_integral(5, 1, radius=0) == 0


def test_the_integral_must_pass_one_for_a_large_class():
    X = np.tile([-1000.0, 1000.0], (10, 1))
    exact = all_suprema(X).mean()
    assert 12 * math.sqrt(math.log(2) / 10) < exact <= bounds.dudley_integral(10, math.log(2), radius=1000)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bounds.rademacher_complexity([[1]], kind="l3"), "kind"),
        (lambda: bounds.rademacher_complexity([[1]], radius=2), "linear class"),
        (lambda: bounds.rademacher_complexity([[1]], n_draws=0), "n_draws"),
        (lambda: bounds.rademacher_complexity([1, 2]), "two-dimensional"),
        (lambda: bounds.rademacher_complexity(np.ones((1, 10**6))), "GB.*transposed"),
        (lambda: bounds.rademacher_complexity(np.full((99, 1), 1e308), random_state=0), "overflow"),
        (lambda: bounds.greedy_covering_number(np.ones((1, 5000)), 1), "transposed"),
        (lambda: bounds.greedy_covering_number([[1e308, -1e308]], 1), "overflow"),
        (lambda: bounds.greedy_covering_number([[1]], -1), "epsilon"),
        (lambda: bounds.greedy_packing_number([[1]], 1, norm=3), "norm"),
        (lambda: bounds.dudley_integral(9, np.log, radius=1), "logarithm of a count"),
        (lambda: bounds.dudley_integral(9, 1, radius=1, cutoff=2), "at most radius"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
